//! The user's side of a transfer: a buffer, or a short list of them.

#![allow(unsafe_code)]

use core::ptr::{from_ref, slice_from_raw_parts_mut};

use crate::layout::MAX_SPANS;
use crate::link::Source;
use crate::memory::{self, Memory, Packer};

/// Room for bytes that arrive, in one piece or several.
pub trait Sink {
    /// How many bytes fit.
    fn capacity(&self) -> usize;

    /// Copies `len` bytes from `at` in a region, to `offset` and on.
    fn copy_from(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize);
}

impl Sink for [u8] {
    #[inline]
    fn capacity(&self) -> usize {
        self.len()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_from(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(room) = self.get_mut(offset..).and_then(|rest| rest.get_mut(..len)) {
            region.read(at, room);
        }
    }
}

/// Part of a buffer.
#[inline]
fn within(buffer: *mut [u8], offset: usize, len: usize) -> Option<*mut [u8]> {
    let start = buffer.cast::<u8>().wrapping_add(offset);
    (len <= buffer.len().checked_sub(offset)?).then(|| slice_from_raw_parts_mut(start, len))
}

/// Up to [`Spans::MAX`] buffers that an operation treats as one. It does not own or borrow them.
// They may lie in a segment that a peer writes, so no reference to them is ever made.
#[derive(Debug, Default)]
pub struct Spans {
    parts: heapless::Vec<*mut [u8], { Self::MAX }>,
    len: usize,
    #[cfg(feature = "gpu")]
    pub(super) gpu: Option<super::gpu::OnGpu>,
    /// Whether their receiver has said that it copies them to GPU memory.
    #[cfg(feature = "gpu")]
    pub(crate) goes_to_gpu: bool,
}

// SAFETY: the constructors' callers promise the memory to this value, whichever thread holds it.
unsafe impl Send for Spans {}

impl Spans {
    /// The longest list.
    pub const MAX: usize = MAX_SPANS as usize;

    /// One buffer.
    ///
    /// # Safety
    /// Until the operation that takes this value completes, the buffer stays allocated and nothing
    /// else writes it. If that fills it, as a receive or a read does, or if the value is used as a
    /// [`Sink`], it is writable and nothing else reads it.
    #[inline]
    pub unsafe fn one(buffer: *const [u8]) -> Self {
        let mut spans = Self {
            parts: heapless::Vec::new(),
            len: buffer.len(),
            #[cfg(feature = "gpu")]
            gpu: None,
            #[cfg(feature = "gpu")]
            goes_to_gpu: false,
        };
        let _ = spans.parts.push(buffer.cast_mut());
        spans
    }

    /// Several buffers, or `None` if they are more than [`MAX`](Self::MAX).
    ///
    /// # Safety
    /// As for [`one`](Self::one), for each buffer.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub unsafe fn list(buffers: impl IntoIterator<Item = *const [u8]>) -> Option<Self> {
        let mut spans = Self::default();
        for buffer in buffers {
            spans.parts.push(buffer.cast_mut()).ok()?;
            spans.len = spans.len.checked_add(buffer.len())?;
        }
        Some(spans)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.parts.clear();
        self.len = 0;
        #[cfg(feature = "gpu")]
        {
            (self.gpu, self.goes_to_gpu) = (None, false);
        }
    }

    /// Forgets the buffers, and keeps a value in their place.
    #[inline]
    pub(crate) fn park<T: Copy>(&mut self, value: &T) {
        const { assert!(size_of::<T>() <= Self::MAX * size_of::<*mut [u8]>()) };
        self.clear();
        // SAFETY: it fits that room, which holds no buffer.
        unsafe {
            self.parts
                .as_mut_ptr()
                .cast::<u8>()
                .copy_from_nonoverlapping(from_ref(value).cast(), size_of::<T>())
        }
    }

