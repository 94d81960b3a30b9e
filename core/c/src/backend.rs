//! What each library supplies.

use core::ptr::NonNull;
use core::sync::atomic::{Ordering, compiler_fence};

use transom_core::endpoint::{
    At, Atomic, Claim, Error, Filter, Key, Loan, Message, OpId, PeerId, Rights, To, View,
};
use transom_core::link::out_of_line;
use transom_core::transfer::Spans;

use crate::arguments::In;
use crate::handler::{Callback, Handling};
use crate::records::{self, Done, Endpoint, Event, Record, TAGGED};
use crate::status::Outcome;
use crate::{Failure, Status};

/// A platform's endpoint, for the length of one call.
///
/// A method without a comment is the Rust endpoint's call of that name. Arguments have been checked
/// by then, but for ids. A timeout is in nanoseconds, or [`FOREVER`](records::FOREVER).
#[allow(missing_docs)]
pub trait Backend: Sized {
    /// Runs the whole of a C function, and makes its status. No panic may leave it.
    fn guard(call: impl FnOnce() -> Result<Status, Failure>) -> Status;

    /// The status for a failure, as [`guard`](Self::guard) makes it.
    fn fail(failure: Failure) -> Status {
        failure.status()
    }

    /// Runs `call` on the endpoint that `handle` names, unless that is null, closed or in use.
    ///
    /// # Safety
    /// `handle` is null, or this library once gave it out.
    unsafe fn enter<T>(
        handle: *mut Endpoint,
        call: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure>;

    /// That endpoint's [`Handling`], also while it is in use.
    ///
    /// # Safety
    /// As for [`enter`](Self::enter), and the result does not outlast the C function.
    unsafe fn handling<'a>(handle: *mut Endpoint) -> Result<&'a Handling, Failure>;

    #[cfg(feature = "gpu")]
    fn is_on_gpu(&self, _buffer: *const [u8]) -> Result<bool, Error> {
        Ok(false)
    }

    /// Fails unless the peer's session goes on.
    fn check_peer(&mut self, peer: PeerId) -> Result<(), Error>;

    fn send(&mut self, to: To, message: &[u8], timeout: u64) -> Result<(), Error>;
    /// A receive, whose result `then` gets. A backend calls it in each of its branches.
    fn recv_then<T>(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        timeout: u64,
        then: impl FnOnce(Result<Message, Error>) -> T,
    ) -> T;
    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error>;
    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error>;
    fn peek(&mut self, filter: Filter) -> Option<Message>;
    fn claim(&mut self, filter: Filter) -> Option<Claim>;
    fn discard(&mut self, filter: Filter) -> Result<Message, Error>;

    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error>;
    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error>;
    fn post_multi_recv(&mut self, filter: Filter, room: Spans, min: usize) -> Result<OpId, Error>;
    fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error>;
    /// Takes a completion. After [`Error::TimedOut`], the operation goes on.
    fn wait(&mut self, op: OpId, timeout: u64) -> Result<Done, Error>;
    /// As `wait`, and `then` gets the result, with the completion's remote data if the backend keeps it.
    #[inline(always)]
    fn wait_then<T>(
        &mut self,
        op: OpId,
        timeout: u64,
        then: impl FnOnce(Result<Done, Error>, Option<u64>) -> T,
    ) -> T {
        then(self.wait(op, timeout), None)
    }
    fn is_over(&mut self, op: OpId) -> bool;
    fn cancel(&mut self, op: OpId);
    /// Completes an operation with [`Error::TimedOut`], and leaves the completion to be taken.
    fn abort(&mut self, op: OpId);
    fn purge(&mut self, peer: PeerId);

    /// Has [`Callback::call`] called for this id, or nothing.
    fn set_handler(&mut self, id: u32, callback: Option<Callback>) -> Result<(), Error>;

    fn register(&mut self, it: Spans, rights: Rights, peer: Option<PeerId>) -> Result<Key, Error>;
    fn withdraw(&mut self, key: Key) -> Result<(), Error>;
    fn post_write(&mut self, at: At, bytes: Spans) -> Result<OpId, Error>;
    fn post_read(&mut self, at: At, buffer: Spans) -> Result<OpId, Error>;
    fn post_atomic(&mut self, at: At, atomic: Atomic, numbers: Spans) -> Result<OpId, Error>;
    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error>;

    /// Lends a buffer, and keeps the loan in a [`table`](crate::table).
    fn lend(&mut self, peer: PeerId, len: usize) -> Result<records::Loan, Error>;
    /// Takes a loan out of that table.
    fn take_loan(&mut self, loan: records::Loan) -> Option<Loan>;
    /// This and `fill` fail with [`UNKNOWN_LOAN`](crate::status::UNKNOWN_LOAN) if it is not there.
    fn loan_raw(&mut self, loan: records::Loan) -> Result<NonNull<[u8]>, Failure>;
    /// Copies to a loan's start. Returns whether the bytes fit.
    fn fill(&mut self, loan: records::Loan, bytes: &[u8]) -> Result<bool, Failure>;
    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error>;
    fn give_back(&mut self, loan: Loan);
    fn view_raw(&mut self, view: View) -> Result<NonNull<[u8]>, Error>;
    /// Fills `to` from a view. Returns whether that has so many bytes.
    fn view_copy(&mut self, view: View, offset: usize, to: &mut [u8]) -> Result<bool, Error>;
    fn release(&mut self, view: View) -> Result<(), Error>;

    fn next_event(&mut self, timeout: u64) -> Result<Event, Error>;
    fn try_event(&mut self) -> Option<Event>;
    fn progress(&mut self) -> bool;
    fn run_until(&mut self, look: impl FnMut() -> bool, timeout: u64) -> Result<(), Error>;
    fn arm(&mut self) -> bool;
}

/// Makes a failure's status on the spot, so that a host's successes carry no room for one.
#[inline(always)]
pub fn settle<B: Backend>(outcome: Outcome) -> Outcome {
    if cfg!(target_os = "none") { outcome } else { Ok(outcome.unwrap_or_else(B::fail)) }
}

impl<R: Record> In<R> {
    /// Calls `call` with what [`parse`](Self::parse) gives. A host has it inline for each plain
    /// record, where most checks fold away, and out of line for a view and for any other.
    #[inline(always)]
    pub fn with<B: Backend>(
        self,
        this: &mut B,
        call: impl FnOnce(&mut B, R::Value) -> Outcome,
    ) -> Outcome {
        if cfg!(target_os = "none") {
            return call(this, self.parse()?);
        }
        let tagged = self.get().and_then(|record| record.plain(TAGGED));
        if let Some(for_one) = tagged.filter(R::names_peer) {
            return settle::<B>(call(this, for_one.parse()?));
        } else if let Some(for_any) = tagged {
            return settle::<B>(call(this, for_any.parse()?));
        }
        // The fields are read anew, so that the test above need not keep them in registers.
        compiler_fence(Ordering::SeqCst);
        if let Some(active) = self.get().and_then(R::active) {
            return settle::<B>(call(this, active.parse()?));
        }
        let untagged = match self.get() {
            Some(record) => record.plain(0),
            None => R::NULL?.plain(0),
        };
        if let Some(untagged) = untagged {
            return settle::<B>(call(this, untagged.parse()?));
        }
        Ok(out_of_line(move || {
            let outcome = match self.get().and_then(R::viewing) {
                Some(viewing) => viewing.parse().and_then(
                    #[inline(always)]
                    |it| call(this, it),
                ),
                None => self.parse().and_then(
                    #[inline(always)]
                    |it| call(this, it),
                ),
            };
            outcome.unwrap_or_else(B::fail)
        }))
    }
}
