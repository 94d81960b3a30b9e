//! A link over a serial line, for a core that shares no memory with its peer, or may not.
//!
//! The link is an ordinary one, whose window lies in the firmware's own [`Space`]. A [`Carrier`]
//! stands on the other side of that window, and mirrors it over any `embedded-io` UART.
//!
//! ```text
//!   Plain or Endpoint <--> Space <--> Carrier <--> UART ~~~ serial:/dev/ttyACM0
//! ```
//!
//! To fall back, give an [`Endpoint`](crate::Endpoint) this link beside that of the real window, with
//! [`Settings::STANDBY`]. A peer that cannot attach the window then calls over the line.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use embedded_io::{Read, ReadReady, Write, WriteReady};
#[doc(inline)]
pub use transom_core::bridge::Outcome;
use transom_core::bridge::serial::{Serial, encoded_size};
use transom_core::bridge::{Config, Gateway};
use transom_core::memory::Regions;

use crate::memory::Kind;
use crate::{Area, Builder, Doorbell, Geometry, Half, Placement};

/// The longest packet.
const MTU: usize = 256;
const ALIGN: usize = 128;

/// Memory for the link's region and the mirror of the peer's, of `REGION` bytes each. A Linux peer
/// fits its region to that.
#[repr(C, align(128))]
pub struct Space<const REGION: usize>([[u8; REGION]; 2]);

impl<const REGION: usize> Space<REGION> {
    /// It is all zeros, and so needs no flash.
    pub const UNUSED: Self = Self([[0; REGION]; 2]);
}

/// How a [`Carrier`] behaves. Change the fields of one of the two constants.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Settings {
    /// Whether this side asks for a session, or only answers.
    pub calls: bool,
    /// How many bytes the peer may have on their way. Lower it if the UART overruns.
    pub window: u32,
    /// After this many nanoseconds without progress, the peer is lost.
    pub patience: u64,
    /// The first session id. Vary it between starts if the line can hold packets over a restart.
    pub seed: u32,
}

impl Settings {
    /// For firmware that has no window, or cannot attach it.
    pub const CALLING: Self = Self { calls: true, ..Self::STANDBY };
    /// For firmware that has attached a window. The line is silent until the peer calls.
    pub const STANDBY: Self =
        Self { calls: false, window: 1024, patience: 10_000_000_000, seed: 0 };
}

/// Moves a link's frames over a UART. It may run in another context than the link, such as the
/// UART's interrupt handler.
pub struct Carrier<T, K: Kind, D> {
    gateway: Gateway<K::Memory>,
    serial: Serial<T, { encoded_size(MTU) }>,
    doorbell: D,
}

impl<T: Read + ReadReady + Write + WriteReady, K: Kind, D: Doorbell> Carrier<T, K, D> {
    /// A carrier, and the link that it serves. Both keep this `kind` of memory and this `doorbell`,
    /// whose ring must lead to a [`poll`](Self::poll).
    pub fn new<const BUFFERS: usize, const REGION: usize>(
        line: T,
        space: &'static mut Space<REGION>,
        geometry: Geometry,
        kind: K,
        doorbell: D,
        settings: Settings,
    ) -> (Self, Builder<BUFFERS, K, D>) {
        const {
            assert!(K::LINE <= ALIGN, "a cache line is longer than a Space's alignment");
            assert!(REGION != 0 && REGION.is_multiple_of(ALIGN), "REGION is not a multiple of 128");
        }
        let start = NonNull::from(space).cast::<u8>();
        let area = Area { start: start.expose_provenance().get() as u64, size: 2 * REGION as u64 };
        // SAFETY: the space is aligned and lives for ever, and this was the only reference to it.
        let (mut link, mirror, region) = unsafe {
            let link = Builder::new(Placement::split(area, Half::Second), geometry);
            (link, kind.region(start, REGION), kind.private_region(start.add(REGION), REGION))
        };
        link.private = true;
        let Settings { calls, window, patience, seed } = settings;
        let config = Config { calls, window, patience, ..Config::new(MTU as u32) };
        let gateway = Gateway::new(Regions { own: mirror, peer: region }, config, seed);
        let carrier = Self { gateway, serial: Serial::new(line), doorbell };
        (carrier, link.memory(kind).doorbell(doorbell))
    }

    /// Moves about a packet's bytes each way, wakes the link if that concerns it, and never waits.
    /// Times are nanoseconds from any fixed point.
    ///
    /// After `true`, call it again. After `false`, call it when the UART has a byte or room for one,
    /// when the link rings, and at the [`deadline`](Self::deadline). An error of the UART costs at
    /// most some packets, which go again.
    pub fn poll(&mut self, now: u64) -> Result<bool, T::Error> {
        let moved = self.serial.poll(&mut self.gateway, now);
        if self.gateway.take_ring() {
            self.doorbell.wake();
        }
        moved
    }

    /// When [`poll`](Self::poll) must next be called, or `u64::MAX`. A periodic timer will do instead.
    pub fn deadline(&self) -> u64 {
        if self.serial.is_sending() { u64::MAX } else { self.gateway.deadline() }
    }

    /// How the last session ended, once. The link itself sees a lost peer as a reset.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.gateway.take_outcome()
    }

    /// Ends the session, which both sides see as a reset. Call it to reopen a link that was closed.
    pub fn restart(&mut self) {
        self.gateway.restart();
    }
}
