//! How a failure or a panic becomes a status, and a text for whoever asks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use transom_c_core::calls::Outcome;
use transom_c_core::{Failure, Status, status};
use transom_linux::{NoCancel, SetupError, WindowError};

thread_local! {
    /// Try calls fail all the time, so it is put in words only on request.
    static LAST: Cell<Failure> = const { Cell::new(Failure::Library(status::OK, "")) };
    /// The reason behind the last [`Failure::Recorded`].
    static REASON: RefCell<String> = const { RefCell::new(String::new()) };
    /// What `transom_last_error` has returned.
    static SHOWN: Cell<Option<CString>> = const { Cell::new(None) };
}

/// Runs the whole of a C function.
#[inline(always)]
pub fn guard(call: impl FnOnce() -> Outcome) -> Status {
    let call = AssertUnwindSafe(call);
    catch_unwind(
        #[inline(always)]
        move || { call }.0().unwrap_or_else(failed),
    )
    .unwrap_or_else(panicked)
}

/// As `guard`, for one that is off the data path, and so may open and close files.
pub fn guard_setup(call: impl FnOnce() -> Outcome) -> Status {
    let _no_cancel = NoCancel::enter();
    guard(call)
}

#[cold]
#[inline(never)]
pub fn failed(failure: Failure) -> Status {
    LAST.set(failure);
    failure.status()
}

#[cold]
fn panicked(payload: Box<dyn Any + Send>) -> Status {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let text = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
    failed(record(status::PANICKED, format_args!("a bug in Transom: {text}")))
}

/// A failure whose reason has values in it.
pub fn record(status: Status, reason: impl Display) -> Failure {
    // It is gone in a destructor that runs late in the thread's exit.
    let _ = REASON.try_with(|kept| kept.replace(reason.to_string()));
    Failure::Recorded(status)
}

pub fn status_of(error: &SetupError) -> Status {
    use SetupError::*;
    match error {
        EmptyName | NameTooLong { .. } | BadName(..) | BadAddress { .. } => status::BAD_NAME,
        NameTaken(_) | NotASocket(_) => status::NAME_TAKEN,
        Absent(_) => status::ABSENT,
        Busy(_) | Window(WindowError::NoAnswer(_) | WindowError::CloseUnanswered) => status::BUSY,
        Window(_) => status::WINDOW_ERROR,
        UserNotAllowed(_) | NotAllowedByPeer => status::NOT_ALLOWED,
        TooManyPeers(_) => status::TOO_MANY_PEERS,
        PeerIsFull(_) | Refused => status::REFUSED,
        Handshake(_) | Link(_) => status::LINK_ERROR,
        NotShareable => status::BAD_ARGUMENT,
        Setting { .. } => status::BAD_SETTING,
        Os { .. } => status::OS_ERROR,
        _ => status::FAILED,
    }
}

pub fn setup(error: SetupError) -> Failure {
    let failure = record(status_of(&error), &error);
    set_errno(&error);
    failure
}

pub fn set_errno(error: &SetupError) {
    if let SetupError::Os { error, .. } = error {
        // SAFETY: the C library gives each thread its own.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn transom_last_error() -> *const c_char {
    let failure = LAST.get();
    let text = match failure {
        Failure::Recorded(_) => REASON.try_with(|reason| reason.borrow().clone()).ok(),
        _ => Some(failure.to_string()),
    };
    let shown = text.and_then(|text| CString::new(text).ok()).and_then(|text| {
        let start = text.as_ptr();
        SHOWN.try_with(|shown| shown.set(Some(text))).ok().map(|()| start)
    });
    shown.unwrap_or(status::text(failure.status()).as_ptr())
}
