//! What the entry points share.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};

use crate::abi::*;
use crate::error::{Code, Result, require};

/// What the program lends for reading, and for writing or as an opaque value.
pub type In = *const c_void;
pub type Out = *mut c_void;
/// The descriptors of a list's buffers, which the provider does not need.
pub type Descriptors = *mut *mut c_void;

/// What a call returns on success.
pub trait Success {
    fn code(self) -> isize;
}

impl Success for usize {
    fn code(self) -> isize {
        self as isize
    }
}

impl Success for () {
    fn code(self) -> isize {
        0
    }
}

#[inline(always)]
pub fn code<T: Success>(call: impl FnOnce() -> Result<T>) -> isize {
    call().map_or_else(|Code(code)| -code as isize, T::code)
}

/// A type of table entry that can say `-FI_ENOSYS`.
pub trait Entry: Sized {
    const UNSUPPORTED: Option<Self>;
}

pub const fn unsupported<F: Entry>() -> Option<F> {
    F::UNSUPPORTED
}

/// A table of this type, in which each of these entries is [`unsupported`].
macro_rules! refusing {
    ($table:ident: $($entry:ident)*) => {
        $table { size: size_of::<$table>(), $($entry: $crate::calls::support::unsupported()),* }
    };
}
pub(super) use refusing;

macro_rules! impl_entry {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<R: From<i8>, $first, $($rest),*> Entry for unsafe extern "C" fn($first, $($rest),*) -> R {
            const UNSUPPORTED: Option<Self> = {
                extern "C" fn refuse<R: From<i8>, $first, $($rest),*>(_: $first, $(_: $rest),*) -> R {
                    R::from(-FI_ENOSYS as i8)
                }
                Some(refuse::<R, $first, $($rest),*>)
            };
        }
        impl_entry!($($rest)*);
    };
}

impl_entry!(A B C D E F G H I J K L);

/// # Safety
/// `text` is null or a C string.
pub unsafe fn text<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
}

/// Copies as much as `*len` has room for, and sets that to the whole length. Fails if it was less.
///
/// # Safety
/// `len` is valid, and `to` has that much room.
pub unsafe fn give(bytes: &[u8], to: Out, len: *mut usize) -> Result {
    // SAFETY: the caller vouches for both.
    unsafe {
        let room = len.replace(bytes.len());
        if !to.is_null() {
            to.copy_from(bytes.as_ptr().cast(), room.min(bytes.len()));
        }
        require(room >= bytes.len(), FI_ETOOSMALL)
    }
}

/// Copies as much of `text` as fits, and a zero.
///
/// # Safety
/// `to` has room for `len` bytes.
pub unsafe fn give_text(text: &[u8], to: *mut c_char, len: usize) {
    if let Some(room) = len.checked_sub(1) {
        let len = room.min(text.len());
        // SAFETY: the caller vouches for the room.
        unsafe {
            to.copy_from(text.as_ptr().cast(), len);
            to.add(len).write(0);
        }
    }
}

/// `fi_cq_strerror` and `fi_eq_strerror`.
pub unsafe extern "C" fn strerror<T>(
    _: *mut T,
    code: c_int,
    _: In,
    buffer: *mut c_char,
    len: usize,
) -> *const c_char {
    let text = Code(code).text();
    if !buffer.is_null() {
        // SAFETY: the program vouches for its buffer.
        unsafe { give_text(text.to_bytes(), buffer, len) };
    }
    text.as_ptr()
}

/// The commands of `fi_control` that ask for a wait object.
///
/// # Safety
/// `to` has room for an int.
pub unsafe fn give_wait_object(fd: Option<c_int>, command: c_int, to: Out) -> Result {
    let value = match (command, fd) {
        (FI_GETWAIT, fd) => fd.ok_or(Code(FI_ENODATA))?,
        (FI_GETWAITOBJ, Some(_)) => FI_WAIT_FD as c_int,
        (FI_GETWAITOBJ, None) => FI_WAIT_NONE as c_int,
        _ => return Err(Code(FI_ENOSYS)),
    };
    // SAFETY: the caller vouches for it.
    unsafe { to.cast::<c_int>().write(value) };
    Ok(())
}
