//! Links that cannot share their regions, while they are set up and taken down.

use std::thread;

use transom_linux::{Config, End, Endpoint, Event, Filter, Geometry, PeerId};
use transom_tests::payload::{assert_same, pattern};
use transom_tests::seccomp;

use crate::support::{BRIEFLY, PATIENCE, eventually, name};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lack {
    Nothing,
    /// Its addresses start with `unix:`.
    Sharing,
    Creating,
    Mapping,
}

const LACKS: [Lack; 4] = [Lack::Nothing, Lack::Sharing, Lack::Creating, Lack::Mapping];

/// Each pair in which either side lacks anything.
fn pairs() -> impl Iterator<Item = [Lack; 2]> {
    LACKS.into_iter().flat_map(|one| LACKS.map(|other| [one, other])).skip(1)
}

/// An endpoint, and all that it has been told.
struct Side {
    endpoint: Endpoint,
    name: String,
    lack: Lack,
    joined: Vec<PeerId>,
    left: Vec<End>,
    messages: Vec<(PeerId, Vec<u8>)>,
}

impl Side {
    fn new(config: Config, name: String, lack: Lack) -> Self {
        let endpoint = config.linger(BRIEFLY).bind(&Self::address(lack, &name)).unwrap();
        Self { endpoint, name, lack, joined: Vec::new(), left: Vec::new(), messages: Vec::new() }
    }

    fn address(lack: Lack, name: &str) -> String {
        format!("{}{name}", if lack == Lack::Sharing { "unix:" } else { "" })
    }

    /// Runs `call` in a thread that has this side's lack.
    fn with<T: Send>(&mut self, call: impl FnOnce(&mut Self) -> T + Send) -> T {
        let run = || {
            match self.lack {
                Lack::Creating => seccomp::deny(libc::SYS_memfd_create, libc::EPERM),
                Lack::Mapping => seccomp::deny(FSTATFS, libc::EPERM),
                Lack::Nothing | Lack::Sharing => {}
            }
            call(self)
        };
        thread::scope(|scope| scope.spawn(run).join().unwrap())
    }

    fn call(&mut self, name: &str, message: &[u8]) -> PeerId {
        self.with(|side| {
            let peer = side.endpoint.start_connect(&Self::address(side.lack, name)).unwrap();
            side.endpoint.send(peer, message).unwrap();
            peer
        })
    }

    fn turn(&mut self) {
        self.with(|Self { endpoint, joined, left, messages, .. }| {
            // Arming looks at the descriptors, whether or not that is due.
            let _ = (endpoint.arm(), endpoint.arm());
            while let Some(event) = endpoint.try_event() {
                match event {
                    Event::Joined(peer) => joined.push(peer),
                    Event::Left(_, end) => left.push(end),
                    other => panic!("{other:?}"),
                }
            }
            let mut buffer = [0; 16];
            while let Ok(message) = endpoint.try_recv(Filter::UNTAGGED, &mut buffer) {
                messages.push((message.peer, buffer[..message.len].into()));
            }
        });
    }
}

/// Looking at a region's file system is a part of mapping it.
#[cfg(target_pointer_width = "64")]
const FSTATFS: libc::c_long = libc::SYS_fstatfs;
#[cfg(target_pointer_width = "32")]
const FSTATFS: libc::c_long = libc::SYS_fstatfs64;

/// The first has the lower identity.
fn sides(lacks: [Lack; 2]) -> [Side; 2] {
    println!("{lacks:?}");
    let name = name();
    [0, 1].map(|side| Side::new(Config::new(), format!("{name}-{side}"), lacks[side]))
}

/// Gives both their turns until `holds`, and then some more, in which a repeat would show.
fn settle(sides: &mut [Side; 2], holds: impl Fn(&[Side; 2]) -> bool) {
    let mut more = 0..5;
    eventually(|| {
        sides.iter_mut().for_each(Side::turn);
        holds(sides) && more.next().is_none()
    });
}

