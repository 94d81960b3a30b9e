//! Serving many peers: the idle ones cost no polls, and a stalled one holds up no receive.
//!
//! ```text
//!          two sweeps with nothing between them
//!   live  ------------------------------------->  resting
//!         <-------------------------------------
//!          any call that names it, or a frame that a glance or a sweep finds
//! ```
//!
//! A resting peer has no work, so only a new frame matters. Polls glance at a few in turn: seldom
//! while others keep the endpoint busy, and often while they do not. They are armed once, and stay so.
//!
//! All of it is behind [`Port::CROWDS`].

use super::peer::Peer;
use super::peers::Peers;
use super::{Endpoint, Filter};
use crate::link::{Link, Port};
use crate::transfer::CopyEngine;

/// With up to this many peers, none rests, and so each poll finds all that has come.
const FEW: usize = 8;
/// An endpoint counts as busy for this many polls after one that moved something.
const BUSY_POLLS: u32 = 64;
/// How many polls of a busy endpoint share one glance, and how many glances any other poll takes.
const STRIDE: u32 = 16;

/// The resting peers. They are in no list, so that a glance writes nothing.
#[derive(Default)]
pub(super) struct Crowd {
    count: u32,
    /// The sum of their counts of frames read.
    pub read: u32,
    /// Where the next glance goes.
    cursor: u32,
    polls: u32,
    pub idle_polls: u32,
    all_armed: bool,
}

/// One peer's part in this.
#[derive(Default)]
pub(super) struct Rest {
    pub rests: bool,
    /// How many frames had come and gone at the last sweep.
    frames: u16,
}

impl<P: Port + CopyEngine> Peers<'_, P> {
    #[inline(always)]
    pub fn any_rest(&self) -> bool {
        P::CROWDS && self.crowd.count != 0
    }

    pub fn resting(&self) -> impl Iterator<Item = &Peer<P>> {
        let all = if self.any_rest() { self.table.indices() } else { 0..0 };
        all.filter_map(|index| self.table.get(index)).filter(|peer| peer.rest.rests)
    }

    #[inline(always)]
    pub fn rouse(&mut self, index: u32) {
        if self.any_rest() && self.table.get(index).is_some_and(|peer| peer.rest.rests) {
            self.rouse_if(index..index + 1, |_| true);
        }
    }

    pub fn rouse_all(&mut self) {
        if self.any_rest() {
            self.rouse_if(self.table.indices(), |_| true);
        }
    }

    /// Returns whether it roused any.
    #[inline(never)]
    fn rouse_if(
        &mut self,
        indices: impl Iterator<Item = u32>,
        mut wanted: impl FnMut(&mut Link<P>) -> bool,
    ) -> bool {
        let before = self.crowd.count;
        for index in indices {
            if let Some(Peer { link: Some(link), rest, parts, .. }) = self.table.get_mut(index)
                && rest.rests
                && wanted(link)
            {
                debug_assert!(!parts.has_work(), "a peer got work while it rested");
                // So that it gets a whole turn between two sweeps.
                *rest = Rest { rests: false, frames: rest.frames.wrapping_sub(1) };
                self.crowd.count -= 1;
                self.crowd.read = self.crowd.read.wrapping_sub(link.front_count());
                self.table.push(&mut self.live, index);
            }
        }
        self.crowd.count != before
    }

    /// Looks at the next `count` places. Returns whether it roused a peer.
    fn glance(&mut self, count: u32) -> bool {
        let end = self.table.indices().end;
        let start = if self.crowd.cursor < end { self.crowd.cursor } else { 0 };
        self.crowd.cursor = end.min(start + count);
        self.rouse_if(start..self.crowd.cursor, |link| link.has_frame())
    }

    /// Takes a glance if the one live peer has sent nothing, so that there is time for it.
    #[inline(never)]
    pub fn glance_before_wait(&mut self) -> bool {
        let only = self.only().and_then(|index| self.table.get(index)?.link.as_ref());
        only.is_some_and(|link| !link.has_frame()) && self.glance(1)
    }

    /// Takes the glances that one poll owes.
    #[inline]
    pub fn glance_for_poll(&mut self) {
        let crowd = &mut self.crowd;
        (crowd.polls, crowd.idle_polls) =
            (crowd.polls.wrapping_add(1), crowd.idle_polls.saturating_add(1));
        if crowd.idle_polls > BUSY_POLLS {
            self.glance(STRIDE);
        } else if crowd.polls.is_multiple_of(STRIDE) {
            self.glance(1);
        }
    }

    /// Arms the resting peers if any is new, or to look `again`. Returns whether any of them needs
    /// a [`Recheck`](crate::link::Recheck).
    pub fn arm_resting(&mut self, again: bool) -> bool {
        let mut recheck = false;
        if !core::mem::replace(&mut self.crowd.all_armed, true) || again {
            self.rouse_if(self.table.indices(), |link| {
                recheck |= link.arm(false);
                link.has_frame()
            });
        }
        recheck
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Looks at every resting peer, and lets those rest that have been idle since the last call.
    /// Call it every few milliseconds. Returns whether [`progress`](Self::progress) now has work.
    ///
    /// Approve a port with `may_rest` only if each ring of its doorbell is followed by a call that
    /// names its peer, such as [`link`](Self::link).
    pub fn sweep(&mut self, may_rest: impl Fn(&P) -> bool) -> bool {
        let peers = &mut self.peers;
        let count = peers.table.iter(peers.live).count() + peers.crowd.count as usize;
        let few = !P::CROWDS || count <= FEW;
        let mut next = peers.live.first().filter(|_| !few);
        while let Some(index) = next {
            next = peers.table.next(&peers.live, index);
            let Some(Peer { link: Some(link), rest, parts, .. }) = peers.table.get_mut(index)
            else {
                break;
            };
            let frames = link.front_count().wrapping_add(link.next_count()) as u16;
            let unused = core::mem::replace(&mut rest.frames, frames) == frames;
            let owes = parts.has_work() || parts.has_room || link.unreported() != 0;
            if unused && !owes && link.fault().is_none() && may_rest(link.port()) {
                (rest.rests, peers.crowd.all_armed) = (true, false);
                peers.crowd.count += 1;
                peers.crowd.read = peers.crowd.read.wrapping_add(link.front_count());
                peers.table.unlink(&mut peers.live, index);
            }
        }
        let wanted = |link: &mut Link<P>| few || link.has_frame() || link.fault().is_some();
        peers.any_rest() && peers.rouse_if(peers.table.indices(), wanted)
    }

    /// `filter`, narrowed to a peer that has a message for it which is not still on its way in
    /// frames. A receive with that does not wait for another peer that has stalled half-way.
    pub fn pass_streams(&mut self, filter: Filter) -> Option<Filter> {
        let store = &mut self.tables.store;
        let index = store.search(&filter, &|it| !it.claimed && (it.is_whole() || it.is_offered()));
        Some(filter.peer(store.get(index?)?.envelope.peer))
    }
}
