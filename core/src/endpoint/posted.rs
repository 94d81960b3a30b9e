//! Receives that wait for a message.
//!
//! Those for one exact tag are hashed, so their number does not slow a match. Those with an ignore
//! mask are searched in order. Of the two candidates, the one posted first wins.

use super::ops::{Op, Ops, State};
use super::slab::List;
use super::{Filter, PeerId};
use crate::transfer::eager::Label;

/// Firmware has few receives and messages, and searches them all in order.
pub(super) const HASHED: bool = cfg!(not(target_os = "none"));

/// Storage for one chain of the two hash tables: posted receives, and unexpected messages.
#[derive(Clone, Copy, Debug)]
pub struct Bucket(pub(super) List);

impl Bucket {
    /// A bucket for an endpoint to take over.
    pub const UNUSED: Self = Self(List::EMPTY);
}

/// Lists by tag. With no storage, all tags share one.
pub(super) struct Buckets<'s> {
    lists: &'s mut [Bucket],
    only: List,
}

impl<'s> Buckets<'s> {
    pub fn new(lists: &'s mut [Bucket]) -> Self {
        lists.fill(Bucket::UNUSED);
        Self { lists, only: List::EMPTY }
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn of(&mut self, tag: Option<u64>) -> &mut List {
        // Fibonacci hashing: the high bits depend on all of the tag, and scale to any table size.
        let hash = tag.unwrap_or(u64::MAX).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let index = (hash * self.lists.len() as u32 as u64) >> 32;
        self.lists.get_mut(index as usize).map_or(&mut self.only, |bucket| &mut bucket.0)
    }
}

pub(super) struct Posted<'s> {
    exact: Buckets<'s>,
    masked: List,
    count: u32,
}

impl<'s> Posted<'s> {
    pub fn new(buckets: &'s mut [Bucket]) -> Self {
        Self { exact: Buckets::new(buckets), masked: List::EMPTY, count: 0 }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    fn list(&mut self, filter: &Filter) -> &mut List {
        if HASHED && filter.is_exact() { self.exact.of(filter.tag) } else { &mut self.masked }
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn add(&mut self, ops: &mut Ops, index: u32, filter: Filter) {
        ops.set_state(index, State::Posted(filter));
        ops.table.push(self.list(&filter), index);
        self.count += 1;
    }

    /// The receive that a message goes to.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn find(&mut self, ops: &Ops, peer: PeerId, label: Label) -> Option<u32> {
        if self.is_empty() {
            return None;
        }
        let first = |list| {
            ops.table.iter::<0>(list).find_map(|(index, op)| match op.state {
                State::Posted(filter) if filter.matches(peer, label) => Some((op.serial, index)),
                _ => None,
            })
        };
        let exact = if HASHED { first(*self.exact.of(label.tag())) } else { None };
        let found = match (exact, first(self.masked)) {
            (Some(exact), Some(masked)) => Some(exact.min(masked)),
            (exact, masked) => exact.or(masked),
        };
        found.map(|(_, index)| index)
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn remove(&mut self, ops: &mut Ops, index: u32) {
        if let Some(&Op { state: State::Posted(filter), .. }) = ops.table.get(index) {
            ops.table.unlink(self.list(&filter), index);
            ops.set_state(index, State::Idle);
            self.count -= 1;
        }
    }
}
