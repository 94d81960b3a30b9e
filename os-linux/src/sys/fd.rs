//! Keeps this library's descriptors away from the standard three.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::{Result, fcntl_dupfd_cloexec};

const FIRST: i32 = 3;

/// Every descriptor that is made, received or taken over goes through here. In a program that has
/// closed 0, 1 or 2, it may have that number, and the next `printf` would write to it.
pub(crate) fn raise(fd: OwnedFd) -> Result<OwnedFd> {
    if fd.as_raw_fd() >= FIRST { Ok(fd) } else { duplicate(&fd) }
}

pub(crate) fn duplicate(fd: impl AsFd) -> Result<OwnedFd> {
    fcntl_dupfd_cloexec(fd, FIRST)
}
