//! Ordinary memory, which the hardware keeps coherent.

#![allow(unsafe_code)]

use core::arch::asm;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Barrier, Memory, fits};

/// Whether the processor moves any 8 bytes at once.
const WIDE: bool = usize::BITS == 64;

/// A region in ordinary coherent memory. Payloads move by the platform's fastest copy, and a write
/// may start anywhere and touches only its own bytes.
#[derive(Clone, Copy, Debug)]
pub struct Coherent<'a> {
    base: NonNull<u8>,
    size: usize,
    memory: PhantomData<&'a [AtomicU32]>,
}

// SAFETY: no access depends on its thread, and the constructors were promised that threads keep apart.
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
    /// `base` is aligned to 4, and `size` bytes from it stay mapped for `'a`. If they are read-only,
    /// nothing stores or writes. No `&mut` covers bytes while they are read through the result or a
    /// copy of it, and no reference but to atomics while they are written. This program's threads
    /// keep apart as for [`new`](Self::new).
    pub const unsafe fn from_raw(base: NonNull<u8>, size: usize) -> Self {
        Self { base, size, memory: PhantomData }
    }

    /// Where the region starts.
    pub const fn base(&self) -> NonNull<u8> {
        self.base
    }

    /// Where `len` bytes at `at` lie, if they are within the region.
    #[inline]
    pub fn range(&self, at: usize, len: usize) -> Option<NonNull<[u8]>> {
        // SAFETY: the range is within the region.
        fits(at, len, self.size)
            .then(|| NonNull::slice_from_raw_parts(unsafe { self.base.add(at) }, len))
    }

    /// The `len` bytes at `at`, a multiple of 4, as a region of their own. Where `len` is known,
    /// this one check of bounds stands for all later ones.
    #[inline]
    pub(crate) fn part(&self, at: u32, len: usize) -> Option<Self> {
        let at = at as usize & !3;
        // SAFETY: it runs only if the part is within the region, and has the same promise.
        let part = || unsafe { Self::from_raw(self.base.add(at), len) };
        (at.checked_add(len)? <= self.size).then(part)
    }

    /// Stores the first two words after all earlier stores. If the region is aligned to 8, whoever has
    /// read either finds both.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(crate) fn release_pair(&self, [first, second]: [u32; 2]) {
        let (to, both) = (self.base.as_ptr(), u64::from(second) << 32 | u64::from(first));
        if self.size >= size_of::<u64>() {
            // SAFETY: they are within the region. An atomic could not differ in size from the reader's.
            unsafe {
                asm!("mov [{}], {}", in(reg) to, in(reg) both, options(nostack, preserves_flags))
            }
        }
    }

    #[inline]
    fn with_word<T: Default>(&self, at: usize, access: impl FnOnce(&AtomicU32) -> T) -> T {
        if at | 3 < self.size {
            // SAFETY: the word is aligned, and within the memory that the constructor was promised.
            access(unsafe { self.base.add(at & !3).cast().as_ref() })
        } else {
            T::default()
        }
    }
}

