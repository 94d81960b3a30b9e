//! `transom pub`, `sub` and `gateway`, and topics and services in `list` and `inspect`.

#![allow(unsafe_code)]

mod support;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionbio;
use rustix::process::Signal;
use support::*;
use transom_bare::channel::{self, Channel, Channels, Conversation};
use transom_bench::board::Board;
use transom_linux::Endpoint;
use transom_patterns::node::{Event, Node, PREFIX, Port};
use transom_topics::{Error, Service, Topic, inspect};

fn await_members(name: &str, publishers: usize, subscribers: usize) {
    let counts = || {
        let topic = inspect::topic(name, Duration::ZERO).unwrap().unwrap_or_default();
        (topic.publisher_count, topic.subscriber_count)
    };
    until("the members", || (counts() == (publishers, subscribers)).then_some(()));
}

fn publish(args: &[&str], input: &[u8]) -> Running {
    let mut publisher = start(&[&["pub"], args].concat());
    publisher.0.stdin.take().unwrap().write_all(input).unwrap();
    publisher
}

fn text(args: &[&str]) -> String {
    String::from_utf8(start(args).succeeds()).unwrap()
}

#[test]
fn lines_keep_their_ends_and_outlast_their_publishers() {
    let name = name();
    let subscriber = start(&["sub", &name, "--count", "6"]);
    await_members(&name, 0, 1);
    subscriber.signal(Signal::STOP);
    let inputs = [b"one\r\n\n\xff\0\n".to_vec(), [&[b'x'; 300_000][..], b"\ntwo\nno end"].concat()];
    for input in &inputs {
        publish(&[&name], input).succeeds_quietly();
    }
    subscriber.signal(Signal::CONT);
    assert!(subscriber.succeeds_quietly() == inputs.concat());
}

#[test]
fn a_sample_is_written_as_it_comes_and_a_closed_output_ends_the_subscriber() {
    let name = name();
    let mut publisher = start(&["pub", &name, "--subscribers", "1"]);
    publisher.0.stdin.as_mut().unwrap().write_all(b"first\n").unwrap();
    let mut subscriber = start(&["sub", &name]);
    assert_eq!(subscriber.read(6), b"first\n");
    drop(subscriber.0.stdout.take());
    subscriber.succeeds_quietly();
}

