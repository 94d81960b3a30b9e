//! When a send completes, whether that is told, and what becomes of sends that wait.

use transom_core::endpoint::{Atomic, Error, Filter, Options, Rights, To};
use transom_core::transfer::Spans;
use transom_core::transfer::atomic::{NumberType, Operation};

use crate::node::Node;
use crate::payload::{assert_same, cut, pattern};
use crate::side::Call;

/// A completion would be one that the node does not know.
pub async fn an_injected_buffer_is_free_on_return(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let most = limits.inject_with_data();
    let lens = [0, 1, 7, limits.inline - 8, most.min(limits.inline - 7), most - 1, most];
    for (tag, len) in (0..).zip(lens.repeat(2)) {
        let (mut bytes, to) = (pattern(tag, len), other.tag(tag).data(!tag));
        if node.rank == 1 {
            let message = node.recv(Filter::ANY_TAG, len).await.expect(&bytes);
            assert_eq!((message.tag, message.data), (tag, Some(!tag)));
            continue;
        }
        let (pieces, room) = (cut(&bytes, &mut node.rng), node.rng.usize(len..=most));
        match tag % 2 {
            0 => node.insist(|side| side.try_send(to, &pieces)).await.unwrap(),
            _ => assert_eq!(node.insist(|side| side.try_pack(to, room, &pieces)).await, Ok(len)),
        }
        bytes.fill(0);
        let (over, error) = (vec![0; most + 1], Error::TooLarge { len: most as u64 + 1 });
        assert_eq!(node.side.try_send(to, &[&over[..1], &over[1..]]), Err(error));
        assert_eq!(node.side.try_pack(to, over.len(), &[]), Err(error));
    }
}

/// The node fails on the completion of a silent success.
pub async fn only_errors_break_the_silence(node: &mut Node) {
    let (other, lens) = (node.other(), node.boundaries());
    if node.rank == 1 {
        let (key, memory) = node.register(&[0; 8], Rights::WRITE, None);
        node.send_key(0, key).await;
        for (seed, len) in (0..).zip(lens) {
            node.recv(other, len).await.expect(&pattern(seed, len));
        }
        node.meet().await;
        return assert_eq!(memory.read(0..8), b"silently");
    }
    let key = node.recv_key(1).await;
    for (seed, len) in (0..).zip(lens) {
        node.post_send(To::new(other).options(Options::SILENT), &pattern(seed, len));
    }
    node.post_write(other.at(key, 0).options(Options::SILENT), b"silently");
    let beyond = node.post_write(other.at(key, 1).options(Options::SILENT), b"too long");
    let unwanted = node.post_send(other.tag(1).options(Options::all()), b"unwanted");
    node.side.cancel(unwanted);
    let flush = node.post_flush(other);
    node.finish([flush]).await;
    assert!(node.is_done(beyond) && node.is_done(unwanted));
    assert_eq!(node.outcome(beyond).await, Err(Error::OutOfBounds));
    assert_eq!(node.outcome(unwanted).await, Err(Error::Cancelled));
    node.meet().await;
}

pub async fn a_delivered_send_waits_for_its_receive(node: &mut Node) {
    let (other, lens) = (node.other(), node.boundaries());
    if node.rank == 1 {
        node.recv(other, 0).await.expect(&[]);
        node.send(other, &[]).await;
        node.meet().await;
        for (tag, len) in (0..).zip(lens) {
            let message = node.recv(Filter::ANY_TAG, len).await.expect(&pattern(tag, len));
            assert_eq!((message.tag, message.data), (tag, Some(!tag)));
        }
        return;
    }
    let post = |(tag, len)| {
        node.post_send(other.tag(tag).data(!tag).options(Options::DELIVERED), &pattern(tag, len))
    };
    let ops: Vec<_> = (0..).zip(lens).map(post).collect();
    // After this round trip the peer has seen them all.
    node.send(other, &[]).await;
    node.recv(other, 0).await.expect(&[]);
    assert!(ops.iter().all(|&op| !node.is_done(op)));
    node.meet().await;
    node.finish(ops).await;
}

pub async fn unknown_option_bits_are_refused(node: &mut Node) {
    let (other, bit) = (node.other(), 1 << node.rng.u32(2..32));
    let (key, memory) = node.register(&[0; 8], Rights::all(), None);
    let options = Options::from_bits_retain(bit) | Options::SILENT;
    let (to, at) = (other.tag(0).options(options), other.at(key, 0).options(options));
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U8, fetch: false };
    let calls = [Call::Send(to), Call::Write(at), Call::Read(at), Call::Atomic(at, sum)];
    for call in calls.into_iter().chain([Call::Send(other.active(0, 0).options(options))]) {
        assert_eq!(node.post_bytes(call, b"x"), Err(Error::BadOptions(bit)), "{call:?}");
    }
    assert_eq!(node.side.try_send(to, &[b"x"]), Err(Error::BadOptions(bit)));
    assert_eq!(node.side.try_pack(to, 1, &[b"x"]), Err(Error::BadOptions(bit)));
    if let Ok(loan) = node.side.lend(other, &[b"x"]) {
        assert_eq!(node.side.post_loan(to, loan), Err(Error::BadOptions(bit)));
    }
    // No completion could tell of the delivery.
    let refused = node.side.try_send(to.options(Options::DELIVERED), &[b"x"]);
    assert_eq!(refused, Err(Error::BadOptions(Options::DELIVERED.bits())));
    let rights = Rights::from_bits_retain(4);
    assert_eq!(node.side.register(memory.spans(0..8), rights, None), Err(Error::BadArgument));
    assert_eq!(node.side.register(Spans::default(), Rights::READ, None), Err(Error::BadArgument));

    node.send(other.tag(1), b"good").await;
    node.recv(Filter::ANY_TAG, 4).await.expect(b"good");
    assert_eq!(memory.read(0..8), [0; 8]);
}

