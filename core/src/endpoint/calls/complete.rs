//! The calls that take completions, and those that bring one about early.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{OpId, PeerId};
use crate::endpoint::message::{Completion, Message};
use crate::endpoint::protocols::state::{Op, Phase, Reply, has_rma};
use crate::link::Port;
use crate::transfer::CopyEngine;

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// The oldest completion that has not been taken.
    #[inline]
    pub fn next_completion(&mut self) -> Option<Completion> {
        let ops = &mut self.shared.tables.ops;
        ops.take_success(None).or_else(|| ops.take(ops.oldest()?).ok()?)
    }

    /// Whether that would give one.
    #[inline]
    pub fn has_completion(&self) -> bool {
        self.shared.tables.ops.has_result()
    }

    /// Whether there is any completion, write, unknown id or peer with room to be taken.
    #[inline]
    pub fn has_event(&self) -> bool {
        self.has_completion()
            || self.has_written()
            || self.peers.has_room()
            || self.shared.handlers.unknown.is_some()
    }

    /// As `next_completion`, if it is a plain success.
    #[inline]
    pub fn next_success(&mut self) -> Option<Completion> {
        self.shared.tables.ops.take_success(None)
    }

    /// The results that have not been taken, oldest first. With each comes the id for which
    /// [`take_completion`](Self::take_completion) gives it: a part of a buffer for many has its own.
    pub fn results(&self) -> impl Iterator<Item = (OpId, Result<Message, Error>)> {
        self.shared.tables.ops.results().map(|(key, result)| (OpId(key), result))
    }

    /// Takes one operation's last completion, if it has come.
    #[inline]
    pub fn take_completion(&mut self, op: OpId) -> Result<Option<Completion>, Error> {
        self.shared.tables.ops.take(op.0)
    }

    /// As `take_completion`, if it is a plain success. That is short enough to have at every call.
    #[inline]
    pub fn take_success(&mut self, op: OpId) -> Option<Completion> {
        self.shared.tables.ops.take_success(Some(op.0))
    }

    /// As `take_completion`, for its result alone.
    #[inline]
    pub fn take_result(&mut self, op: OpId) -> Option<Result<Message, Error>> {
        self.shared.tables.ops.take_result(op.0)
    }

    /// Whether [`take_completion`](Self::take_completion) would give anything but `Ok(None)`.
    #[inline]
    pub fn is_done(&self, op: OpId) -> bool {
        self.shared.tables.ops.is_done(op.0)
    }

    /// Whether an operation's completion has been taken, or was silent.
    pub fn is_over(&self, op: OpId) -> bool {
        self.shared.tables.ops.is_taken(op.0)
    }

    /// Cancels an operation unless it has matched or begun to travel. Either way it completes once:
    /// with [`Error::Cancelled`] if this took effect. For an offered send, the receiver decides.
    pub fn cancel(&mut self, op: OpId) {
        let ops = &mut self.shared.tables.ops;
        let Some(found) = ops.table.find(op.0) else { return };
        let (peer, phase) = (found.peer(), &found.state.phase);
        if found.is_posted() || phase.is_waiting_to_go() || matches!(phase, Phase::Flushing(_)) {
            self.stop(op.0.index(), Error::Cancelled);
        } else if let (Phase::Offered, Some(Ok(peer))) = (phase, peer.map(|id| self.peers.get(id)))
        {
            peer.parts.rendezvous.owe(ops, op.0.index(), Reply::Withdraw);
        }
        peer.map(|peer| self.pump(peer));
    }

    /// Cancels every receive that has not matched.
    pub fn cancel_receives(&mut self) {
        for index in self.shared.tables.ops.table.indices() {
            if self.shared.tables.ops.table.get(index).is_some_and(Op::is_posted) {
                self.stop(index, Error::Cancelled);
            }
        }
    }

    /// Completes an operation now, with `reason` unless it has a result already, and whatever the
    /// peer does. A transfer that has begun ends on both sides.
    pub fn abort(&mut self, op: OpId, reason: Error) {
        let mut next = self.shared.tables.ops.table.find(op.0).map(|_| op.0.index());
        while let Some(index) = next {
            self.stop(index, reason).map(|peer| self.pump(peer));
            next = self.shared.tables.ops.parts(op.0).and_then(|parts| parts.first());
        }
    }

    /// Cancels every send, write, read and atomic to `peer` that has not begun to travel.
    pub fn purge(&mut self, peer: PeerId) {
        let Ok(found) = self.peers.get(peer) else { return };
        // Cancelling one lets the next go, so none is pumped before all are out of the queues.
        for list in
            [found.parts.outbox.queue, found.parts.initiator.queue, found.parts.initiator.again]
        {
            let mut next = list.first();
            while let Some(index) = next {
                let ops = &self.shared.tables.ops.table;
                next = ops.next(&list, index);
                if ops.get(index).is_some_and(|op| op.state.phase.is_waiting_to_go()) {
                    self.stop(index, Error::Cancelled);
                }
            }
        }
        self.pump(peer);
    }

    /// Completes an open operation. Returns the peer that may now have something to send.
    pub(super) fn stop(&mut self, index: u32, reason: Error) -> Option<PeerId> {
        let tables = &mut self.shared.tables;
        let found = tables.ops.table.get(index).filter(|op| op.is_open())?;
        let peer = found.peer().and_then(|peer| self.peers.get(peer).ok());
        if found.is_posted() {
            let named = peer.map(|peer| &mut peer.parts.inbox.source.receives);
            tables.matcher.posted.remove(&mut tables.ops.table.entry(index)?, named);
            tables.ops.finish(index, Err(reason));
            return None;
        }
        let peer = peer?;
        let (id, (link, parts)) = (peer.id, peer.live().ok()?);
        let state = &mut tables.ops.table.get_mut(index)?.state;
        parts.rendezvous.end_loan(link, &mut state.place);
        match state.phase {
            Phase::Queued(_) => parts.outbox.abort(&mut tables.ops, index, reason),
            Phase::Filling => {
                let stored = parts.inbox.abort_receive(link, tables, reason);
                stored.and_then(|stored| self.match_stored(stored));
            }
            Phase::Flushing(_) => {
                tables.ops.table.unlink(&mut parts.flushes, index);
                tables.ops.finish(index, Err(reason));
            }
            Phase::Requesting(_) | Phase::Awaiting(_) | Phase::Granted { .. } if has_rma::<P>() => {
                parts.initiator.abort(link.port_mut(), &mut tables.ops, index, reason);
            }
            _ => parts.rendezvous.abort(link, &mut tables.ops, index, reason),
        }
        Some(id)
    }
}
