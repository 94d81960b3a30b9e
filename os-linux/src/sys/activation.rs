//! The listening sockets that a service manager has passed to this process.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// A copy of the socket with this `FileDescriptorName`, or of the only one if the name is empty. The
/// original stays open, so that a later endpoint can listen on it again.
pub(crate) fn socket(name: &str) -> io::Result<OwnedFd> {
    let all: Vec<_> = sd_notify::listen_fds_with_names()?.collect();
    let mut named = all.iter().filter(|(_, other)| name.is_empty() || other == name);
    let (Some(&(fd, _)), None) = (named.next(), named.next()) else {
        let names: Vec<_> = all.iter().map(|(_, name)| name).collect();
        let why = match names.is_empty() {
            true => "none was passed to this process".into(),
            false => format!("the address must name exactly one of {names:?}"),
        };
        return Err(io::Error::new(io::ErrorKind::NotFound, why));
    };
    // SAFETY: the service manager says that it is open, and it is only duplicated.
    unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()
}
