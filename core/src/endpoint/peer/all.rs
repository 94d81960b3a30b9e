//! The table of peers: who has joined, who needs attention, and who has gone.
//!
//! ```text
//!   add --> live --end--> ended --take_ended--> (its stored messages are received) --> spent
//!           |  ^
//!           v  |  any call that names it, or news that a poll or a sweep finds
//!           idle  after two sweeps with nothing between them
//! ```
//!
//! A spent entry is reused only when no other is free, so that it can still say how its peer ended.

#![allow(unsafe_code)]

use super::one::{Attention, Peer};
use super::parts::{Parts, Shared};
use super::poll_set::PollSet;
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::PeerId;
use crate::endpoint::matching::matcher::PeerQueues;
use crate::endpoint::message::Filter;
use crate::endpoint::protocols::state::has_active;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::slab::{List, Slab};
use crate::link::{Link, Port, out_of_line};
use crate::trace::trace;
use crate::transfer::CopyEngine;

/// A peer whose session is over.
#[non_exhaustive]
pub struct Ended<P: Port> {
    /// The id that it had.
    pub peer: PeerId,
    /// How its session ended.
    pub end: End,
    /// Its link, which the endpoint no longer touches.
    pub link: Link<P>,
}

pub struct Peers<'s, P: Port> {
    pub table: Slab<'s, Peer<P>, P>,
    pub(super) polls: PollSet<P>,
    ended: List,
    spent: List,
    /// Those that have room for a try call which they refused, and how often one has come to.
    rooms: List<1>,
    pub room_count: u32,
    /// [`find_room`](Self::find_room) from the first refusal on, so that firmware without try calls
    /// does not have it.
    room_finder: fn(&mut Self, u32) -> Option<()>,
    /// The looks that idle peers are due, in parts of a look, and the polls since the last that moved something.
    pub(super) owed_looks: u32,
    pub(super) vain_polls: u32,
    pub(super) idle_are_armed: bool,
    /// The place of the peer whose messages the next `tend` stores first.
    pub(super) tends_from: Scaled<usize>,
    pub(super) cut_short: Scaled<u32>,
}

impl<'s, P: Port + CopyEngine> Peers<'s, P> {
    pub(super) const SCALES: bool = P::PROFILE.scales();

    #[inline]
    pub fn new(table: Slab<'s, Peer<P>, P>) -> Self {
        let (ended, spent, rooms) = (List::EMPTY, List::EMPTY, List::EMPTY);
        Self {
            table,
            polls: PollSet::new(),
            ended,
            spent,
            rooms,
            room_count: 0,
            room_finder: |_, _| None,
            owed_looks: 0,
            vain_polls: 0,
            idle_are_armed: true,
            tends_from: Scaled::new(|| 0),
            cut_short: Scaled::new(|| 0),
        }
    }

    pub fn is_full(&self) -> bool {
        self.table.indices().len() == self.table.limit() && self.spent.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.table.iter(self.spent).count() == self.table.values().count()
    }

