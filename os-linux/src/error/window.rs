//! Why a window could not be attached or closed.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use transom_core::link::{Area, PlacementError, Unanswered};

use crate::options::{Options, path};

/// Why a window could not be attached or closed.
#[derive(Debug)]
#[non_exhaustive]
pub enum WindowError {
    /// The window is too small, is misaligned, or overlaps the peer's.
    Placement(PlacementError),
    /// The window ends beyond its file or UIO map.
    Beyond {
        /// The file or device.
        path: PathBuf,
        /// The window.
        area: Area,
        /// The size of the file or map.
        available: u64,
    },
    /// Another endpoint writes this part of the file.
    Taken(PathBuf, Area),
    /// The file or device does not suit its place in the address, for this reason.
    Unsuitable(PathBuf, &'static str),
    /// A system call on a file or device failed.
    File {
        /// What it was for.
        doing: &'static str,
        /// The file or device.
        path: PathBuf,
        /// How it failed.
        error: io::Error,
    },
    /// The window at this address is attached, but has no session yet.
    NoAnswer(String),
    /// The window at this address is attached already, with other options.
    Attached(String),
    /// No window at this address is attached.
    NotAttached(String),
    /// The peer did not answer a close in time, and will touch the memory if it runs again.
    CloseUnanswered,
}

/// Says what a failed system call was for, and on which file.
pub(crate) trait On<T> {
    fn on(self, doing: &'static str, path: &Path) -> Result<T, WindowError>;
}

impl<T, E: Into<io::Error>> On<T> for Result<T, E> {
    fn on(self, doing: &'static str, path: &Path) -> Result<T, WindowError> {
        self.map_err(|error| WindowError::File { doing, path: path.into(), error: error.into() })
    }
}

/// The file through which this address rings its peer.
fn doorbell(address: &str) -> Option<PathBuf> {
    let (_, mut options) = Options::split(address).ok()?;
    ["bell", "ring", "mailbox"].into_iter().find_map(|key| options.take(key, path).ok()?)
}

impl fmt::Display for WindowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placement(error) => error.fmt(f),
            Self::Beyond { path, area, available } => {
                write!(f, "{area} do not fit in {path:?}, which has {available} bytes")
            }
            Self::Taken(path, area) => {
                write!(f, "another endpoint writes {area} in {path:?}, or some of them")
            }
            Self::Unsuitable(path, why) => write!(f, "{path:?} {why}"),
            Self::File { doing, path, error } => write!(f, "cannot {doing} {path:?}: {error}"),
            Self::NoAnswer(address) => {
                write!(f, "no peer has answered at {address:?}: one that sleeps must be rung, ")?;
                match doorbell(address) {
                    None => {
                        f.write_str("and the address names no doorbell (bell, ring or mailbox)")
                    }
                    Some(path) if path.exists() || path.to_string_lossy().starts_with("rpmsg:") => {
                        write!(f, "so check the doorbell {path:?}")
                    }
                    Some(path) => write!(f, "and the doorbell {path:?} does not exist"),
                }
            }
            Self::Attached(address) => write!(f, "the window is attached already, as {address:?}"),
            Self::NotAttached(address) => write!(f, "no window is attached at {address:?}"),
            Self::CloseUnanswered => Unanswered.fmt(f),
        }
    }
}

impl std::error::Error for WindowError {}
