//! Channels: many Linux programs share one link to firmware.
//!
//! Firmware offers channels by name. Each client of a channel has a *conversation* of its own: ordered
//! messages of any length in both directions, with its own flow control. Messages are cut into
//! *packets*, and a side sends only what the other has room for. So the link is always drained, and
//! a message that is unread or very long holds up no other conversation.
//!
//! ```text
//!   program --\                                          /-- task
//!   program ---+-- Host ===== packets on one link ===== Server --- task
//!   program --/                                          \-- task
//! ```
//!
//! [`Server`] is the firmware's side, in storage that its user supplies. `Host` is the other side,
//! behind the feature `alloc`. Most programs use neither: `transom-bare` has blocking and async calls
//! on a server, and `transom share` runs a host.

mod conversation;
mod error;
#[cfg(test)]
mod format;
#[cfg(feature = "alloc")]
mod host;
mod packet;
#[cfg(any(test, feature = "alloc"))]
mod queues;
mod server;
mod turns;

pub use conversation::{Bookmark, Conversation, Piece};
pub use error::{End, Error};
#[cfg(feature = "alloc")]
pub use host::{Event, Host, Part};
pub use packet::{
    Client, HEADER, MAX_CHANNELS, MAX_CLIENTS, MAX_NAME, MAX_PACKET, MIN_BUFFER, is_name,
};
#[cfg(any(test, feature = "alloc"))]
pub use queues::Queues;
pub use server::{Channel, Server, Wire};
