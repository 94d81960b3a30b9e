//! Events, progress and waiting.

use core::ffi::c_void;

use transom_core::endpoint::Error;

use super::outcome::done;
use crate::arguments::Out;
use crate::records::Event;
use crate::status::Outcome;
use crate::{Backend, Failure};

pub type Look = Option<unsafe extern "C" fn(*mut c_void) -> bool>;

#[inline]
pub fn next_event(this: &mut impl Backend, timeout: u64, event: Out<Event>) -> Outcome {
    let event = event.required()?;
    done(this.next_event(timeout).map(|next| event.put(next)))
}

#[inline]
pub fn try_event(this: &mut impl Backend, event: Out<Event>) -> Outcome {
    let event = event.required()?;
    done(this.try_event().map(|next| event.put(next)).ok_or(Error::WouldBlock))
}

#[inline]
pub fn progress(this: &mut impl Backend) -> Outcome {
    Ok(this.progress().into())
}

#[inline]
pub unsafe fn run_until(
    this: &mut impl Backend,
    look: Look,
    context: *mut c_void,
    timeout: u64,
) -> Outcome {
    let look = look.ok_or(Failure::argument("`look` is null"))?;
    // SAFETY: the caller promises a function that takes this, and returns.
    done(this.run_until(|| unsafe { look(context) }, timeout))
}

pub fn arm(this: &mut impl Backend) -> Outcome {
    Ok(this.arm().into())
}
