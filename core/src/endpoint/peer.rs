//! One peer: hands each of its frames to the part that it concerns, and lets each part send.

use super::credit::Account;
use super::crowd::Rest;
use super::inbox::Inbox;
use super::message::Envelope;
use super::ops::{Ops, State};
use super::outbox::Outbox;
use super::rendezvous::Rendezvous;
use super::services::{Services, has_active, has_rma};
use super::slab::List;
use super::tables::Tables;
use super::{End, Error, Filter, Message, PeerId};
use crate::layout::{
    Capabilities, Flags, KIND_ACCEPT, KIND_DATA, KIND_DONE, KIND_MESSAGE, KIND_MORE, KIND_OFFER,
    KIND_REVOKE, KIND_START, KIND_STOP, KIND_WANT, KIND_WITHDRAW, Offer,
};
use crate::link::{Head, Incoming, Link, LinkError, Port};
use crate::transfer::eager::Label;
use crate::transfer::pull::can_pull;
use crate::transfer::{CopyEngine, Sink};

/// The most frames that one poll takes from a peer.
pub(super) const BURST: u32 = 32;

/// One peer, from its arrival until nothing is left of it.
pub struct Peer<P: Port> {
    pub(super) id: PeerId,
    /// Taken by the shim after the end.
    pub(super) link: Option<Link<P>>,
    pub(super) end: Option<End>,
    pub(super) rest: Rest,
    pub(super) parts: Parts<P>,
}

pub(super) struct Parts<P: Port> {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub rendezvous: Rendezvous,
    pub services: Services,
    pub flushes: List,
    pub flusher: fn(&mut Link<P>, &mut Ops, &mut List),
    /// The room that a refused try call lacked has come, and the user has not heard of it.
    pub has_room: bool,
    new_first: bool,
}

/// A receive that is not posted: it takes a whole message straight from a FIFO, or nothing.
pub(super) struct Direct<'b> {
    pub filter: Filter,
    pub buffer: &'b mut [u8],
    pub result: Option<Result<Message, Error>>,
}

/// What became of the frame at the front.
#[derive(PartialEq, Eq)]
#[repr(u32)] // Whole words make the shortest code.
enum Step {
    Taken,
    /// It was taken, and the caller should look at the store before more frames go there.
    Pause,
    /// It stays for the next poll.
    Left,
}

impl<P: Port + CopyEngine> Peer<P> {
    pub(super) fn new(id: PeerId, mut link: Link<P>, tables: &mut Tables) -> Self {
        let inbox = Inbox::new(Account::new(&mut link, &tables.reserve));
        let mut parts = Parts {
            inbox,
            outbox: Outbox::new(),
            rendezvous: Rendezvous::new(),
            services: Services::new(id),
            flushes: List::EMPTY,
            flusher: |_, _, _| {},
            has_room: false,
            new_first: true,
        };
        if has_active::<P>() {
            link.set_active_max(tables.handlers.largest.min(u32::MAX as usize) as u32);
        }
        parts.report(&mut link, tables);
        Self { id, link: Some(link), end: None, rest: Rest::default(), parts }
    }

