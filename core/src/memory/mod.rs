//! The only code that touches shared bytes.
//!
//! Nothing here hands out a reference into a region: the peer may change any byte at any time, so
//! the layers above work on copies.

mod barrier;
mod cached;
mod coherent;
mod device;
mod views;
mod words;

pub use barrier::Barrier;
pub use cached::{Cache, Cached};
pub use coherent::Coherent;
#[doc(hidden)]
pub use coherent::prefetch;
pub use device::Device;
pub use views::{Bytes, Packer};

/// One region, addressed by offsets.
///
/// An access beyond [`size`](Self::size) touches nothing, and such a `load` gives 0. The layers
/// above check a peer's offsets first, in order to report them; this is the net below.
pub trait Memory {
    /// The region's size in bytes.
    fn size(&self) -> usize;

    /// Reads the word at `at`, a multiple of 4, in one access.
    fn load(&self, at: usize) -> u32;

    /// Writes the word at `at`, a multiple of 4, in one access.
    fn store(&self, at: usize, word: u32);

    /// Orders this side's accesses as the peer sees them.
    fn barrier(&self, barrier: Barrier);

    /// Copies out from any offset. By default it goes through [`load`](Self::load).
    fn read(&self, at: usize, to: &mut [u8]) {
        words::read(self, at, to);
    }

    /// Copies in at a multiple of 4, and may clear the rest of the last word. By default it goes
    /// through [`store`](Self::store).
    fn write(&self, at: usize, from: &[u8]) {
        words::write(self, at, from);
    }

    /// Hints that the cache line at `at` will soon be read, or else written.
    #[inline(always)]
    fn prefetch(&self, at: usize, write: bool) {
        let _ = (at, write);
    }

    /// The same bytes, if a [`Coherent`] would treat them exactly so, barriers included. Short
    /// messages then take a path with fewer checks, whose code is otherwise left out.
    #[inline(always)]
    #[doc(hidden)]
    fn plain(&self) -> Option<Coherent<'_>> {
        None
    }

    /// The same bytes as ordinary coherent memory, if that is what they are. Zero copy needs that.
    fn coherent(&self) -> Option<Coherent<'_>> {
        None
    }
}

/// The two regions of a link, as one side sees them.
#[derive(Debug)]
pub struct Regions<M> {
    /// The region that this side writes, and never reads.
    pub own: M,
    /// The region that this side reads, and never writes.
    pub peer: M,
}

/// Whether `len` bytes at `at` lie within `size`.
#[inline(always)]
pub(crate) const fn fits(at: usize, len: usize, size: usize) -> bool {
    len <= size && at <= size - len
}
