//! One peer's active messages, handled in order.
//!
//! One that came whole is handled at once if nothing is ahead of it and a reply would find a slot.
//! Others wait in the store. One that was offered is fetched into a buffer when its turn comes, and
//! its sender hears of it after the handler has run.

#![allow(unsafe_code)]

use super::handlers::{Handlers, Lease};
use crate::endpoint::inbox::{Inbox, STORE_FULL};
use crate::endpoint::message::Envelope;
use crate::endpoint::ops::{Role, State};
use crate::endpoint::outbox::ActiveLimit;
use crate::endpoint::rendezvous::Rendezvous;
use crate::endpoint::slab::{Key, List};
use crate::endpoint::store::{Body, Stored};
use crate::endpoint::tables::Tables;
use crate::endpoint::{Error, PeerId};
use crate::layout::{KIND_OFFER, KIND_REPLY, Offer, STATUS_OK};
use crate::link::{Incoming, Link, LinkError, Port};
use crate::memory::Memory;
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans, copy_start};

/// The most waiting messages that one call handles.
const BURST: usize = 32;

#[derive(Debug)]
pub(in crate::endpoint) struct Queue {
    waiting: List,
    /// The receive that fetches the message ahead of those, and its buffer.
    fetching: Option<(Key, Lease)>,
    /// Whether the next handler has asked to wait for a free buffer.
    stalled: bool,
    limit: ActiveLimit,
}

impl Queue {
    pub const fn new() -> Self {
        Self { waiting: List::EMPTY, fetching: None, stalled: false, limit: ActiveLimit::UNKNOWN }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() & self.fetching.is_none()
    }

    #[inline]
    fn has_room<P: Port>(&self, link: &mut Link<P>) -> bool {
        link.has_room(0, if self.stalled { link.buffer_limit() } else { 0 })
    }

    /// Runs a handler that may reply. Returns whether it is done with its message.
    ///
    /// # Safety
    /// As for [`Handlers::call`].
    #[cfg_attr(not(target_os = "none"), inline(always))]
    unsafe fn call<P: Port>(
        &mut self,
        link: &mut Link<P>,
        handlers: &mut Handlers,
        Envelope { peer, label, len }: Envelope,
        lease: Option<&Lease>,
    ) -> bool {
        let mut reply = |label: Label, payload: &[u8]| {
            let len = payload.len();
            let known = self.limit.check(link, len)?;
            if known && link.send(label.head(KIND_REPLY), label.records(), payload, 0, len) {
                return Ok(());
            }
            let limit = label.frame_limit(link);
            Err(if len > limit { Error::OverLimit { len, limit } } else { Error::WouldBlock })
        };
        // SAFETY: the caller vouches for the buffer.
        self.stalled = !unsafe { handlers.call((peer, label), (lease, len as usize), &mut reply) };
        !self.stalled
    }

