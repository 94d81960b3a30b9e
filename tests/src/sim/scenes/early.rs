//! Calls to a peer that has not answered yet, so that nothing is known of what it can do.

use transom_core::endpoint::{Atomic, Error, Filter, Key, Rights};
use transom_core::layout::Capabilities;
use transom_core::transfer::atomic::{NumberType, Operation};

use super::stage::{Bytes, LARGE, room, unanswered};
use crate::payload::pattern;

fn operations_wait_for_the_answer_and_keep_their_order<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = unanswered::<HOST>(seed, Capabilities::all());
    let (memory, copy) = (Bytes::zeroed(8), Bytes::zeroed(8));
    let at = client.id.at(client.engine.register(memory.spans(), Rights::all(), None).unwrap(), 0);
    let ops = [
        server.post_write(at, Bytes::of(1, 8).spans()),
        server.post_read(at, copy.spans()),
        server.post_send(client.id.into(), room(LARGE)),
        server.post_send(client.id.into(), room(8)),
    ];
    server.run();
    assert!(!client.link().has_frame());
    assert_eq!(server.lend(client.id, 1).err(), Some(Error::WouldBlock));
    server.run();
    assert_eq!(server.take_room(), None);

    server.link(client.id).unwrap().attach().unwrap();
    let receives =
        [(); 2].map(|()| client.engine.post_recv(Filter::UNTAGGED, room(LARGE)).unwrap());
    client.settle(&mut server);
    assert_eq!(ops.map(|op| server.length(op.unwrap())), [8, 8, LARGE, 8].map(|it| Some(Ok(it))));
    assert_eq!(receives.map(|op| client.engine.length(op)), [Some(Ok(LARGE)), Some(Ok(8))]);
    assert_eq!((copy.to_vec(), server.take_room()), (pattern(1, 8), Some(client.id)));
}

fn what_the_peer_turns_out_to_lack_fails_then<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = unanswered::<HOST>(seed, Capabilities::MATCHING);
    let at = client.id.at(Key::from_alias(1), 0);
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U8, fetch: false };
    let ops = [
        server.post_send(client.id.active(1, 0), room(LARGE / 4)),
        server.post_write(at, room(8)),
        server.post_atomic(at, sum, room(1)),
    ];
    server.run();
    server.link(client.id).unwrap().attach().unwrap();
    server.run();
    assert_eq!(ops.map(|op| server.length(op.unwrap())), [Some(Err(Error::Unsupported)); 3]);
    assert!(!client.link().has_frame());
}

in_both_profiles! {
    operations_wait_for_the_answer_and_keep_their_order,
    what_the_peer_turns_out_to_lack_fails_then,
}
