//! How long to go on looking before a sleep.
//!
//! Waking up takes longer than most answers do, so spinning pays. It yields between two looks, since a
//! client may need this very CPU to answer. But a yield to a program that computes loses a whole time
//! slice. So where such yields follow each other closely, it makes none for a while, and spins only for
//! the firmware, which has a processor of its own. One alone is likely a client between two bursts.

use std::time::{Duration, Instant};
use std::{mem, thread};

const SPIN: Duration = Duration::from_micros(50);
const SLOW_YIELD: Duration = Duration::from_millis(1);
/// Two slow yields with fewer than so many between them begin a pause.
const CLOSE: u32 = 8;
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Spin {
    until: Instant,
    yields_from: Instant,
    /// The yields since the last slow one.
    fast_yields: u32,
}

impl Spin {
    pub fn new(now: Instant) -> Self {
        Self { until: now, yields_from: now, fast_yields: CLOSE }
    }

    /// Something has moved. If that is all for a client's sake, the client is likely to act next.
    pub fn restart(&mut self, now: Instant, awaits_client: bool) {
        self.until = if awaits_client && now < self.yields_from { now } else { now + SPIN };
    }

    /// Nothing has moved. Returns whether to look again. During a stream, the link needs this CPU more
    /// than a client does.
    pub fn goes_on(&mut self, now: Instant, is_streaming: bool) -> bool {
        if !is_streaming && (self.yields_from..self.until).contains(&now) {
            thread::yield_now();
            if now.elapsed() < SLOW_YIELD {
                self.fast_yields = self.fast_yields.saturating_add(1);
            } else if mem::take(&mut self.fast_yields) < CLOSE {
                self.yields_from = now + PAUSE;
            }
        }
        now < self.until
    }
}
