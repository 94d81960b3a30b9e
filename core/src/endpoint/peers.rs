//! The table of peers: whose turn it is, and who has gone.
//!
//! ```text
//!   add --> live --end--> ended --take_ended--> (its stored messages are received) --> spent
//! ```
//!
//! A spent entry is reused only when no other is free, so that it can still say how its peer ended.

use super::crowd::Crowd;
use super::peer::{Direct, Peer};
use super::slab::{List, Slab};
use super::tables::{PeerEntry, Tables};
use super::{End, Error, PeerId};
use crate::link::{Link, LinkError, Port};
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

pub(super) struct Peers<'s, P: Port> {
    pub table: Slab<'s, Peer<P>>,
    /// In the order of their next turns, but for those that rest.
    pub live: List,
    pub crowd: Crowd,
    ended: List,
    spent: List,
}

impl<'s, P: Port + CopyEngine> Peers<'s, P> {
    pub fn new(storage: &'s mut [PeerEntry<P>]) -> Self {
        let (empty, crowd) = (List::EMPTY, Crowd::default());
        Self { table: Slab::new(storage), live: empty, crowd, ended: empty, spent: empty }
    }

    pub fn is_full(&self) -> bool {
        self.table.is_full() && self.spent.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.table.iter(self.spent).count() == self.table.len()
    }

    pub fn add(&mut self, link: Link<P>, tables: &mut Tables) -> Result<PeerId, Error> {
        if let Some(index) = self.spent.first().filter(|_| self.table.is_full()) {
            self.table.unlink(&mut self.spent, index);
            self.table.remove(index);
        }
        let key = self.table.insert(|key| Peer::new(PeerId(key), link, tables));
        let key = key.ok_or(Error::TooManyPeers(self.table.capacity()))?;
        self.table.push(&mut self.live, key.index);
        Ok(PeerId(key))
    }

    #[inline(always)]
    pub fn get(&mut self, peer: PeerId) -> Result<&mut Peer<P>, Error> {
        self.rouse(peer.0.index);
        self.table.find_mut(peer.0).ok_or(Error::UnknownPeer)
    }

    /// The index of the one live peer, if there is just one.
    #[inline(always)]
    pub fn only(&self) -> Option<u32> {
        self.live.only()
    }

    /// Polls each live peer once, or until `direct` has its message. Returns whether anything moved.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn poll(&mut self, tables: &mut Tables, mut direct: Option<&mut Direct>) -> bool {
        if self.any_rest() {
            self.glance_for_poll();
        }
        let (mut next, mut moved) = (self.live.first(), false);
        while let Some(index) = next {
            next = self.table.next(&self.live, index);
            let Some(peer) = self.table.get_mut(index) else { break };
            match peer.poll(tables, direct.as_deref_mut()) {
                Ok(busy) => moved |= busy,
                Err(error) => {
                    moved = true;
                    self.fail(tables, index, error);
                }
            }
            if direct.as_deref().is_some_and(|direct| direct.result.is_some()) {
                if let Some(next) = next {
                    self.table.rotate(&mut self.live, next);
                }
                break;
            }
        }
        if P::CROWDS && moved {
            self.crowd.idle_polls = 0;
        }
        moved
    }

    #[cold]
    pub fn fail(&mut self, tables: &mut Tables, index: u32, error: LinkError) {
        if let Some(Peer { link: Some(link), .. }) = self.table.get_mut(index) {
            let end = End::Failed(link.fail(error));
            self.end(tables, index, end);
        }
    }

    /// Takes what is left in a live peer's FIFO, and ends its session.
    pub fn hang_up(&mut self, tables: &mut Tables, index: u32, end: End) {
        match self.table.get_mut(index).filter(|peer| peer.end.is_none()).map(|p| p.drain(tables)) {
            Some(Ok(())) => self.end(tables, index, end),
            Some(Err(error)) => self.fail(tables, index, error),
            None => {}
        }
    }

    pub fn end(&mut self, tables: &mut Tables, index: u32, end: End) {
        if let Some(peer) = self.table.get_mut(index).filter(|peer| peer.end.is_none()) {
            peer.close(tables, end);
            self.table.unlink(&mut self.live, index);
            self.table.push(&mut self.ended, index);
        }
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn take_ended(&mut self, tables: &mut Tables) -> Option<Ended<P>> {
        let index = self.ended.first()?;
        self.table.unlink(&mut self.ended, index);
        let peer = self.table.get_mut(index)?;
        let ended = Ended { peer: peer.id, end: peer.end?, link: peer.link.take()? };
        self.settle(tables, index);
        Some(ended)
    }

    /// Acts on credit that a peer's messages have just given up.
    pub fn settle(&mut self, tables: &mut Tables, index: u32) {
        let Some(Peer { link, end, parts, .. }) = self.table.get_mut(index) else { return };
        match (link, end) {
            (Some(link), None) => parts.report(link, tables),
            (link, _) => {
                parts.inbox.account.settle(&mut tables.reserve);
                if link.is_none() && parts.inbox.account.holds_nothing() {
                    self.table.push(&mut self.spent, index);
                }
            }
        }
    }

    #[inline]
    pub fn take_room(&mut self, tables: &mut Tables) -> Option<PeerId> {
        if tables.any_room {
            let found = self.table.iter(self.live).find(|(_, peer)| peer.parts.has_room);
            if let Some(peer) = found.map(|(index, _)| index).and_then(|i| self.table.get_mut(i)) {
                peer.parts.has_room = false;
                return Some(peer.id);
            }
            tables.any_room = false;
        }
        None
    }
}
