//! The endpoint: its memory, its peers, and progress.

use core::mem::MaybeUninit;

use crate::endpoint::config::{Config, StoreTooSmall};
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::{OpId, PeerId};
use crate::endpoint::matching::credit::Reserve;
use crate::endpoint::matching::matcher::Matcher;
use crate::endpoint::matching::store::{CELL, Cell, Store};
use crate::endpoint::message::Filter;
use crate::endpoint::peer::all::{Ended, Peers};
use crate::endpoint::peer::one::{Attention, Peer};
use crate::endpoint::peer::parts::Shared;
use crate::endpoint::peer::polling::BURST;
use crate::endpoint::protocols::active::handlers::Handlers;
use crate::endpoint::protocols::rma::keys::Keys;
use crate::endpoint::protocols::state::{Op, Ops, Tables};
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::slab::{Entry, Slab};
use crate::layout::{Capabilities, MAX_CREDIT, MESSAGE_COST};
use crate::link::{Link, Port, Recheck};
use crate::served::SERVES;
use crate::transfer::{CopyEngine, Spans, eager};

/// Storage for one peer.
pub type PeerEntry<P> = MaybeUninit<Entry<Peer<P>>>;
/// Storage for one outstanding operation.
pub type OpEntry = MaybeUninit<Entry<Op>>;
/// Storage for unexpected messages. See [`Config::store_entries`].
pub type StoreEntry = MaybeUninit<Entry<Cell>>;

type Slabs<'s, P> = (Slab<'s, Peer<P>, P>, Slab<'s, Op, P>, Slab<'s, Cell, P>);

/// All the memory of an endpoint without a heap. None is touched until it is needed.
pub struct Storage<'s, P: Port> {
    /// Its length limits the number of peers.
    pub peers: &'s mut [PeerEntry<P>],
    /// Its length limits the number of outstanding operations.
    pub ops: &'s mut [OpEntry],
    /// Each peer's share comes out of it, and the rest is the common reserve.
    pub store: &'s mut [StoreEntry],
}