    /// The link and the parts, for a send with this label.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn sender(&mut self, label: Label) -> Result<(&mut Link<P>, &mut Parts<P>), Error> {
        if self.end.is_some() {
            return Err(self.gone());
        }
        let link = self.link.as_mut().ok_or(Error::UnknownPeer)?;
        if !label.is_bare() && !link.peer_capabilities().contains(Capabilities::MATCHING) {
            return Err(Error::Unsupported);
        }
        Ok((link, &mut self.parts))
    }

    pub(super) fn gone(&self) -> Error {
        self.end.map_or(Error::UnknownPeer, |end| Error::PeerGone(self.id, end))
    }

    #[inline(always)]
    fn is_plain(head: Head) -> bool {
        head.kind == KIND_MESSAGE && !head.flags.contains(Flags::ACTIVE)
    }

    /// Takes a few frames and sends what is waiting. Returns whether anything moved.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn poll(
        &mut self,
        tables: &mut Tables,
        mut direct: Option<&mut Direct>,
    ) -> Result<bool, LinkError> {
        let (Some(link), parts) = (&mut self.link, &mut self.parts) else { return Ok(false) };
        let (results, mut moved) = (tables.ops.results, false);
        for _ in 0..BURST {
            let Some(mut frame) = link.peek()? else {
                if link.unreported() != 0 || parts.inbox.account.is_short() {
                    parts.report(link, tables);
                }
                break;
            };
            moved = true;
            let step = match direct.as_deref_mut() {
                Some(direct) if Self::is_plain(frame.head) && tables.posted.is_empty() => {
                    let label = Label::read(&mut frame, &link.regions().peer)?;
                    if direct.filter.matches(self.id, label) {
                        parts.deliver(link, &frame, (self.id, label), direct)?
                    } else {
                        parts.begin(link, tables, frame, (self.id, label), None, results)?
                    }
                }
                direct => parts.dispatch(link, tables, frame, self.id, direct, results)?,
            };
            parts.report_if_due(link, tables, frame.head);
            if step != Step::Taken {
                break;
            }
        }
        if parts.has_work() {
            moved |= parts.pump(link, tables);
        }
        link.fault().map_or(Ok(moved), Err)
    }

    /// Takes what a peer that has gone left in its FIFO.
    pub(super) fn drain(&mut self, tables: &mut Tables) -> Result<(), LinkError> {
        let Some(link) = self.link.as_mut().filter(|link| link.is_attached()) else {
            return Ok(());
        };
        for _ in 0..link.peer_slots() {
            let Some(frame) = link.peek()? else { break };
            if matches!(frame.head.kind, KIND_OFFER | KIND_DATA) {
                // Such a send has not succeeded. It must not use up a receive, nor hold up later
                // frames while a copy engine works on it.
                link.consume()?;
            } else {
                self.parts.dispatch(link, tables, frame, self.id, None, tables.ops.results)?;
            }
        }
        (self.parts.flusher)(link, &mut tables.ops, &mut self.parts.flushes);
        Ok(())
    }

    /// Fails every operation that needs this peer.
    pub(super) fn close(&mut self, tables: &mut Tables, end: End) {
        self.end = Some(end);
        let (Some(link), parts) = (&mut self.link, &mut self.parts) else { return };
        let reason = Error::PeerGone(self.id, end);
        // The buffers of failed sends go back to their owners, and the peer may be pulling still.
        parts.rendezvous.revoke(link);
        if matches!(end, End::Disconnected) && link.unreported() != 0 {
            // The peer may be waiting for this to end a flush.
            link.report();
        }
        parts.inbox.stop_stream(tables, reason);
        (parts.outbox, parts.flushes) = (Outbox::new(), List::EMPTY);
        for index in tables.ops.table.indices() {
            if let Some(op) = tables.ops.table.get(index)
                && op.peer() == Some(self.id)
                && !matches!(op.state, State::Idle)
            {
                tables.posted.remove(&mut tables.ops, index);
                parts.rendezvous.detach(link, &mut tables.ops, index);
                if has_rma::<P>() {
                    parts.services.initiator.abort(link.port_mut(), &mut tables.ops, index, reason);
                }
                tables.ops.finish(index, Err(reason));
            }
        }
        parts.services.close::<P>(tables, &mut parts.inbox, reason);
        parts.inbox.close(tables, self.id);
    }
}

