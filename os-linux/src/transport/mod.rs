//! The ways to a peer: local links, windows and carriers.

pub(crate) mod address;
pub(crate) mod carrier;
pub(crate) mod local;
pub(crate) mod port;
pub(crate) mod window;
