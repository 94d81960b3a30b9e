//! The only code that touches shared bytes.
//!
//! Nothing here hands out a reference into a region: the peer may change any byte at any time, so
//! the layers above work on copies.

#![allow(unsafe_code)]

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
pub use coherent::copy;
pub(crate) use coherent::{prefetch, prefetch_all};
pub use device::Device;
pub use views::{Bytes, Packer};

/// The buffer through which a raw copy goes, for memory that has no routine of its own.
const BOUNCE: usize = 64;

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
        // SAFETY: it is borrowed exclusively.
        unsafe { words::read(self, at, to) }
    }

    /// Copies in at a multiple of 4, and may clear the rest of the last word. By default it goes
    /// through [`store`](Self::store).
    fn write(&self, at: usize, from: &[u8]) {
        // SAFETY: it is borrowed.
        unsafe { words::write(self, at, from) }
    }

    /// [`read`](Self::read), to bytes that a peer or another thread may be using too, or that are
    /// not initialised. Within the region it must write all of them: they may become a slice.
    ///
    /// # Safety
    /// `to` is writable, and apart from the bytes that are read.
    #[doc(hidden)]
    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        let mut bounce = [0; BOUNCE];
        for done in (0..to.len()).step_by(BOUNCE) {
            let piece = bounce.get_mut(..BOUNCE.min(to.len() - done)).unwrap_or_default();
            self.read(at + done, piece);
            // SAFETY: the piece ends within `to`, for which the caller vouches.
            unsafe { copy(piece.as_ptr(), to.cast::<u8>().add(done), piece.len()) }
        }
    }

    /// [`write`](Self::write), from bytes that a peer or another thread may be changing.
    ///
    /// # Safety
    /// `from` is readable, and apart from the bytes that are written.
    #[doc(hidden)]
    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        let mut bounce = [0; BOUNCE];
        for done in (0..from.len()).step_by(BOUNCE) {
            let piece = bounce.get_mut(..BOUNCE.min(from.len() - done)).unwrap_or_default();
            // SAFETY: the piece ends within `from`, for which the caller vouches.
            unsafe { copy(from.cast::<u8>().add(done), piece.as_mut_ptr(), piece.len()) }
            self.write(at + done, piece);
        }
    }

    /// Hints that the cache line at `at` will soon be read, or else written.
    #[inline]
    fn prefetch(&self, at: usize, write: bool) {
        let _ = (at, write);
    }

    /// The same bytes, if a [`Coherent`] would treat them exactly so, barriers included, and they
    /// stay where they are for as long as this value lives. Slots are then reached by their address.
    #[inline]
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
#[inline]
pub(crate) const fn fits(at: usize, len: usize, size: usize) -> bool {
    // The first folds into the checks around it, and the second is shorter.
    if usize::BITS == 64 {
        matches!(at.checked_add(len), Some(end) if end <= size)
    } else {
        len <= size && at <= size - len
    }
}
