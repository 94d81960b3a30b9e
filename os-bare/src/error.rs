//! Why a link or an endpoint cannot be made.

use core::fmt;

use crate::{Area, LinkError, PlacementError, StoreTooSmall};

/// Why a link or an endpoint cannot be made. No shared memory has been touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SetupError {
    /// The window does not suit the geometry.
    Placement(PlacementError),
    /// An area starts at address 0, or ends beyond this core's addresses.
    Unreachable(Area),
    /// The geometry's line is smaller than this core's cache line.
    Line {
        /// The geometry's line.
        geometry: u32,
        /// The cache's line.
        cache: u32,
    },
    /// The geometry has more buffers than `BUFFERS`.
    Link(LinkError),
    /// The endpoint's store is too small for its settings.
    Store(StoreTooSmall),
    /// Active messages need two buffers, and did not get them.
    Active {
        /// The size of one buffer.
        largest: usize,
        /// The bytes that were given for all.
        buffers: usize,
    },
    /// RMA needs a target's entry for each link, and got only this many.
    Targets(usize),
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placement(error) => error.fmt(f),
            Self::Unreachable(area) => write!(f, "this core cannot address {area}"),
            Self::Line { geometry, cache } => {
                write!(f, "the geometry has lines of {geometry} bytes, and the cache of {cache}")
            }
            Self::Link(error) => error.fmt(f),
            Self::Store(error) => error.fmt(f),
            Self::Active { largest, buffers } => {
                write!(
                    f,
                    "active messages need two buffers of {largest} bytes, and have {buffers} bytes"
                )
            }
            Self::Targets(count) => write!(f, "RMA needs a target for each link, and has {count}"),
        }
    }
}

impl core::error::Error for SetupError {}