/// How far the tables of an endpoint with a heap grow.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most peers.
    pub peers: usize,
    /// The most outstanding operations.
    pub ops: usize,
    /// The most keys, and the most aliases.
    pub keys: usize,
    /// The credit that the peers have in common: at most half of [`MAX_CREDIT`].
    pub reserve: u32,
    /// The most of that which one peer gets.
    pub reserve_per_peer: u32,
}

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
/// Nothing moves by itself. Whoever owns the endpoint calls [`progress`](Endpoint::progress), and
/// [`arm`](Endpoint::arm) before it sleeps.
#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Endpoint<'s, P: Port + CopyEngine> {
    pub(super) shared: Shared<'s, P>,
    recheck: Recheck,
    pub(super) peers: Peers<'s, P>,
    /// No other endpoint of this process has had this number. Firmware may lack the atomic for it.
    pub(super) number: usize,
}

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// An endpoint without peers, for a port without a heap.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn new(
        Storage { peers, ops, store }: Storage<'s, P>,
        config: Config,
    ) -> Result<Self, StoreTooSmall> {
        debug_assert!(!P::PROFILE.scales(), "this port's tables lie on its heap");
        let (total, share) =
            (store.len().saturating_mul(CELL).min(MAX_CREDIT as usize), config.share);
        let (needed, available) =
            (share.max(MESSAGE_COST), share.min((total / peers.len().max(1)) as u32));
        if needed > available {
            return Err(StoreTooSmall { needed, available });
        }
        let size = (total - share as usize * peers.len()) as u32;
        let tables = (Slab::new(peers), Slab::new(ops), Slab::new(store));
        Ok(Self::with(tables, Reserve::new(share, size, size, 0), 0, config))
    }

    /// As `new` for a port with a heap, unless that has no memory. Peers must not learn the `seed`.
    pub fn on_heap(limits: Limits, config: Config, seed: u64) -> Option<Self> {
        let overdraft = eager::cost(config.eager_limit).min(limits.reserve as usize) as u32;
        let reserve =
            Reserve::new(config.share, limits.reserve, limits.reserve_per_peer, overdraft);
        let tables =
            (Slab::growing(limits.peers), Slab::growing(limits.ops), Slab::growing(usize::MAX));
        let mut new = Self::with(tables, reserve, limits.keys, config);
        let Tables { ops, matcher } = &mut new.shared.tables;
        ops.names.of_mut::<P>()?.open(seed)?;
        matcher.store.names.of_mut::<P>()?.open(seed).map(|()| new)
    }

    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn with(
        (peers, ops, cells): Slabs<'s, P>,
        reserve: Reserve,
        keys: usize,
        config: Config,
    ) -> Self {
        const {
            let serves = P::PROFILE.copies || !P::PROFILE.services.is_empty();
            assert!(SERVES || !serves, "the feature `messages-only` rules out services and copies");
        }
        let shared = Shared {
            tables: Tables {
                ops: Ops::new(ops),
                matcher: Matcher::new(Store::new(cells), reserve),
            },
            handlers: Handlers::none(),
            keys: Keys::new(keys),
            targets: Slab::growing(peers.limit()),
            eager_limit: config.eager_limit,
            frames: 0,
            flusher: |_, _, _| {},
        };
        #[cfg(target_os = "none")]
        let number = 0;
        #[cfg(not(target_os = "none"))]
        let number = {
            use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
            static MADE: AtomicUsize = AtomicUsize::new(1);
            MADE.fetch_add(1, Relaxed)
        };
        Self { peers: Peers::new(peers), shared, recheck: Recheck::default(), number }
    }

    /// Gets and touches the memory for tables at their limits, and for a full `reserve`.
    pub fn preallocate(&mut self, reserve: usize) -> Option<()> {
        let Shared { tables: Tables { ops, matcher }, keys, targets, .. } = &mut self.shared;
        let peers = self.peers.table.limit();
        matcher.store.prepare(matcher.cells_for(peers, reserve))?;
        ops.table.prepare(usize::MAX)?;
        ops.names.of_mut::<P>()?.prepare(ops.table.limit())?;
        keys.table.prepare(usize::MAX)?;
        targets.prepare(peers)?;
        self.peers.table.prepare(peers)?;
        self.peers.reserve(peers)
    }

    /// Whether [`trim`](Self::trim) has work.
    pub fn is_slack(&self) -> bool {
        self.shared.tables.ops.table.is_slack() || self.shared.tables.matcher.store.is_slack()
    }

    /// Takes a bounded step towards returning the memory that a burst has left in the tables.
    pub fn trim(&mut self) {
        let Tables { ops, matcher } = &mut self.shared.tables;
        ops.table.trim(0);
        matcher.store.trim(matcher.cells_for(0, matcher.reserve.lent));
        for names in [&mut ops.names, &mut matcher.store.names] {
            names.of_mut::<P>().into_iter().for_each(|names| names.trim());
        }
    }

    /// Whether [`add`](Self::add) would fail for lack of a place.
    pub fn is_full(&self) -> bool {
        self.peers.is_full()
    }

    /// Takes over an open link whose capabilities include `MATCHING`, and grants the first credit.
    pub fn add(&mut self, link: Link<P>) -> Result<PeerId, Error> {
        self.peers.add(link, &mut self.shared).ok_or(Error::TooManyPeers(self.peers.table.limit()))
    }

    /// The link of a peer whose session goes on. The next poll visits it.
    #[inline(always)]
    pub fn link(&mut self, peer: PeerId) -> Result<&mut Link<P>, Error> {
        self.peers.wake(peer.0.index());
        let peer = self.peers.get(peer)?;
        // It may be attached now, and then shows what it is.
        if !P::PROFILE.compact {
            peer.attention |= Attention::PLAIN;
        }
        Ok(peer.live()?.0)
    }

    /// As `link`, for its capabilities and its port alone, which costs no visit.
    #[inline]
    pub fn port(&mut self, peer: PeerId) -> Option<(Capabilities, &mut P)> {
        let (link, _) = self.peers.get(peer).ok()?.live().ok()?;
        Some((link.peer_capabilities(), link.port_mut()))
    }

    /// [`Link::cork`], if the peer's port `may` be corked.
    #[inline]
    pub fn cork(&mut self, peer: PeerId, may: impl FnOnce(&P) -> bool) -> bool {
        let link = self.peers.get(peer).and_then(Peer::live);
        link.is_ok_and(|(link, _)| may(link.port()) && link.cork())
    }

    /// See [`Link::uncork`].
    #[inline]
    #[must_use]
    pub fn uncork(&mut self, peer: PeerId) -> Option<&mut P> {
        self.peers.get(peer).and_then(Peer::live).ok()?.0.uncork()
    }

    /// The peers whose sessions go on, with their links.
    pub fn links(&self) -> impl Iterator<Item = (PeerId, &Link<P>)> {
        let live = self.peers.table.values().filter(|(_, peer)| peer.end.is_none());
        live.filter_map(|(_, peer)| Some((peer.id, peer.link.as_ref()?)))
    }

    /// Ends the session of a peer that will write no more, after taking all that it has sent.
    pub fn hang_up(&mut self, peer: PeerId, end: End) {
        if self.peers.get(peer).is_ok() {
            self.peers.hang_up(&mut self.shared, peer.0.index(), end);
        }
    }

    /// Ends a peer's session without another look at its region.
    pub fn end(&mut self, peer: PeerId, end: End) {
        if self.peers.get(peer).is_ok() {
            self.peers.end(&mut self.shared, peer.0.index(), end);
        }
    }

    /// Whether [`take_ended`](Self::take_ended) has anything.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.peers.has_ended()
    }

    /// Hands back the link of a peer whose session has ended. Its operations have failed by now,
    /// and its whole messages can still be received. Its place is free once they have been.
    pub fn take_ended(&mut self) -> Option<Ended<P>> {
        self.peers.take_ended(&mut self.shared)
    }

    /// A peer that refused a try call, and would now take it.
    #[inline]
    pub fn take_room(&mut self) -> Option<PeerId> {
        self.peers.take_room()
    }

    /// Does a bounded amount of work for each peer. Returns whether anything moved.
    pub fn progress(&mut self) -> bool {
        self.peers.poll(&mut self.shared, None, None)
    }

    /// As `progress`, for a caller that serves others who wait. It stops storing a peer's messages
    /// after `most` bytes of credit, so that their receiver can take the rest from the link.
    pub fn progress_storing(&mut self, most: u32) -> bool {
        self.peers.poll(&mut self.shared, None, Some(most))
    }

    /// As `progress`, for a caller that takes the completions after each call, and posts receives anew.
    /// It may leave peers for the next call. It needs a heap.
    #[inline]
    pub fn progress_to_result(&mut self) -> bool {
        self.peers.poll_to_result(&mut self.shared)
    }

    /// As `progress`, for a caller that waits for nothing. It stores only a few messages, since that
    /// would take all the time of a receiver with a backlog. It needs a heap.
    pub fn tend(&mut self) -> bool {
        self.peers.tend(&mut self.shared)
    }

    /// Takes one frame from the next peer in turn, for a caller that waits for one thing. Returns
    /// whether anything moved. It needs a heap, and does not stand in for [`progress`](Self::progress).
    #[inline]
    pub fn step(&mut self) -> bool {
        self.peers.serve_next::<1>(&mut self.shared)
    }

    /// As `step`, for a caller whom one frame has not satisfied. It handles a run of active messages.
    #[inline]
    pub fn step_on(&mut self) -> bool {
        self.peers.serve_next::<BURST>(&mut self.shared)
    }

    /// Looks about `looks` times for a peer that has a frame or work, and gives that the next turn.
    #[inline]
    pub fn await_frame(&mut self, looks: u32) -> bool {
        self.peers.await_frame(&mut self.shared, looks)
    }

    /// Asks every peer to ring for news, and then looks once more. Call it just before sleeping.
    pub fn arm(&mut self, now: u64) -> Wait {
        let (recheck, waiting) = self.peers.arm(Link::<P>::MAY_POLL && self.recheck.is_due(now));
        if recheck {
            self.recheck.start(now);
        }
        let due = if Link::<P>::MAY_POLL { self.recheck.next(now) } else { None };
        if waiting || self.progress() {
            return Wait::No;
        }
        due.map_or(Wait::ForDoorbell, Wait::Until)
    }

    /// Looks at every peer. If there are more than a `few`, it stops polling those that have been
    /// idle since the last call. Call it every few milliseconds. Returns whether
    /// [`progress`](Self::progress) may now have work.
    ///
    /// Approve a port with `may_idle` only if each ring of its doorbell is followed by this call, or
    /// by one that names its peer, such as [`link`](Self::link).
    pub fn sweep(&mut self, few: usize, may_idle: impl Fn(&P) -> bool) -> bool {
        self.peers.sweep(&mut self.shared, few, may_idle)
    }
}

