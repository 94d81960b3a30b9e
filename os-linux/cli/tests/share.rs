//! `transom share`, with the firmware's own code on a thread that sleeps until it is rung.

#![allow(unsafe_code)]

mod support;

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::UdpSocket;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use serde_json::Value;
use support::*;
use tempfile::TempDir;
use transom_bare::channel::{self, Channel, Channels, Client, Conversation};
use transom_bench::board::Board;
use transom_linux::{
    Config, End, Endpoint, Error, Event, Filter, LinkError, PeerId, Protocol, SetupError, Stream,
    Waiting,
};
use transom_share::Share;

/// `echo` returns each piece as it comes, `log` writes for ever, `deaf` does nothing, and `control`
/// takes commands.
const NAMES: [&str; 4] = ["echo", "log", "deaf", "control"];
const CLIENTS: usize = 2;

/// What the firmware has read from a client and not yet returned, and whether that ends a message.
type Pending = Option<(Vec<u8>, bool)>;

fn run_firmware(board: &'static Board, is_halted: &AtomicBool) {
    let mut storage = NAMES.map(|_| ([Conversation::UNUSED; CLIENTS], vec![0; 20_000]));
    let mut table = storage.each_mut().map(|(all, buffer)| Channel::new(all, buffer));
    // SAFETY: the last firmware's thread has ended.
    let channels: Channels<_> = unsafe { board.builder() }.channels(&mut table).unwrap();
    (0..).zip(NAMES).for_each(|(number, name)| channels.offer(number, name).unwrap());
    let serve = |client: Client, pending: &mut Pending| match (NAMES[client.channel()], &pending) {
        ("log", _) => channels.try_write(client, &[7; 1000], true).map(drop),
        ("deaf", _) => Err(channel::Error::WouldBlock),
        ("echo", Some((bytes, is_last))) => {
            let len = channels.try_write(client, bytes, *is_last)?;
            *pending = Some((bytes[len..].to_vec(), *is_last)).filter(|it| !it.0.is_empty());
            Ok(())
        }
        (name, _) => {
            let mut buffer = [0; 5000];
            let piece = channels.try_read(client, &mut buffer)?;
            match (name, &buffer[..piece.len]) {
                ("echo", bytes) => *pending = Some((bytes.into(), piece.is_last)),
                (_, b"withdraw") => channels.withdraw(0)?,
                (_, b"offer") => channels.offer(0, "echo-2")?,
                (_, b"long") => channels.send(client, &noise(300_000))?,
                (_, b"abort") => channels.abort(client)?,
                _ => return Err(channel::Error::Ended(channel::End::Closed)),
            }
            Ok(())
        }
    };
    let mut clients: Vec<(Client, Pending)> = Vec::new();
    let mut turn = || {
        let before = clients.len();
        clients
            .extend((0..NAMES.len()).filter_map(|it| Some((channels.try_accept(it).ok()?, None))));
        let mut moved = clients.len() != before;
        clients.retain_mut(|(client, pending)| {
            let result = serve(*client, pending);
            moved |= result != Err(channel::Error::WouldBlock);
            matches!(result, Ok(()) | Err(channel::Error::WouldBlock))
                || channels.close(*client).is_err()
        });
        if moved { Ok(()) } else { Err(channel::Error::WouldBlock) }
    };
    while !is_halted.load(SeqCst) {
        let _ = channels.wait_until(&mut turn, || is_halted.load(SeqCst));
    }
}

struct Rig {
    board: &'static Board,
    firmware: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
    share: Running,
    _relays: Vec<Running>,
    folder: TempDir,
}

impl Rig {
    fn new(options: &[&str]) -> Self {
        Self::behind(&[], options)
    }

    /// With a relay listening on each of these addresses, of which the first is next to the window.
    fn behind(relays: &[String], options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let board = Board::new(folder.path()).unwrap();
        let addresses = [&[Board::address(folder.path())], relays].concat();
        let _relays = addresses.windows(2).map(|it| start(&["relay", &it[0], &it[1]])).collect();
        let share = Self::share(addresses.last().unwrap(), &folder, options);
        let mut rig = Self { board, firmware: None, share, _relays, folder };
        rig.boot();
        rig
    }

    fn share(address: &str, folder: &TempDir, options: &[&str]) -> Running {
        start(&[&["share", address, folder.path().join("run").to_str().unwrap()], options].concat())
    }

