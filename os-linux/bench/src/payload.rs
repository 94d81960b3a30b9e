//! What is sent, and the checks on what arrives.
//!
//! Reading every byte of every message would cost as much as moving it. So each message carries its
//! number at both ends, and between them a pattern that depends on the position. Before each
//! receive, one word of the buffer is spoiled, at a place that moves; afterwards that word and both
//! numbers are checked. Outside the timing, [`audit`] checks every byte of the last message.
//!
//! A *fresh* message is its number over and over: all of it is written, and all of it is checked.

#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::memory::Mapping;

/// An odd number whose multiples look random.
const MIX: u64 = 0x9E37_79B9_7F4A_7C15;

#[inline(always)]
fn pattern(word: usize) -> [u8; 8] {
    (word as u64 + 1).wrapping_mul(MIX).to_le_bytes()
}

/// Writes `number` at the start, as far as it fits, and at the end if there is room for both.
#[inline(always)]
fn mark(message: &mut [u8], number: u64) {
    let (number, len) = (number.to_le_bytes(), message.len());
    match message.first_chunk_mut() {
        Some(start) => *start = number,
        None => message.copy_from_slice(&number[..len]),
    }
    if len >= 16 {
        message[len - 8..].copy_from_slice(&number);
    }
}

#[inline(always)]
fn is_marked(message: &[u8], number: u64) -> bool {
    let (number, len) = (number.to_le_bytes(), message.len());
    match message.first_chunk() {
        Some(start) => *start == number && (len < 16 || message[len - 8..] == number),
        None => *message == number[..len],
    }
}

/// Compiles `$body` twice, so that a CPU with wide vectors uses them, as it does in `memcpy`.
macro_rules! vectorised {
    ($body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn wide<T>(body: impl FnOnce() -> T) -> T {
                body()
            }
            // SAFETY: the CPU has the feature.
            return unsafe {
                wide(
                    #[inline(always)]
                    || $body,
                )
            };
        }
        $body
    }};
}

#[inline(never)]
fn fill(message: &mut [u8], number: u64) {
    let ((words, rest), number) = (message.as_chunks_mut(), number.to_le_bytes());
    rest.copy_from_slice(&number[..rest.len()]);
    vectorised!(words.fill(number))
}

#[inline(never)]
fn is_filled(message: &[u8], number: u64) -> bool {
    let (words, rest) = message.as_chunks();
    let wrong = |bits, word: &[u8; 8]| bits | (u64::from_le_bytes(*word) ^ number);
    vectorised!(words.iter().fold(0, wrong) == 0 && *rest == number.to_le_bytes()[..rest.len()])
}

/// Makes `message` the one with this number.
#[inline(always)]
pub fn write(message: &mut [u8], number: u64, fresh: bool) {
    if fresh { fill(message, number) } else { mark(message, number) }
}

/// Checks the ends of a message, or all of a fresh one.
#[inline(always)]
pub fn check(message: &[u8], number: u64, fresh: bool) -> Result<()> {
    let good = if fresh { is_filled(message, number) } else { is_marked(message, number) };
    if good { Ok(()) } else { damaged(number) }
}

/// Checks the rest of the last message, and wipes it so that it cannot pass for a later one.
pub fn audit(message: &mut [u8], fresh: bool) -> Result<()> {
    let end = if message.len() >= 16 { message.len() - 8 } else { message.len() };
    let (words, rest) = message[..end].as_chunks();
    let whole = words.iter().enumerate().skip(1).all(|(index, word)| *word == pattern(index))
        && (words.is_empty() || *rest == pattern(words.len())[..rest.len()]);
    message.fill(0);
    ensure!(whole || fresh, "not every byte of a message arrived");
    Ok(())
}

#[cold]
#[inline(never)]
fn damaged(number: u64) -> Result<()> {
    bail!("message {number} arrived damaged or out of order")
}

/// The messages of one direction, at one of its ends. A clone has the same buffers, so that all
/// subjects of a figure meet the same caches, and a count of its own.
#[derive(Clone)]
pub struct Payload {
    start: *mut u8,
    len: usize,
    depth: usize,
    _memory: Arc<dyn Any + Send + Sync>,
    fresh: bool,
    ends_only: bool,
    /// How many words lie between the two numbers and hold the pattern.
    between: u64,
    number: u64,
    /// The numbers that have come, less those that were due.
    drift: u64,
}

// SAFETY: a handler must be `Send`, but runs on the one thread that uses all clones.
unsafe impl Send for Payload {}

impl Payload {
    /// `depth` buffers, no two of which share a cache line.
    pub fn new(len: usize, depth: usize, fresh: bool) -> Result<Self> {
        let memory = Arc::new(Mapping::private((depth * len.next_multiple_of(64)).max(1))?);
        let between = if fresh { 0 } else { (len / 8).saturating_sub(2) as u64 };
        let (start, number, drift) = (memory.start, 0, 0);
        Ok(Self {
            start,
            len,
            depth,
            _memory: memory,
            fresh,
            ends_only: false,
            between,
            number,
            drift,
        })
    }

    /// How many bytes the buffers take.
    pub fn span(&self) -> usize {
        self.depth * self.len.next_multiple_of(64)
    }

    /// The same source in other memory.
    ///
    /// # Safety
    /// `memory` keeps a [`span`](Self::span) at `start`, which nothing else writes.
    pub unsafe fn moved(&self, start: *mut u8, memory: Arc<dyn Any + Send + Sync>) -> Self {
        Self { start, _memory: memory, ..*self }.into_source()
    }

