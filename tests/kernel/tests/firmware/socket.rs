//! A Linux endpoint and firmware in threads, with a socket where the kernel's channel would be.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketAddrUnix, SocketType};
use tempfile::TempDir;
use transom_bare::memory::Coherent;
use transom_bare::rpmsg::{Channel, MTU, Role, Space, Stack};
use transom_bare::{Doorbell, Geometry};
use transom_linux::{Config, End, Endpoint, Error, Event, PeerId, PeerPath, check_address};

const PATIENCE: Duration = Duration::from_secs(60);
const GEOMETRY: Geometry =
    Geometry { line: 8, slot_size: 64, slot_count: 8, buffer_size: 2048, buffer_count: 4 };

/// What the firmware's threads share. An address is an index into `hosts`.
#[derive(Default)]
struct Board {
    hosts: Mutex<Vec<Arc<OwnedFd>>>,
    woken: (Mutex<bool>, Condvar),
    stopped: AtomicBool,
    /// The bytes that have come from Linux.
    received: AtomicUsize,
    /// Counts down with each of Linux's messages, and the one that finds it at 1 is lost.
    loses: AtomicUsize,
    /// The firmware reads nothing while it is locked.
    running: Mutex<()>,
}

impl Stack for &'static Board {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        let host = self.hosts.lock().unwrap()[to as usize].clone();
        // A third of the tries find no buffer.
        fastrand::u8(..3) != 0 && {
            let _ = net::send(host, message, SendFlags::NOSIGNAL);
            true
        }
    }
}

impl Doorbell for &'static Board {
    fn ring(&self) {}

    fn wait(&self) {
        let (woken, changed) = &self.woken;
        *changed.wait_while(woken.lock().unwrap(), |woken| !*woken).unwrap() = false;
    }

    fn wake(&self) {
        *self.woken.0.lock().unwrap() = true;
        self.woken.1.notify_all();
    }
}

/// An echo, which stops when it is dropped.
struct Firmware {
    board: &'static Board,
    channel: &'static Channel<&'static Board>,
    listener: Arc<OwnedFd>,
    threads: Vec<JoinHandle<()>>,
}

impl Firmware {
    fn start(folder: &TempDir) -> Self {
        let path = folder.path().join("channel");
        let _ = std::fs::remove_file(&path);
        let listener =
            Arc::new(net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap());
        net::bind(&listener, &SocketAddrUnix::new(path).unwrap()).unwrap();
        net::listen(&listener, 4).unwrap();

        let board: &'static Board = Box::leak(Box::default());
        let channel = &*Box::leak(Box::new(Channel::new(board)));
        let space = Box::leak(Box::new(Space::<16384>::UNUSED));
        let link = channel.carry::<4, _, _, _>(space, GEOMETRY, Coherent, board, Role::Alone);
        let echo = thread::spawn(move || {
            let (mut link, mut buffer) = (link.plain().unwrap(), vec![0; 1 << 20]);
            while !board.stopped.load(SeqCst) {
                if let Ok(len) = link.recv_until(&mut buffer, |_| board.stopped.load(SeqCst)) {
                    let _ = link.send_until(&buffer[..len], |_| board.stopped.load(SeqCst));
                }
            }
        });
        let theirs = listener.clone();
        let callback = thread::spawn(move || {
            while let Ok(host) = net::accept(&theirs).map(Arc::new) {
                let (mut hosts, mut message) = (board.hosts.lock().unwrap(), [0; MTU + 1]);
                let from = hosts.len() as u32;
                hosts.push(host.clone());
                drop(hosts);
                while let Ok(len @ 1..) = rustix::io::read(&host, &mut message) {
                    drop(board.running.lock());
                    board.received.fetch_add(len, SeqCst);
                    if board.loses.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) != Ok(1)
                    {
                        channel.receive(from, &message[..len]);
                        board.wake();
                    }
                }
            }
        });
        Self { board, channel, listener, threads: vec![echo, callback] }
    }
}

impl Drop for Firmware {
    fn drop(&mut self) {
        self.board.stopped.store(true, SeqCst);
        self.board.wake();
        let hosts = self.board.hosts.lock().unwrap().clone();
        for socket in [&self.listener].into_iter().chain(&hosts) {
            let _ = net::shutdown(socket, Shutdown::Both);
        }
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
    }
}

fn address(folder: &TempDir) -> String {
    format!("rpmsg:{}/channel", folder.path().display())
}

fn connect(address: &str) -> (Endpoint, PeerId) {
    let mut endpoint = Endpoint::new().unwrap();
    let peer = endpoint.within(PATIENCE).connect(address).unwrap();
    assert_eq!(endpoint.peer_info(peer).unwrap().path, PeerPath::Rpmsg);
    (endpoint, peer)
}

fn round_trip(endpoint: &mut Endpoint, peer: PeerId, len: usize) {
    let (message, mut reply) =
        ((0..len).map(|_| fastrand::u8(..)).collect::<Vec<_>>(), vec![0; len]);
    endpoint.within(PATIENCE).send(peer, &message).unwrap();
    assert_eq!(endpoint.within(PATIENCE).recv(&mut reply).unwrap().len, len);
    assert!(reply == message, "{len} bytes came back changed");
}

