//! Which receive gets which message.

use fastrand::Rng;
use transom_core::endpoint::{Error, Filter};

use crate::node::Node;
use crate::payload::pattern;

pub async fn filters_choose_by_tag_mask_and_source(node: &mut Node) {
    const HIGH: u64 = 1 << 63;
    if node.rank != 0 {
        let (peer, rank) = (node.peer(0), node.rank as u8);
        for (to, name) in
            [(peer.tag(0), 0), (peer.into(), 1), (peer.tag(HIGH | 5), 2), (peer.tag(5), 3)]
        {
            node.send(to, &[rank, name]).await;
        }
        return;
    }
    let (one, two) = (node.peer(1), node.peer(2));
    node.recv(Filter::tag(5).peer(two), 2).await.expect(&[2, 3]);
    assert_eq!(node.recv(Filter::tag(5), 2).await.expect(&[1, 3]).peer, one);
    node.recv(Filter::tag(5).ignore(HIGH).peer(two), 2).await.expect(&[2, 2]);
    assert_eq!(node.recv(Filter::tag(HIGH).ignore(0xF), 2).await.expect(&[1, 2]).tag, HIGH | 5);
    // An untagged message is not one with the tag 0.
    node.recv(one, 2).await.expect(&[1, 1]);
    node.recv(Filter::ANY_TAG.peer(two), 2).await.expect(&[2, 0]);
    node.recv(Filter::UNTAGGED, 2).await.expect(&[2, 1]);
    node.recv(Filter::ANY_TAG, 2).await.expect(&[1, 0]);
}

/// The reference: each message, in order, goes to the earliest receive that takes it and is still
/// free. With one sender, that holds however the two sides are interleaved.
pub async fn matching_follows_the_model(node: &mut Node) {
    let (mut rng, lens, other) = (Rng::with_seed(node.seed), node.boundaries(), node.other());
    let sent: Vec<_> = (0..24).map(|_| (rng.u64(..8), lens[rng.usize(..lens.len())])).collect();
    if node.rank == 0 {
        let mut ops = Vec::new();
        for (seed, &(tag, len)) in (0..).zip(&sent) {
            ops.push(node.post_send(other.tag(tag), &pattern(seed, len)));
            node.dawdle(3).await;
        }
        node.send(other, b"end").await;
        return node.finish(ops).await;
    }
    let (mut free, room) = (Vec::new(), node.limits[0].large + 1);
    for _ in 0..24 {
        let (tag, ignore) = (rng.u64(..8), if rng.bool() { 0 } else { rng.u64(..8) });
        let filter = Filter::tag(tag).ignore(ignore);
        free.push((
            tag,
            ignore,
            node.post_recv(if rng.bool() { filter } else { filter.peer(other) }, room),
        ));
        node.dawdle(3).await;
    }
    node.recv(other, 3).await.expect(b"end");
    let mut unmatched = Vec::new();
    for (seed, &(tag, len)) in (0..).zip(&sent) {
        match free.iter().position(|(wanted, ignore, _)| (wanted ^ tag) & !ignore == 0) {
            Some(at) => {
                assert_eq!(node.wait(free.remove(at).2).await.expect(&pattern(seed, len)).tag, tag)
            }
            None => unmatched.push(pattern(seed, len)),
        }
    }
    for (_, _, op) in free {
        node.side.cancel(op);
        assert_eq!(node.wait(op).await.result, Err(Error::Cancelled));
    }
    for bytes in unmatched {
        node.recv(Filter::ANY_TAG, room).await.expect(&bytes);
    }
}
