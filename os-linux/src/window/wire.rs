//! A doorbell made of bytes on a socket, tty, FIFO or RPMsg endpoint.
//!
//! The other end may come and go, as an emulator's socket does. While it is away, the window polls.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::termios::{self, ControlModes, OptionalActions};

use super::WindowError;
use super::error::On;
use crate::clock::MILLISECOND;
use crate::poller::{Poller, Token};

/// How often a wire that is down is tried.
const RETRY: u64 = 10 * MILLISECOND;
/// The most reads for one wake-up, so that a flood of rings cannot hold up the endpoint.
const BURST: usize = 16;

pub(super) struct Wire {
    path: PathBuf,
    /// Whether this side waits on it.
    watched: bool,
    file: Option<OwnedFd>,
    is_socket: bool,
    retry_at: u64,
}

impl Wire {
    /// Fails only if the path is there and cannot serve.
    pub fn new(path: &Path, watched: bool, poller: &Poller) -> Result<Self, WindowError> {
        let mut wire =
            Self { path: path.into(), watched, file: None, is_socket: false, retry_at: 0 };
        match wire.open(poller) {
            Err(WindowError::File { error, .. }) if is_away(&error) => Ok(wire),
            result => result.map(|()| wire),
        }
    }

    fn open(&mut self, poller: &Poller) -> Result<(), WindowError> {
        let path = &self.path;
        let kind = FileType::from_raw_mode(fs::stat(path).on("look at", path)?.st_mode);
        let file = match kind {
            FileType::Socket => connect(path).on("connect to", path)?,
            FileType::CharacterDevice | FileType::Fifo => open_raw(path).on("open", path)?,
            _ => return Err(WindowError::Unsuitable(path.clone(), "is no socket, FIFO or device")),
        };
        if self.watched && poller.add(&file, Token::Window).is_err() {
            return Err(WindowError::Unsuitable(path.clone(), "cannot be waited on"));
        }
        (self.file, self.is_socket) = (Some(file), kind.is_socket());
        Ok(())
    }

    pub fn is_up(&self) -> bool {
        self.file.is_some()
    }

    /// Tries a wire that is down, if that is due. Returns whether it has come up.
    pub fn mend(&mut self, poller: &Poller, now: u64) -> bool {
        if self.is_up() || now < self.retry_at {
            return false;
        }
        self.retry_at = now + RETRY;
        self.open(poller).is_ok()
    }

    /// Never blocks. Returns whether the byte went.
    pub fn ring(&self) -> bool {
        let Some(file) = &self.file else { return false };
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        if self.is_socket { net::send(file, &[1], flags) } else { io::write(file, &[1]) }.is_ok()
    }

    /// Takes the rings that have come, and notices if the other end has gone.
    pub fn drain(&mut self, poller: &Poller) {
        let Some(file) = &self.file else { return };
        let mut rings = [0; 512];
        for _ in 0..BURST {
            match io::read(file, &mut rings) {
                Err(Errno::AGAIN | Errno::INTR) => return,
                Ok(0) | Err(_) => return self.close(poller),
                Ok(_) => {}
            }
        }
    }

    pub fn close(&mut self, poller: &Poller) {
        if let Some(file) = self.file.take() {
            poller.remove(file);
        }
    }
}

fn is_away(error: &std::io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN))
}

fn connect(path: &Path) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?).map(|()| socket)
}

fn open_raw(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::open(path, flags, Mode::empty())?;
    // A tty would otherwise echo each ring, and hold it back until a newline.
    if let Ok(mut settings) = termios::tcgetattr(&file) {
        settings.make_raw();
        settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        termios::tcsetattr(&file, OptionalActions::Now, &settings)?;
    }
    Ok(file)
}
