//! The side that publishes.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use transom_patterns::ring::Limits;

use super::admission::{Admission, Shared};
use super::status;
use crate::error::{Error, Result};
use crate::flow::{Draft, Outlet, Shape};
use crate::link::{Maker, Party, Settings, Waiter, block, now};
use crate::types::{Payload, Value};

/// Publishes samples to all subscribers of a [`Topic`](crate::Topic).
///
/// Dropping it loses nothing: subscribers still get the samples that wait for them. It has a thread,
/// which sleeps unless a subscriber comes, goes or makes room.
pub struct Publisher<T: ?Sized = [u8], H = ()> {
    inner: Inner,
    types: PhantomData<fn(&T, H)>,
}

struct Inner {
    outlet: Outlet,
    draft: Draft,
    shared: Arc<Shared>,
    /// Whether room has been found for the next sample, and whether it had none at first.
    has_room: bool,
    is_stalled: bool,
    waiter: Waiter,
    thread: Option<JoinHandle<()>>,
    maker: Maker,
}

impl Inner {
    #[inline(always)]
    fn find_room(&mut self) -> Result<()> {
        self.has_room |=
            self.outlet.writer.has_room() && !self.shared.has_changed() && !self.is_stalled;
        if self.has_room || self.look_for_room() { Ok(()) } else { Err(Error::WouldBlock) }
    }

    #[inline(never)]
    fn look_for_room(&mut self) -> bool {
        let Self { outlet, shared, .. } = self;
        if shared.has_changed() {
            shared.sync(outlet);
        }
        self.has_room = outlet.find_room(|outlet| shared.sync(outlet));
        if self.is_stalled == self.has_room {
            self.is_stalled = !self.has_room;
            shared.stalled_since.store(if self.is_stalled { now() } else { 0 }, Relaxed);
            shared.stalls.store(shared.stalls.load(Relaxed) + u64::from(self.is_stalled), Relaxed);
        }
        self.has_room
    }

    #[inline(always)]
    fn lend(&mut self, len: usize) -> Result<()> {
        self.outlet.shape.check(len)?;
        block(self, Duration::MAX, Self::find_room)?;
        self.outlet.lend(&mut self.draft, len, |outlet| self.shared.sync(outlet))?;
        if self.outlet.has_grown() {
            self.announce();
        }
        Ok(())
    }

    /// A subscriber that cannot be sent a block just now holds nothing up: the thread tries again.
    #[cold]
    fn announce(&mut self) {
        self.shared.sync(&mut self.outlet);
        if self.outlet.update_recipients().is_err() {
            self.outlet.mark_announced();
            self.shared.wakes_thread.ring();
        }
    }

    #[inline(always)]
    fn publish(&mut self) {
        let Self { outlet, draft, shared, .. } = self;
        let published = outlet.writer.head() + 1;
        outlet.publish(draft, 0, |outlet| {
            shared.published.store(published, Relaxed);
            shared.sync(outlet);
        });
        shared.published.store(published, Relaxed);
        self.has_room = false;
        // A subscriber that has joined during the loan may be asleep already.
        if shared.has_changed() {
            shared.sync(outlet);
        }
    }
}

impl Party for Inner {
    fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    fn prepare_to_sleep(&mut self) -> bool {
        self.waiter.ready();
        if !self.is_stalled {
            return true;
        }
        let was_polling = self.outlet.writer.prepare_to_sleep();
        self.waiter.arm(was_polling);
        !self.look_for_room()
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if !self.maker.is_here() {
            return std::mem::forget(thread);
        }
        self.outlet.writer.close();
        self.shared.is_closing.store(true, SeqCst);
        self.shared.wakes_thread.ring();
        let _ = thread.map(JoinHandle::join);
    }
}

impl<T: Payload + ?Sized, H: Value> Publisher<T, H> {
    pub(super) fn new(settings: &Settings, limits: Limits, grants_lossless: bool) -> Result<Self> {
        for (_, answer) in status::ask(&settings.name, &settings.admission, Duration::from_secs(1))?
        {
            answer.map_or(Ok(()), |(packet, _)| settings.matches(packet.types()))?;
        }
        let [payload, header] = settings.types.each_ref().map(|it| it.size());
        let outlet = Outlet::new(&settings.types, Shape { header, payload }, limits)?;
        let waiter = Waiter::new(settings.waiting)?;
        let (shared, thread) = Admission::start(settings, outlet.exports.clone(), grants_lossless)?;
        let inner = Inner {
            outlet,
            draft: Draft::new(),
            shared,
            has_room: false,
            is_stalled: false,
            waiter,
            thread: Some(thread),
            maker: Maker::new(),
        };
        inner.waiter.add_bell(&inner.shared.wakes_publisher)?;
        Ok(Self { inner, types: PhantomData })
    }

