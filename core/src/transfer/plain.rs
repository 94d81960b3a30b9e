//! The plain link: untagged messages of any length to one peer, with no store and no matching.
//!
//! It is all that the smallest firmware needs. A message waits in the FIFO until it is asked for,
//! and moves only inside a call, so borrowed buffers are sound and no table is needed. The peer may
//! be an endpoint or another plain link.
//!
//! One send and one receive can be under way at a time. A message of more than one frame is sent
//! only once the peer has taken it, so two plain links must not both wait in such a send.

use core::fmt;
use core::task::Poll;

use super::eager::{self, Label};
use super::sar;
use crate::layout::{Flags, KIND_MESSAGE, KIND_MORE, KIND_START, KIND_STOP, Start};
use crate::link::{
    Farewell, Head, Heartbeat, Incoming, Link, LinkError, Port, Session, Unanswered, Violation,
};

/// How far a call came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub enum Step<T> {
    /// The operation is over.
    Done(Result<T, Error>),
    /// Something moved. Call again.
    Again,
    /// Call again when the doorbell rings. The peer has been asked to ring it.
    Wait,
}

/// Why a send or a receive on a plain link failed. The link itself goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The buffer holds the start of the message, and the rest is gone.
    Truncated {
        /// The message's true length.
        len: u64,
    },
    /// The peer gave the message up half-way.
    Aborted,
    /// The session in which the message began has ended, and the cause has been reported.
    Interrupted,
    /// The window is closed.
    Closed,
    /// The deadline passed. A send that had begun may still have been received.
    TimedOut,
    /// The session has ended, or could not begin. The next call joins a new one.
    Link(LinkError),
    /// A message did not fit one frame of a short link, or the peer's credit. None of it has crossed.
    TooLong,
}

/// A plain link, in single steps that never wait. It holds the session and the messages that are
/// under way.
#[repr(C)] // The link comes first, where short instructions reach it.
pub struct Plain<P: Port> {
    link: Link<P>,
    session: Session,
    sender: eager::Sender,
    sending: State,
    receiver: sar::Receiver,
    receiving: State,
    /// The count of the first frame of the message that is arriving.
    first: u32,
}

/// The message in one direction.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)] // As for the session's phase.
enum State {
    Idle,
    Begun,
    /// This side has given it up, and owes a `STOP` or drops the frames that are left.
    Dropped,
    /// Its session has ended, and its caller has not been told.
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Send,
    Receive,
}

/// What a call finds before it starts.
enum Prepared {
    Up,
    Joining,
    Closed,
    /// The session has just ended.
    Ended,
    /// The message in its direction began in a former session.
    Lost,
}

impl State {
    fn lose(&mut self) {
        *self = if matches!(self, Self::Begun | Self::Lost) { Self::Lost } else { Self::Idle };
    }
}

