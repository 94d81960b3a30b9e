//! Messages of every size arrive intact.

use fastrand::Rng;
use transom_core::endpoint::{Error, Filter};

use crate::node::{Node, pause};
use crate::payload::{assert_same, pattern};

pub async fn expected_at_every_boundary(node: &mut Node) {
    for (tag, len) in (0..).zip(node.boundaries()) {
        for data in [None, Some(!tag)] {
            let (other, bytes) = (node.other(), pattern(tag, len));
            if node.rank == 0 {
                node.meet().await;
                node.send(data.map_or(other.tag(tag), |data| other.tag(tag).data(data)), &bytes)
                    .await;
            } else {
                let op = node.post_recv(Filter::ANY_TAG, len);
                node.meet().await;
                let message = node.wait(op).await.expect(&bytes);
                assert_eq!((message.peer, message.tag, message.data), (other, tag, data));
            }
        }
    }
}

pub async fn unexpected_at_every_boundary(node: &mut Node) {
    for (seed, len) in (0..).zip(node.boundaries()) {
        let (other, bytes) = (node.other(), pattern(seed, len));
        if node.rank == 0 {
            let op = node.post_send(other.tag(0).data(seed), &bytes);
            node.meet().await;
            node.finish([op]).await;
        } else {
            node.meet().await;
            // The message may be anywhere between the FIFO and the store by now.
            node.dawdle(20).await;
            assert_eq!(node.recv(Filter::tag(0), len + 3).await.expect(&bytes).data, Some(seed));
        }
    }
}

/// Payloads that miss their slot share a buffer. Their lengths leave every remainder of a word.
pub async fn runs_of_short_payloads_arrive_intact(node: &mut Node) {
    let (other, mut lens) = (node.other(), Rng::with_seed(node.seed));
    for round in 0..8 {
        let most = node.limits[0].inject.min(lens.usize(200..2200));
        let run: Vec<_> = (0..12).map(|at| pattern(round * 12 + at, lens.usize(..=most))).collect();
        if node.rank == 0 {
            let to = [other.tag(round), other.tag(round).data(round)][round as usize % 2];
            let sends: Vec<_> = run.iter().map(|bytes| node.post_send(to, bytes)).collect();
            node.finish(sends).await;
        } else {
            for bytes in run {
                let message = node.recv(Filter::tag(round), most).await.expect(&bytes);
                assert_eq!(message.data, Some(round).filter(|round| round % 2 == 1));
                node.dawdle(2).await;
            }
        }
    }
}

pub async fn eager_limit_decides_who_waits(node: &mut Node) {
    let (other, limit) = (node.other(), node.limits[0].eager);
    if node.rank == 0 {
        node.send(other, &pattern(1, limit)).await;
        let above = node.post_send(other, &pattern(2, limit + 1));
        node.send(other.tag(0), &[]).await;
        node.recv(Filter::tag(0), 0).await.expect(&[]);
        assert!(!node.is_done(above));
        node.meet().await;
        node.finish([above]).await;
    } else {
        node.recv(Filter::tag(0), 0).await.expect(&[]);
        node.send(other.tag(0), &[]).await;
        node.meet().await;
        node.recv(other, limit).await.expect(&pattern(1, limit));
        node.recv(other, limit + 1).await.expect(&pattern(2, limit + 1));
    }
}

pub async fn truncation_reports_the_true_length(node: &mut Node) {
    let limits = node.limits[0];
    let lens = [8, limits.inject, limits.eager.max(1), limits.eager + 1, limits.large];
    let shorts = lens.into_iter().flat_map(|len| [0, len / 2, len - 1].map(|room| (len, room)));
    for ((len, room), expected) in shorts.flat_map(|short| [(short, true), (short, false)]) {
        let (peer, bytes) = (node.other(), pattern(len as u64, len));
        if node.rank == 0 {
            node.meet().await;
            let op = node.post_send(peer.tag(7), &bytes);
            node.send(peer, b"next").await;
            node.finish([op]).await;
            continue;
        }
        let early = expected.then(|| node.post_recv(Filter::tag(7), room));
        node.meet().await;
        node.recv(peer, 4).await.expect(b"next");
        let op = early.unwrap_or_else(|| node.post_recv(Filter::tag(7), room));
        let done = node.wait(op).await;
        assert_eq!(done.result, Err(Error::Truncated { peer, tag: 7, len: len as u64 }));
        assert_same(&done.bytes, &bytes[..room]);
    }
}

pub async fn try_calls_never_wait(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let lens = [0, 8, limits.inject, limits.eager, limits.large];
    let mut buffer = vec![0; limits.large];
    if node.rank == 0 {
        let len = limits.inject + 1;
        assert_eq!(
            node.side.try_send(other.into(), &[&buffer[..len]]),
            Err(Error::TooLarge { len: len as u64 })
        );
        node.meet().await;
        for len in lens {
            node.send(other, &pattern(0, len)).await;
        }
        return;
    }
    assert_eq!(node.side.try_recv(Filter::UNTAGGED, &mut buffer), Err(Error::WouldBlock));
    node.meet().await;
    for len in lens {
        let result = loop {
            match node.side.try_recv(Filter::UNTAGGED, &mut buffer) {
                Err(Error::WouldBlock) => pause().await,
                result => break result,
            }
        };
        if len > limits.eager {
            assert_eq!(result, Err(Error::TooLarge { len: len as u64 }));
            node.recv(other, len).await.expect(&pattern(0, len));
        } else {
            assert_same(&buffer[..result.unwrap().len], &pattern(0, len));
        }
    }
}

/// Every rank sends to every other, while its receives are posted early or late.
pub async fn random_traffic(node: &mut Node) {
    let (lens, me, seed) = (node.boundaries(), node.rank, node.seed);
    let message = |from: usize, to: usize, number: u64| {
        let seed = seed ^ (number << 8 | (from * 16 + to) as u64);
        pattern(seed, lens[Rng::with_seed(seed).usize(..lens.len())])
    };
    let others: Vec<_> = (0..node.peers.len()).filter(|&rank| rank != me).collect();
    let mut plan: Vec<_> =
        others.iter().flat_map(|&r| [(r, true), (r, false)].repeat(20)).collect();
    node.rng.shuffle(&mut plan);
    let mut counts = vec![[0, 0]; node.peers.len()];
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for (rank, sending) in plan {
        let (peer, number) = (node.peer(rank), counts[rank][usize::from(sending)]);
        counts[rank][usize::from(sending)] += 1;
        if sending {
            sends.push(node.post_send(peer, &message(me, rank, number)));
        } else {
            let bytes = message(rank, me, number);
            receives.push((node.post_recv(peer, bytes.len()), bytes));
        }
        node.dawdle(4).await;
    }
    for (op, bytes) in receives {
        node.wait(op).await.expect(&bytes);
    }
    node.finish(sends).await;
}

/// They are enough for a link that can pull them to try SAR too, with a sender that falls silent.
pub async fn long_messages_arrive_by_either_route(node: &mut Node) {
    let (other, len) = (node.other(), node.limits[0].large.max(16 << 10));
    for round in 0..17 {
        let bytes = pattern(round, len);
        if node.rank == 0 {
            let op = node.post_send(other, &bytes);
            node.dawdle(20).await;
            for _ in 0..node.rng.u8(..4) * 4 {
                pause().await;
            }
            node.finish([op]).await;
        } else {
            node.recv(other, len).await.expect(&bytes);
        }
    }
}
