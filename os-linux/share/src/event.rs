//! What a share has to tell.

use std::fmt;
use std::path::PathBuf;

use transom_linux::{End, SetupError};
use transom_patterns::channel::Error;

/// Something that whoever runs a [`Share`](crate::Share) may want to log. None needs an answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The firmware has answered, and its channels follow.
    Joined,
    /// The link to the firmware has ended, and with it each conversation and each name.
    Left(End),
    /// The link cannot be set up for now. It is tried again, and the same cause is not told twice.
    Unreachable(SetupError),
    /// The link is up, but the firmware has not answered as one with channels does.
    Unanswered,
    /// A channel's socket takes clients.
    Offered(PathBuf),
    /// The firmware has withdrawn a channel, and its socket is gone.
    Withdrawn(PathBuf),
    /// The firmware has offered a channel under this name, which is not a plain file name.
    BadName(Vec<u8>),
    /// A channel's socket could not be bound. It is tried again every second.
    Unbound(PathBuf, SetupError),
    /// A client was turned away at a socket.
    Rejected(PathBuf, SetupError),
    /// The share has ended a conversation at a socket. Both sides see a failure.
    Ended(PathBuf, Cause),
}

/// Why a share has ended a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The client sent a message with a tag or with remote data, which a channel does not carry.
    Tagged,
    /// The client sent a message over this limit, or for which there is no memory.
    ClientTooLong(usize),
    /// The firmware did.
    FirmwareTooLong(usize),
    /// The firmware sent more than its credit.
    Overrun,
}

// Paths and names are printed escaped.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joined => f.write_str("the firmware has joined"),
            Self::Left(end) => write!(f, "the firmware has left: {end}"),
            Self::Unreachable(why) => write!(f, "waiting for the firmware: {why}"),
            Self::Unanswered => f.write_str("the link is up, but the firmware offers no channels"),
            Self::Offered(path) => write!(f, "{path:?} is offered"),
            Self::Withdrawn(path) => write!(f, "{path:?} is withdrawn"),
            Self::BadName(name) => {
                write!(f, "ignored the channel \"{}\": {}", name.escape_ascii(), Error::BadName)
            }
            Self::Unbound(path, why) => write!(f, "{path:?} is not offered: {why}"),
            Self::Rejected(path, why) => write!(f, "turned a client of {path:?} away: {why}"),
            Self::Ended(path, cause) => write!(f, "ended a conversation at {path:?}: {cause}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tagged => f.write_str("a channel carries neither tags nor remote data"),
            Self::ClientTooLong(limit) => {
                write!(f, "the client's message is over the limit of {limit} bytes")
            }
            Self::FirmwareTooLong(limit) => {
                write!(f, "the firmware's message is over the limit of {limit} bytes")
            }
            Self::Overrun => f.write_str("the firmware sent more than its credit"),
        }
    }
}
