//! An endpoint for firmware: the core's, with its windows, behind a lock.

#![allow(unsafe_code)]

mod calls;
mod handle;
mod probe;
mod remote;
mod state;
#[allow(missing_docs, reason = "only the C library uses it")]
pub mod windows;
mod zero_copy;

pub use handle::{Endpoint, Storage};
pub use remote::Registered;
pub use windows::Status;
