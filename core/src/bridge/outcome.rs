//! How a bridge's session has ended, and what it has cost.

use crate::layout::{RESET_FULL, RESET_UNKNOWN};
use crate::link::LinkError;

/// How a bridge's session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Outcome {
    /// The near side closed, and the far side's mirror has all that it sent.
    Flushed,
    /// The far side closed, and the mirror has all that it sent.
    Closed,
    /// The far side has no room for another peer.
    Full,
    /// The far side cannot use this side's terms or region.
    Refused,
    /// The far side was reset or lost, or a side broke the format.
    Failed(LinkError),
}

impl Outcome {
    pub(super) fn of_reset(reason: u16) -> Self {
        match reason {
            RESET_UNKNOWN => LinkError::Reset.into(),
            RESET_FULL => Self::Full,
            _ => Self::Refused,
        }
    }
}

impl From<LinkError> for Outcome {
    fn from(error: LinkError) -> Self {
        Self::Failed(error)
    }
}

/// What a bridge has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counts {
    /// Packets sent.
    pub packets: u64,
    /// Rewinds after a NAK.
    pub naks: u64,
    /// Rewinds after a timeout.
    pub timeouts: u64,
}
