//! UDP on the loopback interface.

use std::io::Read;
use std::net::UdpSocket;
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use transom_core::bridge::crc32;
use transom_core::layout::{
    MAGIC, PACKET_COOKIE, PACKET_DATA, PACKET_HELLO, PACKET_RESET, Packet, Terms, VERSION,
};
use transom_linux::{End, Endpoint, Error, LinkError, PeerCopy, PeerId, PeerPath, SetupError};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::support::*;

fn listener(host: &str) -> (Endpoint, String) {
    let endpoint = config().bind(&format!("udp://{host}:0")).unwrap();
    let address = format!("udp://{}", endpoint.local_addr().unwrap());
    (endpoint, address)
}

/// A client and a server with a proxy between them, and each one's peer.
fn through_proxy(options: &str) -> ((Endpoint, PeerId), (Endpoint, PeerId), Proxy) {
    let (mut server, _) = listener("127.0.0.1");
    let (proxy, mut client) =
        (Proxy::new(server.local_addr().unwrap(), 0), config().open().unwrap());
    let (to_server, to_client) = thread::scope(|scope| {
        let accepted = scope.spawn(|| joined(&mut server));
        (client.connect(&format!("{}{options}", proxy.address)).unwrap(), accepted.join().unwrap())
    });
    ((client, to_server), (server, to_client), proxy)
}

#[test]
fn every_protocol_crosses_ipv4_and_ipv6_for_several_clients() {
    for host in ["127.0.0.1", "[::1]"] {
        let (server, address) = listener(host);
        let _echo = echo(server);
        let client = |options: &str| {
            let (mut client, address) = (config().open().unwrap(), format!("{address}{options}"));
            let peer = client.connect(&address).unwrap();
            assert_eq!(client.connect(&address).unwrap(), peer);
            let info = client.peer_info(peer).unwrap();
            assert_eq!((info.path, info.peer_copy), (PeerPath::Udp, PeerCopy::Off));
            check_echo(&mut client, peer);
            client.disconnect(peer);
            let again = client.connect(&address).unwrap();
            assert_ne!(again, peer);
            check_echo(&mut client, again);
            client.close().unwrap();
        };
        thread::scope(|scope| {
            ["", ",mtu=128", ",mtu=9000"].map(|it| _ = scope.spawn(move || client(it)))
        });
    }
}

#[test]
fn closing_delivers_every_completed_send_despite_loss() {
    let ((mut client, to_server), (mut server, to_client), proxy) = through_proxy(",mtu=128");
    proxy.loss.store(30, Relaxed);
    send_numbers(&mut client, to_server);
    client.close().unwrap();
    proxy.loss.store(100, Relaxed);
    expect_numbers(&mut server);
    assert_eq!(end_of(&mut server, to_client), End::Closed);
}

#[test]
fn a_close_that_cannot_deliver_says_so_at_its_deadline() {
    let ((mut client, to_server), (mut server, _), proxy) = through_proxy("");
    proxy.loss.store(100, Relaxed);
    client.send(to_server, b"never arrives").unwrap();
    assert_eq!(client.within(Duration::from_millis(50)).close(), Err(Error::TimedOut));
    let _ = server.within(Duration::ZERO).close();
}

#[test]
fn a_lost_packet_goes_again_while_its_sender_makes_no_call() {
    let ((mut client, to_server), (mut server, _), proxy) = through_proxy("");
    proxy.loss.store(100, Relaxed);
    send_numbers(&mut client, to_server);
    while proxy.dropped.load(Relaxed) < 10 {
        thread::sleep(MOMENT);
    }
    proxy.loss.store(0, Relaxed);
    expect_numbers(&mut server);
    client.close().unwrap();
}

#[test]
fn a_silent_peer_is_lost_and_a_busy_one_is_not() {
    let ((mut client, to_server), (mut server, _), proxy) = through_proxy(",patience=2s");
    let idle = client.within(Duration::from_secs(3)).recv_from(to_server, &mut []);
    assert_eq!(idle, Err(Error::TimedOut));
    proxy.loss.store(100, Relaxed);
    assert_eq!(end_of(&mut client, to_server), End::Failed(LinkError::Lost));
    let _ = server.within(Duration::ZERO).close();
}

#[test]
fn a_client_waits_for_its_server_and_hears_of_its_death() {
    let (address, mut client) = (format!("udp://{}", free_port()), config().open().unwrap());
    let early = client.within(Duration::from_millis(30)).connect(&address);
    assert!(matches!(early, Err(SetupError::Absent(_))), "{early:?}");
    let server = start(&["echo", &address]);
    let peer = client.connect(&address).unwrap();
    check_echo(&mut client, peer);
    assert!(matches!(Endpoint::bind(&address), Err(SetupError::NameTaken(_))));
    drop(server);
    assert_eq!(end_of(&mut client, peer), End::Died);
}

