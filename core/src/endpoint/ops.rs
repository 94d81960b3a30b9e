//! The table of accepted operations, and the queue of their completions.
//!
//! An operation ends twice: for its user, when it has a result and its buffers are free; and for
//! the link, when it owes the peer nothing more. Either may come first, so that a stopped peer
//! with a full FIFO holds up no completion. The entry is freed after both.

use core::mem::MaybeUninit;

use super::message::Envelope;
use super::slab::{Entry, Key, List, Slab};
use super::{Completion, Error, Filter, Message, OpId, PeerId};
use crate::transfer::pull::Pull;
use crate::transfer::{Sink, Spans, eager, offload};

/// Where an operation stands, which also says what list holds it.
#[derive(Debug)]
pub(super) enum State {
    /// A receive that has not matched. In [`Posted`](super::posted::Posted).
    Posted { filter: Filter, order: u64 },
    /// A send that is waiting or travelling eagerly. In its peer's outbox.
    Queued(eager::Sender),
    /// A receive that its peer's inbox is filling.
    Filling,
    /// A send that awaits the receiver's word.
    Offered,
    /// An accepted send. In its peer's list of bulk transfers.
    Sending(offload::Sender),
    /// A receive that copies from the sender's memory. In its peer's list of pulls.
    Pulling(Pull),
    /// A receive that awaits the data which it asked for.
    Receiving(offload::Receiver),
    /// It needs a free slot. In its peer's list of replies.
    Owing(Reply),
    /// It is done with the link.
    Idle,
}

/// A frame that an operation owes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reply {
    Accept { offset: usize },
    Done { status: u32 },
    Withdraw,
    Revoke,
}

#[derive(Clone, Copy, Debug)]
enum Outcome {
    Open,
    /// In the queue of completions.
    Ready(Result<Message, Error>),
    Taken,
}

/// One send or receive.
pub struct Op {
    pub(super) state: State,
    pub(super) spans: Spans,
    /// The message, which a receive has only once it has matched.
    pub(super) envelope: Option<Envelope>,
    /// The sender's name for the offer that a receive has matched.
    pub(super) offer: Option<u64>,
    outcome: Outcome,
}

impl Op {
    pub(super) fn is_open(&self) -> bool {
        matches!(self.outcome, Outcome::Open)
    }

    /// The peer without which it cannot complete.
    pub(super) fn peer(&self) -> Option<PeerId> {
        match self.state {
            State::Posted { filter, .. } => filter.peer,
            _ => self.envelope.map(|envelope| envelope.peer),
        }
    }
}

pub(super) struct Ops<'s> {
    pub table: Slab<'s, Op>,
    ready: List<1>,
    /// Counts results, so that a caller can tell whether a step has produced one.
    pub results: u32,
}

impl<'s> Ops<'s> {
    pub fn new(storage: &'s mut [MaybeUninit<Entry<Op>>]) -> Self {
        Self { table: Slab::new(storage), ready: List::EMPTY, results: 0 }
    }

    #[inline]
    pub fn add(&mut self, spans: Spans, envelope: Option<Envelope>) -> Result<Key, Error> {
        let op =
            |_| Op { state: State::Idle, spans, envelope, offer: None, outcome: Outcome::Open };
        self.table.insert(op).ok_or(Error::TooManyOperations(self.table.capacity()))
    }

    /// The operation that a frame from `peer` names. A stale name is no fault: frames cross.
    pub fn named(&mut self, peer: PeerId, name: u64) -> Option<(u32, &mut Op)> {
        let key = Key::from_bits(name);
        Some((key.index, self.table.find_mut(key).filter(|op| op.peer() == Some(peer))?))
    }

    #[inline]
    pub fn set_state(&mut self, index: u32, state: State) {
        if let Some(op) = self.table.get_mut(index) {
            op.state = state;
        }
    }

    /// Gives an operation its result, unless it has one. Its buffers are not touched again.
    #[inline]
    pub fn complete(&mut self, index: u32, outcome: Result<(), Error>) {
        let Some(op) = self.table.get_mut(index).filter(|op| op.is_open()) else { return };
        let result = outcome.and_then(|()| match op.envelope {
            Some(envelope) => envelope.result(op.spans.capacity()),
            None => Err(Error::Cancelled),
        });
        op.outcome = Outcome::Ready(result);
        op.spans.clear();
        self.table.push(&mut self.ready, index);
        self.results = self.results.wrapping_add(1);
    }

    /// Ends an operation for the link too. No list may hold it.
    #[inline]
    pub fn finish(&mut self, index: u32, outcome: Result<(), Error>) {
        self.complete(index, outcome);
        match self.table.get_mut(index) {
            Some(Op { outcome: Outcome::Taken, .. }) => self.table.remove(index),
            Some(op) => op.state = State::Idle,
            None => {}
        }
    }

    /// Hands an operation's result to its user.
    #[inline]
    pub fn take(&mut self, index: u32) -> Option<Result<Message, Error>> {
        let op = self.table.get_mut(index)?;
        let Outcome::Ready(result) = op.outcome else { return None };
        op.outcome = Outcome::Taken;
        let idle = matches!(op.state, State::Idle);
        self.table.unlink(&mut self.ready, index);
        if idle {
            self.table.remove(index);
        }
        Some(result)
    }

    pub fn is_taken(&self, key: Key) -> bool {
        self.table.find(key).is_none_or(|op| matches!(op.outcome, Outcome::Taken))
    }

    #[inline]
    pub fn take_oldest(&mut self) -> Option<Completion> {
        let index = self.ready.first()?;
        let op = OpId(self.table.key(index));
        Some(Completion { op, result: self.take(index)? })
    }
}
