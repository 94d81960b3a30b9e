//! File descriptors that go with a message.

use std::os::fd::{BorrowedFd, IntoRawFd};

use transom_c_core::arguments::{In, Out, array};
use transom_c_core::calls::done;
use transom_c_core::records::{DATA, Endpoint, Message, PeerId, to_peer};
use transom_c_core::{Failure, Status, status};
use transom_linux as linux;

use crate::setup::with;

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_pass_fds(
    endpoint: *mut Endpoint,
    peer: PeerId,
    fds: *const i32,
    count: usize,
    data: Out<u64>,
) -> Status {
    with(endpoint, |endpoint| {
        // SAFETY: the C caller vouches for `count` numbers.
        let (data, fds) = (data.required()?, unsafe { &*array(fds, count)? });
        // SAFETY: this takes any number, and touches no memory.
        if fds.iter().any(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0) {
            return Err(Failure::argument("a descriptor is not open"));
        }
        // SAFETY: each is open, and the caller's for the call.
        let fds: Vec<_> = fds.iter().map(|&fd| unsafe { BorrowedFd::borrow_raw(fd) }).collect();
        done(endpoint.pass_fds(to_peer(peer), &fds).map(|ticket| data.put(ticket)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_take_fds(
    endpoint: *mut Endpoint,
    message: In<Message>,
    fds: *mut i32,
    count: Out<usize>,
) -> Status {
    with(endpoint, |endpoint| {
        let (count, first) = (count.required()?, array(fds, linux::MAX_FDS)?.cast::<i32>());
        let it = message.get().ok_or(Failure::argument("`message` is null"))?;
        let data = (it.flags & DATA != 0).then_some(it.data);
        let message = linux::Message::from_parts((to_peer(it.peer), it.len, it.tag, data, None));
        let taken = endpoint.take_fds(&message)?;
        count.put(taken.len());
        for (index, fd) in (0..linux::MAX_FDS).zip(taken) {
            // SAFETY: the C caller vouches for so many places.
            unsafe { first.add(index).write(fd.into_raw_fd()) };
        }
        Ok(status::OK)
    })
}
