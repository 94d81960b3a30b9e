//! A link as an inspector sees it, from nothing but its regions. Looking changes nothing.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::error::LinkError;
use super::frame::{Extent, Incoming};
use super::header;
use crate::fifo;
use crate::layout::{Flags, Header, KIND_WANT, Report};
use crate::memory::Memory;

/// The control records of one region, and the frames in it that its reader has not handed back.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[non_exhaustive]
pub struct Survey {
    /// The region's header.
    pub header: Header,
    /// What its writer says about the other direction.
    pub report: Report,
    /// The slots in use. A reader hands them back in batches, so it may have read up to a quarter.
    pub slots: u32,
    /// The pool buffers that those slots name.
    pub buffers: u32,
    /// The credit that one of those slots asks for, or 0.
    pub wanted: u32,
}

impl Survey {
    /// Reads a region's records. Without its reader's, no slot counts as being in use.
    pub fn of(region: &impl Memory) -> Result<Self, LinkError> {
        let (layout, _) = header::read(region)?;
        let mut survey = Self::new_zeroed();
        region.read(0, survey.header.as_mut_bytes());
        region.read(layout.report as usize, survey.report.as_mut_bytes());
        Ok(survey)
    }

    /// Counts the frames in `region`, which this is of, that its `reader` has not handed back.
    pub fn count_frames(&mut self, region: &impl Memory, reader: &Self) {
        let Ok((layout, ring)) = header::check(&self.header, self.header.size) else { return };
        (self.slots, self.buffers, self.wanted) = (0, 0, 0);
        // The last payload's buffer, and the last that was shared. Loans may come between its payloads.
        let (mut last, mut shared) = (None, None);
        for count in (0..ring.slot_count).map(|ahead| reader.report.consumed.wrapping_add(ahead)) {
            let slot = ring.slot(count);
            if region.load(slot) != fifo::stamp(count) {
                break;
            }
            self.slots += 1;
            if let Ok(frame @ Incoming { head, .. }) =
                Incoming::parse((region, &layout), slot, ring.slot_size as usize)
            {
                if head.flags.contains(Flags::BUFFER) {
                    // Several payloads may share a buffer, and a long one takes several.
                    let (Extent { at, len }, size) =
                        (frame.payload(), self.header.geometry.buffer_size.max(1));
                    let start = at as u32 - layout.pool;
                    let [first, end] =
                        [0, (len as u32).saturating_sub(1)].map(|it| (start + it) / size);
                    let is_counted = [last, shared].contains(&Some(first));
                    let taken = end - first + u32::from(!is_counted);
                    self.buffers = self.buffers.saturating_add(taken);
                    (last, shared) = (Some(end), if is_counted { Some(first) } else { shared });
                }
                if head.kind == KIND_WANT {
                    self.wanted = head.tag.min(u32::MAX.into()) as u32;
                }
            }
        }
    }
}
