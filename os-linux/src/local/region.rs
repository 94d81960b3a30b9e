//! Regions as sealed memfds. They have no name to leave behind, and nobody can shrink them, punch
//! holes in them or map them for writing, so a mapping that was good stays good.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};
use transom_core::layout::{Geometry, MAX_REGION_SIZE};

use crate::SetupError;
use crate::error::Doing;
use crate::mapping::Mapping;

const SEALS: SealFlags =
    SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::FUTURE_WRITE).union(SealFlags::SEAL);

/// The region that this side writes.
pub(super) struct OwnRegion {
    pub mapping: Arc<Mapping>,
    /// `None` if the region is private, and so must be bridged.
    file: Option<OwnedFd>,
}

impl OwnRegion {
    /// Only the header and the slots get their memory now.
    pub fn new(geometry: &Geometry) -> Result<Self, SetupError> {
        let size = geometry.region_size();
        // The kernel would answer with a signal that ends the process.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size.into()) {
            return Err(Errno::FBIG).doing("size a region");
        }
        let file = fs::memfd_create("transom", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
            .doing("create a region")?;
        fs::ftruncate(&file, size.into()).doing("size a region")?;
        let mapping = Mapping::shared(&file, 0, size as usize, true).doing("map a region")?;
        fs::fcntl_add_seals(&file, SEALS).doing("seal a region")?;
        let region = Self { mapping: mapping.into(), file: Some(file) };
        region.commit(0, geometry.pool_offset() as usize).doing("get memory for a region")?;
        Ok(region)
    }

    pub fn private(geometry: &Geometry) -> Result<Self, SetupError> {
        let mapping = Mapping::lazy(geometry.region_size() as usize).doing("map a region")?;
        Ok(Self { mapping: mapping.into(), file: None })
    }

    /// Gets pages now, when their lack is an error and not a SIGBUS.
    pub fn commit(&self, offset: usize, len: usize) -> rustix::io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        retry_on_intr(|| fs::fallocate(file, FallocateFlags::empty(), offset as u64, len as u64))
    }

    pub fn file(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}

/// Maps the region that a peer has passed, read-only.
pub(super) fn map_peer(file: &OwnedFd) -> Result<Mapping, SetupError> {
    // A file of huge pages takes seals too, but faults when the system has none left.
    let ordinary =
        fs::fstatfs(file).is_ok_and(|stat| stat.f_type as u32 == libc::TMPFS_MAGIC as u32);
    if !ordinary || !fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SEALS)) {
        return Err(SetupError::Handshake("its region is not a sealed memfd"));
    }
    let size = fs::fstat(file).doing("look at the peer's region")?.st_size;
    if !(1..=MAX_REGION_SIZE.into()).contains(&size) {
        return Err(SetupError::Handshake("its region is empty or too large"));
    }
    Mapping::shared(file, 0, size as usize, false).doing("map the peer's region")
}
