//! Peer copy: the receiver pulls an offered message straight from the sender's buffers, from a
//! segment, or from a lent buffer of the sender's pool.
//!
//! A sender may revoke an offer and reuse its buffers at any moment, without waiting. So a piece
//! counts only if the offers still stood after it was copied. When in doubt, the pull declines and
//! leaves the rest to SAR.

#![allow(unsafe_code)]

use core::ops::Range;

use super::engine::{CopyEngine, Copying, Job, Piece, Ticket};
use super::spans::{Sink, Spans};
use crate::layout::{Capabilities, Span};
use crate::link::{Link, Port, Protocol};
use crate::memory::{Bytes, Memory, fits};
use crate::served::Served;

/// The most that one step copies from or to a segment.
pub(crate) const SEGMENT_BURST: usize = 4 << 20;

/// Whether a receiver on this port ever takes bytes from where an offer says that they lie.
#[inline]
pub(crate) const fn can_pull<P: Port>() -> bool {
    P::PROFILE.copies || P::PROFILE.has(Capabilities::LOANS.union(Capabilities::SEGMENTS))
}

/// How many of the sender's buffers a receiver pulls from. Firmware saves the RAM, and gets any
/// after the first by SAR.
const KEPT_SPANS: usize = if cfg!(target_os = "none") { 1 } else { Spans::MAX };

/// Where an offered message lies.
#[derive(Clone, Debug)]
#[repr(u8)] // A tag of its own makes the shortest code.
pub enum Remote {
    /// In the sender's private memory. Without spans, it cannot be pulled.
    Private(heapless::Vec<Span, KEPT_SPANS, u8>),
    Shared {
        viewable: bool,
        at: Mapped,
    },
}

/// A place that this side can map: in the segment with this name, or else in the sender's region.
#[derive(Clone, Copy, Debug)]
pub struct Mapped {
    pub segment: Option<u64>,
    pub offset: u64,
}

impl Mapped {
    pub fn protocol(&self) -> Protocol {
        if self.segment.is_some() { Protocol::Segment } else { Protocol::Loan }
    }

    #[inline]
    fn memory<'l, P: Port>(&self, link: &'l mut Link<P>) -> Option<&'l P::Memory> {
        match self.segment {
            _ if !P::PROFILE.has(Capabilities::LOANS | Capabilities::SEGMENTS) => None,
            Some(name) => link.port_mut().segment(name, false),
            None => Some(&link.regions().peer),
        }
    }

    /// The `len` bytes there, if they can be read in place.
    #[inline]
    pub fn bytes<'l, P: Port>(
        &self,
        link: &'l mut Link<P>,
        len: u64,
    ) -> Option<Bytes<'l, P::Memory>> {
        Bytes::new(self.memory(link)?, self.offset, len)
    }
}

impl Remote {
    pub fn at(span: Span) -> Self {
        Self::Private(heapless::Vec::from_array([span]))
    }

    pub fn is_pullable(&self) -> bool {
        !matches!(self, Self::Private(spans) if spans.is_empty())
    }

    /// Whether the sender has it in GPU memory, which it shares as it would a segment.
    #[cfg(feature = "gpu")]
    fn is_on_gpu(&self) -> bool {
        let is_so = |span: &Span| super::gpu::is_gpu_address(span.address);
        matches!(self, Self::Private(spans) if spans.first().is_some_and(is_so))
    }

    /// Where it lies, if that is one piece of GPU memory.
    #[cfg(feature = "gpu")]
    pub fn one_gpu_span(&self) -> Option<Span> {
        match self {
            Self::Private(spans) if spans.len() == 1 && self.is_on_gpu() => spans.first().copied(),
            _ => None,
        }
    }

    /// How it moves unless that is declined.
    pub fn protocol(&self) -> Protocol {
        match self {
            _ if !self.is_pullable() => Protocol::Sar,
            #[cfg(feature = "gpu")]
            _ if self.is_on_gpu() => Protocol::Segment,
            Self::Private(_) => Protocol::PeerCopy,
            Self::Shared { at, .. } => at.protocol(),
        }
    }

    /// Where its `len` bytes lie, if they may and can be read in place. They are then prefetched.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn viewable<P: Port>(&self, link: &mut Link<P>, len: u64) -> Option<Served<Mapped>> {
        let &Self::Shared { at, viewable: true } = self else { return None };
        // Both come together with what the user reads first, and not one after the other.
        at.bytes(link, len)?.prefetch();
        link.read_revoked_ahead();
        Served::new(at)
    }
}

pub enum Pulled {
    /// A piece is in flight, or has come and others are left.
    Busy,
    Done,
    /// These bytes must come by SAR.
    Declined(Range<usize>),
    /// A loan cannot come by SAR. Its copy is worth repeating once a revocation has been read.
    Void,
    BadAddress,
}

#[derive(Debug)]
pub struct Pull {
    from: Remote,
    left: Range<usize>,
    running: Option<(Ticket, usize)>,
}

impl Pull {
    pub fn new(from: Remote, len: usize) -> Self {
        Self { from, left: 0..len, running: None }
    }

