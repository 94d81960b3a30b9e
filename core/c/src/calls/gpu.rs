//! What the calls that take no list of buffers need for one in GPU memory.

use core::ffi::c_void;

use transom_core::endpoint::{Error, OpId};

use crate::{Backend, Done, Failure, arguments, status};

/// Refuses a buffer in GPU memory, for a call that copies with the CPU.
pub fn check_host(this: &impl Backend, start: *const c_void, len: usize) -> Result<(), Failure> {
    match this.is_on_gpu(arguments::bytes(start, len)?)? {
        true => Err(Failure::because(status::UNSUPPORTED, "this call takes no GPU memory")),
        false => Ok(()),
    }
}

/// Takes an operation's completion, and brings that about at the deadline.
pub fn wait_or_abort(this: &mut impl Backend, op: OpId, timeout: u64) -> Result<Done, Error> {
    this.wait(op, timeout).or_else(|_| {
        this.abort(op);
        this.wait(op, 0)
    })
}
