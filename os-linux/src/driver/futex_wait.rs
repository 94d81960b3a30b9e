//! When to sleep on the peers' futexes.
//!
//! A futex wakes sooner than a socket does, but cannot be awaited together with descriptors. So a futex wait
//! is short, and hears of a death or a new client no sooner than a side that polls. An endpoint waits on futexes
//! only while its sleeps are that short anyway, and no peers come or go.

use std::sync::atomic::AtomicU32;

use crate::sys::clock::{self, MILLISECOND};
use crate::sys::futex::{self, Words};

/// How long futex waits go on without a ring.
const FUTEX_WAIT: u64 = 10 * MILLISECOND;
/// How long there are none after a peer has come or gone, since more may follow.
const CALM: u64 = 100 * MILLISECOND;

pub(crate) struct FutexWaits {
    /// The time that is left for them.
    left: u64,
    /// The count of notices, and when it will have stood still for long enough.
    notices: u32,
    calm_at: u64,
    /// Whether the kernel can wait on one word, and on several.
    can_wait: [bool; 2],
}

impl Default for FutexWaits {
    fn default() -> Self {
        Self { left: 0, notices: 0, calm_at: 0, can_wait: [true; 2] }
    }
}

impl FutexWaits {
    /// The most peers for a futex wait that begins now, beside a private word if `shared`, and its end.
    pub(super) fn allow(&mut self, now: u64, notices: u32, shared: bool) -> Option<(usize, u64)> {
        if std::mem::replace(&mut self.notices, notices) != notices {
            self.calm_at = now + CALM;
        }
        let most = match self.can_wait {
            [true, true] => futex::MOST,
            [true, false] if !shared => 1,
            _ => return None,
        };
        (self.left != 0 && now >= self.calm_at).then_some((most, now + self.left))
    }

    /// Has the next sleep be on the descriptors, for a call that awaits news from one of them.
    pub fn forgo(&mut self) {
        self.left = 0;
    }

    /// Notes the end of a sleep. Returns whether it was a futex wait that nobody rang.
    pub(super) fn note(&mut self, Slept { start, rung, words }: Slept) -> bool {
        if rung.is_err() {
            self.can_wait[usize::from(words > 1)] = false;
        }
        // A futex wait is short by itself, and the clock is slow to read just after a sleep.
        let rung = rung == Ok(true);
        let slept = if rung && words != 0 { 0 } else { clock::now() - start };
        self.left =
            if rung && slept < FUTEX_WAIT { FUTEX_WAIT } else { self.left.saturating_sub(slept) };
        words != 0 && !rung
    }
}

/// A futex wait for which the peers have been asked. It needs no access to its endpoint.
pub(crate) struct FutexWait {
    pub(super) words: Words,
    pub(super) start: u64,
    pub(super) until: u64,
}

impl FutexWait {
    pub fn end_by(&mut self, time: u64) {
        self.until = self.until.min(time);
    }

    /// Sleeps. Another thread can end that by changing the `private` word from 0.
    pub fn take(self, deadline: u64, private: Option<&AtomicU32>) -> Slept {
        let rung = self.words.wait(private, self.until.min(deadline));
        Slept { start: self.start, rung, words: self.words.len() + usize::from(private.is_some()) }
    }
}

/// How a sleep has ended.
#[must_use]
pub(crate) struct Slept {
    start: u64,
    rung: rustix::io::Result<bool>,
    /// How many futexes it was on.
    words: usize,
}

impl Slept {
    pub fn on_descriptors(start: u64, rung: bool) -> Self {
        Self { start, rung: Ok(rung), words: 0 }
    }
}
