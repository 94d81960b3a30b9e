//! The files and devices that hold windows, and how each is mapped.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::param::page_size;
use transom_core::layout::MAX_REGION_SIZE;
use transom_core::link::Area;

use super::place::Place;
use super::uio::Uio;
use crate::WindowError;
use crate::error::On;
use crate::sys::fork::Maker;
use crate::sys::mapping::Mapping;
use crate::sys::{fd, memfd};

/// Tells one file or UIO map from another, whatever path leads to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SourceId {
    file: (u64, u64),
    map: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    File,
    /// A `resourceN` file in sysfs, whose BAR starts this far into its first page.
    Pci(u64),
    /// A UIO map, whose memory starts this far into its first page.
    Uio(u64),
    /// `/dev/mem`, or another device that does not tell its size.
    Physical,
}

/// An open [`Place`].
pub(super) struct Source {
    file: OwnedFd,
    path: PathBuf,
    kind: Kind,
    pub id: SourceId,
    pub area: Area,
    /// Whether only aligned words may touch it.
    pub is_device: bool,
}

/// An area that is mapped, with the rest of its pages.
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

/// A place's kind, and its size if that is known.
fn recognise(place: &Place) -> Result<(Kind, Option<u64>), WindowError> {
    let unsuitable = |why| Err(WindowError::Unsuitable(place.path.clone(), why));
    let path = place.path.canonicalize().on("open", &place.path)?;
    let stat = fs::stat(&path).on("open", &place.path)?;
    let file_type = FileType::from_raw_mode(stat.st_mode);
    if !file_type.is_file() && !file_type.is_char_device() {
        unsuitable("is neither a file nor a character device")
    } else if let Some(uio) = Uio::at(&path) {
        uio.map(place.map.unwrap_or(0)).map(|map| (Kind::Uio(map.skip), Some(map.size)))
    } else if place.map.is_some() {
        unsuitable("is no UIO device, and so has no maps")
    } else if file_type.is_char_device() || path.ends_with("dev/mem") {
        Ok((Kind::Physical, None))
    } else {
        Ok((bar(&path).map_or(Kind::File, Kind::Pci), Some(stat.st_size as u64)))
    }
}

/// Where in its page a BAR starts, if the path is a BAR's. One that is smaller than a page may start
/// anywhere. The file `resource` beside it has a line for each, which begins with its address.
fn bar(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?.strip_prefix("resource")?;
    let index: u8 = name.strip_suffix("_wc").unwrap_or(name).parse().ok()?;
    let table = std::fs::read_to_string(path.with_file_name("resource")).unwrap_or_default();
    let start = table.lines().nth(index.into()).and_then(|line| line.split(' ').next());
    let start = start.and_then(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    Some(start.unwrap_or(0) % page_size() as u64)
}

impl Source {
    /// `device` overrides what is known of the kind.
    pub fn open(place: &Place, writable: bool, device: Option<bool>) -> Result<Self, WindowError> {
        let (path, (kind, available)) = (place.path.clone(), recognise(place)?);
        let Some(size) = place.size.or(available.map(|all| all.saturating_sub(place.offset)))
        else {
            return Err(WindowError::Unsuitable(
                path,
                "does not tell its size, so the address must",
            ));
        };
        let (area, available) =
            (Area { start: place.offset, size }, available.unwrap_or(i64::MAX as u64));
        if area.start.checked_add(size).is_none_or(|end| end > available) {
            return Err(WindowError::Beyond { path, area, available });
        }
        let is_device = device.unwrap_or(kind != Kind::File);
        let mut flags = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        flags |= if writable { OFlags::RDWR } else { OFlags::RDONLY };
        // Without it, RAM that the kernel knows would be cached, behind the peer's back.
        flags.set(OFlags::SYNC, is_device && kind == Kind::Physical);
        let file = fs::open(&path, flags, Mode::empty()).and_then(fd::raise).on("open", &path)?;
        let stat = fs::fstat(&file).on("look at", &path)?;
        let id = SourceId { file: (stat.st_dev, stat.st_ino), map: place.map.unwrap_or(0) };
        Ok(Self { file, path, kind, id, area, is_device })
    }

    pub fn is_pci(&self) -> bool {
        matches!(self.kind, Kind::Pci(_))
    }

    /// Maps an area of whole words.
    pub fn map(&self, area: Area, writable: bool) -> Result<Mapped, WindowError> {
        let page = page_size() as u64;
        let (offset, skip) = match self.kind {
            Kind::Uio(skip) => (u64::from(self.id.map) * page, skip + area.start),
            Kind::Pci(skip) => ((skip + area.start) / page * page, (skip + area.start) % page),
            _ => (area.start / page * page, area.start % page),
        };
        if !(skip | area.size).is_multiple_of(4) {
            let why = "can be mapped only in aligned words of 4 bytes";
            return Err(WindowError::Unsuitable(self.path.clone(), why));
        }
        let len = usize::try_from(skip + area.size).unwrap_or(usize::MAX);
        let mapping = Mapping::shared(&self.file, offset, len, writable).on("map", &self.path)?;
        Ok(Mapped { mapping, skip: skip as usize })
    }

    /// Makes this endpoint the one writer of an area, as far as other endpoints go.
    pub fn claim(self, area: Area) -> Result<Claim, WindowError> {
        let claim = Claim { source: self, area, maker: Maker::new() };
        let Self { file, path, kind, .. } = &claim.source;
        // Any other failure means that the file takes no locks.
        if matches!(claim.lock(libc::F_WRLCK), Some(Errno::AGAIN | Errno::ACCESS)) {
            return Err(WindowError::Taken(path.clone(), area));
        }
        // A hole that cannot be filled is an error now, and would be a SIGBUS later.
        match (*kind == Kind::File).then(|| memfd::commit(file, area.start, area.size)) {
            Some(Err(full @ (Errno::NOSPC | Errno::NOMEM))) => Err(full).on("get memory for", path),
            _ => Ok(claim),
        }
    }
}

/// An advisory lock, which ends with its value or its process.
pub(super) struct Claim {
    source: Source,
    area: Area,
    maker: Maker,
}

impl Claim {
    fn lock(&self, kind: libc::c_int) -> Option<Errno> {
        // A lock's byte stands for the smallest line, so that 32-bit offsets reach all of /dev/mem.
        let start = u64::from(self.source.id.map) * u64::from(MAX_REGION_SIZE) + self.area.start;
        // SAFETY: the record is all integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
        lock.l_start = (start / 8).try_into().ok()?;
        lock.l_len = (self.area.size / 8).try_into().ok()?;
        // SAFETY: the descriptor is open, and the call only reads the record.
        let result = unsafe { libc::fcntl(self.source.file.as_raw_fd(), libc::F_OFD_SETLK, &lock) };
        Errno::from_io_error(&std::io::Error::last_os_error()).filter(|_| result != 0)
    }
}

impl Drop for Claim {
    /// Closing is not enough: a forked child may hold a copy.
    fn drop(&mut self) {
        if self.maker.is_here() {
            self.lock(libc::F_UNLCK);
        }
    }
}
