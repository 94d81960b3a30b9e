//! Sessions on a fixed window, whose memory outlives them and may hold anything at the start.
//!
//! ```text
//!            write a new id          the peer echoes it:           the peer is ready,
//!                                    format, set ready             and its header is good
//!   Start ------------------> Hello --------------------> Ready -------------------------> Up
//!     ^                                                    |  \ its header is bad          |
//!     |                                                    |   `-------> Refused           |
//!     +------------- the peer's hello changes -------------+----------------+--------------+
//! ```
//!
//! Neither side clears its region before the other has echoed a new id, and so has stopped reading.
//! `closing.rs` adds the ways out of `Up` that a side chooses.

use super::error::LinkError;
use super::header::HELLO;
use super::port::Port;
use super::state::Link;
use crate::layout::{HELLO_ECHO_SHIFT, HELLO_ID_MASK, HELLO_READY};
use crate::memory::{Barrier, Memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)] // It leaves no padding, which would be copied byte by byte.
pub(super) enum Phase {
    Start,
    Hello,
    Ready,
    Up,
    /// The same header would be refused again, so only a reset of the peer is worth a new session.
    Refused,
    /// This side has asked for the window.
    Asked,
    /// Both sides have, and this one has answered.
    Crossed,
    Closed,
}

/// One side's part in the handshake. It joins each new session of the peer by itself.
#[derive(Debug)]
pub struct Session {
    pub(super) phase: Phase,
    /// This side's id, and its echo of the peer's. A region is never read back.
    pub(super) id: u16,
    pub(super) echo: u16,
}

/// A `hello` word that is not ready.
pub(crate) const fn hello(id: u16, echo: u16) -> u32 {
    id as u32 | (echo as u32) << HELLO_ECHO_SHIFT
}

pub(crate) const fn id_in(hello: u32) -> u16 {
    (hello & HELLO_ID_MASK) as u16
}

/// The first id after the one that the peer echoes, other than 0 and this side's last.
#[inline]
pub(crate) fn next_id(echoed: u16, last: u16) -> u16 {
    let mut id = echoed;
    while id == echoed || id == 0 || id == last {
        id = id_in(u32::from(id) + 1);
    }
    id
}

impl Session {
    /// A side that has not touched the window yet.
    pub const fn new() -> Self {
        Self { phase: Phase::Start, id: 0, echo: 0 }
    }

    /// Whether the link may be used.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.phase == Phase::Up
    }

    /// Leaves this session for a new one, which the peer sees as a reset. It also opens a closed
    /// window again. Nothing may read the peer's region once [`poll`](Self::poll) is next called.
    #[inline]
    pub fn restart(&mut self) {
        self.phase = Phase::Start;
    }

    /// Takes the handshake as far as it goes, and returns whether the link is up. If it is not, the
    /// peer will ring when there is more to do.
    ///
    /// An error comes once: a session has ended, or the peer's header is refused. End all reads of
    /// the peer's region, fail what was in flight, and call again before sleeping.
    #[inline(always)]
    pub fn poll<P: Port>(&mut self, link: &mut Link<P>) -> Result<bool, LinkError> {
        self.step(link).ok_or(link.fault.unwrap_or(LinkError::Reset))
    }

    /// [`poll`](Self::poll), with any error left as the link's fault.
    pub(crate) fn step<P: Port>(&mut self, link: &mut Link<P>) -> Option<bool> {
        let peer = link.peer_hello();
        let (peer_id, peer_echo) = (id_in(peer), id_in(peer >> HELLO_ECHO_SHIFT));
        let same = peer & !HELLO_READY == hello(self.echo, self.id);
        let mut ready = 0;
        match self.phase {
            Phase::Up if peer == link.session && link.fault.is_none() => return Some(true),
            Phase::Up => {
                link.record(LinkError::Reset);
                self.restart();
                return None;
            }
            Phase::Ready if same => return self.attach(link, peer),
            Phase::Refused if same => return Some(false),
            Phase::Start | Phase::Ready | Phase::Refused => {
                (self.id, self.phase) = (next_id(peer_echo, self.id), Phase::Hello);
            }
            Phase::Hello if peer_echo == self.id => {
                link.format();
                (self.phase, ready) = (Phase::Ready, HELLO_READY);
            }
            // Not only for a new id: whatever restarted the peer may have wiped this side's hello.
            Phase::Hello if peer != link.session => {}
            _ => return Some(false),
        }
        (self.echo, link.session) = (peer_id, peer);
        link.announce(HELLO, hello(self.id, self.echo) | ready);
        // A peer that was ready first will not ring again.
        if ready != 0 { self.attach(link, peer) } else { Some(false) }
    }

    /// Checks the header of a peer with this `hello`, if that is ready.
    fn attach<P: Port>(&mut self, link: &mut Link<P>, peer: u32) -> Option<bool> {
        if peer & HELLO_READY == 0 {
            return Some(false);
        }
        link.session = peer;
        let fault = link.attach().err();
        // A header that was read during a reset proves nothing, and the next poll finds the reset.
        if !link.is_same_session() {
            return Some(false);
        }
        (link.fault, self.phase) =
            (fault, if fault.is_none() { Phase::Up } else { Phase::Refused });
        fault.is_none().then_some(true)
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Port> Link<P> {
    pub(super) fn peer_hello(&self) -> u32 {
        let hello = self.regions.peer.load(HELLO);
        self.regions.peer.barrier(Barrier::Acquire);
        hello
    }

    /// Writes a word of the header that the peer must see even if it sleeps.
    pub(super) fn announce(&mut self, at: usize, word: u32) {
        self.regions.own.barrier(Barrier::Full);
        self.regions.own.store(at, word);
        self.regions.own.barrier(Barrier::Full);
        self.port.ring();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_id_is_neither_echoed_nor_zero_nor_the_last() {
        let top = HELLO_ID_MASK as u16;
        let ids = [(5, 0), (5, 6), (top, 0), (top, 1)].map(|(echoed, last)| next_id(echoed, last));
        assert_eq!(ids, [6, 7, 1, 2]);
    }
}
