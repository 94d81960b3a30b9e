//! One peer's sends, in order, and the choice of how each goes.
//!
//! A message up to the eager limit travels at once if there is credit for all of it. If not, the
//! sender asks for more, once. When the answer leaves it short of more than it is sure to get, the
//! message is offered like a large one, which costs the least credit that any message does.

use core::task::Poll;

use super::ops::{Op, Ops, Place, Role, State};
use super::services::has_active;
use super::slab::List;
use super::{Error, Options, rendezvous};
use crate::layout::{Capabilities, KIND_WANT};
use crate::link::{Head, Link, Port, Protocol, Source};
use crate::transfer::eager::{self, Label};

/// The most sends that one call finishes.
const BURST: usize = 64;

#[derive(Debug)]
pub(super) struct Outbox {
    queue: List,
    /// The cost in the last request for credit, and that frame's count.
    asked: Option<(usize, u32)>,
    /// The try call that was refused last, until there is room for it.
    refused: Option<Refused>,
    active: ActiveLimit,
}

#[derive(Clone, Copy, Debug)]
enum Refused {
    Send(Label, usize),
    Loan,
}

/// The longest active message that the peer takes, once that is known.
#[derive(Debug)]
pub(super) struct ActiveLimit(usize);

impl ActiveLimit {
    pub const UNKNOWN: Self = Self(0);

