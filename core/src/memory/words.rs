//! Copies made of aligned words only, for memory on which anything else is a bus error.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Barrier, Memory};

/// A region in this program's own memory, which threads may share in any way.
impl Memory for &[AtomicU32] {
    fn size(&self) -> usize {
        size_of_val(*self)
    }

    fn load(&self, at: usize) -> u32 {
        self.get(at / 4).map_or(0, |word| word.load(Relaxed))
    }

    fn store(&self, at: usize, value: u32) {
        self.get(at / 4).inspect(|word| word.store(value, Relaxed));
    }

    fn barrier(&self, barrier: Barrier) {
        barrier.between_cores();
    }
}

/// # Safety
/// `to` is writable.
pub(super) unsafe fn read<M: Memory + ?Sized>(memory: &M, mut at: usize, to: *mut [u8]) {
    let (mut left, mut to) = (to.len(), to.cast::<u8>());
    while left != 0 {
        let (mut word, step) = (memory.load(at & !3) >> (at % 4 * 8), left.min(4 - at % 4));
        // SAFETY: `left` bytes at `to` are always within what the caller vouches for.
        unsafe {
            if step == 4 {
                to.cast::<u32>().write_unaligned(word.to_le());
            } else {
                for index in 0..step {
                    to.add(index).write(word as u8);
                    word >>= 8;
                }
            }
            (at, to, left) = (at + step, to.add(step), left - step);
        }
    }
}

/// Each byte is read for one store only, so a source that changes meanwhile is merely torn.
///
/// # Safety
/// `from` is readable.
pub(super) unsafe fn write<M: Memory + ?Sized>(memory: &M, mut at: usize, from: *const [u8]) {
    let (mut left, mut from) = (from.len(), from.cast::<u8>());
    // SAFETY: `left` bytes at `from` are always within what the caller vouches for.
    unsafe {
        while left >= 4 {
            memory.store(at, u32::from_le(from.cast::<u32>().read_unaligned()));
            (at, from, left) = (at + 4, from.add(4), left - 4);
        }
        if left != 0 {
            let byte = |index| u32::from(from.add(index).read());
            memory.store(at, (0..left).rev().fold(0, |word, index| word << 8 | byte(index)));
        }
    }
}
