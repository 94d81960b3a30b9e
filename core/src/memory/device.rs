//! Memory that takes aligned words only.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Barrier, Memory, words};

/// A region that is only ever accessed in aligned 32-bit words, as Device memory demands.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    base: NonNull<u32>,
    /// A multiple of 4.
    size: usize,
}

// SAFETY: no access depends on its thread, and the constructor was promised that threads keep apart.
unsafe impl Send for Device {}

impl Device {
    /// A region at a mapped address.
    ///
    /// # Safety
    /// `base` is aligned to 4, and `size` bytes from it stay mapped while this value or a copy is
    /// used, with no Rust reference to them. If they are read-only, nothing stores or writes.
    /// Volatile accesses are not atomic to Rust, so this program's threads do not touch a word
    /// while another of them writes it.
    pub const unsafe fn from_raw(base: NonNull<u8>, size: usize) -> Self {
        Self { base: base.cast(), size: size & !3 }
    }
}

impl Memory for Device {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    // In firmware, a call is shorter than the check.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn load(&self, at: usize) -> u32 {
        // SAFETY: the word is aligned, and within the memory that the constructor was promised.
        if at < self.size { unsafe { self.base.byte_add(at & !3).read_volatile() } } else { 0 }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn store(&self, at: usize, word: u32) {
        if at < self.size {
            // SAFETY: as in `load`.
            unsafe { self.base.byte_add(at & !3).write_volatile(word) }
        }
    }

    #[inline]
    fn barrier(&self, _: Barrier) {
        Barrier::system();
    }

    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        // SAFETY: the caller makes the same promise.
        unsafe { words::read(self, at, to) }
    }

    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        // SAFETY: as above.
        unsafe { words::write(self, at, from) }
    }
}
