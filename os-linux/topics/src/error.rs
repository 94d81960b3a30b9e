//! Why a call failed.

use std::sync::Arc;
use std::{fmt, io};

use transom_linux::SetupError;

use crate::types::Type;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Whatever it is, the publisher, subscriber, client or server can go on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// A call that must not wait found no sample, or no room.
    WouldBlock,
    /// The deadline passed. A request may still be served, but its reply is dropped.
    TimedOut,
    /// The two sides have different types.
    Mismatch {
        /// `"payload"`, `"header"`, `"request"` or `"reply"`.
        part: &'static str,
        /// This side's.
        ours: Arc<Type>,
        /// The other side's.
        theirs: Arc<Type>,
    },
    /// The length is over [`MAX_LEN`](crate::MAX_LEN), with the header.
    TooLong(usize),
    /// The length is not that of the type.
    WrongLength {
        /// The length.
        len: usize,
        /// The type's size.
        size: usize,
    },
    /// No server had this name by the deadline. The request has not been sent.
    Absent(Arc<str>),
    /// The server has closed or died. It may or may not have acted on the request.
    ServerGone,
    /// The server has dropped the request without a reply.
    Unanswered,
    /// This many calls are open, or have ended and not been taken.
    TooManyCalls(usize),
    /// The id is that of a call whose end has been taken, or that was cancelled.
    UnknownCall,
    /// The topic or the other side has as many of these as it can.
    Full {
        /// `"publishers"`, `"subscribers"` or `"clients"`.
        of: &'static str,
        /// The limit.
        limit: usize,
    },
    /// A name or a setting is bad, a user is not allowed, or a system call failed.
    Setup(Arc<SetupError>),
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::Setup(error.into())
    }
}

/// Says what a failed system call was for.
pub(crate) fn os<E: Into<io::Error>>(doing: &'static str) -> impl Fn(E) -> Error {
    move |error| SetupError::Os { doing, error: error.into() }.into()
}

/// Refuses a setting that is out of its range.
pub(crate) fn setting(
    name: &'static str,
    value: usize,
    range: std::ops::RangeInclusive<usize>,
) -> Result<()> {
    match range.contains(&value) {
        true => Ok(()),
        false => Err(SetupError::Setting { name, value, range }.into()),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldBlock => f.write_str("the call would have to wait"),
            Self::TimedOut => f.write_str("the deadline passed"),
            Self::Mismatch { part, ours, theirs } => {
                write!(f, "the type of the {part} is {ours} here, but {theirs} on the other side")
            }
            Self::TooLong(len) => {
                write!(f, "{len} bytes are too many: the limit is {}", crate::MAX_LEN)
            }
            Self::WrongLength { len, size } => write!(f, "{len} bytes, where the type has {size}"),
            Self::Absent(name) => write!(f, "no server has the name {name:?}"),
            Self::ServerGone => f.write_str("the server has gone"),
            Self::Unanswered => f.write_str("the server dropped the request without a reply"),
            Self::TooManyCalls(limit) => {
                write!(f, "{limit} calls are open or not yet taken, which is the limit")
            }
            Self::UnknownCall => f.write_str("the id names no call"),
            Self::Full { of, limit } => write!(f, "the limit of {limit} {of} is reached"),
            Self::Setup(error) => match &**error {
                SetupError::NameTaken(name) => write!(f, "a live server has the name {name:?}"),
                error => error.fmt(f),
            },
        }
    }
}

impl std::error::Error for Error {}

/// It keeps the error itself, which `downcast` gives back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match &error {
            Error::WouldBlock => Kind::WouldBlock,
            Error::TimedOut => Kind::TimedOut,
            Error::Mismatch { .. } => Kind::InvalidData,
            Error::TooLong(_) | Error::WrongLength { .. } | Error::UnknownCall => {
                Kind::InvalidInput
            }
            Error::Absent(_) => Kind::ConnectionRefused,
            Error::ServerGone => Kind::ConnectionReset,
            Error::Unanswered => Kind::ConnectionAborted,
            Error::TooManyCalls(_) | Error::Full { .. } => Kind::QuotaExceeded,
            Error::Setup(error) => match &**error {
                SetupError::Os { error, .. } => error.kind(),
                SetupError::NameTaken(_) => Kind::AddrInUse,
                SetupError::UserNotAllowed(_) | SetupError::NotAllowedByPeer => {
                    Kind::PermissionDenied
                }
                SetupError::Handshake(_) | SetupError::NotShareable => Kind::InvalidData,
                _ => Kind::InvalidInput,
            },
        };
        Self::new(kind, error)
    }
}
