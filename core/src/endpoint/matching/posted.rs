//! Receives that wait for a message.
//!
//! Each waits with the peer that it names, or with those that name none. There it is in one of three
//! queues, so a message looks at no receive for another peer or for another exact tag:
//!
//! | Queue | Holds | Is searched |
//! |---|---|---|
//! | front | all those for one exact tag, usually the latest | by one comparison |
//! | hashed | those for other exact tags | through the index |
//! | masked | those that ignore bits | in order |
//!
//! Of the candidates, the one posted first wins. Without a heap, all receives share one masked queue.

use crate::endpoint::ids::{EntryId, PeerId};
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::index::Name;
use crate::endpoint::table::op::{Op, Queue, Role, Subject};
use crate::endpoint::table::ops::Ops;
use crate::endpoint::table::slab::{List, NIL, Occupied};
use crate::layout::FLAG_TAGGED;
use crate::link::{Port, out_of_line};
use crate::transfer::Spans;
use crate::transfer::eager::Label;

/// A label's tag or the lack of one, in the form that compares fastest.
#[inline]
fn key(label: Label) -> (u64, u32) {
    (label.tag_or_zero(), label.flags() & u32::from(FLAG_TAGGED))
}

#[inline]
fn label_of(tag: Option<u64>) -> Label {
    tag.map_or(Label::NONE, |tag| Label::NONE.with_tag(tag))
}

/// The receives for one peer, or for any.
#[derive(Debug)]
pub struct Receives {
    queues: [List; 3],
    /// What [`key`] gives for the tag of those in the front queue.
    front: (u64, u32),
    /// How many there are, if the endpoint has a heap.
    count: u32,
}

impl Receives {
    pub const fn new() -> Self {
        Self { queues: [List::EMPTY, List::EMPTY, List::EMPTY], front: (0, 0), count: 0 }
    }

    #[inline]
    #[allow(clippy::indexing_slicing)] // There is one for each.
    fn queue(&mut self, queue: Queue) -> &mut List {
        &mut self.queues[queue as usize]
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// One of them.
    pub fn first(&self) -> Option<u32> {
        self.queues.iter().find_map(List::first)
    }

    #[inline]
    fn masked(&self) -> List {
        let [.., masked] = self.queues;
        masked
    }

    #[inline]
    fn is_front(&self, label: Label) -> bool {
        self.front == key(label)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn add<S: Default, P: Port>(
        &mut self,
        ops: &mut Ops<S, P>,
        queue: Queue,
        (role, filter, buffer): (Role, Filter, Spans),
    ) -> Option<EntryId> {
        let mut op = ops.open(role, buffer, Subject::Wanted(filter, queue)).ok()?;
        op.push(self.queue(queue));
        self.count += u32::from(P::PROFILE.scales());
        Some(op.key())
    }

    /// The oldest that takes a message. `source` is the peer that these receives name.
    #[inline]
    fn find<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        source: Option<PeerId>,
        peer: PeerId,
        label: Label,
    ) -> Option<u32> {
        let [front, hashed, masked] = &self.queues;
        let exact = move || match self.is_front(label) {
            true => front.first(),
            false if hashed.is_empty() => None,
            false => ops.named(Name::tag(source, label.tag())),
        };
        match masked.is_empty() {
            true => exact(),
            false => {
                out_of_line(move || older(ops, exact(), search(ops, *masked, peer, label.tag())))
            }
        }
    }

    /// Gives the front queue to another tag, unless either has receives that would have to move too.
    #[inline(never)]
    fn turn_to<S: Default, P: Port>(
        &mut self,
        ops: &mut Ops<S, P>,
        source: Option<PeerId>,
        tag: Option<u64>,
    ) -> Option<()> {
        let [front, hashed, _] = &mut self.queues;
        (front.first() == front.last()).then_some(())?;
        (hashed.is_empty() || ops.named(Name::tag(source, tag)).is_none()).then_some(())?;
        if let Some(mut op) = front.first().and_then(|index| ops.table.entry(index))
            && let Subject::Wanted(filter, _) = op.subject
        {
            op.unlink(front);
            op.push(hashed);
            op.subject = Subject::Wanted(filter, Queue::Hashed);
            let index = op.index();
            ops.expose(index, Name::tag(source, filter.exact_tag().flatten()));
        }
        self.front = key(label_of(tag));
        Some(())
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
    let label = label_of(tag);
    let takes =
        |op: &Op<S>| matches!(&op.subject, Subject::Wanted(it, _) if it.matches(peer, label));
    ops.table.iter(queue).find(|(_, op)| takes(op)).map(|(index, _)| index)
}

/// The receives that name one peer.
pub type Named = Scaled<Receives>;

/// A queue whose first receive takes the message at hand.
pub struct Deciding<'a>(&'a mut Receives, Queue);

impl Deciding<'_> {
    /// That receive, or an index that no operation has.
    #[inline]
    pub fn first(&mut self) -> u32 {
        self.0.queue(self.1).first().unwrap_or(NIL)
    }

    /// Binds that receive to the message.
    #[inline]
    pub fn bind<S, P: Port>(self, op: &mut Occupied<Op<S>, P>, envelope: &Envelope) {
        self.0.count -= 1;
        op.unlink(self.0.queue(self.1));
        op.subject = Subject::Message(*envelope);
    }
}

