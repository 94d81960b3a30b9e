//! The way into a link: reading frames, and reporting on them.

use core::mem::offset_of;

use super::{Incoming, Link, LinkError, Port};
use crate::fifo;
use crate::layout::Report;
use crate::memory::{Barrier, Memory};

impl<P: Port> Link<P> {
    /// Whether a frame waits.
    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.rx.peek(&self.regions.peer).is_some()
    }

    /// Fetches the slot after the front one, while that one's buffer is being copied.
    #[inline(always)]
    pub(crate) fn read_next(&self) {
        self.regions.peer.prefetch(self.rx.ring().slot(self.rx.count().wrapping_add(1)), false);
    }

    /// The frame at the front, which stays there until [`consume`](Self::consume).
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn peek(&self) -> Result<Option<Incoming>, LinkError> {
        let Some(slot) = self.rx.peek(&self.regions.peer) else { return Ok(None) };
        let slot_size = self.rx.ring().slot_size as usize;
        Incoming::read(&self.regions.peer, slot, slot_size, &self.peer).map(Some)
    }

    /// The count of the frame at the front.
    #[inline]
    #[doc(hidden)]
    pub fn front_count(&self) -> u32 {
        self.rx.count()
    }

    /// The most frames that can wait.
    pub(crate) fn peer_slots(&self) -> u32 {
        self.rx.ring().slot_count
    }

    /// Moves past the frame at the front. What was copied from it may be delivered only if this
    /// succeeds: otherwise the region was reused during the copy.
    #[inline(always)]
    pub fn consume(&mut self) -> Result<(), LinkError> {
        if self.advance() { Ok(()) } else { Err(LinkError::Reset) }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self) -> bool {
        if !self.is_same_session() {
            return false;
        }
        self.rx.advance();
        self.wake.count_frame(&self.regions.own);
        true
    }

    /// How many consumed frames the peer has not been told of.
    #[inline(always)]
    #[doc(hidden)]
    pub fn unreported(&self) -> u32 {
        self.rx.unreported()
    }

    /// Gives the peer its slots and buffers back, and wakes it if it waits for room.
    #[inline]
    pub fn report(&mut self) {
        let at = self.own.report as usize + offset_of!(Report, consumed);
        self.rx.report(&self.regions.own, at);
        self.notify(None);
    }

    /// Lets the peer spend credit up to this count. Follow it with a [`report`](Self::report).
    #[inline]
    #[doc(hidden)]
    pub fn grant(&mut self, count: u32) {
        self.set_report(offset_of!(Report, credit), count);
    }

    /// States the unspent credit that the peer is sure of, and the most that it ever gets.
    pub(crate) fn set_credit_range(&mut self, share: u32, max: u32) {
        self.set_report(offset_of!(Report, credit_share), share);
        self.set_report(offset_of!(Report, credit_max), max);
    }

    /// States the longest active message that this side takes.
    pub(crate) fn set_active_max(&mut self, max: u32) {
        self.set_report(offset_of!(Report, active_max), max);
    }

    /// Gives up the message that began at this count. Call it before its last frame is reported.
    #[doc(hidden)]
    pub fn refuse(&mut self, count: u32) {
        self.set_report(offset_of!(Report, refused), fifo::stamp(count));
    }

    /// Withdraws the last refusal when a stream begins, since stamps come round again.
    #[inline]
    pub(crate) fn clear_refusal(&mut self) {
        self.set_report(offset_of!(Report, refused), 0);
    }

    /// Fetches what [`offers_stand`](Self::offers_stand) will read.
    #[inline(always)]
    pub(crate) fn read_revoked_ahead(&self) {
        self.regions.peer.prefetch(self.peer.report as usize + offset_of!(Report, revoked), false);
    }

    /// Whether all that was pulled before this call is sound, given that `seen` revocations have
    /// been read from the FIFO.
    #[doc(hidden)]
    pub fn offers_stand(&self, seen: u32) -> bool {
        self.regions.peer.barrier(Barrier::Acquire);
        self.peer_report(offset_of!(Report, revoked)) == seen && self.is_same_session()
    }
}
