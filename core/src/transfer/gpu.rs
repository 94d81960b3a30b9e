//! All that the core knows of GPU memory: the CPU may not touch it, and a copy of it can fail.

#![allow(unsafe_code)]

use core::fmt::Debug;
use core::panic::RefUnwindSafe;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::layout::ADDRESS_GPU;

/// The platform's way to reach GPU memory.
pub trait Copier: Debug + Sync + RefUnwindSafe {
    /// Copies with the help of this GPU, and waits. Either end may be in any kind of memory. An
    /// error is the driver's code, which is not 0.
    ///
    /// # Safety
    /// `len` bytes at `from` are readable, as many at `to` are writable, and they do not overlap.
    unsafe fn copy(&self, gpu: u32, to: *mut u8, from: *const u8, len: usize) -> Result<(), i32>;
}

/// What a list of buffers carries if any of them is in GPU memory.
#[derive(Debug)]
pub(super) struct OnGpu {
    copier: &'static dyn Copier,
    pub gpu: u32,
    /// The code of the first copy that failed, or 0. A source is only borrowed while it is copied.
    failure: AtomicI32,
}

impl OnGpu {
    pub fn new(copier: &'static dyn Copier, gpu: u32) -> Self {
        Self { copier, gpu, failure: AtomicI32::new(0) }
    }

    /// A record of its own for a part of the buffers, which fails on its own.
    pub fn for_part(&self) -> Self {
        Self::new(self.copier, self.gpu)
    }

    pub fn failure(&self) -> Option<i32> {
        Some(self.failure.load(Relaxed)).filter(|&code| code != 0)
    }

    /// Copies as many bytes as both have, unless an earlier copy has failed.
    ///
    /// # Safety
    /// As for [`Copier::copy`].
    pub unsafe fn copy(&self, to: *mut [u8], from: *const [u8]) {
        let len = to.len().min(from.len());
        if self.failure().is_none()
            // SAFETY: the caller vouches for both, and both have that many.
            && let Err(code) = unsafe { self.copier.copy(self.gpu, to.cast(), from.cast(), len) }
        {
            self.failure.store(code, Relaxed);
        }
    }
}

/// Whether an address in an offer or a grant names GPU memory.
pub(crate) fn is_gpu_address(address: u64) -> bool {
    (address >> 32) as u32 & ADDRESS_GPU != 0
}
