//! The part of CUDA's driver API that Transom calls. `tests/gpu/header` holds it against `cuda.h`.

#![allow(unsafe_code, non_snake_case, non_camel_case_types, clippy::upper_case_acronyms)]

use std::ffi::{c_int, c_uint, c_void};

use libloading::Library;

pub type CUresult = c_int;
pub type CUdevice = c_int;
pub type CUdeviceptr = u64;
pub type CUpointer_attribute = c_uint;
pub type CUcontext = *mut c_void;
pub type CUstream = *mut c_void;

#[repr(C)]
pub struct CUipcMemHandle(pub [u8; CU_IPC_HANDLE_SIZE]);

pub const CU_IPC_HANDLE_SIZE: usize = 64;
pub const CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
pub const CU_MEMHOSTREGISTER_PORTABLE: c_uint = 1;
pub const CU_MEMHOSTREGISTER_READ_ONLY: c_uint = 8;
pub const CU_MEMORYTYPE_DEVICE: c_uint = 2;
pub const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: CUpointer_attribute = 2;
pub const CU_POINTER_ATTRIBUTE_BUFFER_ID: CUpointer_attribute = 7;
pub const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: CUpointer_attribute = 9;
pub const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: CUpointer_attribute = 11;
pub const CU_POINTER_ATTRIBUTE_RANGE_SIZE: CUpointer_attribute = 12;
pub const CU_STREAM_NON_BLOCKING: c_uint = 1;
pub const CUDA_SUCCESS: CUresult = 0;
pub const CUDA_ERROR_INVALID_VALUE: CUresult = 1;
pub const CUDA_ERROR_NOT_READY: CUresult = 600;

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*);)*) => {
        #[derive(Debug)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> CUresult,)*
        }

        impl Api {
            /// The library is never unloaded: the driver has threads of its own.
            pub fn load() -> Result<Self, libloading::Error> {
                // SAFETY: this is the driver's library, whose functions have these types.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(Library::new("libcuda.so.1")?);
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

functions! {
    fn cuInit(c_uint);
    fn cuDeviceGet(*mut CUdevice, c_int);
    fn cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    fn cuCtxPushCurrent_v2(CUcontext);
    fn cuCtxPopCurrent_v2(*mut CUcontext);
    fn cuPointerGetAttributes(c_uint, *mut CUpointer_attribute, *mut *mut c_void, CUdeviceptr);
    fn cuIpcGetMemHandle(*mut CUipcMemHandle, CUdeviceptr);
    fn cuIpcOpenMemHandle_v2(*mut CUdeviceptr, CUipcMemHandle, c_uint);
    fn cuIpcCloseMemHandle(CUdeviceptr);
    fn cuMemHostRegister_v2(*mut c_void, usize, c_uint);
    fn cuMemHostUnregister(*mut c_void);
    fn cuStreamCreate(*mut CUstream, c_uint);
    fn cuStreamQuery(CUstream);
    fn cuStreamSynchronize(CUstream);
    fn cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
}
