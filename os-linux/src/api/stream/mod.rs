//! Listeners and byte streams, shaped like those of Unix sockets.
//!
//! A stream is a peer's untagged messages, each of at most 16 KiB, and an empty one ends it. A
//! listener's streams share its endpoint, and a stream that connects has one of its own.
//!
//! | Part | Job |
//! |---|---|
//! | `duplex`, `acceptor` | reading, writing and accepting, as attempts on a shared endpoint |
//! | `blocking`, `tasks` | the types for threads, and for tokio |

mod acceptor;
mod blocking;
mod duplex;
#[cfg(feature = "tokio")]
mod tasks;

pub use blocking::{Listener, Stream};
#[cfg(feature = "tokio")]
pub use tasks::{AsyncListener, AsyncStream};

use crate::{Config, Endpoint, SetupError};

/// How far a writer can get ahead of its reader, as with a socket's buffer.
const AHEAD: usize = 256 << 10;

/// An endpoint for a listener if it has a name, and else for one stream.
fn endpoint(mut config: Config, name: Option<&str>) -> Result<Endpoint, SetupError> {
    config.reserve_per_peer.get_or_insert(AHEAD);
    Endpoint::with_config(if name.is_some() { config } else { config.max_peers(1) }, name)
}
