//! What a link asks of its copy engine.

use transom_core::layout::SegmentRef;
use transom_core::transfer::CopyEngine;

/// Memory that both cores can reach, each at an address of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Aperture {
    /// Where it starts for this core.
    pub local: usize,
    /// Where it starts in offers: any number that both sides use, such as its bus address.
    pub shared: u64,
    /// Its length in bytes.
    pub size: usize,
}

impl Aperture {
    /// How far in `len` bytes start that lie `offset` from the start, if all are inside.
    pub(super) fn holds(&self, offset: Option<u64>, len: usize) -> Option<usize> {
        let offset = usize::try_from(offset?).ok()?;
        (len <= self.size.checked_sub(offset)?).then_some(offset)
    }
}

/// A link's copy engine, with what the link needs to know of it. [`Copier`](super::Copier) is the usual one.
///
/// # Safety
/// What [`segment`](Self::segment) gives stays mapped, as the window's kind of memory, and no Rust
/// reference points into it.
pub unsafe trait Engine: CopyEngine {
    /// Whether it takes any job.
    const COPIES: bool = true;

    /// Learns the addresses of the two regions, before any job.
    fn set_regions(&mut self, own: usize, peer: usize) {
        let _ = (own, peer);
    }

    /// Whether it can pull from any memory of the peer's.
    fn pulls(&self) -> bool {
        false
    }

    /// Makes these bytes visible to the peer and returns their address, if the peer can pull them.
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        let _ = bytes;
        None
    }

    /// As `expose`, as a place in a segment that the peer may have.
    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef> {
        let _ = bytes;
        None
    }

    /// The peer's segment with this name, if this side may read it, and write it if `write`.
    fn segment(&self, name: u64, write: bool) -> Option<Aperture> {
        let _ = (name, write);
        None
    }
}

/// No engine, and none of the code for one: the CPU copies everything through the pool.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NoEngine;

// SAFETY: it starts no copy.
unsafe impl CopyEngine for NoEngine {}

// SAFETY: it has no segment.
unsafe impl Engine for NoEngine {
    const COPIES: bool = false;
}
