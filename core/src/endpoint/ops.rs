//! The table of accepted operations, and the queue of their completions.
//!
//! An operation ends twice: for its user, when it has a result and its buffers are free; and for
//! the link, when it owes the peer nothing more. Either may come first, so that a stopped peer
//! with a full FIFO holds up no completion. The entry is freed after both.

use core::mem::MaybeUninit;

use super::flush::Flush;
use super::message::Envelope;
use super::rma::Request;
use super::slab::{Entry, Key, List, Slab};
use super::{Completion, Error, Filter, Message, OpId, Options, PeerId};
use crate::layout::SegmentRef;
use crate::link::{Buffer, Protocol};
use crate::transfer::hedge::Hedge;
use crate::transfer::pull::{Pull, Remote};
use crate::transfer::{Sink, Spans, eager, offload};

/// What an operation is for, and so who gets its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A send, a write, a read, an atomic or a flush.
    Send(Options),
    Receive {
        view: bool,
    },
    /// A buffer for many messages.
    Multi {
        min_free: usize,
    },
    /// The receive of one message for that buffer.
    Part(Key),
    /// A receive for a message that nobody wants.
    Discard,
    /// A receive for an active message.
    Fetch,
    /// Not an operation, but the event of a peer's write.
    Event,
}

/// Where a send's bytes lie.
#[derive(Debug)]
pub(super) enum Place {
    Private,
    Loan(Buffer),
    Segment { place: SegmentRef, viewable: bool },
}

/// Where an operation stands, which also says what list holds it.
#[derive(Debug)]
pub(super) enum State {
    /// A receive that has not matched. In [`Posted`](super::posted::Posted).
    Posted(Filter),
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
    /// A receive that has asked for the data, and pulls it if none comes. In the same list.
    Hedged(Hedge),
    /// A receive that awaits the data which it asked for.
    Receiving(offload::Receiver),
    /// It needs a free slot. In its peer's list of replies.
    Owing(Reply),
    /// A receive whose user reads the message in place.
    Viewed(Remote),
    /// An active message that has come, and awaits its handler.
    Fetched,
    /// A request in its peer's initiator: not out yet, awaiting its answer, or pulling.
    Requesting(Request),
    Awaiting(Request),
    Granted {
        request: Request,
        pull: Pull,
        revocations: u32,
    },
    /// In its peer's list of flushes.
    Flushing(Flush),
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
#[repr(u32)]
enum Outcome {
    Open,
    /// Known, but parts of its buffer are still being filled.
    Held,
    /// In the queue of completions.
    Ready,
    Taken,
}

/// One operation.
#[repr(C)] // What is used most comes first, where short instructions reach it.
pub struct Op {
    outcome: Outcome,
    /// For a buffer of many messages: how many parts are open, and where `spans` starts in it.
    pub(super) parts: u32,
    pub(super) offset: usize,
    pub(super) role: Role,
    /// The message, which a receive has only once it has matched.
    pub(super) envelope: Option<Envelope>,
    pub(super) state: State,
    /// Its place in the order of posting.
    pub(super) serial: u64,
    pub(super) spans: Spans,
    /// It means nothing while the operation is open.
    result: Result<Message, Error>,
    /// The sender's name for the offer that a receive has matched.
    pub(super) offer: Option<u64>,
    pub(super) place: Place,
    /// How the bytes of an offered message move, as far as is known.
    pub(super) protocol: Protocol,
}

impl Op {
    pub(super) fn is_open(&self) -> bool {
        matches!(self.outcome, Outcome::Open)
    }

    /// Whether it is a send or a request of which the peer has seen nothing.
    pub(super) fn is_waiting_to_go(&self) -> bool {
        match &self.state {
            State::Queued(sender) => !sender.has_begun(),
            State::Requesting(request) => !request.has_begun(),
            _ => false,
        }
    }

    /// What success means for it.
    #[cfg_attr(not(target_os = "none"), inline)]
    fn success(&self) -> Result<Message, Error> {
        let sent = matches!(self.role, Role::Send(_));
        let capacity = if sent { usize::MAX } else { self.spans.capacity() };
        self.envelope.ok_or(Error::Cancelled)?.result(capacity)
    }

    /// The peer without which it cannot complete.
    pub(super) fn peer(&self) -> Option<PeerId> {
        match self.state {
            State::Posted(filter) => filter.peer,
            _ => self.envelope.map(|envelope| envelope.peer),
        }
    }
}

pub(super) struct Ops<'s> {
    pub table: Slab<'s, Op>,
    ready: List<1>,
    events: List<1>,
    serial: u64,
    /// Counts results, so that a caller can tell whether a step has produced one.
    pub results: u32,
    /// Counts ends, wanted or not.
    pub finished: u32,
}

