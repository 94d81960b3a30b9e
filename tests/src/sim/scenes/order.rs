//! Who gets a message, and what it may not overtake, where a short way could skip the question.

use std::iter::from_fn;

use fastrand::Rng;
use transom_core::endpoint::{Error, Filter, Message, Options, Rights};
use transom_core::layout::{KIND_MESSAGE, KIND_REVOKE, Offer};

use super::stage::{Bytes, LARGE, Side, pair, play, room, star};
use crate::payload::pattern;
use crate::side::Reach;

type Receive = fn(&mut Side, Filter, &mut [u8]) -> Option<Result<Message, Error>>;

/// The ways in which a blocking receive takes the next frame without an operation.
const DIRECT: [Receive; 3] = [
    |side, filter, buffer| side.recv_usual(filter, buffer).ok(),
    |side, filter, buffer| side.recv_next(filter, buffer),
    |side, filter, buffer| side.recv_front(filter, buffer),
];

#[test]
fn a_direct_receive_passes_no_stored_message_and_robs_no_posted_receive() {
    play(|seed| {
        for (direct, is_named) in DIRECT.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (mut server, mut client) = pair::<true>(seed, |_| {});
            let filter = if is_named { Filter::tag(1).peer(client.id) } else { Filter::tag(1) };
            // This notes that the store has another tag only, which must not outlast the next message.
            client.send(&mut server, Some(9), Options::SILENT);
            assert_eq!(direct(&mut server, filter, &mut [0; 8]), None);
            client.post(1, 1);
            server.run();
            client.post(1, 2);
            assert_eq!(direct(&mut server, filter, &mut [0; 8]), None);
            assert_eq!(server.try_recv(filter, &mut [0; 8]).map(|it| it.len), Ok(1));

            let posted = server.post_recv(Filter::ANY_TAG.ignore(3), room(8)).unwrap();
            assert_eq!(direct(&mut server, filter, &mut [0; 8]), None);
            server.run();
            assert_eq!(server.length(posted), Some(Ok(2)));
        }
    });
}

#[test]
fn a_direct_receive_takes_only_its_own_kind_and_writes_only_its_buffer() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, |_| {});
        let filter = Filter::tag(1).peer(client.id);
        for (to, options) in [
            (client.server.tag(2), Options::SILENT),
            (client.server.active(0, 1), Options::SILENT),
            (client.server.tag(1), Options::DELIVERED),
        ] {
            client.engine.post_send(to.options(options), room(1)).unwrap();
            for (direct, filter) in
                DIRECT.into_iter().flat_map(|it| [(it, filter), (it, filter.view())])
            {
                assert_eq!(direct(&mut server, filter, &mut [0; 8]), None);
            }
            server.run();
        }
        client.post(3, 9);
        let mut buffer = [0; 9];
        let truncated = Error::Truncated { peer: client.id, tag: 3, len: 9 };
        assert_eq!(server.try_recv(Filter::tag(3), &mut buffer[..8]), Err(truncated));
        assert_eq!((&buffer[..8], buffer[8]), (&pattern(3, 9)[..8], 0));
    });
}

fn the_oldest_receive_wins_in_whatever_queue_it_waits<const HOST: bool>(seed: u64) {
    let (exact, masked) = (Filter::tag, Filter::ANY_TAG);
    // In the second row, the receive for tag 1 has had to leave the front queue, which is then empty.
    for filters in [[exact(1), masked, masked], [exact(1), exact(2), masked]] {
        let (mut server, mut client) = pair::<HOST>(seed, |_| {});
        let ops = filters.map(|it| server.post_recv(it.peer(client.id), room(8)).unwrap());
        server.cancel(ops[1]);
        [1, 2].into_iter().for_each(|len| _ = client.post(1, len));
        server.run();
        assert_eq!([ops[0], ops[2]].map(|op| server.length(op)), [Some(Ok(1)), Some(Ok(2))]);
        assert_eq!(server.stages(client.id, 10), [0; 4]);
    }
}

fn busy_peers_take_turns_at_a_receive_from_any<const HOST: bool>(seed: u64) {
    let (mut server, mut clients) = star::<HOST, 3>(seed, |_| {});
    clients.iter_mut().for_each(|client| (0..3).for_each(|_| _ = client.post(1, 0)));
    let mut next = || server.try_recv(Filter::tag(1), &mut []).unwrap().peer;
    for _ in 0..3 {
        let mut lap = [(); 3].map(|()| next());
        lap.sort();
        assert_eq!(lap, clients.each_ref().map(|it| it.id));
    }
}

