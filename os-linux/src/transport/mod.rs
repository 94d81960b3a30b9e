//! The ways to a peer. `local`, `window` and `carrier` know nothing of each other.
//!
//! | Part | Job |
//! |---|---|
//! | `port`, `segment`, `fit` | one link's medium, the memory that it can pass, and its geometry |
//! | `interface`, `registry`, `notices` | what a transport is asked, and how it tells of peers |
//! | `local`, `window`, `carrier` | processes on this host; fixed memory; sockets and serial lines |
//! | `address`, `relay` | which of them an address names; a window joined to a carrier |

pub(crate) mod address;
pub(crate) mod carrier;
mod fit;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod interface;
pub(crate) mod local;
#[cfg(feature = "log")]
mod logging;
pub(crate) mod notices;
pub(crate) mod port;
pub(crate) mod registry;
pub(crate) mod relay;
pub(crate) mod segment;
pub(crate) mod window;
