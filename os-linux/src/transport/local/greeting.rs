//! What goes over a link's socket. Each side begins with one record. After that, a zero is a ring of
//! the doorbell, the magic number begins a notice about a segment, and any other byte begins the
//! packets of a bridge.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, RecvMsg, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use transom_core::layout::{MAGIC, VERSION};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::name::{Identity, NAMELESS};
use crate::error::Doing;
use crate::{LinkError, SetupError};

pub(super) const QUIETLY: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

/// The sender's region comes with this record.
const REGION: u32 = 0;
/// Both sides connected at once, and the sender's region is in the greeting on its own socket.
const CROSSED: u32 = 1;
const REFUSED: u32 = 2;
const REFUSED_USER: u32 = 3;
const REFUSED_FULL: u32 = 4;
/// The sender has no region to pass, and will carry on over the socket.
const NO_REGION: u32 = 5;
/// The sender wants no link, but the status file. The answer is of the same kind, and passes it.
const STATUS: u32 = 9;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Record {
    magic: u32,
    version: u32,
    kind: u32,
    /// The limit, for `REFUSED_FULL`.
    detail: u32,
    /// Where the sender has mapped its region, if it lets the other side pull. Else 0.
    probe: u64,
    identity: Identity,
}

/// Passes a segment, whose descriptor comes with it, or says that it has been freed.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub(super) struct Notice {
    magic: u32,
    pub kind: u32,
    pub name: u64,
}

impl Notice {
    pub const READ_ONLY: u32 = 6;
    pub const WRITABLE: u32 = 7;
    pub const FREED: u32 = 8;
}

/// A peer's region, and what it said about itself.
pub(super) struct Greeting {
    /// `None` if it has none, or if this process has no descriptor left for it.
    pub region: Option<OwnedFd>,
    pub probe: u64,
    pub identity: Identity,
}

pub(super) enum Heard {
    Nothing,
    Rings,
    HangUp,
    Greeting(Greeting),
    Crossed,
    /// The peer has fallen back to the socket.
    Packets,
    /// A request for the status file, or the answer with it.
    Status(Option<OwnedFd>),
}

fn send(socket: &OwnedFd, record: &[u8], files: &[BorrowedFd]) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    match net::sendmsg(socket, &[IoSlice::new(record)], &mut control, QUIETLY) {
        // A peer that has hung up may have left a reason, or messages. Reading finds out.
        Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Err(errno) => Err(errno),
    }
}

fn record(kind: u32) -> Record {
    Record { magic: MAGIC, version: VERSION, kind, detail: 0, probe: 0, identity: NAMELESS }
}

pub(super) fn greet(
    socket: &OwnedFd,
    region: Option<BorrowedFd>,
    probe: u64,
    identity: Identity,
) -> rustix::io::Result<()> {
    let kind = if region.is_some() { REGION } else { NO_REGION };
    send(socket, Record { probe, identity, ..record(kind) }.as_bytes(), region.as_slice())
}

pub(super) fn notify(
    socket: &OwnedFd,
    kind: u32,
    name: u64,
    file: Option<BorrowedFd>,
) -> rustix::io::Result<()> {
    send(socket, Notice { magic: MAGIC, kind, name }.as_bytes(), file.as_slice())
}

pub(super) fn say_status(socket: &OwnedFd, file: Option<BorrowedFd>) -> rustix::io::Result<()> {
    send(socket, record(STATUS).as_bytes(), file.as_slice())
}

pub(super) fn say_crossed(socket: &OwnedFd) {
    let _ = send(socket, record(CROSSED).as_bytes(), &[]);
}

/// Tells a client why it is turned away. One of another version learns this side's from the record.
pub(super) fn refuse(socket: &OwnedFd, why: &SetupError) {
    let record = match *why {
        SetupError::UserNotAllowed(_) => record(REFUSED_USER),
        SetupError::TooManyPeers(limit) => Record { detail: limit as u32, ..record(REFUSED_FULL) },
        _ => record(REFUSED),
    };
    let _ = send(socket, record.as_bytes(), &[]);
}

/// Reads bytes and up to two descriptors. A read ends with the bytes that carry any.
fn receive(socket: &OwnedFd, bytes: &mut [u8]) -> rustix::io::Result<(RecvMsg, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let received = net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags)?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            files.extend(passed);
        }
    }
    Ok((received, files))
}

/// Reads the peer's record, if it has come. A refusal is an error.
pub(super) fn hear(socket: &OwnedFd) -> Result<Heard, SetupError> {
    let mut record = Record::new_zeroed();
    let (received, mut files) = match receive(socket, record.as_mut_bytes()) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(Heard::Nothing),
        Err(Errno::CONNRESET) => return Ok(Heard::HangUp),
        result => result.doing("read a greeting")?,
    };
    if received.bytes == 0 {
        return Ok(Heard::HangUp);
    } else if record.magic != MAGIC {
        return Err(SetupError::Handshake("it does not speak Transom"));
    } else if record.version != VERSION {
        return Err(LinkError::Version(record.version).into());
    } else if received.bytes != size_of::<Record>() {
        return Err(SetupError::Handshake("its greeting is cut short"));
    }
    let Record { kind, detail, probe, identity, .. } = record;
    match (kind, files.pop()) {
        (REGION, Some(region)) if files.is_empty() => {
            Ok(Heard::Greeting(Greeting { region: Some(region), probe, identity }))
        }
        (REGION | NO_REGION, None)
            if kind == NO_REGION || received.flags.contains(ReturnFlags::CTRUNC) =>
        {
            Ok(Heard::Greeting(Greeting { region: None, probe, identity }))
        }
        (NO_REGION, _) => Err(SetupError::Handshake("it passed a descriptor but no region")),
        (REGION, _) => Err(SetupError::Handshake("it did not pass exactly one descriptor")),
        (STATUS, file) => Ok(Heard::Status(file)),
        (CROSSED, _) => Ok(Heard::Crossed),
        (REFUSED_USER, _) => Err(SetupError::NotAllowedByPeer),
        (REFUSED_FULL, _) => Err(SetupError::PeerIsFull(Some(detail as usize))),
        (REFUSED, _) => Err(SetupError::Refused),
        _ => Err(SetupError::Handshake("its greeting is of an unknown kind")),
    }
}

/// Takes rings and notices off a socket, with one read.
pub(super) fn take_rings(socket: &OwnedFd, mut each: impl FnMut(Notice, Option<OwnedFd>)) -> Heard {
    const READ: usize = 512;
    let mut bytes = [0; READ + size_of::<Notice>()];
    let (mut len, mut files) = match receive(socket, &mut bytes[..READ]) {
        Ok((received, files)) if received.bytes != 0 => (received.bytes, files),
        Err(Errno::AGAIN | Errno::INTR) => return Heard::Nothing,
        _ => return Heard::HangUp,
    };
    let mut end = 0;
    while let Some(rings) = bytes[end..len].iter().position(|&byte| byte != 0) {
        let start = end + rings;
        end = start + size_of::<Notice>();
        if len == READ && end > len {
            // A notice is sent in one piece, so its rest is there.
            len += receive(socket, &mut bytes[len..end]).map_or(0, |(rest, _)| rest.bytes);
        }
        match bytes[..len].get(start..end).map(Notice::read_from_bytes) {
            Some(Ok(notice)) if notice.magic == MAGIC => {
                each(notice, if end == len { files.pop() } else { None });
            }
            _ => return Heard::Packets,
        }
    }
    Heard::Rings
}