#[test]
fn a_full_server_says_so() {
    let server = config().max_peers(1).bind("udp://127.0.0.1:0").unwrap();
    let (address, _echo) = (format!("udp://{}", server.local_addr().unwrap()), echo(server));
    let [mut first, mut second] = [(); 2].map(|()| config().open().unwrap());
    let peer = first.connect(&address).unwrap();
    assert!(matches!(second.connect(&address), Err(SetupError::PeerIsFull(None))));
    check_echo(&mut first, peer);
}

#[test]
fn bad_addresses_are_refused_with_their_fault() {
    for (address, fault) in [
        ("udp:127.0.0.1:7", "udp://HOST:PORT"),
        ("udp://127.0.0.1", "udp://HOST:PORT"),
        ("udp://127.0.0.1:65536", "udp://HOST:PORT"),
        ("udp://127.0.0.1:0", "only a listener"),
        ("udp://127.0.0.1:7,mtu=127", "from 128 to 16384"),
        ("udp://127.0.0.1:7,baud=9600", "\"baud\" is not an option"),
        ("serial:", "the path is missing"),
        ("serial:/", "neither a device nor a socket"),
        ("window:w,fallback=udp://127.0.0.1:7", "must start with \"serial:\""),
    ] {
        let error = Endpoint::new().unwrap().connect(address).unwrap_err().to_string();
        assert!(error.contains(fault), "{address}: {error}");
    }
    // A device may be plugged in later, so this one takes until the deadline.
    let absent = Endpoint::new().unwrap().within(Duration::ZERO).connect("serial:/no/such/tty");
    assert!(absent.unwrap_err().to_string().contains("no such path"));
}

fn sealed(head: Packet, body: &[u8]) -> Vec<u8> {
    let mut packet = [head.as_bytes(), body].concat();
    let sum = crc32(&packet[4..]);
    packet[..4].copy_from_slice(&sum.to_le_bytes());
    packet
}

fn hello(from: u32, cookie: [u8; 8]) -> Vec<u8> {
    let (magic, version) = (MAGIC, VERSION);
    let terms =
        Terms { magic, version, mtu: 1400, window: 9999, room: 1 << 20, ack_delay: 0, cookie };
    sealed(Packet { kind: PACKET_HELLO, from, ..Packet::new_zeroed() }, terms.as_bytes())
}

fn stranger(server: &str) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(server.strip_prefix("udp://").unwrap()).unwrap();
    socket.set_read_timeout(Some(LONG)).unwrap();
    socket
}

/// Sends a packet, and returns the kind and the cookie of an answer that must be no longer.
fn ask(socket: &UdpSocket, packet: &[u8]) -> (u8, Option<[u8; 8]>) {
    let mut answer = [0; 2048];
    socket.send(packet).unwrap();
    let len = socket.recv(&mut answer).unwrap();
    assert!(len <= packet.len());
    let (head, body) = Packet::read_from_prefix(&answer[..len]).unwrap();
    (head.kind, Terms::read_from_bytes(body).ok().map(|terms| terms.cookie))
}

#[test]
fn a_cookie_is_good_only_for_the_sender_that_got_it() {
    let (server, address) = listener("127.0.0.1");
    let (_echo, honest, thief) = (echo(server), stranger(&address), stranger(&address));
    let (kind, Some(cookie)) = ask(&honest, &hello(7, [0; 8])) else { panic!("no cookie") };
    assert_eq!(kind, PACKET_COOKIE);
    assert_eq!(ask(&thief, &hello(7, cookie)).0, PACKET_COOKIE);
    assert_eq!(ask(&honest, &hello(8, cookie)).0, PACKET_COOKIE);
    let data = sealed(Packet { kind: PACKET_DATA, ..Packet::new_zeroed() }, &[]);
    assert_eq!(ask(&thief, &data).0, PACKET_RESET);
    assert_eq!(ask(&honest, &hello(7, cookie)).0, PACKET_HELLO);
}

