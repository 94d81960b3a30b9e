//! How long to go on looking before a sleep.
//!
//! Waking up takes longer than most answers do, so spinning pays. It yields between two looks, since a
//! client may need this very CPU to answer. But a yield to a program that computes loses a whole time
//! slice. So after such a yield it makes none for a while, and spins only for the firmware, which has a
//! processor of its own.

use std::thread;
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(50);
const SLOW_YIELD: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Spin {
    until: Instant,
    yields_from: Instant,
}

impl Spin {
    pub fn new(now: Instant) -> Self {
        Self { until: now, yields_from: now }
    }

    /// Something has moved. If that is all for a client's sake, the client is likely to act next.
    pub fn restart(&mut self, now: Instant, awaits_client: bool) {
        self.until = if awaits_client && now < self.yields_from { now } else { now + SPIN };
    }

    /// Nothing has moved. Returns whether to look again.
    pub fn goes_on(&mut self, now: Instant) -> bool {
        if (self.yields_from..self.until).contains(&now) {
            thread::yield_now();
            if now.elapsed() > SLOW_YIELD {
                self.yields_from = now + PAUSE;
            }
        }
        now < self.until
    }
}
