//! Where an address says that some memory lies.

use std::path::PathBuf;

use crate::options::{Options, path};
use crate::units::{address, size};

/// Some bytes of a file or device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub path: PathBuf,
    /// Which of a UIO device's maps.
    pub map: Option<u8>,
    pub offset: u64,
    /// All that is left, by default.
    pub size: Option<u64>,
}

impl Place {
    /// Takes the options that start with `prefix`.
    pub fn take(options: &mut Options, prefix: &str, path: PathBuf) -> Result<Self, String> {
        let map = options.take(&format!("{prefix}map"), size)?;
        let offset = options.take(&format!("{prefix}offset"), address)?.unwrap_or(0);
        Ok(Self { path, map, offset, size: options.take(&format!("{prefix}size"), address)? })
    }

    /// Takes `name=PATH` and the options that start with `name-`.
    pub fn take_named(options: &mut Options, name: &str) -> Result<Option<Self>, String> {
        let prefix = format!("{name}-");
        match options.take(name, path)? {
            Some(path) => Self::take(options, &prefix, path).map(Some),
            None if options.has_any(&prefix) => Err(format!("the {prefix} options need {name}")),
            None => Ok(None),
        }
    }
}
