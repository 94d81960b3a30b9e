//! The table of peers: whose turn it is, who is idle, and who has gone.
//!
//! ```text
//!   add --> live --end--> ended --take_ended--> (its stored messages are received) --> spent
//!           |  ^
//!           v  |  any call that names it, or news that a poll or a sweep finds
//!           idle  after two sweeps with nothing between them
//! ```
//!
//! A spent entry is reused only when no other is free, so that it can still say how its peer ended.
//! An idle peer has no work, or only such as waits for it to make room. So only a new frame or report
//! matters. Without a heap there are few peers: each is visited in each poll, and none is idle.

#![allow(unsafe_code)]

use super::frames::{Step, Taker};
use super::one::{Attention, Peer};
use super::parts::{Parts, Shared};
use super::poll_set::PollSet;
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::protocols::state::has_active;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::slab::{List, Slab};
use crate::link::{Link, Port, out_of_line};
use crate::trace::trace;
use crate::transfer::CopyEngine;

/// The most frames that one poll takes from a peer.
pub const BURST: u32 = 32;
/// An endpoint counts as busy for this many polls after one that moved something.
const BUSY_POLLS: u32 = 64;
/// How many polls of a busy endpoint share a look at one idle peer, and how many any other poll takes.
const STRIDE: u32 = 16;
/// After so many polls that have stopped at a result, one stores a message of each peer.
const MOST_CUT_SHORT: u32 = 256;
/// For how much credit [`Peers::tend`] stores messages.
const TENDED: u32 = 256 << 10;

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

/// A receive that is not posted, for the length of one poll.
pub struct Direct<'b> {
    pub filter: Filter,
    pub buffer: &'b mut [u8],
    pub received: Option<Envelope>,
}

pub struct Peers<'s, P: Port> {
    pub table: Slab<'s, Peer<P>, P>,
    polls: PollSet<P>,
    ended: List,
    spent: List,
    /// Those that have room for a try call which they refused, and how often one has come to.
    rooms: List<1>,
    pub room_count: u32,
    /// [`find_room`](Self::find_room) from the first refusal on, so that firmware without try calls
    /// does not have it.
    room_finder: fn(&mut Self, u32) -> Option<()>,
    /// The looks that idle peers are due, times [`STRIDE`], and the polls since the last that moved something.
    owed_looks: u32,
    vain_polls: u32,
    idle_are_armed: bool,
    /// The place of the peer whose messages the next `tend` stores first.
    tends_from: Scaled<usize>,
    cut_short: Scaled<u32>,
}

impl<'s, P: Port + CopyEngine> Peers<'s, P> {
    const SCALES: bool = P::PROFILE.scales();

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

    /// The next peer in turn that may have a frame.
    #[inline]
    pub fn next(&mut self) -> Option<&mut Peer<P>> {
        // SAFETY: a peer's watch is removed when it ends, and its entry only later.
        self.polls.next().map(|index| unsafe { self.table.get_unchecked_mut(index) })
    }

    /// Gives that peer its turn back, so that busy ones cannot keep a poll from its frame.
    #[inline]
    pub fn undo_turn(&mut self) {
        self.polls.turn = self.polls.last_turn();
    }

    /// Takes one frame from the next peer in turn, or up to `MOST` active messages. Returns whether
    /// anything moved.
    #[inline]
    pub fn serve_next<const MOST: u32>(&mut self, shared: &mut Shared<P>) -> bool {
        let Some(peer) = self.next() else { return false };
        match peer.take_slot::<MOST>(shared, true) {
            Some(Step::Taken) => true,
            step => self.serve_fully(shared, step),
        }
    }

    /// Ends the visit to the peer whose turn has just passed.
    #[inline(never)]
    fn serve_fully(&mut self, shared: &mut Shared<P>, step: Option<Step>) -> bool {
        let Some(index) = self.polls.peer(self.polls.last_turn()) else { return false };
        let taken =
            step.map(drop).or_else(|| self.table.get_mut(index)?.take_next(shared, true).map(drop));
        if Self::SCALES
            && let Some(peer) = self.table.get_mut(index)
        {
            peer.take_offers(shared);
        }
        self.end_visit(shared, index, taken.is_none()) | taken.is_some()
    }

