//! One peer's active messages, handled in order.
//!
//! One that came whole is handled at once if nothing is ahead of it and a reply would find a slot.
//! Others wait in the store. One that was offered is fetched into a buffer when its turn comes, and
//! its sender hears of it after the handler has run.

#![allow(unsafe_code)]

use super::handlers::{Handlers, Lease};
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, PeerId};
use crate::endpoint::matching::matcher::PeerQueues;
use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::front::Front;
use crate::endpoint::protocols::inbox::{Inbox, read_offer, stored};
use crate::endpoint::protocols::outbox::ActiveLimit;
use crate::endpoint::protocols::rendezvous::Rendezvous;
use crate::endpoint::protocols::state::{Phase, Tables};
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::slab::List;
use crate::layout::{KIND_REPLY, STATUS_OK};
use crate::link::{Faulted, Link, Port};
use crate::served::Served;
use crate::transfer::eager::{Label, cost};
use crate::transfer::{CopyEngine, Spans};

/// The most waiting messages that one call handles.
const BURST: usize = 32;

#[derive(Debug)]
pub struct Queue {
    waiting: List,
    /// The receive that fetches the message ahead of those, and its buffer.
    fetching: Option<Served<(EntryId, Lease)>>,
    /// Whether the next handler has asked to wait for a free buffer.
    pub stalled: bool,
    limit: ActiveLimit,
}

impl Queue {
    pub const fn new() -> Self {
        Self { waiting: List::EMPTY, fetching: None, stalled: false, limit: ActiveLimit::UNKNOWN }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.fetching.is_none()
    }

    fn has_room<P: Port>(&self, link: &mut Link<P>) -> bool {
        link.has_room(0, if self.stalled { link.buffer_limit() } else { 0 })
    }