#[test]
fn random_datagrams_disturb_no_link_and_grow_no_memory() {
    let (address, mut client) = (format!("udp://{}", free_port()), config().open().unwrap());
    let (server, mut rng) = (start(&["echo", &address]), fastrand::Rng::with_seed(2));
    let peer = client.connect(&address).unwrap();
    let mut flood = |client: &mut Endpoint, senders: usize| {
        for _ in 0..senders {
            let socket = stranger(&address);
            for round in 0..48 {
                let noise = pattern(rng.u64(..), 32 + 4 * rng.usize(..500));
                let (head, body) = Packet::read_from_prefix(&noise).unwrap();
                let datagram = match round % 3 {
                    0 => noise[..rng.usize(..noise.len())].to_vec(),
                    1 => sealed(Packet { kind: rng.u8(..6), ..head }, &body[..body.len() / 32 * 4]),
                    _ => hello(rng.u32(..), rng.u64(..).to_le_bytes()),
                };
                socket.send(&datagram).unwrap();
            }
            // The server has read all that came before this.
            client.within(LONG).send(peer, b"ping").unwrap();
            client.within(LONG).recv_from(peer, &mut [0; 4]).unwrap();
        }
        check_echo(client, peer);
    };
    let size = || {
        let pages = std::fs::read_to_string(format!("/proc/{}/statm", server.0.id())).unwrap();
        pages.split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    flood(&mut client, 20);
    let before = size();
    flood(&mut client, 600);
    assert_eq!(size(), before);
    assert_eq!(client.peers().collect::<Vec<_>>(), [peer]);
}

fn send_through_a_lossy_proxy(len: usize) {
    let (folder, place, bytes) = (tempfile::tempdir().unwrap(), free_port(), pattern(3, len));
    let (file, proxy) = (folder.path().join("file"), Proxy::new(place, 5));
    std::fs::write(&file, &bytes).unwrap();
    let receiver = transom(&["recv", &format!("udp://{place}")]).stdout(Stdio::piped()).spawn();
    let mut receiver = Running(receiver.unwrap());
    let mut sender = start(&["send", &proxy.address, file.to_str().unwrap(), "--timeout", "60s"]);
    let mut received = Vec::new();
    receiver.0.stdout.take().unwrap().read_to_end(&mut received).unwrap();
    assert!(sender.0.wait().unwrap().success() && receiver.0.wait().unwrap().success());
    assert!(received == bytes);
    assert!(proxy.dropped.load(Relaxed) as usize > len / 1452 / 25);
}

#[test]
fn send_moves_3_mb_through_5_percent_loss() {
    send_through_a_lossy_proxy(3_000_000);
}

#[test]
#[ignore = "tests/steps/55-bridge runs it"]
fn send_moves_100_mb_through_5_percent_loss() {
    send_through_a_lossy_proxy(100_000_000);
}

#[test]
fn a_listener_on_every_address_answers_from_the_one_that_was_called() {
    // In a network of its own, whose loopback interface is all that there is to listen on.
    let script = r#"
        ip link set lo up && ip address add fd00::2/128 dev lo nodad
        ip route replace local fd00::2 dev lo table local src ::1 metric 0
        ip route del local fd00::2 dev lo table local proto kernel
        "$0" echo udp://0.0.0.0:7000 &
        "$0" echo 'udp://[::]:7000' &
        for host in 127.0.0.1 127.0.0.2 '[::1]' '[fd00::2]'; do
            for size in 8 100k; do "$0" ping "udp://$host:7000" --size $size --timeout 60; done
        done"#;
    in_namespaces(script);
}

#[test]
fn a_name_with_several_addresses_is_called_and_listened_to_at_each() {
    let script = r#"
        ip link set lo up
        printf '%s several\n' ::1 127.0.0.1 127.0.0.2 192.0.2.1 >"$1/hosts"
        echo 'multi on' >"$1/host.conf"
        mount --bind "$1/hosts" /etc/hosts
        export RESOLV_HOST_CONF="$1/host.conf"
        "$0" echo udp://several:7000 &
        port=7001
        for host in '[::1]' 127.0.0.1 127.0.0.2; do
            "$0" ping "udp://$host:7000" --timeout 60
            "$0" echo "udp://$host:$port" &
            "$0" ping "udp://several:$port" --size 100k --timeout 60
            port=$((port + 1))
        done
        "$0" ping udp://several:7000 --timeout 60
        timeout 60 "$0" echo udp://several:7002 2>&1 | grep 'is taken'"#;
    in_namespaces(script);
}

/// Runs a script with the command as `$0` and a folder as `$1`. Its processes end with it.
fn in_namespaces(script: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new("unshare");
    command.args(["--map-root-user", "--net", "--mount", "--pid", "--kill-child"]);
    command.args(["sh", "-euc", script, env!("CARGO_BIN_EXE_transom")]).arg(folder.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
