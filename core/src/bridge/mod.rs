//! A link where no memory is shared.
//!
//! A region has one writer, so it can be mirrored. On each side a [`Bridge`] reads the near side's
//! region and writes a copy of the far side's, over a carrier that may lose, repeat, reorder or
//! corrupt datagrams. The link sees an ordinary peer, and every count and credit is the real peer's.
//!
//! ```text
//!   link --> its region --> Bridge ~~ packets ~~> Bridge --> mirror --> link
//!        <-- mirror <------        <~~ packets ~~        <-- its region <--
//! ```
//!
//! | Part | Holds |
//! |---|---|
//! | `shape`, `source`, `mirror` | a region as a stream of words, and back |
//! | `sender`, `receiver`, `timer` | the window, acknowledgements, and what to send again |
//! | `spool` | a mirror that holds more than its region |
//! | `reports` | when the near side's report travels |
//! | `handshake`, `flow` | a session before and after it is up |
//! | `serial`, `rpmsg` | what is particular to those carriers |
//! | [`Gateway`] | a bridge for each session of a fixed window |
//!
//! A bridge does no I/O. Its owner passes each datagram to [`receive`](Bridge::receive), and calls
//! [`transmit`](Bridge::transmit) until it has nothing: after that, when the near side rings, and at
//! the [`deadline`](Bridge::deadline). Times are nanoseconds from any fixed point.

mod config;
mod flow;
mod gateway;
mod handshake;
mod mirror;
mod outcome;
mod packet;
mod receiver;
mod reports;
pub mod rpmsg;
mod sender;
#[cfg(feature = "serial")]
pub mod serial;
mod session;
mod shape;
mod source;
mod spool;
mod timer;

pub use config::Config;
pub use gateway::Gateway;
pub use outcome::{Counts, Outcome};
pub use packet::{Checksum, Parsed, crc32};
pub use session::Bridge;

pub use crate::link::CARRIED;
