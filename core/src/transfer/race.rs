//! Choosing between two ways by their measured cost.
//!
//! Which copy is faster depends on the processor, on whether the two cores share a cache, and on
//! what the program does with its buffers. The last two can change at any time.

/// The runs of one way in a heat: one to warm the caches, and three that count.
const RUNS: u16 = 4;
/// How many times longer than the shortest the longest period between heats is.
const RANGE: u16 = 32;
/// Between those, heats are spaced so that the loser's runs add this fraction to the cost.
const TOLL: u64 = 128;

/// Takes the cheaper of a usual way and another, and now and then tries the loser again.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    /// By how many sixteenths the usual way must cost more to lose.
    margin: u8,
    /// The fewest runs from one heat to the next.
    period: u16,
    other_leads: bool,
    /// Whether the last cost was the other way's.
    last: bool,
    /// Runs until the end of the next heat.
    left: u16,
    /// The longest period, which grows while the lead stays. Early costs include page faults.
    trust: u16,
    /// The last costs of the usual way and the other.
    costs: [Option<[u32; 3]>; 2],
}

impl Race {
    /// A race that the other way wins only if the usual one costs `margin` sixteenths more, with
    /// heats at least `period` runs apart: from 8 to 1,023.
    pub const fn new(margin: u8, period: u16) -> Self {
        let (left, trust) = (2 + RUNS, period);
        Self { margin, period, other_leads: false, last: true, left, trust, costs: [None; 2] }
    }

    /// Whether the next run goes the other way.
    #[inline]
    pub fn pick(&mut self) -> bool {
        if self.left == 0 {
            self.schedule();
        }
        self.left -= 1;
        self.other_leads != (self.left < RUNS)
    }

    /// Whether the other way is the cheaper, as far as is known.
    #[inline]
    pub fn other_leads(&self) -> bool {
        self.other_leads
    }

    fn schedule(&mut self) {
        let [usual, other] = self.medians();
        let loss = usual.abs_diff(other) * u64::from(RUNS) * TOLL;
        self.left =
            (loss / usual.min(other).max(1)).min(self.trust.into()).max(self.period.into()) as u16;
        self.trust = (self.period * RANGE).min(self.trust * 2);
    }

    fn medians(&self) -> [u64; 2] {
        let median = |[a, b, c]: [u32; 3]| c.max(a.min(b)).min(a.max(b));
        self.costs.map(|costs| costs.map_or(u32::MAX, median).into())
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
        let (cost, [usual, others]) = (cost.try_into().unwrap_or(u32::MAX), &mut self.costs);
        let costs = if other { others } else { usual };
        *costs = Some(costs.map_or([cost; 3], |[a, b, _]| [cost, a, b]));
        let [usual, others] = self.medians();
        let other_leads = others * (16 + u64::from(self.margin)) < usual * 16;
        if core::mem::replace(&mut self.other_leads, other_leads) != other_leads {
            (self.left, self.trust) = (self.period, self.period);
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
        let mut race = Race::new(1, 16);
        assert_eq!(others(&mut race, [200, 100], 2), 0);
        assert_eq!(others(&mut race, [200, 100], 10), 10);
        for (costs, settled) in [([200, 100], 5080), ([50, 100], 40), ([50, 10], 5080)] {
            others(&mut race, costs, 2000);
            assert_eq!(others(&mut race, costs, 5120), settled, "{costs:?}");
        }
    }

    #[test]
    fn heats_keep_their_distance_in_a_tie() {
        let mut race = Race::new(8, 512);
        others(&mut race, [100, 100], 6);
        assert_eq!(others(&mut race, [100, 100], 5120), 40);
    }

    #[test]
    fn a_close_race_is_run_often_and_one_slow_run_does_not_decide_it() {
        let mut race = Race::new(8, 16);
        others(&mut race, [125, 100], 2000);
        assert_eq!(others(&mut race, [125, 100], 640), 20);
        race.note(false, 125, 4096);
        race.note(false, 1_000_000, 4096);
        assert!(!race.other_leads);
    }
}
