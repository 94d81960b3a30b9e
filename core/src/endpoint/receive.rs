//! The calls that receive.

use super::ops::Role;
use super::peer::{Direct, Peer};
use super::{Endpoint, Error, Filter, Message, OpId};
use crate::link::Port;
use crate::transfer::{CopyEngine, Spans, copy_start};

/// What [`Endpoint::recv_at_once`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// The receive is over, with this result.
    Done(Result<Message, Error>),
    /// The next message for it is on its way in several frames.
    Begun,
    /// The next message for it has this length, and moves only for a posted receive.
    Large(u64),
    /// No message for it has begun.
    Nothing {
        /// Whether anything else moved.
        moved: bool,
    },
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Makes progress, and receives a message if one is here in whole. It is the shortcut that a
    /// blocking receive takes before it posts. Posted receives match first.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn recv_at_once(&mut self, filter: Filter, buffer: &mut [u8]) -> Arrival {
        if let Some(index) = self.tables.store.find(&filter) {
            return self.recv_stored(index, buffer);
        }
        filter.peer.inspect(|peer| self.peers.rouse(peer.0.index));
        let mut direct = Direct { filter, buffer, result: None };
        let moved = self.peers.poll(&mut self.tables, Some(&mut direct));
        if let Some(result) = direct.result {
            return Arrival::Done(result);
        }
        if moved && let Some(index) = self.tables.store.find(&filter) {
            return self.recv_stored(index, buffer);
        }
        match self.check_source(&filter) {
            Ok(()) => Arrival::Nothing { moved },
            Err(error) => Arrival::Done(Err(error)),
        }
    }

    /// Receives a message that is here in whole, or nothing.
    #[inline]
    pub fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let mut arrival = self.recv_at_once(filter, buffer);
        if arrival == Arrival::Begun {
            self.progress();
            let others = if P::CROWDS { self.pass_streams(filter) } else { None };
            arrival = self.recv_at_once(others.unwrap_or(filter), buffer);
        }
        match arrival {
            Arrival::Done(result) => result,
            Arrival::Large(len) => Err(Error::TooLarge { len }),
            Arrival::Begun | Arrival::Nothing { .. } => Err(Error::WouldBlock),
        }
    }

    /// Accepts a receive, which then completes exactly once.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.post(Role::Receive { view: filter.view }, filter, buffer)
    }

    #[cfg_attr(target_os = "none", inline)]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn post(
        &mut self,
        role: Role,
        filter: Filter,
        buffer: Spans,
    ) -> Result<OpId, Error> {
        let stored = match &mut self.tables.store {
            store if cfg!(target_os = "none") => store.find(&filter),
            store if store.is_empty() => None,
            // A copy, so that the filter itself stays in registers.
            store => store.find(&core::hint::black_box(filter)),
        };
        if stored.is_none() {
            self.check_source(&filter)?;
        }
        let key = self.tables.ops.add(role, buffer, None)?;
        if stored.is_none() || matches!(role, Role::Multi { .. }) {
            self.tables.posted.add(&mut self.tables.ops, key.index, filter);
        }
        stored.inspect(|&stored| self.claim_for(stored, key.index));
        Ok(OpId(key))
    }

    /// Fails if a receive takes only the messages of a peer that will send no more, or a claimed
    /// one that is not in the store.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn check_source(&mut self, filter: &Filter) -> Result<(), Error> {
        match filter.peer.map(|peer| self.peers.get(peer)).transpose()? {
            Some(peer @ Peer { end: Some(_), .. }) => Err(peer.gone()),
            Some(peer) if filter.claim.is_some() => Err(Error::Aborted(peer.id)),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn recv_stored(&mut self, index: u32, buffer: &mut [u8]) -> Arrival {
        let Some(stored) = self.tables.store.get(index) else { return Arrival::Begun };
        let (envelope, capacity) = (stored.envelope, buffer.len());
        let Ok(Peer { parts, .. }) = self.peers.get(envelope.peer) else { return Arrival::Begun };
        if !stored.is_whole() {
            let large = stored.is_offered() || parts.inbox.is_unbounded(index);
            return if large { Arrival::Large(envelope.len) } else { Arrival::Begun };
        }
        parts.inbox.account.release(stored.held);
        self.tables.store.read(index, |offset, bytes| {
            copy_start(buffer.get_mut(offset..).unwrap_or_default(), bytes);
        });
        self.tables.store.remove(index);
        self.peers.settle(&mut self.tables, envelope.peer.0.index);
        Arrival::Done(envelope.result(capacity))
    }

    /// Gives a stored message to the posted receive that it matches, if there is one.
    pub(super) fn match_stored(&mut self, index: u32) {
        let tables = &mut self.tables;
        if let Some(envelope) = tables.store.get(index).map(|stored| stored.envelope)
            && let Some(op) = tables.posted.find(&tables.ops, envelope.peer, envelope.label)
        {
            self.claim_for(index, op);
        }
    }

    pub(super) fn claim_for(&mut self, index: u32, op: u32) {
        let tables = &mut self.tables;
        let Some(id) = tables.store.get(index).map(|stored| stored.envelope.peer) else { return };
        let Ok(Peer { link, end, parts, .. }) = self.peers.get(id) else { return };
        parts.inbox.claim(link.as_mut(), (tables, &mut parts.rendezvous), index, op);
        if let (Some(link), None) = (link, end) {
            // The sender can start while this side does something else.
            parts.rendezvous.reply(link, &mut tables.ops);
        }
        self.peers.settle(tables, id.0.index);
    }
}
