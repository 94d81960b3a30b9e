//! A window's doorbell, copy engine and counters, as the core asks for them.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use transom_bare::copy::{CopyEngine, Copying, Engine, Job, Limits, Ticket};
use transom_bare::{Sleep, services};
use transom_c_core::Status;
use transom_core::layout::Capabilities;
use transom_core::link::{self, Counters, Link, PoolEntry, Profile};

use crate::copies::Copier;
use crate::memory::Region;
use crate::window::{COPIES, Described, MAX_BUFFERS};

const fn service(on: bool, service: u32) -> u32 {
    if on { service } else { 0 }
}

const SERVICES: Capabilities = Capabilities::from_bits_retain(
    service(cfg!(feature = "active"), services::ACTIVE)
        | service(cfg!(feature = "rma"), services::RMA)
        | service(cfg!(feature = "atomics"), services::ATOMICS)
        | service(cfg!(feature = "float-atomics"), services::FLOAT_ATOMICS)
        | service(cfg!(feature = "loans"), services::LOANS),
);
/// The lengths of arrays that take no room in a library without that service.
const COPYING: usize = cfg!(feature = "copies") as usize;
const COUNTING: usize = cfg!(feature = "counters") as usize;

pub type Core = transom_core::endpoint::Endpoint<'static, Port>;

/// The parts of a link that stay in one place, while the link moves with each session.
pub struct Fixed {
    pool: [PoolEntry; MAX_BUFFERS],
    copier: [Copier; COPYING],
}

/// What a window has carried. The lock hook guards it.
#[derive(Default)]
pub struct Tally {
    session: UnsafeCell<Counters>,
    former: UnsafeCell<Counters>,
}

impl Tally {
    pub fn begin_session(&self) {
        // SAFETY: the link counts only within a call into the core.
        unsafe { *self.former.get() += core::mem::take(&mut *self.session.get()) }
    }

    pub fn add_to(&self, total: &mut Counters) {
        // SAFETY: as above.
        [&self.former, &self.session].into_iter().for_each(|it| *total += unsafe { *it.get() });
    }
}

pub struct Port {
    window: Described,
    copier: [&'static mut Copier; COPYING],
    tally: [Option<&'static Tally>; COUNTING],
}

impl Port {
    /// Makes a window's link, which has not touched the window yet.
    ///
    /// # Safety
    /// The window, and all that it names, is this link's alone.
    #[inline(always)]
    pub unsafe fn link(
        window: Described,
        fixed: &'static mut MaybeUninit<Fixed>,
        tally: Option<&'static Tally>,
    ) -> Result<Link<Self>, Status> {
        window.check(if COPYING == 0 { 0 } else { COPIES })?;
        // SAFETY: it has been checked, and the caller vouches for the rest.
        let (regions, copier) =
            unsafe { (Region::both(window), core::array::from_fn(|_| window.copier())) };
        let Fixed { pool, copier } =
            fixed.write(Fixed { pool: const { [PoolEntry::UNUSED; _] }, copier });
        let port = Self { window, copier: copier.each_mut(), tally: [tally; _] };

        let mut capabilities = SERVICES | Capabilities::MATCHING;
        capabilities.set(Capabilities::PEER_COPY, port.copier.iter().any(|it| it.pulls()));
        let config =
            link::Config { geometry: window.geometry, capabilities, sleep: Sleep::UntilRung };
        Ok(Link::assemble(regions, port, pool, config))
    }
}

impl link::Port for Port {
    type Memory = Region;
    type Pool = &'static mut [PoolEntry; MAX_BUFFERS];
    const PROFILE: Profile = Profile {
        services: SERVICES,
        copies: COPYING != 0,
        tells_room: true,
        sleep: Some(Sleep::UntilRung),
        ..Profile::FIRMWARE
    };

    fn ring(&mut self) {
        self.window.hooks.ring();
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.copier.first()?.expose(bytes)
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        // SAFETY: the call that has this link holds the lock.
        Some(unsafe { &mut *(*self.tally.first()?)?.session.get() })
    }
}

// SAFETY: the copier keeps the same promise.
unsafe impl CopyEngine for Port {
    fn limits(&self, job: &Job) -> Option<Limits> {
        self.copier.first()?.limits(job)
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        // SAFETY: the caller makes the same promise.
        self.copier.first_mut().map_or(Copying::Declined, |it| unsafe { it.start(job, len) })
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        self.copier.first_mut().map_or(Copying::Declined, |it| it.poll(ticket))
    }

    fn finish(&mut self, ticket: Ticket) {
        self.copier.iter_mut().for_each(|it| it.finish(ticket));
    }
}
