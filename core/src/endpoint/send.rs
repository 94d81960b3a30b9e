//! The calls that send.

use super::message::Envelope;
use super::{Endpoint, Error, OpId, To};
use crate::link::{Port, Source};
use crate::transfer::{CopyEngine, Spans};

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Sends a message if it can go now in one frame, and else leaves no trace. It is the shortcut
    /// that a blocking send takes before it posts.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send_at_once<S: Source + ?Sized>(&mut self, to: To, message: &S) -> Result<bool, Error> {
        let (link, parts) = self.peers.get(to.peer)?.sender(to.label)?;
        if parts.has_work() {
            // Otherwise a run of such sends could take every slot from the replies.
            parts.pump(link, &mut self.tables);
        }
        Ok(parts.outbox.send_now(link, to.label, message, self.tables.eager_limit))
    }

    /// Sends a message of at most one buffer, now or not at all. It never overtakes a queued send.
    /// After [`Error::WouldBlock`], [`take_room`](Self::take_room) says when to try again.
    #[inline(always)]
    pub fn try_send<S: Source + ?Sized>(&mut self, to: To, message: &S) -> Result<(), Error> {
        if self.send_at_once(to, message)? {
            return Ok(());
        }
        let (link, parts) = self.peers.get(to.peer)?.sender(to.label)?;
        Err(parts.outbox.refusal(link, to.label, message.size(), self.tables.eager_limit))
    }

    /// Accepts a send of any length, which then completes exactly once.
    pub fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        let (link, parts) = self.peers.get(to.peer)?.sender(to.label)?;
        let envelope = Envelope { peer: to.peer, label: to.label, len: message.size() as u64 };
        let ops = &mut self.tables.ops;
        let key = ops.add(message, Some(envelope))?;
        if !parts.has_work()
            && let Some(op) = ops.table.get(key.index)
            && parts.outbox.send_now(link, to.label, &op.spans, self.tables.eager_limit)
        {
            ops.finish(key.index, Ok(()));
        } else {
            parts.outbox.push(link, ops, key.index);
            parts.pump(link, &mut self.tables);
        }
        Ok(OpId(key))
    }
}