    /// Gives the buffers what unchanged messages keep.
    pub fn into_source(mut self) -> Self {
        for slot in 0..self.depth {
            for (index, word) in self.buffer(slot).chunks_mut(8).enumerate() {
                word.copy_from_slice(&pattern(index)[..word.len()]);
            }
        }
        self
    }

    /// For a transport that delivers only the two ends of each message.
    pub fn ends_only(self) -> Self {
        Self { between: 0, ends_only: true, ..self }
    }

    #[inline(always)]
    fn buffer(&mut self, slot: usize) -> &mut [u8] {
        assert!(slot < self.depth);
        let start = self.start.wrapping_add(slot * self.len.next_multiple_of(64));
        // SAFETY: the memory holds this buffer, and only one clone is in use at a time.
        unsafe { std::slice::from_raw_parts_mut(start, self.len) }
    }

    /// Makes the next message.
    #[inline(always)]
    pub fn write(&mut self, slot: usize) -> &[u8] {
        self.number += 1;
        let Self { number, fresh, .. } = *self;
        let message = self.buffer(slot);
        write(message, number, fresh);
        message
    }

    #[inline(always)]
    fn probe(&self, number: u64) -> Option<usize> {
        (self.between != 0)
            .then(|| 1 + (((number.wrapping_mul(MIX) >> 32) * self.between) >> 32) as usize)
    }

    /// The buffer for the message that comes after `ahead` others.
    #[inline(always)]
    pub fn room(&mut self, slot: usize, ahead: usize) -> &mut [u8] {
        let (probe, buffer) = (self.probe(self.number + 1 + ahead as u64), self.buffer(slot));
        if let Some(word) = probe {
            buffer.as_chunks_mut().0[word] = [0; 8];
        }
        buffer
    }

    /// Checks the next message. If they need not be `ordered`, only [`settle`](Self::settle) finds
    /// one that is lost or repeated.
    #[inline(always)]
    pub fn read(&mut self, slot: usize, ordered: bool) -> Result<()> {
        self.number += 1;
        let Self { number: due, fresh, .. } = *self;
        let (probe, message) = (self.probe(due), &*self.buffer(slot));
        let first = message.first_chunk().filter(|_| !ordered);
        let number = first.map_or(due, |first| u64::from_le_bytes(*first));
        if probe.is_some_and(|word| message.as_chunks().0[word] != pattern(word)) {
            return damaged(number);
        }
        check(message, number, fresh)?;
        if !ordered {
            self.drift = self.drift.wrapping_add(number.wrapping_sub(due));
        }
        Ok(())
    }

    pub fn settle(&self) -> Result<()> {
        ensure!(self.drift == 0, "a message was lost or came twice");
        Ok(())
    }

    pub fn audit(&mut self) -> Result<()> {
        let skips = self.fresh || self.ends_only;
        audit(self.buffer(0), skips)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Moves `count` messages with `copy`, which is given each one's index, and audits the last.
    fn deliver(size: usize, count: usize, copy: impl Fn(usize, &[u8], &mut [u8])) -> Result<()> {
        let mut outbox = Payload::new(size, 1, false)?.into_source();
        let mut inbox = Payload::new(size, 1, false)?;
        for index in 0..count {
            copy(index, outbox.write(0), inbox.room(0, 0));
            inbox.read(0, true)?;
        }
        inbox.audit()
    }

    #[test]
    fn messages_from_many_peers_may_pass_each_other_but_not_repeat() {
        let arrive = |numbers: [u64; 3]| {
            let mut inbox = Payload::new(8, 1, false)?;
            for number in numbers {
                write(inbox.room(0, 0), number, false);
                inbox.read(0, false)?;
            }
            inbox.settle()
        };
        assert!(arrive([2, 3, 1]).is_ok() && arrive([2, 3, 2]).is_err());
    }

    #[test]
    fn any_wrong_bit_in_an_audited_message_is_found() {
        for size in 0..50 {
            deliver(size, 300, |_, from, to| to.copy_from_slice(from)).unwrap();
            for at in 0..size {
                let result = deliver(size, 1, |_, from, to| {
                    to.copy_from_slice(from);
                    to[at] ^= 1;
                });
                assert!(result.is_err(), "byte {at} of {size}");
            }
        }
    }

    #[test]
    fn any_wrong_bit_in_a_fresh_message_is_found() {
        for size in [1, 8, 13, 300] {
            let mut message = vec![0; size];
            write(&mut message, 0x0102_0304_0506_0708, true);
            check(&message, 0x0102_0304_0506_0708, true).unwrap();
            for at in 0..size {
                message[at] ^= 1;
                assert!(check(&message, 0x0102_0304_0506_0708, true).is_err(), "{at} of {size}");
                message[at] ^= 1;
            }
        }
    }

    #[test]
    fn a_message_that_never_came_is_found() {
        for size in [1, 8, 4096] {
            let result = deliver(size, 5, |index, from, to| {
                if index != 2 {
                    to.copy_from_slice(from);
                }
            });
            assert_eq!(
                result.unwrap_err().to_string(),
                "message 3 arrived damaged or out of order"
            );
        }
    }

    #[test]
    fn a_gap_cannot_hide_behind_the_message_before() {
        let result = deliver(1 << 16, 20, |index, from, to| {
            let gap = if index == 0 { 0..0 } else { 1 << 14..1 << 15 };
            to[..gap.start].copy_from_slice(&from[..gap.start]);
            to[gap.end..].copy_from_slice(&from[gap.end..]);
        });
        assert!(result.is_err());
    }
}
