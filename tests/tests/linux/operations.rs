//! What the shim adds to each operation: blocking forms, owned buffers, and its stated limits.

use std::io::{IoSlice, IoSliceMut};
use std::sync::Arc;

use transom_linux::{
    Config, Endpoint, Error, Filter, Geometry, MAX_HANDLERS, Operation, Options, PeerId, Rights,
    Segment,
};
use transom_tests::payload::{SIZES, assert_same, pattern};

use crate::support::{BRIEFLY, Echo, PATIENCE, connected, link, name};

fn looped(config: Config) -> (Endpoint, PeerId) {
    let mut endpoint = config.open().unwrap();
    let peer = endpoint.loopback().unwrap();
    (endpoint, peer)
}

#[test]
fn blocking_lists_carry_every_protocol_and_a_longer_list_is_refused() {
    let name = name();
    let (_server, (mut client, peer)) = (Echo::start(&name, &[]), connected(&name));
    for len in SIZES {
        let (message, mut reply) = (pattern(1, len), vec![0; len]);
        let pieces: Vec<_> = message.chunks(len / 4).map(IoSlice::new).collect();
        client.within(PATIENCE).send_vectored(peer, &pieces).unwrap();
        let mut rooms: Vec<_> = reply.chunks_mut(len / 3 + 1).map(IoSliceMut::new).collect();
        assert_eq!(client.within(PATIENCE).recv_vectored(peer, &mut rooms).unwrap().len, len);
        assert_same(&reply, &message);
    }
    let too_many = Err(Error::TooManyBuffers { len: 5, limit: 4 });
    assert_eq!(client.send_vectored(peer, &[IoSlice::new(b"x"); 5]), too_many);
    assert_eq!(client.try_send_vectored(peer, &[IoSlice::new(b"x"); 5]), too_many);
}

#[test]
fn a_flush_of_all_waits_for_the_slowest_peer_and_keeps_its_deadline() {
    let names = [name(), name()];
    let servers = names.each_ref().map(|name| Echo::start(name, &[]));
    let mut client = Endpoint::new().unwrap();
    let peers = names.map(|name| client.within(PATIENCE).connect(&name).unwrap());
    for slow in &servers {
        slow.stop();
        peers.iter().for_each(|&peer| client.send(peer, b"x").unwrap());
        assert_eq!(client.within(BRIEFLY).flush_all(), Err(Error::TimedOut));
        slow.resume();
        assert_eq!(client.within(PATIENCE).flush_all(), Ok(()));
    }
}

#[test]
fn a_flush_ends_without_another_call_by_the_receiver() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, _) = link(&mut client, &mut server, &name);
    for (len, into_vec) in [(8, true), (300, true), (300, false), (5000, false)].repeat(3) {
        client.send(peer, &pattern(1, len)).unwrap();
        let got = match into_vec {
            true => server.within(PATIENCE).recv_vec(Filter::UNTAGGED, len).unwrap().1,
            false => server.within(PATIENCE).recv(&mut [0; 5000]).unwrap(),
        };
        assert_eq!((got.len, client.within(BRIEFLY).flush(peer)), (len, Ok(())));
    }
}

/// The target runs only afterwards, and its answers must not reach the stack frames that asked.
#[test]
fn blocking_requests_keep_their_deadline_and_their_buffers() {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, _) = link(&mut client, &mut server, &name);
    let key = server.register(vec![7; 1 << 20], Rights::all(), None).unwrap();
    let (at, mut former, mut buffer) = (peer.at(key, 0), [0u8], vec![0; 1 << 20]);
    let late = Err(Error::TimedOut);
    assert_eq!(client.within(BRIEFLY).atomic(at, Operation::Sum, &[1], &mut former), late);
    assert_eq!(client.within(BRIEFLY).read(at, &mut buffer), late);
    let op = client.post_read(at, vec![0; 2]).unwrap();
    let done = loop {
        server.progress();
        if let Ok(done) = client.within(BRIEFLY / 30).wait(op) {
            break done;
        }
    };
    assert_eq!((done.result.map(|it| it.len), done.buffer), (Ok(2), vec![8, 7]));
    assert!(former == [0] && buffer.iter().all(|&byte| byte == 0));
}

