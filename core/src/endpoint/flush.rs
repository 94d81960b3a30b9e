//! Waiting until a peer has all that was sent to it, or dropping what has not gone yet.

use super::message::Envelope;
use super::ops::{Op, Ops, Role, State};
use super::slab::List;
use super::{Endpoint, Error, OpId, Options, PeerId};
use crate::link::{Link, Port};
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans};

/// What a flush waits for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Flush {
    /// Earlier operations. None of those below this index is open, and none can become so.
    Operations(u32),
    /// The peer, to consume the slot with this count.
    Consumed(u32),
}

/// Completes the oldest flushes in `list` whose time has come. It is called through a pointer that
/// only posting one sets, so firmware that never flushes does not have it.
fn pump<P: Port>(link: &mut Link<P>, ops: &mut Ops, list: &mut List) {
    while let Some(index) = list.first()
        && let Some(flush @ &Op { state: State::Flushing(mut stage), serial, .. }) =
            ops.table.get(index)
    {
        let earlier = |op: &Op| {
            op.is_open()
                && op.serial < serial
                && op.peer() == flush.peer()
                && matches!(op.role, Role::Send(_))
        };
        if let Flush::Operations(from) = stage {
            let open =
                (from..ops.table.indices().end).find(|&at| ops.table.get(at).is_some_and(earlier));
            stage =
                open.map_or(Flush::Consumed(link.next_count().wrapping_sub(1)), Flush::Operations);
        }
        if !matches!(stage, Flush::Consumed(count) if link.is_consumed(count)) {
            return ops.set_state(index, State::Flushing(stage));
        }
        ops.table.unlink(list, index);
        ops.finish(index, Ok(()));
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Accepts an operation that completes once every earlier send, write, read and atomic to `peer`
    /// has completed, and the peer has taken them all from the link. It holds nothing back.
    pub fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.post_waiting_for(peer, Flush::Operations(0))
    }

    /// Accepts an operation that completes once the peer has taken from the link all that is on it
    /// now, and so has received or stored every send that has completed. Unlike a flush it waits for
    /// no open operation, except an earlier flush.
    pub fn post_receipt(&mut self, peer: PeerId) -> Result<OpId, Error> {
        let last = self.link(peer)?.next_count().wrapping_sub(1);
        self.post_waiting_for(peer, Flush::Consumed(last))
    }

    fn post_waiting_for(&mut self, peer: PeerId, stage: Flush) -> Result<OpId, Error> {
        let (link, parts) = self.peers.get(peer)?.sender(Label::default())?;
        let (ops, envelope) =
            (&mut self.tables.ops, Envelope { peer, label: Label::default(), len: 0 });
        let key = ops.add(Role::Send(Options::empty()), Spans::default(), Some(envelope))?;
        ops.set_state(key.index, State::Flushing(stage));
        ops.table.push(&mut parts.flushes, key.index);
        parts.flusher = pump;
        parts.pump(link, &mut self.tables);
        Ok(OpId(key))
    }

    /// Cancels every send, write, read and atomic to `peer` that has not begun to travel.
    pub fn purge(&mut self, peer: PeerId) {
        // Cancelling one lets the next go, so none is pumped before all are out of the queues.
        for index in self.tables.ops.table.indices() {
            if self
                .tables
                .ops
                .table
                .get(index)
                .is_some_and(|op| op.peer() == Some(peer) && op.is_waiting_to_go())
            {
                self.stop(index, Error::Cancelled);
            }
        }
        self.pump(peer);
    }
}
