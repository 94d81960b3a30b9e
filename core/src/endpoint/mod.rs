//! Many links: matching, queued sends and completions.
//!
//! The [`Endpoint`] only connects parts that own their state:
//!
//! | Part | Holds |
//! |---|---|
//! | `ops` | accepted operations, and the queue of completions |
//! | `posted`, `store` | receives that wait for a message, and messages that wait for a receive |
//! | `credit` | each peer's part of the store |
//! | `outbox`, `inbox` | one peer's messages, on their way out and in |
//! | `rendezvous` | one peer's large messages, once they have been offered |
//! | `peer`, `peers` | which part gets a frame, and whose turn it is |
//!
//! Nothing moves by itself. Whoever owns the endpoint calls [`progress`](Endpoint::progress), and
//! [`arm`](Endpoint::arm) before it sleeps.

mod credit;
mod error;
mod inbox;
mod message;
mod ops;
mod outbox;
mod peer;
mod peers;
mod posted;
mod receive;
mod rendezvous;
mod send;
mod shortcut;
mod slab;
mod store;
mod tables;
mod window;

pub use error::{End, Error};
pub use message::{Completion, Filter, Message, OpId, PeerId, To};
pub use peers::Ended;
pub use posted::Bucket;
pub use receive::Arrival;
pub use tables::{Config, OpEntry, PeerEntry, Storage, StoreEntry, StoreTooSmall};
pub use window::{Window, WindowEvent};

use crate::link::{Link, Port, Recheck};
use crate::transfer::CopyEngine;
use ops::State;
use peer::Peer;
use peers::Peers;
use tables::Tables;

/// When an endpoint next needs to run. Times are nanoseconds from any fixed point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Wait {
    /// At once: something has moved, or can.
    No,
    /// When a doorbell rings, or else at this time.
    Until(u64),
    /// When a doorbell rings.
    ForDoorbell,
}

