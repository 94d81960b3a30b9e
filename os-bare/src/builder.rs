//! Describing one link, and checking the description.

#![allow(unsafe_code)]

use core::fmt;
use core::ptr::{NonNull, with_exposed_provenance_mut};

use transom_core::endpoint::StoreTooSmall;
use transom_core::layout::Capabilities;
use transom_core::link::{self, Link, PoolEntry, Sleep};
use transom_core::memory::Regions;

use crate::copy::{Engine, NoEngine};
use crate::memory::{Device, Kind};
use crate::{
    Area, Doorbell, Geometry, LinkError, Placement, PlacementError, Plain, Polling, services,
};

/// One link on a fixed window, with room to keep track of `BUFFERS` pool buffers.
///
/// By default its memory is [`Device`], both sides poll, the CPU makes every copy, and it has none of
/// the services `S`.
#[must_use]
pub struct Builder<const BUFFERS: usize, K = Device, D = Polling, E = NoEngine, const S: u32 = 0> {
    placement: Placement,
    geometry: Geometry,
    kind: K,
    pub(crate) doorbell: D,
    engine: E,
}

/// Why a link or an endpoint cannot be made. No shared memory has been touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SetupError {
    /// The window does not suit the geometry.
    Placement(PlacementError),
    /// An area starts at address 0, or ends beyond this core's addresses.
    Unreachable(Area),
    /// The geometry's line is smaller than this core's cache line.
    Line {
        /// The geometry's line.
        geometry: u32,
        /// The cache's line.
        cache: u32,
    },
    /// The geometry has more buffers than `BUFFERS`.
    Link(LinkError),
    /// The endpoint's store is too small for its settings.
    Store(StoreTooSmall),
    /// Active messages need two buffers, and did not get them.
    Active {
        /// The size of one buffer.
        largest: usize,
        /// The bytes that were given for all.
        buffers: usize,
    },
    /// RMA needs a target's entry for each link, and got only this many.
    Targets(usize),
}

