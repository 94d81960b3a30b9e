//! Looking at unexpected messages before receiving them.

use super::ops::Role;
use super::peer::Peer;
use super::slab::Key;
use super::{Endpoint, Error, Filter, Message, PeerId};
use crate::link::Port;
use crate::transfer::{CopyEngine, Spans};

/// A message that only a receive with this as its filter can get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Claim {
    /// What it is.
    pub message: Message,
    pub(super) key: Key,
}

impl From<Claim> for Filter {
    fn from(claim: Claim) -> Self {
        Self { claim: Some(claim.key), ..Self::UNTAGGED.peer(claim.message.peer) }
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    fn look(&mut self, filter: &Filter) -> Option<(u32, Message)> {
        let index = self.tables.store.find(filter).or_else(|| {
            filter.peer.inspect(|peer| self.peers.rouse(peer.0.index));
            self.progress();
            self.tables.store.find(filter)
        })?;
        Some((index, self.describe(index)?))
    }

    pub(super) fn describe(&self, index: u32) -> Option<Message> {
        let mut envelope = self.tables.store.get(index)?.envelope;
        envelope.len = envelope.fitting(usize::MAX) as u64;
        envelope.result(usize::MAX).ok()
    }

    /// The unexpected message that a receive with this filter would get now. It stays where it is.
    pub fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.look(&filter).map(|(_, message)| message)
    }

    /// The same, and it keeps the message from every receive but the one for the claim. That one
    /// fails with [`Error::Aborted`] if the sender has given up meanwhile.
    pub fn claim(&mut self, filter: Filter) -> Option<Claim> {
        let (index, message) = self.look(&filter)?;
        self.tables.store.get_mut(index)?.claimed = true;
        Some(Claim { message, key: self.tables.store.key(index) })
    }

    /// The same, and it drops the message. Its send succeeds.
    pub fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        let Some((index, message)) = self.look(&filter) else {
            return self.check_source(&filter).and(Err(Error::WouldBlock));
        };
        let key = self.tables.ops.add(Role::Discard, Spans::default(), None)?;
        self.claim_for(index, key.index);
        Ok(message)
    }

    /// Drops the stored messages of a peer that has ended, which frees its place.
    pub fn discard_all(&mut self, peer: PeerId) {
        let Ok(found @ Peer { end: Some(_), .. }) = self.peers.get(peer) else { return };
        // Then its place is free already, and must not be freed twice.
        if found.parts.inbox.account.holds_nothing() {
            return;
        }
        found.parts.inbox.discard_all(&mut self.tables, peer, true);
        self.peers.settle(&mut self.tables, peer.0.index);
    }
}
