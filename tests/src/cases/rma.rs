//! Writes and reads of registered memory.

use transom_core::endpoint::{Atomic, Error, Key, Rights};
use transom_core::transfer::atomic::{NumberType, Operation};

use crate::node::Node;
use crate::payload::{assert_same, pattern};
use crate::side::Call;

/// A simulated copy engine declines many of these offsets and lengths, or gives up half-way.
pub async fn writes_and_reads_at_every_boundary(node: &mut Node) {
    let (other, [near, far]) = (node.other(), [node.limits[0], node.limits[1]]);
    let mut model = pattern(0, near.large + 20);
    if node.rank == 1 {
        let (key, memory) = node.register(&model, Rights::all(), Some(other));
        node.send_key(0, key).await;
        let end = node.recv(other, model.len()).await;
        end.expect(&memory.read(0..model.len()));
        return;
    }
    let key = node.recv_key(1).await;
    // A request's records, and an answer's, take some of a slot.
    let edges = [near.inline - 32, far.inline - 8, far.inject];
    let lens = [node.boundaries(), edges.map(|edge| [edge, edge + 1]).concat(), vec![model.len()]];
    for (seed, len) in (1..).zip(lens.concat()) {
        let [to, from] =
            [(); 2].map(|()| node.rng.usize(0..=model.len() - len) & !node.rng.usize(..4));
        model[to..][..len].copy_from_slice(&pattern(seed, len));
        let write = node.post_write(other.at(key, to as u64), &model[to..][..len]);
        let message = node.wait(write).await.result.unwrap();
        assert_eq!((message.peer, message.len), (other, len));
        let read = node.post_read(other.at(key, from as u64), len);
        node.wait(read).await.expect(&model[from..][..len]);
    }
    node.send(other, &model).await;
}

/// They are more than the target holds events for, and at first it takes none.
pub async fn each_write_with_data_raises_one_event(node: &mut Node) {
    let (other, inline) = (node.other(), node.limits[0].inline);
    let lens = [node.boundaries(), vec![inline - 40, inline - 39], vec![8; 80]].concat();
    if node.rank == 0 {
        let (key, mut offset, mut ops) = (node.recv_key(1).await, 0, Vec::new());
        for (data, len) in (0..).zip(lens) {
            ops.push(node.post_write(other.at(key, offset).data(!data), &pattern(data, len)));
            ops.push(node.post_write(other.at(key, offset), &[]));
            offset += len as u64;
        }
        let beyond = node.post_write(other.at(key, offset).data(0), b"x");
        assert_eq!(node.outcome(beyond).await, Err(Error::OutOfBounds));
        assert_eq!(
            node.post_room(Call::Read(other.at(key, 0).data(0)), 1),
            Err(Error::BadArgument)
        );
        return node.finish(ops).await;
    }
    let (key, memory) = node.register(&vec![0; lens.iter().sum()], Rights::WRITE, None);
    node.send_key(0, key).await;
    node.dawdle(2000).await;
    let mut offset = 0;
    for (data, len) in (0..).zip(lens) {
        let it =
            node.until(|node| (!node.written.is_empty()).then(|| node.written.remove(0))).await;
        assert_eq!((it.peer, it.key, it.offset, it.len, it.data), (other, key, offset, len, !data));
        assert_same(&memory.read(offset..offset + len), &pattern(data, len));
        offset += len;
    }
}

/// Rank 0 is the target, and rank 2 is only there to own a key.
pub async fn a_violation_fails_that_operation_only(node: &mut Node) {
    let (large, all) = (node.limits[1].large, Rights::all());
    let bytes = pattern(0, large);
    if node.rank == 0 {
        let only = Some(node.peer(2));
        let kinds = [(all, None), (Rights::READ, None), (Rights::WRITE, None), (all, only)];
        let memories = kinds.map(|(rights, peer)| node.register(&bytes, rights, peer));
        for (key, _) in memories {
            node.send_key(1, key).await;
        }
        node.meet().await;
        return memories.iter().for_each(|(_, it)| assert_same(&it.read(0..large), &bytes));
    } else if node.rank == 2 {
        return node.meet().await;
    }
    let (peer, end) = (node.peer(0), large as u64);
    let (open, readable) = (node.recv_key(0).await, node.recv_key(0).await);
    let (writable, foreign) = (node.recv_key(0).await, node.recv_key(0).await);
    let forged = [0, 0xFF].map(|byte| Key::from_bytes([byte; 16]).with_segment(0));
    let atomic = |at, operation, fetch| {
        Call::Atomic(at, Atomic { operation, number: NumberType::U32, fetch })
    };
    let mut wrong = vec![
        (atomic(peer.at(readable, 0), Operation::Sum, false), 4, Error::NotPermitted),
        (atomic(peer.at(readable, 0), Operation::Sum, true), 8, Error::NotPermitted),
        (atomic(peer.at(writable, 0), Operation::Sum, true), 8, Error::NotPermitted),
        (atomic(peer.at(writable, 0), Operation::Read, true), 4, Error::NotPermitted),
        (atomic(peer.at(open, end - 7), Operation::Sum, true), 16, Error::OutOfBounds),
        (atomic(peer.at(foreign, 0), Operation::Write, false), 4, Error::BadKey),
    ];
    for len in [1, node.limits[1].inject + 1, large] {
        wrong.push((Call::Write(peer.at(readable, 0)), len, Error::NotPermitted));
        wrong.push((Call::Read(peer.at(writable, 0)), len, Error::NotPermitted));
        for call in [Call::Write, Call::Read] {
            let keys = [foreign, forged[0], forged[1]];
            wrong.extend(keys.map(|key| (call(peer.at(key, 0)), len, Error::BadKey)));
            let offsets = [end + 1 - len as u64, 1 << 32, u64::MAX];
            wrong.extend(offsets.map(|at| (call(peer.at(open, at)), len, Error::OutOfBounds)));
        }
    }
    let mut ops = Vec::new();
    for (call, len, error) in wrong {
        ops.push((node.post_bytes(call, &pattern(1, len)).unwrap(), Err(error)));
        let good = match node.rng.u8(..3) {
            0 => node.post_read(peer.at(readable, 0), 8),
            1 => node.post_write(peer.at(writable, 0), &bytes[..8]),
            _ => node.post_room(atomic(peer.at(readable, 0), Operation::Read, true), 8).unwrap(),
        };
        ops.push((good, Ok(bytes[..8].to_vec())));
    }
    for (op, expected) in ops {
        assert_eq!(node.outcome(op).await, expected);
    }
    node.meet().await;
}

