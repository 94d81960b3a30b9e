//! Each shared function, under its C name without `transom_`. [`export!`](crate::export) finds the
//! endpoint, and makes the status.
//!
//! # Safety
//! An unsafe one takes buffers, of which its caller promises what the header asks.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the header documents each call")]

mod active;
mod events;
#[cfg(feature = "gpu")]
mod gpu;
mod messages;
mod outcome;
mod remote;
mod zero_copy;

use core::ffi::c_char;

pub use active::*;
pub use events::*;
pub use messages::*;
pub use outcome::done;
pub use remote::*;
pub use zero_copy::*;

pub use crate::backend::settle;
pub use crate::handler::{Callback, Handler, Handling};
pub use crate::status::Outcome;
use crate::{Status, status};

pub fn version() -> *const c_char {
    const { status::c_text(concat!(env!("CARGO_PKG_VERSION"), "\0")) }.as_ptr()
}

pub fn status_text(status: Status) -> *const c_char {
    status::text(status).as_ptr()
}

#[inline]
pub fn index(id: u64) -> usize {
    (id as u32).wrapping_sub(1) as usize
}
