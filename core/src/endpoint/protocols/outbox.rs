//! One peer's sends, in order, and the choice of how each goes.
//!
//! A message up to the eager limit travels at once if there is credit for all of it. If not, the
//! sender asks for more, once. When the answer leaves it short of more than it is sure to get, the
//! message is offered like a large one, which costs the least credit that any message does.

use core::num::NonZeroUsize;
use core::task::{Poll, ready};

use super::rendezvous::{self, Rendezvous};
use super::state::{Op, Ops, Phase, Place, State, has_active};
use crate::endpoint::error::Error;
use crate::endpoint::message::Options;
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::slab::{List, Occupied};
use crate::layout::{Capabilities, Flags, KIND_MESSAGE, KIND_WANT};
use crate::link::{Head, Link, Port, Protocol, Source};
use crate::transfer::eager::{self, Label};

/// The most sends that one call finishes.
const BURST: usize = 64;

#[derive(Debug)]
pub struct Outbox {
    pub queue: List,
    asked: Option<Asked>,
    /// The try call that was refused last, until there is room for it.
    refused: Option<Refused>,
    active: ActiveLimit,
}

/// The last request for credit. It counts until the next message has gone.
#[derive(Clone, Copy, Debug)]
struct Asked {
    cost: NonZeroUsize,
    /// The count of its frame, and of the credit that had been spent by then.
    count: u32,
    spent: u32,
}

#[derive(Clone, Copy, Debug)]
enum Refused {
    /// With its label's flags, which are all that decides whether it fits.
    Send(Flags, usize),
    Loan,
}

/// The longest active message that the peer takes, once that is known.
#[derive(Debug)]
pub struct ActiveLimit(usize);

impl ActiveLimit {
    pub const UNKNOWN: Self = Self(0);

    /// Whether the peer takes one of `len` bytes, or `false` if it has not said yet.
    #[inline]
    pub fn check<P: Port>(&mut self, link: &Link<P>, len: usize) -> Result<bool, Error> {
        if len < self.0 { Ok(true) } else { self.ask(link, len) }
    }

    #[cold]
    fn ask<P: Port>(&mut self, link: &Link<P>, len: usize) -> Result<bool, Error> {
        if self.0 == 0 && link.is_attached() {
            if !link.peer_has(Capabilities::ACTIVE) {
                return Err(Error::Unsupported);
            }
            self.0 = link.peer_active_max() as usize;
        }
        match self.0 {
            0 => Ok(false),
            limit if len > limit => Err(Error::OverLimit { len, limit }),
            _ => Ok(true),
        }
    }
}

/// Whether a message is offered however much credit there is.
#[inline]
pub fn is_offered((len, eager_limit): (usize, usize), place: &Place, options: Options) -> bool {
    len > eager_limit || !matches!(place, Place::Private) || options.contains(Options::DELIVERED)
}

enum Credit {
    Enough,
    Awaited,
    Denied,
}

impl Outbox {
    pub const fn new() -> Self {
        Self { queue: List::EMPTY, asked: None, refused: None, active: ActiveLimit::UNKNOWN }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.refused.is_none()
    }

    /// Whether the peer takes such a message, or `false` if that is not known yet.
    #[inline]
    pub fn check<P: Port>(
        &mut self,
        link: &Link<P>,
        label: Label,
        len: usize,
    ) -> Result<bool, Error> {
        match label.is_active() {
            true if has_active::<P>() => self.active.check(link, len),
            true => Err(Error::Unsupported),
            false => Ok(true),
        }
    }

    /// Whether the peer is known to take an active message of this length.
    #[inline]
    pub fn takes_active(&self, len: usize) -> bool {
        len < self.active.0
    }

