//! Mapped memory, as the core reads and writes it.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use transom_core::memory::{self, Barrier, Coherent, Device};

use super::copy;
use super::dma_buf::DmaBuf;
use super::mapping::Mapping;

/// A message that is read in place. The peer can still write it, so it is no slice.
pub type Bytes<'a> = memory::Bytes<'a, Memory>;
/// Appends a message's bytes to a buffer in shared memory.
pub type Packer<'a> = memory::Packer<'a, Memory>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Shared with a process.
    Local,
    /// As `Local`, with another way for long copies.
    Looping,
    Streaming,
    /// Coherent, but shared with an observer that only a system barrier reaches.
    Window,
    /// As `Window`, and it takes aligned words only.
    Device,
    /// A peer's dma-buf. Each read is bracketed, and a barrier ends the bracket around writes.
    DmaBuf,
}

/// A region of any kind. Words are accessed alike in all, so between processes the choice costs
/// one branch for each copy or barrier.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The `'static` is a fiction: the port owns the mappings, and the link owns the port.
    region: Coherent<'static>,
    kind: Kind,
}

impl Memory {
    pub(crate) const EMPTY: Self = Self { region: Coherent::EMPTY, kind: Kind::Local };

    /// # Safety
    /// As for [`Coherent::from_raw`], for as long as the result is used.
    pub(crate) unsafe fn local(base: NonNull<u8>, size: usize) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self { region: unsafe { Coherent::from_raw(base, size) }, kind: Kind::Local }
    }

    /// # Safety
    /// As for [`local`](Self::local).
    pub(crate) unsafe fn window(base: NonNull<u8>, size: usize, device: bool) -> Self {
        let kind = if device { Kind::Device } else { Kind::Window };
        // SAFETY: the caller vouches for the memory.
        Self { kind, ..unsafe { Self::local(base, size) } }
    }

    /// All of a mapping between processes.
    ///
    /// # Safety
    /// The result is used only while the mapping lives, and is not written if that is read-only.
    pub(crate) unsafe fn of(mapping: &Mapping) -> Self {
        // SAFETY: a mapping starts on a page, and the caller vouches for the rest.
        unsafe { Self::local(mapping.base(), mapping.len()) }
    }

    /// The same memory, which is that of a [`DmaBuf`].
    pub(crate) fn in_dma_buf(self) -> Self {
        Self { kind: Kind::DmaBuf, ..self }
    }

    fn dma_buf(&self) -> Option<Arc<DmaBuf>> {
        (self.kind == Kind::DmaBuf).then(|| DmaBuf::around(self.region.base().addr().get()))?
    }

    #[inline(never)]
    fn system_barrier(&self, barrier: Barrier) {
        self.dma_buf().inspect(|buffer| buffer.end_writing());
        // These are the kernel's `rmb` and `wmb`. Unlike a full barrier, neither stops the core until
        // its stores have left, which takes as long as the peer needs to give up their lines.
        match barrier {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has the instruction.
            Barrier::Acquire => unsafe { std::arch::x86_64::_mm_lfence() },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Barrier::Release => unsafe { std::arch::x86_64::_mm_sfence() },
            _ => Barrier::system(),
        }
    }

    /// The same memory between processes, with this way for long copies.
    #[inline(always)]
    pub(crate) fn copied_by(&self, access: copy::Access) -> Self {
        let kind = match access {
            copy::Access::Loop => Kind::Looping,
            copy::Access::Stream => Kind::Streaming,
            _ => self.kind,
        };
        Self { kind, ..*self }
    }

    fn device(&self) -> Option<Device> {
        // SAFETY: a `Device` needs no more than the constructors ask, since `coherent` lends none of it.
        (self.kind == Kind::Device).then(|| unsafe {
            Device::from_raw(self.region.base(), memory::Memory::size(&self.region))
        })
    }

    #[inline(always)]
    fn is_plain(&self, len: usize) -> bool {
        len < copy::LONG && !matches!(self.kind, Kind::Device | Kind::DmaBuf)
    }

    /// # Safety
    /// As for [`memory::Memory::read_raw`].
    #[inline(never)]
    unsafe fn read_other(&self, at: usize, to: *mut [u8]) {
        // SAFETY: the source is within the region, and the caller vouches for the target.
        unsafe {
            if let Some(device) = self.device() {
                memory::Memory::read_raw(&device, at, to);
            } else if let Some(from) = self.region.range(at, to.len()) {
                let (buffer, start) = (self.dma_buf(), from.addr().get());
                let _access = buffer.as_ref().map(|buffer| buffer.read(start..start + to.len()));
                let access = match self.kind {
                    Kind::Looping if copy::LOOPED.contains(&to.len()) => copy::Access::Loop,
                    Kind::Streaming => copy::Access::Stream,
                    _ => copy::Access::Read,
                };
                copy::copy(from.cast().as_ptr(), to.cast(), to.len(), access);
            }
        }
    }

    /// # Safety
    /// As for [`memory::Memory::write_raw`].
    #[inline(never)]
    unsafe fn write_other(&self, at: usize, from: *const [u8]) {
        // SAFETY: the target is within the region, and the caller vouches for the source.
        unsafe {
            if let Some(device) = self.device() {
                memory::Memory::write_raw(&device, at, from);
            } else if let Some(to) = self.region.range(at, from.len()) {
                let access = match self.kind {
                    Kind::Looping if from.len() > copy::STRING => copy::Access::Loop,
                    Kind::Streaming => copy::Access::Stream,
                    _ => copy::Access::Write,
                };
                // Single stores leave in order, so each would wait for its own line. Yet a stream can
                // be faster by the plain loop that `memcpy` is at these lengths.
                if !matches!(self.kind, Kind::Looping | Kind::Streaming)
                    && from.len() <= copy::STRING
                {
                    let lines = (at..at + from.len()).step_by(64);
                    lines.for_each(|at| memory::Memory::prefetch(self, at, true));
                }
                copy::copy(from.cast(), to.cast().as_ptr(), from.len(), access);
            }
        }
    }
}

