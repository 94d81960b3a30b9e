//! The way into a link: reading frames, and reporting on them.

#![allow(unsafe_code)]

use core::mem::offset_of;
use core::ptr::NonNull;

use super::error::{Faulted, LinkError};
use super::frame::{CONTROL, Extent, Incoming};
use super::packing::LINE;
use super::port::{Port, out_of_line};
use super::slots::{Slot, Stamped};
use super::state::Link;
use crate::fifo;
use crate::layout::{FIRST_CREDIT, KIND_MORE, Report};
use crate::memory::{Barrier, Memory};

/// How many slots ahead a receiver fetches lines, where it reaches them by their offset.
const PEEK_AHEAD: u32 = 2;
/// The most bytes of the next payload that it fetches there.
const PAYLOAD_AHEAD: usize = 4096;
/// How many frames of a stream a receiver looks for before it takes the first.
pub(crate) const STREAM_AHEAD: u32 = 16;

impl<P: Port> Link<P> {
    /// Whether a frame waits.
    #[inline]
    pub fn has_frame(&self) -> bool {
        self.rx.peek(&self.regions.peer).is_some()
    }

    /// Prefetches the front slot, if that has an address.
    #[inline]
    pub(crate) fn read_front(&self) {
        self.addresses().inspect(|it| it.peer.stamp(self.rx.count()).prefetch(0, false));
    }

    /// Prefetches the slot after the front one, while that one's buffer is being copied.
    #[inline]
    pub(crate) fn read_next(&self) {
        self.regions.peer.prefetch(self.rx.ring().slot(self.rx.count().wrapping_add(1)), false);
    }

    /// Prefetches the payload behind the front frame, if that has come through a window. The barriers
    /// of such a link keep the processor from running ahead to it.
    #[inline]
    pub(crate) fn read_next_payload(&self) {
        let peer = &self.regions.peer;
        if !P::PROFILE.compact && peer.plain().is_none() && peer.coherent().is_some() {
            out_of_line(|| {
                let Extent { at, len } = self.peek_behind(1)?.payload();
                (at..at + len.min(PAYLOAD_AHEAD))
                    .step_by(LINE)
                    .for_each(|at| peer.prefetch(at, false));
                Some(())
            });
        }
    }

    /// The frame so many places behind the front, if it has come and is sound.
    #[inline]
    fn peek_behind(&self, places: u32) -> Option<Incoming> {
        let (peer, slot_size) = (&self.regions.peer, self.rx.ring().slot_size as usize);
        Incoming::parse((peer, &self.peer), self.rx.peek_ahead(peer, places)?, slot_size).ok()
    }

    /// The frame at the front, which stays there until [`consume`](Self::consume).
    #[inline(always)]
    pub fn peek(&self) -> Result<Option<Incoming>, LinkError> {
        let Some(slot) = self.rx.peek(&self.regions.peer) else { return Ok(None) };
        let (peer, slot_size) = (&self.regions.peer, self.rx.ring().slot_size as usize);
        if !P::PROFILE.compact {
            peer.prefetch(self.rx.ring().slot(self.rx.count().wrapping_add(PEEK_AHEAD)), false);
        }
        Ok(Some(Incoming::parse((peer, &self.peer), slot, slot_size)?))
    }

    /// Whether the frames behind it, of which it looks at [`STREAM_AHEAD`], are the whole of a stream
    /// of `len` bytes. That is only a hint, since the peer can still change them.
    pub(crate) fn has_stream(&self, mut len: u64) -> bool {
        let mut left_after = |places| {
            let more = self.peek_behind(places).filter(|it| it.head.kind == KIND_MORE)?;
            len = len.checked_sub(more.payload().len as u64)?;
            Some(len)
        };
        (1..=STREAM_AHEAD).map_while(&mut left_after).any(|left| left == 0)
    }

    /// The kind of the frame at the front, which has not been checked.
    pub(crate) fn front_kind(&self) -> Option<u8> {
        let peer = &self.regions.peer;
        Some(peer.load(self.rx.peek(peer)? + CONTROL) as u8)
    }

    /// [`peek`](Self::peek) by address. With the frame comes its tag.
    ///
    /// # Safety
    /// The slot is not used after the link has been dropped, or has been given another region.
    #[inline]
    pub(crate) unsafe fn peek_slot(&mut self) -> Option<(Stamped, u64)> {
        let slots = &mut self.port.addresses_mut()?.peer;
        let stamp = slots.stamp(self.rx.count());
        self.rx.is_stamped(&stamp, 0).then_some(())?;
        slots.read_ahead(&stamp);
        let (slot, tag) = slots.open(stamp)?;
        slots.read_wide_ahead(&stamp, &slot);
        Some((Stamped(slot), tag))
    }

