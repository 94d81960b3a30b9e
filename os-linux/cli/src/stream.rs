//! What `send` and `recv` say to each other, all in untagged messages.
//!
//! ```text
//! sender                              receiver
//!   Hello                 -->
//!                         <--  Ready, or Failed if it has a sender
//!   chunks of 1 B to CHUNK -->
//!   an empty message      -->
//!   Done(bytes), or Failed -->
//!                         <--  Done(bytes) once all are written
//! ```
//!
//! A receiver that cannot write says `Failed` at once, and closes.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};
use transom_linux::{Endpoint, Error, PeerId};

/// The longest chunk: above the eager limit, so that peer copy applies, yet within an L2 cache.
pub const CHUNK: usize = 256 << 10;
/// The chunks that each side has between its file and the link.
pub const DEPTH: usize = 4;
/// How often a side that waits for its file looks at the link, and the other way round.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The longest note.
pub const MAX_NOTE: usize = 512;

/// A message about the stream. On the link it is a line of text.
#[derive(Debug, PartialEq, Eq)]
pub enum Note {
    Hello,
    Ready,
    Done(u64),
    Failed(String),
    /// Anything else: the peer is some other program.
    Foreign,
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        let mut text = match self {
            Self::Hello => "transom send 1".into(),
            Self::Ready => "transom recv 1".into(),
            Self::Done(bytes) => format!("done {bytes}"),
            Self::Failed(why) => format!("failed {why}"),
            Self::Foreign => String::new(),
        };
        text.truncate(text.floor_char_boundary(MAX_NOTE));
        text.into_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        match String::from_utf8_lossy(bytes).split_once(' ') {
            Some(("transom", "send 1")) => Self::Hello,
            Some(("transom", "recv 1")) => Self::Ready,
            Some(("done", bytes)) => bytes.parse().map_or(Self::Foreign, Self::Done),
            Some(("failed", why)) => Self::Failed(plain(why)),
            _ => Self::Foreign,
        }
    }

    /// Waits for a peer's next message, which should be a note.
    pub fn receive(endpoint: &mut Endpoint, peer: PeerId, time: Duration) -> Result<Self, Error> {
        let mut buffer = [0; MAX_NOTE];
        match endpoint.within(time).recv_from(peer, &mut buffer) {
            Ok(message) => Ok(Self::decode(&buffer[..message.len])),
            Err(Error::Truncated { .. }) => Ok(Self::Foreign),
            Err(error) => Err(error),
        }
    }
}

/// Escapes what a terminal would act on.
pub fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

/// Lets `file` hold a whole chunk, if it is a pipe and the system allows. That only saves time.
pub fn widen_pipe(file: impl AsFd) {
    if fcntl_getpipe_size(&file).is_ok_and(|size| size < CHUNK) {
        let _ = fcntl_setpipe_size(&file, CHUNK);
    }
}
