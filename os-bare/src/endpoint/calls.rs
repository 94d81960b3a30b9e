//! The calls that take time: blocking on borrowed buffers, async on owned ones, and raw.
//!
//! No call is an `async fn`, because the compiler puts a panic into each of those.

#![allow(unsafe_code)]

use core::future::poll_fn;
use core::ptr::{from_mut, from_ref, slice_from_raw_parts};
use core::task::{Context, Poll, ready};

use super::handle::Endpoint;
use super::state::State;
use super::windows::Status;
use crate::lock::Lock;
use crate::port::AnyPort;
use crate::services::{ACTIVE, RMA};
use crate::{Completion, Doorbell, Error, Filter, Message, OpId, Options, PeerId, Spans, To};

/// The result of an async call, and its buffer.
pub(super) type Returned = (Result<Message, Error>, &'static mut [u8]);

/// What one turn of a wait found.
enum Turn {
    Done,
    Moved,
    /// The peers have been asked to ring.
    Idle,
}

/// Ends an operation whose caller leaves early, so that its buffer is free.
struct Guard<'a, 's, P: AnyPort, L: Lock, const LINKS: usize> {
    endpoint: &'a Endpoint<'s, P, L, LINKS>,
    op: OpId,
}

impl<P: AnyPort, L: Lock, const LINKS: usize> Drop for Guard<'_, '_, P, L, LINKS> {
    fn drop(&mut self) {
        let _ = self.endpoint.abort(self.op, Error::Cancelled);
    }
}

impl<'s, P: AnyPort, L: Lock, const LINKS: usize> Endpoint<'s, P, L, LINKS> {
    /// Sends a message of any length.
    #[inline]
    pub fn send(&self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        self.send_until(to, message, never)
    }

    /// Receives the next message that `filter` takes.
    #[inline]
    pub fn recv(&self, filter: impl Into<Filter>, buffer: &mut [u8]) -> Result<Message, Error> {
        self.recv_until(filter, buffer, never)
    }

    /// [`send`](Self::send), which gives up once `expired` says so. That is asked after each step
    /// and each interrupt, so a timer's must come by the deadline.
    #[inline]
    pub fn send_until(
        &self,
        to: impl Into<To>,
        message: &[u8],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let to = to.into();
        heard(to.is_silent())?;
        // SAFETY: `finish` ends the operation on every exit, while the borrow lasts.
        let op = self.post_send(to, unsafe { Spans::one(from_ref(message)) })?;
        self.finish(op, expired).map(|_| ())
    }

    /// [`recv`](Self::recv), which gives up as [`send_until`](Self::send_until) does.
    #[inline]
    pub fn recv_until(
        &self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
        expired: impl FnMut() -> bool,
    ) -> Result<Message, Error> {
        // SAFETY: as in `send_until`.
        let op = self.post_recv(filter, unsafe { Spans::one(from_mut(buffer)) })?;
        self.finish(op, expired)
    }

    /// Waits until every peer has taken all that was sent to it, and gives up as
    /// [`send_until`](Self::send_until) does. It waits for all of them, and returns the first error.
    pub fn flush_all_until(&self, mut expired: impl FnMut() -> bool) -> Result<(), Error> {
        let mut first = Ok(());
        for link in 0..LINKS {
            if let Some(Status::Up(peer)) = self.status(link) {
                let flushed = self.post_flush(peer).and_then(|op| self.finish(op, &mut expired));
                first = first.and(flushed.map(drop));
            }
        }
        first
    }

    /// Waits until the link with this index is up, for a side that sends first.
    pub fn join_until(&self, link: usize, expired: impl FnMut() -> bool) -> Result<PeerId, Error> {
        self.block(|state| joined(state, link), expired).unwrap_or(Err(Error::TimedOut))
    }

    /// [`join_until`](Self::join_until) for a task.
    pub fn join_async(&self, link: usize) -> impl Future<Output = Result<PeerId, Error>> {
        poll_fn(move |context| self.poll(context, |state| joined(state, link)))
    }

    /// Begins to send the first `len` bytes of `buffer`, or all if it is shorter. The future gives
    /// the buffer back. Dropping it ends the send, and loses the buffer.
    pub fn send_async<T: Into<To>>(
        &self,
        to: T,
        buffer: &'static mut [u8],
        len: usize,
    ) -> impl Future<Output = Returned> {
        self.lend_async(buffer, len, move |message| {
            let to = to.into();
            heard(to.is_silent()).and_then(|()| self.post_send(to, message))
        })
    }

    /// Begins to receive into `buffer`. The future gives the buffer back. Dropping it ends the
    /// receive, and loses the buffer.
    pub fn recv_async<F: Into<Filter>>(
        &self,
        filter: F,
        buffer: &'static mut [u8],
    ) -> impl Future<Output = Returned> {
        self.lend_async(buffer, usize::MAX, move |buffer| self.post_recv(filter, buffer))
    }

    /// Accepts a send, whose buffers are in use until its result is taken.
    pub fn post_send(&self, to: impl Into<To>, message: Spans) -> Result<OpId, Error> {
        self.act(|state| state.core.post_send(to.into(), message))
    }

    /// Accepts a receive, whose buffers are in use until its result is taken.
    pub fn post_recv(&self, filter: impl Into<Filter>, buffer: Spans) -> Result<OpId, Error> {
        self.act(|state| state.core.post_recv(filter.into(), buffer))
    }

    /// Accepts an operation that completes once `peer` has taken all that was sent to it before.
    pub fn post_flush(&self, peer: PeerId) -> Result<OpId, Error> {
        self.act(|state| state.core.post_flush(peer))
    }

    /// Accepts a buffer for many messages. Each comes from [`next_completion`](Self::next_completion)
    /// with its offset, and the last is the one that leaves fewer than `min_free` bytes.
    pub fn post_multi_recv(
        &self,
        filter: impl Into<Filter>,
        buffer: Spans,
        min_free: usize,
    ) -> Result<OpId, Error> {
        self.act(|state| state.core.post_multi_recv(filter.into(), buffer, min_free))
    }

    /// Takes the oldest completion, whoever waits for it: that call then fails with
    /// [`Error::UnknownOperation`]. It makes no progress.
    pub fn next_completion(&self) -> Option<Completion> {
        self.act(|state| state.core.next_completion().ok_or(Error::WouldBlock)).ok()
    }

    /// Makes progress, and so runs handlers and serves registered memory, until `look` finds
    /// something. It runs under the lock, and only what progress changes is sure to be noticed.
    pub fn run_until<T>(
        &self,
        look: impl Fn() -> Option<T>,
        expired: impl FnMut() -> bool,
    ) -> Result<T, Error> {
        self.block(|_| look(), expired).ok_or(Error::TimedOut)
    }

    /// Cancels every send, write, read and atomic to this peer that has not begun to travel.
    pub fn purge(&self, peer: PeerId) {
        self.with(|state| state.core.purge(peer));
        self.doorbell.wake();
    }

    /// Takes the result of a posted operation, if it has one. It makes no progress.
    pub fn take_result(&self, op: OpId) -> Option<Result<Message, Error>> {
        self.with(|state| state.core.take_result(op))?.inspect(|_| self.on_free_entry())
    }

    /// A peer's write or active message may be waiting for the entry of an operation that is over.
    #[inline(always)]
    fn on_free_entry(&self) {
        if P::PROFILE.services.bits() & (ACTIVE | RMA) != 0 {
            self.doorbell.wake();
        }
    }

    /// Waits for the result of a posted operation, and aborts it once `expired` says so.
    pub fn finish(&self, op: OpId, expired: impl FnMut() -> bool) -> Result<Message, Error> {
        let guard = Guard { endpoint: self, op };
        let result = self.block(|state| state.core.take_result(op), expired);
        core::mem::forget(guard);
        result.unwrap_or_else(|| self.abort(op, Error::TimedOut))
    }

    /// Waits for the result of a posted operation, for a task. Dropping the future ends nothing.
    pub fn finish_async(&self, op: OpId) -> impl Future<Output = Result<Message, Error>> {
        poll_fn(move |context| self.poll(context, |state| state.core.take_result(op)))
    }

    /// Cancels a posted operation unless it has matched or begun to travel. It has a result either way.
    pub fn cancel(&self, op: OpId) {
        self.with(|state| state.core.cancel(op));
        self.doorbell.wake();
    }

    /// Ends a posted operation now, and takes its result: `reason`, unless it had one.
    pub fn abort(&self, op: OpId, reason: Error) -> Result<Message, Error> {
        self.act(|state| {
            state.core.abort(op, reason);
            state.core.take_result(op).unwrap_or(Err(reason))
        })
    }

    /// Posts an operation on the first `len` bytes of `buffer`, and gives that back at its end.
    pub(super) fn lend_async<F: FnOnce(Spans) -> Result<OpId, Error>>(
        &self,
        buffer: &'static mut [u8],
        len: usize,
        post: F,
    ) -> impl Future<Output = Returned> {
        let buffer = from_mut(buffer);
        let part = slice_from_raw_parts(buffer.cast(), len.min(buffer.len()));
        // SAFETY: the buffer lives for ever, and this was the only reference to it.
        let posted = post(unsafe { Spans::one(part) });
        let mut open = Some(posted.map(|op| Guard { endpoint: self, op }));
        poll_fn(move |context| {
            let result = match open {
                Some(Ok(Guard { op, .. })) => {
                    ready!(self.poll(context, |state| state.core.take_result(op)))
                }
                Some(Err(error)) => Err(error),
                None => return Poll::Pending,
            };
            core::mem::forget(open.take());
            // SAFETY: the operation is over, and this is reached only once.
            Poll::Ready((result, unsafe { &mut *buffer }))
        })
    }

    /// `look` leaves what it has found in `found`, which is not moved about.
    fn turn<T>(
        &self,
        look: impl FnOnce(&mut State<'s, P, LINKS>) -> Option<T>,
        found: &mut Option<T>,
    ) -> Turn {
        let turn = self.with(|state| {
            *found = look(state);
            match found {
                Some(_) => Turn::Done,
                None if state.progress() || !state.arm() => Turn::Moved,
                None => Turn::Idle,
            }
        });
        let turn = turn.unwrap_or(Turn::Moved);
        match turn {
            // This may have finished another task's operation. It also brings this task back.
            Turn::Moved => self.doorbell.wake(),
            Turn::Done => self.on_free_entry(),
            Turn::Idle => {}
        }
        turn
    }

    #[inline(always)]
    pub(super) fn block<T>(
        &self,
        look: impl Fn(&mut State<'s, P, LINKS>) -> Option<T>,
        mut expired: impl FnMut() -> bool,
    ) -> Option<T> {
        let mut found = None;
        loop {
            match self.turn(&look, &mut found) {
                Turn::Done => return found,
                _ if expired() => return None,
                Turn::Idle if L::SLEEPS => self.doorbell.wait(),
                Turn::Idle => self.doorbell.spin_once(),
                Turn::Moved => core::hint::spin_loop(),
            }
        }
    }

    pub(super) fn poll<T>(
        &self,
        context: &Context,
        look: impl FnOnce(&mut State<'s, P, LINKS>) -> Option<T>,
    ) -> Poll<T> {
        self.doorbell.listen(context.waker());
        let mut found = None;
        self.turn(look, &mut found);
        found.map_or(Poll::Pending, Poll::Ready)
    }
}

/// A call that waits for an operation needs its completion.
#[inline(always)]
pub(super) fn heard(silent: bool) -> Result<(), Error> {
    if silent { Err(Error::BadOptions(Options::SILENT.bits())) } else { Ok(()) }
}

fn never() -> bool {
    false
}

fn joined<P: AnyPort, const LINKS: usize>(
    state: &mut State<'_, P, LINKS>,
    link: usize,
) -> Option<Result<PeerId, Error>> {
    match state.status(link) {
        Some(Status::Up(peer)) => Some(Ok(peer)),
        Some(Status::Waiting | Status::Refused(_)) => None,
        Some(Status::Closed(_)) | None => Some(Err(Error::UnknownPeer)),
    }
}