#[test]
fn crossed_calls_with_a_fallback_deliver_once_under_one_peer() {
    for (lacks, first) in pairs().flat_map(|lacks| [(lacks, 0), (lacks, 1)]) {
        let mut sides = sides(lacks);
        let names = sides.each_ref().map(|side| side.name.clone());
        let peers = [0, 1].map(|side| sides[side].call(&names[1 - side], b"once"));
        sides[first].turn();
        settle(&mut sides, |sides| sides.iter().all(|side| !side.messages.is_empty()));
        for (side, peer) in sides.iter().zip(peers) {
            assert_eq!(side.messages, [(peer, b"once".into())]);
            assert_eq!((&side.joined[..], &side.left[..]), (&[peer][..], &[][..]));
        }
    }
}

#[test]
fn a_caller_may_disconnect_before_the_fallback_is_up() {
    for lacks in pairs() {
        let mut sides = sides(lacks);
        let [client, server] = &mut sides;
        let peer = client.call(&server.name, b"goodbye");
        client.with(|client| client.endpoint.disconnect(peer));
        settle(&mut sides, |[_, server]| !server.left.is_empty());
        let [client, server] = &sides;
        assert_eq!(server.messages, [(server.joined[0], b"goodbye".into())]);
        assert_eq!([&client.left[..], &server.left], [[End::Disconnected], [End::Closed]]);
    }
}

#[test]
fn a_server_may_disconnect_before_its_caller_finds_that_it_must_fall_back() {
    let mut sides = sides([Lack::Mapping, Lack::Nothing]);
    let [client, server] = &mut sides;
    let peer = client.call(&server.name, b"hello");
    eventually(|| (server.turn(), !server.joined.is_empty()).1);
    server.endpoint.send(server.joined[0], b"goodbye").unwrap();
    server.endpoint.disconnect(server.joined[0]);
    settle(&mut sides, |[client, _]| !client.left.is_empty());
    assert_eq!(sides[0].messages, [(peer, b"goodbye".into())]);
    assert_eq!(sides[0].left, [End::Closed]);
}

#[test]
fn a_server_without_a_region_reads_that_of_a_caller_that_has_exited() {
    for lack in [Lack::Sharing, Lack::Creating] {
        let [mut client, mut server] = sides([Lack::Nothing, lack]);
        client.call(&server.name, b"goodbye");
        client.endpoint.close().unwrap();
        eventually(|| (server.turn(), !server.left.is_empty()).1);
        assert_eq!(server.messages, [(server.joined[0], b"goodbye".into())]);
        assert_eq!(server.left, [End::Closed]);
    }
}

#[test]
fn regions_of_unequal_sizes_work_over_every_carrier() {
    let large =
        Config::new().geometry(Geometry { buffer_count: 512, slot_count: 512, ..Config::GEOMETRY });
    let ways = [("unix:", ""), ("", "unix:"), ("udp", "udp")];
    for ((called, bound), side) in ways.into_iter().flat_map(|way| [(way, 0), (way, 1)]) {
        let config = |at| if at == side { large.clone() } else { Config::new() };
        let name = if bound == "udp" { "://127.0.0.1:0".into() } else { name() };
        let mut server = config(1).bind(&format!("{bound}{name}")).unwrap();
        let address =
            server.local_addr().map_or(format!("{called}{name}"), |it| format!("udp://{it}"));
        let (message, mut reply) = (pattern(1, 9 << 20), vec![0; 9 << 20]);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut buffer = vec![0; 9 << 20];
                let from = server.within(PATIENCE).recv(&mut buffer).unwrap().peer;
                server.within(PATIENCE).send(from, &buffer).unwrap();
                server.within(PATIENCE).close().unwrap();
            });
            let mut client = config(0).open().unwrap();
            let peer = client.within(PATIENCE).connect(&address).unwrap();
            client.within(PATIENCE).send(peer, &message).unwrap();
            client.within(PATIENCE).recv_from(peer, &mut reply).unwrap();
        });
        assert_same(&reply, &message);
    }
}
