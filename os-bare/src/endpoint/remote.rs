//! Active messages, RMA and atomics.

#![allow(unsafe_code)]

use core::ptr::{from_mut, from_ref, slice_from_raw_parts};

use super::calls::{Returned, heard};
use super::handle::Endpoint;
use crate::lock::Lock;
use crate::port::AnyPort;
use crate::services::{At, Atomic, Handler, Key, Number, Operation, Rights, UnknownId, Written};
use crate::{Error, OpId, PeerId, Spans};

/// Memory that peers may access. Dropping it withdraws its key, and loses the memory.
#[must_use]
pub struct Registered<'a, 's, P: AnyPort, L: Lock, const LINKS: usize> {
    endpoint: &'a Endpoint<'s, P, L, LINKS>,
    key: Key,
    memory: *mut [u8],
}

// SAFETY: the memory is reached only under the endpoint's lock.
unsafe impl<'s, P: AnyPort, L: Lock, const LINKS: usize> Send for Registered<'_, 's, P, L, LINKS> where
    Endpoint<'s, P, L, LINKS>: Sync
{
}

// SAFETY: as above.
unsafe impl<'s, P: AnyPort, L: Lock, const LINKS: usize> Sync for Registered<'_, 's, P, L, LINKS> where
    Endpoint<'s, P, L, LINKS>: Sync
{
}

impl<P: AnyPort, L: Lock, const LINKS: usize> Registered<'_, '_, P, L, LINKS> {
    /// The key, to be sent to peers. It outlasts their sessions.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Runs `work` on the memory under the endpoint's lock, and so between two frames of any request.
    pub fn with<R>(&self, work: impl FnOnce(&mut [u8]) -> R) -> Result<R, Error> {
        // SAFETY: the endpoint touches the memory only under its lock, which cannot be taken again.
        self.endpoint.with(|_| work(unsafe { &mut *self.memory })).ok_or(Error::WouldBlock)
    }

    /// Ends all access by the key, and gives the memory back. Requests in flight fail.
    pub fn withdraw(self) -> Result<&'static mut [u8], Error> {
        let Self { endpoint, key, memory } = self;
        core::mem::forget(self);
        endpoint.act(|state| state.core.withdraw(key))?;
        // SAFETY: the endpoint has let go of it, and `register` had the only reference.
        Ok(unsafe { &mut *memory })
    }
}

impl<P: AnyPort, L: Lock, const LINKS: usize> Drop for Registered<'_, '_, P, L, LINKS> {
    fn drop(&mut self) {
        let _ = self.endpoint.act(|state| state.core.withdraw(self.key));
    }
}

