//! What goes over a link's socket. Each side begins with one record. After that, a zero is a ring of
//! the doorbell, the magic number begins a notice about a segment, and any other byte begins the
//! packets of a bridge.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use transom_core::layout::{MAGIC, MAX_REGION_SIZE, VERSION};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::name::{Identity, NAMELESS};
use crate::error::Doing;
use crate::sys::socket::{self, Read, Received, send};
use crate::{LinkError, SetupError};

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
    /// The limit for `REFUSED_FULL`, and a [`Stamp`] for a greeting and for `CROSSED`.
    detail: u32,
    /// Where the sender has mapped its region, if it lets the other side pull. Else 0.
    probe: u64,
    identity: Identity,
}

/// Passes a segment, whose descriptor comes with it, or says that it has been freed. The
/// kinds from 10 on are about the descriptors that go with messages, GPU allocations and XPMEM.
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
    pub const DESCRIPTOR: u32 = 10;
    pub const WITHDRAWN: u32 = 11;
    pub const TAKEN: u32 = 12;
    #[cfg(feature = "gpu")]
    pub const GPU: u32 = 13;
    #[cfg(feature = "gpu")]
    pub const GPU_ENDED: u32 = 14;
    #[cfg(feature = "xpmem")]
    pub const XPMEM: u32 = 15;
}

/// Tells an endpoint's greetings apart, and roughly how large its region is. 0 says neither.
#[derive(Clone, Copy)]
pub(super) struct Stamp(pub u32);

impl Stamp {
    pub fn new(serial: u32, region_size: u32) -> Self {
        Self(serial << 8 | region_size.next_power_of_two().ilog2())
    }

    pub fn region_size(self) -> usize {
        1 << (self.0 & 0xff).min(MAX_REGION_SIZE.ilog2())
    }
}

/// What a peer has said about itself.
#[derive(Clone, Copy)]
pub(super) struct Greeting {
    pub has_region: bool,
    pub stamp: Stamp,
    pub probe: u64,
    pub identity: Identity,
}

impl Greeting {
    pub const NONE: Self =
        Self { has_region: false, stamp: Stamp(0), probe: 0, identity: NAMELESS };
}

/// What comes first on a socket.
pub(super) enum Heard {
    Nothing,
    HangUp,
    Greeting(Greeting),
    Crossed(Stamp),
    /// A request for the status file, or the answer with it.
    Status,
}

/// What comes after that.
#[derive(PartialEq, Eq)]
pub(super) enum Rings {
    None,
    Some,
    HangUp,
    /// The peer has fallen back to the socket.
    Packets,
}

fn record(kind: u32) -> Record {
    Record { magic: MAGIC, version: VERSION, kind, detail: 0, probe: 0, identity: NAMELESS }
}

pub(super) fn greet(
    socket: &OwnedFd,
    region: Option<BorrowedFd>,
    probe: u64,
    identity: Identity,
    Stamp(detail): Stamp,
) -> rustix::io::Result<()> {
    let kind = if region.is_some() { REGION } else { NO_REGION };
    send(socket, Record { detail, probe, identity, ..record(kind) }.as_bytes(), region)
}

pub(super) fn notify(
    socket: &OwnedFd,
    kind: u32,
    name: u64,
    file: Option<BorrowedFd>,
) -> rustix::io::Result<()> {
    send(socket, Notice { magic: MAGIC, kind, name }.as_bytes(), file)
}

pub(super) fn say_status(socket: &OwnedFd, file: Option<BorrowedFd>) -> rustix::io::Result<()> {
    send(socket, record(STATUS).as_bytes(), file)
}

/// The stamp is that of this side's own call.
pub(super) fn say_crossed(socket: &OwnedFd, Stamp(detail): Stamp) -> rustix::io::Result<()> {
    send(socket, Record { detail, ..record(CROSSED) }.as_bytes(), None)
}

