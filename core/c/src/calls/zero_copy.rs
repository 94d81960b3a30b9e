//! Loans and views.

use core::ffi::c_void;

use transom_core::endpoint::Error;

use super::outcome::{done, posted};
use crate::arguments::{self, In, Out};
use crate::records::{Loan, OpId, PeerId, To, View, to_peer};
use crate::status::Outcome;
use crate::{Backend, Failure, status};

fn within(fits: bool) -> Outcome {
    done(if fits { Ok(()) } else { Err(Error::OutOfBounds) })
}

pub fn lend(this: &mut impl Backend, peer: PeerId, len: usize, loan: Out<Loan>) -> Outcome {
    let loan = loan.required()?;
    done(this.lend(to_peer(peer), len).map(|id| loan.put(id)))
}

pub fn loan_raw(this: &mut impl Backend, loan: Loan, start: Out<*mut c_void>) -> Outcome {
    let start = start.required()?;
    done(this.loan_raw(loan).map(|bytes| start.put(bytes.as_ptr().cast())))
}

pub unsafe fn fill(
    this: &mut impl Backend,
    loan: Loan,
    bytes: *const c_void,
    len: usize,
) -> Outcome {
    #[cfg(feature = "gpu")]
    super::gpu::check_host(this, bytes, len)?;
    // SAFETY: the caller lends them for the call.
    within(this.fill(loan, unsafe { &*arguments::bytes(bytes, len)? })?)
}

pub fn post_loan(this: &mut impl Backend, to: In<To>, loan: Loan, op: Out<OpId>) -> Outcome {
    let loan = this.take_loan(loan).ok_or(status::UNKNOWN_LOAN)?;
    match to.parse() {
        Ok(to) => {
            let why = Failure::explain(Error::LOAN_GOES_ASTRAY);
            posted(this.post_loan(to, loan).map_err(why), op)
        }
        Err(failure) => {
            this.give_back(loan);
            Err(failure)
        }
    }
}

pub fn give_back(this: &mut impl Backend, loan: Loan) -> Outcome {
    done(this.take_loan(loan).map(|loan| this.give_back(loan)).ok_or(status::UNKNOWN_LOAN))
}

#[inline(always)]
pub fn view_raw(this: &mut impl Backend, view: View, start: Out<*const c_void>) -> Outcome {
    let start = start.required()?;
    done(this.view_raw(view.into()).map(|bytes| start.put(bytes.as_ptr().cast())))
}

pub unsafe fn view_copy(
    this: &mut impl Backend,
    view: View,
    offset: usize,
    buffer: *mut c_void,
    len: usize,
) -> Outcome {
    #[cfg(feature = "gpu")]
    super::gpu::check_host(this, buffer, len)?;
    // SAFETY: the caller lends it for the call.
    within(this.view_copy(view.into(), offset, unsafe { &mut *arguments::bytes(buffer, len)? })?)
}

#[inline(always)]
pub fn release(this: &mut impl Backend, view: View) -> Outcome {
    done(this.release(view.into()))
}
