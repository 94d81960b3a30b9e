//! Why a link cannot start or go on.

use core::fmt;

use crate::layout::{GeometryError, MAGIC, VERSION};

/// A fault of one link. It ends that link's session and touches no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[repr(u32)] // Whole words make the shortest code.
pub enum LinkError {
    /// This side's geometry breaks a rule.
    Geometry(GeometryError),
    /// A region needs more bytes than its memory has.
    TooSmall {
        /// The region's size.
        needed: u32,
        /// The memory's size.
        available: u32,
    },
    /// The pool has more buffers than there are entries to keep track of them.
    PoolEntries {
        /// The number of buffers.
        needed: u32,
        /// The number of entries.
        available: u32,
    },
    /// The peer's region has this in place of the magic number.
    Magic(u32),
    /// The peer's region has this format version.
    Version(u32),
    /// The peer began a new session.
    Reset,
    /// The peer's heartbeat stood still for too long.
    Silent,
    /// Nothing got through to the far side of a bridge for too long.
    Lost,
    /// The peer wrote this value where the format forbids it.
    Protocol(Violation, u32),
}

/// What was wrong with a value that the peer wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[repr(u32)]
pub enum Violation {
    /// The header's slot size.
    SlotSize,
    /// The header's slot count.
    SlotCount,
    /// An offset in the header is unaligned, or its part ends outside the region.
    Offset,
    /// The consumed count went backwards, or beyond what was sent.
    Consumed,
    /// A frame's kind is unknown, or out of turn.
    Kind,
    /// A frame has unknown flags.
    Flags,
    /// A frame's body is too long for its slot, or too short for its kind.
    BodySize,
    /// A buffer is not in the pool.
    Buffer,
    /// A length does not agree with its message.
    Length,
    /// The peer spent more credit than it had.
    Credit,
    /// A packet is too short, or a bridge's terms allow none that is long enough.
    Packet,
}

impl From<GeometryError> for LinkError {
    fn from(error: GeometryError) -> Self {
        Self::Geometry(error)
    }
}

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Geometry(error) => error.fmt(f),
            Self::TooSmall { needed, available } => {
                write!(f, "the region needs {needed} bytes, but its memory has {available}")
            }
            Self::PoolEntries { needed, available } => {
                write!(f, "the pool has {needed} buffers, but at most {available} are possible")
            }
            Self::Magic(found) => {
                write!(f, "the peer's region has the magic number {found:#x}, not {MAGIC:#x}")
            }
            Self::Version(found) => {
                write!(f, "the peer speaks format version {found}, and this side version {VERSION}")
            }
            Self::Reset => f.write_str("the peer was reset"),
            Self::Silent => f.write_str("the peer's heartbeat has stopped"),
            Self::Lost => f.write_str("the peer has stopped answering"),
            Self::Protocol(what, value) => write!(f, "the peer broke the format: {what} ({value})"),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SlotSize => "a bad slot size",
            Self::SlotCount => "a bad slot count",
            Self::Offset => "a bad offset in its header",
            Self::Consumed => "an impossible consumed count",
            Self::Kind => "a frame of an unknown or unexpected kind",
            Self::Flags => "unknown flags",
            Self::BodySize => "a frame of the wrong size",
            Self::Buffer => "a buffer outside its pool",
            Self::Length => "a length that does not fit its message",
            Self::Credit => "a message that costs more credit than it had",
            Self::Packet => "too short a packet",
        })
    }
}

impl core::error::Error for LinkError {}

/// The link has recorded its fault. Passing this up takes no code, where a [`LinkError`] would be copied.
#[derive(Clone, Copy, Debug)]
pub struct Faulted;
