//! What Transom needs of a vendor's driver.

#![allow(unsafe_code)]

use std::fmt::Debug;
use std::ops::Range;
use std::panic::RefUnwindSafe;

/// An error is the driver's own code, which is not 0.
pub(crate) type Result<T> = std::result::Result<T, i32>;

/// What lets another process open an allocation. CUDA, ROCm and Level Zero all make it this long.
pub(crate) type Handle = [u8; 64];

/// A block of GPU memory, as it was allocated or opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Allocation {
    pub gpu: u32,
    pub range: Range<usize>,
    /// No other allocation of this process ever has it, at whatever address.
    pub id: u64,
}

/// The driver's name for a copy in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub gpu: u32,
    pub name: usize,
}

/// One vendor's driver. Host and GPU memory lie in one address space.
pub(crate) trait Driver: Debug + Send + Sync + RefUnwindSafe {
    /// The number under which its handles travel.
    fn vendor(&self) -> u32;

    /// The allocation around an address, unless that is host memory.
    fn find(&self, address: usize) -> Result<Option<Allocation>>;

    fn export(&self, allocation: &Allocation) -> Result<Handle>;

    /// Maps another process's allocation for this GPU, and returns its address.
    fn open(&self, gpu: u32, handle: &Handle) -> Result<usize>;

    /// It may wait for all the work that the process has given the GPU, and so may `unpin`.
    ///
    /// # Safety
    /// [`open`](Self::open) has given the address, and nothing uses it any more.
    unsafe fn close(&self, gpu: u32, address: usize);

    /// Lets every GPU reach this host memory by itself.
    ///
    /// # Safety
    /// It stays mapped until it is unpinned.
    unsafe fn pin(&self, gpu: u32, range: Range<usize>, is_writable: bool) -> Result<()>;

    /// # Safety
    /// A pinned range starts there, and no copy uses it.
    unsafe fn unpin(&self, gpu: u32, start: usize) -> Result<()>;

    /// Begins a copy between any two kinds of memory, which waits for no other.
    ///
    /// # Safety
    /// Both ends stay valid until [`finish`](Self::finish) has returned.
    unsafe fn start(&self, gpu: u32, to: usize, from: usize, len: usize) -> Result<Transfer>;

    /// Whether [`finish`](Self::finish) would not wait.
    fn has_ended(&self, transfer: Transfer) -> Result<bool>;

    /// Waits until a copy touches neither end any more, whether it has worked or not.
    ///
    /// # Safety
    /// The transfer is not used again.
    unsafe fn finish(&self, transfer: Transfer) -> Result<()>;
}
