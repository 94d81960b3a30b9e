//! One peer's messages, from their first frame to a receive or to the store.
//!
//! A message in several frames is a *stream*. Its target can change half-way: from the store to a
//! receive that is posted late, and back again if that receive runs out of time.

use super::credit::Account;
use super::message::Envelope;
use super::ops::Op;
use super::rendezvous::{self, Rendezvous};
use super::slab::List;
use super::store::{Body, Stored};
use super::tables::Tables;
use super::{Error, Filter, PeerId};
use crate::layout::{Flags, MESSAGE_COST, Offer, STATUS_WITHDRAWN, SegmentRef, Span, Start};
use crate::link::{Extent, Incoming, Link, LinkError, Port, Protocol, Violation};
use crate::memory::Memory;
use crate::transfer::eager::Label;
use crate::transfer::pull::{Remote, can_pull};
use crate::transfer::{CopyEngine, Sink, copy_start, sar};

/// Credit rules this out, so it would take a fault in the accounts.
pub(super) const STORE_FULL: LinkError = LinkError::Protocol(Violation::Credit, 0);

#[derive(Debug)]
pub(super) struct Inbox {
    pub account: Account,
    stream: Option<Stream>,
    /// Offers that were withdrawn, and whose answer waits for a slot.
    withdrawn: List,
}

#[derive(Debug)]
struct Stream {
    sar: sar::Receiver,
    target: Target,
    /// The count of its first frame, if it pays as it goes and its sender awaits the report.
    confirm: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    /// A prepaid message keeps its credit `held`, so that it can still go back to the store.
    Receive {
        op: u32,
        held: u32,
    },
    Store(u32),
    Nowhere,
}

fn cost(len: u64) -> u64 {
    len.saturating_add(MESSAGE_COST.into())
}

impl Inbox {
    pub fn new(account: Account) -> Self {
        Self { account, stream: None, withdrawn: List::EMPTY }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.withdrawn.is_empty()
    }

    /// Whether the stored message at `index` may need more credit than there is.
    pub fn is_unbounded(&self, index: u32) -> bool {
        matches!(self.stream, Some(Stream { target: Target::Store(at), confirm: Some(_), .. }) if at == index)
    }

