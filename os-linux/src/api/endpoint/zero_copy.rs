//! Loans, sends from segments, and views of both.

#![allow(unsafe_code)]

use std::collections::hash_map::Entry;
use std::ops::{Bound, RangeBounds};
use std::ptr::NonNull;
use std::sync::Arc;

use transom_core::layout::{Capabilities, SegmentRef};
use transom_core::link::Source;

use super::Endpoint;
use crate::driver::Driver;
use crate::driver::held::{Pinned, Shared};
use crate::sys::dma_buf::DmaBuf;
use crate::transport::port::{Link, Port};
use crate::transport::segment::{Backing, Passed};
use crate::{Bytes, Error, Loan, OpId, Packer, PeerId, Segment, Spans, To, View};

/// An accepted send, and what it must hold until it completes.
type Accepted = Result<(OpId, Option<Arc<Passed>>), Error>;

#[inline]
fn pass(
    (capabilities, port): (Capabilities, &mut Port),
    segment: &Arc<Backing>,
) -> Option<Arc<Passed>> {
    capabilities.contains(Capabilities::SEGMENTS).then(|| port.medium.pass(segment))?
}

impl Driver {
    /// Holds a view of a dma-buf open for the CPU, until it is released.
    #[inline]
    pub(super) fn bracket(&mut self, view: View) {
        if DmaBuf::any() {
            self.bracket_dma_buf(view);
        }
    }

    #[cold]
    fn bracket_dma_buf(&mut self, view: View) {
        if let Some(bytes) = self.engine.view(view).ok().and_then(|bytes| bytes.as_ptr())
            && let Some(buffer) = DmaBuf::around(bytes.addr().get())
        {
            let range = bytes.addr().get()..bytes.addr().get() + bytes.len();
            self.held
                .pins
                .entry(Pinned::View(view))
                .or_insert_with(|| Arc::new(buffer.view(range)));
        }
    }

    pub fn pass(&mut self, peer: PeerId, segment: &Arc<Backing>) -> Option<Arc<Passed>> {
        pass(self.engine.port(peer)?, segment)
    }

    /// Accepts a send, which goes from a segment if it lies in one. That awaits a receive, so up to
    /// the eager limit it is only for one that can be viewed.
    #[inline(always)]
    pub fn post_send(&mut self, to: To, message: Spans, viewable: bool) -> Accepted {
        match self.segments.around(&message) {
            Some(segment) if viewable || message.size() > self.config.eager_limit => {
                self.post_from(&segment, to, message, viewable)
            }
            segment => {
                let passed = segment.as_ref().and_then(Passed::instead);
                Ok((self.engine.post_send(to, message)?, passed))
            }
        }
    }

    #[inline(always)]
    fn post_from(
        &mut self,
        from: &Arc<Backing>,
        to: To,
        message: Spans,
        viewable: bool,
    ) -> Accepted {
        let (offset, mut passed) = ((message.parts()[0].addr() - from.start()) as u64, None);
        let locate = |link: &mut Link| {
            passed = pass((link.peer_capabilities(), link.port_mut()), from);
            Some(SegmentRef { segment: passed.as_ref()?.name, offset })
        };
        let op = self.engine.post_from_segment(to, message, locate, viewable)?;
        Ok((op, passed.or_else(|| Passed::instead(from))))
    }
}

impl Endpoint {
    /// Lends a buffer of the link to `peer`, for a message of `len` bytes that is written in place.
    /// At most half of a link's buffers are lent at a time.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let loan = endpoint.lend(peer, 4)?;
    /// endpoint.fill(&loan, |packer| packer.push(&1234u32.to_ne_bytes()))?;
    /// let send = endpoint.post_loan(peer, loan)?;
    ///
    /// let view = endpoint.recv_from(Filter::UNTAGGED.view(), &mut [])?.view.unwrap();
    /// assert_eq!(endpoint.view(view)?.read::<u32>(0), Some(1234));
    /// endpoint.release(view)?;
    /// endpoint.wait(send)?.result?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("loan", "zero copy"))]
    pub fn lend(&mut self, peer: PeerId, len: usize) -> Result<Loan, Error> {
        let result = self.driver.engine.lend(peer, len);
        self.tried(result)
    }

    /// Writes to a loan from its start. In Device memory, the rest of the last word that it begins becomes 0.
    #[inline]
    pub fn fill<T>(
        &mut self,
        loan: &Loan,
        fill: impl FnOnce(&mut Packer) -> T,
    ) -> Result<T, Error> {
        self.driver.engine.fill(loan, fill)
    }

    /// Where a loan lies. It stays mapped until the loan is posted or given back, whatever becomes
    /// of the peer. Fails with [`Error::Unsupported`] in Device memory.
    pub fn loan_raw(&mut self, loan: &Loan) -> Result<NonNull<[u8]>, Error> {
        let bytes = self.fill(loan, |packer| packer.take_all())?.ok_or(Error::Unsupported)?;
        self.pin(loan.peer(), bytes, Pinned::Loan(loan.id()))
    }

    #[inline]
    fn pin(
        &mut self,
        peer: PeerId,
        bytes: NonNull<[u8]>,
        by: Pinned,
    ) -> Result<NonNull<[u8]>, Error> {
        let driver = &mut *self.driver;
        if !bytes.is_empty()
            && let Entry::Vacant(pin) = driver.held.pins.entry(by)
        {
            let keep = driver.engine.port(peer).and_then(|it| it.1.medium.keep(bytes.addr().get()));
            pin.insert(keep.ok_or(Error::Unsupported)?);
        }
        Ok(bytes)
    }

