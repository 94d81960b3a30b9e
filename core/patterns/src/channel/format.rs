//! A conversation byte for byte. Firmware in the field speaks exactly this.

use super::{Channel, Conversation, End, Error, Piece, Queues, Server};

const LIMIT: usize = 40;

const FROM_HOST: [&[u8]; 7] = [
    b"\x01ch\x01",
    b"\x06\x01\x00\x00\x00\x00\x04\x00\x01\x00\x00\x00",
    b"\x07\x01\x00\x00twelve bytes",
    b"\x08\x01\x00\x00!",
    b"\x0d\x01\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00",
    b"\x0a\x01\x00\x00",
    b"\x0b\x01\x00\x00",
];

const FROM_FIRMWARE: [&[u8]; 13] = [
    b"\x02ch\x01",
    b"\x03\x01\x00\x01log",
    b"\x05\x01\x00\x00\x10\x00\x00\x00\x01\x00\x00\x00",
    b"\x09\x01\x00\x00\x10\x00\x00\x00",
    b"\x09\x01\x00\x00\x05\x00\x00\x00",
    b"\x09\x01\x00\x00\x04\x00\x00\x00",
    b"\x09\x01\x00\x00\x04\x00\x00\x00",
    b"\x07\x01\x00\x00n",
    b"\x0c\x01\x00\x00",
    b"\x07\x01\x00\x00o",
    b"\x08\x01\x00\x00k",
    b"\x04\x01\x00\x00",
    b"\x0b\x01\x00\x00",
];

fn with_server(test: impl FnOnce(&mut Server, &mut Queues)) {
    let (mut conversations, mut buffer) = ([Conversation::UNUSED], [0; 16]);
    let mut table = [Channel::new(&mut [], &mut []), Channel::new(&mut conversations, &mut buffer)];
    let (mut server, mut link) = (Server::new(&mut table), Queues::new(usize::MAX, LIMIT));
    server.offer(1, "log").unwrap();
    link.incoming.extend(FROM_HOST[..2].iter().map(|packet| packet.to_vec()));
    server.poll(&mut link);
    test(&mut server, &mut link);
}

#[test]
fn firmware_says_and_takes_these_bytes() {
    with_server(|server, link| {
        let (client, mut buffer) = (server.accept(link, 1).unwrap(), [0; 20]);
        for (packet, is_last) in FROM_HOST[2..4].iter().zip([false, true]) {
            link.incoming.push_back(packet.to_vec());
            let len = packet.len() - 4;
            assert_eq!(server.read(link, client, &mut buffer), Ok(Piece { len, is_last }));
            assert_eq!(buffer[..len], packet[4..]);
        }
        link.incoming.push_back(FROM_HOST[4].to_vec());
        let batch = [(); 2].map(|()| server.read(link, client, &mut buffer));
        assert_eq!(batch, [Ok(Piece { len: 0, is_last: true }); 2]);
        assert_eq!(server.write(link, client, b"n", false), Ok(1));
        server.cancel(client).unwrap();
        assert_eq!(server.write(link, client, b"o", false), Ok(1));
        assert_eq!(server.write(link, client, b"k", true), Ok(1));
        link.incoming.extend(FROM_HOST[5..].iter().map(|packet| packet.to_vec()));
        assert_eq!(server.write(link, client, b"", true), Err(Error::Ended(End::Closed)));
        assert_eq!(server.read(link, client, &mut buffer), Err(Error::Ended(End::Closed)));
        server.withdraw(1).and(server.close(client)).unwrap();
        server.poll(link);
        assert_eq!(link.outgoing, FROM_FIRMWARE);
    });
}

#[test]
fn a_writer_learns_that_its_client_has_died_before_the_last_messages_come() {
    with_server(|server, link| {
        let client = server.accept(link, 1).unwrap();
        link.incoming.push_back(b"\x0a\x01\x00\x01".to_vec());
        assert_eq!(server.write(link, client, b"", true), Err(Error::Ended(End::Aborted)));
        assert_eq!(server.read(link, client, &mut []), Err(Error::WouldBlock));
    });
}

