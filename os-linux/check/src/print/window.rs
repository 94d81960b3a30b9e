//! Where the parts of one link lie in a window.

use std::fmt;

use transom_layout::{Geometry, GeometryError, Header, Report};

/// The smallest window for one link: two regions of one geometry, one in each half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub(super) geometry: Geometry,
    pub(super) origin: Option<u64>,
}

/// Why there can be no such window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowError {
    /// The geometry breaks a rule.
    Geometry(GeometryError),
    /// This origin is not a multiple of this line size.
    Misaligned(u64, u32),
    /// At this origin, the window runs past the end of the address space.
    Wraps(u64),
}

pub(super) struct Part {
    pub region: &'static str,
    pub name: &'static str,
    /// From the start of the window.
    pub offset: u64,
    pub size: u32,
}

impl Window {
    /// A window for this geometry. `origin` is its address, if that is known.
    pub fn new(geometry: Geometry, origin: Option<u64>) -> Result<Self, WindowError> {
        geometry.check().map_err(WindowError::Geometry)?;
        let (window, start) = (Self { geometry, origin }, origin.unwrap_or(0));
        if !start.is_multiple_of(geometry.line.into()) {
            return Err(WindowError::Misaligned(start, geometry.line));
        }
        start.checked_add(window.size().into()).ok_or(WindowError::Wraps(start))?;
        Ok(window)
    }

    /// Its size in bytes.
    pub fn size(&self) -> u32 {
        2 * self.geometry.region_size()
    }

    pub(super) fn geometry_fields(&self) -> [(&'static str, u32); 5] {
        let Geometry { line, slot_size, slot_count, buffer_size, buffer_count } = self.geometry;
        [
            ("line", line),
            ("slot_size", slot_size),
            ("slot_count", slot_count),
            ("buffer_size", buffer_size),
            ("buffer_count", buffer_count),
        ]
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Part> {
        let geometry = self.geometry;
        let parts = [
            ("header", 0, size_of::<Header>() as u32),
            ("report", geometry.report_offset(), size_of::<Report>() as u32),
            ("slots", geometry.slots_offset(), geometry.slot_size * geometry.slot_count),
            ("pool", geometry.pool_offset(), geometry.buffer_size * geometry.buffer_count),
        ];
        [("first", 0), ("second", geometry.region_size())].into_iter().flat_map(
            move |(region, at)| {
                parts.map(|(name, offset, size)| Part {
                    region,
                    name,
                    offset: (at + offset).into(),
                    size,
                })
            },
        )
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Geometry { line, slot_size, slot_count, buffer_size, buffer_count } = self.geometry;
        write!(
            f,
            "Each region has {slot_count} x {slot_size} bytes of slots \
             and {buffer_count} x {buffer_size} bytes of buffers, on lines of {line} bytes."
        )
    }
}

impl fmt::Display for WindowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Geometry(error) => error.fmt(f),
            Self::Misaligned(origin, line) => {
                write!(f, "origin {origin:#x} is not a multiple of the line size {line}")
            }
            Self::Wraps(origin) => {
                write!(f, "a window at {origin:#x} runs past the end of the address space")
            }
        }
    }
}

impl std::error::Error for WindowError {}
