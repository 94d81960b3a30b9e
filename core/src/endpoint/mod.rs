//! Many links: matching, queued sends and completions.
//!
//! These are the values that the endpoints of `transom-linux` and `transom-bare` take and give.

mod active;
mod bits;
mod credit;
mod crowd;
mod entries;
mod error;
mod flush;
mod inbox;
mod message;
mod multi;
mod ops;
mod outbox;
mod peer;
mod peers;
mod posted;
mod probe;
mod receive;
mod rendezvous;
mod rma;
mod send;
mod services;
mod shortcut;
mod slab;
mod status;
mod store;
mod tables;
mod window;
mod zero_copy;

pub use active::{Active, Handler, UnknownId};
pub use error::{End, Error};
pub use message::{Completion, Filter, Message, OpId, Options, PeerId, To};
#[doc(hidden)]
pub use peers::Ended;
#[doc(hidden)]
pub use posted::Bucket;
pub use probe::Claim;
#[doc(hidden)]
pub use receive::Arrival;
#[doc(hidden)]
pub use rma::AliasEntry;
pub use rma::{Accesses, At, Atomic, Key, KeyEntry, Rights, TargetEntry, Written};
#[doc(hidden)]
pub use status::{Credit, Stage};
pub use tables::{Config, StoreTooSmall};
#[doc(hidden)]
pub use tables::{OpEntry, PeerEntry, Storage, StoreEntry};
#[doc(hidden)]
pub use window::{Window, WindowEvent};
pub use zero_copy::{Loan, View};

