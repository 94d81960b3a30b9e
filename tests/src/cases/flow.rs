//! Full means wait: nothing is lost, nothing overtakes, and nobody is starved.

use transom_core::endpoint::{Error, Filter};
use transom_core::transfer::eager::cost;

use crate::node::Node;
use crate::payload::pattern;

pub async fn a_large_message_delays_no_other(node: &mut Node) {
    let (other, large) = (node.other(), pattern(1, node.limits[0].large));
    if node.rank == 0 {
        let first = node.post_send(other.tag(0), b"8 bytes.");
        let unwanted = node.post_send(other.tag(1), &large);
        let last = node.post_send(other.tag(0), b"8 others");
        node.finish([first, last]).await;
        node.meet().await;
        node.finish([unwanted]).await;
    } else {
        node.recv(Filter::tag(0), 8).await.expect(b"8 bytes.");
        node.recv(Filter::tag(0), 8).await.expect(b"8 others");
        node.meet().await;
        node.recv(Filter::tag(1), large.len()).await.expect(&large);
    }
}

pub async fn unexpected_data_does_not_starve_sar(node: &mut Node) {
    let [near, far] = [node.limits[0], node.limits[1]];
    let (other, count, len) =
        (node.other(), near.many.max(far.many) as u64, near.eager.max(far.eager) + 1);
    let sends: Vec<_> =
        (0..count).map(|tag| node.post_send(other.tag(tag), &pattern(tag, len))).collect();
    for tag in (0..count).rev() {
        node.recv(Filter::tag(tag), len).await.expect(&pattern(tag, len));
    }
    node.finish(sends).await;
}

/// Ranks 1 and 2 flood rank 0, which posts nothing for them. Rank 3 is the quiet one.
pub async fn a_flood_waits_and_spares_a_quiet_peer(node: &mut Node) {
    let limits = node.limits[0];
    let most = (limits.share + limits.reserve) / cost(8);
    let count = 2 * most as u64;
    match node.rank {
        0 => {
            node.meet().await;
            for _ in 0..20 {
                let ping = node.recv(Filter::tag(3), 4).await.expect(b"ping");
                node.send(ping.peer, b"pong").await;
            }
            node.meet().await;
            node.meet().await;
            for (number, rank) in (0..count).flat_map(|number| [(number, 1), (number, 2)]) {
                node.recv(node.peer(rank), 8).await.expect(&number.to_le_bytes());
            }
        }
        3 => {
            node.meet().await;
            for _ in 0..20 {
                node.send(node.peer(0).tag(3), b"ping").await;
                node.recv(node.peer(0), 4).await.expect(b"pong");
            }
            node.meet().await;
            node.meet().await;
        }
        _ => {
            let peer = node.peer(0);
            let ops: Vec<_> =
                (0..count).map(|number| node.post_send(peer, &number.to_le_bytes())).collect();
            let sure = ops[limits.share / cost(8) - 1];
            node.until(|node| node.is_done(sure).then_some(())).await;
            node.dawdle(200).await;
            node.meet().await;
            node.meet().await;
            assert!(!node.is_done(ops[most]), "more was stored than the bound allows");
            node.meet().await;
            node.finish(ops).await;
        }
    }
}

pub async fn no_protocol_overtakes_another(node: &mut Node) {
    let (other, many) = (node.other(), node.limits[0].many);
    let lens =
        [vec![8; many], node.boundaries(), node.boundaries().into_iter().rev().collect()].concat();
    if node.rank == 0 {
        let post = |(tag, &len)| node.post_send(other.tag(tag), &pattern(tag, len));
        let ops: Vec<_> = (0..).zip(&lens).map(post).collect();
        node.meet().await;
        return node.finish(ops).await;
    }
    node.meet_stopped().await;
    let ops: Vec<_> = lens.iter().map(|&len| node.post_recv(Filter::ANY_TAG, len)).collect();
    for ((tag, len), op) in (0..).zip(lens).zip(ops) {
        assert_eq!(node.wait(op).await.expect(&pattern(tag, len)).tag, tag);
    }
}

pub async fn a_refused_try_send_hears_of_room(node: &mut Node) {
    let (other, count) = (node.other(), 3 * node.limits[0].many as u64);
    if node.rank == 1 {
        node.meet_stopped().await;
        for tag in 0..count {
            assert_eq!(node.recv(Filter::ANY_TAG, 0).await.expect(&[]).tag, tag);
        }
        return;
    }
    let (mut tag, mut queued) = (0, None);
    while tag < count {
        match node.side.try_send(other.tag(tag), &[&[]]) {
            Ok(()) => tag += 1,
            // A queued send is never overtaken by a later try call.
            Err(Error::WouldBlock) if queued.is_none() => {
                queued = Some(node.post_send(other.tag(tag), &[]));
                tag += 1;
                node.meet().await;
            }
            Err(Error::WouldBlock) => assert_eq!(node.until(|node| node.room.pop()).await, other),
            Err(error) => panic!("{error}"),
        }
    }
    node.finish([queued.expect("the link never filled")]).await;
}
