//! Peers that stop half-way: what they cost the others, and that they lose nothing by it.

use transom_core::endpoint::{Error, Filter, Options, Rights, Wait};
use transom_core::transfer::Spans;
use transom_core::transfer::eager::{self, Label};

use super::stage::{Bytes, LARGE, Side, pair, play, room, star};
use crate::payload::pattern;
use crate::sim::port::visits;

/// Clients that read nothing, to each of which the server has more to send than a FIFO holds.
#[test]
fn peers_with_full_fifos_are_not_polled_until_they_make_room() {
    const BLOCKED: usize = 50;
    let (mut server, mut clients) = star::<true, { BLOCKED + 1 }>(1, |setup| setup.ops = 1 << 16);
    let (busy, blocked) = clients.split_last_mut().unwrap();
    let mut last_sends = Vec::new();
    for client in &*blocked {
        let sends = (0..40).map(|_| server.post_send(client.id.into(), Spans::default()));
        last_sends.push(sends.map(Result::unwrap).fold(None, |_, send| Some(send)).unwrap());
    }
    let mut exchange = |server: &mut Side| {
        busy.send(server, None, Options::SILENT);
        server.try_recv(busy.id.into(), &mut []).unwrap();
        visits(|| assert!(!server.progress())).1
    };
    assert!(exchange(&mut server) >= BLOCKED);

    server.fall_idle();
    let idle = exchange(&mut server);
    assert!(idle < 10, "a poll takes {idle} visits beside {BLOCKED} blocked peers");

    // Room is noticed by polls, by a sweep, and by the last look before a sleep.
    let ways: [fn(&mut Side) -> bool; 3] = [
        |server| (0..100).any(|_| server.progress()),
        |server| server.sweep(0, |_| true),
        |server| server.arm(0) == Wait::No,
    ];
    for ((client, send), notices) in blocked.iter_mut().zip(last_sends).zip(ways) {
        server.fall_idle();
        assert!(!server.is_done(send) && !notices(&mut server));
        server.fall_idle();
        client.engine.progress();
        assert!(notices(&mut server));
        client.settle(&mut server);
        assert!(server.take_result(send).unwrap().is_ok());
    }
}

/// A message that pays as it goes, as a plain link's does, and of which a receive has had a part.
#[test]
fn a_stalled_plain_stream_goes_back_to_the_store_if_that_has_room() {
    for (reserve, has_room) in [(1 << 20, true), (0, false)] {
        let (mut server, mut client) = pair::<true>(1, |setup| setup.reserve = reserve);
        let (message, peer) = (pattern(1, 500_000), client.id);
        let (mut sender, mut buffer) = (eager::Sender::new(false), Bytes::zeroed(message.len()));
        let mut pump = || sender.pump(client.link(), Label::NONE, &message[..]);
        let mut op = server.post_tentative(Filter::UNTAGGED, buffer.spans()).unwrap();
        for _ in 0..4 {
            assert!(pump().is_pending());
            while server.progress() {}
        }
        assert_eq!(server.put_back(op).is_some(), has_room);
        if has_room {
            assert!(server.status(peer).unwrap().1.held > 2000);
            buffer = Bytes::zeroed(message.len());
            // What comes meanwhile goes to the store too.
            assert!(pump().is_pending() && server.progress());
            op = server.post_recv(Filter::UNTAGGED, buffer.spans()).unwrap();
        }
        let sent = (0..10_000).map(|_| (server.progress(), pump()).1).find(|it| it.is_ready());
        assert_eq!(sent, Some(Ok(()).into()));
        assert_eq!(server.take_result(op).unwrap().unwrap().len, message.len());
        assert!(buffer.to_vec() == message && server.status(peer).unwrap().1.held == 0);
    }
}

/// The oldest stored messages are those of a peer which a receive leaves out.
#[test]
fn a_receive_passes_a_stalled_sender_without_asking_every_peer() {
    const PEERS: usize = 500;
    for backlog in [1, 100] {
        let (mut server, mut clients) = star::<true, PEERS>(1, |_| {});
        (0..backlog).for_each(|_| clients[0].send(&mut server, Some(1), Options::SILENT));
        for client in &mut clients[1..] {
            client.send(&mut server, None, Options::SILENT);
            server.try_recv(Filter::UNTAGGED, &mut []).unwrap();
        }
        let stalled = [clients[0].id];
        assert_eq!(server.stored_except(&Filter::ANY_TAG, &stalled), None);
        for (client, tag) in [(7, 2), (3, 3), (7, 4)] {
            clients[client].send(&mut server, Some(tag), Options::SILENT);
        }
        let (found, count) = visits(|| server.stored_except(&Filter::ANY_TAG, &stalled));
        assert_eq!(found.map(|it| (it.peer, it.tag)), Some((clients[7].id, 2)));
        assert!(count < PEERS / 2, "{count} visits");
    }
}