use crate::link::{Link, Port, Recheck};
use crate::transfer::CopyEngine;
use ops::{Op, Role, State};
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
///
/// It only connects parts that own their state:
///
/// | Part | Holds |
/// |---|---|
/// | `ops` | accepted operations, and the queue of completions |
/// | `posted`, `store` | receives that wait for a message, and messages that wait for a receive |
/// | `credit` | each peer's part of the store |
/// | `outbox`, `inbox` | one peer's messages, on their way out and in |
/// | `rendezvous` | one peer's large messages, once they have been offered |
/// | `services` | one peer's `active` messages, and its `rma` as initiator and as target |
/// | `peer`, `peers` | which part gets a frame, and whose turn it is |
/// | `crowd` | the peers that have been idle, and are not polled |
///
/// Nothing moves by itself. Whoever owns the endpoint calls [`progress`](Endpoint::progress), and
/// [`arm`](Endpoint::arm) before it sleeps.
#[doc(hidden)]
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
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn link(&mut self, peer: PeerId) -> Result<&mut Link<P>, Error> {
        let peer = self.peers.get(peer)?;
        let gone = peer.gone();
        peer.link.as_mut().filter(|_| peer.end.is_none()).ok_or(gone)
    }

    /// The peers whose sessions go on, with their links.
    pub fn links(&self) -> impl Iterator<Item = (PeerId, &Link<P>)> {
        let live = self.peers.table.iter(self.peers.live).map(|(_, peer)| peer);
        live.chain(self.peers.resting()).filter_map(|peer| Some((peer.id, peer.link.as_ref()?)))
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
        if self.peers.any_rest() && self.peers.arm_resting(self.recheck.is_due(now)) {
            self.recheck.start(now);
        }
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
        let due = if Link::<P>::MAY_POLL { self.recheck.next(now) } else { None };
        if waiting || self.progress() {
            return Wait::No;
        }
        due.map_or(Wait::ForDoorbell, Wait::Until)
    }

    /// The oldest completion that has not been taken.
    #[cfg_attr(target_os = "none", inline)]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn next_completion(&mut self) -> Option<Completion> {
        self.tables.ops.take_oldest()
    }

    /// Takes one operation's last completion, if it has come.
    #[cfg_attr(target_os = "none", inline)]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn take_completion(&mut self, op: OpId) -> Result<Option<Completion>, Error> {
        if self.tables.ops.is_taken(op.0) {
            Err(Error::UnknownOperation)
        } else {
            Ok(self.tables.ops.take(op.0.index))
        }
    }

    /// The same, for its result alone.
    #[inline]
    pub fn take_result(&mut self, op: OpId) -> Option<Result<Message, Error>> {
        if self.tables.ops.is_taken(op.0) {
            return Some(Err(Error::UnknownOperation));
        }
        let result = *self.tables.ops.result(op.0.index)?;
        self.tables.ops.take(op.0.index);
        Some(result)
    }

    /// Hints that an operation is about to be waited for.
    #[inline(always)]
    pub fn expect(&self, op: OpId) {
        self.tables.ops.table.prefetch(op.0.index);
    }

    /// Whether [`take_completion`](Self::take_completion) would give anything but `Ok(None)`.
    #[inline(always)]
    pub fn is_done(&self, op: OpId) -> bool {
        self.tables.ops.is_done(op.0)
    }

    /// Whether an operation's completion has been taken, or was silent.
    pub fn is_over(&self, op: OpId) -> bool {
        self.tables.ops.is_taken(op.0)
    }

    /// Cancels an operation unless it has matched or begun to travel. Either way it completes once:
    /// with [`Error::Cancelled`] if this took effect. For an offered send, the receiver decides.
    pub fn cancel(&mut self, op: OpId) {
        let Some(found) = self.tables.ops.table.find(op.0) else { return };
        let peer = found.peer();
        if found.is_waiting_to_go() || matches!(found.state, State::Posted(_) | State::Flushing(_))
        {
            self.stop(op.0.index, Error::Cancelled);
        } else if let (State::Offered, Some(Ok(peer))) =
            (&found.state, peer.map(|id| self.peers.get(id)))
        {
            peer.parts.rendezvous.withdraw(&mut self.tables.ops, op.0.index);
        }
        peer.inspect(|&peer| self.pump(peer));
    }

    /// Cancels every receive that has not matched.
    pub fn cancel_receives(&mut self) {
        for index in self.tables.ops.table.indices() {
            if self
                .tables
                .ops
                .table
                .get(index)
                .is_some_and(|op| matches!(op.state, State::Posted(_)))
            {
                self.stop(index, Error::Cancelled);
            }
        }
    }

    /// Completes an operation now, with `reason` unless it has a result already, and whatever the
    /// peer does. A transfer that has begun ends on both sides.
    pub fn abort(&mut self, op: OpId, reason: Error) {
        let Some(parts) = self.tables.ops.table.find(op.0).map(|op| op.parts) else { return };
        self.stop(op.0.index, reason).inspect(|&peer| self.pump(peer));
        if parts != 0 {
            self.abort_parts(op, reason);
        }
    }

    /// Completes an open operation. Returns the peer that may now have something to send.
    fn stop(&mut self, index: u32, reason: Error) -> Option<PeerId> {
        let tables = &mut self.tables;
        let found = tables.ops.table.get(index).filter(|op| op.is_open())?;
        if let State::Posted(_) = found.state {
            tables.posted.remove(&mut tables.ops, index);
            tables.ops.finish(index, Err(reason));
            return None;
        }
        let peer = found.peer()?;
        let Peer { link: Some(link), parts, .. } = self.peers.get(peer).ok()? else { return None };
        parts.rendezvous.end_loan(link, &mut tables.ops, index);
        match tables.ops.table.get(index)?.state {
            State::Queued(_) => parts.outbox.abort(&mut tables.ops, index, reason),
            State::Filling => {
                let stored = parts.inbox.abort_receive(link, tables, reason);
                stored.inspect(|&stored| self.match_stored(stored));
            }
            State::Flushing(_) => {
                tables.ops.table.unlink(&mut parts.flushes, index);
                tables.ops.finish(index, Err(reason));
            }
            State::Requesting(_) | State::Awaiting(_) | State::Granted { .. }
                if services::has_rma::<P>() =>
            {
                parts.services.initiator.abort(link.port_mut(), &mut tables.ops, index, reason);
            }
            _ => parts.rendezvous.abort(link, &mut tables.ops, index, reason),
        }
        Some(peer)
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
        let sending = |op: &Op| {
            matches!(op.state, State::Owing(_))
                || (op.is_open() && matches!(op.role, Role::Send(_)))
        };
        !ops.indices().any(|index| ops.get(index).is_some_and(sending))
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
        self.peers.rouse_all();
        while let Some(index) = self.peers.live.first() {
            self.peers.end(&mut self.tables, index, End::Disconnected);
        }
    }
}
