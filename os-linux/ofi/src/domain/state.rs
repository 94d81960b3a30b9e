//! A domain's objects, and their progress.

use std::sync::Arc;

use slab::Slab;

use super::idle::Idle;
use crate::abi::{FI_EAGAIN, FI_EAVAIL, FI_ENOMSG};
use crate::endpoint::Endpoint;
use crate::error::{Code, Result};
use crate::resources::{Bell, Entry, Resources, Room, Source};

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
    idle: Idle,
}

impl Domain {
    /// Makes progress on the endpoints that report to `source`. `waits` says that the program has
    /// nothing else to get from this call.
    #[inline(always)]
    pub fn progress(&mut self, source: Source, waits: bool) {
        let count = self.resources.endpoints_of(source).len();
        let (mut moved, lingers) = (false, waits && count == 1 && self.idle.may_linger());
        for at in 0..count {
            let index = self.resources.endpoints_of(source)[at];
            moved |= self.endpoints[index].progress(&mut self.resources, lingers);
        }
        self.note(moved);
    }

    /// Counts a call. A program that gets on with others is not waiting, even if its polls find nothing.
    #[inline(always)]
    pub fn note(&mut self, moved: bool) {
        if self.idle.note(moved) {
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
            count => {
                self.note(true);
                Ok(count)
            }
        }
    }

    /// Runs progress that the program has not asked for. A counter's next wait tells of its errors.
    pub fn unasked<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.resources.is_unasked = true;
        let result = work(self);
        self.resources.is_unasked = false;
        result
    }

    /// Takes the error at a queue's front. The counters of its endpoints then need not tell of theirs.
    pub fn read_error(&mut self, index: usize) -> Option<Entry> {
        let Resources { queues, counters, .. } = &mut self.resources;
        let entry = queues[index].pop_error()?;
        if entry.error != FI_ENOMSG {
            for source in
                queues[index].endpoints.iter().flat_map(|&it| self.endpoints[it].sources())
            {
                if let Source::Counter(counter) = source {
                    counters[counter].untold = 0;
                }
            }
        }
        Some(entry)
    }

    #[cold]
    fn on_idle(&mut self) {
        self.endpoints.iter().for_each(|(_, endpoint)| endpoint.check_room());
        self.idle.give_way();
    }
}
