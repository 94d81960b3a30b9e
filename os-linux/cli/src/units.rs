//! Sizes, addresses, counts and times, in flags and in output. The library reads them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use transom_linux::units;

/// A number of bytes. `4096`, `0x1000`, `4k` and `4KiB` are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

/// Reads a place in memory.
pub fn address(text: &str) -> Result<u64, &'static str> {
    units::address(text)
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = units::size::<u128>(text)?.try_into();
        bytes.map(Self).or(Err("that is more than this machine can address"))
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
    units::count(text)
}

/// Reads a count that may also be 0.
pub fn count_or_zero<T: TryFrom<u128> + Default>(text: &str) -> Result<T, &'static str> {
    if text == "0" { Ok(T::default()) } else { units::count(text) }
}

/// Reads a time that can be added to any `Instant`.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    let time = Some(units::time(text)?).filter(|&time| time <= Duration::from_secs(1_000_000_000));
    time.ok_or("the time must be at most 1000000000 seconds")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_print_exactly_and_read_back() {
        for (bytes, text) in [(0, "0 B"), (1025, "1025 B"), (1 << 20, "1 MiB"), (3 << 30, "3 GiB")]
        {
            assert_eq!((Size(bytes).to_string().as_str(), text.parse()), (text, Ok(Size(bytes))));
        }
        assert!("99999999999999G".parse::<Size>().is_err());
    }

    #[test]
    fn a_time_has_a_bound() {
        assert!(time("1000000000").is_ok() && time("99999999999").is_err());
    }
}