    fn halt(&mut self) {
        if let Some((is_halted, thread)) = self.firmware.take() {
            is_halted.store(true, SeqCst);
            self.board.interrupt();
            thread.join().unwrap();
        }
    }

    fn boot(&mut self) {
        self.halt();
        let (board, is_halted) = (self.board, Arc::<AtomicBool>::default());
        let flag = is_halted.clone();
        self.firmware = Some((is_halted, thread::spawn(move || run_firmware(board, &flag))));
    }

    fn path(&self, name: &str) -> String {
        format!("{}/run/{name}", self.folder.path().display())
    }

    fn ping(&self, name: &str, size: &str) {
        start(&["ping", &self.path(name), "--size", size, "--timeout", "60s"]).succeeds_quietly();
    }

    /// Kills the share, and returns what it has said.
    fn log(&mut self) -> String {
        self.share.signal(Signal::KILL);
        std::io::read_to_string(self.share.0.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.halt();
    }
}

fn echo((endpoint, peer): &mut (Endpoint, PeerId), message: &[u8]) {
    let (mut calls, mut reply) = (endpoint.within(PATIENCE), vec![0; message.len()]);
    calls.send(*peer, message).unwrap();
    assert_eq!(calls.recv_from(*peer, &mut reply).unwrap().len, message.len());
    assert!(reply == message);
}

/// How a link ends, and the lengths of the messages before that.
fn ending((endpoint, peer): &mut (Endpoint, PeerId)) -> (Vec<usize>, End) {
    let (mut lengths, mut buffer) = (Vec::new(), vec![0; 1 << 20]);
    loop {
        match endpoint.within(PATIENCE).recv_from(*peer, &mut buffer) {
            Ok(message) => lengths.push(message.len),
            Err(Error::PeerGone(_, end)) => return (lengths, end),
            Err(error) => panic!("{error}"),
        }
    }
}

const RESET: End = End::Failed(LinkError::Reset);

#[test]
fn endpoints_and_streams_use_a_channel_as_any_address() {
    let rig = Rig::new(&[]);
    let mut clients = [(); CLIENTS].map(|()| connect(&rig.path("echo")));
    for len in [0, 1, 108, 109, 112, 113, 4092, 4093, 4096, 4097, 9996, 9997, 70_000, 1 << 20] {
        clients.iter_mut().for_each(|client| echo(client, &noise(len)));
    }
    let third = Endpoint::new().unwrap().connect(&rig.path("echo"));
    assert!(matches!(third, Err(SetupError::PeerIsFull(Some(CLIENTS)))), "{third:?}");

    let [first, _second] = clients;
    drop(first);
    let (mut stream, mut reply) = (Stream::connect(&rig.path("echo")).unwrap(), Vec::new());
    stream.write_all(&noise(100_000)).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    stream.read_to_end(&mut reply).unwrap();
    assert!(reply == noise(100_000));
    drop(stream);
    (0..5).for_each(|_| rig.ping("echo", "8"));
}

#[test]
fn streams_keep_their_order_for_a_client_that_sleeps() {
    let rig = Rig::new(&[]);
    let mut endpoint = Config::new().waiting(Waiting::Sleep).open().unwrap();
    let (peer, mut reply) = (endpoint.connect(&rig.path("echo")).unwrap(), vec![0; 100_000]);
    // More than any queue on the way holds, and short ones between long ones.
    let len =
        |number: usize| [4, 100_000, 4, 600, 20_000][if number < 3000 { 0 } else { number % 5 }];
    let message = |number: usize| (number as u32).to_le_bytes().repeat(len(number) / 4);
    (0..3100).for_each(|number| _ = endpoint.post_send(peer, message(number)).unwrap());
    for number in 0..3100 {
        let len = endpoint.within(PATIENCE).recv_from(peer, &mut reply).unwrap().len;
        assert!(reply[..len] == message(number), "message {number} differs");
    }
}

#[test]
fn long_messages_come_from_a_segment_that_grows_with_them_up_to_its_limit() {
    let rig = Rig::new(&[]);
    let mut client = connect(&rig.path("echo"));
    let lengths = [
        100_000,
        100_000,
        5000,
        131_072,
        131_073,
        70_000,
        4 << 20,
        4 << 20,
        70_000,
        5 << 20,
        1 << 20,
    ];
    let mut shift = 0;
    let in_segment = lengths.map(|len| {
        let count = |it: &Endpoint| it.counters().received.by(Protocol::Segment).messages;
        let before = count(&client.0);
        shift += 1;
        echo(&mut client, &noise(len + shift)[shift..]);
        count(&client.0) - before
    });
    assert_eq!(in_segment, [0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0]);
}

#[test]
fn a_client_may_keep_any_number_of_viewed_messages() {
    let rig = Rig::new(&[]);
    let (mut endpoint, peer) = connect(&rig.path("control"));
    let mut calls = endpoint.within(PATIENCE);
    let kept = [(); 5].map(|()| {
        calls.send(peer, b"long").unwrap();
        calls.recv_view(peer, 1 << 20).unwrap()
    });
    let last = noise(300_000).pop();
    assert!(kept.iter().all(|it| it.read::<u8>(299_999) == last));
    assert_eq!(endpoint.counters().received.by(Protocol::Segment).messages, 4);
}

/// A loopback address for a command to bind. No other process has this host.
fn udp() -> String {
    let [_, a, b, c] = std::process::id().to_be_bytes();
    let socket = UdpSocket::bind(format!("127.{}.{b}.{c}:0", a | 0x80)).unwrap();
    format!("udp://{}", socket.local_addr().unwrap())
}

/// Echoes long messages, and a burst of short ones that share packets, before and after a reset.
fn check_relays(relays: &[String]) {
    let mut rig = Rig::behind(relays, &[]);
    for _boot in 0..2 {
        let mut client = connect(&rig.path("echo"));
        [8 << 10, 300_000].into_iter().for_each(|len| echo(&mut client, &noise(len)));
        let (endpoint, peer) = &mut client;
        let burst = (0..2000u32).map(|number| number.to_le_bytes().repeat(16));
        burst.clone().for_each(|message| _ = endpoint.post_send(*peer, message).unwrap());
        for message in burst {
            let mut reply = [0; 64];
            endpoint.within(PATIENCE).recv_from(*peer, &mut reply).unwrap();
            assert_eq!(reply[..], message);
        }
        rig.boot();
        assert_eq!(ending(&mut client), (vec![], RESET));
    }
}

#[test]
fn channels_cross_a_relay_that_mirrors() {
    check_relays(&[udp()]);
}

#[test]
fn channels_cross_a_relay_that_forwards() {
    check_relays(&[name()]);
}

#[test]
fn channels_cross_a_relay_that_forwards_to_one_that_mirrors() {
    check_relays(&[udp(), name()]);
}

#[test]
fn channels_cross_two_relays_that_forward() {
    check_relays(&[name(), udp()]);
}

#[test]
fn packets_through_a_relay_are_as_long_as_the_windows_frames() {
    let packets = |relays: &[String]| {
        let rig = Rig::behind(relays, &[]);
        echo(&mut connect(&rig.path("echo")), &noise(1 << 20));
        let pid = rig.share.0.id().to_string();
        let link = inspect(&["--pid", &pid]).into_iter().find(|it| it["name"] == "").unwrap();
        total(&link["sent"], "messages")
    };
    // Credit cuts some packets short.
    assert!(packets(&[name()]) < 2 * packets(&[]));
}

fn inspect(args: &[&str]) -> Vec<Value> {
    let lines = start(&[&["inspect", "--json"], args].concat()).succeeds();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

/// The messages or bytes of all protocols.
fn total(traffic: &Value, unit: &str) -> u64 {
    traffic.as_object().unwrap().values().map(|it| it[unit].as_u64().unwrap()).sum()
}

fn is_rung(endpoint: &Endpoint) -> bool {
    poll(&mut [PollFd::new(endpoint, PollFlags::IN)], Some(&Default::default())) == Ok(1)
}

#[test]
fn a_share_that_returns_to_its_caller_has_woken_a_client_in_a_stream() {
    let folder = tempfile::tempdir().unwrap();
    let (board, is_halted) = (Board::new(folder.path()).unwrap(), Arc::<AtomicBool>::default());
    let flag = is_halted.clone();
    let firmware = thread::spawn(move || run_firmware(board, &flag));
    let mut share =
        Share::new(&Board::address(folder.path()), folder.path(), Config::new()).unwrap();
    let (mut client, log) = (Endpoint::new().unwrap(), format!("{}/log", folder.path().display()));
    let peer =
        until("the channel", || (share.run(Duration::ZERO), client.start_connect(&log).ok()).1);
    let mut messages = 0;
    until("a stream", || {
        // The first try after any traffic only says that there was some.
        let is_asleep = client.arm() || client.arm();
        share.run(Duration::ZERO);
        let was_rung = is_rung(&client);
        while client.try_recv(peer, &mut [0; 1000]).is_ok() {
            assert!(was_rung || !is_asleep, "it would have slept through message {messages}");
            messages += usize::from(is_asleep);
        }
        (messages > 100).then_some(())
    });
    is_halted.store(true, SeqCst);
    board.interrupt();
    firmware.join().unwrap();
}

#[test]
fn corked_firmware_is_woken_only_by_the_uncork_or_the_sessions_end() {
    let folder = tempfile::tempdir().unwrap();
    let board = Board::new(folder.path()).unwrap();
    let firmware = thread::spawn(move || {
        // SAFETY: this is the board's only link.
        let mut link = unsafe { board.builder() }.plain().unwrap();
        loop {
            match link.recv(&mut [0; 4]) {
                Ok(0) => break,
                Ok(_) => link.send(b"back").unwrap(),
                Err(_) => {}
            }
        }
    });
    let (mut host, peer) = connect(&Board::address(folder.path()));
    // The firmware may not have fallen asleep yet.
    until("a quiet try", || {
        host.cork(peer);
        host.try_send(peer, b"news").unwrap();
        let early = host.within(Duration::from_millis(30)).recv(&mut [0; 4]);
        host.uncork(peer);
        early.is_err().then(|| _ = host.within(PATIENCE).recv(&mut [0; 4]).unwrap())
    });
    host.cork(peer);
    host.disconnect(peer);
    let next = until("the next session", || match host.try_event()? {
        Event::Joined(next) if next != peer => Some(next),
        _ => None,
    });
    host.send(next, &[]).unwrap();
    firmware.join().unwrap();
}

#[test]
fn a_corked_client_is_woken_only_by_the_uncork() {
    let address = name();
    let mut server = Endpoint::bind(&address).unwrap();
    let client = thread::spawn(move || connect(&address));
    let Event::Joined(id) = server.next_event() else { panic!("nobody has joined") };
    until("the handshake", || (server.progress(), client.is_finished()).1.then_some(()));
    let (mut client, _) = client.join().unwrap();
    // One of the client's own timers may spoil a try.
    until("a quiet try", || {
        server.progress();
        client.arm().then(|| server.cork(id))?;
        server.try_send(id, b"news").unwrap();
        let was_rung = is_rung(&client);
        server.uncork(id);
        assert!(is_rung(&client));
        assert_eq!(client.try_recv(Filter::UNTAGGED, &mut [0; 4]).map(|it| it.len), Ok(4));
        (!was_rung).then_some(())
    });
}

#[test]
fn a_client_that_stalls_or_dies_costs_only_its_conversation() {
    let rig = Rig::new(&[]);
    let (mut flooder, deaf) = connect(&rig.path("deaf"));
    let mut sent = 0;
    while flooder.within(Duration::from_millis(200)).send(deaf, &[1; 4000]).is_ok() {
        sent += 4000;
        assert!(sent < 1 << 20, "nothing holds the client back");
    }
    let _unread = connect(&rig.path("log"));
    let flood = || start(&["ping", &rig.path("echo"), "--size", "1M", "--count", "1M"]);
    let stopped = flood();
    rig.ping("echo", "100k");
    stopped.signal(Signal::STOP);
    for _ in 0..CLIENTS + 1 {
        let killed = flood();
        thread::sleep(Duration::from_millis(30));
        drop(killed);
        rig.ping("echo", "5k");
        // Its place comes back although the firmware only writes, and the client had sent it more
        // than it has room for.
        let (mut reader, log) = connect(&rig.path("log"));
        reader.send(log, &[0; 30_000]).unwrap();
        assert_eq!(reader.within(PATIENCE).recv(&mut [0; 1000]).unwrap().len, 1000);
    }
}

#[test]
fn a_reset_ends_every_conversation_with_a_reason_and_the_names_come_back() {
    let mut rig = Rig::new(&[]);
    let (mut client, mut stream) =
        (connect(&rig.path("echo")), Stream::connect(&rig.path("echo")).unwrap());
    echo(&mut client, b"before");
    rig.boot();
    assert_eq!(ending(&mut client), (vec![], RESET));
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);

    let mut clients = [(); CLIENTS].map(|()| connect(&rig.path("echo")));
    clients.iter_mut().for_each(|client| echo(client, b"after"));
    assert!(rig.log().contains("the firmware has left"));
    assert_eq!(ending(&mut clients[0]), (vec![], End::Died));

    rig.share = Rig::share(&Board::address(rig.folder.path()), &rig.folder, &[]);
    for mut client in [(); CLIENTS].map(|()| connect(&rig.path("echo"))) {
        echo(&mut client, b"again");
    }
}

#[test]
fn firmware_withdraws_offers_closes_and_aborts() {
    let rig = Rig::new(&[]);
    let (mut client, mut control) = (connect(&rig.path("echo")), connect(&rig.path("control")));
    echo(&mut client, b"before");
    control.0.send(control.1, b"withdraw").unwrap();
    until("the name to go", || (!PathBuf::from(rig.path("echo")).exists()).then_some(()));
    echo(&mut client, b"its conversations go on");
    control.0.send(control.1, b"offer").unwrap();
    rig.ping("echo-2", "8");

    for (command, end) in [("close", End::Closed), ("abort", RESET)] {
        let mut control = connect(&rig.path("control"));
        ["long", command].iter().for_each(|it| control.0.send(control.1, it.as_bytes()).unwrap());
        assert_eq!(ending(&mut control), (vec![300_000], end));
    }
}

#[test]
fn what_a_channel_cannot_carry_ends_its_conversation_and_is_logged() {
    let mut rig = Rig::new(&["--max-size", "100k"]);
    for (name, tag, message) in
        [("echo", Some(1), &b"x"[..]), ("echo", None, &[0; 200_000]), ("control", None, b"long")]
    {
        let mut client = connect(&rig.path(name));
        let to = tag.map_or(client.1.into(), |tag| client.1.tag(tag));
        let _ = client.0.within(PATIENCE).send(to, message);
        assert_eq!(ending(&mut client), (vec![], RESET));
    }
    rig.ping("echo", "100k");
    let log = rig.log();
    for cause in
        ["neither tags", "client's message is over the limit of 102400", "firmware's message"]
    {
        assert!(log.contains(cause), "{log}");
    }
}

#[test]
fn list_and_inspect_show_channels_and_their_counts() {
    let rig = Rig::new(&[]);
    let (mut client, address) = (connect(&rig.path("echo")), Board::address(rig.folder.path()));
    (0..3).for_each(|_| echo(&mut client, b"counted"));
    let list = String::from_utf8(start(&["list"]).succeeds()).unwrap();
    let row = list.lines().find(|row| row.contains(&format!("{:?}", rig.path("echo")))).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..4], ["1", "3", "3"]);
    assert!(row.ends_with(&format!("(channel of {address})")), "{row}");

    // The two directions differ here.
    let mut control = connect(&rig.path("control"));
    control.0.send(control.1, b"long").unwrap();
    control.0.within(PATIENCE).recv(&mut vec![0; 300_000]).unwrap();
    let counts = |args: &str, name| {
        let it = inspect(&[args]).into_iter().find(|it| it["name"] == rig.path(name)).unwrap();
        let traffic = |way| ["messages", "bytes"].map(|unit| total(&it[way], unit));
        (it["peers"].as_array().unwrap().len(), traffic("received"), traffic("sent"))
    };
    for (name, expected) in [
        ("echo", (1, [3, 21], [3, 21])),
        ("log", (0, [0, 0], [0, 0])),
        ("deaf", (0, [0, 0], [0, 0])),
        ("control", (1, [1, 4], [1, 300_000])),
    ] {
        // A long message counts once its sender has heard that it was taken.
        until(name, || (counts(&address, name) == expected).then_some(()));
        assert_eq!(counts(&rig.path(name), name), expected);
    }
    let shown = String::from_utf8(start(&["inspect", &address]).succeeds()).unwrap();
    assert!(NAMES.iter().all(|name| shown.contains(&rig.path(name))), "{shown}");
    assert!(shown.contains("received   inline: 3 messages, 21 bytes"), "{shown}");
}

