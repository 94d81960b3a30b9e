//! The commonest sends and arrivals, in few enough instructions to be inlined into their callers.
//!
//! Each call moves one short message over a link that has no other work. It leaves every other case,
//! errors included, to the call that it stands in for, and has then changed nothing.

#![allow(unsafe_code)]

mod views;

use super::message::Envelope;
use super::ops::Role;
use super::peer::{BURST, Parts, Peer};
use super::peers::Peers;
use super::services::has_active;
use super::tables::Tables;
use super::{Endpoint, Filter, Message, OpId, Options, PeerId, To};
use crate::layout::{Capabilities, KIND_MESSAGE, KIND_REPLY};
use crate::link::{Link, LinkError, Port, Protocol};
use crate::memory::{Coherent, Memory};
use crate::transfer::eager::{self, Label};
use crate::transfer::{CopyEngine, Sink, Spans};

type Idle<'p, P> = (PeerId, &'p mut Link<P>, &'p mut Parts<P>);

impl<P: Port + CopyEngine> Peers<'_, P> {
    /// The link and parts of a peer that is live, does not rest and has no work.
    #[inline(always)]
    fn idle(peer: &mut Peer<P>) -> Option<Idle<'_, P>> {
        let Peer { id, link: Some(link), end: None, parts, rest } = peer else { return None };
        (!(parts.has_work() | rest.rests)).then_some((*id, link, parts))
    }

    /// This peer, or the only one, if it is idle, and how many of `polls` it may get.
    #[inline(always)]
    fn source(&mut self, peer: Option<PeerId>, mut polls: u32) -> Option<(Idle<'_, P>, u32)> {
        if self.any_rest() {
            // Just after a send, this hides in the wait for the answer.
            (!self.glance_before_wait()).then_some(())?;
            polls /= 8;
        }
        let (peer, polls) = match peer {
            Some(peer) => (self.table.find_mut(peer.0)?, self.live.only().map_or(0, |_| polls)),
            None => (self.table.get_mut(self.live.only()?)?, polls),
        };
        Some((Self::idle(peer)?, polls))
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Stands in for [`send_at_once`](Self::send_at_once). Returns whether the message has gone.
    #[inline(always)]
    pub fn send_short(&mut self, to: To, message: &[u8]) -> bool {
        let To { peer, label, options } = to;
        let Some((_, link, parts)) = self.peers.table.find_mut(peer.0).and_then(Peers::idle) else {
            return false;
        };
        let (len, cost) = (message.len(), eager::cost(message.len()));
        let sent = options & !Options::SILENT.bits() == 0
            && len <= self.tables.eager_limit
            && link.peer_capabilities().contains(Capabilities::MATCHING)
            && (!label.is_active() || parts.outbox.takes_active(len))
            && link.has_credit(cost)
            && link.send_short(
                label.head(KIND_MESSAGE),
                label.data(),
                message.len(),
                #[inline(always)]
                |slot, at| slot.write(at, message),
            );
        if sent {
            link.spend(cost);
            link.count_sent(Protocol::Inline, len as u64);
            parts.outbox.forget_request();
        }
        sent
    }

    /// Stands in for [`post_send`](Self::post_send). The send has completed if this returns one.
    #[inline(always)]
    pub fn post_short(&mut self, to: To, message: &Spans) -> Option<OpId> {
        let &[bytes] = message.parts() else { return None };
        // SAFETY: whoever made `message` promised that it can be read until its send completes.
        if self.tables.ops.table.is_full() || !self.send_short(to, unsafe { &*bytes }) {
            return None;
        }
        let envelope = Envelope { peer: to.peer, label: to.label, len: bytes.len() as u64 };
        let role = Role::Send(Options::from_bits_retain(to.options));
        self.tables.ops.add_sent(role, envelope.message()).map(OpId)
    }

    /// Stands in for [`recv_at_once`](Self::recv_at_once), with the filter's peer or the only one.
    /// If that is the only one, it looks up to `polls` more times for a frame.
    #[inline(always)]
    pub fn recv_short(&mut self, filter: Filter, buffer: &mut [u8], polls: u32) -> Option<Message> {
        let Self { peers, tables, .. } = self;
        if !tables.store.is_empty() || !tables.posted.is_empty() {
            return None;
        }
        let ((peer, link, parts), polls) = peers.source(filter.peer, polls)?;
        let (view, slot) = match link.peek_slot() {
            Some(slot) => (&*link, slot),
            None => parts.await_slot(link, tables, polls)?,
        };
        let mut frame = view.read_short(&slot)?;
        let (label, payload) = (Label::read(&mut frame, &slot).ok()?, frame.payload());
        if frame.head.kind != KIND_MESSAGE || !filter.matches(peer, label) {
            return None;
        }
        let (room, len) = (buffer.get_mut(..payload.len)?, payload.len as u64);
        parts.inbox.admit(&frame, len).ok()?;
        slot.read(payload.at, room);
        link.consume().ok()?;
        link.count_received(Protocol::Inline, len);
        parts.report_if_due(link, tables, frame.head);
        Some(Envelope { peer, label, len }.message())
    }

    /// Stands in for [`progress`](Self::progress) where there is one peer, and looks up to `polls`
    /// more times for a frame. Returns whether a handler or a posted receive has got a message.
    #[inline(always)]
    pub fn serve_short(&mut self, polls: u32) -> bool {
        let Self { peers, tables, .. } = self;
        let Some(((peer, link, parts), polls)) = peers.source(None, polls) else { return false };
        let mut polls = Some(polls);
        for served in 0..BURST {
            match parts.serve(link, tables, peer, &mut polls) {
                // After a wait, a look at the next slot would only delay the answer by a miss.
                Some(Ok(())) if polls.take().is_none() && served == 0 => break,
                Some(Ok(())) if parts.services.busy => break,
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    peers.fail(tables, peer.0.index, error);
                    break;
                }
                None => return served != 0,
            }
        }
        true
    }
}

