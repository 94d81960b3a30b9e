//! The matcher against a plain model, and the work that one peer's state causes another.

use core::mem::MaybeUninit;
use std::vec::Vec;

use fastrand::Rng;

use super::credit::Reserve;
use super::matcher::{Matcher, PeerQueues};
use super::store::Store;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::table::op::Role;
use crate::endpoint::table::ops::Ops;
use crate::endpoint::table::slab::{NIL, Slab};
use crate::endpoint::testing::{Firmware, Host, envelope, peer, visits};
use crate::link::Port;
use crate::transfer::Spans;

const SHARE: u32 = 1024;

struct Rig<P: Port> {
    matcher: Matcher<'static, (), P>,
    ops: Ops<'static, (), P>,
    sources: Vec<PeerQueues>,
}

impl Rig<Host> {
    fn host(peers: usize, reserve: u32) -> Self {
        let reserve = Reserve::new(SHARE, reserve, reserve, 70_000);
        let mut rig =
            Self::new(Slab::growing(1 << 24), Ops::new(Slab::growing(1 << 20)), reserve, peers);
        rig.matcher.store.names.of_mut::<Host>().unwrap().open(1).unwrap();
        rig.ops.names.of_mut::<Host>().unwrap().open(2).unwrap();
        rig
    }
}

impl<P: Port> Rig<P> {
    fn new(
        cells: Slab<'static, super::store::Cell, P>,
        ops: Ops<'static, (), P>,
        reserve: Reserve,
        peers: usize,
    ) -> Self {
        let mut matcher = Matcher::new(Store::new(cells), reserve);
        Self {
            sources: (1..=peers).map(|count| matcher.open(count).unwrap()).collect(),
            matcher,
            ops,
        }
    }

    /// Gives the receive that takes the message, or else stores it.
    fn arrive(&mut self, envelope: Envelope) -> Result<u32, u32> {
        let source = &mut self.sources[envelope.peer.index()];
        let posted = &mut self.matcher.posted;
        let found = posted.find(&self.ops, &source.receives, &envelope);
        // The two quicker answers agree with the search.
        assert_eq!(
            posted.takes(&self.ops, &source.receives, envelope.peer, envelope.label),
            found.is_some()
        );
        let first = posted
            .deciding(&self.ops, &mut source.receives, envelope.label)
            .map(|mut it| it.first());
        assert!(first.is_none_or(|first| first == found.unwrap_or(NIL)));
        match found {
            Some(receive) => {
                self.matcher.pair(&mut self.ops, source, receive, &envelope);
                self.ops.table.remove(receive);
                Ok(receive)
            }
            None => Err(self.matcher.keep(source, (&envelope, 256), None, None).unwrap()),
        }
    }

    fn cancel(&mut self, filter: Filter, receive: u32) {
        let named = filter.source().map(|peer| &mut self.sources[peer.index()].receives);
        self.ops.hide(receive);
        let mut op = self.ops.table.entry(receive).unwrap();
        self.matcher.posted.remove(&mut op, named);
        op.remove();
    }

    /// Gives the stored message that the filter takes, or else posts a receive.
    fn receive(&mut self, filter: Filter) -> Result<u32, u32> {
        let source = filter.source().map(|peer| &mut self.sources[peer.index()]);
        let found = self.matcher.stored(source.as_deref(), &filter);
        assert_eq!(self.matcher.look(source.as_deref(), &filter), found);
        let Some(index) = found else {
            let receive = (Role::Discard, filter, Spans::default());
            let named = source.map(|it| &mut it.receives);
            return Err(self.matcher.posted.add(&mut self.ops, named, receive).unwrap().index());
        };
        let from = self.matcher.store.get(index).unwrap().envelope.peer.index();
        self.matcher.discard(&mut self.sources[from], index);
        Ok(index)
    }
}

/// The model is two lists, searched from their oldest entry.
fn follows_the_model<P: Port>(mut rig: Rig<P>, rng: &mut Rng) {
    let (mut posted, mut stored) = (Vec::<(Filter, u32)>::new(), Vec::<(Envelope, u32)>::new());
    let (tags, bias) = (rng.u64(1..300), rng.u8(3..8));
    for _ in 0..600 {
        let (from, tag) = (rng.u32(..3), Some(rng.u64(..tags)).filter(|_| rng.u8(..5) != 0));
        match rng.u8(..11) {
            choice if choice < bias => {
                let new = envelope(from, tag, 0);
                let expected = posted.iter().position(|(it, _)| it.matches(new.peer, new.label));
                let found = rig.arrive(new).map_err(|index| stored.push((new, index)));
                assert_eq!(found.ok(), expected.map(|at| posted.remove(at).1));
            }
            10 if !posted.is_empty() => {
                let (filter, index) = posted.remove(rng.usize(..posted.len()));
                rig.cancel(filter, index);
            }
            _ => {
                let filter = tag
                    .map_or(Filter::UNTAGGED, Filter::tag)
                    .ignore([0, 0, 0, 3, 0x55, !1, !1, !0x30, !0][rng.usize(..9)]);
                let filter = if rng.bool() { filter.peer(peer(from)) } else { filter };
                let expected = stored.iter().position(|(it, _)| filter.matches(it.peer, it.label));
                let found = rig.receive(filter).map_err(|index| posted.push((filter, index)));
                assert_eq!(found.ok(), expected.map(|at| stored.remove(at).1));
            }
        }
    }
    if P::PROFILE.scales() {
        let named = rig.sources.iter().filter_map(|source| source.receives.of::<P>());
        let counted: u32 = named.chain([&rig.matcher.posted.any]).map(|it| it.count()).sum();
        assert_eq!(counted as usize, posted.len());
    }
    for (source, from) in rig.sources.iter_mut().zip(0..) {
        rig.matcher.discard_all(source, peer(from));
        assert_eq!(source.account.held(), 0);
    }
    assert_eq!(rig.matcher.store.cells.values().count(), 0);
    for (filter, index) in posted {
        rig.cancel(filter, index);
    }
    let named = rig.sources.iter().filter_map(|source| source.receives.of::<P>());
    assert_eq!(named.filter_map(|receives| receives.first()).count(), 0);
}

