//! A descriptor that carries packets, of whichever kind.

use std::os::fd::{AsFd, BorrowedFd};

use transom_core::bridge::rpmsg::STANDING_BY;
use transom_core::bridge::{Config, Parsed};

use super::address::{Address, Place};
#[cfg(feature = "udp")]
use super::host::Host;
#[cfg(not(feature = "udp"))]
pub(crate) use super::no_udp::Remote;
#[cfg(feature = "serial")]
use super::serial;
use super::stream::Stream;
#[cfg(feature = "udp")]
pub(crate) use super::udp::Remote;
use crate::SetupError;
use crate::sys::clock::MILLISECOND;
use crate::sys::rpmsg::Pump;

/// How often a wire that is full is tried.
const RETRY: u64 = 5 * MILLISECOND;

pub(crate) enum Wire {
    #[cfg(feature = "udp")]
    Udp(Host),
    Stream(Stream),
    Rpmsg(Pump),
}

impl Wire {
    /// Returns the settings for its bridges too.
    pub fn open(address: &Address, listens: bool) -> Result<(Self, Config), SetupError> {
        let config = Config { calls: !listens, ..address.config };
        match (&address.place, config) {
            #[cfg(feature = "udp")]
            (Place::Udp(host), config) => {
                let udp = Host::open(address, host, listens)?;
                let window = udp.window() as u32;
                Ok((Self::Udp(udp), Config { window, ..config }))
            }
            #[cfg(feature = "serial")]
            (Place::Serial { path, settings }, config) => {
                let stream = serial::open((&address.text, config.mtu), path, *settings)?;
                Ok((Self::Stream(stream), Config { window: serial::WINDOW as u32, ..config }))
            }
            (Place::Rpmsg(place), config) => {
                Ok((Self::Rpmsg(place.open(&address.text, listens)?), config))
            }
        }
    }

    /// Takes a bounded number of packets, and returns whether anything came.
    pub fn receive(&mut self, config: &Config, mut each: impl FnMut(&Parsed, Remote)) -> bool {
        let mut check = |datagram: &[u8], from| {
            Parsed::new(datagram, config.checksum).inspect(|packet| each(packet, from)).is_some()
        };
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(udp) => udp.receive(check),
            Self::Stream(stream) => {
                stream.receive(|datagram| _ = check(datagram, Remote::default()))
            }
            Self::Rpmsg(pump) => pump.receive(|message| {
                Parsed::reliable(message).inspect(|packet| each(packet, Remote::default()));
            }),
        }
    }

    /// Sends a bounded number of the packets that `next` writes. Returns whether there may be more.
    #[cfg_attr(not(feature = "udp"), expect(unused_variables))]
    pub fn send(&mut self, to: Remote, next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(udp) => udp.send(to, next),
            Self::Stream(stream) => stream.send(next),
            Self::Rpmsg(pump) => pump.send(next),
        }
    }

    /// Asks the firmware to call.
    pub fn stand_by(&self) {
        if let Self::Rpmsg(pump) = self {
            pump.send_one(&STANDING_BY);
        }
    }

    /// Whether the other end has been found gone, since the last call. All but UDP stay so.
    pub fn take_gone(&mut self) -> bool {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(udp) => udp.take_refused(),
            _ => self.is_broken(),
        }
    }

    pub fn local_addr(&self) -> Option<std::net::SocketAddr> {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(udp) => udp.local_addr(),
            Self::Stream(_) | Self::Rpmsg(_) => None,
        }
    }

    pub fn is_broken(&self) -> bool {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(_) => false,
            Self::Stream(stream) => stream.ended,
            Self::Rpmsg(pump) => pump.has_ended(),
        }
    }

    /// Whether it takes no packet for now.
    pub fn is_blocked(&self) -> bool {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(_) => false,
            Self::Stream(stream) => stream.is_blocked(),
            Self::Rpmsg(pump) => pump.is_full(),
        }
    }

    /// Precedes each sleep. Returns when to run next, for bridges that want to at `due`.
    pub fn deadline(&self, due: u64, now: u64) -> u64 {
        if let Self::Rpmsg(pump) = self {
            pump.arm();
        }
        if self.is_blocked() { now + RETRY } else { due }
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            #[cfg(feature = "udp")]
            Self::Udp(udp) => udp.as_fd(),
            Self::Stream(stream) => stream.file.as_fd(),
            Self::Rpmsg(pump) => pump.as_fd(),
        }
    }
}