#[test]
fn a_host_that_overruns_its_credit_loses_that_conversation() {
    with_server(|server, link| {
        let client = server.accept(link, 1).unwrap();
        link.incoming.extend(FROM_HOST[2..4].iter().map(|packet| packet.to_vec()));
        (0..2).for_each(|_| server.poll(link));
        let reads = [(); 2].map(|()| server.read(link, client, &mut [0; 20]).map(|it| it.len));
        assert_eq!(reads, [Ok(12), Err(Error::Ended(End::Overrun))]);
    });
}

#[test]
fn a_batch_that_lies_about_its_lengths_gives_only_its_own_bytes() {
    with_server(|server, link| {
        let (client, mut buffer) = (server.accept(link, 1).unwrap(), [0; 20]);
        for (payload, len) in [(&b"\xff\xff\xff\xffabc"[..], 3), (b"\x09", 0)] {
            link.incoming.push_back([b"\x0d\x01\x00\x00", payload].concat());
            assert_eq!(server.read(link, client, &mut buffer), Ok(Piece { len, is_last: true }));
            assert_eq!(server.read(link, client, &mut buffer), Err(Error::WouldBlock));
        }
    });
}

#[test]
fn each_bad_offer_is_refused_with_its_cause() {
    with_server(|server, _| {
        assert_eq!(server.offer(0, "../x"), Err(Error::BadName));
        assert_eq!(server.offer(0, "log"), Err(Error::Offered));
        assert_eq!(server.offer(1, "other"), Err(Error::Offered));
        assert_eq!(server.offer(0, "other"), Err(Error::BadStorage));
        assert_eq!(server.offer(2, "other"), Err(Error::UnknownChannel));
    });
}

#[cfg(feature = "alloc")]
#[test]
fn the_host_says_and_takes_these_bytes() {
    use std::vec::Vec;

    use super::{Event, Host, Part};

    let (mut host, mut link, mut events) =
        (Host::new(100), Queues::new(usize::MAX, LIMIT), Vec::new());
    let mut turn = |host: &mut Host, packets: &[&'static [u8]]| {
        events.extend(packets.iter().filter_map(|packet| host.receive(packet)));
        host.transmit(LIMIT, |header, payload| link.send_from_host(header, payload));
    };
    turn(&mut host, &[]);
    turn(&mut host, &FROM_FIRMWARE[..3]);
    let client = host.open(1).unwrap();
    [&b"twelve bytes!"[..], b"", b""].iter().for_each(|it| host.send(client, it.to_vec()).unwrap());
    turn(&mut host, &[]);
    turn(&mut host, &FROM_FIRMWARE[3..12]);
    host.leave(client, false);
    turn(&mut host, &[]);
    host.close(client, false);
    turn(&mut host, &[]);
    turn(&mut host, &FROM_FIRMWARE[12..]);
    assert_eq!(link.incoming, FROM_HOST);
    let offered = Event::Offered { channel: 1, name: b"log".into(), clients: 1 };
    let [void, first, last] = [(0, b"n", false), (0, b"o", false), (1, b"k", true)]
        .map(|(offset, bytes, is_last)| Event::Part(client, Part { offset, bytes, is_last }));
    assert_eq!(events, [Event::Welcomed, offered, void, first, last, Event::Withdrawn(1)]);
}

#[cfg(feature = "alloc")]
#[test]
fn firmware_cannot_make_the_host_hold_more_than_its_limits() {
    use std::vec::Vec;

    use super::{Event, Host};

    for (kind, longest, end) in [(7, 100_000, End::TooLong), (8, usize::MAX, End::Overrun)] {
        let mut host = Host::new(longest);
        FROM_FIRMWARE[..3].iter().for_each(|packet| _ = host.receive(packet));
        let (client, packet) = (host.open(1).unwrap(), [&[kind, 1, 0, 0][..], &[0; 996]].concat());
        let events: Vec<_> = (0..1000).filter_map(|_| host.receive(&packet)).collect();
        assert!(events.len() <= 263);
        assert_eq!(events.last(), Some(&Event::Ended(client, end)));
    }
}
