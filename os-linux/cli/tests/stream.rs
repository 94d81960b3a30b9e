//! `transom send` and `transom recv`.

mod support;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::Stdio;
use std::thread;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use support::{PATIENCE, Running, command, connect, name, noise, start};
use transom_linux::{Endpoint, Error};

/// A file that goes when this does.
struct Scratch(String);

impl Scratch {
    fn new(bytes: &[u8]) -> Self {
        let path = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), name());
        fs::write(&path, bytes).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn feed(sender: &mut Running, bytes: &[u8]) {
    sender.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
}

/// A sender and a receiver, of which the first bytes have got through while the input stays open.
fn under_way(name: &str) -> (Running, Running) {
    let (mut sender, mut receiver) = (start(&["send", name]), start(&["recv", name]));
    feed(&mut sender, b"first");
    assert_eq!(receiver.read(5), b"first");
    (sender, receiver)
}

#[test]
fn files_of_every_kind_of_length_arrive_with_and_without_peer_copy() {
    for len in [0, 1, 16 << 10, (64 << 10) + 1, 256 << 10, (256 << 10) + 1, 5_000_001] {
        for options in [&[][..], &["--no-peer-copy"]] {
            let (name, bytes) = (name(), noise(len));
            let file = Scratch::new(&bytes);
            let receiver = start(&[&["recv", &name], options].concat());
            let sender = start(&[&["send", &name, &file.0], options].concat());
            assert!(receiver.succeeds_quietly() == bytes, "{len} bytes, {options:?}");
            assert_eq!(sender.succeeds_quietly(), b"");
        }
    }
}

#[test]
fn the_sender_may_start_first() {
    let name = name();
    let mut sender = start(&["send", &name, "-", "--timeout", "1m"]);
    feed(&mut sender, b"early");
    sender.0.stdin = None;
    thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(start(&["recv", &name]).succeeds_quietly(), b"early");
    sender.succeeds_quietly();
}

