//! Why an endpoint or a link could not be set up, or an operation not be posted.

mod window;

use std::{fmt, io};

use rustix::io::Errno;
pub(crate) use window::On;
pub use window::WindowError;

use crate::{Error, LinkError};

/// Why binding or connecting failed, or why a client was turned away.
#[derive(Debug)]
#[non_exhaustive]
pub enum SetupError {
    /// The name is empty.
    EmptyName,
    /// The name is too long.
    NameTooLong {
        /// Its length in bytes.
        len: usize,
        /// The most bytes that a name of its kind can have.
        limit: usize,
    },
    /// The name holds a character that names of its kind cannot.
    BadName(String, char),
    /// An address with a scheme is malformed.
    BadAddress {
        /// The address.
        address: String,
        /// What is wrong with it.
        why: String,
    },
    /// A window could not be attached or closed.
    Window(WindowError),
    /// A live endpoint has this name.
    NameTaken(String),
    /// Something other than a socket is at this path.
    NotASocket(String),
    /// No endpoint has this name.
    Absent(String),
    /// The endpoint with this name did not accept in time. It is stopped, or makes no progress.
    Busy(String),
    /// The other side runs as this user, who is not allowed here.
    UserNotAllowed(u32),
    /// The other side does not allow this side's user.
    NotAllowedByPeer,
    /// This endpoint has its limit of this many peers.
    TooManyPeers(usize),
    /// The other side has its limit of this many peers. A carrier does not tell the number.
    PeerIsFull(Option<usize>),
    /// The other side hung up, or lacked the resources for a link.
    Refused,
    /// The other side broke the handshake in this way.
    Handshake(&'static str),
    /// A region is unusable, or of another format version.
    Link(LinkError),
    /// The descriptor is neither a dma-buf nor a memfd that is sealed against shrinking, or is empty.
    NotShareable,
    /// A setting is out of range.
    Setting {
        /// The setting's name.
        name: &'static str,
        /// Its value.
        value: usize,
        /// The values that it can have.
        range: std::ops::RangeInclusive<usize>,
    },
    /// A system call failed.
    Os {
        /// What it was for.
        doing: &'static str,
        /// How it failed.
        error: io::Error,
    },
}

impl SetupError {
    pub(crate) fn errno(&self) -> Option<Errno> {
        if let Self::Os { error, .. } = self { Errno::from_io_error(error) } else { None }
    }
}

/// Says what a failed system call was for.
pub(crate) trait Doing<T> {
    fn doing(self, doing: &'static str) -> Result<T, SetupError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, doing: &'static str) -> Result<T, SetupError> {
        self.map_err(|error| SetupError::Os { doing, error: error.into() })
    }
}

impl From<WindowError> for SetupError {
    fn from(error: WindowError) -> Self {
        Self::Window(error)
    }
}

impl From<LinkError> for SetupError {
    fn from(error: LinkError) -> Self {
        Self::Link(error)
    }
}

// Names are printed with `{:?}`, which escapes control characters.
impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyName => f.write_str("the name is empty"),
            Self::NameTooLong { len, limit } => {
                write!(f, "the name is too long: {len} bytes, where the limit is {limit}")
            }
            Self::BadName(name, ':') => write!(
                f,
                "{name:?} starts with none of window:, udp://, serial:, rpmsg: and unix:, \
                 and a name cannot contain ':'"
            ),
            Self::BadName(name, bad) => write!(f, "the name {name:?} cannot contain {bad:?}"),
            Self::BadAddress { address, why } => write!(f, "bad address {address:?}: {why}"),
            Self::Window(error) => error.fmt(f),
            Self::NameTaken(name) => write!(f, "the name {name:?} is taken by a live endpoint"),
            Self::NotASocket(path) => write!(f, "{path:?} exists and is not a socket"),
            Self::Absent(name) if name.starts_with("serial:") => {
                write!(f, "nothing answers at {name:?}: no such path, or a silent line")
            }
            Self::Absent(name) if name.starts_with("rpmsg:") => write!(
                f,
                "nothing answers at {name:?}: /sys/bus/rpmsg/devices has no such channel, \
                 rpmsg_char or rpmsg_ctrl is not loaded, or the firmware is silent"
            ),
            Self::Absent(name) => write!(f, "no endpoint is bound to {name:?}"),
            Self::Busy(name) => write!(f, "the endpoint {name:?} did not accept in time"),
            Self::UserNotAllowed(uid) => {
                write!(f, "the peer runs as user {uid}, who is not allowed")
            }
            Self::NotAllowedByPeer => f.write_str("the peer does not allow this user"),
            Self::TooManyPeers(limit) => Error::TooManyPeers(*limit).fmt(f),
            Self::PeerIsFull(Some(limit)) => {
                write!(f, "the peer has reached its limit of {limit} peers")
            }
            Self::PeerIsFull(None) => f.write_str("the peer has no room for another link"),
            Self::Refused => f.write_str("the peer did not accept the link"),
            Self::Handshake(what) => write!(f, "the peer broke the handshake: {what}"),
            Self::Link(error) => error.fmt(f),
            Self::NotShareable => f.write_str(
                "a segment must be a dma-buf, or a memfd sealed against shrinking, and not empty",
            ),
            Self::Setting { name, value, range } => {
                write!(
                    f,
                    "{name} is {value}, but must be from {} to {}",
                    range.start(),
                    range.end()
                )
            }
            Self::Os { doing, error } => write!(f, "cannot {doing}: {error}"),
        }
    }
}

impl std::error::Error for SetupError {}

/// An operation was not accepted, so its buffer comes back at once.
#[non_exhaustive]
pub struct PostError {
    /// Why.
    pub error: Error,
    /// The buffer, unchanged.
    pub buffer: Vec<u8>,
}

impl fmt::Debug for PostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl fmt::Display for PostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for PostError {}

/// The buffer is dropped.
impl From<PostError> for Error {
    fn from(refused: PostError) -> Self {
        refused.error
    }
}

/// The buffer is dropped.
impl From<PostError> for io::Error {
    fn from(refused: PostError) -> Self {
        refused.error.into()
    }
}

/// It keeps the error itself, which `downcast` gives back.
impl From<SetupError> for io::Error {
    fn from(error: SetupError) -> Self {
        use SetupError::*;
        use io::ErrorKind as Kind;
        let kind = match &error {
            EmptyName | NameTooLong { .. } | BadName(..) | BadAddress { .. } => Kind::InvalidInput,
            NotASocket(_) | NotShareable | Setting { .. } => Kind::InvalidInput,
            NameTaken(_) => Kind::AddrInUse,
            Absent(_) | Refused | PeerIsFull(_) => Kind::ConnectionRefused,
            Busy(_) | Window(WindowError::NoAnswer(_)) => Kind::TimedOut,
            UserNotAllowed(_) | NotAllowedByPeer => Kind::PermissionDenied,
            TooManyPeers(_) => Kind::QuotaExceeded,
            Handshake(_) | Link(_) => Kind::InvalidData,
            Os { error, .. } => error.kind(),
            _ => Kind::Other,
        };
        Self::new(kind, error)
    }
}
