//! Regions as sealed memfds. They have no name to leave behind, and nobody can shrink them, punch
//! holes in them or map them for writing, so a mapping that was good stays good.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{self, SealFlags};
use transom_core::layout::{Geometry, MAX_REGION_SIZE};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::mapping::Mapping;
use crate::sys::memfd;

pub(crate) const NAME: &str = "transom";
const SEALS: SealFlags = memfd::FIXED.union(SealFlags::FUTURE_WRITE);

/// The region that this side writes.
pub(super) struct OwnRegion {
    pub mapping: Arc<Mapping>,
    /// `None` if the region is private, and so must be bridged.
    file: Option<OwnedFd>,
}

impl OwnRegion {
    /// Only the header and the slots get their memory now.
    pub fn new(geometry: &Geometry) -> Result<Self, SetupError> {
        let (file, mapping) =
            memfd::create(NAME, geometry.region_size() as usize, SEALS).doing("create a region")?;
        let region = Self { mapping: mapping.into(), file: Some(file) };
        region.commit(0, geometry.pool_offset() as usize).doing("get memory for a region")?;
        Ok(region)
    }

    pub fn private(geometry: &Geometry) -> Result<Self, SetupError> {
        let mapping = Mapping::lazy(geometry.region_size() as usize).doing("map a region")?;
        Ok(Self { mapping: mapping.into(), file: None })
    }

    pub fn commit(&self, offset: usize, len: usize) -> rustix::io::Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| memfd::commit(file, offset as u64, len as u64))
    }

    pub fn file(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}

/// Maps the region that a peer has passed, read-only.
pub(crate) fn map_peer(file: &OwnedFd) -> Result<Mapping, SetupError> {
    if !memfd::is_sealed(file, SEALS).doing("look at the peer's region")? {
        return Err(SetupError::Handshake("its region is not a sealed memfd"));
    }
    let size = fs::fstat(file).doing("look at the peer's region")?.st_size;
    if !(1..=MAX_REGION_SIZE.into()).contains(&size) {
        return Err(SetupError::Handshake("its region is empty or too large"));
    }
    Mapping::shared(file, 0, size as usize, false).doing("map the peer's region")
}

pub(super) fn inode(file: impl AsFd) -> u64 {
    fs::fstat(file).map_or(0, |stat| stat.st_ino)
}
