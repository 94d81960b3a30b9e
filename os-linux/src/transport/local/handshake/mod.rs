//! Greeting, crossed calls, fallback and closing, as a state machine without I/O.
//!
//! A *session* is this side's end of one socket. The machine says what to do next for which session,
//! and is told how that went.
//!
//! ```text
//!   this side calls:  Calling --greeting--> Mapping --> Settling --+--> Up
//!                        '---"crossed"----> Crossed -------^       |    | packets
//!   the peer calls:   Mapping --> Arrived --> Answering ---^       '--> Falling --> Bridged
//!                                    '--> Taken, by a session that is Calling
//! ```
//!
//! **Crossed calls.** Each side finds the other's call while it waits for an answer. Both regions
//! may hold messages by then, so each attaches the region that it has found to the link that it has
//! begun. The side with the higher identity says "crossed" on the other's socket, and closes its own.
//! A call whose region has been read never becomes a second link, which would repeat its messages.
//!
//! **Shortages.** A step that lacks descriptors or memory is tried again. If that lasts, the link
//! goes on over its socket where that helps, and otherwise ends with the reason.
//!
//! **Closing.** A link that this side closes stays until the peer can read what was sent on it.

mod machine;
// Its results are the same on every machine, so the emulated ones are spared it.
#[cfg(all(test, target_arch = "x86_64"))]
mod model;
mod session;

pub(super) use machine::Handshakes;
pub(super) use session::{Action, Id, Outcome, Rank};
