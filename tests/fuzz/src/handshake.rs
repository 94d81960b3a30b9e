//! A Linux endpoint whose sockets bring any greeting, notice and descriptor.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use transom_core::layout::MAGIC;
use transom_linux::{Config, Endpoint, Event, Geometry};
use zerocopy::IntoBytes;

use crate::script::Script;

const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 64, buffer_count: 1 };

fn config() -> Config {
    let small = Config::new().max_peers(3).max_operations(4).max_keys(0).active_limit(64);
    small.reserve(0).geometry(GEOMETRY).linger(Duration::ZERO)
}

fn address(name: &str) -> SocketAddr {
    SocketAddr::from_abstract_name(format!("transom/{name}")).unwrap()
}

/// Plays a peer of the endpoint `name`, and listens under a name of its own.
struct Stranger {
    name: String,
    listener: UnixListener,
    /// What a real endpoint with the stranger's name sends first, with one message in its region.
    greeting: Vec<u8>,
    region: Vec<u8>,
}

thread_local!(static STRANGER: Stranger = Stranger::new());

impl Stranger {
    fn new() -> Self {
        let name = format!("fuzz-{}-{:?}", std::process::id(), std::thread::current().id());
        let own = format!("{name}-stranger");
        let trap = UnixListener::bind_addr(&address(&name)).unwrap();
        let mut model = config().bind(&own).unwrap();
        let peer = model.start_connect(&name).unwrap();
        model.send(peer, b"hello").unwrap();
        let (mut bytes, mut space) = ([0; 512], [MaybeUninit::uninit(); 64]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let (socket, into) = (trap.accept().unwrap().0, &mut [IoSliceMut::new(&mut bytes)]);
        let len = recvmsg(socket, into, &mut control, RecvFlags::CMSG_CLOEXEC).unwrap().bytes;
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
            panic!("it passed no region")
        };
        let mut region = Vec::new();
        File::from(files.next().unwrap()).read_to_end(&mut region).unwrap();
        drop(model);
        let listener = UnixListener::bind_addr(&address(&own)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { name, listener, greeting: bytes[..len].into(), region }
    }

    fn file(&self, script: &mut Script) -> OwnedFd {
        let mut seals =
            SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE | SealFlags::SEAL;
        let mut bytes = self.region.clone();
        match script.below(8) {
            0..3 => {}
            3 => return std::io::pipe().unwrap().0.into(),
            4 => seals &= SealFlags::from_bits_truncate(script.byte().into()),
            5 => bytes.resize(script.length(), 0),
            _ => (0..=script.below(3)).for_each(|_| script.spoil(&mut bytes)),
        }
        let flags = MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC;
        let mut file = File::from(memfd_create("stranger", flags).unwrap());
        file.write_all(&bytes).unwrap();
        fcntl_add_seals(&file, seals).unwrap();
        file.into()
    }

    fn say(&self, socket: &UnixStream, script: &mut Script) {
        let len = script.length();
        let mut bytes = match script.below(6) {
            0..3 => self.greeting.clone(),
            3 => [MAGIC, script.below(10) as u32, script.byte().into(), 0].as_bytes().into(),
            4 => vec![0; len],
            _ => script.bytes(len / 8).into(),
        };
        match script.below(8) {
            5 => bytes.truncate(len),
            6 => script.spoil(&mut bytes),
            7 => bytes.iter_mut().skip(8).take(1).for_each(|kind| *kind = script.below(7) as u8),
            _ => {}
        }
        let files: Vec<_> = (0..script.pick(&[1, 1, 0, 3])).map(|_| self.file(script)).collect();
        let files: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(&files)));
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, flags);
    }

    fn play(&self, script: &mut Script, endpoint: &mut Endpoint) {
        let mut sockets = [const { None }; 3];
        for _ in 0..24 {
            let socket = &mut sockets[script.below(3)];
            match (script.below(8), &socket) {
                (0..3, _) => serve(endpoint),
                (3, _) => {
                    let _ = endpoint.start_connect(&format!("{}-stranger", self.name));
                    *socket = self.listener.accept().ok().map(|(socket, _)| socket);
                }
                (_, None) => *socket = UnixStream::connect_addr(&address(&self.name)).ok(),
                (4, Some(_)) if script.flag() => *socket = None,
                (_, Some(socket)) => self.say(socket, script),
            }
        }
    }
}

/// Has the endpoint look at its sockets, as it does before it sleeps.
fn serve(endpoint: &mut Endpoint) {
    let _ = endpoint.arm();
    while let Some(event) = endpoint.try_event() {
        if let Event::Rejected(why) = event {
            assert!(!why.to_string().contains(char::is_control), "{why:?} is not plain text");
        }
    }
}

/// A client, a server, or both at once, that sends anything on its sockets and then hangs up.
pub fn handshake(input: &[u8]) {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    STRANGER.with(|stranger| {
        let before = descriptors();
        let mut endpoint = config().bind(&stranger.name).unwrap();
        let itself = endpoint.loopback().unwrap();
        stranger.play(&mut Script::new(input), &mut endpoint);
        let mut peers = (0..1000).map(|_| (serve(&mut endpoint), endpoint.peers().count()).1);
        assert!(peers.any(|count| count == 1), "a peer outlives its socket");
        endpoint.send(itself, b"fine").unwrap();
        assert_eq!(endpoint.try_recv(itself, &mut [0; 4]).unwrap().len, 4);
        drop(endpoint);
        assert_eq!(descriptors(), before, "a descriptor has leaked");
    });
}
