//! A domain's objects, and their progress.

use std::sync::Arc;

use slab::Slab;

use crate::endpoint::Endpoint;
use crate::resources::{Bell, Resources, Source};

/// How many polls in a row find nothing before one gives up the core: some tens of microseconds.
/// Without that, ranks that share a core would pass one message in each time slice.
const IDLE_POLLS: u32 = 256;

pub(super) struct Sleeper {
    pub source: Source,
    /// The [`news`](Resources::news) that it knows.
    pub seen: [u64; 2],
    pub bell: Arc<Bell>,
}

#[derive(Default)]
pub struct Domain {
    pub endpoints: Slab<Endpoint>,
    pub resources: Resources,
    pub(super) sleepers: Vec<Sleeper>,
    /// Each sleeping thread has a bell of its own, so that none silences another's.
    pub(super) spare_bells: Vec<Arc<Bell>>,
    idle_polls: u32,
}

impl Domain {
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
            self.on_idle();
        }
    }

    #[cold]
    fn on_idle(&mut self) {
        self.idle_polls = 0;
        self.endpoints.iter().for_each(|(_, endpoint)| endpoint.check_room());
        std::thread::yield_now();
    }
}
