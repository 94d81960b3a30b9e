//! Keeps `pthread_cancel` from acting inside this library.
//!
//! A cancel unwinds its thread from within `close`, `read` and the like, which Rust code cannot
//! survive. Holding one off takes two locked instructions, too many for a small message. So the data
//! path calls no such function of the C library, and every other path holds a [`NoCancel`].

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::marker::PhantomData;

/// glibc and musl agree on this value.
const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, former: *mut c_int) -> c_int;
}

/// While it lives, a cancel of this thread stays pending.
#[derive(Debug)]
#[must_use]
pub struct NoCancel(c_int, PhantomData<*const ()>);

impl NoCancel {
    /// Holds cancels off from now on.
    #[inline]
    pub fn enter() -> Self {
        Self(set(PTHREAD_CANCEL_DISABLE), PhantomData)
    }
}

impl Drop for NoCancel {
    #[inline]
    fn drop(&mut self) {
        set(self.0);
    }
}

#[inline]
fn set(state: c_int) -> c_int {
    let mut former = 0;
    // SAFETY: it writes one `int`, and is itself no cancellation point.
    unsafe { pthread_setcancelstate(state, &mut former) };
    former
}
