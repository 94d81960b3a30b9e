//! When to spin, when to sleep, and when to look at the descriptors without sleeping.

use std::sync::Arc;

use super::crowd::Crowd;
use crate::Waiting;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::ticks::Ticks;
use crate::sys::waker::Waker;

/// How often a side that never sleeps looks for new peers and dead ones.
const HOUSEKEEPING: u64 = 10 * MILLISECOND;
/// How many idle polls go between two looks at the exact clock.
const SPIN_STRIDE: u32 = 32;
/// How often a receive looks at its links before it looks at anything else: about 2 µs.
const TIGHT_POLLS: u32 = 2048;
/// The same two on a crowded CPU, where they only give a peer on another the time for a quick answer.
const CROWDED_STRIDE: u32 = 4;
const CROWDED_POLLS: u32 = 256;
/// Every so many waits spin in full, to find out whether that pays again. Once as many as the second
/// number have failed in a row, that is the period: on a shared core, each probe delays the peer.
const PROBE_EVERY: [u32; 2] = [64, 512];
/// A longer pause between two looks at the clock means that another thread has had the CPU.
const PREEMPTED: u64 = 8_000;

/// Says when housekeeping is due. Each call asks it, since any may be the first after a long pause.
#[derive(Default)]
pub(crate) struct Ticker {
    ticks: Ticks,
    due: u64,
    sweep: u64,
}

impl Ticker {
    /// Whether [`is_due`](Self::is_due) is worth asking.
    #[inline]
    pub fn may_be_due(&self) -> bool {
        self.ticks.has_ticked()
    }

    pub fn is_due(&mut self) -> bool {
        self.ticks.note();
        clock::coarse() >= self.due
    }

    /// Makes the next call ask.
    #[inline]
    pub fn hurry(&mut self) {
        self.ticks.forget();
    }

    /// As `hurry`, if a wait has found it overdue: a move to another time namespace stops the ticks.
    #[inline]
    pub fn check(&mut self, wait: &Wait) {
        if wait.looked > self.due + HOUSEKEEPING {
            self.hurry();
        }
    }

    /// Notes that the descriptors have been served. Returns whether a sweep of the peers is due too.
    pub fn done(&mut self) -> bool {
        let now = clock::coarse();
        self.due = now + HOUSEKEEPING;
        let sweeps = now >= self.sweep;
        if sweeps {
            self.sweep = self.due;
        }
        sweeps
    }
}

/// How long to spin. Spinning is wasted while the peer shares this core or answers slowly, so each
/// spin that fails halves the next.
pub(crate) struct Spinner {
    full: u64,
    current: u64,
    failures: u32,
    tight: u32,
    crowd: Crowd,
    /// What ends a wait before its deadline.
    pub waker: Option<Arc<Waker>>,
}

/// One blocking call's state.
pub(crate) struct Wait {
    pub deadline: u64,
    polls: u32,
    /// When spinning ends, or 0 before the first look at the clock.
    spin_until: u64,
    looked: u64,
    slept: bool,
    may_yield: bool,
    /// Whether it has yielded since it looked.
    yielded: bool,
}

pub(crate) enum Next {
    Poll,
    /// Poll after a yield of the CPU, for which no lock may be held.
    Yield,
    /// The time is this.
    Sleep(u64),
    GiveUp,
}

impl Wait {
    #[inline]
    pub fn new(deadline: u64) -> Self {
        Self {
            deadline,
            polls: 0,
            spin_until: 0,
            looked: 0,
            slept: false,
            may_yield: true,
            yielded: false,
        }
    }

    /// Says that polls are far apart, so that the next one looks at the clock. Other tasks run between
    /// them, which a yield would hold up.
    #[cfg(feature = "tokio")]
    pub fn took_long(&mut self) {
        (self.polls, self.may_yield) = (SPIN_STRIDE, false);
    }
}

impl Spinner {
    pub fn new(waiting: Waiting) -> Self {
        let full = match waiting {
            Waiting::SpinThenSleep(spin) => clock::nanos(spin),
            Waiting::BusyPoll => clock::NEVER,
            Waiting::Sleep => 0,
        };
        let crowd = Crowd::default();
        Self { full, current: full, failures: 0, tight: TIGHT_POLLS, crowd, waker: None }
    }

