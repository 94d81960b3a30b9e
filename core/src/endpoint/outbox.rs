//! One peer's sends, in order, and the choice of how each goes.
//!
//! A message up to the eager limit travels at once if there is credit for all of it. If not, the
//! sender asks for more, once. When the answer leaves it short of more than it is sure to get, the
//! message is offered like a large one, which costs the least credit that any message does.

use core::task::Poll;

use super::ops::{Op, Ops, State};
use super::slab::List;
use super::{Error, rendezvous};
use crate::layout::{Capabilities, KIND_WANT};
use crate::link::{Head, Link, Port, Source};
use crate::transfer::eager::{self, Label};

/// The most sends that one call finishes.
const BURST: usize = 64;

#[derive(Debug)]
pub(super) struct Outbox {
    queue: List,
    /// The cost in the last request for credit, and that frame's count.
    asked: Option<(usize, u32)>,
    /// The label and length of a try call that was refused, until there is room for it.
    refused: Option<(Label, usize)>,
}

enum Credit {
    Enough,
    Awaited,
    Denied,
}

impl Outbox {
    pub const fn new() -> Self {
        Self { queue: List::EMPTY, asked: None, refused: None }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() & self.refused.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Sends a message that needs one frame, if nothing is ahead of it and there is room.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send_now<P: Port, S: Source + ?Sized>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        source: &S,
        eager_limit: usize,
    ) -> bool {
        let sent = self.is_empty()
            && source.size() <= eager_limit
            && eager::send_whole(link, label, source);
        if sent {
            self.asked = None;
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
        if self.is_empty() {
            self.credit(link, eager::cost(len));
        }
        self.refused = Some((label, len));
        Error::WouldBlock
    }

    fn is_too_large<P: Port>(link: &Link<P>, label: Label, len: usize) -> bool {
        len > label.frame_limit(link) || link.is_credit_impossible(eager::cost(len))
    }

    /// Says once that the try call which was refused last is worth repeating.
    pub fn take_room<P: Port>(&mut self, link: &mut Link<P>) -> bool {
        let Some((label, len)) = self.refused.filter(|_| self.is_empty()) else { return false };
        let room = matches!(self.credit(link, eager::cost(len)), Credit::Enough)
            && link.has_room(label.records().len(), len);
        self.refused.take_if(|_| room || Self::is_too_large(link, label, len)).is_some()
    }

    pub fn push<P: Port>(&mut self, link: &Link<P>, ops: &mut Ops, index: u32) {
        let prepaid = link.peer_capabilities().contains(Capabilities::MATCHING);
        ops.set_state(index, State::Queued(eager::Sender::new(prepaid)));
        ops.table.push(&mut self.queue, index);
    }

    pub fn pump<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops, eager_limit: usize) {
        for _ in 0..BURST {
            let Some(index) = self.queue.first() else { return };
            let name = ops.table.key(index).to_bits();
            let Some(Op { state: State::Queued(sender), spans, envelope: Some(envelope), .. }) =
                ops.table.get_mut(index)
            else {
                return;
            };
            let stores = link.peer_capabilities().contains(Capabilities::MATCHING);
            let credit = match spans.size() {
                _ if sender.has_begun() || !stores => Credit::Enough,
                len if len <= eager_limit => self.credit(link, eager::cost(len)),
                _ => Credit::Denied,
            };
            let outcome = match credit {
                Credit::Enough => match sender.pump(link, envelope.label, spans) {
                    Poll::Ready(result) => Some(result.or(Err(Error::Aborted(envelope.peer)))),
                    Poll::Pending => return,
                },
                Credit::Denied if rendezvous::offer(link, envelope, spans, name) => None,
                Credit::Denied | Credit::Awaited => return,
            };
            self.asked = None;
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
