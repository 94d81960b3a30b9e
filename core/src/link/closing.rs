//! Leaving a session on a fixed window, and closing the window itself.
//!
//! ```text
//!   the side that closes                  the other side
//!   Asked:  closed = CLOSED_WINDOW  --->  takes the last frames, ends all reads
//!                                   <---  hello = (0, echo), and touches nothing more
//!   hello = (0, echo)
//!   Closed: the memory is free
//! ```
//!
//! If both ask at once, each answers and then waits for the other's `hello` to change. If the peer
//! is reset instead of answering, the side that closes joins the new session and asks again.

use core::fmt;
use core::task::Poll;

use super::header::{CLOSED, HELLO};
use super::port::Port;
use super::session::{Phase, Session, hello};
use super::state::Link;
use crate::layout::{CLOSED_SESSION, CLOSED_WINDOW, Capabilities};
use crate::memory::Memory;

/// What a peer that will send no more wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Farewell {
    /// It has left this session. The window waits for the next.
    Session,
    /// It wants the window's memory back.
    Window,
}

/// The peer did not answer a close in time. This side has let go of the window, but the peer will
/// touch it if it runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Unanswered;

impl fmt::Display for Unanswered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the peer did not let go of the window before the deadline")
    }
}

impl core::error::Error for Unanswered {}

impl Session {
    /// Whether the peer has published its last frame in a session that is up.
    pub fn farewell<P: Port>(&self, link: &Link<P>) -> Option<Farewell> {
        self.is_up().then(|| link.farewell())?.filter(|_| link.is_same_session())
    }

    /// Does what the peer's farewell asks, once its frames have been taken and all reads have ended.
    pub fn follow<P: Port>(&mut self, link: &mut Link<P>, farewell: Farewell) {
        match farewell {
            Farewell::Session => self.restart(),
            Farewell::Window => self.let_go(link, Phase::Closed),
        }
    }

    /// Leaves the session without waiting, as a program does that ends. The peer takes what has
    /// been sent, unless a new session comes first, and then waits for the next.
    pub fn leave<P: Port>(&mut self, link: &mut Link<P>) {
        if matches!(self.phase, Phase::Ready | Phase::Up) {
            link.announce(CLOSED, CLOSED_SESSION);
        }
        self.phase = Phase::Closed;
    }

    /// Closes the window. Call it in place of [`poll`](Self::poll) until it is ready: when the peer
    /// rings, and at the deadline. After `Ok`, neither side touches the memory.
    pub fn close<P: Port>(
        &mut self,
        link: &mut Link<P>,
        now: u64,
        deadline: u64,
    ) -> Poll<Result<(), Unanswered>> {
        // Enough for a reset, a new hello, and a request that crosses the peer's.
        for _ in 0..4 {
            self.step_to_close(link);
        }
        if self.is_closed() {
            return Poll::Ready(Ok(()));
        }
        if now < deadline {
            return Poll::Pending;
        }
        self.phase = Phase::Closed;
        Poll::Ready(Err(Unanswered))
    }

    /// Whether this side has let go of the window, until a [`restart`](Self::restart).
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    fn step_to_close<P: Port>(&mut self, link: &mut Link<P>) {
        match self.phase {
            Phase::Closed => {}
            Phase::Asked => match link.peer_hello() {
                peer if peer == hello(0, self.id) => self.let_go(link, Phase::Closed),
                peer if peer != link.session => self.restart(),
                _ if link.farewell() == Some(Farewell::Window) => self.let_go(link, Phase::Crossed),
                _ => {}
            },
            // The peer may be reusing the memory already, so any change will do.
            Phase::Crossed if link.peer_hello() != link.session => self.phase = Phase::Closed,
            Phase::Crossed => {}
            _ => {
                if self.poll(link) == Ok(true) {
                    link.announce(CLOSED, CLOSED_WINDOW);
                    self.phase = Phase::Asked;
                }
            }
        }
    }

    fn let_go<P: Port>(&mut self, link: &mut Link<P>, then: Phase) {
        link.announce(HELLO, hello(0, self.echo));
        self.phase = then;
    }
}

#[doc(hidden)]
impl<P: Port> Link<P> {
    /// Whether a side that has left its session can begin the next, at no cost to what it sent. An
    /// endpoint drops its stored messages at a reset, and a plain link has none.
    pub fn is_farewell_taken(&mut self) -> bool {
        let plain = !self.peer_has(Capabilities::MATCHING);
        !self.is_same_session()
            || self.peer_closed()
            || plain && self.is_consumed(self.next_count().wrapping_sub(1))
    }

    /// Whoever acts on it issues a barrier first.
    fn farewell(&self) -> Option<Farewell> {
        match self.regions.peer.load(CLOSED) {
            0 => None,
            CLOSED_WINDOW => Some(Farewell::Window),
            _ => Some(Farewell::Session),
        }
    }
}
