//! Payloads that miss their slot, packed one after the other in a buffer.
//!
//! A frame may name any bytes of the pool, so every reader takes these. The sender needs no report
//! for each, both processors fetch ahead along the buffer, and a reader knows where the next
//! payload will lie before it has seen the frame.
//!
//! From 1 KiB on, payloads in an exchange go *downwards* instead. The next is not written yet when the reader's
//! processor fetches ahead, and the sender would have to take each line back. On a Zen 4, that
//! doubles the time of 4 KiB. So it does in a stream of whole pages, where the port may ask for the same.

use super::frame::Extent;

/// The size of a cache line, for prefetching only.
pub(super) const LINE: usize = 64;
/// Payloads start so far apart that they share no pair of cache lines.
const ALIGN: usize = 2 * LINE;
/// A reader reports at least once in so many bytes, or its sender could run out of credit or buffers
/// for messages that have long been received.
const UNREPORTED: u32 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Packing {
    /// Where the rest of this side's newest buffer starts and ends.
    pub rest: [u32; 2],
    /// The count of the peer's frames when a payload was last copied by the port.
    pub heard: u32,
    /// The peer's last short payload, and the count of its frame.
    pub last: Extent,
    pub count: u32,
    /// A power of two. The first payload in each such block of the peer's region is reported.
    block: u32,
}

impl Packing {
    pub const NONE: Self = Self::new(0);

    /// For a peer whose pool has so many bytes.
    pub const fn new(pool: u32) -> Self {
        let block = if pool / 4 < UNREPORTED { 1 << ((pool / 4) | 1).ilog2() } else { UNREPORTED };
        Self { rest: [0; 2], heard: 0, last: Extent { at: 0, len: 0 }, count: 0, block }
    }

    /// Takes `size` bytes, which it has, from one end of the rest. Returns where they start.
    #[inline]
    pub fn cut(&mut self, size: u32, downwards: bool) -> usize {
        let [start, end] = self.rest;
        self.rest = if downwards { [start, end - size] } else { [start + size, end] };
        (if downwards { end - size } else { start }) as usize
    }

    /// Whether a payload lies next to the last, either way.
    #[inline]
    pub fn is_followed_by(&self, payload: Extent) -> bool {
        let is_below = payload.at.wrapping_add(padded(payload.len)) == self.last.at;
        (payload.at == self.next() || is_below) && payload.at ^ self.last.at < self.block as usize
    }

    #[inline]
    pub fn next(&self) -> usize {
        self.last.at + padded(self.last.len)
    }
}

#[inline]
pub(super) fn padded(len: usize) -> usize {
    (len + ALIGN - 1) & !(ALIGN - 1)
}
