//! Short sleeps on the peers' futexes, as a peer sees them that speaks the format by hand.

#![allow(unsafe_code)]

use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::thread::futex;
use transom_core::layout::{Capabilities, Futex, Geometry, KIND_MESSAGE, MAGIC, Report, VERSION};
use transom_core::link::{self, Head, Link, Polled, Sleep};
use transom_core::memory::{Coherent, Regions};
use transom_linux::{Config, End, Endpoint, Error, Event, Segment, Waiting};
use zerocopy::IntoBytes;

use crate::support::{Actor, BRIEFLY, Echo, PATIENCE, connected, echo, eventually, joined};

const GEOMETRY: Geometry = Geometry { buffer_size: 0, buffer_count: 0, ..Config::GEOMETRY };
const RECORD: usize = GEOMETRY.report_offset() as usize + size_of::<Report>();
const RINGS: usize = (RECORD + offset_of!(Futex, rings)) / 4;
const ON_FUTEX: usize = (RECORD + offset_of!(Futex, on_futex)) / 4;
/// Echoes that sleep in a call on an endpoint of their own, and on a shared one.
const ECHOES: [&str; 2] = ["echo", "shared-echo"];

fn map(file: &OwnedFd, access: ProtFlags) -> &'static [AtomicU32] {
    let len = fstat(file).unwrap().st_size as usize;
    // SAFETY: the mapping is new, is never unmapped, and is reached only through atomics.
    unsafe {
        let base = mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, 0).unwrap();
        std::slice::from_raw_parts(base.cast(), len / 4)
    }
}

fn memory(words: &'static [AtomicU32]) -> Coherent<'static> {
    // SAFETY: each link has its words to itself, and writes only those that are writable.
    unsafe { Coherent::new(words) }
}

/// A plain link that rings only when it is told to.
struct Puppet {
    link: Link<Polled<Coherent<'static>, 0>>,
    socket: UnixStream,
    own: &'static [AtomicU32],
    theirs: &'static [AtomicU32],
}

impl Puppet {
    /// Without `FUTEX`, it greets and behaves as the first release does.
    fn call(path: &str, capabilities: Capabilities, accept: impl FnOnce()) -> Self {
        let file = memfd_create("puppet", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap();
        ftruncate(&file, GEOMETRY.region_size().into()).unwrap();
        let own = map(&file, ProtFlags::READ | ProtFlags::WRITE);
        let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE | SealFlags::SEAL;
        fcntl_add_seals(&file, seals).unwrap();
        let regions = Regions { own: memory(own), peer: Coherent::EMPTY };
        let config = link::Config { geometry: GEOMETRY, capabilities, sleep: Sleep::UntilRung };
        let mut link = Link::new(regions, Polled::default(), [], config).unwrap();
        link.open_fresh();

        let (socket, files) = (UnixStream::connect(path).unwrap(), [file.as_fd()]);
        let (mut greeting, mut space) = ([0; 24], [MaybeUninit::uninit(); 64]);
        greeting[..2].copy_from_slice(&[MAGIC, VERSION]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let from = &[IoSlice::new(greeting.as_bytes())];
        sendmsg(&socket, from, &mut control, SendFlags::empty()).unwrap();
        accept();
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(greeting.as_mut_bytes())];
        recvmsg(&socket, into, &mut control, RecvFlags::CMSG_CLOEXEC).unwrap();
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
            panic!("it passed no region")
        };
        let theirs = map(&files.next().unwrap(), ProtFlags::READ);
        link.attach_to(memory(theirs)).unwrap();
        socket.set_nonblocking(true).unwrap();
        own[RINGS].store(1, SeqCst);
        Self { link, socket, own, theirs }
    }

    fn peer_is_on_futex(&self) -> bool {
        self.theirs[ON_FUTEX].load(Relaxed) != 0
    }

    /// Whether a ring has come on the socket since the last call.
    fn was_rung(&mut self) -> bool {
        self.socket.read(&mut [0; 512]).map_err(|it| it.kind()) != Err(ErrorKind::WouldBlock)
    }

    /// Sends to a peer that has had time to fall asleep. Returns whether it lay on the futex.
    fn send(&mut self) -> bool {
        sleep(Duration::from_millis(1));
        self.link.send_records(Head::new(KIND_MESSAGE, 0), &[]);
        std::sync::atomic::fence(SeqCst);
        if self.peer_is_on_futex() {
            self.own[RINGS].fetch_add(2, SeqCst);
            futex::wake(&self.own[RINGS], futex::Flags::empty(), 1).unwrap() == 1
        } else {
            let _ = self.socket.write(&[0]);
            false
        }
    }

    /// As `send`, and takes the echo.
    fn echo(&mut self) -> bool {
        let woken = self.send();
        eventually(|| self.link.has_frame());
        self.link.consume().unwrap();
        self.link.report();
        woken
    }

    /// Whether the echo waits on futexes in a time that is long enough for it to begin.
    fn brings_futex_waits(&mut self) -> bool {
        (0..100).any(|_| self.echo() || self.peer_is_on_futex())
    }
}

fn path() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/server", folder.path().display());
    (folder, path)
}

