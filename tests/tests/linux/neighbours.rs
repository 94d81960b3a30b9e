//! A peer that is idle, stalled or dead costs the others nothing.

use std::io::IoSliceMut;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use transom_linux::{
    Config, End, Endpoint, Error, Event, Filter, Geometry, OpId, Options, PeerId, Rights, Segment,
};
use transom_tests::payload::{SIZES, assert_same, pattern};

use crate::support::{Actor, BRIEFLY, PATIENCE, connected, event, link, name};

const LARGE: usize = 1 << 20;
/// A sender with this region moves 2 KiB at most each time that it makes progress.
const NARROW: Geometry =
    Geometry { line: 64, slot_size: 64, slot_count: 8, buffer_size: 1024, buffer_count: 2 };

#[test]
fn idle_peers_do_not_keep_the_reserve_from_a_new_one() {
    let name = name();
    let (mut server, mut buffer) = (Endpoint::bind(&name).unwrap(), vec![0; 64 << 10]);
    let _idle = Actor::spawn("senders", &name, &["peers=100", "count=40", "room=65536"]);
    for _ in 0..100 {
        // Each has to ask for credit, since nothing is received before all has come.
        let peer = server.within(PATIENCE).recv_from(Filter::tag(0), &mut []).unwrap().peer;
        (0..40).for_each(|_| assert_eq!(server.try_recv(peer, &mut buffer).unwrap().len, 64 << 10));
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut client, peer) = connected(&name);
            for tag in [1, 2] {
                client.within(PATIENCE).send(peer.tag(tag), &pattern(tag, 32 << 10)).unwrap();
            }
        });
        for tag in [2, 1] {
            let got = server.within(PATIENCE).recv_from(Filter::tag(tag), &mut buffer).unwrap();
            assert_same(&buffer[..got.len], &pattern(tag, 32 << 10));
        }
    });
}

/// A server, and its clients in the same thread.
fn crowd<const N: usize>(config: Config) -> (Endpoint, [(Endpoint, PeerId, PeerId); N]) {
    let name = name();
    let mut server = config.bind(&name).unwrap();
    let clients = [(); N].map(|()| {
        let mut client = Config::new().linger(Duration::ZERO).open().unwrap();
        let (to, id) = link(&mut client, &mut server, &name);
        (client, to, id)
    });
    (server, clients)
}

fn settle(server: &mut Endpoint, client: &mut Endpoint) {
    while server.progress() | client.progress() {}
}

#[test]
fn credit_that_lies_with_idle_peers_holds_up_no_offer() {
    let (mut server, [(mut idle, to, id), (mut client, peer, _)]) =
        crowd(Config::new().reserve(40_000));
    idle.post_send(to, vec![0; 56_000]).unwrap();
    settle(&mut server, &mut idle);
    server.try_recv(id, &mut vec![0; 56_000]).unwrap();
    for tag in 0..100 {
        client.post_send(peer.tag(tag).options(Options::DELIVERED), Vec::new()).unwrap();
    }
    settle(&mut server, &mut client);
    assert!(server.peek(Filter::tag(99)).is_some());
}

#[test]
fn a_peer_that_a_flood_has_held_up_goes_on_once_that_is_received() {
    let (mut server, mut clients) = crowd(Config::new().reserve(40_000));
    for (client, to, _) in &mut clients {
        (0..300).for_each(|tag| _ = client.post_send(to.tag(tag), Vec::new()).unwrap());
        settle(&mut server, client);
    }
    let [(mut flooder, to, id), (mut client, peer, waiting)] = clients;
    let next = Filter::tag(100).peer(waiting);
    assert_eq!(server.peek(next), None);
    flooder.purge(to);
    // No call names the other peer, and none is long enough after the last to look at all.
    let before = client.peer_info(peer).unwrap().counters.sent.total();
    while server.try_recv(Filter::ANY_TAG.peer(id), &mut []).is_ok() {}
    client.progress();
    let after = client.peer_info(peer).unwrap().counters.sent.total();
    assert!(after.messages > before.messages);
    settle(&mut server, &mut client);
    assert!(server.peek(next).is_some());
}

