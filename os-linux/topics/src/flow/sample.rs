//! A sample that has been received, and what keeps it.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::LocalKey;

use transom_core::memory;
use zerocopy::FromZeros;

use super::imports::Hold;
use super::recycled::{Recycle, Recycled, Spares};
use super::shape::Short;
use crate::types::{Payload, Value};

pub(super) enum Body {
    Short,
    Held {
        hold: Hold,
        start: NonNull<u8>,
        block: u32,
    },
    /// For a reader that holds as many chunks as it can.
    Copied(Box<[Short]>),
}

// SAFETY: the pointer is into a mapping that the hold keeps, and is only read through.
unsafe impl Send for Body {}
// SAFETY: as above.
unsafe impl Sync for Body {}

/// A sample without its types. The body has `offset + len` bytes, and `header` is at most `offset`.
pub(crate) struct Received {
    pub(super) short: Short,
    pub(super) body: Body,
    pub(super) header: usize,
    pub(super) offset: usize,
    pub len: usize,
    pub(super) sequence: u64,
    pub(super) dropped: u64,
    pub label: u64,
}

pub(crate) type Raw = Recycled<Received>;

impl Recycle for Received {
    #[inline(always)]
    fn spares() -> &'static LocalKey<Spares<Self>> {
        thread_local!(static SPARES: Spares<Received> = const { Spares::new(None) });
        &SPARES
    }

    fn new() -> Self {
        let (short, body) = (Short::new_zeroed(), Body::Short);
        Self { short, body, header: 0, offset: 0, len: 0, sequence: 0, dropped: 0, label: 0 }
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.body = Body::Short;
    }
}

impl Received {
    #[inline(always)]
    fn bytes(&self, offset: usize, len: usize) -> NonNull<[u8]> {
        let start: NonNull<u8> = match &self.body {
            Body::Short => NonNull::from_ref(&self.short).cast(),
            Body::Held { start, .. } => *start,
            Body::Copied(bytes) => NonNull::from_ref(&**bytes).cast(),
        };
        // SAFETY: the callers name parts of the body.
        NonNull::slice_from_raw_parts(unsafe { start.add(offset) }, len)
    }
}

/// A sample, request or reply that has been received. Dropping it, on any thread, releases it.
///
/// It does not change while it is held, and outlasts its publisher and its subscriber. But the
/// publisher *can* write it, and Rust allows no reference to such memory. So either copy from it,
/// or vouch for the publisher with [`as_slice`](Self::as_slice) or [`as_ref`](Self::as_ref).
pub struct Sample<T: ?Sized = [u8], H = ()> {
    pub(crate) raw: Raw,
    types: PhantomData<fn(&T, H)>,
}

impl<T: Payload + ?Sized, H: Value> Sample<T, H> {
    /// Its lengths are those of the types.
    #[inline(always)]
    pub(crate) fn new(raw: Raw) -> Self {
        Self { raw, types: PhantomData }
    }

    /// The payload's length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.raw.len
    }

    /// Whether the payload is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many samples its publisher had published before it.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.raw.sequence
    }

    /// How many of its publisher's samples this subscriber has missed just before it.
    #[inline]
    pub fn dropped(&self) -> u64 {
        self.raw.dropped
    }

    /// Where the payload lies, aligned to 16. It stays there until this is dropped.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        self.raw.bytes(self.raw.offset, self.raw.len)
    }

    /// What keeps [`as_ptr`](Self::as_ptr) mapped after the release, for languages that cannot end
    /// a borrow. `None` for a sample that was copied, as short ones are.
    #[doc(hidden)]
    pub fn mapping(&self) -> Option<Arc<dyn Send + Sync>> {
        let Body::Held { hold, .. } = &self.raw.body else { return None };
        Some(hold.imports())
    }

    /// [`as_ptr`](Self::as_ptr), for the header.
    #[inline]
    #[doc(hidden)]
    pub fn header_ptr(&self) -> NonNull<[u8]> {
        self.raw.bytes(0, self.raw.header)
    }

    /// The payload's bytes, in place.
    ///
    /// # Safety
    /// The publisher keeps the protocol, as any does that uses this library's safe calls.
    #[inline]
    pub unsafe fn as_slice(&self) -> &[u8] {
        // SAFETY: they stay mapped while this is borrowed, and the caller vouches for the rest.
        unsafe { self.as_ptr().as_ref() }
    }

    /// Fills `to` from `offset` on. Returns `false`, with nothing copied, if there are not that many.
    #[inline]
    #[must_use]
    pub fn copy_to(&self, offset: usize, to: &mut [u8]) -> bool {
        copy(self.as_ptr(), offset, to)
    }

    /// A copy of the plain value at `offset` in the payload.
    #[inline]
    pub fn read<V: Value>(&self, offset: usize) -> Option<V> {
        let mut value = V::new_zeroed();
        self.copy_to(offset, value.as_mut_bytes()).then_some(value)
    }

    /// A copy of the payload's bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        to_vec(self.as_ptr())
    }

    /// A copy of the header.
    #[inline]
    pub fn header(&self) -> H {
        let mut header = H::new_zeroed();
        copy(self.header_ptr(), 0, header.as_mut_bytes());
        header
    }

    /// A copy of the header's bytes, for one whose type is known only at run time.
    pub fn header_to_vec(&self) -> Vec<u8> {
        to_vec(self.header_ptr())
    }

    /// The sealed memfd in which the payload lies, and its offset there, for a GPU or an encoder to
    /// import. `None` for a sample that was copied, as short ones are.
    pub fn file(&self) -> Option<(BorrowedFd<'_>, u64)> {
        let Body::Held { hold, block, .. } = &self.raw.body else { return None };
        let block = hold.blocks[*block as usize].get()?;
        Some((
            block.as_fd(),
            (self.as_ptr().addr().get() - block.as_non_null().addr().get()) as u64,
        ))
    }
}

impl<T: Value, H: Value> Sample<T, H> {
    /// A copy of the payload.
    #[inline]
    pub fn get(&self) -> T {
        self.read(0).expect("its length has been checked")
    }

    /// The payload, in place.
    ///
    /// # Safety
    /// As for [`as_slice`](Self::as_slice).
    #[inline]
    pub unsafe fn as_ref(&self) -> &T {
        // SAFETY: the caller makes the same promise.
        let bytes = unsafe { self.as_slice() };
        T::ref_from_prefix(bytes).expect("its length and alignment have been checked").0
    }
}

#[inline(always)]
fn copy(from: NonNull<[u8]>, offset: usize, to: &mut [u8]) -> bool {
    let within = offset.checked_add(to.len()).is_some_and(|end| end <= from.len());
    if within {
        // SAFETY: the callers' sample keeps the source, which no `&mut` overlaps.
        unsafe { memory::copy(from.cast().add(offset).as_ptr(), to.as_mut_ptr(), to.len()) };
    }
    within
}

fn to_vec(from: NonNull<[u8]>) -> Vec<u8> {
    let mut bytes = vec![0; from.len()];
    copy(from, 0, &mut bytes);
    bytes
}

impl<T: ?Sized, H> std::fmt::Debug for Sample<T, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Received { len, sequence, dropped, .. } = &*self.raw;
        let mut fields = f.debug_struct("Sample");
        fields.field("len", len).field("sequence", sequence).field("dropped", dropped).finish()
    }
}
