//! The way out of a link: filling frames and publishing them.

use core::mem::offset_of;

use zerocopy::IntoBytes;

use super::counters::Protocol;
use super::frame::{BODY, CONTROL, Head, TAG};
use super::packed::CHOSEN;
use super::packing::LINE;
use super::pool::Buffer;
use super::port::{Port, out_of_line};
use super::source::{InPlace, Source};
use super::state::Link;
use crate::fifo;
use crate::layout::{BufferRef, Flags, Report};
use crate::memory::{Barrier, Coherent, Memory, Packer};
use crate::trace::trace;

/// Puts `records` before the `len` bytes of payload in the slot at `at`, and stamps it.
///
/// The peer polls the slot's first line and takes it away after each write to it. So the payload
/// goes first, and the small writes follow each other closely. A run of sends is as fast as the core
/// can queue their stores, so a slot that has an `address` gets its first two words in one.
#[inline(always)]
fn close_slot(
    (memory, at): (&impl Memory, usize),
    (head, records): (Head, &[u8]),
    (len, stamp): (usize, u32),
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))] address: Option<Coherent>,
) {
    if !records.is_empty() {
        memory.write(at + BODY, records);
    }
    memory.write(at + TAG, head.tag.as_bytes());
    let control = head.control(records.len() + len);
    #[cfg(target_arch = "x86_64")]
    if let Some(slot) = address {
        return slot.release_pair([stamp, control]);
    }
    memory.store(at + CONTROL, control);
    memory.barrier(Barrier::Release);
    memory.store(at, stamp);
}

impl<P: Port> Link<P> {
    /// Sends a frame that has room at hand, with the first `records` bytes of `data`, and pays for it.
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
        let answers = self.is_answering();
        let downwards = answers && len >= CHOSEN || self.port.fills_downwards(len);
        let Some(at) = self.take_rest(len, downwards).or_else(|| {
            let mut buffer = self.take_buffer_for(len)?;
            self.pool.pick_bank(&mut buffer, len, answers);
            let at = self.pack_in(&buffer, len, downwards);
            self.pool.hold(buffer, self.tx.count());
            Some(at)
        }) else {
            return false;
        };
        self.fill(at, (source, offset, len));
        self.emit_named(head, records, at, len);
        self.count_sent_frame(head, Protocol::Inject, len);
        true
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
        close_slot((&slot, 0), (head, records), (len, stamp), Some(slot));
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
        close_slot((&self.regions.own, at), (*head, records), (len, stamp), None);
        self.tx.advance();
        self.notify(None, Some(stamp));
    }

    /// Says that this side has now revoked `total` offers. A pull that the peer finishes after this
    /// call is thrown away, so the offered memory may be reused.
    #[doc(hidden)]
    pub fn set_revoked(&mut self, total: u32) {
        self.set_report(offset_of!(Report, revoked), total);
        self.regions.own.barrier(Barrier::Full);
    }
}
