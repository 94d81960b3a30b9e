//! Signalling: how this side wakes a peer that sleeps. Ringing never blocks.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Wake;

use rustix::{io, net};

use super::futex::Word;
use super::socket::QUIETLY;

/// Rings a process, with a zero on the link's socket. If that is full, the peer has rings enough.
pub(crate) fn ring_process(socket: &OwnedFd) {
    let _ = net::send(socket, &[0], QUIETLY);
}

/// A ring for a process that needs no access to its link: on a futex, or else on the link's socket.
pub(crate) struct Ring(pub Option<Word>, pub Arc<OwnedFd>);

impl Wake for Ring {
    fn wake(self: Arc<Self>) {
        if !self.0.as_ref().is_some_and(Word::wake) {
            ring_process(&self.1);
        }
    }
}

/// Rings the other side of a window, with a byte on a socket, tty or FIFO.
pub(crate) fn ring_device(file: &OwnedFd, is_socket: bool) -> io::Result<usize> {
    if is_socket { net::send(file, &[1], QUIETLY) } else { io::write(file, &[1]) }
}
