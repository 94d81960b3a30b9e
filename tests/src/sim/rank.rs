//! One simulated rank: the core's endpoint, with the scheduler in place of an operating system.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;
use transom_core::endpoint::{
    self, Bucket, End, Endpoint, Error, Filter, Message, OpId, PeerId, Storage, To, Wait,
};
use transom_core::layout::{Capabilities, Frame, Geometry};
use transom_core::link::{self, Link, Sleep};
use transom_core::memory::Memory;
use transom_core::transfer::Spans;

use super::{Bell, Half, Port};
use crate::cases::{Case, Store};
use crate::node::GONE;
use crate::side::{Limits, News, Patience, Side};

/// What the ranks know of each other without their links.
pub(super) struct Board {
    pub now: Cell<u64>,
    pub bells: Vec<Bell>,
    stages: Vec<Cell<u32>>,
    /// How each rank has ended, and whether the others may know yet.
    ends: Vec<Cell<Option<(End, bool)>>>,
}

impl Board {
    pub fn new(ranks: usize) -> Self {
        let bells: Vec<_> = (0..ranks).map(|_| Bell::default()).collect();
        bells.iter().for_each(Bell::ring);
        let (stages, ends) = (vec![Cell::new(0); ranks], vec![Cell::new(None); ranks]);
        Self { now: Cell::new(0), bells, stages, ends }
    }

    pub fn announce_ends(&self) {
        for cell in &self.ends {
            if let Some((end, false)) = cell.get() {
                cell.set(Some((end, true)));
                self.bells.iter().for_each(Bell::ring);
            }
        }
    }
}

/// A rank's choices.
pub(super) struct Setup {
    link: link::Config,
    endpoint: endpoint::Config,
    reserve: usize,
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Setup {
    pub fn new(case: &Case, rng: &mut Rng) -> Self {
        let geometry = Geometry {
            line: 32,
            slot_size: one_of(rng, &[64, 96, 128]),
            slot_count: one_of(rng, &[1, 2, 4, 16]),
            buffer_size: one_of(rng, &[32, 128, 256]),
            buffer_count: one_of(rng, &[0, 1, 2, 12]),
        };
        let mut capabilities = Capabilities::MATCHING;
        capabilities.set(Capabilities::PEER_COPY, rng.bool());
        let sleep = one_of(rng, &[Sleep::UntilRung, Sleep::WithTimer, Sleep::WithTimer]);
        let (share, reserve) = match case.store {
            Store::Ample => (one_of(rng, &[256, 1024]), 1 << 17),
            Store::Small => (1024, 4096),
            Store::Any => (one_of(rng, &[256, 300, 2048]), one_of(rng, &[0, 500, 1 << 16])),
        };
        let endpoint = endpoint::Config { eager_limit: one_of(rng, &[256, 700, 3000]), share };
        Self { link: link::Config { geometry, capabilities, sleep }, endpoint, reserve }
    }

    pub fn half(&self, board: &Board, own: usize, peer: usize, rng: Rng) -> Half {
        let (own_bell, peer_bell) = (board.bells[own].clone(), board.bells[peer].clone());
        Half { config: self.link, own_bell, peer_bell, rng }
    }

    pub fn limits(&self) -> Limits {
        let Geometry { slot_size, slot_count, buffer_size, buffer_count, .. } = self.link.geometry;
        let inline = slot_size as usize - size_of::<Frame>();
        Limits {
            inline,
            inject: inline.max((buffer_size * buffer_count.min(1)) as usize),
            eager: self.endpoint.eager_limit,
            large: 7001,
            many: slot_count.max(buffer_count) as usize + 2,
            share: self.endpoint.share as usize,
            // The store is rounded up to whole cells.
            reserve: self.reserve + 127,
        }
    }
}

pub(super) struct Rank<M: Memory + 'static> {
    // Dropped before its storage.
    endpoint: Endpoint<'static, Port<M>>,
    _storage: Vec<Box<dyn Any>>,
    pub peers: Vec<Option<PeerId>>,
    rank: usize,
    board: Rc<Board>,
    rng: Rng,
}

/// # Safety
/// The slice is not used once `keep` has been dropped.
unsafe fn lend<T: 'static>(keep: &mut Vec<Box<dyn Any>>, table: Box<[T]>) -> &'static mut [T] {
    let mut table = table.into_vec();
    let slice = std::ptr::slice_from_raw_parts_mut(table.as_mut_ptr(), table.len());
    keep.push(Box::new(table));
    // SAFETY: a vector's items do not move with it.
    unsafe { &mut *slice }
}

