//! Each board's kind of memory and copy engine, with counts for the log.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_bare::Half;
use transom_bare::copy::{
    Aperture, Copier, CopyEngine, Copying, Engine, Job, Limits, SegmentRef, Ticket,
};

pub use choice::{MEMORY, Memory};

#[cfg(feature = "an521")]
mod choice {
    use transom_bare::copy::{Copier, Pl081};
    use transom_bare::memory::Cached;

    use crate::board::DataCache;

    /// The board's kind of memory.
    pub type Memory = Cached<DataCache>;
    /// The board's kind of memory.
    pub const MEMORY: Memory = Cached(DataCache);
    pub type Inner = Copier<Pl081, DataCache>;

    pub unsafe fn copier() -> Inner {
        let base = const { core::num::NonZero::new(0x5011_0000).unwrap() };
        // SAFETY: the first of the board's controllers, which is set up once.
        Copier::new(
            unsafe { Pl081::new(core::ptr::NonNull::with_exposed_provenance(base)) },
            DataCache,
        )
    }
}

#[cfg(not(feature = "an521"))]
mod choice {
    use transom_bare::copy::{Copier, NoDma};
    use transom_bare::memory::NoCache;
    #[cfg(feature = "riscv32")]
    pub use transom_bare::memory::{Coherent as Memory, Coherent as MEMORY};
    #[cfg(not(feature = "riscv32"))]
    pub use transom_bare::memory::{Device as Memory, Device as MEMORY};

    pub type Inner = Copier;

    pub unsafe fn copier() -> Inner {
        Copier::new(NoDma, NoCache)
    }
}

/// A count that one context at a time adds to. thumbv6m has no atomic addition.
#[derive(Default)]
pub struct Count(AtomicU32);

impl Count {
    /// A count of 0.
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Adds one, and returns the sum.
    pub fn add(&self) -> u32 {
        self.0.store(self.get().wrapping_add(1), Relaxed);
        self.get()
    }

    /// The count.
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

/// Copies straight from the peer's buffers.
pub static PULLS: Count = Count::new();
/// Copies that the DMA controller has finished.
pub static DMA: Count = Count::new();

/// The board's engine, which counts its copies.
pub struct Counted(choice::Inner);

impl Counted {
    /// The engine for the writer of this half. Each side may pull from the other's buffers.
    ///
    /// # Safety
    /// It is called once.
    pub unsafe fn new(half: Half) -> Self {
        // The boards see the file at different addresses, so offers count from the window.
        let window = crate::window(Half::First).own.start;
        let aperture = |half| {
            let area = crate::buffer_area(half);
            let (local, size) = (area.start as usize, area.size as usize);
            [Aperture { local, shared: area.start - window, size }]
        };
        let other = if half == Half::First { Half::Second } else { Half::First };
        // SAFETY: this runs once, and this side never writes the other's buffers.
        unsafe {
            let [own, peer] = crate::keep!([[Aperture; 1]; 2], [aperture(half), aperture(other)]);
            Self(Copier::borrow(choice::copier().lend(own), peer))
        }
    }
}

// SAFETY: every call goes to an engine that keeps the promise.
unsafe impl CopyEngine for Counted {
    fn limits(&self, job: &Job) -> Option<Limits> {
        self.0.limits(job)
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        // SAFETY: the caller makes the same promise.
        let copying = unsafe { self.0.start(job, len) };
        if matches!(job, Job::Pull { .. }) && copying != Copying::Declined {
            PULLS.add();
        }
        copying
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        let copying = self.0.poll(ticket);
        if copying == Copying::Done {
            DMA.add();
        }
        copying
    }

    fn finish(&mut self, ticket: Ticket) {
        self.0.finish(ticket);
    }
}

// SAFETY: as above.
unsafe impl Engine for Counted {
    fn set_regions(&mut self, own: usize, peer: usize) {
        self.0.set_regions(own, peer);
    }

    fn pulls(&self) -> bool {
        self.0.pulls()
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.0.expose(bytes)
    }

    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef> {
        self.0.locate(bytes)
    }

    fn segment(&self, name: u64, write: bool) -> Option<Aperture> {
        self.0.segment(name, write)
    }
}
