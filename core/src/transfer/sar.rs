//! Segmentation and reassembly: a payload of any length, through a pipeline of buffers.
//!
//! The sender fills one buffer while the receiver drains another. Without buffers, the fragments
//! travel in the slots, so SAR works on every link.
//!
//! ```
//! use core::sync::atomic::AtomicU32;
//! use transom_core::layout::{Capabilities, Geometry, KIND_DATA};
//! use transom_core::link::{Config, Head, Link, PoolEntry, Polled, Sleep};
//! use transom_core::memory::Regions;
//! use transom_core::transfer::sar;
//!
//! let geometry =
//!     Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
//! let config = Config { geometry, capabilities: Capabilities::empty(), sleep: Sleep::Never };
//! let memory = [const { [const { AtomicU32::new(0) }; 128] }; 2];
//! let [mut near, mut far] = [0, 1].map(|side| {
//!     let (own, peer) = (&memory[side][..], &memory[1 - side][..]);
//!     let (port, pool) = (Polled::<_, 2>::default(), [PoolEntry::UNUSED; 2]);
//!     let mut link = Link::new(Regions { own, peer }, port, pool, config).unwrap();
//!     link.open_fresh();
//!     link
//! });
//! near.attach()?;
//! far.attach()?;
//!
//! // 10,000 bytes through two buffers of 128.
//! let (message, mut copy) = ([7; 10_000], [0; 10_000]);
//! let mut sender = sar::Sender::new(Head::new(KIND_DATA, 0), 0..message.len());
//! let mut receiver = sar::Receiver::new(0..message.len() as u64);
//! while !receiver.is_done() {
//!     sender.pump(&mut near, &message[..]);
//!     while let Some(frame) = far.peek()? {
//!         receiver.take(&far.regions().peer, frame.payload(), &mut copy[..])?;
//!         far.consume()?;
//!         far.report();
//!     }
//! }
//! assert_eq!(copy, message);
//! # Ok::<(), transom_core::link::LinkError>(())
//! ```

use core::ops::Range;

use super::spans::{Sink, Spans};
use crate::link::{Extent, Head, Link, LinkError, Port, Source, Violation};
use crate::memory::Memory;

/// The most fragments that one call sends, so that a long message holds up nothing else.
const BURST: usize = 8;

/// Cuts a range of a payload into frames.
#[derive(Clone, Debug)]
pub struct Sender {
    pub(super) head: Head,
    pub(super) left: Range<usize>,
    /// Whether each byte costs credit.
    pub(super) metered: bool,
    /// Whether it is one of several in a row, so that the receiver has work while it fills its first frame.
    pub(super) is_in_stream: bool,
}

impl Sender {
    /// A sender of these bytes of a payload, in frames with this head.
    #[inline]
    pub const fn new(head: Head, range: Range<usize>) -> Self {
        Self { head, left: range, metered: false, is_in_stream: false }
    }

    /// Whether every byte has been sent.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// The offset of the next byte to send.
    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.left.start
    }

    /// Sends the next few fragments, as far as there is room. Pass the same payload each time.
    /// Returns [`is_done`](Self::is_done).
    pub fn pump<P: Port, S: Source + ?Sized>(&mut self, link: &mut Link<P>, source: &S) -> bool {
        for _ in 0..BURST {
            #[cfg(feature = "gpu")]
            if source.meets_gpu()
                && !self.metered
                && let Some(run) = link.take_run(0, self.left.len())
            {
                let sent = link.send_run(run, (self.head, &[]), source, self.left.start);
                let Some(len) = sent else { break };
                self.left.start += len;
                continue;
            }
            if !P::PROFILE.compact
                && !self.is_done()
                && link.port_mut().narrows_pool(self.left.start, self.left.end)
            {
                link.narrow_pool();
            }
            // The receiver can start sooner on a short fragment.
            let pair = 2 * link.buffer_limit();
            if !P::PROFILE.compact
                && !self.metered
                && (self.left.start != 0 || self.is_in_stream)
                && (1..=self.left.len()).contains(&pair)
                && link.send_pair((self.head, &[]), source, self.left.start, pair)
            {
                self.left.start += pair;
                continue;
            }
            let mut len = self.left.len().min(link.frame_limit(0));
            if self.metered {
                len = link.credit(len);
            }
            if len != 0 && link.send(self.head, &[], source, self.left.start, len) {
                link.spend(if self.metered { len } else { 0 });
                self.left.start += len;
            } else if P::PROFILE.compact || len <= link.frame_limit(0) {
                // Otherwise the pool has just turned out to have no memory, and slots must do.
                break;
            }
        }
        self.is_done()
    }
}

/// Puts the frames of a range of a payload together again.
#[derive(Clone, Debug)]
pub struct Receiver {
    left: Range<u64>,
}

impl Receiver {
    /// A receiver of these bytes of a payload.
    #[inline(always)]
    pub const fn new(range: Range<u64>) -> Self {
        Self { left: range }
    }

    /// Whether every byte has come.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// The bytes that have yet to come.
    #[inline]
    pub fn left(&self) -> Range<u64> {
        self.left.clone()
    }

    /// Counts a fragment without copying it, and returns its offset in the payload.
    #[inline]
    pub fn skip(&mut self, fragment: Extent) -> Result<u64, LinkError> {
        let offset = self.left.start;
        if self.advance(fragment.len) { Ok(offset) } else { Err(misfit(fragment)) }
    }

    /// Copies a fragment to its place in `sink`. Bytes beyond the sink's capacity are dropped.
    #[inline(always)]
    pub fn take<S: Sink + ?Sized>(
        &mut self,
        region: &impl Memory,
        fragment: Extent,
        sink: &mut S,
    ) -> Result<(), LinkError> {
        if self.copy(region, fragment, sink) { Ok(()) } else { Err(misfit(fragment)) }
    }

    /// As [`take`](Self::take), by the copy that the link's port finds best for so long a message.
    #[inline(always)]
    pub(super) fn take_from<P: Port>(
        &mut self,
        link: &mut Link<P>,
        fragment: Extent,
        to: &mut Spans,
    ) -> Result<(), LinkError> {
        link.drain_fragment((fragment.len, self.left.end), |peer| self.take(peer, fragment, to))
    }

    // These two say only whether the fragment fits, which takes less code to pass up than an error.
    #[cfg_attr(not(target_os = "none"), inline)]
    fn advance(&mut self, len: usize) -> bool {
        let fits = len != 0 && len as u64 <= self.left.end.saturating_sub(self.left.start);
        if fits {
            self.left.start += len as u64;
        }
        fits
    }

    #[inline]
    fn copy<S: Sink + ?Sized>(
        &mut self,
        region: &impl Memory,
        fragment: Extent,
        sink: &mut S,
    ) -> bool {
        let (offset, fits) = (self.left.start, self.advance(fragment.len));
        if fits
            && let Ok(offset) = usize::try_from(offset)
            && let Some(room) = sink.capacity().checked_sub(offset)
        {
            sink.copy_from(offset, fragment.len.min(room), region, fragment.at);
        }
        fits
    }
}

#[inline]
fn misfit(fragment: Extent) -> LinkError {
    LinkError::Protocol(Violation::Length, fragment.len as u32)
}
