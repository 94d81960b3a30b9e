//! A buffer for many messages, and the operations that are its parts.

use super::op::{Outcome, Role, Subject};
use super::ops::Ops;
use super::slab::List;
use crate::endpoint::ids::EntryId;
use crate::endpoint::message::Envelope;
use crate::link::Port;
use crate::transfer::Spans;

impl<S: Default, P: Port> Ops<'_, S, P> {
    /// Lets operations be parts of a buffer for many from now on.
    pub fn allow_parts(&mut self) {
        self.complete_part = Self::close_part;
    }

    /// The open parts of a buffer for many.
    pub fn parts(&self, parent: EntryId) -> Option<List<1>> {
        if let Role::Multi { parts, .. } = self.table.find(parent)?.role {
            Some(parts)
        } else {
            None
        }
    }

    /// Adds one, which starts at `offset` in that buffer.
    pub fn add_part(
        &mut self,
        parent: EntryId,
        offset: usize,
        room: Spans,
        envelope: &Envelope,
    ) -> Option<u32> {
        let mut parts = self.parts(parent)?;
        let mut part =
            self.try_open(Role::Part { parent, offset }, room, Subject::Message(*envelope))?;
        part.push(&mut parts);
        let index = part.index();
        self.set_parts(parent, parts).and(Some(index))
    }

    /// Moves one to the completion queue. After the last, their buffer follows if it has its result.
    fn close_part(&mut self, parent: EntryId, index: u32) -> Option<()> {
        let (mut parts, mut part) = (self.parts(parent)?, self.table.entry(index)?);
        part.unlink(&mut parts);
        self.completions.push(&mut part, Outcome::Ready);
        self.set_parts(parent, parts)
    }

    fn set_parts(&mut self, parent: EntryId, open: List<1>) -> Option<()> {
        let mut op = self.table.find_entry(parent)?;
        if let Role::Multi { parts, .. } = &mut op.role {
            *parts = open;
        }
        if open.is_empty() && op.outcome == Outcome::Held {
            self.completions.push(&mut op, Outcome::Ready);
        }
        Some(())
    }
}
