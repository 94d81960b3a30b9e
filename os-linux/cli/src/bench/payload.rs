//! What is sent, and the checks on what arrives.
//!
//! Reading every byte of every message would cost as much as moving it. So each message carries its
//! number at both ends, and between them a pattern that depends on the position. Before each
//! receive, one word of the buffer is spoiled, at a place that moves; afterwards that word and both
//! numbers are checked. Outside the timing, [`Inbox::audit`] checks every byte of the last message.
//!
//! A *fresh* message is its number over and over: all of it is written, and all of it is checked.

use std::ops::Range;

use anyhow::{Result, bail};
use transom_linux::Segment;

use crate::buffer;

const PAGE: usize = 4096;
/// An odd number whose multiples look random.
const MIX: u64 = 0x9E37_79B9_7F4A_7C15;

/// A buffer that starts on a page, so that no figure depends on the allocator's mood.
struct Aligned {
    bytes: Vec<u8>,
    range: Range<usize>,
}

impl Aligned {
    fn new(len: usize) -> Result<Self> {
        let bytes = buffer::zeroed(len + PAGE)?;
        let start = bytes.as_ptr().addr().wrapping_neg() % PAGE;
        Ok(Self { bytes, range: start..start + len })
    }

    #[inline(always)]
    fn get(&mut self) -> &mut [u8] {
        &mut self.bytes[self.range.clone()]
    }
}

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
            #[allow(unsafe_code)]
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

enum Source {
    Private(Aligned),
    Shared(Segment, usize),
}

/// The source of one side's messages.
pub struct Outbox {
    source: Source,
    number: u64,
    fresh: bool,
}

impl Outbox {
    pub fn new(size: usize, fresh: bool) -> Result<Self> {
        Ok(Self::of(Source::Private(Aligned::new(size)?), fresh))
    }

    pub fn in_segment(size: usize, fresh: bool) -> Result<Self> {
        Ok(Self::of(Source::Shared(Segment::new(size.max(1))?, size), fresh))
    }

    fn of(source: Source, fresh: bool) -> Self {
        let mut outbox = Self { source, number: 0, fresh };
        for (index, word) in outbox.message().chunks_mut(8).enumerate() {
            word.copy_from_slice(&pattern(index)[..word.len()]);
        }
        outbox
    }

    #[inline(always)]
    fn message(&mut self) -> &mut [u8] {
        match &mut self.source {
            Source::Private(buffer) => buffer.get(),
            Source::Shared(segment, len) => &mut segment[..*len],
        }
    }

    /// Has `send` send the next `count` messages.
    #[inline(always)]
    pub fn send(&mut self, count: usize, mut send: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (first, fresh) = (self.number + 1, self.fresh);
        self.number += count as u64;
        let message = self.message();
        for number in first..first + count as u64 {
            write(message, number, fresh);
            send(message)?;
        }
        Ok(())
    }
}

/// Where an [`Outbox`]'s messages arrive.
pub struct Inbox {
    buffer: Aligned,
    number: u64,
    fresh: bool,
}

impl Inbox {
    pub fn new(size: usize, fresh: bool) -> Result<Self> {
        Ok(Self { buffer: Aligned::new(size)?, number: 0, fresh })
    }

    /// Has `recv` receive the next `count` messages, and checks each.
    #[inline(always)]
    pub fn recv(
        &mut self,
        count: usize,
        mut recv: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (message, first) = (self.buffer.get(), self.number + 1);
        self.number += count as u64;
        let between = if self.fresh { 0 } else { (message.len() / 8).saturating_sub(2) as u64 };
        for number in first..first + count as u64 {
            let probe = (between != 0)
                .then(|| 1 + (((number.wrapping_mul(MIX) >> 32) * between) >> 32) as usize);
            if let Some(word) = probe {
                message.as_chunks_mut().0[word] = [0; 8];
            }
            recv(message)?;
            if probe.is_some_and(|word| message.as_chunks().0[word] != pattern(word)) {
                return damaged(number);
            }
            check(message, number, self.fresh)?;
        }
        Ok(())
    }

    pub fn audit(&mut self) -> Result<()> {
        audit(self.buffer.get(), self.number, self.fresh)
    }
}

/// Checks all of the last message, and wipes it so that it cannot pass for a later one.
pub fn audit(message: &mut [u8], number: u64, fresh: bool) -> Result<()> {
    let end = if message.len() >= 16 { message.len() - 8 } else { message.len() };
    let (words, rest) = message[..end].as_chunks();
    let whole = words.iter().enumerate().skip(1).all(|(index, word)| *word == pattern(index))
        && (words.is_empty() || *rest == pattern(words.len())[..rest.len()]);
    message.fill(0);
    if whole || fresh { Ok(()) } else { damaged(number) }
}

#[cold]
fn damaged(number: u64) -> Result<()> {
    bail!("message {number} arrived damaged or out of order")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Moves `count` messages with `copy`, which is given each one's index, and audits the last.
    fn deliver(size: usize, count: usize, copy: impl Fn(usize, &[u8], &mut [u8])) -> Result<()> {
        let (mut outbox, mut inbox) = (Outbox::new(size, false)?, Inbox::new(size, false)?);
        for index in 0..count {
            outbox.send(1, |from| {
                inbox.recv(1, |to| {
                    copy(index, from, to);
                    Ok(())
                })
            })?;
        }
        inbox.audit()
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
