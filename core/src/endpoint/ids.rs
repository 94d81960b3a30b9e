//! The names of peers, operations and views.
//!
//! For bindings to other languages, any number makes an id. One that the endpoint never gave out is
//! refused like a stale one.

use core::cmp::Ordering;
use core::fmt;

/// Names an entry of a table until it is removed, and never its successor.
// One number, which compares in one instruction, but with the alignment of its halves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub struct EntryId(u64);

impl EntryId {
    #[inline]
    pub const fn new(index: u32, generation: u32) -> Self {
        Self((generation as u64) << 32 | index as u64)
    }

    #[inline]
    pub const fn index(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub const fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

impl Ord for EntryId {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.index(), self.generation()).cmp(&(other.index(), other.generation()))
    }
}

impl PartialOrd for EntryId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntryId")
            .field("index", &self.index())
            .field("generation", &self.generation())
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for EntryId {
    fn format(&self, f: defmt::Formatter) {
        defmt::write!(
            f,
            "EntryId {{ index: {}, generation: {} }}",
            self.index(),
            self.generation()
        );
    }
}

/// Names a peer for one session. The id of a peer that has gone never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PeerId(pub(super) EntryId);

impl PeerId {
    /// A small number that no other present peer has, for use as an index.
    #[inline]
    pub const fn index(self) -> usize {
        self.0.index() as usize
    }

    /// The id as a number, whose low 32 bits are its [`index`](Self::index).
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The id that gave this number.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(EntryId::from_bits(bits))
    }
}

/// Names an operation until its completion has been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OpId(pub(super) EntryId);

impl OpId {
    /// A small number that no other present operation has, for use as an index.
    #[inline]
    pub const fn index(self) -> usize {
        self.0.index() as usize
    }

    /// The id as a number, whose low 32 bits are its [`index`](Self::index).
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The id that gave this number.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(EntryId::from_bits(bits))
    }
}

/// A message that is being read in place. Its send completes when it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct View {
    pub(super) op: EntryId,
    pub(super) peer: PeerId,
}

impl View {
    /// The sender.
    #[inline]
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    /// What names the view beside its [`peer`](Self::peer).
    #[inline]
    #[doc(hidden)]
    pub fn to_bits(self) -> u64 {
        self.op.to_bits()
    }

    /// The view that gave this peer and number.
    #[inline]
    #[doc(hidden)]
    pub fn from_bits(peer: PeerId, bits: u64) -> Self {
        Self { op: EntryId::from_bits(bits), peer }
    }
}
