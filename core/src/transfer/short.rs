//! The short link: untagged messages of one frame to one peer, which is the service of RPMsg.
//!
//! A message is sent or received whole within one call, so nothing is under way between calls. A
//! peer's message of several frames is refused: its send fails, and the link goes on. To the peer,
//! this side is a [plain link](super::plain).

use core::task::Poll;

use super::eager::{self, Label};
use super::plain::{Error, Step};
use crate::layout::{Flags, KIND_MESSAGE, KIND_MORE, KIND_START, KIND_STOP};
use crate::link::{
    Farewell, Head, Heartbeat, Link, LinkError, Port, Session, Unanswered, Violation,
};
use crate::memory::Memory;

/// A short link, in single steps that never wait.
#[repr(C)] // The link comes first, where short instructions reach it.
pub struct Short<P: Port> {
    link: Link<P>,
    session: Session,
}

impl<P: Port> Short<P> {
    /// Takes over a link that has not been opened, and whose capabilities lack `MATCHING`.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn new(link: Link<P>) -> Self {
        Self { link, session: Session::new() }
    }

    /// The platform's part of the link.
    #[inline]
    #[doc(hidden)]
    pub fn port_mut(&mut self) -> &mut P {
        self.link.port_mut()
    }

    /// The longest message that this side's geometry lets it send.
    #[inline]
    pub fn limit(&self) -> usize {
        self.link.geometry_limit()
    }

    /// Sends a message if there is room for it.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Step<()> {
        if message.len() > self.limit() {
            return Step::Done(Err(Error::TooLong));
        }
        self.run(true, |link| {
            Ok(if eager::send_whole(link, Label::NONE, message) {
                Step::Done(Ok(()))
            } else if link.is_credit_impossible(eager::cost(message.len())) {
                Step::Done(Err(Error::TooLong))
            } else {
                Step::Wait
            })
        })
    }

    /// Takes the next message if there is one, and gives its length.
    #[inline]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Step<usize> {
        self.run(false, |link| {
            let Some(frame) = link.peek()? else { return Ok(Step::Wait) };
            let (Head { kind, flags, .. }, payload) = (frame.head, frame.payload());
            if flags.intersects(Flags::TAGGED | Flags::REMOTE_DATA) {
                return Err(LinkError::Protocol(Violation::Flags, flags.bits().into()));
            }
            let step = match kind {
                KIND_MESSAGE => {
                    let len = payload.len.min(buffer.len());
                    link.regions().peer.read(payload.at, buffer.get_mut(..len).unwrap_or_default());
                    let truncated = Error::Truncated { len: payload.len as u64 };
                    Step::Done(if len == payload.len { Ok(len) } else { Err(truncated) })
                }
                KIND_START => {
                    link.refuse(link.front_count());
                    Step::Done(Err(Error::TooLong))
                }
                KIND_MORE | KIND_STOP => Step::Again,
                _ => return Err(frame.unexpected()),
            };
            link.consume()?;
            link.report();
            Ok(step)
        })
    }

    /// Tries `work`, and once more after asking the peer to ring.
    #[inline]
    fn run<T>(
        &mut self,
        for_room: bool,
        mut work: impl FnMut(&mut Link<P>) -> Result<Step<T>, LinkError>,
    ) -> Step<T> {
        let mut armed = false;
        loop {
            match self.session.poll(&mut self.link) {
                Ok(true) => {}
                Ok(false) if self.session.is_closed() => return Step::Done(Err(Error::Closed)),
                Ok(false) => return Step::Wait,
                Err(cause) => return Step::Done(Err(Error::Link(cause))),
            }
            match work(&mut self.link) {
                Ok(Step::Wait) if !armed => armed = true,
                Ok(Step::Wait) if self.link.fault().is_some() => return Step::Again,
                Ok(step) => return step,
                Err(error) => {
                    // The session reports it, and ends.
                    self.link.fail(error);
                    return Step::Again;
                }
            }
            self.link.arm(for_room);
        }
    }

    /// As [`Plain::beat`](super::plain::Plain::beat).
    pub fn beat(&mut self, heartbeat: &mut Heartbeat, now: u64) -> Option<u64> {
        heartbeat.poll(&self.session, &mut self.link, now)
    }

    /// As [`Plain::follow_peer`](super::plain::Plain::follow_peer).
    pub fn follow_peer(&mut self) -> Option<Farewell> {
        let farewell = self.session.farewell(&self.link).filter(|_| !self.link.has_frame())?;
        self.session.follow(&mut self.link, farewell);
        Some(farewell)
    }

    /// As [`Plain::close`](super::plain::Plain::close).
    pub fn close(&mut self, now: u64, deadline: u64) -> Poll<Result<(), Unanswered>> {
        self.session.close(&mut self.link, now, deadline)
    }

    /// Begins a new session, also on a window that was closed.
    pub fn restart(&mut self) {
        self.session.restart();
    }
}
