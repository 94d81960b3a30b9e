//! The calls that Linux has too, on firmware's endpoint.

use core::ptr::{NonNull, from_mut, from_ref};

use transom_bare::services::{At, Atomic, Claim, Key, Loan, Rights, View};
use transom_bare::{Error, Filter, Message, OpId, PeerId, Spans, To};
use transom_c_core::calls::{Callback, Handling, Outcome};
use transom_c_core::records::{self, Event};
use transom_c_core::{Backend, Done, Failure, Status, status, table};

use crate::call::{Call, Closure, Shared};
use crate::events::{Waiter, done};
use crate::port::Core;

/// An endpoint, as its handlers know it.
#[derive(Clone, Copy)]
struct Handle(&'static Shared);

// SAFETY: a handler runs under the endpoint's lock.
unsafe impl Send for Handle {}

impl Handle {
    fn call(self, callback: &Callback, active: &mut transom_bare::services::Active) {
        callback.call(from_ref(self.0).cast_mut().cast(), &self.0.handling, active);
    }
}

impl Call {
    /// Has `run` wait for an operation's last completion, which no call for events gets meanwhile.
    #[inline(always)]
    fn await_with(&mut self, op: OpId, run: impl FnOnce(&mut Self)) {
        let waiter = Waiter::new(op);
        // SAFETY: it is removed below.
        unsafe { self.tables().events.add(&waiter) };
        run(self);
        self.tables().events.remove(&waiter);
    }

    #[inline(never)]
    fn await_op(&mut self, op: OpId, timeout: u64) {
        self.await_with(op, |this| this.run(timeout, &mut |this| this.core().is_done(op)));
    }

    #[inline(never)]
    fn await_forever(&mut self, op: OpId) {
        self.await_with(op, |this| {
            this.run_to(
                None,
                #[inline(always)]
                |this| this.core().is_done(op),
            )
        });
    }

    /// Waits for an operation, and aborts it unless it has completed by then.
    #[inline(always)]
    fn end_op(&mut self, op: OpId, timeout: u64) {
        if timeout == records::FOREVER {
            self.await_forever(op);
        } else {
            self.await_op(op, timeout);
            self.core().abort(op, Error::TimedOut);
        }
    }

    /// Repeats a try call that would block, after a turn.
    #[inline(always)]
    fn attempt<T>(
        &mut self,
        mut call: impl FnMut(&mut Core) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = self.block(0, |this| match call(this.core()) {
            Err(Error::WouldBlock) => None,
            result => Some(result),
        });
        result.unwrap_or(Err(Error::WouldBlock))
    }

    fn lent(&mut self, id: records::Loan) -> Result<(&mut Core, &Loan), Status> {
        let (core, tables) = self.parts();
        let loan = table::find(tables.loans, id).and_then(|it| it.as_ref());
        Ok((core, loan.ok_or(status::UNKNOWN_LOAN)?))
    }
}

impl Backend for Call {
    #[inline(always)]
    fn guard(call: impl FnOnce() -> Outcome) -> Status {
        call().unwrap_or_else(Failure::status)
    }

    #[inline(always)]
    unsafe fn enter<T>(
        handle: *mut records::Endpoint,
        call: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        // SAFETY: the caller makes the same promise.
        call(&mut unsafe { Self::begin(handle) }?)
    }

    unsafe fn handling<'a>(handle: *mut records::Endpoint) -> Result<&'a Handling, Failure> {
        // SAFETY: as above.
        Ok(&unsafe { Shared::find(handle) }?.handling)
    }

    fn check_peer(&mut self, peer: PeerId) -> Result<(), Error> {
        self.core().link(peer).map(drop)
    }

    #[inline(always)]
    fn send(&mut self, to: To, message: &[u8], timeout: u64) -> Result<(), Error> {
        // SAFETY: `end_op` ends the operation while the borrow lasts.
        let op = self.post_send(to, unsafe { Spans::one(message) })?;
        self.end_op(op, timeout);
        match self.core().take_result(op) {
            // It has succeeded silently.
            Some(Err(Error::UnknownOperation)) if to.is_silent() => Ok(()),
            Some(Ok(_)) => Ok(()),
            Some(Err(error)) => Err(error),
            None => Err(Error::TimedOut),
        }
    }

    #[inline(always)]
    fn recv_then<T>(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        timeout: u64,
        then: impl FnOnce(Result<Message, Error>) -> T,
    ) -> T {
        // SAFETY: as in `send`.
        let op = match self.post_recv(filter, unsafe { Spans::one(from_mut(buffer)) }) {
            Ok(op) => op,
            Err(error) => return then(Err(error)),
        };
        self.end_op(op, timeout);
        match self.core().take_result(op) {
            Some(result) => then(result),
            None => then(Err(Error::TimedOut)),
        }
    }

    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error> {
        self.attempt(|core| core.try_send(to, message))
    }

    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        self.attempt(|core| core.try_recv(filter, buffer))
    }

    fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.block(0, |this| this.core().peek(filter))
    }

    fn claim(&mut self, filter: Filter) -> Option<Claim> {
        self.block(0, |this| this.core().claim(filter))
    }

    fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        self.attempt(|core| core.discard(filter))
    }

    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        self.core().post_send(to, message)
    }

    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.core().post_recv(filter, buffer)
    }

    fn post_multi_recv(&mut self, filter: Filter, room: Spans, min: usize) -> Result<OpId, Error> {
        self.core().post_multi_recv(filter, room, min)
    }

    fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.core().post_flush(peer)
    }

    fn wait(&mut self, op: OpId, timeout: u64) -> Result<Done, Error> {
        self.await_op(op, timeout);
        self.core().take_completion(op)?.map(done).ok_or(Error::TimedOut)
    }

    fn is_over(&mut self, op: OpId) -> bool {
        self.core().is_over(op)
    }

    fn cancel(&mut self, op: OpId) {
        self.core().cancel(op);
    }

    fn abort(&mut self, op: OpId) {
        self.core().abort(op, Error::TimedOut);
    }

    fn purge(&mut self, peer: PeerId) {
        self.core().purge(peer);
    }

    fn set_handler(&mut self, id: u32, callback: Option<Callback>) -> Result<(), Error> {
        let (handle, closures) = (Handle(self.shared), self.shared.closures);
        self.core().set_handler(id, None)?;
        let Some(callback) = callback else { return Ok(()) };
        // SAFETY: there is a closure's place for each handler, and this one's has just been cleared.
        let handler = unsafe {
            let place = closures.cast::<Closure>().add(id as usize);
            Closure::keep(place, move |active| handle.call(&callback, active))
        };
        self.core().set_handler(id, Some(handler)).map(drop)
    }

    fn register(&mut self, it: Spans, rights: Rights, peer: Option<PeerId>) -> Result<Key, Error> {
        self.core().register(it, rights, peer)
    }

    fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        self.core().withdraw(key)
    }

    fn post_write(&mut self, at: At, bytes: Spans) -> Result<OpId, Error> {
        self.core().post_write(at, bytes)
    }

    fn post_read(&mut self, at: At, buffer: Spans) -> Result<OpId, Error> {
        self.core().post_read(at, buffer)
    }

    fn post_atomic(&mut self, at: At, atomic: Atomic, numbers: Spans) -> Result<OpId, Error> {
        self.core().post_atomic(at, atomic, numbers)
    }

    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        self.core().atomic_limit(peer, atomic)
    }

    fn lend(&mut self, peer: PeerId, len: usize) -> Result<records::Loan, Error> {
        let loan = self.core().lend(peer, len)?;
        table::insert(self.tables().loans, loan).map_err(|loan| {
            self.give_back(loan);
            Error::TooManyLoans(self.tables().loans.len())
        })
    }

    fn take_loan(&mut self, loan: records::Loan) -> Option<Loan> {
        table::find(self.tables().loans, loan)?.take()
    }

    fn loan_raw(&mut self, loan: records::Loan) -> Result<NonNull<[u8]>, Failure> {
        let (core, loan) = self.lent(loan)?;
        let bytes = core.fill(loan, |packer| packer.take_all())?;
        Ok(bytes.ok_or(Error::Unsupported)?)
    }

    fn fill(&mut self, loan: records::Loan, bytes: &[u8]) -> Result<bool, Failure> {
        let (core, loan) = self.lent(loan)?;
        Ok(core.fill(loan, |packer| packer.push(bytes))?)
    }

    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        self.core().post_loan(to, loan)
    }

    fn give_back(&mut self, loan: Loan) {
        self.core().give_back(loan);
    }

    fn view_raw(&mut self, view: View) -> Result<NonNull<[u8]>, Error> {
        self.core().view(view)?.as_ptr().ok_or(Error::Unsupported)
    }

    fn view_copy(&mut self, view: View, offset: usize, to: &mut [u8]) -> Result<bool, Error> {
        Ok(self.core().view(view)?.copy_to(offset, to))
    }

    fn release(&mut self, view: View) -> Result<(), Error> {
        self.core().release(view)
    }

    fn next_event(&mut self, timeout: u64) -> Result<Event, Error> {
        let take = |this: &mut Self| {
            let (core, tables) = this.parts();
            tables.events.next(core)
        };
        self.block(timeout, take).ok_or(Error::TimedOut)
    }

    fn try_event(&mut self) -> Option<Event> {
        self.next_event(0).ok()
    }

    fn progress(&mut self) -> bool {
        self.turn() == 0
    }

    fn run_until(&mut self, mut look: impl FnMut() -> bool, timeout: u64) -> Result<(), Error> {
        self.block(timeout, |_| look().then_some(())).ok_or(Error::TimedOut)
    }

    fn arm(&mut self) -> bool {
        self.turn() != 0 && self.ask_for_ring()
    }
}
