//! What an endpoint holds and waits for. Asking moves nothing.

use super::ops::{Role, State};
use super::{Endpoint, Error, Filter, Message, PeerId};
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
    /// Each open operation: the peer that it needs, if it needs a certain one, and what for.
    pub fn stages(&self) -> impl Iterator<Item = (Option<PeerId>, Stage)> {
        let ops = &self.tables.ops.table;
        ops.indices().filter_map(|index| {
            let op = ops.get(index).filter(|op| op.is_open() && op.role != Role::Event)?;
            let stage = match op.state {
                State::Posted(_) => Stage::Posted,
                State::Queued(_) | State::Requesting(_) => Stage::Queued,
                State::Offered | State::Awaiting(_) | State::Flushing(_) => Stage::Offered,
                _ => Stage::Moving,
            };
            Some((op.peer(), stage))
        })
    }

    /// The link and the credit of a peer whose session goes on. One that rests is left so.
    pub fn status(&mut self, peer: PeerId) -> Option<(&Link<P>, Credit)> {
        let peer = self.peers.table.find_mut(peer.0).filter(|peer| peer.end.is_none())?;
        let (link, account) = (peer.link.as_mut()?, &peer.parts.inbox.account);
        let asks = link.peer_capabilities().contains(Capabilities::MATCHING);
        let own = asks.then(|| link.credit(MAX_CREDIT as usize) as u32);
        Some((link, Credit { own, granted: account.unspent(), held: account.held() }))
    }

    /// Lets no peer take more than `most` of the common reserve. Call it before any is added.
    pub fn limit_peers(&mut self, most: u32) {
        self.tables.reserve.limit(most);
    }

    /// A value that changes whenever a frame is read, an operation completes or room comes.
    pub fn news(&self) -> [u32; 3] {
        let live = self.peers.table.iter(self.peers.live).flat_map(|(_, peer)| &peer.link);
        let frames = live.map(Link::front_count).fold(self.peers.crowd.read, u32::wrapping_add);
        [frames, self.tables.ops.results, self.tables.rooms]
    }

    /// [`peek`](Self::peek), without making progress. It fails as a receive with this filter would.
    #[inline]
    pub fn stored(&mut self, filter: &Filter) -> Result<Option<Message>, Error> {
        let find = |peer: PeerId| self.peers.table.find(peer.0).ok_or(Error::UnknownPeer);
        // This spares a search through the messages of all the others, and lets an idle peer rest.
        if let Some(peer) = filter.peer.map(find).transpose()?
            && peer.parts.inbox.account.holds_nothing()
            && peer.end.is_none()
            && filter.claim.is_none()
        {
            return Ok(None);
        }
        match self.tables.store.find(filter).and_then(|index| self.describe(index)) {
            None => self.check_source(filter).map(|()| None),
            found => Ok(found),
        }
    }

    /// The same, among the messages of all but these peers.
    pub fn stored_except(&mut self, filter: &Filter, peers: &[PeerId]) -> Option<Message> {
        let store = &mut self.tables.store;
        let index =
            store.search(filter, &|it| !it.claimed && !peers.contains(&it.envelope.peer))?;
        self.describe(index)
    }
}
