//! Sending and reading payloads that are [packed](super::packing) in a buffer.

use core::ops::Range;

use super::counters::Protocol;
use super::frame::{Extent, Head};
use super::packing::{Packing, padded};
use super::pool::Buffer;
use super::port::Port;
use super::slots::{Addresses, Slot};
use super::source::Source;
use super::state::Link;
use crate::layout::{BufferRef, Flags};
use crate::memory::{Memory, fits, prefetch, prefetch_all};

/// The longest payload that is read as if it lay in its slot.
pub(super) const LONGEST: usize = 2048;
/// From this length on, the port [chooses](Port::fill) how a payload is written.
pub(super) const CHOSEN: usize = 1024;
/// A reader that polled more bytes than these would take them from the sender half-written.
const POLLED: usize = 512;
/// How much of a longer payload a reader fetches while it sorts the frame.
const OPENING: usize = 512;

impl<P: Port> Link<P> {
    #[inline]
    fn packing(&mut self) -> Option<&mut Packing> {
        Some(&mut self.port.addresses_mut()?.packing)
    }

    /// Lets payloads follow the `len` bytes of a buffer that is about to become the newest in flight.
    #[inline]
    pub(super) fn pack_after(&mut self, buffer: &Buffer, len: usize) {
        self.pack_in(buffer, len, false);
    }

    /// Where `len` bytes go in such a buffer. Later payloads may have the rest.
    #[inline]
    pub(super) fn pack_in(&mut self, buffer: &Buffer, len: usize, downwards: bool) -> usize {
        let (start, size) = (buffer.offset() as u32, self.own.buffer_size);
        // The last payloads in a buffer may wait for a report until another buffer is used.
        let used = if self.own.buffer_count > 1 { (padded(len) as u32).min(size) } else { size };
        let Some(packing) = self.packing() else { return buffer.offset() };
        packing.rest = [start, start + size];
        packing.cut(used, downwards)
    }

    /// Whether a frame has come since the last [`fill`](Self::fill). In a stream, none does.
    #[inline]
    pub(super) fn is_answering(&self) -> bool {
        self.addresses().is_some_and(|it| it.packing.heard != self.rx.count())
    }

    /// Has the port copy a payload to `at` in the pool.
    #[inline(always)]
    pub(super) fn fill<S: Source + ?Sized>(
        &mut self,
        at: usize,
        (source, offset, len): (&S, usize, usize),
    ) {
        let (answers, count) = (self.is_answering(), self.rx.count());
        self.packing().into_iter().for_each(|it| it.heard = count);
        let copy = |own: &P::Memory| source.copy_to(offset, len, own, at);
        self.port.fill(&self.regions.own, (at, len, answers), copy);
    }

    /// Sends a payload in the rest of the newest buffer, if it is short and fits. A slot must be free.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn send_after_last<S: Source + ?Sized>(
        &mut self,
        (head, records): (Head, &[u8]),
        (source, offset, len): (&S, usize, usize),
    ) -> Option<()> {
        let size = (len < CHOSEN && self.fits_by_address(records.len(), size_of::<BufferRef>()))
            .then(|| padded(len) as u32)?;
        let [at, end] = self.packing()?.rest;
        // With its padding, since a source may end with a whole word.
        let room =
            self.regions.own.plain()?.part(at, size as usize).filter(|_| size <= end - at)?;
        self.pool.hold_newest(self.tx.count())?;
        // Stores leave in order, so each would wait for its own line, and the stamp for its line after
        // them all. Lines that were fetched any earlier would have gone back to a reader that waits.
        let start = room.base().addr().get();
        prefetch_all(start..start + len, true);
        prefetch(self.addresses()?.own.slot(self.tx.count()).base().addr().get(), true);
        source.copy_to(offset, len, &room, 0);
        self.emit_named(head, records, at as usize, len);
        self.packing()?.rest = [at + size, end];
        self.count_sent_frame(head, Protocol::Inject, len);
        Some(())
    }

    /// Takes room for a longer payload in the rest of the newest buffer, if it fits. The next frame
    /// must name it.
    #[inline]
    pub(super) fn take_rest(&mut self, len: usize, downwards: bool) -> Option<usize> {
        self.fits_by_address(0, size_of::<BufferRef>()).then_some(())?;
        let ([at, end], size) = (self.packing()?.rest, padded(len) as u32);
        (size <= end - at).then(|| self.pool.hold_newest(self.tx.count()))??;
        Some(self.packing()?.cut(size, downwards))
    }

    /// Notes the payload of the frame with this count. Returns whether it follows the last, and so
    /// needs no report.
    #[inline]
    pub(crate) fn follow(&mut self, payload: Extent, count: u32) -> bool {
        let Some(packing) = self.packing().filter(|_| payload.len <= LONGEST) else { return false };
        let follows = packing.is_followed_by(payload);
        (packing.last, packing.count) = (payload, count);
        follows
    }

    /// Lets a message whose payload follows the last be taken as if that lay in its slot.
    #[inline(never)]
    pub(super) fn open_packed(&mut self, slot: Slot) -> Option<Slot> {
        let (BufferRef { offset, size }, count) = (slot.named()?, self.rx.count());
        let payload = Extent { at: offset as usize, len: size as usize };
        if payload.len > LONGEST {
            let start = self.regions.peer.plain()?.base().addr().get().wrapping_add(payload.at);
            prefetch_all(start..start.wrapping_add(OPENING), false);
            return None;
        }
        let packing = self.packing()?;
        // The frame may have been looked at and left.
        let seen = (payload, count) == (packing.last, packing.count);
        (seen || packing.is_followed_by(payload)).then_some(())?;
        (offset >= self.peer.pool && offset.is_multiple_of(4)).then_some(())?;
        fits(payload.at, payload.len, self.peer.size as usize).then_some(())?;
        self.follow(payload, count);
        if slot.class().1.contains(Flags::REMOTE_DATA) {
            Some(slot)
        } else {
            self.turn_to_payload(slot)
        }
    }

    /// Moves such a slot on to its payload, once any record has been read.
    #[inline]
    pub(crate) fn turn_to_payload(&self, slot: Slot) -> Option<Slot> {
        let Extent { at, len } = self.addresses()?.packing.last;
        slot.with_body(self.regions.peer.plain()?.part(at as u32, len)?)
    }

    /// The addresses of the next frame's payload, if the last was short and the next is like it. A side
    /// that only receives polls none: it would slow down a stream that it already keeps up with.
    #[inline]
    pub(crate) fn expected(&self) -> Option<Range<usize>> {
        let Addresses { packing, habit, .. } = self.addresses()?;
        if !habit.has_sent(self.tx.count()) {
            return Some(0..0);
        }
        let (len, is_last) = (packing.last.len, packing.count.wrapping_add(1) == self.rx.count());
        let start = self.regions.peer.plain()?.base().addr().get().wrapping_add(packing.next());
        (is_last && (1..=POLLED).contains(&len)).then(|| start..start.wrapping_add(len))
    }
}
