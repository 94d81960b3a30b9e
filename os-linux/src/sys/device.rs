//! Opening the byte streams that lead to other processors: ttys, FIFOs and emulators' sockets.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io;
use rustix::net::{self, SocketAddrUnix, SocketType};

use super::{fd, socket, tty};

pub(crate) fn connect(path: &Path) -> io::Result<OwnedFd> {
    let socket = socket::create(SocketType::STREAM)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?).map(|()| socket)
}

/// Opens a device or a FIFO, and changes none of its settings.
pub(crate) fn open(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    fd::raise(fs::open(path, flags, Mode::empty())?)
}

/// A tty would otherwise echo each ring, and hold it back for a newline or a modem line.
pub(crate) fn open_raw(path: &Path) -> io::Result<OwnedFd> {
    let file = open(path)?;
    tty::set(&file, tty::Settings::default()).map(|()| file)
}