    /// Waits for about `looks` looks until a peer is worth a visit, and gives it the next turn.
    #[inline]
    pub fn await_frame(&mut self, shared: &mut Shared<P>, mut looks: u32) -> bool {
        for _ in 0..self.polls.active() {
            let Some(index) = self.polls.next() else { break };
            match self.table.get(index) {
                Some(Peer { link: Some(link), attention, .. })
                    if !attention.contains(Attention::WORK) && !link.has_frame() =>
                {
                    self.end_visit(shared, index, true);
                }
                _ => {
                    self.undo_turn();
                    return true;
                }
            }
        }
        if self.polls.has_idle() {
            // Just after a send, this hides in the wait for the answer.
            self.poll_idle(1);
            looks /= 8;
        }
        // Among many peers, a wait does not show that the next sender is still at work.
        let lone = self.polls.peer(0).filter(|_| self.polls.active() == 1);
        let (mut expected, mut answer) = (None, None);
        if let Some(index) = lone
            && let Some(Peer { link: Some(link), .. }) = self.table.get_mut(index)
        {
            link.note_wait();
            (expected, answer) = (link.expected(), link.answer_line());
            if link.fault().is_some() {
                self.wake(index);
            }
        }
        self.polls.spin(looks, expected, answer).is_some()
    }

    /// Visits each peer once, or until `direct` has its message. Each has `room` for so much
    /// credit in the store. Returns whether anything moved. It is inlined, so that firmware without
    /// direct receives has no code for them.
    #[inline(always)]
    pub fn poll(
        &mut self,
        shared: &mut Shared<P>,
        mut direct: Option<&mut Direct>,
        room: Option<u32>,
    ) -> bool {
        self.poll_some_idle();
        let count = if Self::SCALES { self.polls.active() } else { self.table.indices().len() };
        let (mut place, mut moved) = (if direct.is_some() { self.polls.turn } else { 0 }, false);
        for _ in 0..count {
            place = if place < count || direct.is_none() { place + 1 } else { 1 };
            let ready =
                if Self::SCALES { self.polls.ready(place - 1) } else { Some(place as u32 - 1) };
            if let Some(index) = ready {
                moved |= self.visit(shared, index, direct.as_deref_mut(), { room }.as_mut());
            }
            if let Some(Direct { received: Some(_), .. }) = direct {
                self.polls.turn = if Self::SCALES && place == count { 0 } else { place };
                break;
            }
        }
        if Self::SCALES && moved {
            self.vain_polls = 0;
        }
        moved
    }

    /// Visits the peers in turn, and stores nothing once a result waits. It then stops at the first peer
    /// whose message waits too, probably for the receive that the result will cause.
    #[inline]
    pub fn poll_to_result(&mut self, shared: &mut Shared<P>) -> bool {
        if self.cut_short.of::<P>() == Some(&MOST_CUT_SHORT) {
            self.cut_short = Scaled::new(|| 0);
            return out_of_line(|| self.poll(shared, None, Some(1)));
        }
        self.poll_some_idle();
        let (count, mut place, mut moved) = (self.polls.active(), self.polls.turn, false);
        for _ in 0..count {
            place = if place < count { place + 1 } else { 1 };
            let Some(index) = self.polls.ready(place - 1) else { continue };
            let room = shared.tables.ops.has_result().then_some(0);
            moved |= self.visit(shared, index, None, { room }.as_mut());
            if shared.tables.ops.has_result()
                && self
                    .table
                    .get(index)
                    .and_then(|it| it.link.as_ref())
                    .is_some_and(Link::has_frame)
            {
                self.polls.turn = if place == count { 0 } else { place };
                self.cut_short.of_mut::<P>().into_iter().for_each(|polls| *polls += 1);
                break;
            }
        }
        if moved {
            self.vain_polls = 0;
        }
        moved
    }

