//! The commonest receive, in few enough instructions to be inlined into its caller.
//!
//! It takes a whole message from the front of one link, and leaves every other case, errors
//! included, to [`Endpoint::recv_at_once`].

use super::peer::Peer;
use super::{Endpoint, Filter, Message};
use crate::layout::KIND_MESSAGE;
use crate::link::Port;
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Sink};

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Receives the next message of the filter's peer, or of the only peer, if nothing else could
    /// come first. If there is no other work, it looks up to `polls` more times for one to arrive.
    /// `None` says nothing: follow it with [`recv_at_once`](Self::recv_at_once).
    #[inline(always)]
    pub fn recv_next(&mut self, filter: Filter, buffer: &mut [u8], polls: u32) -> Option<Message> {
        let Self { peers, tables, .. } = self;
        // Just after a send, this hides in the wait for the answer.
        if peers.any_rest() && peers.glance_before_wait() {
            return None;
        }
        let (only, polls) = (peers.only(), if peers.any_rest() { polls / 8 } else { polls });
        let found = match filter.peer {
            Some(peer) => peers.get(peer).ok(),
            None => peers.table.get_mut(only?),
        };
        let Peer { id, link: Some(link), end: None, parts, .. } = found? else { return None };
        if !tables.store.is_empty() || !tables.posted.is_empty() || parts.has_work() {
            return None;
        }
        if !link.has_frame() {
            only?;
            if link.unreported() != 0 {
                parts.report(link, tables);
            }
            (0..polls).find(|_| link.has_frame())?;
        }

        let mut frame = link.peek().ok()??;
        let label = Label::read(&mut frame, &link.regions().peer).ok()?;
        let payload = frame.payload();
        let wanted = frame.head.kind == KIND_MESSAGE && filter.matches(*id, label);
        if !wanted || payload.len > buffer.len() {
            return None;
        }
        parts.inbox.admit(&frame, payload.len as u64).ok()?;
        buffer.copy_from(0, payload.len, &link.regions().peer, payload.at);
        link.consume().ok()?;
        link.count_received_frame(&frame);
        parts.report_if_due(link, tables, frame.head);
        Some(Message {
            peer: *id,
            len: payload.len,
            tag: label.tag_or_zero(),
            data: label.data(),
            view: None,
        })
    }
}