impl<const BUFFERS: usize> Builder<BUFFERS> {
    /// A link whose own region has this geometry.
    ///
    /// # Safety
    /// Both areas stay mapped while the link exists, and nothing else in this image uses them.
    #[inline]
    pub const unsafe fn new(placement: Placement, geometry: Geometry) -> Self {
        Self { placement, geometry, kind: Device, doorbell: Polling, engine: NoEngine }
    }
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell, E: Engine, const S: u32>
    Builder<BUFFERS, K, D, E, S>
{
    /// How this side maps the window: see [`memory`](crate::memory).
    #[inline]
    pub fn memory<T: Kind>(self, kind: T) -> Builder<BUFFERS, T, D, E, S> {
        let Self { placement, geometry, doorbell, engine, .. } = self;
        Builder { placement, geometry, kind, doorbell, engine }
    }

    /// How this side rings and waits.
    #[inline]
    pub fn doorbell<T: Doorbell>(self, doorbell: T) -> Builder<BUFFERS, K, T, E, S> {
        let Self { placement, geometry, kind, engine, .. } = self;
        Builder { placement, geometry, kind, doorbell, engine }
    }

    /// How an endpoint copies large messages: see [`copy`](crate::copy).
    #[inline]
    pub fn engine<T: Engine>(self, engine: T) -> Builder<BUFFERS, K, D, T, S> {
        let Self { placement, geometry, kind, doorbell, .. } = self;
        Builder { placement, geometry, kind, doorbell, engine }
    }

    /// What an endpoint can do beyond messages: see [`services`](crate::services).
    #[inline]
    pub fn services<const T: u32>(self) -> Builder<BUFFERS, K, D, E, T> {
        const { assert!(T & !services::ALL == 0, "that is not a service") };
        let Self { placement, geometry, kind, doorbell, engine } = self;
        Builder { placement, geometry, kind, doorbell, engine }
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
        let Self { placement, geometry, kind, doorbell, mut engine } = self;
        // SAFETY: neither area starts at 0.
        let start = |area: Area| unsafe {
            NonNull::new_unchecked(with_exposed_provenance_mut(area.start as usize))
        };
        let (own, peer): (NonNull<u8>, _) = (start(placement.own), start(placement.peer));
        engine.set_regions(own.addr().get(), peer.addr().get());
        capabilities.set(Capabilities::PEER_COPY, engine.pulls());
        capabilities |= Capabilities::from_bits_retain(S & !services::ROOM);
        // SAFETY: both are made of whole lines, and `new` was promised the rest.
        let regions = unsafe {
            let own = kind.region(own, placement.own.size as usize);
            Regions { own, peer: kind.region(peer, placement.peer.size as usize) }
        };
        let port = Port { doorbell, engine, kind, segment: None };
        let config = link::Config { geometry, capabilities, sleep: D::SLEEP };
        Link::new(regions, port, const { [PoolEntry::UNUSED; BUFFERS] }, config)
            .map_err(SetupError::Link)
    }
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell> Builder<BUFFERS, K, D> {
    /// Makes a plain link. It touches the window only once it is used.
    #[inline(always)]
    pub fn plain(self) -> Result<Plain<BUFFERS, K, D>, SetupError> {
        self.check()?;
        // SAFETY: it has been checked.
        Ok(Plain::new(unsafe { self.link(Capabilities::empty()) }?))
    }
}

#[inline(always)]
fn reach(area: Area) -> Result<(), SetupError> {
    let ends = area.start.checked_add(area.size - 1).is_some_and(|last| last <= usize::MAX as u64);
    if area.start != 0 && ends { Ok(()) } else { Err(SetupError::Unreachable(area)) }
}

/// What firmware supplies for a link. It is made by a [`Builder`] with the same parameters.
pub struct Port<const BUFFERS: usize, K: Kind = Device, D = Polling, E = NoEngine, const S: u32 = 0>
{
    pub(crate) doorbell: D,
    pub(crate) engine: E,
    kind: K,
    /// The segment that was last asked for.
    segment: Option<K::Memory>,
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell, E: Engine, const S: u32> link::Port
    for Port<BUFFERS, K, D, E, S>
{
    type Memory = K::Memory;
    type Pool = [PoolEntry; BUFFERS];
    const COMMITS: bool = false;
    const TELLS_ROOM: bool = S & services::ROOM != 0;
    const COPIES: bool = E::COPIES;
    const SLEEP: Option<Sleep> = Some(D::SLEEP);
    const SERVICES: Capabilities = Capabilities::from_bits_retain(S & !services::ROOM);

    #[inline]
    fn ring(&mut self) {
        self.doorbell.ring();
    }

    #[inline]
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.engine.expose(bytes)
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&K::Memory> {
        let found = self.engine.segment(name, write).filter(|_| S & services::SEGMENTS != 0)?;
        let start = NonNull::new(with_exposed_provenance_mut(found.local))?;
        let whole = (found.local | found.size).is_multiple_of(K::LINE.max(4));
        // SAFETY: it is made of whole lines, and the engine vouches for the rest.
        whole.then(|| &*self.segment.insert(unsafe { self.kind.region(start, found.size) }))
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placement(error) => error.fmt(f),
            Self::Unreachable(area) => write!(f, "this core cannot address {area}"),
            Self::Line { geometry, cache } => {
                write!(f, "the geometry has lines of {geometry} bytes, and the cache of {cache}")
            }
            Self::Link(error) => error.fmt(f),
            Self::Store(error) => error.fmt(f),
            Self::Active { largest, buffers } => {
                write!(
                    f,
                    "active messages need two buffers of {largest} bytes, and have {buffers} bytes"
                )
            }
            Self::Targets(count) => write!(f, "RMA needs a target for each link, and has {count}"),
        }
    }
}

impl core::error::Error for SetupError {}