    /// Publishes a copy of `payload`, with a header of zeros. It waits only for lossless subscribers.
    #[inline]
    pub fn publish(&mut self, payload: &T) -> Result<()> {
        let bytes = payload.as_bytes();
        self.inner.lend(bytes.len())?;
        self.inner.draft.parts().1.copy_from_slice(bytes);
        self.inner.publish();
        Ok(())
    }

    /// Waits until the lossless subscribers have room. The next loan or publication then does not
    /// wait. With a timeout of zero, it fails with [`Error::WouldBlock`].
    #[inline]
    pub fn ready(&mut self, timeout: Duration) -> Result<()> {
        block(&mut self.inner, timeout, Inner::find_room)
    }

    /// The last loan, unless it has been published.
    #[inline]
    #[doc(hidden)]
    pub fn pending(&mut self) -> Option<Loan<'_, T, H>> {
        self.inner.draft.is_lent.then_some(Loan { inner: &mut self.inner, types: PhantomData })
    }

    /// How many subscribers it has.
    pub fn subscribers(&mut self) -> usize {
        self.inner.shared.sync(&mut self.inner.outlet);
        self.inner.outlet.subscribers()
    }

    /// Prepares for a sleep on its descriptor, after [`ready`](Self::ready) has found no room.
    /// Returns whether that is safe. It becomes readable too when a subscriber comes or goes.
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&mut self) -> bool {
        self.inner.arm()
    }
}

impl<H: Value> Publisher<[u8], H> {
    /// Borrows a sample of `len` bytes, to be written in place. It waits only for lossless subscribers.
    #[inline]
    pub fn loan(&mut self, len: usize) -> Result<Loan<'_, [u8], H>> {
        self.inner.lend(len)?;
        Ok(Loan { inner: &mut self.inner, types: PhantomData })
    }
}

impl<T: Value, H: Value> Publisher<T, H> {
    /// Borrows a sample, to be written in place. It waits only for lossless subscribers.
    #[inline]
    pub fn loan(&mut self) -> Result<Loan<'_, T, H>> {
        self.inner.lend(size_of::<T>())?;
        Ok(Loan { inner: &mut self.inner, types: PhantomData })
    }
}

/// The descriptor to wait on after [`Publisher::arm`]. Never read it.
impl<T: ?Sized, H> AsFd for Publisher<T, H> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.waiter.as_fd()
    }
}

impl<T: ?Sized, H> std::fmt::Debug for Publisher<T, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let published = self.inner.outlet.writer.head();
        f.debug_struct("Publisher").field("published", &published).finish_non_exhaustive()
    }
}

/// A sample that is being written. Its header starts as zeros, and its payload as what an earlier
/// sample has left. If it is not published, the next loan takes its place.
#[must_use = "nobody sees it until it is published"]
pub struct Loan<'a, T: ?Sized = [u8], H = ()> {
    inner: &'a mut Inner,
    types: PhantomData<fn(&T, H)>,
}

impl<T: Payload + ?Sized, H: Value> Loan<'_, T, H> {
    /// The header.
    #[inline]
    pub fn header_mut(&mut self) -> &mut H {
        H::mut_from_prefix(self.header_bytes_mut()).expect("it has this size and alignment").0
    }

    /// The header's bytes, for one whose type is known only at run time.
    #[inline]
    pub fn header_bytes_mut(&mut self) -> &mut [u8] {
        self.inner.draft.parts().0
    }

    /// What keeps its bytes mapped after the publisher has gone, for languages that cannot end a
    /// borrow. `None` for a short one, which lies in the publisher itself.
    #[doc(hidden)]
    pub fn mapping(&self) -> Option<Arc<dyn Send + Sync>> {
        self.inner.draft.is_in_pool().then(|| self.inner.outlet.exports.clone() as _)
    }

    /// Publishes it, once for all subscribers. This never waits.
    #[inline]
    pub fn publish(self) {
        self.inner.publish();
    }
}

impl<H> Loan<'_, [u8], H> {
    /// Shortens the payload, if it is longer. One of a fixed size stays as it is.
    pub fn truncate(&mut self, len: usize) {
        self.inner.draft.truncate(len.max(self.inner.outlet.shape.payload));
    }
}

impl<T: Payload + ?Sized, H> Deref for Loan<'_, T, H> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        T::ref_from_bytes(self.inner.draft.payload()).expect("it has this size and alignment")
    }
}

impl<T: Payload + ?Sized, H> DerefMut for Loan<'_, T, H> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        T::mut_from_bytes(self.inner.draft.parts().1).expect("it has this size and alignment")
    }
}

impl<T: ?Sized, H> std::fmt::Debug for Loan<'_, T, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Loan").field("len", &self.inner.draft.payload().len()).finish()
    }
}
