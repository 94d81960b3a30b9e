//! The choices that a platform makes at compile time.

use core::alloc::GlobalAlloc;

use crate::layout::Capabilities;

/// The length of an array for state that no firmware needs, and that then takes no RAM.
pub(crate) const ON_HOST: usize = !cfg!(target_os = "none") as usize;

/// How this side waits, and so what it asks of the peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Sleep {
    /// It only ever polls, and is never rung.
    Never,
    /// It sleeps until it is rung, and has no timer. The peer always fences.
    UntilRung,
    /// It sleeps with a timer for a second look, and spares the peer its fences while it is busy.
    WithTimer,
    /// Both sides ring for every frame and report. For PCIe, where a fence flushes nothing.
    AlwaysRing,
}

/// Selects every variant of the core's code. What it rules out is not in the program.
#[derive(Clone, Copy)]
pub struct Profile {
    /// Whether flash counts for more than speed. Nothing is then fetched ahead, timed or committed
    /// on demand, and each poll asks each peer for its work. It goes with no heap.
    pub compact: bool,
    /// Where an endpoint's tables grow. With a heap, it also indexes its matching and stops polling
    /// idle peers. Without one, it searches the few entries that it was handed.
    pub heap: Option<&'static dyn GlobalAlloc>,
    /// Which of `ACTIVE`, `RMA`, `ATOMICS`, `FLOAT_ATOMICS`, `LOANS`, `SEGMENTS` and `AHEAD` an
    /// endpoint has, as initiator and as target.
    pub services: Capabilities,
    /// Whether the port's copy engine takes any job.
    pub copies: bool,
    /// Whether the user asks which peer has room again.
    pub tells_room: bool,
    /// How every link waits, in place of its own setting.
    pub sleep: Option<Sleep>,
}

impl Profile {
    /// The least code: messages, copied by the CPU.
    pub const FIRMWARE: Self = Self {
        compact: true,
        heap: None,
        services: Capabilities::empty(),
        copies: false,
        tells_room: false,
        sleep: None,
    };

    /// The most speed, and every service.
    pub const fn host(heap: &'static dyn GlobalAlloc) -> Self {
        let own = Capabilities::MATCHING.union(Capabilities::PEER_COPY).union(Capabilities::FUTEX);
        let shims = Capabilities::DESCRIPTORS.union(Capabilities::GPU).union(Capabilities::XPMEM);
        let services =
            Capabilities::all().difference(own.union(Capabilities::LOW_WATER).union(shims));
        Self {
            compact: false,
            heap: Some(heap),
            services,
            copies: true,
            tells_room: true,
            sleep: None,
        }
    }

    /// Whether an endpoint has this service.
    #[inline]
    pub const fn has(&self, service: Capabilities) -> bool {
        self.services.intersects(service)
    }

    /// Whether there is a heap.
    #[inline]
    pub const fn scales(&self) -> bool {
        self.heap.is_some()
    }
}
