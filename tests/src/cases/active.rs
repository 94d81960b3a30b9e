//! Active messages: short, packed and fetched, and their replies.

use transom_core::endpoint::{Error, Filter, Options};

use crate::node::{Handled, Log, Node};
use crate::payload::{assert_same, cut, pattern};
use crate::side::Patience;

const REQUEST: u32 = 1;
const REPLY: u32 = 2;

/// Has each request answered with as much of its payload as one frame takes. Returns both logs.
fn echo(node: &mut Node) -> [Log; 2] {
    let limit = node.limits[node.rank].inject_with_data();
    let requests = node.handle(REQUEST, move |request| {
        let (header, payload) = (request.header, request.payload);
        if payload.len() > limit {
            let over = Error::OverLimit { len: payload.len(), limit };
            assert_eq!(request.reply(REPLY, header, payload), Err(over));
        }
        let result = request.reply(REPLY, header, &payload[..payload.len().min(limit)]);
        assert!(result.is_ok() || (result == Err(Error::WouldBlock) && payload.len() > 40));
        request.retry();
        result.is_ok()
    });
    let replies = node.handle(REPLY, |reply| {
        assert_eq!(reply.reply(REPLY, 0, &[]), Err(Error::Unsupported));
        true
    });
    [requests, replies]
}

/// Asserts that these are the messages with these lengths, in order, each cut at `most`.
#[track_caller]
fn expect(handled: &[Handled], lens: &[usize], most: usize) {
    assert_eq!(handled.len(), lens.len());
    for ((header, &len), message) in (0..).zip(lens).zip(handled) {
        assert_eq!(message.header, header);
        assert_same(&message.payload, &pattern(header, len)[..len.min(most)]);
    }
}

/// Both ranks ask at once, so that requests and replies compete for each FIFO.
pub async fn every_size_is_handled_in_order_and_answered(node: &mut Node) {
    let (other, theirs, [requests, replies]) =
        (node.other(), node.limits[1 - node.rank], echo(node));
    let lens = [node.boundaries(), vec![8; node.limits[0].many], vec![theirs.active]].concat();
    node.meet().await;
    let over = Error::OverLimit { len: theirs.active + 1, limit: theirs.active };
    assert_eq!(node.offer(other.active(REQUEST, 0), &vec![0; theirs.active + 1]), Err(over));
    let post =
        |(header, &len)| node.post_send(other.active(REQUEST, header), &pattern(header, len));
    let ops: Vec<_> = (0..).zip(&lens).map(post).collect();
    // It would take anything that is no active message.
    let receive = node.post_recv(Filter::ANY_TAG, 8);
    node.finish(ops).await;
    expect(&node.handled(&replies, lens.len()).await, &lens, theirs.inject_with_data());
    let requests = node.handled(&requests, lens.len()).await;
    expect(&requests, &lens, usize::MAX);
    assert!(requests.iter().all(|request| request.peer == other));
    node.side.cancel(receive);
    assert_eq!(node.outcome(receive).await, Err(Error::Cancelled));
}

pub async fn short_and_packed_ones_need_no_completion(node: &mut Node) {
    let (other, limits, [requests, replies]) = (node.other(), node.limits[0], echo(node));
    let most = limits.inject_with_data();
    let lens = [0, 3, limits.inline - 8, most.min(limits.inline - 7), most].repeat(4);
    node.meet().await;
    if node.rank == 1 {
        return expect(&node.handled(&requests, lens.len()).await, &lens, usize::MAX);
    }
    for (header, &len) in (0..).zip(&lens) {
        let (bytes, to) = (pattern(header, len), other.active(REQUEST, header));
        let (pieces, room) = (cut(&bytes, &mut node.rng), node.rng.usize(len..=most));
        match header % 2 {
            0 => node.insist(|side| side.try_send(to, &pieces)).await.unwrap(),
            _ => assert_eq!(node.insist(|side| side.try_pack(to, room, &pieces)).await, Ok(len)),
        }
        let error = Error::TooLarge { len: most as u64 + 1 };
        assert_eq!(node.side.try_pack(to, most + 1, &[]), Err(error));
    }
    expect(&node.handled(&replies, lens.len()).await, &lens, node.limits[1].inject_with_data());
}

