//! Sends from memory that peers attach, and requests to it. Where a rank cannot attach it, the same
//! calls must work through the link.

use transom_core::endpoint::{End, Error, Filter, Rights};

use super::loans::post_loan;
use crate::node::Node;
use crate::payload::{assert_same, pattern};
use crate::side::Reach;

/// Each part goes to rank 1, which copies it, and to rank 2, which views them all at once.
pub async fn one_segment_is_copied_and_viewed_at_once(node: &mut Node) {
    let (lens, views) = (node.boundaries(), node.limits[2].reach != Reach::None);
    let bytes = pattern(0, node.limits[0].large + 1 + lens.len());
    let parts = (0..).zip(lens).map(|(tag, len)| (tag, tag as usize..tag as usize + len));
    if node.rank == 0 {
        let (segment, mut ops) = (node.segment(&bytes, false), [Vec::new(), Vec::new()]);
        for ((tag, range), rank) in parts.flat_map(|part| [(part.clone(), 1), (part, 2)]) {
            ops[rank - 1].push(node.post_segment(
                node.peer(rank).tag(tag).data(!tag),
                segment,
                range,
            ));
        }
        let [copied, viewed] = ops;
        node.finish(copied).await;
        node.meet().await;
        assert!(!views || viewed.iter().all(|&op| !node.is_done(op)));
        node.meet().await;
        return node.finish(viewed).await;
    }
    let mut held = Vec::new();
    for (tag, range) in parts {
        let filter = if node.rank == 2 { Filter::ANY_TAG.view() } else { Filter::ANY_TAG };
        let in_place = node.rank == 2 && views;
        let done = node.recv(filter, if in_place { 0 } else { range.len() }).await;
        let message = done.result.unwrap();
        assert_eq!((message.tag, message.data, message.len), (tag, Some(!tag), range.len()));
        assert_eq!(message.view.is_some(), in_place);
        match message.view {
            Some(view) => held.push((view, range)),
            None => _ = done.expect(&bytes[range]),
        }
    }
    node.meet().await;
    node.meet().await;
    node.rng.shuffle(&mut held);
    for (view, range) in held {
        assert_same(&node.side.view(view).unwrap(), &bytes[range]);
        assert_eq!(node.side.release(view), Ok(()));
    }
}

pub async fn a_viewers_death_completes_the_send(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let (bytes, count) = (pattern(0, limits.large), 1 + limits.loans.min(1));
    if node.rank == 1 {
        for _ in 0..count {
            node.recv(Filter::UNTAGGED.view(), bytes.len()).await.result.unwrap();
        }
        node.send(other, &[]).await;
        return node.die();
    }
    let segment = node.segment(&bytes, false);
    let mut ops = vec![(
        node.post_segment(other, segment, 0..bytes.len()),
        node.limits[1].reach != Reach::None,
    )];
    if count == 2 {
        ops.push((post_loan(node, other.into(), b"lent").await, true));
    }
    for (op, viewed) in ops {
        let gone = Error::PeerGone(other, End::Died);
        assert_eq!(node.outcome(op).await.err(), viewed.then_some(gone));
    }
    node.recv(other, 0).await.expect(&[]);
}

/// The sender overwrites the bytes as soon as they are its own again.
pub async fn a_viewer_hears_of_an_abort(node: &mut Node) {
    let (other, bytes) = (node.other(), pattern(0, node.limits[0].large));
    for round in 0..6 {
        if node.rank == 0 {
            let segment = node.segment(&bytes, false);
            let op = node.post_segment(other.tag(round), segment, 0..bytes.len());
            node.recv(other, 0).await.expect(&[]);
            node.side.abort(op);
            let result = node.outcome(op).await;
            assert!(matches!(result, Ok(_) | Err(Error::TimedOut)), "{result:?}");
            segment.write(0, &vec![0; bytes.len()]);
            node.send(other, &[]).await;
            continue;
        }
        let done = node.recv(Filter::tag(round).view(), bytes.len()).await;
        node.send(other, &[]).await;
        let late = round % 2 == 0;
        if late {
            node.recv(other, 0).await.expect(&[]);
        }
        node.dawdle(4).await;
        if let Some(view) = done.result.unwrap().view {
            match (node.side.view(view), node.side.release(view)) {
                (found, Ok(())) if !late => assert_same(&found.unwrap(), &bytes),
                (_, result) => assert_eq!(result, Err(Error::Aborted(other))),
            }
        } else {
            done.expect(&bytes);
        }
        if !late {
            node.recv(other, 0).await.expect(&[]);
        }
    }
}

pub async fn rma_needs_nothing_of_a_stopped_target(node: &mut Node) {
    let (other, reach) = (node.other(), node.limits[0].reach);
    let len = node.limits[0].large.next_multiple_of(4);
    let (old, new) = (pattern(0, len), pattern(1, len - 3));
    if node.rank == 1 {
        let mut granted = Vec::new();
        for (writable, rights) in [(false, Rights::READ), (true, Rights::all())] {
            let memory = node.segment(&old, writable);
            let key = node.side.register(memory.spans(0..len), rights, Some(other)).unwrap();
            node.send_key(0, key).await;
            granted.push((key, memory));
        }
        node.stand_still().await;
        let event = node.until(|node| node.written.pop()).await;
        assert_eq!((event.key, event.offset, event.len, event.data), (granted[1].0, 0, 1, 7));
        node.meet().await;
        assert_same(&granted[0].1.read(0..len), &old);
        return assert_same(
            &granted[1].1.read(0..len),
            &[b"x", &new[..], &old[len - 2..]].concat(),
        );
    }
    let (fixed, open) = (node.recv_key(1).await, node.recv_key(1).await);
    node.meet().await;
    let ops = [
        (node.post_read(other.at(fixed, 1), len - 1), Reach::Read, Ok(old[1..].to_vec())),
        (node.post_read(other.at(fixed, 1), len), Reach::Read, Err(Error::OutOfBounds)),
        (node.post_write(other.at(open, 1), &new), Reach::Write, Ok(new.clone())),
        (node.post_write(other.at(open, 4), &new), Reach::Write, Err(Error::OutOfBounds)),
        (node.post_read(other.at(open, 1), new.len()), Reach::Write, Ok(new.clone())),
    ];
    for &(op, ..) in ops.iter().filter(|(_, needs, _)| reach >= *needs) {
        node.until(|node| node.is_done(op).then_some(())).await;
    }
    node.meet().await;
    for (op, _, expected) in ops {
        assert!(node.outcome(op).await == expected, "not {:?}", expected.err());
    }
    let (refused, told) = (
        node.post_write(other.at(fixed, 0), b"x"),
        node.post_write(other.at(open, 0).data(7), b"x"),
    );
    assert_eq!(node.outcome(refused).await, Err(Error::NotPermitted));
    node.finish([told]).await;
    node.meet().await;
}
