//! Remote memory access (RMA) and atomics, run by the target.

pub mod aliases;
pub mod initiator;
pub mod keys;
pub mod request;
pub mod target;
