//! Listeners and byte streams, shaped like those of Unix sockets.
//!
//! A stream is a peer's untagged messages, each of at most 16 KiB, and an empty one ends it. A
//! listener's streams share its endpoint, and a stream that connects has one of its own.
//!
//! | Part | Job |
//! |---|---|
//! | `duplex`, `acceptor` | reading, writing and accepting, as attempts on a shared endpoint |
//! | `blocking`, `tasks` | the types for threads, and for tokio |
//! | `grpc` | what tonic asks of those |

mod acceptor;
mod blocking;
mod duplex;
#[cfg(feature = "tonic")]
mod grpc;
mod setup;
#[cfg(feature = "tokio")]
mod tasks;

pub use blocking::{Listener, Stream};
#[cfg(feature = "tokio")]
pub use tasks::{AsyncListener, AsyncStream};
