use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use transom_linux::{Config, End, Endpoint, Event, PeerId};

/// Long enough for a loaded machine. No test that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A folder that goes with its value.
pub struct Folder(PathBuf);

impl Folder {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = std::env::temp_dir().join(format!("transom-w{}-{count}", std::process::id()));
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().into()
    }

    /// Makes a file full of garbage, and returns its path.
    pub fn file(&self, name: &str, size: usize) -> String {
        std::fs::write(self.path(name), pattern(size, 7)).unwrap();
        self.path(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

pub fn pattern(len: usize, seed: u32) -> Vec<u8> {
    (0..len as u32).map(|at| ((at ^ seed << 20).wrapping_mul(0x9E37_79B1) >> 24) as u8).collect()
}

/// Runs two endpoints in this thread until `look` finds something in an event of the first.
pub fn event<T>(
    endpoint: &mut Endpoint,
    other: &mut Endpoint,
    mut look: impl FnMut(Event) -> Option<T>,
) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        other.progress();
        match endpoint.try_event().map(&mut look) {
            Some(Some(found)) => return found,
            Some(None) => {}
            None => std::thread::sleep(Duration::from_micros(200)),
        }
        assert!(Instant::now() < deadline, "the event did not come");
    }
}

pub fn joined(event: Event) -> Option<PeerId> {
    if let Event::Joined(peer) = event { Some(peer) } else { None }
}

pub fn left(event: Event) -> Option<(PeerId, End)> {
    if let Event::Left(peer, end) = event { Some((peer, end)) } else { None }
}

/// What each of two endpoints calls the other, once they have joined.
pub fn join(a: &mut Endpoint, b: &mut Endpoint) -> (PeerId, PeerId) {
    (event(a, b, joined), event(b, a, joined))
}

/// Echoes in a thread until a message of one byte, 255, comes.
pub fn echo(mut endpoint: Endpoint) -> std::thread::JoinHandle<Endpoint> {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        loop {
            let message = endpoint.within(PATIENCE).recv(&mut buffer).unwrap();
            if buffer[..message.len] == [255] {
                return endpoint;
            }
            endpoint.within(PATIENCE).send(message.peer, &buffer[..message.len]).unwrap();
        }
    })
}

pub fn round_trip(endpoint: &mut Endpoint, peer: PeerId, len: usize) {
    let (message, mut reply) = (pattern(len, len as u32), vec![0; len]);
    endpoint.within(PATIENCE).send(peer, &message).unwrap();
    assert_eq!(endpoint.within(PATIENCE).recv(&mut reply).unwrap().len, len);
    assert!(reply == message, "{len} bytes came back changed");
}

/// Sends messages of every protocol from `client` to an echo on `server`.
pub fn exchange(mut client: Endpoint, address: &str, server: Endpoint) {
    let server = echo(server);
    let peer = client.within(PATIENCE).connect(address).unwrap();
    for len in [0, 2, 7, 40, 41, 127, 1001, 70_001] {
        round_trip(&mut client, peer, len);
    }
    client.send(peer, &[255]).unwrap();
    drop(client);
    server.join().unwrap();
}

/// Endpoints on the two halves of a window, that do not wait for each other when they are dropped.
pub fn pair(address: &str) -> (Endpoint, Endpoint) {
    (bind(address), bind(&format!("{address},half=second")))
}

pub fn bind(address: &str) -> Endpoint {
    Config::new().linger(Duration::ZERO).bind(address).unwrap()
}

/// What the user is told about an address that cannot be attached.
pub fn refusal(address: &str) -> String {
    Endpoint::bind(address).expect_err(address).to_string()
}

pub fn poke(file: &str, at: u64, bytes: &[u8]) {
    File::options().write(true).open(file).unwrap().write_all_at(bytes, at).unwrap();
}
