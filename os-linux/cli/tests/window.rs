//! The commands over a window in a file, each in a process of its own.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A file of garbage. Clients write its first half, and servers its second.
struct Window(PathBuf);

impl Window {
    fn new(name: &str) -> Self {
        let path = std::env::temp_dir().join(format!("transom-{name}-{}", std::process::id()));
        std::fs::write(&path, noise(1 << 16)).unwrap();
        Self(path)
    }

    fn start(&self, command: &str, options: &[&str]) -> Running {
        let half = if matches!(command, "echo" | "recv") { "second" } else { "first" };
        let mut child = Command::new(env!("CARGO_BIN_EXE_transom"));
        child.args([command, &format!("window:{},half={half}", self.0.display())]).args(options);
        if command != "echo" {
            child.args(["--timeout", "60s"]);
        }
        let child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running(child.spawn().unwrap())
    }

    /// Starts a ping that would go on for hours, and waits until its messages flow.
    fn start_flood(&self) -> Running {
        let before = std::fs::read(&self.0).unwrap();
        let ping = self.start("ping", &["--size", "100000", "--count", "1000000000"]);
        let deadline = Instant::now() + Duration::from_secs(60);
        // Only a reply changes the echo's pool, which takes up the end of the window.
        while std::fs::read(&self.0).unwrap()[48 << 10..] == before[48 << 10..] {
            assert!(Instant::now() < deadline, "no reply came");
            std::thread::sleep(Duration::from_millis(2));
        }
        ping
    }

    fn ping(&self, size: &str) {
        let said = self.start("ping", &["--size", size, "--count", "3"]).output();
        assert!(String::from_utf8(said).unwrap().contains("all correct"));
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// A process that is killed when it is dropped.
struct Running(Child);

impl Running {
    fn finish(&mut self) -> Result<Vec<u8>, String> {
        let (mut output, mut errors) = (Vec::new(), String::new());
        self.0.stdout.as_mut().unwrap().read_to_end(&mut output).unwrap();
        self.0.stderr.as_mut().unwrap().read_to_string(&mut errors).unwrap();
        if self.0.wait().unwrap().success() { Ok(output) } else { Err(errors) }
    }

    fn output(mut self) -> Vec<u8> {
        self.finish().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn noise(len: u32) -> Vec<u8> {
    (0..len).map(|at| (at.wrapping_mul(0x9E37_79B1) >> 24) as u8).collect()
}

#[test]
fn an_echo_serves_one_ping_after_another_and_outlives_one_that_is_killed() {
    let window = Window::new("pings");
    let _echo = window.start("echo", &[]);
    drop(window.start_flood());
    ["0", "41", "300000"].into_iter().for_each(|size| window.ping(size));
}

#[test]
fn a_ping_is_told_of_its_echos_restart_and_the_next_one_works() {
    let window = Window::new("echoes");
    let echo = window.start("echo", &[]);
    let mut ping = window.start_flood();
    drop(echo);
    let _echo = window.start("echo", &[]);
    let told = ping.finish().unwrap_err();
    assert!(told.contains("the peer was reset"), "{told}");
    window.ping("5000");
}

#[test]
fn a_stream_arrives_whole_whichever_side_starts_first() {
    let (window, stream) = (Window::new("streams"), noise(1 << 20));
    for receiver_first in [true, false] {
        let early = window.start(if receiver_first { "recv" } else { "send" }, &[]);
        std::thread::sleep(Duration::from_millis(50));
        let late = window.start(if receiver_first { "send" } else { "recv" }, &[]);
        let (recv, mut send) = if receiver_first { (early, late) } else { (late, early) };
        let received = std::thread::spawn(|| recv.output());
        send.0.stdin.take().unwrap().write_all(&stream).unwrap();
        send.output();
        assert!(received.join().unwrap() == stream);
    }
}

#[test]
fn a_receiver_fails_when_its_sender_restarts() {
    let window = Window::new("senders");
    let (mut recv, mut send) = (window.start("recv", &[]), window.start("send", &[]));
    send.0.stdin.as_mut().unwrap().write_all(b"part").unwrap();
    recv.0.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    drop(send);
    let _send = window.start("send", &[]);
    let told = recv.finish().unwrap_err();
    assert!(told.contains("broke off after 4 bytes: the peer was reset"), "{told}");
}

#[test]
fn a_bad_address_is_one_clear_line() {
    let mut ping = Command::new(env!("CARGO_BIN_EXE_transom"));
    let output = ping.args(["ping", "window:a,sise=1"]).output().unwrap();
    let wanted =
        r#"transom: cannot connect: bad address "window:a,sise=1": "sise" is not an option"#;
    assert_eq!(String::from_utf8(output.stderr).unwrap().trim_end(), wanted);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn an_echo_leaves_a_closed_window_alone_and_answers_the_next_call() {
    let window = Window::new("closed");
    let (_echo, address) = (window.start("echo", &[]), format!("window:{}", window.0.display()));
    for reuse in [None, Some(vec![0; 1 << 16]), Some(noise(1 << 16))] {
        let (mut client, patience) =
            (transom_linux::Endpoint::new().unwrap(), Duration::from_secs(60));
        client.within(patience).connect(&address).unwrap();
        client.within(patience).close_window(&address).unwrap();
        let mut file = std::fs::File::options().write(true).open(&window.0).unwrap();
        file.write_all(&reuse.unwrap_or_default()).unwrap();
        let before = std::fs::read(&window.0).unwrap();
        std::thread::sleep(Duration::from_millis(30));
        assert!(std::fs::read(&window.0).unwrap() == before);
        window.ping("8");
    }
}