    /// Gives the idle peers their part of a poll. Among many active ones, that counts as several.
    #[inline(always)]
    fn poll_some_idle(&mut self) {
        if self.polls.has_idle() {
            let polls = 1 + self.polls.active() as u32 / STRIDE;
            self.vain_polls = self.vain_polls.saturating_add(polls);
            self.owed_looks +=
                if self.vain_polls > BUSY_POLLS { polls * STRIDE * STRIDE } else { polls };
            if self.owed_looks >= STRIDE {
                self.poll_idle((self.owed_looks / STRIDE) as usize);
                self.owed_looks %= STRIDE;
            }
        }
    }

    /// Visits each active peer once. The peers take turns at having their messages stored.
    pub fn tend(&mut self, shared: &mut Shared<P>) -> bool {
        let (count, mut room, mut moved) = (self.polls.active(), TENDED, false);
        let first = self.tends_from.of::<P>().map_or(0, |&first| first.min(count));
        for place in (first..count).chain(0..first) {
            if room != 0 {
                self.tends_from = Scaled::new(|| place + 1);
            }
            if let Some(index) = self.polls.ready(place) {
                moved |= self.visit(shared, index, None, Some(&mut room));
            }
        }
        moved
    }

    /// Takes a few frames and sends what is waiting, and stores messages while there is `room` for
    /// their credit. Returns whether anything moved.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn visit(
        &mut self,
        shared: &mut Shared<P>,
        index: u32,
        mut direct: Option<&mut Direct>,
        mut room: Option<&mut u32>,
    ) -> bool {
        let Some(peer) = self.table.get_mut(index).filter(|it| it.end.is_none()) else {
            return false;
        };
        if let Some(it) = &direct
            && it.filter.source().is_some_and(|source| source != peer.id)
        {
            direct = None;
        }
        let (results, mut moved, mut empty) = (shared.tables.ops.completions.count, false, false);
        for _ in 0..BURST {
            if let Some(Direct { filter, buffer, received }) = direct.as_deref_mut() {
                // What has just gone to the store comes before the peer's later messages.
                if moved
                    && shared
                        .tables
                        .matcher
                        .stored(Some(&peer.parts.inbox.source), filter)
                        .is_some()
                {
                    break;
                }
                let mut got = None;
                peer.take(shared, Taker::Direct(filter.copying(), buffer, &mut got));
                if let Some((envelope, _)) = got {
                    (*received, moved) = (Some(envelope), true);
                    break;
                }
            }
            let stores = shared.tables.ops.completions.count == results && room != Some(&mut 0);
            let held = peer.parts.inbox.source.account.held();
            let taken = peer.take_next(shared, stores);
            if let Some(room) = room.as_deref_mut() {
                *room = room
                    .saturating_sub(peer.parts.inbox.source.account.held().saturating_sub(held));
            }
            (moved, empty) = (moved | taken.is_some(), taken.is_none());
            if taken != Some(true) {
                break;
            }
        }
        self.end_visit(shared, index, empty) | moved
    }

    /// Does what else a peer needs after its frames. Returns whether anything moved.
    #[inline(never)]
    fn end_visit(&mut self, shared: &mut Shared<P>, index: u32, empty: bool) -> bool {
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

    fn end_if_failed(&mut self, shared: &mut Shared<P>, index: u32) -> bool {
        let fault = self.table.get(index).and_then(|peer| peer.link.as_ref()?.fault());
        fault.inspect(|&error| self.end(shared, index, End::Failed(error))).is_some()
    }

    /// Wakes those of the next `count` idle peers that have news.
    #[inline(never)]
    fn poll_idle(&mut self, count: usize) {
        for place in self.polls.next_idle(count) {
            if let Some(index) = self.polls.ready(place)
                && self.table.get(index).is_some_and(Peer::has_news)
            {
                self.wake(index);
            }
        }
    }

    /// Asks the peers to ring: the idle ones only if any is new, or to look `again`. Returns whether
    /// any needs a [`Recheck`](crate::link::Recheck), and whether any has news.
    pub fn arm(&mut self, again: bool) -> (bool, bool) {
        let all = !core::mem::replace(&mut self.idle_are_armed, true) || again;
        let count = match Self::SCALES {
            true if all => self.polls.len(),
            true => self.polls.active(),
            false => self.table.indices().len(),
        };
        let (mut recheck, mut waiting) = (false, false);
        for place in 0..count {
            if let Some(index) =
                if Self::SCALES { self.polls.peer(place) } else { Some(place as u32) }
                && let Some(peer) = self.table.get_mut(index)
                && let (has_work, Ok((link, parts))) = (peer.has_work(), peer.live())
            {
                recheck |= match Self::SCALES && has_work && !parts.awaits_report() {
                    true => link.arm_for_space(again),
                    false => link.arm(has_work),
                };
                if link.has_frame() || peer.has_made_room() {
                    waiting = true;
                    self.wake(index);
                }
            }
        }
        (recheck, waiting)
    }

    /// Looks at every peer. Beyond the `few`, it lets those idle that have not been used since the
    /// last call. Returns whether an idle one has become active, or any has moved.
    pub fn sweep(
        &mut self,
        shared: &mut Shared<P>,
        few: usize,
        may_idle: impl Fn(&P) -> bool,
    ) -> bool {
        let (few, mut woken) = (self.polls.len() <= few, false);
        for index in self.table.indices().filter(|_| Self::SCALES) {
            let Some(peer) = self.table.get_mut(index) else { continue };
            let (news, Peer { link: Some(link), end: None, attention, frames, parts, .. }) =
                (peer.has_news(), peer)
            else {
                continue;
            };
            let count = link.front_count().wrapping_add(link.next_count()) as u16;
            let unused = core::mem::replace(frames, count) == count && link.unreported() == 0;
            let quiet = !news && link.fault().is_none() && !parts.needs_this_side();
            let was_idle = attention.contains(Attention::IDLE);
            if few || !unused || !quiet || !may_idle(link.port()) {
                // This also renews a watch whose word has come round to the same value.
                woken |= was_idle;
                self.wake(index);
            } else if !was_idle {
                woken |= self.let_idle(shared, index).is_none();
            } else if attention.contains(Attention::WORK) {
                // A request for room is good for one ring, and that may have come.
                self.idle_are_armed = false;
            }
        }
        woken
    }

    /// Stops polling a peer, unless its work can still move.
    fn let_idle(&mut self, shared: &mut Shared<P>, index: u32) -> Option<()> {
        // Read before the last try, so that any room which that has missed shows as a change.
        let counts = self.table.get(index)?.link.as_ref()?.peer_counts();
        // Its slots may have gone back without its credit, and no visit will follow.
        (!self.end_visit(shared, index, true)).then_some(())?;
        trace!("peer {} is idle", index);
        let peer = self.table.get_mut(index)?;
        peer.attention.insert(Attention::IDLE);
        (peer.counts, self.idle_are_armed) = (Scaled::new(|| counts), false);
        self.polls.idle(index)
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

    /// Acts on credit that a peer's messages have just given up.
    pub fn settle(&mut self, shared: &mut Shared<P>, index: u32) {
        let Some(Peer { link, end, parts, .. }) = self.table.get_mut(index) else { return };
        // A peer that has credit left gets the rest with the report on its next frames.
        if let (Some(link), None) = (&mut *link, end)
            && (P::PROFILE.compact || !parts.inbox.source.account.is_well_off())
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
    pub fn take_room(&mut self) -> Option<PeerId> {
        let index = self.rooms.first()?;
        self.table.unlink(&mut self.rooms, index);
        let peer = self.table.get_mut(index)?;
        peer.has_room = false;
        Some(peer.id)
    }
}
