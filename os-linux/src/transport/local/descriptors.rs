//! The descriptors that go with a link's messages.
//!
//! They travel on the socket, ahead of their message, under a *ticket* that the message has as its
//! remote data. The receiver holds them until its user takes them, and then tells the sender how many
//! it has let go of in all. So a sender can stay within the limit, and nothing has to be dropped.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;

use super::greeting::{self, Notice};
use crate::sys::fd;
use crate::{Error, PeerId};

/// The most descriptors that go with one message.
pub const MAX_FDS: usize = 16;
/// The most that one peer has passed and the user has not taken.
const MAX_WAITING: usize = 64;
/// A ticket's top byte. Its low byte is how many descriptors it has.
const MARK: u64 = 0xFD;

#[derive(Default)]
pub(super) struct Descriptors {
    /// Each with its ticket. One is `None` if this process had no room for it.
    waiting: Vec<(u64, Option<OwnedFd>)>,
    /// How many of the peer's have been taken or dropped here.
    taken: u64,
    /// How many this side has passed, and how many of those the peer has let go of.
    passed: u64,
    returned: u64,
}

/// How many descriptors this remote data stands for.
pub(super) fn count_in(data: u64) -> usize {
    if data >> 56 == MARK { usize::from(data as u8) } else { 0 }
}

impl Descriptors {
    /// Passes descriptors, and returns their ticket. Without a socket, the peer is this side.
    pub fn pass(&mut self, socket: Option<&OwnedFd>, fds: &[BorrowedFd]) -> Result<u64, Error> {
        if (self.passed - self.returned) as usize + fds.len() > MAX_WAITING {
            return Err(Error::WouldBlock);
        }
        let ticket = MARK << 56 | (self.passed << 16) >> 8 | fds.len() as u64;
        for (gone, &fd) in fds.iter().enumerate() {
            let sent = match socket {
                Some(socket) => greeting::notify(socket, Notice::DESCRIPTOR, ticket, Some(fd)),
                None => fd::duplicate(fd).map(|copy| self.waiting.push((ticket, Some(copy)))),
            };
            if let Err(errno) = sent {
                // A sender tries again and again, and must not fill the socket with this.
                if gone != 0 {
                    self.withdraw(socket, ticket);
                }
                return Err(if errno == Errno::BADF {
                    Error::bad_argument("a descriptor is not open")
                } else {
                    Error::WouldBlock
                });
            }
            self.passed += 1;
        }
        Ok(ticket)
    }

    /// Has the peer close those of a ticket's descriptors that it still holds.
    pub fn withdraw(&mut self, socket: Option<&OwnedFd>, ticket: u64) {
        match socket {
            Some(socket) => _ = greeting::notify(socket, Notice::WITHDRAWN, ticket, None),
            None => drop(self.remove(None, ticket)),
        }
    }

    /// Acts on a notice about descriptors. Those that this side has no wish or no room for are closed.
    pub fn on_notice(
        &mut self,
        socket: &OwnedFd,
        notice: Notice,
        fd: Option<OwnedFd>,
        accepts: bool,
    ) {
        match notice.kind {
            Notice::DESCRIPTOR if accepts && self.waiting.len() < MAX_WAITING => {
                self.waiting.push((notice.name, fd));
            }
            Notice::WITHDRAWN => drop(self.remove(Some(socket), notice.name)),
            Notice::TAKEN => self.returned = notice.name.clamp(self.returned, self.passed),
            _ => {}
        }
    }

    pub fn has_all(&self, ticket: u64) -> bool {
        self.waiting.iter().filter(|(other, _)| *other == ticket).count() >= count_in(ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Hands a ticket's descriptors over, unless any is missing.
    pub fn take(
        &mut self,
        socket: Option<&OwnedFd>,
        (peer, ticket): (PeerId, u64),
    ) -> Result<Vec<OwnedFd>, Error> {
        let all: Option<Vec<_>> = self.remove(socket, ticket).into_iter().collect();
        all.filter(|all| all.len() == count_in(ticket)).ok_or(Error::Aborted(peer))
    }

    fn remove(&mut self, socket: Option<&OwnedFd>, ticket: u64) -> Vec<Option<OwnedFd>> {
        let all = self.waiting.extract_if(.., |(other, _)| *other == ticket);
        let all: Vec<_> = all.map(|(_, fd)| fd).collect();
        self.taken += all.len() as u64;
        match socket {
            Some(_) if all.is_empty() => {}
            Some(socket) => _ = greeting::notify(socket, Notice::TAKEN, self.taken, None),
            None => self.returned = self.taken.min(self.passed),
        }
        all
    }
}
