//! Ends an endpoint's wait from another thread, or from a signal handler.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::event::{EventfdFlags, eventfd};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::fd;
use crate::sys::poller::Poller;

/// See [`Endpoint::waker`](crate::Endpoint::waker).
#[derive(Debug)]
pub struct Waker {
    raised: AtomicBool,
    bell: OwnedFd,
}

impl Waker {
    pub(crate) fn new(poller: &Poller) -> Result<Self, SetupError> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        let bell = eventfd(0, flags).and_then(fd::raise).doing("create an eventfd")?;
        poller.add_bell(&bell)?;
        Ok(Self { raised: false.into(), bell })
    }

    /// Ends the wait that is going on, or else the next one. It is async-signal-safe.
    pub fn wake(&self) {
        self.raised.store(true, Release);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Whether there has been a wake since this was last asked.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.raised.load(Relaxed) && self.raised.swap(false, Acquire)
    }
}
