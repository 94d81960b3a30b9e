//! Peers that stop half-way: what they cost the others, and that they lose nothing by it.

#![allow(unsafe_code)]

use transom_core::endpoint::{Filter, Options, Rights, Wait};
use transom_core::transfer::Spans;
use transom_core::transfer::eager::{self, Label};

use super::Words;
use super::port::visits;
use super::setup::Engine;
use super::work::{Client, star};
use crate::payload::pattern;

fn fall_idle(server: &mut Engine<Words>) {
    (0..3).for_each(|_| _ = server.sweep(0, |_| true));
}

/// Clients that read nothing, to each of which the server has more to send than a FIFO holds.
pub fn blocked_peers() {
    const BLOCKED: usize = 50;
    let (mut server, mut clients) = star(BLOCKED + 1, 1 << 20);
    let (busy, blocked) = clients.split_last_mut().unwrap();
    let mut last_sends = Vec::new();
    for client in &*blocked {
        let sends = (0..40).map(|_| server.post_send(client.ids[1].into(), Spans::default()));
        last_sends.push(sends.map(Result::unwrap).fold(None, |_, send| Some(send)).unwrap());
    }
    let mut exchange = |server: &mut Engine<Words>| {
        busy.send(server, None, Options::SILENT);
        server.try_recv(busy.ids[1].into(), &mut []).unwrap();
        visits(|| assert!(!server.progress())).1
    };
    assert!(exchange(&mut server) >= BLOCKED);

    fall_idle(&mut server);
    let idle = exchange(&mut server);
    assert!(idle < 10, "a poll takes {idle} visits beside {BLOCKED} blocked peers");

    // Room is noticed by polls, by a sweep, and by the last look before a sleep.
    let ways: [fn(&mut Engine<Words>) -> bool; 3] = [
        |server| (0..100).any(|_| server.progress()),
        |server| server.sweep(0, |_| true),
        |server| server.arm(0) == Wait::No,
    ];
    for ((client, send), notices) in blocked.iter_mut().zip(last_sends).zip(ways) {
        fall_idle(&mut server);
        assert!(!server.is_done(send) && !notices(&mut server));
        fall_idle(&mut server);
        client.engine.progress();
        assert!(notices(&mut server));
        client.settle(&mut server);
        assert!(server.take_result(send).unwrap().is_ok());
    }
}

/// A message that pays as it goes, as a plain link's does, and of which a receive has had a part.
pub fn plain_stream() {
    for (reserve, has_room) in [(1 << 20, true), (0, false)] {
        let (mut server, mut clients) = star(1, reserve);
        let (Client { engine, ids }, message) = (&mut clients[0], pattern(1, 50_000));
        let (mut sender, mut buffer) = (eager::Sender::new(false), vec![0; message.len()]);
        let mut pump = || sender.pump(engine.link(ids[0]).unwrap(), Label::NONE, &message[..]);
        // SAFETY: each receive ends before the buffer is used.
        let room = |buffer: &mut [u8]| unsafe { Spans::one(&raw mut *buffer) };
        let mut op = server.post_tentative(Filter::UNTAGGED, room(&mut buffer)).unwrap();
        for _ in 0..20 {
            assert!(pump().is_pending());
            while server.progress() {}
        }
        assert_eq!(server.put_back(op).is_some(), has_room);
        if has_room {
            assert!(server.status(ids[1]).unwrap().1.held > 2000);
            buffer.fill(0);
            // What comes meanwhile goes to the store too.
            assert!(pump().is_pending() && server.progress());
            op = server.post_recv(Filter::UNTAGGED, room(&mut buffer)).unwrap();
        }
        let sent = (0..10_000).map(|_| (server.progress(), pump()).1).find(|it| it.is_ready());
        assert_eq!(sent, Some(Ok(()).into()));
        assert_eq!(server.take_result(op).unwrap().unwrap().len, message.len());
        assert!(buffer == message && server.status(ids[1]).unwrap().1.held == 0);
    }
}

/// The oldest stored messages are those of a peer which a receive leaves out.
pub fn passing() {
    const PEERS: usize = 500;
    for backlog in [1, 100] {
        let (mut server, mut clients) = star(PEERS, 1 << 20);
        (0..backlog).for_each(|_| clients[0].send(&mut server, Some(1), Options::SILENT));
        for client in &mut clients[1..] {
            client.send(&mut server, None, Options::SILENT);
            server.try_recv(Filter::UNTAGGED, &mut []).unwrap();
        }
        let stalled = [clients[0].ids[1]];
        assert_eq!(server.stored_except(&Filter::ANY_TAG, &stalled), None);
        for (client, tag) in [(7, 2), (3, 3), (7, 4)] {
            clients[client].send(&mut server, Some(tag), Options::SILENT);
        }
        let (found, count) = visits(|| server.stored_except(&Filter::ANY_TAG, &stalled));
        assert_eq!(found.map(|it| (it.peer, it.tag)), Some((clients[7].ids[1], 2)));
        assert!(count < PEERS / 2, "{count} visits");
    }
}

/// The event of a write waits for a free operation, so its peer must not fall idle. With `sends`, a
/// send wants the same operation.
pub fn last_operation(sends: bool) {
    let (mut server, mut clients) = star(1, 0);
    let (client, mut memory) = (&mut clients[0], [0]);
    // SAFETY: the server is not called again once the memory has gone, and the bytes are static.
    let (room, bytes) = unsafe { (Spans::one(&raw mut memory[..]), || Spans::one(&b"x"[..])) };
    let key = server.register(room, Rights::WRITE, None).unwrap();
    let receives = std::iter::from_fn(|| server.post_recv(Filter::tag(1), Spans::default()).ok());
    let last = receives.last().unwrap();
    client.engine.post_write(client.ids[0].at(key, 0).data(1), bytes()).unwrap();
    client.settle(&mut server);
    fall_idle(&mut server);
    server.cancel(last);
    assert!(server.take_result(last).is_some() && !server.has_written());
    let accepted = sends && server.post_send(client.ids[1].into(), bytes()).is_ok();
    assert!(sends || server.progress() && server.has_written());
    client.settle(&mut server);
    assert_eq!(client.engine.try_recv(Filter::UNTAGGED, &mut [0]).is_ok(), accepted);
}