#[test]
fn both_profiles_match_as_two_plain_lists_do() {
    fn storage<T>() -> &'static mut [MaybeUninit<T>] {
        std::boxed::Box::leak(std::boxed::Box::new_uninit_slice(600))
    }
    for mut rng in (0..100).map(Rng::with_seed) {
        follows_the_model(Rig::host(3, 0), &mut rng);
        let (ops, reserve) = (Ops::new(Slab::new(storage())), Reserve::new(SHARE, 0, 0, 0));
        follows_the_model(Rig::<Firmware>::new(Slab::new(storage()), ops, reserve, 3), &mut rng);
    }
}

#[test]
fn an_older_masked_receive_comes_before_one_for_the_exact_tag() {
    let mut rig = Rig::host(1, 0);
    let posted = [Filter::ANY_TAG, Filter::tag(1)].map(|it| rig.receive(it).unwrap_err());
    assert_eq!([(); 2].map(|()| rig.arrive(envelope(0, Some(1), 0)).unwrap()), posted);
}

#[test]
fn a_claimed_message_is_only_for_its_claim() {
    let mut rig = Rig::host(2, 0);
    let [first, second] = [(); 2].map(|()| rig.arrive(envelope(0, Some(1), 0)).unwrap_err());
    let claim = |from, index| {
        Filter::from_claim_bits(peer(from), rig.matcher.store.cells.key(index).to_bits())
    };
    let [own, foreign, unclaimed] = [claim(0, first), claim(1, first), claim(0, second)];
    rig.matcher.store.get_mut(first).unwrap().claimed = true;
    let found = [Filter::tag(1), Filter::ANY_TAG, own, foreign, unclaimed]
        .map(|it| rig.matcher.store.find(None, &it));
    assert_eq!(found, [Some(second), Some(second), Some(first), None, None]);
}

#[test]
fn one_peers_messages_and_receives_cost_another_no_visits() {
    let mut rig = Rig::host(3, 0);
    for count in 0..10_000 {
        for tag in [None, Some(1), Some(100 + count)] {
            rig.arrive(envelope(0, tag, 0)).unwrap_err();
        }
        for filter in [Filter::UNTAGGED, Filter::ANY_TAG, Filter::tag(1), Filter::tag(count)] {
            rig.receive(filter.peer(peer(1))).unwrap_err();
        }
    }
    let own = [Filter::UNTAGGED, Filter::ANY_TAG, Filter::tag(1)].map(|it| it.peer(peer(2)));
    let any = [Filter::tag(2), Filter::tag(2).ignore(3 << 60), Filter::tag(1 << 20).ignore(0xFFFF)];
    let tags = [None, Some(1), Some(1), Some(2), Some(2 | 1 << 61), Some(7 | 1 << 20)];
    // A wide mask passes over each message once.
    let first = rig.receive(any[2]).unwrap_err();
    rig.cancel(any[2], first);
    for (filter, tag) in own.into_iter().chain(any).zip(tags) {
        let ((), count) = visits(|| {
            assert!(rig.arrive(envelope(2, tag, 0)).is_err() && rig.receive(filter).is_ok());
            assert!(rig.receive(filter).is_err() && rig.arrive(envelope(2, tag, 0)).is_ok());
        });
        assert!(count < 100, "{count} visits for {filter:?}");
    }
}

#[test]
fn messages_are_indexed_only_while_they_are_many_or_are_taken_out_of_order() {
    let mut rig = Rig::host(2, 0);
    let from = |index| Filter::ANY_TAG.peer(peer(index));
    for (count, first, is_indexed) in [
        (127, from(1), false),
        (128, from(1), true),
        (2, Filter::tag(1), true),
        (2, from(0), false),
    ] {
        for (tag, from) in (0..count).flat_map(|tag| [(tag, 0), (tag, 1)]) {
            rig.arrive(envelope(from, Some(tag), 0)).unwrap_err();
        }
        rig.receive(first).unwrap();
        assert_eq!(rig.matcher.store.has_index(), is_indexed, "{count} each, {first:?}");
        (1..2 * count).for_each(|_| _ = rig.receive(Filter::ANY_TAG).unwrap());
        assert!(rig.matcher.store.is_empty() && !rig.matcher.store.has_index());
    }
}

#[test]
fn an_eager_message_gets_credit_until_stored_ones_fill_the_reserve() {
    let Rig { mut matcher, mut sources, .. } = Rig::host(100, 200_000);
    let mut ask = |source: &mut PeerQueues, stores: bool| {
        source.account.widen(50_000);
        matcher.grant(&mut source.account);
        let granted = source.account.unspent() >= 50_000;
        if granted && stores {
            let cost = source.account.charge(50_000).unwrap();
            source.account.hold(cost);
            matcher.grant(&mut source.account);
        }
        granted
    };
    let (idle, busy) = sources.split_at_mut(90);
    assert!(idle.iter_mut().all(|source| ask(source, false)));
    assert_eq!(busy.iter_mut().filter_map(|source| ask(source, true).then_some(())).count(), 4);
}
