//! File descriptors that go with messages.

use std::fs::File;
use std::io::{PipeReader, Read, Write, pipe};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::Duration;

use transom_linux::{Config, Endpoint, Error, Event, Filter, MAX_FDS, Message};

use crate::support::*;

fn accepting() -> Config {
    Config::new().accept_fds(true)
}

fn next(endpoint: &mut Endpoint) -> Message {
    endpoint.within(PATIENCE).recv_from(Filter::ANY_TAG, &mut [0; 8]).unwrap()
}

/// Whether this descriptor is the other end of that pipe.
fn leads_to(fd: OwnedFd, reader: &mut PipeReader) -> bool {
    File::from(fd).write_all(b"x").unwrap();
    reader.read(&mut [0; 2]).unwrap() == 1
}

#[test]
fn descriptors_come_with_their_own_message_in_any_order() {
    let [(mut server, _), (mut client, peer)] = pair(&accepting());
    let mut pipes = [(); 3].map(|()| pipe().unwrap());
    client.send_fds(peer.tag(1), b"two", &[pipes[0].1.as_fd(), pipes[1].1.as_fd()]).unwrap();
    client.send(peer.tag(2).data(7), b"none").unwrap();
    let data = client.pass_fds(peer, &[pipes[2].1.as_fd()]).unwrap();
    client.try_send(peer.tag(3).data(data), b"one").unwrap();

    let [two, none, one] = [(); 3].map(|()| next(&mut server));
    assert!(server.take_fds(&none).unwrap().is_empty());
    let fds = [one, two].map(|message| server.take_fds(&message).unwrap());
    assert_eq!(fds.each_ref().map(Vec::len), [1, 2]);
    for (fd, index) in fds.into_iter().flatten().zip([2, 0, 1]) {
        assert!(leads_to(fd, &mut pipes[index].0));
    }
    assert_eq!(server.take_fds(&one).unwrap_err(), Error::Aborted(one.peer));
}

#[test]
fn a_sender_waits_while_its_peer_holds_too_many_and_none_is_lost() {
    let [(mut server, _), (mut client, peer)] = pair(&accepting());
    let (mut reader, writer) = pipe().unwrap();
    let fds = [writer.as_fd(); MAX_FDS];
    (0..4).for_each(|_| client.send_fds(peer.tag(0), b"", &fds).unwrap());
    assert_eq!(client.pass_fds(peer, &fds[..1]), Err(Error::WouldBlock));
    let late = client.within(Duration::from_millis(5)).send_fds(peer.tag(0), b"", &fds[..1]);
    assert_eq!(late, Err(Error::TimedOut));

    thread::scope(|scope| {
        scope.spawn(|| (0..96).for_each(|_| client.send_fds(peer.tag(0), b"", &fds).unwrap()));
        for _ in 0..100 {
            let message = next(&mut server);
            let mut fds = server.take_fds(&message).unwrap();
            assert!(fds.len() == MAX_FDS && leads_to(fds.remove(0), &mut reader));
        }
    });
}

#[test]
fn descriptors_outlast_their_sender_and_close_with_its_peer() {
    let [(mut server, joined), (mut client, peer)] = pair(&accepting());
    let [(mut taken, first), (mut left, second)] = [(); 2].map(|()| pipe().unwrap());
    [first, second]
        .into_iter()
        .for_each(|end| client.send_fds(peer.tag(0), b"", &[end.as_fd()]).unwrap());
    drop(client);
    while !matches!(server.within(PATIENCE).next_event().unwrap(), Event::Left(..)) {}

    let message = next(&mut server);
    assert!(leads_to(server.take_fds(&message).unwrap().remove(0), &mut taken));
    server.disconnect(joined);
    assert_eq!(left.read(&mut [0]).unwrap(), 0);
}

#[test]
fn the_descriptors_of_a_send_that_fails_are_closed() {
    let [(mut server, _), (mut client, peer)] = pair(&accepting());
    let (mut reader, writer) = pipe().unwrap();
    let large = vec![0; 1 << 20];
    let sent = client.within(Duration::from_millis(5)).send_fds(peer, &large, &[writer.as_fd()]);
    assert_eq!(sent, Err(Error::TimedOut));
    drop(writer);
    thread::scope(|scope| {
        let reading = scope.spawn(|| reader.read(&mut [0]).unwrap());
        while !reading.is_finished() {
            let _ = server.within(Duration::from_millis(1)).next_event();
        }
    });
}

#[test]
fn what_cannot_be_passed_is_refused_with_its_cause() {
    let (_reader, writer) = pipe().unwrap();
    let fds = [writer.as_fd(); MAX_FDS + 1];
    let [_unwilling, (mut client, peer)] = pair(&Config::new());
    assert_eq!(client.send_fds(peer, b"", &fds[..1]), Err(Error::Unsupported));

    let [_server, (mut client, peer)] = pair(&accepting());
    let too_many = Error::TooManyBuffers { len: MAX_FDS + 1, limit: MAX_FDS };
    assert_eq!(client.send_fds(peer, b"", &fds), Err(too_many));
    assert_eq!(client.send_fds(peer.tag(1).data(2), b"", &fds[..1]), Err(Error::BadArgument));

    let name = name();
    let mut server = accepting().bind(&name).unwrap();
    let (mut client, peer, _) = join(&mut server, &format!("unix:{name}"), &accepting());
    assert_eq!(client.send_fds(peer, b"", &fds[..1]), Err(Error::Unsupported));
}