#[test]
fn messages_of_any_size_cross_in_session_after_session() {
    let folder = TempDir::new().unwrap();
    let _firmware = Firmware::start(&folder);
    for options in ["", ",mtu=128", ""] {
        let (mut endpoint, peer) = connect(&(address(&folder) + options));
        for len in (0..40).chain(400..470).chain([2048, 2049, 70_001]) {
            round_trip(&mut endpoint, peer, len);
        }
        endpoint.within(PATIENCE).close().unwrap();
    }
}

#[test]
fn a_firmware_that_pauses_is_sent_nothing_twice() {
    let folder = TempDir::new().unwrap();
    let firmware = Firmware::start(&folder);
    let (mut endpoint, peer) = connect(&address(&folder));
    round_trip(&mut endpoint, peer, 8);
    let (pause, before) = (firmware.board.running.lock(), firmware.board.received.load(SeqCst));
    (0..4).for_each(|_| endpoint.within(PATIENCE).send(peer, &[7; 1000]).unwrap());
    // Longer than the first two timeouts.
    let idle = endpoint.within(Duration::from_millis(3300)).recv(&mut []);
    assert_eq!(idle.unwrap_err(), Error::TimedOut);
    drop(pause);
    (0..4).for_each(|_| _ = endpoint.within(PATIENCE).recv(&mut [0; 1000]).unwrap());
    let received = firmware.board.received.load(SeqCst) - before;
    assert!(received < 5600, "4,000 bytes took {received}");
}

#[test]
fn a_packet_that_the_channel_loses_after_all_goes_again() {
    let folder = TempDir::new().unwrap();
    let firmware = Firmware::start(&folder);
    let (mut endpoint, peer) = connect(&address(&folder));
    // In the middle of a message, and perhaps as the last packet.
    for (nth, len) in [(3, 50_000), (1, 8)] {
        firmware.board.loses.store(nth, SeqCst);
        round_trip(&mut endpoint, peer, len);
        assert_eq!(firmware.board.loses.load(SeqCst), 0);
    }
}

#[test]
fn a_bound_endpoint_waits_for_the_channel_and_finds_it_again() {
    let folder = TempDir::new().unwrap();
    let mut endpoint = Config::new().bind(&address(&folder)).unwrap();
    for _ in 0..3 {
        let firmware = Firmware::start(&folder);
        let Ok(Event::Joined(peer)) = endpoint.within(PATIENCE).next_event() else { panic!() };
        round_trip(&mut endpoint, peer, 5000);
        drop(firmware);
        let left = endpoint.within(PATIENCE).next_event();
        assert!(matches!(left, Ok(Event::Left(who, End::Died)) if who == peer), "{left:?}");
    }
}

#[test]
fn firmware_without_a_window_calls_a_host_that_has_one() {
    let folder = TempDir::new().unwrap();
    let (_firmware, window) = (Firmware::start(&folder), folder.path().join("window"));
    let either = format!("window:{},fallback={}", window.display(), address(&folder));
    for _ in 0..3 {
        let (mut endpoint, peer) = connect(&either);
        round_trip(&mut endpoint, peer, 5000);
        // The first time, the host has none either.
        std::fs::write(&window, [0; 4096]).unwrap();
    }
}

#[test]
fn firmware_without_a_window_calls_again_after_it_has_restarted_the_session() {
    let folder = TempDir::new().unwrap();
    let (firmware, window) = (Firmware::start(&folder), folder.path().join("window"));
    std::fs::write(&window, [0; 4096]).unwrap();
    let either = format!("window:{},fallback={}", window.display(), address(&folder));
    let mut endpoint = Config::new().bind(&either).unwrap();
    for _ in 0..20 {
        let joined = endpoint.within(PATIENCE).next_event();
        let Ok(Event::Joined(peer)) = joined else { panic!("{joined:?}") };
        round_trip(&mut endpoint, peer, 5000);
        firmware.channel.restart();
        firmware.board.wake();
        let left = endpoint.within(PATIENCE).next_event();
        assert!(matches!(left, Ok(Event::Left(who, _)) if who == peer), "{left:?}");
    }
}

#[test]
fn a_wrong_address_is_refused_with_its_cause() {
    let long = "n".repeat(32);
    for (address, cause) in [
        ("rpmsg:", "the path is missing"),
        ("rpmsg:@core", "names no RPMsg channel"),
        ("rpmsg:motor@", "no core after the @"),
        (&format!("rpmsg:{long}"), "more than 31 bytes"),
        ("rpmsg:motor,mtu=497", "from 128 to 496"),
        ("rpmsg:motor,baud=9600", "is not an option"),
        ("window:/dev/uio0,fallback=udp://[::1]:1", "\"serial:\" or \"rpmsg:\""),
    ] {
        let said = check_address(address).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
    check_address(&format!("rpmsg:{}@78000000.r5f,patience=2s", &long[1..])).unwrap();

    let folder = TempDir::new().unwrap();
    let window = folder.path().join("window").display().to_string();
    std::fs::write(&window, [0; 4096]).unwrap();
    for (address, cause) in [
        (format!("rpmsg:{window}"), "neither /dev/rpmsgN nor a socket"),
        (format!("window:{window},bell=rpmsg:"), "names no RPMsg channel"),
    ] {
        let said = Endpoint::bind(&address).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
}
