//! SAR whose copies go to the platform's engine. What it declines or fails goes by CPU.

#![allow(unsafe_code)]

use core::ops::Range;

use super::engine::{CopyEngine, Copying, Job, Ticket};
use super::sar;
use super::spans::{Sink, Spans};
use crate::layout::KIND_DATA;
use crate::link::{Buffer, Extent, Head, Link, LinkError, Port, Source};
use crate::served::Served;

/// Sends `DATA` frames as a [`sar::Sender`] does, with at most one buffer that the engine is filling.
#[derive(Debug)]
pub struct Sender {
    /// The receive's name, in bytes so that an operation's record needs no padding for it.
    receive: [u8; 8],
    left: Range<usize>,
    filling: Option<Served<Filling>>,
}

#[derive(Debug)]
struct Filling {
    buffer: Buffer,
    len: usize,
    copying: Copying,
}

impl Sender {
    pub fn new(receive: u64, range: Range<usize>) -> Self {
        Self { receive: receive.to_ne_bytes(), left: range, filling: None }
    }

    #[inline]
    fn head(&self) -> Head {
        Head::new(KIND_DATA, u64::from_ne_bytes(self.receive))
    }

    #[inline]
    fn pump_by_cpu<P: Port>(
        &mut self,
        link: &mut Link<P>,
        from: &Spans,
        is_in_stream: bool,
    ) -> bool {
        let mut sar =
            sar::Sender { is_in_stream, ..sar::Sender::new(self.head(), self.left.clone()) };
        let is_done = sar.pump(link, from);
        self.left.start = sar.position();
        is_done
    }

    /// How many bytes have yet to go.
    pub fn left(&self) -> usize {
        self.left.len()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.filling.as_deref(), Some(Filling { copying: Copying::Running(_), .. }))
    }

    /// Sends what it can, and returns whether every byte has gone. It `is_in_stream` if another follows.
    ///
    /// # Safety
    /// `from` stays valid until this sender is done or is stopped.
    pub unsafe fn pump<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        from: &Spans,
        is_in_stream: bool,
    ) -> bool {
        if !P::PROFILE.copies {
            return self.pump_by_cpu(link, from, is_in_stream);
        }
        let offset = self.left.start;
        let mut filling = match self.filling.take().map(Served::into_inner) {
            Some(filling) => filling,
            // SAFETY: the caller vouches for `from`.
            None => match unsafe { self.start(link, from) } {
                Some(filling) => filling,
                None => return self.pump_by_cpu(link, from, is_in_stream),
            },
        };
        if let Copying::Running(ticket) = filling.copying {
            filling.copying = link.port_mut().poll(ticket);
        }
        if matches!(filling.copying, Copying::Running(_)) || !link.has_slot() {
            self.filling = Served::new(filling);
            return false;
        }
        let Filling { buffer, len, copying } = filling;
        if copying != Copying::Done {
            from.copy_to(offset, len, &link.regions().own, buffer.offset());
        }
        link.send_buffer(self.head(), &[], buffer, len);
        self.left.start += len;
        self.left.is_empty()
    }

    /// # Safety
    /// As for [`pump`](Self::pump).
    unsafe fn start<P: Port + CopyEngine>(
        &self,
        link: &mut Link<P>,
        from: &Spans,
    ) -> Option<Filling> {
        let piece = from.host_piece(self.left.start, self.left.len().min(link.buffer_limit()))?;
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
        if let Some(Filling { buffer, copying, .. }) = self.filling.take().map(Served::into_inner) {
            if let Copying::Running(ticket) = copying {
                link.port_mut().finish(ticket);
            }
            link.give_back(buffer);
        }
    }
}

/// A [`sar::Receiver`] with at most one fragment that the engine is draining.
#[derive(Debug)]
pub struct Receiver {
    sar: sar::Receiver,
    /// The fragment is kept as first seen: the peer may rewrite its frame during the copy.
    draining: Option<Served<(Ticket, Extent)>>,
}

impl Receiver {
    pub fn new(sar: sar::Receiver) -> Self {
        Self { sar, draining: None }
    }

    pub fn is_done(&self) -> bool {
        self.sar.is_done()
    }

    /// Whether this fragment is the last, and [`take`](Self::take) will have copied it on return.
    pub fn ends_at_once(&self, engine: &impl CopyEngine, fragment: Extent, to: &Spans) -> bool {
        self.sar.left().start + fragment.len as u64 == self.sar.left().end
            && self.draining.is_none()
            && self.job(engine, fragment, to).is_none()
    }

    /// Returns whether the fragment has been copied. If not, its frame must stay at the front, and
    /// be passed again.
    ///
    /// # Safety
    /// `to` is a receive's buffers, and stays valid until this receiver is done or is stopped.
    pub unsafe fn take<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        fragment: Extent,
        to: &mut Spans,
    ) -> Result<bool, LinkError> {
        if !P::PROFILE.copies {
            return self.sar.take_from(link, fragment, to).map(|()| true);
        }
        let engine = link.port_mut();
        let (copying, fragment) = match self.draining.take().map(Served::into_inner) {
            Some((ticket, fragment)) => (engine.poll(ticket), fragment),
            None => match self.job(engine, fragment, to) {
                // SAFETY: the job's target is within `to`, for which the caller vouches.
                Some(job) => (unsafe { engine.start(job, fragment.len) }, fragment),
                None => (Copying::Declined, fragment),
            },
        };
        match copying {
            Copying::Running(ticket) => self.draining = Served::new((ticket, fragment)),
            Copying::Done => _ = self.sar.skip(fragment)?,
            _ => self.sar.take_from(link, fragment, to)?,
        }
        Ok(self.draining.is_none())
    }

    /// The job for a fragment that the engine takes whole.
    fn job(&self, engine: &impl CopyEngine, fragment: Extent, to: &Spans) -> Option<Job> {
        let offset = self.sar.left().start.min(to.capacity() as u64) as usize;
        let piece = to.host_piece(offset, fragment.len)?;
        let job = Job::Read { from: fragment.at, to: piece.cast() };
        (engine.limits(&job)?.admit(&job, piece.len())? == fragment.len).then_some(job)
    }

    /// Makes sure that no copy is in flight.
    pub fn stop(&mut self, engine: &mut impl CopyEngine) {
        if let Some((ticket, _)) = self.draining.take().map(Served::into_inner) {
            engine.finish(ticket);
        }
    }
}
