//! The files and devices that hold windows, and how each is mapped.

#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::ptr::NonNull;

use rustix::fs::{self, Mode, OFlags};
use transom_core::link::Area;

use super::WindowError;
use super::address::Place;
use super::error::On;
use crate::mapping::Mapping;

/// Tells one file from another, whatever path leads to it.
pub(super) type FileId = (u64, u64);

/// An open [`Place`].
pub(super) struct Source {
    file: OwnedFd,
    path: PathBuf,
    pub id: FileId,
    pub area: Area,
}

/// An area that is mapped, with the rest of its first and last pages.
pub(super) struct Mapped {
    mapping: Mapping,
    skip: usize,
}

impl Mapped {
    pub fn base(&self) -> NonNull<u8> {
        // SAFETY: the mapping is `skip` bytes longer than the area.
        unsafe { self.mapping.base().add(self.skip) }
    }

    pub fn len(&self) -> usize {
        self.mapping.len() - self.skip
    }
}

impl Source {
    pub fn open(place: &Place, writable: bool) -> Result<Self, WindowError> {
        let path = place.path.clone();
        let access = if writable { OFlags::RDWR } else { OFlags::RDONLY };
        let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = fs::open(&path, flags, Mode::empty()).on("open", &path)?;
        let stat = fs::fstat(&file).on("look at", &path)?;
        let available = stat.st_size as u64;
        let size = place.size.unwrap_or(available.saturating_sub(place.offset));
        let area = Area { start: place.offset, size };
        if area.start.checked_add(size).is_none_or(|end| end > available) {
            return Err(WindowError::Beyond { path, area, available });
        }
        Ok(Self { file, path, id: (stat.st_dev, stat.st_ino), area })
    }

    pub fn map(&self, area: Area, writable: bool) -> Result<Mapped, WindowError> {
        let skip = area.start % rustix::param::page_size() as u64;
        let len = usize::try_from(skip + area.size).unwrap_or(usize::MAX);
        let mapping = Mapping::shared(&self.file, area.start - skip, len, writable);
        Ok(Mapped { mapping: mapping.on("map", &self.path)?, skip: skip as usize })
    }
}
