//! Why an operation was refused or failed.

use core::fmt;

use super::ids::PeerId;
use crate::link::LinkError;

/// Why an operation was refused or failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// A try call found no message, or no room. Try again once the peer has made progress.
    WouldBlock,
    /// The message is too large for a try call. Nothing was lost: use a blocking or posted call.
    TooLarge {
        /// The message's length.
        len: u64,
    },
    /// The link or the peer takes no more than `limit` bytes in such an operation.
    OverLimit {
        /// The operation's length.
        len: usize,
        /// The limit.
        limit: usize,
    },
    /// A list has more buffers than an operation takes.
    TooManyBuffers {
        /// How many it has.
        len: usize,
        /// The limit.
        limit: usize,
    },
    /// The buffer holds the start of the message, and the rest is gone.
    Truncated {
        /// The sender.
        peer: PeerId,
        /// The message's tag, or 0 if it had none.
        tag: u64,
        /// The message's true length.
        len: u64,
    },
    /// The message is shorter than the value that it was received as, and is gone.
    TooShort {
        /// The sender.
        peer: PeerId,
        /// The message's length.
        len: usize,
        /// The value's size.
        needed: usize,
    },
    /// The operation was cancelled before it matched.
    Cancelled,
    /// The deadline passed. A send that had begun may still have been received.
    TimedOut,
    /// The other side gave the transfer up half-way.
    Aborted(PeerId),
    /// Part of the sender's buffer is not mapped.
    BadAddress(PeerId),
    /// The peer lacks a capability that the operation needs.
    Unsupported,
    /// The peer's session is over.
    PeerGone(PeerId, End),
    /// The id is that of a peer which has gone, and of which nothing is left.
    UnknownPeer,
    /// The id is that of an operation whose completion has been taken.
    UnknownOperation,
    /// As many operations are outstanding as the endpoint holds. Retry after taking a completion.
    TooManyOperations(usize),
    /// The endpoint has as many peers as it holds. Retry after one has gone.
    TooManyPeers(usize),
    /// As much memory is registered as the endpoint holds keys for. Retry after withdrawing one.
    TooManyKeys(usize),
    /// As many buffers are lent as the link can spare. Retry after the send of one has completed.
    TooManyLoans(usize),
    /// The key names no memory that is registered for this side.
    BadKey,
    /// The key lacks the right for this operation.
    NotPermitted,
    /// The bytes are not all within the registered memory.
    OutOfBounds,
    /// These option bits are unknown, or mean nothing for this call.
    BadOptions(u32),
    /// An argument does not fit the call. With the feature `log` or `defmt`, a warning names the cause.
    ///
    /// | Call | Cause |
    /// |---|---|
    /// | Setting a handler | The id is beyond the endpoint's handlers |
    /// | A receive of many messages | The filter asks for a view or names a claim |
    /// | A receive into a vector or a value | The filter asks for a view |
    /// | Registering memory | It is not one buffer, or the rights have unknown bits |
    /// | A read or an atomic | It has remote data, which only a write carries |
    /// | An atomic | Its arrays are not whole numbers of one length, as many as the operation takes |
    /// | Adding an alias | It is taken |
    /// | A call with a loan or a guard | Another endpoint or link has made it, or a loan goes as an active message |
    /// | A send with descriptors | It has remote data too, or a descriptor is not open |
    /// | Giving storage to a service | A peer has been added already, or the storage is too small |
    BadArgument,
    /// The GPU's driver has failed with this code. A receive's message is gone, and a send's has not
    /// been received.
    #[cfg(feature = "gpu")]
    Gpu(i32),
}

/// How a peer's session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum End {
    /// The peer closed its side.
    Closed,
    /// The peer went away without closing.
    Died,
    /// The peer never accepted the link.
    Refused,
    /// This side ended the session.
    Disconnected,
    /// The link failed.
    Failed(LinkError),
    /// The session was over already. A new one needed its place, so the messages that it had left
    /// unreceived have been dropped.
    Evicted,
}

/// Causes of [`BadArgument`](Error::BadArgument) that the C library tells too.
#[doc(hidden)]
impl Error {
    pub const NO_SUCH_HANDLER: &str = "the id is beyond the endpoint's handlers";
    pub const MANY_ARE_COPIED: &str = "a receive of many messages takes no view and no claim";
    pub const ONLY_WRITES_CARRY_DATA: &str = "only a write carries remote data";
    pub const WRONG_ARRAYS: &str = "an atomic takes arrays of one length: operands unless it only \
        reads, comparands if it compares, and room for the former values if it fetches";
    pub const LOAN_GOES_ASTRAY: &str =
        "a loan goes only to its own peer, and not as an active message";
}

