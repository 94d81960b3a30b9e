//! From an address to a link in mapped memory.

#![allow(unsafe_code)]

use transom_core::layout::{Capabilities, MAX_REGION_SIZE};
use transom_core::link::{self, Area, Placement, PoolEntry, Sleep};
use transom_core::memory::Regions;

use super::address::{Address, Places};
use super::aperture::Borrowed;
use super::attachment::Extras;
use super::bell::{Bell, SharedBell};
use super::medium::Attached;
use super::source::{Claim, Mapped, Source, SourceId};
use crate::sys::memory::Memory;
use crate::transport::fit::fit;
use crate::transport::interface::Context;
use crate::transport::port::{Link, Port, SERVICES};
use crate::{Geometry, PeerPath, SetupError, Waiting, WindowError};

/// What all addresses that lead to one region of this side's have in common.
pub(super) type SiteId = (SourceId, u64);

/// Where an address says that the two regions lie.
pub(super) struct Site {
    own: Source,
    /// `None` if one window holds both.
    peer: Option<Source>,
    placement: Placement,
}

impl Site {
    pub fn open(address: &Address) -> Result<Self, WindowError> {
        let open = |place, writable| Source::open(place, writable, address.device);
        Ok(match &address.places {
            Places::One(place, half) => {
                let own = open(place, true)?;
                Self { placement: Placement::split(own.area, *half), own, peer: None }
            }
            Places::Two { own, peer } => {
                let (own, peer) = (open(own, true)?, open(peer, false)?);
                let placement = Placement { own: own.area, peer: peer.area };
                Self { own, peer: Some(peer), placement }
            }
        })
    }

    pub fn id(&self) -> SiteId {
        (self.own.id, self.placement.own.start)
    }

    fn peer(&self) -> &Source {
        self.peer.as_ref().unwrap_or(&self.own)
    }

    /// Maps each region by itself, so that the peer's is read-only, but for a page that they share.
    fn map(&self, geometry: &Geometry) -> Result<Regions<Mapped>, WindowError> {
        let Placement { own, peer } = self.placement;
        let apart = self.own.id != self.peer().id;
        let check = if apart { Placement::check_each } else { Placement::check };
        check(&self.placement, geometry).map_err(WindowError::Placement)?;
        let own = Area { size: geometry.region_size().into(), ..own };
        let peer = Area { size: peer.size.min(MAX_REGION_SIZE.into()), ..peer };
        Ok(Regions { own: self.own.map(own, true)?, peer: self.peer().map(peer, false)? })
    }

    /// Maps and claims the memory for a region of this geometry, and for the peer's.
    ///
    /// # Safety
    /// The memory is used only while its mappings live, and the peer's region is never written.
    pub unsafe fn take(
        self,
        geometry: &Geometry,
    ) -> Result<(Regions<Memory>, Regions<Mapped>, Claim), WindowError> {
        let mapped = self.map(geometry)?;
        // SAFETY: each area is of aligned words, and the caller vouches for the rest.
        let memory = |area: &Mapped, source: &Source| unsafe {
            Memory::window(area.base(), area.len(), source.is_device)
        };
        let regions = Regions {
            own: memory(&mapped.own, &self.own),
            peer: memory(&mapped.peer, self.peer()),
        };
        let claim = self.own.claim(Area { size: mapped.own.len() as u64, ..self.placement.own })?;
        Ok((regions, mapped, claim))
    }

    pub fn fit(&self, address: &Address, most: &Geometry) -> Geometry {
        fit(self.placement.own.size, address.line, most)
    }

    /// Makes a link that has not touched its regions yet.
    pub fn link(
        self,
        address: &Address,
        extras: Extras,
        cx: &Context,
    ) -> Result<(Link, SharedBell), SetupError> {
        let geometry = self.fit(address, &cx.config.geometry);
        let always_ring = address.always_ring.unwrap_or(self.own.is_pci() || self.peer().is_pci());
        // SAFETY: the link holds both the memory and, in its port, the mappings, and never writes
        // to the peer's region.
        let (regions, mapped, claim) = unsafe { self.take(&geometry) }?;

        let borrowed = address.borrowed.as_ref().filter(|_| cx.config.peer_copy);
        let borrowed = borrowed.map(|(place, at)| Borrowed::open(place, *at, address.device));
        let borrowed = borrowed.transpose()?;
        let lent = if cx.config.peer_copy { extras.lent } else { Vec::new() };
        let mut capabilities = SERVICES | Capabilities::MATCHING;
        capabilities.set(Capabilities::PEER_COPY | Capabilities::SEGMENTS, borrowed.is_some());

        let mut bell = Bell::open(address, extras.doorbell, cx.poller)?;
        let sleep = match bell.can_wake() && cx.config.waiting != Waiting::BusyPoll {
            _ if always_ring => Sleep::AlwaysRing,
            true => Sleep::WithTimer,
            false => Sleep::Never,
        };
        let bell = SharedBell::new(bell);
        let port =
            Attached { regions: mapped.into(), _claim: claim, bell: bell.clone(), borrowed, lent };
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize].into();
        let config = link::Config { geometry, capabilities, sleep };
        Ok((Link::new(regions, Port::new(PeerPath::Window, port), pool, config)?, bell))
    }
}
