//! A descriptor that carries rings: as bytes on a socket, tty, FIFO or RPMsg endpoint, or as a UIO
//! device's interrupts.
//!
//! The other end may come and go, as an emulator's socket or a firmware's RPMsg endpoint does.
//! While it is away, the window polls.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType};
use rustix::io::{self, Errno};

use super::uio::{Interrupt, Uio};
use crate::WindowError;
use crate::error::On;
use crate::sys::cancel::NoCancel;
use crate::sys::clock::MILLISECOND;
use crate::sys::device::{connect, open_raw};
use crate::sys::doorbell;
use crate::sys::fork::Maker;
use crate::sys::poller::{Poller, Token};
use crate::sys::tty;

/// How often a wire that is down is tried.
const RETRY: u64 = 10 * MILLISECOND;
/// The most reads for one wake-up, so that a flood of rings cannot hold up the endpoint.
const BURST: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Wait,
    Ring,
    Both,
}

struct Open {
    file: OwnedFd,
    is_socket: bool,
    interrupt: Option<Interrupt>,
    maker: Maker,
}

impl Drop for Open {
    fn drop(&mut self) {
        if self.maker.is_here() {
            tty::let_go(&self.file);
        }
    }
}

pub(super) struct Wire {
    path: PathBuf,
    pub role: Role,
    open: Option<Open>,
    retry_at: u64,
}

impl Wire {
    /// Fails only if the path is there and cannot serve, or if its folder is not there.
    pub fn new(path: &Path, role: Role, poller: &Poller) -> Result<Self, WindowError> {
        let mut wire = Self { path: path.into(), role, open: None, retry_at: 0 };
        let may_come = path.parent().is_some_and(|folder| folder.join(".").is_dir());
        match wire.open(poller) {
            Err(WindowError::File { error, .. }) if may_come && is_away(&error) => Ok(wire),
            result => result.map(|()| wire),
        }
    }

    fn open(&mut self, poller: &Poller) -> Result<(), WindowError> {
        let path = &self.path;
        let unsuitable = |why| Err(WindowError::Unsuitable(path.clone(), why));
        let kind = FileType::from_raw_mode(fs::stat(path).on("open", path)?.st_mode);
        let uio = Uio::at(path);
        let file = match kind {
            _ if uio.is_some() && self.role != Role::Wait => {
                return unsuitable("is a UIO device, which cannot ring: use wait and a mailbox");
            }
            FileType::Fifo if self.role == Role::Both => {
                return unsuitable("is a FIFO, which goes one way: use wait and ring");
            }
            FileType::Socket => connect(path).on("connect to", path)?,
            FileType::CharacterDevice | FileType::Fifo => open_raw(path).on("open", path)?,
            _ => return unsuitable("is no socket, FIFO or character device"),
        };
        let interrupt = uio.map(|uio| uio.interrupt()).transpose()?;
        if let Some(interrupt) = &interrupt {
            interrupt.enable(file.as_fd()).on("enable the interrupt of", path)?;
        }
        if self.role != Role::Ring && poller.add(&file, Token::Window).is_err() {
            return unsuitable("cannot be waited on");
        }
        self.open =
            Some(Open { file, is_socket: kind.is_socket(), interrupt, maker: Maker::new() });
        Ok(())
    }

    pub fn is_up(&self) -> bool {
        self.open.is_some()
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
    pub fn ring(&mut self) -> bool {
        let Some(Open { file, is_socket, .. }) = &self.open else { return false };
        let sent = doorbell::ring_device(file, *is_socket);
        // One that is waited on shows its fault to `drain`, which has the poller.
        if self.role == Role::Ring && !matches!(sent, Ok(_) | Err(Errno::AGAIN | Errno::INTR)) {
            let _no_cancel = NoCancel::enter();
            self.open = None;
        }
        sent.is_ok()
    }

    /// Takes the rings that have come, and notices if the other end has gone.
    pub fn drain(&mut self, poller: &Poller) {
        let Some(Open { file, interrupt, .. }) = &self.open else { return };
        // A UIO device gives its count of interrupts, and only to a read of just that size.
        let (mut rings, len) = ([0; 512], if interrupt.is_some() { 4 } else { 512 });
        for _ in 0..BURST {
            match io::read(file, &mut rings[..len]) {
                Err(Errno::AGAIN | Errno::INTR) => return,
                Ok(0) | Err(_) => return self.close(poller),
                Ok(_) => {}
            }
        }
    }

    /// Lets the next interrupt in. A level-triggered one must have been acknowledged by now.
    pub fn unmask(&mut self, poller: &Poller) {
        if let Some(Open { file, interrupt: Some(interrupt), .. }) = &self.open
            && interrupt.enable(file.as_fd()).is_err()
        {
            self.close(poller);
        }
    }

    pub fn close(&mut self, poller: &Poller) {
        if let Some(open) = self.open.take() {
            poller.remove(&open.file);
        }
    }
}

fn is_away(error: &std::io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::CONNREFUSED | Errno::AGAIN))
}
