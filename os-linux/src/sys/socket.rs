//! Unix sockets that never block, and the descriptors that go over them.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};

use super::fd;

pub(crate) const QUIETLY: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(crate) fn create(kind: SocketType) -> Result<OwnedFd> {
    fd::raise(net::socket_with(AddressFamily::UNIX, kind, FLAGS, None)?)
}

pub(crate) fn accept(listener: &OwnedFd) -> Result<OwnedFd> {
    fd::raise(net::accept_with(listener, FLAGS)?)
}

/// Closing is not enough: a forked child may hold a copy.
pub(crate) fn hang_up(socket: &OwnedFd) {
    let _ = net::shutdown(socket, Shutdown::Both);
}

/// Sends a few bytes in one piece.
pub(crate) fn send(socket: &OwnedFd, bytes: &[u8], file: Option<BorrowedFd>) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    match net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, QUIETLY) {
        // A peer that has hung up may have left a reason, or messages. Reading finds out.
        Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Err(errno) => Err(errno),
    }
}

/// How much of what lies in a socket a read takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Read {
    Take,
    /// A copy of the bytes.
    Peek,
    /// A copy of the descriptors too. One that there is no room for is not lost, as it is if taken.
    PeekFiles,
}

pub(crate) struct Received {
    pub len: usize,
    /// Up to two.
    pub files: Vec<OwnedFd>,
    /// Whether more descriptors came than those.
    pub has_more: bool,
}

/// A read ends with the bytes that carry any descriptors.
pub(crate) fn receive(socket: &OwnedFd, bytes: &mut [u8], how: Read) -> Result<Received> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control =
        RecvAncillaryBuffer::new(if how == Read::Peek { &mut [] } else { &mut space });
    let mut flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    flags.set(RecvFlags::PEEK, how != Read::Take);
    let message = net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags)?;
    let has_more = message.flags.contains(ReturnFlags::CTRUNC);
    let mut received = Received { len: message.bytes, files: Vec::new(), has_more };
    for message in control.drain() {
        let RecvAncillaryMessage::ScmRights(files) = message else { continue };
        for file in files {
            match fd::raise(file) {
                Ok(file) => received.files.push(file),
                Err(_) => received.has_more = true,
            }
        }
    }
    Ok(received)
}
