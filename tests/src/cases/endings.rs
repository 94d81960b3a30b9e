//! Operations and sessions that end early.

use transom_core::endpoint::{End, Error, Filter};

use crate::node::Node;
use crate::payload::{assert_same, pattern};

pub async fn cancel_works_only_before_the_match(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let large = pattern(1, limits.large);
    if node.rank == 1 {
        let posted = node.post_recv(Filter::ANY_TAG, 8);
        node.side.cancel(posted);
        assert_eq!(node.wait(posted).await.result, Err(Error::Cancelled));
        node.side.cancel(posted);
        let matched = node.post_recv(Filter::tag(2), large.len());
        node.meet().await;
        node.recv(other, 0).await.expect(&[]);
        node.side.cancel(matched);
        node.wait(matched).await.expect(&large);
        node.meet().await;
        node.stand_still().await;
        for _ in 0..limits.many {
            node.recv(other, 1).await.expect(b"f");
        }
        node.recv(Filter::ANY_TAG, 8).await.expect(b"the last");
        return;
    }
    node.meet().await;
    let [unmatched, matched] = [1, 2].map(|tag| node.post_send(other.tag(tag), &large));
    node.send(other, &[]).await;
    node.side.cancel(unmatched);
    node.side.cancel(matched);
    assert_eq!(node.wait(unmatched).await.result, Err(Error::Cancelled));
    node.finish([matched]).await;
    node.meet().await;
    node.meet().await;
    node.dawdle(5).await;
    let fillers: Vec<_> = (0..limits.many).map(|_| node.post_send(other, b"f")).collect();
    let queued = node.post_send(other.tag(3), b"not this");
    node.side.cancel(queued);
    assert_eq!(node.wait(queued).await.result, Err(Error::Cancelled));
    node.meet().await;
    node.finish(fillers).await;
    node.send(other.tag(3), b"the last").await;
}

/// The sender overwrites its buffer as soon as it is back, so a stale pull would show.
pub async fn an_aborted_send_is_whole_or_absent(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    for (round, len) in (0..).zip([limits.eager, limits.large].repeat(6)) {
        let bytes = pattern(round, len);
        if node.rank == 0 {
            let op = node.post_send(other.tag(round), &bytes);
            node.dawdle(12).await;
            node.side.abort(op);
            assert!(node.is_done(op));
            let result = node.wait(op).await.result;
            assert!(matches!(result, Ok(_) | Err(Error::TimedOut)), "{result:?}");
            node.send(other, &[result.is_ok().into()]).await;
            continue;
        }
        node.dawdle(6).await;
        let op = node.post_recv(Filter::tag(round), len);
        let sent = node.recv(other, 1).await.bytes == [1];
        node.side.cancel(op);
        let done = node.wait(op).await;
        match done.result {
            Ok(_) => _ = done.expect(&bytes),
            Err(error) => {
                assert!(!sent, "a send succeeded, and its receive failed with {error:?}");
                assert!([Error::Cancelled, Error::Aborted(other)].contains(&error), "{error:?}");
            }
        }
    }
}

/// Either a later receive gets the message, or its sender hears that it failed.
pub async fn an_aborted_receive_loses_nothing_silently(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    for (round, len) in (0..).zip([limits.eager, limits.large].repeat(6)) {
        let bytes = pattern(round, len);
        if node.rank == 0 {
            let op = node.post_send(other.tag(round), &bytes);
            let result = node.wait(op).await.result;
            assert!(result.is_ok() || (result == Err(Error::Aborted(other)) && len > limits.eager));
            node.send(other, &[result.is_ok().into()]).await;
            continue;
        }
        let first = node.post_recv(Filter::tag(round), len);
        let early = node.rng.bool().then(|| node.post_recv(Filter::tag(round), len));
        node.dawdle(12).await;
        node.side.abort(first);
        let second = early.unwrap_or_else(|| node.post_recv(Filter::tag(round), len));
        let sent = node.recv(other, 1).await.bytes == [1];
        node.side.cancel(second);
        let done = [node.wait(first).await, node.wait(second).await];
        let received: Vec<_> = done.iter().filter(|done| done.result.is_ok()).collect();
        assert_eq!(received.len(), usize::from(sent));
        received.iter().for_each(|done| _ = done.expect(&bytes));
    }
}

pub async fn abort_needs_nothing_of_a_stopped_peer(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    if node.rank == 1 {
        node.meet_stopped().await;
        for _ in 0..limits.many {
            node.recv(other, 1).await.expect(b"f");
        }
        node.recv(Filter::ANY_TAG, limits.large).await.expect(&pattern(2, limits.large));
        return;
    }
    let offered = node.post_send(other.tag(1), &pattern(1, limits.large));
    let fillers: Vec<_> = (0..limits.many).map(|_| node.post_send(other, b"f")).collect();
    node.side.abort(offered);
    assert_eq!(node.wait(offered).await.result, Err(Error::TimedOut));
    node.meet().await;
    node.finish(fillers).await;
    node.send(other.tag(2), &pattern(2, limits.large)).await;
}

/// Rank 0 sends what completes unmatched and something that does not, and then goes.
async fn outlive(node: &mut Node, end: End) {
    let limits = node.limits[0];
    let lens = [0, 8, limits.inject.min(limits.eager), limits.eager];
    if node.rank == 0 {
        let peer = node.peer(1);
        node.meet().await;
        let unmatched = node.post_send(peer.tag(9), &pattern(0, limits.large));
        for len in lens {
            node.send(peer, &pattern(0, len)).await;
        }
        if end == End::Died {
            return node.die();
        }
        node.side.abort(unmatched);
        return node.close();
    }
    let peer = node.peer(0);
    let (receive, send) = (
        node.post_recv(Filter::tag(1).peer(peer), 8),
        node.post_send(peer, &pattern(0, node.limits[1].large)),
    );
    node.meet().await;
    assert_eq!(node.until(|node| node.left.get(&peer).copied()).await, end);
    let gone = Error::PeerGone(peer, end);
    assert!(node.is_done(receive) && node.is_done(send), "the end came before its completions");
    assert_eq!(node.wait(receive).await.result, Err(gone));
    assert_eq!(node.wait(send).await.result, Err(gone));
    assert_eq!(node.offer(peer, b"late"), Err(gone));
    let mut buffer = vec![0; limits.large];
    assert_eq!(node.side.try_recv(Filter::tag(9), &mut buffer), Err(Error::WouldBlock));
    for len in lens {
        let message = node.side.try_recv(peer.into(), &mut buffer).unwrap();
        assert_same(&buffer[..message.len], &pattern(0, len));
    }
    assert_eq!(node.ask(peer, 8), Err(gone));
}

pub async fn completed_sends_outlive_a_close(node: &mut Node) {
    outlive(node, End::Closed).await;
}

/// Rank 2 shows that the survivor's other link is unharmed.
pub async fn completed_sends_outlive_a_death(node: &mut Node) {
    let bytes = pattern(5, node.limits[2].large);
    if node.rank == 2 {
        let op = node.post_send(node.peer(1).tag(5), &bytes);
        node.meet().await;
        return node.finish([op]).await;
    }
    outlive(node, End::Died).await;
    if node.rank == 1 {
        node.recv(Filter::tag(5), bytes.len()).await.expect(&bytes);
    }
}
