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

pub(super) fn read<M: Memory + ?Sized>(memory: &M, mut at: usize, mut to: &mut [u8]) {
    while !to.is_empty() {
        let skip = at % 4;
        let mut word = memory.load(at - skip) >> (8 * skip);
        if skip == 0 && to.len() >= 4 {
            let Some((whole, rest)) = to.split_first_chunk_mut() else { return };
            *whole = word.to_le_bytes();
            (at, to) = (at + 4, rest);
        } else {
            let Some((part, rest)) = to.split_at_mut_checked(to.len().min(4 - skip)) else {
                return;
            };
            at += part.len();
            for byte in part {
                *byte = word as u8;
                word >>= 8;
            }
            to = rest;
        }
    }
}

pub(super) fn write<M: Memory + ?Sized>(memory: &M, mut at: usize, from: &[u8]) {
    let (words, tail) = from.as_chunks();
    for word in words {
        memory.store(at, u32::from_le_bytes(*word));
        at += 4;
    }
    if !tail.is_empty() {
        memory.store(at, tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
}