#[test]
fn a_name_from_firmware_stays_one_plain_file_name() {
    let (folder, address) = (tempfile::tempdir().unwrap(), name());
    let (mut liar, sockets) = (Endpoint::bind(&address).unwrap(), folder.path().join("run"));
    let mut share = start(&["share", &address, sockets.to_str().unwrap()]);
    let host = liar.within(PATIENCE).recv(&mut [0; 4]).unwrap().peer;
    send_packet(&mut liar, host, b"\x02ch\x01");
    let names: [&[u8]; 8] = [b"../up", b"/abs", b".", b"", b"a\0b", b"\x1b[2J\xff", b"ok", b"ok"];
    for (number, name) in (0..).zip(names.into_iter().chain([&b"last"[..]])) {
        send_packet(&mut liar, host, &[&[3, number, 0, 1], name].concat());
    }
    let (mut errors, mut log) = (BufReader::new(share.0.stderr.take().unwrap()), Vec::new());
    while !log.ends_with(b"last\" is offered\n") {
        assert_ne!(errors.read_until(b'\n', &mut log).unwrap(), 0);
    }
    let log = String::from_utf8(log).unwrap();
    assert_eq!((log.matches("ignored").count(), log.matches("is taken").count()), (6, 1), "{log}");
    assert!(!log.contains(|c: char| c.is_control() && c != '\n'));
    let count = |folder: &std::path::Path| folder.read_dir().unwrap().count();
    assert_eq!((count(folder.path()), count(&sockets)), (1, 2));
}

