//! The program's side of one operation.

use std::ffi::c_void;
use std::ptr::{NonNull, slice_from_raw_parts_mut};

use transom_linux::Spans;
#[cfg(feature = "gpu")]
use transom_linux::{Endpoint, Error};

use crate::abi::FI_EINVAL;
use crate::error::{Result, require};
use crate::limits::MAX_SIZE;

/// An argument for a slow way, which is then put in memory only if that way is taken.
#[inline(always)]
pub fn copied<T>(value: T) -> T {
    std::hint::black_box(value)
}

/// Up to [`Spans::MAX`] of the program's buffers. Making one is the promise that they stay valid.
#[derive(Clone, Copy)]
pub struct Buffers {
    parts: [*mut [u8]; Spans::MAX],
    count: usize,
    len: usize,
}

impl Buffers {
    pub const NONE: Self = Self {
        parts: [slice_from_raw_parts_mut(NonNull::dangling().as_ptr(), 0); _],
        count: 0,
        len: 0,
    };

    /// # Safety
    /// As for [`Spans::one`]. An injected buffer need last only for the call.
    #[inline(always)]
    pub unsafe fn one(start: *const c_void, len: usize) -> Self {
        let mut buffers = Self { count: 1, len, ..Self::NONE };
        if !start.is_null() {
            buffers.parts[0] = slice_from_raw_parts_mut(start.cast_mut().cast(), len);
        } else {
            buffers.len = 0;
        }
        buffers
    }

    /// # Safety
    /// As for [`one`](Self::one), for what `part` makes of each of the `count` items.
    #[inline(always)]
    pub unsafe fn list<T>(
        items: *const T,
        count: usize,
        part: impl Fn(&T) -> (*mut c_void, usize),
    ) -> Result<Self> {
        require(count <= Spans::MAX, FI_EINVAL)?;
        let mut buffers = Self { count, ..Self::NONE };
        for index in 0..count {
            // SAFETY: the caller vouches for the items and their buffers.
            let one = unsafe {
                let (start, len) = part(&*items.add(index));
                Self::one(start, len)
            };
            (buffers.parts[index], buffers.len) =
                (one.parts[0], buffers.len.saturating_add(one.len));
        }
        require(buffers.len <= MAX_SIZE, FI_EINVAL)?;
        Ok(buffers)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn start(&self) -> *mut c_void {
        if self.len == 0 { std::ptr::null_mut() } else { self.parts[0].cast() }
    }

    #[inline(always)]
    pub fn spans(&self) -> Spans {
        // SAFETY: the constructors were promised this.
        unsafe {
            match self.count {
                0 | 1 => Spans::one(self.parts[0]),
                count => {
                    let parts = copied(self.parts).into_iter().take(count);
                    let parts = parts.map(|part| part.cast_const());
                    Spans::list(parts).expect("the constructor has checked the list")
                }
            }
        }
    }

    /// The bytes, if they are at most so many and lie in one piece.
    #[inline(always)]
    pub fn as_slice(&self, most: usize) -> Option<&[u8]> {
        // SAFETY: the constructors were promised this.
        (self.count <= 1 && self.len <= most).then(|| unsafe { &*self.parts[0] })
    }

    /// Up to `len` of the bytes from `offset` on.
    pub fn range(&self, mut offset: usize, len: usize) -> Self {
        let mut range = Self::NONE;
        for &part in &self.parts[..self.count] {
            let skipped = offset.min(part.len());
            let taken = (part.len() - skipped).min(len - range.len);
            offset -= skipped;
            if taken != 0 {
                range.parts[range.count] =
                    slice_from_raw_parts_mut(part.cast::<u8>().wrapping_add(skipped), taken);
                (range.count, range.len) = (range.count + 1, range.len + taken);
            }
        }
        range
    }

    /// As many of those as lie in one piece.
    pub fn piece(&self, offset: usize, len: usize) -> *mut [u8] {
        self.range(offset, len).parts[0]
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        // SAFETY: the constructors were promised this.
        self.parts[..self.count].iter().for_each(|&part| bytes.extend(unsafe { &*part }));
    }

    /// Copies as many bytes as fit into buffers that were given for a result.
    pub fn fill(&self, mut bytes: &[u8]) {
        for &part in &self.parts[..self.count] {
            let (first, rest) = bytes.split_at(part.len().min(bytes.len()));
            // SAFETY: the constructors were promised this, and `bytes` is the provider's own.
            unsafe { part.cast::<u8>().copy_from_nonoverlapping(first.as_ptr(), first.len()) };
            bytes = rest;
        }
    }
}

/// The same copies, for buffers that may be in GPU memory.
#[cfg(feature = "gpu")]
impl Buffers {
    pub fn append_any(&self, by: &Endpoint, bytes: &mut Vec<u8>) -> Result<(), Error> {
        self.parts[..self.count].iter().try_for_each(|&part| {
            let start = bytes.len();
            bytes.resize(start + part.len(), 0);
            // SAFETY: the constructors were promised this, and `bytes` is the provider's own.
            unsafe { by.copy_any(&raw mut bytes[start..], part) }
        })
    }

    pub fn fill_any(&self, by: &Endpoint, mut bytes: &[u8]) -> Result<(), Error> {
        self.parts[..self.count].iter().try_for_each(|&part| {
            let first = bytes.split_off(..part.len().min(bytes.len())).unwrap_or_default();
            // SAFETY: as above.
            unsafe { by.copy_any(part, first) }
        })
    }
}