/// Each new registration takes the place of the one before.
pub async fn a_withdrawn_key_stays_dead(node: &mut Node) {
    let (other, mut keys) = (node.other(), Vec::new());
    for round in 1..6 {
        if node.rank == 1 {
            let (key, _) = node.register(&[0], Rights::all(), None);
            node.send_key(0, key).await;
            node.recv(other, 0).await.expect(&[]);
            assert_eq!(node.withdraw(key), [round]);
            assert_eq!(node.side.withdraw(key), Err(Error::BadKey));
            continue;
        }
        let key = node.recv_key(1).await;
        let good = node.post_write(other.at(key, 0), &[round]);
        for &dead in &keys {
            for op in
                [node.post_write(other.at(dead, 0), &[9]), node.post_read(other.at(dead, 0), 1)]
            {
                assert_eq!(node.outcome(op).await, Err(Error::BadKey));
            }
        }
        keys.push(key);
        node.finish([good]).await;
        node.send(other, &[]).await;
    }
}

/// The node overwrites withdrawn memory, so a late pull would show here and a late write there.
pub async fn withdrawing_is_safe_with_requests_in_flight(node: &mut Node) {
    let other = node.other();
    for round in 0..6 {
        let bytes = pattern(round, node.limits[0].large);
        if node.rank == 1 {
            let (key, _) = node.register(&bytes, Rights::all(), None);
            node.send_key(0, key).await;
            node.recv(other, 0).await.expect(&[]);
            node.dawdle(40).await;
            assert_same(&node.withdraw(key), &bytes);
            continue;
        }
        let (at, mut dead) = (other.at(node.recv_key(1).await, 0), false);
        node.send(other, &[]).await;
        while !dead {
            let ops = [(); 3].map(|()| match node.rng.u8(..3) {
                0 => node.post_write(at, &bytes),
                _ => node.post_read(at, bytes.len()),
            });
            for op in ops {
                match node.outcome(op).await {
                    Ok(found) => assert_same(&found, &bytes),
                    Err(error) => (dead, _) = (true, assert_eq!(error, Error::BadKey)),
                }
            }
        }
    }
}

/// The answers still come, and must go neither to a returned buffer nor to the next request.
pub async fn an_aborted_request_leaves_its_buffer_alone(node: &mut Node) {
    let (other, bytes) = (node.other(), pattern(0, node.limits[0].large));
    if node.rank == 1 {
        let (key, _) = node.register(&bytes, Rights::all(), None);
        return node.send_key(0, key).await;
    }
    let key = node.recv_key(1).await;
    let fetch = Atomic { operation: Operation::Read, number: NumberType::U8, fetch: true };
    for round in 0..12 {
        let (op, len) = match (other.at(key, 0), round % 3) {
            (at, 0) => (node.post_read(at, bytes.len()), bytes.len()),
            (at, 1) => (node.post_write(at, &bytes), bytes.len()),
            (at, _) => (node.post_room(Call::Atomic(at, fetch), 300).unwrap(), 300),
        };
        let next = node.post_read(other.at(key, round), 8);
        node.dawdle(10).await;
        node.side.abort(op);
        assert!(node.is_done(op));
        match node.outcome(op).await {
            Ok(found) => assert_same(&found, &bytes[..len]),
            Err(error) => assert_eq!(error, Error::TimedOut),
        }
        node.wait(next).await.expect(&bytes[round as usize..][..8]);
    }
}
