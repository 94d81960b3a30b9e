//! `transom echo` and `transom ping`.

mod support;

use std::process::Command;

use rustix::process::Signal;
use support::{PATIENCE, Running, connect, name, noise, start};
use transom_linux::{Endpoint, Filter};

#[test]
fn many_clients_ping_at_once_in_every_protocol() {
    let name = name();
    let _echo = start(&["echo", &name]);
    let sizes =
        [("0", "0 B"), ("113", "113 B"), ("4k", "4 KiB"), ("64KiB", "64 KiB"), ("1M", "1 MiB")];
    let mut pings = Vec::new();
    for (size, printed) in sizes {
        for options in [&[][..], &["--no-peer-copy"]] {
            let args = [&["ping", &name, "--size", size, "--count", "20"], options].concat();
            pings.push((start(&args), printed));
        }
    }
    for (ping, size) in pings {
        let output = String::from_utf8(ping.succeeds_quietly()).unwrap();
        assert!(output.starts_with(&format!("20 replies of {size} from")), "{output}");
    }
}

#[test]
fn the_soft_limit_on_descriptors_turns_no_client_away() {
    let name = name();
    let script = r#"ulimit -Sn 64 && exec "$0" echo "$1" --max-size 1k"#;
    let _echo =
        Running::new(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_transom"), &name]));
    for (client, peer) in &mut Vec::from_iter((0..64).map(|_| connect(&name))) {
        client.send(*peer, b"").unwrap();
        client.within(PATIENCE).recv_from(*peer, &mut []).unwrap();
    }
}

#[test]
fn tags_and_data_come_back_and_a_short_message_does_not_shrink_the_limit() {
    let name = name();
    let _echo = start(&["echo", &name, "--max-size", "100k"]);
    let (mut client, peer) = connect(&name);
    for len in [3, 100 << 10] {
        let (message, mut reply) = (noise(len), vec![0; len]);
        client.send(peer.tag(7).data(9), &message).unwrap();
        let got = client.within(PATIENCE).recv_from(Filter::ANY_TAG, &mut reply).unwrap();
        assert_eq!((got.tag, got.data, got.len), (7, Some(9), len));
        assert!(reply == message);
    }
}

#[test]
fn a_message_above_the_limit_ends_only_its_own_client() {
    let name = name();
    let _echo = start(&["echo", &name, "--max-size", "1M"]);
    start(&["ping", &name, "--size", "1048577"]).fails("--max-size");
    start(&["ping", &name, "--size", "1M"]).succeeds();
}

#[test]
fn stalled_and_dead_clients_hold_up_no_other() {
    let name = name();
    let _echo = start(&["echo", &name, "--no-peer-copy"]);
    // One stops in the middle of a large message, and one never takes its replies.
    let (mut halfway, peer) = connect(&name);
    halfway.post_send(peer, vec![0; 8 << 20]).unwrap();
    let (mut deaf, peer) = connect(&name);
    for _ in 0..1000 {
        deaf.post_send(peer, vec![0; 1000]).unwrap();
    }
    let doomed = start(&["ping", &name, "--size", "1M", "--count", "1000000000"]);
    start(&["ping", &name, "--size", "1M"]).succeeds();
    doomed.signal(Signal::KILL);
    start(&["ping", &name, "--size", "1M"]).succeeds();
    halfway.within(std::time::Duration::ZERO).close().unwrap_err();
    start(&["ping", &name]).succeeds();
}

#[test]
fn ping_finds_each_kind_of_wrong_reply() {
    type Spoil = fn(&mut Vec<u8>, Vec<u8>);
    let cases: [(Spoil, &str); 4] = [
        (|reply, _| reply[50] ^= 1, "differs at byte 50"),
        (|reply, previous| *reply = previous, "differs at byte 0"),
        (|reply, _| reply.truncate(99), "has 99 bytes instead of 100"),
        (|reply, _| reply.push(0), "has 101 bytes instead of 100"),
    ];
    for (spoil, cause) in cases {
        let name = name();
        let mut server = Endpoint::bind(&name).unwrap();
        let ping = start(&["ping", &name, "--size", "100"]);
        let (mut first, mut second) = (vec![0; 100], vec![0; 100]);
        let peer = server.within(PATIENCE).recv(&mut first).unwrap().peer;
        server.send(peer, &first).unwrap();
        server.within(PATIENCE).recv(&mut second).unwrap();
        spoil(&mut second, first);
        server.send(peer, &second).unwrap();
        assert_eq!(ping.fails(&format!("ping 2 of 10 to {name:?}: the reply {cause}")), b"");
    }
}

#[test]
fn mistakes_are_named() {
    let name = name();
    start(&["ping", &name, "--timeout", "20ms"]).fails("no endpoint is bound to");
    start(&["ping", &name, "--count", "0"]).fails("1 or more");
    start(&["ping", &name, "--count", "-3"]).fails("1 or more");
    start(&["ping", &name, "--size", "4kB"]).fails("the units are");
    start(&["ping", &name, "--size", "-1"]).fails("a size is a whole number");
    start(&["ping", &name, "--size", "0xFFFFFFFFFFFFFFFFF"]).fails("more than this machine can");
    start(&["echo", "/no/such/folder"]).fails(r#"cannot listen on "/no/such/folder""#);
    let all = usize::MAX.to_string();
    start(&["ping", &name, "--size", &all]).fails("there is no memory for");
    start(&["echo", &name, "--max-size", &all]).fails("there is no memory for");
}

#[test]
fn a_relay_refuses_a_malformed_address_before_any_client_comes() {
    start(&["relay", "window:a,sise=4K", &name()]).fails("is not an option");
    start(&["relay", "", &name()]).fails("the name is empty");
}

#[test]
fn no_error_says_a_phrase_twice() {
    let cases: [(&[&str], &str); _] = [
        (&["echo", "/no/such/folder"], r#"cannot listen on "/no/such/folder": failed to bind: "#),
        (
            &["ping", "/dev/null/x"],
            r#"cannot connect to "/dev/null/x": failed to look at the path: "#,
        ),
        (&["echo", "window:/no/such/file"], r#"cannot open "/no/such/file": "#),
        (&["ping", "window:/no/such/file"], r#"cannot open "/no/such/file": "#),
        (
            &["relay", "window:/no/such/file", "udp://127.0.0.1:0"],
            r#"cannot open "/no/such/file": "#,
        ),
    ];
    for (args, start_of_error) in cases {
        start(args).fails(&format!("transom: {start_of_error}"));
    }
}
