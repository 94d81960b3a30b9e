//! The text after `window:`, which `docs/windows.md` describes.
//!
//! It is a path and then options, with commas between. Parsing touches no file.

use std::path::PathBuf;

use transom_core::link::Half;

use super::mailbox::Plan;
use super::place::Place;
use super::wire::Role;
use crate::options::{Options, path};
use crate::sys::clock::{self, MILLISECOND};
use crate::units::{self, address, size};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Places {
    /// One window, and the half that this side writes.
    One(Place, Half),
    Two {
        own: Place,
        peer: Place,
    },
}

pub(crate) struct Address {
    /// As it was written, scheme and all.
    pub text: String,
    pub(super) places: Places,
    /// Whether the memory takes only aligned words, if the user has said.
    pub(super) device: Option<bool>,
    pub(super) line: u32,
    pub(super) wires: Vec<(PathBuf, Role)>,
    pub(super) mailbox: Option<Plan>,
    /// Whether to ring for every frame and report, if the user has said.
    pub(super) always_ring: Option<bool>,
    /// The peer's memory that this side may pull from, and where it starts in offers.
    pub(super) borrowed: Option<(Place, u64)>,
    /// These three are nanoseconds.
    pub(super) poll: u64,
    pub(super) heartbeat: Option<u64>,
    pub(super) patience: Option<u64>,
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
        if peer.path == own.path && peer.map.is_none_or(|map| map == own.map.unwrap_or(0)) {
            (peer.map, peer.size) = (peer.map.or(own.map), peer.size.or(own.size));
        }
        Ok(Self::Two { own, peer })
    }
}

fn take_wires(options: &mut Options) -> Result<Vec<(PathBuf, Role)>, String> {
    let mut take = |key| options.take(key, path);
    match (take("bell")?, take("wait")?, take("ring")?) {
        (Some(bell), None, None) => Ok(vec![(bell, Role::Both)]),
        (Some(_), ..) => Err("bell stands for both wait and ring, and takes neither".into()),
        (_, Some(wait), Some(ring)) if wait == ring => Ok(vec![(wait, Role::Both)]),
        (_, wait, ring) => {
            Ok(wait.zip(Some(Role::Wait)).into_iter().chain(ring.zip(Some(Role::Ring))).collect())
        }
    }
}

fn take_borrowed(options: &mut Options) -> Result<Option<(Place, u64)>, String> {
    let place = Place::take_named(options, "borrow")?;
    let shared = options.take("borrow-at", address)?;
    let shared = shared.or(place.as_ref().map(|place| place.offset));
    Ok(place.zip(shared))
}

/// Its default is a millisecond, so whoever gives a bare number may not mean seconds.
fn poll(text: &str) -> Result<u64, &'static str> {
    let time = units::time(text)?;
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    has_unit.then(|| clock::nanos(time)).ok_or("must be a time with a unit, such as 5ms")
}

impl Address {
    pub fn parse(text: &str) -> Result<Box<Self>, String> {
        let (file, mut options) = Options::split(text)?;
        let mut time = |key| options.take(key, |text| units::time(text).map(clock::nanos));
        let (heartbeat, patience) = (time("heartbeat")?, time("patience")?);
        let poll = options.take("poll", poll)?;
        let address = Self {
            text: format!("window:{text}"),
            places: Places::take(&mut options, file)?,
            device: options.choice("memory", [("coherent", false), ("device", true)])?,
            line: options.take("line", size)?.unwrap_or(64),
            wires: take_wires(&mut options)?,
            mailbox: Plan::take(&mut options)?,
            always_ring: options.choice("rings", [("asked", false), ("always", true)])?,
            borrowed: take_borrowed(&mut options)?,
            poll: poll.unwrap_or(MILLISECOND),
            heartbeat: heartbeat.or(patience.map(|patience| patience / 4)),
            patience,
        };
        options.finish().map(|()| Box::new(address))
    }
}
