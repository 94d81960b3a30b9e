//! The record of one accepted operation.

use super::index::{Node, Nodes};
use super::slab::{List, Slab};
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, PeerId, View};
use crate::endpoint::message::{Envelope, Filter, Message, Options};
use crate::link::Port;
use crate::profile::ON_HOST;
use crate::transfer::Spans;

/// What an operation is for, and so who gets its result.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Role {
    /// A receive. A `tentative` one leaves an offer in the store while it moves.
    Receive { view: bool, tentative: bool },
    /// A send, a write, a read, an atomic or a flush.
    Send(Options),
    /// A receive that has got a view.
    View,
    /// A tentative receive of the stored offer with this key.
    Tentative(EntryId),
    /// A buffer for many messages: where its free room starts, and its open parts.
    Multi { parts: List<1>, min_free: usize, offset: usize },
    /// The receive of one message for that buffer.
    Part { parent: EntryId, offset: usize },
    /// A receive for a message that nobody wants.
    Discard,
    /// A receive for an active message.
    Fetch,
    /// Not an operation, but the event of a peer's write.
    Event { offset: usize },
}

/// What an operation is about.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum Subject {
    /// A receive has not matched.
    Wanted(Filter, Queue),
    Message(Envelope),
}

/// Where the matcher keeps a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Front,
    Hashed,
    Masked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Outcome {
    Open,
    /// Known, but parts of its buffer are still being filled.
    Held,
    /// In the completion queue.
    Ready,
    /// As `Ready` for a send or a receive that has ended with success, and so needs no closer look.
    Succeeded,
    Taken,
}

/// One operation, with the state `S` of its protocol. A message of one frame touches only the start.
///
/// A free entry keeps its last one, which has not failed, and has no node and the default state.
#[repr(C)]
pub struct Op<S> {
    pub(super) outcome: Outcome,
    /// Whether the link is done with it.
    pub(super) ended: bool,
    /// Whether its result is an error. That lies where its buffers did.
    pub(super) failed: bool,
    pub role: Role,
    pub subject: Subject,
    /// Its place in the order of posting.
    pub serial: u64,
    node: [Option<Node>; ON_HOST],
    pub spans: Spans,
    pub state: S,
}

impl<S> Op<S> {
    #[inline(always)]
    pub(super) fn blank() -> Self
    where
        S: Default,
    {
        Self {
            outcome: Outcome::Open,
            ended: false,
            role: Role::Discard,
            subject: Subject::Wanted(Filter::UNTAGGED, Queue::Front),
            serial: 0,
            failed: false,
            node: [None; _],
            spans: Spans::default(),
            state: S::default(),
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.outcome == Outcome::Open
    }

    /// Whether the index holds it.
    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.node.iter().any(Option::is_some)
    }

    /// Whether its success takes no more than a place in the completion queue.
    #[inline]
    pub fn is_ordinary(&self) -> bool {
        #[cfg(feature = "gpu")]
        if self.spans.gpu_failure().is_some() {
            return false;
        }
        let heard = |options: Options| !options.contains(Options::SILENT);
        (matches!(self.role, Role::Receive { .. })
            || matches!(self.role, Role::Send(it) if heard(it)))
            && !self.is_exposed()
    }

    #[inline]
    pub fn is_posted(&self) -> bool {
        self.is_open() && matches!(self.subject, Subject::Wanted(..))
    }

    #[inline]
    pub fn envelope(&self) -> Option<Envelope> {
        if let Subject::Message(envelope) = self.subject { Some(envelope) } else { None }
    }

    /// Whether it has a message to or from this peer.
    #[inline]
    pub fn is_with(&self, peer: PeerId) -> bool {
        self.envelope().is_some_and(|it| it.peer == peer)
    }

    /// Whether it cannot end without this peer.
    #[inline]
    pub fn needs(&self, peer: PeerId) -> bool {
        !self.ended && self.peer() == Some(peer)
    }

    /// The peer without which it cannot complete.
    #[inline]
    pub fn peer(&self) -> Option<PeerId> {
        match self.subject {
            Subject::Wanted(filter, _) => filter.source(),
            Subject::Message(envelope) => Some(envelope.peer),
        }
    }

    pub(super) fn fail(&mut self, error: &Error) {
        self.spans.park(error);
        self.failed = true;
    }

    #[inline]
    #[allow(unsafe_code)]
    pub(super) fn result(&self, key: EntryId) -> Result<Message, Error> {
        if self.failed {
            // SAFETY: `fail` has parked it, and only an open operation is given other buffers.
            return Err(unsafe { self.spans.parked() });
        }
        let message = self.envelope().ok_or(Error::Cancelled)?.message();
        let view = matches!(self.role, Role::View).then_some(View { op: key, peer: message.peer });
        Ok(Message { view, ..message })
    }
}

impl<S, P: Port> Nodes for Slab<'_, Op<S>, P> {
    #[inline]
    fn node(&self, id: u32) -> Option<&Node> {
        self.get(id)?.node.first()?.as_ref()
    }

    #[inline]
    fn place(&mut self, id: u32) -> Option<&mut Option<Node>> {
        self.get_mut(id)?.node.first_mut()
    }
}
