//! The firmware's state for one client, and the ring buffer of what it has not read.
//!
//! ```text
//!         LISTEN             OPEN            accept            close           CLOSE
//!   Free -------> Listening ------> Arrived -------> Accepted ------> Closing ------> Free
//! ```

use super::error::End;
use super::packet::HEADER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Free,
    Listening,
    Arrived,
    Accepted,
    Closing,
}

/// Storage for one client of a [`Channel`](super::Channel).
#[derive(Debug)]
pub struct Conversation {
    pub(super) phase: Phase,
    /// Set once no more will come. What is in the ring can still be read.
    pub(super) end: Option<End>,
    /// How the client has left, if it has. Its last messages may still be on their way.
    pub(super) gone: Option<End>,
    /// Whether the host has yet to be told to drop the start of a message.
    pub(super) owes_cancel: bool,
    /// Its place in the order in which the channel's clients have come.
    pub(super) arrival: u8,
    pub(super) bookmark: Bookmark,
    /// Counts its uses, so that neither a stale `Client` nor a stale `OPEN` reaches a later one.
    pub(super) ticket: u32,
    /// The bytes of packets that this side may still send.
    pub(super) credit: u32,
    /// The bytes of packets that have been read, and that the host has not been granted again.
    pub(super) freed: usize,
    /// Where the ring's unread bytes start, and how many they are.
    head: usize,
    filled: usize,
    /// What is left of the packet that is being read, and whether that ends a message.
    left: u16,
    is_last: bool,
}

/// How far a receive had come in a message when it was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bookmark {
    /// How many bytes it had read.
    pub len: usize,
    /// A hash of those in its buffer, since nothing binds the next receive to bring them again.
    sum: u32,
}

impl Bookmark {
    /// The start of a message.
    pub const NONE: Self = Self { len: 0, sum: 0 };

    /// The place once `len` bytes in all have been read, of which `buffer` has the first.
    #[must_use]
    pub fn moved_to(self, len: usize, buffer: &[u8]) -> Self {
        let add =
            |sum: u32, &byte| (sum ^ u32::from(byte)).wrapping_add(1).wrapping_mul(0x0100_0193);
        Self { len, sum: buffer.iter().take(len).skip(self.len).fold(self.sum, add) }
    }

    /// Whether `buffer` still starts with what had been read.
    pub fn is_in(self, buffer: &[u8]) -> bool {
        Self::NONE.moved_to(self.len, buffer) == self
    }
}

/// What one read has given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Piece {
    /// How many bytes.
    pub len: usize,
    /// Whether they end a message.
    pub is_last: bool,
}

impl Conversation {
    /// Storage that has not been used.
    pub const UNUSED: Self = Self {
        phase: Phase::Free,
        end: None,
        gone: None,
        owes_cancel: false,
        arrival: 0,
        bookmark: Bookmark::NONE,
        ticket: 0,
        credit: 0,
        freed: 0,
        head: 0,
        filled: 0,
        left: 0,
        is_last: false,
    };

    /// Whether the host may send on it.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Arrived | Phase::Accepted) && self.end.is_none()
    }

    pub(super) fn abort(&mut self) {
        (self.end, self.filled) = (Some(End::Aborted), 0);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// Whether the host has the credit for so many more bytes in the ring.
    pub(super) fn admits(&self, ring: &[u8], len: usize) -> bool {
        self.filled + self.freed + len <= ring.len()
    }

    /// Writes a `prefix` and `len` bytes that it [admits](Self::admits) behind the unread ones. `copy`
    /// gives those from an offset on. They count only once they are [kept](Self::keep).
    pub(super) fn stage(
        &self,
        ring: &mut [u8],
        prefix: &[u8],
        len: usize,
        copy: impl Fn(usize, &mut [u8]),
    ) {
        let mut at = self.head + self.filled;
        for &byte in prefix {
            run(ring, &mut at, 1).fill(byte);
        }
        let mut done = 0;
        while done < len {
            let part = run(ring, &mut at, len - done);
            copy(done, part);
            done += part.len();
        }
    }

    pub(super) fn keep(&mut self, len: usize) {
        self.filled += len;
    }

    /// Moves the oldest part of a message to `buffer`, or as much of it as fits. The ring is not empty.
    pub(super) fn pop(&mut self, ring: &mut [u8], buffer: &mut [u8]) -> Piece {
        // The prefixes of a `BATCH` are the host's, so none is believed beyond what has come.
        if self.left == 0 {
            let mut prefix = [0; HEADER];
            self.copy_out(ring, prefix.get_mut(..self.filled.min(HEADER)).unwrap_or_default());
            let prefix = u32::from_le_bytes(prefix);
            let len = self.filled.min((prefix >> 1) as usize);
            (self.left, self.is_last) = (len as u16, prefix & 1 != 0);
        }
        let len = buffer.len().min(self.left.into());
        self.copy_out(ring, buffer.get_mut(..len).unwrap_or_default());
        self.left -= len as u16;
        Piece { len, is_last: self.is_last && self.left == 0 }
    }

    fn copy_out(&mut self, ring: &mut [u8], mut to: &mut [u8]) {
        (self.filled, self.freed) = (self.filled - to.len(), self.freed + to.len());
        while let part @ [_, ..] = run(ring, &mut self.head, to.len())
            && let Some((first, rest)) = to.split_at_mut_checked(part.len())
        {
            first.copy_from_slice(part);
            to = rest;
        }
    }
}

/// Up to `most` adjacent bytes of a ring at `at`, which is less than two laps in, and moves past them.
#[inline(never)]
fn run<'a>(ring: &'a mut [u8], at: &mut usize, most: usize) -> &'a mut [u8] {
    let start = at.checked_sub(ring.len()).unwrap_or(*at);
    *at = ring.len().min(start + most);
    ring.get_mut(start..*at).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::super::packet::prefix;
    use super::*;

    #[test]
    fn packets_come_out_as_they_went_in_wherever_the_ring_wraps() {
        let (mut it, mut ring) = (Conversation::UNUSED, [0; 23]);
        for round in 0..400u32 {
            let packets = [round % 9, round % 7].map(|len| (0..len).map(|at| (at + round) as u8));
            let packets = packets.map(Vec::from_iter);
            for (number, packet) in packets.iter().enumerate() {
                assert!(it.admits(&ring, HEADER + packet.len()));
                let prefix = prefix(packet.len(), number == 1);
                it.stage(&mut ring, &prefix, packet.len(), |at, to| {
                    to.copy_from_slice(&packet[at..][..to.len()])
                });
                it.keep(HEADER + packet.len());
            }
            let (mut message, mut buffer, mut is_last) = (Vec::<u8>::new(), [0; 3], false);
            while !is_last {
                let piece = it.pop(&mut ring, &mut buffer);
                message.extend(&buffer[..piece.len]);
                is_last = piece.is_last;
            }
            assert_eq!(message, packets.concat());
            assert_eq!((it.filled, it.freed), (0, message.len() + 2 * HEADER));
            assert!(!it.admits(&ring, ring.len()), "nothing has been granted again");
            it.freed = 0;
        }
    }
}