impl<'s> Ops<'s> {
    pub fn new(storage: &'s mut [MaybeUninit<Entry<Op>>]) -> Self {
        Self {
            table: Slab::new(storage),
            ready: List::EMPTY,
            events: List::EMPTY,
            serial: 0,
            results: 0,
            finished: 0,
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn add(
        &mut self,
        role: Role,
        spans: Spans,
        envelope: Option<Envelope>,
    ) -> Result<Key, Error> {
        self.serial += 1;
        let key = self.table.insert(
            #[cfg_attr(not(target_os = "none"), inline(always))]
            |_| Op {
                role,
                state: State::Idle,
                serial: self.serial,
                place: Place::Private,
                offset: 0,
                parts: 0,
                spans,
                envelope,
                offer: None,
                protocol: Protocol::Inline,
                outcome: Outcome::Open,
                result: Err(Error::Cancelled),
            },
        );
        key.ok_or(Error::TooManyOperations(self.table.capacity()))
    }

    /// Adds a send that has succeeded already.
    #[inline(always)]
    pub fn add_sent(&mut self, role: Role, message: Message) -> Option<Key> {
        let key = self.add(role, Spans::default(), None).ok()?;
        match role {
            Role::Send(options) if options.contains(Options::SILENT) => {
                self.table.remove(key.index)
            }
            _ => self.succeed(key.index, message),
        }
        Some(key)
    }

    /// Adds a receive whose user has got its view already.
    #[inline(always)]
    pub fn add_viewed(&mut self, envelope: Envelope, offer: u64, remote: Remote) -> Option<Key> {
        let key = self.add(Role::Receive { view: true }, Spans::default(), Some(envelope)).ok()?;
        let op = self.table.get_mut(key.index)?;
        (op.state, op.offer, op.outcome) = (State::Viewed(remote), Some(offer), Outcome::Taken);
        Some(key)
    }

    /// [`complete`](Self::complete), for an open operation without parts whose user wants the result.
    #[inline(always)]
    pub fn succeed(&mut self, index: u32, message: Message) {
        if let Some(op) = self.table.get_mut(index) {
            (op.outcome, op.result) = (Outcome::Ready, Ok(message));
            self.table.push(&mut self.ready, index);
            self.results = self.results.wrapping_add(1);
        }
    }

    /// The operation that a frame from `peer` names. A stale name is no fault: frames cross.
    pub fn named(&mut self, peer: PeerId, name: u64) -> Option<(u32, &mut Op)> {
        let key = Key::from_bits(name);
        Some((key.index, self.table.find_mut(key).filter(|op| op.peer() == Some(peer))?))
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn set_state(&mut self, index: u32, state: State) {
        if let Some(op) = self.table.get_mut(index) {
            op.state = state;
        }
    }

    /// Gives an operation its result, unless it has one. Its buffers are not touched again.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn complete(&mut self, index: u32, outcome: Result<(), Error>) {
        let Some(op) = self.table.get_mut(index).filter(|op| op.is_open()) else { return };
        (op.outcome, op.result) = (Outcome::Held, outcome.and_then(|()| op.success()));
        op.spans.clear();
        let role = op.role;
        self.announce(index);
        if let Role::Part(parent) = role
            && let Some(op) = self.table.find_mut(parent)
        {
            op.parts -= 1;
            self.announce(parent.index);
        }
    }

    /// Queues a result for the user, once it has no open parts and if it is wanted.
    #[cfg_attr(not(target_os = "none"), inline)]
    fn announce(&mut self, index: u32) {
        let Some(op @ &mut Op { outcome: Outcome::Held, parts: 0, .. }) = self.table.get_mut(index)
        else {
            return;
        };
        let unwanted = match op.role {
            Role::Send(options) => options.contains(Options::SILENT) && op.result.is_ok(),
            role => matches!(role, Role::Discard | Role::Fetch),
        };
        op.outcome = if unwanted { Outcome::Taken } else { Outcome::Ready };
        if !unwanted {
            self.table.push(&mut self.ready, index);
            self.results = self.results.wrapping_add(1);
        }
    }

    /// Queues the event of a peer's write, at this offset.
    pub fn raise(&mut self, index: u32, offset: usize) {
        if let Some(op) = self.table.get_mut(index) {
            (op.offset, op.outcome) = (offset, Outcome::Taken);
            self.table.push(&mut self.events, index);
        }
    }

    #[inline(always)]
    pub fn has_event(&self) -> bool {
        !self.events.is_empty()
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn take_event(&mut self) -> Option<(Envelope, usize)> {
        let index = self.events.first()?;
        let event = self.table.get(index).and_then(|op| Some((op.envelope?, op.offset)));
        self.table.unlink(&mut self.events, index);
        self.table.remove(index);
        event
    }

    /// Ends an operation for the link too. No list may hold it.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn finish(&mut self, index: u32, outcome: Result<(), Error>) {
        self.finished = self.finished.wrapping_add(1);
        self.complete(index, outcome);
        match self.table.get_mut(index) {
            Some(Op { outcome: Outcome::Taken, .. }) => self.table.remove(index),
            Some(op) => op.state = State::Idle,
            None => {}
        }
    }

    /// The result that [`take`](Self::take) would give.
    #[inline]
    pub fn result(&self, index: u32) -> Option<&Result<Message, Error>> {
        self.table.get(index).filter(|op| matches!(op.outcome, Outcome::Ready)).map(|op| &op.result)
    }

    /// Hands an operation's result to its user.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn take(&mut self, index: u32) -> Option<Completion> {
        let key = self.table.key(index);
        let op = self.table.get_mut(index).filter(|op| matches!(op.outcome, Outcome::Ready))?;
        let result = op.result;
        op.outcome = Outcome::Taken;
        let (key, more) =
            if let Role::Part(parent) = op.role { (parent, true) } else { (key, false) };
        let (offset, idle) = (op.offset, matches!(op.state, State::Idle));
        let data = op.envelope.and_then(|envelope| envelope.label.data());
        self.table.unlink(&mut self.ready, index);
        if idle {
            self.table.remove(index);
        }
        Some(Completion { op: OpId(key), result, offset, more, data })
    }

    /// Whether it has a result for its user, or will never have one again.
    #[inline(always)]
    pub fn is_done(&self, key: Key) -> bool {
        self.table.find(key).is_none_or(|op| matches!(op.outcome, Outcome::Ready | Outcome::Taken))
    }

    #[inline]
    pub fn is_taken(&self, key: Key) -> bool {
        self.table.find(key).is_none_or(|op| matches!(op.outcome, Outcome::Taken))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn take_oldest(&mut self) -> Option<Completion> {
        self.take(self.ready.first()?)
    }
}
