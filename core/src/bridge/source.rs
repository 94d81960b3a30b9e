//! Reading the near side's region as a stream.
//!
//! A slot and its buffer stay as they are until the far side has consumed them, and it says so only
//! in packets that also acknowledge them. So the region is the retransmit store, and to send bytes
//! again is to move a [`Cursor`] back. A region that is [spooled](super::spool) keeps nothing.

use core::mem::offset_of;

use zerocopy::{FromZeros, IntoBytes};

use super::shape::{self, CONTROL, HEADER, Shape};
use super::spool::{self, Spool};
use crate::fifo::stamp;
use crate::layout::{
    BufferRef, COUNT_START, Header, KIND_MORE, KIND_START, Report, SEQUENCE_START, Start,
};
use crate::link::{Extent, LinkError, Violation};
use crate::memory::{Barrier, Memory};

/// A place in the stream.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub position: u32,
    /// The count of its frame, or `None` before the header.
    count: Option<u32>,
    /// How many bytes of that frame lie before it.
    within: usize,
    /// How many bytes of a long message come after the frame before it, if that is part of one. Of
    /// 4 GiB or more, too few.
    to_come: Option<u32>,
}

impl Cursor {
    pub const START: Self =
        Self { position: SEQUENCE_START, count: None, within: 0, to_come: None };

    pub fn is_past_header(&self) -> bool {
        self.count.is_some()
    }

    pub fn is_within_message(&self) -> bool {
        self.to_come.is_some_and(|left| left != 0)
    }

    /// The count of the first frame that lies ahead, or whose sender waits to hear that it was taken.
    pub fn first_needed(&self) -> u32 {
        self.count.map_or(COUNT_START, |count| count.wrapping_sub((self.to_come == Some(0)).into()))
    }

    fn advance(&mut self, len: usize, pieces: &Pieces) {
        self.position = self.position.wrapping_add(len as u32);
        self.within += len;
        if self.within >= pieces.len() {
            self.count = Some(self.count.map_or(COUNT_START, |count| count.wrapping_add(1)));
            (self.within, self.to_come) = (0, pieces.to_come);
        }
    }
}

/// The pieces of one frame, in the order of the stream.
struct Pieces {
    extents: [Extent; 4],
    /// That of a cursor just after it.
    to_come: Option<u32>,
}

impl Pieces {
    fn len(&self) -> usize {
        self.extents.iter().map(|piece| piece.len).sum()
    }
}

pub(super) struct Source {
    shape: Shape,
    pub spool: Option<Spool>,
}

impl Source {
    /// `room` is the far side's, if the carrier allows a spool.
    pub fn open(region: &impl Memory, room: Option<u32>) -> Result<Self, LinkError> {
        let mut header = Header::new_zeroed();
        region.read(0, header.as_mut_bytes());
        let shape = Shape::new(&header, region.size())?;
        let spool = room
            .and_then(|room| Some(Spool::new(header.geometry, spool::geometry(&header, room)?)));
        Ok(Self { shape, spool })
    }

    /// `None` if what is at `cursor` has not been published.
    fn pieces(&self, region: &impl Memory, cursor: &Cursor) -> Result<Option<Pieces>, LinkError> {
        const NONE: Extent = Extent { at: 0, len: 0 };
        let Some(count) = cursor.count else {
            let extents = [Extent { at: 0, len: HEADER }, NONE, NONE, NONE];
            return Ok(Some(Pieces { extents, to_come: None }));
        };
        let slot = self.shape.ring.slot(count);
        if region.load(slot) != stamp(count) {
            return Ok(None);
        }
        region.barrier(Barrier::Acquire);
        let control = region.load(slot + CONTROL);
        let (first, body) =
            (Extent { at: slot + CONTROL, len: 4 }, self.shape.body(count, control)?);
        let (extents, payload) = if shape::has_buffer(control) {
            let at = slot + shape::last_record::<BufferRef>(control);
            let mut named = BufferRef::new_zeroed();
            region.read(at, named.as_mut_bytes());
            let name = Extent { at, len: size_of::<BufferRef>() };
            ([first, name, body, self.shape.buffer(named)?], named.size)
        } else {
            ([first, NONE, body, NONE], control >> 16)
        };
        let to_come = match control as u8 {
            // A size that is no whole number of words is left to the far side's link.
            KIND_START => Some(region.load((slot + shape::last_record::<Start>(control)) & !3)),
            KIND_MORE => Some(cursor.to_come.unwrap_or(0).saturating_sub(payload)),
            _ => None,
        };
        Ok(Some(Pieces { extents, to_come }))
    }

