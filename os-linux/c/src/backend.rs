//! The shared calls, on a Linux endpoint.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use transom_c_core::calls::{Callback, Handling, Outcome};
use transom_c_core::records::{self, FOREVER};
use transom_c_core::table::{self, Entry};
use transom_c_core::{Backend, Done, Failure, Status, status};
use transom_linux::{
    At, Atomic, Claim, Completion, Error, Event, Filter, Key, Loan, Message, NoCancel, OpId,
    PeerId, Rights, Spans, To, View,
};

use crate::failure;
use crate::handles::{Handle, Linux};

/// Keeps a value in a table that grows.
pub fn keep<T>(entries: &mut Vec<Entry<T>>, value: T) -> u64 {
    table::insert(entries, value).unwrap_or_else(|value| {
        entries.push(Entry::UNUSED);
        keep(entries, value)
    })
}

fn lent(loans: &mut [Entry<Loan>], id: records::Loan) -> Result<&Loan, Status> {
    table::find(loans, id).and_then(|place| place.as_ref()).ok_or(status::UNKNOWN_LOAN)
}

#[inline(always)]
fn done(Completion { op, result, offset, more, .. }: Completion) -> Done {
    Done { op, result, offset, more }
}

#[inline]
fn event(event: Event) -> records::Event {
    match event {
        Event::Completed(completion) => {
            let (result, data) = (completion.result, completion.data);
            let mut event = records::Event::completed(done(completion));
            event.message.add_data(&result, data);
            event
        }
        Event::Joined(peer) => records::Event::joined(peer),
        Event::Left(peer, end) => records::Event::left(peer, end),
        Event::Room(peer) => records::Event::room(peer),
        Event::Written(written) => records::Event::written(written),
        Event::UnknownId(unknown) => records::Event::unknown_id(unknown),
        Event::Rejected(error) => records::Event::rejected(failure::status_of(&error)),
        Event::Missed(count) => records::Event::missed(count),
        _ => records::Event::default(),
    }
}

impl Backend for Linux {
    #[inline(always)]
    fn guard(call: impl FnOnce() -> Outcome) -> Status {
        failure::guard(call)
    }

    fn fail(failure: Failure) -> Status {
        failure::failed(failure)
    }

    #[inline(always)]
    unsafe fn enter<T>(
        handle: *mut records::Endpoint,
        call: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        Handle::unchecked(handle).enter(call)
    }

    #[inline]
    unsafe fn handling<'a>(handle: *mut records::Endpoint) -> Result<&'a Handling, Failure> {
        Ok(Handle::find(handle)?.handling())
    }

    #[cfg(feature = "gpu")]
    #[inline]
    fn is_on_gpu(&self, buffer: *const [u8]) -> Result<bool, Error> {
        self.endpoint.is_on_gpu(buffer)
    }

    fn check_peer(&mut self, peer: PeerId) -> Result<(), Error> {
        self.endpoint.peer_info(peer).map(drop)
    }

    #[inline(always)]
    fn send(&mut self, to: To, message: &[u8], timeout: u64) -> Result<(), Error> {
        self.endpoint.within(duration(timeout)).send(to, message)
    }

    #[inline(always)]
    fn recv_then<T>(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        timeout: u64,
        then: impl FnOnce(Result<Message, Error>) -> T,
    ) -> T {
        self.endpoint.recv_then(filter, buffer, move || duration(timeout), then)
    }

    #[inline(always)]
    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error> {
        self.endpoint.try_send(to, message)
    }

