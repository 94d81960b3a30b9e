//! Peers that speak the protocol by hand, and break it.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::net::{self, *};
use transom_linux::Segment;
use transom_topics::{Error, Service, Topic, inspect};
use zerocopy::IntoBytes;

use crate::support::*;

const JOIN: u32 = 1;
const OFFER: u32 = 2;
const BLOCK: u32 = 3;

/// The bytes of version 1, for a depth of 4, `held` 3, and the types "bytes" and `second`.
fn packet(kind: u32, lossless: bool, second: &str) -> Vec<u8> {
    let mut bytes = [1, kind, 0, 0, 77, 0, lossless.into(), 0, 4, 3, 0, 0].as_bytes().to_vec();
    for name in ["bytes", second] {
        bytes.extend(name.bytes().chain(std::iter::repeat(0)).take(128));
    }
    bytes
}

fn socket_for(name: &str) -> (OwnedFd, SocketAddrUnix) {
    let socket =
        socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
    let address = SocketAddrUnix::new_abstract_name(format!("transom-{name}").as_bytes());
    (socket.unwrap(), address.unwrap())
}

fn connect(name: &str) -> OwnedFd {
    let (socket, address) = socket_for(name);
    net::connect(&socket, &address).unwrap();
    socket
}

fn pass(socket: &OwnedFd, bytes: &[u8], files: &[BorrowedFd]) {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(8))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).unwrap();
}

fn files(socket: &OwnedFd) -> Vec<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0; 400])], &mut control, RecvFlags::CMSG_CLOEXEC)
        .unwrap();
    let files = |message| match message {
        RecvAncillaryMessage::ScmRights(files) => files.map(File::from).collect(),
        _ => Vec::new(),
    };
    control.drain().flat_map(files).collect()
}

/// A word that is often small, or near `near`.
fn lie(random: &mut fastrand::Rng, near: u32) -> u32 {
    [
        random.u32(..),
        random.u32(..6),
        random.u32(..200),
        near.wrapping_add(random.u32(..9)).wrapping_sub(4),
    ][random.usize(..4)]
}

#[test]
fn a_lying_subscriber_costs_the_publisher_no_wait_and_the_others_no_sample() {
    let name = name();
    let topic = Topic::new(&name).max_depth(16);
    let mut publisher = topic.publisher().unwrap();
    let mut honest = topic.depth(1).subscriber().unwrap();
    let liar = connect(&format!("topic/p0/{name}"));
    pass(&liar, &packet(JOIN, false, "()"), &[]);
    let [ring, report] = files(&liar).try_into().unwrap();
    publisher.publish(&numbered(0, 5000)).unwrap();
    let first = honest.try_recv().unwrap();
    let [block] = files(&liar).try_into().unwrap();
    for file in [&ring, &block] {
        assert!(file.write_at(b"x", 0).is_err() && file.set_len(0).is_err());
        assert!(Segment::from_fd(file.try_clone().unwrap().into()).is_err());
    }
    assert!(report.set_len(0).is_err());

    let mut random = fastrand::Rng::with_seed(2);
    for number in 1..5000 {
        let at = [random.u64(..8), random.u64(..160), 128][random.usize(..3)];
        report.write_at(lie(&mut random, number as u32).as_bytes(), 4 * at).unwrap();
        publisher.ready(Duration::ZERO).unwrap();
        publisher.publish(&numbered(number, LENGTHS[random.usize(..2)])).unwrap();
        assert_eq!(drain(&mut honest), [number]);
    }
    assert_eq!(number_of(&first), 0);
    assert!(inspect::topic(&name, PATIENCE).unwrap().unwrap().publishers[0].memory < 1 << 20);
    pass(&liar, b"no packet", &[]);
    until(|| publisher.subscribers() == 1);
}

/// Offers a ring of 8 entries and a block, and then has `between` follow each of many false entries.
fn lie_as_a_writer(socket: &OwnedFd, offer: &[u8], mut between: impl FnMut()) {
    let (ring, report) =
        (Segment::writable(384 + 8 * 128).unwrap(), Segment::writable(640).unwrap());
    pass(socket, offer, &[ring.as_fd(), report.as_fd()]);
    pass(socket, &packet(BLOCK, false, ""), &[Segment::new(4096).unwrap().as_fd()]);
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..5000 {
        let mut next = 0u32;
        report.read(0, next.as_mut_bytes());
        let mut entry = [(); 10].map(|()| lie(&mut random, 4096));
        (entry[0], entry[1], entry[6]) = (next.wrapping_add(1), 0, random.u32(..9) / 8);
        ring.write(384 + next as usize % 8 * 128, entry.as_bytes());
        ring.write(0, if random.u8(..9) == 0 { lie(&mut random, next) } else { next }.as_bytes());
        ring.write(128, lie(&mut random, next).as_bytes());
        between();
    }
}

