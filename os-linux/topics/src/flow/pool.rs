//! The memory in which long samples are written. It grows on demand, and never shrinks.
//!
//! Chunks come in four sizes for each power of two, so at most a fifth of one is unused. They are cut
//! from *blocks*, each of which is a segment that the readers map.

use std::ptr::NonNull;
use std::sync::OnceLock;

use rustix::io::Errno;
use transom_linux::Segment;
use transom_patterns::ring::Chunk;

use super::shape::MAX_BLOCKS;
use crate::error::{Result, os};

const CLASSES: usize = 92;
const PAGE: usize = 4096;

/// A pool's blocks, in the order in which they were made.
pub(super) type Blocks = [OnceLock<Segment>; MAX_BLOCKS];

/// One of the sizes of chunks.
#[derive(Clone, Copy)]
pub(super) struct Class {
    index: usize,
    size: usize,
}

impl Class {
    /// The smallest for `len` bytes, which is from 1 to `MAX_LEN`.
    #[inline(always)]
    pub fn of(len: usize) -> Self {
        let shift = ((len - 1) | 512).ilog2() - 2;
        let steps = (len - 1) >> shift;
        Self { index: (shift as usize - 7) * 4 + steps, size: (steps + 1) << shift }
    }

    /// How far apart its chunks lie. Long ones get an odd number of pages, or their first pages would all
    /// fall into the same few sets of the TLB.
    fn stride(self) -> usize {
        if self.size >= 16 * PAGE { self.size | PAGE } else { self.size }
    }
}

struct Place {
    chunk: Chunk,
    start: NonNull<u8>,
    class: usize,
    /// The last round in which a reader held it.
    held_in: u64,
}

pub(super) struct Pool {
    places: Vec<Place>,
    free: Box<[Vec<u32>; CLASSES]>,
    /// How often each class has run dry.
    shortages: [u8; CLASSES],
    /// The chunks whose samples are retired, but that a reader may hold.
    pub retired: Vec<u32>,
    round: u64,
    /// How much of each block has been cut into chunks.
    used: Vec<usize>,
    size: usize,
}

// SAFETY: the pointers are into shared mappings, which belong to no thread.
unsafe impl Send for Pool {}

impl Pool {
    pub fn new() -> Self {
        let free = Box::new(std::array::from_fn(|_| Vec::new()));
        Self {
            places: Vec::new(),
            free,
            shortages: [0; CLASSES],
            retired: Vec::new(),
            round: 0,
            used: Vec::new(),
            size: 0,
        }
    }

    pub fn blocks(&self) -> usize {
        self.used.len()
    }

    #[inline(always)]
    pub fn take(&mut self, class: Class) -> Option<(Chunk, NonNull<u8>)> {
        let place = &self.places[self.free[class.index].pop()? as usize];
        Some((place.chunk, place.start))
    }

    /// What would be taken next.
    #[inline(always)]
    pub fn next(&self, class: Class) -> Option<(Chunk, NonNull<u8>)> {
        let place = &self.places[*self.free[class.index].last()? as usize];
        Some((place.chunk, place.start))
    }

    pub fn give_back(&mut self, id: u32) {
        self.free[self.places[id as usize].class].push(id);
    }

    /// Frees the retired chunks, but for those that are `held`, which may be any numbers.
    pub fn sweep(&mut self, held: impl Iterator<Item = u32>) {
        self.round += 1;
        for id in held {
            if let Some(place) = self.places.get_mut(id as usize) {
                place.held_in = self.round;
            }
        }
        self.retired.retain(|&id| {
            let place = &self.places[id as usize];
            if place.held_in != self.round {
                self.free[place.class].push(id);
            }
            place.held_in == self.round
        });
    }

    /// How many to keep free of a class that has run dry, so that the readers' reports are read once
    /// for several samples. A size that is rarely used gets none.
    pub fn spares(&mut self, class: Class) -> usize {
        let most = if class.size <= 8 << 20 { ((4 << 20) / class.size).clamp(4, 32) } else { 0 };
        let shortages = &mut self.shortages[class.index];
        *shortages = shortages.saturating_add(1);
        most.min(usize::from(*shortages / 4))
    }

    /// Cuts chunks until `count` are free.
    pub fn fill(&mut self, class: Class, count: usize, blocks: &Blocks) -> Result<()> {
        let align = if class.size.is_multiple_of(PAGE) { PAGE } else { 1 };
        while self.free[class.index].len() < count {
            let mut all = self.used.iter().zip(blocks).enumerate();
            let found = all.find_map(|(index, (used, block))| {
                let (offset, bytes) = (used.next_multiple_of(align), block.get()?.as_non_null());
                (offset + class.size <= bytes.len()).then_some((index, offset, bytes))
            });
            let Some((index, offset, bytes)) = found else {
                self.grow(class, blocks)?;
                continue;
            };
            self.used[index] = offset + class.stride();
            let id = self.places.len() as u32;
            self.places.push(Place {
                chunk: Chunk { id, block: index as u32, offset: offset as u32 },
                // SAFETY: the offset is within the block.
                start: unsafe { bytes.cast().add(offset) },
                class: class.index,
                held_in: 0,
            });
            self.free[class.index].push(id);
        }
        Ok(())
    }

    fn grow(&mut self, class: Class, blocks: &Blocks) -> Result<()> {
        let next = blocks.get(self.used.len()).ok_or(Errno::NOMEM).map_err(os("grow the pool"))?;
        let size = ((self.size / 2).clamp(64 << 10, 1 << 30) / class.size).max(1) * class.stride();
        let _ = next.set(Segment::new(size)?);
        self.used.push(0);
        self.size += size;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_size_that_wastes_little() {
        let mut sizes = [0; CLASSES];
        let powers = (7..31).flat_map(|bit| (4..8).map(move |steps| steps << (bit - 2)));
        for len in powers.flat_map(|it: usize| [it - 1, it, it + 1]).chain([1, crate::MAX_LEN]) {
            let Class { index, size } = Class::of(len);
            assert!(size >= len && (size - len < 128 || size - len <= size / 5), "{len}: {size}");
            assert!([0, size].contains(&std::mem::replace(&mut sizes[index], size)));
        }
        assert!(!sizes.contains(&0));
    }
}