    /// Takes the cost of a message that begins with `frame` and sends `len` bytes unasked.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn admit(&mut self, frame: &Incoming, len: u64) -> Result<u32, LinkError> {
        if self.stream.is_some() {
            return Err(frame.unexpected());
        }
        self.account.charge(cost(len))
    }

    pub fn store(&mut self, tables: &mut Tables, stored: Stored) -> Result<u32, LinkError> {
        let held = stored.held;
        let index = tables.store.add(stored).ok_or(STORE_FULL)?;
        self.account.hold(held);
        Ok(index)
    }

    /// Stores a message whose bytes are about to come.
    fn store_empty(
        &mut self,
        tables: &mut Tables,
        envelope: &Envelope,
        held: u32,
    ) -> Result<u32, LinkError> {
        self.store(tables, Stored::new(*envelope, held, Body::EMPTY))
    }

    fn discard(&mut self, tables: &mut Tables, index: u32) {
        if let Some(stored) = tables.store.remove(index) {
            self.account.release(stored.held);
        }
    }

    /// Appends a frame's payload to a stored message, and consumes the frame.
    fn keep<P: Port>(
        link: &mut Link<P>,
        tables: &mut Tables,
        index: u32,
        payload: Extent,
    ) -> Result<(), LinkError> {
        let peer = &link.regions().peer;
        let fill = |done, piece: &mut [u8]| peer.read(payload.at + done, piece);
        tables.store.append(index, payload.len, fill).ok_or(STORE_FULL)?;
        link.consume()
    }

    /// Takes a whole message. `receive` is the posted one that it matches.
    #[inline]
    pub fn on_message<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        frame: &Incoming,
        envelope: Envelope,
        receive: Option<u32>,
    ) -> Result<(), LinkError> {
        let (held, payload) = (self.admit(frame, envelope.len)?, frame.payload());
        link.count_received_frame(frame);
        let Some(index) = receive else {
            let index = self.store_empty(tables, &envelope, held)?;
            return Self::keep(link, tables, index, payload)
                .inspect_err(|_| self.discard(tables, index));
        };
        let index = tables.pair(index, envelope);
        if let Some(Op { spans, .. }) = tables.ops.table.get_mut(index) {
            spans.copy_from(0, payload.len, &link.regions().peer, payload.at);
        }
        link.consume()?;
        tables.ops.finish(index, Ok(()));
        Ok(())
    }

    pub fn on_start<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        mut frame: Incoming,
        (peer, label): (PeerId, Label),
        receive: Option<u32>,
    ) -> Result<(), LinkError> {
        let Start { length: len } = frame.record(&link.regions().peer)?;
        if len == 0 {
            return Err(LinkError::Protocol(Violation::Length, 0));
        }
        let confirm = frame.head.flags.contains(Flags::CONFIRM).then_some(link.front_count());
        let held = self.admit(&frame, if confirm.is_some() { 0 } else { len })?;
        link.consume()?;
        if confirm.is_some() {
            link.clear_refusal();
        }
        let envelope = Envelope { peer, label, len };
        let target = match receive {
            Some(op) => {
                self.account.hold(held);
                Target::Receive { op: tables.pair(op, envelope), held }
            }
            None => Target::Store(self.store_empty(tables, &envelope, held)?),
        };
        self.stream = Some(Stream { sar: sar::Receiver::new(0..len), target, confirm });
        self.check_stream(tables);
        Ok(())
    }

    pub fn on_more<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        frame: &Incoming,
    ) -> Result<(), LinkError> {
        let (stream, segment) = (self.stream.as_mut().ok_or(frame.unexpected())?, frame.payload());
        link.read_next();
        let cost =
            self.account.charge(if stream.confirm.is_some() { segment.len as u64 } else { 0 })?;
        if let Target::Receive { op, .. } = stream.target
            && let Some(Op { spans, .. }) = tables.ops.table.get_mut(op)
        {
            stream.sar.take(&link.regions().peer, segment, spans)?;
        } else {
            stream.sar.skip(segment)?;
        }
        if stream.sar.is_done() {
            link.count_received(Protocol::Sar, stream.sar.left().end);
        }
        if let Target::Store(index) = stream.target
            && let Some(stored) = tables.store.get_mut(index)
        {
            stored.held += cost;
            self.account.hold(cost);
            Self::keep(link, tables, index, segment)?;
        } else {
            link.consume()?;
        }
        self.check_stream(tables);
        Ok(())
    }

    /// Completes the stream's receive if it is full or has everything, and ends a finished stream.
    fn check_stream(&mut self, tables: &mut Tables) {
        let Some(stream) = &mut self.stream else { return };
        if let Target::Receive { op, held } = &mut stream.target {
            let capacity = tables.ops.table.get(*op).map_or(0, |op| op.spans.capacity());
            let over = stream.sar.is_done() || stream.sar.left().start >= capacity as u64;
            if over || stream.confirm.is_some() {
                self.account.release(core::mem::take(held));
            }
            if over {
                tables.ops.finish(*op, Ok(()));
                stream.target = Target::Nowhere;
            }
        }
        self.stream.take_if(|stream| stream.sar.is_done());
    }

    /// Ends the stream before its last byte, and fails its receive with `reason`.
    pub fn stop_stream(&mut self, tables: &mut Tables, reason: Error) {
        match self.stream.take().map(|stream| stream.target) {
            Some(Target::Receive { op, held }) => {
                self.account.release(held);
                tables.ops.finish(op, Err(reason));
            }
            Some(Target::Store(index)) => self.discard(tables, index),
            Some(Target::Nowhere) | None => {}
        }
    }

    /// Ends the receive that the stream is filling. A prepaid sender may already count its message
    /// as sent, so that goes back to the store, and its place there is returned.
    pub fn abort_receive<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        reason: Error,
    ) -> Option<u32> {
        let stream = self.stream.as_mut()?;
        let Target::Receive { op, held } = stream.target else { return None };
        let Op { spans, envelope, .. } = tables.ops.table.get(op)?;
        let index = match stream.confirm {
            Some(first) => {
                link.refuse(first);
                None
            }
            None => tables.store.add(Stored::new((*envelope)?, held, Body::EMPTY)),
        };
        if let Some(index) = index {
            spans.read(0, stream.sar.left().start as usize, |_, bytes| {
                let fill =
                    |done, piece: &mut [u8]| copy_start(piece, bytes.get(done..).unwrap_or(&[]));
                tables.store.append(index, bytes.len(), fill);
            });
        }
        stream.target = index.map_or(Target::Nowhere, Target::Store);
        tables.ops.finish(op, Err(reason));
        index
    }

    pub fn read_offer<P: Port>(
        link: &Link<P>,
        frame: &mut Incoming,
    ) -> Result<(Offer, Remote), LinkError> {
        let (region, flags) = (&link.regions().peer, frame.head.flags);
        let (offer, viewable) = (frame.record(region)?, flags.contains(Flags::VIEWABLE));
        let remote = if !can_pull::<P>() {
            Remote::Private(heapless::Vec::new())
        } else if flags.contains(Flags::BUFFER) {
            Remote::Shared { segment: None, offset: frame.payload().at as u64, viewable }
        } else if flags.contains(Flags::SEGMENT) {
            let SegmentRef { segment, offset } = frame.record(region)?;
            Remote::Shared { segment: Some(segment), offset, viewable }
        } else {
            let mut spans = heapless::Vec::new();
            while let Ok(span) = frame.record::<Span>(region)
                && spans.push(span).is_ok()
            {}
            Remote::Private(spans)
        };
        Ok((offer, remote))
    }

    pub fn on_offer<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, rendezvous): (&mut Tables, &mut Rendezvous),
        mut frame: Incoming,
        (peer, label): (PeerId, Label),
        receive: Option<u32>,
    ) -> Result<(), LinkError> {
        let held = self.admit(&frame, 0)?;
        let (Offer { length: len, send }, remote) = Self::read_offer(link, &mut frame)?;
        link.consume()?;
        let envelope = Envelope { peer, label, len };
        match receive {
            Some(op) => {
                let op = tables.pair(op, envelope);
                rendezvous.begin(link, &mut tables.ops, op, send, remote);
            }
            None => {
                self.store(tables, Stored::new(envelope, held, Body::Offered { send, remote }))?;
            }
        }
        Ok(())
    }

    /// Drops the stored offer that a WITHDRAW or REVOKE frame names. Returns whether it was there.
    pub fn drop_offer(
        &mut self,
        tables: &mut Tables,
        filter: Filter,
        name: u64,
        answer: bool,
    ) -> bool {
        let index =
            tables.store.search(&filter, &|it| it.is_offer(name) && !(answer && it.claimed));
        match index {
            Some(index) if answer => tables.store.set_aside(index, &mut self.withdrawn),
            Some(index) => self.discard(tables, index),
            None => {}
        }
        index.is_some()
    }

    /// Forgets the oldest withdrawn offer, and returns its name.
    fn take_withdrawn(&mut self, tables: &mut Tables) -> Option<u64> {
        let index = self.withdrawn.first()?;
        let stored = tables.store.remove_from(&mut self.withdrawn, index)?;
        self.account.release(stored.held);
        if let Body::Offered { send, .. } = stored.body { Some(send) } else { None }
    }

    /// Answers the withdrawn offers, as far as there are slots.
    pub fn reply<P: Port>(&mut self, link: &mut Link<P>, tables: &mut Tables) {
        while !self.withdrawn.is_empty()
            && link.has_slot()
            && let Some(send) = self.take_withdrawn(tables)
        {
            rendezvous::send_done(link, send, STATUS_WITHDRAWN);
        }
    }

    /// Gives a stored message to a receive. Only a whole one can outlive its link.
    pub fn claim<P: Port + CopyEngine>(
        &mut self,
        link: Option<&mut Link<P>>,
        (tables, rendezvous): (&mut Tables, &mut Rendezvous),
        index: u32,
        receive: u32,
    ) {
        let Some(envelope) = tables.store.get(index).map(|stored| stored.envelope) else { return };
        let op = tables.pair(receive, envelope);
        if let Some(Op { spans, .. }) = tables.ops.table.get_mut(op) {
            tables.store.read(index, |offset, bytes| spans.write(offset, bytes));
        }
        let Some(stored) = tables.store.remove(index) else { return };
        if let Some(stream) = &mut self.stream
            && matches!(stream.target, Target::Store(at) if at == index)
        {
            stream.target = Target::Receive { op, held: stored.held };
            return self.check_stream(tables);
        }
        self.account.release(stored.held);
        match (stored.body, link) {
            (Body::Offered { send, remote }, Some(link)) => {
                rendezvous.begin(link, &mut tables.ops, op, send, remote)
            }
            _ => tables.ops.finish(op, Ok(())),
        }
    }

    /// Drops all that can no longer be completed. Whole messages stay, to be received.
    pub fn close(&mut self, tables: &mut Tables, peer: PeerId) {
        while self.take_withdrawn(tables).is_some() {}
        self.discard_all(tables, peer, false);
        self.account.close();
        self.account.settle(&mut tables.reserve);
    }

    /// Drops the peer's stored messages, the whole ones only if `whole` says so.
    pub fn discard_all(&mut self, tables: &mut Tables, peer: PeerId, whole: bool) {
        let mut next = tables.store.oldest().filter(|_| !self.account.holds_nothing());
        while let Some(index) = next {
            next = tables.store.younger(index);
            let stored = tables.store.get(index);
            if stored.is_some_and(|it| it.envelope.peer == peer && (whole || !it.is_whole())) {
                self.discard(tables, index);
            }
        }
    }
}
