//! The calls that wait.
//!
//! A message of one frame needs no operation. For any other, a call posts a raw one on the borrowed
//! buffer, and does not return before that has completed or been aborted.
//!
//! The first try is inlined. Passed through memory, a `To` is read with wider loads than wrote it,
//! and such a load waits until the last message's slot has been fetched from the peer.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;
use transom_core::link::out_of_line;

use crate::driver::Driver;
use crate::driver::wait::{Attempt, with_buffer};
use crate::sys::clock::{self, MILLISECOND};
use crate::{Completion, Error, Event, Filter, Message, OpId, Spans, To};

/// How long a sender may be silent half-way, while a receive could have another peer's message.
const PATIENCE: u64 = 2 * MILLISECOND;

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

impl Borrowed<'_> {
    #[inline]
    fn wait(&mut self, deadline: u64) -> bool {
        let op = self.op;
        self.driver
            .watch(
                deadline,
                #[inline(always)]
                move |it| it.engine.is_done(op).then_some(()),
            )
            .is_some()
    }

    /// Its result, or else it is aborted.
    #[inline]
    fn result(self) -> Result<Message, Error> {
        self.driver.engine.confirm_if_done(self.op);
        let result = self.driver.engine.take_result(self.op).ok_or(Error::TimedOut)?;
        std::mem::forget(self);
        result
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.driver.engine.abort(self.op, Error::TimedOut);
        self.driver.engine.confirm_if_done(self.op);
        self.driver.engine.take_result(self.op);
    }
}

