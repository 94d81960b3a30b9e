//! Memory that starts on a page, so that no figure depends on the allocator.

#![allow(unsafe_code)]

use std::fs::File;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// It starts as zeros, and its pages cost nothing until they are used.
pub struct Mapping {
    pub start: *mut u8,
    len: usize,
}

// SAFETY: it only owns the addresses. Whoever uses them answers for that.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn private(len: usize) -> Result<Self> {
        // SAFETY: the kernel chooses a free address.
        let start = unsafe { mmap_anonymous(null_mut(), len, ACCESS, MapFlags::PRIVATE) };
        Ok(Self { start: start.context("there is no memory for the buffers")?.cast(), len })
    }

    pub(crate) fn shared(file: &File, offset: u64, len: usize) -> Result<Self> {
        // SAFETY: as above.
        let start = unsafe { mmap(null_mut(), len, ACCESS, MapFlags::SHARED, file, offset) };
        Ok(Self { start: start.context("cannot map the team's memory")?.cast(), len })
    }

    /// Gives a shared mapping's pages back to the system, in every process.
    pub(crate) fn discard(&mut self) {
        // SAFETY: they are this mapping's, and read as zeros afterwards.
        let _ = unsafe { madvise(self.start.cast(), self.len, Advice::LinuxRemove) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing uses it any more.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// A word with a pair of cache lines to itself.
#[repr(C, align(128))]
pub struct Counter(AtomicU32);

impl Counter {
    #[inline]
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }

    #[inline]
    pub fn set(&self, value: u32) {
        self.0.store(value, Release);
    }
}