pub async fn a_flush_waits_for_all_that_came_before(node: &mut Node) {
    let (other, lens, large) = (node.other(), node.boundaries(), node.limits[0].large);
    if node.rank == 1 {
        node.stand_still().await;
        node.recv(other, 0).await.expect(&[]);
        let (key, _) = node.register(&pattern(1, large), Rights::all(), None);
        node.send_key(0, key).await;
        for len in lens {
            node.recv(other, len).await.expect(&pattern(0, len));
        }
        node.meet().await;
        node.recv(Filter::tag(1), large).await.expect(&pattern(2, large));
        return;
    }
    let idle = node.post_flush(other);
    assert!(node.is_done(idle), "with nothing sent, there is nothing to wait for");
    node.meet().await;
    node.send(other, &[]).await;
    let (taken, dropped) = (node.post_flush(other), node.post_flush(other));
    node.dawdle(20).await;
    assert!(!node.is_done(taken), "the peer has not taken the message from the link");
    node.side.cancel(dropped);
    assert_eq!(node.outcome(dropped).await, Err(Error::Cancelled));
    node.meet().await;
    node.finish([idle, taken]).await;

    let at = other.at(node.recv_key(1).await, 0);
    let mut ops: Vec<_> = lens.iter().map(|&len| node.post_send(other, &pattern(0, len))).collect();
    ops.extend([node.post_write(at, &pattern(3, large)), node.post_read(at, large)]);
    let flush = node.post_flush(other);
    let later = node.post_send(other.tag(1), &pattern(2, large));
    node.finish([flush]).await;
    assert!(ops.iter().all(|&op| node.is_done(op)) && !node.is_done(later));
    node.meet().await;
    node.finish(ops.into_iter().chain([later])).await;
}

/// Rank 2 has a queue too, which is not purged.
pub async fn a_purge_cancels_just_what_has_not_gone(node: &mut Node) {
    const WRITES: usize = 12;
    let count = 2 * node.limits[0].many as u64;
    if node.rank != 0 {
        let (peer, (key, memory)) =
            (node.peer(0), node.register(&[0; WRITES], Rights::WRITE, None));
        node.send_key(0, key).await;
        node.stand_still().await;
        let summary = node.recv(peer, WRITES).await;
        for tag in 0..summary.result.unwrap().data.unwrap() {
            assert_eq!(node.recv(Filter::ANY_TAG, 0).await.expect(&[]).tag, tag);
        }
        assert_eq!(node.side.peek(Filter::ANY_TAG), None);
        return assert_same(&memory.read(0..WRITES), &summary.bytes);
    }
    let keys = [node.recv_key(1).await, node.recv_key(2).await];
    node.meet().await;
    let queues = [1, 2].map(|rank| {
        let peer = node.peer(rank);
        let sends: Vec<_> = (0..count).map(|tag| node.post_send(peer.tag(tag), &[])).collect();
        let write = |at| node.post_write(peer.at(keys[rank - 1], at as u64), &[1]);
        (peer, sends, (0..WRITES).map(write).collect::<Vec<_>>())
    });
    node.side.purge(queues[0].0);
    node.meet().await;
    for (purged, (peer, sends, writes)) in [true, false].into_iter().zip(queues) {
        let mut gone = Vec::new();
        for &op in sends.iter().chain(&writes) {
            let result = node.outcome(op).await;
            assert!(result.is_ok() || (purged && result == Err(Error::Cancelled)), "{result:?}");
            gone.push(u8::from(result.is_ok()));
        }
        let (sent, written) = gone.split_at(sends.len());
        assert!([sent, written].iter().all(|it| (it.last() == Some(&0)) == purged));
        let sent = sent.iter().map(|&gone| u64::from(gone)).sum();
        node.send(To::new(peer).data(sent), written).await;
    }
}

/// Rank 1 is stopped, and its sends were queued first.
pub async fn a_backlog_for_one_peer_delays_no_other(node: &mut Node) {
    let lens = [vec![8; node.limits[0].many], node.boundaries()].concat();
    if node.rank == 0 {
        node.meet().await;
        let [stuck, free] = [1, 2].map(|rank| {
            let post = |(seed, &len)| node.post_send(node.peer(rank), &pattern(seed, len));
            (0..).zip(&lens).map(post).collect::<Vec<_>>()
        });
        node.finish(free).await;
        node.meet().await;
        return node.finish(stuck).await;
    }
    if node.rank == 1 {
        node.stand_still().await
    } else {
        node.meet().await
    }
    for (seed, len) in (0..).zip(lens) {
        node.recv(node.peer(0), len).await.expect(&pattern(seed, len));
    }
    if node.rank == 2 {
        node.meet().await;
    }
}
