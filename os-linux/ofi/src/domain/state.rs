//! A domain: all that one lock covers. Its objects name each other by index.

mod lock;
mod queue;
mod regions;
mod sleep;
mod vector;

use std::cell::UnsafeCell;

use lock::Lock;
pub use queue::{Counter, Entry, Queue};
pub use regions::{MAX_REGIONS, Region, Regions};
use slab::Slab;
pub use sleep::{Bell, Source, Waiter};
pub use vector::Vector;

use crate::endpoint::Endpoint;

/// How many polls in a row find nothing before one gives up the core: some tens of microseconds.
/// Without that, ranks that share a core would pass one message in each time slice.
const IDLE_POLLS: u32 = 256;

/// What endpoints are bound to.
#[derive(Default)]
pub struct Resources {
    pub queues: Slab<Queue>,
    pub counters: Slab<Counter>,
    pub vectors: Slab<Vector>,
}

#[derive(Default)]
pub struct Domain {
    pub endpoints: Slab<Endpoint>,
    pub resources: Resources,
    pub regions: Regions,
    sleepers: sleep::Sleepers,
    idle_polls: u32,
}

impl Resources {
    #[inline(always)]
    pub fn endpoints_of(&mut self, source: Source) -> &mut Vec<usize> {
        match source {
            Source::Queue(index) => &mut self.queues[index].endpoints,
            Source::Counter(index) => &mut self.counters[index].endpoints,
        }
    }
}

impl Domain {
    #[inline(always)]
    fn run<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let result = call(self);
        if self.sleepers.any() {
            self.tend_sleepers();
        }
        result
    }

    /// Makes progress on the endpoints that report to `source`. `waits` says that the program has
    /// nothing else to get from this call.
    #[inline(always)]
    pub fn progress(&mut self, source: Source, waits: bool) {
        let (mut at, mut moved, lingers) = (0, false, waits && self.idle_polls != 0);
        while let Some(&index) = self.resources.endpoints_of(source).get(at) {
            moved |= self.endpoints[index].progress(&mut self.resources, lingers);
            at += 1;
        }
        self.idle_polls = if moved { 0 } else { self.idle_polls + 1 };
        if self.idle_polls == IDLE_POLLS {
            self.idle_polls = 0;
            std::thread::yield_now();
        }
    }
}

/// A domain as its objects share it.
pub struct Shared {
    lock: Lock,
    domain: UnsafeCell<Domain>,
}

// SAFETY: the lock lets one thread in at a time, and the pointers in a domain are the program's own,
// which it lends to whichever thread calls.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    /// If it is `serial`, no two calls of [`with`](Self::with) overlap.
    pub unsafe fn new(serial: bool) -> Self {
        Self { lock: Lock::new(serial), domain: UnsafeCell::default() }
    }

    /// Runs a data call: a transfer, or a use of a queue or a counter.
    ///
    /// # Safety
    /// `call` does not enter the domain again.
    #[inline(always)]
    pub unsafe fn with<T>(&self, call: impl FnOnce(&mut Domain) -> T) -> T {
        let _guard = self.lock.for_data();
        // SAFETY: no other thread is here, and this one only once.
        unsafe { &mut *self.domain.get() }.run(call)
    }

    /// Runs any other call, which libfabric allows in any thread at any time.
    ///
    /// # Safety
    /// As for [`with`](Self::with).
    pub unsafe fn control<T>(&self, call: impl FnOnce(&mut Domain) -> T) -> T {
        let _guard = self.lock.for_control();
        // SAFETY: no other thread is here, and this one only once.
        unsafe { &mut *self.domain.get() }.run(call)
    }
}
