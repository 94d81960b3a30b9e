//! `DMA_BUF_IOCTL_SYNC`, which the kernel requires around the CPU's accesses to a dma-buf.
//!
//! It waits for devices that still write, and keeps the caches in step with them. It covers the
//! whole buffer, so a view is bracketed once, and not for each read.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use super::cancel::NoCancel;
use super::mapping::Mapping;

const SYNC: Opcode = opcode::write::<u64>(b'b', 0);
const READ: u64 = 1;
/// Part of a cache line may be written, so the rest of it must be fresh.
const READ_AND_WRITE: u64 = 3;
const END: u64 = 4;

/// The peers' dma-bufs that this process has mapped, by their address.
static ATTACHED: Mutex<BTreeMap<usize, Weak<DmaBuf>>> = Mutex::new(BTreeMap::new());
/// Whether there are any, for a look without the lock.
static ANY: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sync(file: impl AsFd, flags: u64) {
    // SAFETY: only files that have been found to be dma-bufs come here, and for those it reads one `u64`.
    let call = || unsafe { ioctl(&file, Setter::<SYNC, u64>::new(flags)) };
    while matches!(call(), Err(Errno::INTR | Errno::AGAIN)) {}
}

/// While it lives, the CPU may use a dma-buf. Another driver could take the request for anything.
pub(crate) struct Access<F: AsFd>(F, u64);

impl<F: AsFd> Access<F> {
    pub fn begin(file: F, writes: bool) -> Self {
        let flags = if writes { READ_AND_WRITE } else { READ };
        sync(&file, flags);
        Self(file, flags)
    }
}

impl<F: AsFd> Drop for Access<F> {
    fn drop(&mut self) {
        sync(&self.0, self.1 | END);
    }
}

/// A peer's dma-buf, as it is mapped here.
pub(crate) struct DmaBuf {
    file: ManuallyDrop<OwnedFd>,
    mapping: Arc<Mapping>,
    /// The addresses of its open views. Their sender leaves them as they were at the start.
    views: Mutex<Vec<Range<usize>>>,
    writing: AtomicBool,
}

impl DmaBuf {
    pub fn new(file: OwnedFd, mapping: Arc<Mapping>) -> Arc<Self> {
        let (file, (views, writing)) = (ManuallyDrop::new(file), Default::default());
        let buffer = Arc::new(Self { file, mapping, views, writing });
        let mut all = lock(&ATTACHED);
        all.insert(buffer.start(), Arc::downgrade(&buffer));
        ANY.store(true, Relaxed);
        buffer
    }

    fn start(&self) -> usize {
        self.mapping.base().addr().get()
    }

    /// Whether this process has mapped any.
    #[inline(always)]
    pub fn any() -> bool {
        ANY.load(Relaxed)
    }

    pub fn around(address: usize) -> Option<Arc<Self>> {
        // The lock must be free again before the result can be dropped.
        let found = lock(&ATTACHED).range(..=address).next_back()?.1.upgrade()?;
        (address - found.start() < found.mapping.len()).then_some(found)
    }

    /// Brackets a read of these addresses, unless a view does.
    pub fn read(&self, bytes: Range<usize>) -> Option<Access<&OwnedFd>> {
        let covers = |view: &Range<usize>| view.start <= bytes.start && bytes.end <= view.end;
        let viewed = lock(&self.views).iter().any(covers);
        (!viewed).then(|| Access::begin(&*self.file, false))
    }

    pub fn view(self: Arc<Self>, bytes: Range<usize>) -> Viewing {
        sync(&*self.file, READ);
        lock(&self.views).push(bytes.clone());
        Viewing(self, bytes)
    }

    pub fn begin_writing(&self) {
        sync(&*self.file, READ_AND_WRITE);
        self.writing.store(true, Relaxed);
    }

    pub fn end_writing(&self) {
        if self.writing.swap(false, Relaxed) {
            sync(&*self.file, READ_AND_WRITE | END);
        }
    }
}

impl Drop for DmaBuf {
    fn drop(&mut self) {
        self.end_writing();
        let (mut all, _no_cancel) = (lock(&ATTACHED), NoCancel::enter());
        all.remove(&self.start());
        ANY.store(!all.is_empty(), Relaxed);
        // SAFETY: this is the last use of the field.
        unsafe { ManuallyDrop::drop(&mut self.file) };
    }
}

/// Brackets a view, and keeps it mapped.
pub(crate) struct Viewing(Arc<DmaBuf>, Range<usize>);

impl Drop for Viewing {
    fn drop(&mut self) {
        let mut views = lock(&self.0.views);
        views.iter().position(|view| *view == self.1).map(|index| views.swap_remove(index));
        sync(&*self.0.file, READ | END);
    }
}
