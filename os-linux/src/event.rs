//! What an endpoint tells its user.

use std::fmt;

use crate::{End, Error, Message, OpId, PeerId, SetupError, UnknownId, Written};

/// Something that happened. A peer's arrival comes before its completions, and its end after them.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A posted operation has ended.
    Completed(Completion),
    /// A link to this peer is up, whichever side began it.
    Joined(PeerId),
    /// This peer's session is over. Messages that had come in whole can still be received.
    Left(PeerId, End),
    /// A try call that this peer had no room for is now worth repeating.
    Room(PeerId),
    /// A peer has written to registered memory, and has asked for this event.
    Written(Written),
    /// Active messages have found no handler.
    UnknownId(UnknownId),
    /// A client was turned away.
    Rejected(SetupError),
    /// This many of the oldest `Joined`, `Left` and `Rejected` events were dropped, because more
    /// than 4,096 were waiting. Completions never are.
    Missed(usize),
}

/// The end of a posted operation.
#[non_exhaustive]
pub struct Completion {
    /// The id that posting it returned.
    pub op: OpId,
    /// The message that it moved, or why it failed.
    pub result: Result<Message, Error>,
    /// The buffer that was posted, with its length unchanged. Empty for a raw operation, and while
    /// there is `more`.
    pub buffer: Vec<u8>,
    /// Where the message starts in a buffer for many. Else 0.
    pub offset: usize,
    /// Whether the operation goes on, and keeps that buffer.
    pub more: bool,
    /// The message's [`data`](Message::data), which [`Error::Truncated`] lacks.
    pub data: Option<u64>,
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Completion");
        fields.field("op", &self.op).field("result", &self.result).finish_non_exhaustive()
    }
}
