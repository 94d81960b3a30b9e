//! Whose turn it is: the polls that take the frames of the active peers.

#![allow(unsafe_code)]

use super::all::Peers;
use super::classes::Step;
use super::frames::Taker;
use super::one::{Attention, Peer};
use super::parts::Shared;
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::table::heap::Scaled;
use crate::layout::{KIND_ACCEPT, KIND_DONE, KIND_RESUME};
use crate::link::{Link, Port, out_of_line};
use crate::transfer::CopyEngine;

/// The most frames that one poll takes from a peer.
pub const BURST: u32 = 32;
/// How many turns ahead a poll fetches a peer's slot.
const PEERS_AHEAD: usize = 4;
/// After so many polls that have stopped at a result, one stores a message of each peer.
const MOST_CUT_SHORT: u32 = 256;
/// For how much credit [`Peers::tend`] stores messages.
const TENDED: u32 = 256 << 10;

/// A receive that is not posted, for the length of one poll.
pub struct Direct<'b> {
    pub filter: Filter,
    pub buffer: &'b mut [u8],
    pub received: Option<Envelope>,
}

impl<P: Port + CopyEngine> Peers<'_, P> {
    /// The next peer in turn that may have a frame.
    #[inline]
    pub fn next(&mut self) -> Option<&mut Peer<P>> {
        match self.polls.lone() {
            Some(lone) => lone.map(|index| self.watched(index)),
            None => out_of_line(|| {
                let (place, index) = self.polls.next()?;
                self.read_ahead(place);
                Some(self.watched(index))
            }),
        }
    }

    #[inline]
    fn watched(&mut self, index: u32) -> &mut Peer<P> {
        // SAFETY: a peer's watch is removed when it ends, and its entry only later.
        unsafe { self.table.get_unchecked_mut(index) }
    }

    /// Prefetches the next slot of a peer whose turn comes soon after this place's. Peers that have a
    /// frame each would else cost one cache miss after the other.
    #[inline]
    fn read_ahead(&mut self, place: usize) {
        if let Some(index) = self.polls.after(place, PEERS_AHEAD) {
            self.watched(index).link.iter().for_each(Link::read_front);
        }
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
            let Some((_, index)) = self.polls.next() else { break };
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
                if Self::SCALES {
                    self.read_ahead(place - 1);
                }
                moved |= self.visit(shared, index, direct.as_deref_mut(), { room }.as_mut());
            }
            if let Some(Direct { received: Some(_), .. }) = direct {
                self.polls.turn = place;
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
            self.read_ahead(place - 1);
            let is_spent = count > 1 && self.fill_last_wildcard(shared, index, &mut moved);
            let room = shared.tables.ops.has_result().then_some(0);
            moved |= !is_spent && self.visit(shared, index, None, { room }.as_mut());
            let has_frame = |peer: &Peer<P>| peer.link.as_ref().is_some_and(Link::has_frame);
            if is_spent
                || shared.tables.ops.has_result() && self.table.get(index).is_some_and(has_frame)
            {
                self.polls.turn = place;
                self.cut_short.of_mut::<P>().into_iter().for_each(|polls| *polls += 1);
                break;
            }
        }
        if moved {
            self.vain_polls = 0;
        }
        moved
    }

    /// Takes a peer's frame if just one receive from any peer is posted, and returns whether that has
    /// got it. A look at the next frame would then cost as much again, and find it no receive.
    #[inline]
    fn fill_last_wildcard(&mut self, shared: &mut Shared<P>, index: u32, moved: &mut bool) -> bool {
        let (peer, wildcards) =
            (self.watched(index), |it: &Shared<P>| it.tables.matcher.posted.any.count());
        let step = (wildcards(shared) == 1).then(|| peer.take_slot::<1>(shared, false)).flatten();
        *moved |= step.is_some();
        let is_spent = step == Some(Step::Taken) && wildcards(shared) == 0;
        // Its sender may await the report, for a flush.
        peer.link.iter_mut().filter(|_| is_spent).for_each(Link::report);
        is_spent
    }

    /// Takes the answers to earlier offers from the front of a peer's link, before another offer. A
    /// sender that only posts would else never hear that it may send ahead, and have all its
    /// messages pulled.
    pub fn take_answers(&mut self, shared: &mut Shared<P>, id: PeerId) {
        let Some(peer) = self.table.find_mut(id.0).filter(|it| it.end.is_none()) else { return };
        let is_answer = |link: &Link<P>| {
            matches!(link.front_kind(), Some(KIND_ACCEPT | KIND_RESUME | KIND_DONE))
        };
        let take = |_: &u32| {
            peer.link.as_ref().is_some_and(is_answer) && peer.take_next(shared, false) == Some(true)
        };
        if (0..BURST).take_while(take).count() != 0 {
            self.attend(id.0.index());
        }
        self.end_if_failed(shared, id.0.index());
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
        for count in 0..BURST {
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
            if Self::SCALES && !stores && direct.is_none() {
                let emptied = peer.take_run(shared, BURST - count);
                (moved, empty) = (moved || emptied != Some(0), emptied.is_some());
                break;
            }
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
}