impl Memory for Coherent<'_> {
    #[inline]
    fn plain(&self) -> Option<Coherent<'_>> {
        Some(*self)
    }

    fn coherent(&self) -> Option<Coherent<'_>> {
        Some(*self)
    }

    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    // Relaxed, with fences apart: no other atomic load is allowed on a read-only mapping.
    #[inline]
    fn load(&self, at: usize) -> u32 {
        self.with_word(at, |word| word.load(Relaxed))
    }

    #[inline]
    fn store(&self, at: usize, value: u32) {
        self.with_word(at, |word| word.store(value, Relaxed));
    }

    #[inline]
    fn barrier(&self, barrier: Barrier) {
        // Firmware's peer is outside its cluster.
        if cfg!(target_os = "none") { Barrier::system() } else { barrier.between_cores() }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    fn read(&self, at: usize, to: &mut [u8]) {
        if fits(at, to.len(), self.size) {
            // SAFETY: the source is within the region, and no `&mut` covers bytes that are read.
            unsafe { copy_as::<true, false>(self.base.add(at).as_ptr(), to.as_mut_ptr(), to.len()) }
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    fn write(&self, at: usize, from: &[u8]) {
        if fits(at, from.len(), self.size) {
            // SAFETY: the target is within the region, and no slice covers bytes that are written.
            unsafe { copy_as::<false, true>(from.as_ptr(), self.base.add(at).as_ptr(), from.len()) }
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        if fits(at, to.len(), self.size) {
            // SAFETY: the source is within the region, and the caller vouches for the target.
            unsafe { copy_as::<true, false>(self.base.add(at).as_ptr(), to.cast(), to.len()) }
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        if fits(at, from.len(), self.size) {
            // SAFETY: the target is within the region, and the caller vouches for the source.
            unsafe { copy_as::<true, true>(from.cast(), self.base.add(at).as_ptr(), from.len()) }
        }
    }

    #[inline]
    fn prefetch(&self, at: usize, write: bool) {
        prefetch(self.base.addr().get().wrapping_add(at), write);
    }
}

/// Hints that the cache line at any address will soon be read, or else written.
#[inline]
#[allow(unused_variables)]
pub fn prefetch(address: usize, write: bool) {
    // SAFETY: a prefetch changes nothing, and faults at no address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        match write {
            // The intrinsic would make this a read, unless the whole program may assume `prfchw`.
            true => {
                asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
            }
            false => _mm_prefetch::<_MM_HINT_T0>(core::ptr::without_provenance(address)),
        }
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        match write {
            true => {
                asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
            }
            false => {
                asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
            }
        }
    }
}

/// As `prefetch` for the lines of a range that starts one.
#[inline]
pub fn prefetch_all(core::ops::Range { mut start, end }: core::ops::Range<usize>, write: bool) {
    while start < end {
        prefetch(start, write);
        start += 64;
    }
}

/// Copies bytes that a peer or another thread may be writing meanwhile.
///
/// If the optimiser knew of the copy, it could replace a later use of the result by a second read
/// of the source. So it sees only volatile reads, or a call whose target it does not know.
///
/// # Safety
/// `len` bytes are readable at `from` and writable at `to`, and the two do not overlap. The source
/// is initialised, or foreign to Rust.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller makes the same promise.
    unsafe { copy_as::<true, false>(from, to, len) }
}

/// As `copy`. A source that is not `SHARED` can stay in a register. One that is being `SENT` has
/// as a rule just been written. A load that is wider than such a store waits until the last frame has
/// left the core, so up to a line moves in words.
///
/// # Safety
/// As for [`copy`]. Unless it is `SHARED`, nothing writes the source meanwhile.
#[cfg_attr(not(target_os = "none"), inline(always))]
unsafe fn copy_as<const SHARED: bool, const SENT: bool>(from: *const u8, to: *mut u8, len: usize) {
    /// Moves one `T` at each offset.
    #[inline]
    unsafe fn each<T: Copy, const SHARED: bool, const N: usize>(
        (from, to): (*const u8, *mut u8),
        offsets: [usize; N],
    ) {
        #[repr(C, packed)]
        struct Unaligned<T>(T);
        for at in offsets {
            // SAFETY: the caller vouches for so many bytes.
            unsafe {
                let (from, to) = (from.add(at).cast::<Unaligned<T>>(), to.add(at).cast());
                core::ptr::write(to, if SHARED { from.read_volatile() } else { from.read() });
            }
        }
    }

    // SAFETY: each branch stays within `len` bytes of both pointers. The assembly is empty, so the
    // routine is still that function.
    unsafe {
        // A call would cost more than the small copies that decide latency.
        if WIDE && len == 8 {
            return each::<u64, SHARED, 1>((from, to), [0]);
        }
        core::hint::cold_path();
        match len {
            1 if WIDE => each::<u8, SHARED, 1>((from, to), [0]),
            4..=7 if WIDE => each::<u32, SHARED, 2>((from, to), [0, len - 4]),
            9..=16 if WIDE => each::<u64, SHARED, 2>((from, to), [0, len - 8]),
            17..=32 if WIDE => each::<u64, SHARED, 4>((from, to), [0, 8, len - 16, len - 8]),
            33..=64 if WIDE && SENT => {
                each::<u64, SHARED, 4>((from, to), [0, 8, 16, 24]);
                each::<u64, SHARED, 4>((from, to), [len - 32, len - 24, len - 16, len - 8]);
            }
            0 => {}
            _ => {
                let mut routine = core::ptr::copy_nonoverlapping as unsafe fn(*const u8, _, _);
                #[allow(clippy::pointers_in_nomem_asm_block)] // It only passes through.
                {
                    asm!("/* {} */", inout(reg) routine, options(pure, nomem, nostack, preserves_flags));
                }
                routine(from, to, len);
            }
        }
    }
}
