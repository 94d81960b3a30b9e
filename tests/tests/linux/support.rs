//! Helpers for the tests beside this file.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use transom_linux::{Endpoint, Event, PeerId};
use transom_tests::payload::{SIZES, assert_same, pattern};

/// Long enough for anything that does not hang, on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// For a deadline that is meant to pass.
pub const BRIEFLY: Duration = Duration::from_millis(30);

/// It is elsewhere for a user who cannot reach the build.
fn actor() -> String {
    std::env::var("TRANSOM_ACTOR").unwrap_or(env!("CARGO_BIN_EXE_actor").into())
}

/// A plain name that no other test has.
pub fn name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn event(endpoint: &mut Endpoint) -> Event {
    endpoint.within(PATIENCE).next_event().unwrap()
}

pub fn joined(endpoint: &mut Endpoint) -> PeerId {
    match event(endpoint) {
        Event::Joined(peer) => peer,
        other => panic!("{other:?}"),
    }
}

/// Links two endpoints in one thread. Returns the server's id at the client, and the reverse.
pub fn link(client: &mut Endpoint, server: &mut Endpoint, name: &str) -> (PeerId, PeerId) {
    client.start_connect(name).unwrap();
    let at_server = joined(server);
    (joined(client), at_server)
}

/// Waits for something that another process brings about.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Has an echo send a message back.
pub fn echo(client: &mut Endpoint, peer: PeerId, len: usize) {
    let (message, mut reply) = (pattern(len as u64, len), vec![0; len]);
    client.within(PATIENCE).send(peer, &message).unwrap();
    assert_eq!(client.within(PATIENCE).recv_from(peer, &mut reply).unwrap().len, len);
    assert_same(&reply, &message);
}

/// As `echo`, for each protocol.
pub fn echo_all(client: &mut Endpoint, peer: PeerId) {
    SIZES.into_iter().for_each(|len| echo(client, peer, len));
}

/// A new endpoint with a link to `name`.
pub fn connected(name: &str) -> (Endpoint, PeerId) {
    let mut client = Endpoint::new().unwrap();
    let peer = client.within(PATIENCE).connect(name).unwrap();
    (client, peer)
}

/// A process of `src/bin/actor`, killed when this is dropped.
pub struct Actor {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Actor {
    pub fn spawn(role: &str, name: &str, options: &[&str]) -> Self {
        Self::start(transom_tests::command(&actor()).args([role, name]).args(options))
    }

    /// Runs it as the last arguments of another command.
    pub fn under(command: &[&str], role: &str, name: &str, options: &[&str]) -> Self {
        Self::start(
            Command::new(command[0]).args(&command[1..]).args([&actor(), role, name]).args(options),
        )
    }

    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Returns once the name is bound.
    pub fn bound(role: &str, name: &str, options: &[&str]) -> Self {
        Self::spawn(role, name, options).after("bound")
    }

    pub fn line(&mut self) -> String {
        self.lines.next().expect("the actor has ended").unwrap()
    }

    #[track_caller]
    pub fn after(mut self, line: &str) -> Self {
        assert_eq!(self.line(), line);
        self
    }

    /// Lets one go on that waits for a line.
    pub fn release(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn stop(&self) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap();
    }

    pub fn resume(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    /// Leaves its standard input open, for any child that it has.
    pub fn kill(&mut self) {
        let input = self.child.stdin.take();
        let _ = (self.child.kill(), self.child.wait());
        self.child.stdin = input;
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.kill();
    }
}

/// An actor that returns each message.
pub struct Echo;

impl Echo {
    pub fn start(name: &str, options: &[&str]) -> Actor {
        Actor::bound("echo", name, options)
    }
}
