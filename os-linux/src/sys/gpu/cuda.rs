//! NVIDIA's driver. It works in each GPU's primary context, which the CUDA runtime uses too, and
//! leaves the calling thread's own context as it was.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::cuda_api::*;
use super::driver::{Allocation, Driver, Handle, Result, Transfer};
use crate::GpuIpc;
use crate::sys::cancel::NoCancel;

#[derive(Debug)]
pub(super) struct Cuda {
    api: Api,
    gpus: Mutex<BTreeMap<u32, Gpu>>,
}

/// What is kept for a GPU, for as long as the process lives.
#[derive(Debug)]
struct Gpu {
    context: usize,
    /// Each copy in flight has a stream to itself, so that a short one never waits for a long one.
    idle_streams: Vec<usize>,
}

/// A context that is current on this thread.
struct Current<'a> {
    api: &'a Api,
    _no_cancel: NoCancel,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: the context was pushed, and the result has its place.
        unsafe { (self.api.cuCtxPopCurrent_v2)(&mut null_mut()) };
    }
}

fn check(code: CUresult) -> Result<()> {
    if code == CUDA_SUCCESS { Ok(()) } else { Err(code) }
}

fn stream(transfer: Transfer) -> CUstream {
    with_exposed_provenance_mut(transfer.name)
}

impl Cuda {
    pub fn load() -> std::result::Result<Self, GpuIpc> {
        let _no_cancel = NoCancel::enter();
        let api = Api::load().or(Err(GpuIpc::NoDriver))?;
        // SAFETY: it takes no pointer.
        check(unsafe { (api.cuInit)(0) }).map_err(GpuIpc::DriverFailed)?;
        Ok(Self { api, gpus: Mutex::default() })
    }

    fn gpus(&self) -> MutexGuard<'_, BTreeMap<u32, Gpu>> {
        self.gpus.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn context(&self, gpu: u32) -> Result<CUcontext> {
        let mut gpus = self.gpus();
        if let Some(known) = gpus.get(&gpu) {
            return Ok(with_exposed_provenance_mut(known.context));
        }
        let (mut device, mut context) = (0, null_mut());
        // SAFETY: each result has its place.
        unsafe {
            check((self.api.cuDeviceGet)(&mut device, gpu as c_int))?;
            check((self.api.cuDevicePrimaryCtxRetain)(&mut context, device))?;
        }
        gpus.insert(gpu, Gpu { context: context.expose_provenance(), idle_streams: Vec::new() });
        Ok(context)
    }

    fn enter(&self, gpu: u32) -> Result<Current<'_>> {
        let _no_cancel = NoCancel::enter();
        // SAFETY: the context is never released.
        check(unsafe { (self.api.cuCtxPushCurrent_v2)(self.context(gpu)?) })?;
        Ok(Current { api: &self.api, _no_cancel })
    }

    fn take_stream(&self, gpu: u32, _: &Current) -> Result<Transfer> {
        if let Some(name) = self.gpus().get_mut(&gpu).and_then(|it| it.idle_streams.pop()) {
            return Ok(Transfer { gpu, name });
        }
        // A blocking stream would wait for all that the program has put on the default one.
        let mut new = null_mut();
        // SAFETY: the result has its place.
        check(unsafe { (self.api.cuStreamCreate)(&mut new, CU_STREAM_NON_BLOCKING) })?;
        Ok(Transfer { gpu, name: new.expose_provenance() })
    }

    fn keep_stream(&self, Transfer { gpu, name }: Transfer) {
        self.gpus().get_mut(&gpu).into_iter().for_each(|it| it.idle_streams.push(name));
    }
}

impl Driver for Cuda {
    fn vendor(&self) -> u32 {
        0x10de
    }