/// Tells a client why it is turned away. One of another version learns this side's from the record.
pub(super) fn refuse(socket: &OwnedFd, why: &SetupError) {
    let record = match *why {
        SetupError::UserNotAllowed(_) => record(REFUSED_USER),
        SetupError::TooManyPeers(limit) => Record { detail: limit as u32, ..record(REFUSED_FULL) },
        _ => record(REFUSED),
    };
    let _ = send(socket, record.as_bytes(), None);
}

/// Takes a record that has been looked at off the socket.
pub(super) fn skip(socket: &OwnedFd) {
    let _ = rustix::io::read(socket, &mut [0; size_of::<Record>()]);
}

/// The descriptor that comes with the record in the socket.
pub(super) fn peek_file(socket: &OwnedFd) -> Result<OwnedFd, SetupError> {
    const DOING: &str = "receive a descriptor";
    let Received { mut files, has_more, .. } =
        socket::receive(socket, &mut [0; size_of::<Record>()], Read::PeekFiles).doing(DOING)?;
    match (files.pop(), has_more) {
        (Some(file), false) if files.is_empty() => Ok(file),
        (None, true) => Err(Errno::MFILE).doing(DOING),
        _ => Err(SetupError::Handshake("it did not pass exactly one descriptor")),
    }
}

/// Looks at the peer's record, if it has come, and leaves it in the socket. A refusal is an error.
pub(super) fn peek(socket: &OwnedFd) -> Result<Heard, SetupError> {
    let mut record = Record::new_zeroed();
    let received = match socket::receive(socket, record.as_mut_bytes(), Read::Peek) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(Heard::Nothing),
        Err(Errno::CONNRESET) => return Ok(Heard::HangUp),
        result => result.doing("read a greeting")?,
    };
    if received.len == 0 {
        return Ok(Heard::HangUp);
    } else if record.magic != MAGIC {
        return Err(SetupError::Handshake("it does not speak Transom"));
    } else if record.version != VERSION {
        return Err(LinkError::Version(record.version).into());
    } else if received.len != size_of::<Record>() {
        return Err(SetupError::Handshake("its greeting is cut short"));
    }
    let Record { kind, detail, probe, identity, .. } = record;
    let (has_region, stamp) = (kind == REGION, Stamp(detail));
    match (kind, received.has_more) {
        (REGION, _) | (NO_REGION, false) => {
            Ok(Heard::Greeting(Greeting { has_region, stamp, probe, identity }))
        }
        (NO_REGION, true) => Err(SetupError::Handshake("it passed a descriptor but no region")),
        (STATUS, _) => Ok(Heard::Status),
        (CROSSED, _) => Ok(Heard::Crossed(stamp)),
        (REFUSED_USER, _) => Err(SetupError::NotAllowedByPeer),
        (REFUSED_FULL, _) => Err(SetupError::PeerIsFull(Some(detail as usize))),
        (REFUSED, _) => Err(SetupError::Refused),
        _ => Err(SetupError::Handshake("its greeting is of an unknown kind")),
    }
}

/// Takes rings and notices off a socket, with one read.
pub(super) fn take_rings(socket: &OwnedFd, mut each: impl FnMut(Notice, Option<OwnedFd>)) -> Rings {
    const READ: usize = 512;
    let mut bytes = [0; READ + size_of::<Notice>()];
    let (mut len, mut files) = match socket::receive(socket, &mut bytes[..READ], Read::Take) {
        Ok(Received { len: len @ 1.., files, .. }) => (len, files),
        Err(Errno::AGAIN | Errno::INTR) => return Rings::None,
        _ => return Rings::HangUp,
    };
    let mut end = 0;
    while let Some(rings) = bytes[end..len].iter().position(|&byte| byte != 0) {
        let start = end + rings;
        end = start + size_of::<Notice>();
        if len == READ && end > len {
            // A notice is sent in one piece, so its rest is there.
            len += socket::receive(socket, &mut bytes[len..end], Read::Take).map_or(0, |it| it.len);
        }
        match bytes[..len].get(start..end).map(Notice::read_from_bytes) {
            Some(Ok(notice)) if notice.magic == MAGIC => {
                each(notice, if end == len { files.pop() } else { None });
            }
            _ => return Rings::Packets,
        }
    }
    Rings::Some
}
