//! A host's tables: they grow, give memory back, and lose nothing when there is none.

use std::sync::mpsc;

use transom_core::endpoint::{Error, Filter, Options, Rights};

use super::stage::{Bytes, EAGER, pair, play, room};
use crate::payload::pattern;
use crate::sim::heap::{HELD, LIMIT};

/// Runs `run` on a heap that has nothing more to give.
fn starved<T>(run: impl FnOnce() -> T) -> T {
    LIMIT.set(0);
    (run(), LIMIT.set(usize::MAX)).0
}

#[test]
fn without_memory_a_sender_keeps_its_share_and_loses_nothing() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, |_| {});
        let (count, mut buffer) = (20, [0; EAGER]);
        let sends: Vec<_> = (0..count).map(|tag| client.post(tag, EAGER)).collect();
        starved(|| {
            assert!(matches!(
                server.post_recv(Filter::UNTAGGED, room(0)),
                Err(Error::TooManyOperations(_))
            ));
            for tag in 0..count {
                client.settle(&mut server);
                assert_eq!(server.try_recv(Filter::ANY_TAG, &mut buffer).map(|it| it.tag), Ok(tag));
                assert!(buffer[..] == pattern(tag, EAGER));
            }
        });
        assert!(sends.into_iter().all(|op| client.engine.length(op) == Some(Ok(EAGER))));
    });
}

#[test]
fn tables_that_were_made_ready_need_no_more_memory() {
    let (mut server, mut client) = pair::<true>(0, |_| {});
    let reserve = server.setup.reserve;
    server.preallocate(reserve).and(client.engine.preallocate(reserve)).unwrap();
    let held = HELD.get();
    let key = server.register(room(8), Rights::READ, None).unwrap();
    client.engine.post_read(client.server.at(key, 0), room(8)).unwrap();
    for tag in 0..250 {
        client.send(&mut server, Some(tag), Options::SILENT);
        server.post_recv(Filter::tag(1000 + tag), room(0)).unwrap();
    }
    assert_eq!(HELD.get(), held);
}

#[test]
fn a_burst_of_messages_or_of_receives_leaves_little_memory_behind() {
    const BURST: u64 = 10_000;
    for stores in [true, false] {
        let (mut server, mut client) =
            pair::<true>(0, |it| (it.reserve, it.ops) = (1 << 26, 1 << 16));
        let before = HELD.get();
        if stores {
            (0..BURST).for_each(|tag| client.send(&mut server, Some(tag), Options::SILENT));
            (0..BURST).for_each(|tag| _ = server.try_recv(Filter::tag(tag), &mut []).unwrap());
        } else {
            let ops = (0..BURST).map(|tag| server.post_recv(Filter::tag(tag), room(0)).unwrap());
            let mut ops: Vec<_> = ops.collect();
            fastrand::Rng::with_seed(1).shuffle(&mut ops);
            ops.into_iter().for_each(|op| _ = (server.cancel(op), server.take_result(op)));
        }
        let peak = HELD.get() - before;
        let steps = (0..100).take_while(|_| server.is_slack() && (server.trim(), true).1).count();
        let left = HELD.get() - before;
        assert!(
            (2..100).contains(&steps) && left < peak / 3,
            "{left} of {peak} after {steps} steps"
        );
        // What is left works.
        let ops =
            [0, 1, BURST].map(|tag| (tag, server.post_recv(Filter::tag(tag), room(0)).unwrap()));
        for (tag, op) in ops {
            client.send(&mut server, Some(tag), Options::SILENT);
            assert_eq!(server.length(op), Some(Ok(0)));
        }
    }
}

#[test]
fn the_buffer_for_short_active_messages_grows_to_the_longest_frame() {
    const LEN: usize = 40_000;
    let (mut server, mut client) = pair::<true>(0, |setup| {
        (setup.link.geometry.buffer_size, setup.active_limit) = (1 << 16, LEN);
        setup.endpoint = setup.endpoint.eager_limit(LEN).share(2 * LEN as u32);
    });
    let (told, payloads) = mpsc::channel();
    server.replace_handler(1, Some(Box::new(move |it| told.send(it.payload.to_vec()).unwrap())));
    client.engine.try_send(client.server.active(1, 0), &Bytes::of(1, LEN).spans()).unwrap();
    server.run();
    assert!(payloads.try_iter().eq([pattern(1, LEN)]));
}