#[test]
fn a_name_that_is_taken_comes_once_it_is_free() {
    let (folder, address) = (tempfile::tempdir().unwrap(), name());
    let (mut firmware, path) = (Endpoint::bind(&address).unwrap(), folder.path().join("ok"));
    let mut share = start(&["share", &address, folder.path().to_str().unwrap()]);
    let mut lines = BufReader::new(share.0.stderr.take().unwrap()).lines();
    let mut expect = |end| assert!(lines.any(|line| line.unwrap().contains(end)), "{end}");
    let host = firmware.within(PATIENCE).recv(&mut [0; 4]).unwrap().peer;
    let other = Endpoint::bind(path.to_str().unwrap()).unwrap();
    [&b"\x02ch\x01"[..], b"\x03\x02\0\x01ok"]
        .iter()
        .for_each(|it| send_packet(&mut firmware, host, it));
    expect("is taken");
    drop(other);
    expect("is offered");
    // The name moves to a lower channel, whose offer then comes before the other's withdrawal.
    [&b"\x03\x01\0\x01ok"[..], b"\x04\x02\0\0"]
        .iter()
        .for_each(|it| send_packet(&mut firmware, host, it));
    ["is taken", "is withdrawn", "is offered"].into_iter().for_each(expect);
    assert!(path.exists());
}

