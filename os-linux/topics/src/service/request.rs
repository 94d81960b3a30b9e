//! A request that a server has taken, and the way back to its client.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use transom_linux::Credentials;

use super::terms::UNANSWERED;
use crate::error::{Error, Result};
use crate::flow::{Draft, Outlet, Raw, Recycled, Sample};
use crate::types::{Payload, Value};

/// The flow of replies to one client.
pub(super) struct Replies {
    outlet: Mutex<Outlet>,
    /// The size of every reply, or 0 for any.
    size: usize,
    /// Whether so many wait that the client's requests are to be left alone.
    is_congested: AtomicBool,
    is_closed: AtomicBool,
    credentials: Credentials,
}

impl Replies {
    pub fn new(outlet: Outlet, credentials: Credentials) -> Self {
        Self {
            size: outlet.shape.payload,
            outlet: outlet.into(),
            is_congested: false.into(),
            is_closed: false.into(),
            credentials,
        }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.outlet().writer.close();
    }

    #[inline(always)]
    pub fn outlet(&self) -> MutexGuard<'_, Outlet> {
        self.outlet.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        !self.is_congested.load(Relaxed) || self.find_room(&mut self.outlet())
    }

    fn find_room(&self, outlet: &mut Outlet) -> bool {
        let has_room = outlet.find_room(|_| {});
        self.is_congested.store(!has_room, Relaxed);
        has_room
    }

    /// A reply needs no room, only an entry, of which the ring has twice as many.
    #[inline(always)]
    fn publish(&self, outlet: &mut Outlet, draft: &mut Draft, label: u64) -> Result<()> {
        if outlet.writer.is_full() && !self.find_room(outlet) && outlet.writer.is_full() {
            return Err(Error::WouldBlock);
        }
        outlet.publish(draft, label, |_| {});
        if !outlet.writer.has_room() {
            self.find_room(outlet);
        }
        Ok(())
    }
}

/// A request, which reads as a [`Sample`]. It can be answered in any order and on any thread.
/// Dropping it unanswered fails its call with [`Error::Unanswered`].
///
/// A reply never waits, and succeeds even if the client has gone or given up. It fails for lack of
/// memory, or with [`Error::WouldBlock`] if 512 earlier replies to this client are unread.
pub struct Request<Q: ?Sized = [u8], R: ?Sized = [u8]> {
    sample: Sample<Q>,
    replies: Arc<Replies>,
    draft: Recycled<Draft>,
    is_answered: bool,
    reply: PhantomData<fn(&R)>,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Request<Q, R> {
    #[inline(always)]
    pub(super) fn new(raw: Raw, replies: Arc<Replies>) -> Self {
        let (sample, draft) = (Sample::new(raw), Recycled::new());
        Self { sample, replies, draft, is_answered: false, reply: PhantomData }
    }

    /// Who the client is.
    pub fn credentials(&self) -> Credentials {
        self.replies.credentials
    }

    /// Answers with a copy of `reply`.
    #[inline]
    pub fn reply(mut self, reply: &R) -> Result<()> {
        self.copy_reply(reply)
    }

    /// As `reply`, but the request stays held. Once it has succeeded, it fails with
    /// [`Error::UnknownCall`].
    #[doc(hidden)]
    pub fn answer(&mut self, reply: &R) -> Result<()> {
        if self.is_answered { Err(Error::UnknownCall) } else { self.copy_reply(reply) }
    }

    #[inline(always)]
    fn copy_reply(&mut self, reply: &R) -> Result<()> {
        let (bytes, mut outlet) = (reply.as_bytes(), self.replies.outlet());
        outlet.lend_to_link(&mut self.draft, bytes.len())?;
        self.draft.parts().1.copy_from_slice(bytes);
        self.replies.publish(&mut outlet, &mut self.draft, self.sample.raw.label & !UNANSWERED)?;
        self.is_answered = true;
        Ok(())
    }

    /// Answers with what has been written to the last loan. Without one, the reply is empty.
    #[inline]
    pub fn send(mut self) -> Result<()> {
        let mut outlet = self.replies.outlet();
        outlet.shape.check(self.draft.payload().len())?;
        self.replies.publish(&mut outlet, &mut self.draft, self.sample.raw.label & !UNANSWERED)?;
        self.is_answered = true;
        Ok(())
    }
}

impl<Q: Payload + ?Sized> Request<Q, [u8]> {
    /// Borrows a reply of `len` bytes, to be written in place before [`send`](Self::send). It holds
    /// what an earlier reply to the same client has left.
    #[inline]
    pub fn loan(&mut self, len: usize) -> Result<&mut [u8]> {
        self.replies.outlet().lend_to_link(&mut self.draft, len)?;
        Ok(self.draft.parts().1)
    }

    /// The request and the last loan, for making one from the other.
    pub fn split(&mut self) -> (&Sample<Q>, &mut [u8]) {
        (&self.sample, self.draft.parts().1)
    }

    /// Whether there is a loan.
    #[doc(hidden)]
    pub fn has_loan(&self) -> bool {
        self.draft.is_lent
    }

    /// Shortens the last loan, if it is longer. One of a fixed size stays as it is.
    pub fn truncate(&mut self, len: usize) {
        self.draft.truncate(len.max(self.replies.size));
    }
}

impl<Q: Payload + ?Sized, R: Value> Request<Q, R> {
    /// Borrows a reply, to be written in place before [`send`](Self::send).
    #[inline]
    pub fn loan(&mut self) -> Result<&mut R> {
        self.replies.outlet().lend_to_link(&mut self.draft, size_of::<R>())?;
        Ok(R::mut_from_bytes(self.draft.parts().1).expect("it has this size and alignment"))
    }
}

impl<Q: ?Sized, R: ?Sized> Deref for Request<Q, R> {
    type Target = Sample<Q>;

    #[inline]
    fn deref(&self) -> &Sample<Q> {
        &self.sample
    }
}

impl<Q: ?Sized, R: ?Sized> Drop for Request<Q, R> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn decline(replies: &Replies, draft: &mut Draft, label: u64) {
            let mut outlet = replies.outlet();
            outlet.give_back(draft);
            let _ = replies.publish(&mut outlet, draft, label | UNANSWERED);
        }
        // After its server, the call fails for that reason.
        if !self.is_answered && !self.replies.is_closed.load(Relaxed) {
            decline(&self.replies, &mut self.draft, self.sample.raw.label);
        }
    }
}

impl<Q: ?Sized, R: ?Sized> std::fmt::Debug for Request<Q, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Request");
        fields.field("sample", &self.sample).field("from", &self.replies.credentials).finish()
    }
}
