//! SAR whose copies go to the platform's engine. What it declines or fails goes by CPU.

#![allow(unsafe_code)]

use super::{CopyEngine, Copying, Job, Sink, Spans, Ticket, sar};
use crate::link::{Buffer, Extent, Link, LinkError, Port, Source};

/// A [`sar::Sender`] with at most one buffer that the engine is filling.
#[derive(Debug)]
pub struct Sender {
    sar: sar::Sender,
    filling: Option<Filling>,
}

#[derive(Debug)]
struct Filling {
    buffer: Buffer,
    len: usize,
    copying: Copying,
}

impl Sender {
    pub fn new(sar: sar::Sender) -> Self {
        Self { sar, filling: None }
    }

    /// How many bytes have yet to go.
    pub fn left(&self) -> usize {
        self.sar.left.len()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.filling, Some(Filling { copying: Copying::Running(_), .. }))
    }

    /// Sends what it can, and returns whether every byte has gone.
    ///
    /// # Safety
    /// `from` stays valid until this sender is done or is stopped.
    pub unsafe fn pump<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, from: &Spans) -> bool {
        if !P::PROFILE.copies {
            return self.sar.pump(link, from);
        }
        let offset = self.sar.left.start;
        let mut filling = match self.filling.take() {
            Some(filling) => filling,
            // SAFETY: the caller vouches for `from`.
            None => match unsafe { self.start(link, from) } {
                Some(filling) => filling,
                None => return self.sar.pump(link, from),
            },
        };
        if let Copying::Running(ticket) = filling.copying {
            filling.copying = link.port_mut().poll(ticket);
        }
        if matches!(filling.copying, Copying::Running(_)) || !link.has_slot() {
            self.filling = Some(filling);
            return false;
        }
        let Filling { buffer, len, copying } = filling;
        if copying != Copying::Done {
            from.copy_to(offset, len, &link.regions().own, buffer.offset());
        }
        link.send_buffer(self.sar.head, &[], buffer, len);
        self.sar.left.start += len;
        self.sar.is_done()
    }

    /// # Safety
    /// As for [`pump`](Self::pump).
    unsafe fn start<P: Port + CopyEngine>(
        &self,
        link: &mut Link<P>,
        from: &Spans,
    ) -> Option<Filling> {
        let piece =
            from.host_piece(self.sar.left.start, self.sar.left.len().min(link.buffer_limit()))?;
        let job = |to| Job::Write { from: piece.cast(), to };
        let limits = link.port().limits(&job(0))?;
        let buffer = link.take_buffer()?;
        let job = job(buffer.offset());
        let Some(len) = limits.admit(&job, piece.len()) else {
            link.give_back(buffer);
            return None;
        };
        // SAFETY: the piece is within `from`, for which the caller vouches.
        Some(Filling { copying: unsafe { link.port_mut().start(job, len) }, buffer, len })
    }

    /// Makes sure that no copy is in flight, and that no buffer is held.
    pub fn stop<P: Port + CopyEngine>(&mut self, link: &mut Link<P>) {
        if let Some(Filling { buffer, copying, .. }) = self.filling.take() {
            if let Copying::Running(ticket) = copying {
                link.port_mut().finish(ticket);
            }
            link.give_back(buffer);
        }
    }
}

/// A [`sar::Receiver`] with at most one segment that the engine is draining.
#[derive(Debug)]
pub struct Receiver {
    sar: sar::Receiver,
    /// The segment is kept as first seen: the peer may rewrite its frame during the copy.
    draining: Option<(Ticket, Extent)>,
}

impl Receiver {
    pub fn new(sar: sar::Receiver) -> Self {
        Self { sar, draining: None }
    }

    pub fn is_done(&self) -> bool {
        self.sar.is_done()
    }

    /// Whether this segment is the last, and [`take`](Self::take) will have copied it on return.
    pub fn ends_at_once(&self, engine: &impl CopyEngine, segment: Extent, to: &Spans) -> bool {
        self.sar.left().start + segment.len as u64 == self.sar.left().end
            && self.draining.is_none()
            && self.job(engine, segment, to).is_none()
    }

    /// Returns whether the segment has been copied. If not, its frame must stay at the front, and
    /// be passed again.
    ///
    /// # Safety
    /// `to` is a receive's buffers, and stays valid until this receiver is done or is stopped.
    pub unsafe fn take<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        segment: Extent,
        to: &mut Spans,
    ) -> Result<bool, LinkError> {
        if !P::PROFILE.copies {
            return self.sar.take(&link.regions().peer, segment, to).map(|()| true);
        }
        let engine = link.port_mut();
        let (copying, segment) = match self.draining.take() {
            Some((ticket, segment)) => (engine.poll(ticket), segment),
            None => match self.job(engine, segment, to) {
                // SAFETY: the job's target is within `to`, for which the caller vouches.
                Some(job) => (unsafe { engine.start(job, segment.len) }, segment),
                None => (Copying::Declined, segment),
            },
        };
        match copying {
            Copying::Running(ticket) => self.draining = Some((ticket, segment)),
            Copying::Done => _ = self.sar.skip(segment)?,
            _ => self.sar.take(&link.regions().peer, segment, to)?,
        }
        Ok(self.draining.is_none())
    }

    /// The job for a segment that the engine takes whole.
    fn job(&self, engine: &impl CopyEngine, segment: Extent, to: &Spans) -> Option<Job> {
        let offset = self.sar.left().start.min(to.capacity() as u64) as usize;
        let piece = to.host_piece(offset, segment.len)?;
        let job = Job::Read { from: segment.at, to: piece.cast() };
        (engine.limits(&job)?.admit(&job, piece.len())? == segment.len).then_some(job)
    }

    /// Makes sure that no copy is in flight.
    pub fn stop(&mut self, engine: &mut impl CopyEngine) {
        if let Some((ticket, _)) = self.draining.take() {
            engine.finish(ticket);
        }
    }
}
