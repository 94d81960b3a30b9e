//! Abstract Unix sockets that keep the bounds of packets, and never block.

use std::collections::BTreeMap;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags,
    SocketType,
};
use transom_linux::{Config, Credentials, SetupError};
use zerocopy::IntoBytes;

use super::packet::{Packet, Refusal};
use crate::error::{Result, os};

const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);
const PREFIX: &str = "transom-";

/// In a program that has closed its standard output, the next `printf` would go to descriptor 1.
pub(super) fn above_stderr(fd: OwnedFd) -> rustix::io::Result<OwnedFd> {
    if fd.as_raw_fd() > 2 { Ok(fd) } else { fcntl_dupfd_cloexec(fd, 3) }
}

fn socket() -> Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None);
    socket.and_then(above_stderr).map_err(os("create a socket"))
}

fn address(name: &str) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name([PREFIX, name].concat().as_bytes())
        .map_err(os("form a socket address"))
}

/// The names that are listened on in this network namespace, each with its listener's count of links.
pub(crate) fn names() -> Result<BTreeMap<String, usize>> {
    const LISTENING: &str = "00010000";
    let table = std::fs::read("/proc/net/unix").map_err(os("read /proc/net/unix"))?;
    let table = String::from_utf8_lossy(&table);
    let sockets = table.lines().filter_map(|line| {
        let (fields, name) = line.split_once(" @")?;
        Some((name.strip_prefix(PREFIX)?, fields.split_whitespace().nth(3) == Some(LISTENING)))
    });
    let (listeners, links): (Vec<_>, Vec<_>) = sockets.partition(|&(_, listens)| listens);
    let mut names: BTreeMap<_, _> = listeners.iter().map(|&(name, _)| (name.into(), 0)).collect();
    for (name, _) in links {
        names.get_mut(name).into_iter().for_each(|count| *count += 1);
    }
    Ok(names)
}

/// The process that made a value. A forked child that drops its copy must tell nobody.
#[derive(Clone, Copy)]
pub(crate) struct Maker(u32);

impl Maker {
    pub fn new() -> Self {
        Self(std::process::id())
    }

    pub fn is_here(self) -> bool {
        std::process::id() == self.0
    }
}

pub(crate) struct Listener(pub(super) OwnedFd, Maker);

impl Listener {
    /// Takes the first of `names` that is free.
    pub fn bind(names: impl IntoIterator<Item = String>) -> Result<Option<Self>> {
        let socket = socket()?;
        for name in names {
            match net::bind(&socket, &address(&name)?) {
                Err(Errno::ADDRINUSE) => continue,
                result => result.map_err(os("bind"))?,
            }
            net::listen(&socket, i32::MAX).map_err(os("listen"))?;
            return Ok(Some(Self(socket, Maker::new())));
        }
        Ok(None)
    }

    /// The next caller. `Some(None)` is one that has been turned away.
    pub fn accept(&self, admission: &Config) -> Result<Option<Option<Link>>> {
        match net::accept_with(&self.0, FLAGS).and_then(above_stderr) {
            Ok(socket) => Ok(Some(Link::new(socket, admission).ok())),
            Err(Errno::AGAIN) => Ok(None),
            Err(Errno::INTR | Errno::CONNABORTED) => Ok(Some(None)),
            Err(errno) => Err(os("accept a caller")(errno)),
        }
    }
}

/// A child between `fork` and `exec` has a copy, at which callers would wait in vain.
impl Drop for Listener {
    fn drop(&mut self) {
        if self.1.is_here() {
            let _ = net::shutdown(&self.0, Shutdown::Both);
        }
    }
}

/// What has come over a link.
#[allow(clippy::large_enum_variant)] // It is matched at once.
pub(crate) enum Heard {
    Nothing,
    Ring,
    /// With the descriptors that came, and the bytes that follow it.
    Packet(Packet, Vec<OwnedFd>, Vec<u8>),
    /// The other side has gone, or has sent what is no packet.
    End(Option<SetupError>),
}

/// A connection to an admitted process.
pub(crate) struct Link {
    pub(super) socket: OwnedFd,
    /// Tells of a death even while a forked child keeps the socket open.
    pub(super) pidfd: Option<OwnedFd>,
    pub credentials: Credentials,
    pub maker: Maker,
}