/// The handler's reply is ahead of the acknowledgement, so it must be here by the completion.
pub async fn a_fetched_one_completes_after_its_handler(node: &mut Node) {
    let (other, limits, [requests, replies]) = (node.other(), node.limits[0], echo(node));
    let lens = [0, limits.inject + 1, limits.eager + 1, limits.large, limits.large];
    node.meet().await;
    if node.rank == 1 {
        return expect(&node.handled(&requests, lens.len()).await, &lens, usize::MAX);
    }
    for (header, len) in (0..).zip(lens) {
        let (bytes, to) = (pattern(header, len), other.active(REQUEST, header));
        let op = match header {
            0 => node.post_send(to.options(Options::DELIVERED), &bytes),
            4 => {
                let segment = node.segment(&bytes, false);
                node.post_segment(to, segment, 0..len)
            }
            _ => node.post_send(to, &bytes),
        };
        node.finish([op]).await;
        assert_eq!(replies.count(), header as usize + 1);
    }
}

/// The first handler fills the FIFO to a stopped peer.
pub async fn handlers_wait_in_order_for_room_to_reply(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[0]);
    let lens = [0, 8, limits.large, 0, limits.inject_with_data(), limits.eager + 1, 8];
    if node.rank == 0 {
        let replies = node.handle(REPLY, |reply| reply.header != 0);
        node.meet().await;
        let post = |(at, len)| node.post_send(other.active(REQUEST, at), &pattern(at, len));
        let ops: Vec<_> = (0..).zip(lens).map(post).collect();
        node.stand_still().await;
        node.finish(ops).await;
        let replies = node.handled(&replies, lens.len() - 1).await;
        return assert!(replies.iter().map(|reply| reply.header).eq(1..lens.len() as u64));
    }
    let requests = node.handle(REQUEST, |request| {
        request.reply(REPLY, request.header, &[]).expect("there is always room for one");
        while request.header == 0 && request.reply(REPLY, 0, &[]).is_ok() {}
        true
    });
    node.stand_still().await;
    node.watch(Patience::UntilSignal, |_| (requests.count() != 0).then_some(())).await;
    node.dawdle(50).await;
    assert_eq!(requests.count(), 1);
    node.meet().await;
    expect(&node.handled(&requests, lens.len()).await, &lens, usize::MAX);
}

/// Most simulated ranks have one buffer for all their peers.
pub async fn peers_take_turns_at_the_fetch_buffers(node: &mut Node) {
    let (large, requests) = (node.limits[0].large, node.handle(REQUEST, |_| true));
    let lens = |rank: usize| [large - rank, rank, large / 2 + rank, large / 3 + rank, 8];
    node.meet().await;
    if node.rank != 0 {
        let (peer, lens) = (node.peer(0), lens(node.rank));
        let post = |(at, len)| node.post_send(peer.active(REQUEST, at), &pattern(at, len));
        let ops: Vec<_> = (0..).zip(lens).map(post).collect();
        return node.finish(ops).await;
    }
    let all = node.handled(&requests, 15).await;
    for rank in 1..4 {
        let its: Vec<_> = all.iter().filter(|it| it.peer == node.peer(rank)).cloned().collect();
        expect(&its, &lens(rank), usize::MAX);
    }
}

pub async fn unknown_ids_are_counted_and_reported(node: &mut Node) {
    const CLEARED: u32 = 3;
    let (other, limits, [requests, _]) = (node.other(), node.limits[0], echo(node));
    let cleared = node.handle(CLEARED, |_| true);
    node.side.set_handler(CLEARED, None);
    node.meet().await;
    if node.rank == 0 {
        for (id, len) in [(4, 0), (CLEARED, limits.inject), (u32::MAX, 8), (5, limits.large)] {
            node.send(other.active(id, 0), &pattern(0, len)).await;
        }
        return node.send(other.active(REQUEST, 0), &pattern(0, 8)).await;
    }
    let unknown = node.until(|node| node.unknown.filter(|it| it.total >= 4)).await;
    assert_eq!((unknown.peer, unknown.id, unknown.total), (other, 5, 4));
    expect(&node.handled(&requests, 1).await, &[8], usize::MAX);
    assert_eq!(cleared.count(), 0);
}