impl<P: Port + CopyEngine> Parts<P> {
    /// Serves one frame. If it has to wait for that, it takes `polls`.
    #[inline(always)]
    fn serve(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        peer: PeerId,
        polls: &mut Option<u32>,
    ) -> Option<Result<(), LinkError>> {
        let (view, slot) = match link.peek_slot() {
            Some(slot) => (&*link, slot),
            None => self.await_slot(link, tables, polls.take()?)?,
        };
        let mut frame = view.read_short(&slot)?;
        let (label, payload) = (Label::read(&mut frame, &slot).ok()?, frame.payload());
        let envelope = Envelope { peer, label, len: payload.len as u64 };
        match frame.head.kind {
            KIND_MESSAGE | KIND_REPLY if has_active::<P>() && label.is_active() => {
                tables.handlers.admit(envelope.len).ok()?;
                slot.read(payload.at, tables.handlers.scratch(payload.len));
                let active = &mut self.services.active;
                if let Err(error) =
                    active.on_copied(link, (tables, &mut self.inbox), &frame, envelope)
                {
                    return Some(Err(error));
                }
                self.services.busy = !active.is_idle();
            }
            KIND_MESSAGE => {
                let index = tables.posted.find(&tables.ops, peer, label)?;
                let op = tables.ops.table.get_mut(index)?;
                if !matches!(op.role, Role::Receive { .. }) || op.spans.capacity() < payload.len {
                    return None;
                }
                self.inbox.admit(&frame, envelope.len).ok()?;
                op.spans.copy_from(0, payload.len, &slot, payload.at);
                link.consume().ok()?;
                link.count_received(Protocol::Inline, envelope.len);
                tables.posted.remove(&mut tables.ops, index);
                tables.ops.succeed(index, envelope.message());
            }
            _ => return None,
        }
        self.report_if_due(link, tables, frame.head);
        Some(Ok(()))
    }

    /// Hands the consumed slots back, and then looks up to `polls` times for a frame.
    #[inline(always)]
    fn await_slot<'l>(
        &mut self,
        link: &'l mut Link<P>,
        tables: &mut Tables,
        polls: u32,
    ) -> Option<(&'l Link<P>, Coherent<'l>)> {
        if polls != 0 && link.unreported() != 0 {
            self.report(link, tables);
        }
        Some((link, link.await_slot(polls)?))
    }
}
