//! The descriptors on which a program sleeps.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::event::{EventfdFlags, epoll, eventfd};

use crate::abi::*;
use crate::error::{Code, Result};

/// Moves a descriptor off the standard three, which a program that has closed them may still write to.
fn raise(fd: OwnedFd) -> Result<OwnedFd> {
    let is_standard = std::os::fd::AsRawFd::as_raw_fd(&fd) < 3;
    Ok(if is_standard { rustix::io::fcntl_dupfd_cloexec(&fd, 3)? } else { fd })
}

pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Self> {
        Ok(Self(raise(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)?))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The wait object of a queue or a counter.
pub struct Waiter {
    /// An epoll set of its endpoints and the bell. Without one, a blocking call yields instead.
    pub set: Option<(OwnedFd, Arc<Bell>)>,
    signalled: AtomicBool,
}

impl Waiter {
    pub fn new(kind: fi_wait_obj) -> Result<Arc<Self>> {
        let set = match kind {
            FI_WAIT_NONE | FI_WAIT_YIELD => None,
            FI_WAIT_UNSPEC | FI_WAIT_FD => {
                Some((raise(epoll::create(epoll::CreateFlags::CLOEXEC)?)?, Arc::new(Bell::new()?)))
            }
            _ => return Err(Code(FI_ENOSYS)),
        };
        let waiter = Self { set, signalled: false.into() };
        waiter.set.iter().try_for_each(|(_, bell)| waiter.watch(bell))?;
        Ok(Arc::new(waiter))
    }

    pub fn fd(&self) -> Option<c_int> {
        self.set.as_ref().map(|(set, _)| set.as_raw_fd())
    }

    pub fn watch(&self, fd: impl AsFd) -> Result {
        let Some((set, _)) = &self.set else { return Ok(()) };
        Ok(epoll::add(set, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }

    /// Closing the descriptor is not enough: a forked child's copy would keep it in the set.
    pub fn forget(&self, fd: impl AsFd) {
        self.set.as_ref().inspect(|(set, _)| _ = epoll::delete(set, fd));
    }

    /// Ends one blocking call, now or when it comes.
    pub fn signal(&self) {
        self.signalled.store(true, SeqCst);
        self.set.as_ref().inspect(|(_, bell)| bell.ring());
    }

    pub fn take_signal(&self) -> bool {
        self.signalled.load(SeqCst) && self.signalled.swap(false, SeqCst)
    }
}
