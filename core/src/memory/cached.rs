//! Memory that this side caches, and that the hardware does not keep coherent.

use super::{Barrier, Memory, fits};

/// Upkeep of the cache lines that hold some bytes of one region. Each call is complete, as the peer
/// sees it, when it returns.
pub trait Cache {
    /// Writes the lines back to memory.
    fn clean(&self, at: usize, len: usize);

    /// Drops the lines, so that the next read fetches them from memory.
    fn invalidate(&self, at: usize, len: usize);
}

/// A region behind a write-back cache: each write is cleaned, and each read invalidates first.
///
/// No line has two writers, so neither hook can lose the other side's bytes. No line stays dirty
/// after a call, so an eviction at any later time changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Cached<M, C> {
    memory: M,
    cache: C,
}

impl<M: Memory, C: Cache> Cached<M, C> {
    /// `memory`, which starts and ends on line boundaries, with the hooks for its lines.
    pub const fn new(memory: M, cache: C) -> Self {
        Self { memory, cache }
    }

    /// Invalidating a line outside the region could throw away other data.
    #[inline]
    fn holds(&self, at: usize, len: usize) -> bool {
        len != 0 && fits(at, len, self.memory.size())
    }
}

impl<M: Memory, C: Cache> Memory for Cached<M, C> {
    #[inline]
    fn size(&self) -> usize {
        self.memory.size()
    }

    #[inline]
    fn load(&self, at: usize) -> u32 {
        if self.holds(at, 4) {
            self.cache.invalidate(at, 4);
        }
        self.memory.load(at)
    }

    #[inline]
    fn store(&self, at: usize, word: u32) {
        if self.holds(at, 4) {
            self.memory.store(at, word);
            self.cache.clean(at, 4);
        }
    }

    #[inline]
    fn barrier(&self, barrier: Barrier) {
        self.memory.barrier(barrier);
    }

    #[inline]
    fn read(&self, at: usize, to: &mut [u8]) {
        // SAFETY: it is borrowed exclusively, and so apart from the bytes that are read.
        unsafe { self.read_raw(at, to) }
    }

    #[inline]
    fn write(&self, at: usize, from: &[u8]) {
        // SAFETY: it is borrowed, and so apart from the bytes that are written.
        unsafe { self.write_raw(at, from) }
    }

    #[inline]
    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        if self.holds(at, to.len()) {
            self.cache.invalidate(at, to.len());
            // SAFETY: the caller makes the same promise.
            unsafe { self.memory.read_raw(at, to) }
        }
    }

    #[inline]
    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        if self.holds(at, from.len()) {
            // SAFETY: as above.
            unsafe { self.memory.write_raw(at, from) }
            self.cache.clean(at, from.len());
        }
    }
}
