//! A path with a list of `key=value` options, and the kinds of value.
//!
//! Each error is a clause for the user, who is shown the whole address beside it.

use std::path::PathBuf;
use std::time::Duration;

/// The options that have not been taken yet.
pub(crate) struct Options<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Options<'a> {
    /// Splits `PATH,key=value,...`.
    pub fn split(text: &'a str) -> Result<(PathBuf, Self), String> {
        if let Some(bad) = text.chars().find(|c| c.is_control()) {
            return Err(format!("it contains {bad:?}"));
        }
        let mut parts = text.split(',');
        let file = parts.next().filter(|file| !file.is_empty()).ok_or("the path is missing")?;
        let mut options = Vec::new();
        for part in parts {
            let (key, value) =
                part.split_once('=').ok_or_else(|| format!("{part:?} is not key=value"))?;
            if options.iter().any(|&(other, _)| other == key) {
                return Err(format!("{key:?} is given twice"));
            }
            options.push((key, value));
        }
        Ok((file.into(), Self(options)))
    }

    pub fn has_any(&self, prefix: &str) -> bool {
        self.0.iter().any(|(key, _)| key.starts_with(prefix))
    }

    /// Takes an option. If `parse` fails, it says what the value should have been.
    pub fn take<T, E: std::fmt::Display>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        let Some(index) = self.0.iter().position(|&(other, _)| other == key) else {
            return Ok(None);
        };
        let (_, value) = self.0.remove(index);
        parse(value).map(Some).map_err(|wanted| format!("{key} is {value:?}, but must be {wanted}"))
    }

    /// Takes an option that is one of two words.
    pub fn choice<T>(&mut self, key: &str, words: [(&str, T); 2]) -> Result<Option<T>, String> {
        let wanted = format!("{} or {}", words[0].0, words[1].0);
        self.take(key, |value| {
            words.into_iter().find(|(word, _)| *word == value).map(|(_, it)| it).ok_or(wanted)
        })
    }

    /// Fails if any option is left.
    pub fn finish(self) -> Result<(), String> {
        self.0.first().map_or(Ok(()), |(key, _)| Err(format!("{key:?} is not an option")))
    }
}

pub(crate) fn path(text: &str) -> Result<PathBuf, &'static str> {
    if text.is_empty() { Err("a path") } else { Ok(text.into()) }
}

/// Decimal or `0x` hexadecimal, and perhaps `K`, `M` or `G` for a power of 1,024, in either case and
/// with or without `iB`.
pub(crate) fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let (text, units) =
        (text.to_ascii_lowercase(), [("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30)]);
    let (digits, unit) =
        with_unit(text.strip_suffix("ib").unwrap_or(&text), &units).unwrap_or((&text, 1));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    let value = scaled(digits, radix, unit).and_then(|value| value.try_into().ok());
    value.ok_or_else(|| {
        format!("a number of up to {} bits, written as 16, 0x10 or 4K", size_of::<T>() * 8)
    })
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    with_unit(text, &[("ms", 1), ("s", 1000)])
        .and_then(|(digits, unit)| scaled(digits, 10, unit))
        .filter(|&millis| millis != 0)
        .map(Duration::from_millis)
        .ok_or("a time above zero such as 10ms or 2s")
}

fn with_unit<'a>(text: &'a str, units: &[(&str, u64)]) -> Option<(&'a str, u64)> {
    units.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
}

fn scaled(digits: &str, radix: u32, unit: u64) -> Option<u64> {
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?.checked_mul(unit)
}
