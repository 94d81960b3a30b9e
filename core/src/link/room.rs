//! Room and credit for the frames that go out.
//!
//! Each check answers from private state while it can, and reads the peer's report only before it says no.

use super::error::{LinkError, Violation};
use super::frame::BODY;
use super::port::Port;
use super::state::Link;
use crate::fifo;
use crate::layout::{Capabilities, MAX_CREDIT, Report};
use core::mem::offset_of;

impl<P: Port> Link<P> {
    /// The longest body that a slot holds.
    #[inline]
    pub fn inline_limit(&self) -> usize {
        self.tx.ring().slot_size as usize - BODY
    }

    /// The size of a pool buffer, or 0 if there are none.
    #[inline]
    pub fn buffer_limit(&self) -> usize {
        if self.pool.is_usable() { self.own.buffer_size as usize } else { 0 }
    }

    /// The longest payload that one frame carries after `record` bytes of records.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn frame_limit(&self, record: usize) -> usize {
        self.buffer_limit().max(self.inline_limit() - record)
    }

    /// As `frame_limit` without records, for a pool that has its memory. It holds before a session too.
    #[inline]
    pub(crate) fn geometry_limit(&self) -> usize {
        let buffer = if self.own.buffer_count == 0 { 0 } else { self.own.buffer_size as usize };
        buffer.max(self.inline_limit())
    }

    #[inline(never)]
    pub(super) fn refresh(&mut self) {
        if !self.is_attached() {
            return;
        }
        let at = self.peer.report as usize + offset_of!(Report, consumed);
        if let Err(fifo::BadCount(count)) = self.tx.refresh(&self.regions.peer, at) {
            self.fail(LinkError::Protocol(Violation::Consumed, count));
        }
        // A count that is not ahead is the one from before the peer's first grant.
        let credit = self.peer_report(offset_of!(Report, credit));
        let unspent = credit.wrapping_sub(self.credit).wrapping_add(self.unspent);
        if unspent <= MAX_CREDIT {
            (self.credit, self.unspent) = (credit, unspent);
        }
    }

    /// The peer's counts of consumed slots and of credit. No room comes without a change in them.
    pub(crate) fn peer_counts(&self) -> [u32; 2] {
        [offset_of!(Report, consumed), offset_of!(Report, credit)].map(|at| self.peer_report(at))
    }

    /// Whether a slot is free.
    #[inline]
    #[doc(hidden)]
    pub fn has_slot(&mut self) -> bool {
        self.tx.free() != 0 || {
            core::hint::cold_path();
            self.refresh();
            self.tx.free() != 0
        }
    }

    /// The count of the next slot to be sent.
    #[inline]
    #[doc(hidden)]
    pub fn next_count(&self) -> u32 {
        self.tx.count()
    }

    /// Whether the peer has consumed the slot with this count.
    #[doc(hidden)]
    pub fn is_consumed(&mut self, count: u32) -> bool {
        self.refresh();
        self.tx.is_consumed(count)
    }

    /// Whether the peer gave up the message that began at this count. Ask once it is consumed.
    pub(crate) fn is_refused(&self, count: u32) -> bool {
        // A report that a loader has wiped may read as consumed, and confirms nothing.
        self.peer_report(offset_of!(Report, refused)) == fifo::stamp(count)
            || !self.is_same_session()
    }

    /// How much of the credit `wanted` is there. A peer without a store asks for none.
    #[inline]
    #[doc(hidden)]
    pub fn credit(&mut self, wanted: usize) -> usize {
        if (self.unspent as usize) < wanted {
            if !self.peer_has(Capabilities::MATCHING) {
                return wanted;
            }
            self.refresh();
        }
        wanted.min(self.unspent as usize)
    }

    /// Whether the peer will grant this much, at the latest once it has received what was sent.
    pub(crate) fn is_credit_sure(&self, cost: usize) -> bool {
        cost <= self.peer_report(offset_of!(Report, credit_share)) as usize
    }

    /// Whether the peer has said that it never grants this much.
    pub(crate) fn is_credit_impossible(&self, cost: usize) -> bool {
        (1..cost).contains(&(self.peer_report(offset_of!(Report, credit_max)) as usize))
    }

    /// The longest active message that the peer takes, or 0 if it has not said.
    pub(crate) fn peer_active_max(&self) -> u32 {
        self.peer_report(offset_of!(Report, active_max))
    }

    /// How many buffers the pool has at most.
    #[doc(hidden)]
    pub fn buffer_count(&self) -> u32 {
        self.own.buffer_count
    }

    /// Pays credit that [`credit`](Self::credit) has shown to be there.
    #[inline]
    pub(crate) fn spend(&mut self, cost: usize) {
        self.unspent = self.unspent.wrapping_sub(cost as u32);
    }

    /// The count of the credit that has been paid.
    #[inline]
    pub(crate) fn spent(&self) -> u32 {
        self.credit.wrapping_sub(self.unspent)
    }

    /// Whether a frame with this many bytes of records and of payload could be sent now.
    #[doc(hidden)]
    pub fn has_room(&mut self, records: usize, len: usize) -> bool {
        self.has_slot()
            && (records + len <= self.inline_limit()
                || self.take_buffer().map(|buffer| self.give_back(buffer)).is_some())
    }

    /// Whether such a frame can go in a slot that has an address, and `cost` be paid, without a look
    /// at the peer's report.
    #[inline]
    pub(crate) fn has_room_at_hand(&self, records: usize, len: usize, cost: usize) -> bool {
        self.fits_by_address(records, len) && self.tx.free() != 0 && self.unspent as usize >= cost
    }

    #[inline]
    pub(super) fn fits_by_address(&self, records: usize, len: usize) -> bool {
        self.addresses().is_some_and(|it| it.own.hold(records, len))
    }

    /// Whether a slot holds so many bytes of records and of payload.
    #[inline]
    pub(super) fn fits_slot(&self, records: usize, len: usize) -> bool {
        self.fits_by_address(records, len) || records.saturating_add(len) <= self.inline_limit()
    }
}