#[test]
fn non_blocking_pipes_are_waited_for() {
    let (name, lines) = (name(), [&[b'x'; 999][..], b"\n"].concat().repeat(500));
    let ((input, mut feeder), (mut drain, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    ioctl_fionbio(&input, true).and(ioctl_fionbio(&output, true)).unwrap();
    let subscriber = Running::new(command(&["sub", &name, "--count", "500"]).stdout(output));
    let publisher = Running::new(command(&["pub", &name, "--subscribers", "1"]).stdin(input));
    // The input runs dry, and then the output full.
    await_members(&name, 1, 1);
    std::thread::sleep(Duration::from_millis(100));
    feeder.write_all(&lines).unwrap();
    drop(feeder);
    publisher.succeeds_quietly();
    let mut got = Vec::new();
    drain.read_to_end(&mut got).unwrap();
    subscriber.succeeds_quietly();
    assert!(got == lines);
}

#[test]
fn a_report_or_an_error_waits_for_room_in_a_non_blocking_pipe() {
    let (name, absent) = (name(), name());
    let _echo = start(&["echo", &name]);
    connect(&name);
    let cases: [(&[&str], &str); _] = [
        (&["list"], &name),
        (&["inspect", &name], &name),
        (&["ping", &name], "all correct"),
        (&["inspect", &absent], &absent),
    ];
    for (args, expected) in cases {
        let (drain, mut output) = io::pipe().unwrap();
        ioctl_fionbio(&output, true).unwrap();
        while output.write(&[b' '; 4096]).is_ok() {}
        let _running =
            Running::new(command(args).stdout(output.try_clone().unwrap()).stderr(output));
        std::thread::sleep(Duration::from_millis(300));
        let got = io::read_to_string(drain).unwrap();
        assert!(got.contains(expected), "{args:?}: {:?}", got.trim());
    }
}

#[test]
fn a_count_may_have_a_unit() {
    let (name, lines) = (name(), (0..1001).map(|it| format!("{it}\n")).collect::<String>());
    let options = [&name, "--history", "1k", "--stay", "--subscribers", "0"];
    let _publisher = publish(&options, lines.as_bytes());
    let published =
        || Some(inspect::topic(&name, PATIENCE).unwrap()?.publishers.first()?.published);
    until("all lines", || published().filter(|&count| count == 1001));
    let got = text(&["sub", &name, "--depth", "4k", "--history", "2k", "--count", "1k"]);
    assert!(got == lines["0\n".len()..]);
    start(&["pub", &name, "--subscribers", "1k"]).fails("at most 512");
    start(&["sub", &name, "--history", "1G"]).fails("a count is a whole number");
}

#[test]
fn a_lossless_subscriber_is_told_that_a_publisher_never_waits() {
    let name = name();
    let mut subscriber = start(&["sub", &name, "--lossless", "--depth", "1", "--count", "1"]);
    await_members(&name, 0, 1);
    subscriber.signal(Signal::STOP);
    publish(&[&name, "--never-wait"], b"a\nb\nc\n").succeeds_quietly();
    subscriber.signal(Signal::CONT);
    let errors = io::read_to_string(subscriber.0.stderr.take().unwrap()).unwrap();
    assert_eq!(errors, "transom: dropped 2 of the samples; their publisher never waits\n");
}

#[test]
fn only_a_lossless_subscriber_makes_the_publisher_wait_and_inspect_names_it() {
    let name = name();
    let lines: String = (0..5000).map(|number| format!("{number}\n")).collect();
    let mut newest = start(&["sub", &name, "--depth", "2", "--count", "2"]);
    let lossless = start(&["sub", &name, "--lossless", "--count", "5000"]);
    await_members(&name, 0, 2);
    [&newest, &lossless].iter().for_each(|it| it.signal(Signal::STOP));
    let publisher = publish(&[&name], lines.as_bytes());
    let shown = until("a stall", || {
        Some(text(&["inspect", &name])).filter(|it| it.contains("has stalled"))
    });
    let slow = shown.lines().find(|line| line.contains("has stalled")).unwrap();
    assert!(
        slow.contains(&format!("process {} \"transom\": lossless", lossless.0.id())),
        "{shown}"
    );
    let row = |line: &str| line.ends_with(&format!("{name:?}, stalled"));
    until("a row", || text(&["list"]).lines().any(row).then_some(()));
    let object: serde_json::Value =
        serde_json::from_str(&text(&["inspect", &name, "--json", "--timeout", "60s"])).unwrap();
    assert_eq!(object["publishers"][0]["payload"]["name"], "bytes");
    let metrics = text(&["inspect", &name, "--metrics", "--timeout", "60s"]);
    assert_eq!(metrics.matches(&format!("transom_topic_dropped_total{{topic={name:?}")).count(), 2);

    lossless.signal(Signal::CONT);
    assert!(lossless.succeeds_quietly() == lines.as_bytes());
    publisher.succeeds_quietly();
    newest.signal(Signal::CONT);
    assert_eq!(newest.read(10), b"4998\n4999\n");
    let errors = io::read_to_string(newest.0.stderr.take().unwrap()).unwrap();
    assert!(errors.contains("dropped 4998 of the samples"), "{errors}");
}

#[test]
fn inspect_counts_what_a_subscriber_holds_and_has_missed() {
    let name = name();
    let topic = Topic::new(&name).depth(3);
    let (mut publisher, mut subscriber) = (topic.publisher().unwrap(), topic.subscriber().unwrap());
    (0..10).for_each(|_| publisher.publish(&[0; 5000]).unwrap());
    let _held = [(); 2].map(|()| subscriber.try_recv().unwrap());

    let shown = text(&["inspect", &name, "--timeout", "60s"]);
    assert!(shown.contains("newest, 1 of 3 waiting, 2 held, 7 dropped"), "{shown}");
    let metrics = text(&["inspect", &name, "--metrics", "--timeout", "60s"]);
    let value = |family: &str| {
        let start = format!("transom_topic_{family}{{");
        metrics.lines().find(|line| line.starts_with(&start))?.rsplit(' ').next()
    };
    let values = ["samples_total", "stalls_total", "waiting", "held", "dropped_total"].map(value);
    assert_eq!(values, ["10", "0", "1", "2", "7"].map(Some), "{metrics}");
}

#[test]
fn list_and_inspect_show_a_service_with_its_clients() {
    let name = name();
    let service = Service::new(&name);
    let mut server = service.server().unwrap();
    let mut clients = [(); 2].map(|()| service.client().unwrap());
    clients.iter_mut().for_each(|client| client.ready(PATIENCE).unwrap());
    assert!(matches!(server.try_recv(), Err(Error::WouldBlock)));

    let row = |line: &str| line.trim_start() == format!("2  {name:?}");
    until("a row", || text(&["list"]).lines().any(row).then_some(()));
    let object = serde_json::json!({ "kind": "service", "name": name, "client_count": 2 });
    let is_it = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap() == object;
    until("an object", || text(&["list", "--json"]).lines().any(is_it).then_some(()));
    let sample = format!("transom_service_clients{{service={name:?}}} 2\n");
    until("a sample", || text(&["list", "--metrics"]).contains(&sample).then_some(()));
    let shown = format!("service {name:?}, 2 clients\n");
    until("its line", || (text(&["inspect", &name]) == shown).then_some(()));
}

#[test]
fn a_history_stays_and_bad_input_is_named() {
    let name = name();
    let _publisher = publish(&[&name, "--history", "2", "--stay"], b"a\nb\nc\n");
    let published =
        || Some(inspect::topic(&name, PATIENCE).unwrap()?.publishers.first()?.published);
    until("three lines", || published().filter(|&count| count == 3));
    assert_eq!(text(&["sub", &name, "--history", "9", "--count", "2"]), "b\nc\n");

    let typed = support::name();
    let _typed = Topic::new(&typed).payload::<u32>().publisher().unwrap();
    start(&["pub", &typed]).fails(r#""bytes" here, but "u32" (4 B) on the other side"#);
    start(&["sub", "a\x1b[2J"]).fails("cannot contain");
    start(&["sub", &name, "--depth", "0"]).fails("depth is 0, but must be from 1 to 65536");
}

/// Publishes each command that it gets, with the count of those dropped as the header. Its server
/// reverses a request, declines an empty one, and never answers "hang".
fn run_firmware(
    board: &'static Board,
    [state, command, service]: [&str; 3],
    is_halted: &AtomicBool,
) {
    let ports = [
        Port::publisher(state, 1).typed(("", 0), ("u32", 4)),
        Port::subscriber(command, 200),
        Port::server(service, 200),
    ];
    let (mut conversations, mut storage) = ([Conversation::UNUSED; 1], [0; 4000]);
    let mut table = [Channel::new(&mut conversations, &mut storage)];
    // SAFETY: the last firmware's thread has ended.
    let channels: Channels<_> = unsafe { board.builder() }.channels(&mut table).unwrap();
    channels.offer(0, "topics").unwrap();
    let is_halted = || is_halted.load(SeqCst);
    let converse = |client| -> Result<(), channel::Error> {
        let (mut node, mut buffer) = (Node::new(&ports), [0; 256]);
        loop {
            let mut len = 0;
            loop {
                let piece = channels
                    .wait_until(|| channels.try_read(client, &mut buffer[len..]), is_halted)?;
                len += piece.len;
                if piece.is_last {
                    break;
                }
            }
            match node.receive(&buffer[..len]) {
                Some(Event::Sample { dropped, bytes, .. }) => {
                    let prefix = node.sample(0).unwrap();
                    channels
                        .send(client, &[&prefix[..], &dropped.to_le_bytes(), bytes].concat())?;
                }
                Some(Event::Request { bytes: b"hang", .. }) => {}
                Some(Event::Request { call, bytes: b"", .. }) => {
                    channels.send(client, &call.decline())?
                }
                Some(Event::Request { call, bytes, .. }) => {
                    let reply = call.reply().into_iter().chain(bytes.iter().rev().copied());
                    channels.send(client, &reply.collect::<Vec<_>>())?;
                }
                _ => {}
            }
            while let Some(len) = node.transmit(&mut buffer) {
                channels.send(client, &buffer[..len])?;
            }
        }
    };
    while !is_halted() {
        if let Ok(client) = channels.wait_until(|| channels.try_accept(0), is_halted) {
            let _ = converse(client);
            if !is_halted() {
                let _ = channels.close(client);
            }
        }
    }
}

/// Halts the firmware, even when a test fails.
struct Halt<'a>(&'a Board, &'a AtomicBool);

impl Drop for Halt<'_> {
    fn drop(&mut self) {
        self.1.store(true, SeqCst);
        self.0.interrupt();
    }
}

#[test]
fn firmware_publishes_subscribes_and_answers_through_a_channel_and_across_a_reset() {
    let (folder, names) = (tempfile::tempdir().unwrap(), [name(), name(), name()]);
    let names @ [state, command, service] = names.each_ref().map(String::as_str);
    let (board, sockets) = (Board::new(folder.path()).unwrap(), folder.path().join("run"));
    let _gateway = start(&["gateway", sockets.join("topics").to_str().unwrap()]);
    let _share = start(&["share", &Board::address(folder.path()), sockets.to_str().unwrap()]);
    let mut states = Topic::new(state).header::<u32>().subscriber().unwrap();
    let mut commands = Topic::new(command).publisher().unwrap();
    let (mut client, mut hanging) = (Service::new(service).client().unwrap(), None);

    for _boot in 0..2 {
        let is_halted = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let _halt = Halt(board, &is_halted);
            scope.spawn(|| run_firmware(board, names, &is_halted));
            if let Some(id) = hanging {
                assert!(matches!(client.wait(id), Err(Error::ServerGone)));
            }
            assert_eq!(client.call(b"live", PATIENCE).unwrap().to_vec(), b"evil");
            hanging = Some(client.start(b"hang", Duration::MAX).unwrap());
            for request in [&b""[..], &[1; 201]] {
                assert!(matches!(client.call(request, PATIENCE), Err(Error::Unanswered)));
            }

            // Each command arrives or is counted, and the last one arrives.
            commands.publish(&[0; 201]).unwrap();
            (1..=10u8).for_each(|number| commands.publish(&[number; 200]).unwrap());
            let mut next = 0;
            while next <= 10 {
                let sample = states.recv_timeout(PATIENCE).unwrap();
                next += sample.header() as u8;
                assert_eq!(sample.to_vec(), [next; 200]);
                next += 1;
            }
            let late = start(&["sub", state, "--history", "1", "--count", "1"]);
            assert_eq!(late.succeeds_quietly(), [10; 200]);
        });
    }
}

