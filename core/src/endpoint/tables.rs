//! What all of an endpoint's peers share, and the storage for it.

use core::mem::MaybeUninit;

use super::active::Handlers;
use super::credit::Reserve;
use super::message::Envelope;
use super::ops::{Op, Ops, State};
use super::peer::Peer;
use super::posted::{Bucket, Posted};
use super::rma::{Keys, Target};
use super::slab::{Entry, Slab};
use super::store::{CELL, Cell, Store};
use crate::layout::{MAX_CREDIT, MESSAGE_COST};
use crate::link::Port;

/// Storage for one peer.
pub type PeerEntry<P> = MaybeUninit<Entry<Peer<P>>>;
/// Storage for one outstanding operation.
pub type OpEntry = MaybeUninit<Entry<Op>>;
/// Storage for unexpected messages. See [`Config::store_entries`].
pub type StoreEntry = MaybeUninit<Entry<Cell>>;

/// All the memory that an endpoint uses. Apart from the buckets, none is touched until needed.
pub struct Storage<'s, P: Port> {
    /// Its length limits the number of peers.
    pub peers: &'s mut [PeerEntry<P>],
    /// Its length limits the number of outstanding operations.
    pub ops: &'s mut [OpEntry],
    /// Each peer's share comes out of it, and the rest is the common reserve.
    pub store: &'s mut [StoreEntry],
    /// Hash tables for matching. Any number will do: with none, and on bare metal, each match is a
    /// linear search.
    pub buckets: &'s mut [Bucket],
}

/// An endpoint's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Config {
    /// The size up to which a send completes without being matched.
    pub eager_limit: usize,
    /// The credit that each peer is sure of. A stored message ties up its length and
    /// [`MESSAGE_COST`], which is also the least share.
    pub share: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// An eager limit of 256 bytes, and a share of 1 KiB.
    pub const fn new() -> Self {
        Self { eager_limit: 256, share: 1024 }
    }

    /// Sets the field of this name.
    pub const fn eager_limit(self, eager_limit: usize) -> Self {
        Self { eager_limit, ..self }
    }

    /// Sets the field of this name.
    pub const fn share(self, share: u32) -> Self {
        Self { share, ..self }
    }

    /// How many entries the store needs for these peers and a common reserve of this much credit.
    pub const fn store_entries(&self, peers: usize, reserve: usize) -> usize {
        (self.share as usize).saturating_mul(peers).saturating_add(reserve).div_ceil(CELL)
    }
}

/// The store cannot give each peer its share, or the share is below [`MESSAGE_COST`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct StoreTooSmall {
    /// The credit that each peer must be sure of.
    pub needed: u32,
    /// The credit that there is for each.
    pub available: u32,
}

impl core::fmt::Display for StoreTooSmall {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let Self { needed, available } = self;
        write!(f, "each peer needs {needed} bytes of the store, but there are {available}")
    }
}

impl core::error::Error for StoreTooSmall {}

pub(super) struct Tables<'s> {
    pub ops: Ops<'s>,
    pub posted: Posted<'s>,
    pub store: Store<'s>,
    pub reserve: Reserve,
    pub eager_limit: usize,
    /// Whether any peer may have [`has_room`](super::peer::Parts::has_room) set.
    pub any_room: bool,
    /// Counts the times that it was set.
    pub rooms: u32,
    pub handlers: Handlers<'s>,
    pub keys: Keys<'s>,
    pub targets: Slab<'s, Target>,
    /// No other endpoint of this process has had this number.
    #[cfg(not(target_os = "none"))]
    number: usize,
    /// Makes the receive for one message of a buffer for many, if that is what a receive is.
    pub carve: fn(&mut Tables, u32, &Envelope) -> Option<u32>,
}

impl<'s> Tables<'s> {
    #[inline]
    pub fn new(
        (ops, store, buckets): (&'s mut [OpEntry], &'s mut [StoreEntry], &'s mut [Bucket]),
        peers: usize,
        Config { eager_limit, share }: Config,
    ) -> Result<Self, StoreTooSmall> {
        let total = store.len().saturating_mul(CELL).min(MAX_CREDIT as usize);
        let available = (total / peers.max(1)) as u32;
        let needed = share.max(MESSAGE_COST);
        if needed > available.min(share) {
            return Err(StoreTooSmall { needed, available: available.min(share) });
        }
        let (for_posted, for_stored) = buckets.split_at_mut(buckets.len() / 2);
        Ok(Self {
            ops: Ops::new(ops),
            posted: Posted::new(for_posted),
            store: Store::new(store, for_stored),
            reserve: Reserve::new(share, (total - share as usize * peers) as u32),
            eager_limit,
            any_room: false,
            rooms: 0,
            handlers: Handlers::none(),
            keys: Keys::none(),
            targets: Slab::new(&mut []),
            #[cfg(not(target_os = "none"))]
            number: {
                use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
                static MADE: AtomicUsize = AtomicUsize::new(0);
                MADE.fetch_add(1, Relaxed)
            },
            carve: |_, _, _| None,
        })
    }

    /// Tells this endpoint from others. Firmware may lack the atomic for a count, and so has only
    /// the address of a `peer` in its storage.
    pub fn identity<T>(&self, peer: &T) -> usize {
        #[cfg(not(target_os = "none"))]
        return (self.number, peer).0;
        #[cfg(target_os = "none")]
        core::ptr::from_ref(peer).addr()
    }

    /// Binds a receive to the message that it has matched. Returns the one that gets the bytes.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn pair(&mut self, receive: u32, envelope: Envelope) -> u32 {
        let receive = (self.carve)(self, receive, &envelope).unwrap_or(receive);
        self.posted.remove(&mut self.ops, receive);
        if let Some(op) = self.ops.table.get_mut(receive) {
            (op.envelope, op.state) = (Some(envelope), State::Filling);
        }
        receive
    }
}