impl<P: Port> Plain<P> {
    /// Takes over a link that has not been opened, and whose capabilities lack `MATCHING`.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn new(link: Link<P>) -> Self {
        Self {
            link,
            session: Session::new(),
            sender: eager::Sender::new(false),
            sending: State::Idle,
            receiver: sar::Receiver::new(0..0),
            receiving: State::Idle,
            first: 0,
        }
    }

    /// The platform's part of the link.
    #[inline]
    #[doc(hidden)]
    pub fn port_mut(&mut self) -> &mut P {
        self.link.port_mut()
    }

    /// Moves the handshake on, and returns whether a session is up. Every other call does so too.
    pub fn join(&mut self) -> Result<bool, LinkError> {
        self.session.poll(&mut self.link).inspect_err(|_| self.lose())
    }

    fn lose(&mut self) {
        self.sending.lose();
        self.receiving.lose();
    }

    /// Sends what there is room for. Pass the same message until the send is done or aborted.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Step<()> {
        self.run(Side::Send, |plain| Ok(plain.pump(message)))
    }

    /// Takes one frame of the next message, and at its end gives its length. Pass the same buffer
    /// until the receive is done or aborted.
    #[inline]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Step<usize> {
        self.run(Side::Receive, |plain| match plain.link.peek()? {
            Some(frame) => plain.take(frame, buffer),
            None => Ok(Step::Wait),
        })
    }

    /// Tries `work`, and once more after asking the peer to ring.
    #[inline]
    fn run<T>(
        &mut self,
        side: Side,
        mut work: impl FnMut(&mut Self) -> Result<Step<T>, LinkError>,
    ) -> Step<T> {
        let mut armed = false;
        loop {
            match self.prepare(side) {
                Prepared::Up => {}
                Prepared::Joining => return Step::Wait,
                Prepared::Closed => return Step::Done(Err(Error::Closed)),
                Prepared::Lost => return Step::Done(Err(Error::Interrupted)),
                Prepared::Ended => {
                    let cause = self.link.fault().unwrap_or(LinkError::Reset);
                    return Step::Done(Err(Error::Link(cause)));
                }
            }
            match work(self) {
                Ok(Step::Wait) if !armed => armed = true,
                Ok(Step::Wait) if self.link.fault().is_some() => return Step::Again,
                Ok(step) => return step,
                Err(error) => {
                    // The session reports it, and ends.
                    self.link.fail(error);
                    return Step::Again;
                }
            }
            self.link.arm(side == Side::Send || self.sending == State::Dropped);
        }
    }

    fn prepare(&mut self, side: Side) -> Prepared {
        let up = self.session.step(&mut self.link);
        if up.is_none() {
            self.lose();
        }
        let state = if side == Side::Send { &mut self.sending } else { &mut self.receiving };
        let lost = *state == State::Lost;
        if lost {
            *state = State::Idle;
        }
        match up {
            None => Prepared::Ended,
            Some(_) if lost => Prepared::Lost,
            Some(false) if self.session.is_closed() => Prepared::Closed,
            Some(false) => Prepared::Joining,
            Some(true) => {
                self.stop();
                Prepared::Up
            }
        }
    }

    /// Tells the peer of a send that was given up, if there is one and a slot.
    fn stop(&mut self) {
        if self.sending == State::Dropped && self.link.send_records(Head::new(KIND_STOP, 0), &[]) {
            self.sending = State::Idle;
        }
    }

    fn pump(&mut self, message: &[u8]) -> Step<()> {
        match self.sending {
            State::Idle => self.sender = eager::Sender::new(false),
            State::Begun => {}
            State::Dropped | State::Lost => return Step::Wait,
        }
        let count = self.link.next_count();
        match self.sender.pump_as(&mut self.link, Label::default(), message, false) {
            Poll::Ready(result) => {
                self.sending = State::Idle;
                Step::Done(result.or(Err(Error::Aborted)))
            }
            Poll::Pending if count == self.link.next_count() => Step::Wait,
            Poll::Pending => {
                self.sending = State::Begun;
                Step::Again
            }
        }
    }

    fn take(&mut self, mut frame: Incoming, buffer: &mut [u8]) -> Result<Step<usize>, LinkError> {
        let (Head { kind, flags, .. }, state) = (frame.head, self.receiving);
        let (peer, mut payload) = (&self.link.regions().peer, frame.payload());
        if flags.intersects(Flags::TAGGED | Flags::REMOTE_DATA) {
            return Err(LinkError::Protocol(Violation::Flags, flags.bits().into()));
        }
        if state == State::Idle && matches!(kind, KIND_MESSAGE | KIND_START) {
            let mut length = payload.len as u64;
            if kind == KIND_START {
                (Start { length }, payload.len) = (frame.record(peer)?, 0);
                if length == 0 {
                    return Err(LinkError::Protocol(Violation::Length, 0));
                }
            }
            (self.receiver, self.first) = (sar::Receiver::new(0..length), self.link.front_count());
            self.receiving = State::Begun;
        } else if kind == KIND_STOP {
            payload.len = 0;
        } else if kind != KIND_MORE || state == State::Idle {
            return Err(frame.unexpected());
        }
        let wanted = self.receiving == State::Begun;
        if payload.len != 0 || kind == KIND_MORE {
            self.receiver.take(peer, payload, if wanted { buffer } else { &mut [] })?;
        }
        self.link.consume()?;
        if kind == KIND_START {
            self.link.clear_refusal();
        }
        self.link.report();

        if kind != KIND_STOP && !self.receiver.is_done() {
            return Ok(Step::Again);
        }
        self.receiving = State::Idle;
        Ok(match self.receiver.left().end {
            _ if !wanted => Step::Again,
            _ if kind == KIND_STOP => Step::Done(Err(Error::Aborted)),
            len if len > buffer.len() as u64 => Step::Done(Err(Error::Truncated { len })),
            len => Step::Done(Ok(len as usize)),
        })
    }

    /// Gives up the send that is under way, if any. The peer is told as soon as there is a slot.
    pub fn abort_send(&mut self) {
        self.sending = match self.sending {
            State::Begun if self.sender.abort() => State::Dropped,
            State::Dropped => State::Dropped,
            _ => State::Idle,
        };
        self.stop();
    }

    /// Gives up the receive that is under way, if any. Its sender fails once later calls to
    /// [`recv`](Self::recv) have dropped the rest of the message.
    pub fn abort_recv(&mut self) {
        match self.receiving {
            State::Begun => {
                self.link.refuse(self.first);
                self.receiving = State::Dropped;
            }
            State::Lost => self.receiving = State::Idle,
            State::Idle | State::Dropped => {}
        }
    }

    /// Keeps a heartbeat, and says when to call again. The next call reports a silent peer.
    pub fn beat(&mut self, heartbeat: &mut Heartbeat, now: u64) -> Option<u64> {
        heartbeat.poll(&self.session, &mut self.link, now)
    }

    /// Does what a peer asks that has left or is closing, once all its frames have been received.
    /// Without this call, a peer that leaves goes unnoticed until the next comes, and one that
    /// closes meets its deadline.
    pub fn follow_peer(&mut self) -> Option<Farewell> {
        let farewell = self.session.farewell(&self.link).filter(|_| !self.link.has_frame())?;
        self.session.follow(&mut self.link, farewell);
        self.lose();
        Some(farewell)
    }

    /// Closes the window. Call it when the peer rings and at the deadline, and make no other call,
    /// until it is ready. After `Ok`, neither side touches the memory.
    pub fn close(&mut self, now: u64, deadline: u64) -> Poll<Result<(), Unanswered>> {
        self.lose();
        self.session.close(&mut self.link, now, deadline)
    }

    /// Begins a new session, also on a window that was closed.
    pub fn restart(&mut self) {
        self.lose();
        self.session.restart();
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated { len } => write!(f, "the buffer is too short for {len} bytes"),
            Self::Aborted => f.write_str("the peer gave up the message"),
            Self::Interrupted => f.write_str("the session ended during the message"),
            Self::Closed => f.write_str("the window is closed"),
            Self::TimedOut => f.write_str("the deadline passed"),
            Self::Link(error) => error.fmt(f),
            Self::TooLong => f.write_str("the message is too long for a short link"),
        }
    }
}

impl core::error::Error for Error {}