impl<P: Port + CopyEngine> Parts<P> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn has_work(&self) -> bool {
        let idle = self.outbox.is_idle() & self.rendezvous.is_idle() & self.inbox.is_idle();
        !(idle & self.flushes.is_empty()) | self.services.is_busy::<P>()
    }

    /// Whether a message that is posted now must wait for an earlier write, read or atomic.
    #[inline(always)]
    pub fn holds_back(&self) -> bool {
        has_rma::<P>() && !self.services.initiator.is_idle()
    }

    /// Returns consumed slots and grants credit, if there is either to tell of.
    #[inline(never)]
    pub fn report(&mut self, link: &mut Link<P>, tables: &mut Tables) {
        if self.inbox.account.top_up(link, &mut tables.reserve) || link.unreported() != 0 {
            link.report();
        }
    }

    /// Reports after the frame with this head, unless that can wait for more frames.
    #[inline(always)]
    pub fn report_if_due(&mut self, link: &mut Link<P>, tables: &mut Tables, head: Head) {
        // Buffers and credit are scarcer than slots, so they go back at once.
        let urgent = head.flags.contains(Flags::BUFFER) || head.kind != KIND_MESSAGE;
        if link.unreported() > if urgent { 0 } else { link.peer_slots() / 4 } {
            self.report(link, tables);
        }
    }

    /// Sends what is waiting, since a run of new messages could otherwise take every slot from the
    /// replies. Returns whether a new one may follow.
    pub fn make_way(&mut self, link: &mut Link<P>, tables: &mut Tables) -> bool {
        self.pump(link, tables);
        self.outbox.is_empty() && !self.holds_back() && !self.rendezvous.owes()
    }

    /// Sends what is waiting, replies first. Returns whether anything moved.
    #[inline(never)]
    pub fn pump(&mut self, link: &mut Link<P>, tables: &mut Tables) -> bool {
        let before = (link.next_count(), tables.ops.finished);
        let mut busy = can_pull::<P>() && self.rendezvous.pull(link, &mut tables.ops);
        if self.services.is_busy::<P>() {
            busy |= self.services.pump(link, tables, (&mut self.inbox, &mut self.rendezvous));
        }
        self.rendezvous.reply(link, &mut tables.ops);
        let barrier = match self.holds_back() && !self.outbox.is_empty() {
            // A slot may come free just now, and a new message must not pass a revocation.
            _ if self.rendezvous.owes() => 0,
            true => self.services.initiator.barrier(&tables.ops),
            false => u64::MAX,
        };
        self.inbox.reply(link, tables);
        // New messages and accepted ones take turns at going first, so that neither starves.
        if self.new_first {
            self.outbox.pump(link, &mut tables.ops, tables.eager_limit, barrier);
        }
        busy |= self.rendezvous.send(link, &mut tables.ops);
        if !self.new_first {
            self.outbox.pump(link, &mut tables.ops, tables.eager_limit, barrier);
        }
        self.new_first ^= link.next_count() != before.0;
        if P::TELLS_ROOM && !self.holds_back() && self.outbox.take_room(link) {
            (self.has_room, tables.any_room, busy) = (true, true, true);
            tables.rooms = tables.rooms.wrapping_add(1);
        }
        (self.flusher)(link, &mut tables.ops, &mut self.flushes);
        busy || (link.next_count(), tables.ops.finished) != before
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn deliver(
        &mut self,
        link: &mut Link<P>,
        frame: &Incoming,
        (peer, label): (PeerId, Label),
        direct: &mut Direct,
    ) -> Result<Step, LinkError> {
        let (payload, capacity) = (frame.payload(), direct.buffer.len());
        let envelope = Envelope { peer, label, len: payload.len as u64 };
        self.inbox.admit(frame, envelope.len)?;
        direct.buffer.copy_from(0, payload.len.min(capacity), &link.regions().peer, payload.at);
        link.consume()?;
        link.count_received_frame(frame);
        direct.result = Some(envelope.result(capacity));
        Ok(Step::Pause)
    }

    /// Matches a frame that begins a message. `results` is the count when this poll began.
    #[inline(never)]
    fn begin(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        frame: Incoming,
        from @ (peer, label): (PeerId, Label),
        direct: Option<&mut Direct>,
        results: u32,
    ) -> Result<Step, LinkError> {
        let receive = tables.posted.find(&tables.ops, peer, label);
        let direct = direct.filter(|d| receive.is_none() && d.filter.matches(peer, label));
        // A user who is about to get a completion will probably post the receive for this one
        // next. Leaving it until then saves the copy through the store.
        if receive.is_none() && direct.is_none() && tables.ops.results != results {
            return Ok(Step::Left);
        }
        let step = if direct.is_some() { Step::Pause } else { Step::Taken };
        match (frame.head.kind, direct) {
            (KIND_MESSAGE, Some(direct)) => return self.deliver(link, &frame, from, direct),
            (KIND_MESSAGE, None) => {
                let envelope = Envelope { peer, label, len: frame.payload().len as u64 };
                self.inbox.on_message(link, tables, &frame, envelope, receive)?;
            }
            (KIND_START, _) => self.inbox.on_start(link, tables, frame, from, receive)?,
            _ => self.inbox.on_offer(link, (tables, &mut self.rendezvous), frame, from, receive)?,
        }
        Ok(step)
    }

    #[inline(never)]
    fn dispatch(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables,
        mut frame: Incoming,
        peer: PeerId,
        direct: Option<&mut Direct>,
        results: u32,
    ) -> Result<Step, LinkError> {
        let (region, count) = (&link.regions().peer, link.front_count());
        let (named, label) = ((peer, frame.head.tag), Label::read(&mut frame, region)?);
        match frame.head.kind {
            KIND_MESSAGE | KIND_START | KIND_OFFER if !label.is_active() => {
                return self.begin(link, tables, frame, (peer, label), direct, results);
            }
            KIND_MORE => self.inbox.on_more(link, tables, &frame)?,
            KIND_STOP => {
                link.consume()?;
                self.inbox.stop_stream(tables, Error::Aborted(peer));
            }
            KIND_WANT => {
                link.consume()?;
                self.inbox.account.widen(frame.head.tag);
            }
            KIND_ACCEPT => {
                let accept = frame.record(region)?;
                link.consume()?;
                self.rendezvous.on_accept(link, &mut tables.ops, named, accept)?;
            }
            KIND_DATA => self.rendezvous.on_data(link, &mut tables.ops, named, frame.payload())?,
            KIND_DONE => {
                let done = frame.record(region)?;
                link.consume()?;
                self.rendezvous.on_done(link, &mut tables.ops, named, done);
            }
            kind @ (KIND_WITHDRAW | KIND_REVOKE) => {
                let Offer { send, .. } = frame.record(region)?;
                link.consume()?;
                let filter = Filter { tag: label.tag(), ..peer.into() };
                let stored = if has_active::<P>() && label.is_active() {
                    // It counts as matched on arrival, so it cannot be withdrawn.
                    kind == KIND_REVOKE
                        && self.services.active.drop_offer(tables, &mut self.inbox, send)
                } else {
                    self.inbox.drop_offer(tables, filter, send, kind == KIND_WITHDRAW)
                };
                if kind == KIND_REVOKE {
                    self.rendezvous.on_revoke(link, &mut tables.ops, (peer, send), stored);
                }
            }
            _ => {
                let others = (&mut self.inbox, &mut self.rendezvous);
                self.services.on_frame(link, tables, others, (frame, label))?;
            }
        }
        Ok(if link.front_count() == count { Step::Left } else { Step::Taken })
    }
}