#[test]
fn answers_that_a_sender_does_not_read_take_no_operations() {
    const SENDS: usize = 400;
    let (mut server, [(mut client, to, id)]) = crowd(Config::new().max_operations(8));
    for _ in 0..SENDS {
        client.post_send(to.tag(0).options(Options::DELIVERED), Vec::new()).unwrap();
    }
    settle(&mut server, &mut client);
    (0..SENDS).for_each(|_| {
        _ = server.within(PATIENCE).recv_from(Filter::tag(0).peer(id), &mut []).unwrap()
    });
    std::thread::scope(|scope| {
        scope.spawn(|| server.within(PATIENCE).close().unwrap());
        for _ in 0..SENDS {
            let Event::Completed(done) = event(&mut client) else { panic!("an answer is lost") };
            done.result.unwrap();
        }
    });
}

#[test]
fn a_crowd_that_is_killed_leaves_its_messages_and_then_its_places() {
    const PEERS: usize = 50;
    let name = name();
    let mut server = Config::new().max_peers(PEERS).bind(&name).unwrap();
    let crowd = Actor::spawn("senders", &name, &[&format!("peers={PEERS}"), "count=60", "room=8"]);
    let mut last = || server.within(PATIENCE).recv_from(Filter::tag(0), &mut []).unwrap().peer;
    let peers = [(); PEERS].map(|()| last());
    let mut open =
        peers.map(|peer| server.post_recv(Filter::tag(1).peer(peer), vec![]).unwrap()).to_vec();
    drop(crowd);
    let mut alive = peers.to_vec();
    while !alive.is_empty() {
        match event(&mut server) {
            Event::Joined(_) => {}
            Event::Completed(done) => {
                assert!(matches!(done.result, Err(Error::PeerGone(_, End::Died))), "{done:?}");
                open.retain(|&op| op != done.op);
            }
            Event::Left(peer, End::Died) => alive.retain(|&other| other != peer),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(open, []);
    for number in 0..60 {
        for peer in peers {
            assert_eq!(server.within(PATIENCE).recv_vec(peer, 8).unwrap().0, pattern(number, 8));
        }
    }
    let _next = Actor::spawn("senders", &name, &[&format!("peers={PEERS}"), "count=0"]);
    for _ in peers {
        server.within(PATIENCE).recv_from(Filter::tag(0), &mut []).unwrap();
    }
}

/// A revocation would void the pull that another peer has in flight.
#[test]
fn a_withdrawn_key_is_revoked_only_at_its_reader() {
    let name = name();
    let mut server = Endpoint::bind(&name).unwrap();
    let [(mut reader, key), (mut other, _)] = [0, 1].map(|seed| {
        let mut client = Endpoint::new().unwrap();
        let (peer, _) = link(&mut client, &mut server, &name);
        let key = server.register(pattern(seed, LARGE), Rights::READ, None).unwrap();
        let read = client.post_read(peer.at(key, 0), vec![0; LARGE]).unwrap();
        while server.progress() | client.progress() {}
        assert_same(&client.wait(read).unwrap().buffer, &pattern(seed, LARGE));
        while !client.arm() {}
        (client, key)
    });
    server.withdraw(key).unwrap();
    server.progress();
    assert_eq!([reader.arm(), other.arm()], [false, true]);
}

/// A sender that makes progress only when told to, and whose memory the server cannot read.
struct Stalled {
    endpoint: Endpoint,
    server: PeerId,
    id: PeerId,
}

impl Stalled {
    fn new(server: &mut Endpoint, name: &str, geometry: Geometry) -> Self {
        let mut endpoint = Config::new().peer_copy(false).geometry(geometry).open().unwrap();
        let (server, id) = link(&mut endpoint, server, name);
        Self { endpoint, server, id }
    }

    fn go_on(&mut self, send: OpId) {
        self.endpoint.within(PATIENCE).wait(send).unwrap().result.unwrap();
    }
}

/// `receive` takes an untagged message from any peer. The first sender stalls after its offer, in
/// the middle of an offered message, or in the middle of an eager one.
fn passes_a_stalled_sender(receive: fn(&mut Endpoint) -> (PeerId, Vec<u8>)) {
    let cases = [(Config::GEOMETRY, LARGE, 0), (NARROW, 100_000, 2), (NARROW, 10_000, 2)];
    for ((geometry, len, steps), waits) in cases.iter().flat_map(|&it| [(it, false), (it, true)]) {
        let name = name();
        let mut server = Endpoint::bind(&name).unwrap();
        let (mut stalled, mut other) =
            (Stalled::new(&mut server, &name, geometry), Endpoint::new().unwrap());
        let (to_server, other_id) = link(&mut other, &mut server, &name);
        let send = stalled.endpoint.post_send(stalled.server, pattern(1, len)).unwrap();
        let expect = |server: &mut Endpoint, sender, seed, len| {
            let (peer, bytes) = receive(server);
            assert_eq!(peer, sender);
            assert_same(&bytes, &pattern(seed, len));
        };
        for (round, len) in SIZES.into_iter().enumerate() {
            server.progress();
            let op = (!waits).then(|| other.post_send(to_server, pattern(2, len)).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| match op {
                    Some(op) => other.within(PATIENCE).wait(op).unwrap().result.map(drop).unwrap(),
                    None => {
                        // So that the server is waiting for the stalled one by now.
                        std::thread::sleep(BRIEFLY);
                        other.within(PATIENCE).send(to_server, &pattern(2, len)).unwrap()
                    }
                });
                expect(&mut server, other_id, 2, len);
            });
            if round < steps {
                stalled.endpoint.progress();
            }
        }
        let id = stalled.id;
        std::thread::scope(|scope| {
            scope.spawn(|| stalled.go_on(send));
            expect(&mut server, id, 1, len);
        });
        assert_eq!(server.try_recv(Filter::UNTAGGED, &mut []), Err(Error::WouldBlock));
    }
}

