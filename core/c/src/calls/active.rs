//! Handlers in C, and the calls that they make.

use core::ffi::c_void;
use core::ptr::{from_mut, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use transom_core::endpoint::{self, Error};

use super::{Outcome, done};
use crate::records::{Active, Endpoint, from_peer};
use crate::{Backend, Failure, arguments, status};

pub type Handler = Option<unsafe extern "C" fn(*mut Endpoint, *const Active, *mut c_void)>;

/// The active message that an endpoint's handler has been called for, if one runs. C never holds
/// the core's value itself, and so cannot keep it for too long.
#[derive(Default)]
pub struct Handling(AtomicPtr<()>);

impl Handling {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// # Safety
    /// If a handler runs, it is the caller.
    unsafe fn with<T>(&self, call: impl FnOnce(&mut endpoint::Active) -> T) -> Result<T, Failure> {
        // SAFETY: it is set only while `Callback::call` holds the message and does not use it.
        let active = unsafe { self.0.load(Relaxed).cast::<endpoint::Active>().as_mut() };
        active.map(call).ok_or(Failure::argument("no handler of this endpoint is running"))
    }
}

/// A handler with its context.
#[derive(Clone, Copy)]
pub struct Callback {
    function: unsafe extern "C" fn(*mut Endpoint, *const Active, *mut c_void),
    context: *mut c_void,
}

// SAFETY: the header says that a handler runs in whichever context makes progress.
unsafe impl Send for Callback {}

impl Callback {
    /// Calls it for the endpoint with this handle, whose [`Backend::handling`] is `handling`.
    #[inline]
    #[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the handle is only passed on")]
    pub fn call(&self, handle: *mut Endpoint, handling: &Handling, active: &mut endpoint::Active) {
        let (payload, len) = (active.payload.as_ptr().cast(), active.payload.len());
        let seen = Active { peer: from_peer(active.peer), header: active.header, payload, len };
        handling.0.store(from_mut(active).cast(), Relaxed);
        // SAFETY: `set_handler` was promised a function that takes these, and returns.
        unsafe { (self.function)(handle, &seen, self.context) };
        handling.0.store(null_mut(), Relaxed);
    }
}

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