    #[inline]
    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        self.endpoint.try_recv(filter, buffer)
    }

    fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.endpoint.peek(filter)
    }

    fn claim(&mut self, filter: Filter) -> Option<Claim> {
        self.endpoint.claim(filter)
    }

    fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        self.endpoint.discard(filter)
    }

    #[inline(always)]
    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        self.endpoint.post_send_raw(to, message)
    }

    #[inline(always)]
    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.endpoint.post_recv_raw(filter, buffer)
    }

    fn post_multi_recv(&mut self, filter: Filter, room: Spans, min: usize) -> Result<OpId, Error> {
        self.endpoint.post_multi_recv_raw(filter, room, min)
    }

    fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.endpoint.post_flush(peer)
    }

    fn wait(&mut self, op: OpId, timeout: u64) -> Result<Done, Error> {
        self.endpoint.within(duration(timeout)).wait(op).map(done)
    }

    #[inline(always)]
    fn wait_then<T>(
        &mut self,
        op: OpId,
        timeout: u64,
        then: impl FnOnce(Result<Done, Error>, Option<u64>) -> T,
    ) -> T {
        self.endpoint.within(duration(timeout)).wait_then(
            op,
            #[inline(always)]
            |result| {
                let data = result.as_ref().ok().and_then(|it| it.data);
                then(result.map(done), data)
            },
        )
    }

    fn is_over(&mut self, op: OpId) -> bool {
        self.endpoint.is_over(op)
    }

    fn cancel(&mut self, op: OpId) {
        self.endpoint.cancel(op);
    }

    fn abort(&mut self, op: OpId) {
        self.endpoint.abort(op);
    }

    fn purge(&mut self, peer: PeerId) {
        self.endpoint.purge(peer);
    }

    fn set_handler(&mut self, id: u32, callback: Option<Callback>) -> Result<(), Error> {
        let Some(callback) = callback else { return self.endpoint.clear_handler(id) };
        let handle = self.handle;
        self.endpoint.set_handler(id, move |active| {
            let _no_cancel = (!handle.holds_cancels().load(Relaxed)).then(NoCancel::enter);
            callback.call(handle.as_ptr(), handle.handling(), active);
        })
    }

    fn register(&mut self, it: Spans, rights: Rights, peer: Option<PeerId>) -> Result<Key, Error> {
        self.endpoint.register_raw(it, rights, peer)
    }

    fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        self.endpoint.withdraw(key).map(drop)
    }

    fn post_write(&mut self, at: At, bytes: Spans) -> Result<OpId, Error> {
        self.endpoint.post_write_raw(at, bytes)
    }

    fn post_read(&mut self, at: At, buffer: Spans) -> Result<OpId, Error> {
        self.endpoint.post_read_raw(at, buffer)
    }

    #[inline(always)]
    fn post_atomic(&mut self, at: At, atomic: Atomic, numbers: Spans) -> Result<OpId, Error> {
        self.endpoint.post_atomic_raw(at, atomic, numbers)
    }

    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        self.endpoint.atomic_limit(peer, atomic)
    }

    fn lend(&mut self, peer: PeerId, len: usize) -> Result<records::Loan, Error> {
        Ok(keep(&mut self.loans, self.endpoint.lend(peer, len)?))
    }

    fn take_loan(&mut self, loan: records::Loan) -> Option<Loan> {
        table::find(&mut self.loans, loan)?.take()
    }

    fn loan_raw(&mut self, loan: records::Loan) -> Result<NonNull<[u8]>, Failure> {
        Ok(self.endpoint.loan_raw(lent(&mut self.loans, loan)?)?)
    }

    fn fill(&mut self, loan: records::Loan, bytes: &[u8]) -> Result<bool, Failure> {
        Ok(self.endpoint.fill(lent(&mut self.loans, loan)?, |packer| packer.push(bytes))?)
    }

    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        self.endpoint.post_loan(to, loan)
    }

    fn give_back(&mut self, loan: Loan) {
        self.endpoint.give_back(loan);
    }

    #[inline]
    fn view_raw(&mut self, view: View) -> Result<NonNull<[u8]>, Error> {
        self.endpoint.view_raw(view)
    }

    fn view_copy(&mut self, view: View, offset: usize, to: &mut [u8]) -> Result<bool, Error> {
        Ok(self.endpoint.view(view)?.copy_to(offset, to))
    }

    #[inline]
    fn release(&mut self, view: View) -> Result<(), Error> {
        self.endpoint.release(view)
    }

    #[inline]
    fn next_event(&mut self, timeout: u64) -> Result<records::Event, Error> {
        self.endpoint.within(duration(timeout)).next_event().map(event)
    }

    #[inline]
    fn try_event(&mut self) -> Option<records::Event> {
        self.endpoint.try_event().map(event)
    }

    #[inline]
    fn progress(&mut self) -> bool {
        self.endpoint.progress()
    }

    #[inline(always)]
    fn run_until(&mut self, mut look: impl FnMut() -> bool, timeout: u64) -> Result<(), Error> {
        let (_no_cancel, holds_cancels) = (NoCancel::enter(), self.handle.holds_cancels());
        holds_cancels.store(true, Relaxed);
        let result = self.endpoint.within(duration(timeout)).run_until(|| look().then_some(()));
        holds_cancels.store(false, Relaxed);
        result
    }

    fn arm(&mut self) -> bool {
        self.endpoint.arm()
    }
}

#[inline(always)]
pub fn duration(timeout: u64) -> Duration {
    if timeout == FOREVER { Duration::MAX } else { Duration::from_nanos(timeout) }
}
