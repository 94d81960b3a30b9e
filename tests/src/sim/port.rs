//! A simulated platform: a doorbell, segments, and a copy engine that is slow, fussy or absent.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ptr::NonNull;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::layout::SegmentRef;
use transom_core::link::{self, Addresses, PoolEntry, Profile};
use transom_core::memory::{Memory, Regions};
use transom_core::transfer::{BATCH, CopyEngine, Copying, Job, Limits, Piece, Routes, Ticket};

use super::heap::Heap;
use super::{Tap, Tapped, Words};
use crate::side::Reach;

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

/// The segments of a run, and whether peers may write each. A name is an index plus one.
#[derive(Clone, Default)]
pub(super) struct Shelf(Rc<RefCell<Vec<(Words, bool)>>>);

impl Shelf {
    pub fn add(&self, len: usize, writable: bool, rng: &mut Rng) -> NonNull<[u8]> {
        let words = <Words>::new(len as u32, rng);
        let memory = NonNull::slice_from_raw_parts(words.whole().base(), words.size());
        self.0.borrow_mut().push((words, writable));
        memory
    }

    /// Where `bytes` lie, if in a segment, and whether they are all of it.
    pub fn find(&self, bytes: *const [u8]) -> Option<(SegmentRef, bool)> {
        self.0.borrow().iter().zip(1..).find_map(|((words, _), segment)| {
            let offset = bytes.addr().wrapping_sub(words.whole().base().addr().get());
            let place = SegmentRef { segment, offset: offset as u64 };
            (offset < words.size()).then_some((place, bytes.len() == words.size()))
        })
    }
}

/// A kind of memory, which decides whether a side on it runs a host's code or firmware's.
pub trait Profiled: Memory + 'static {
    /// Whether it is a host's.
    const HOST: bool;
}

impl Profiled for transom_core::memory::Device {
    const HOST: bool = false;
}

thread_local!(static VISITS: Cell<usize> = const { Cell::new(0) });
thread_local!(static RINGS: Cell<usize> = const { Cell::new(0) });

/// Also says how many entries of the endpoints' tables `run` has visited.
#[cfg(test)]
pub(super) fn visits<T>(run: impl FnOnce() -> T) -> (T, usize) {
    let before = VISITS.get();
    (run(), VISITS.get() - before)
}

/// How often `run` rings a peer.
#[cfg(test)]
pub(super) fn rings(run: impl FnOnce()) -> usize {
    RINGS.set(0);
    run();
    RINGS.get()
}

/// What all the links of one side have in common.
#[derive(Clone)]
pub struct Platform {
    pub(super) tap: Tap,
    pub(super) shelf: Shelf,
    pub(super) reach: Reach,
    /// How many times each pool gets the memory that it asks for.
    pub(super) commits: u32,
}

/// The platform under one simulated link.
pub struct Port<M> {
    regions: Regions<Tapped<M>>,
    platform: Platform,
    attached: Option<Tapped<M>>,
    bell: Bell,
    rng: Rng,
    limits: Option<Limits>,
    /// Whether copies take a while, and serve SAR too.
    is_dma: bool,
    running: HashMap<u32, (Job, usize)>,
    tickets: u32,
    routes: Routes,
    addresses: Addresses,
}

thread_local! {
    /// The start and the end of all that this thread's ranks have offered for peer copy.
    static EXPOSED: std::cell::RefCell<BTreeSet<(u64, u64)>> = Default::default();
}

/// Behind a cache without its hooks, an offer's address can be any number.
fn is_exposed(from: u64, len: usize) -> bool {
    let covers = |&(_, end): &(u64, u64)| end >= from.saturating_add(len as u64);
    EXPOSED.with_borrow(|all| all.range(..=(from, u64::MAX)).rev().any(covers))
}

/// Each look at it takes 4 µs, so that a silent sender soon counts as stalled.
fn clock() -> u64 {
    thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });
    NOW.replace(NOW.get() + 4000)
}

impl<M: Memory> Port<M> {
    pub(super) fn new(
        regions: Regions<Tapped<M>>,
        bell: Bell,
        platform: Platform,
        mut rng: Rng,
    ) -> Self {
        let (align, min, max) = ([1, 1, 4][rng.usize(..3)], rng.usize(..24), rng.usize(64..4000));
        let (limits, is_dma) =
            ((rng.u8(..4) != 0).then_some(Limits { align, min, max }), rng.bool());
        let (attached, running) = (None, HashMap::new());
        Self {
            regions,
            platform,
            attached,
            bell,
            rng,
            limits,
            is_dma,
            running,
            tickets: 0,
            routes: Routes::new(clock),
            // SAFETY: a port stays with its link.
            addresses: unsafe { Addresses::none() },
        }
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
                Job::Pull { from, .. } if !is_exposed(from, len) => return Copying::BadAddress,
                Job::Pull { from, .. } => {
                    let from = std::ptr::with_exposed_provenance::<u8>(from as usize);
                    from.copy_to(bytes.as_mut_ptr(), len);
                }
                Job::Read { from, .. } => self.regions.peer.read(from, &mut bytes),
                Job::Write { from, .. } => from.copy_to(bytes.as_mut_ptr(), len),
                _ => return Copying::Declined,
            }
            match job {
                Job::Pull { to, .. } | Job::Read { to, .. } => to.copy_from(bytes.as_ptr(), len),
                Job::Write { to, .. } => self.regions.own.write(to, &bytes),
                _ => return Copying::Declined,
            }
        }
        if fails { Copying::Declined } else { Copying::Done }
    }
}

impl<M: Profiled> link::Port for Port<M> {
    type Memory = Tapped<M>;
    type Pool = Vec<PoolEntry>;
    const PROFILE: Profile = match Profile::host(&Heap) {
        host if M::HOST => host,
        host => Profile { compact: true, heap: None, ..host },
    };

    fn addresses(&self) -> Option<&Addresses> {
        M::HOST.then_some(&self.addresses)
    }

    fn addresses_mut(&mut self) -> Option<&mut Addresses> {
        M::HOST.then_some(&mut self.addresses)
    }

    fn count_visit() {
        VISITS.set(VISITS.get() + 1);
    }

    fn ring(&mut self) {
        RINGS.set(RINGS.get() + 1);
        if self.platform.tap.lets_out() {
            self.bell.ring();
        }
    }

    fn commit(&mut self, _: usize, _: usize) -> bool {
        self.platform.commits.checked_sub(1).map(|left| self.platform.commits = left).is_some()
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&Tapped<M>> {
        let Platform { shelf, reach, .. } = &self.platform;
        let (words, writable) = shelf.0.borrow()[name as usize - 1].clone();
        let segment = self.attached.insert(Tapped::Segment(words, *reach == Reach::Write));
        (*reach != Reach::None && (writable || !write)).then_some(segment)
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        let start = bytes.expose_provenance() as u64;
        EXPOSED.with_borrow_mut(|all| all.insert((start, start + bytes.len() as u64)));
        Some(start)
    }
}

// SAFETY: a copy is made in one go, within its job, and not at all once it has been finished.
unsafe impl<M: Profiled> CopyEngine for Port<M> {
    fn routes(&mut self) -> Option<&mut Routes> {
        (!self.is_dma).then_some(&mut self.routes)
    }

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

    unsafe fn pull_all(&mut self, pieces: &[Piece]) -> bool {
        assert!(!self.is_dma && (2..=BATCH).contains(&pieces.len()));
        pieces.iter().all(|&Piece { from, to }| {
            // SAFETY: the caller vouches for the piece.
            unsafe { self.start(Job::Pull { from, to: to.cast() }, to.len()) == Copying::Done }
        })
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
