//! A region whose kind of memory is known only at run time.

use core::ffi::c_void;
use core::ptr::NonNull;

use transom_bare::memory::{Kind, Sealed};
use transom_core::memory::{Barrier, Cache, Cached, Coherent, Device, Memory, Regions};

use crate::window::{Described, Mapping};

#[derive(Clone, Copy)]
pub struct Region {
    bytes: Coherent<'static>,
    window: Described,
}

// SAFETY: a region keeps the size that it was given.
unsafe impl Sealed for Mapping {}

impl Kind for Mapping {
    type Memory = Region;

    #[inline]
    unsafe fn region(self, start: NonNull<u8>, size: usize) -> Region {
        // SAFETY: the caller makes the same promise.
        Region { bytes: unsafe { Coherent::from_raw(start, size) }, window: self.0 }
    }
}

impl Region {
    /// # Safety
    /// The window has been checked, and is what the header asks.
    #[inline(always)]
    pub unsafe fn both(window: Described) -> Regions<Self> {
        let ([own, peer], [own_size, peer_size]) = (window.starts(), window.sizes());
        // SAFETY: the caller makes the same promise, so neither is null.
        let region = |at, size| unsafe { Mapping(window).region(NonNull::new_unchecked(at), size) };
        Regions { own: region(own, own_size), peer: region(peer, peer_size) }
    }

    /// Any kind of memory takes aligned words.
    #[inline(always)]
    fn words(&self) -> Cached<Device, &Self> {
        // SAFETY: `region` was promised the same.
        Cached::new(unsafe { Device::from_raw(self.bytes.base(), self.bytes.size()) }, self)
    }

    #[inline(always)]
    fn address(&self, at: usize) -> *const c_void {
        self.bytes.base().as_ptr().wrapping_add(at).cast()
    }
}

impl Cache for &Region {
    fn clean(&self, at: usize, len: usize) {
        self.window.hooks.clean(self.address(at), len);
    }

    fn invalidate(&self, at: usize, len: usize) {
        self.window.hooks.invalidate(self.address(at), len);
    }
}

impl Memory for Region {
    #[inline]
    fn size(&self) -> usize {
        self.bytes.size()
    }

    #[inline(never)]
    fn load(&self, at: usize) -> u32 {
        self.words().load(at)
    }

    #[inline(never)]
    fn store(&self, at: usize, word: u32) {
        self.words().store(at, word);
    }

    #[inline]
    fn barrier(&self, _: Barrier) {
        Barrier::system();
    }

    fn read(&self, at: usize, to: &mut [u8]) {
        // SAFETY: it is borrowed exclusively, and so no part of the region.
        unsafe { self.read_raw(at, to) }
    }

    fn write(&self, at: usize, from: &[u8]) {
        // SAFETY: no slice of bytes overlaps the region.
        unsafe { self.write_raw(at, from) }
    }

    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        // SAFETY: the caller makes the same promise.
        unsafe {
            match self.window.is_normal_memory() {
                true => Cached::new(self.bytes, self).read_raw(at, to),
                false => self.words().read_raw(at, to),
            }
        }
    }

    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        // SAFETY: as above.
        unsafe {
            match self.window.is_normal_memory() {
                true => Cached::new(self.bytes, self).write_raw(at, from),
                false => self.words().write_raw(at, from),
            }
        }
    }

    fn coherent(&self) -> Option<Coherent<'_>> {
        (self.window.is_normal_memory() && !self.window.hooks.keep_a_cache()).then_some(self.bytes)
    }
}