impl<'s, P: AnyPort, L: Lock, const LINKS: usize> Endpoint<'s, P, L, LINKS> {
    /// Sets or clears the handler for an id, and returns the former one.
    pub fn set_handler(
        &self,
        id: u32,
        handler: Option<Handler<'s>>,
    ) -> Result<Option<Handler<'s>>, Error> {
        self.act(|state| state.core.set_handler(id, handler))
    }

    /// Tells of the active messages that found no handler since the last call.
    pub fn take_unknown_id(&self) -> Option<UnknownId> {
        self.with(|state| state.core.take_unknown_id())?
    }

    /// Lets `peer`, or every peer, access this memory. Their requests run during this side's calls.
    pub fn register(
        &self,
        memory: &'static mut [u8],
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Registered<'_, 's, P, L, LINKS>, Error> {
        let memory = from_mut(memory);
        // SAFETY: it lives for ever, and `Registered` lends it only under the lock.
        let spans = unsafe { Spans::one(memory) };
        let key = self.act(|state| state.core.register(spans, rights, peer))?;
        Ok(Registered { endpoint: self, key, memory })
    }

    /// The oldest event of a peer's write that has not been taken. Each holds an operation's entry.
    pub fn take_written(&self) -> Option<Written> {
        self.act(|state| state.core.take_written().ok_or(Error::WouldBlock)).ok()
    }

    /// Waits for [`take_written`](Self::take_written) to have something.
    pub fn written_until(&self, expired: impl FnMut() -> bool) -> Result<Written, Error> {
        self.block(|state| state.core.take_written(), expired).ok_or(Error::TimedOut)
    }

    /// [`written_until`](Self::written_until) for a task.
    pub fn written_async(&self) -> impl Future<Output = Written> {
        core::future::poll_fn(|context| self.poll(context, |state| state.core.take_written()))
    }

    /// Writes to a peer's memory. It gives up as [`send_until`](Self::send_until) does.
    pub fn write_until(
        &self,
        at: At,
        bytes: &[u8],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        heard(at.is_silent())?;
        // SAFETY: `finish` ends the operation on every exit, while the borrow lasts.
        self.finish(self.post_write(at, unsafe { Spans::one(bytes) })?, expired).map(drop)
    }

    /// Fills `buffer` from a peer's memory.
    pub fn read_until(
        &self,
        at: At,
        buffer: &mut [u8],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        heard(at.is_silent())?;
        // SAFETY: as in `write_until`.
        self.finish(self.post_read(at, unsafe { Spans::one(from_mut(buffer)) })?, expired).map(drop)
    }

    /// Changes numbers in a peer's memory. `inputs` has the operands and then any comparands. The
    /// former values go to `former`, unless that is empty.
    pub fn atomic_until<T: Number>(
        &self,
        at: At,
        operation: Operation,
        inputs: &[T],
        former: &mut [T],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        heard(at.is_silent())?;
        let atomic = Atomic { operation, number: T::TYPE, fetch: !former.is_empty() };
        if atomic.fetch && former.len() * operation.inputs() != inputs.len() {
            return Err(Error::bad_argument(Error::WRONG_ARRAYS));
        }
        let inputs = slice_from_raw_parts(from_ref(inputs).cast(), size_of_val(inputs));
        let former = slice_from_raw_parts(from_mut(former).cast(), size_of_val(former));
        // SAFETY: as in `write_until`. Only `former` is written, and any bytes make a number.
        let numbers = unsafe { Spans::list([inputs, former]) }
            .ok_or_else(|| Error::bad_argument(Error::WRONG_ARRAYS))?;
        self.finish(self.post_atomic(at, atomic, numbers)?, expired).map(drop)
    }

    /// Writes the first `len` bytes of `buffer`, as [`send_async`](Self::send_async) sends them.
    pub fn write_async(
        &self,
        at: At,
        buffer: &'static mut [u8],
        len: usize,
    ) -> impl Future<Output = Returned> {
        self.lend_async(buffer, len, move |bytes| {
            heard(at.is_silent()).and_then(|()| self.post_write(at, bytes))
        })
    }

    /// Reads into the first `len` bytes of `buffer`, in the same way.
    pub fn read_async(
        &self,
        at: At,
        buffer: &'static mut [u8],
        len: usize,
    ) -> impl Future<Output = Returned> {
        self.lend_async(buffer, len, move |bytes| {
            heard(at.is_silent()).and_then(|()| self.post_read(at, bytes))
        })
    }

    /// Accepts a write, which completes once the bytes are there.
    pub fn post_write(&self, at: At, bytes: Spans) -> Result<OpId, Error> {
        self.act(|state| state.core.post_write(at, bytes))
    }

    /// Accepts a read that fills `buffer`.
    pub fn post_read(&self, at: At, buffer: Spans) -> Result<OpId, Error> {
        self.act(|state| state.core.post_read(at, buffer))
    }

    /// Accepts an atomic. `numbers` is arrays of one length: any operands, then any comparands, then
    /// room for the former values if it fetches.
    pub fn post_atomic(&self, at: At, atomic: Atomic, numbers: Spans) -> Result<OpId, Error> {
        self.act(|state| state.core.post_atomic(at, atomic, numbers))
    }

    /// How many numbers one such atomic to this peer may have, or 0 if the peer does none.
    pub fn atomic_limit(&self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        self.act(|state| state.core.atomic_limit(peer, atomic))
    }
}