pub struct Posted {
    pub any: Receives,
}

impl Posted {
    pub const fn new() -> Self {
        Self { any: Receives::new() }
    }

    /// Accepts a receive, if the table has room. `named` belongs to the filter's peer, if it names one.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn add<S: Default, P: Port>(
        &mut self,
        ops: &mut Ops<S, P>,
        named: Option<&mut Named>,
        (role, filter, buffer): (Role, Filter, Spans),
    ) -> Option<EntryId> {
        let receives = named.and_then(Named::of_mut::<P>).unwrap_or(&mut self.any);
        let queue = match filter.exact_tag().filter(|_| P::PROFILE.scales()) {
            Some(tag) if receives.is_front(label_of(tag)) => Queue::Front,
            Some(tag) if receives.turn_to(ops, filter.source(), tag).is_some() => Queue::Front,
            Some(tag) => {
                let hashed = move || {
                    let posted = receives.add(ops, Queue::Hashed, (role, filter, buffer))?;
                    ops.expose(posted.index(), Name::tag(filter.source(), tag));
                    Some(posted.to_bits())
                };
                // A number comes back in a register, where a key would go through memory.
                return out_of_line(hashed).map(EntryId::from_bits);
            }
            None => Queue::Masked,
        };
        receives.add(ops, queue, (role, filter, buffer))
    }

    /// [`add`](Self::add), without a heap.
    #[inline]
    pub fn add_masked<S: Default, P: Port>(
        &mut self,
        ops: &mut Ops<S, P>,
        role: Role,
        filter: &Filter,
        buffer: Spans,
    ) -> Option<EntryId> {
        let mut op = ops.open(role, buffer, Subject::Wanted(*filter, Queue::Masked)).ok()?;
        op.push(self.any.queue(Queue::Masked));
        Some(op.key())
    }

    /// The receive that a message goes to. `named` belongs to its sender.
    #[inline]
    pub fn find<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Named,
        envelope: &Envelope,
    ) -> Option<u32> {
        match P::PROFILE.scales() {
            true => self.look_up(ops, named, envelope.peer, envelope.label.tag()),
            false => self.scan(ops, envelope),
        }
    }

    #[inline(never)]
    fn scan<S, P: Port>(&self, ops: &Ops<S, P>, envelope: &Envelope) -> Option<u32> {
        let queue = self.any.masked();
        let mut index = queue.first()?;
        while !matches!(&ops.table.get(index)?.subject, Subject::Wanted(it, _) if it.accepts(envelope))
        {
            index = ops.table.next(&queue, index)?;
        }
        Some(index)
    }

    #[inline(never)]
    fn look_up<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Named,
        peer: PeerId,
        tag: Option<u64>,
    ) -> Option<u32> {
        let (named, label) = (named.of::<P>()?, label_of(tag));
        match (self.any.count, named.count) {
            (0, _) => named.find(ops, Some(peer), peer, label),
            (_, 0) => self.any.find(ops, None, peer, label),
            _ => out_of_line(move || {
                older(
                    ops,
                    named.find(ops, Some(peer), peer, label),
                    self.any.find(ops, None, peer, label),
                )
            }),
        }
    }

    /// The queue whose first receive gets a message, if that is clear without a search.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn deciding<'a, S, P: Port>(
        &'a mut self,
        ops: &Ops<S, P>,
        named: &'a mut Named,
        label: Label,
    ) -> Option<Deciding<'a>> {
        let named = named.of_mut::<P>()?;
        let receives = match (self.any.count, named.count) {
            (0, _) => named,
            (_, 0) => &mut self.any,
            _ => return None,
        };
        let [front, hashed, masked] = &receives.queues;
        let Some(oldest) = masked.first() else {
            return receives.is_front(label).then_some(Deciding(receives, Queue::Front));
        };
        // MPI ignores a bit of its own in every receive, and so has only such.
        (front.is_empty() && hashed.is_empty()).then_some(())?;
        matches!(&ops.table.get(oldest)?.subject, Subject::Wanted(it, _) if it.takes_label(label))
            .then_some(Deciding(receives, Queue::Masked))
    }

    /// Whether any receive takes a message.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn takes<S: Default, P: Port>(
        &self,
        ops: &Ops<S, P>,
        named: &Named,
        peer: PeerId,
        label: Label,
    ) -> bool {
        named.of::<P>().is_none_or(|it| it.count | self.any.count != 0) && {
            core::hint::cold_path();
            self.find(ops, named, &Envelope { peer, label, len: 0 }).is_some()
        }
    }

    /// Takes a receive out of its queue, if it is posted. `named` belongs to any peer that it names.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn remove<S, P: Port>(&mut self, op: &mut Occupied<Op<S>, P>, named: Option<&mut Named>) {
        let Subject::Wanted(filter, queue) = op.subject else { return };
        let receives = named.and_then(Named::of_mut::<P>).filter(|_| filter.source().is_some());
        let receives = receives.unwrap_or(&mut self.any);
        receives.count -= u32::from(P::PROFILE.scales());
        op.unlink(receives.queue(if P::PROFILE.scales() { queue } else { Queue::Masked }));
    }
}
