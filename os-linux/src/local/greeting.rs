//! The one record that each side sends over the socket. All later zeros are doorbell rings, and any
//! other byte begins the packets of a bridge.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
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

/// A peer's region, and what it said about itself.
pub(super) struct Greeting {
    /// `None` if it has none, or if this process has no descriptor left for it.
    pub region: Option<OwnedFd>,
    pub probe: u64,
    pub identity: Identity,
}

pub(super) enum Heard {
    Nothing,
    HangUp,
    Greeting(Greeting),
    Crossed,
    /// The peer has fallen back to the socket.
    Packets,
}

fn send(socket: &OwnedFd, record: Record, files: &[BorrowedFd]) -> rustix::io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    match net::sendmsg(socket, &[IoSlice::new(record.as_bytes())], &mut control, QUIETLY) {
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
    send(socket, Record { probe, identity, ..record(kind) }, region.as_slice())
}

pub(super) fn say_crossed(socket: &OwnedFd) {
    let _ = send(socket, record(CROSSED), &[]);
}

/// Tells a client why it is turned away. One of another version learns this side's from the record.
pub(super) fn refuse(socket: &OwnedFd, why: &SetupError) {
    let record = match *why {
        SetupError::UserNotAllowed(_) => record(REFUSED_USER),
        SetupError::TooManyPeers(limit) => Record { detail: limit as u32, ..record(REFUSED_FULL) },
        _ => record(REFUSED),
    };
    let _ = send(socket, record, &[]);
}

/// Reads the peer's record, if it has come. A refusal is an error.
pub(super) fn hear(socket: &OwnedFd) -> Result<Heard, SetupError> {
    let mut record = Record::new_zeroed();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let (bytes, flags) = (record.as_mut_bytes(), RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC);
    let received = match net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(Heard::Nothing),
        Err(Errno::CONNRESET) => return Ok(Heard::HangUp),
        result => result.doing("read a greeting")?,
    };
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            files.extend(passed);
        }
    }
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
        (REGION, _) => Err(SetupError::Handshake("it did not pass exactly one descriptor")),
        (CROSSED, _) => Ok(Heard::Crossed),
        (REFUSED_USER, _) => Err(SetupError::NotAllowedByPeer),
        (REFUSED_FULL, _) => Err(SetupError::PeerIsFull(detail as usize)),
        _ => Err(SetupError::Refused),
    }
}

/// Takes the rings off a socket.
pub(super) fn take_rings(socket: &OwnedFd) -> Heard {
    let mut rings = [0; 512];
    match net::recv(socket, &mut rings, RecvFlags::DONTWAIT) {
        Ok((len, _)) if rings[..len].iter().any(|&byte| byte != 0) => Heard::Packets,
        Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => Heard::Nothing,
        _ => Heard::HangUp,
    }
}
