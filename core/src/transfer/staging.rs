//! Copies between buffers in GPU memory and the host memory in which the protocols work.

#![allow(unsafe_code)]

use core::ops::Range;

use super::gpu::OnGpu;
use super::spans::Spans;
use crate::memory::Memory;

/// The most that is held on the stack between the driver and memory that it cannot have.
const BLOCK: usize = 32 << 10;
/// The most that is held of an atomic's numbers: a multiple of the size of each.
const NUMBERS: usize = 4096;

impl Spans {
    /// Whether any of the buffers is in GPU memory.
    #[inline]
    pub(crate) fn is_on_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// The GPU that copies them.
    pub(crate) fn gpu(&self) -> Option<u32> {
        self.gpu.as_ref().map(|it| it.gpu)
    }

    /// The driver's code, if a copy from or to them has failed.
    #[inline]
    pub(crate) fn gpu_failure(&self) -> Option<i32> {
        self.gpu.as_ref()?.failure()
    }

    /// Says that some of the buffers are in the memory of this GPU. All then go through `copier`.
    #[doc(hidden)]
    pub fn on_gpu(mut self, copier: &'static dyn super::Copier, gpu: u32) -> Self {
        self.gpu = Some(OnGpu::new(copier, gpu));
        self
    }

    /// Marks a part of these buffers as they are marked. It fails on its own.
    pub(super) fn mark_part(&self, mut part: Self) -> Self {
        part.gpu = self.gpu.as_ref().map(OnGpu::for_part);
        part
    }

    /// Copies to `host` from `offset` on, or the other way if `fills`.
    ///
    /// # Safety
    /// `host` is valid for that, and so are the buffers.
    pub(super) unsafe fn stage(&self, offset: usize, host: *mut [u8], fills: bool) {
        let Some(gpu) = &self.gpu else { return };
        self.each(offset, host.len(), |done, piece| {
            let start = host.cast::<u8>().wrapping_add(done);
            let part = core::ptr::slice_from_raw_parts_mut(start, piece.len());
            // SAFETY: the part is within `host`, and the caller vouches for both.
            unsafe { if fills { gpu.copy(piece, part) } else { gpu.copy(part, piece) } }
        });
    }

    /// Fills the buffers from their start with the pieces that `read` gives, in one copy for many.
    #[inline(never)]
    pub(crate) fn stage_pieces(&mut self, read: impl FnOnce(&mut dyn FnMut(usize, &[u8]))) {
        let (mut block, mut start) = (heapless::Vec::<u8, BLOCK>::new(), 0);
        read(&mut |offset, piece| {
            if block.extend_from_slice(piece).is_err() {
                self.write(start, &block);
                block.clear();
                start = offset;
                // A piece is a cell or a page of the store.
                let _ = block.extend_from_slice(piece);
            }
        });
        self.write(start, &block);
    }

    /// Copies to a region. The driver gets its address only if it is ordinary memory.
    #[inline(never)]
    pub(crate) fn stage_out(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(room) = region.coherent().and_then(|it| it.range(at, len)) {
            // SAFETY: this side writes that region, and the constructor was promised the buffers.
            return unsafe { self.stage(offset, room.as_ptr(), false) };
        }
        let mut block = [0; BLOCK];
        for done in (0..len).step_by(BLOCK) {
            let block = block.get_mut(..BLOCK.min(len - done)).unwrap_or_default();
            self.read(offset + done, block);
            region.write(at + done, block);
        }
    }

    /// As `stage_out`, from a region.
    #[inline(never)]
    pub(super) fn stage_in(&mut self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(bytes) = region.plain().and_then(|it| it.range(at, len)) {
            // SAFETY: the region is only read, and the constructor was promised the buffers.
            return unsafe { self.stage(offset, bytes.as_ptr(), true) };
        }
        let mut block = [0; BLOCK];
        for done in (0..len).step_by(BLOCK) {
            let block = block.get_mut(..BLOCK.min(len - done)).unwrap_or_default();
            region.read(at + done, block);
            self.write(offset + done, block);
        }
    }
}

/// The numbers of an atomic, which are read and written in ascending order. In GPU memory they are
/// copied a block at a time, since each copy is a call of the driver.
pub(crate) struct Numbers<'a> {
    memory: &'a mut Spans,
    /// From the start of the block to the end of the numbers.
    left: Range<usize>,
    block: heapless::Vec<u8, NUMBERS>,
    changed: bool,
}

impl<'a> Numbers<'a> {
    #[inline]
    pub fn new(memory: &'a mut Spans, range: Range<usize>) -> Self {
        Self { memory, left: range, block: heapless::Vec::new(), changed: false }
    }

    #[inline]
    pub fn read(&mut self, at: usize, to: &mut [u8]) {
        if !self.memory.is_on_gpu() {
            return self.memory.read(at, to);
        }
        if at >= self.left.start + self.block.len() {
            self.write_back();
            self.left.start = at;
            let _ = self.block.resize(self.left.len().min(NUMBERS), 0);
            self.memory.read(at, &mut self.block);
        }
        self.number(at, to.len()).into_iter().for_each(|number| to.copy_from_slice(number));
    }

    /// Replaces the number that was read last.
    #[inline]
    pub fn write(&mut self, at: usize, bytes: &[u8]) {
        if !self.memory.is_on_gpu() {
            return self.memory.write(at, bytes);
        }
        self.number(at, bytes.len()).into_iter().for_each(|number| number.copy_from_slice(bytes));
        self.changed = true;
    }

    fn number(&mut self, at: usize, size: usize) -> Option<&mut [u8]> {
        self.block.get_mut(at.checked_sub(self.left.start)?..)?.get_mut(..size)
    }

    fn write_back(&mut self) {
        if core::mem::take(&mut self.changed) {
            self.memory.write(self.left.start, &self.block);
        }
    }

    /// Writes the last block, and returns whether every copy has worked.
    #[inline]
    pub fn finish(&mut self) -> bool {
        self.write_back();
        self.memory.gpu_failure().is_none()
    }
}