impl Link {
    fn new(socket: OwnedFd, admission: &Config) -> Result<Self> {
        match admission.admit(&socket) {
            Ok((credentials, pidfd)) => {
                Ok(Self { socket, pidfd, credentials, maker: Maker::new() })
            }
            Err(error) => {
                let _ = send(&socket, Packet::refusal(Refusal::User).as_bytes(), &[]);
                Err(error.into())
            }
        }
    }

    /// Connects to each of `names` that is listened on, and has room in its backlog. An inner error
    /// is a listener that is not admitted.
    pub fn connect(
        names: impl IntoIterator<Item = String>,
        admission: &Config,
    ) -> Result<Vec<Result<Self>>> {
        let (mut links, mut next) = (Vec::new(), socket()?);
        for name in names {
            match net::connect(&next, &address(&name)?) {
                Ok(()) => links.push(Self::new(std::mem::replace(&mut next, socket()?), admission)),
                Err(Errno::CONNREFUSED | Errno::AGAIN) => {}
                Err(errno) => return Err(os("connect")(errno)),
            }
        }
        Ok(links)
    }

    /// Whether its process has exited, and only a forked child keeps the other end open.
    pub fn is_orphaned(&self) -> bool {
        // Admission has shut the socket of a process that was too long gone for a pidfd.
        let (file, flags) = match &self.pidfd {
            Some(pidfd) => (pidfd, PollFlags::IN),
            None => (&self.socket, PollFlags::RDHUP),
        };
        let mut files = [PollFd::new(file, flags)];
        poll(&mut files, Some(&Timespec::default())) == Ok(1)
            && (self.pidfd.is_some() || !files[0].revents().contains(PollFlags::HUP))
    }

    pub fn send(&self, bytes: &[u8], files: &[BorrowedFd]) -> Result<()> {
        send(&self.socket, bytes, files)
    }

    /// Wakes the other side. If its socket is full, it has been rung enough.
    #[inline(never)]
    pub fn ring(&self) {
        let _ = net::send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    /// Ends the link. What has come can still be read.
    pub fn hang_up(&self) {
        if self.maker.is_here() {
            let _ = net::shutdown(&self.socket, Shutdown::Both);
        }
    }

    /// The next packet, with up to `more` bytes after it. After an error it is still there.
    pub fn hear(&self, more: usize) -> Result<Heard> {
        let mut bytes = vec![0; size_of::<Packet>() + more];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        // A descriptor that this process has no room for would be lost if the packet were taken.
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC | RecvFlags::PEEK;
        let parts = &mut [IoSliceMut::new(&mut bytes)];
        let peeked = match net::recvmsg(&self.socket, parts, &mut control, flags) {
            Ok(peeked) if peeked.bytes != 0 => peeked,
            Err(Errno::AGAIN) => return Ok(Heard::Nothing),
            // The other side has closed with rings unread. What it had sent is still to come.
            Err(Errno::CONNRESET | Errno::INTR) => return Ok(Heard::Ring),
            _ => return Ok(Heard::End(None)),
        };
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(some) = message {
                files.extend(some.map(above_stderr));
            }
        }
        if files.len() > 2 {
            return Ok(Heard::End(Some(SetupError::Handshake("it passed too many descriptors"))));
        } else if peeked.flags.contains(ReturnFlags::CTRUNC) {
            files.push(Err(Errno::MFILE));
        }
        let files: rustix::io::Result<_> = files.into_iter().collect();
        let files = files.map_err(os("receive a descriptor"))?;
        while net::recv(&self.socket, &mut [0], RecvFlags::DONTWAIT) == Err(Errno::CONNRESET) {}
        Ok(match Packet::parse(&bytes[..peeked.bytes]) {
            _ if peeked.bytes == 1 => Heard::Ring,
            Ok((packet, rest)) => Heard::Packet(packet, files, rest.into()),
            Err(error) => Heard::End(Some(error)),
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.hang_up();
    }
}

/// Succeeds too if the other side has gone, which reading finds out.
fn send(socket: &OwnedFd, bytes: &[u8], files: &[BorrowedFd]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    match net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags) {
        Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Err(errno) => Err(os("pass memory to the other side")(errno)),
    }
}