    /// Makes these the bytes that are left. No copy may be in flight.
    pub fn aim(&mut self, range: Range<usize>) {
        self.left = range;
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// How many bytes are left.
    pub fn left(&self) -> usize {
        self.left.len()
    }

    /// All of the message, if that is one job for the engine, which has not begun.
    pub fn whole(&self, engine: &impl CopyEngine, to: &Spans) -> Option<Piece> {
        let (Job::Pull { from, to }, len) = self.next_piece(engine, to)? else { return None };
        (self.left == (0..len) && !self.is_running())
            .then_some(Piece { from, to: core::ptr::slice_from_raw_parts_mut(to, len) })
    }

    /// Whether its first step would not decline without a try.
    pub fn can_start(&self, engine: &impl CopyEngine, to: &Spans) -> bool {
        matches!(self.from, Remote::Shared { .. }) || self.next_piece(engine, to).is_some()
    }

    /// Starts or looks at one piece. `revocations` is how many the FIFO has brought.
    ///
    /// # Safety
    /// `to` is a receive's buffers, and stays valid until this pull has ended or is stopped.
    pub unsafe fn step<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        to: &mut Spans,
        revocations: u32,
    ) -> Pulled {
        // Unlike an address in a process, a handle must not even be tried once it may have been freed.
        #[cfg(feature = "gpu")]
        if self.running.is_none() && self.from.is_on_gpu() && !link.offers_stand(revocations) {
            return Pulled::Declined(self.left.clone());
        }
        let (copying, len) = if let Some((ticket, len)) = self.running.take() {
            (link.port_mut().poll(ticket), len)
        } else if let Some((job, len)) = self.next_piece(link.port(), to) {
            if !P::PROFILE.compact {
                link.read_revoked_ahead();
            }
            // SAFETY: the piece is within `to`, for which the caller vouches.
            (unsafe { link.port_mut().start(job, len) }, len)
        // SAFETY: the caller vouches for `to`.
        } else if let Some(started) = unsafe { self.offload_shared(link.port_mut(), to) } {
            started
        } else {
            self.copy_shared(link, to).map_or((Copying::Declined, 0), |len| (Copying::Done, len))
        };
        match copying {
            Copying::Running(ticket) => {
                self.running = Some((ticket, len));
                Pulled::Busy
            }
            Copying::Done if link.offers_stand(revocations) => {
                self.left.start += len;
                if self.left.is_empty() { Pulled::Done } else { Pulled::Busy }
            }
            Copying::BadAddress if link.offers_stand(revocations) => Pulled::BadAddress,
            Copying::Done
                if P::PROFILE.has(Capabilities::LOANS)
                    && self.from.protocol() == Protocol::Loan =>
            {
                Pulled::Void
            }
            _ => Pulled::Declined(self.left.clone()),
        }
    }

    /// The next bytes that lie in one piece on both sides, as far as the engine takes them.
    fn next_piece(&self, engine: &impl CopyEngine, to: &Spans) -> Option<(Job, usize)> {
        let Remote::Private(spans) = &self.from else { return None };
        let mut skip = self.left.start as u64;
        for span in spans {
            if skip < span.length {
                let len = (span.length - skip).min(self.left.len() as u64) as usize;
                let piece = to.piece(self.left.start, len)?;
                let job = Job::Pull { from: span.address.checked_add(skip)?, to: piece.cast() };
                #[cfg(feature = "gpu")]
                let job = match job {
                    Job::Pull { from, to: room } if self.from.is_on_gpu() => {
                        Job::PullGpu { from, to: room, gpu: to.gpu() }
                    }
                    _ if to.is_on_gpu() => return None,
                    _ => job,
                };
                return Some((job, engine.limits(&job)?.admit(&job, piece.len())?));
            }
            skip -= span.length;
        }
        None
    }

    /// Gives the next bytes in shared memory to the engine, if that takes them.
    ///
    /// # Safety
    /// As for [`step`](Self::step).
    #[cfg(feature = "offload")]
    unsafe fn offload_shared(
        &self,
        engine: &mut impl CopyEngine,
        to: &Spans,
    ) -> Option<(Copying, usize)> {
        let Remote::Shared { at: Mapped { segment, offset }, .. } = self.from else { return None };
        let (from, piece) = (
            offset.checked_add(self.left.start as u64)?,
            to.host_piece(self.left.start, self.left.len())?,
        );
        let job = Job::Shared { segment, from, to: piece.cast() };
        let len = engine.limits(&job)?.admit(&job, piece.len())?;
        // SAFETY: the piece is within `to`, for which the caller vouches.
        Some((unsafe { engine.start(job, len) }, len)).filter(|it| it.0 != Copying::Declined)
    }

    #[cfg(not(feature = "offload"))]
    unsafe fn offload_shared(
        &self,
        _: &mut impl CopyEngine,
        _: &Spans,
    ) -> Option<(Copying, usize)> {
        None
    }

    /// Copies the next bytes from shared memory, and returns how many.
    fn copy_shared<P: Port>(&self, link: &mut Link<P>, to: &mut Spans) -> Option<usize> {
        let Remote::Shared { at, .. } = self.from else { return None };
        let (memory, at) = (at.memory(link)?, at.offset);
        let at = usize::try_from(at).ok().filter(|&at| fits(at, self.left.end, memory.size()))?;
        let len = self.left.len().min(SEGMENT_BURST);
        to.copy_from(self.left.start, len, memory, at + self.left.start);
        Some(len)
    }

    /// Makes sure that no copy is in flight.
    pub fn stop(&mut self, engine: &mut impl CopyEngine) {
        if let Some((ticket, _)) = self.running.take() {
            engine.finish(ticket);
        }
    }
}