    /// Gets memory for this many peers.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        if Self::SCALES {
            self.table.reserve(count).and(self.polls.reserve(count))
        } else {
            Some(())
        }
    }

    pub fn add(&mut self, link: Link<P>, shared: &mut Shared<P>) -> Option<PeerId> {
        let (count, matcher) =
            (self.table.limit().min(self.table.indices().len() + 1), &mut shared.tables.matcher);
        let source = self.reserve(count).and(matcher.open(count))?;
        if !self.table.has_room() {
            let index = self.spent.first()?;
            self.table.unlink(&mut self.spent, index);
            self.table.remove(index);
        }
        // The peer is made in its place, which spares firmware a copy of it on the stack.
        let mut peer = self.table.insert(|key| Peer::new(PeerId(key), link, Parts::new(source)))?;
        let (key, (link, parts)) = (peer.key(), peer.live().ok()?);
        link.set_credit_range(matcher.reserve.share, matcher.reserve.share + matcher.reserve.most);
        if has_active::<P>() {
            link.set_active_max(shared.handlers.largest.min(u32::MAX as usize) as u32);
        }
        parts.report(link, &mut shared.tables);
        trace!("peer {} joins", key.index());
        if Self::SCALES {
            self.polls.add(key.index());
        }
        Some(PeerId(key))
    }

    /// Whoever gives it work must then [`attend`](Self::attend) to it.
    #[inline(always)]
    pub fn get(&mut self, peer: PeerId) -> Result<&mut Peer<P>, Error> {
        self.table.find_mut(peer.0).ok_or(Error::UnknownPeer)
    }

    /// Has the next poll visit a live peer, and forgets where its slots lie.
    pub fn wake(&mut self, index: u32) {
        if Self::SCALES
            && let Some(peer) = self.table.get_mut(index).filter(|it| it.end.is_none())
        {
            if peer.attention.contains(Attention::IDLE) {
                trace!("peer {} is active", index);
                // So that it gets a whole turn between two sweeps.
                (peer.attention, peer.frames) =
                    (peer.attention - Attention::IDLE, peer.frames.wrapping_sub(1));
            }
            self.polls.wake(index);
        }
    }

    /// Notes that a call may have given a live peer work, or expects a frame from it.
    #[inline]
    pub fn attend(&mut self, index: u32) {
        if !P::PROFILE.compact
            && let Some(peer) = self.table.get_mut(index).filter(|it| it.end.is_none())
        {
            peer.review();
            if peer.attention.intersects(Attention::WORK | Attention::IDLE) {
                self.wake(index);
            }
        }
    }

    /// Sends what a peer has waiting, and attends to it. Returns whether anything moved.
    #[inline(never)]
    pub fn pump(&mut self, shared: &mut Shared<P>, index: u32) -> bool {
        let Some(Peer { id, link: Some(link), end: None, parts, .. }) = self.table.get_mut(index)
        else {
            return false;
        };
        let mut moved = parts.pump(link, shared, *id);
        // The peer may be waiting for the credit that this has freed, and fall idle meanwhile.
        if P::PROFILE.scales() && !parts.inbox.source.account.is_settled() {
            parts.report(link, &mut shared.tables);
        }
        if P::PROFILE.tells_room && parts.outbox.awaits_room() {
            moved |= (self.room_finder)(self, index).is_some();
        }
        self.attend(index);
        moved
    }

    /// [`attend`](Self::attend), for a peer that has just refused a try call.
    pub fn await_room(&mut self, index: u32) {
        if P::PROFILE.tells_room {
            self.room_finder = Self::find_room;
        }
        self.attend(index);
    }

    /// Lists a peer for [`take_room`](Self::take_room), if it would now take that call.
    fn find_room(&mut self, index: u32) -> Option<()> {
        let Peer { link, parts, has_room, .. } = self.table.get_mut(index)?;
        (!parts.holds_back::<P>() && parts.outbox.take_room(link.as_mut()?)).then_some(())?;
        self.room_count = self.room_count.wrapping_add(1);
        if !core::mem::replace(has_room, true) {
            self.table.push(&mut self.rooms, index);
        }
        Some(())
    }

    /// Does what else a peer needs after its frames. Returns whether anything moved.
    #[inline(never)]
    pub(super) fn end_visit(&mut self, shared: &mut Shared<P>, index: u32, empty: bool) -> bool {
        let Some(Peer { link: Some(link), parts, attention, .. }) = self.table.get_mut(index)
        else {
            return false;
        };
        if link.fault().is_none() && empty {
            parts.report(link, &mut shared.tables);
        }
        if !P::PROFILE.compact && link.fault().is_none() && !attention.contains(Attention::WORK) {
            if Self::SCALES && empty {
                // SAFETY: the peer is woken before its link is lent out, and removed when it ends.
                unsafe { self.polls.watch(index, link.next_stamp()) };
            }
            return false;
        }
        let moved = link.fault().is_none() && self.pump(shared, index);
        self.end_if_failed(shared, index) | moved
    }

    pub(super) fn end_if_failed(&mut self, shared: &mut Shared<P>, index: u32) -> bool {
        let fault = self.table.get(index).and_then(|peer| peer.link.as_ref()?.fault());
        fault.inspect(|&error| self.end(shared, index, End::Failed(error))).is_some()
    }

    /// Takes what is left in a live peer's FIFO, and ends its session.
    pub fn hang_up(&mut self, shared: &mut Shared<P>, index: u32, end: End) {
        self.table.get_mut(index).filter(|peer| peer.end.is_none()).and_then(|it| it.drain(shared));
        self.end_if_failed(shared, index);
        self.end(shared, index, end);
    }

    pub fn end(&mut self, shared: &mut Shared<P>, index: u32, end: End) {
        let Some(peer) = self.table.get_mut(index).filter(|peer| peer.end.is_none()) else {
            return;
        };
        peer.close(shared, end);
        if P::PROFILE.tells_room && core::mem::take(&mut peer.has_room) {
            self.table.unlink(&mut self.rooms, index);
        }
        if Self::SCALES {
            self.polls.remove(index);
        }
        self.table.push(&mut self.ended, index);
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn take_ended(&mut self, shared: &mut Shared<P>) -> Option<Ended<P>> {
        let index = self.ended.first()?;
        self.table.unlink(&mut self.ended, index);
        let peer = self.table.get_mut(index)?;
        let ended = Ended { peer: peer.id, end: peer.end?, link: peer.link.take()? };
        self.settle(shared, index);
        Some(ended)
    }

    /// The queues of the peer that a filter names, if it names one. Fails if that is unknown.
    #[inline(always)]
    pub fn source_of(&self, filter: &Filter) -> Option<Option<&PeerQueues>> {
        let Some(peer) = filter.source() else { return Some(None) };
        Some(Some(&self.table.find(peer.0)?.parts.inbox.source))
    }

    /// Acts on credit that a peer's messages have just given up.
    #[inline]
    pub fn settle(&mut self, shared: &mut Shared<P>, index: u32) {
        self.settle_own(shared, index);
        self.relieve(shared);
    }

    /// Grants credit to the peers that a full reserve has failed, once it has room. They ask only once.
    #[inline]
    pub(super) fn relieve(&mut self, shared: &mut Shared<P>) {
        if Self::SCALES && shared.tables.matcher.reserve.take_relief() {
            out_of_line(|| {
                for index in self.table.indices() {
                    if let Some(Ok((link, parts))) = self.table.get_mut(index).map(Peer::live)
                        && parts.inbox.source.account.lack(&shared.tables.matcher.reserve).is_some()
                    {
                        parts.report(link, &mut shared.tables);
                    }
                }
            });
        }
    }

    fn settle_own(&mut self, shared: &mut Shared<P>, index: u32) {
        let Some(Peer { link, end, parts, attention, .. }) = self.table.get_mut(index) else {
            return;
        };
        // A peer that has credit left gets the rest at its next visit. An idle one gets no visit.
        if let (Some(link), None) = (&mut *link, end)
            && (P::PROFILE.compact
                || !parts.inbox.source.account.is_well_off()
                || attention.contains(Attention::IDLE))
        {
            return parts.report(link, &mut shared.tables);
        }
        let account = &mut parts.inbox.source.account;
        account.settle::<P>(&mut shared.tables.matcher.reserve);
        if link.is_none() && account.held() == 0 {
            self.table.push(&mut self.spent, index);
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.rooms.is_empty()
    }

    #[inline]
    pub fn take_room(&mut self) -> Option<PeerId> {
        let index = self.rooms.first()?;
        self.table.unlink(&mut self.rooms, index);
        let peer = self.table.get_mut(index)?;
        peer.has_room = false;
        Some(peer.id)
    }
}
