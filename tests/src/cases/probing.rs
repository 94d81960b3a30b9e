//! Receiving without knowing what will come: a look first, or one buffer for many messages.

use fastrand::Rng;
use transom_core::endpoint::{Error, Filter};

use crate::node::Node;
use crate::payload::{assert_same, pattern};
use crate::side::{Call, Patience};

/// Each message is looked at as soon as it shows, and so perhaps before all of it has come.
pub async fn peek_claim_and_discard_at_every_boundary(node: &mut Node) {
    let other = node.other();
    for (tag, len) in (0..).zip(node.boundaries()) {
        let bytes = [0, 1, 2].map(|number| pattern(3 * tag + number, len));
        if node.rank == 0 {
            let ops =
                [0, 1, 2].map(|at| node.post_send(other.tag(tag).data(at), &bytes[at as usize]));
            node.finish(ops).await;
            continue;
        }
        let filter = if node.rng.bool() { Filter::tag(tag) } else { Filter::ANY_TAG.peer(other) };
        let first = node.watch(Patience::UntilSignal, |node| node.side.peek(filter)).await;
        assert_eq!((first.peer, first.tag, first.len, first.data), (other, tag, len, Some(0)));
        assert_eq!(node.side.peek(filter), Some(first));
        assert_eq!(node.side.peek(Filter::UNTAGGED), None);
        assert_eq!(node.side.discard(Filter::UNTAGGED), Err(Error::WouldBlock));
        let claim = node.side.claim(filter).unwrap();
        assert_eq!(claim.message, first);
        let early = node.rng.bool().then(|| node.post_recv(claim, len));

        let second = node.watch(Patience::UntilSignal, |node| node.side.discard(filter).ok()).await;
        assert_eq!((second.len, second.data), (len, Some(1)));
        assert_eq!(node.recv(filter, len).await.expect(&bytes[2]).data, Some(2));
        let op = early.unwrap_or_else(|| node.post_recv(claim, len));
        assert_eq!(node.wait(op).await.expect(&bytes[0]), first);
        assert_eq!(node.ask(claim, len), Err(Error::Aborted(other)), "a claim was used twice");
    }
}

pub async fn a_claim_outlasts_a_cancel_but_not_an_abort(node: &mut Node) {
    let (other, large) = (node.other(), pattern(1, node.limits[0].large));
    if node.rank == 0 {
        let [cancelled, aborted] = [1, 2].map(|tag| node.post_send(other.tag(tag), &large));
        node.meet().await;
        node.side.cancel(cancelled);
        node.side.abort(aborted);
        node.send(other, &[]).await;
        assert_eq!(node.outcome(aborted).await, Err(Error::TimedOut));
        return node.finish([cancelled]).await;
    }
    let mut claims = Vec::new();
    for tag in [1, 2] {
        claims.push(node.watch(Patience::UntilSignal, |it| it.side.claim(Filter::tag(tag))).await);
    }
    node.meet().await;
    node.recv(other, 0).await.expect(&[]);
    assert_eq!(node.ask(claims[1], large.len()), Err(Error::Aborted(other)));
    node.recv(claims[0], large.len()).await.expect(&large);
}

/// The reference: each message goes to the next multiple of 8, and the first that leaves less than
/// the minimum is the buffer's last. Some come before their buffer is posted, and some after.
pub async fn a_buffer_for_many_follows_the_model(node: &mut Node) {
    let (mut rng, lens, other) = (Rng::with_seed(node.seed), node.boundaries(), node.other());
    let sent: Vec<_> = (0..20).map(|tag| (tag, lens[rng.usize(..lens.len())])).collect();
    if node.rank == 0 {
        let mut ops = Vec::new();
        for &(tag, len) in &sent {
            ops.push(node.post_send(other.tag(tag).data(!tag), &pattern(tag, len)));
            node.dawdle(6).await;
        }
        node.send(other, b"end").await;
        return node.finish(ops).await;
    }
    let (mut sent, mut ended) = (sent.into_iter(), false);
    while !ended {
        node.dawdle(30).await;
        let (large, min_free) = (node.limits[0].large, lens[rng.usize(..lens.len())]);
        let (capacity, filter) = (rng.usize(..2 * large) + min_free, Filter::ANY_TAG);
        let op = node.post_room(Call::MultiRecv { filter, min_free }, capacity).unwrap();
        let (mut parts, mut offset) = (Vec::new(), 0);
        let last = loop {
            let Some((tag, len)) = sent.next() else { break None };
            let end = offset + len.next_multiple_of(8);
            if end + min_free.max(1) > capacity {
                break Some((tag, len));
            }
            parts.push((tag, len, std::mem::replace(&mut offset, end)));
        };
        if last.is_none() {
            node.recv(other, 3).await.expect(b"end");
            node.side.cancel(op);
            ended = true;
        }
        let mut done = node.wait(op).await;
        done.parts.sort_by_key(|part| part.result.unwrap().tag);
        assert_eq!(done.parts.len(), parts.len());
        for (part, (tag, len, offset)) in done.parts.iter().zip(parts) {
            assert_eq!((part.expect(&pattern(tag, len)).data, part.offset), (Some(!tag), offset));
            assert_same(&done.bytes[offset..][..len], &pattern(tag, len));
        }
        match last {
            None => assert_eq!(done.result, Err(Error::Cancelled)),
            Some((tag, len)) if offset + len > capacity => {
                assert_eq!(
                    done.result,
                    Err(Error::Truncated { peer: other, tag, len: len as u64 })
                );
                assert_same(&done.bytes[offset..], &pattern(tag, len)[..capacity - offset]);
            }
            Some((tag, len)) => {
                assert_eq!((done.expect(&pattern(tag, len)).tag, done.offset), (tag, offset));
            }
        }
    }
}
