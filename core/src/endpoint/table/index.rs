//! A hash index of a table's entries, which keeps those of one name in the order that they came.
//!
//! Only the oldest of each name is in its bucket's chain, so a long queue under one name costs the
//! others nothing. It grows by linear hashing, one bucket at a time, and so never pauses to rehash.

use core::num::NonZeroU32;

use super::entries::NIL;
use super::heap::Vector;
use crate::endpoint::ids::PeerId;
use crate::link::Port;

const FIRST_BUCKETS: usize = 64;
/// The `chain` of an entry that is not the oldest of its name.
const QUEUED: u32 = NIL - 1;

/// What entries are found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Name {
    value: u64,
    scope: NonZeroU32,
}

impl Name {
    #[inline]
    fn new(peer: Option<PeerId>, kind: u32, value: u64) -> Self {
        Self {
            value,
            scope: NonZeroU32::MIN | peer.map_or(NIL, |it| it.0.index()) << 3 | kind << 1,
        }
    }

    /// For the messages with this tag, or without any, from one peer or from all.
    #[inline]
    pub fn tag(peer: Option<PeerId>, tag: Option<u64>) -> Self {
        Self::new(peer, tag.is_some().into(), tag.unwrap_or(0))
    }

    /// For the offer that a peer calls so.
    pub fn offer(peer: PeerId, send: u64) -> Self {
        Self::new(Some(peer), 2, send)
    }
}

/// An entry's place in an index. Those of one name form a ring.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    name: Name,
    chain: u32,
    previous: u32,
    next: u32,
}

/// A table whose entries have room for a node.
pub trait Nodes {
    fn node(&self, id: u32) -> Option<&Node>;
    fn place(&mut self, id: u32) -> Option<&mut Option<Node>>;

    fn node_mut(&mut self, id: u32) -> Option<&mut Node> {
        self.place(id)?.as_mut()
    }
}

pub struct Index<P: Port> {
    buckets: Vector<u32, P>,
    /// One less than the power of two that the buckets are growing towards.
    mask: u32,
    names: u32,
    seed: u64,
}

impl<P: Port> Index<P> {
    /// One that holds nothing until it is opened.
    pub const fn new() -> Self {
        Self { buckets: Vector::new(), mask: FIRST_BUCKETS as u32 - 1, names: 0, seed: 0 }
    }

    /// Gets the first buckets. A peer that knows the seed can make names collide.
    pub fn open(&mut self, seed: u64) -> Option<()> {
        self.seed = seed;
        (0..FIRST_BUCKETS).try_for_each(|_| self.buckets.push(NIL))
    }

    /// Gets memory for this many names, and touches it.
    pub fn prepare(&mut self, names: usize) -> Option<()> {
        let used = self.buckets.len();
        self.buckets.reserve(names * 2)?;
        (used..names * 2).try_for_each(|_| self.buckets.push(NIL))?;
        self.buckets.truncate(used);
        Some(())
    }

    /// Returns the memory of an index that is empty.
    pub fn trim(&mut self) {
        if self.names == 0 {
            self.mask = FIRST_BUCKETS as u32 - 1;
            self.buckets.truncate(FIRST_BUCKETS);
            self.buckets.shrink_to_fit();
        }
    }

    #[inline]
    fn bucket(&self, Name { value, scope }: Name) -> usize {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let key = (value ^ self.seed).wrapping_add(u64::from(scope.get()).wrapping_mul(ODD));
        let product = u128::from(key) * u128::from(ODD);
        let bucket = ((product >> 64) as u32 ^ (product >> 32) as u32) & self.mask;
        (if (bucket as usize) < self.buckets.len() { bucket } else { bucket & self.mask >> 1 })
            as usize
    }

    /// The oldest entry with this name.
    #[inline]
    pub fn first(&self, nodes: &impl Nodes, name: Name) -> Option<u32> {
        Self::search(nodes, *self.buckets.get(self.bucket(name))?, name)
    }

