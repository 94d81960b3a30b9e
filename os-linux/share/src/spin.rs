//! How long to go on looking before a sleep.
//!
//! Waking up takes longer than most answers do, so spinning pays. It yields between two looks, since a
//! client may need this very CPU to answer. But a yield to a program that computes loses a whole time
//! slice. So where such yields follow each other closely, it makes none for a while, and spins only for
//! the firmware, which has a processor of its own. One alone is likely a client between two bursts.

use std::time::{Duration, Instant};
use std::{mem, thread};

const SPIN: Duration = Duration::from_micros(50);
/// No yield follows a packet for firmware this soon, since a quick answer would have to wait for it.
const ANSWER: Duration = Duration::from_micros(10);
const SLOW_YIELD: Duration = Duration::from_millis(1);
/// Two slow yields with fewer than so many between them begin a pause.
const CLOSE: u32 = 8;
const PAUSE: Duration = Duration::from_millis(50);

/// Who is likely to act next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Client,
    Firmware,
    Either,
}

pub(crate) struct Spin {
    until: Instant,
    yields_from: Instant,
    answer_by: Instant,
    /// The yields since the last slow one.
    fast_yields: u32,
}

impl Spin {
    pub fn new(now: Instant) -> Self {
        Self { until: now, yields_from: now, answer_by: now, fast_yields: CLOSE }
    }

    /// Something has moved.
    pub fn restart(&mut self, now: Instant, next: Next) {
        self.answer_by = if next == Next::Firmware { now + ANSWER } else { now };
        self.until = if next == Next::Client && now < self.yields_from { now } else { now + SPIN };
        if next == Next::Client {
            self.goes_on(now, false);
        }
    }

    /// Nothing has moved. Returns whether to look again. During a stream, the link needs this CPU more
    /// than a client does.
    pub fn goes_on(&mut self, now: Instant, is_streaming: bool) -> bool {
        if !is_streaming && (self.yields_from.max(self.answer_by)..self.until).contains(&now) {
            let start = Instant::now();
            thread::yield_now();
            if start.elapsed() < SLOW_YIELD {
                self.fast_yields = self.fast_yields.saturating_add(1);
            } else if mem::take(&mut self.fast_yields) < CLOSE {
                self.yields_from = now + PAUSE;
            }
        }
        now < self.until
    }
}