impl Error {
    /// The variant has no room for its cause, so that goes to the log.
    #[doc(hidden)]
    #[inline]
    pub fn bad_argument(_cause: &'static str) -> Self {
        #[cfg(feature = "log")]
        log::warn!("bad argument: {_cause}");
        #[cfg(all(feature = "defmt", not(feature = "log")))]
        defmt::warn!("bad argument: {=str}", _cause);
        Self::BadArgument
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldBlock => f.write_str("the operation would have to wait"),
            Self::TooLarge { len } => {
                write!(f, "a message of {len} bytes needs a blocking or posted call")
            }
            Self::OverLimit { len, limit } => {
                write!(f, "{len} bytes are over this operation's limit of {limit}")
            }
            Self::TooManyBuffers { len, limit } => {
                write!(f, "a list of {len} buffers or descriptors is over the limit of {limit}")
            }
            Self::TooManyKeys(limit) => write!(f, "the limit of {limit} keys is reached"),
            Self::TooManyLoans(limit) => write!(f, "the link's limit of {limit} loans is reached"),
            Self::BadKey => f.write_str("the key names no registered memory"),
            Self::NotPermitted => f.write_str("the key lacks the right for this operation"),
            Self::OutOfBounds => f.write_str("the bytes are not all within the memory"),
            Self::BadOptions(bits) => write!(f, "the option bits {bits:#x} are not valid here"),
            Self::BadArgument => f.write_str(
                "invalid argument (the feature `log` tells the cause, and `Error::BadArgument` lists all)",
            ),
            Self::Truncated { len, .. } => {
                write!(f, "a message of {len} bytes did not fit the buffer")
            }
            Self::TooShort { len, needed, .. } => {
                write!(f, "a message of {len} bytes is too short for a value of {needed}")
            }
            #[cfg(feature = "gpu")]
            Self::Gpu(code) => write!(f, "the GPU's driver failed with error {code}"),
            Self::Cancelled => f.write_str("the operation was cancelled"),
            Self::TimedOut => f.write_str("the deadline passed"),
            Self::Aborted(_) => f.write_str("the peer gave up the transfer"),
            Self::BadAddress(_) => f.write_str("part of the sender's buffer is not mapped"),
            Self::Unsupported => f.write_str("the peer does not support the operation"),
            Self::PeerGone(_, end) => end.fmt(f),
            Self::UnknownPeer => f.write_str("the peer has gone"),
            Self::UnknownOperation => f.write_str("the operation has already completed"),
            Self::TooManyOperations(limit) => {
                write!(f, "the limit of {limit} outstanding operations is reached")
            }
            Self::TooManyPeers(limit) => write!(f, "the limit of {limit} peers is reached"),
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the peer closed the link"),
            Self::Died => f.write_str("the peer died"),
            Self::Refused => f.write_str("the peer did not accept the link"),
            Self::Disconnected => f.write_str("this side closed the link"),
            Self::Failed(error) => error.fmt(f),
            Self::Evicted => f.write_str(
                "the peer has gone, and its unreceived messages made way for a new session",
            ),
        }
    }
}

impl core::error::Error for Error {}

/// It keeps the error itself, which `downcast` gives back.
#[cfg(feature = "std")]
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        use std::io::ErrorKind as Kind;
        let kind = match error {
            Error::WouldBlock => Kind::WouldBlock,
            Error::TimedOut => Kind::TimedOut,
            Error::Unsupported => Kind::Unsupported,
            Error::BadKey | Error::NotPermitted => Kind::PermissionDenied,
            Error::Truncated { .. } | Error::TooShort { .. } => Kind::InvalidData,
            Error::PeerGone(_, End::Closed) => Kind::BrokenPipe,
            Error::PeerGone(_, End::Died | End::Failed(_)) => Kind::ConnectionReset,
            Error::PeerGone(_, End::Refused) => Kind::ConnectionRefused,
            Error::PeerGone(_, End::Disconnected | End::Evicted) => Kind::ConnectionAborted,
            Error::UnknownPeer => Kind::NotConnected,
            #[cfg(feature = "gpu")]
            Error::Gpu(_) => Kind::Other,
            // Not `Interrupted`, on which callers try again without a word.
            Error::Cancelled | Error::Aborted(_) | Error::BadAddress(_) => Kind::Other,
            Error::TooManyOperations(_)
            | Error::TooManyPeers(_)
            | Error::TooManyKeys(_)
            | Error::TooManyLoans(_) => Kind::QuotaExceeded,
            _ => Kind::InvalidInput,
        };
        Self::new(kind, error)
    }
}