    /// Has `copy` read a fragment of a message, by [`Port::drain_fragment`].
    #[inline(always)]
    pub(crate) fn drain_fragment<T>(
        &mut self,
        lengths: (usize, u64),
        copy: impl FnOnce(&P::Memory) -> T,
    ) -> T {
        self.port.drain_fragment(&self.regions.peer, lengths, copy)
    }

    /// Notes that this side has caught up with the sender, and waits. If slots or credit run low, it
    /// reads the peer's report now, which would else delay one send in a hundred. That can fail the link.
    #[inline]
    pub(crate) fn note_wait(&mut self) {
        let Some(addresses) = self.port.addresses_mut() else { return };
        addresses.peer.reach = 0;
        if self.tx.free() <= self.tx.ring().slot_count / 4 || self.unspent < FIRST_CREDIT / 4 {
            self.refresh();
        }
    }

    /// The frame that [`peek_slot`](Self::peek_slot) gave, if it is sound, and names no buffer or is packed.
    #[inline]
    pub(crate) fn open_slot(&mut self, Stamped(slot): Stamped) -> Option<Slot> {
        if slot.is_inline() {
            return Some(slot);
        }
        core::hint::cold_path();
        self.open_packed(slot)
    }

    /// Where the rest of a slot's body lies in the peer's region.
    #[inline]
    pub(crate) fn offset_of(&self, slot: &Slot) -> usize {
        let start = self.regions.peer.plain().map_or(0, |it| it.base().addr().get());
        slot.body().base().addr().get() - start
    }

    /// Whether the frame consumed last has ended a quarter of the ring, if that is reached by address.
    #[inline]
    pub(crate) fn is_at_quarter(&self) -> bool {
        self.addresses().is_some_and(|it| it.peer.is_at_quarter(self.rx.count()))
    }

    /// The word that changes with the next frame, and what it holds until then. `None` if that
    /// frame has come, or the word cannot be reached by its address.
    #[inline]
    pub(crate) fn next_stamp(&self) -> Option<(NonNull<u32>, u32)> {
        let word = self.addresses().filter(|it| it.peer.hold(0, 0))?.peer.stamp(self.rx.count());
        let seen = word.load(0);
        (seen != fifo::stamp(self.rx.count())).then(|| (word.base().cast(), seen))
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
    #[inline]
    pub fn consume(&mut self) -> Result<(), LinkError> {
        if self.advance() { Ok(()) } else { Err(LinkError::Reset) }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self) -> bool {
        self.is_same_session().then(|| self.rx.advance()).is_some()
    }

    /// As `consume`, and a failure becomes the link's fault.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn consume_or_fail(&mut self) -> Result<(), Faulted> {
        let consumed = self.consume();
        self.note(consumed)
    }

    /// As `consume_or_fail` for a slot with an address, whose region serves only one session.
    #[inline]
    pub(crate) fn consume_slot(&mut self, _: &Slot) {
        self.rx.advance();
    }

    /// How many consumed frames the peer has not been told of.
    #[inline]
    #[doc(hidden)]
    pub fn unreported(&self) -> u32 {
        self.rx.unreported()
    }

    /// Gives the peer its slots and buffers back, and wakes it if it waits for room.
    #[inline]
    pub fn report(&mut self) {
        self.wake.note_run(&self.regions.own, self.rx.count());
        if let Some((consumed, header)) = self.addresses().and_then(|it| it.words()) {
            self.rx.report(&consumed, 0);
            return self.notify(Some(header), None);
        }
        let at = self.own.report as usize + offset_of!(Report, consumed);
        self.rx.report(&self.regions.own, at);
        self.notify(None, None);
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

    /// Prefetches what [`offers_stand`](Self::offers_stand) will read.
    #[inline]
    pub(crate) fn read_revoked_ahead(&self) {
        self.regions.peer.prefetch(self.peer.report as usize + offset_of!(Report, revoked), false);
    }

    /// Whether all that was pulled before this call is sound, given that `seen` revocations have
    /// been read from the FIFO.
    #[inline]
    #[doc(hidden)]
    pub fn offers_stand(&self, seen: u32) -> bool {
        fn load_after_reads(memory: &impl Memory, report: usize) -> u32 {
            memory.barrier(Barrier::Acquire);
            memory.load(report + offset_of!(Report, revoked))
        }
        match self.addresses().and_then(|it| it.peer_report()) {
            Some(report) => load_after_reads(&report, 0) == seen,
            None => {
                load_after_reads(&self.regions.peer, self.peer.report as usize) == seen
                    && self.is_same_session()
            }
        }
    }
}
