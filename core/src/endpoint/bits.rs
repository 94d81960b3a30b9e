//! Ids as plain numbers, for bindings to other languages.
//!
//! Any number makes an id. One that the endpoint never gave out is refused like a stale one.

use super::slab::Key;
use super::{Claim, Filter, OpId, PeerId, View};

impl PeerId {
    /// The id as a number, whose low 32 bits are its [`index`](Self::index).
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The id that gave this number.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(Key::from_bits(bits))
    }
}

impl OpId {
    /// The id as a number, whose low 32 bits are its [`index`](Self::index).
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The id that gave this number.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(Key::from_bits(bits))
    }
}

#[doc(hidden)]
impl View {
    /// What names the view beside its [`peer`](Self::peer).
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.op.to_bits()
    }

    /// The view that gave this peer and number.
    #[inline]
    pub fn from_bits(peer: PeerId, bits: u64) -> Self {
        Self { op: Key::from_bits(bits), peer }
    }
}

#[doc(hidden)]
impl Claim {
    /// What names the claim beside its message's peer.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.key.to_bits()
    }
}

#[doc(hidden)]
impl Filter {
    /// The filter for the [`Claim`] that gave this peer and number.
    #[inline]
    pub fn from_claim_bits(peer: PeerId, bits: u64) -> Self {
        Self { claim: Some(Key::from_bits(bits)), ..Self::UNTAGGED.peer(peer) }
    }
}
