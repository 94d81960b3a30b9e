//! Rebuilding the far side's region from its stream.
//!
//! ```text
//!   header --> Control --------------------> Body ---> Buffer --> (stamp) --> Control
//!                 `---> Offset ---> Size ------^
//! ```
//!
//! Bytes go straight to their places, so nothing is reassembled. A place is always free: the far
//! side reused it only after the near side had said that it was consumed.

use core::mem::offset_of;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::shape::{self, CONTROL, Shape};
use super::spool;
use crate::fifo::{self, stamp};
use crate::layout::{
    BufferRef, CLOSED_SESSION, COUNT_START, Capabilities, Header, KIND_MORE, KIND_START, Report,
    WAKE_ALWAYS,
};
use crate::link::{CARRIED, Extent, LinkError, Violation};
use crate::memory::{Barrier, Memory};

/// What the next word of the stream is.
#[derive(Clone, Copy)]
enum Next {
    Control,
    Offset { body: Extent },
    Size { body: Extent, offset: u32 },
    Bytes { first: Extent, then: Extent },
}

pub(super) struct Mirror {
    shape: Shape,
    next: Next,
    /// That of the next slot.
    pub count: u32,
    buffer_count: u32,
    /// The control word of the latest frame.
    control: u32,
    /// In a spool, the size of a buffer, and where the latest frame's has been put.
    spooled: Option<(u32, u32)>,
}

const NOTHING: Extent = Extent { at: 0, len: 0 };

impl Mirror {
    /// Takes the header off the front of the stream, and writes all of the region but `hello`.
    pub fn open(
        region: &impl Memory,
        stream: &mut &[u8],
        may_spool: bool,
    ) -> Result<Self, LinkError> {
        let short = LinkError::Protocol(Violation::Packet, stream.len() as u32);
        let (mut far, rest) = Header::read_from_prefix(stream).map_err(|_| short)?;
        *stream = rest;
        let mut shape = Shape::new(&far, region.size())?;
        let capabilities = CARRIED & Capabilities::from_bits_retain(far.capabilities);
        let room = region.size().try_into().unwrap_or(u32::MAX);
        let deep = spool::geometry(&far, room).filter(|_| may_spool);
        if let Some(geometry) = deep {
            far = geometry.header(capabilities);
            shape = Shape::new(&far, region.size())?;
        }
        let capabilities = capabilities.bits();
        let header = Header { capabilities, closed: 0, wake: WAKE_ALWAYS, room: 0, ..far };
        const AFTER_HELLO: usize = offset_of!(Header, magic);
        region.write(AFTER_HELLO, header.as_bytes().get(AFTER_HELLO..).unwrap_or_default());
        fifo::Sender::new(shape.ring).clear(region);
        let (next, buffer_count) = (Next::Control, far.geometry.buffer_count);
        let spooled = deep.map(|geometry| (geometry.buffer_size, 0));
        let mirror = Self { shape, next, count: COUNT_START, buffer_count, control: 0, spooled };
        let report = Report { consumed: COUNT_START, credit: COUNT_START, ..Report::new_zeroed() };
        mirror.report(region, &report);
        Ok(mirror)
    }

    /// Takes the next words of the stream. Returns whether that published a slot.
    pub fn write(&mut self, region: &impl Memory, mut stream: &[u8]) -> Result<bool, LinkError> {
        let before = self.count;
        while let Some((word, rest)) = stream.split_first_chunk() {
            let word = u32::from_le_bytes(*word);
            (self.next, stream) = match self.next {
                Next::Control => {
                    let body = self.shape.body(self.count, word)?;
                    region.store(self.shape.ring.slot(self.count) + CONTROL, word);
                    self.control = word;
                    let inline = Next::Bytes { first: body, then: NOTHING };
                    (if shape::has_buffer(word) { Next::Offset { body } } else { inline }, rest)
                }
                Next::Offset { body } => (Next::Size { body, offset: word }, rest),
                Next::Size { body, offset } => {
                    let mut named = BufferRef { offset, size: word };
                    if let Some((size, place)) = &mut self.spooled {
                        named = spool::place(&self.shape, *size, self.count, named);
                        *place = named.offset;
                    }
                    (Next::Bytes { first: body, then: self.shape.buffer(named)? }, rest)
                }
                Next::Bytes { first, then } => {
                    let (part, rest) = stream.split_at(first.len.min(stream.len()));
                    region.write(first.at, part);
                    let first = Extent { at: first.at + part.len(), len: first.len - part.len() };
                    let next = match (first.len, then.len) {
                        (0, 0) => self.publish(region),
                        (0, _) => Next::Bytes { first: then, then: NOTHING },
                        _ => Next::Bytes { first, then },
                    };
                    (next, rest)
                }
            };
        }
        Ok(self.count != before)
    }

    fn publish(&mut self, region: &impl Memory) -> Next {
        let slot = self.shape.ring.slot(self.count);
        if let Some((_, place)) = self.spooled.filter(|_| shape::has_buffer(self.control)) {
            const _: () = assert!(offset_of!(BufferRef, offset) == 0);
            region.write(slot + shape::last_record::<BufferRef>(self.control), place.as_bytes());
        }
        region.barrier(Barrier::Release);
        region.store(slot, stamp(self.count));
        self.count = self.count.wrapping_add(1);
        Next::Control
    }

    pub fn report(&self, region: &impl Memory, report: &Report) {
        const _: () = assert!(offset_of!(Report, consumed) == 0);
        let words: [u32; size_of::<Report>() / 4] = zerocopy::transmute!(*report);
        for (index, word) in words.into_iter().enumerate().skip(1) {
            region.store(self.shape.report + 4 * index, word);
        }
        self.set_consumed(region, report.consumed);
    }

    pub fn set_consumed(&self, region: &impl Memory, count: u32) {
        region.barrier(Barrier::Release);
        region.store(self.shape.report, count);
    }

    pub fn is_within_frame(&self) -> bool {
        !matches!(self.next, Next::Control)
    }

    pub fn close(&self, region: &impl Memory) {
        region.barrier(Barrier::Release);
        region.store(offset_of!(Header, closed), CLOSED_SESSION);
    }

    /// How many frames like its latest the far side can send before it needs a report.
    pub fn depth(&self) -> u32 {
        let pooled = shape::has_buffer(self.control);
        self.shape.ring.slot_count.min(if pooled { self.buffer_count } else { u32::MAX })
    }

    /// Whether the stream has stopped after a part of a long message, and all of it is `consumed`.
    /// The far side then waits for credit, for room, or to hear that the message was taken.
    pub fn awaits_report(&self, consumed: u32) -> bool {
        matches!(self.control as u8, KIND_START | KIND_MORE)
            && consumed == self.count
            && !self.is_within_frame()
    }
}