#[test]
fn a_lying_publisher_spoils_only_its_own_samples() {
    for lossless in [false, true] {
        let name = name();
        let topic = Topic::new(&name);
        let (mut subscriber, mut honest) =
            (topic.subscriber().unwrap(), topic.publisher().unwrap());
        let (mut number, mut false_ones) = (1 << 40, 0);
        lie_as_a_writer(
            &connect(&format!("topic/n0/{name}")),
            &packet(OFFER, lossless, "()"),
            || {
                number += 1;
                honest.publish(&numbered(number, 9999)).unwrap();
                subscriber.publishers();
                let all = (0..3).filter_map(|_| subscriber.try_recv().ok()).map(|it| it.to_vec());
                let (real, other): (Vec<_>, Vec<_>) = all.partition(|bytes| bytes.len() == 9999);
                assert_eq!(real, [numbered(number, 9999)]);
                false_ones += other.len();
            },
        );
        assert!(false_ones > 100 && subscriber.dropped() > 100);
    }
}

#[test]
fn a_lying_client_spoils_only_its_own_calls() {
    let name = name();
    let service = Service::new(&name);
    let (mut server, mut honest) = (service.server().unwrap(), service.client().unwrap());
    let mut false_ones = 0;
    lie_as_a_writer(&connect(&format!("service/{name}")), &packet(OFFER, true, "bytes"), || {
        let id = honest.start(&numbered(1, 9999), PATIENCE).unwrap();
        for request in (0..3).filter_map(|_| server.try_recv().ok()) {
            let bytes = request.to_vec();
            false_ones += usize::from(bytes.len() != 9999);
            request.reply(&bytes).unwrap();
        }
        assert_eq!(number_of(&honest.try_wait(id).unwrap()), 1);
    });
    assert_eq!(false_ones, 256, "it reads no reply, so no more of its requests are taken");
}

#[test]
fn a_server_that_is_still_dying_gets_no_further_call() {
    // The successor has the same pid, as after `exec`. So it is doubted too, unless the client has met
    // the dying listener first.
    for meets_the_listener in [true, false] {
        let name = name();
        let service = Service::new(&name);
        let (listener, address) = socket_for(&format!("service/{name}"));
        bind(&listener, &address).and_then(|()| listen(&listener, 8)).unwrap();
        let mut client = service.client().unwrap();
        let open = client.start(b"in vain", PATIENCE).unwrap();
        let link = accept_with(&listener, SocketFlags::CLOEXEC).unwrap();
        let [ring, report] = [384 + 8 * 128, 640].map(|size| Segment::writable(size).unwrap());
        pass(&link, &packet(OFFER, true, "bytes"), &[ring.as_fd(), report.as_fd()]);
        shutdown(&link, Shutdown::Both).unwrap();
        assert!(matches!(client.wait(open), Err(Error::ServerGone)));

        if meets_the_listener {
            assert!(matches!(client.try_start(b"", PATIENCE), Err(Error::Absent(_))));
            assert!(client.arm());
        }
        drop(listener);
        // Another test's child has a copy of the listener until its `exec`.
        let mut successor = None;
        until(|| service.server().map(|server| successor = Some(server)).is_ok());
        let caller = std::thread::spawn(move || client.call(&numbered(1, 8), PATIENCE));
        let request = successor.as_mut().unwrap().recv_timeout(PATIENCE).unwrap();
        assert_eq!(number_of(&request), 1);
        request.reply(&numbered(2, 8)).unwrap();
        assert_eq!(number_of(&caller.join().unwrap().unwrap()), 2);
    }
}

#[test]
fn a_bad_offer_is_told_once_and_the_subscriber_goes_on() {
    let name = name();
    let topic = Topic::new(&name);
    let mut subscriber = topic.subscriber().unwrap();
    let (tiny, report) = (Segment::writable(100).unwrap(), Segment::writable(640).unwrap());
    let unsealed = rustix::fs::memfd_create("unsealed", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    rustix::fs::ftruncate(&unsealed, 4096).unwrap();
    let offer = packet(OFFER, false, "()");
    let cases: [(&[u8], &[BorrowedFd], &str); 5] = [
        (&offer, &[report.as_fd()], "its offer is malformed"),
        (&offer, &[tiny.as_fd(), report.as_fd()], "its offer is malformed"),
        (&offer, &[unsealed.as_fd(), report.as_fd()], "sealed against shrinking"),
        (&offer, &[report.as_fd(); 8], "too many descriptors"),
        (&[2; 304], &[], "no version of topics that is known here"),
    ];
    for (bytes, files, cause) in cases {
        let liar = connect(&format!("topic/n0/{name}"));
        pass(&liar, bytes, files);
        let error = subscriber.recv_timeout(PATIENCE).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(matches!(subscriber.try_recv(), Err(Error::WouldBlock)));
    }
    topic.publisher().unwrap().publish(&numbered(1, 8)).unwrap();
    assert_eq!(drain(&mut subscriber), [1]);
}
