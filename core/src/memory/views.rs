//! What users get in place of a reference into shared memory.

use core::ptr::{NonNull, slice_from_raw_parts};

use zerocopy::{FromBytes, IntoBytes};

use super::{Memory, fits};

/// Bytes that a peer can still write. Copying from them is always safe.
#[derive(Debug)]
pub struct Bytes<'a, M> {
    memory: &'a M,
    at: usize,
    len: usize,
}

impl<'a, M: Memory> Bytes<'a, M> {
    pub(crate) fn new(memory: &'a M, at: u64, len: u64) -> Option<Self> {
        let (at, len) = (at.try_into().ok()?, len.try_into().ok()?);
        fits(at, len, memory.size()).then_some(Self { memory, at, len })
    }

    /// Fetches the two ends, where a reader is likeliest to start.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.memory.prefetch(self.at, false);
        self.memory.prefetch(self.at + self.len.saturating_sub(1), false);
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills `to` from `offset` on. Returns `false`, with nothing copied, if there are not that many.
    #[inline]
    #[must_use]
    pub fn copy_to(&self, offset: usize, to: &mut [u8]) -> bool {
        let within = fits(offset, to.len(), self.len);
        if within {
            self.memory.read(self.at + offset, to);
        }
        within
    }

    /// The plain value at `offset`, which need not be aligned.
    #[inline]
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Option<T> {
        let mut value = T::new_zeroed();
        self.copy_to(offset, value.as_mut_bytes()).then_some(value)
    }

    /// Where they lie, if that is ordinary coherent memory. It stays mapped while this is borrowed,
    /// but a reference to it is sound only if the peer keeps the protocol and leaves it unchanged.
    pub fn as_ptr(&self) -> Option<NonNull<[u8]>> {
        self.memory.coherent()?.range(self.at, self.len)
    }
}

/// Appends a message's bytes to a buffer of this side's region.
#[derive(Debug)]
pub struct Packer<'a, M: Memory> {
    memory: &'a M,
    at: usize,
    len: usize,
    capacity: usize,
    /// The bytes since the last multiple of 4. A region takes no write that starts between two.
    word: u32,
}

impl<'a, M: Memory> Packer<'a, M> {
    /// `at` is a multiple of 4.
    #[inline]
    pub(crate) fn new(memory: &'a M, at: usize, capacity: usize) -> Self {
        Self { memory, at, len: 0, capacity, word: 0 }
    }

    /// How many bytes have been appended.
    #[inline]
    pub fn written(&self) -> usize {
        self.len
    }

    /// Appends `bytes`. Returns `false`, with nothing appended, if they do not fit.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        // SAFETY: they are borrowed, and so apart from the bytes that are written.
        unsafe { self.push_raw(bytes) }
    }

    /// # Safety
    /// As for [`Memory::write_raw`].
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) unsafe fn push_raw(&mut self, bytes: *const [u8]) -> bool {
        if !fits(self.len, bytes.len(), self.capacity) {
            return false;
        }
        let (end, mut from) = (self.len + bytes.len(), bytes.cast::<u8>());
        while self.len != end {
            let (at, left) = (self.at + self.len, end - self.len);
            let mut step = if end == self.capacity { left } else { left & !3 };
            // SAFETY: `left` bytes at `from` are within `bytes`, for which the caller vouches.
            unsafe {
                if at.is_multiple_of(4) && step != 0 {
                    self.memory.write_raw(at, slice_from_raw_parts(from, step));
                } else if let Some(byte) = self.memory.coherent().and_then(|it| it.range(at, 1)) {
                    // The rest of a loan's word may have been written already.
                    byte.cast::<u8>().write_volatile(from.read_volatile());
                    step = 1;
                } else {
                    let before = if at.is_multiple_of(4) { 0 } else { self.word };
                    (self.word, step) =
                        (before | u32::from(from.read_volatile()) << (at % 4 * 8), 1);
                    self.memory.store(at & !3, self.word);
                }
                (self.len, from) = (self.len + step, from.add(step));
            }
        }
        true
    }

    /// All of the buffer, to be written in place, if it is ordinary coherent memory. It then counts
    /// as full.
    pub fn take_all(&mut self) -> Option<NonNull<[u8]>> {
        let all = self.memory.coherent()?.range(self.at, self.capacity)?;
        self.len = self.capacity;
        Some(all)
    }
}