impl memory::Memory for Memory {
    #[inline(always)]
    fn size(&self) -> usize {
        self.region.size()
    }

    #[inline(always)]
    fn load(&self, at: usize) -> u32 {
        self.region.load(at)
    }

    #[inline(always)]
    fn store(&self, at: usize, word: u32) {
        self.region.store(at, word);
    }

    #[inline(always)]
    fn barrier(&self, barrier: Barrier) {
        if self.kind == Kind::Local || barrier == Barrier::Compiler {
            barrier.between_cores();
        } else {
            std::hint::cold_path();
            self.system_barrier(barrier);
        }
    }

    #[inline(always)]
    fn read(&self, at: usize, to: &mut [u8]) {
        if self.is_plain(to.len()) {
            self.region.read(at, to)
        } else {
            // SAFETY: it is borrowed exclusively, and so apart from the bytes that are read.
            unsafe { self.read_other(at, to) }
        }
    }

    #[inline(always)]
    fn write(&self, at: usize, from: &[u8]) {
        if self.is_plain(from.len()) {
            self.region.write(at, from)
        } else {
            // SAFETY: it is borrowed, and so apart from the bytes that are written.
            unsafe { self.write_other(at, from) }
        }
    }

    #[inline(always)]
    unsafe fn read_raw(&self, at: usize, to: *mut [u8]) {
        // SAFETY: the caller makes the same promise.
        unsafe {
            if self.is_plain(to.len()) {
                self.region.read_raw(at, to)
            } else {
                self.read_other(at, to)
            }
        }
    }

    #[inline(always)]
    unsafe fn write_raw(&self, at: usize, from: *const [u8]) {
        // SAFETY: as above.
        unsafe {
            if self.is_plain(from.len()) {
                self.region.write_raw(at, from)
            } else {
                self.write_other(at, from)
            }
        }
    }

    // Processors drop a prefetch of Device memory.
    #[inline(always)]
    fn prefetch(&self, at: usize, write: bool) {
        self.region.prefetch(at, write);
    }

    #[inline(always)]
    fn plain(&self) -> Option<Coherent<'_>> {
        matches!(self.kind, Kind::Local | Kind::Looping | Kind::Streaming).then_some(self.region)
    }

    #[inline(always)]
    fn coherent(&self) -> Option<Coherent<'_>> {
        (self.kind != Kind::Device).then_some(self.region)
    }
}
