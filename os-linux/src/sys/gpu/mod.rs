//! The GPUs of this process, through a driver that is loaded when an endpoint first asks for it.

#![allow(unsafe_code)]

mod cuda;
mod cuda_api;
mod driver;
mod pins;

use std::sync::{Arc, LazyLock, OnceLock};

pub(crate) use driver::{Allocation, Driver, Handle, Result};
pub(crate) use pins::Pinnable;
use transom_core::transfer::{Copier, Spans};

use crate::GpuIpc;
use crate::sys::mapping::Mapping;

#[derive(Debug)]
pub(crate) struct Gpus {
    pub driver: Box<dyn Driver>,
    /// The GPU of the first buffer that was found on any.
    first: OnceLock<u32>,
    pins: pins::Pins,
}

impl Gpus {
    /// Fails with the reason why there is no driver. No buffer can be in GPU memory then.
    pub fn get() -> std::result::Result<&'static Self, GpuIpc> {
        static GPUS: LazyLock<std::result::Result<Gpus, GpuIpc>> = LazyLock::new(|| {
            let (first, pins) = Default::default();
            Ok(Gpus { driver: Box::new(cuda::Cuda::load()?), first, pins })
        });
        GPUS.as_ref().map_err(|&why| why)
    }

    /// The GPU in whose memory a buffer starts.
    pub fn owner(&self, buffer: *const [u8]) -> Result<Option<u32>> {
        let found = if buffer.is_empty() { None } else { self.driver.find(buffer.addr())? };
        Ok(found.map(|it| it.gpu).inspect(|&gpu| _ = self.first.set(gpu)))
    }

    /// Marks a list that has any buffer in GPU memory.
    pub fn locate(&'static self, buffers: Spans) -> Result<Spans> {
        let found = buffers.parts().iter().find_map(|&part| self.owner(part).transpose());
        Ok(match found.transpose()? {
            Some(gpu) => buffers.on_gpu(self, gpu),
            None => buffers,
        })
    }

    /// Lets a link's region be pinned once much has been staged through it.
    pub fn allow_pin(&'static self, region: Arc<Mapping>, is_writable: bool) -> Pinnable {
        self.pins.allow(&*self.driver, region, is_writable)
    }

    /// A GPU that this process uses already. Starting on another would take much of its memory.
    pub fn in_use(&self) -> Option<u32> {
        self.first.get().copied()
    }
}

impl Copier for Gpus {
    unsafe fn copy(&self, gpu: u32, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
        let (to, from) = (to.expose_provenance(), from.expose_provenance());
        [to, from].into_iter().for_each(|end| _ = self.pins.note((&*self.driver, gpu), end, len));
        // SAFETY: the caller vouches for both ends during this call.
        unsafe { self.driver.finish(self.driver.start(gpu, to, from, len)?) }
    }
}

/// A copy in flight. Dropping it waits for its end.
pub(crate) struct Copying {
    gpus: &'static Gpus,
    transfer: Option<driver::Transfer>,
}

impl Copying {
    /// # Safety
    /// Both ends stay valid until the copy has ended, or this has been dropped.
    pub unsafe fn start(
        (gpus, gpu): (&'static Gpus, u32),
        to: usize,
        from: usize,
        len: usize,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for both ends, and `finish` is always called.
        Ok(Self { gpus, transfer: Some(unsafe { gpus.driver.start(gpu, to, from, len) }?) })
    }

    /// Its result, once it has ended.
    pub fn poll(&mut self) -> Option<Result<()>> {
        match self.gpus.driver.has_ended(self.transfer?) {
            Ok(false) => None,
            // A failed look does not say that the copy has stopped.
            looked => Some(looked.and(self.finish())),
        }
    }

    fn finish(&mut self) -> Result<()> {
        // SAFETY: the transfer is taken away.
        self.transfer.take().map_or(Ok(()), |it| unsafe { self.gpus.driver.finish(it) })
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
