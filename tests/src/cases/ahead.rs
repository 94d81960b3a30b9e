//! Offers in a row, whose first bytes go ahead of the answer while the receiver keeps up.

use fastrand::Rng;
use transom_core::endpoint::{End, Error, Filter};

use crate::node::Node;
use crate::payload::{assert_same, pattern};

/// Receives are posted early, late, out of order or too short.
pub async fn a_run_of_offers_arrives_however_late_its_receives_are(node: &mut Node) {
    let (other, limits, mut plan) = (node.other(), node.limits[0], Rng::with_seed(node.seed));
    for round in 0..12 {
        let len = [limits.eager + 1, plan.usize(limits.eager + 1..=limits.large)][plan.usize(..2)];
        let (tags, room) = (0..plan.u64(1..3), len - usize::from(plan.u8(..6) == 0));
        let bytes = |tag| pattern(round * 2 + tag, len);
        if node.rank == 0 {
            let sends: Vec<_> =
                tags.map(|tag| node.post_send(other.tag(tag), &bytes(tag))).collect();
            node.finish(sends).await;
            continue;
        }
        let (mut receives, most) = (Vec::new(), [0, 0, 10][node.rng.usize(..3)]);
        for tag in tags.rev() {
            node.dawdle(most).await;
            receives.push((tag, node.post_recv(Filter::tag(tag), room)));
        }
        for (tag, op) in receives {
            let done = node.wait(op).await;
            let cut = Error::Truncated { peer: other, tag, len: len as u64 };
            assert_eq!(done.result.map(|it| it.len), if room == len { Ok(len) } else { Err(cut) });
            assert_same(&done.bytes, &bytes(tag)[..room]);
        }
    }
}

/// All of its bytes may lie in the link by the time that the receiver looks.
pub async fn an_offer_that_ends_unmatched_is_never_received(node: &mut Node) {
    let (other, len) = (node.other(), node.limits[0].eager + 1);
    let [first, second] = [1, 2].map(|seed| pattern(seed, len));
    for _ in 0..4 {
        if node.rank == 0 {
            node.send(other, &first).await;
            node.meet().await;
            node.meet().await;
            let op = node.post_send(other.tag(1), &second);
            node.side.abort(op);
            assert_eq!(node.wait(op).await.result, Err(Error::TimedOut));
            node.meet().await;
            node.send(other, &[]).await;
        } else {
            node.recv(other, len).await.expect(&first);
            let op = node.post_recv(Filter::tag(1), len);
            node.meet().await;
            node.stand_still().await;
            node.recv(other, 0).await.expect(&[]);
            node.side.cancel(op);
            let error = node.wait(op).await.result.unwrap_err();
            assert!([Error::Cancelled, Error::Aborted(other)].contains(&error), "{error:?}");
        }
    }
}

/// One offer is half-way when the next goes, and the sender dies with both open.
pub async fn the_last_bytes_of_a_dead_sender_complete_no_other_receive(node: &mut Node) {
    let (other, len) = (node.other(), node.limits[0].eager + 1);
    let first = pattern(1, len);
    if node.rank == 0 {
        node.recv(other, 5).await.expect(b"ready");
        node.meet().await;
        node.post_send(other, &first);
        node.dawdle(8).await;
        node.post_send(other.tag(1), &pattern(2, len));
        return node.die();
    }
    let op = node.post_recv(other, len);
    node.send(other, b"ready").await;
    node.meet().await;
    node.dawdle(8).await;
    node.meet_stopped().await;
    match node.wait(op).await {
        done if done.result.is_ok() => _ = done.expect(&first),
        done => assert_eq!(done.result, Err(Error::PeerGone(other, End::Died))),
    }
}
