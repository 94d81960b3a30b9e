//! The buffers that all contenders share, what is written to them, and the checks.
//!
//! An unchanged message has each word's index in that word, and its number in the first and the
//! last. Those two are checked on arrival, and the rest by an [`audit`](Payload::audit) outside the
//! timing. A fresh message is written and summed in whole. The numbers run on from one contender to
//! the next, so none can pass with what another has delivered.

use std::ptr::{NonNull, slice_from_raw_parts_mut};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::targets::{Figure, MAX_SIZE, Test};

/// The most messages that are sent before an answer is awaited.
pub const WINDOW: usize = 64;
/// The most bytes of posted buffers, unless two messages are more: half of a second-level cache.
const POSTED: usize = 512 << 10;

/// Memory for the buffers of one direction. It starts on a page, and lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Arena(pub NonNull<u8>);

impl Arena {
    pub fn new() -> Self {
        let (size, access) = (2 * MAX_SIZE, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses a free address.
        let start =
            unsafe { mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE) };
        Self(NonNull::new(start.expect("no memory for the buffers").cast()).unwrap())
    }
}

impl Figure {
    /// How many messages go before each answer.
    pub fn window(&self) -> usize {
        ((16 << 20) / self.size).clamp(2, WINDOW)
    }

    /// How many operations are posted at a time, each with a buffer of its own.
    pub fn depth(&self) -> usize {
        (POSTED / self.size).clamp(2, WINDOW)
    }
}

/// The messages of one direction, at one of its ends.
#[derive(Clone, Copy)]
pub struct Payload {
    pub arena: Arena,
    words: usize,
    fresh: bool,
    number: u64,
}

impl Payload {
    pub fn new() -> Self {
        Self { arena: Arena::new(), words: 1, fresh: false, number: 0 }
    }

    /// `forward` is from the leader. A stream's answers have 8 bytes.
    pub fn resize(&mut self, figure: Figure, forward: bool) {
        self.words = if forward || figure.test != Test::Stream { figure.size / 8 } else { 1 };
        self.fresh = figure.fresh;
    }

    /// The buffer for a slot. No two share a cache line.
    #[inline(always)]
    pub fn buffer(&self, slot: usize) -> *mut [u8] {
        let start = self.arena.0.as_ptr().wrapping_add(slot * (8 * self.words).max(64));
        slice_from_raw_parts_mut(start, 8 * self.words)
    }

    #[inline(always)]
    fn words(&mut self, slot: usize) -> &mut [u64] {
        // SAFETY: the arena holds the figure's depth of buffers, and no operation has this one.
        unsafe { std::slice::from_raw_parts_mut(self.buffer(slot).cast(), self.words) }
    }

    /// Gives a source's buffers what unchanged messages keep.
    pub fn fill(&mut self, depth: usize) {
        (0..depth).for_each(|slot| count_up(self.words(slot), 0));
    }

    /// Makes the next message.
    #[inline(always)]
    pub fn write(&mut self, slot: usize) -> *const [u8] {
        self.number += 1;
        let Self { number, words, fresh, .. } = *self;
        let message = self.words(slot);
        if fresh {
            count_up(message, number);
        } else {
            (message[0], message[words - 1]) = (number, number);
        }
        self.buffer(slot)
    }

    /// Checks the next message.
    #[inline(always)]
    pub fn read(&mut self, slot: usize) {
        self.number += 1;
        let Self { number, words, fresh, .. } = *self;
        let (message, count) = (self.words(slot), words as u64);
        let sound = match fresh {
            true => {
                sum(message) == count.wrapping_mul(number).wrapping_add(count * (count - 1) / 2)
            }
            false => message[0] == number && message[words - 1] == number,
        };
        assert!(sound, "a message arrived damaged or out of order");
    }

    /// Before a turn that will be audited.
    pub fn wipe(&mut self) {
        self.words(0).fill(0);
    }

    /// Checks the rest of an unchanged message.
    pub fn audit(&mut self) {
        let between = if self.fresh { 0 } else { self.words.saturating_sub(2) };
        let whole = self.words(0).iter().zip(0..).skip(1).take(between).all(|(&it, at)| it == at);
        assert!(whole, "not every byte of a message arrived");
    }
}

#[inline]
fn count_up(words: &mut [u64], first: u64) {
    words.iter_mut().enumerate().for_each(|(at, word)| *word = first + at as u64);
}

#[inline]
fn sum(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, &word| sum.wrapping_add(word))
}
