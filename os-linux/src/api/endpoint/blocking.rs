//! The calls that wait.
//!
//! Each first tries the shortcuts for a message of one frame. Failing those, it posts a raw operation
//! on the borrowed buffer, and does not return before that has completed or been aborted.
//!
//! The shortcuts are always inlined. Passed through memory, a `To` is read with wider loads than
//! wrote it, and such a load waits until the last message's slot has been fetched from the peer.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;

use crate::driver::Driver;
use crate::driver::wait::Attempt;
use crate::{Completion, Error, Event, Filter, Message, OpId, Spans, To};

/// An endpoint's blocking calls, with a deadline. See [`Endpoint::within`](crate::Endpoint::within).
///
/// A send or receive that runs out of time fails with [`Error::TimedOut`], and its buffer is free.
/// If a message above the eager limit had begun to move, that transfer fails on both sides.
#[must_use]
pub struct Timed<'a> {
    pub(super) driver: &'a mut Driver,
    pub(super) deadline: u64,
}

impl std::fmt::Debug for Timed<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Timed").finish_non_exhaustive()
    }
}

/// Ends an operation on a borrowed buffer, also when a panic unwinds.
struct Borrowed<'a> {
    driver: &'a mut Driver,
    op: OpId,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.driver.engine.abort(self.op, Error::TimedOut);
        self.driver.engine.take_result(self.op);
    }
}

/// An argument for the slow way, which is put in memory only now that the shortcut has failed.
#[inline(always)]
pub(super) fn copied<T: Copy>(value: T) -> T {
    std::hint::black_box(value)
}

impl Timed<'_> {
    /// Waits for an operation on borrowed buffers. However this is left, it has ended by then.
    pub(super) fn finish(&mut self, op: OpId) -> Result<Message, Error> {
        let borrowed = Borrowed { driver: self.driver, op };
        borrowed.driver.watch(self.deadline, |driver| driver.engine.is_done(op).then_some(()));
        borrowed.driver.engine.take_result(op).unwrap_or(Err(Error::TimedOut))
    }

    /// The same, for one that may succeed silently.
    pub(super) fn finish_send(&mut self, op: OpId) -> Result<(), Error> {
        match self.finish(op) {
            Ok(_) | Err(Error::UnknownOperation) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// See [`Endpoint::send`](crate::Endpoint::send).
    #[inline(always)]
    pub fn send(&mut self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        let to = to.into();
        if self.driver.engine.send_short(to, message) {
            self.driver.tick();
            return Ok(());
        }
        Timed { driver: self.driver, ..*self }.send_slowly(copied(to), message)
    }

    #[inline(never)]
    fn send_slowly(&mut self, to: To, message: &[u8]) -> Result<(), Error> {
        if self.driver.engine.send_at_once(to, message)? {
            self.driver.tick();
            return Ok(());
        }
        // SAFETY: `finish_send` ends the operation before the borrow of `message` ends.
        let (op, _passed) = self.driver.post_send(to, unsafe { Spans::one(message) }, false)?;
        self.finish_send(op)
    }

    /// See [`Endpoint::recv`](crate::Endpoint::recv).
    #[inline(always)]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Result<Message, Error> {
        self.recv_from(Filter::UNTAGGED, buffer)
    }

    /// See [`Endpoint::recv_from`](crate::Endpoint::recv_from).
    #[inline(always)]
    pub fn recv_from(
        &mut self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        let filter = filter.into();
        self.driver.tick();
        let polls = self.driver.spinner.tight_polls();
        let found = match filter.takes_views() {
            true => self.driver.engine.view_short(filter, polls),
            false => self.driver.engine.recv_short(filter, buffer, polls),
        };
        match found {
            Some(message) => Ok(message),
            None => Timed { driver: self.driver, ..*self }.recv_waiting(copied(filter), buffer),
        }
    }

    #[inline(never)]
    fn recv_waiting(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        if let Arrival::Done(result) = self.driver.engine.recv_at_once(filter, buffer) {
            return result;
        }
        self.driver.board.count_receiver(filter.source(), 1);
        let bridged = self.driver.carriers.is_busy() && !filter.takes_views();
        let arrival = self.driver.block(self.deadline, |driver| {
            // Over a carrier, no message comes while the shortcut polls.
            if bridged && let Some(message) = driver.engine.recv_short(filter, buffer, 0) {
                return Attempt::Done(Arrival::Done(Ok(message)));
            }
            match driver.engine.recv_at_once(filter, buffer) {
                Arrival::Nothing { moved } => Attempt::Again(moved),
                arrival => Attempt::Done(arrival),
            }
        });
        self.driver.board.count_receiver(filter.source(), -1);
        match arrival.ok_or(Error::TimedOut)? {
            Arrival::Done(result) => result,
            Arrival::Begun => self.recv_begun(filter, buffer),
            _ => self.recv_slowly(filter, buffer),
        }
    }

    /// Receives the message that has begun, unless another peer's is ready first: its sender may
    /// have stalled. It then goes back to the store, and loses nothing.
    #[inline(never)]
    fn recv_begun(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let mut other = self.driver.engine.pass_streams(filter);
        if other.is_none() {
            // SAFETY: `borrowed` ends the operation before the borrow of `buffer` ends.
            let room = unsafe { Spans::one(&raw mut *buffer) };
            let op = self.driver.engine.post_recv(filter, room)?;
            let borrowed = Borrowed { driver: self.driver, op };
            let found = borrowed.driver.watch(self.deadline, |driver| {
                driver.engine.take_result(op).map(Some).or_else(|| {
                    other = driver.engine.pass_streams(filter);
                    other.map(|_| None)
                })
            });
            if let Some(result) = found.ok_or(Error::TimedOut)? {
                return result;
            }
        }
        self.recv_slowly(other.unwrap_or(filter), buffer)
    }

    #[inline(never)]
    pub(super) fn recv_slowly(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        // SAFETY: `finish` ends the operation before the borrow of `buffer` ends.
        let op = self.driver.engine.post_recv(filter, unsafe { Spans::one(&raw mut *buffer) })?;
        self.finish(op)
    }

    /// See [`Endpoint::wait`](crate::Endpoint::wait). After [`Error::TimedOut`], the operation goes on.
    #[inline(always)]
    pub fn wait(&mut self, op: OpId) -> Result<Completion, Error> {
        self.driver.engine.expect(op);
        self.driver.held.expect(op);
        self.driver.tick();
        self.driver.watch(
            self.deadline,
            #[inline(always)]
            move |driver| driver.engine.is_done(op).then_some(()),
        );
        let done = self.driver.engine.take_completion(op)?.ok_or(Error::TimedOut)?;
        Ok(self.driver.completion(done))
    }

    /// See [`Endpoint::next_event`](crate::Endpoint::next_event).
    #[inline]
    pub fn next_event(&mut self) -> Result<Event, Error> {
        self.driver.watch(self.deadline, Driver::event).ok_or(Error::TimedOut)
    }
}
