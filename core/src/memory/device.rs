//! Memory that takes aligned words only.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Barrier, Memory};

/// A region that is only ever accessed in aligned 32-bit words, as Device memory demands.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    base: NonNull<u32>,
    words: usize,
}

// SAFETY: the memory is shared by design, and no access depends on the thread that makes it.
unsafe impl Send for Device {}

impl Device {
    /// A region at a mapped address.
    ///
    /// # Safety
    /// `base` is aligned to 4, and `size` bytes from it stay mapped while this value or a copy is
    /// used, with no Rust reference to them. If they are read-only, nothing stores or writes.
    pub const unsafe fn from_raw(base: NonNull<u8>, size: usize) -> Self {
        Self { base: base.cast(), words: size / 4 }
    }
}

impl Memory for Device {
    #[inline]
    fn size(&self) -> usize {
        self.words * 4
    }

    #[inline]
    fn load(&self, at: usize) -> u32 {
        // SAFETY: the word is within the memory that the constructor was promised.
        if at / 4 < self.words { unsafe { self.base.add(at / 4).read_volatile() } } else { 0 }
    }

    #[inline]
    fn store(&self, at: usize, word: u32) {
        if at / 4 < self.words {
            // SAFETY: the word is within the memory that the constructor was promised.
            unsafe { self.base.add(at / 4).write_volatile(word) }
        }
    }

    #[inline]
    fn barrier(&self, _: Barrier) {
        Barrier::system();
    }
}
