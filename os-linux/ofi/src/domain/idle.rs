//! When a program that polls in vain gives up its core.
//!
//! Without that, ranks that share a core would pass one message in each time slice. If a yield lets
//! another thread run for a moment, that is a rank which is waiting too, so the next comes soon. One
//! that finds no other was needless, and one that takes a time slice has gone to a program that
//! computes: after either, the next comes later. So it does now and then in any case, since a peer
//! on another core may answer sooner than the ranks on this one give it back.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

/// The fewest and the most polls in a row that find nothing before a yield. The most take some tens of
/// microseconds.
const PATIENCE: [u32; 2] = [4, 256];
/// After every so many yields to other ranks, it waits as long as about one of those takes.
const PROBE_EVERY: u32 = 32;
const PROBE: u32 = 128;
const SLICE: Duration = Duration::from_millis(1);

/// How often this thread has left its core to another, although it could have run on.
fn switches() -> libc::c_long {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call fills the record or leaves it, and zeros are a valid one.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nivcsw
    }
}

pub(super) struct Idle {
    polls: u32,
    patience: u32,
    yields: u32,
}

impl Default for Idle {
    fn default() -> Self {
        Self { polls: 0, patience: PATIENCE[1], yields: 0 }
    }
}

impl Idle {
    /// Whether the last poll has found nothing, and no other rank seems to need this core.
    #[inline(always)]
    pub fn may_linger(&self) -> bool {
        self.polls != 0 && self.patience == PATIENCE[1]
    }

    /// Counts a poll, and returns whether it is time to [yield](Self::give_way).
    #[inline(always)]
    pub fn note(&mut self, moved: bool) -> bool {
        self.polls = if moved { 0 } else { self.polls + 1 };
        !moved && self.polls == self.patience
    }

    pub fn give_way(&mut self) {
        let (before, start) = (switches(), Instant::now());
        std::thread::yield_now();
        self.learn((switches() != before).then(|| start.elapsed()));
    }

    /// `away` is how long other threads have run, if any has.
    fn learn(&mut self, away: Option<Duration>) {
        let [least, most] = PATIENCE;
        (self.polls, self.yields) = (0, (self.yields + 1) % PROBE_EVERY);
        self.patience = match away {
            None => most.min(2 * self.patience),
            Some(time) if time < SLICE && self.yields == 0 => PROBE,
            Some(time) if time < SLICE => least,
            Some(_) => most,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_yield_to_others_that_wait_brings_the_next_one_forward() {
        let mut idle = Idle::default();
        let mut polls_after = |micros| {
            idle.learn((micros != 0).then(|| Duration::from_micros(micros)));
            ((1..).find(|_| idle.note(false)).unwrap(), idle.may_linger())
        };
        assert_eq!(polls_after(0), (256, true));
        assert_eq!([5, 0, 0, 200].map(&mut polls_after), [4, 8, 16, 4].map(|it| (it, false)));
        assert_eq!(polls_after(3000), (256, true));
    }

    #[test]
    fn a_rank_on_a_crowded_core_stops_yielding_once_its_answers_come_soon_enough() {
        let (mut idle, mut yields) = (Idle::default(), 0);
        idle.learn(Some(Duration::from_micros(3)));
        for _ in 0..1000 {
            if (0..40).any(|_| idle.note(false)) {
                idle.learn(Some(Duration::from_micros(3)));
                yields += 1;
            }
            idle.note(true);
        }
        assert_eq!(yields, PROBE_EVERY - 1);
    }
}
