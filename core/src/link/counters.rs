//! What a link has carried, for a platform that keeps count.

use core::fmt;
use core::ops::AddAssign;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How a payload moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[doc(alias("SAR", "segmentation"))]
pub enum Protocol {
    /// In the slot.
    Inline,
    /// In one frame that names a pool buffer.
    Inject,
    /// In a pipeline of pool buffers, for any part of it.
    Sar,
    /// Straight from the sender's buffer to the receiver's.
    PeerCopy,
    /// From a pool buffer that the sender filled in place.
    Loan,
    /// From memory that the sender shares.
    Segment,
    /// As a write, a read or an atomic that the target runs. The initiator counts as the sender.
    Rma,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: &[Self] = &[
        Self::Inline,
        Self::Inject,
        Self::Sar,
        Self::PeerCopy,
        Self::Loan,
        Self::Segment,
        Self::Rma,
    ];
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Inline => "inline",
            Self::Inject => "inject",
            Self::Sar => "SAR",
            Self::PeerCopy => "peer copy",
            Self::Loan => "loan",
            Self::Segment => "segment",
            Self::Rma => "RMA",
        })
    }
}

/// Some messages, and their payloads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Count {
    /// How many there were.
    pub messages: u64,
    /// The sum of their lengths.
    pub bytes: u64,
}

// A peer chooses the lengths, so the sums wrap.
impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.messages = self.messages.wrapping_add(other.messages);
        self.bytes = self.bytes.wrapping_add(other.bytes);
    }
}

/// What has gone one way, by protocol.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Traffic([Count; Protocol::ALL.len()]);

impl Traffic {
    /// What has gone by one protocol.
    pub fn by(&self, protocol: Protocol) -> Count {
        self.0.get(protocol as usize).copied().unwrap_or_default()
    }

    /// What has gone by any.
    pub fn total(&self) -> Count {
        let mut total = Count::default();
        self.0.iter().for_each(|&count| total += count);
        total
    }

    #[inline]
    pub(super) fn add(&mut self, protocol: Protocol, bytes: u64) {
        if let Some(count) = self.0.get_mut(protocol as usize) {
            count.messages = count.messages.wrapping_add(1);
            // Keeps the two additions from being vectorised, which takes six instructions.
            core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::Release);
            count.bytes = count.bytes.wrapping_add(bytes);
        }
    }
}

impl fmt::Debug for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = Protocol::ALL.iter().zip(&self.0).filter(|(_, count)| count.messages != 0);
        f.debug_map().entries(used).finish()
    }
}

/// What has gone each way. A message, active or not, counts once its last byte has left or come,
/// even if no receive has taken it yet. A request for RMA counts when it is posted, and when its
/// target reads it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// From this side.
    pub sent: Traffic,
    /// To this side.
    pub received: Traffic,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        let sums = self.sent.0.iter_mut().chain(&mut self.received.0);
        for (sum, count) in sums.zip(other.sent.0.into_iter().chain(other.received.0)) {
            *sum += count;
        }
    }
}
