//! What an endpoint holds and waits for. Asking moves nothing.

use super::engine::Endpoint;
use crate::endpoint::ids::PeerId;
use crate::endpoint::matching::posted::Receives;
use crate::endpoint::peer::one::Peer;
use crate::endpoint::protocols::state::{Op, Phase, Tables};
use crate::endpoint::table::op::Role;
use crate::layout::{Capabilities, MAX_CREDIT};
use crate::link::{Link, Port};
use crate::transfer::CopyEngine;

/// What an open operation waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Stage {
    /// A receive, for a message.
    Posted,
    /// A send or a request, for slots, buffers or credit.
    Queued,
    /// A send, a request or a flush, for the peer's word.
    Offered,
    /// Either kind, for the rest of its bytes to move.
    Moving,
}

/// The credit between this side and one peer, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Credit {
    /// What this side may still spend, if the peer asks for any.
    pub own: Option<u32>,
    /// What the peer may still spend.
    pub granted: u32,
    /// What the peer's unexpected messages tie up.
    pub held: u32,
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// How many open operations that need this peer are at each [`Stage`]. Apart from posted
    /// receives, it counts at most `most` from each of the peer's lists. It needs a heap.
    pub fn stages(&self, peer: PeerId, most: usize) -> [u32; 4] {
        let Some(Peer { parts, .. }) = self.peers.table.find(peer.0) else { return [0; 4] };
        let posted = parts.inbox.source.receives.of::<P>().map_or(0, Receives::count);
        let (mut queued, mut offered, mut moving) = (0, 0, parts.inbox.is_filling().into());
        let ops = &self.shared.tables.ops.table;
        let listed = parts.lists().into_iter().flat_map(|list| ops.iter(list).take(most));
        for (_, op) in listed.filter(|(_, op)| op.is_open()) {
            match op.state.phase {
                Phase::Queued(_) | Phase::Requesting(_) => queued += 1,
                Phase::Offered | Phase::Awaiting(_) | Phase::Flushing(_) => offered += 1,
                _ => moving += 1,
            }
        }
        [posted, queued, offered, moving]
    }

    /// How many posted receives take any peer's messages. It needs a heap.
    pub fn posted_for_any(&self) -> u32 {
        self.shared.tables.matcher.posted.any.count()
    }

    /// The link and the credit of a peer whose session goes on. One that is idle is left so.
    pub fn status(&mut self, peer: PeerId) -> Option<(&Link<P>, Credit)> {
        let peer = self.peers.table.find_mut(peer.0).filter(|peer| peer.end.is_none())?;
        let (link, account) = (peer.link.as_mut()?, &peer.parts.inbox.source.account);
        let asks = link.peer_has(Capabilities::MATCHING);
        let own = asks.then(|| link.credit(MAX_CREDIT as usize) as u32);
        Some((link, Credit { own, granted: account.unspent(), held: account.held() }))
    }

    /// How much of the common reserve no stored message takes.
    pub fn reserve_left(&self) -> usize {
        self.shared.tables.matcher.reserve.room()
    }

    /// A value that changes whenever a frame is taken, an operation completes or room comes.
    #[inline]
    pub fn news(&self) -> [u32; 3] {
        [self.shared.frames, self.shared.tables.ops.completions.count, self.peers.room_count]
    }

    /// The serial number of the latest operation, and that of the oldest open send or request to a peer.
    pub fn serials(&self, peer: PeerId) -> (u64, Option<u64>) {
        /// Each list is nearly in the order of posting, but receives lie in some too.
        const LOOKS: usize = 64;
        let ops = &self.shared.tables.ops;
        let lists = self.peers.table.find(peer.0).into_iter().flat_map(|peer| peer.parts.lists());
        let all = lists.flat_map(|list| ops.table.iter(list).take(LOOKS));
        let sends = all.filter(|(_, op)| op.is_open() && matches!(op.role, Role::Send(_)));
        (ops.serial, sends.map(|(_, op)| op.serial).min())
    }

    /// Whether every accepted send has completed, and no peer is owed a frame.
    pub fn is_flushed(&self) -> bool {
        let ops = &self.shared.tables.ops.table;
        let sending = |op: &Op| {
            matches!(op.state.phase, Phase::Owing(_))
                || (op.is_open() && matches!(op.role, Role::Send(_)))
        };
        self.peers.table.values().all(|(_, peer)| {
            let mut lists = peer.parts.lists().into_iter();
            peer.parts.inbox.is_idle()
                && !lists.any(|list| ops.iter(list).any(|(_, op)| sending(op)))
        })
    }

    /// Whether the endpoint holds no peer, operation, message or credit, as when it was made.
    pub fn is_empty(&self) -> bool {
        let Tables { ops, matcher } = &self.shared.tables;
        let tables = ops.table.values().count() + matcher.store.cells.values().count();
        let has_pages = matcher.store.pages.of::<P>().is_some_and(|it| it.0.values().count() != 0);
        tables == 0 && !has_pages && self.peers.is_empty() && matcher.reserve.lent == 0
    }
}