/// Sends to and receives from many peers, each over a [`Link`] of its own.
pub struct Endpoint<'s, P: Port + CopyEngine> {
    peers: Peers<'s, P>,
    tables: Tables<'s>,
    recheck: Recheck,
}

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// An endpoint without peers.
    #[inline]
    pub fn new(storage: Storage<'s, P>, config: Config) -> Result<Self, StoreTooSmall> {
        let Storage { peers, ops, store, buckets } = storage;
        let tables = Tables::new((ops, store, buckets), peers.len(), config)?;
        Ok(Self { peers: Peers::new(peers), tables, recheck: Recheck::default() })
    }

    /// Whether [`add`](Self::add) would fail.
    pub fn is_full(&self) -> bool {
        self.peers.is_full()
    }

    /// Takes over an open link whose capabilities include `MATCHING`, and grants the first credit.
    pub fn add(&mut self, link: Link<P>) -> Result<PeerId, Error> {
        self.peers.add(link, &mut self.tables)
    }

    /// The link of a peer whose session goes on.
    pub fn link(&mut self, peer: PeerId) -> Result<&mut Link<P>, Error> {
        let peer = self.peers.get(peer)?;
        let gone = peer.gone();
        peer.link.as_mut().filter(|_| peer.end.is_none()).ok_or(gone)
    }

    /// The peers whose sessions go on, with their links.
    pub fn links(&self) -> impl Iterator<Item = (PeerId, &Link<P>)> {
        let peers = self.peers.table.iter(self.peers.live);
        peers.filter_map(|(_, peer)| Some((peer.id, peer.link.as_ref()?)))
    }

    /// Ends the session of a peer that will write no more, after taking all that it has sent.
    pub fn hang_up(&mut self, peer: PeerId, end: End) {
        if self.peers.get(peer).is_ok() {
            self.peers.hang_up(&mut self.tables, peer.0.index, end);
        }
    }

    /// Ends a peer's session without another look at its region.
    pub fn end(&mut self, peer: PeerId, end: End) {
        if self.peers.get(peer).is_ok() {
            self.peers.end(&mut self.tables, peer.0.index, end);
        }
    }

    /// Whether [`take_ended`](Self::take_ended) has anything.
    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.peers.has_ended()
    }

    /// Hands back the link of a peer whose session has ended. Its operations have failed by now,
    /// and its whole messages can still be received. Its place is free once they have been.
    pub fn take_ended(&mut self) -> Option<Ended<P>> {
        self.peers.take_ended(&mut self.tables)
    }

    /// A peer that refused a try call, and would now take it.
    #[inline]
    pub fn take_room(&mut self) -> Option<PeerId> {
        self.peers.take_room(&mut self.tables)
    }

    /// Does a bounded amount of work for each peer. Returns whether anything moved.
    pub fn progress(&mut self) -> bool {
        self.peers.poll(&mut self.tables, None)
    }

    /// Asks every peer to ring for news, and then looks once more. Call it just before sleeping.
    pub fn arm(&mut self, now: u64) -> Wait {
        let (mut next, mut waiting) = (self.peers.live.first(), false);
        while let Some(index) = next {
            next = self.peers.table.next(&self.peers.live, index);
            if let Some(Peer { link: Some(link), parts, .. }) = self.peers.table.get_mut(index) {
                if link.arm(parts.has_work()) {
                    self.recheck.start(now);
                }
                waiting |= link.has_frame();
            }
        }
        let due = self.recheck.next(now);
        if waiting || self.progress() {
            return Wait::No;
        }
        due.map_or(Wait::ForDoorbell, Wait::Until)
    }

    /// The oldest completion that has not been taken.
    #[inline]
    pub fn next_completion(&mut self) -> Option<Completion> {
        self.tables.ops.take_oldest()
    }

    /// Takes one operation's result, if it has one, in place of its completion.
    #[inline]
    pub fn take_result(&mut self, op: OpId) -> Option<Result<Message, Error>> {
        if self.tables.ops.is_taken(op.0) {
            return Some(Err(Error::UnknownOperation));
        }
        self.tables.ops.take(op.0.index)
    }

    /// Cancels an operation unless it has matched or begun to travel. Either way it completes once:
    /// with [`Error::Cancelled`] if this took effect. For an offered send, the receiver decides.
    pub fn cancel(&mut self, op: OpId) {
        let Some(found) = self.tables.ops.table.find(op.0) else { return };
        match (&found.state, found.peer()) {
            (State::Posted { .. }, _) => self.abort(op, Error::Cancelled),
            (State::Queued(sender), _) if !sender.has_begun() => self.abort(op, Error::Cancelled),
            (State::Offered, Some(peer)) => {
                if let Ok(peer) = self.peers.get(peer) {
                    peer.parts.rendezvous.withdraw(&mut self.tables.ops, op.0.index);
                }
                self.pump(peer);
            }
            _ => {}
        }
    }

    /// Completes an operation now, with `reason` unless it has a result already, and whatever the
    /// peer does. A transfer that has begun ends on both sides.
    pub fn abort(&mut self, op: OpId, reason: Error) {
        let (tables, index) = (&mut self.tables, op.0.index);
        let Some(found) = tables.ops.table.find(op.0).filter(|op| op.is_open()) else { return };
        if let State::Posted { .. } = found.state {
            tables.posted.remove(&mut tables.ops, index);
            return tables.ops.finish(index, Err(reason));
        }
        let Some(Ok(Peer { id, link: Some(link), parts, .. })) =
            found.peer().map(|p| self.peers.get(p))
        else {
            return;
        };
        let peer = *id;
        match found.state {
            State::Queued(_) => parts.outbox.abort(&mut tables.ops, index, reason),
            State::Filling => {
                if let Some(stored) = parts.inbox.abort_receive(link, tables, reason) {
                    self.match_stored(stored);
                }
            }
            _ => parts.rendezvous.abort(link, &mut tables.ops, index, reason),
        }
        self.pump(peer);
    }

    /// Cancels every receive that has not matched.
    pub fn cancel_receives(&mut self) {
        for index in self.tables.ops.table.indices() {
            if self
                .tables
                .ops
                .table
                .get(index)
                .is_some_and(|op| matches!(op.state, State::Posted { .. }))
            {
                self.cancel(OpId(self.tables.ops.table.key(index)));
            }
        }
    }

    /// Sends what a call has just given a peer to send.
    fn pump(&mut self, peer: PeerId) {
        if let Ok(Peer { link: Some(link), end: None, parts, .. }) = self.peers.get(peer) {
            parts.pump(link, &mut self.tables);
        }
    }

    /// Whether every accepted send has completed, and no peer is owed a frame.
    pub fn is_flushed(&self) -> bool {
        let ops = &self.tables.ops.table;
        let sending = |state: &State| {
            matches!(state, State::Queued(_) | State::Offered | State::Sending(_) | State::Owing(_))
        };
        !ops.indices().any(|index| ops.get(index).is_some_and(|op| sending(&op.state)))
    }

    /// Whether the endpoint holds no peer, operation, message or credit, as when it was made.
    pub fn is_empty(&self) -> bool {
        let Tables { ops, posted, store, reserve, .. } = &self.tables;
        let tables = ops.table.len() == 0 && store.is_unused() && self.peers.is_empty();
        tables && posted.is_empty() && reserve.is_untouched()
    }
}

impl<P: Port + CopyEngine> Drop for Endpoint<'_, P> {
    /// Stops every copy and revokes every offer, so that the operations' buffers are free.
    fn drop(&mut self) {
        while let Some(index) = self.peers.live.first() {
            self.peers.end(&mut self.tables, index, End::Disconnected);
        }
    }
}
