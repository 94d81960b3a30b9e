//! The calls that send.

use super::message::Envelope;
use super::ops::{Place, Role};
use super::peer::Peer;
use super::slab::Key;
use super::{Endpoint, Error, OpId, Options, To};
use crate::layout::{Capabilities, KIND_MESSAGE};
use crate::link::{Port, Source};
use crate::memory::Packer;
use crate::transfer::{CopyEngine, Spans, eager};

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Sends a message if it can go now in one frame, and else leaves no trace. It is the shortcut
    /// that a blocking send takes before it posts.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send_at_once<S: Source + ?Sized>(&mut self, to: To, message: &S) -> Result<bool, Error> {
        let (link, parts) = self.peers.get(to.peer)?.sender(to.label)?;
        if to.options & !Options::SILENT.bits() != 0
            || !parts.outbox.check(link, to.label, message.size())?
        {
            return Ok(false);
        }
        if parts.has_work() && !parts.make_way(link, &mut self.tables) {
            return Ok(false);
        }
        Ok(parts.outbox.send_now(link, to.label, message, self.tables.eager_limit))
    }

    /// Injects a message of at most one buffer, now or not at all: it has been copied on return, and
    /// no completion comes. It never overtakes a queued send. After [`Error::WouldBlock`],
    /// [`take_room`](Self::take_room) says when to try again.
    #[inline(always)]
    pub fn try_send<S: Source + ?Sized>(&mut self, to: To, message: &S) -> Result<(), Error> {
        if self.send_at_once(to, message)? { Ok(()) } else { Err(self.refusal(to, message.size())) }
    }

    /// [`try_send`](Self::try_send), for up to `most` bytes that `pack` writes straight into shared
    /// memory. It is called only if there is room. Returns how many it wrote.
    #[inline]
    pub fn try_send_with(
        &mut self,
        to: To,
        most: usize,
        pack: impl FnOnce(&mut Packer<P::Memory>),
    ) -> Result<usize, Error> {
        let ((link, parts), label) = (self.peers.get(to.peer)?.sender(to.label)?, to.label);
        if to.options & !Options::SILENT.bits() == 0
            && parts.outbox.check(link, label, most)?
            && (!parts.has_work() || parts.make_way(link, &mut self.tables))
            && most <= self.tables.eager_limit
            && link.credit(eager::cost(most)) == eager::cost(most)
            && let Some(len) =
                link.send_packed(label.head(KIND_MESSAGE), label.records(), most, pack)
        {
            link.spend(eager::cost(len));
            return Ok(len);
        }
        Err(self.refusal(to, most))
    }

    fn refusal(&mut self, to: To, len: usize) -> Error {
        match (
            to.options & !Options::SILENT.bits(),
            self.peers.get(to.peer).and_then(|peer| peer.sender(to.label)),
        ) {
            (0, Ok((link, parts))) => {
                parts.outbox.refusal(link, to.label, len, self.tables.eager_limit)
            }
            (0, Err(error)) => error,
            (bits, _) => Error::BadOptions(bits),
        }
    }

    /// Accepts a send of any length, which then completes exactly once.
    pub fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        let len = message.size();
        let key = self.add_send(to, message, len)?;
        Ok(self.queue_send(to, key, Place::Private))
    }

    /// Checks a send, and gives it its place among the operations.
    #[inline]
    pub(super) fn add_send(&mut self, to: To, message: Spans, len: usize) -> Result<Key, Error> {
        let (options, (link, parts)) =
            (Options::check(to.options)?, self.peers.get(to.peer)?.sender(to.label)?);
        parts.outbox.check(link, to.label, len)?;
        if options.contains(Options::DELIVERED)
            && !link.peer_capabilities().contains(Capabilities::MATCHING)
        {
            return Err(Error::Unsupported);
        }
        let envelope = Envelope { peer: to.peer, label: to.label, len: len as u64 };
        self.tables.ops.add(Role::Send(options), message, Some(envelope))
    }

    #[inline]
    pub(super) fn queue_send(&mut self, to: To, key: Key, place: Place) -> OpId {
        let tables = &mut self.tables;
        if let Ok(Peer { link: Some(link), parts, .. }) = self.peers.get(to.peer)
            && let Some(op) = tables.ops.table.get_mut(key.index)
        {
            // The queue does the same a little later, so firmware saves the code.
            let at_once = cfg!(not(target_os = "none"))
                && matches!(place, Place::Private)
                && to.options & Options::DELIVERED.bits() == 0
                && !parts.has_work()
                && matches!(parts.outbox.check(link, to.label, 0), Ok(true));
            op.place = place;
            if at_once && parts.outbox.send_now(link, to.label, &op.spans, tables.eager_limit) {
                tables.ops.finish(key.index, Ok(()));
            } else {
                parts.outbox.push(link, &mut tables.ops, key.index);
                parts.pump(link, tables);
            }
        }
        OpId(key)
    }
}