impl Timed<'_> {
    /// Waits for an operation on borrowed buffers. However this is left, it has ended by then.
    pub(super) fn finish(&mut self, op: OpId) -> Result<Message, Error> {
        let mut borrowed = Borrowed { driver: self.driver, op };
        borrowed.wait(self.deadline);
        borrowed.result()
    }

    /// As `finish`, for one that may succeed silently.
    pub(super) fn finish_send(&mut self, op: OpId) -> Result<(), Error> {
        match self.finish(op) {
            Ok(_) | Err(Error::UnknownOperation) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// See [`Endpoint::send`](crate::Endpoint::send).
    #[inline(always)]
    pub fn send(&mut self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        let (to, mut timed) = (to.into(), Timed { driver: self.driver, ..*self });
        if timed.driver.engine.send_at_once(to, message) {
            timed.driver.tick();
            return Ok(());
        }
        out_of_line(move || {
            // SAFETY: `finish_send` ends the operation before the borrow of `message` ends.
            let (op, _passed) =
                timed.driver.post_send(to, unsafe { Spans::one(message) }, false)?;
            timed.driver.tick();
            timed.finish_send(op)
        })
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
        let deadline = self.deadline;
        Timed::recv_then(
            self.driver,
            (filter.into(), buffer),
            move || deadline,
            #[inline(always)]
            |result| result,
        )
    }

    /// See [`Endpoint::recv_then`](crate::Endpoint::recv_then).
    #[inline(always)]
    pub(super) fn recv_then<T>(
        driver: &mut Driver,
        (filter, buffer): (Filter, &mut [u8]),
        deadline: impl FnOnce() -> u64,
        then: impl FnOnce(Result<Message, Error>) -> T,
    ) -> T {
        driver.tick();
        let has_frame = match driver.engine.recv_usual(filter, buffer) {
            Ok(result) => return then(result),
            Err(has_frame) => has_frame,
        };
        std::hint::cold_path();
        let mut timed = Timed { driver, deadline: deadline() };
        // A message that had to be waited for has its way back inline too, which decides the latency.
        let driver = &mut *timed.driver;
        let has_frame = has_frame || out_of_line(move || driver.await_frame_for(filter));
        if has_frame && let Some(result) = timed.driver.engine.recv_next(filter, buffer) {
            return then(result);
        }
        let rest = move || timed.recv_waiting(filter, buffer, has_frame).map(Message::into_parts);
        then(out_of_line(rest).map(Message::from_parts))
    }

    fn recv_waiting(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        has_frame: bool,
    ) -> Result<Message, Error> {
        if has_frame && let Some(result) = self.driver.engine.recv_front(filter, buffer) {
            return result;
        }
        let must_post =
            filter.takes_views() || has_frame && self.driver.engine.is_long_next(filter);
        if !must_post && let Some(result) = self.recv_whole(filter, buffer) {
            return result;
        }
        loop {
            let narrowed = self.driver.engine.pass_stalled(filter);
            // SAFETY: `recv_moving` ends the operation before the borrow of `buffer` ends.
            let spans = unsafe { Spans::one(&raw mut *buffer) };
            if let Some(result) = self.recv_moving([filter, narrowed], spans) {
                return result;
            }
        }
    }

    /// Waits until a message for `filter` has begun, and receives it if it is whole.
    #[inline]
    fn recv_whole(&mut self, filter: Filter, buffer: &mut [u8]) -> Option<Result<Message, Error>> {
        let mut arrival = Some(self.driver.engine.recv_at_once(filter, buffer));
        if let Some(Arrival::Nothing { .. }) = arrival {
            self.driver.status_file.count_receiver(filter.source(), 1);
            arrival = self.driver.block(self.deadline, |driver| {
                if let Some(result) = driver.engine.recv_next(filter, buffer) {
                    return Attempt::Done(Arrival::Done(result));
                }
                match driver.engine.recv_at_once(filter, buffer) {
                    Arrival::Nothing { moved } => Attempt::Again(moved),
                    arrival => Attempt::Done(arrival),
                }
            });
            self.driver.status_file.count_receiver(filter.source(), -1);
        }
        match arrival {
            Some(Arrival::Done(result)) => Some(result),
            Some(_) => None,
            None => Some(Err(Error::TimedOut)),
        }
    }

    /// Receives into borrowed buffers by `narrowed`, which is `filter` or one peer's part of it. If the
    /// sender stalls half-way while `filter` could take another's message, its own goes back to the
    /// store and loses nothing, and this returns `None`.
    #[inline]
    pub(super) fn recv_moving(
        &mut self,
        [filter, narrowed]: [Filter; 2],
        room: Spans,
    ) -> Option<Result<Message, Error>> {
        let deadline = self.deadline;
        let posted = match filter.source() {
            Some(_) => self.driver.engine.post_recv(filter, room),
            None => self.driver.engine.post_tentative(narrowed, room),
        };
        let Ok(op) = posted else { return posted.err().map(Err) };
        let mut borrowed = Borrowed { driver: self.driver, op };
        loop {
            let look = |it: &mut Driver| match it.engine.is_done(op) {
                true => Some(None),
                false => it.engine.frames_if_blocking(op, filter).map(Some),
            };
            let Some(Some(frames @ (sender, _))) = borrowed.driver.watch(deadline, look) else {
                break;
            };
            // What has moved is lost each time, so two slow senders would else never get to their ends.
            let times = borrowed.driver.put_back.iter().filter(|&&peer| peer == sender).count();
            let until = deadline.min(clock::now() + (PATIENCE << times.min(30)));
            // Only the waker ends that wait early.
            if borrowed.wait(until) || clock::now() < until {
                break;
            }
            let engine = &mut borrowed.driver.engine;
            if engine.frames_if_blocking(op, filter) == Some(frames)
                && engine.put_back(op).is_some()
            {
                borrowed.driver.put_back.push(sender);
                return None;
            } else if clock::now() >= deadline {
                break;
            }
        }
        borrowed.driver.put_back.clear();
        Some(borrowed.result())
    }

    /// See [`Endpoint::wait`](crate::Endpoint::wait). After [`Error::TimedOut`], the operation goes on.
    #[inline(always)]
    pub fn wait(&mut self, op: OpId) -> Result<Completion, Error> {
        self.wait_then(
            op,
            #[inline(always)]
            |result| result,
        )
    }

    /// As `wait`, and `then` gets the result: see [`Endpoint::recv_then`](crate::Endpoint::recv_then).
    #[inline(always)]
    #[doc(hidden)]
    pub fn wait_then<T>(
        &mut self,
        op: OpId,
        then: impl FnOnce(Result<Completion, Error>) -> T,
    ) -> T {
        let (driver, deadline) = (&mut *self.driver, self.deadline);
        driver.tick();
        if let Some(done) = driver.engine.take_success(op) {
            return then(Ok(driver.completion(done)));
        }
        let moved = !driver.engine.is_done(op) && driver.step();
        if moved && let Some(done) = driver.engine.take_success(op) {
            return then(Ok(driver.completion(done)));
        }
        let rest = out_of_line(move || {
            driver.keep_watching(deadline, moved, |it| it.engine.is_done(op).then_some(()));
            let done = driver.engine.take_completion(op)?.ok_or(Error::TimedOut)?;
            Ok((done, driver.buffer_of(&done)))
        });
        then(rest.map(|(done, buffer)| with_buffer(done, buffer)))
    }

    /// See [`Endpoint::next_event`](crate::Endpoint::next_event).
    #[inline]
    pub fn next_event(&mut self) -> Result<Event, Error> {
        self.driver.watch(self.deadline, Driver::event).ok_or(Error::TimedOut)
    }
}