    /// # Safety
    /// A `T` has been [parked](Self::park), and this has not been assigned to or moved since.
    #[inline]
    pub(crate) unsafe fn parked<T: Copy>(&self) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.parts.as_ptr().cast::<T>().read_unaligned() }
    }

    /// Takes the first `len` bytes away, and returns them.
    pub(crate) fn split_off_front(&mut self, len: usize) -> Self {
        let range = |from, len| {
            let mut part = Self::default();
            while let Some(piece) = self.piece(from + part.len, len - part.len)
                && part.parts.push(piece).is_ok()
            {
                part.len += piece.len();
            }
            part
        };
        let (front, rest) = (range(0, len), range(len, self.len.saturating_sub(len)));
        #[cfg(feature = "gpu")]
        let (front, rest) = (self.mark_part(front), self.mark_part(rest));
        *self = rest;
        front
    }

    /// Copies `bytes` to `offset` and on, as far as they fit.
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        #[cfg(feature = "gpu")]
        if self.is_on_gpu() {
            // SAFETY: the bytes are only read, and the constructor was promised the buffers.
            return unsafe { self.stage(offset, (&raw const *bytes).cast_mut(), true) };
        }
        self.each(offset, bytes.len(), |done, piece| {
            // SAFETY: the constructor was promised this buffer for writing, and the pieces are no
            // longer together than `bytes`.
            unsafe { memory::copy(bytes.as_ptr().add(done), piece.cast(), piece.len()) }
        });
    }

    /// Fills `to` from `offset` on, as far as there are bytes.
    pub(crate) fn read(&self, offset: usize, to: &mut [u8]) {
        #[cfg(feature = "gpu")]
        if self.is_on_gpu() {
            // SAFETY: `to` is borrowed exclusively, and the constructor was promised the buffers.
            return unsafe { self.stage(offset, to, false) };
        }
        self.each(offset, to.len(), |done, piece| {
            // SAFETY: the constructor was promised this buffer, and `to` has room for all the pieces.
            unsafe { memory::copy(piece.cast(), to.as_mut_ptr().add(done), piece.len()) }
        });
    }

    /// The buffer, if there is just one.
    #[inline]
    pub(crate) fn only(&self) -> Option<Raw> {
        #[cfg(feature = "gpu")]
        (!self.is_on_gpu()).then_some(())?;
        if let [bytes] = self.parts[..] { Some(Raw(bytes)) } else { None }
    }

    /// The first `len` bytes, if they lie in one piece.
    #[inline]
    pub(crate) fn first(&self, len: usize) -> Option<Raw> {
        #[cfg(feature = "gpu")]
        (!self.is_on_gpu()).then_some(())?;
        within(*self.parts.first()?, 0, len).map(Raw)
    }

    /// The buffers.
    #[inline]
    pub fn parts(&self) -> &[*mut [u8]] {
        &self.parts
    }

    /// The bytes from `offset` on that lie in one piece, and at most `len` of them.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn piece(&self, mut offset: usize, len: usize) -> Option<*mut [u8]> {
        for &part in &self.parts {
            if offset < part.len() && len != 0 {
                let start = part.cast::<u8>().wrapping_add(offset);
                return Some(slice_from_raw_parts_mut(start, len.min(part.len() - offset)));
            }
            offset = offset.checked_sub(part.len())?;
        }
        None
    }

    /// As `piece`, unless it is in GPU memory, which no engine for host memory may get.
    #[inline]
    pub(crate) fn host_piece(&self, offset: usize, len: usize) -> Option<*mut [u8]> {
        #[cfg(feature = "gpu")]
        (!self.is_on_gpu()).then_some(())?;
        self.piece(offset, len)
    }

    /// Calls `each` with the pieces of `len` bytes from `offset` on, and how far in each starts.
    #[inline]
    pub(crate) fn each(&self, offset: usize, len: usize, mut each: impl FnMut(usize, *mut [u8])) {
        let mut done = 0;
        while let Some(piece) = self.piece(offset + done, len - done) {
            each(done, piece);
            done += piece.len();
        }
    }

    /// These bytes, if the first buffer has them all. Small processors do without this look.
    #[inline]
    fn in_first(&self, offset: usize, len: usize) -> Option<*mut [u8]> {
        within(*self.parts.first().filter(|_| usize::BITS == 64)?, offset, len)
    }

    fn gather(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        let mut packer = Packer::new(region, at, len);
        // SAFETY: the constructor was promised each buffer.
        self.each(offset, len, |_, piece| _ = unsafe { packer.push_raw(piece) });
    }

    fn scatter(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        // SAFETY: the constructor was promised each buffer for writing.
        self.each(offset, len, |done, piece| unsafe { region.read_raw(at + done, piece) });
    }
}