impl<M: Memory + 'static> Rank<M> {
    pub fn new(rank: usize, setup: &Setup, board: &Rc<Board>, mut rng: Rng) -> Self {
        let (mut keep, ranks) = (Vec::new(), board.bells.len());
        let cells = setup.endpoint.store_entries(ranks - 1, setup.reserve);
        // SAFETY: only the endpoint gets the slices, and it is dropped first.
        let storage = unsafe {
            Storage {
                peers: lend(&mut keep, Box::new_uninit_slice(ranks - 1)),
                ops: lend(&mut keep, Box::new_uninit_slice(256)),
                store: lend(&mut keep, Box::new_uninit_slice(cells)),
                buckets: lend(&mut keep, vec![Bucket::UNUSED; rng.usize(..12)].into()),
            }
        };
        let endpoint = Endpoint::new(storage, setup.endpoint).unwrap();
        Self { endpoint, _storage: keep, peers: vec![None; ranks], rank, board: board.clone(), rng }
    }

    pub fn add(&mut self, rank: usize, link: Link<Port<M>>) {
        self.peers[rank] = Some(self.endpoint.add(link).unwrap());
    }

    fn end(&mut self, end: End) {
        for &peer in self.peers.iter().flatten() {
            self.endpoint.end(peer, End::Disconnected);
        }
        self.board.ends[self.rank].set(Some((end, false)));
    }

    /// No operation, message, cell or credit has leaked.
    pub fn check_nothing_is_left(&mut self) {
        while self.endpoint.take_ended().is_some() || self.endpoint.next_completion().is_some() {}
        assert!(self.endpoint.is_empty(), "rank {} holds something still", self.rank);
    }

    fn step(&mut self, may_sleep: bool) {
        for (peer, end) in self.peers.iter().zip(&self.board.ends) {
            if let (Some(peer), Some((end, true))) = (*peer, end.get()) {
                self.endpoint.hang_up(peer, end);
            }
        }
        let moved = self.endpoint.has_ended() | (self.rng.bool() && self.endpoint.progress());
        if !moved && may_sleep && self.rng.u8(..4) == 0 {
            let bell = &self.board.bells[self.rank];
            bell.clear();
            // One thread has no store buffers, so the timer must never be needed.
            if self.endpoint.arm(self.board.now.get()) == Wait::No {
                bell.ring();
            }
        }
    }
}

impl<M: Memory + 'static> Side for Rc<RefCell<Rank<M>>> {
    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        self.borrow_mut().endpoint.post_send(to, message)
    }

    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.borrow_mut().endpoint.post_recv(filter, buffer)
    }

    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error> {
        self.borrow_mut().endpoint.try_send(to, message)
    }

    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        self.borrow_mut().endpoint.try_recv(filter, buffer)
    }

    fn cancel(&mut self, op: OpId) {
        self.borrow_mut().endpoint.cancel(op);
    }

    fn abort(&mut self, op: OpId) {
        self.borrow_mut().endpoint.abort(op, Error::TimedOut);
    }

    fn step(&mut self, patience: Patience) {
        self.borrow_mut().step(patience != Patience::None);
    }

    fn doze(&mut self) {
        let rank = self.borrow();
        rank.board.bells[rank.rank].clear();
    }

    fn news(&mut self) -> Option<News> {
        let endpoint = &mut self.borrow_mut().endpoint;
        (endpoint.next_completion().map(|done| News::Completed(done.op, done.result)))
            .or_else(|| endpoint.take_room().map(News::Room))
            .or_else(|| endpoint.take_ended().map(|ended| News::Left(ended.peer, ended.end)))
    }

    fn close(&mut self) {
        self.borrow_mut().end(End::Closed);
    }

    fn die(&mut self) {
        self.borrow_mut().end(End::Died);
    }

    fn signal(&mut self, stage: u32) {
        let rank = self.borrow();
        rank.board.stages[rank.rank].set(stage);
        rank.board.bells.iter().for_each(Bell::ring);
    }

    fn slowest(&self) -> u32 {
        self.borrow().board.stages.iter().map(Cell::get).min().unwrap_or(GONE)
    }
}
