//! Buffers and views in GPU memory.

use std::ptr::NonNull;

use transom_core::transfer::Copier;

use super::Endpoint;
use crate::driver::held::Pinned;
use crate::sys::gpu::Gpus;
use crate::transport::gpu::Viewed;
use crate::{Error, Spans, View};

impl Endpoint {
    fn gpus(&self) -> Option<&'static Gpus> {
        self.driver.config.gpu.then(Gpus::get)?.ok()
    }

    /// Finds out where the buffers of a raw call lie.
    #[inline]
    pub(super) fn locate(&self, buffers: Spans) -> Result<Spans, Error> {
        match self.gpus() {
            Some(gpus) => gpus.locate(buffers).map_err(Error::Gpu),
            None => Ok(buffers),
        }
    }

    /// Whether a buffer starts in GPU memory, so that only the raw calls take it. Without
    /// [`Config::gpu`](crate::Config::gpu) or a driver, none does.
    #[inline]
    pub fn is_on_gpu(&self, buffer: *const [u8]) -> Result<bool, Error> {
        let owner = self.gpus().map_or(Ok(None), |gpus| gpus.owner(buffer));
        owner.map(|gpu| gpu.is_some()).map_err(Error::Gpu)
    }

    /// Copies as many bytes as both have, in whatever memory each lies, and waits.
    ///
    /// # Safety
    /// `to` is writable, `from` is readable, and they do not overlap.
    #[allow(unsafe_code)]
    #[doc(hidden)]
    pub unsafe fn copy_any(&self, to: *mut [u8], from: *const [u8]) -> Result<(), Error> {
        let (gpus, len) = (self.gpus(), to.len().min(from.len()));
        let owner = |it| gpus?.owner(it).transpose();
        let gpu = owner(to.cast_const()).or_else(|| owner(from)).transpose().map_err(Error::Gpu)?;
        // SAFETY: the caller vouches for both, and both have that many.
        unsafe {
            match gpus.zip(gpu).filter(|_| len != 0) {
                Some((gpus, gpu)) => {
                    gpus.copy(gpu, to.cast(), from.cast(), len).map_err(Error::Gpu)?
                }
                None => to.cast::<u8>().copy_from_nonoverlapping(from.cast(), len),
            }
        }
        Ok(())
    }

    pub(super) fn find_gpu_view(&mut self, view: View) -> Option<Viewed> {
        self.driver.engine.port(view.peer())?.1.medium.gpu()?.view(view.to_bits())
    }

    pub(super) fn close_gpu_view(&mut self, view: View) {
        if let Some(ipc) = self.driver.engine.port(view.peer()).and_then(|it| it.1.medium.gpu()) {
            ipc.close_view(view.to_bits());
        }
    }

    /// Where a view lies in GPU memory, to be read by kernels and copies on the GPU of its receive's
    /// buffer. It stays mapped until it is [released](Self::release), by when they must have ended.
    ///
    /// A receive gets such a view if it [asks for one](crate::Filter::view) and its own buffer is in
    /// GPU memory. For any other view this fails with [`Error::Unsupported`].
    pub fn view_on_gpu(&mut self, view: View) -> Result<NonNull<[u8]>, Error> {
        self.driver.engine.check_view(view)?;
        let (bytes, mapping) = self.find_gpu_view(view).ok_or(Error::Unsupported)?;
        self.driver.held.pins.insert(Pinned::View(view), mapping);
        Ok(bytes)
    }
}