#[test]
fn recv_passes_a_stalled_sender_and_loses_nothing() {
    passes_a_stalled_sender(|server| {
        let mut bytes = vec![0; LARGE];
        let got = server.within(PATIENCE).recv(&mut bytes).unwrap();
        (got.peer, bytes[..got.len].into())
    });
}

#[test]
fn recv_vec_passes_a_stalled_sender_and_loses_nothing() {
    passes_a_stalled_sender(|server| {
        let (bytes, got) = server.within(PATIENCE).recv_vec(Filter::UNTAGGED, LARGE).unwrap();
        (got.peer, bytes)
    });
}

#[test]
fn recv_vectored_passes_a_stalled_sender_and_loses_nothing() {
    passes_a_stalled_sender(|server| {
        let mut bytes = vec![0; LARGE];
        let (head, rest) = bytes.split_at_mut(5);
        let mut buffers = [head, rest].map(IoSliceMut::new);
        let got = server.within(PATIENCE).recv_vectored(Filter::UNTAGGED, &mut buffers).unwrap();
        (got.peer, bytes[..got.len].into())
    });
}

#[test]
fn a_long_active_message_passes_seven_stalled_ones_and_none_is_lost() {
    const LEN: usize = 100_000;
    let (name, (handled, news)) = (name(), channel());
    let mut server = Endpoint::bind(&name).unwrap();
    server.set_handler(1, move |it| handled.send((it.peer, it.payload.to_vec())).unwrap()).unwrap();
    let mut senders = [0, 1, 2, 3, 4, 5, 6, 7].map(|seed| {
        let mut sender = Stalled::new(&mut server, &name, NARROW);
        let send = sender.endpoint.post_send(sender.server.active(1, 0), pattern(seed, LEN));
        // Enough for the server to begin fetching it.
        (0..8).for_each(|_| _ = (server.progress(), sender.endpoint.progress()));
        (sender, send.unwrap(), seed)
    });
    for (sender, send, seed) in senders.iter_mut().rev() {
        let (peer, payload) = std::thread::scope(|scope| {
            scope.spawn(|| sender.go_on(*send));
            let got = server.within(PATIENCE).run_until(|| news.try_recv().ok()).unwrap();
            server.progress();
            got
        });
        assert_eq!(peer, sender.id);
        assert_same(&payload, &pattern(*seed, LEN));
    }
}

#[test]
fn a_view_outlasts_the_abort_of_another_send_behind_many_frames() {
    let (mut server, [(mut client, to, id)]) = crowd(Config::new());
    let segment = Arc::new(Segment::new(LARGE).unwrap());
    let [viewed, aborted] =
        [1, 2].map(|tag| client.post_segment(to.tag(tag), &segment, ..).unwrap());
    settle(&mut server, &mut client);
    let view = server.recv_from(Filter::tag(1).peer(id).view(), &mut []).unwrap().view.unwrap();
    // More than one round of progress takes.
    (0..48).for_each(|_| client.try_send(to, &[]).unwrap());
    client.abort(aborted);
    assert_eq!(server.release(view), Ok(()));
    assert!(client.wait(viewed).unwrap().result.is_ok());
}
