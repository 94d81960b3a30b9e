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

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn list(&mut self, filter: &Filter) -> &mut List {
        if HASHED && filter.is_exact() { self.exact.of(filter.tag) } else { &mut self.masked }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn add(&mut self, ops: &mut Ops, index: u32, filter: Filter) {
        ops.set_state(index, State::Posted(filter));
        ops.table.push(self.list(&filter), index);
        self.count += 1;
    }

    /// The receive that a message goes to.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn find(&mut self, ops: &Ops, peer: PeerId, label: Label) -> Option<u32> {
        if self.is_empty() {
            return None;
        }
        let exact =
            if HASHED { Self::search(ops, *self.exact.of(label.tag()), peer, label) } else { None };
        let found = match (exact, Self::search(ops, self.masked, peer, label)) {
            (Some(exact), Some(masked)) if masked.0 < exact.0 => Some(masked),
            (exact, masked) => exact.or(masked),
        };
        found.map(|(_, index)| index)
    }

    /// The serial number and index of the first receive in a list that takes a message.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn search(ops: &Ops, list: List, peer: PeerId, label: Label) -> Option<(u64, u32)> {
        let mut index = list.first()?;
        ops.table.prefetch(index);
        loop {
            let op = ops.table.get(index)?;
            if matches!(&op.state, State::Posted(filter) if filter.matches(peer, label)) {
                return Some((op.serial, index));
            }
            index = ops.table.next(&list, index)?;
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn remove(&mut self, ops: &mut Ops, index: u32) {
        if let Some(Op { state, .. }) = ops.table.get_mut(index)
            && let State::Posted(filter) = state
        {
            let list = self.list(filter);
            *state = State::Idle;
            ops.table.unlink(list, index);
            self.count -= 1;
        }
    }
}
