//! File descriptors that go with a message.

use std::os::fd::{BorrowedFd, OwnedFd};

use super::{Endpoint, Timed};
use crate::sys::cancel::NoCancel;
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::transport::local::Passing;
use crate::{Error, Message, PeerId, To};

/// How often a sender tries again. Nothing announces the end of the kernel's own shortages.
const RETRY: u64 = 100 * MILLISECOND;

impl Endpoint {
    /// [`send`](Self::send), with copies of up to [`MAX_FDS`](crate::MAX_FDS) descriptors. They take the
    /// place of the message's [`data`](To::data).
    ///
    /// The peer must be a process with [`accept_fds`](crate::Config::accept_fds) on shared memory, or this
    /// fails with [`Error::Unsupported`]. It waits while the peer holds 64 that it has not taken.
    ///
    /// ```
    /// use std::io::{Read, Write};
    /// use std::os::fd::AsFd;
    ///
    /// let mut endpoint = transom_linux::Config::new().accept_fds(true).open()?;
    /// let peer = endpoint.loopback()?;
    /// let (mut reader, writer) = std::io::pipe()?;
    /// endpoint.send_fds(peer, b"log here", &[writer.as_fd()])?;
    ///
    /// let message = endpoint.recv(&mut [0; 8])?;
    /// let log = endpoint.take_fds(&message)?.remove(0);
    /// std::fs::File::from(log).write_all(b"!")?;
    /// assert_eq!(reader.read(&mut [0; 8])?, 1);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn send_fds(
        &mut self,
        to: impl Into<To>,
        message: &[u8],
        fds: &[BorrowedFd],
    ) -> Result<(), Error> {
        self.timed(NEVER).send_fds(to, message, fds)
    }

    /// The first half of [`send_fds`](Self::send_fds), for any other kind of send. It passes the
    /// descriptors now or fails with [`Error::WouldBlock`], and returns the [`data`](To::data) for their message.
    pub fn pass_fds(&mut self, peer: PeerId, fds: &[BorrowedFd]) -> Result<u64, Error> {
        let _no_cancel = NoCancel::enter();
        self.driver.pass_fds(peer, fds)
    }

    /// The descriptors that came with a message, which are close-on-exec. A message without any has none.
    ///
    /// Take them once. It fails with [`Error::Aborted`] if they have been taken already, or this process
    /// had no room for them. Those that nobody takes stay open until their peer is
    /// [disconnected](Self::disconnect), which also works after it has gone, or until a new peer has its place.
    pub fn take_fds(&mut self, message: &Message) -> Result<Vec<OwnedFd>, Error> {
        let ticket = message.data.unwrap_or(0);
        self.driver.serve();
        self.driver.with_local(|local, cx| local.passing.take(cx.core, message.peer, ticket))
    }
}

impl Timed<'_> {
    /// See [`Endpoint::send_fds`].
    pub fn send_fds(
        &mut self,
        to: impl Into<To>,
        message: &[u8],
        fds: &[BorrowedFd],
    ) -> Result<(), Error> {
        let (to, _no_cancel) = (to.into(), NoCancel::enter());
        if to.has_data() {
            return Err(Error::bad_argument(
                "a message with descriptors has no room for remote data",
            ));
        }
        let ticket = loop {
            let until = self.deadline.min(clock::now() + RETRY);
            let passed = self.driver.watch(until, |driver| {
                Some(driver.pass_fds(to.peer(), fds)).filter(|it| *it != Err(Error::WouldBlock))
            });
            match passed {
                Some(ticket) => break ticket?,
                None if until == self.deadline => return Err(Error::TimedOut),
                None => {}
            }
        };
        let sent = self.send(to.data(ticket), message);
        sent.inspect_err(|_| Passing::withdraw(&mut self.driver.engine, to.peer(), ticket))
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use crate::{Config, Endpoint, Error};

    #[test]
    fn either_way_to_end_a_link_closes_its_descriptors() {
        for end in [Endpoint::disconnect, Endpoint::reset] {
            let mut endpoint = Config::new().accept_fds(true).open().unwrap();
            let peer = endpoint.loopback().unwrap();
            endpoint.send_fds(peer, &[], &[std::io::stderr().as_fd()]).unwrap();
            let message = endpoint.recv(&mut []).unwrap();
            end(&mut endpoint, peer);
            assert_eq!(endpoint.take_fds(&message).unwrap_err(), Error::Aborted(peer));
        }
    }
}