impl<P: Port + CopyEngine> Drop for Endpoint<'_, P> {
    /// Stops every copy and revokes every offer, so that the operations' buffers are free.
    fn drop(&mut self) {
        for index in self.peers.table.indices() {
            self.peers.end(&mut self.shared, index, End::Disconnected);
        }
    }
}

/// What the calls of several files share.
impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Sends what a call has just given a peer to send.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn pump(&mut self, peer: PeerId) -> bool {
        self.peers.pump(&mut self.shared, peer.0.index())
    }

    /// The oldest stored message that `filter` takes.
    #[inline]
    pub(super) fn find_stored(&self, filter: &Filter) -> Option<u32> {
        self.shared.tables.matcher.stored(self.peers.source_of(filter)?, filter)
    }

    /// As `find_stored`, and it remembers what it has passed over. A call's first search is this.
    #[inline(always)]
    pub(super) fn seek_stored(&mut self, filter: &Filter) -> Option<u32> {
        if !P::PROFILE.scales() {
            return self.find_stored(filter);
        }
        self.shared.tables.matcher.look(self.peers.source_of(filter)?, filter)
    }

    /// Fails if a receive takes only the messages of a peer that will send no more, or a claimed
    /// one that is not in the store.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn check_source(&mut self, filter: &Filter) -> Result<(), Error> {
        let Some(peer) = filter.source() else { return Ok(()) };
        self.peers.get(peer)?.live()?;
        if filter.claim().is_some() { Err(Error::Aborted(peer)) } else { Ok(()) }
    }

    /// Gives a stored message to the posted receive that it matches, if there is one.
    pub(super) fn match_stored(&mut self, index: u32) -> Option<()> {
        let Tables { ops, matcher } = &self.shared.tables;
        let envelope = &matcher.store.get(index)?.envelope;
        let named = &self.peers.table.find(envelope.peer.0)?.parts.inbox.source.receives;
        self.claim_for(index, matcher.posted.find(ops, named, envelope)?)
    }

    /// Gives a stored message to a receive.
    pub(super) fn claim_for(&mut self, index: u32, receive: u32) -> Option<()> {
        let tables = &mut self.shared.tables;
        let id = tables.matcher.store.get(index)?.envelope.peer;
        let Peer { link, end, parts, .. } = self.peers.get(id).ok()?;
        parts.inbox.claim(link.as_mut(), (tables, &mut parts.rendezvous), index, receive);
        if let (Some(link), None) = (link, end) {
            // The sender can start while this side does something else.
            parts.reply(link, tables, id);
        }
        self.peers.attend(id.0.index());
        self.peers.settle(&mut self.shared, id.0.index());
        Some(())
    }

    /// Gives a stored message to a new operation.
    pub(super) fn receive_stored(
        &mut self,
        index: u32,
        role: Role,
        mut buffer: Spans,
    ) -> Result<OpId, Error> {
        let Tables { ops, matcher } = &mut self.shared.tables;
        let stored = matcher.store.get(index).ok_or(Error::WouldBlock)?;
        let envelope = stored.envelope;
        if P::PROFILE.scales()
            && stored.is_whole()
            && matches!(role, Role::Receive { .. })
            && buffer.first(envelope.len as usize).is_some()
        {
            let key = ops.add_received(role, envelope)?;
            self.take_stored(index, envelope.peer, &mut buffer);
            return Ok(OpId(key));
        }
        let key = ops.add(role, buffer, Subject::Message(envelope))?;
        self.claim_for(index, key.index());
        Ok(OpId(key))
    }

    /// Copies a whole message of this peer's out of the store, and frees its credit.
    #[inline]
    pub(super) fn take_stored(&mut self, index: u32, peer: PeerId, buffer: &mut Spans) {
        let matcher = &mut self.shared.tables.matcher;
        matcher.store.copy_to(index, buffer);
        if let Ok(it) = self.peers.get(peer) {
            matcher.discard(&mut it.parts.inbox.source, index);
            self.peers.settle(&mut self.shared, peer.0.index());
        }
    }
}