#[test]
fn short_sleeps_are_on_the_futexes_of_up_to_eight_peers_and_long_ones_on_the_sockets() {
    for role in ECHOES {
        let (_folder, path) = path();
        let server = Actor::bound(role, &path, &[]);
        let (mut puppet, mut others) = (Puppet::call(&path, Capabilities::FUTEX, || {}), vec![]);
        eventually(|| puppet.echo());
        others.resize_with(7, || connected(&path));
        eventually(|| puppet.echo());
        others.iter_mut().for_each(|(client, peer)| echo(client, *peer, 100_000));

        eventually(|| puppet.echo());
        eventually(|| !puppet.peer_is_on_futex());
        let wake_ups = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id()));
            let status = status.unwrap();
            let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
            count.unwrap().trim().parse::<u32>().unwrap()
        };
        let before = wake_ups();
        sleep(Duration::from_millis(500));
        assert!(wake_ups() - before <= 10 && !puppet.peer_is_on_futex());
        assert!(!puppet.echo());

        others.push(connected(&path));
        puppet.echo();
        assert!(!puppet.brings_futex_waits());
        others.iter_mut().for_each(|(client, peer)| echo(client, *peer, 8));
        others.clear();
        eventually(|| puppet.echo());
    }
}

#[test]
fn nobody_waits_on_a_futex_beside_a_peer_that_rings_only_its_socket() {
    let (_folder, path) = path();
    let _server = Echo::start(&path, &[]);
    let mut puppet = Puppet::call(&path, Capabilities::FUTEX, || {});
    eventually(|| puppet.echo());

    let mut released = Puppet::call(&path, Capabilities::empty(), || {});
    released.echo();
    assert!(!puppet.brings_futex_waits() && !released.brings_futex_waits());
    drop(released);
    eventually(|| puppet.echo());

    // This one has yet to read the answer to its call.
    let mut caller = Endpoint::new().unwrap();
    let peer = caller.start_connect(&path).unwrap();
    eventually(|| !puppet.echo() && !puppet.peer_is_on_futex());
    assert!(!puppet.brings_futex_waits());
    echo(&mut caller, peer, 8);
    eventually(|| puppet.echo());
}

#[test]
fn nobody_waits_on_a_futex_while_another_thread_may_drop_its_view() {
    let (_folder, path) = path();
    let mut server = Endpoint::bind(&path).unwrap();
    let (itself, segment) = (server.loopback().unwrap(), Arc::new(Segment::new(1 << 20).unwrap()));
    server.post_segment(itself, &segment, ..).unwrap();
    let viewed = server.recv_view(itself, 0).unwrap();
    scope(|scope| {
        scope.spawn(move || {
            while let Ok(message) = server.recv(&mut []) {
                server.send(message.peer, &[]).unwrap();
            }
        });
        let mut puppet = Puppet::call(&path, Capabilities::FUTEX, || {});
        sleep(Duration::from_millis(150));
        let held = puppet.brings_futex_waits();
        drop(viewed);
        eventually(|| puppet.echo());
        let (mut last, peer) = connected(&path);
        last.send(peer, b"too long for the server").unwrap();
        assert!(!held);
    });
}