    /// Takes a frame with `FLAG_ACTIVE` that begins a message.
    #[inline]
    pub fn on_frame<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (tables, inbox): (&mut Tables, &mut Inbox),
        mut frame: Incoming,
        (peer, label): (PeerId, Label),
    ) -> Result<(), LinkError> {
        if frame.head.kind != KIND_OFFER {
            let payload = frame.payload();
            let envelope = Envelope { peer, label, len: payload.len as u64 };
            tables.handlers.admit(envelope.len)?;
            link.regions().peer.read(payload.at, tables.handlers.scratch(payload.len));
            return self.on_copied(link, (tables, inbox), &frame, envelope);
        }
        let (Offer { length: len, send }, remote) = Inbox::read_offer(link, &mut frame)?;
        tables.handlers.admit(len)?;
        let (held, body) = (inbox.admit(&frame, 0)?, Body::Offered { send, remote });
        link.consume()?;
        self.push(tables, inbox, Stored::new(Envelope { peer, label, len }, held, body)).map(drop)
    }

    /// Takes a request or a reply whose payload is now in the buffer for short ones.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn on_copied<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (tables, inbox): (&mut Tables, &mut Inbox),
        frame: &Incoming,
        envelope @ Envelope { peer, label, len }: Envelope,
    ) -> Result<(), LinkError> {
        link.consume()?;
        link.count_received_frame(frame);
        if frame.head.kind == KIND_REPLY {
            let reply = &mut |_, _: &[u8]| Err(Error::Unsupported);
            // SAFETY: nothing is leased.
            unsafe { tables.handlers.call((peer, label), (None, len as usize), reply) };
            return Ok(());
        }
        let held = inbox.admit(frame, len)?;
        let at_once = self.is_idle() && link.has_slot();
        // SAFETY: nothing is leased.
        if at_once && unsafe { self.call(link, &mut tables.handlers, envelope, None) } {
            return Ok(());
        }
        self.put_off(tables, inbox, Stored::new(envelope, held, Body::EMPTY))
    }

    /// Stores the message that is in the buffer for short ones.
    #[cold]
    fn put_off(
        &mut self,
        tables: &mut Tables,
        inbox: &mut Inbox,
        stored: Stored,
    ) -> Result<(), LinkError> {
        let len = stored.envelope.len as usize;
        let index = self.push(tables, inbox, stored)?;
        let bytes = &*tables.handlers.scratch(len);
        let fill = |done, piece: &mut [u8]| copy_start(piece, bytes.get(done..).unwrap_or(&[]));
        tables.store.append(index, len, fill).ok_or(STORE_FULL)
    }

    fn push(
        &mut self,
        tables: &mut Tables,
        inbox: &mut Inbox,
        stored: Stored,
    ) -> Result<u32, LinkError> {
        let index = inbox.store(tables, stored)?;
        tables.store.set_aside(index, &mut self.waiting);
        Ok(index)
    }

    fn remove(&mut self, tables: &mut Tables, inbox: &mut Inbox, index: u32) -> Option<Stored> {
        let stored = tables.store.remove_from(&mut self.waiting, index)?;
        inbox.account.release(stored.held);
        Some(stored)
    }

    /// Copies a waiting message to the buffer for short ones.
    fn load(tables: &mut Tables, index: u32, len: u64) {
        let scratch = tables.handlers.scratch(len as usize);
        tables
            .store
            .read(index, |at, bytes| copy_start(scratch.get_mut(at..).unwrap_or(&mut []), bytes));
    }

    /// Handles what has been waiting, as far as it can. Returns whether anything moved.
    pub fn pump<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, inbox): (&mut Tables, &mut Inbox),
        rendezvous: &mut Rendezvous,
    ) -> bool {
        (0..BURST).take_while(|_| self.step(link, (tables, inbox), rendezvous).is_some()).count()
            != 0
    }

    fn step<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, inbox): (&mut Tables, &mut Inbox),
        rendezvous: &mut Rendezvous,
    ) -> Option<()> {
        if let Some(&(key, Lease { .. })) = self.fetching.as_ref() {
            return self.finish_fetch(link, tables, rendezvous, key);
        }
        let index = self.waiting.first()?;
        let (envelope, whole) = tables.store.get(index).map(|it| (it.envelope, it.is_whole()))?;
        if whole {
            self.has_room(link).then(|| Self::load(tables, index, envelope.len))?;
            // SAFETY: nothing is leased.
            unsafe { self.call(link, &mut tables.handlers, envelope, None) }.then_some(())?;
            return self.remove(tables, inbox, index).map(drop);
        }
        let lease = (!tables.ops.table.is_full()).then(|| tables.handlers.lease())??;
        // SAFETY: the lease is kept until the receive has ended.
        let spans =
            unsafe { Spans::one(tables.handlers.bytes(Some(&lease), envelope.len as usize)) };
        let key = tables.ops.add(Role::Fetch, spans, Some(envelope)).ok()?;
        self.fetching = Some((key, lease));
        if let Body::Offered { send, remote } = self.remove(tables, inbox, index)?.body {
            rendezvous.begin(link, &mut tables.ops, key.index, send, remote);
        }
        Some(())
    }

    fn finish_fetch<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        rendezvous: &mut Rendezvous,
        key: Key,
    ) -> Option<()> {
        let op = tables.ops.table.find(key).filter(|op| op.is_open());
        if op.is_some_and(|op| !matches!(op.state, State::Fetched) || !self.has_room(link)) {
            return None;
        }
        let (_, lease) = self.fetching.take()?;
        if let Some(envelope) = op.and_then(|op| op.envelope) {
            // SAFETY: the receive has all its bytes.
            if !unsafe { self.call(link, &mut tables.handlers, envelope, Some(&lease)) } {
                self.fetching = Some((key, lease));
                return None;
            }
            rendezvous.conclude(&mut tables.ops, key.index, Ok(()), STATUS_OK);
        }
        tables.handlers.give_back(lease);
        Some(())
    }

    /// Drops the waiting offer with this name. Returns whether it was there.
    pub fn drop_offer(&mut self, tables: &mut Tables, inbox: &mut Inbox, name: u64) -> bool {
        let index = tables.store.find_in(self.waiting, |stored| stored.is_offer(name));
        index.and_then(|index| self.remove(tables, inbox, index)).is_some()
    }

    /// Handles the messages that came whole, whose senders count them as sent, and drops the rest.
    /// No receive may be fetching any more.
    pub fn close(&mut self, tables: &mut Tables, inbox: &mut Inbox, reason: Error) {
        if let Some((_, lease)) = self.fetching.take() {
            tables.handlers.give_back(lease);
        }
        while let Some(index) = self.waiting.first() {
            let whole = tables.store.get(index).filter(|it| it.is_whole()).map(|it| it.envelope);
            whole.inspect(|envelope| Self::load(tables, index, envelope.len));
            self.remove(tables, inbox, index);
            if let Some(Envelope { peer, label, len }) = whole {
                let reply = &mut |_, _: &[u8]| Err(reason);
                // SAFETY: nothing is leased.
                unsafe { tables.handlers.call((peer, label), (None, len as usize), reply) };
            }
        }
    }
}
