//! Long copies to and from coherent memory, whose lines another core has just used.

#![allow(unsafe_code)]

use transom_core::transfer::Choice;

use crate::sys::clock;

/// From this length on, the choice of routine pays for itself.
pub const LONG: usize = 512;
/// From this length on, stores that bypass the cache can pay for the fence after them.
const STREAMED: usize = 4 << 10;

/// A copy's effect on the other side is not timed. So the unusual routine must win by a wide margin,
/// and trials are rare.
const CHOICE: Choice = Choice::new(6, [512, 4096]);
/// Only a trial shows that the two sides have come under one cache, or left it. Whole buffers lose
/// half their speed until then, so theirs never back off.
const BULK_CHOICE: Choice = Choice::new(6, [512, 512]);

/// What a copy does to the region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A write that bypasses the cache.
    Stream,
}

/// Copies any number of bytes. The source may change meanwhile.
///
/// # Safety
/// As for [`transom_core::memory::copy`].
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize, access: Access) {
    // SAFETY: the caller vouches for the ranges, and each guard for what its routine needs. The
    // assembly is empty: it tells the optimiser that the source need not equal the copy any more.
    unsafe {
        match access {
            #[cfg(target_arch = "x86_64")]
            Access::Stream if x86::takes(len) => x86::copy::<true>(from, to, len),
            #[cfg(target_arch = "x86_64")]
            Access::Read if x86::takes(len) => x86::read(from, to, len),
            _ => transom_core::memory::copy(from, to, len),
        }
        std::arch::asm!("/* {} {} */", in(reg) from, in(reg) to, options(nostack, preserves_flags));
    }
}

/// Chooses how one link fills its buffers.
///
/// Between cores that share no cache, taking each line from the reader can cost twice as much as
/// sending it through main memory. Where they share one, the opposite holds.
pub struct Filler([Choice; 3]);

impl Default for Filler {
    fn default() -> Self {
        Self([CHOICE, CHOICE, BULK_CHOICE])
    }
}

impl Filler {
    /// Calls `copy`, and tells it whether to bypass the cache.
    #[inline(always)]
    pub fn fill(&mut self, len: usize, copy: impl FnOnce(bool)) {
        let class = (len / STREAMED).checked_ilog2().filter(|_| cfg!(target_arch = "x86_64"));
        let mut choice = class.map(|class| &mut self.0[class.min(2) as usize]);
        let streaming = choice.as_mut().is_some_and(|choice| choice.pick());
        let timed =
            choice.filter(|choice| choice.is_timed()).map(|choice| (choice, after_stores()));
        copy(streaming);
        if let Some((choice, start)) = timed {
            choice.note(streaming, after_stores() - start, len);
        }
    }
}

/// The time, once every store so far has landed. On AMD, neither the clock nor `sfence` waits for
/// streaming stores, which then seem five times as fast as they are.
fn after_stores() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_mfence();
    }
    clock::now()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm_sfence, _mm256_loadu_si256, _mm256_storeu_si256, _mm256_stream_si256,
    };
    use std::cell::RefCell;

    use super::{CHOICE, Choice, after_stores};

    const LINE: usize = 64;
    /// Shorter copies take less time than timing them would, and go the way of the longer.
    const TIMED: usize = 4 << 10;

    thread_local! {
        static READS: RefCell<Choice> = const { RefCell::new(CHOICE) };
    }

    /// Whether the routines here can copy so many bytes. They move whole lines, by AVX.
    #[inline]
    pub fn takes(len: usize) -> bool {
        len >= LINE && is_x86_feature_detected!("avx")
    }

    /// Chooses between `memcpy` and a plain forward loop. Zen 3 reads lines from another core's
    /// cache twice as fast by the loop, and Zen 5 does not.
    ///
    /// # Safety
    /// As for [`copy`].
    #[inline]
    pub unsafe fn read(from: *const u8, to: *mut u8, len: usize) {
        READS.with_borrow_mut(|choice| {
            let by_loop = if len < TIMED { choice.other_leads() } else { choice.pick() };
            let start = (len >= TIMED && choice.is_timed()).then(after_stores);
            // SAFETY: the caller makes the same promise.
            unsafe {
                match by_loop {
                    true => copy::<false>(from, to, len),
                    false => transom_core::memory::copy(from, to, len),
                }
            }
            start.inspect(|start| choice.note(by_loop, after_stores() - start, len));
        });
    }

    /// Makes this thread's choice what it is where the loop is faster.
    #[cfg(test)]
    pub fn prefer_loop() {
        READS.with_borrow_mut(|choice| {
            while !choice.other_leads() {
                let by_loop = choice.pick();
                choice.note(by_loop, if by_loop { 100 } else { 10_000 }, TIMED);
            }
        });
    }

    /// # Safety
    /// As for [`super::copy`], and [`takes`] holds for the length.
    #[target_feature(enable = "avx")]
    pub unsafe fn copy<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: each line lies within both ranges, and those that are streamed are aligned.
        let line = |at: usize, streaming: bool| unsafe {
            let (from, to) = (from.add(at).cast::<__m256i>(), to.add(at).cast::<__m256i>());
            let halves = [_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1))];
            for (index, half) in halves.into_iter().enumerate() {
                match streaming {
                    true => _mm256_stream_si256(to.add(index), half),
                    false => _mm256_storeu_si256(to.add(index), half),
                }
            }
            // Or else the optimiser makes the loop a call to `memcpy` again.
            std::arch::asm!("", options(nostack, preserves_flags));
        };
        let mut at = to.addr().wrapping_neg() % LINE;
        if at != 0 {
            line(0, false);
        }
        while at + LINE <= len {
            line(at, STREAMING);
            at += LINE;
        }
        if STREAMING {
            _mm_sfence();
        }
        if at != len {
            line(len - LINE, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_routine_copies_exactly_its_bytes_at_every_alignment() {
        type Routine = unsafe fn(*const u8, *mut u8, usize);
        let routines: &[Routine] = &[
            // SAFETY: as for the call below.
            |from, to, len| unsafe { copy(from, to, len, Access::Stream) },
            // SAFETY: as for the call below.
            |from, to, len| unsafe { copy(from, to, len, Access::Read) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as for the call below.
            |from, to, len| unsafe {
                x86::prefer_loop();
                copy(from, to, len, Access::Read)
            },
        ];
        let source: Vec<u8> = (0..700).map(|at| (at % 251 + 1) as u8).collect();
        // Short ones come from dma-bufs, whose every read is bracketed.
        let lengths = || (0..130).chain(LONG..LONG + 65);
        for (at, len) in (0..65).flat_map(|at| lengths().map(move |len| (at, len))) {
            for routine in routines {
                let (mut target, mut expected) = ([0; 700], [0; 700]);
                expected[at..][..len].copy_from_slice(&source[3..][..len]);
                // SAFETY: both ranges lie in their arrays.
                unsafe { routine(source[3..].as_ptr(), target[at..].as_mut_ptr(), len) };
                assert_eq!(target, expected, "{len} bytes at {at}");
            }
        }
    }
}
