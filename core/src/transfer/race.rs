//! Choosing between two ways by their measured cost.
//!
//! Which copy is faster depends on the processor, on whether the two cores share a cache, and on
//! what the program does with its buffers. The last two can change at any time.

/// The runs of one way in a heat: one to warm the caches, and three that count.
const RUNS: u16 = 4;
/// The runs from one heat to the next: at first or after a change of mind, and at most.
const PERIODS: (u16, u16) = (16, 512);

/// Takes the cheaper of a usual way and another, and now and then tries the loser again.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    /// By how many sixteenths the usual way must cost more to lose.
    margin: u8,
    other_leads: bool,
    /// Whether the last cost was the other way's.
    last: bool,
    /// Runs until the end of the next heat, and between heats.
    left: u16,
    period: u16,
    /// The last costs of the usual way and the other. Unknown ones count as the worst.
    costs: [[u32; 3]; 2],
}

impl Race {
    /// A race that the other way wins only if the usual one costs `margin` sixteenths more.
    pub const fn new(margin: u8) -> Self {
        let (left, costs) = (PERIODS.0, [[u32::MAX; 3]; 2]);
        Self { margin, other_leads: false, last: false, left, period: left, costs }
    }

    /// Whether the next run goes the other way.
    #[inline]
    pub fn pick(&mut self) -> bool {
        if self.left == 0 {
            self.left = self.period;
            self.period = PERIODS.1.min(self.period * 2);
        }
        self.left -= 1;
        self.other_leads != (self.left < RUNS)
    }

    /// Whether the run that was just picked is part of a heat. Others need not be timed.
    #[inline]
    pub fn is_heat(&self) -> bool {
        self.left < 2 * RUNS
    }

    /// Notes that a run took this long for so many bytes.
    pub fn note(&mut self, other: bool, nanoseconds: u64, len: usize) {
        if core::mem::replace(&mut self.last, other) != other {
            return;
        }
        let cost = nanoseconds.saturating_mul(1 << 12).checked_div(len as u64).unwrap_or(u64::MAX);
        let [usual, others] = &mut self.costs;
        let costs = if other { others } else { usual };
        *costs = [cost.try_into().unwrap_or(u32::MAX), costs[0], costs[1]];
        let [usual, others] = self.costs.map(|[a, b, c]| u64::from(c.clamp(a.min(b), a.max(b))));
        let other_leads = others * (16 + u64::from(self.margin)) < usual * 16;
        if core::mem::replace(&mut self.other_leads, other_leads) != other_leads {
            (self.left, self.period) = (PERIODS.0, PERIODS.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `runs` go the other way, if the two cost so much.
    fn others(race: &mut Race, costs: [u64; 2], runs: usize) -> usize {
        let run = |_: &usize| {
            let other = race.pick();
            if race.is_heat() {
                race.note(other, costs[usize::from(other)], 4096);
            }
            other
        };
        (0..runs).filter(run).count()
    }

    #[test]
    fn it_settles_on_the_cheaper_way_and_follows_a_change() {
        let mut race = Race::new(1);
        assert_eq!(others(&mut race, [200, 100], 12), 0);
        for (costs, settled) in [([200, 100], 5080), ([50, 100], 40), ([50, 20], 5080)] {
            others(&mut race, costs, 2000);
            assert_eq!(others(&mut race, costs, 5120), settled, "{costs:?}");
        }
    }

    #[test]
    fn neither_a_narrow_win_nor_one_slow_run_changes_the_lead() {
        let mut race = Race::new(8);
        others(&mut race, [140, 100], 2000);
        assert_eq!(others(&mut race, [140, 100], 512), 4);
        race.note(false, 140, 4096);
        race.note(false, 1_000_000, 4096);
        assert!(!race.other_leads);
    }
}
