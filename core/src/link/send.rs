//! The way out of a link: room, credit, and publishing frames.
//!
//! Each check for room answers from private state while it can, and reads the peer's report only
//! before it says no.

use core::mem::offset_of;

use zerocopy::IntoBytes;

use super::counters::Protocol;
use super::error::{LinkError, Violation};
use super::frame::{BODY, Head};
use super::packing::LINE;
use super::pool::Buffer;
use super::port::{Port, out_of_line};
use super::state::Link;
use crate::fifo;
use crate::layout::{BufferRef, Capabilities, Flags, MAX_CREDIT, Report};
use crate::memory::{Barrier, Memory, Packer};
use crate::trace::trace;

/// Bytes to send, in one piece or several.
pub trait Source {
    /// How many bytes there are.
    fn size(&self) -> usize;

    /// Copies `len` bytes, from `offset` on, to `at` in a region.
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize);

    /// Whether a copy can fail, so that its frame is published only after a look at the outcome.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn can_fail(&self) -> bool {
        false
    }

    /// Whether one has. No frame is sent from then on.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn has_failed(&self) -> bool {
        false
    }

    /// Whether the bytes are known to lie in GPU memory, or to go there.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn meets_gpu(&self) -> bool {
        false
    }
}

impl Source for [u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(bytes) = self.get(offset..).and_then(|rest| rest.get(..len)) {
            region.write(at, bytes);
        }
    }
}

/// Bytes that lie in the slot already.
pub(super) struct InPlace;

impl Source for InPlace {
    fn size(&self) -> usize {
        0
    }

    fn copy_to(&self, _: usize, _: usize, _: &impl Memory, _: usize) {}
}