#[test]
fn a_peer_is_rung_where_it_asks_if_it_has_the_capability() {
    let (_folder, path) = path();
    let mut server = Endpoint::bind(&path).unwrap();
    for capabilities in [Capabilities::FUTEX, Capabilities::empty()] {
        let mut peer = None;
        let mut puppet = Puppet::call(&path, capabilities, || peer = Some(joined(&mut server)));
        let (peer, rings) = (peer.unwrap(), &puppet.theirs[RINGS]);
        for futex_waits in [0, 1, 0, 1] {
            let seen = rings.load(Relaxed);
            puppet.was_rung();
            puppet.own[ON_FUTEX].store(futex_waits, SeqCst);
            puppet.link.arm(false);
            let by_futex = futex_waits == 1 && !capabilities.is_empty();
            scope(|scope| {
                if by_futex {
                    let timeout = PATIENCE.try_into().unwrap();
                    let wait =
                        move || futex::wait(rings, futex::Flags::empty(), seen, Some(&timeout));
                    scope.spawn(move || assert_ne!(wait(), Err(rustix::io::Errno::TIMEDOUT)));
                    sleep(BRIEFLY);
                }
                server.send(peer, b"x").unwrap();
            });
            assert_eq!((rings.load(Relaxed) != seen, puppet.was_rung()), (by_futex, !by_futex));
            puppet.link.consume().unwrap();
            puppet.link.report();
        }
        let seen = rings.load(Relaxed);
        server.disconnect(peer);
        assert_eq!(rings.load(Relaxed) != seen, !capabilities.is_empty(), "at the close");
        assert!(matches!(server.next_event(), Event::Left(..)));
    }
}

#[test]
fn a_side_whose_futex_waits_never_run_out_hears_of_a_new_client_and_of_a_death() {
    let ((_folder, path), other) = (path(), crate::support::name());
    let (mut victim, mut server) = (Echo::start(&other, &[]), Endpoint::bind(&path).unwrap());
    let doomed = server.within(PATIENCE).connect(&other).unwrap();
    scope(|scope| {
        let serving = scope.spawn(move || {
            while server.peer_info(doomed).is_ok() {
                let message = server.within(PATIENCE).recv(&mut []).unwrap();
                server.send(message.peer, &[]).unwrap();
            }
            assert_eq!(server.send(doomed, &[]), Err(Error::PeerGone(doomed, End::Died)));
        });
        let mut puppet = Puppet::call(&path, Capabilities::FUTEX, || {});
        let mut client = Endpoint::new().unwrap();
        eventually(|| puppet.echo());
        client.start_connect(&path).unwrap();
        eventually(|| (puppet.echo(), client.try_event()).1.is_some());
        eventually(|| puppet.echo());
        victim.kill();
        // The server stops answering at some point.
        while !serving.is_finished() {
            puppet.send();
        }
    });
}

#[test]
fn a_peer_that_lies_about_its_futex_delays_no_other_and_no_deadline() {
    let ((_folder, path), other) = (path(), crate::support::name());
    let _echo = Echo::start(&other, &[]);
    let mut server = Config::new().waiting(Waiting::Sleep).bind(&path).unwrap();
    let liar = Puppet::call(&path, Capabilities::FUTEX, || _ = joined(&mut server));
    let peer = server.within(PATIENCE).connect(&other).unwrap();
    let (words, over) = (liar.own, AtomicBool::new(false));
    eventually(|| (echo(&mut server, peer, 8), liar.peer_is_on_futex()).1);
    scope(|scope| {
        scope.spawn(|| {
            while !over.load(Relaxed) {
                words[RINGS].store(fastrand::u32(..8), Relaxed);
                words[ON_FUTEX].store(fastrand::u32(..), Relaxed);
                futex::wake(&words[RINGS], futex::Flags::empty(), 1).unwrap();
                sleep(Duration::from_micros(20));
            }
        });
        (0..300).for_each(|round| echo(&mut server, peer, round * 500));
        assert_eq!(server.within(BRIEFLY).recv(&mut []), Err(Error::TimedOut));
        over.store(true, Relaxed);
    });
}

#[test]
fn a_kernel_that_waits_on_one_futex_only_does_so_with_one_peer() {
    let (_folder, path) = path();
    let _server = Echo::start(&path, &["no-waitv"]);
    let (mut puppet, other) = (Puppet::call(&path, Capabilities::FUTEX, || {}), connected(&path));
    assert!((0..150).all(|_| !puppet.echo()));
    drop(other);
    eventually(|| puppet.echo());
}
