//! Peers that are stopped, or make no progress.

use std::time::Instant;

use transom_linux::{Config, Endpoint, Error, Filter, PeerId, SetupError};
use transom_tests::payload::{SIZES, assert_same, pattern};

use crate::support::{Actor, BRIEFLY, Echo, PATIENCE, connected, echo_all, link, name};

/// The peer stays stopped until the end, so a call that needed it would hang.
#[test]
fn every_blocking_call_returns_without_a_stopped_peer() {
    for prefix in ["", "unix:"] {
        let (name, other) = (name(), name());
        let (server, _other) = (Echo::start(&name, &[]), Echo::start(&other, &[]));
        let (mut client, peer) = connected(&format!("{prefix}{name}"));
        let healthy = client.connect(&other).unwrap();
        server.stop();
        assert_eq!(client.within(BRIEFLY).send(peer, &vec![1; 1 << 20]), Err(Error::TimedOut));
        for len in SIZES.into_iter().rev() {
            let mut sends =
                std::iter::repeat_with(|| client.within(BRIEFLY).send(peer, &vec![1; len]));
            assert_eq!(sends.find_map(Result::err), Some(Error::TimedOut));
        }
        assert_eq!(client.within(BRIEFLY).recv_from(peer, &mut []), Err(Error::TimedOut));
        let queued = client.post_send(peer, vec![1; 1 << 20]).unwrap();
        assert_eq!(client.within(BRIEFLY).wait(queued).unwrap_err(), Error::TimedOut);
        let second = Endpoint::new().unwrap().within(BRIEFLY).connect(&name);
        assert!(matches!(second, Err(SetupError::Busy(_))));
        echo_all(&mut client, healthy);
        assert_eq!(client.within(BRIEFLY).close(), Err(Error::TimedOut));
    }
}

#[test]
fn after_a_send_has_timed_out_the_link_goes_on() {
    let name = name();
    let server = Echo::start(&name, &[]);
    let (mut client, peer) = connected(&name);
    server.stop();
    assert_eq!(client.within(BRIEFLY).send(peer, &vec![1; 1 << 20]), Err(Error::TimedOut));
    server.resume();
    echo_all(&mut client, peer);
}

#[test]
fn a_receive_that_has_matched_a_stopped_sender_keeps_its_deadline() {
    let name = name();
    let sender = Actor::bound("offer", &name, &["room=1000000", "no-peer-copy"]);
    let (mut client, peer) = connected(&name);
    client.send(peer.tag(0), &[]).unwrap();
    let sender = sender.after("posted");
    sender.stop();
    let result = client.within(BRIEFLY).recv_from(Filter::ANY_TAG, &mut vec![0; 1_000_000]);
    assert_eq!(result, Err(Error::TimedOut));
}

/// A server, and a client that has sent half of a message and makes no progress until asked.
fn half_sent(name: &str, message: &[u8]) -> (Endpoint, Endpoint, PeerId) {
    let geometry = transom_linux::Geometry {
        line: 64,
        slot_size: 64,
        slot_count: 8,
        buffer_size: 1024,
        buffer_count: 2,
    };
    let mut server = Endpoint::bind(name).unwrap();
    let mut stalled = Config::new().geometry(geometry).open().unwrap();
    let (peer, id) = link(&mut stalled, &mut server, name);
    stalled.post_send(peer, message.into()).unwrap();
    (server, stalled, id)
}

#[test]
fn half_a_message_holds_up_no_other_peer() {
    let (name, message) = (name(), pattern(1, 10_000));
    let (mut server, mut stalled, id) = half_sent(&name, &message);
    let mut buffer = vec![0; 1 << 20];
    let mut other = Endpoint::new().unwrap();
    let (peer, _) = link(&mut other, &mut server, &name);
    assert_eq!(server.try_recv(Filter::UNTAGGED, &mut buffer), Err(Error::WouldBlock));
    other.send(peer, b"first").unwrap();
    assert_eq!(server.try_recv(Filter::UNTAGGED, &mut buffer).unwrap().len, 5);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            for len in SIZES {
                // So that the server is waiting for the rest by now.
                std::thread::sleep(BRIEFLY);
                other.within(PATIENCE).send(peer, &pattern(2, len)).unwrap();
            }
        });
        for len in SIZES {
            let got = server.within(PATIENCE).recv(&mut buffer).unwrap();
            assert_same(&buffer[..got.len], &pattern(2, len));
        }
    });

    let deadline = Instant::now() + PATIENCE;
    let late = std::iter::repeat_with(|| {
        assert!(Instant::now() < deadline);
        stalled.progress();
        server.try_recv(Filter::UNTAGGED, &mut buffer)
    });
    assert_eq!(late.flatten().next().unwrap().peer, id);
    assert_same(&buffer[..message.len()], &message);
}

/// Nothing but the receiver's report can wake it: it has never polled, so it has no timer.
#[test]
fn a_sender_asleep_on_a_full_fifo_wakes_when_it_drains() {
    let (name, config) = (name(), Config::new().waiting(transom_linux::Waiting::Sleep));
    let (mut server, mut client) = (Endpoint::bind(&name).unwrap(), config.open().unwrap());
    let (peer, _) = link(&mut client, &mut server, &name);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..2000u32).for_each(|n| client.send(peer, &n.to_le_bytes()).unwrap()));
        for number in 0..2000u32 {
            if number % 500 == 0 {
                std::thread::sleep(BRIEFLY);
            }
            let mut bytes = [0; 4];
            server.within(PATIENCE).recv(&mut bytes).unwrap();
            assert_eq!(bytes, number.to_le_bytes());
        }
    });
}

/// The receiver makes no call between two messages, so each must give back what the sender will need.
#[test]
fn a_receiver_that_keeps_up_never_holds_its_sender() {
    let name = name();
    let (mut client, mut server) = (Endpoint::new().unwrap(), Endpoint::bind(&name).unwrap());
    let (peer, _) = link(&mut client, &mut server, &name);
    for len in [8, 112, 113, 256, 512, 1000, 2048, 2049, 4096] {
        let (message, mut buffer) = (pattern(0, len), vec![0; len]);
        for count in 0..1000 {
            assert_eq!(client.try_send(peer, &message), Ok(()), "message {count} of {len} bytes");
            server.within(PATIENCE).recv(&mut buffer).unwrap();
        }
        assert_same(&buffer, &message);
    }
}
