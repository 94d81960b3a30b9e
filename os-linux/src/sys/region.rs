//! Regions as sealed memfds. They have no name to leave behind, and nobody can shrink them, punch
//! holes in them or map them for writing, so a mapping that was good stays good.

#![allow(unsafe_code)]

use std::os::fd::OwnedFd;

use rustix::fs::{self, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{Advice, madvise};
use rustix::param::page_size;
use transom_core::layout::{Geometry, MAX_REGION_SIZE};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::mapping::Mapping;
use crate::sys::memfd;

const SEALS: SealFlags = memfd::FIXED.union(SealFlags::FUTURE_WRITE);

/// A region to pass to a peer. Its pool has room for so many `banks`. Only the header and the slots
/// get their memory now.
pub(crate) fn shared(geometry: &Geometry, banks: u32) -> rustix::io::Result<(OwnedFd, Mapping)> {
    let size = geometry.region_size() + (banks - 1) * geometry.buffer_count * geometry.buffer_size;
    let (file, mapping) = memfd::create("transom", size as usize, SEALS)?;
    memfd::commit(&file, 0, geometry.pool_offset().into()).map(|()| (file, mapping))
}

/// A region that only a bridge can carry.
pub(crate) fn private(geometry: &Geometry) -> Result<Mapping, SetupError> {
    Mapping::lazy(geometry.region_size() as usize).doing("map a region")
}

/// Gets the pages for bytes of this side's region that are not in use yet, while their lack is an
/// error and not a SIGBUS. It needs no descriptor, so a link keeps none for its region.
pub(crate) fn commit(region: &Mapping, offset: usize, len: usize) -> bool {
    let (start, end) = (offset - offset % page_size(), (offset + len).min(region.len()));
    let at = |offset: usize| region.base().as_ptr().wrapping_add(offset);
    // SAFETY: the range is within the mapping, and this advice changes no contents.
    let populate = || unsafe { madvise(at(start).cast(), end - start, Advice::LinuxPopulateWrite) };
    // SAFETY: the kernel writes one word, and that is one of the unused bytes.
    let touch = |page: usize| unsafe {
        libc::syscall(libc::SYS_getcpu, at(page.max(offset)), 0usize, 0usize) == 0
    };
    match retry_on_intr(populate) {
        // Before Linux 5.14. Any system call that writes to a page fails if that cannot be had.
        Err(Errno::INVAL | Errno::PERM | Errno::NOSYS) => {
            (start..end).step_by(page_size()).all(touch)
        }
        result => result.is_ok(),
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
