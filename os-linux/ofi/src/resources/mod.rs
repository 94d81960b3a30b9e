//! What endpoints are bound to. The objects of a domain name each other by index.

mod queue;
mod regions;
mod vector;
mod waiter;

use std::sync::Arc;

pub use queue::{Counter, Entry, Queue, Room};
pub use regions::{Region, Regions};
use slab::Slab;
pub use vector::Vector;
pub use waiter::{Bell, Waiter};

/// What a program reads to learn of completions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Queue(usize),
    Counter(usize),
}

#[derive(Default)]
pub struct Resources {
    pub queues: Slab<Queue>,
    pub counters: Slab<Counter>,
    pub vectors: Slab<Vector>,
    pub regions: Regions,
    /// Starts or wakes the domain's background thread.
    pub background: Option<Box<dyn Fn()>>,
    /// Whether that thread keeps visiting, and whether it has been asked to since its last visit.
    pub is_attended: bool,
    pub was_asked: bool,
    /// Whether the progress under way is no poll of the program's, so that its errors are untold.
    pub is_unasked: bool,
}

impl Resources {
    #[inline(always)]
    pub fn endpoints_of(&mut self, source: Source) -> &mut Vec<usize> {
        match source {
            Source::Queue(index) => &mut self.queues[index].endpoints,
            Source::Counter(index) => &mut self.counters[index].endpoints,
        }
    }

    pub fn waiter(&self, source: Source) -> &Arc<Waiter> {
        match source {
            Source::Queue(index) => &self.queues[index].waiter,
            Source::Counter(index) => &self.counters[index].waiter,
        }
    }

    /// Changes when a sleeper on `source` should look.
    pub fn news(&self, source: Source) -> [u64; 2] {
        match source {
            Source::Queue(index) => [u64::from(!self.queues[index].is_empty()), 0],
            Source::Counter(index) => self.counters[index].counts,
        }
    }

    /// Says that there is work which must go on even if the program makes no further call.
    #[inline]
    pub fn attend(&mut self) {
        self.was_asked = true;
        if !std::mem::replace(&mut self.is_attended, true) {
            self.background.as_ref().inspect(|wake| wake());
        }
    }
}
