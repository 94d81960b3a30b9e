//! The endpoint and its calls, which only connect the parts.

mod active;
mod complete;
pub mod engine;
mod probe;
pub mod receive;
pub mod remote;
pub mod send;
mod stalls;
pub mod status;
pub mod window;
pub mod zero_copy;