#[test]
fn non_blocking_pipes_are_waited_for() {
    let (name, bytes) = (name(), noise(3_000_000));
    let ((input, mut feeder), (mut drain, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    fcntl_setfl(&input, OFlags::NONBLOCK).unwrap();
    fcntl_setfl(&output, OFlags::NONBLOCK).unwrap();
    let sender = Running::new(command(&["send", &name]).stdin(input));
    let receiver = Running::new(command(&["recv", &name]).stdout(output));
    let mut got = Vec::new();
    thread::scope(|scope| {
        let bytes = &bytes;
        scope.spawn(move || feeder.write_all(bytes).unwrap());
        drain.read_to_end(&mut got).unwrap();
    });
    sender.succeeds();
    receiver.succeeds();
    assert!(got == bytes);
}

#[test]
fn a_killed_sender_fails_the_receiver() {
    let (sender, receiver) = under_way(&name());
    sender.signal(Signal::KILL);
    receiver.fails("the stream broke off after 5 bytes: the peer died");
}

#[test]
fn a_killed_receiver_fails_a_sender_whose_input_is_idle() {
    let (sender, receiver) = under_way(&name());
    receiver.signal(Signal::KILL);
    sender.fails("the peer died");
}

#[test]
fn a_read_error_fails_both() {
    let name = name();
    let unreadable = File::options().write(true).open("/dev/null").unwrap();
    let sender = Running::new(command(&["send", &name]).stdin(unreadable));
    start(&["recv", &name]).fails("the sender failed after 0 bytes: cannot read standard input");
    sender.fails("cannot read standard input: Bad file descriptor");
}

#[test]
fn a_full_disk_fails_both_however_long_the_stream() {
    let short = Scratch::new(b"x");
    for source in [&short.0, "/dev/zero"] {
        let (name, full) = (name(), File::options().write(true).open("/dev/full").unwrap());
        let receiver = Running::new(command(&["recv", &name]).stdout(full));
        start(&["send", &name, source]).fails("the receiver failed: cannot write");
        receiver.fails("No space left on device");
    }
}

#[test]
fn a_closed_pipe_fails_both_while_the_input_stays_open() {
    let (mut sender, mut receiver) = under_way(&name());
    receiver.0.stdout = None;
    // Another test's child may hold a copy of the pipe for a moment, between fork and exec.
    support::until("the receiver's exit", || {
        let _ = sender.0.stdin.as_mut().unwrap().write_all(b"more");
        receiver.0.try_wait().unwrap()
    });
    receiver.fails("Broken pipe");
    sender.fails("Broken pipe");
}

#[test]
fn a_second_sender_or_receiver_is_refused_and_the_stream_goes_on() {
    let name = name();
    let (mut sender, receiver) = under_way(&name);
    start(&["send", &name, "/dev/zero"]).fails("already has a sender");
    start(&["recv", &name]).fails("is taken");
    feed(&mut sender, b"last");
    sender.0.stdin = None;
    assert_eq!(receiver.succeeds(), b"last");
    sender.succeeds();
}

#[test]
fn a_second_sender_is_refused_while_the_output_is_blocked() {
    let name = name();
    let (_sender, mut receiver) = (start(&["send", &name, "/dev/zero"]), start(&["recv", &name]));
    receiver.read(1);
    start(&["send", &name, "/dev/null"]).fails("already has a sender");
}

#[test]
fn strangers_do_not_use_up_the_receiver() {
    let (name, file) = (name(), Scratch::new(b"real"));
    let receiver = start(&["recv", &name]);
    let _silent = connect(&name);
    let (mut stranger, peer) = connect(&name);
    stranger.send(peer, b"GET /").unwrap();
    let mut answer = [0; 512];
    let len = stranger.within(PATIENCE).recv_from(peer, &mut answer).unwrap().len;
    assert_eq!(&answer[..len], b"failed it is not a `transom send`");
    let end = stranger.within(PATIENCE).recv_from(peer, &mut answer);
    assert!(matches!(end, Err(Error::PeerGone(..))), "{end:?}");

    start(&["send", &name, &file.0]).succeeds();
    assert_eq!(receiver.succeeds(), b"real");
}

#[test]
fn more_strangers_than_the_receiver_has_places_may_leave_tagged_messages_behind() {
    let (name, mut stranger) = (name(), Endpoint::new().unwrap());
    let mut receiver = Running::new(command(&["recv", &name]).stderr(Stdio::null()));
    let mut visit = |expected: &[u8]| {
        for _ in 0..1100 {
            let peer = support::until("the receiver", || stranger.start_connect(&name).ok());
            (0..2).for_each(|_| _ = stranger.send(peer.tag(1), b"transom send 1"));
            let mut answer = [0; 512];
            let len = stranger.within(PATIENCE).recv_from(peer, &mut answer).unwrap().len;
            assert_eq!(&answer[..len], expected);
            stranger.disconnect(peer);
        }
    };
    visit(b"failed it is not a `transom send`");
    let mut sender = start(&["send", &name]);
    feed(&mut sender, b"real");
    assert_eq!(receiver.read(4), b"real");
    visit(b"failed the receiver already has a sender");
}

#[test]
fn the_sender_tells_an_echo_from_a_receiver() {
    let name = name();
    let _echo = start(&["echo", &name]);
    start(&["send", &name]).fails("is not a `transom recv`");
}

#[test]
fn names_and_a_peers_words_stay_text() {
    start(&["send", "\x1b[2J\x07", "--timeout", "10ms"]).fails(r"\u{1b}[2J");
    start(&["send", "name", "\x1b[2J"]).fails(r#"cannot read "\u{1b}[2J": No such file"#);

    let name = name();
    let (mut server, sender) = (Endpoint::bind(&name).unwrap(), start(&["send", &name]));
    let peer = server.within(PATIENCE).recv(&mut [0; 64]).unwrap().peer;
    server.send(peer, b"failed \x1b[2J\rfine").unwrap();
    sender.fails(r"refused the stream: \u{1b}[2J\rfine");
}

#[test]
fn mistakes_are_named() {
    let (name, long) = (name(), "n".repeat(500));
    start(&["recv", ""]).fails("the name is empty");
    start(&["send", &long]).fails("the name is too long: 500 bytes");
    start(&["send", &name, "/"]).fails("is a directory");
    start(&["send", &name, "--timeout", "20ms"]).fails("no endpoint is bound to");
    start(&["recv", &name, "--timeout", "0.02"]).fails("no sender came");
    start(&["send", &name, "--timeout", "0"]).fails("above zero");
    start(&["recv", &name, "--timeout", "-1"]).fails("a time is a number of seconds");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(openpt(flags).unwrap());
    unlockpt(&screen).unwrap();
    let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
    let (name, file) = (name(), Scratch::new(&noise(1 << 20)));
    let sender =
        Running::new(command(&["send", &name, &file.0]).env("TERM", "xterm").stderr(terminal));
    start(&["recv", &name]).succeeds();
    sender.succeeds();
    // A terminal that nobody has open ends with an error.
    let mut shown = Vec::new();
    let _ = screen.read_to_end(&mut shown);
    let shown = String::from_utf8_lossy(&shown);
    assert!(shown.contains("1.00 MiB of 1.00 MiB"), "{shown:?}");
}
