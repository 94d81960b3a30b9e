//! Opening the byte streams that lead to other processors: ttys, FIFOs and emulators' sockets.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::termios::{self, ControlModes, OptionalActions};

use super::fd;

pub(crate) fn connect(path: &Path) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        fd::raise(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?).map(|()| socket)
}

pub(crate) fn open_raw(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fd::raise(fs::open(path, flags, Mode::empty())?)?;
    // A tty would otherwise echo each ring, and hold it back for a newline or a modem line.
    if let Ok(mut settings) = termios::tcgetattr(&file) {
        settings.make_raw();
        settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        settings.control_modes -= ControlModes::CRTSCTS;
        termios::tcsetattr(&file, OptionalActions::Now, &settings)?;
    }
    Ok(file)
}
