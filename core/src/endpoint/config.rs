//! An endpoint's settings.

use super::matching::store::CELL;
#[cfg(doc)]
use crate::layout::MESSAGE_COST;

/// An endpoint's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Config {
    /// The size up to which a send completes without being matched.
    pub eager_limit: usize,
    /// The credit that each peer is sure of. A stored message ties up its length and
    /// [`MESSAGE_COST`], which is also the least share.
    pub share: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// An eager limit of 256 bytes, and a share of 1 KiB.
    pub const fn new() -> Self {
        Self { eager_limit: 256, share: 1024 }
    }

    /// Sets the field of this name.
    pub const fn eager_limit(self, eager_limit: usize) -> Self {
        Self { eager_limit, ..self }
    }

    /// Sets the field of this name.
    pub const fn share(self, share: u32) -> Self {
        Self { share, ..self }
    }

    /// How many entries the store needs for these peers and a common reserve of this much credit.
    pub const fn store_entries(&self, peers: usize, reserve: usize) -> usize {
        (self.share as usize).saturating_mul(peers).saturating_add(reserve).div_ceil(CELL)
    }
}

/// The store cannot give each peer its share, or the share is below [`MESSAGE_COST`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct StoreTooSmall {
    /// The credit that each peer must be sure of.
    pub needed: u32,
    /// The credit that there is for each.
    pub available: u32,
}

impl core::fmt::Display for StoreTooSmall {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let Self { needed, available } = self;
        write!(f, "each peer needs {needed} bytes of the store, but there are {available}")
    }
}

impl core::error::Error for StoreTooSmall {}
