//! Keeps the two processes in step, without disturbing what is measured.

use std::sync::atomic::Ordering::Relaxed;

use super::shared::Shared;

pub struct Gate {
    shared: Shared,
    leads: bool,
    meetings: u32,
}

impl Gate {
    pub fn new(shared: Shared, leads: bool) -> Self {
        Self { shared, leads, meetings: 0 }
    }

    /// Whether this is the process that sends first, keeps time and prints.
    pub fn leads(&self) -> bool {
        self.leads
    }

    /// Waits for the other process to call this too, and returns its `value`.
    pub fn exchange(&mut self, value: u64) -> u64 {
        let (Shared { own, other }, before) = (self.shared, self.meetings);
        // The other can be one meeting ahead, so two words take turns.
        let word = before as usize % 2;
        self.meetings = before.wrapping_add(1);
        own.said[word].store(value, Relaxed);
        own.meetings.set(self.meetings);
        while other.meetings.get() == before {
            std::hint::spin_loop();
        }
        other.said[word].load(Relaxed)
    }

    /// Meets, and gives both processes the leader's opinion.
    pub fn agree(&mut self, opinion: bool) -> bool {
        let other = self.exchange(opinion.into()) != 0;
        if self.leads { opinion } else { other }
    }
}
