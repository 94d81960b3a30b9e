//! Unix stream sockets, each with the largest buffer that it can get.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Result, bail};
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send, sockopt};

use crate::pipe::{Pipe, Port};
use crate::team::new_name;

/// How a receiver waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    Never,
    InCall,
    InEpoll,
}

/// A set of descriptors, as a user's event loop has one.
pub struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, source: impl AsFd, index: usize) -> Result<()> {
        let data = epoll::EventData::new_u64(index as u64);
        Ok(epoll::add(&self.0, source, data, epoll::EventFlags::IN)?)
    }

    /// The index of one that is readable.
    pub fn wait(&self, timeout: Option<&Timespec>) -> Result<usize> {
        loop {
            match epoll::wait(&self.0, &mut [MaybeUninit::uninit()], timeout) {
                Ok(([event], _)) => return Ok({ event.data }.u64() as usize),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

pub struct Socket {
    name: String,
    listener: UnixListener,
    pub links: Vec<UnixStream>,
    epoll: Epoll,
    sleep: Sleep,
}

impl Socket {
    pub fn open(sleep: Sleep) -> Result<Self> {
        let name = new_name();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        Ok(Self { name, listener, links: Vec::new(), epoll: Epoll::new()?, sleep })
    }

    fn uses_epoll(&self) -> bool {
        self.sleep == Sleep::InEpoll || self.links.len() > 1
    }
}

/// How much a call on a socket has moved.
pub fn moved(result: rustix::io::Result<usize>) -> Result<usize> {
    match result {
        Ok(0) => bail!("the other process has closed its socket"),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        result => Ok(result?),
    }
}

impl Pipe for Socket {
    fn send(&mut self, link: usize, mut message: &[u8]) -> Result<()> {
        let flags =
            if self.sleep == Sleep::Never { SendFlags::DONTWAIT } else { SendFlags::empty() };
        while !message.is_empty() {
            message = &message[moved(send(&self.links[link], message, flags))?..];
        }
        Ok(())
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let (flags, timeout) = match self.sleep {
            Sleep::Never => (RecvFlags::DONTWAIT, Some(Timespec::default())),
            _ => (RecvFlags::empty(), None),
        };
        let link = if self.uses_epoll() { self.epoll.wait(timeout.as_ref())? } else { 0 };
        let mut done = 0;
        while done < buffer.len() {
            done += moved(recv(&self.links[link], &mut buffer[done..], flags).map(|it| it.0))?;
        }
        Ok(())
    }
}

impl Port for Socket {
    fn address(&self) -> Vec<u8> {
        self.name.clone().into()
    }

    fn link(&mut self, address: &[u8], calls: bool) -> Result<()> {
        let socket = match calls {
            true => UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?)?,
            false => self.listener.accept()?.0,
        };
        sockopt::set_socket_send_buffer_size(&socket, 1 << 20)?;
        self.links.push(socket);
        // A set that nobody waits on would still slow each wake-up.
        if self.uses_epoll() {
            self.epoll = Epoll::new()?;
            self.links.iter().zip(0..).try_for_each(|(link, index)| self.epoll.add(link, index))?;
        }
        Ok(())
    }
}