    /// Accepts a send of a loan, to the peer that it was lent for. It completes when the receiver
    /// has copied or released it. A loan that is refused is given back.
    pub fn post_loan(&mut self, to: impl Into<To>, loan: Loan) -> Result<OpId, Error> {
        self.driver.tick();
        self.driver.held.unpin(|| Pinned::Loan(loan.id()));
        self.driver.engine.post_loan(to.into(), loan)
    }

    /// Returns a loan that will not be sent.
    pub fn give_back(&mut self, loan: Loan) {
        self.driver.held.unpin(|| Pinned::Loan(loan.id()));
        self.driver.engine.give_back(loan);
    }

    /// Accepts a send of part of a segment, which the receiver may take as a view. It completes when
    /// the receiver has copied or released it, or has gone. Until then it holds a clone of the `Arc`,
    /// so [`Arc::get_mut`] says when all sends are over and the segment can be written again.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// use std::sync::Arc;
    ///
    /// let mut frame = Arc::new(Segment::new(8 << 20)?);
    /// Arc::get_mut(&mut frame).unwrap()[5_000_000] = 42;
    /// let send = endpoint.post_segment(peer, &frame, ..)?;
    ///
    /// let view = endpoint.recv_from(Filter::UNTAGGED.view(), &mut [])?.view.unwrap();
    /// assert_eq!(endpoint.view(view)?.read::<u8>(5_000_000), Some(42));
    /// endpoint.release(view)?;
    ///
    /// endpoint.wait(send)?.result?;
    /// assert!(Arc::get_mut(&mut frame).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn post_segment<A: 'static>(
        &mut self,
        to: impl Into<To>,
        segment: &Arc<Segment<A>>,
        range: impl RangeBounds<usize>,
    ) -> Result<OpId, Error> {
        self.post_part(to.into(), segment, range, true)
    }

    /// [`post_segment`](Self::post_segment), which the receiver cannot take as a view. So it completes
    /// once it has been received, however long that side keeps the message.
    pub fn post_segment_copy(
        &mut self,
        to: impl Into<To>,
        segment: &Arc<Segment>,
        range: impl RangeBounds<usize>,
    ) -> Result<OpId, Error> {
        self.post_part(to.into(), segment, range, false)
    }

    #[inline]
    fn post_part<A: 'static>(
        &mut self,
        to: To,
        segment: &Arc<Segment<A>>,
        range: impl RangeBounds<usize>,
        viewable: bool,
    ) -> Result<OpId, Error> {
        let all = segment.as_non_null();
        let bound = |bound: Bound<&usize>, open, if_included: usize| match bound {
            Bound::Included(at) => at.checked_add(if_included),
            Bound::Excluded(at) => at.checked_add(1 - if_included),
            Bound::Unbounded => Some(open),
        };
        let (start, end) =
            (bound(range.start_bound(), 0, 0).zip(bound(range.end_bound(), all.len(), 1)))
                .filter(|&(start, end)| start <= end && end <= all.len())
                .ok_or(Error::OutOfBounds)?;
        // SAFETY: the range is within the segment. `held` keeps that until the send has completed,
        // and so from being borrowed mutably.
        let message = unsafe {
            let first = all.cast::<u8>().add(start);
            Spans::one(NonNull::slice_from_raw_parts(first, end - start).as_ptr())
        };
        let (op, passed) = self.driver.post_from(&segment.backing, to, message, viewable)?;
        let hold = self.driver.held.keep(op, to.is_silent());
        (hold.segment, hold.passed) = (Some(segment.clone() as _), passed);
        self.driver.tick();
        Ok(op)
    }

    /// The bytes of a message that a receive has taken as a [`view`](crate::Filter::view).
    #[inline]
    pub fn view(&mut self, view: View) -> Result<Bytes<'_>, Error> {
        #[cfg(feature = "gpu")]
        if self.find_gpu_view(view).is_some() {
            return Err(Error::Unsupported);
        }
        self.driver.bracket(view);
        self.driver.engine.view(view)
    }

    /// Where they lie. They stay mapped until the view is released, whatever becomes of the peer,
    /// but unchanged only if it keeps the protocol. Fails with [`Error::Unsupported`] in Device memory.
    #[inline]
    pub fn view_raw(&mut self, view: View) -> Result<NonNull<[u8]>, Error> {
        let bytes = self.view(view)?.as_ptr().ok_or(Error::Unsupported)?;
        self.pin(view.peer(), bytes, Pinned::View(view))
    }

    /// [`view_raw`](Self::view_raw), with a value that keeps the bytes mapped even after the release,
    /// and after the endpoint has gone. It is for languages that cannot end a borrow.
    pub fn view_mapped(&mut self, view: View) -> Result<(NonNull<[u8]>, Shared), Error> {
        let bytes = self.view_raw(view)?;
        let mapping = self.driver.held.pins.get(&Pinned::View(view)).cloned();
        Ok((bytes, mapping.unwrap_or_else(|| Arc::new(()))))
    }

    /// Ends a view, in any order. It fails, and the send with it, if the bytes may have changed while
    /// they were being read: the sender has gone, or has aborted this send, or has just aborted
    /// another or withdrawn a key and not yet said which.
    #[inline]
    pub fn release(&mut self, view: View) -> Result<(), Error> {
        #[cfg(feature = "gpu")]
        self.close_gpu_view(view);
        self.driver.release_view(view)
    }
}
