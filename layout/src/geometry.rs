//! Where the parts of a region lie.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{Capabilities, Header, MAGIC, Report, VERSION};

/// The smallest slot: every frame without a payload fits it.
pub const MIN_SLOT_SIZE: u32 = 64;
/// The largest slot.
pub const MAX_SLOT_SIZE: u32 = 65536;
/// The most slots in a region.
pub const MAX_SLOT_COUNT: u32 = 16384;
/// The largest cache line.
pub const MAX_LINE: u32 = 4096;
/// Buffers whose size is a multiple of this start at a multiple of it.
pub const PAGE_SIZE: u32 = 4096;
/// The largest region.
pub const MAX_REGION_SIZE: u32 = 0x4000_0000;

/// The sizes of a region's parts. Each side chooses those of its own region.
///
/// ```
/// use transom_layout::Geometry;
///
/// const SMALL: Geometry =
///     Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
/// const _: () = assert!(SMALL.check().is_ok());
/// assert_eq!(SMALL.region_size(), 480);
/// ```
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[doc(alias("ring buffer"))]
pub struct Geometry {
    /// The larger cache line of the two sides: a power of two from 8 to `MAX_LINE`.
    pub line: u32,
    /// Bytes in a slot: a multiple of `line` from `MIN_SLOT_SIZE` to `MAX_SLOT_SIZE`.
    pub slot_size: u32,
    /// The number of slots: a power of two up to `MAX_SLOT_COUNT`.
    pub slot_count: u32,
    /// Bytes in a pool buffer: a multiple of `line`, and 0 only if there are no buffers.
    pub buffer_size: u32,
    /// The number of pool buffers. With none, every payload travels in slots.
    pub buffer_count: u32,
}

/// The part of a [`Geometry`] that breaks its rule, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum GeometryError {
    /// See [`Geometry::line`].
    Line(u32),
    /// See [`Geometry::slot_size`].
    SlotSize(u32),
    /// See [`Geometry::slot_count`].
    SlotCount(u32),
    /// See [`Geometry::buffer_size`].
    BufferSize(u32),
    /// The region would be larger than [`MAX_REGION_SIZE`].
    TooLarge,
}

/// `to` is a power of two.
const fn align(value: u32, to: u32) -> u32 {
    value.wrapping_add(to.wrapping_sub(1)) & to.wrapping_neg()
}

/// The offsets and sizes mean something only for a geometry that passes [`check`](Self::check).
impl Geometry {
    /// Holds each field to its rule.
    #[inline(always)]
    pub const fn check(&self) -> Result<(), GeometryError> {
        let Self { line, slot_size, slot_count, buffer_size, buffer_count } = *self;
        if !line.is_power_of_two() || line < 8 || line > MAX_LINE {
            return Err(GeometryError::Line(line));
        }
        if slot_size < MIN_SLOT_SIZE || slot_size > MAX_SLOT_SIZE || slot_size & (line - 1) != 0 {
            return Err(GeometryError::SlotSize(slot_size));
        }
        if !slot_count.is_power_of_two() || slot_count > MAX_SLOT_COUNT {
            return Err(GeometryError::SlotCount(slot_count));
        }
        if buffer_size & (line - 1) != 0 || (buffer_size == 0 && buffer_count != 0) {
            return Err(GeometryError::BufferSize(buffer_size));
        }
        let pool = buffer_size as u64 * buffer_count as u64;
        if pool + self.pool_offset() as u64 > MAX_REGION_SIZE as u64 {
            return Err(GeometryError::TooLarge);
        }
        Ok(())
    }

    /// Where the [`Report`] lies.
    #[inline(always)]
    pub const fn report_offset(&self) -> u32 {
        align(size_of::<Header>() as u32, self.line)
    }

    /// Where the first slot lies.
    #[inline(always)]
    pub const fn slots_offset(&self) -> u32 {
        align(self.report_offset().wrapping_add(size_of::<Report>() as u32), self.line)
    }

    /// Where the first buffer lies.
    #[inline(always)]
    pub const fn pool_offset(&self) -> u32 {
        let end = self.slots_offset().wrapping_add(self.slot_size.wrapping_mul(self.slot_count));
        let paged = self.buffer_count != 0 && self.buffer_size.is_multiple_of(PAGE_SIZE);
        if paged { align(end, PAGE_SIZE) } else { end }
    }

    /// The size of the whole region, a multiple of `line`.
    #[inline(always)]
    pub const fn region_size(&self) -> u32 {
        self.pool_offset().wrapping_add(self.buffer_size.wrapping_mul(self.buffer_count))
    }

    /// The header of a region of this geometry, with the words that change left 0.
    pub const fn header(&self, capabilities: Capabilities) -> Header {
        Header {
            hello: 0,
            magic: MAGIC,
            version: VERSION,
            capabilities: capabilities.bits(),
            geometry: *self,
            report_offset: self.report_offset(),
            slots_offset: self.slots_offset(),
            pool_offset: self.pool_offset(),
            size: self.region_size(),
            closed: 0,
            wake: 0,
            room: 0,
        }
    }
}

impl fmt::Display for GeometryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(n) => write!(f, "line size {n} is not a power of two from 8 to {MAX_LINE}"),
            Self::SlotSize(n) => write!(
                f,
                "slot size {n} is not a multiple of the line size \
                 from {MIN_SLOT_SIZE} to {MAX_SLOT_SIZE}"
            ),
            Self::SlotCount(n) => {
                write!(f, "slot count {n} is not a power of two up to {MAX_SLOT_COUNT}")
            }
            Self::BufferSize(n) => {
                write!(f, "buffer size {n} is not a positive multiple of the line size")
            }
            Self::TooLarge => write!(f, "the region is larger than {MAX_REGION_SIZE} bytes"),
        }
    }
}

impl core::error::Error for GeometryError {}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: Geometry =
        Geometry { line: 128, slot_size: 128, slot_count: 64, buffer_size: 8192, buffer_count: 4 };

    #[test]
    fn parts_start_on_lines_and_large_buffers_on_pages() {
        assert_eq!(GOOD.check(), Ok(()));
        assert_eq!((GOOD.report_offset(), GOOD.slots_offset()), (128, 256));
        assert_eq!((GOOD.pool_offset(), GOOD.region_size()), (12288, 45056));
        assert_eq!(Geometry { buffer_count: 0, ..GOOD }.region_size(), 8448);
    }

    #[test]
    fn each_broken_rule_is_named() {
        use GeometryError::*;
        for (geometry, error) in [
            (Geometry { line: 0, ..GOOD }, Line(0)),
            (Geometry { line: 48, ..GOOD }, Line(48)),
            (Geometry { slot_size: 192, ..GOOD }, SlotSize(192)),
            (Geometry { line: 32, slot_size: 32, ..GOOD }, SlotSize(32)),
            (Geometry { slot_count: 0, ..GOOD }, SlotCount(0)),
            (Geometry { slot_count: 1 << 31, ..GOOD }, SlotCount(1 << 31)),
            (Geometry { buffer_size: 0, ..GOOD }, BufferSize(0)),
            (Geometry { buffer_size: 100, ..GOOD }, BufferSize(100)),
            (Geometry { buffer_count: u32::MAX, ..GOOD }, TooLarge),
        ] {
            assert_eq!(geometry.check(), Err(error));
        }
    }
}
