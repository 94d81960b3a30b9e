//! A domain's objects, and their progress.

use std::sync::Arc;

use slab::Slab;

use crate::abi::{FI_EAGAIN, FI_EAVAIL};
use crate::endpoint::Endpoint;
use crate::error::{Code, Result};
use crate::resources::{Bell, Resources, Room, Source};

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
        let count = self.resources.endpoints_of(source).len();
        let (mut moved, lingers) = (false, waits && count == 1 && self.idle_polls != 0);
        for at in 0..count {
            let index = self.resources.endpoints_of(source)[at];
            moved |= self.endpoints[index].progress(&mut self.resources, lingers);
        }
        self.idle_polls = if moved { 0 } else { self.idle_polls + 1 };
        if self.idle_polls == IDLE_POLLS {
            self.on_idle();
        }
    }

    /// Fills `room` from a queue, and returns how many entries it has got.
    ///
    /// # Safety
    /// The room is valid, and has entries of that queue's format.
    #[inline(always)]
    pub unsafe fn read(&mut self, index: usize, room: Room) -> Result<usize> {
        let queue = &mut self.resources.queues[index];
        let waits = queue.is_empty();
        // SAFETY: the caller vouches for the room, and the read ends below.
        if unsafe { queue.begin_read(room) } {
            self.progress(Source::Queue(index), waits);
        }
        let queue = &mut self.resources.queues[index];
        match queue.end_read() {
            0 if queue.is_empty() => Err(Code(FI_EAGAIN)),
            0 if room.count != 0 => Err(Code(FI_EAVAIL)),
            count => Ok(count),
        }
    }

    #[cold]
    fn on_idle(&mut self) {
        self.idle_polls = 0;
        self.endpoints.iter().for_each(|(_, endpoint)| endpoint.check_room());
        std::thread::yield_now();
    }
}
