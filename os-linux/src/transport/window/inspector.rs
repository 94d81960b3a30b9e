//! Memory that is mapped only to be looked at: read-only, without a claim or a doorbell.

#![allow(unsafe_code)]

use std::path::Path;

use transom_core::layout::{Header, MAX_REGION_SIZE};
use transom_core::link::{Area, Placement, PlacementError};

use super::address::{Address, Places};
use super::place::Place;
use super::source::{Mapped, Source};
use crate::WindowError;
use crate::sys::memory::Memory;

pub(crate) struct Inspector {
    mapped: Mapped,
    is_device: bool,
    /// Where it lies in its file or device.
    pub start: u64,
}

impl Inspector {
    fn map(source: &Source, area: Area) -> Result<Self, WindowError> {
        let needed = size_of::<Header>() as u32;
        if area.size < needed.into() {
            return Err(WindowError::Placement(PlacementError::TooSmall { area, needed }));
        }
        Ok(Self {
            mapped: source.map(area, false)?,
            is_device: source.is_device,
            start: area.start,
        })
    }

    /// The memory for this side's region, and for the peer's.
    pub fn window(address: &Address) -> Result<[Self; 2], WindowError> {
        let open = |place| Source::open(place, false, address.device);
        let map = |source: &Source, area: Area| {
            Self::map(source, Area { size: area.size.min(MAX_REGION_SIZE.into()), ..area })
        };
        Ok(match &address.places {
            Places::One(place, half) => {
                let source = open(place)?;
                let Placement { own, peer } = Placement::split(source.area, *half);
                [map(&source, own)?, map(&source, peer)?]
            }
            Places::Two { own, peer } => {
                let (own, peer) = (open(own)?, open(peer)?);
                [map(&own, own.area)?, map(&peer, peer.area)?]
            }
        })
    }

    /// All of a file. A device is refused: a search could touch registers.
    pub fn file(path: &Path) -> Result<Self, WindowError> {
        let place = Place { path: path.into(), map: None, offset: 0, size: None };
        let source = Source::open(&place, false, None)?;
        if source.is_device {
            return Err(WindowError::Unsuitable(place.path, "is a device: name its window"));
        }
        Self::map(&source, Area { size: source.area.size & !3, ..source.area })
    }

    /// The memory from `offset` on.
    ///
    /// # Safety
    /// `offset` is a multiple of 4 within it. The result is only read, and only while this lives.
    pub unsafe fn memory(&self, offset: usize) -> Memory {
        let (base, len) = (self.mapped.base(), self.mapped.len());
        // SAFETY: the mapping is of aligned words, and the caller vouches for the rest.
        unsafe { Memory::window(base.add(offset), len - offset, self.is_device) }
    }
}
