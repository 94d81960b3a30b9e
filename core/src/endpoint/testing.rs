//! What the unit tests of the endpoint's parts share.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;

use super::ids::{EntryId, PeerId};
use super::message::Envelope;
use crate::link::{PoolEntry, Port, Profile};
use crate::transfer::eager::Label;

std::thread_local!(static VISITS: Cell<usize> = const { Cell::new(0) });

/// A port with one of the two profiles.
pub struct Test<const HOST: bool>;
pub type Host = Test<true>;
pub type Firmware = Test<false>;

impl<const HOST: bool> Port for Test<HOST> {
    type Memory = &'static [AtomicU32];
    type Pool = [PoolEntry; 2];
    const PROFILE: Profile =
        if HOST { Profile::host(&std::alloc::System) } else { Profile::FIRMWARE };

    fn ring(&mut self) {}

    fn count_visit() {
        VISITS.set(VISITS.get() + 1);
    }
}

/// Also says how many entries of tables `run` has visited.
pub fn visits<T>(run: impl FnOnce() -> T) -> (T, usize) {
    let before = VISITS.get();
    (run(), VISITS.get() - before)
}

pub fn peer(index: u32) -> PeerId {
    PeerId(EntryId::new(index, 1))
}

pub fn envelope(from: u32, tag: Option<u64>, len: u64) -> Envelope {
    Envelope {
        peer: peer(from),
        label: tag.map_or(Label::NONE, |tag| Label::NONE.with_tag(tag)),
        len,
    }
}
