//! One peer's protocols: hands each frame to the one that it concerns, and lets each send.

use crate::endpoint::error::Error;
use crate::endpoint::ids::PeerId;
use crate::endpoint::matching::matcher::PeerQueues;
use crate::endpoint::matching::posted::Named;
use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::active::handlers::Handlers;
use crate::endpoint::protocols::active::queue::Queue;
use crate::endpoint::protocols::flush;
use crate::endpoint::protocols::front::Front;
use crate::endpoint::protocols::inbox::Inbox;
use crate::endpoint::protocols::outbox::Outbox;
use crate::endpoint::protocols::rendezvous::{Rendezvous, has_ahead};
use crate::endpoint::protocols::rma::initiator::Initiator;
use crate::endpoint::protocols::rma::keys::Keys;
use crate::endpoint::protocols::rma::target::Target;
use crate::endpoint::protocols::state::{Ops, Tables, has_active, has_rma};
use crate::endpoint::table::slab::{List, Slab};
use crate::layout::{
    Capabilities, KIND_ACCEPT, KIND_AHEAD, KIND_DATA, KIND_MORE, KIND_OFFER, KIND_RESUME,
    KIND_REVOKE, KIND_START, KIND_STOP, KIND_WANT, KIND_WITHDRAW, Offer,
};
use crate::link::{Faulted, Link, Port, out_of_line};
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;
use crate::transfer::pull::can_pull;

/// What all of an endpoint's peers share.
#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Shared<'s, P: Port> {
    pub tables: Tables<'s, P>,
    pub handlers: Handlers<'s, P>,
    pub keys: Keys<'s, P>,
    pub targets: Slab<'s, Target, P>,
    pub eager_limit: usize,
    /// Counts the frames that have been taken, if there is a heap.
    pub frames: u32,
    /// [`Parts::flush`] from the first flush on, so that firmware which never flushes does not have it.
    pub flusher: fn(&mut Parts, &mut Link<P>, &mut Ops<P>),
}

impl<P: Port> Shared<'_, P> {
    #[inline]
    pub fn count_frame(&mut self) {
        self.frames = self.frames.wrapping_add(P::PROFILE.scales().into());
    }
}

pub struct Parts {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub rendezvous: Rendezvous,
    pub flushes: List,
    pub active: Queue,
    pub initiator: Initiator,
    /// Its place among the targets, from its first request on.
    pub target: Option<u32>,
    /// Whether that has frames to send.
    pub target_owes: bool,
    new_first: bool,
}

impl Parts {
    pub fn new(source: PeerQueues) -> Self {
        Self {
            inbox: Inbox::new(source),
            outbox: Outbox::new(),
            rendezvous: Rendezvous::new(),
            flushes: List::EMPTY,
            active: Queue::new(),
            initiator: Initiator::new(),
            target: None,
            target_owes: false,
            new_first: true,
        }
    }

    /// Whether anything may move without a new frame.
    #[inline]
    pub fn has_work<P: Port>(&self) -> bool {
        let idle = self.outbox.is_idle()
            && self.rendezvous.is_idle()
            && self.inbox.is_idle()
            && self.flushes.is_empty();
        !idle
            || has_rma::<P>() && (self.target_owes || self.initiator.has_work())
            || has_active::<P>() && !self.active.is_idle()
    }

    /// Whether any of that work may be waiting for something on this side, such as a free operation.
    pub fn needs_this_side(&self) -> bool {
        self.target_owes || !self.active.is_idle()
    }

    /// Whether a report alone may complete an operation.
    pub fn awaits_report(&self) -> bool {
        !self.flushes.is_empty()
    }

    /// Whether a message that is posted now must wait for an earlier write, read or atomic.
    #[inline]
    pub fn holds_back<P: Port>(&self) -> bool {
        has_rma::<P>() && !self.initiator.is_idle()
    }

    /// The lists of the operations that its protocols are moving, but for the receive of a stream.
    pub fn lists(&self) -> [List; 10] {
        let ([a, b, c, d], [e, f, g, h]) = (self.rendezvous.lists, self.initiator.lists());
        [self.flushes, self.outbox.queue, a, b, c, d, e, f, g, h]
    }

