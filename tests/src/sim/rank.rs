//! One simulated rank: the core's endpoint, with the scheduler in place of an operating system.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::endpoint::{
    Atomic, Claim, Completion, End, Error, Filter, Key, Loan, Message, OpId, PeerId, Rights, To,
    View, Wait,
};
use transom_core::link::Link;
use transom_core::transfer::Spans;

use super::setup::Engine;
use super::{Bell, Port, Profiled};
use crate::node::GONE;
use crate::payload::{copy_of, pack};
use crate::side::{Call, Handler, News, Patience, Side};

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

pub(super) struct Rank<M: Profiled> {
    endpoint: Engine<M>,
    pub peers: Vec<Option<PeerId>>,
    rank: usize,
    board: Rc<Board>,
    rng: Rng,
}

impl<M: Profiled> Rank<M> {
    pub fn new(rank: usize, endpoint: Engine<M>, board: &Rc<Board>, rng: Rng) -> Self {
        Self { endpoint, peers: vec![None; board.bells.len()], rank, board: board.clone(), rng }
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

    pub fn progress(&mut self) -> bool {
        self.endpoint.sweep(usize::MAX, |_| false) | self.endpoint.progress()
    }

    /// Audits the link to `other`, unless the case has ended it.
    pub fn audit(&mut self, other: &mut Self) {
        if [self.rank, other.rank].iter().all(|&rank| self.board.ends[rank].get().is_none()) {
            let peers = [self.peers[other.rank].unwrap(), other.peers[self.rank].unwrap()];
            self.endpoint.audit(&mut other.endpoint, peers);
        }
    }

    pub fn check_nothing_is_left(&mut self) {
        self.endpoint.check_nothing_is_left();
    }

    fn step(&mut self, may_sleep: bool) {
        // First, because a signal or a death may come while this rank is paused below.
        let (bell, sleeps) = (&self.board.bells[self.rank], may_sleep && self.rng.u8(..4) == 0);
        if sleeps {
            bell.clear();
        }
        for (peer, end) in self.peers.iter().zip(&self.board.ends) {
            if let (Some(peer), Some((end, true))) = (*peer, end.get()) {
                self.endpoint.hang_up(peer, end);
            }
        }
        let moved = self.endpoint.has_ended() | self.endpoint.progress_somehow(&mut self.rng);
        // One thread has no store buffers, so the timer must never be needed.
        if sleeps && (moved || self.endpoint.doze(self.board.now.get()) == Wait::No) {
            bell.ring();
        }
    }
}

impl<M: Profiled> Side for Rc<RefCell<Rank<M>>> {
    fn post(&mut self, call: Call, buffers: Spans) -> Result<OpId, Error> {
        self.borrow_mut().endpoint.post(call, buffers)
    }

    fn try_send(&mut self, to: To, pieces: &[&[u8]]) -> Result<(), Error> {
        if let [message] = pieces {
            return self.borrow_mut().endpoint.try_send(to, *message);
        }
        // SAFETY: the pieces have been copied when the call returns.
        let list = unsafe { Spans::list(pieces.iter().map(|&piece| &raw const *piece)) };
        self.borrow_mut().endpoint.try_send(to, &list.unwrap())
    }

    fn try_pack(&mut self, to: To, most: usize, pieces: &[&[u8]]) -> Result<usize, Error> {
        self.borrow_mut().endpoint.try_send_with(to, most, |packer| pack(packer, pieces))
    }

    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let Rank { endpoint, rng, .. } = &mut *self.borrow_mut();
        endpoint.try_recv_somehow(filter, buffer, rng)
    }

    fn cancel(&mut self, op: OpId) {
        self.borrow_mut().endpoint.cancel(op);
    }

    fn abort(&mut self, op: OpId) {
        self.borrow_mut().endpoint.abort(op, Error::TimedOut);
    }

    fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.borrow_mut().endpoint.peek(filter)
    }

    fn claim(&mut self, filter: Filter) -> Option<Claim> {
        self.borrow_mut().endpoint.claim(filter)
    }

    fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        self.borrow_mut().endpoint.discard(filter)
    }

    fn purge(&mut self, peer: PeerId) {
        self.borrow_mut().endpoint.purge(peer);
    }

    fn set_handler(&mut self, id: u32, handler: Option<Handler>) {
        self.borrow_mut().endpoint.replace_handler(id, handler);
    }

    fn register(
        &mut self,
        memory: Spans,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, Error> {
        self.borrow_mut().endpoint.grant(memory, rights, peer)
    }

    fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        self.borrow_mut().endpoint.withdraw(key)
    }

    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> usize {
        self.borrow_mut().endpoint.atomic_limit(peer, atomic).unwrap()
    }

    fn lend(&mut self, peer: PeerId, pieces: &[&[u8]]) -> Result<Loan, Error> {
        let endpoint = &mut self.borrow_mut().endpoint;
        let loan = endpoint.lend(peer, pieces.iter().map(|piece| piece.len()).sum())?;
        endpoint.fill(&loan, |packer| pack(packer, pieces)).map(|()| loan)
    }

    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        self.borrow_mut().endpoint.post_loan(to, loan)
    }

    fn give_back(&mut self, loan: Loan) {
        self.borrow_mut().endpoint.give_back(loan);
    }

    fn segment(&mut self, len: usize, writable: bool) -> NonNull<[u8]> {
        let Rank { endpoint, rng, .. } = &mut *self.borrow_mut();
        endpoint.shelf.add(len, writable, rng)
    }

    fn view(&mut self, view: View) -> Result<Vec<u8>, Error> {
        self.borrow_mut().endpoint.view(view).map(copy_of)
    }

    fn release(&mut self, view: View) -> Result<(), Error> {
        self.borrow_mut().endpoint.release(view)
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
        let completed = |Completion { op, result, offset, more, .. }| News::Completed {
            op,
            result,
            offset,
            more,
        };
        (endpoint.take_written().map(News::Written))
            .or_else(|| endpoint.next_completion().map(completed))
            .or_else(|| endpoint.take_unknown_id().map(News::UnknownId))
            .or_else(|| endpoint.take_room().map(News::Room))
            .or_else(|| endpoint.take_ended().map(|ended| News::Left(ended.peer, ended.end)))
    }

    fn close(&mut self) {
        self.borrow_mut().end(End::Closed);
    }

    /// The links stay up, to be audited.
    fn leave(&mut self) {}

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
