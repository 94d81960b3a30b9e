//! A simulated platform: a doorbell, and a copy engine that is slow, fussy or absent.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::link::{self, PoolEntry};
use transom_core::memory::{Memory, Regions};
use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Ticket};

/// Whether a rank may run.
#[derive(Clone, Debug, Default)]
pub struct Bell(Rc<Cell<bool>>);

impl Bell {
    /// Wakes the rank.
    pub fn ring(&self) {
        self.0.set(true);
    }

    /// Whether the rank is awake.
    pub fn is_rung(&self) -> bool {
        self.0.get()
    }

    /// Puts the rank to sleep.
    pub fn clear(&self) {
        self.0.set(false);
    }
}

/// The platform under one simulated link.
pub struct Port<M> {
    regions: Regions<M>,
    bell: Bell,
    rng: Rng,
    limits: Option<Limits>,
    /// Whether copies take a while, and serve SAR too.
    is_dma: bool,
    running: HashMap<u32, (Job, usize)>,
    tickets: u32,
}

impl<M: Memory> Port<M> {
    pub(super) fn new(regions: Regions<M>, bell: Bell, mut rng: Rng) -> Self {
        let (align, min, max) = ([1, 1, 4][rng.usize(..3)], rng.usize(..24), rng.usize(64..4000));
        let (limits, is_dma) =
            ((rng.u8(..4) != 0).then_some(Limits { align, min, max }), rng.bool());
        Self { regions, bell, rng, limits, is_dma, running: HashMap::new(), tickets: 0 }
    }

    /// Makes a copy, or now and then only scribbles on its target and fails.
    ///
    /// # Safety
    /// As for [`CopyEngine::start`].
    unsafe fn copy(&mut self, job: Job, len: usize) -> Copying {
        let fails = self.rng.u8(..32) == 0;
        let mut bytes = vec![0xEE; len];
        // SAFETY: the caller vouches for this side's buffer. All ranks share one address space, and
        // their nodes keep every buffer until the end of the run.
        unsafe {
            match job {
                _ if fails => {}
                Job::Pull { from, .. } => {
                    let from = std::ptr::with_exposed_provenance::<u8>(from as usize);
                    from.copy_to(bytes.as_mut_ptr(), len);
                }
                Job::Read { from, .. } => self.regions.peer.read(from, &mut bytes),
                Job::Write { from, .. } => from.copy_to(bytes.as_mut_ptr(), len),
            }
            match job {
                Job::Pull { to, .. } | Job::Read { to, .. } => to.copy_from(bytes.as_ptr(), len),
                Job::Write { to, .. } => self.regions.own.write(to, &bytes),
            }
        }
        if fails { Copying::Declined } else { Copying::Done }
    }
}

impl<M: Memory> link::Port for Port<M> {
    type Memory = M;
    type Pool = Vec<PoolEntry>;

    fn ring(&mut self) {
        self.bell.ring();
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        Some(bytes.expose_provenance() as u64)
    }
}

// SAFETY: a copy is made in one go, within its job, and not at all once it has been finished.
unsafe impl<M: Memory> CopyEngine for Port<M> {
    fn limits(&self, job: &Job) -> Option<Limits> {
        self.limits.filter(|_| self.is_dma || matches!(job, Job::Pull { .. }))
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        assert_eq!(self.limits(&job).and_then(|limits| limits.admit(&job, len)), Some(len));
        if !self.is_dma {
            // SAFETY: the caller vouches for the job.
            return unsafe { self.copy(job, len) };
        }
        self.tickets += 1;
        self.running.insert(self.tickets, (job, len));
        Copying::Running(Ticket(self.tickets))
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        if self.rng.bool() {
            assert!(self.running.contains_key(&ticket.0), "a ticket was used after its end");
            return Copying::Running(ticket);
        }
        let (job, len) = self.running.remove(&ticket.0).expect("a ticket was used after its end");
        // SAFETY: the caller of `start` vouched for the job until it has ended.
        unsafe { self.copy(job, len) }
    }

    fn finish(&mut self, ticket: Ticket) {
        self.running.remove(&ticket.0).expect("a ticket was used after its end");
    }
}

impl<M> Drop for Port<M> {
    fn drop(&mut self) {
        assert!(self.running.is_empty() || std::thread::panicking(), "a copy was left in flight");
    }
}
