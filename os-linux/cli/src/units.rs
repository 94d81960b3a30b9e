//! Sizes, addresses, counts and times, as they are typed and printed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A number of bytes. `4096`, `0x1000`, `4k` and `4KiB` are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

/// Splits `text` into its number and its unit.
fn split(text: &str) -> (&str, &str) {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// Reads digits in decimal or after `0x`, with any underscores between them.
fn number(text: &str) -> Option<u128> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    let (digits, radix) = digits.strip_prefix("0x").map_or((&*digits, 10), |digits| (digits, 16));
    u128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// Reads a place in memory.
pub fn address(text: &str) -> Result<u64, &'static str> {
    // A map file prints 0x08000000 as 08000000, which is a valid and wrong address in decimal.
    if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return Err("an address in hexadecimal starts with 0x, and one in decimal not with 0");
    }
    number(text)
        .and_then(|number| number.try_into().ok())
        .ok_or("an address is a 64-bit number, in decimal or with 0x")
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "a size is a whole number, such as 4096, 0x1000, 4k or 1MiB";
        const TOO_LARGE: &str = "that is more than this machine can address";
        if let Some(bytes) = number(text) {
            return bytes.try_into().map(Self).or(Err(TOO_LARGE));
        }
        let (number, unit) = split(text);
        if number.is_empty() || number.contains('.') || !unit.chars().all(char::is_alphabetic) {
            return Err(FORM);
        }
        let unit: usize = match unit.to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            _ => return Err("the units are k, M and G, or KiB, MiB and GiB: powers of 1024"),
        };
        let bytes = number.parse().ok().and_then(|number| unit.checked_mul(number));
        bytes.map(Self).ok_or(TOO_LARGE)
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
        for text in ["4096", "4096B", "4k", "4K", "4KiB", "4 kib", "0x1000", "4_096"] {
            assert_eq!(text.parse(), Ok(Size(4096)), "{text}");
        }
        for (bytes, text) in [(0, "0 B"), (1025, "1025 B"), (1 << 20, "1 MiB"), (3 << 30, "3 GiB")]
        {
            assert_eq!((Size(bytes).to_string().as_str(), text.parse()), (text, Ok(Size(bytes))));
        }
        for text in ["", "k", "-1", "1.5M", "4kB", "4x", "0x", "4,096", "４", "99999999999999G"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_address_that_has_lost_its_0x_is_not_read_as_decimal() {
        for text in ["0x08000000", "0X0800_0000", "134217728"] {
            assert_eq!(address(text), Ok(0x0800_0000), "{text}");
        }
        assert_eq!(address("0"), Ok(0));
        for text in ["08000000", "b8000000", "0x+8", "8000000h", ""] {
            assert!(address(text).is_err(), "{text}");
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
