//! A host that sleeps, or has stopped polling a peer, misses nothing.

use transom_core::endpoint::{Error, Filter, Key, Options, Rights, Wait};
use transom_core::link::Sleep;

use super::stage::{Client, EAGER, LARGE, Side, pair, play, room, star};

#[test]
fn a_call_that_names_an_idle_peer_has_it_polled() {
    let calls: [fn(&mut Side, &Client); 4] = [
        |server, client| _ = server.link(client.id),
        |server, client| _ = server.post_recv(Filter::tag(2).peer(client.id), room(0)),
        |server, client| _ = server.peek(client.id.into()),
        |server, client| _ = server.post_write(client.id.at(Key::from_alias(0), 0), room(0)),
    ];
    for (call, seed) in calls.into_iter().zip(0..) {
        let (mut server, mut client) = pair(seed, |_| {});
        let receive = server.post_recv(Filter::tag(1), room(0)).unwrap();
        server.fall_idle();
        client.post(1, 0);
        call(&mut server, &client);
        server.step();
        assert_eq!(server.length(receive), Some(Ok(0)), "call {seed}");
    }
}

#[test]
fn a_peer_stays_active_if_its_port_says_so_or_its_handler_waits() {
    let (mut server, mut client) = pair::<true>(0, |_| {});
    (0..3).for_each(|_| _ = server.sweep(0, |_| false));
    client.post(1, 0);
    assert!(server.step());

    let receives = std::iter::from_fn(|| server.post_recv(Filter::tag(2), room(0)).ok());
    let last = receives.last().unwrap();
    let fetched = client.engine.post_send(client.server.active(1, 0), room(5000)).unwrap();
    client.settle(&mut server);
    server.fall_idle();
    server.cancel(last);
    server.take_result(last);
    assert!(server.progress(), "the fetch needs only that operation");
    client.settle(&mut server);
    assert_eq!(client.engine.length(fetched), Some(Ok(5000)));
}

#[test]
fn a_side_that_has_polled_looks_again_on_a_timer() {
    const MILLISECOND: u64 = 1_000_000;
    let (mut server, mut client) = pair::<true>(0, |setup| setup.link.sleep = Sleep::WithTimer);
    assert_eq!(server.arm(0), Wait::ForDoorbell);
    for _ in 0..40 {
        client.send(&mut server, None, Options::SILENT);
        server.try_recv(Filter::UNTAGGED, &mut []).unwrap();
    }
    assert_eq!([0, 1].map(|now| server.arm(now)), [Wait::Until(MILLISECOND); 2]);
    server.fall_idle();
    assert_eq!(server.arm(2), Wait::Until(MILLISECOND));
    // Its sender has not rung, and the idle peers are asked only at that time.
    client.post(1, 0);
    assert_eq!(server.arm(MILLISECOND), Wait::No);
    server.run();
    assert_eq!(server.arm(MILLISECOND), Wait::Until(9 * MILLISECOND));
}

#[test]
fn a_loan_that_is_given_back_makes_room() {
    let (mut server, client) = pair::<true>(0, |setup| setup.link.geometry.buffer_count = 2);
    let (loan, message) = (server.lend(client.id, 1).unwrap(), [0; 1000]);
    server.try_send(client.id.into(), &message[..]).unwrap();
    assert_eq!(server.try_send(client.id.into(), &message[..]), Err(Error::WouldBlock));
    server.fall_idle();
    server.give_back(loan);
    server.progress();
    assert_eq!(server.take_room(), Some(client.id));
}

/// Threads that share an endpoint go by this to tell whether another may have work.
#[test]
fn the_news_change_with_every_frame_result_and_room() {
    play(|seed| {
        let (mut server, mut clients) = star::<true, 1>(seed, |_| {});
        let ([client], key) =
            (&mut *clients, server.register(room(8), Rights::WRITE, None).unwrap());
        let changes = |server: &mut Side, step: &dyn Fn(&mut Side)| {
            let before = server.news();
            step(server);
            server.news() != before
        };
        assert!(!changes(&mut server, &Side::run));
        for len in [0, LARGE] {
            client.post(1, len);
            assert!(changes(&mut server, &Side::run));
        }
        client.engine.post_write(client.server.at(key, 0).data(1), room(8)).unwrap();
        assert!(changes(&mut server, &Side::run));
        assert!(changes(&mut server, &|it| _ = it.post_send(client.id.into(), room(0))));
        server.fill_fifo(client.id);
        assert_eq!(server.try_send(client.id.into(), &[0][..]), Err(Error::WouldBlock));
        client.engine.run();
        assert!(changes(&mut server, &Side::run));
    });
}

#[test]
fn only_open_sends_keep_a_side_from_being_flushed() {
    let (mut server, mut client) = pair::<true>(0, |_| {});
    let receive = server.post_recv(Filter::tag(1), room(LARGE)).unwrap();
    client.post(1, LARGE);
    server.run();
    assert_eq!((server.is_flushed(), server.serials(client.id).1), (true, None));
    assert_eq!(server.stages(client.id, 10), [0, 0, 0, 1]);
    let flush = server.post_flush(client.id).unwrap();
    while client.link().has_frame() {
        client.link().consume().unwrap();
    }
    client.link().report();
    server.run();
    assert!(server.is_done(flush) && !server.is_done(receive));

    let [first, _] = [EAGER, LARGE]
        .map(|len| server.post_read(client.id.at(Key::from_alias(0), 0), room(len)).unwrap());
    let (latest, oldest) = server.serials(client.id);
    assert_eq!((server.is_flushed(), oldest), (false, Some(latest - 1)));
    server.abort(first, Error::TimedOut);
    assert_eq!(server.serials(client.id).1, Some(latest));
    assert_eq!(server.stages(client.id, 10), [0, 0, 1, 1]);
}

#[test]
fn among_many_active_peers_an_idle_one_is_heard_within_few_polls() {
    const HALF: usize = 256;
    let (mut server, mut clients) = star::<true, { 2 * HALF }>(0, |_| {});
    server.fall_idle();
    clients[..HALF].iter().for_each(|it| _ = server.link(it.id));
    for client in clients[HALF..].iter_mut().step_by(37) {
        let receive = server.post_recv(Filter::tag(1), room(0)).unwrap();
        client.post(1, 0);
        (0..6).for_each(|_| _ = server.progress());
        assert_eq!(server.length(receive), Some(Ok(0)));
    }
}