#[test]
fn stalled_clients_that_the_firmware_has_closed_leave_their_places_and_only_a_few_linger() {
    let (rig, mut stalled) = (Rig::new(&[]), Vec::new());
    for _ in 0..9 {
        let (mut endpoint, path) = (Endpoint::new().unwrap(), rig.path("control"));
        let peer = until("a place", || endpoint.connect(&path).ok());
        ["long", "close"].iter().for_each(|it| endpoint.send(peer, it.as_bytes()).unwrap());
        stalled.push((endpoint, peer));
    }
    let has_left = |(endpoint, _): &mut (Endpoint, PeerId)| {
        matches!(endpoint.try_event(), Some(Event::Left(_, RESET)))
    };
    let reset = until("one to be reset", || stalled.iter_mut().position(has_left));
    stalled.remove(reset);
    stalled.iter_mut().for_each(|it| assert_eq!(ending(it), (vec![300_000], End::Closed)));
}

#[test]
fn a_bad_argument_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let (path, address) = (folder.path().to_str().unwrap(), Board::address(folder.path()));
    start(&["share", &address, path]).fails("ram");
    start(&["share", "window:x,size=much", path]).fails("size is \"much\"");
    start(&["share", &name(), "/dev/null/x"]).fails("make the folder");
    start(&["share", &name(), &format!("{path}/{}", "n".repeat(100))]).fails("too long");
    start(&["share", &name(), path, "--allow-user", "no such one"]).fails("there is no such user");
    start(&["share", &name(), path, "--allow-group", "no such one"])
        .fails("there is no such group");
}