/// Puts `records` before the `len` bytes of payload in the slot at `at`, and stamps it.
///
/// The peer polls the slot's first line and takes it away after each write to it. So the payload
/// goes first, and the small writes follow each other closely.
#[inline(always)]
fn close_slot(
    (memory, at): (&impl Memory, usize),
    (head, records): (Head, &[u8]),
    len: usize,
    stamp: u32,
) {
    if !records.is_empty() {
        memory.write(at + BODY, records);
    }
    head.write(memory, at, records.len() + len);
    memory.barrier(Barrier::Release);
    memory.store(at, stamp);
}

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

    /// Sends such a frame, with the first `records` bytes of `data`, and pays for it.
    ///
    /// # Safety
    /// [`has_room_at_hand`](Self::has_room_at_hand) has just said yes.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    pub(crate) unsafe fn send_at_hand<S: Source + ?Sized>(
        &mut self,
        head: Head,
        (data, records): (u64, usize),
        (source, len): (&S, usize),
        cost: usize,
    ) {
        let records = data.as_bytes().get(..records).unwrap_or_default();
        // SAFETY: the caller vouches for it. The compiler cannot tell that storing `data` changes nothing.
        unsafe { core::hint::assert_unchecked(self.fits_by_address(records.len(), len)) };
        self.emit(head, records, source, 0, len);
        self.count_sent_frame(head, Protocol::Inline, len);
        self.spend(cost);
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

    /// Sends a frame of records only, if a slot is free. `records` must fit a slot's body.
    #[inline]
    #[doc(hidden)]
    pub fn send_records(&mut self, head: Head, records: &[u8]) -> bool {
        self.send_after(head, &[], records)
    }

    /// As `send_records`, with `first` ahead of them.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn send_after(&mut self, head: Head, first: &[u8], records: &[u8]) -> bool {
        let room = self.has_slot() && self.fits_slot(first.len(), records.len());
        if room {
            self.emit(head, first, records, 0, records.len());
        }
        room
    }

    /// Sends `records`, a multiple of 8 bytes, and `len` bytes of `source` from `offset` on, inline
    /// or in a buffer. Returns `false`, with nothing sent, if there is no room for it all.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send<S: Source + ?Sized>(
        &mut self,
        head: Head,
        records: &[u8],
        source: &S,
        offset: usize,
        len: usize,
    ) -> bool {
        if !self.has_slot() {
            return false;
        }
        #[cfg(feature = "gpu")]
        if source.can_fail() {
            return self.send_staged((head, records), source, offset, len).is_some();
        }
        if !self.fits_slot(records.len(), len) {
            if self.send_after_last((head, records), (source, offset, len)).is_some() {
                return true;
            }
            if P::PROFILE.compact {
                return self.inject(head, records, source, offset, len);
            }
            // In whole words. A load that is wider than the store before it waits until all earlier
            // stores have left, and so for the last frame's slot to come back from the peer.
            let (class, tag) = (u16::from_le_bytes([head.kind, head.flags.bits()]), head.tag);
            return out_of_line(move || {
                let [kind, flags] = class.to_le_bytes();
                let head = Head { kind, flags: Flags::from_bits_retain(flags), tag };
                self.inject(head, records, source, offset, len)
            });
        }
        self.emit(head, records, source, offset, len);
        self.count_sent_frame(head, Protocol::Inline, len);
        true
    }

    #[inline]
    fn inject<S: Source + ?Sized>(
        &mut self,
        head: Head,
        records: &[u8],
        source: &S,
        offset: usize,
        len: usize,
    ) -> bool {
        if len > self.buffer_limit() || records.len() + size_of::<BufferRef>() > self.inline_limit()
        {
            return false;
        }
        if let Some(at) = self.take_rest(len) {
            self.fill(at, (source, offset, len));
            self.emit_named(head, records, at, len);
            self.count_sent_frame(head, Protocol::Inject, len);
            return true;
        }
        let Some(buffer) = self.take_buffer_for(len) else { return false };
        self.fill(buffer.offset(), (source, offset, len));
        self.send_buffer(head, records, buffer, len);
        true
    }

    /// Copies a payload to `at` in the pool.
    #[inline(always)]
    fn fill<S: Source + ?Sized>(&mut self, at: usize, (source, offset, len): (&S, usize, usize)) {
        let copy = |own: &P::Memory| source.copy_to(offset, len, own, at);
        self.port.fill(&self.regions.own, (len, self.rx.count()), copy);
    }

    /// As [`send`](Self::send), for a payload that takes two buffers, if the next two lie side by
    /// side. Each frame costs the reader as much as some KiB of a copy.
    pub(crate) fn send_pair<S: Source + ?Sized>(
        &mut self,
        (head, records): (Head, &[u8]),
        source: &S,
        offset: usize,
        len: usize,
    ) -> bool {
        let room = len <= 2 * self.buffer_limit()
            && self.fits_by_address(records.len(), size_of::<BufferRef>())
            && self.has_slot();
        let Some([first, second]) = room.then(|| self.take_pair()).flatten() else { return false };
        self.fill(first.offset(), (source, offset, len));
        #[cfg(feature = "gpu")]
        if source.has_failed() {
            [second, first].into_iter().for_each(|buffer| self.give_back(buffer));
            return false;
        }
        self.send_adjacent((head, records), [first, second], len);
        true
    }

    /// As [`send_buffer`](Self::send_buffer), for buffers that lie one after the other.
    #[inline(always)]
    pub(super) fn send_adjacent(
        &mut self,
        (head, records): (Head, &[u8]),
        buffers: impl AsRef<[Buffer]> + IntoIterator<Item = Buffer>,
        len: usize,
    ) {
        let (count, all) = (self.tx.count(), buffers.as_ref());
        let Some((first, last)) = all.first().zip(all.last()) else { return };
        self.emit_named(head, records, first.offset(), len);
        self.pack_after(last, (first.offset() + len).saturating_sub(last.offset()));
        buffers.into_iter().for_each(|buffer| self.pool.hold(buffer, count));
        self.count_sent_frame(head, Protocol::Inject, len);
    }

    /// As [`send`](Self::send), with up to `most` bytes that `fill` writes in place. Returns how many.
    #[inline]
    pub(crate) fn send_packed(
        &mut self,
        head: Head,
        records: &[u8],
        most: usize,
        fill: impl FnOnce(&mut Packer<P::Memory>),
    ) -> Option<usize> {
        let body = self.has_slot().then(|| self.tx.slot())?? + BODY + records.len();
        // The buffer stays in the pool while it is filled, so a panic in `fill` cannot lose it.
        let buffer = match records.len() + most {
            size if size <= self.inline_limit() => None,
            _ if most > self.buffer_limit() || !self.has_room(records.len(), most) => return None,
            _ => Some(self.pool.next(&self.own)?),
        };
        let mut packer = Packer::new(&self.regions.own, buffer.unwrap_or(body), most);
        fill(&mut packer);
        let len = packer.written();
        match buffer.and_then(|_| self.pool.take(&self.own)) {
            Some(buffer) => self.send_buffer(head, records, buffer, len),
            None => {
                self.emit(head, records, &InPlace, 0, len);
                self.count_sent_frame(head, Protocol::Inline, len);
            }
        }
        Some(len)
    }

    /// Sends the first `len` bytes of a buffer that has been filled. A slot must be free.
    #[inline]
    pub(crate) fn send_buffer(&mut self, head: Head, records: &[u8], buffer: Buffer, len: usize) {
        let count = self.tx.count();
        self.send_lent(head, records, &buffer, len);
        self.pack_after(&buffer, len);
        self.pool.hold(buffer, count);
        self.count_sent_frame(head, Protocol::Inject, len);
    }

    /// As `send_buffer`, for a buffer that stays its holder's when the slot is consumed.
    #[inline]
    pub(crate) fn send_lent(&mut self, head: Head, records: &[u8], buffer: &Buffer, len: usize) {
        self.emit_named(head, records, buffer.offset(), len);
    }

    /// Publishes a frame that names `len` bytes at `at` in the pool.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub(super) fn emit_named(&mut self, mut head: Head, records: &[u8], at: usize, len: usize) {
        // A `BufferRef` as one number. Put together in memory, it could not be read back before the
        // copy of the payload has left.
        let named = u64::from(at as u32) | (len as u64) << 32;
        head.flags |= Flags::BUFFER;
        self.note_wide();
        self.emit(head, records, named.as_bytes(), 0, size_of::<BufferRef>());
    }

    /// Publishes a frame in the next slot, which is free and holds it. Every frame leaves here.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn emit<S: Source + ?Sized>(
        &mut self,
        head: Head,
        records: &[u8],
        source: &S,
        offset: usize,
        len: usize,
    ) {
        trace!("frame {} out: kind {}, tag {}", self.tx.count(), head.kind, head.tag);
        let (count, stamp) = (self.tx.count(), fifo::stamp(self.tx.count()));
        let Some((slot, header)) =
            self.addresses().and_then(|it| it.own_slot(count, records.len(), len))
        else {
            return match P::PROFILE.compact {
                true => self.emit_by_offset(&head, records, (source, offset, len)),
                false => {
                    out_of_line(move || self.emit_by_offset(&head, records, (source, offset, len)))
                }
            };
        };
        // Stores leave in order, so in a run of sends each would wait for its own line. A fetch does
        // not wait for them. Later slots are left alone: a reader that fetches ahead would take them back.
        slot.prefetch(0, true);
        let start = BODY + records.len();
        if start + len <= LINE {
            source.copy_to(offset, len, &slot, start);
        } else {
            self.note_wide();
            // The reader polls both lines, and would take the first back while the second comes.
            // So they are asked for together, and the first gets all its stores in a row.
            slot.prefetch(LINE, true);
            let first = LINE.saturating_sub(start);
            source.copy_to(offset + first, len - first, &slot, start + first);
            source.copy_to(offset, first, &slot, start);
        }
        close_slot((&slot, 0), (head, records), len, stamp);
        self.tx.advance();
        self.notify(Some(header), Some(stamp));
    }

    #[inline]
    fn emit_by_offset<S: Source + ?Sized>(
        &mut self,
        head: &Head,
        records: &[u8],
        (source, offset, len): (&S, usize, usize),
    ) {
        let at = self.tx.ring().slot(self.tx.count());
        source.copy_to(offset, len, &self.regions.own, at + BODY + records.len());
        self.publish(head, records, at, len);
    }

    /// All that follows the payload, which firmware has once for every kind of source.
    #[inline]
    fn publish(&mut self, head: &Head, records: &[u8], at: usize, len: usize) {
        let stamp = fifo::stamp(self.tx.count());
        close_slot((&self.regions.own, at), (*head, records), len, stamp);
        self.tx.advance();
        self.notify(None, Some(stamp));
    }

    /// The address of the line that a wait which begins now should keep fetching for a write, if any.
    #[inline]
    pub(crate) fn answer_line(&mut self) -> Option<usize> {
        let (count, addresses) = (self.tx.count(), self.port.addresses_mut()?);
        (addresses.habit.foresees_answer(count) && self.tx.free() != 0).then_some(())?;
        Some(addresses.own_slot(count, 0, 0)?.0.base().addr().get())
    }

    /// Notes that the next frame has more than a line.
    #[inline]
    fn note_wide(&mut self) {
        let count = self.tx.count();
        self.port.addresses_mut().into_iter().for_each(|it| it.habit.wide = count);
    }

    /// Says that this side has now revoked `total` offers. A pull that the peer finishes after this
    /// call is thrown away, so the offered memory may be reused.
    #[doc(hidden)]
    pub fn set_revoked(&mut self, total: u32) {
        self.set_report(offset_of!(Report, revoked), total);
        self.regions.own.barrier(Barrier::Full);
    }
}
