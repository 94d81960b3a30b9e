//! Helpers for the tests beside this file.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use transom_linux::{Endpoint, Event, PeerId};

/// Long enough for anything that does not hang, on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// For a deadline that is meant to pass.
pub const BRIEFLY: Duration = Duration::from_millis(30);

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

/// A process of `src/bin/echo.rs`, killed when this is dropped.
pub struct Echo(pub Child);

impl Echo {
    /// Returns once the name is bound.
    pub fn start(name: &str, options: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_echo"));
        let mut echo =
            Self(command.arg(name).args(options).stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(echo.0.stdout.take().unwrap()).lines().next();
        assert_eq!(line.unwrap().unwrap(), "bound");
        echo
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
