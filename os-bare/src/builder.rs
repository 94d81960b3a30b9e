//! Describing one link, and checking the description.

#![allow(unsafe_code)]

use core::ptr::{NonNull, with_exposed_provenance_mut};

use transom_core::layout::Capabilities;
use transom_core::link::{self, Link, PoolEntry, Sleep};
use transom_core::memory::Regions;

use crate::copy::{Engine, NoEngine};
use crate::memory::{Device, Kind};
use crate::{Area, Doorbell, Geometry, Placement, Polling, Port, SetupError, services};

/// One link on a fixed window, with room to keep track of `BUFFERS` pool buffers.
///
/// By default its memory is [`Device`], both sides poll, the CPU makes every copy, and it has none of
/// the services `S`.
#[must_use]
pub struct Builder<const BUFFERS: usize, K = Device, D = Polling, E = NoEngine, const S: u32 = 0> {
    placement: Placement,
    geometry: Geometry,
    /// Whether the other side of the window runs on this core too.
    pub(crate) private: bool,
    kind: K,
    pub(crate) doorbell: D,
    engine: E,
}

impl<const BUFFERS: usize> Builder<BUFFERS> {
    /// A link whose own region has this geometry.
    ///
    /// # Safety
    /// Both areas stay mapped while the link exists, and nothing else in this image uses them.
    #[inline]
    pub const unsafe fn new(placement: Placement, geometry: Geometry) -> Self {
        Self {
            placement,
            geometry,
            private: false,
            kind: Device,
            doorbell: Polling,
            engine: NoEngine,
        }
    }
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell, E: Engine, const S: u32>
    Builder<BUFFERS, K, D, E, S>
{
    /// How this side maps the window: see [`memory`](crate::memory).
    #[inline]
    pub fn memory<T: Kind>(self, kind: T) -> Builder<BUFFERS, T, D, E, S> {
        let Self { placement, geometry, private, doorbell, engine, .. } = self;
        Builder { placement, geometry, private, kind, doorbell, engine }
    }

    /// How this side rings and waits.
    #[inline]
    pub fn doorbell<T: Doorbell>(self, doorbell: T) -> Builder<BUFFERS, K, T, E, S> {
        let Self { placement, geometry, private, kind, engine, .. } = self;
        Builder { placement, geometry, private, kind, doorbell, engine }
    }

    /// How an endpoint copies large messages: see [`copy`](crate::copy).
    #[inline]
    pub fn engine<T: Engine>(self, engine: T) -> Builder<BUFFERS, K, D, T, S> {
        let Self { placement, geometry, private, kind, doorbell, .. } = self;
        Builder { placement, geometry, private, kind, doorbell, engine }
    }

    /// What an endpoint can do beyond messages: see [`services`](crate::services).
    #[inline]
    pub fn services<const T: u32>(self) -> Builder<BUFFERS, K, D, E, T> {
        const { assert!(T & !services::ALL == 0, "that is not a service") };
        let Self { placement, geometry, private, kind, doorbell, engine } = self;
        Builder { placement, geometry, private, kind, doorbell, engine }
    }

    #[inline(always)]
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        let Self { placement, geometry, .. } = self;
        placement.check(geometry).map_err(SetupError::Placement)?;
        if (geometry.line as usize) < K::LINE {
            return Err(SetupError::Line { geometry: geometry.line, cache: K::LINE as u32 });
        }
        reach(placement.own).and(reach(placement.peer))
    }

    /// # Safety
    /// [`check`](Self::check) has passed.
    #[inline(always)]
    pub(crate) unsafe fn link(
        self,
        mut capabilities: Capabilities,
    ) -> Result<Link<Port<BUFFERS, K, D, E, S>>, SetupError> {
        const { assert!(!matches!(D::SLEEP, Sleep::WithTimer), "firmware keeps no timer for rings") };
        let Self { placement, geometry, private, kind, doorbell, mut engine } = self;
        // SAFETY: neither area starts at 0.
        let start = |area: Area| unsafe {
            NonNull::new_unchecked(with_exposed_provenance_mut(area.start as usize))
        };
        let (own, peer): (NonNull<u8>, _) = (start(placement.own), start(placement.peer));
        engine.set_regions(own.addr().get(), peer.addr().get());
        capabilities.set(Capabilities::PEER_COPY, engine.pulls());
        capabilities |= Capabilities::from_bits_retain(S & !services::ROOM);
        let (own_size, peer_size) = (placement.own.size as usize, placement.peer.size as usize);
        // SAFETY: both are made of whole lines, and `new` was promised the rest.
        let regions = unsafe {
            let own = kind.region(own, own_size);
            match private {
                true => Regions { own, peer: kind.private_region(peer, peer_size) },
                false => Regions { own, peer: kind.region(peer, peer_size) },
            }
        };
        let port = Port { doorbell, engine, kind, segment: None };
        let config = link::Config { geometry, capabilities, sleep: D::SLEEP };
        Link::new(regions, port, const { [PoolEntry::UNUSED; BUFFERS] }, config)
            .map_err(SetupError::Link)
    }
}

#[inline(always)]
fn reach(area: Area) -> Result<(), SetupError> {
    let ends = area.start.checked_add(area.size - 1).is_some_and(|last| last <= usize::MAX as u64);
    if area.start != 0 && ends { Ok(()) } else { Err(SetupError::Unreachable(area)) }
}
