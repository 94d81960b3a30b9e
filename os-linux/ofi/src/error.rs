//! Transom's errors as libfabric's codes.

use std::ffi::{CStr, c_int};

use transom_linux::{End, Error, SetupError};

use crate::abi::*;
use crate::library::log;
use crate::settings::Cap;

/// A positive `FI_E` code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub c_int);

pub type Result<T = (), E = Code> = std::result::Result<T, E>;

/// Fails with `code` unless `holds`.
#[inline(always)]
pub fn require(holds: bool, code: c_int) -> Result {
    if holds { Ok(()) } else { Err(Code(code)) }
}

impl Code {
    /// The cause of an error entry with this code.
    pub fn text(self) -> &'static CStr {
        match self.0 {
            FI_ETRUNC => c"the message did not fit the buffer",
            FI_ECANCELED => c"the operation was cancelled",
            FI_ENOMSG => c"no such message has come",
            FI_ECONNRESET => c"the peer has died, or has closed its endpoint",
            FI_ETIMEDOUT => c"the peer has been silent for FI_TRANSOM_TIMEOUT",
            FI_ECONNREFUSED => c"the peer did not accept the link",
            FI_ECONNABORTED => c"the peer gave up the transfer",
            FI_EFAULT => c"part of the sender's buffer is not mapped",
            FI_EKEYREJECTED => c"the key names no registered memory",
            FI_EACCES => c"the access is beyond the rights or the bounds of the memory region",
            FI_EMSGSIZE => c"the operation is too long for this peer",
            FI_EOVERRUN => c"the completion queue was full, and entries were lost",
            _ => c"the operation failed",
        }
    }
}

impl From<Error> for Code {
    #[cold]
    fn from(error: Error) -> Self {
        Self(match error {
            Error::WouldBlock => FI_EAGAIN,
            Error::TooManyOperations(_) => {
                Cap::Open.hit();
                FI_EAGAIN
            }
            Error::Truncated { .. } => FI_ETRUNC,
            Error::Cancelled => FI_ECANCELED,
            Error::PeerGone(_, End::Refused) => FI_ECONNREFUSED,
            Error::PeerGone(..) | Error::UnknownPeer => FI_ECONNRESET,
            Error::Aborted(_) => FI_ECONNABORTED,
            Error::BadAddress(_) => FI_EFAULT,
            Error::BadKey => FI_EKEYREJECTED,
            Error::NotPermitted | Error::OutOfBounds => FI_EACCES,
            Error::TooLarge { .. } | Error::OverLimit { .. } => FI_EMSGSIZE,
            Error::TooManyKeys(_) | Error::TooManyPeers(_) => FI_ENOSPC,
            Error::Unsupported => FI_EOPNOTSUPP,
            Error::BadArgument | Error::TooManyBuffers { .. } => FI_EINVAL,
            _ => FI_EIO,
        })
    }
}

pub fn lacks_descriptor(error: &SetupError) -> bool {
    matches!(error, SetupError::Os { error, .. } if error.raw_os_error() == Some(libc::EMFILE))
}

/// Names the limit that has kept a link from being made, if it was one.
pub fn name_cap(error: &SetupError) {
    match error {
        SetupError::TooManyPeers(_) => Cap::Peers.hit(),
        _ if lacks_descriptor(error) => Cap::Descriptors.hit(),
        _ => {}
    }
}

/// A code cannot hold the cause, so that goes to the log.
impl From<SetupError> for Code {
    fn from(error: SetupError) -> Self {
        log(FI_LOG_WARN, &error);
        name_cap(&error);
        Self(match error {
            SetupError::NameTaken(_) => FI_EADDRINUSE,
            SetupError::Absent(_) => FI_EHOSTUNREACH,
            SetupError::Busy(_) => FI_EAGAIN,
            SetupError::UserNotAllowed(_) | SetupError::NotAllowedByPeer => FI_EACCES,
            SetupError::TooManyPeers(_) => FI_ENOSPC,
            SetupError::Setting { .. } | SetupError::BadName(..) => FI_EINVAL,
            SetupError::Os { error, .. } => error.raw_os_error().unwrap_or(FI_EIO),
            _ => FI_ECONNREFUSED,
        })
    }
}

impl From<rustix::io::Errno> for Code {
    fn from(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}
