//! One posted buffer that takes many messages.
//!
//! Each message gets a receive of its own on the next part of the buffer. The posted operation takes
//! the last one itself, and completes after all the others.

use super::message::Envelope;
use super::ops::{Role, State};
use super::tables::Tables;
use super::{Endpoint, Error, Filter, OpId};
use crate::link::Port;
use crate::transfer::{CopyEngine, Sink, Spans};

/// Each message starts at a multiple of this.
const ALIGN: usize = 8;

/// Makes the receive for one message, unless this is the last that the buffer takes.
fn carve(tables: &mut Tables, index: u32, &envelope: &Envelope) -> Option<u32> {
    let (parent, ops) = (tables.ops.table.key(index), &mut tables.ops);
    let full = ops.table.is_full();
    let op = ops.table.get_mut(index)?;
    let Role::Multi { min_free } = op.role else { return None };
    let align =
        if matches!(op.state, State::Posted(Filter { packed: true, .. })) { 1 } else { ALIGN };
    let len = envelope.fitting(op.spans.capacity()).checked_next_multiple_of(align)?;
    (!full && op.spans.capacity().checked_sub(len)? >= min_free.max(1)).then_some(())?;
    let (offset, part) = (op.offset, op.spans.split_off_front(len));
    (op.offset, op.parts) = (offset + len, op.parts + 1);
    let child = ops.add(Role::Part(parent), part, Some(envelope)).ok()?.index;
    ops.table.get_mut(child)?.offset = offset;
    Some(child)
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Accepts a buffer for many messages, which it places one after the other at multiples of 8.
    ///
    /// Each has a [`Completion`](super::Completion) with this id and its offset. The one without
    /// `more` is the last, and releases the buffer: after the message that leaves fewer than
    /// `min_free` bytes, or finds the table of operations full, or when the receive is cancelled.
    pub fn post_multi_recv(
        &mut self,
        filter: Filter,
        buffer: Spans,
        min_free: usize,
    ) -> Result<OpId, Error> {
        if filter.view || filter.claim.is_some() {
            return Err(Error::BadArgument);
        }
        // Through a pointer, so that firmware which never calls this does not have the code.
        self.tables.carve = carve;
        let op = self.post(Role::Multi { min_free }, filter, buffer)?;
        while self
            .tables
            .ops
            .table
            .find(op.0)
            .is_some_and(|op| matches!(op.state, State::Posted(_)))
            && let Some(stored) = self.tables.store.find(&filter)
        {
            self.claim_for(stored, op.0.index);
        }
        // The last of a peer that has gone may have been in the store.
        if let Err(error) = self.check_source(&filter)
            && self
                .tables
                .ops
                .table
                .find(op.0)
                .is_some_and(|op| matches!(op.state, State::Posted(_)))
        {
            self.abort(op, error);
        }
        Ok(op)
    }

    /// Aborts the receives of a buffer's messages that are still on their way.
    pub(super) fn abort_parts(&mut self, op: OpId, reason: Error) {
        for index in self.tables.ops.table.indices() {
            if self
                .tables
                .ops
                .table
                .get(index)
                .is_some_and(|it| it.role == Role::Part(op.0) && it.is_open())
            {
                let peer = self.stop(index, reason);
                peer.inspect(|&peer| self.pump(peer));
            }
        }
    }
}
