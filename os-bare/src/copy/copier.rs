//! The usual engine: address translation, cache upkeep, and DMA where it serves.

#![allow(unsafe_code)]

use core::ptr::{NonNull, with_exposed_provenance_mut};

use transom_core::layout::SegmentRef;
use transom_core::memory::{Barrier, Device, Memory};
use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Ticket};

use super::dma::{Dma, NoDma};
use super::engine::{Aperture, Engine};
use crate::memory::{Cache, NoCache};

/// The most copies in flight.
const FLIGHTS: usize = 8;
/// The most that the CPU pulls in one step, which may run with interrupts masked. If the controller
/// leaves it more, the message goes on by SAR.
const CPU_STEP: usize = 4096;

/// A copy that the controller is making.
#[derive(Clone, Copy)]
struct Flight {
    ticket: Ticket,
    from: usize,
    to: usize,
    len: usize,
    kind: Direction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Pull,
    Read,
    Write,
}

/// Copies for one link.
#[must_use]
pub struct Copier<X = NoDma, C = NoCache> {
    dma: X,
    cache: C,
    lent: &'static [Aperture],
    borrowed: &'static [Aperture],
    writable: &'static [Aperture],
    /// The addresses of the two regions.
    own: usize,
    peer: usize,
    flights: heapless::Vec<Flight, FLIGHTS>,
}

impl<X: Dma, C: Cache> Copier<X, C> {
    /// An engine with this controller, for a core with this cache. With a cache, the controller
    /// fills only buffers that are made of whole lines.
    pub const fn new(dma: X, cache: C) -> Self {
        let flights = heapless::Vec::new();
        Self { dma, cache, lent: &[], borrowed: &[], writable: &[], own: 0, peer: 0, flights }
    }

    /// This side's memory that the peer can read. A message elsewhere goes by SAR.
    pub fn lend(self, lent: &'static [Aperture]) -> Self {
        Self { lent, ..self }
    }

    /// The peer's memory that this side can read. An offer of any other address goes by SAR.
    ///
    /// # Safety
    /// Each aperture stays mapped as the window's kind of memory, is made of whole words and cache
    /// lines, and is used by nothing else in this image.
    pub unsafe fn borrow(self, borrowed: &'static [Aperture]) -> Self {
        Self { borrowed, ..self }
    }

    /// Segments of the peer's that this side may write too, which it does on coherent memory.
    ///
    /// # Safety
    /// As for [`borrow`](Self::borrow). Their owner also holds no reference to bytes while this side
    /// writes them, which its endpoint's lock does not see to.
    pub unsafe fn borrow_mut(self, writable: &'static [Aperture]) -> Self {
        Self { writable, ..self }
    }

    /// The controller's limits, narrowed so that no line is shared with other data.
    fn dma_limits(&self) -> Option<Limits> {
        self.dma.limits().map(|limits| Limits { align: limits.align.max(C::LINE), ..limits })
    }

    /// How much of the start of a copy the controller takes.
    fn admit(&self, from: usize, to: usize, len: usize) -> Option<usize> {
        self.dma_limits()?.admit(&Job::Read { from, to: with_exposed_provenance_mut(to) }, len)
    }

    /// This core's address for bytes that the peer has offered.
    fn translate(&self, address: u64, len: usize) -> Option<usize> {
        let inside =
            |it: &Aperture| Some(it.local + it.holds(address.checked_sub(it.shared), len)?);
        self.borrowed.iter().find_map(inside)
    }

    /// # Safety
    /// `from` is in a borrowed aperture, and `to` is a job's buffer.
    unsafe fn pull_by_cpu(&self, from: usize, to: usize, len: usize) -> Copying {
        let skip = from % 4;
        let Some(words) = NonNull::new(with_exposed_provenance_mut(from - skip)) else {
            return Copying::Declined;
        };
        // SAFETY: the aperture is made of whole words and lines, none of which this side writes.
        unsafe {
            self.cache.invalidate(from, len);
            let to = core::slice::from_raw_parts_mut(with_exposed_provenance_mut(to), len);
            Device::from_raw(words, (skip + len).next_multiple_of(4)).read(skip, to);
        }
        Copying::Done
    }

