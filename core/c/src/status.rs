//! Status codes, and the failures that they stand for.

use core::ffi::CStr;

use transom_core::endpoint::Error;

/// `transom_status`.
pub type Status = i32;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        $(#[doc = $text] pub const $name: Status = $code;)*

        /// A phrase for any status.
        pub fn text(status: Status) -> &'static CStr {
            match status {
                $($name => const { c_text(concat!($text, "\0")) },)*
                _ => c"an unknown status",
            }
        }
    };
}

statuses! {
    OK = 0, "success";
    WOULD_BLOCK = -1, "the operation would have to wait";
    PENDING = -2, "the operation has not completed yet";
    TIMED_OUT = -3, "the deadline passed";
    CANCELLED = -4, "the operation was cancelled";
    TOO_LARGE = -5, "the message needs a blocking or posted call";
    OVER_LIMIT = -6, "the length is over this operation's limit";
    TRUNCATED = -7, "the message did not fit the buffer";
    ABORTED = -8, "the transfer was given up";
    BAD_ADDRESS = -9, "part of the sender's buffer is not mapped";
    UNSUPPORTED = -10, "the operation is not supported";
    PEER_GONE = -11, "the peer's session is over";
    UNKNOWN_PEER = -12, "the id names no peer";
    UNKNOWN_OPERATION = -13, "the id names no operation";
    UNKNOWN_ENDPOINT = -14, "the endpoint is null or closed";
    UNKNOWN_LOAN = -15, "the id names no loan";
    UNKNOWN_SEGMENT = -16, "the id names no segment";
    TOO_MANY_BUFFERS = -17, "the list has too many buffers";
    TOO_MANY_OPERATIONS = -18, "the limit of outstanding operations is reached";
    TOO_MANY_PEERS = -19, "the limit of peers is reached";
    TOO_MANY_KEYS = -20, "the limit of keys is reached";
    TOO_MANY_LOANS = -21, "the limit of loans is reached";
    TOO_MANY_ENDPOINTS = -22, "the limit of endpoints is reached";
    BAD_KEY = -23, "the key names no registered memory";
    NOT_PERMITTED = -24, "the key lacks the right for this operation";
    OUT_OF_BOUNDS = -25, "the bytes are not all within the memory";
    BAD_OPTIONS = -26, "a flag is not valid here";
    BAD_ARGUMENT = -27, "an argument is null or does not fit the call";
    IN_USE = -28, "another call on the endpoint has not returned";
    PANICKED = -29, "the library has met a bug of its own";
    BAD_SETTING = -30, "a setting is unknown or out of range";
    BAD_NAME = -31, "the name or address is malformed";
    NAME_TAKEN = -32, "the name is taken";
    ABSENT = -33, "no endpoint has the name";
    BUSY = -34, "the other side did not answer in time";
    NOT_ALLOWED = -35, "the user is not allowed";
    REFUSED = -36, "the other side did not accept the link";
    LINK_ERROR = -37, "a region is unusable";
    WINDOW_ERROR = -38, "the window cannot be used";
    OS_ERROR = -39, "a system call failed";
    FAILED = -40, "the call failed";
    MISMATCH = -41, "the other side has other types";
}

pub(crate) const fn c_text(text: &str) -> &CStr {
    match CStr::from_bytes_until_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => c"",
    }
}

/// The status for an error of the core.
#[inline(always)]
pub fn of(error: Error) -> Status {
    narrow(&error).into()
}

/// As `of` in a byte, which makes firmware's table a quarter as long.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
fn narrow(error: &Error) -> i8 {
    let status = match error {
        Error::WouldBlock => WOULD_BLOCK,
        Error::TooLarge { .. } => TOO_LARGE,
        Error::OverLimit { .. } => OVER_LIMIT,
        Error::TooManyBuffers { .. } => TOO_MANY_BUFFERS,
        Error::Truncated { .. } => TRUNCATED,
        Error::Cancelled => CANCELLED,
        Error::TimedOut => TIMED_OUT,
        Error::Aborted(_) => ABORTED,
        Error::BadAddress(_) => BAD_ADDRESS,
        Error::Unsupported => UNSUPPORTED,
        Error::PeerGone(..) => PEER_GONE,
        Error::UnknownPeer => UNKNOWN_PEER,
        Error::UnknownOperation => UNKNOWN_OPERATION,
        Error::TooManyOperations(_) => TOO_MANY_OPERATIONS,
        Error::TooManyPeers(_) => TOO_MANY_PEERS,
        Error::TooManyKeys(_) => TOO_MANY_KEYS,
        Error::TooManyLoans(_) => TOO_MANY_LOANS,
        Error::BadKey => BAD_KEY,
        Error::NotPermitted => NOT_PERMITTED,
        Error::OutOfBounds => OUT_OF_BOUNDS,
        Error::BadOptions(_) => BAD_OPTIONS,
        Error::BadArgument => BAD_ARGUMENT,
        _ => FAILED,
    };
    status as i8
}

/// What a call gives: [`OK`] or another number that is not negative, or a failure.
pub type Outcome = Result<Status, Failure>;

/// Why a call failed, in more detail than its status.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// The endpoint said so. Firmware shows no reason, and passes a bare status up in less stack.
    #[cfg(not(target_os = "none"))]
    Endpoint(Error),
    /// The C library did. The status's own text stands in for an empty reason.
    #[cfg(not(target_os = "none"))]
    Library(Status, &'static str),
    /// The backend did, and has kept the reason itself.
    Recorded(Status),
}

impl Failure {
    /// A status with a reason. Firmware has no call that shows one, and so keeps none.
    #[inline(always)]
    pub const fn because(status: Status, _why: &'static str) -> Self {
        core::hint::cold_path();
        cfg_select! {
            target_os = "none" => Self::Recorded(status),
            _ => Self::Library(status, _why),
        }
    }

    /// [`BAD_ARGUMENT`], with a reason.
    #[inline(always)]
    pub const fn argument(why: &'static str) -> Self {
        Self::because(BAD_ARGUMENT, why)
    }

    /// Gives a reason to a [`BadArgument`](Error::BadArgument), which has none.
    #[inline(always)]
    pub fn explain(why: &'static str) -> impl Fn(Error) -> Self {
        move |error| if error == Error::BadArgument { Self::argument(why) } else { error.into() }
    }

    /// What the call returns.
    #[inline]
    pub fn status(self) -> Status {
        match self {
            #[cfg(not(target_os = "none"))]
            Self::Endpoint(error) => of(error),
            #[cfg(not(target_os = "none"))]
            Self::Library(status, _) => status,
            Self::Recorded(status) => status,
        }
    }
}

impl From<Error> for Failure {
    #[inline(always)]
    fn from(error: Error) -> Self {
        cfg_select! {
            target_os = "none" => Self::Recorded(of(error)),
            _ => Self::Endpoint(error),
        }
    }
}

impl From<Status> for Failure {
    #[inline]
    fn from(status: Status) -> Self {
        Self::because(status, "")
    }
}

#[cfg(not(target_os = "none"))]
impl core::fmt::Display for Failure {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match *self {
            Self::Endpoint(error) => error.fmt(f),
            Self::Library(status, "") | Self::Recorded(status) => {
                f.write_str(text(status).to_str().unwrap_or_default())
            }
            Self::Library(_, why) => f.write_str(why),
        }
    }
}
