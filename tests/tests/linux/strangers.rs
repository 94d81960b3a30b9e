//! Clients that break the handshake, or the format after it.

#![allow(unsafe_code)]

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicU32, Ordering::Release};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use transom_core::layout::{COUNT_START, Header, STAMP_BIT};
use transom_linux::{End, Endpoint, Event, LinkError};
use transom_tests::usage::Usage;
use zerocopy::FromBytes;

use crate::support::{Actor, connected, echo_all, event, eventually, joined};

const SEALS: SealFlags =
    SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::FUTURE_WRITE).union(SealFlags::SEAL);

/// What a real client sends first, to be sent again with changes.
struct Genuine {
    folder: tempfile::TempDir,
    greeting: Vec<u8>,
    region: Vec<u8>,
}

impl Genuine {
    fn capture() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trap");
        let (listener, mut client) = (UnixListener::bind(&path).unwrap(), Endpoint::new().unwrap());
        client.start_connect(path.to_str().unwrap()).unwrap();
        let (mut bytes, mut space) = ([0; 512], [MaybeUninit::uninit(); 64]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let (socket, into) = (listener.accept().unwrap().0, &mut [IoSliceMut::new(&mut bytes)]);
        let len = recvmsg(socket, into, &mut control, RecvFlags::CMSG_CLOEXEC).unwrap().bytes;
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
            panic!("it passed no region")
        };
        let mut region = Vec::new();
        std::fs::File::from(files.next().unwrap()).read_to_end(&mut region).unwrap();
        Self { folder, greeting: bytes[..len].into(), region }
    }

    fn name(&self) -> String {
        format!("{}/server", self.folder.path().display())
    }

    fn call(&self, bytes: &[u8], files: &[BorrowedFd]) -> UnixStream {
        let socket = UnixStream::connect(self.name()).unwrap();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(200))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(files)));
        sendmsg(&socket, &[IoSlice::new(bytes)], &mut control, SendFlags::empty()).unwrap();
        socket
    }
}

fn memfd(bytes: &[u8], seals: SealFlags) -> OwnedFd {
    let file = memfd_create("stranger", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap();
    let file = std::fs::File::from(file);
    file.write_all_at(bytes, 0).unwrap();
    fcntl_add_seals(&file, seals).unwrap();
    file.into()
}

/// Reads the refusal, up to the hang-up.
fn assert_dropped(mut socket: UnixStream) {
    let mut answer = [0; 4];
    socket.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"TRSM");
    let _ = socket.read_to_end(&mut Vec::new());
}

#[test]
fn a_bad_greeting_is_dropped_with_its_reason_and_leaks_no_descriptor() {
    let genuine = Genuine::capture();
    let Genuine { greeting, region, .. } = &genuine;
    let mut server = Actor::bound("watch", &genuine.name(), &[]);
    let (mut healthy, peer) = connected(&genuine.name());
    // By its first reply, the server has closed this client's region.
    echo_all(&mut healthy, peer);
    let pid = server.child.id();
    let before = Usage::of(pid).descriptors;
    let mut check = |bytes: &[u8], files: &[BorrowedFd], reason: &str| {
        let socket = genuine.call(bytes, files);
        assert_eq!(server.line(), reason);
        assert_dropped(socket);
    };
    let broke = |what| format!("the peer broke the handshake: {what}");

    let good = memfd(region, SEALS);
    check(b"GET / HTTP/1.1\r\n\r\n", &[], &broke("it does not speak Transom"));
    check(&greeting[..20], &[good.as_fd()], &broke("its greeting is cut short"));
    for count in [0, 2, 200] {
        let reason = broke("it did not pass exactly one descriptor");
        check(greeting, &vec![good.as_fd(); count], &reason);
    }
    let mut unknown = greeting.clone();
    unknown[8] = 99;
    check(&unknown, &[good.as_fd()], &broke("its greeting is of an unknown kind"));

    let mut ordinary = tempfile::tempfile().unwrap();
    ordinary.write_all(region).unwrap();
    let others =
        [ordinary.into(), std::io::pipe().unwrap().0.into(), UnixStream::pair().unwrap().0.into()];
    let unsealed = SEALS.iter().map(|seal| memfd(region, SEALS - seal));
    for file in unsealed.chain(others) {
        check(greeting, &[file.as_fd()], &broke("its region is not a sealed memfd"));
    }
    check(greeting, &[memfd(&[], SEALS).as_fd()], &broke("its region is empty or too large"));
    let short = format!("the region needs {} bytes, but its memory has 4096", region.len());
    check(greeting, &[memfd(&region[..4096], SEALS).as_fd()], &short);
    let blank = "the peer's region has the magic number 0x0, not 0x4d535254";
    check(greeting, &[memfd(&[0; 4096], SEALS).as_fd()], blank);

    echo_all(&mut healthy, peer);
    eventually(|| Usage::of(pid).descriptors == before);
}

#[test]
fn silent_clients_keep_nobody_out_and_are_dropped() {
    const SILENT: &str = "the peer broke the handshake: it sent no greeting";
    let genuine = Genuine::capture();
    let mut server = Actor::bound("watch", &genuine.name(), &[]);
    let before = Usage::of(server.child.id()).descriptors;
    let silent: Vec<_> = (0..140).map(|_| UnixStream::connect(genuine.name()).unwrap()).collect();
    let (mut healthy, peer) = connected(&genuine.name());
    echo_all(&mut healthy, peer);
    assert!(Usage::of(server.child.id()).descriptors <= before + 2 + 2 * 128);
    for socket in silent {
        assert_eq!(server.line(), SILENT);
        assert_dropped(socket);
    }
}

#[test]
fn a_peer_that_breaks_the_format_loses_its_link_and_no_other() {
    let genuine = Genuine::capture();
    let (mut server, mut healthy) =
        (Endpoint::bind(&genuine.name()).unwrap(), Endpoint::new().unwrap());
    let (peer, _) = crate::support::link(&mut healthy, &mut server, &genuine.name());
    let (file, len) = (memfd(&genuine.region, SealFlags::empty()), genuine.region.len());
    // SAFETY: the mapping is new, is never unmapped, and is reached only through atomics.
    let words: &[AtomicU32] = unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let base = mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0).unwrap();
        std::slice::from_raw_parts(base.cast(), len / 4)
    };
    fcntl_add_seals(&file, SEALS).unwrap();
    let mut socket = genuine.call(&genuine.greeting, &[file.as_fd()]);
    let liar = joined(&mut server);

    // Its header was read once, so spoiling that changes nothing.
    let Header { slots_offset, geometry, .. } =
        Header::read_from_prefix(&genuine.region).unwrap().0;
    words[offset_of!(Header, slots_offset) / 4].store(u32::MAX, Release);
    let slot = (slots_offset + COUNT_START % geometry.slot_count * geometry.slot_size) as usize / 4;
    words[slot + 1].store(u32::MAX, Release);
    words[slot].store(COUNT_START | STAMP_BIT, Release);
    socket.write_all(&[0]).unwrap();
    let left = event(&mut server);
    assert!(matches!(left, Event::Left(id, End::Failed(LinkError::Protocol(..))) if id == liar));
    assert!(socket.write_all(&[0]).is_err(), "it was not hung up on");
    healthy.send(peer, b"fine").unwrap();
    assert_eq!(server.recv(&mut [0; 4]).unwrap().len, 4);
}
