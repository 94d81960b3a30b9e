//! Sizes, counts and times, as they are typed and printed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A number of bytes. `4096`, `4k` and `4KiB` are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

/// Splits `text` into its number and its unit.
fn split(text: &str) -> (&str, &str) {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = split(text);
        if number.is_empty() || number.contains('.') {
            return Err("a size is a whole number with an optional unit, such as 4096, 4k or 1MiB");
        }
        let unit: usize = match unit.to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            _ => return Err("the units are k, M and G, or KiB, MiB and GiB: powers of 1024"),
        };
        let bytes = number.parse().ok().and_then(|number| unit.checked_mul(number));
        bytes.map(Self).ok_or("that is more than this machine can address")
    }
}

impl fmt::Display for Size {
    /// Uses the largest unit that leaves the size exact.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|&(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= shift)
            .unwrap_or((0, "B"));
        f.pad(&format!("{} {unit}", self.0 >> shift))
    }
}

/// Reads a count of at least one.
pub fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("a count is a whole number, 1 or more")
}

/// Reads a time above zero: `10`, `0.5s`, `250ms` or `2m`.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    const FORM: &str = "a time is a number of seconds, or has a unit: 10, 0.5s, 250ms or 2m";
    let (number, unit) = split(text);
    let unit = match unit {
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "m" => 60.0,
        _ => return Err(FORM),
    };
    match number.parse::<f64>().or(Err(FORM))? * unit {
        ..1e-9 => Err("the time must be above zero"),
        seconds @ ..=1e9 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("the time must be at most 1000000000 seconds"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_alike_and_print_exactly() {
        for text in ["4096", "4096B", "4k", "4K", "4KiB", "4 kib"] {
            assert_eq!(text.parse(), Ok(Size(4096)), "{text}");
        }
        for (bytes, text) in [(0, "0 B"), (1025, "1025 B"), (1 << 20, "1 MiB"), (3 << 30, "3 GiB")]
        {
            assert_eq!((Size(bytes).to_string().as_str(), text.parse()), (text, Ok(Size(bytes))));
        }
        for text in ["", "k", "-1", "1.5M", "4kB", "4x", "0x10", "４", "99999999999999G"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_have_units_and_bounds() {
        for (text, ms) in [("10", 10_000), ("0.5s", 500), ("250ms", 250), ("2m", 120_000)] {
            assert_eq!(time(text), Ok(Duration::from_millis(ms)));
        }
        for text in ["", ".", "0", "-1", "nan", "inf", "1e3", "1.2.3", "1h", "99999999999"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