#[test]
fn a_gateway_pauses_between_sessions_and_tells_each_cause_once() {
    let address = name();
    let mut gateway = start(&["gateway", &address]);
    let (tell, lines) = std::sync::mpsc::channel();
    let errors = BufReader::new(gateway.0.stderr.take().unwrap());
    std::thread::spawn(move || errors.lines().try_for_each(|line| tell.send(line.unwrap())));
    let expect = |cause| {
        let line = lines.recv_timeout(PATIENCE).expect(cause);
        assert!(line.contains(cause), "{line}");
    };
    expect("waiting for the firmware: no endpoint is bound to");

    let (mut stranger, start) = (Endpoint::bind(&address).unwrap(), Instant::now());
    for is_last in [false, false, false, true] {
        let peer = stranger.within(PATIENCE).recv(&mut [0; PREFIX]).unwrap().peer;
        if is_last {
            stranger.unbind();
        }
        stranger.send(peer, b"go away").unwrap();
        stranger.disconnect(peer);
    }
    assert!(start.elapsed() >= Duration::from_millis(300), "it has not paused");
    ["not of topics or calls", "the firmware has left", "no endpoint is bound to"]
        .into_iter()
        .for_each(expect);
}

#[test]
fn a_reply_over_the_gateways_limit_fails_its_call() {
    let (address, service) = (name(), name());
    let mut firmware = Endpoint::bind(&address).unwrap();
    let _gateway = start(&["gateway", &address, "--max-size", "1k"]);
    let ports = [Port::server(&service, 8)];
    let (mut node, mut buffer) = (Node::new(&ports), [0; 256]);
    let hello = firmware.within(PATIENCE).recv(&mut buffer).unwrap();
    node.receive(&buffer[..hello.len]);
    let len = node.transmit(&mut buffer).unwrap();
    firmware.send(hello.peer, &buffer[..len]).unwrap();

    let mut client = Service::new(&service).client().unwrap();
    let caller = std::thread::spawn(move || {
        [(); 3].map(|()| client.call(b"", PATIENCE).map(|reply| reply.len()))
    });
    for len in [1025, 1 << 20, 1024] {
        let request = firmware.within(PATIENCE).recv(&mut buffer).unwrap();
        let Some(Event::Request { call, .. }) = node.receive(&buffer[..request.len]) else {
            panic!("that is no request");
        };
        let _ = firmware.send(hello.peer, &[&call.reply()[..], &noise(len)].concat());
    }
    let ends = caller.join().unwrap();
    assert!(matches!(ends, [Err(Error::Unanswered), Err(Error::Unanswered), Ok(1024)]), "{ends:?}");
}
