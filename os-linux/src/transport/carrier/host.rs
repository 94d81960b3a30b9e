//! The UDP sockets for a host's name, which may stand for several addresses.
//!
//! A listener binds them all. A caller says hello to them all, and keeps the first that answers.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::address::Address;
use super::udp::{Remote, Udp};
use crate::SetupError;
use crate::error::Doing;
use crate::sys::fd;

/// How many of a name's addresses are used. Each takes a descriptor.
const MAX_ADDRESSES: usize = 16;

pub(crate) struct Host {
    /// At least one.
    sockets: Vec<Udp>,
    /// Stands for the sockets as one descriptor, if there were several.
    set: Option<OwnedFd>,
    listens: bool,
}

impl Host {
    pub fn open(address: &Address, host: &str, listens: bool) -> Result<Self, SetupError> {
        let bad = |why| SetupError::BadAddress { address: address.text.clone(), why };
        let mut places = Vec::new();
        for place in host.to_socket_addrs().map_err(|error| bad(error.to_string()))? {
            if !places.contains(&place) {
                places.push(place);
            }
        }
        let (mut sockets, mut failure) = (Vec::<Udp>::new(), None);
        for mut place in places.into_iter().take(MAX_ADDRESSES) {
            let any_port = place.port() == 0;
            if any_port && !listens {
                return Err(bad("only a listener can leave the port to the system".into()));
            }
            sockets.first().and_then(Udp::local_addr).filter(|_| any_port).inspect(|first| {
                place.set_port(first.port());
            });
            match Udp::open(address, place, listens) {
                Ok(udp) => sockets.push(udp),
                Err(taken @ SetupError::NameTaken(_)) if !any_port => return Err(taken),
                // This host may lack the family, the address or a route.
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let set = match sockets.len() {
            0 => return Err(failure.unwrap_or_else(|| bad("the host has no address".into()))),
            1 => None,
            _ => Some(watch(&sockets)?),
        };
        Ok(Self { sockets, set, listens })
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.sockets[0].local_addr()
    }

    pub fn window(&self) -> usize {
        self.sockets[0].window()
    }

    /// Takes a batch from each socket, and returns whether anything came. `each` says whether a
    /// datagram was a packet.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8], Remote) -> bool) -> bool {
        let mut came = false;
        for index in 0..self.sockets.len() {
            let (socket, mut answered) = (if self.listens { index as u8 } else { 0 }, false);
            came |= self.sockets[index]
                .receive(|datagram, from| answered |= each(datagram, Remote { socket, ..from }));
            if answered && !self.listens {
                self.keep_only(index);
                break;
            }
        }
        came
    }

    fn keep_only(&mut self, index: usize) {
        self.sockets.swap(0, index);
        for udp in self.sockets.drain(1..) {
            // Closing is not enough: a forked child may hold a copy.
            self.set.iter().for_each(|set| _ = epoll::delete(set, &udp.socket));
        }
    }

    /// Sends one batch of what `next` writes. Returns whether there may be more.
    pub fn send(&mut self, to: Remote, mut next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        let (sockets, socket) = (&mut self.sockets[..], usize::from(to.socket));
        let ([first, others @ ..], false) = (&mut *sockets, self.listens) else {
            return sockets[socket].send(to, next);
        };
        first.send(to, |out| {
            let len = next(out)?;
            others.iter_mut().for_each(|udp| udp.send_one(to, &out[..len]));
            Some(len)
        })
    }

    /// Whether nothing listens at any address that is called, as found since the last `true`.
    pub fn take_refused(&mut self) -> bool {
        let refused = self.sockets.iter().all(|udp| udp.refused);
        self.sockets.iter_mut().for_each(|udp| udp.refused &= !refused);
        refused
    }
}

fn watch(sockets: &[Udp]) -> Result<OwnedFd, SetupError> {
    let set =
        epoll::create(CreateFlags::CLOEXEC).and_then(fd::raise).doing("create an epoll set")?;
    for udp in sockets {
        epoll::add(&set, &udp.socket, EventData::new_u64(0), EventFlags::IN)
            .doing("watch a descriptor")?;
    }
    Ok(set)
}

impl AsFd for Host {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_ref().unwrap_or(&self.sockets[0].socket).as_fd()
    }
}
