//! A futex as a second doorbell: which of the two to ring. The platform makes the system calls.
//!
//! ```text
//!  sleeper                                 waker
//!  seen = the waker's rings                publish, fence, and find that a ring is due
//!  on_futex = 1                            on_futex is 0? ring the socket
//!  arm: fence and look again               rings += 2
//!  wait while the waker's rings is seen    wake the waiters on rings
//! ```
//!
//! The sleeper waits on a word of the waker's, so each region keeps its one writer. `on_futex` changes
//! only before arming, so a waker that reads an old value has published what the look will find.

use core::mem::offset_of;

use super::header::CLOSED;
use super::port::Port;
use super::state::Link;
use crate::layout::{Capabilities, Futex, Geometry, Report};
use crate::memory::{Barrier, Memory, Regions, fits};

const RINGS: usize = size_of::<Report>() + offset_of!(Futex, rings);
const ON_FUTEX: usize = size_of::<Report>() + offset_of!(Futex, on_futex);
const END: usize = size_of::<Report>() + size_of::<Futex>();

/// One side's part in the futexes of a link.
pub struct FutexBell<M> {
    regions: Regions<M>,
    /// Where each side's report lies.
    own: usize,
    peer: usize,
    /// Odd, and so never 0.
    rings: u32,
}

impl<M: Memory + Clone> FutexBell<M> {
    /// Whether a fresh region has room for the record, and so may have `FUTEX`.
    pub fn fits(geometry: &Geometry) -> bool {
        geometry.report_offset() as usize + END <= geometry.slots_offset() as usize
    }

    /// For an attached link, if both sides have the record. The peer may wait on it from now on.
    pub fn open<P: Port<Memory = M>>(link: &Link<P>) -> Option<Self> {
        let (own, peer) = (link.own.report as usize, link.peer.report as usize);
        let both = link.own.capabilities & link.peer.capabilities;
        (both.contains(Capabilities::FUTEX) && fits(peer, END, link.peer.size as usize)).then(
            || {
                let regions =
                    Regions { own: link.regions.own.clone(), peer: link.regions.peer.clone() };
                regions.own.store(own + RINGS, 1);
                Self { regions, own, peer, rings: 1 }
            },
        )
    }

    /// Where the word that this side wakes lies in its own region, and the one that it waits on in
    /// the peer's.
    pub fn offsets(&self) -> [usize; 2] {
        [self.own + RINGS, self.peer + RINGS]
    }

    /// Asks to be rung on the futex, unless the peer cannot do that yet or has closed. Returns the
    /// value to wait on, after [arming](Link::arm).
    pub fn begin_futex_wait(&mut self) -> Option<u32> {
        let seen = self.regions.peer.load(self.peer + RINGS);
        self.regions.peer.barrier(Barrier::Acquire);
        (seen != 0 && self.regions.peer.load(CLOSED) == 0).then(|| {
            self.set_on_futex(1);
            seen
        })
    }

    /// Asks to be rung on the socket, from the next arming on.
    pub fn end_futex_waits(&mut self) {
        self.set_on_futex(0);
    }

    /// A report rings only once for each `room`, so whoever sees the next `room` must see this.
    fn set_on_futex(&mut self, futex_waits: u32) {
        self.regions.own.store(self.own + ON_FUTEX, futex_waits);
        self.regions.own.barrier(Barrier::Release);
    }

    /// Whether a ring that is due goes to the futex.
    pub fn peer_is_on_futex(&self) -> bool {
        self.regions.peer.barrier(Barrier::Acquire);
        self.regions.peer.load(self.peer + ON_FUTEX) != 0
    }

    /// Changes the word, whose waiters the caller then wakes. It must also follow a close.
    pub fn ring(&mut self) {
        self.rings = self.rings.wrapping_add(2);
        self.regions.own.barrier(Barrier::Release);
        self.regions.own.store(self.own + RINGS, self.rings);
    }
}
