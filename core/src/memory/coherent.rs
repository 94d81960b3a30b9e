//! Ordinary memory, which the hardware keeps coherent.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Barrier, Memory, fits};

/// A region in ordinary coherent memory. Payloads move by the platform's fastest copy, and a write
/// may start anywhere and touches only its own bytes.
#[derive(Clone, Copy, Debug)]
pub struct Coherent<'a> {
    base: NonNull<u8>,
    size: usize,
    memory: PhantomData<&'a [AtomicU32]>,
}

// SAFETY: the memory is shared by design, and no access depends on the thread that makes it.
unsafe impl Send for Coherent<'_> {}

impl<'a> Coherent<'a> {
    /// A region of no bytes, which stands in for one that has not come yet.
    pub const EMPTY: Self = Self::new(&[]);

    /// A region in this program's own memory.
    pub const fn new(words: &'a [AtomicU32]) -> Self {
        Self { base: NonNull::from_ref(words).cast(), size: words.len() * 4, memory: PhantomData }
    }

    /// A region at a mapped address.
    ///
    /// # Safety
    /// `base` is aligned to 4, and `size` bytes from it stay mapped for `'a`, with no Rust
    /// reference to them other than to atomics. If they are read-only, nothing stores or writes.
    pub const unsafe fn from_raw(base: NonNull<u8>, size: usize) -> Self {
        Self { base, size, memory: PhantomData }
    }

    /// Where the region starts.
    pub const fn base(&self) -> NonNull<u8> {
        self.base
    }

    pub(super) fn range(&self, at: usize, len: usize) -> Option<NonNull<[u8]>> {
        // SAFETY: the range is within the region.
        fits(at, len, self.size)
            .then(|| NonNull::slice_from_raw_parts(unsafe { self.base.add(at) }, len))
    }

    #[inline(always)]
    fn word(&self, at: usize) -> Option<&AtomicU32> {
        // SAFETY: the word is aligned, and within the memory that the constructor was promised.
        (at < self.size & !3).then(|| unsafe { self.base.add(at & !3).cast().as_ref() })
    }
}

impl Memory for Coherent<'_> {
    fn coherent(&self) -> Option<Coherent<'_>> {
        Some(*self)
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    // Relaxed, with fences apart: no other atomic load is allowed on a read-only mapping.
    #[inline(always)]
    fn load(&self, at: usize) -> u32 {
        self.word(at).map_or(0, |word| word.load(Relaxed))
    }

    #[inline(always)]
    fn store(&self, at: usize, value: u32) {
        if let Some(word) = self.word(at) {
            word.store(value, Relaxed);
        }
    }

    #[inline(always)]
    fn barrier(&self, barrier: Barrier) {
        // Firmware's peer is outside its cluster.
        if cfg!(target_os = "none") { Barrier::system() } else { barrier.between_cores() }
    }

    #[inline(always)]
    fn read(&self, at: usize, to: &mut [u8]) {
        if fits(at, to.len(), self.size) {
            // SAFETY: the source is within the region, which no `&mut` slice overlaps.
            unsafe { copy(self.base.add(at).as_ptr(), to.as_mut_ptr(), to.len()) }
        }
    }

    #[inline(always)]
    fn write(&self, at: usize, from: &[u8]) {
        if fits(at, from.len(), self.size) {
            // SAFETY: the target is within the region, which no slice of bytes overlaps.
            unsafe { copy(from.as_ptr(), self.base.add(at).as_ptr(), from.len()) }
        }
    }
}

/// The one routine for bulk copies.
///
/// A lying peer may write while this reads. The optimiser must then not replace a later use of the
/// copy by a second read of the source, so it is told that both may have changed afterwards.
///
/// # Safety
/// Both ranges are mapped and do not overlap.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each branch stays within `len` bytes of both pointers, and the assembly is empty.
    unsafe {
        // A call to `memcpy` would cost more than the small copies that decide latency.
        if cfg!(not(target_os = "none")) && (8..=16).contains(&len) {
            let head = from.cast::<u64>().read_unaligned();
            let tail = from.add(len - 8).cast::<u64>().read_unaligned();
            to.cast::<u64>().write_unaligned(head);
            to.add(len - 8).cast::<u64>().write_unaligned(tail);
        } else {
            from.copy_to_nonoverlapping(to, len);
        }
        core::arch::asm!("/* {} {} */", in(reg) from, in(reg) to, options(nostack, preserves_flags));
    }
}