    /// Sends a handler's reply.
    #[inline]
    pub fn reply<P: Port>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        payload: &[u8],
    ) -> Result<(), Error> {
        let len = payload.len();
        let known = self.limit.check(link, len)?;
        if known && link.send(label.head(KIND_REPLY), label.records(), payload, 0, len) {
            return Ok(());
        }
        let limit = label.frame_limit(link);
        Err(if len > limit { Error::OverLimit { len, limit } } else { Error::WouldBlock })
    }

    /// Runs the handler for a message that has waited. Returns whether it is done with that.
    ///
    /// # Safety
    /// As for [`Handlers::call`].
    unsafe fn call<P: Port>(
        &mut self,
        link: &mut Link<P>,
        handlers: &mut Handlers<P>,
        envelope: &Envelope,
        bytes: *const [u8],
    ) -> bool {
        let mut reply =
            |id, header, payload: &[u8]| self.reply(link, Label::active(id, header), payload);
        // SAFETY: the caller vouches for the bytes.
        self.stalled = !unsafe { handlers.call(envelope, bytes, &mut reply) };
        !self.stalled
    }

    /// Takes a reply of one frame, whose handler cannot wait.
    pub fn on_reply<P: Port>(
        link: &mut Link<P>,
        handlers: &mut Handlers<P>,
        frame: &mut impl Front,
        envelope: &Envelope,
    ) -> Result<(), Faulted> {
        let bytes = link.note(handlers.scratch(envelope.len))?;
        // SAFETY: nothing else uses the buffer for short messages, which then holds the payload.
        unsafe {
            frame.copy_out(link, &mut *bytes)?;
            handlers.call(envelope, bytes, &mut |_, _, _| Err(Error::Unsupported));
        }
        Ok(())
    }

    /// Takes a request of one frame to the buffer for short messages. It must then be handled or
    /// [kept](Self::keep).
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn copy_request<P: Port>(
        link: &mut Link<P>,
        (handlers, inbox): (&mut Handlers<P>, &mut Inbox),
        frame: &impl Front,
    ) -> Result<*mut [u8], Faulted> {
        let bytes = link.note(handlers.scratch(frame.len() as u64))?;
        inbox.admit(link, frame, frame.len() as u32)?;
        // SAFETY: nothing else uses that buffer.
        frame.copy_out(link, unsafe { &mut *bytes }).map(|()| bytes)
    }

    /// Stores a request that has been admitted, and whose payload is in the buffer for short ones.
    pub fn keep<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (tables, handlers, inbox): (&mut Tables<P>, &mut Handlers<P>, &mut Inbox),
        envelope: &Envelope,
    ) -> Result<(), Faulted> {
        let bytes = link.note(handlers.scratch(envelope.len))?;
        let (message, aside) = ((envelope, cost(bytes.len()) as u32), Some(&mut self.waiting));
        let index = stored(link, tables.matcher.keep(&mut inbox.source, message, None, aside))?;
        // SAFETY: nothing else uses that buffer.
        let payload = unsafe { Spans::one(bytes) };
        let fill = |at, piece: &mut [u8]| payload.read(at, piece);
        stored(link, tables.matcher.store.append(index, bytes.len(), fill))
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_offer<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (tables, handlers, inbox): (&mut Tables<P>, &mut Handlers<P>, &mut Inbox),
        frame: &mut impl Front,
        (peer, label): (PeerId, Label),
    ) -> Result<(), Faulted> {
        let (len, offer) = read_offer(link, frame)?;
        link.note(handlers.admit(len))?;
        let message = (&Envelope { peer, label, len }, inbox.admit(link, frame, 0)?);
        link.consume_or_fail()?;
        let aside = Some(&mut self.waiting);
        stored(link, tables.matcher.keep(&mut inbox.source, message, Some(offer), aside)).map(drop)
    }

    /// Drops a waiting message.
    pub fn remove<P: Port>(&mut self, tables: &mut Tables<P>, source: &mut PeerQueues, index: u32) {
        tables.matcher.store.cells.unlink(&mut self.waiting, index);
        tables.matcher.discard(source, index);
    }

    /// Copies a waiting message to the buffer for short ones, if it is whole.
    fn load<P: Port>(
        tables: &Tables<P>,
        handlers: &mut Handlers<P>,
        index: u32,
    ) -> Option<(Envelope, *mut [u8])> {
        let envelope = tables.matcher.store.get(index).filter(|it| it.is_whole())?.envelope;
        let bytes = handlers.scratch(envelope.len).ok()?;
        // SAFETY: nothing else uses that buffer.
        let mut room = unsafe { Spans::one(bytes) };
        tables.matcher.store.read(index, |at, piece| room.write(at, piece));
        Some((envelope, bytes))
    }

    /// Handles what has been waiting, as far as it can. Returns whether anything moved.
    pub fn pump<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, handlers): (&mut Tables<P>, &mut Handlers<P>),
        (source, rendezvous): (&mut PeerQueues, &mut Rendezvous),
    ) -> bool {
        let step = |_: &usize| match self.fetching.as_deref() {
            Some(&(key, _)) => {
                self.finish_fetch(link, (tables, handlers), rendezvous, key).is_some()
            }
            None => self.step(link, (tables, handlers), (source, rendezvous)).is_some(),
        };
        (0..BURST).take_while(step).count() != 0
    }

    fn step<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, handlers): (&mut Tables<P>, &mut Handlers<P>),
        (source, rendezvous): (&mut PeerQueues, &mut Rendezvous),
    ) -> Option<()> {
        let index = self.waiting.first()?;
        if let Some(offer) = tables.matcher.store.offer(index) {
            let envelope = tables.matcher.store.get(index)?.envelope;
            let lease =
                tables.ops.table.has_room().then(|| handlers.lease(envelope.len as usize))??;
            // SAFETY: the lease is kept until the receive has ended, and that only writes it.
            let spans = unsafe { Spans::one(lease.bytes()) };
            let key = tables.ops.add(Role::Fetch, spans, Subject::Message(envelope)).ok()?;
            self.fetching = Served::new((key, lease));
            rendezvous.begin(link, &mut tables.ops, key.index(), offer);
        } else {
            let (envelope, bytes) =
                self.has_room(link).then(|| Self::load(tables, handlers, index))??;
            // SAFETY: they have just been loaded.
            unsafe { self.call(link, handlers, &envelope, bytes) }.then_some(())?;
        }
        self.remove(tables, source, index);
        Some(())
    }

    fn finish_fetch<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (tables, handlers): (&mut Tables<P>, &mut Handlers<P>),
        rendezvous: &mut Rendezvous,
        key: EntryId,
    ) -> Option<()> {
        if let Some(op) = tables.ops.table.find(key).filter(|op| op.is_open()) {
            let (envelope, bytes) = (op.envelope()?, self.fetching.as_ref()?.1.bytes());
            (matches!(op.state.phase, Phase::Fetched) && self.has_room(link)).then_some(())?;
            // SAFETY: it is as long as the message, and no protocol leaves a gap before `Fetched`.
            unsafe { self.call(link, handlers, &envelope, bytes) }.then_some(())?;
            rendezvous.conclude(&mut tables.ops, key.index(), Ok(()), STATUS_OK);
        }
        // SAFETY: its receive has ended, and so has any copy for that.
        unsafe { handlers.give_back(self.fetching.take()?.into_inner().1) };
        self.stalled = false;
        Some(())
    }

    /// Handles the messages that came whole, whose senders count them as sent, and drops the rest.
    ///
    /// # Safety
    /// The peer's receives have ended, and their copies have been stopped.
    pub unsafe fn close<P: Port>(
        &mut self,
        (tables, handlers): (&mut Tables<P>, &mut Handlers<P>),
        source: &mut PeerQueues,
        reason: Error,
    ) {
        if let Some((_, lease)) = self.fetching.take().map(Served::into_inner) {
            // SAFETY: the caller vouches for its receive.
            unsafe { handlers.give_back(lease) };
        }
        while let Some(index) = self.waiting.first() {
            let whole = Self::load(tables, handlers, index);
            self.remove(tables, source, index);
            if let Some((envelope, bytes)) = whole {
                // SAFETY: they have just been loaded.
                unsafe { handlers.call(&envelope, bytes, &mut |_, _, _| Err(reason)) };
            }
        }
    }
}
