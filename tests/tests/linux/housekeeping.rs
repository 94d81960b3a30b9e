//! What an endpoint does beside its calls: noticing who has come or gone, and making room.

use std::thread::sleep;
use std::time::Duration;

use transom_linux::{Config, End, Endpoint, Error, Event, Filter, PeerId};

use crate::support::{Echo, PATIENCE, connected, echo, event, joined, name};

/// After a pause this long, the next call must look round.
const PAUSE: Duration = Duration::from_millis(100);

type Call = fn(&mut Endpoint, PeerId);

/// None of them has to wait.
const CALLS: [(&str, Call); 7] = [
    ("send", |it, peer| _ = it.send(peer, b"x")),
    ("try_send", |it, peer| _ = it.try_send(peer, b"x")),
    ("post_send", |it, peer| _ = it.post_send(peer, b"x".into())),
    ("try_recv", |it, peer| _ = it.try_recv(peer, &mut [])),
    ("peek", |it, peer| _ = it.peek(peer)),
    ("try_event", |it, _| _ = it.try_event()),
    ("progress", |it, _| _ = it.progress()),
];

#[test]
fn after_a_burst_and_a_pause_one_call_notices_a_death() {
    for (what, call) in CALLS {
        let name = name();
        let server = Echo::start(&name, &[]);
        let (mut client, peer) = connected(&name);
        (0..300).for_each(|_| echo(&mut client, peer, 8));
        drop(server);
        sleep(PAUSE);
        call(&mut client, peer);
        assert_eq!(client.peers().count(), 0, "after {what}");
        assert!(client.send(peer, b"x").is_err());
    }
}

#[test]
fn after_a_burst_a_few_slow_sends_let_a_new_client_in() {
    let [own, other] = [name(), name()];
    let (_echo, mut server) = (Echo::start(&other, &[]), Endpoint::bind(&own).unwrap());
    let peer = server.within(PATIENCE).connect(&other).unwrap();
    (0..300).for_each(|_| echo(&mut server, peer, 8));
    let mut client = Endpoint::new().unwrap();
    let called = client.start_connect(&own).unwrap();
    // One to accept the socket, and one to answer its greeting.
    for _ in 0..2 {
        sleep(PAUSE);
        server.send(peer, b"x").unwrap();
    }
    assert_eq!(joined(&mut client), called);
}

/// Two sessions follow each other in a window, and the first leaves a message that is not received.
/// Returns the server, the first one's id, and the ends that were reported for it.
fn two_sessions(max_peers: usize) -> (Endpoint, PeerId, Vec<End>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 16).unwrap();
    let address = format!("window:{}", file.path().display());
    let config = Config::new().max_peers(max_peers);
    let mut server = config.bind(&format!("{address},half=second")).unwrap();
    let session = |tag| {
        let (mut client, peer) = connected(&address);
        client.within(PATIENCE).send(peer.tag(tag), b"x").unwrap();
        client.within(PATIENCE).close().unwrap();
    };
    let (mut ends, mut first) = (Vec::new(), None);
    for tag in [1, 2] {
        std::thread::scope(|scope| {
            scope.spawn(|| session(tag));
            let mut peer = None;
            loop {
                match event(&mut server) {
                    Event::Joined(new) => (peer, first) = (Some(new), first.or(Some(new))),
                    Event::Left(left, end) => {
                        ends.extend((Some(left) == first).then_some(end));
                        if Some(left) == peer {
                            break;
                        }
                    }
                    other => panic!("{other:?}"),
                }
            }
        });
    }
    assert_eq!(server.try_recv(Filter::tag(2), &mut [0]).unwrap().len, 1);
    (server, first.unwrap(), ends)
}

#[test]
fn a_windows_next_session_evicts_a_departed_peer_whose_place_it_needs() {
    let (mut server, _, ends) = two_sessions(1);
    assert_eq!(ends, [End::Closed, End::Evicted]);
    assert_eq!(server.try_recv(Filter::tag(1), &mut [0]), Err(Error::WouldBlock));
}

#[test]
fn a_departed_peer_whose_place_is_not_needed_keeps_its_messages() {
    let (mut server, first, ends) = two_sessions(2);
    assert_eq!(ends, [End::Closed]);
    assert_eq!(server.try_recv(Filter::tag(1), &mut [0]).unwrap().peer, first);
}
