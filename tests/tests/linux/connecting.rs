//! Peers that come and go.

use transom_linux::{Config, End, Endpoint, Error, Event, Filter, SetupError};
use transom_tests::payload::{assert_same, pattern};

use crate::support::{BRIEFLY, Echo, PATIENCE, event, joined, link, name};

fn next_message(endpoint: &mut Endpoint) -> Vec<u8> {
    let mut buffer = vec![0; 64];
    let message = endpoint.within(PATIENCE).recv(&mut buffer).unwrap();
    buffer[..message.len].into()
}

#[test]
fn a_client_may_start_before_its_server() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    assert!(matches!(client.start_connect(&name), Err(SetupError::Absent(_))));
    std::thread::scope(|scope| {
        let server = scope.spawn(|| {
            std::thread::sleep(BRIEFLY);
            next_message(&mut Endpoint::bind(&name).unwrap())
        });
        let peer = client.within(PATIENCE).connect(&name).unwrap();
        client.send(peer, b"early").unwrap();
        assert_eq!(server.join().unwrap(), b"early");
    });
}

#[test]
fn a_send_before_the_accept_survives_its_sender() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let peer = client.start_connect(&name).unwrap();
    client.send(peer, b"goodbye").unwrap();
    drop(client);
    let peer = joined(&mut server);
    assert!(matches!(event(&mut server), Event::Left(left, End::Closed) if left == peer));
    assert_eq!(next_message(&mut server), b"goodbye");
}

#[test]
fn a_connect_that_times_out_ends_only_a_link_that_no_other_call_has() {
    for is_shared in [false, true] {
        let (name, mut client) = (name(), Endpoint::new().unwrap());
        let mut server = Endpoint::bind(&name).unwrap();
        let peer = is_shared.then(|| client.start_connect(&name).unwrap());
        assert!(matches!(client.within(BRIEFLY).connect(&name), Err(SetupError::Busy(_))));
        let sender = joined(&mut server);
        if let Some(peer) = peer {
            client.send(peer, b"still here").unwrap();
            assert_eq!(next_message(&mut server), b"still here");
        } else {
            assert!(matches!(event(&mut server), Event::Left(left, _) if left == sender));
        }
    }
}

/// With either side the first to notice, and with either identity the lower.
#[test]
fn two_sides_that_connect_at_once_get_one_link() {
    let folder = tempfile::tempdir().unwrap();
    for (first, prefix) in
        [0, 1].into_iter().flat_map(|first| [(first, None), (first, folder.path().to_str())])
    {
        let names =
            [(); 2].map(|()| prefix.map_or(String::new(), |folder| format!("{folder}/")) + &name());
        let mut sides = names.each_ref().map(|name| Endpoint::bind(name).unwrap());
        let peers = [0, 1].map(|side| sides[side].start_connect(&names[1 - side]).unwrap());
        for side in [first, 1 - first] {
            sides[side].send(peers[side], b"before").unwrap();
            assert_eq!(joined(&mut sides[side]), peers[side]);
            sides[side].send(peers[side], b"after").unwrap();
        }
        for side in [0, 1] {
            assert_eq!(
                [(); 2].map(|()| next_message(&mut sides[side])),
                [&b"before"[..], b"after"]
            );
            assert_eq!(sides[side].connect(&names[1 - side]).unwrap(), peers[side]);
        }
        for side in [0, 1] {
            assert_eq!(sides[side].within(BRIEFLY).next_event().unwrap_err(), Error::TimedOut);
            assert_eq!(sides[side].peers().count(), 1);
        }
        sides[first].close().unwrap();
        assert!(matches!(event(&mut sides[1 - first]), Event::Left(_, End::Closed)));
    }
}

#[test]
fn a_crossing_peer_that_has_gone_still_delivers() {
    for stays in [0, 1] {
        let names = [name(), name()];
        let mut sides = names.each_ref().map(|name| Endpoint::bind(name).unwrap());
        let peers = [0, 1].map(|side| sides[side].start_connect(&names[1 - side]).unwrap());
        sides[1 - stays].send(peers[1 - stays], b"once").unwrap();
        sides[1 - stays].close().unwrap();
        let mut buffer = [0; 8];
        assert_eq!(sides[stays].within(PATIENCE).recv(&mut buffer).unwrap().peer, peers[stays]);
        assert_eq!(sides[stays].within(BRIEFLY).recv(&mut buffer), Err(Error::TimedOut));
    }
}