    /// Whether the peer takes one of `len` bytes, or `false` if it has not said yet.
    #[inline]
    pub fn check<P: Port>(&mut self, link: &Link<P>, len: usize) -> Result<bool, Error> {
        if self.0 == 0 && link.is_attached() {
            if !link.peer_capabilities().contains(Capabilities::ACTIVE) {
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

enum Credit {
    Enough,
    Awaited,
    Denied,
}

impl Outbox {
    pub const fn new() -> Self {
        Self { queue: List::EMPTY, asked: None, refused: None, active: ActiveLimit::UNKNOWN }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() & self.refused.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether the peer takes such a message, or `false` if that is not known yet.
    #[cfg_attr(not(target_os = "none"), inline(always))]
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
    #[inline(always)]
    pub fn takes_active(&self, len: usize) -> bool {
        len < self.active.0
    }

    /// A message has gone, so the last request for credit no longer counts.
    #[inline(always)]
    pub fn forget_request(&mut self) {
        self.asked = None;
    }

    /// Sends a message that needs one frame, if there is room. Nothing may be ahead of it.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send_now<P: Port, S: Source + ?Sized>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        source: &S,
        eager_limit: usize,
    ) -> bool {
        let sent = source.size() <= eager_limit && eager::send_whole(link, label, source);
        if sent {
            self.forget_request();
        }
        sent
    }

    /// Why [`send_now`](Self::send_now) failed, having asked for credit if that was the cause.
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
        if self.is_empty() && matches!(self.credit(link, eager::cost(len)), Credit::Denied) {
            self.asked = None;
            return Error::TooLarge { len: len as u64 };
        }
        self.refused = P::TELLS_ROOM.then_some(Refused::Send(label, len));
        Error::WouldBlock
    }

    /// Notes that a loan was refused.
    pub fn await_buffers<P: Port>(&mut self) {
        self.refused = P::TELLS_ROOM.then_some(Refused::Loan);
    }

    fn is_too_large<P: Port>(link: &Link<P>, label: Label, len: usize) -> bool {
        len > label.frame_limit(link) || link.is_credit_impossible(eager::cost(len))
    }

    /// Says once that the try call which was refused last is worth repeating.
    pub fn take_room<P: Port>(&mut self, link: &mut Link<P>) -> bool {
        let worthwhile = match self.refused {
            Some(Refused::Send(label, len)) if self.is_empty() => {
                let room = !matches!(self.check(link, label, len), Ok(false))
                    && match self.credit(link, eager::cost(len)) {
                        Credit::Enough => link.has_room(label.records().len(), len),
                        Credit::Awaited => false,
                        Credit::Denied => true,
                    };
                room || Self::is_too_large(link, label, len)
            }
            Some(Refused::Loan) if P::SERVICES.contains(Capabilities::LOANS) => {
                rendezvous::is_ready_to_lend(link)
            }
            _ => false,
        };
        self.refused.take_if(|_| worthwhile).is_some()
    }

    pub fn push<P: Port>(&mut self, link: &Link<P>, ops: &mut Ops, index: u32) {
        let prepaid = link.peer_capabilities().contains(Capabilities::MATCHING);
        ops.set_state(index, State::Queued(eager::Sender::new(prepaid)));
        ops.table.push(&mut self.queue, index);
    }

    /// Sends from the front of the queue, up to the send with the serial number `barrier`.
    pub fn pump<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        eager_limit: usize,
        barrier: u64,
    ) {
        for _ in 0..BURST {
            let Some(index) = self.queue.first() else { return };
            let name = ops.table.key(index).to_bits();
            let Some(op) = ops.table.get_mut(index).filter(|op| op.serial < barrier) else {
                return;
            };
            let Op {
                state: State::Queued(sender),
                envelope: Some(envelope),
                spans,
                place,
                role,
                ..
            } = op
            else {
                return;
            };
            let (label, len) = (envelope.label, spans.size());
            let (known, active) =
                (self.check(link, label, len), has_active::<P>() && label.is_active());
            let stores = link.peer_capabilities().contains(Capabilities::MATCHING);
            let offered = len > eager_limit
                || !matches!(place, Place::Private)
                || matches!(role, Role::Send(options) if options.contains(Options::DELIVERED))
                || (active && len > label.frame_limit(link));
            let credit = match known {
                Ok(false) => Credit::Awaited,
                _ if sender.has_begun() || !stores => Credit::Enough,
                Ok(true) if !offered => self.credit(link, eager::cost(len)),
                _ => Credit::Denied,
            };
            let outcome = match credit {
                _ if known.is_err() => Some(known.map(drop)),
                Credit::Enough if active && eager::send_whole(link, label, spans) => Some(Ok(())),
                // It cannot be streamed, so if the pool has just turned out empty it is offered.
                Credit::Enough if active && len > label.frame_limit(link) => continue,
                Credit::Enough if active => return,
                Credit::Enough => match sender.pump(link, label, spans) {
                    Poll::Ready(result) => {
                        if result.is_ok() && sender.has_begun() {
                            link.count_sent(Protocol::Sar, len as u64);
                        }
                        Some(result.or(Err(Error::Aborted(envelope.peer))))
                    }
                    Poll::Pending => return,
                },
                Credit::Denied if rendezvous::offer(link, envelope, (spans, place), name) => None,
                Credit::Denied | Credit::Awaited => return,
            };
            self.forget_request();
            ops.table.unlink(&mut self.queue, index);
            match outcome {
                Some(outcome) => ops.finish(index, outcome),
                None => ops.set_state(index, State::Offered),
            }
        }
    }

    fn credit<P: Port>(&mut self, link: &mut Link<P>, cost: usize) -> Credit {
        // The peer grants before it reports the request consumed, so look in the opposite order.
        let asked = self.asked.filter(|&(amount, _)| amount >= cost);
        let answered = asked.is_some_and(|(_, count)| link.is_consumed(count));
        if link.credit(cost) == cost {
            return Credit::Enough;
        }
        if (answered && !link.is_credit_sure(cost)) || link.is_credit_impossible(cost) {
            return Credit::Denied;
        }
        let count = link.next_count();
        if asked.is_none() && link.send_records(Head::new(KIND_WANT, cost as u64), &[]) {
            self.asked = Some((cost, count));
        }
        Credit::Awaited
    }

    /// Ends a queued send. One that has begun stays at the front until the peer has been told.
    pub fn abort(&mut self, ops: &mut Ops, index: u32, reason: Error) {
        let Some(Op { state: State::Queued(sender), .. }) = ops.table.get_mut(index) else {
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