/// The event of a write waits for a free operation, so its peer must not fall idle. With `sends`, a
/// send wants the same operation.
fn last_operation(sends: bool) {
    let (mut server, mut client) = pair::<true>(1, |_| {});
    let key = server.register(room(1), Rights::WRITE, None).unwrap();
    let receives = std::iter::from_fn(|| server.post_recv(Filter::tag(1), Spans::default()).ok());
    let last = receives.last().unwrap();
    client.engine.post_write(client.server.at(key, 0).data(1), room(1)).unwrap();
    client.settle(&mut server);
    server.fall_idle();
    server.cancel(last);
    assert!(server.take_result(last).is_some() && !server.has_written());
    let accepted = sends && server.post_send(client.id.into(), room(1)).is_ok();
    assert!(sends || server.progress() && server.has_written());
    client.settle(&mut server);
    assert_eq!(client.engine.try_recv(Filter::UNTAGGED, &mut [0]).is_ok(), accepted);
}

#[test]
fn a_send_that_is_refused_for_a_full_table_has_not_gone() {
    last_operation(true);
}

#[test]
fn a_peer_whose_work_waits_for_this_side_stays_active() {
    last_operation(false);
}

#[test]
fn an_offer_that_is_put_back_is_passed_over_until_its_sender_moves() {
    play(|seed| {
        let (mut server, mut clients) = star::<true, 2>(seed, |_| {});
        let ([slow, other], filter) = (&mut *clients, Filter::tag(1));
        let first = server.post_tentative(filter, room(LARGE)).unwrap();
        let send = slow.post(1, LARGE);
        // Its next message could move, but must not pass its first.
        slow.post(1, 8);
        server.run();
        assert_eq!(server.frames_if_blocking(first, filter), None);
        other.post(1, LARGE);
        server.run();
        assert!(server.frames_if_blocking(first, filter).is_some());
        assert_eq!(server.frames_if_blocking(first, filter.peer(slow.id)), None);
        assert_eq!(
            server.peek(filter.peer(slow.id)).map(|it| it.len),
            Some(8),
            "the offer is taken"
        );

        assert_eq!([server.put_back(first), server.put_back(first)], [Some(()), None]);
        assert_eq!(server.pass_stalled(filter), filter.peer(other.id));
        assert_eq!(server.pass_stalled(filter.peer(slow.id)), filter.peer(slow.id));
        slow.settle(&mut server);
        assert_eq!(server.pass_stalled(filter), filter.peer(slow.id));

        let buffer = Bytes::zeroed(LARGE);
        let second = server.post_tentative(filter, buffer.spans()).unwrap();
        assert_eq!(server.confirm_if_done(second), None);
        slow.settle(&mut server);
        assert_eq!(
            (server.confirm_if_done(second), server.length(second)),
            (Some(()), Some(Ok(LARGE)))
        );
        assert!(
            buffer.to_vec() == pattern(1, LARGE) && slow.engine.length(send) == Some(Ok(LARGE))
        );
        assert_eq!(server.try_recv(filter, &mut [0; 8]).map(|it| it.len), Ok(8));
        assert_eq!(server.try_recv(filter.peer(slow.id), &mut []), Err(Error::WouldBlock));
        assert_eq!(server.status(slow.id).unwrap().1.held, 0);
    });
}

#[test]
fn an_offer_that_is_put_back_goes_to_a_receive_that_was_posted_meanwhile() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, |_| {});
        let first = server.post_tentative(Filter::tag(1), room(LARGE)).unwrap();
        client.post(1, LARGE);
        server.run();
        let buffer = Bytes::zeroed(LARGE);
        let second = server.post_recv(Filter::tag(1), buffer.spans()).unwrap();
        server.put_back(first).unwrap();
        client.settle(&mut server);
        assert!(server.length(second) == Some(Ok(LARGE)) && buffer.to_vec() == pattern(1, LARGE));
    });
}
