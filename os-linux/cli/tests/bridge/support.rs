//! Echoes, commands, and a proxy that loses datagrams.

use std::net::{SocketAddr, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use transom_linux::{Config, End, Endpoint, Error, Event, Filter, PeerId, To};

/// Longer than anything takes on a loaded machine.
pub const LONG: Duration = Duration::from_secs(60);
pub const MOMENT: Duration = Duration::from_millis(5);
const SIZES: [usize; 9] = [0, 1, 8, 112, 113, 1500, 16 << 10, (64 << 10) + 1, 300_001];

pub fn config() -> Config {
    Config::new().connect_timeout(LONG).linger(LONG)
}

pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A thread that repeats a step until this is dropped.
pub struct Background(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Background {
    pub fn new(mut step: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let repeat = move || {
            while !stopped.load(Relaxed) {
                step();
            }
        };
        Self(stop, Some(thread::spawn(repeat)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
        assert!(self.1.take().unwrap().join().is_ok() || thread::panicking());
    }
}

/// Returns each tagged message to its sender.
pub fn echo(mut endpoint: Endpoint) -> Background {
    let mut op = endpoint.post_recv(Filter::ANY_TAG, vec![0; 1 << 20]).unwrap();
    Background::new(move || {
        let Ok(done) = endpoint.within(MOMENT).wait(op) else { return };
        if let Ok(message) = done.result {
            let to = message.peer.tag(message.tag);
            let _ = endpoint.within(LONG).send(to, &done.buffer[..message.len]);
        }
        op = endpoint.post_recv(Filter::ANY_TAG, done.buffer).unwrap();
    })
}

/// Sends a message for each protocol to an echo, and checks what comes back.
pub fn check_echo(endpoint: &mut Endpoint, peer: PeerId) {
    for (tag, len) in (0..).zip(SIZES) {
        let (message, mut reply) = (pattern(tag, len), vec![0; len]);
        endpoint.within(LONG).send(peer.tag(tag), &message).unwrap();
        let got = endpoint.within(LONG).recv_from(Filter::ANY_TAG.peer(peer), &mut reply).unwrap();
        assert_eq!((got.tag, got.len), (tag, len));
        assert!(reply == message, "{len} bytes differ");
    }
}

pub fn joined(endpoint: &mut Endpoint) -> PeerId {
    loop {
        if let Event::Joined(peer) = endpoint.within(LONG).next_event().unwrap() {
            return peer;
        }
    }
}

/// Waits for a peer's end, which must leave no message.
pub fn end_of(endpoint: &mut Endpoint, peer: PeerId) -> End {
    match endpoint.within(LONG).recv_from(peer, &mut []) {
        Err(Error::PeerGone(_, end)) => end,
        other => panic!("{other:?}"),
    }
}

/// Sends 50 numbered messages that need no more than the first credit.
pub fn send_numbers(endpoint: &mut Endpoint, peer: PeerId) {
    (0..50u8).for_each(|n| endpoint.within(LONG).send(To::new(peer), &[n; 40]).unwrap());
}

pub fn expect_numbers(endpoint: &mut Endpoint) {
    for n in 0..50u8 {
        let mut buffer = [0; 40];
        endpoint.within(LONG).recv(&mut buffer).unwrap();
        assert_eq!(buffer, [n; 40]);
    }
}

/// A command that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn transom(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_transom"));
    command.args(arguments).stdin(Stdio::null());
    command
}

pub fn start(arguments: &[&str]) -> Running {
    Running(transom(arguments).spawn().unwrap())
}

pub fn ping(address: &str, size: &str) {
    let output = transom(&["ping", address, "--size", size, "--timeout", "60s"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A loopback address for a command to bind. No other process has this host.
pub fn free_port() -> SocketAddr {
    let [_, a, b, c] = std::process::id().to_be_bytes();
    UdpSocket::bind(format!("127.{}.{b}.{c}:0", a | 0x80)).unwrap().local_addr().unwrap()
}

/// Passes datagrams between one client and a server, and drops some each way.
pub struct Proxy {
    pub address: String,
    /// In percent.
    pub loss: Arc<AtomicU8>,
    pub dropped: Arc<AtomicU64>,
    _thread: Background,
}

impl Proxy {
    pub fn new(server: SocketAddr, loss: u8) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(MOMENT)).unwrap();
        let address = format!("udp://{}", socket.local_addr().unwrap());
        let (loss, dropped) = (Arc::new(AtomicU8::new(loss)), Arc::new(AtomicU64::new(0)));
        let (percent, count) = (loss.clone(), dropped.clone());
        let (mut client, mut rng, mut bytes) = (server, fastrand::Rng::with_seed(1), [0; 2048]);
        let _thread = Background::new(move || {
            let Ok((len, from)) = socket.recv_from(&mut bytes) else { return };
            client = if from == server { client } else { from };
            if rng.u8(..100) < percent.load(Relaxed) {
                count.fetch_add(1, Relaxed);
            } else {
                let _ = socket.send_to(&bytes[..len], if from == server { client } else { server });
            }
        });
        Self { address, loss, dropped, _thread }
    }
}
