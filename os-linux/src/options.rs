//! A path with a list of `key=value` options.
//!
//! Each error is a clause for the user, who is shown the whole address beside it.

use std::path::PathBuf;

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

    /// Takes an option. If `parse` fails, it says what form the value must have.
    pub fn take<T, E: std::fmt::Display>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        let Some(index) = self.0.iter().position(|&(other, _)| other == key) else {
            return Ok(None);
        };
        let (_, value) = self.0.remove(index);
        parse(value).map(Some).map_err(|why| format!("{key} is {value:?}, but {why}"))
    }

    /// Takes an option that is one of two words.
    pub fn choice<T>(&mut self, key: &str, words: [(&str, T); 2]) -> Result<Option<T>, String> {
        let wanted = format!("must be {} or {}", words[0].0, words[1].0);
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
    if text.is_empty() { Err("must be a path") } else { Ok(text.into()) }
}
