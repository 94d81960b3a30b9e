//! Waking a side that sleeps, with no fence while it polls.
//!
//! A side's wake word is [`POLLING`], or the number of its latest sleep. The other side reads it
//! after each store that might be awaited, and fences first only if it is not `POLLING`. So a store
//! can miss the first sleep after polling, and the sleeper makes up for that with a timer.

use transom_core::memory::{Barrier, Memory};

const POLLING: u32 = 0;
/// After this many steps without a sleep, a side counts as polling again.
const RUN: u32 = 64;

/// The side that writes a wake word.
#[derive(Debug, Default)]
pub(super) struct Sleeper {
    sleeps: u32,
    /// The steps that are left until it polls, or 0 while it does.
    left: u32,
}

impl Sleeper {
    /// Asks to be rung. Returns whether this ends a time of polling.
    pub fn prepare(&mut self, own: &impl Memory, at: usize) -> bool {
        self.sleeps = self.sleeps.wrapping_add(1).max(1);
        own.store(at, self.sleeps);
        own.barrier(Barrier::Full);
        core::mem::replace(&mut self.left, RUN) == 0
    }

    #[inline(always)]
    pub fn step(&mut self, own: &impl Memory, at: usize) {
        if self.left != 0 {
            self.left -= 1;
            if self.left == 0 {
                own.store(at, POLLING);
            }
        }
    }
}

/// The side that reads it.
#[derive(Debug, Default)]
pub(super) struct Ringer {
    rung: u32,
}

impl Ringer {
    /// Whether to ring, after a store to this side's own memory. It is so once for each sleep.
    #[inline(always)]
    pub fn is_due(&mut self, peer: &impl Memory, at: usize) -> bool {
        peer.barrier(Barrier::Compiler);
        if peer.load(at) == POLLING {
            return false;
        }
        peer.barrier(Barrier::Full);
        let sleep = peer.load(at);
        sleep != POLLING && core::mem::replace(&mut self.rung, sleep) != sleep
    }
}
