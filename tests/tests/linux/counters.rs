//! Counters, credentials, and errors as `io::Error`.

use std::io::{self, ErrorKind};

use transom_linux::{Config, Count, Endpoint, Error, PeerCopy, Protocol, SetupError};

use crate::support::{BRIEFLY, Echo, echo, event, link, name};

#[test]
fn each_message_counts_once_each_way_under_its_protocol() {
    for peer_copy in [true, false] {
        let (name, mut client) = (name(), Config::new().peer_copy(peer_copy).open().unwrap());
        let _server = Echo::start(&name, &[]);
        let peer = client.connect(&name).unwrap();
        for len in [0, 8, 100, 5000, 300_000] {
            echo(&mut client, peer, len);
        }
        let info = client.peer_info(peer).unwrap();
        let large = if info.peer_copy == PeerCopy::On { Protocol::PeerCopy } else { Protocol::Sar };
        assert!(peer_copy || large == Protocol::Sar);
        assert_eq!(info.counters.received.by(large), Count { messages: 1, bytes: 300_000 });
        for traffic in [info.counters.sent, info.counters.received] {
            assert_eq!(traffic.by(Protocol::Inline), Count { messages: 3, bytes: 108 });
            assert_eq!(traffic.by(Protocol::Inject), Count { messages: 1, bytes: 5000 });
            assert_eq!(traffic.total(), Count { messages: 5, bytes: 305_108 });
        }
        echo(&mut client, peer, 40_000);
        let after = client.counters();
        assert_eq!((after.sent.total().bytes, after.received.total().bytes), (345_108, 345_108));
        assert!(peer_copy || after.sent.by(Protocol::Sar).messages == 2);
    }
}

#[test]
fn the_totals_keep_former_peers_and_credentials_outlast_a_session() {
    let name = name();
    let mut server = Config::new().max_peers(2).bind(&name).unwrap();
    for round in 1..=5 {
        let mut client = Endpoint::new().unwrap();
        let (at_client, peer) = link(&mut client, &mut server, &name);
        assert_eq!(server.peer_info(peer).unwrap().counters, Default::default());
        client.send(at_client, b"abc").unwrap();
        drop(client);
        event(&mut server);
        let who = server.credentials(peer).unwrap();
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        assert_eq!(((who.uid, who.gid), who.pid), (own, Some(std::process::id())));
        server.recv(&mut [0; 3]).unwrap();
        assert_eq!(server.counters().received.total(), Count { messages: round, bytes: 3 * round });
    }
}

#[test]
fn errors_become_io_errors_of_the_right_kind_and_come_back() {
    let (name, mut endpoint) = (name(), Endpoint::new().unwrap());
    let late = io::Error::from(endpoint.within(BRIEFLY).recv(&mut []).unwrap_err());
    assert_eq!((late.kind(), late.downcast().ok()), (ErrorKind::TimedOut, Some(Error::TimedOut)));
    let absent = io::Error::from(endpoint.start_connect(&name).unwrap_err());
    assert_eq!(absent.kind(), ErrorKind::ConnectionRefused);
    assert!(matches!(absent.downcast(), Ok(SetupError::Absent(_))));
    let _owner = Endpoint::bind(&name).unwrap();
    assert_eq!(io::Error::from(Endpoint::bind(&name).unwrap_err()).kind(), ErrorKind::AddrInUse);
}