/// One buffer of a list, for as long as the list's promise holds.
#[derive(Clone, Copy)]
pub(crate) struct Raw(*mut [u8]);

impl Source for Raw {
    #[inline]
    fn size(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(bytes) = within(self.0, offset, len) {
            // SAFETY: the list's constructor was promised this buffer.
            unsafe { region.write_raw(at, bytes) }
        }
    }
}

impl Sink for Raw {
    #[inline]
    fn capacity(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn copy_from(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(room) = within(self.0, offset, len) {
            // SAFETY: the list's constructor was promised this buffer for writing.
            unsafe { region.read_raw(at, room) }
        }
    }
}

impl Source for Spans {
    #[cfg(feature = "gpu")]
    #[inline]
    fn can_fail(&self) -> bool {
        self.is_on_gpu()
    }

    #[cfg(feature = "gpu")]
    #[inline]
    fn has_failed(&self) -> bool {
        self.gpu_failure().is_some()
    }

    #[cfg(feature = "gpu")]
    #[inline]
    fn meets_gpu(&self) -> bool {
        self.is_on_gpu() || self.goes_to_gpu
    }

    #[inline]
    fn size(&self) -> usize {
        self.len
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        #[cfg(feature = "gpu")]
        if self.is_on_gpu() {
            return self.stage_out(offset, len, region, at);
        }
        match self.in_first(offset, len) {
            // SAFETY: the constructor was promised this buffer.
            Some(bytes) => unsafe { region.write_raw(at, bytes) },
            None => self.gather(offset, len, region, at),
        }
    }
}

impl Sink for Spans {
    #[inline]
    fn capacity(&self) -> usize {
        self.len
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_from(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        #[cfg(feature = "gpu")]
        if self.is_on_gpu() {
            return self.stage_in(offset, len, region, at);
        }
        match self.in_first(offset, len) {
            // SAFETY: the constructor was promised this buffer for writing.
            Some(room) => unsafe { region.read_raw(at, room) },
            None => self.scatter(offset, len, region, at),
        }
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicU32;

    use super::*;
    use crate::memory::Coherent;

    #[test]
    fn every_split_and_range_of_a_list_is_gathered_in_order() {
        let bytes: [u8; 14] = core::array::from_fn(|i| i as u8 + 1);
        let cuts = (0..=14).flat_map(|a| (a..=14).map(move |b| (a, b)));
        for ((a, b), (from, to)) in cuts.clone().flat_map(|c| cuts.clone().map(move |r| (c, r))) {
            let parts = [&bytes[..a], &bytes[a..b], &bytes[b..]].map(core::ptr::from_ref);
            // SAFETY: `bytes` outlives the list, which is only read.
            let spans = unsafe { Spans::list(parts) }.unwrap();
            let words = [const { AtomicU32::new(u32::MAX) }; 6];
            // SAFETY: there is one thread.
            let region = unsafe { Coherent::new(&words) };
            spans.copy_to(from, to - from, &region, 4);
            let mut copy = [0; 14];
            region.read(4, &mut copy);
            assert_eq!(copy[..to - from], bytes[from..to], "cut at {a} and {b}");
            assert_eq!(region.load(4 + (to - from).next_multiple_of(4)), u32::MAX);
        }
    }
}
