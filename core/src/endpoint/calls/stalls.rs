//! Keeping a receive from any peer from waiting for one that has stalled half-way.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{OpId, PeerId};
use crate::endpoint::matching::store::Stored;
use crate::endpoint::message::Filter;
use crate::endpoint::peer::one::Peer;
use crate::endpoint::protocols::state::{Phase, Tables};
use crate::endpoint::table::op::Role;
use crate::link::{Link, Port};
use crate::transfer::CopyEngine;

/// How many messages a search passes over in the order of arrival, before it asks each peer
/// that has any instead.
const MOST_PASSED: usize = 16;

/// Changes with each sign of life: a frame from the peer, or one that it has taken.
fn pulse<P: Port>(link: &Link<P>) -> u32 {
    let [consumed, _] = link.peer_counts();
    link.front_count().wrapping_add(consumed)
}

/// Whether a receive for this message would not wait, as far as is known.
fn can_move<P: Port>(peer: &Peer<P>, stored: &Stored) -> bool {
    let stalled = peer.link.as_ref().is_some_and(|link| peer.stalled_at == Some(pulse(link)));
    stored.is_whole() || stored.is_offered() && !stalled
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// The oldest of each peer's next stored message for `filter` that `wanted` approves.
    pub(super) fn oldest_stored(
        &self,
        filter: &Filter,
        wanted: impl Fn(&Peer<P>, &Stored) -> bool,
    ) -> Option<u32> {
        let (store, first) = (&self.shared.tables.matcher.store, self.find_stored(filter)?);
        let approve = |index| {
            let stored = store.get(index)?;
            wanted(self.peers.table.find(stored.envelope.peer.0)?, stored)
                .then_some((stored.serial, index))
        };
        if filter.source().is_some() {
            return approve(first).map(|(_, index)| index);
        }
        let next_of = |peer| self.find_stored(&filter.peer(peer));
        let is_next = |index| self.sender_of(Some(index)).and_then(next_of) == Some(index);
        let mut passed = 0;
        let found = store.search(None, filter, |index| {
            passed += 1;
            passed > MOST_PASSED || approve(index).is_some() && is_next(index)
        })?;
        if passed <= MOST_PASSED {
            return Some(found);
        }
        let nexts =
            store.senders.iter().filter_map(|index| next_of(self.peers.table.get(index)?.id));
        nexts.filter_map(approve).min().map(|(_, index)| index)
    }

    fn sender_of(&self, index: Option<u32>) -> Option<PeerId> {
        Some(self.shared.tables.matcher.store.get(index?)?.envelope.peer)
    }

    /// `filter`, narrowed to a peer whose stored message can move, if there is one.
    #[inline]
    pub fn pass_stalled(&self, filter: Filter) -> Filter {
        let found = self.find_stored(&filter).and_then(|_| self.oldest_stored(&filter, can_move));
        self.sender_of(found).map_or(filter, |peer| filter.peer(peer))
    }

    /// If a receive has matched, and `filter` takes another peer's message that can move: its own
    /// sender, and how many frames have come from that.
    #[inline]
    pub fn frames_if_blocking(&self, op: OpId, filter: Filter) -> Option<(PeerId, u32)> {
        filter.source().is_none().then(|| self.find_stored(&filter))??;
        let sender = self.shared.tables.ops.table.find(op.0)?.envelope()?.peer;
        self.oldest_stored(&filter, |peer, stored| peer.id != sender && can_move(peer, stored))?;
        Some((sender, self.peers.table.find(sender.0)?.link.as_ref()?.front_count()))
    }

    /// Ends a tentative receive without a completion, and leaves its message in the store. It cannot
    /// if the bytes are being pulled, or if a plain link has sent more of them than the store holds.
    pub fn put_back(&mut self, op: OpId) -> Option<()> {
        let Tables { ops, matcher } = &mut self.shared.tables;
        let found = ops.table.find(op.0).filter(|it| it.is_open())?;
        let peer = self.peers.get(found.envelope()?.peer).ok()?;
        let (id, count) = (peer.id, pulse(peer.link.as_ref()?));
        match (found.role, &found.state.phase) {
            (Role::Tentative(key), Phase::Receiving(_) | Phase::Owing(_)) => {
                let (index, (link, parts)) = (matcher.store.locate(key)?, peer.live().ok()?);
                // The next receive accepts it anew, which the sender takes in place of this one.
                parts.rendezvous.finish(link, ops, op.0.index(), Err(Error::Cancelled));
                matcher.store.get_mut(index)?.claimed = false;
                self.match_stored(index);
            }
            (_, Phase::Filling) => {
                peer.parts.inbox.secure_stream(&mut self.shared.tables)?;
                self.abort(op, Error::Cancelled);
            }
            _ => return None,
        }
        self.peers.get(id).ok()?.stalled_at = Some(count);
        self.take_result(op).map(drop)
    }

    /// Drops the stored copy of the offer that a tentative receive has taken, once that has completed.
    #[inline]
    pub fn confirm_if_done(&mut self, op: OpId) -> Option<()> {
        let Tables { ops, matcher } = &mut self.shared.tables;
        let Role::Tentative(key) = ops.table.find(op.0).filter(|it| !it.is_open())?.role else {
            return None;
        };
        let index = matcher.store.locate(key)?;
        let peer = self.peers.get(matcher.store.get(index)?.envelope.peer).ok()?;
        matcher.discard(&mut peer.parts.inbox.source, index);
        let index = peer.id.0.index();
        self.peers.settle(&mut self.shared, index);
        Some(())
    }
}
