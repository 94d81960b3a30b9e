//! Short frames in plain memory, with as few instructions as they can have.
//!
//! The start of a slot is checked against its region once, and is then a region of a constant size,
//! so the compiler drops every other check of bounds. Whatever is unusual is left to `send.rs` and
//! `receive.rs`, with nothing changed.

use zerocopy::IntoBytes;

use super::frame::BODY;
use super::{Head, Incoming, LINE, Link, Port};
use crate::fifo;
use crate::layout::Flags;
use crate::memory::{Coherent, Memory};

/// The most of a slot that a short frame takes.
const SHORT: usize = 256;
/// How many slots ahead each side fetches lines.
const WRITE_AHEAD: u32 = 4;
const READ_AHEAD: u32 = 2;

impl<P: Port> Link<P> {
    /// [`send`](Self::send), for a frame that fits a slot which is known to be free. `fill` writes
    /// the `len` bytes that follow the record.
    #[inline(always)]
    pub(crate) fn send_short(
        &mut self,
        head: Head,
        record: Option<u64>,
        len: usize,
        fill: impl FnOnce(&Coherent, usize),
    ) -> bool {
        let start = BODY + if record.is_some() { size_of::<u64>() } else { 0 };
        let end = start + len;
        let (Some(own), Some(at)) = (self.regions.own.plain(), self.tx.slot()) else {
            return false;
        };
        if end > SHORT || end > self.tx.ring().slot_size as usize {
            return false;
        }
        let Some(slot) = own.part(at as u32, SHORT) else { return false };
        self.write_ahead(end);
        fill(&slot, start);
        if let Some(record) = record {
            slot.write(BODY, record.as_bytes());
        }
        head.write(&slot, 0, end - BODY);
        let count = self.tx.stamp(&slot, 0);
        self.notify(Some(fifo::stamp(count)));
        true
    }

    /// Fetches a later slot. Stores leave in order, so in a run of sends each would otherwise wait
    /// for its own line. The frames to come will probably take `len` bytes too.
    #[inline(always)]
    pub(super) fn write_ahead(&self, len: usize) {
        if cfg!(not(target_os = "none")) && self.tx.free() > WRITE_AHEAD {
            let at = self.tx.ring().slot(self.tx.count().wrapping_add(WRITE_AHEAD));
            self.regions.own.prefetch(at, true);
            if len > LINE {
                self.regions.own.prefetch(at + LINE, true);
            }
        }
    }

    /// The same, with these words for its records.
    #[inline(always)]
    pub(crate) fn send_words<const N: usize>(
        &mut self,
        head: Head,
        record: Option<u64>,
        words: [u64; N],
    ) -> bool {
        self.send_short(
            head,
            record,
            size_of_val(&words),
            #[inline(always)]
            |slot, at| {
                for (index, word) in words.into_iter().enumerate() {
                    slot.write(at + 8 * index, word.as_bytes());
                }
            },
        )
    }

    /// The slot at the front, as a region of its own, whether it is published or not.
    #[inline(always)]
    fn front(&self) -> Option<Coherent<'_>> {
        self.regions.peer.plain()?.part(self.rx.ring().slot(self.rx.count()) as u32, SHORT)
    }

    /// The slot at the front, if it is published. This side may then be behind, so it reads ahead.
    #[inline(always)]
    pub(crate) fn peek_slot(&self) -> Option<Coherent<'_>> {
        let ahead = self.rx.ring().slot(self.rx.count().wrapping_add(READ_AHEAD));
        let slot = self.front().filter(|slot| self.rx.is_stamped(slot, 0))?;
        self.regions.peer.prefetch(ahead, false);
        Some(slot)
    }

    /// The same, after up to `polls` looks, as fast as can be.
    #[inline(always)]
    pub(crate) fn await_slot(&self, polls: u32) -> Option<Coherent<'_>> {
        self.front().filter(|slot| {
            (0..polls).any(|_| {
                // A payload that reaches the second line then comes together with the first.
                slot.prefetch(LINE, false);
                self.rx.is_stamped(slot, 0)
            })
        })
    }

    /// The frame in that slot, with offsets into it, if it is short and has no fault.
    #[inline(always)]
    pub(crate) fn read_short(&self, slot: &Coherent) -> Option<Incoming> {
        let frame = Incoming::read_slot(slot, 0, SHORT).ok()?;
        if frame.head.flags.contains(Flags::BUFFER) {
            return None;
        }
        (BODY + frame.payload().len <= self.rx.ring().slot_size as usize).then_some(frame)
    }
}