    /// Fills as much of `out`, a whole number of words, as there is. Returns how much that was.
    pub fn read(
        &self,
        region: &impl Memory,
        cursor: &mut Cursor,
        mut out: &mut [u8],
    ) -> Result<usize, LinkError> {
        let room = out.len();
        while !out.is_empty()
            && let Some(pieces) = self.pieces(region, cursor)?
        {
            let (mut skip, before) = (cursor.within, out.len());
            for Extent { at, len } in pieces.extents {
                let wanted = len.saturating_sub(skip).min(out.len());
                if let Some(part) = out.split_off_mut(..wanted).filter(|_| wanted != 0) {
                    region.read(at + skip, part);
                }
                skip = skip.saturating_sub(len);
            }
            if out.len() == before {
                return Err(changed(cursor));
            }
            cursor.advance(before - out.len(), &pieces);
        }
        Ok(room - out.len())
    }

    /// Moves `cursor` on to a position that has been read before.
    pub fn seek(
        &self,
        region: &impl Memory,
        cursor: &mut Cursor,
        to: u32,
    ) -> Result<(), LinkError> {
        while cursor.position != to {
            let pieces = self.pieces(region, cursor)?.filter(|it| it.len() > cursor.within);
            let pieces = pieces.ok_or(changed(cursor))?;
            let left = pieces.len() - cursor.within;
            cursor.advance(left.min(to.wrapping_sub(cursor.position) as usize), &pieces);
        }
        Ok(())
    }

    pub fn is_closed(region: &impl Memory) -> bool {
        region.load(offset_of!(Header, closed)) != 0
    }

    /// Whether the region is closed, and has no frame from `cursor` on.
    pub fn ends_at(&self, region: &impl Memory, cursor: &Cursor) -> bool {
        Self::is_closed(region) && {
            region.barrier(Barrier::Acquire);
            self.stops_at(region, cursor)
        }
    }

    /// Whether the region has no frame from `cursor` on, so far.
    pub fn stops_at(&self, region: &impl Memory, cursor: &Cursor) -> bool {
        matches!(self.pieces(region, cursor), Ok(None))
    }

    pub fn report(&self, region: &impl Memory) -> Report {
        let consumed = region.load(self.shape.report + offset_of!(Report, consumed));
        region.barrier(Barrier::Acquire);
        let mut words = [0; size_of::<Report>() / 4];
        for (index, word) in words.iter_mut().enumerate() {
            *word = region.load(self.shape.report + 4 * index);
        }
        Report { consumed, ..zerocopy::transmute!(words) }
    }
}

/// The error for a slot that was rewritten before it had been acknowledged.
fn changed(cursor: &Cursor) -> LinkError {
    LinkError::Protocol(Violation::Consumed, cursor.count.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Geometry, MAGIC, VERSION};

    /// A region that faults as a Cortex-M0 does.
    struct Strict([u32; 64]);

    impl Memory for Strict {
        fn size(&self) -> usize {
            size_of::<Self>()
        }

        fn load(&self, at: usize) -> u32 {
            assert!(at.is_multiple_of(4), "a load at {at}");
            self.0[at / 4]
        }

        fn store(&self, _: usize, _: u32) {
            unreachable!("a source only reads");
        }

        fn barrier(&self, _: Barrier) {}
    }

    #[test]
    fn a_start_of_any_size_is_read_by_aligned_words() {
        const SLOT: usize = 128;
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            size: 256,
            report_offset: 64,
            slots_offset: SLOT as u32,
            pool_offset: 256,
            geometry: Geometry { slot_size: 64, slot_count: 1, ..Geometry::new_zeroed() },
            ..Header::new_zeroed()
        };
        for size in 0..=16 {
            let mut region = Strict([0; 64]);
            region.0.as_mut_bytes()[..HEADER].copy_from_slice(header.as_bytes());
            region.0[SLOT / 4] = stamp(COUNT_START);
            region.0[(SLOT + CONTROL) / 4] = u32::from(KIND_START) | size << 16;
            let (source, mut cursor) = (Source::open(&region, None).unwrap(), Cursor::START);
            let frame = 12 + size.next_multiple_of(4) as usize;
            assert_eq!(source.read(&region, &mut cursor, &mut [0; 256]), Ok(HEADER + frame));
        }
    }
}
