//! From a backend's results to a call's outcome.

use transom_core::endpoint::{self, Error};

use crate::arguments::Out;
use crate::records::{OpId, from_op};
use crate::status::Outcome;
use crate::{Backend, Failure, status};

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
pub(super) fn posted(result: Result<endpoint::OpId, impl Into<Failure>>, op: Out<OpId>) -> Outcome {
    done(result.map(|id| op.put(from_op(id))))
}

/// Waits for an operation on buffers that are the caller's again afterwards.
pub(super) fn finish(
    this: &mut impl Backend,
    op: Result<endpoint::OpId, Error>,
    timeout: u64,
) -> Outcome {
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
