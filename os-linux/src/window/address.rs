//! The text after `window:`, which `docs/windows.md` describes.
//!
//! It is a path and then options, with commas between. Parsing touches no file.

use std::path::PathBuf;

use transom_core::link::Half;

use super::options::{Options, duration, number, path};
use crate::clock::{self, MILLISECOND};

/// Some bytes of a file or device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub path: PathBuf,
    /// Which of a UIO device's maps.
    pub map: Option<u64>,
    pub offset: u64,
    /// All that is left, by default.
    pub size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Places {
    /// One window, and the half that this side writes.
    One(Place, Half),
    Two {
        own: Place,
        peer: Place,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// As it was written, scheme and all.
    pub text: String,
    pub(super) places: Places,
    /// Whether the memory takes only aligned words, if the user has said.
    pub(super) device: Option<bool>,
    pub(super) line: u32,
    /// The descriptors to wait on and to ring through, which may be the same.
    pub(super) wait: Option<PathBuf>,
    pub(super) ring: Option<PathBuf>,
    /// These three are nanoseconds.
    pub(super) poll: u64,
    pub(super) heartbeat: Option<u64>,
    pub(super) patience: Option<u64>,
}

impl Place {
    /// Takes the options that start with `prefix`.
    fn take(options: &mut Options, prefix: &str, path: PathBuf) -> Result<Self, String> {
        let mut take = |key| options.take(&format!("{prefix}{key}"), number);
        let (map, offset, size) = (take("map")?, take("offset")?.unwrap_or(0), take("size")?);
        Ok(Self { path, map, offset, size })
    }
}

impl Places {
    fn take(options: &mut Options, file: PathBuf) -> Result<Self, String> {
        let own = Place::take(options, "", file)?;
        let half = options.choice("half", [("first", Half::First), ("second", Half::Second)])?;
        if !options.has_any("peer") {
            return Ok(Self::One(own, half.unwrap_or(Half::First)));
        }
        if half.is_some() {
            return Err("half is for one window, and the peer options name a second".into());
        }
        let other = options.take("peer", path)?;
        let mut peer = Place::take(options, "peer-", other.unwrap_or_else(|| own.path.clone()))?;
        if peer.path == own.path && peer.map.is_none_or(|map| own.map == Some(map)) {
            (peer.map, peer.size) = (own.map, peer.size.or(own.size));
        }
        Ok(Self::Two { own, peer })
    }
}

impl Address {
    pub fn parse(text: &str) -> Result<Box<Self>, String> {
        let (file, mut options) = Options::split(text)?;
        let places = Places::take(&mut options, file)?;
        let bell = options.take("bell", path)?;
        let (wait, ring) = (options.take("wait", path)?, options.take("ring", path)?);
        if bell.is_some() && (wait.is_some() || ring.is_some()) {
            return Err("bell stands for both wait and ring, and cannot come with either".into());
        }
        let mut time = |key| Ok::<_, String>(options.take(key, duration)?.map(clock::nanos));
        let (poll, heartbeat, patience) = (time("poll")?, time("heartbeat")?, time("patience")?);
        if patience.is_some() && heartbeat.is_none() {
            return Err("patience needs heartbeat".into());
        }
        let address = Self {
            text: format!("window:{text}"),
            places,
            device: options.choice("memory", [("coherent", false), ("device", true)])?,
            line: options.take("line", number)?.unwrap_or(64),
            wait: wait.or(bell.clone()),
            ring: ring.or(bell),
            poll: poll.unwrap_or(MILLISECOND),
            heartbeat,
            patience,
        };
        options.finish().map(|()| Box::new(address))
    }
}
