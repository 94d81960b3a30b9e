//! Memory that is mapped for as long as a value lives.

#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::ptr::{NonNull, null_mut};

use rustix::io::{Errno, Result};
use rustix::mm::{self, MapFlags, ProtFlags};

#[derive(Debug)]
pub(crate) struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives out only the address and the length.
unsafe impl Sync for Mapping {}

fn is_frozen(file: impl AsFd) -> bool {
    rustix::fs::fcntl_get_seals(file)
        .is_ok_and(|seals| seals.contains(rustix::fs::SealFlags::WRITE))
}

impl Mapping {
    /// Maps `len` bytes of a file from `offset`, a multiple of the page size.
    pub fn shared(file: impl AsFd, offset: u64, len: usize, writable: bool) -> Result<Self> {
        let access = if writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel picks an unused address.
        let map = |flags| unsafe { mm::mmap(null_mut(), len, access, flags, &file, offset) };
        let base = match map(MapFlags::SHARED) {
            // Before Linux 6.7, a file that is sealed against all writes can be mapped only so.
            Err(Errno::PERM) if !writable && is_frozen(&file) => map(MapFlags::PRIVATE),
            result => result,
        }?;
        Ok(Self { base: NonNull::new(base.cast()).ok_or(Errno::NOMEM)?, len })
    }

    /// Private memory that costs nothing until it is touched.
    pub fn lazy(len: usize) -> Result<Self> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        let len = len.max(1);
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { mm::mmap_anonymous(null_mut(), len, access, flags) }?;
        // Where huge pages are the default, the first touch would cost 2 MiB.
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(base, len, mm::Advice::LinuxNoHugepage) };
        Ok(Self { base: NonNull::new(base.cast()).ok_or(Errno::NOMEM)?, len })
    }

    pub fn base(&self) -> NonNull<u8> {
        self.base
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever took a pointer from `base` promised not to use it after this.
        let _ = unsafe { mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}