    #[inline]
    fn search(nodes: &impl Nodes, mut id: u32, name: Name) -> Option<u32> {
        loop {
            let node = nodes.node(id)?;
            if node.name == name {
                return Some(id);
            }
            id = node.chain;
        }
    }

    /// The next younger entry with the same name.
    pub fn next(&self, nodes: &impl Nodes, id: u32) -> Option<u32> {
        let next = nodes.node(id)?.next;
        (nodes.node(next)?.chain == QUEUED).then_some(next)
    }

    /// Adds an entry that is not in the index.
    pub fn insert(&mut self, nodes: &mut impl Nodes, id: u32, name: Name) -> Option<()> {
        let bucket = self.bucket(name);
        let head = self.buckets.get_mut(bucket)?;
        if let Some(next) = Self::search(nodes, *head, name) {
            let previous = core::mem::replace(&mut nodes.node_mut(next)?.previous, id);
            nodes.node_mut(previous)?.next = id;
            *nodes.place(id)? = Some(Node { name, chain: QUEUED, previous, next });
            return Some(());
        }
        *nodes.place(id)? = Some(Node { name, chain: *head, previous: id, next: id });
        (*head, self.names) = (id, self.names + 1);
        if self.names as usize * 2 > self.buckets.len() {
            (0..2).try_for_each(|_| self.split(nodes));
        }
        Some(())
    }

    /// Shares the oldest bucket's chain with a new one. Without memory, chains only get longer.
    #[cold]
    fn split(&mut self, nodes: &mut impl Nodes) -> Option<()> {
        let new = self.buckets.len() as u32;
        self.buckets.push(NIL)?;
        self.mask |= new;
        let old = self.buckets.get_mut((new & self.mask >> 1) as usize)?;
        let mut id = core::mem::replace(old, NIL);
        while let Some(node) = nodes.node_mut(id) {
            let bucket = self.bucket(node.name);
            let head = self.buckets.get_mut(bucket)?;
            id = core::mem::replace(&mut node.chain, core::mem::replace(head, id));
        }
        Some(())
    }

    /// Takes an entry out, if it is in the index.
    pub fn remove(&mut self, nodes: &mut impl Nodes, id: u32) -> Option<()> {
        let Node { name, mut chain, previous, next } = nodes.place(id)?.take()?;
        if next == id {
            self.names -= 1;
        } else {
            nodes.node_mut(previous)?.next = next;
            let heir = nodes.node_mut(next)?;
            heir.previous = previous;
            if chain == QUEUED {
                return Some(());
            }
            heir.chain = core::mem::replace(&mut chain, next);
        }
        let bucket = self.bucket(name);
        let mut link = self.buckets.get_mut(bucket)?;
        while *link != id {
            let before = *link;
            link = &mut nodes.node_mut(before)?.chain;
        }
        *link = chain;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::endpoint::testing::{Host, visits};

    impl Nodes for Vec<Option<Node>> {
        fn node(&self, id: u32) -> Option<&Node> {
            Host::count_visit();
            self.get(id as usize)?.as_ref()
        }

        fn place(&mut self, id: u32) -> Option<&mut Option<Node>> {
            self.get_mut(id as usize)
        }
    }

    #[test]
    fn a_look_stays_short_beside_many_names_and_beside_one_long_queue() {
        for step in [0, 1, 1 << 32, 1 << 47] {
            let (mut index, mut nodes) = (Index::<Host>::new(), std::vec![None; 100_000]);
            index.open(step ^ 5).unwrap();
            let name = |id: u32| Name::tag(None, Some(u64::from(id) * step));
            (0..100_000).for_each(|id| index.insert(&mut nodes, id, name(id)).unwrap());
            index.trim();
            for id in 0..100_000 {
                let (found, count) = visits(|| index.first(&nodes, name(id)));
                assert!(found == Some(id) && count < 16, "{count} visits with the step {step}");
                index.remove(&mut nodes, id).unwrap();
            }
            index.trim();
            assert_eq!(*index.buckets, [NIL; FIRST_BUCKETS]);
        }
    }
}