    pub fn flush<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) {
        let [_, others @ ..] = self.lists();
        flush::pump(link, ops, &mut self.flushes, &others);
    }

    /// Gives the peer its consumed slots back and grants it credit, if there is either to tell of.
    #[inline(never)]
    pub fn report<P: Port>(&mut self, link: &mut Link<P>, tables: &mut Tables<P>) {
        let account = &mut self.inbox.source.account;
        if !P::PROFILE.compact && !link.peer_has(Capabilities::MATCHING) {
            // A plain link sends no `WANT`, so it gets all that it could use.
            account.cover(link.peer_load());
        }
        let granted = tables.matcher.grant(account);
        if granted.inspect(|&count| link.grant(count)).is_some() || link.unreported() != 0 {
            link.report();
        }
    }

    /// Takes a frame of any kind that has no function of its own, unless a copy engine is still
    /// reading it. `receive` is the posted one for the message that it begins, whose length
    /// then goes in the `envelope`.
    #[inline]
    pub fn on_frame<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        Shared { tables, handlers, .. }: &mut Shared<P>,
        (frame, tag): (&mut impl Front, u64),
        envelope: &mut Envelope,
        receive: Option<u32>,
    ) -> Result<(), Faulted> {
        let (peer, is_active) = (envelope.peer, envelope.label.is_active());
        let named = (peer, tag);
        match frame.class().0 {
            KIND_OFFER if has_active::<P>() && is_active => {
                let from = (peer, envelope.label);
                self.active.on_offer(link, (tables, handlers, &mut self.inbox), frame, from)
            }
            KIND_OFFER if !is_active => {
                self.inbox.on_offer(link, (tables, &mut self.rendezvous), frame, envelope, receive)
            }
            KIND_START if !is_active => self.inbox.on_start(link, tables, frame, envelope, receive),
            KIND_MORE => self.inbox.on_more(link, tables, frame),
            KIND_STOP => link
                .consume_or_fail()
                .map(|()| self.inbox.stop_stream(tables, Error::Aborted(peer))),
            KIND_WANT => link.consume_or_fail().map(|()| self.inbox.source.account.widen(tag)),
            KIND_ACCEPT => {
                let accept = frame.record(link)?;
                link.consume_or_fail()?;
                self.rendezvous.on_accept(link, &mut tables.ops, named, accept, frame.class().1)
            }
            KIND_RESUME if has_ahead::<P>() => {
                let accept = frame.record(link)?;
                link.consume_or_fail()?;
                self.rendezvous.on_resume(link, &mut tables.ops, named, accept)
            }
            KIND_AHEAD if has_ahead::<P>() => {
                self.rendezvous.on_ahead(link, &mut tables.ops, peer, frame.extent(link))
            }
            KIND_DATA => self.rendezvous.on_data(link, &mut tables.ops, named, frame.extent(link)),
            kind @ (KIND_WITHDRAW | KIND_REVOKE) => {
                let Offer { send, .. } = frame.record(link)?;
                link.consume_or_fail()?;
                self.drop_offer(tables, (peer, send), kind == KIND_REVOKE);
                if kind == KIND_REVOKE {
                    self.rendezvous.on_revoke(link, &mut tables.ops, (peer, send));
                }
                Ok(())
            }
            _ => Err(frame.unexpected(link)),
        }
    }

    /// Takes a request to this side's registered memory.
    #[inline]
    pub fn on_request<P: Port>(
        &mut self,
        link: &mut Link<P>,
        Shared { tables, keys, targets, .. }: &mut Shared<P>,
        frame: &mut impl Front,
        from: (PeerId, Label),
    ) -> Result<(), Faulted> {
        if self.target.is_none() {
            self.target = out_of_line(|| targets.insert(|_| Target::new()).map(|it| it.index()));
        }
        let target =
            self.target.and_then(|it| targets.get_mut(it)).ok_or_else(|| frame.unexpected(link))?;
        target.on_request(link, (keys, &mut tables.ops), frame, from)?;
        self.target_owes = !target.is_idle();
        Ok(())
    }

    /// Drops the stored offer that a frame revokes or withdraws. One that is claimed, or is for a
    /// handler, counts as matched and cannot be withdrawn.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn drop_offer<P: Port>(
        &mut self,
        tables: &mut Tables<P>,
        (peer, send): (PeerId, u64),
        revoked: bool,
    ) -> Option<()> {
        let (store, source) = (&tables.matcher.store, &mut self.inbox.source);
        let index = store.find_offer(peer, send)?;
        match store.get(index)? {
            it if revoked && has_active::<P>() && it.envelope.label.is_active() => {
                self.active.remove(tables, source, index)
            }
            it if revoked && it.waiting => tables.matcher.discard(source, index),
            it if it.waiting && !it.claimed => self.inbox.withdraw(tables, index),
            _ => {}
        }
        Some(())
    }

    /// Answers offers, as far as there are slots.
    #[inline(always)]
    pub fn reply<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables<P>,
        peer: PeerId,
    ) {
        self.rendezvous.reply(link, &mut tables.ops);
        if P::PROFILE.scales() && self.rendezvous.owes() && !link.has_slot() {
            self.rendezvous
                .shed(link, tables, |tables, send| self.inbox.owe_done(tables, peer, send));
        }
    }

    /// Sends what is waiting, replies first. Returns whether anything moved.
    pub fn pump<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        shared: &mut Shared<P>,
        peer: PeerId,
    ) -> bool {
        let Shared { tables, handlers, keys, targets, eager_limit, flusher, .. } = shared;
        let before = (link.next_count(), tables.ops.finished);
        let mut busy = can_pull::<P>() && self.rendezvous.pull(link, &mut tables.ops);
        if has_rma::<P>()
            && self.target_owes
            && let Some(target) = self.target.and_then(|it| targets.get_mut(it))
        {
            target.pump(link, (keys, &mut tables.ops), peer);
            self.target_owes = !target.is_idle();
        }
        if self.holds_back::<P>() {
            busy |= self.initiator.pump(link, &mut tables.ops);
        }
        if has_active::<P>() && !self.active.is_idle() {
            busy |= self.active.pump(
                link,
                (tables, handlers),
                (&mut self.inbox.source, &mut self.rendezvous),
            );
        }
        self.reply(link, tables, peer);
        let barrier = match self.holds_back::<P>() {
            true if !self.outbox.queue.is_empty() => Some(self.initiator.barrier(&tables.ops)),
            _ => None,
        };
        // A slot may come free just now, and a new message must not pass a revocation.
        let owes = self.rendezvous.owes();
        self.inbox.reply(link, tables);
        // New messages and accepted ones take turns at going first, so that neither starves.
        link.in_one_burst(|link| {
            for turn in 0..2 {
                match self.new_first == (turn == 0) {
                    true if owes => {}
                    true => self.outbox.pump(
                        link,
                        (&mut tables.ops, &mut self.rendezvous),
                        *eager_limit,
                        barrier,
                    ),
                    false => busy |= self.rendezvous.send(link, &mut tables.ops),
                }
            }
        });
        self.new_first ^= link.next_count() != before.0;
        if !self.flushes.is_empty() {
            flusher(self, link, &mut tables.ops);
        }
        busy || (link.next_count(), tables.ops.finished) != before
    }

    /// Fails every operation that needs this peer, in time that only its own state decides if
    /// there is a heap.
    pub fn close<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        shared: &mut Shared<P>,
        peer: PeerId,
        reason: Error,
    ) {
        let Shared { tables, handlers, targets, .. } = shared;
        self.inbox.stop_stream(tables, reason);
        if has_rma::<P>() {
            self.initiator.stop_pull(link.port_mut());
        }
        let (Tables { ops, matcher }, receives) = (&mut *tables, &mut self.inbox.source.receives);
        let mut fail = |ops: &mut Ops<P>, receives: &mut Named, index| {
            let mut op = ops.table.entry(index).filter(|op| op.needs(peer))?;
            matcher.posted.remove(&mut op, Some(receives));
            Rendezvous::stop_copy(link, &mut op);
            ops.finish(index, Err(reason));
            Some(())
        };
        if !P::PROFILE.scales() {
            ops.table.indices().for_each(|index| _ = fail(ops, receives, index));
        } else {
            while receives
                .of::<P>()
                .and_then(|it| it.first())
                .and_then(|index| fail(ops, receives, index))
                .is_some()
            {}
            for mut list in self.lists() {
                while let Some(index) = list.first() {
                    ops.table.unlink(&mut list, index);
                    fail(ops, &mut self.inbox.source.receives, index);
                }
            }
        }
        (self.outbox, self.flushes) = (Outbox::new(), List::EMPTY);
        self.rendezvous.lists = [List::EMPTY; 4];
        if has_rma::<P>() {
            self.initiator = Initiator::new();
            self.target.take().inspect(|&index| targets.remove(index));
        }
        if has_active::<P>() {
            #[allow(unsafe_code)]
            // SAFETY: `fail` has stopped and ended each operation that needs this peer.
            unsafe {
                self.active.close((tables, handlers), &mut self.inbox.source, reason);
            }
        }
        self.inbox.close(tables, peer);
    }
}
