//! The stream: a region as one run of words, which packets may cut anywhere.
//!
//! ```text
//!   Header | frame | frame | ...
//!
//!   frame:  kind, flags, size | BufferRef, if any | tag and body | the buffer's bytes, if any
//! ```
//!
//! This is all that a bridge needs to know about frames, so new kinds and flags pass through it.

use core::mem::offset_of;

use crate::fifo::Ring;
use crate::layout::{BufferRef, FLAG_BUFFER, Frame, Header};
use crate::link::{Extent, LinkError, Violation, header};
use crate::memory::fits;

pub(super) const HEADER: usize = size_of::<Header>();
/// The word that holds `kind`, `flags` and `size`.
pub(super) const CONTROL: usize = offset_of!(Frame, kind);
const TAG: usize = offset_of!(Frame, tag);

/// Where the parts of a region lie, by its checked header.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub ring: Ring,
    pub report: usize,
    pub pool: u32,
    size: u32,
}

pub(super) const fn has_buffer(control: u32) -> bool {
    (control >> 8) as u8 & FLAG_BUFFER != 0
}

/// Where the `T` that ends a body lies in its slot.
pub(super) const fn last_record<T>(control: u32) -> usize {
    size_of::<Frame>() - size_of::<T>() + (control >> 16) as usize
}

impl Shape {
    pub fn new(header: &Header, available: usize) -> Result<Self, LinkError> {
        let (layout, ring) = header::check(header, available.try_into().unwrap_or(u32::MAX))?;
        // A part that lay over the header could rewrite the capabilities of the mirror.
        match layout.report.min(layout.pool).min(ring.offset) {
            first if (first as usize) < HEADER => {
                Err(LinkError::Protocol(Violation::Offset, first))
            }
            _ => {
                let (report, size) = (layout.report as usize, layout.size & !3);
                Ok(Self { ring, report, pool: layout.pool, size })
            }
        }
    }

    /// The words that hold the tag and the body of the slot with this count.
    pub fn body(&self, count: u32, control: u32) -> Result<Extent, LinkError> {
        let size = control >> 16;
        let least = if has_buffer(control) { size_of::<BufferRef>() as u32 } else { 0 };
        let end = size_of::<Frame>() + size as usize;
        if size < least || end > self.ring.slot_size as usize {
            return Err(LinkError::Protocol(Violation::BodySize, size));
        }
        Ok(Extent { at: self.ring.slot(count) + TAG, len: end.next_multiple_of(4) - TAG })
    }

    /// The words that hold a buffer's bytes.
    pub fn buffer(&self, named: BufferRef) -> Result<Extent, LinkError> {
        let (at, len) = (named.offset as usize, named.size as usize);
        if named.offset < self.pool || !fits(at, len, self.size as usize) {
            return Err(LinkError::Protocol(Violation::Buffer, named.offset));
        }
        Ok(Extent { at: at & !3, len: (at + len).next_multiple_of(4) - (at & !3) })
    }
}
