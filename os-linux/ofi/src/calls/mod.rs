//! The C entry points.
//!
//! Each is `unsafe` for one reason: its arguments must be as the manual page of its libfabric call
//! says. [`entries`] states that once, and turns each result into a return value.

/// Defines entry points. Those without a return type give an `ssize_t`, and are the data path.
/// The others may open and close files, and so hold off a cancel of their thread.
macro_rules! entries {
    ($($visibility:vis fn $name:ident($($parameters:tt)*) $(-> $code:ty)? $body:block)*) => {$(
        #[allow(unused_unsafe)]
        $visibility unsafe extern "C" fn $name($($parameters)*) -> entries!(@ $($code)?) {
            $(let _no_cancel = entries!(@hold $code);)?
            // SAFETY: the program keeps to libfabric's manual: its objects are open and of this
            // provider, its pointers are valid, and its buffers last until their completions.
            $crate::calls::support::code(#[inline(always)] || unsafe { $body }) as _
        }
    )*};
    (@hold $code:ty) => { transom_linux::NoCancel::enter() };
    (@) => { isize };
    (@ $code:ty) => { $code };
}

mod atomic;
mod counter;
mod domain;
mod endpoint;
mod events;
mod fabric;
mod handles;
mod import;
mod message;
mod object;
mod queue;
mod region;
mod rma;
mod support;
mod vector;

pub use fabric::open as open_fabric;
pub use support::text;
