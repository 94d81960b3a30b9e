//! A GPU allocation as it travels: in a file that comes with a notice.

use std::os::fd::OwnedFd;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::sys::gpu::Handle;
use crate::sys::memfd;

/// The most allocations that a peer knows at a time.
pub(super) const MAX_KNOWN: usize = 256;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub(super) struct Record {
    pub len: u64,
    pub vendor: u32,
    pub reserved: u32,
    pub handle: Handle,
}

impl Record {
    pub fn to_file(&self) -> Option<OwnedFd> {
        let (file, _) = memfd::create("transom-gpu", size_of::<Self>(), memfd::FIXED).ok()?;
        (rustix::io::pwrite(&file, self.as_bytes(), 0) == Ok(size_of::<Self>())).then_some(file)
    }

    /// Only a memfd is read: another kind of file could block.
    pub fn from_file(file: &OwnedFd) -> Option<Self> {
        memfd::is_sealed(file, memfd::FIXED).ok().filter(|&sealed| sealed)?;
        let mut record = Self::new_zeroed();
        (rustix::io::pread(file, record.as_mut_bytes(), 0) == Ok(size_of::<Self>()))
            .then_some(record)
    }
}
