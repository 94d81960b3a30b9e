//! A descriptor that carries rings: as bytes on a socket, tty or FIFO, as messages on an RPMsg
//! channel, or as a UIO device's interrupts.
//!
//! The other end may come and go, as an emulator's socket or a firmware's RPMsg endpoint does.
//! While it is away, the window polls.

use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType};
use rustix::io::{self, Errno};
use transom_core::bridge::rpmsg::RING;

use super::uio::{Interrupt, Uio};
use crate::WindowError;
use crate::error::On;
use crate::sys::cancel::NoCancel;
use crate::sys::clock::MILLISECOND;
use crate::sys::device::{connect, open_raw};
use crate::sys::doorbell;
use crate::sys::fork::Maker;
use crate::sys::poller::{Poller, Token};
use crate::sys::rpmsg::{Channel, Pump, Purpose};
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

struct File {
    file: OwnedFd,
    is_socket: bool,
    interrupt: Option<Interrupt>,
    maker: Maker,
}

impl Drop for File {
    fn drop(&mut self) {
        if self.maker.is_here() {
            tty::let_go(&self.file);
        }
    }
}

enum Open {
    File(File),
    Rpmsg(Pump),
}

pub(super) struct Wire {
    path: PathBuf,
    /// What the path stands for, if that is an RPMsg channel.
    channel: Option<Channel>,
    pub role: Role,
    open: Option<Open>,
    retry_at: u64,
}

impl Wire {
    /// Fails only if the path is there and cannot serve, or if its folder is not there.
    pub fn new(path: &Path, role: Role, poller: &Poller) -> Result<Self, WindowError> {
        let channel = channel_at(path).map_err(|why| WindowError::Unsuitable(path.into(), why))?;
        let may_come =
            channel.is_some() || path.parent().is_some_and(|folder| folder.join(".").is_dir());
        let mut wire = Self { path: path.into(), channel, role, open: None, retry_at: 0 };
        match wire.open(poller) {
            Err(WindowError::File { error, .. }) if may_come && is_away(&error) => Ok(wire),
            result => result.map(|()| wire),
        }
    }

    fn open(&mut self, poller: &Poller) -> Result<(), WindowError> {
        let path = &self.path;
        let unsuitable = |why| Err(WindowError::Unsuitable(path.clone(), why));
        if let Some(channel) = &mut self.channel {
            let pump = Pump::open(channel, Purpose::Rings).on("open", path)?;
            // Even one that only rings is watched, to learn when the channel goes.
            if poller.add(&pump, Token::Window).is_err() {
                return unsuitable("cannot be waited on");
            }
            // Firmware can ring only an address that it has heard from.
            pump.signal(&RING);
            self.open = Some(Open::Rpmsg(pump));
            return Ok(());
        }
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
            if !Interrupt::exists(file.as_fd()) {
                return unsuitable(
                    "has no interrupt: give its node one, or leave wait out and poll",
                );
            }
            interrupt.enable(file.as_fd()).on("enable the interrupt of", path)?;
        }
        if self.role != Role::Ring && poller.add(&file, Token::Window).is_err() {
            return unsuitable("cannot be waited on");
        }
        let (is_socket, maker) = (kind.is_socket(), Maker::new());
        self.open = Some(Open::File(File { file, is_socket, interrupt, maker }));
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
        let sent = match &self.open {
            Some(Open::File(File { file, is_socket, .. })) => {
                doorbell::ring_device(file, *is_socket)
            }
            Some(Open::Rpmsg(pump)) => {
                pump.signal(&RING);
                return true;
            }
            None => return false,
        };
        // One that is waited on shows its fault to `drain`, which has the poller.
        if self.role == Role::Ring && !matches!(sent, Ok(_) | Err(Errno::AGAIN | Errno::INTR)) {
            let _no_cancel = NoCancel::enter();
            self.open = None;
        }
        sent.is_ok()
    }

    /// Takes the rings that have come, and notices if the other end has gone.
    pub fn drain(&mut self, poller: &Poller) {
        if let Some(Open::Rpmsg(pump)) = &mut self.open {
            pump.receive(|_| {});
            pump.arm();
            if pump.has_ended() {
                self.close(poller);
            }
        }
        let Some(Open::File(File { file, interrupt, .. })) = &self.open else { return };
        if self.role == Role::Ring {
            return;
        }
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
        if let Some(Open::File(File { file, interrupt: Some(interrupt), .. })) = &self.open
            && interrupt.enable(file.as_fd()).is_err()
        {
            self.close(poller);
        }
    }

    pub fn close(&mut self, poller: &Poller) {
        match self.open.take() {
            Some(Open::File(open)) => poller.remove(&open.file),
            Some(Open::Rpmsg(pump)) => poller.remove(&pump),
            None => {}
        }
    }
}

fn channel_at(path: &Path) -> Result<Option<Channel>, &'static str> {
    match path.to_str().and_then(|text| text.strip_prefix("rpmsg:")) {
        Some(name) => Channel::parse(name).map(Some),
        None => Ok(Channel::is_node(path).then(|| Channel::At(path.into()))),
    }
}

fn is_away(error: &std::io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, NotFound, WouldBlock};
    matches!(error.kind(), NotFound | ConnectionRefused | WouldBlock)
}
