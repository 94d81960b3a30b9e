//! A queue of fixed slots from one writer to one reader.
//!
//! The sender fills a slot and then writes its first word, the stamp. The receiver polls that word,
//! so a small message and the news of it arrive in one cache line. The receiver reports a count of
//! consumed slots in memory of its own, which the sender reads only when it seems to be full.
//!
//! ```
//! use core::sync::atomic::AtomicU32;
//! use transom_core::fifo::{Receiver, Ring, Sender};
//! use transom_core::memory::Memory;
//!
//! let (slots, count) = ([const { AtomicU32::new(0) }; 32], [AtomicU32::new(0)]);
//! let (slots, count) = (&slots[..], &count[..]);
//! let ring = Ring { offset: 0, slot_size: 32, slot_count: 4 };
//! let (mut sender, mut receiver) = (Sender::new(ring), Receiver::new(ring));
//!
//! while let Some(slot) = sender.slot() {
//!     slots.write(slot + 4, b"hello"); // The first word is the stamp's.
//!     sender.publish(&slots);
//! }
//!
//! let mut text = [0; 5];
//! slots.read(receiver.peek(&slots).unwrap() + 4, &mut text);
//! assert_eq!(&text, b"hello");
//! receiver.advance();
//! receiver.report(&count, 0);
//!
//! sender.refresh(&count, 0).unwrap();
//! assert_eq!(sender.free(), 1);
//! ```

use crate::layout::{COUNT_START, STAMP_BIT};
use crate::memory::{Barrier, Memory};

/// Where the slots lie in the sender's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ring {
    /// Where the first slot starts, a multiple of 4.
    pub offset: u32,
    /// Bytes in a slot, a multiple of 4.
    pub slot_size: u32,
    /// The number of slots, a power of two.
    pub slot_count: u32,
}

impl Ring {
    #[inline]
    pub(crate) fn slot(&self, count: u32) -> usize {
        let index = count & self.slot_count.wrapping_sub(1);
        self.offset.wrapping_add(index.wrapping_mul(self.slot_size)) as usize
    }
}

/// The stamp that publishes the slot with this count.
#[inline]
pub const fn stamp(count: u32) -> u32 {
    count | STAMP_BIT
}

#[inline]
fn is_stamped(memory: &impl Memory, at: usize, count: u32) -> bool {
    let stamped = memory.load(at) == stamp(count);
    if stamped {
        memory.barrier(Barrier::Acquire);
    }
    stamped
}

/// A consumed count that went backwards, or beyond what was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BadCount(pub u32);

/// The writing end. All its state is private, so nothing that the peer does can mislead it.
#[derive(Debug)]
pub struct Sender {
    ring: Ring,
    sent: u32,
    /// The count that it may reach before any more slots are consumed.
    limit: u32,
}

impl Sender {
    /// A sender on slots whose stamps are 0. See [`clear`](Self::clear).
    pub const fn new(ring: Ring) -> Self {
        Self { ring, sent: COUNT_START, limit: COUNT_START.wrapping_add(ring.slot_count) }
    }

    /// Starts afresh, with every stamp cleared. No receiver may be reading.
    pub fn clear(&mut self, slots: &impl Memory) {
        *self = Self::new(self.ring);
        for index in 0..self.ring.slot_count {
            slots.store(self.ring.slot(index), 0);
        }
    }

    /// Where the slots lie.
    #[inline]
    pub const fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The count of the next slot.
    #[inline]
    pub const fn count(&self) -> u32 {
        self.sent
    }

    /// How many slots were free at the last [`refresh`](Self::refresh), less those used since.
    #[inline]
    pub const fn free(&self) -> u32 {
        self.limit.wrapping_sub(self.sent)
    }

    #[inline]
    const fn consumed(&self) -> u32 {
        self.limit.wrapping_sub(self.ring.slot_count)
    }

    /// Whether the published slot with this count was consumed at the last refresh.
    #[inline]
    pub const fn is_consumed(&self, count: u32) -> bool {
        count.wrapping_sub(self.consumed()) >= self.sent.wrapping_sub(self.consumed())
    }

    /// Reads the count that the receiver reports at `at`.
    #[inline]
    pub fn refresh(&mut self, report: &impl Memory, at: usize) -> Result<(), BadCount> {
        let consumed = report.load(at);
        report.barrier(Barrier::Acquire);
        if consumed.wrapping_sub(self.consumed()) > self.sent.wrapping_sub(self.consumed()) {
            return Err(BadCount(consumed));
        }
        self.limit = consumed.wrapping_add(self.ring.slot_count);
        Ok(())
    }

