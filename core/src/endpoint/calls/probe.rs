//! Looking at unexpected messages before receiving them.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::{Claim, Filter, Message};
use crate::endpoint::peer::one::Peer;
use crate::endpoint::table::op::Role;
use crate::link::Port;
use crate::transfer::{CopyEngine, Spans};

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    fn look(&mut self, filter: &Filter) -> Option<(u32, Message)> {
        let index = self.seek_stored(filter).or_else(|| {
            filter.source().inspect(|peer| self.peers.attend(peer.0.index()));
            self.progress();
            self.find_stored(filter)
        })?;
        Some((index, self.describe(index)?))
    }

    fn describe(&self, index: u32) -> Option<Message> {
        let mut envelope = self.shared.tables.matcher.store.get(index)?.envelope;
        envelope.len = envelope.fitting(usize::MAX) as u64;
        Some(envelope.message())
    }

    /// The unexpected message that a receive with this filter would get now. It stays where it is.
    pub fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.look(&filter).map(|(_, message)| message)
    }

    /// [`peek`](Self::peek), without making progress. It fails as a receive with this filter would.
    #[inline]
    pub fn stored(&mut self, filter: &Filter) -> Result<Option<Message>, Error> {
        match self.seek_stored(filter).and_then(|index| self.describe(index)) {
            None => self.check_source(filter).map(|()| None),
            found => Ok(found),
        }
    }

    /// The place in the order of arrival of the message that [`stored`](Self::stored) would give.
    pub fn stored_serial(&self, filter: &Filter) -> Option<u64> {
        Some(self.shared.tables.matcher.store.get(self.find_stored(filter)?)?.serial)
    }

    /// Whether a receive with this filter would find its message in the store.
    #[inline]
    pub fn has_stored(&self, filter: &Filter) -> bool {
        self.find_stored(filter).is_some()
    }

    /// Whether a receive with this filter would find a message that it can read in place.
    pub fn is_viewable(&mut self, filter: &Filter) -> bool {
        let found = self.find_stored(filter);
        let check = |index| {
            let store = &self.shared.tables.matcher.store;
            let (envelope, offer) = (store.get(index)?.envelope, store.offer(index)?);
            offer
                .remote
                .viewable(self.peers.table.find_mut(envelope.peer.0)?.live().ok()?.0, envelope.len)
        };
        found.and_then(check).is_some()
    }

    /// [`stored`](Self::stored), among the messages of all but these peers.
    pub fn stored_except(&mut self, filter: &Filter, peers: &[PeerId]) -> Option<Message> {
        self.describe(self.oldest_stored(filter, |peer, _| !peers.contains(&peer.id))?)
    }

    /// [`peek`](Self::peek), and it keeps the message from every receive but the one for the claim.
    /// That one fails with [`Error::Aborted`] if the sender has given up meanwhile.
    pub fn claim(&mut self, filter: Filter) -> Option<Claim> {
        let ((index, message), store) =
            (self.look(&filter)?, &mut self.shared.tables.matcher.store);
        store.get_mut(index)?.claimed = true;
        Some(Claim { message, key: store.cells.key(index) })
    }

    /// As `peek`, and it drops the message. Its send succeeds.
    pub fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        let Some((index, message)) = self.look(&filter) else {
            return self.check_source(&filter).and(Err(Error::WouldBlock));
        };
        self.receive_stored(index, Role::Discard, Spans::default()).map(|_| message)
    }

    /// Drops the stored messages of a peer that has ended, which frees its place.
    pub fn discard_all(&mut self, peer: PeerId) {
        // One that has none has a free place already, which must not be freed twice.
        if let Ok(Peer { end: Some(_), parts, .. }) = self.peers.get(peer)
            && parts.inbox.source.account.held() != 0
        {
            self.shared.tables.matcher.discard_all(&mut parts.inbox.source, peer);
            self.peers.settle(&mut self.shared, peer.0.index());
        }
    }

    /// The credit that a peer's stored messages tie up.
    pub(super) fn held(&self, peer: PeerId) -> u32 {
        self.peers.table.find(peer.0).map_or(0, |it| it.parts.inbox.source.account.held())
    }
}
