//! Short frames in plain memory, with as few instructions as they can have.
//!
//! The start of a slot is checked against its region once, and is then a region of a constant size,
//! so the compiler drops every other check of bounds. Whatever is unusual is left to `send.rs` and
//! `receive.rs`, with nothing changed.

use zerocopy::IntoBytes;

use super::frame::BODY;
use super::{Head, Incoming, LINE, Link, Port, Protocol};
use crate::fifo;
use crate::layout::Flags;
use crate::memory::{Coherent, Memory};

/// The most of a slot that a short frame takes.
const SHORT: usize = 128;
/// How many slots ahead each side fetches lines.
const WRITE_AHEAD: u32 = 4;
const READ_AHEAD: u32 = 2;

/// The frame at the front, all of which is in its slot.
pub(crate) struct Short<'l> {
    /// The memory that the frame's offsets refer to.
    pub slot: Coherent<'l>,
    pub frame: Incoming,
}

impl<P: Port> Link<P> {
    /// [`send`](Self::send), for a whole message that fits a slot which is known to be free.
    #[inline(always)]
    pub(crate) fn send_short(&mut self, head: Head, record: Option<u64>, payload: &[u8]) -> bool {
        let start = BODY + if record.is_some() { size_of::<u64>() } else { 0 };
        let end = start + payload.len();
        let (Some(own), Some(at)) = (self.regions.own.plain(), self.tx.slot()) else {
            return false;
        };
        if end > SHORT || end > self.tx.ring().slot_size as usize {
            return false;
        }
        let Some(slot) = own.part(at as u32, SHORT) else { return false };
        self.write_ahead();
        slot.write(start, payload);
        if let Some(record) = record {
            slot.write(BODY, record.as_bytes());
        }
        head.write(&slot, 0, end - BODY);
        let count = self.tx.stamp(&slot, 0);
        self.notify(Some(fifo::stamp(count)));
        self.count_sent(Protocol::Inline, payload.len() as u64);
        true
    }

    /// Fetches a later slot. Stores leave in order, so in a run of sends each would otherwise wait
    /// for its own line.
    #[inline(always)]
    pub(super) fn write_ahead(&self) {
        if cfg!(not(target_os = "none")) && self.tx.free() > WRITE_AHEAD {
            let at = self.tx.ring().slot(self.tx.count().wrapping_add(WRITE_AHEAD));
            self.regions.own.prefetch(at, true);
        }
    }

    /// [`peek`](Self::peek), for a short frame without faults. If there is no frame, it calls `idle`,
    /// which says how many more times to look.
    #[inline(always)]
    pub(crate) fn await_short(&mut self, idle: impl FnOnce(&mut Self) -> u32) -> Option<Short<'_>> {
        let ring = *self.rx.ring();
        let at = ring.slot(self.rx.count()) as u32;
        let slot = self.regions.peer.plain()?.part(at, SHORT)?;
        let slot = if self.rx.is_stamped(&slot, 0) {
            // This side may be behind.
            self.rx.prefetch(&self.regions.peer, READ_AHEAD);
            self.regions.peer.plain()?.part(at, SHORT)?
        } else {
            let polls = idle(self);
            let slot = self.regions.peer.plain()?.part(at, SHORT)?;
            (0..polls).find(|_| {
                // A payload that reaches the second line then comes together with the first.
                slot.prefetch(LINE, false);
                self.rx.is_stamped(&slot, 0)
            })?;
            slot
        };
        let frame = Incoming::read_slot(&slot, 0, SHORT).ok()?;
        let fits = BODY + frame.payload().len <= ring.slot_size as usize;
        (fits && !frame.head.flags.contains(Flags::BUFFER)).then_some(Short { slot, frame })
    }
}