#[test]
fn a_silent_send_lets_go_of_its_segment() {
    let (mut endpoint, peer) = looped(Config::new());
    let mut segment = Arc::new(Segment::new(4096).unwrap());
    endpoint.post_segment(peer.tag(0).options(Options::SILENT), &segment, 100..).unwrap();
    assert!(Arc::get_mut(&mut segment).is_none());
    assert_eq!(endpoint.recv_from(Filter::tag(0), &mut [0; 4096]).unwrap().len, 3996);
    endpoint.within(PATIENCE).flush(peer).unwrap();
    assert!(Arc::get_mut(&mut segment).is_some());
}

#[test]
fn each_limit_is_refused_with_its_value() {
    let (mut endpoint, peer) = looped(Config::new().max_keys(1).active_limit(100));
    let key = endpoint.register(vec![1], Rights::READ, None).unwrap();
    let refused = endpoint.register(vec![2], Rights::READ, None).unwrap_err();
    assert_eq!((refused.error, refused.buffer), (Error::TooManyKeys(1), vec![2]));
    assert_eq!(endpoint.withdraw(key), Ok(vec![1]));
    endpoint.register(vec![3], Rights::READ, None).unwrap();
    assert_eq!(endpoint.registered(key), Err(Error::BadKey));

    assert_eq!(endpoint.set_handler(MAX_HANDLERS as u32, |_| {}), Err(Error::BadArgument));
    let over = Err(Error::OverLimit { len: 101, limit: 100 });
    assert_eq!(endpoint.send(peer.active(0, 0), &[0; 101]), over);
    let segment = Arc::new(Segment::new(8).unwrap());
    assert_eq!(endpoint.post_segment(peer, &segment, ..=8), Err(Error::OutOfBounds));
}

#[test]
fn a_loan_does_not_pass_to_an_endpoint_in_the_place_of_its_own() {
    let (mut first, peer) = looped(Config::new());
    let loan = first.lend(peer, 8).unwrap();
    drop(first);
    let (mut second, peer) = looped(Config::new());
    assert_eq!(second.post_loan(peer, loan), Err(Error::BadArgument));
}

#[test]
fn no_receive_takes_an_active_message_or_stands_in_for_a_used_claim() {
    let (mut endpoint, peer) = looped(Config::new());
    endpoint.send(peer, b"first").unwrap();
    let used = endpoint.claim(peer).unwrap();
    endpoint.recv_from(used, &mut [0; 8]).unwrap();

    endpoint.send(peer.active(1, 7), b"active").unwrap();
    assert_eq!(endpoint.try_recv(Filter::ANY_TAG, &mut [0; 8]), Err(Error::WouldBlock));
    endpoint.send(peer, b"second").unwrap();
    assert_eq!(endpoint.try_recv(used, &mut [0; 8]), Err(Error::Aborted(peer)));
    // It now lies where the first one did.
    let claim = endpoint.claim(peer).unwrap();
    assert_eq!(endpoint.try_recv(used, &mut [0; 8]), Err(Error::Aborted(peer)));
    assert_eq!(endpoint.recv_from(claim, &mut [0; 8]).unwrap().len, 6);
}

#[test]
fn a_stored_message_leaves_the_rest_of_its_buffer_alone() {
    let (mut endpoint, peer) = looped(Config::new());
    for len in 0..1000 {
        let (message, mut buffer) = (pattern(1, len), [0xAA; 1300]);
        endpoint.send(peer, &message).unwrap();
        endpoint.peek(peer).unwrap();
        endpoint.recv(&mut buffer).unwrap();
        assert_same(&buffer, &[message, vec![0xAA; 1300 - len]].concat());
    }
}

#[test]
fn slots_longer_than_the_default_carry_every_length() {
    let geometry = Geometry { slot_size: 256, ..Config::GEOMETRY };
    let (mut endpoint, peer) = looped(Config::new().geometry(geometry));
    for len in 0..300 {
        let (message, mut buffer) = (pattern(1, len), vec![0; len]);
        endpoint.send(peer, &message).unwrap();
        endpoint.recv(&mut buffer).unwrap();
        assert_same(&buffer, &message);
    }
}
