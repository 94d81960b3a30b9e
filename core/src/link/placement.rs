//! Where the two regions of a fixed window lie, and the check that they can.

use core::fmt;

use crate::layout::{Geometry, GeometryError, Header};

/// A range of addresses, or of offsets in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Area {
    /// Its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
}

/// The half of a single window that a side writes. Linux takes the first unless told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Half {
    /// The half at the lower addresses.
    First,
    /// The half at the higher addresses.
    Second,
}

/// The memory for each region of a link, in one address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[doc(alias("carveout"))]
pub struct Placement {
    /// What this side writes.
    pub own: Area,
    /// What the peer writes.
    pub peer: Area,
}

/// Why a link cannot lie where it was placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PlacementError {
    /// This side's geometry breaks a rule.
    Geometry(GeometryError),
    /// An area cannot hold its region.
    TooSmall {
        /// The area.
        area: Area,
        /// The size of this side's region, or of the header of the peer's.
        needed: u32,
    },
    /// An area shares a cache line with its neighbour.
    Misaligned {
        /// The area.
        area: Area,
        /// The line size, of which its start and size must be multiples.
        line: u32,
    },
    /// The two areas share bytes.
    Overlap(Placement),
}

impl Area {
    #[inline(always)]
    const fn check(self, needed: u32, line: u32) -> Result<(), PlacementError> {
        if self.size < needed as u64 {
            return Err(PlacementError::TooSmall { area: self, needed });
        }
        if (self.start | self.size) as u32 & (line - 1) != 0 {
            return Err(PlacementError::Misaligned { area: self, line });
        }
        Ok(())
    }

    const fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

impl Placement {
    /// One window, of which each side writes a half.
    #[inline]
    pub const fn split(window: Area, own: Half) -> Self {
        let first = Area { start: window.start, size: window.size / 2 };
        let second = Area { start: first.start.wrapping_add(first.size), ..first };
        match own {
            Half::First => Self { own: first, peer: second },
            Half::Second => Self { own: second, peer: first },
        }
    }

    /// Checks that the areas suit this side's geometry, and lie apart.
    #[inline(always)]
    pub const fn check(&self, geometry: &Geometry) -> Result<(), PlacementError> {
        if self.own.contains(self.peer.start) || self.peer.contains(self.own.start) {
            return Err(PlacementError::Overlap(*self));
        }
        self.check_each(geometry)
    }

    /// [`check`](Self::check) for areas in two different files or devices, which cannot overlap.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn check_each(&self, geometry: &Geometry) -> Result<(), PlacementError> {
        if let Err(error) = geometry.check() {
            return Err(PlacementError::Geometry(error));
        }
        match self.own.check(geometry.region_size(), geometry.line) {
            Ok(()) => self.peer.check(size_of::<Header>() as u32, geometry.line),
            error => error,
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x}", self.size, self.start)
    }
}

impl fmt::Display for PlacementError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Geometry(error) => error.fmt(f),
            Self::TooSmall { area, needed } => {
                write!(f, "the window is too small: a region needs {needed} bytes, and has {area}")
            }
            Self::Misaligned { area, line } => {
                write!(f, "the window is misaligned: {area} are not whole lines of {line} bytes")
            }
            Self::Overlap(Placement { own, peer }) => {
                write!(f, "the windows overlap: this side writes {own}, and the peer {peer}")
            }
        }
    }
}

impl core::error::Error for PlacementError {}

#[cfg(test)]
mod tests {
    use super::*;

    const GEOMETRY: Geometry =
        Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };

    const fn area(start: u64, size: u64) -> Area {
        Area { start, size }
    }

    #[test]
    fn the_two_sides_of_one_window_agree() {
        let [first, second] =
            [Half::First, Half::Second].map(|half| Placement::split(area(0x1000, 1024), half));
        assert_eq!(first, Placement { own: area(0x1000, 512), peer: area(0x1200, 512) });
        assert_eq!(second, Placement { own: first.peer, peer: first.own });
        assert_eq!((first.check(&GEOMETRY), second.check(&GEOMETRY)), (Ok(()), Ok(())));
    }

    #[test]
    fn each_bad_placement_is_named_with_its_numbers() {
        use PlacementError::*;
        let good = area(0x1000, 512);
        let overlap = |own, peer| (own, peer, Overlap(Placement { own, peer }));
        for (own, peer, error) in [
            (area(0, 448), good, TooSmall { area: area(0, 448), needed: 480 }),
            (good, area(0, 32), TooSmall { area: area(0, 32), needed: 64 }),
            (area(16, 512), good, Misaligned { area: area(16, 512), line: 32 }),
            (good, area(0, 520), Misaligned { area: area(0, 520), line: 32 }),
            overlap(good, good),
            overlap(good, area(0x11E0, 512)),
            overlap(good, area(0, 0x2000)),
        ] {
            assert_eq!(Placement { own, peer }.check(&GEOMETRY), Err(error));
        }
        assert_eq!(Placement { own: good, peer: good }.check_each(&GEOMETRY), Ok(()));
    }
}
