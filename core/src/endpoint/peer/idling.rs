//! Peers that are idle, and an endpoint that is about to sleep.
//!
//! An idle peer has no work, or only such as waits for it to make room. So only a new frame or report
//! matters. Without a heap there are few peers: each is visited in each poll, and none is idle.

use super::all::Peers;
use super::one::{Attention, Peer};
use super::parts::Shared;
use crate::endpoint::table::heap::Scaled;
use crate::link::Port;
use crate::trace::trace;
use crate::transfer::CopyEngine;

/// An endpoint counts as busy for this many polls after one that moved something.
const BUSY_POLLS: u32 = 64;
/// How many polls of a busy endpoint share a look at one idle peer, and how many any other poll takes.
const STRIDE: u32 = 16;

impl<P: Port + CopyEngine> Peers<'_, P> {
    /// Gives the idle peers their part of a poll. Among many active ones, that counts as several.
    #[inline(always)]
    pub(super) fn poll_some_idle(&mut self) {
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

    /// Wakes those of the next `count` idle peers that have news.
    #[inline(never)]
    pub(super) fn poll_idle(&mut self, count: usize) {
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
        self.relieve(shared);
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
}
