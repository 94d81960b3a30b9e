//! The objects that the program holds.

use std::ffi::c_int;
use std::sync::Arc;

use super::support::{Out, unsupported};
use crate::abi::{fi_ops, fid};
use crate::domain::{Domain, Shared};

/// libfabric's record, which starts with a `fid`, and after it the provider's part.
#[repr(C)]
pub struct Object<Record, Own> {
    pub record: Record,
    pub own: Own,
}

impl<Record, Own> Object<Record, Own> {
    /// # Safety
    /// `to` is valid.
    pub unsafe fn give(record: Record, own: Own, to: *mut *mut Record) {
        // SAFETY: the caller vouches for it.
        unsafe { to.write(Box::into_raw(Box::new(Self { record, own })).cast()) }
    }

    /// # Safety
    /// `object` came from [`give`](Self::give) for these types, and is open.
    #[inline(always)]
    pub unsafe fn own<'a, T>(object: *mut T) -> &'a Own {
        // SAFETY: the caller vouches for it. The record is the program's, and is not borrowed.
        unsafe { &(*object.cast::<Self>()).own }
    }

    /// # Safety
    /// As for [`own`](Self::own), and nothing uses it again.
    pub unsafe fn free(object: *mut fid) {
        // SAFETY: the caller vouches for it.
        drop(unsafe { Box::from_raw(object.cast::<Self>()) });
    }
}

/// An object's place in its domain.
pub struct Place {
    pub domain: Arc<Shared>,
    pub index: usize,
}

impl Place {
    pub fn parts(&self) -> (&Arc<Shared>, usize) {
        (&self.domain, self.index)
    }
    /// # Safety
    /// As for [`Shared::with`].
    #[inline(always)]
    pub unsafe fn with<T>(&self, call: impl FnOnce(&mut Domain, usize) -> T) -> T {
        // SAFETY: the caller vouches for `call`.
        unsafe {
            self.domain.with(
                #[inline(always)]
                |domain| call(domain, self.index),
            )
        }
    }

    /// # Safety
    /// As for [`Shared::control`].
    pub unsafe fn control<T>(&self, call: impl FnOnce(&mut Domain, usize) -> T) -> T {
        // SAFETY: the caller vouches for `call`.
        unsafe { self.domain.control(|domain| call(domain, self.index)) }
    }
}

pub fn head(class: c_int, context: Out, ops: &'static fi_ops) -> fid {
    fid { fclass: class as usize, context, ops: table(ops) }
}

/// Whether an object has this table. Its class would not tell it from another provider's.
///
/// # Safety
/// The object is open.
pub unsafe fn has_table(object: *mut fid, ops: &'static fi_ops) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { (*object).ops == table(ops) }
}

/// libfabric's records point to their tables as if it wrote them. It never does.
pub fn table<T>(table: &'static T) -> *mut T {
    std::ptr::from_ref(table).cast_mut()
}

/// The table of an object that can only be closed.
pub const fn closing(close: unsafe extern "C" fn(*mut fid) -> c_int) -> fi_ops {
    fi_ops {
        size: size_of::<fi_ops>(),
        close: Some(close),
        bind: unsupported(),
        control: unsupported(),
        ops_open: unsupported(),
        // Without an entry, `fi_tostr` describes the object itself.
        tostr: None,
        ops_set: unsupported(),
    }
}