    /// The offset of the slot to fill next, if it is free.
    #[inline]
    pub fn slot(&self) -> Option<usize> {
        if self.free() != 0 { Some(self.ring.slot(self.sent)) } else { None }
    }

    /// Publishes the slot that [`slot`](Self::slot) gave, and returns its count.
    pub fn publish(&mut self, slots: &impl Memory) -> u32 {
        let count = self.sent;
        slots.barrier(Barrier::Release);
        slots.store(self.ring.slot(count), stamp(count));
        self.advance();
        count
    }

    /// Moves past a slot that has been stamped.
    #[inline]
    pub(crate) fn advance(&mut self) {
        debug_assert!(self.free() != 0);
        self.sent = self.sent.wrapping_add(1);
    }
}

/// The reading end.
#[derive(Debug)]
pub struct Receiver {
    ring: Ring,
    next: u32,
    reported: u32,
}

impl Receiver {
    /// A receiver that has read nothing. It must [`report`](Self::report) before the sender's
    /// first refresh.
    pub const fn new(ring: Ring) -> Self {
        Self { ring, next: COUNT_START, reported: COUNT_START }
    }

    /// Where the slots lie.
    #[inline]
    pub const fn ring(&self) -> &Ring {
        &self.ring
    }

    /// The count of the next slot.
    #[inline]
    pub const fn count(&self) -> u32 {
        self.next
    }

    /// The offset of the next slot, if it has been published.
    #[inline]
    pub fn peek(&self, slots: &impl Memory) -> Option<usize> {
        let slot = self.ring.slot(self.next);
        self.is_stamped(slots, slot).then_some(slot)
    }

    /// Whether the next slot, which lies at `at` in this memory, has been published.
    #[inline]
    pub(crate) fn is_stamped(&self, memory: &impl Memory, at: usize) -> bool {
        is_stamped(memory, at, self.next)
    }

    /// As `peek`, for the slot that lies so many behind the next.
    pub(crate) fn peek_ahead(&self, slots: &impl Memory, ahead: u32) -> Option<usize> {
        let count = self.next.wrapping_add(ahead);
        Some(self.ring.slot(count)).filter(|&slot| is_stamped(slots, slot, count))
    }

    /// Moves past the slot that [`peek`](Self::peek) gave.
    #[inline]
    pub fn advance(&mut self) {
        self.next = self.next.wrapping_add(1);
    }

    /// How many consumed slots the sender has not been told of.
    #[inline]
    pub const fn unreported(&self) -> u32 {
        self.next.wrapping_sub(self.reported)
    }

    /// Hands the consumed slots back, by writing their count at `at`.
    #[inline]
    pub fn report(&mut self, report: &impl Memory, at: usize) {
        report.barrier(Barrier::Release);
        report.store(at, self.next);
        self.reported = self.next;
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicU32;

    use super::*;

    const RING: Ring = Ring { offset: 8, slot_size: 8, slot_count: 4 };

    #[test]
    fn slots_arrive_in_order_across_the_wrap() {
        let words = [const { AtomicU32::new(u32::MAX) }; 10];
        let memory = &words[..];
        let (mut sender, mut receiver) = (Sender::new(RING), Receiver::new(RING));
        sender.clear(&memory);
        let (mut sent, mut received) = (0, 0);
        while received < 100 {
            assert_eq!(receiver.peek(&memory), None);
            while let Some(slot) = sender.slot() {
                memory.store(slot + 4, sent);
                let count = sender.publish(&memory);
                assert!(!sender.is_consumed(count));
                sent += 1;
            }
            assert_eq!(sent, received + 4);
            while let Some(slot) = receiver.peek(&memory) {
                assert_eq!(memory.load(slot + 4), received);
                receiver.advance();
                received += 1;
            }
            receiver.report(&memory, 0);
            sender.refresh(&memory, 0).unwrap();
            assert!(sender.is_consumed(sender.count().wrapping_sub(1)));
        }
        assert_eq!(sender.count(), 100 - 32);
    }

    #[test]
    fn an_impossible_count_is_refused_and_frees_nothing() {
        let words = [const { AtomicU32::new(0) }; 10];
        let memory = &words[..];
        let mut sender = Sender::new(RING);
        sender.publish(&memory);
        for lie in [COUNT_START - 1, COUNT_START + 2, 0] {
            memory.store(0, lie);
            assert_eq!(sender.refresh(&memory, 0), Err(BadCount(lie)));
            assert_eq!(sender.free(), 3);
        }
    }
}
