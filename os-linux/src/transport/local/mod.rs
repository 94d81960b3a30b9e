//! Links to processes on this host: two memfds, passed over a Unix socket that then serves as the
//! doorbell. A link needs two descriptors: the socket, and the peer's pidfd.
//!
//! | Part | Job |
//! |---|---|
//! | `name`, `callers` | names, and clients until they have said who they are |
//! | `greeting` | the bytes on a socket |
//! | `handshake` | what to do next, without I/O |
//! | `connection`, `connections` | doing that, on one socket and on all of an endpoint's |
//! | `medium`, `segments`, `gpu` | a link that is up |
//! | `inquiry` | an inspector's call |

mod callers;
mod connection;
mod connections;
mod descriptors;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
mod greeting;
mod handshake;
mod inquiry;
mod medium;
mod name;
mod passing;
mod segments;
mod wide;

pub(crate) use connections::Connections;
pub use descriptors::MAX_FDS;
pub(crate) use inquiry::ask_for_status;
pub use name::MAX_NAME;
pub(crate) use name::{ACTIVATED, Identity, Name};
pub(crate) use passing::Passing;
