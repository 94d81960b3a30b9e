//! Ordinary memory, which the hardware keeps coherent.

#![allow(unsafe_code)]

use core::arch::asm;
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
    #[doc(hidden)]
    pub const EMPTY: Self = Self { base: NonNull::dangling(), size: 0, memory: PhantomData };

    /// A region in this program's own memory. The words are a [`Memory`] by themselves too, which
    /// is safe and slower.
    ///
    /// # Safety
    /// Copies are not atomic. So threads keep to a protocol, such as the FIFO's, by which none
    /// touches bytes that another is writing, but for whole words that both load and store.
    pub const unsafe fn new(words: &'a [AtomicU32]) -> Self {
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

    /// Where `len` bytes at `at` lie, if they are within the region.
    #[inline(always)]
    pub fn range(&self, at: usize, len: usize) -> Option<NonNull<[u8]>> {
        // SAFETY: the range is within the region.
        fits(at, len, self.size)
            .then(|| NonNull::slice_from_raw_parts(unsafe { self.base.add(at) }, len))
    }

    /// The `len` bytes at `at`, a multiple of 4, as a region of their own.
    #[inline(always)]
    pub(crate) fn part(&self, at: u32, len: usize) -> Option<Self> {
        let at = at as usize & !3;
        // SAFETY: the part is within the region.
        let part = || unsafe { Self::from_raw(self.base.add(at), len) };
        (at.checked_add(len)? <= self.size).then(part)
    }

    #[inline(always)]
    fn word(&self, at: usize) -> Option<&AtomicU32> {
        // SAFETY: the word is aligned, and within the memory that the constructor was promised.
        (at < self.size & !3).then(|| unsafe { self.base.add(at & !3).cast().as_ref() })
    }
}

impl Memory for Coherent<'_> {
    #[inline(always)]
    fn plain(&self) -> Option<Coherent<'_>> {
        // Firmware has more use for the flash.
        cfg!(not(target_os = "none")).then_some(*self)
    }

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

    #[inline(always)]
    fn prefetch(&self, at: usize, write: bool) {
        prefetch(self.base.addr().get().wrapping_add(at), write);
    }
}

/// Hints that the cache line at any address will soon be read, or else written.
#[inline(always)]
#[allow(unused_variables)]
pub fn prefetch(address: usize, write: bool) {
    macro_rules! hint {
        ($x86:literal, $arm:literal) => {{
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            // SAFETY: a prefetch changes nothing, and faults at no address.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                asm!($x86, in(reg) address, options(nomem, nostack, preserves_flags));
                #[cfg(target_arch = "aarch64")]
                asm!($arm, in(reg) address, options(nomem, nostack, preserves_flags));
            }
        }};
    }
    match write {
        true => hint!("prefetchw [{}]", "prfm pstl1keep, [{}]"),
        false => hint!("prefetcht0 [{}]", "prfm pldl1keep, [{}]"),
    }
}

/// Copies a payload.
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
            // No optimiser repeats a volatile read, so the copy need not pass through memory.
            let word = |at| from.add(at).cast::<Unaligned>().read_volatile();
            let (head, tail) = (word(0), if len == 8 { None } else { Some(word(len - 8)) });
            to.cast::<Unaligned>().write(head);
            tail.inspect(|&tail| to.add(len - 8).cast::<Unaligned>().write(tail));
        } else {
            from.copy_to_nonoverlapping(to, len);
            asm!("/* {} {} */", in(reg) from, in(reg) to, options(nostack, preserves_flags));
        }
    }
}

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Unaligned(u64);
