//! Where the header and the payload lie in a sample.

use std::ptr::NonNull;

use transom_core::memory::Coherent;
use transom_linux::Segment;
use transom_patterns::ring::{INLINE, MAX_LEN};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Result};
use crate::types::ALIGN;

/// The most blocks of a pool. They grow by half, up to 1 GiB each.
pub(super) const MAX_BLOCKS: usize = 64;

/// A private copy of a sample that lies in its entry. Longer copies are rows of these.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(16))]
pub(super) struct Short(pub [u8; INLINE.next_multiple_of(ALIGN)]);

/// The sizes of a flow's header and payload. A payload of 0 has any length.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub header: usize,
    pub payload: usize,
}

impl Shape {
    pub fn without_header(payload: usize) -> Self {
        Self { header: 0, payload }
    }

    /// Where the payload starts. In a chunk, that is on a cache line.
    #[inline(always)]
    pub(super) fn offset(self, is_inline: bool) -> usize {
        let mask = if is_inline { ALIGN - 1 } else { 63 };
        self.header.saturating_add(mask) & !mask
    }

    #[inline(always)]
    pub(super) fn takes(self, len: usize) -> bool {
        self.payload == 0 || len == self.payload
    }

    #[inline(always)]
    pub fn check(self, len: usize) -> Result<()> {
        if !self.takes(len) {
            Err(Error::WrongLength { len, size: self.payload })
        } else if len.saturating_add(self.offset(false)) > MAX_LEN {
            Err(Error::TooLong(len))
        } else {
            Ok(())
        }
    }
}

/// # Safety
/// The result is used only while the segment lives, and is not written if that is imported.
#[inline(always)]
pub(super) unsafe fn memory<A>(segment: &Segment<A>) -> Coherent<'static> {
    let bytes: NonNull<[u8]> = segment.as_non_null();
    // SAFETY: it starts on a page, this crate makes no reference to all of it, and the caller
    // vouches for the rest.
    unsafe { Coherent::from_raw(bytes.cast(), bytes.len()) }
}
