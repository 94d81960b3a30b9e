//! Pointers from C, and their checks.
//!
//! Only a C caller can make an [`In`] or an [`Out`], and by passing one promises that it is null or
//! good for the call. So their methods are safe.

use core::ffi::c_void;
use core::hint::{assert_unchecked, cold_path};
use core::ptr::{NonNull, slice_from_raw_parts_mut};

use transom_core::endpoint::Error;
use transom_core::transfer::Spans;

use crate::Failure;

/// `const T *`, for one value.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    /// The value, unless the pointer is null.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: see the module's comment.
        unsafe { self.0.as_ref() }
    }
}

/// `T *`, for a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Refuses null, for a result that the caller cannot do without. Ask before taking any effect.
    #[inline(always)]
    pub fn required(self) -> Result<Self, Failure> {
        if self.0.is_null() {
            return Err(Failure::argument("the pointer for a result is null"));
        }
        Ok(self)
    }

    /// Stores the result, unless the pointer is null.
    #[inline(always)]
    pub fn put(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: see the module's comment.
            unsafe { self.0.write(value) }
        }
    }

    /// As `put`, and `complete` then works on it there.
    #[inline(always)]
    pub fn put_with(&self, value: T, complete: impl FnOnce(&mut T)) {
        self.put(value);
        // SAFETY: as above, and it has a value now.
        if let Some(value) = unsafe { self.0.as_mut() } {
            complete(value);
        }
    }
}

/// `count` values at `start`, which may be null if there are none.
#[inline(always)]
pub fn array<T>(start: *const T, count: usize) -> Result<*mut [T], Failure> {
    let start = match NonNull::new(start.cast_mut()) {
        Some(start) => start,
        None if count == 0 => (cold_path(), NonNull::dangling()).1,
        None => return Err(Failure::argument("a pointer is null, but its length is not 0")),
    };
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::argument("a length is negative"));
    }
    Ok(slice_from_raw_parts_mut(start.as_ptr(), count))
}

/// [`array`](fn@array), of bytes.
#[inline(always)]
pub fn bytes(start: *const c_void, len: usize) -> Result<*mut [u8], Failure> {
    // One test does for null and for the length, since a host's addresses have the top bit clear.
    if cfg!(not(target_os = "none")) {
        if (start.addr().wrapping_sub(1) | len).cast_signed() >= 0 {
            // SAFETY: it has just been tested. The compiler does not see that, and would test again.
            unsafe { assert_unchecked(len.cast_signed() >= 0) };
            return Ok(slice_from_raw_parts_mut(start.cast_mut().cast(), len));
        }
        cold_path();
    }
    array(start.cast(), len)
}

/// One buffer for an operation.
///
/// # Safety
/// As for [`Spans::one`].
#[inline(always)]
pub(crate) unsafe fn one(start: *const c_void, len: usize) -> Result<Spans, Failure> {
    // SAFETY: the caller vouches for it.
    Ok(unsafe { Spans::one(bytes(start, len)?) })
}

/// A list of buffers for an operation.
///
/// # Safety
/// `list` has `count` entries, each as for [`Spans::one`].
pub(crate) unsafe fn list(list: *const Buffer, count: usize) -> Result<Spans, Failure> {
    if count > Spans::MAX {
        return Err(Error::TooManyBuffers { len: count, limit: Spans::MAX }.into());
    }
    // SAFETY: the caller vouches for the list.
    let list = unsafe { &*array(list, count)? };
    list.iter().try_for_each(|it| bytes(it.start, it.len).map(drop))?;
    let parts = list.iter().filter_map(|it| Some(bytes(it.start, it.len).ok()?.cast_const()));
    // SAFETY: and for its buffers.
    unsafe { Spans::list(parts) }.ok_or(Failure::argument("the buffers are too long together"))
}

#[repr(C)]
pub struct Buffer {
    pub start: *mut c_void,
    pub len: usize,
}
