//! A mirror with more slots than its region, so that small firmware can keep a carrier busy.
//!
//! On a reliable carrier nothing is sent again, and a frame need not stay in its region once it is in
//! packets. It only needs a place at the far side. So the mirror gets as many slots as it has room for,
//! each with a buffer, and the near side hears that a frame is consumed as soon as it has left, as long
//! as all that it could then publish would have a place.
//!
//! Only a plain link is served so. It reads more into that report in one case, which is plain to see:
//! after the last frame of a long message. An endpoint may do so after any frame, for a flush.

use super::packet::reached;
use super::shape::Shape;
use crate::layout::{BufferRef, CAP_MATCHING, COUNT_START, Geometry, Header, PAGE_SIZE};

/// The most that the slots and buffers of a mirror take.
const MOST: u32 = 512 << 10;

/// The geometry in which a side with so much `room` spools the region with this checked header, if it
/// does. Both sides work it out alike.
pub(super) fn geometry(header: &Header, room: u32) -> Option<Geometry> {
    let own = header.geometry;
    let buffer_size = own.buffer_size.checked_next_multiple_of(8)?;
    let room = room.checked_sub(2 * PAGE_SIZE)?.min(MOST);
    let count = 1 << room.checked_div(own.slot_size.checked_add(buffer_size)?)?.checked_ilog2()?;
    let deep = Geometry { line: 8, slot_count: count, buffer_size, buffer_count: count, ..own };
    (header.capabilities & CAP_MATCHING == 0 && count > own.slot_count).then_some(deep)
}

/// Where the bytes go that the frame with this count has at `named`, in buffers of this size.
pub(super) fn place(shape: &Shape, buffer_size: u32, count: u32, named: BufferRef) -> BufferRef {
    let start = shape.pool + (count & (shape.ring.slot_count - 1)) * buffer_size;
    BufferRef { offset: start + named.offset % 4, ..named }
}

/// The sender's counts.
pub(super) struct Spool {
    /// How many more slots the mirror has than the region.
    extra: u32,
    /// What the far side has reported.
    pub consumed: u32,
    /// That of the first frame which the near side has to keep.
    pub kept: u32,
}

impl Spool {
    pub fn new(own: Geometry, mirror: Geometry) -> Self {
        Self { extra: mirror.slot_count - own.slot_count, consumed: COUNT_START, kept: COUNT_START }
    }

    /// What the near side is told is consumed.
    pub fn shown(&self) -> u32 {
        let most = self.consumed.wrapping_add(self.extra);
        match reached(self.consumed, self.kept) {
            true => self.consumed,
            false if reached(most, self.kept) => self.kept,
            false => most,
        }
    }
}
