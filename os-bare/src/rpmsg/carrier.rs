//! The gateway that stands opposite a link whose window lies in the firmware's own memory.

use core::mem::MaybeUninit;
use core::ptr::{NonNull, with_exposed_provenance_mut};

use transom_core::bridge::rpmsg::{MTU, STANDING_BY};
use transom_core::bridge::{Config, Gateway, Parsed};
use transom_core::memory::{Coherent, Regions};

use crate::{Area, Placement};

/// The gateway's clock stands still but for a step of this length before each sleep. So answers wait
/// for a packet to take them along for just as long as the firmware has other work.
const ACK_DELAY: u64 = 16;

/// Why a channel carries a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Role {
    /// The firmware has no window. It calls a host that has one, which then falls back.
    Alone,
    /// The firmware has a window too. This link only answers a host that cannot attach it.
    Fallback,
}

/// Memory for a carried link: its region and the mirror of the host's, of `REGION` bytes each, and
/// about 1 KiB for the carrier. Linux fits its region to the mirror.
#[repr(C, align(128))]
pub struct Space<const REGION: usize> {
    pub(super) regions: [[u8; REGION]; 2],
    pub(super) carrier: MaybeUninit<Carrier>,
}

impl<const REGION: usize> Space<REGION> {
    /// It is all zeros, and so needs no flash.
    pub const UNUSED: Self = Self { regions: [[0; REGION]; 2], carrier: MaybeUninit::zeroed() };
}

/// A packet that the stack has yet to take, unless its length is 0.
pub(super) struct Outgoing {
    pub to: u32,
    pub len: usize,
    pub bytes: [u8; MTU],
    /// How many have been queued since Linux was last interrupted.
    pub unkicked: usize,
    /// Whether the latest stopped in the middle of a long message.
    pub goes_on: bool,
}

/// What a channel needs to carry a link, besides the two regions.
pub struct Carrier {
    pub(super) sessions: Sessions,
    pub(super) outgoing: Outgoing,
}

pub(super) struct Sessions {
    gateway: Gateway<Coherent<'static>>,
    /// The address of whoever spoke last.
    host: Option<u32>,
    now: u64,
}

/// Whether a turn sends all that waits, as the last before a sleep must.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flush {
    No,
    Wanted,
    /// The answers have been made due. Doing so again would set off the timers without end.
    Begun,
}

/// What a channel asks of [`Sessions`]. Through a trait object, firmware that only rings links none of it.
pub(super) trait Carry: Send {
    fn receive(&mut self, from: u32, message: &[u8]);
    /// Fills `out`, if a packet is due.
    fn transmit(&mut self, out: &mut Outgoing, flush: &mut Flush);
    /// Whether the link has news.
    fn take_ring(&mut self) -> bool;
    fn restart(&mut self);
}

impl Carrier {
    /// # Safety
    /// The link's two areas are aligned to 4 and stay mapped, and only the link uses them besides.
    #[inline(always)]
    pub(super) unsafe fn new(link: Placement, role: Role) -> Self {
        // SAFETY: the caller's promise. The link runs on this core, so no cache comes between them.
        let region = |area: Area| unsafe {
            let start = NonNull::new_unchecked(with_exposed_provenance_mut(area.start as usize));
            Coherent::from_raw(start, area.size as usize)
        };
        let regions = Regions { own: region(link.peer), peer: region(link.own) };
        let config = Config { calls: role == Role::Alone, ack_delay: ACK_DELAY, ..Config::rpmsg() };
        // A restart of the firmware empties the channel, so its session ids may repeat.
        let sessions = Sessions { gateway: Gateway::new(regions, config, 0), host: None, now: 0 };
        Self {
            sessions,
            outgoing: Outgoing { to: 0, len: 0, bytes: [0; MTU], unkicked: 0, goes_on: false },
        }
    }
}

impl Carry for Sessions {
    fn receive(&mut self, from: u32, message: &[u8]) {
        if let Some(packet) = Parsed::reliable(message) {
            self.gateway.receive(&packet, self.now);
        } else if message == STANDING_BY && !self.gateway.is_closed() {
            // The new session begins with a hello, which now has somewhere to go.
            self.gateway.restart();
        } else {
            return;
        }
        self.host = Some(from);
    }

    fn transmit(&mut self, out: &mut Outgoing, flush: &mut Flush) {
        // The bridge holds the last bytes of a frame back for one call.
        let mut asks_again = *flush != Flush::No;
        loop {
            match (self.gateway.transmit(&mut out.bytes, self.now), self.host) {
                (Some(len), Some(to)) => return (out.to, out.len) = (to, len),
                (None, _) if core::mem::take(&mut asks_again) => {}
                _ => return out.goes_on = self.gateway.is_within_message(),
            }
            if core::mem::replace(flush, Flush::Begun) == Flush::Wanted {
                self.now += ACK_DELAY;
            }
        }
    }

    fn take_ring(&mut self) -> bool {
        self.gateway.take_ring()
    }

    fn restart(&mut self) {
        self.gateway.restart();
    }
}
