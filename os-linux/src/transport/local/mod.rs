//! Links to processes on this host: two memfds, passed over a Unix socket that then serves as the
//! doorbell. A link takes three descriptors: the socket, this side's memfd and the peer's pidfd.

mod callers;
mod connections;
mod greeting;
mod inquiry;
mod medium;
mod name;
mod region;
mod segments;

pub(crate) use connections::Connections;
pub(crate) use inquiry::ask_for_status;
pub use name::MAX_NAME;
pub(crate) use name::{Identity, Name};
pub(crate) use region::{NAME as REGION_NAME, map_peer as map_region};
