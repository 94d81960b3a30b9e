//! A handler in C, and the active message that it has been called for.

use core::ffi::c_void;
use core::ptr::{from_mut, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use transom_core::endpoint;

use crate::Failure;
use crate::records::{Active, Endpoint, from_peer};

/// What C passes for a handler.
pub type Handler = Option<unsafe extern "C" fn(*mut Endpoint, *const Active, *mut c_void)>;

/// The active message that an endpoint's handler has been called for, if one runs. C never holds
/// the core's value itself, and so cannot keep it for too long.
#[derive(Default)]
pub struct Handling(AtomicPtr<()>);

impl Handling {
    /// No handler runs.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// # Safety
    /// If a handler runs, it is the caller.
    pub(crate) unsafe fn with<T>(
        &self,
        call: impl FnOnce(&mut endpoint::Active) -> T,
    ) -> Result<T, Failure> {
        // SAFETY: it is set only while `Callback::call` holds the message and does not use it.
        let active = unsafe { self.0.load(Relaxed).cast::<endpoint::Active>().as_mut() };
        active.map(call).ok_or(Failure::argument("no handler of this endpoint is running"))
    }
}

/// A handler with its context.
#[derive(Clone, Copy)]
pub struct Callback {
    pub(crate) function: unsafe extern "C" fn(*mut Endpoint, *const Active, *mut c_void),
    pub(crate) context: *mut c_void,
}

// SAFETY: the header says that a handler runs in whichever context makes progress.
unsafe impl Send for Callback {}

impl Callback {
    /// Calls it for the endpoint with this handle, and its [`handling`](crate::Backend::handling).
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
