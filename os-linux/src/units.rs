//! Sizes, counts and times as users type them, in addresses and in the command's flags alike.
//!
//! Each error says what form the value must have.

use std::time::Duration;

const TOO_LARGE: &str = "that is more than this field can hold";

/// A number as it was written: `whole / divisor`, and then a unit.
struct Written {
    whole: u128,
    divisor: u128,
    /// In lower case.
    unit: String,
}

impl Written {
    /// Decimal with perhaps a point, or hexadecimal after `0x`. Underscores may part the digits.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase().replace('_', "");
        let (text, radix) = text.strip_prefix("0x").map_or((&*text, 10), |rest| (rest, 16));
        let is_unit = |c: char| !c.is_digit(radix) && (c != '.' || radix != 10);
        let (number, unit) = text.split_at(text.find(is_unit).unwrap_or(text.len()));
        let (before, after) = number.split_once('.').unwrap_or((number, ""));
        Some(Self {
            whole: u128::from_str_radix(&[before, after].concat(), radix).ok()?,
            divisor: 10u128.checked_pow(after.len().try_into().ok()?)?,
            unit: unit.trim_start().into(),
        })
    }

    /// `None` unless it comes to a whole number. Without a unit, a point may part thousands.
    fn times(&self, unit: u128) -> Option<u128> {
        let product = self.whole.checked_mul(unit).filter(|_| unit != 1 || self.divisor == 1)?;
        product.is_multiple_of(self.divisor).then(|| product / self.divisor)
    }
}

/// A number of bytes: `4096`, `0x1000`, `4k` and `4KiB` are the same.
pub fn size<T: TryFrom<u128>>(text: &str) -> Result<T, &'static str> {
    const FORM: &str = "a size is a whole number, such as 4096, 0x1000, 4k or 1MiB";
    let written = Written::parse(text).ok_or(FORM)?;
    let unit = match &*written.unit {
        "" | "b" => 1,
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        unit if !unit.chars().all(char::is_alphabetic) => return Err(FORM),
        _ => return Err("the units are k, M and G, or KiB, MiB and GiB: powers of 1024"),
    };
    written.times(unit).ok_or(FORM)?.try_into().or(Err(TOO_LARGE))
}

/// A [`size`] that may have been copied from a memory map: a place, its length or a register's bits.
pub fn address<T: TryFrom<u128>>(text: &str) -> Result<T, &'static str> {
    // A map prints 0x08000000 as 08000000, which is a valid and wrong address in decimal.
    let digits = text.trim().replace('_', "");
    let significant = digits.trim_start_matches('0').chars().take_while(char::is_ascii_hexdigit);
    if digits.starts_with('0') && significant.count() > 1 {
        return Err("that is ambiguous: hexadecimal starts with 0x, and decimal not with 0");
    }
    let is_bare = digits.chars().all(|c| c.is_ascii_hexdigit()) && !digits.is_empty();
    size(text).map_err(|why| match why {
        _ if is_bare && why != TOO_LARGE => "hexadecimal starts with 0x",
        _ => why,
    })
}

/// A count or a rate, of at least one: `115200`, `115.2k` or `1M`, in powers of ten.
pub fn count<T: TryFrom<u128>>(text: &str) -> Result<T, &'static str> {
    const FORM: &str = "a count is a whole number, 1 or more, where k is 1000 and M is 1000000";
    let written = Written::parse(text.strip_prefix('+').unwrap_or(text)).ok_or(FORM)?;
    let unit = match &*written.unit {
        "" => 1,
        "k" => 1000,
        "m" => 1_000_000,
        _ => return Err(FORM),
    };
    written.times(unit).filter(|&count| count != 0).ok_or(FORM)?.try_into().or(Err(TOO_LARGE))
}

/// A time above zero, in seconds unless it has a unit: `10`, `0.5s`, `250ms` or `2m`.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    const FORM: &str = "a time is a number of seconds, or has a unit: 10, 0.5s, 250ms or 2m";
    let Written { whole, divisor, unit } = Written::parse(text).ok_or(FORM)?;
    let unit = match &*unit {
        "us" | "µs" | "μs" => 1e-6,
        "ms" => 1e-3,
        "" | "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        _ => return Err(FORM),
    };
    match Duration::try_from_secs_f64(whole as f64 / divisor as f64 * unit) {
        Ok(Duration::ZERO) => Err("the time must be above zero"),
        result => result.or(Err(TOO_LARGE)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_alike() {
        let plain = ["4096", "4096B", "4_096", " 4096 ", "0x1000", "0X10_00", "04096"];
        for text in plain.into_iter().chain(["4k", "4K", "4KiB", "4 kib", "4Ki", "0x4k", "4.0k"]) {
            assert_eq!(size(text), Ok(4096), "{text}");
        }
        assert_eq!((size("1.5M"), size("0x1B"), size("64B")), (Ok(3 << 19), Ok(27), Ok(64)));
        for text in ["", "k", "-1", "+1", "1.1k", "4.000", "4kB", "4x", "0x", "4,096", "４", "4G"]
        {
            assert!(size::<u32>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_address_that_has_lost_its_0x_is_not_read_as_decimal() {
        for text in ["0x08000000", "0X0800_0000", "134217728", "128M"] {
            assert_eq!(address(text), Ok(0x0800_0000), "{text}");
        }
        assert_eq!(["0", "00", "04", "0.5k"].map(address), [0, 0, 4, 512].map(Ok));
        for text in ["08000000", "0800_0000", "0_800_0000", " 010", "0000001b", "b8000000", "3f00"]
        {
            assert!(address::<u64>(text).unwrap_err().contains("starts with 0x"), "{text}");
        }
        for text in ["0x+8", "8000000h", ""] {
            assert!(address::<u64>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_and_rates_go_by_powers_of_ten() {
        let texts = ["1M", "1m", "500k", "115.2K", "1.5M", "9_600", "+5"];
        let counts = [1_000_000, 1_000_000, 500_000, 115_200, 1_500_000, 9600, 5];
        assert_eq!(texts.map(count), counts.map(Ok));
        for text in ["", "0", "-1", "1KiB", "115.200", "1.2345k", "5000M"] {
            assert!(count::<u32>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_have_units() {
        let halves = ["0.5s", ".5", "500ms", "500 MS", "500_000us"].map(|text| (text, 500));
        for (text, ms) in halves.into_iter().chain([("10", 10_000), ("2m", 120_000)]) {
            assert_eq!(time(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", ".", "0", "0ms", "-1", "nan", "inf", "1e3", "1.2.3", "0,5s", "1h"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
