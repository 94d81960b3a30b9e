//! Where an operation stands in its protocol, and the tables that all protocols use.

use super::rma::request::Request;
use crate::endpoint::ids::EntryId;
use crate::endpoint::matching::matcher::Matcher;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::{op, ops};
use crate::layout::{Capabilities, SegmentRef, Span};
use crate::link::{Buffer, Port, Protocol};
use crate::served::Served;
use crate::transfer::fallback::Fallback;
use crate::transfer::pull::{Mapped, Pull};
use crate::transfer::{eager, offload};

/// Every way into a service is behind one of these, so that firmware can do without its code.
#[inline]
pub const fn has_active<P: Port>() -> bool {
    P::PROFILE.has(Capabilities::ACTIVE)
}

#[inline]
pub const fn has_rma<P: Port>() -> bool {
    P::PROFILE.has(Capabilities::RMA)
}

pub type Op = op::Op<State>;
pub type Ops<'s, P> = ops::Ops<'s, State, P>;

#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Tables<'s, P: Port> {
    pub ops: Ops<'s, P>,
    pub matcher: Matcher<'s, State, P>,
}

#[derive(Debug)]
pub struct State {
    pub phase: Phase,
    pub place: Place,
    /// How the bytes of an offered message move, as far as is known.
    pub protocol: Protocol,
}

impl Default for State {
    #[inline]
    fn default() -> Self {
        Self { phase: Phase::Idle, place: Place::Private, protocol: Protocol::Inline }
    }
}

/// Where a message's bytes lie.
#[derive(Debug)]
pub enum Place {
    Private,
    /// As `Private`, and so many have been sent ahead of the receiver's answer.
    Ahead(usize),
    Loan(Buffer),
    Segment {
        place: Served<SegmentRef>,
        viewable: bool,
    },
    /// With the peer, whose name for its offer is this.
    Offer(EntryId),
}

/// It also says what list holds the operation.
#[derive(Debug)]
#[repr(u32)]
pub enum Phase {
    /// No protocol has it.
    Idle,
    /// A send that is waiting or travelling eagerly. In its peer's outbox.
    Queued(eager::Sender),
    /// A receive that its peer's inbox is filling.
    Filling,
    /// A send that awaits the receiver's word. This and the next seven are in the rendezvous.
    Offered,
    /// An accepted send.
    Sending(offload::Sender),
    /// A receive that copies from the sender's memory.
    Pulling(Served<Pull>),
    /// A receive that has asked for the data, and pulls it if none comes.
    Fallback(Scaled<Fallback>),
    /// A receive that awaits the data which it asked for.
    Receiving(offload::Receiver),
    /// It needs a free slot.
    Owing(Reply),
    /// A receive whose user reads the message in place.
    Viewed(Served<Mapped>),
    /// An active message that has come, and awaits its handler.
    Fetched,
    /// A request in its peer's initiator: not out yet, awaiting its answer, or pulling.
    Requesting(Served<Request>),
    Awaiting(Served<Request>),
    Granted {
        revocations: u32,
        from: Span,
        request: Served<Request>,
    },
    /// In its peer's list of flushes.
    Flushing(Flush),
}

impl Phase {
    /// Whether it is a send or a request of which the peer has seen nothing.
    pub fn is_waiting_to_go(&self) -> bool {
        match self {
            Self::Queued(sender) => !sender.has_begun(),
            Self::Requesting(request) => !request.has_begun(),
            _ => false,
        }
    }
}

/// A frame that an operation owes.
#[derive(Clone, Copy, Debug)]
pub enum Reply {
    Accept { offset: usize },
    Done { status: u32 },
    Withdraw,
    Revoke,
}

/// What a flush waits for.
#[derive(Clone, Copy, Debug)]
pub enum Flush {
    /// Earlier operations, of which this one was last found open.
    Operations(Option<EntryId>),
    /// The peer, to consume the slot with this count.
    Consumed(u32),
}

#[inline]
pub fn set_phase<P: Port>(ops: &mut Ops<P>, index: u32, phase: Phase) {
    if let Some(op) = ops.table.get_mut(index) {
        op.state.phase = phase;
    }
}
