//! The one epoll set on which an endpoint sleeps.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use crate::SetupError;
use crate::error::Doing;

/// What a descriptor in the set stands for. Each is only a hint to look, so a stale one is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Listener,
    /// A client that has not become a peer.
    Caller,
    /// The socket of the peer with this index.
    Socket(u32),
    /// The process of the peer with this index.
    Process(u32),
    /// The doorbell of any window.
    Window,
    /// The wire of any carrier.
    Carrier,
    /// The bell of the thread that keeps the carriers going.
    Keeper,
}

impl Token {
    fn pack(self) -> u64 {
        let (kind, index) = match self {
            Self::Listener => (0, 0),
            Self::Caller => (1, 0),
            Self::Socket(index) => (2, index),
            Self::Process(index) => (3, index),
            Self::Window => (4, 0),
            Self::Carrier => (5, 0),
            Self::Keeper => (6, 0),
        };
        kind << 32 | u64::from(index)
    }

    fn unpack(bits: u64) -> Self {
        match bits >> 32 {
            0 => Self::Listener,
            1 => Self::Caller,
            2 => Self::Socket(bits as u32),
            3 => Self::Process(bits as u32),
            4 => Self::Window,
            5 => Self::Carrier,
            _ => Self::Keeper,
        }
    }
}

pub(crate) struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> Result<Self, SetupError> {
        epoll::create(CreateFlags::CLOEXEC).map(Self).doing("create an epoll set")
    }

    pub fn add(&self, fd: impl AsFd, token: Token) -> Result<(), SetupError> {
        epoll::add(&self.0, fd, EventData::new_u64(token.pack()), EventFlags::IN)
            .doing("watch a descriptor")
    }

    /// Closing a descriptor is not enough: a forked child's copy would keep it in the set.
    pub fn remove(&self, fd: impl AsFd) {
        let _ = epoll::delete(&self.0, fd);
    }

    /// Waits for up to `timeout` nanoseconds. A signal ends the wait early, like any other wake-up.
    pub fn wait(&self, timeout: u64, mut each: impl FnMut(Token)) {
        // Older kernels take an `int` of milliseconds.
        let timeout = Duration::from_nanos(timeout).min(Duration::from_secs(86_400));
        let mut events = [MaybeUninit::uninit(); 256];
        if let Ok((ready, _)) = epoll::wait(&self.0, &mut events, timeout.try_into().ok().as_ref())
        {
            ready.iter().for_each(|event| each(Token::unpack({ event.data }.u64())));
        }
    }
}
