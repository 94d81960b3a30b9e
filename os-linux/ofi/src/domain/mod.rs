//! A domain: all that one lock covers. Its objects name each other by index.

mod queue;
mod regions;
mod sleep;
mod vector;

use std::cell::UnsafeCell;
use std::sync::{Mutex, PoisonError};

pub use queue::{Counter, Entry, Queue};
pub use regions::{MAX_REGIONS, Region, Regions};
use slab::Slab;
pub use sleep::{Bell, Source, Waiter};
pub use vector::Vector;

use crate::endpoint::Endpoint;

/// How many polls in a row find nothing before one gives up the core: some tens of microseconds.
/// Without that, ranks that share a core would pass one message in each time slice.
const IDLE_POLLS: u32 = 2048;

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
    /// Makes progress on the endpoints that report to `source`.
    #[inline(always)]
    pub fn progress(&mut self, source: Source) {
        let (mut at, mut moved) = (0, false);
        while let Some(&index) = self.resources.endpoints_of(source).get(at) {
            moved |= self.endpoints[index].progress(&mut self.resources);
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
    /// `None` where the program has promised to make one call at a time.
    lock: Option<Mutex<()>>,
    domain: UnsafeCell<Domain>,
}

// SAFETY: the lock or the program's promise lets one thread in at a time, and the pointers in a
// domain are the program's own, which it lends to whichever thread calls.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    /// Unless it is `locked`, no two calls of [`with`](Self::with) overlap.
    pub unsafe fn new(locked: bool) -> Self {
        Self { lock: locked.then(Mutex::default), domain: UnsafeCell::default() }
    }

    /// # Safety
    /// `call` does not call this again.
    #[inline(always)]
    pub unsafe fn with<T>(&self, call: impl FnOnce(&mut Domain) -> T) -> T {
        let _guard = self.lock.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: no other thread is here, and this one only once.
        let domain = unsafe { &mut *self.domain.get() };
        let result = call(domain);
        if domain.sleepers.any() {
            domain.tend_sleepers();
        }
        result
    }
}
