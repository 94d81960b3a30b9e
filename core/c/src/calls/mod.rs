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
mod remote;
mod zero_copy;

use core::ffi::c_char;

pub use active::*;
pub use events::*;
pub use messages::*;
pub use remote::*;
use transom_core::endpoint::{self, Error};
pub use zero_copy::*;

use crate::arguments::Out;
use crate::records::{OpId, from_op};
use crate::{Backend, Failure, Status, status};

pub use crate::records::settle;
pub use crate::status::Outcome;

/// The outcome of a call that has nothing else to say.
#[inline(always)]
pub fn done<E: Into<Failure>>(result: Result<(), E>) -> Outcome {
    match result {
        Ok(()) => Ok(status::OK),
        Err(error) => Err(error.into()),
    }
}

/// The outcome of a posted call.
#[inline(always)]
fn posted(result: Result<endpoint::OpId, impl Into<Failure>>, op: Out<OpId>) -> Outcome {
    done(result.map(|id| op.put(from_op(id))))
}

/// Waits for an operation on buffers that are the caller's again afterwards.
fn finish(this: &mut impl Backend, op: Result<endpoint::OpId, Error>, timeout: u64) -> Outcome {
    let op = op?;
    let mut completion = this.wait(op, timeout);
    if let Err(Error::TimedOut) = completion {
        this.abort(op);
        completion = this.wait(op, 0);
    }
    match completion {
        // It has succeeded silently.
        Err(Error::UnknownOperation) => Ok(status::OK),
        completion => done(completion?.result.map(drop)),
    }
}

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