    /// # Safety
    /// As for [`Dma::start`], for a copy that [`admit`](Self::admit) takes whole.
    unsafe fn launch(&mut self, kind: Direction, from: usize, to: usize, len: usize) -> Copying {
        if self.flights.is_full() {
            return Copying::Declined;
        }
        // A dirty line must reach the controller, or else must not fall on its result later.
        self.cache.clean(if kind == Direction::Write { from } else { to }, len);
        Barrier::system();
        // SAFETY: the caller makes the same promise.
        let Some(ticket) = (unsafe { self.dma.start(from, to, len) }) else {
            return Copying::Declined;
        };
        let _ = self.flights.push(Flight { ticket, from, to, len, kind });
        Copying::Running(ticket)
    }

    /// Forgets a copy that has ended, and lets this core see what it wrote.
    fn land(&mut self, ticket: Ticket) -> Option<Flight> {
        let flight = self.flights.iter().copied().find(|flight| flight.ticket == ticket)?;
        self.flights.retain(|flight| flight.ticket != ticket);
        Barrier::system();
        // SAFETY: the target is whole lines that were clean, and that this core has left alone.
        unsafe { self.cache.invalidate(flight.to, flight.len) };
        Some(flight)
    }
}

// SAFETY: each copy stays within its job, and the controller makes the same promise.
unsafe impl<X: Dma, C: Cache> CopyEngine for Copier<X, C> {
    fn limits(&self, job: &Job) -> Option<Limits> {
        let Job::Pull { from, to } = *job else { return self.dma_limits() };
        let by_dma = self.admit(self.translate(from, 1)?, to.addr(), usize::MAX);
        Some(Limits { align: 1, min: 1, max: by_dma.unwrap_or(CPU_STEP) })
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        let (kind, from, to) = match job {
            Job::Pull { from, to } => match self.translate(from, len) {
                Some(from) => (Direction::Pull, from, to.expose_provenance()),
                None => return Copying::Declined,
            },
            Job::Read { from, to } => (Direction::Read, self.peer + from, to.expose_provenance()),
            Job::Write { from, to } => (Direction::Write, from.expose_provenance(), self.own + to),
            _ => return Copying::Declined,
        };
        let head = self.admit(from, to, len).unwrap_or(0);
        // SAFETY: the caller vouches for its buffer, the link has checked any offset in a region,
        // and `translate` any address. The two parts of a pull share no line.
        unsafe {
            let started = match head {
                0 => Copying::Declined,
                _ if kind != Direction::Pull && head != len => Copying::Declined,
                _ => self.launch(kind, from, to, head),
            };
            match (kind, started) {
                (Direction::Pull, Copying::Declined) if len <= CPU_STEP => {
                    self.pull_by_cpu(from, to, len)
                }
                (Direction::Pull, Copying::Running(_)) if head != len => {
                    self.pull_by_cpu(from + head, to + head, len - head);
                    started
                }
                _ => started,
            }
        }
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        let copying = self.dma.poll(ticket);
        if let Copying::Running(_) = copying {
            return Copying::Running(ticket);
        }
        match self.land(ticket) {
            Some(_) if copying == Copying::Done => Copying::Done,
            Some(Flight { kind: Direction::Pull, from, to, len, .. }) if len <= CPU_STEP => {
                // SAFETY: these are the ends that `start` checked, and the job has not ended.
                unsafe { self.pull_by_cpu(from, to, len) }
            }
            _ => Copying::Declined,
        }
    }

    fn finish(&mut self, ticket: Ticket) {
        self.dma.finish(ticket);
        self.land(ticket);
    }
}

// SAFETY: each segment is an aperture that was borrowed with that promise.
unsafe impl<X: Dma, C: Cache> Engine for Copier<X, C> {
    fn set_regions(&mut self, own: usize, peer: usize) {
        (self.own, self.peer) = (own, peer);
    }

    fn pulls(&self) -> bool {
        !self.borrowed.is_empty()
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.locate(bytes).and_then(|place| place.segment.checked_add(place.offset))
    }

    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef> {
        let (start, len) = (bytes.cast::<u8>().expose_provenance(), bytes.len());
        let place = self.lent.iter().find_map(|it| {
            let offset = it.holds(start.checked_sub(it.local).map(|offset| offset as u64), len)?;
            Some(SegmentRef { segment: it.shared, offset: offset as u64 })
        })?;
        self.cache.clean(start, len);
        Some(place)
    }

    fn segment(&self, name: u64, write: bool) -> Option<Aperture> {
        let readable = if write { &[] } else { self.borrowed };
        self.writable.iter().chain(readable).find(|it| it.shared == name).copied()
    }
}
