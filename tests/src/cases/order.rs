//! Requests take effect in the order issued, and before a later message is delivered.

use std::ops::Range;

use fastrand::Rng;
use transom_core::endpoint::{Atomic, Filter, Key, OpId, Rights};
use transom_core::transfer::eager::cost;

use crate::model::{self, NUMBERS, OPERATIONS};
use crate::node::Node;
use crate::payload::{assert_same, pattern};
use crate::side::Call;

/// A message, and the requests before it. The target's memory starts with a common part, and then
/// has two for each round: one that is written before the message, and one that is read before it.
struct Round {
    tag: u64,
    len: usize,
    written: Range<usize>,
    read: Range<usize>,
}

fn plan(node: &Node, lens: &[usize], common: usize) -> Vec<Round> {
    let (mut rng, choices, mut end) = (Rng::with_seed(node.seed), node.boundaries(), common);
    // Long reads are the ones that are pulled, declined and asked for again.
    let choices = [choices, vec![node.limits[0].large / 3; 8]].concat();
    let round = |(tag, &len)| {
        let [written, read] = [rng.bool(), true].map(|wanted| {
            let start = end;
            end += if wanted { choices[rng.usize(..choices.len())] } else { 0 };
            start..end
        });
        Round { tag, len, written, read }
    };
    (0..).zip(lens).map(round).collect()
}

/// Posts a random request to the common part, applies it to `model`, and returns what its buffer
/// must hold in the end.
fn request(node: &mut Node, key: Key, model: &mut [u8]) -> (OpId, Vec<u8>) {
    let (offset, other) = (node.rng.usize(..64), node.other());
    let (at, model) = (other.at(key, offset as u64), &mut model[offset..]);
    let len = if node.rng.bool() { node.rng.usize(..64) } else { node.rng.usize(..model.len()) };
    let (operation, number) = (OPERATIONS[node.rng.usize(..19)], NUMBERS[node.rng.usize(..10)]);
    let atomic = Atomic { operation, number, fetch: node.rng.bool() };
    match (node.rng.u8(..3), node.side.atomic_limit(other, atomic).min(4)) {
        (0, count @ 1..) => {
            let (arrays, len) = (operation.inputs(), count * number.size());
            let mut buffer = model::numbers(number, arrays * count, &mut node.rng);
            let former = model[..if atomic.fetch { len } else { 0 }].to_vec();
            model::apply(operation, number, &mut model[..len], &buffer);
            let posted = [&buffer[..], &vec![0; former.len()]].concat();
            buffer.extend(former);
            (node.post_bytes(Call::Atomic(at, atomic), &posted).unwrap(), buffer)
        }
        (1, _) => {
            node.rng.fill(&mut model[..len]);
            (node.post_write(at, &model[..len]), model[..len].to_vec())
        }
        _ => (node.post_read(at, len), model[..len].to_vec()),
    }
}

/// Rank 0 waits for nothing. On each message, rank 1 checks what was written before it, and
/// overwrites what was read before it. Half of the time, the memory is a segment.
async fn run(node: &mut Node, lens: &[usize], fillers: usize) {
    let (other, common) = (node.other(), node.limits[0].large / 2);
    let rounds = plan(node, lens, common);
    let mut model = pattern(99, rounds.last().unwrap().read.end.next_multiple_of(4));
    if node.rank == 1 {
        let (key, memory) = if node.rng.bool() {
            node.register(&model, Rights::all(), None)
        } else {
            let memory = node.segment(&model, true);
            let key = node.side.register(memory.spans(0..model.len()), Rights::all(), Some(other));
            (key.unwrap(), memory)
        };
        node.send_key(0, key).await;
        if fillers != 0 {
            node.stand_still().await;
        }
        let filled: Vec<_> = (0..fillers).map(|_| node.post_recv(other, 0)).collect();
        let ops: Vec<_> = lens.iter().map(|&len| node.post_recv(Filter::ANY_TAG, len)).collect();
        for (Round { tag, len, written, read }, op) in rounds.into_iter().zip(ops) {
            assert_eq!(node.wait(op).await.expect(&pattern(tag, len)).tag, tag);
            assert_same(&memory.read(written.clone()), &pattern(!tag, written.len()));
            memory.write(read.start, &vec![0; read.len()]);
        }
        node.finish(filled).await;
        node.recv(other, common).await.expect(&memory.read(0..common));
        return;
    }
    let (key, mut posted) = (node.recv_key(1).await, Vec::new());
    if fillers != 0 {
        node.meet().await;
    }
    posted.extend((0..fillers).map(|_| (node.post_send(other, &[]), Vec::new())));
    for Round { tag, len, written, read } in rounds {
        let mut steps = [0, 1, 2, 3];
        node.rng.shuffle(&mut steps);
        // Some rounds have nothing but a read, which no write then holds back.
        for step in steps {
            let bytes = pattern(!tag, written.len());
            posted.push(match step {
                0 if !written.is_empty() => {
                    (node.post_write(other.at(key, written.start as u64), &bytes), bytes)
                }
                1 => (
                    node.post_read(other.at(key, read.start as u64), read.len()),
                    model[read.clone()].to_vec(),
                ),
                _ if written.is_empty() => continue,
                _ => request(node, key, &mut model[..common]),
            });
        }
        posted.push((node.post_send(other.tag(tag), &pattern(tag, len)), pattern(tag, len)));
        node.dawdle(2).await;
    }
    if fillers != 0 {
        node.meet().await;
    }
    for (op, expected) in posted {
        assert_same(&node.outcome(op).await.unwrap(), &expected);
    }
    node.send(other, &model[..common]).await;
}

pub async fn requests_and_messages_follow_the_model(node: &mut Node) {
    let (mut rng, choices) = (Rng::with_seed(!node.seed), node.boundaries());
    let len = |_| if rng.bool() { 0 } else { choices[rng.usize(..choices.len())] };
    run(node, &(0..20).map(len).collect::<Vec<_>>(), 0).await;
}

/// Everything is posted while the target is stopped, with a message of every size.
pub async fn a_full_fifo_lets_nothing_overtake(node: &mut Node) {
    run(node, &node.boundaries(), node.limits[0].many).await;
}

/// Ahead of the requests are an offer that nobody takes, and more messages than the peer stores.
pub async fn requests_wait_for_no_match_and_no_credit(node: &mut Node) {
    let (other, limits) = (node.other(), node.limits[1]);
    let (count, large) = ((limits.share + limits.reserve) / cost(0) + 5, limits.large);
    if node.rank == 1 {
        let (key, _) = node.register(&pattern(0, large), Rights::all(), None);
        node.send_key(0, key).await;
        node.meet().await;
        node.recv(other, large).await.expect(&pattern(1, large));
        for _ in 0..count {
            node.recv(other, 0).await.expect(&[]);
        }
        return;
    }
    let (key, mut model) = (node.recv_key(1).await, pattern(0, large));
    let mut sends = vec![node.post_send(other, &pattern(1, large))];
    sends.extend((0..count).map(|_| node.post_send(other, &[])));
    for _ in 0..10 {
        let (op, expected) = request(node, key, &mut model);
        assert_same(&node.outcome(op).await.unwrap(), &expected);
    }
    assert!(!node.is_done(sends[0]) && !node.is_done(sends[count]));
    node.meet().await;
    node.finish(sends).await;
}
