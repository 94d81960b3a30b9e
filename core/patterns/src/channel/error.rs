//! Why a call failed, and how a conversation ended.

use core::fmt;

use super::packet::{MAX_CHANNELS, MAX_CLIENTS, MAX_NAME, MIN_BUFFER};

/// How the other side, or the link, ended a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum End {
    /// The other side closed it, after all that it had to send.
    Closed,
    /// The other side died, or either side gave up.
    Aborted,
    /// The link's session ended: the other side has restarted, or has left.
    Reset,
    /// The other side sent more than there was room for.
    Overrun,
    /// Firmware sent a message beyond the host's limit.
    TooLong,
}

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// There is no client, no data or no room. Try again when the doorbell rings.
    WouldBlock,
    /// The deadline passed.
    TimedOut,
    /// The conversation is over. Close it, which frees its place.
    Ended(End),
    /// The buffer holds the start of the message, and the rest is gone.
    Truncated {
        /// The message's true length.
        len: usize,
    },
    /// A receive went on with a message in a buffer that no longer had its start. That message is gone.
    BufferChanged,
    /// This side has closed that conversation.
    UnknownClient,
    /// There is no channel with that number.
    UnknownChannel,
    /// The name is not [one that a channel may have](super::is_name).
    BadName,
    /// The channel is offered already, or another has that name.
    Offered,
    /// The channel has no conversation, too many, or too little buffer for each.
    BadStorage,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "the other side closed the conversation",
            Self::Aborted => "the other side died, or a side gave up",
            Self::Reset => "the other side has restarted or left",
            Self::Overrun => "the other side sent more than its credit",
            Self::TooLong => "the firmware sent a message over the limit",
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldBlock => f.write_str("the call would have to wait"),
            Self::TimedOut => f.write_str("the deadline passed"),
            Self::Ended(end) => end.fmt(f),
            Self::Truncated { len } => write!(f, "the buffer is too short for {len} bytes"),
            Self::BufferChanged => {
                f.write_str("the buffer no longer had the start of an interrupted message")
            }
            Self::UnknownClient => f.write_str("this side has closed that conversation"),
            Self::UnknownChannel => {
                write!(f, "no channel has that number, which must also be below {MAX_CHANNELS}")
            }
            Self::BadName => write!(
                f,
                "a channel's name is 1 to {MAX_NAME} ASCII letters, digits, '_', '-' and '.', \
                 and starts with neither '-' nor '.'"
            ),
            Self::Offered => f.write_str("the channel or its name is offered already"),
            Self::BadStorage => write!(
                f,
                "a channel needs 1 to {MAX_CLIENTS} conversations, and {MIN_BUFFER} bytes for each"
            ),
        }
    }
}

impl core::error::Error for Error {}
