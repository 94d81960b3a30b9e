//! The calls that set handlers, and those that handlers make.

use core::ffi::c_void;

use transom_core::endpoint::Error;

use super::outcome::done;
use crate::handler::{Callback, Handler, Handling};
use crate::status::Outcome;
use crate::{Backend, Failure, arguments, status};

fn replace(this: &mut impl Backend, id: u32, callback: Option<Callback>) -> Outcome {
    done(this.set_handler(id, callback).map_err(Failure::explain(Error::NO_SUCH_HANDLER)))
}

pub unsafe fn set_handler(
    this: &mut impl Backend,
    id: u32,
    handler: Handler,
    context: *mut c_void,
) -> Outcome {
    let function = handler.ok_or(Failure::argument("`handler` is null"))?;
    replace(this, id, Some(Callback { function, context }))
}

pub fn clear_handler(this: &mut impl Backend, id: u32) -> Outcome {
    replace(this, id, None)
}

#[inline]
pub unsafe fn reply(
    handling: &Handling,
    id: u32,
    header: u64,
    payload: *const c_void,
    len: usize,
) -> Outcome {
    // SAFETY: the caller is the handler, and lends the payload for the call.
    unsafe {
        let payload = &*arguments::bytes(payload, len)?;
        done(handling.with(|active| active.reply(id, header, payload))?)
    }
}

pub unsafe fn retry(handling: &Handling) -> Outcome {
    // SAFETY: the caller is the handler.
    unsafe { handling.with(|active| active.retry()) }.map(|()| status::OK)
}
