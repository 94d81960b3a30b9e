//! A writer's memory as a reader has mapped it, and the holds that keep it.
//!
//! A hold can outlast its reader, and end on any thread. Cloning an `Arc` for each would take two
//! locked instructions. Instead each of the report's places owns one count from its first use on,
//! and whichever ends later, the reader or the place's last hold, gives that up.
//!
//! ```text
//! UNUSED --hold--> HELD --release--> FREE --hold--> HELD ...      any --reader ends--> CLOSED
//! ```

use std::ops::Deref;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, OnceLock};

use transom_linux::{Imported, Segment, Writable};
use transom_patterns::ring::{self, MAX_HELD};

use super::shape::{self, MAX_BLOCKS};
use crate::link::Link;

const UNUSED: u8 = 0;
const HELD: u8 = 1;
const FREE: u8 = 2;
const CLOSED: u8 = 3;

pub(super) struct Imports {
    pub ring: Segment<Imported>,
    pub report: Segment<Writable>,
    pub blocks: [OnceLock<Segment<Imported>>; MAX_BLOCKS],
    /// The writer spares chunks only while this is open.
    pub link: Arc<Link>,
    places: [AtomicU8; MAX_HELD as usize],
}

impl Imports {
    /// Tells the writer that the chunk at `place` is no longer held.
    #[inline(always)]
    pub fn release(&self, place: u32) {
        // SAFETY: the segment outlives the call.
        ring::release(&unsafe { shape::memory(&self.report) }, place);
    }
}

/// The reader's share. Only it makes holds.
pub(super) struct Holder(Arc<Imports>);

impl Holder {
    pub fn new(ring: Segment<Imported>, report: Segment<Writable>, link: Arc<Link>) -> Self {
        let blocks = std::array::from_fn(|_| OnceLock::new());
        let places = std::array::from_fn(|_| UNUSED.into());
        Self(Arc::new(Imports { ring, report, blocks, link, places }))
    }

    /// The first of `count` places that has no hold.
    #[inline(always)]
    pub fn free_place(&self, count: u32) -> Option<u32> {
        let place = self.places.iter().position(|state| state.load(Acquire) != HELD)? as u32;
        (place < count).then_some(place)
    }

    /// `place` is the last answer of [`free_place`](Self::free_place).
    #[inline(always)]
    pub fn hold(&mut self, place: u32) -> Hold {
        let state = &self.places[place as usize];
        if state.load(Relaxed) == UNUSED {
            std::mem::forget(self.0.clone());
        }
        state.store(HELD, Relaxed);
        Hold { imports: Arc::as_ptr(&self.0), place }
    }
}

impl Deref for Holder {
    type Target = Imports;

    #[inline(always)]
    fn deref(&self) -> &Imports {
        &self.0
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        for _ in self.places.iter().filter(|state| state.swap(CLOSED, AcqRel) == FREE) {
            // SAFETY: the place owns a count, and has no hold that could give it up.
            unsafe { Arc::decrement_strong_count(Arc::as_ptr(&self.0)) };
        }
    }
}

/// A place of the report that names a chunk.
pub(super) struct Hold {
    imports: *const Imports,
    place: u32,
}

// SAFETY: it stands for an `Arc<Imports>`, which is both.
unsafe impl Send for Hold {}
// SAFETY: as above.
unsafe impl Sync for Hold {}

impl Hold {
    pub fn imports(&self) -> Arc<Imports> {
        // SAFETY: the pointer is an `Arc`'s, and the place's count lasts as long as this hold.
        unsafe {
            Arc::increment_strong_count(self.imports);
            Arc::from_raw(self.imports)
        }
    }
}

impl Deref for Hold {
    type Target = Imports;

    #[inline(always)]
    fn deref(&self) -> &Imports {
        // SAFETY: the place's count lasts as long as this hold.
        unsafe { &*self.imports }
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        self.release(self.place);
        if self.places[self.place as usize].swap(FREE, AcqRel) == CLOSED {
            // SAFETY: the reader has ended, and has left the place's count to this hold.
            unsafe { Arc::decrement_strong_count(self.imports) };
        }
    }
}
