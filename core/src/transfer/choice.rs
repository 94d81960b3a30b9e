//! An adaptive choice between two ways, by their measured cost.
//!
//! Which copy is faster depends on the processor, on whether the two cores share a cache, and on
//! what the program does with its buffers. The last two can change at any time. So the cheaper way
//! leads, and now and then the other has a *trial*. Trials back off for as long as the lead stays.

/// The runs in a trial: one to warm the caches, and three that count.
const RUNS: u16 = 4;
/// The first period between trials. A new link's pages and caches settle over its first laps, so the
/// early periods only double.
const FIRST: u16 = 8;
/// How many times longer each later period is than the last.
const BACKOFF: u16 = 8;

/// Takes the cheaper of a usual way and another.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// By how many sixteenths the usual way must cost more to lose.
    margin: u8,
    /// The fewest runs from one trial to the next, the most, and those in the next period.
    shortest: u16,
    longest: u16,
    period: u16,
    /// Runs until the end of the next trial.
    left: u16,
    other_leads: bool,
    /// Whether the rival's next cost is the first of its trial, which only warms the caches.
    is_cold: bool,
    /// The last costs of the usual way and the other. The leader's least counts, since noise adds, and
    /// its rival's median, since one copy can be lucky with the caches.
    costs: [[u32; 3]; 2],
}

impl Choice {
    /// The other way leads only if the usual one costs `margin` sixteenths more. After the early ones,
    /// trials are from `shortest` runs apart, which is at least 8, to `longest`.
    pub const fn new(margin: u8, [shortest, longest]: [u16; 2]) -> Self {
        let (period, left, costs) = (FIRST, 2 + RUNS, [[u32::MAX; 3]; 2]);
        Self { margin, shortest, longest, period, left, other_leads: false, is_cold: true, costs }
    }

    /// Whether the next run goes the other way.
    #[inline]
    pub fn pick(&mut self) -> bool {
        if self.left == 0 {
            self.left = self.period;
            let growth = if self.period < self.shortest { 2 } else { BACKOFF };
            self.period = self.period.saturating_mul(growth).min(self.longest);
        }
        self.is_cold |= self.left == RUNS;
        self.left -= 1;
        self.other_leads != (self.left < RUNS)
    }

    /// Brings the other way's next trial nearer by three runs, if it has lost by less than half.
    #[inline]
    pub fn hasten_if_close(&mut self) {
        let [usual, others] = self.judge();
        if !self.other_leads && 2 * others < 3 * usual && self.left >= 2 * RUNS + 3 {
            self.left -= 3;
        }
    }

    /// What the usual way and the other count as costing.
    #[inline]
    fn judge(&self) -> [u64; 2] {
        let judge = |[a, b, c]: [u32; 3], leads: bool| {
            u64::from(if leads { a.min(b).min(c) } else { c.max(a.min(b)).min(a.max(b)) })
        };
        let [usual, others] = self.costs;
        [judge(usual, !self.other_leads), judge(others, self.other_leads)]
    }

    /// Whether the other way is the cheaper, as far as is known.
    #[inline]
    pub fn other_leads(&self) -> bool {
        self.other_leads
    }

    /// Whether the usual way is known to cost more than so many times as much.
    pub fn other_leads_by(&self, factor: u64) -> bool {
        let [usual, others] = self.judge();
        self.other_leads && usual > factor * others
    }

    /// Whether a trial has begun, and the next run is of it too.
    #[inline]
    pub fn is_amid_trial(&self) -> bool {
        (1..RUNS).contains(&self.left)
    }

    /// Whether the run that was just picked is in a trial, or just before. Others need no timing.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.left < 2 * RUNS
    }

    /// Notes that a run took this long for so many bytes. Runs may end in any order.
    pub fn note(&mut self, other: bool, nanoseconds: u64, len: usize) {
        if other != self.other_leads && core::mem::take(&mut self.is_cold) {
            return;
        }
        let cost = nanoseconds.saturating_mul(1 << 12).checked_div(len as u64).unwrap_or(u64::MAX);
        let [usual, others] = &mut self.costs;
        let costs = if other { others } else { usual };
        *costs = [cost.try_into().unwrap_or(u32::MAX), costs[0], costs[1]];
        let [usual, others] = self.judge();
        let other_leads = others * (16 + u64::from(self.margin)) < usual * 16;
        if core::mem::replace(&mut self.other_leads, other_leads) != other_leads {
            (self.left, self.period) = (0, self.period.min(self.shortest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `runs` go the other way, if the two cost so much.
    fn others(choice: &mut Choice, costs: [u64; 2], runs: usize) -> usize {
        let run = |_: &usize| {
            let other = choice.pick();
            if choice.is_timed() {
                choice.note(other, costs[usize::from(other)], 4096);
            }
            other
        };
        (0..runs).filter(run).count()
    }

    #[test]
    fn it_settles_on_the_cheaper_way_and_follows_a_change() {
        let mut choice = Choice::new(1, [8, 1024]);
        for (costs, settled) in [([200, 100], 5100), ([50, 100], 20), ([50, 10], 5100)] {
            others(&mut choice, costs, 2000);
            assert_eq!(others(&mut choice, costs, 5120), settled, "{costs:?}");
        }
    }

    #[test]
    fn a_first_trial_that_meets_page_faults_is_soon_put_right() {
        let mut choice = Choice::new(1, [8, 1024]);
        assert_eq!(others(&mut choice, [400, 900], 6), 4);
        others(&mut choice, [400, 100], 15);
        assert_eq!(others(&mut choice, [400, 100], 500), 496);
    }

    #[test]
    fn the_usual_way_keeps_the_lead_within_its_margin() {
        let mut choice = Choice::new(8, [512, 512]);
        others(&mut choice, [149, 100], 510);
        assert_eq!(others(&mut choice, [149, 100], 5120), 40);
    }

    /// A write to a line costs more once the reader has had it, and so from a pool's second lap on.
    #[test]
    fn a_cost_that_rises_after_the_first_lap_is_noticed_within_another() {
        for lap in [8, 16, 32, 64] {
            let mut choice = Choice::new(6, [512, 4096]);
            others(&mut choice, [90, 85], lap);
            assert!(!choice.other_leads());
            others(&mut choice, [190, 40], lap);
            assert!(choice.other_leads(), "a lap of {lap}");
        }
    }

    #[test]
    fn one_lucky_run_does_not_take_the_lead() {
        let mut choice = Choice::new(1, [8, 1024]);
        others(&mut choice, [100, 200], 100);
        for cost in [200, 200, 10] {
            choice.note(true, cost, 4096);
            assert!(!choice.other_leads());
        }
        choice.note(true, 10, 4096);
        assert!(choice.other_leads());
    }

    #[test]
    fn two_slow_runs_do_not_change_the_lead() {
        let mut choice = Choice::new(1, [8, 1024]);
        others(&mut choice, [100, 200], 100);
        for cost in [100, 1_000_000, 1_000_000] {
            choice.note(false, cost, 4096);
            assert!(!choice.other_leads());
        }
        choice.note(false, 1_000_000, 4096);
        assert!(choice.other_leads());
    }
}