    fn find(&self, address: usize) -> Result<Option<Allocation>> {
        let _no_cancel = NoCancel::enter();
        let (mut kind, mut gpu): (c_uint, c_int) = (0, 0);
        let (mut id, mut start, mut len): (u64, CUdeviceptr, usize) = (0, 0, 0);
        let asked: [(_, *mut c_void); 5] = [
            (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (&raw mut kind).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut gpu).cast()),
            (CU_POINTER_ATTRIBUTE_BUFFER_ID, (&raw mut id).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, (&raw mut start).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_SIZE, (&raw mut len).cast()),
        ];
        let (mut names, mut places) = (asked.map(|it| it.0), asked.map(|it| it.1));
        let (count, names, places) = (asked.len() as _, names.as_mut_ptr(), places.as_mut_ptr());
        // SAFETY: each place has its attribute's type. For an address that it does not know, the
        // driver gives zeros.
        check(unsafe { (self.api.cuPointerGetAttributes)(count, names, places, address as _) })?;
        let range = start as usize..(start as usize).saturating_add(len);
        let gpu = || u32::try_from(gpu).or(Err(CUDA_ERROR_INVALID_VALUE));
        (kind == CU_MEMORYTYPE_DEVICE)
            .then(|| Ok(Allocation { gpu: gpu()?, range, id }))
            .transpose()
    }

    fn export(&self, allocation: &Allocation) -> Result<Handle> {
        let (_current, mut handle) = (self.enter(allocation.gpu)?, CUipcMemHandle([0; _]));
        // SAFETY: the result has its place, and the driver checks the address.
        check(unsafe { (self.api.cuIpcGetMemHandle)(&mut handle, allocation.range.start as _) })?;
        Ok(handle.0)
    }

    fn open(&self, gpu: u32, handle: &Handle) -> Result<usize> {
        let (_current, mut address) = (self.enter(gpu)?, 0);
        let (handle, flags) = (CUipcMemHandle(*handle), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        // SAFETY: the result has its place, and the driver checks the handle.
        check(unsafe { (self.api.cuIpcOpenMemHandle_v2)(&mut address, handle, flags) })?;
        Ok(address as usize)
    }

    unsafe fn close(&self, gpu: u32, address: usize) {
        if let Ok(_current) = self.enter(gpu) {
            // SAFETY: the caller vouches for the address. After a failure it just stays mapped.
            unsafe { (self.api.cuIpcCloseMemHandle)(address as _) };
        }
    }

    unsafe fn pin(&self, gpu: u32, range: Range<usize>, is_writable: bool) -> Result<()> {
        let (_current, start) = (self.enter(gpu)?, with_exposed_provenance_mut(range.start));
        let rights = if is_writable { 0 } else { CU_MEMHOSTREGISTER_READ_ONLY };
        let flags = CU_MEMHOSTREGISTER_PORTABLE | rights;
        // SAFETY: the caller keeps the memory.
        check(unsafe { (self.api.cuMemHostRegister_v2)(start, range.len(), flags) })
    }

    unsafe fn unpin(&self, gpu: u32, start: usize) -> Result<()> {
        let _current = self.enter(gpu)?;
        // SAFETY: the caller vouches for the address.
        check(unsafe { (self.api.cuMemHostUnregister)(with_exposed_provenance_mut(start)) })
    }

    unsafe fn start(&self, gpu: u32, to: usize, from: usize, len: usize) -> Result<Transfer> {
        let current = self.enter(gpu)?;
        let transfer = self.take_stream(gpu, &current)?;
        // SAFETY: the caller vouches for both ends.
        check(unsafe { (self.api.cuMemcpyAsync)(to as _, from as _, len, stream(transfer)) })
            .inspect_err(|_| self.keep_stream(transfer))?;
        Ok(transfer)
    }

    fn has_ended(&self, transfer: Transfer) -> Result<bool> {
        let _current = self.enter(transfer.gpu)?;
        // SAFETY: streams are never destroyed.
        match unsafe { (self.api.cuStreamQuery)(stream(transfer)) } {
            CUDA_ERROR_NOT_READY => Ok(false),
            code => check(code).map(|()| true),
        }
    }

    unsafe fn finish(&self, transfer: Transfer) -> Result<()> {
        // The wait must happen even without the context, which the stream knows anyway.
        let _no_cancel = NoCancel::enter();
        let _current = self.enter(transfer.gpu);
        // SAFETY: streams are never destroyed.
        let result = check(unsafe { (self.api.cuStreamSynchronize)(stream(transfer)) });
        self.keep_stream(transfer);
        result
    }
}