fn no_message_passes_a_read<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let key = server.register(room(LARGE), Rights::READ, None).unwrap();
    let (to, engine) = (client.server, &mut client.engine);
    // After a first message, the next would take the shortest way.
    engine.try_send(to.tag(0), &[0][..]).unwrap();
    engine.run();
    let reads = [8, LARGE].map(|len| engine.post_read(to.at(key, 0), room(len)).unwrap());
    for (read, tag) in reads.into_iter().zip(1..) {
        assert_eq!(client.engine.try_send(to.tag(tag), &[0][..]), Err(Error::WouldBlock));
        assert_eq!(client.engine.take_room(), None);
        while client.engine.length(read).is_none() {
            server.progress();
            client.engine.progress();
        }
    }
    client.settle(&mut server);
    assert_eq!(client.engine.take_room(), Some(to));

    let read = client.engine.post_read(to.at(key, 0), room(LARGE)).unwrap();
    [1, LARGE].into_iter().for_each(|len| _ = client.post(3, len));
    while client.engine.length(read).is_none() {
        assert_eq!(server.peek(Filter::tag(3)), None);
        client.engine.progress();
    }
}

fn no_message_passes_a_revocation<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let offered = server.post_send(client.id.into(), room(LARGE)).unwrap();
    server.fill_fifo(client.id);
    server.abort(offered, Error::TimedOut);
    while client.link().has_frame() {
        client.link().consume().unwrap();
    }
    client.link().report();
    assert_eq!(server.try_send(client.id.into(), &[0; 8][..]), Ok(()));
    client.intercept::<Offer>(KIND_REVOKE);
    client.intercept::<u64>(KIND_MESSAGE);
}

fn a_buffer_for_many_is_filled_as_its_filter_says<const HOST: bool>(seed: u64) {
    // The last message is the one that leaves less than the minimum, or finds no operation.
    for (filter, ops, expected) in [
        (Filter::tag(1), 256, &[(0, true), (8, true), (16, false)][..]),
        (Filter::tag(1).packed(), 256, &[(0, true), (5, true), (10, true), (15, false)]),
        (Filter::tag(1), 2, &[(0, true), (8, false)]),
    ] {
        let (mut server, mut client) = pair::<HOST>(seed, |setup| setup.ops = ops);
        let (buffer, message) = (Bytes::zeroed(24), pattern(1, 5));
        (0..5).for_each(|_| client.engine.try_send(client.server.tag(1), &message[..]).unwrap());
        server.run();
        server.post_multi_recv(filter, buffer.spans(), 8).unwrap();
        let parts: Vec<_> =
            from_fn(|| server.next_completion()).map(|it| (it.offset, it.more)).collect();
        assert_eq!(parts, expected);
        assert!(parts.iter().all(|&(at, _)| buffer.to_vec()[at..][..5] == message));
    }
}

#[test]
fn a_message_that_follows_an_unmatched_one_does_not_pass_it() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, |_| {});
        // The first is stored in the very poll that finds the second.
        [2000, 8].into_iter().for_each(|len| _ = client.post(1, len));
        let lens =
            [(); 2].map(|()| server.try_recv(Filter::tag(1), &mut [0; 2000]).map(|it| it.len));
        assert_eq!(lens, [Ok(2000), Ok(8)]);
    });
}

#[test]
fn a_read_of_a_segment_follows_all_steps_of_a_long_write() {
    const LEN: usize = 9 << 20;
    let (mut server, mut client) = pair::<true>(0, |setup| setup.reach = Reach::Write);
    let memory = server.shelf.add(LEN, true, &mut Rng::with_seed(1));
    let key = server.grant(Bytes::kept(memory).spans(), Rights::all(), Some(client.id)).unwrap();
    let (at, engine, copy) = (client.server.at(key, 0), &mut client.engine, Bytes::zeroed(LEN));
    let ops =
        [engine.post_write(at, Bytes::of(1, LEN).spans()), engine.post_read(at, copy.spans())];
    engine.run();
    assert_eq!(ops.map(|op| engine.length(op.unwrap())), [Some(Ok(LEN)); 2]);
    assert!(copy.to_vec() == pattern(1, LEN));
}

in_both_profiles! {
    the_oldest_receive_wins_in_whatever_queue_it_waits,
    busy_peers_take_turns_at_a_receive_from_any,
    no_message_passes_a_read,
    no_message_passes_a_revocation,
    a_buffer_for_many_is_filled_as_its_filter_says,
}