    /// Why a message could not go at once, having asked for credit if that was the cause.
    pub fn refusal<P: Port>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        len: usize,
        eager_limit: usize,
    ) -> Error {
        if Self::is_too_large(link, label, len) || len > eager_limit {
            return Error::TooLarge { len: len as u64 };
        }
        // Credit beyond the sure share may lie with idle peers for ever, so a denial is final.
        if self.queue.is_empty() && matches!(self.credit(link, eager::cost(len)), Credit::Denied) {
            self.asked = None;
            return Error::TooLarge { len: len as u64 };
        }
        self.refused =
            P::PROFILE.tells_room.then_some(Refused::Send(label.head(KIND_MESSAGE).flags, len));
        Error::WouldBlock
    }

    /// Notes that a loan was refused.
    pub fn await_buffers<P: Port>(&mut self) {
        self.refused = P::PROFILE.tells_room.then_some(Refused::Loan);
    }

    fn is_too_large<P: Port>(link: &Link<P>, label: Label, len: usize) -> bool {
        len > label.frame_limit(link) || link.is_credit_impossible(eager::cost(len))
    }

    #[inline]
    pub fn awaits_room(&self) -> bool {
        self.refused.is_some()
    }

    /// Says once that the try call which was refused last is worth repeating.
    pub fn take_room<P: Port>(&mut self, link: &mut Link<P>) -> bool {
        let worthwhile = match self.refused {
            Some(Refused::Send(flags, len)) if self.queue.is_empty() => {
                let label = Label::of_frame(flags, 0, 0);
                let room = !matches!(self.check(link, label, len), Ok(false))
                    && match self.credit(link, eager::cost(len)) {
                        Credit::Enough => link.has_room(label.records().len(), len),
                        Credit::Awaited => false,
                        Credit::Denied => true,
                    };
                room || Self::is_too_large(link, label, len)
            }
            Some(Refused::Loan) if P::PROFILE.has(Capabilities::LOANS) => {
                rendezvous::is_ready_to_lend(link)
            }
            _ => false,
        };
        self.refused.take_if(|_| worthwhile).is_some()
    }

    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn push<P: Port>(&mut self, op: &mut Occupied<Op, P>, prepaid: bool) {
        op.state.phase = Phase::Queued(eager::Sender::new(prepaid));
        op.push(&mut self.queue);
    }

    /// Sends from the front of the queue, up to the send with the serial number `barrier`.
    #[inline]
    pub fn pump<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (ops, rendezvous): (&mut Ops<P>, &mut Rendezvous),
        eager_limit: usize,
        barrier: Option<u64>,
    ) {
        for _ in 0..BURST {
            let may_go = |barrier, it| ops.table.get(it).is_some_and(|op| op.serial < barrier);
            let next = self.queue.first().filter(|&it| barrier.is_none_or(|at| may_go(at, it)));
            if !next.is_some_and(|index| self.step(link, (ops, rendezvous), index, eager_limit)) {
                return;
            }
        }
    }

    /// Moves the oldest send on. Returns whether it has left the outbox.
    #[inline(never)]
    fn step<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (ops, rendezvous): (&mut Ops<P>, &mut Rendezvous),
        index: u32,
        eager_limit: usize,
    ) -> bool {
        let Poll::Ready(outcome) = self.advance(link, ops, index, eager_limit) else {
            #[cfg(feature = "gpu")]
            if let Some(code) = ops.table.get(index).and_then(|op| op.spans.gpu_failure()) {
                self.abort(ops, index, Error::Gpu(code));
                return true;
            }
            return false;
        };
        ops.table.unlink(&mut self.queue, index);
        match outcome {
            Some(outcome) => ops.finish(index, outcome),
            None => {
                if let Some(op) = ops.table.get_mut(index) {
                    rendezvous.send_ahead(link, op);
                }
                rendezvous.enter(ops, index, Phase::Offered);
            }
        }
        true
    }

    /// It is ready with the outcome of a send, or without one if that has been offered.
    #[inline]
    fn advance<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        eager_limit: usize,
    ) -> Poll<Option<Result<(), Error>>> {
        let Some(mut op) = ops.table.entry(index) else { return Poll::Pending };
        let name = op.key().to_bits();
        let Op {
            state: State { phase: Phase::Queued(sender), place, .. },
            subject: Subject::Message(envelope),
            spans,
            role,
            ..
        } = &mut *op
        else {
            return Poll::Pending;
        };
        let (label, len) = (envelope.label, spans.size());
        let active = has_active::<P>() && label.is_active();
        let stores = link.peer_has(Capabilities::MATCHING);
        let offered =
            matches!(*role, Role::Send(options) if is_offered((len, eager_limit), place, options));
        let credit = match if active { self.active.check(link, len) } else { Ok(true) } {
            Err(error) => return Poll::Ready(Some(Err(error))),
            Ok(false) => Credit::Awaited,
            _ if sender.has_begun() || !stores => Credit::Enough,
            _ if offered || active && len > label.frame_limit(link) => Credit::Denied,
            _ => self.credit(link, eager::cost(len)),
        };
        let outcome = match credit {
            Credit::Enough if active && eager::send_whole(link, label, spans) => Some(Ok(())),
            // It cannot be streamed, so if the pool has just turned out empty it is offered.
            Credit::Enough if active && len <= label.frame_limit(link) => return Poll::Pending,
            Credit::Enough if !active => {
                let result = ready!(sender.pump(link, label, spans));
                if result.is_ok() && sender.has_begun() {
                    link.count_sent(Protocol::Sar, len as u64);
                }
                Some(result.or(Err(Error::Aborted(envelope.peer))))
            }
            Credit::Awaited => return Poll::Pending,
            _ if rendezvous::offer(link, envelope, (spans, place), name) => None,
            _ => return Poll::Pending,
        };
        Poll::Ready(outcome)
    }

    fn credit<P: Port>(&mut self, link: &mut Link<P>, cost: usize) -> Credit {
        // The peer grants before it reports the request consumed, so look in the opposite order.
        let spent = link.spent();
        let asked = self.asked.filter(|it| it.cost.get() >= cost && it.spent == spent);
        let answered = asked.is_some_and(|it| link.is_consumed(it.count));
        if link.credit(cost) == cost {
            return Credit::Enough;
        }
        if (answered && !link.is_credit_sure(cost)) || link.is_credit_impossible(cost) {
            return Credit::Denied;
        }
        let count = link.next_count();
        if asked.is_none() && link.send_records(Head::new(KIND_WANT, cost as u64), &[]) {
            self.asked = NonZeroUsize::new(cost).map(|cost| Asked { cost, count, spent });
        }
        Credit::Awaited
    }

    /// Ends a queued send. One that has begun stays at the front until the peer has been told.
    pub fn abort<P: Port>(&mut self, ops: &mut Ops<P>, index: u32, reason: Error) {
        let Some(Op { state: State { phase: Phase::Queued(sender), .. }, .. }) =
            ops.table.get_mut(index)
        else {
            return;
        };
        if sender.abort() {
            ops.complete(index, Err(reason));
        } else {
            ops.table.unlink(&mut self.queue, index);
            ops.finish(index, Err(reason));
        }
    }
}
