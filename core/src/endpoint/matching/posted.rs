//! Receives that wait for a message.
//!
//! Each waits with the peer that it names, or with those that name none. There it is in one of three
//! queues, so a message looks at no receive for another peer or for another exact tag:
//!
//! | Queue | Holds | Is searched |
//! |---|---|---|
//! | front | those for one exact tag, the first to have come | by one comparison |
//! | hashed | those for other exact tags | through the index |
//! | masked | those that ignore bits | in order |
//!
//! Of the candidates, the one posted first wins. Without a heap, all receives share one masked queue.

use crate::endpoint::error::Error;
use crate::endpoint::ids::{Key, PeerId};
use crate::endpoint::message::Filter;
use crate::endpoint::table::index::{Index, Name};
use crate::endpoint::table::ops::{Op, Ops, Role, Subject};
use crate::endpoint::table::slab::{List, Occupied, Slab};
use crate::link::Port;
use crate::transfer::Spans;
use crate::transfer::eager::Label;

const FRONT: u8 = 0;
const HASHED: u8 = 1;
const MASKED: u8 = 2;

/// The receives for one peer, or for any.
#[derive(Debug)]
pub struct Receives {
    queues: [List; 3],
    /// The tag of those in the front queue, and whether they have one.
    front: (u64, bool),
    /// How many there are, if the endpoint has a heap.
    count: u32,
}

impl Receives {
    pub const fn new() -> Self {
        Self { queues: [List::EMPTY, List::EMPTY, List::EMPTY], front: (0, false), count: 0 }
    }

    #[inline]
    fn queue(&mut self, queue: u8) -> &mut List {
        let [front, hashed, masked] = &mut self.queues;
        match queue {
            FRONT => front,
            HASHED => hashed,
            _ => masked,
        }
    }

    /// The oldest that takes a message. `source` is the peer that these receives name.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn find<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        source: Option<PeerId>,
        peer: PeerId,
        label: Label,
    ) -> Option<u32> {
        let [front, hashed, masked] = &self.queues;
        let mut found =
            front.first().filter(|_| self.front == (label.tag_or_zero(), label.tag().is_some()));
        if !hashed.is_empty() {
            found = older(ops, found, ops.named(Name::tag(source, label.tag())));
        }
        if !masked.is_empty() {
            found = older(ops, found, search(ops, *masked, peer, label.tag()));
        }
        found
    }
}

#[inline]
fn older<S, P: Port>(ops: &Ops<S, P>, one: Option<u32>, other: Option<u32>) -> Option<u32> {
    let serial = |index| ops.table.get(index).map(|op| op.serial);
    match (one, other) {
        (Some(one), Some(other)) => Some(if serial(one) < serial(other) { one } else { other }),
        _ => one.or(other),
    }
}

#[inline(never)]
fn search<S, P: Port>(ops: &Ops<S, P>, queue: List, peer: PeerId, tag: Option<u64>) -> Option<u32> {
    let label = tag.map_or(Label::NONE, |tag| Label::NONE.with_tag(tag));
    let takes =
        |op: &Op<S>| matches!(&op.subject, Subject::Wanted(it, _) if it.matches(peer, label));
    ops.table.iter(queue).find(|(_, op)| takes(op)).map(|(index, _)| index)
}

pub struct Posted {
    any: Receives,
}

impl Posted {
    pub const fn new() -> Self {
        Self { any: Receives::new() }
    }

    /// Accepts a receive. `named` belongs to the filter's peer, if it names one.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn add<S: Default, P: Port>(
        &mut self,
        ops: &mut Ops<S, P>,
        named: Option<&mut Receives>,
        (role, filter, buffer): (Role, Filter, Spans),
    ) -> Result<Key, Error> {
        let receives = named.filter(|_| P::PROFILE.scales()).unwrap_or(&mut self.any);
        let queue = match filter.exact_tag().filter(|_| P::PROFILE.scales()) {
            Some(tag)
                if receives.queue(FRONT).is_empty()
                    || receives.front == (tag.unwrap_or(0), tag.is_some()) =>
            {
                receives.front = (tag.unwrap_or(0), tag.is_some());
                FRONT
            }
            Some(_) => HASHED,
            None => MASKED,
        };
        let mut op = ops.open(role, buffer, Subject::Wanted(filter, queue))?;
        op.push(receives.queue(queue));
        let key = op.key();
        if queue == HASHED {
            ops.expose(key.index(), Name::tag(filter.source(), filter.exact_tag().flatten()));
        }
        receives.count += u32::from(P::PROFILE.scales());
        Ok(key)
    }

    /// The receive that a message goes to. `named` belongs to its sender.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn find<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Receives,
        peer: PeerId,
        label: Label,
    ) -> Option<u32> {
        if !P::PROFILE.scales() {
            return search(ops, self.any.queues[MASKED as usize], peer, label.tag());
        }
        let found = named.find(ops, Some(peer), peer, label);
        if self.any.count == 0 {
            found
        } else {
            older(ops, found, self.any.find(ops, None, peer, label))
        }
    }

    /// Whether there is such a receive, in little code.
    #[inline]
    pub fn takes<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Receives,
        peer: PeerId,
        label: Label,
    ) -> bool {
        (!P::PROFILE.scales() || (self.any.count | named.count) != 0)
            && self.find_tag(ops, named, peer, label.tag()).is_some()
    }

    #[inline(never)]
    pub fn find_tag<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Receives,
        peer: PeerId,
        tag: Option<u64>,
    ) -> Option<u32> {
        self.find(ops, named, peer, tag.map_or(Label::NONE, |tag| Label::NONE.with_tag(tag)))
    }

    /// Takes a receive out of its queue, if it is posted. `named` belongs to any peer that it names.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn remove<'o, 's, S: Default, P: Port>(
        &mut self,
        (table, names): (&'o mut Slab<'s, Op<S>, P>, &mut Index<P>),
        named: Option<&mut Receives>,
        index: u32,
    ) -> Option<Occupied<'o, 's, Op<S>, P>> {
        let Subject::Wanted(filter, queue) = table.get(index)?.subject else {
            return table.entry(index);
        };
        if P::PROFILE.scales() && queue == HASHED {
            names.remove(table, index);
        }
        let receives = named.filter(|_| P::PROFILE.scales() && filter.source().is_some());
        let (receives, mut op) = (receives.unwrap_or(&mut self.any), table.entry(index)?);
        receives.count -= u32::from(P::PROFILE.scales());
        op.unlink(receives.queue(if P::PROFILE.scales() { queue } else { MASKED }));
        Some(op)
    }

    /// One of the receives that name this peer, whose they are.
    pub fn one_for<S, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Receives,
        peer: PeerId,
    ) -> Option<u32> {
        if P::PROFILE.scales() {
            return named.queues.iter().find_map(List::first);
        }
        let mut all = ops.table.iter(self.any.queues[MASKED as usize]);
        all.find(|(_, op)| op.peer() == Some(peer)).map(|(index, _)| index)
    }
}
