//! The side that calls.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use transom_patterns::call::CallId;

use super::connection::Caller;
use crate::error::{Error, Result};
use crate::flow::Sample;
use crate::link::{Party, Settings, block};
use crate::types::{Payload, Value};

/// Calls the server of a [`Service`](crate::Service), with up to 256 calls in flight.
///
/// Each call ends exactly once, with its reply or a reason, and no request is ever sent twice. Its
/// timeout covers all of it: the wait for a server to appear, for room and for the reply. When the
/// server goes, the open calls fail with [`Error::ServerGone`], and the next one waits for its successor.
pub struct Client<Q: ?Sized = [u8], R: ?Sized = [u8]> {
    caller: Caller,
    types: PhantomData<fn(&Q, &R)>,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Client<Q, R> {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        Ok(Self { caller: Caller::new(settings)?, types: PhantomData })
    }

    /// Sends a copy of `request`, and waits for the reply.
    #[inline]
    pub fn call(&mut self, request: &Q, timeout: Duration) -> Result<Sample<R>> {
        let id = self.start(request, timeout)?;
        self.wait(id)
    }

    /// Sends a copy of `request`. It waits only for a server and for room. If it fails, nothing
    /// has been sent.
    #[inline]
    pub fn start(&mut self, request: &Q, timeout: Duration) -> Result<CallId> {
        self.begin(request, timeout, true)
    }

    /// As `start` without waiting: it fails with [`Error::Absent`] or [`Error::WouldBlock`]. After
    /// [`arm`](Self::arm), the descriptor says when to try again.
    #[inline]
    pub fn try_start(&mut self, request: &Q, timeout: Duration) -> Result<CallId> {
        self.begin(request, timeout, false)
    }

    #[inline(always)]
    fn begin(&mut self, request: &Q, timeout: Duration, waits: bool) -> Result<CallId> {
        let bytes = request.as_bytes();
        self.lend(bytes.len(), timeout, waits)?;
        self.caller.draft.parts().1.copy_from_slice(bytes);
        Ok(self.caller.send())
    }

    #[inline(always)]
    fn lend(&mut self, len: usize, timeout: Duration, waits: bool) -> Result<()> {
        self.caller.shape().check(len)?;
        let left = self.caller.ready(if waits { timeout } else { Duration::ZERO })?;
        self.caller.lend(len, if waits { left } else { timeout })
    }

    /// Waits for a server and for room, so that the next request is unlikely to.
    pub fn ready(&mut self, timeout: Duration) -> Result<()> {
        self.caller.ready(timeout).map(drop)
    }

    /// The last loan, unless it has been sent, or a new connection has taken its place.
    #[inline]
    #[doc(hidden)]
    pub fn pending(&mut self) -> Option<RequestLoan<'_, Q>> {
        let is_lent = self.caller.draft.is_lent;
        is_lent.then_some(RequestLoan { caller: &mut self.caller, request: PhantomData })
    }

    /// Waits for the end of one call, which is at its deadline at the latest.
    #[inline]
    pub fn wait(&mut self, id: CallId) -> Result<Sample<R>> {
        block(&mut self.caller, Duration::MAX, |caller| finish(caller, id))
    }

    /// As `wait`, or [`Error::WouldBlock`] while it is open.
    #[inline]
    pub fn try_wait(&mut self, id: CallId) -> Result<Sample<R>> {
        finish(&mut self.caller, id)
    }

    /// Waits for the end of any call, in the order in which they end. The outer error is
    /// [`Error::TimedOut`], or [`Error::WouldBlock`] with a timeout of zero.
    #[inline]
    pub fn wait_any(&mut self, timeout: Duration) -> Result<(CallId, Result<Sample<R>>)> {
        block(&mut self.caller, timeout, |caller| {
            caller.progress(|caller| caller.calls.has_ended());
            let (id, outcome) = caller.calls.take_next().ok_or(Error::WouldBlock)?;
            Ok((id, outcome.map(Sample::new)))
        })
    }

    /// Forgets a call. Its request may still be served, but its reply is dropped.
    pub fn cancel(&mut self, id: CallId) {
        self.caller.calls.cancel(id);
    }

    /// Prepares for a sleep on its descriptor, and returns whether that is safe. After `true`, the
    /// descriptor becomes readable once a call may have ended, or a request may find room. After
    /// `false`, take what there is and arm again.
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&mut self) -> bool {
        self.caller.arm() && !self.caller.calls.has_ended()
    }
}

#[inline(always)]
fn finish<R: Payload + ?Sized>(caller: &mut Caller, id: CallId) -> Result<Sample<R>> {
    caller.progress(|caller| !caller.calls.is_open(id));
    let outcome = caller.calls.take(id).or(Err(Error::UnknownCall))?;
    outcome.ok_or(Error::WouldBlock)?.map(Sample::new)
}

impl<R: Payload + ?Sized> Client<[u8], R> {
    /// Borrows a request of `len` bytes, to be written in place. The time for writing it does not
    /// count towards the timeout.
    #[inline]
    pub fn loan(&mut self, len: usize, timeout: Duration) -> Result<RequestLoan<'_, [u8]>> {
        self.lend(len, timeout, true)?;
        Ok(RequestLoan { caller: &mut self.caller, request: PhantomData })
    }
}

impl<Q: Value, R: Payload + ?Sized> Client<Q, R> {
    /// Borrows a request, to be written in place.
    #[inline]
    pub fn loan(&mut self, timeout: Duration) -> Result<RequestLoan<'_, Q>> {
        self.lend(size_of::<Q>(), timeout, true)?;
        Ok(RequestLoan { caller: &mut self.caller, request: PhantomData })
    }
}

/// The descriptor to wait on after [`Client::arm`]. Never read it.
impl<Q: ?Sized, R: ?Sized> AsFd for Client<Q, R> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.caller.waiter.as_fd()
    }
}

impl<Q: ?Sized, R: ?Sized> std::fmt::Debug for Client<Q, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client")
            .field("service", &self.caller.settings.name)
            .finish_non_exhaustive()
    }
}

/// A request that is being written. It starts as what an earlier one has left. If it is not sent,
/// the next request takes its place.
#[must_use = "no call begins until it is sent"]
pub struct RequestLoan<'a, Q: ?Sized = [u8]> {
    caller: &'a mut Caller,
    request: PhantomData<fn(&Q)>,
}

impl<Q: ?Sized> RequestLoan<'_, Q> {
    /// Sends it. This never waits.
    #[inline]
    pub fn send(self) -> CallId {
        self.caller.send()
    }
}

impl RequestLoan<'_> {
    /// Shortens it, if it is longer. One of a fixed size stays as it is.
    pub fn truncate(&mut self, len: usize) {
        self.caller.draft.truncate(len.max(self.caller.shape().payload));
    }
}

impl<Q: Payload + ?Sized> Deref for RequestLoan<'_, Q> {
    type Target = Q;

    #[inline]
    fn deref(&self) -> &Q {
        Q::ref_from_bytes(self.caller.draft.payload()).expect("it has this size and alignment")
    }
}

impl<Q: Payload + ?Sized> DerefMut for RequestLoan<'_, Q> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Q {
        Q::mut_from_bytes(self.caller.draft.parts().1).expect("it has this size and alignment")
    }
}

impl<Q: ?Sized> std::fmt::Debug for RequestLoan<'_, Q> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RequestLoan").field("len", &self.caller.draft.payload().len()).finish()
    }
}