#[test]
fn one_peer_too_many_is_refused_and_places_are_reused() {
    let name = name();
    let mut server = Config::new().max_peers(1).bind(&name).unwrap();
    let mut former = None;
    for _ in 0..3 {
        let mut client = Endpoint::new().unwrap();
        let (_, peer) = link(&mut client, &mut server, &name);
        assert!(
            former.replace(peer).is_none_or(|id| server.send(id, b"") == Err(Error::UnknownPeer))
        );
        std::thread::scope(|scope| {
            let extra = scope.spawn(|| Endpoint::new().unwrap().within(PATIENCE).connect(&name));
            assert!(matches!(event(&mut server), Event::Rejected(SetupError::TooManyPeers(1))));
            assert!(matches!(extra.join().unwrap(), Err(SetupError::PeerIsFull(Some(1)))));
        });
        drop(client);
        assert!(matches!(event(&mut server), Event::Left(_, End::Closed)));
    }
}

#[test]
fn a_death_wakes_a_sleeper_and_fails_its_receive() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let server = Echo::start(&name, &[]);
    let peer = client.connect(&name).unwrap();
    let killing = std::thread::spawn(move || {
        std::thread::sleep(BRIEFLY);
        drop(server);
    });
    assert_eq!(
        client.within(PATIENCE).recv_from(peer, &mut []),
        Err(Error::PeerGone(peer, End::Died))
    );
    killing.join().unwrap();
}

#[test]
fn closing_delivers_until_its_deadline_and_fails_the_rest() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, _) = link(&mut client, &mut server, &name);
    let large = pattern(1, 1 << 20);
    let [wanted, unwanted] =
        [1, 2].map(|tag| client.post_send(peer.tag(tag), large.clone()).unwrap());
    let receive = client.post_recv(Filter::ANY_TAG, vec![1, 2, 3]).unwrap();
    let mut copy = vec![0; large.len()];
    server.recv_from(Filter::tag(1), &mut copy).unwrap();
    assert_same(&copy, &large);

    assert_eq!(client.within(BRIEFLY).close(), Err(Error::TimedOut));
    assert!(client.wait(wanted).unwrap().result.is_ok());
    let cut_off = client.wait(unwanted).unwrap();
    assert_eq!(cut_off.result, Err(Error::PeerGone(peer, End::Disconnected)));
    assert_same(&cut_off.buffer, &large);
    assert_eq!(client.wait(receive).unwrap().result, Err(Error::Cancelled));
    assert_eq!(client.wait(receive).unwrap_err(), Error::UnknownOperation);
}

#[test]
fn dropping_delivers_queued_sends() {
    let (name, mut client) = (name(), Config::new().linger(PATIENCE).open().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, _) = link(&mut client, &mut server, &name);
    (0..1000u32)
        .for_each(|number| _ = client.post_send(peer, number.to_le_bytes().into()).unwrap());
    let dropping = std::thread::spawn(move || drop(client));
    (0..1000u32).for_each(|number| assert_eq!(next_message(&mut server), number.to_le_bytes()));
    dropping.join().unwrap();
}

#[test]
fn an_endpoint_is_its_own_peer() {
    let name = name();
    let mut endpoint = Endpoint::bind(&name).unwrap();
    let me = endpoint.connect(&name).unwrap();
    assert_eq!(endpoint.loopback().unwrap(), me);
    for len in [0, 8, 1000, 40_000, 3 << 20] {
        let receive = endpoint.post_recv(me, vec![0; len]).unwrap();
        endpoint.within(PATIENCE).send(me, &pattern(2, len)).unwrap();
        assert_same(&endpoint.wait(receive).unwrap().buffer, &pattern(2, len));
    }
}

#[test]
fn one_operation_too_many_is_refused_with_its_buffer() {
    let mut endpoint = Config::new().max_operations(1).open().unwrap();
    endpoint.post_recv(Filter::UNTAGGED, Vec::new()).unwrap();
    let refused = endpoint.post_recv(Filter::UNTAGGED, vec![7]).unwrap_err();
    assert_eq!((refused.error, refused.buffer), (Error::TooManyOperations(1), vec![7]));
}
