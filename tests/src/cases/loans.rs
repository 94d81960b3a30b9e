//! Messages that are written and read in place, in a buffer of the sender's pool.

use transom_core::endpoint::{Error, Filter, OpId, Rights, To};

use crate::node::Node;
use crate::payload::{Pieces, assert_same, cut, pattern};

/// Sends `bytes` as a loan.
pub(super) async fn post_loan(node: &mut Node, to: To, bytes: &[u8]) -> OpId {
    let pieces = cut(bytes, &mut node.rng);
    let loan = node.insist(|side| side.lend(to.peer(), &pieces)).await.unwrap();
    let op = node.side.post_loan(to, loan).unwrap();
    node.track(op, Pieces::default())
}

/// While the receiver holds every loan that there is, messages of all sizes still pass.
pub async fn views_are_released_in_any_order(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let bytes = |tag: u64| pattern(tag, limits.buffer.saturating_sub(tag as usize * 7));
    let (tags, lens) = (0..limits.loans as u64, [8, limits.inject, limits.eager, limits.large]);
    for _ in 0..2 {
        if node.rank == 1 {
            let mut views = Vec::new();
            for tag in tags.clone() {
                let message = node.recv(Filter::ANY_TAG.view(), 0).await.result.unwrap();
                assert_eq!((message.tag, message.data), (tag, Some(!tag)));
                assert_eq!(message.len, bytes(tag).len());
                views.push((tag, message.view.unwrap()));
            }
            for len in lens {
                let done = node.recv(Filter::UNTAGGED.view(), len).await;
                assert_eq!(done.expect(&pattern(0, len)).view, None);
            }
            node.rng.shuffle(&mut views);
            for (tag, view) in views {
                node.send(other.tag(tag), &[]).await;
                node.recv(other, 0).await.expect(&[]);
                assert_same(&node.side.view(view).unwrap(), &bytes(tag));
                assert_eq!(node.side.release(view), Ok(()));
                assert_eq!(node.side.view(view), Err(Error::Aborted(other)));
                assert_eq!(node.side.release(view), Err(Error::Aborted(other)));
            }
            continue;
        }
        let (len, limit) = (limits.buffer + 1, limits.buffer);
        assert_eq!(
            node.side.lend(other, &[&vec![0; len]]).err(),
            Some(Error::OverLimit { len, limit })
        );
        if limits.loans != 0 {
            let unsent = node.insist(|side| side.lend(other, &[])).await.unwrap();
            node.side.give_back(unsent);
        }
        let mut ops = Vec::new();
        for tag in tags.clone() {
            ops.push(post_loan(node, other.tag(tag).data(!tag), &bytes(tag)).await);
        }
        assert_eq!(node.side.lend(other, &[]).err(), Some(Error::TooManyLoans(limits.loans)));
        for len in lens {
            node.send(other, &pattern(0, len)).await;
        }
        for _ in tags.clone() {
            let op = ops[node.recv(Filter::ANY_TAG, 0).await.expect(&[]).tag as usize];
            assert!(!node.is_done(op), "a send completed while it was viewed");
            node.send(other, &[]).await;
            node.finish([op]).await;
        }
    }
}

pub async fn an_ordinary_receive_copies_a_loan(node: &mut Node) {
    let (peer, limits) = (node.other(), node.limits[0]);
    let lens = [(0, 0), (1, 1), (limits.buffer, limits.buffer + 1), (limits.buffer, 5)];
    for (tag, (len, room)) in (0..).zip(lens).filter(|_| limits.loans != 0) {
        let bytes = pattern(tag, len);
        if node.rank == 0 {
            let op = post_loan(node, peer.tag(tag), &bytes).await;
            assert_eq!(node.wait(op).await.result.unwrap().len, len);
            continue;
        }
        node.dawdle(10).await;
        let done = node.recv(Filter::tag(tag), room).await;
        if room < len {
            assert_eq!(done.result, Err(Error::Truncated { peer, tag, len: len as u64 }));
            assert_same(&done.bytes, &bytes[..room]);
        } else {
            assert_eq!(done.expect(&bytes).view, None);
        }
    }
}

/// Writes fill the pool. A message that nobody takes has used up the credit, which a loan does not
/// need until it is sent.
pub async fn a_refused_loan_hears_of_room(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let bytes = pattern(0, limits.many * limits.inject);
    if node.rank == 1 {
        let (key, _) = node.register(&bytes, Rights::WRITE, None);
        node.send_key(0, key).await;
        node.stand_still().await;
        node.meet().await;
        node.recv(other, 0).await.expect(&[]);
        return;
    }
    let key = node.recv_key(1).await;
    node.meet().await;
    let ops = [node.post_send(other, &[]), node.post_write(other.at(key, 0), &bytes)];
    node.dawdle(10).await;
    let first = node.side.lend(other, &[]);
    node.meet().await;
    match first {
        Ok(loan) => node.side.give_back(loan),
        Err(Error::WouldBlock) => {
            assert_eq!(node.until(|node| node.room.pop()).await, other);
            let loan = node.insist(|side| side.lend(other, &[])).await.unwrap();
            node.side.give_back(loan);
        }
        Err(error) => assert_eq!((error, limits.loans), (Error::TooManyLoans(0), 0)),
    }
    node.finish(ops).await;
    node.meet().await;
}

/// An abort voids every pull on its link for a while, and frees a buffer for the next frame. Each
/// round aborts either the loan or another send: a loan that stands can be copied, and any loan
/// is whole or fails on both sides.
pub async fn an_abort_spoils_no_other_loan(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let filler = pattern(99, limits.buffer);
    for round in (0..12).filter(|_| limits.loans != 0) {
        let (bytes, stands) = (pattern(round, limits.buffer), round % 2 == 0);
        if node.rank == 0 {
            let other_send = node.post_send(other.tag(99), &pattern(0, limits.large));
            let loan = post_loan(node, other.tag(round), &bytes).await;
            node.dawdle(6).await;
            if !stands {
                node.side.abort(loan);
            }
            node.side.abort(other_send);
            node.send(other, &filler).await;
            assert_eq!(node.outcome(other_send).await, Err(Error::TimedOut));
            let (sent, got) = (node.outcome(loan).await.is_ok(), node.recv(other, 1).await.bytes);
            assert!(sent == (got == [1]) || !sent && !stands);
            continue;
        }
        node.dawdle(12).await;
        let filter = if node.rng.bool() { Filter::tag(round) } else { Filter::tag(round).view() };
        let op = node.post_recv(filter, bytes.len());
        if !stands {
            node.recv(other, filler.len()).await.expect(&filler);
            node.side.cancel(op);
        }
        let done = node.wait(op).await;
        let found = done.result.and_then(|message| match message.view {
            Some(view) => {
                let found = node.side.view(view);
                node.side.release(view).and(found)
            }
            None => Ok(done.bytes),
        });
        match &found {
            Ok(found) => assert_same(found, &bytes),
            Err(error) => assert!(!stands || done.result.unwrap().view.is_some(), "{error:?}"),
        }
        if stands {
            node.recv(other, filler.len()).await.expect(&filler);
        }
        node.send(other, &[found.is_ok().into()]).await;
    }
}
