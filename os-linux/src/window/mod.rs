//! Links in fixed windows: memory that this side shares with a coprocessor, a PCI device or an
//! emulator, and that outlives each session.
//!
//! The handshake is the core's. This module maps the memory and works the doorbell.

#![allow(unsafe_code)]

mod address;
mod bell;
mod error;
mod fit;
mod options;
mod source;
mod windows;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use address::Address;
pub use error::WindowError;
use transom_core::layout::Capabilities;
use transom_core::link::{self, Placement, PoolEntry, Sleep};
use transom_core::memory::Regions;
pub(crate) use windows::Windows;

use crate::local::Context;
use crate::port::{Link, Memory, Port};
use crate::{SetupError, Waiting};
use address::Places;
use bell::Bell;
use source::{FileId, Mapped, Source};

/// The link rings it and the endpoint serves it. Never both at once: the lock is only for `Send`.
#[derive(Clone)]
struct SharedBell(Arc<Mutex<Bell>>);

impl SharedBell {
    fn get(&self) -> MutexGuard<'_, Bell> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The Linux half of a link in a window.
pub(crate) struct Attached {
    _regions: Regions<Mapped>,
    bell: SharedBell,
}

impl Attached {
    pub fn ring(&self) {
        self.bell.get().ring();
    }
}

/// Where an address says that the two regions lie.
struct Site {
    own: Source,
    /// `None` if one window holds both.
    peer: Option<Source>,
    placement: Placement,
}

impl Site {
    fn open(address: &Address) -> Result<Self, WindowError> {
        Ok(match &address.places {
            Places::One(place, half) => {
                let own = Source::open(place, true)?;
                Self { placement: Placement::split(own.area, *half), own, peer: None }
            }
            Places::Two { own, peer } => {
                let (own, peer) = (Source::open(own, true)?, Source::open(peer, false)?);
                let placement = Placement { own: own.area, peer: peer.area };
                Self { own, peer: Some(peer), placement }
            }
        })
    }

    /// The same for all addresses that lead to this side's region.
    fn identity(&self) -> (FileId, u64) {
        (self.own.id, self.placement.own.start)
    }

    /// Maps the regions, and makes a link that has not touched them.
    fn link(self, address: &Address, cx: &Context) -> Result<(Link, SharedBell), SetupError> {
        let (own, peer) = (&self.own, self.peer.as_ref().unwrap_or(&self.own));
        let geometry = fit::fit(self.placement.own.size, address.line, &cx.config.geometry);
        let check = if own.id == peer.id { Placement::check } else { Placement::check_each };
        check(&self.placement, &geometry).map_err(WindowError::Placement)?;
        let mapped = Regions {
            own: own.map(self.placement.own, true)?,
            peer: peer.map(self.placement.peer, false)?,
        };
        let device = address.device.unwrap_or(false);
        // SAFETY: each area starts on a line. The link holds both the memory and, in its port, the
        // mappings, and never writes to the peer's region.
        let memory = |area: &Mapped| unsafe { Memory::window(area.base(), area.len(), device) };
        let regions = Regions { own: memory(&mapped.own), peer: memory(&mapped.peer) };
        let bell = Bell::open(address, cx.poller)?;
        let polls = !bell.can_wake() || cx.config.waiting == Waiting::BusyPoll;
        let sleep = if polls { Sleep::Never } else { Sleep::WithTimer };
        let bell = SharedBell(Arc::new(Mutex::new(bell)));
        let port = Port::Window(Box::new(Attached { _regions: mapped, bell: bell.clone() }));
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize].into();
        let config = link::Config { geometry, capabilities: Capabilities::MATCHING, sleep };
        Ok((Link::new(regions, port, pool, config)?, bell))
    }
}
