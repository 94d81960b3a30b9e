//! The three kinds of memory that a window can be.
//!
//! | Kind | For | Accesses |
//! |---|---|---|
//! | [`Device`] | Device or strongly ordered memory, and any that is not cached | aligned words only |
//! | [`Coherent`] | normal memory that is not cached, or that the hardware keeps coherent | `memcpy` |
//! | [`Cached`] | normal memory in a cache that the peer does not see | `memcpy`, and the hooks of a [`Cache`] |

#![allow(unsafe_code)]

use core::ptr::NonNull;

use transom_core::memory::{self as region, Memory};

/// How this side maps a window. It is sealed: a DMA controller relies on a region's size.
pub trait Kind: Copy + Sealed {
    /// The accessor for one region.
    type Memory: Memory;
    /// This side's cache line, of which the geometry's must be a multiple.
    #[doc(hidden)]
    const LINE: usize = 4;

    /// The accessor for `size` bytes from `start`.
    ///
    /// # Safety
    /// They are aligned to [`LINE`](Self::LINE), stay mapped, and no Rust reference points to them.
    #[doc(hidden)]
    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Self::Memory;

    /// As `region`, for a region whose writer and reader both run on this core.
    ///
    /// # Safety
    /// As for [`region`](Self::region).
    #[doc(hidden)]
    #[inline]
    unsafe fn private_region(self, start: NonNull<u8>, size: usize) -> Self::Memory {
        // SAFETY: the caller makes the same promise.
        unsafe { self.region(start, size) }
    }
}

/// Outside this crate, only Transom's C library and tests implement it.
///
/// # Safety
/// The kind's accessors state their true size.
#[doc(hidden)]
pub unsafe trait Sealed {}

// SAFETY: each accessor is the core's, with the size that it was given.
unsafe impl Sealed for Device {}
// SAFETY: as above.
unsafe impl Sealed for Coherent {}
// SAFETY: as above.
unsafe impl<C> Sealed for Cached<C> {}

/// Memory on which anything but an aligned word may be a bus error. It is the default.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Device;

impl Kind for Device {
    type Memory = region::Device;

    #[inline]
    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Self::Memory {
        // SAFETY: the caller makes the same promise.
        unsafe { region::Device::from_raw(start, size) }
    }
}

/// Normal memory in which each side sees the other's writes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Coherent;

impl Kind for Coherent {
    type Memory = region::Coherent<'static>;

    #[inline]
    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Self::Memory {
        // SAFETY: the caller makes the same promise.
        unsafe { region::Coherent::from_raw(start, size) }
    }
}

/// Upkeep of this core's data cache, by address. Each call covers every line that holds one of the
/// bytes, and ends with the barrier that completes it (`dsb` on Arm).
pub trait Cache: Copy {
    /// The size of a line, a power of two.
    const LINE: usize;

    /// Writes the lines back to memory.
    fn clean(&self, address: usize, len: usize);

    /// Drops the lines without writing them back.
    ///
    /// # Safety
    /// They hold no write of this core that is still needed.
    unsafe fn invalidate(&self, address: usize, len: usize);
}

/// A core without a data cache.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NoCache;

impl Cache for NoCache {
    const LINE: usize = 1;

    fn clean(&self, _: usize, _: usize) {}

    unsafe fn invalidate(&self, _: usize, _: usize) {}
}

/// Normal memory behind this [`Cache`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Cached<C>(pub C);

impl<C: Cache> Kind for Cached<C> {
    type Memory = region::Cached<region::Coherent<'static>, Lines<C>>;
    const LINE: usize = C::LINE;

    #[inline]
    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Self::Memory {
        let lines = Lines { cache: self.0, start: start.addr().get(), shared: true };
        // SAFETY: the caller makes the same promise.
        region::Cached::new(unsafe { Coherent.region(start, size) }, lines)
    }

    #[inline]
    unsafe fn private_region(self, start: NonNull<u8>, size: usize) -> Self::Memory {
        let lines = Lines { cache: self.0, start: start.addr().get(), shared: false };
        // SAFETY: as above.
        region::Cached::new(unsafe { Coherent.region(start, size) }, lines)
    }
}

/// The lines of one region of [`Cached`] memory.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Lines<C> {
    cache: C,
    start: usize,
    /// If not, the reader may have interrupted the writer before it has cleaned a line.
    shared: bool,
}

impl<C: Cache> region::Cache for Lines<C> {
    #[inline]
    fn clean(&self, at: usize, len: usize) {
        self.cache.clean(self.start + at, len);
    }

    #[inline]
    fn invalidate(&self, at: usize, len: usize) {
        if self.shared {
            // SAFETY: the only caller keeps within the region, which is made of whole lines. It
            // cleans each write at once, and nothing else on this core writes there.
            unsafe { self.cache.invalidate(self.start + at, len) }
        }
    }
}
