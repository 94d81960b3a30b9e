//! Atomics, against a plain model and against each other.

use transom_core::endpoint::{Atomic, Error, Rights};
use transom_core::layout::MAX_FETCH;
use transom_core::transfer::atomic::{NumberType, Operation};

use crate::model::{self, NUMBERS, OPERATIONS};
use crate::node::Node;
use crate::side::Call;

/// The most numbers that the format lets rank 0 put in one atomic.
fn limit(node: &Node, Atomic { operation, number, fetch }: Atomic) -> usize {
    let frame = node.limits[0].buffer.max(node.limits[0].inline - 24);
    let bytes = match (operation.inputs(), fetch) {
        _ if !model::is_defined(operation, number) => 0,
        (0, false) => 0,
        (0, true) => MAX_FETCH as usize,
        (inputs, false) => frame / inputs,
        (inputs, true) => (frame / inputs).min(MAX_FETCH as usize),
    };
    bytes / number.size()
}

/// Each array is written with a byte on either side, changed, and read back.
pub async fn every_operation_on_every_type_follows_the_model(node: &mut Node) {
    let other = node.other();
    if node.rank == 1 {
        let size = node.limits[0].inject + 2 * MAX_FETCH as usize;
        let (key, _) = node.register(&vec![0; size], Rights::all(), None);
        return node.send_key(0, key).await;
    }
    let key = node.recv_key(1).await;
    for number in NUMBERS {
        let mut posted = Vec::new();
        for operation in OPERATIONS {
            let atomic = Atomic { operation, number, fetch: node.rng.u8(..4) != 0 };
            let (most, size, offset) = (limit(node, atomic), number.size(), node.rng.u64(..16));
            assert_eq!(node.side.atomic_limit(other, atomic), most, "{atomic:?}");
            let call = Call::Atomic(other.at(key, offset + 1), atomic);
            let arrays = (operation.inputs() + usize::from(atomic.fetch)).max(1);
            let (len, limit) = ((most + 1) * size, most * size);
            let refusal =
                if most == 0 { Error::Unsupported } else { Error::OverLimit { len, limit } };
            assert_eq!(node.post_room(call, arrays * len), Err(refusal), "{atomic:?}");
            if arrays * size > 1 {
                assert_eq!(node.post_room(call, arrays * size - 1), Err(Error::BadArgument));
            }
            if most == 0 {
                continue;
            }
            let count = if node.rng.u8(..8) == 0 { most } else { node.rng.usize(0..=most.min(8)) };
            let before = [&[7], &model::numbers(number, count, &mut node.rng)[..], &[7]].concat();
            let inputs = model::numbers(number, arrays * count, &mut node.rng);
            let ops = [
                node.post_write(other.at(key, offset), &before),
                node.post_bytes(call, &inputs).unwrap(),
                node.post_read(other.at(key, offset), before.len()),
            ];
            posted.push((atomic, before, inputs, ops));
        }
        for (atomic, before, mut buffer, [write, op, read]) in posted {
            let (len, former) = (before.len() - 2, &before[1..before.len() - 1]);
            let mut new = former.to_vec();
            model::apply(atomic.operation, number, &mut new, &buffer);
            if atomic.fetch {
                buffer[atomic.operation.inputs() * len..].copy_from_slice(former);
            }
            node.finish([write]).await;
            assert_eq!(node.outcome(op).await.as_ref(), Ok(&buffer), "{atomic:?}");
            let after = node.outcome(read).await.unwrap();
            assert_eq!((after[0], after[len + 1]), (7, 7), "{atomic:?}");
            let same = model::is_same(number, &after[1..=len], &new);
            assert!(
                same,
                "{atomic:?} on {former:x?} with {buffer:x?} gave {after:x?}, not {new:x?}"
            );
        }
    }
}

/// Three ranks draw tickets from a pair of counters, and hand them in. None may see the two differ.
pub async fn no_update_of_a_shared_counter_is_lost(node: &mut Node) {
    const EACH: u32 = 40;
    if node.rank == 0 {
        let (key, _) = node.register(&[0; 8], Rights::all(), None);
        let mut tickets = Vec::new();
        for rank in 1..4 {
            node.send_key(rank, key).await;
        }
        for rank in 1..4 {
            tickets.extend(node.recv(node.peer(rank), EACH as usize).await.bytes);
        }
        tickets.sort_unstable();
        return assert!(tickets.into_iter().eq(0..3 * EACH as u8));
    }
    let at = node.peer(0).at(node.recv_key(0).await, 0);
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U32, fetch: true };
    let numbers = [1u32, 1, 0, 0].map(u32::to_le_bytes).concat();
    let draw = |_| node.post_bytes(Call::Atomic(at, sum), &numbers).unwrap();
    let (ops, mut tickets): (Vec<_>, _) = ((0..EACH).map(draw).collect(), Vec::new());
    for op in ops {
        let numbers = node.outcome(op).await.unwrap();
        assert_eq!(numbers[8..12], numbers[12..]);
        tickets.push(numbers[8]);
    }
    assert!(tickets.is_sorted());
    node.send(node.peer(0), &tickets).await;
}
