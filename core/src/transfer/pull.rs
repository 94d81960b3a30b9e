//! Peer copy: the receiver pulls an offered message straight from the sender's buffers.
//!
//! A sender may revoke an offer and reuse its buffers at any moment, without waiting. So a piece
//! counts only if the offers still stood after it was copied. When in doubt, the pull declines and
//! leaves the rest to SAR.

#![allow(unsafe_code)]

use core::ops::Range;

use super::{CopyEngine, Copying, Job, Spans, Ticket};
use crate::layout::Span;
use crate::link::{Link, Port};

/// Where an offered message lies in the sender's memory. Empty if it cannot be pulled.
pub(crate) type Remote = heapless::Vec<Span, { Spans::MAX }, u8>;

pub(crate) enum Pulled {
    /// A piece is in flight, or has come and others are left.
    Busy,
    Done,
    /// These bytes must come by SAR.
    Declined(Range<usize>),
    BadAddress,
}

#[derive(Debug)]
pub(crate) struct Pull {
    from: Remote,
    left: Range<usize>,
    running: Option<(Ticket, usize)>,
}

impl Pull {
    pub fn new(from: Remote, len: usize) -> Self {
        Self { from, left: 0..len, running: None }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Starts or looks at one piece. `revocations` is how many the FIFO has brought.
    ///
    /// # Safety
    /// `to` is a receive's buffers, and stays valid until this pull has ended or is stopped.
    pub unsafe fn step<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        to: &Spans,
        revocations: u32,
    ) -> Pulled {
        let engine = link.port_mut();
        let (copying, len) = match self.running.take() {
            Some((ticket, len)) => (engine.poll(ticket), len),
            None => match self.next_piece(engine, to) {
                // SAFETY: the piece is within `to`, for which the caller vouches.
                Some((job, len)) => (unsafe { engine.start(job, len) }, len),
                None => (Copying::Declined, 0),
            },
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
            _ => Pulled::Declined(self.left.clone()),
        }
    }

    /// The next bytes that lie in one piece on both sides, as far as the engine takes them.
    fn next_piece(&self, engine: &impl CopyEngine, to: &Spans) -> Option<(Job, usize)> {
        let mut skip = self.left.start as u64;
        for span in &self.from {
            if skip < span.length {
                let len = (span.length - skip).min(self.left.len() as u64) as usize;
                let piece = to.piece(self.left.start, len)?;
                let job = Job::Pull { from: span.address.checked_add(skip)?, to: piece.cast() };
                return Some((job, engine.limits(&job)?.admit(&job, piece.len())?));
            }
            skip -= span.length;
        }
        None
    }

    /// Makes sure that no copy is in flight.
    pub fn stop(&mut self, engine: &mut impl CopyEngine) {
        if let Some((ticket, _)) = self.running.take() {
            engine.finish(ticket);
        }
    }
}