    /// Whether the waker has been used since this was last asked.
    #[inline]
    pub fn is_woken(&self) -> bool {
        self.waker.as_ref().is_some_and(|waker| waker.take())
    }

    /// Has `find` make [`TIGHT_POLLS`], or fewer while spinning does not pay. A poll takes about a nanosecond.
    #[inline(always)]
    pub fn poll_tightly(&mut self, find: impl FnOnce(u32) -> bool) -> bool {
        let most = self.crowded(CROWDED_POLLS).unwrap_or(TIGHT_POLLS);
        let has_found = find(self.current.min(self.tight.min(most).into()) as u32);
        if has_found {
            self.crowd.note_polls(true);
        }
        has_found
    }

    /// How many of these polls to make before a yield, if the CPU is crowded.
    #[inline(always)]
    fn crowded(&self, polls: u32) -> Option<u32> {
        self.crowd.is_there().then(|| if self.crowd.polls_first() { polls } else { 0 })
    }

    /// A bridged link changes only when its carrier is served, so they would only delay that.
    pub fn allow_tight_polls(&mut self, allowed: bool) {
        self.tight = if allowed { TIGHT_POLLS } else { 0 };
    }

    /// What to do after a poll that did not end the call. `moved` says whether it did any work.
    #[inline]
    pub fn next(&mut self, wait: &mut Wait, moved: bool) -> Next {
        if moved {
            self.succeeded(wait);
            *wait = Wait::new(wait.deadline);
            let late = wait.deadline != clock::NEVER && clock::now() >= wait.deadline;
            return if late || self.is_woken() { Next::GiveUp } else { Next::Poll };
        }
        wait.polls += 1;
        let stride = self.crowded(CROWDED_STRIDE).unwrap_or(SPIN_STRIDE);
        if wait.polls < stride && self.full != 0 && !wait.slept && !wait.yielded {
            return Next::Poll;
        }
        self.look(wait)
    }

    #[inline(never)]
    fn look(&mut self, wait: &mut Wait) -> Next {
        let now = clock::now();
        if std::mem::take(&mut wait.yielded) {
            self.crowd.note(wait.looked, now);
        }
        (wait.polls, wait.looked) = (1, now);
        if wait.spin_until == 0 {
            self.crowd.note_polls(false);
            let period = PROBE_EVERY[usize::from(self.failures >= PROBE_EVERY[1])];
            let probe = self.failures.is_multiple_of(period);
            wait.spin_until = now.saturating_add(if probe { self.full } else { self.current });
        }
        if now >= wait.deadline || self.is_woken() {
            return Next::GiveUp;
        } else if now < wait.spin_until {
            wait.yielded = wait.may_yield && self.crowd.wants_yield(now);
            std::hint::spin_loop();
            return if wait.yielded { Next::Yield } else { Next::Poll };
        }
        if !std::mem::replace(&mut wait.slept, true) {
            self.fail();
        }
        Next::Sleep(now)
    }

    fn fail(&mut self) {
        self.crowd.suspect();
        (self.current, self.failures) = (self.current / 2, self.failures.wrapping_add(1));
    }

    /// Ends a long spin. If the peer had to take the CPU away to answer, the spin has only delayed it.
    #[inline(never)]
    fn judge(&mut self, &Wait { looked, yielded, .. }: &Wait) {
        if yielded {
            self.crowd.note(looked, clock::now());
        }
        match self.full == clock::NEVER || yielded || clock::now() - looked < PREEMPTED {
            true => (self.current, self.failures) = (self.full, 0),
            false => self.fail(),
        }
    }

    /// What the call waited for has come.
    #[inline(always)]
    pub fn succeeded(&mut self, wait: &Wait) {
        if wait.polls != 0 && !wait.slept {
            match wait.looked {
                0 => {
                    (self.current, self.failures) = (self.full, 0);
                    self.crowd.note_polls(true);
                }
                _ => self.judge(wait),
            }
        }
    }
}
