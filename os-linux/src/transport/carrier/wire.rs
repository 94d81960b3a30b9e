//! A descriptor that carries packets, of whichever kind.

use std::os::fd::{AsFd, BorrowedFd};

use transom_core::bridge::{Config, Parsed};

use super::address::{Address, Place};
use super::host::Host;
use super::stream::Stream;
use super::udp::Remote;
use crate::SetupError;
use crate::sys::clock::MILLISECOND;

/// Half of what a tty holds unread.
const SERIAL_WINDOW: usize = 2048;
/// How often a stream that is full is tried.
const RETRY: u64 = 5 * MILLISECOND;

pub(crate) enum Wire {
    Udp(Host),
    Stream(Stream),
}

impl Wire {
    /// Returns the settings for its bridges too.
    pub fn open(address: &Address, listens: bool) -> Result<(Self, Config), SetupError> {
        let (window, wire) = match &address.place {
            Place::Udp(host) => {
                let udp = Host::open(address, host, listens)?;
                (udp.window(), Self::Udp(udp))
            }
            Place::Serial { path, settings } => {
                (SERIAL_WINDOW, Self::Stream(Stream::open(address, path, *settings)?))
            }
        };
        Ok((wire, Config { window: window as u32, calls: !listens, ..address.config }))
    }

    /// Takes a bounded number of packets, and returns whether anything came.
    pub fn receive(&mut self, config: &Config, mut each: impl FnMut(&Parsed, Remote)) -> bool {
        let mut check = |datagram: &[u8], from| {
            Parsed::new(datagram, config.checksum).inspect(|packet| each(packet, from)).is_some()
        };
        match self {
            Self::Udp(udp) => udp.receive(check),
            Self::Stream(stream) => {
                stream.receive(|datagram| _ = check(datagram, Remote::default()))
            }
        }
    }

    /// Sends a bounded number of the packets that `next` writes. Returns whether there may be more.
    pub fn send(&mut self, to: Remote, next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        match self {
            Self::Udp(udp) => udp.send(to, next),
            Self::Stream(stream) => stream.send(next),
        }
    }

    /// Whether the other end has been found gone, since the last call. A stream stays so.
    pub fn take_gone(&mut self) -> bool {
        match self {
            Self::Udp(udp) => udp.take_refused(),
            Self::Stream(stream) => stream.ended,
        }
    }

    pub fn local_addr(&self) -> Option<std::net::SocketAddr> {
        if let Self::Udp(udp) = self { udp.local_addr() } else { None }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Stream(stream) if stream.ended)
    }

    /// When to run next, for bridges that want to at `due`.
    pub fn deadline(&self, due: u64, now: u64) -> u64 {
        if matches!(self, Self::Stream(stream) if stream.is_blocked()) { now + RETRY } else { due }
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Udp(udp) => udp.as_fd(),
            Self::Stream(stream) => stream.file.as_fd(),
        }
    }
}
