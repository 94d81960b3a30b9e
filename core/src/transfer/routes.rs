//! A link's choice between a pull and SAR, by what each has taken at each size.

use super::choice::Choice;

/// Shorter messages are always pulled.
const SHORTEST: usize = 4 << 10;
/// Each power of two from there to 16 MiB has a choice of its own.
const CLASSES: usize = 13;
/// How many nanoseconds the sender may be silent before the receiver starts to pull: these, and one
/// for each byte of the message, up to so many. It can take that long to write a buffer that has been pulled.
const PATIENCE: (u64, usize) = (10_000, 512 << 10);
/// Up to this length, a sender that waits for an answer may still have a message in its own cache.
const CACHED: usize = 1 << 20;
/// Between trials, one in so many lone pulls is timed. The clock would add 5% to a short one.
const SAMPLED: u8 = 8;

/// What goes on around a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Traffic {
    /// It has found no other in line.
    Alone,
    /// It is behind others.
    Stream,
    /// This side has offered the sender one too.
    Crossing,
}

/// What one link has measured of pulls against SAR.
#[derive(Debug)]
pub struct Routes {
    clock: fn() -> u64,
    choices: [Choice; CLASSES],
    /// When the SAR at the front got there, but later by the time that pulls have taken since.
    started: u64,
    /// How long the pull at the front has taken so far, unless it has begun without the clock.
    pulled: Option<u64>,
    /// How the last message has come.
    traffic: Traffic,
    /// How many lone pulls in a row have not been timed, with the one at the front.
    untimed: u8,
    /// The count of the peer's frames, and since when it has stood still.
    silent: (u32, Option<u64>),
    /// The longest such silence since the last offer or arrival.
    absence: u64,
    /// Whether the SAR at the front has had to be pulled, and what such stalls add to each KiB of the next.
    has_stalled: bool,
    stalls: u64,
}

impl Routes {
    /// Routes that are timed by `clock`, in nanoseconds from any fixed point.
    pub const fn new(clock: fn() -> u64) -> Self {
        // A pull leaves the sender free, so it wins a tie.
        let choices = [Choice::new(1, [8, 1024]); CLASSES];
        Self {
            clock,
            choices,
            started: 0,
            pulled: None,
            traffic: Traffic::Stream,
            untimed: 0,
            silent: (0, None),
            absence: 0,
            has_stalled: false,
            stalls: 0,
        }
    }

    fn choice(&mut self, len: usize) -> Option<&mut Choice> {
        let class = (len / SHORTEST).checked_ilog2()? as usize;
        self.choices.get_mut(class.min(CLASSES - 1))
    }

    /// Whether a message that is `first` in line, or else behind others, should come by SAR. It
    /// `crosses` if this side has offered the sender one too.
    pub(crate) fn pick(&mut self, len: usize, first: bool, crosses: bool) -> bool {
        let picked = self.choice(len).map(|choice| {
            // SAR gets faster with use, as its sender's pool grows and finds the right stores.
            choice.hasten_if_close();
            (choice.pick(), choice.is_timed())
        });
        let (by_sar, is_in_trial) = picked.unwrap_or_default();
        // The sender was away to make this message, so no route would have had it sooner. Earlier pulls
        // may be what took it so long, and would else keep their lead by that.
        self.started = self.started.saturating_add(core::mem::take(&mut self.absence));
        let was_timed = self.untimed == 0;
        self.untimed =
            if first && !by_sar && !is_in_trial { (self.untimed + 1) % SAMPLED } else { 0 };
        if first {
            self.pulled = (self.untimed == 0).then_some(0);
        }
        if self.untimed == 0 && (first || !was_timed) {
            (self.started, self.silent.1) = (self.now(), None);
        }
        self.traffic = match (crosses, first) {
            (true, _) => Traffic::Crossing,
            (_, true) => Traffic::Alone,
            _ => Traffic::Stream,
        };
        by_sar
    }

    /// The time, unless the pull at the front is not timed.
    pub(crate) fn begin_pull(&self) -> Option<u64> {
        (self.untimed == 0).then(self.clock)
    }

    fn now(&self) -> u64 {
        (self.clock)()
    }

    /// Notes a step of a pull that began at this time. In a stream, the frames of other messages are
    /// copied between two steps, and neither route may pay for the other.
    pub(crate) fn note_pull(&mut self, start: u64) {
        let took = self.now().saturating_sub(start);
        self.pulled = self.pulled.map(|pulled| pulled.saturating_add(took));
        self.started = self.started.saturating_add(took);
    }

    /// The time, if a batch may begin with a message of this length. A trial needs each pull's own time.
    pub(crate) fn begin_batch(&mut self, len: usize) -> Option<u64> {
        (!self.choice(len).is_some_and(|it| it.other_leads())).then(self.clock)
    }

    /// Notes that batch, of `size` bytes in all, as one run.
    pub(crate) fn note_batch(&mut self, start: u64, len: usize, size: usize) {
        let took = self.now().saturating_sub(start);
        self.started = self.started.saturating_add(took);
        let took = self.charge(took, len);
        self.choice(len).into_iter().for_each(|choice| choice.note(false, took, size));
    }

    pub(crate) fn arrived(&mut self, len: usize, by_sar: bool) {
        let took = if by_sar {
            let now = self.now();
            let took = now.saturating_sub(core::mem::replace(&mut self.started, now));
            // A choice goes by its best runs, but a stall is no noise. So the next runs pay a part of it.
            let (kib, has_stalled) =
                (len.div_ceil(1024).max(1) as u64, core::mem::take(&mut self.has_stalled));
            self.absence = 0;
            let owed = self.stalls.saturating_mul(kib);
            self.stalls = if has_stalled { took / kib / 3 } else { self.stalls / 8 };
            took.saturating_add(owed)
        } else {
            let Some(pulled) = self.pulled.replace(0) else { return };
            self.charge(pulled, len)
        };
        if let Some(choice) = self.choice(len) {
            choice.note(by_sar, took, len);
        }
    }

    /// What a pull counts as. A sender that writes its buffer again must first take back each line that
    /// a pull has read. No timer here sees that, and it delays an exchange, most if both sides pay it.
    fn charge(&self, took: u64, len: usize) -> u64 {
        took.saturating_add(match self.traffic {
            _ if len > CACHED => 0,
            Traffic::Stream => 0,
            Traffic::Alone => took / 5,
            Traffic::Crossing => took / 2,
        })
    }

    /// Whether the sender of a message of `len` bytes has been silent for too long, at this count of frames.
    pub(super) fn is_stalled(&mut self, frames: u32, len: usize) -> bool {
        if self.silent.0 != frames {
            self.silent = (frames, None);
            return false;
        }
        let now = self.now();
        let silence = now.saturating_sub(*self.silent.1.get_or_insert(now));
        let is_stalled = silence >= PATIENCE.0 + len.min(PATIENCE.1) as u64;
        self.has_stalled |= is_stalled;
        self.absence = if self.has_stalled { 0 } else { self.absence.max(silence) };
        is_stalled
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::*;

    std::thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });

    fn pass(time: u64) {
        NOW.set(NOW.get() + time);
    }

    /// How many of 2,048 messages come by SAR, in windows of which the pulls and the SARs take turns.
    fn by_sar(routes: &mut Routes, (len, window): (usize, usize), [pull, sar]: [u64; 2]) -> usize {
        let mut run_window = || {
            let sars = (0..window).filter(|&index| routes.pick(len, index == 0, false)).count();
            for index in 0..window {
                if index < sars {
                    pass(sar / 2);
                }
                if index < window - sars {
                    let start = routes.begin_pull();
                    pass(pull);
                    start.inspect(|&start| routes.note_pull(start));
                    routes.arrived(len, false);
                }
                if index < sars {
                    pass(sar / 2);
                    routes.arrived(len, true);
                }
            }
            pass(1_000_000);
            sars
        };
        (0..2048 / window).map(|_| run_window()).sum()
    }

    #[test]
    fn a_stream_finds_the_faster_route_although_the_two_overlap() {
        let mut routes = Routes::new(|| NOW.get());
        for (costs, sars) in
            [([900, 600], 2040), ([400, 700], 8), ([400, 550], 32), ([400, 300], 2040)]
        {
            by_sar(&mut routes, (64 << 10, 64), costs);
            assert_eq!(by_sar(&mut routes, (64 << 10, 64), costs), sars, "{costs:?}");
        }
    }

    #[test]
    fn sar_that_loses_narrowly_while_it_is_cold_soon_has_another_trial() {
        for (cold, sars) in [(1400, 1750..1800), (1600, 1000..1550)] {
            let (mut routes, traffic) = (Routes::new(|| NOW.get()), (256 << 10, 64));
            by_sar(&mut routes, traffic, [1000, cold]);
            let count = by_sar(&mut routes, traffic, [1000, 500]);
            assert!(sars.contains(&count), "{count} by SAR, which had cost {cold}");
        }
    }

    #[test]
    fn a_message_behind_a_pull_does_not_pay_for_the_pause_before_both() {
        let mut routes = Routes::new(|| NOW.get());
        let mut round = || {
            let messages = [(32 << 10, [3, 6], true), (256 << 10, [40, 20], false)];
            let picks = messages.map(|(len, _, first)| routes.pick(len, first, false));
            for ((len, costs, _), by_sar) in messages.into_iter().zip(picks) {
                let start = routes.begin_pull().filter(|_| !by_sar);
                pass(costs[usize::from(by_sar)] * 1000);
                start.inspect(|&start| routes.note_pull(start));
                routes.arrived(len, by_sar);
            }
            pass(1_000_000);
            picks
        };
        assert!((0..1000).filter(|_| round() == [false, true]).count() > 950);
    }

    #[test]
    fn few_lone_pulls_read_the_clock_and_their_slowing_still_shows_soon() {
        std::thread_local!(static READINGS: Cell<u32> = const { Cell::new(0) });
        let mut routes = Routes::new(|| {
            READINGS.set(READINGS.get() + 1);
            NOW.get()
        });
        by_sar(&mut routes, (16 << 10, 1), [2000, 4000]);
        assert!(READINGS.get() < 2048 / 2, "{} readings", READINGS.get());
        let sars = by_sar(&mut routes, (16 << 10, 1), [9000, 4000]);
        assert!(sars > 2048 - 3 * usize::from(SAMPLED) - 24, "{sars} by SAR");
    }

    #[test]
    fn one_slow_batch_keeps_the_lead_and_a_trial_of_pulls_has_none() {
        let (mut routes, len) = (Routes::new(|| NOW.get()), 16 << 10);
        by_sar(&mut routes, (len, 64), [2000, 4000]);
        for slow in 1..=3 {
            let start = routes.begin_batch(len).unwrap();
            pass(1_000_000);
            routes.note_batch(start, len, 8 * len);
            assert_eq!(routes.begin_batch(len).is_none(), slow == 3);
        }
    }

    #[test]
    fn a_pull_whose_first_step_was_not_timed_does_not_count() {
        let (mut routes, len) = (Routes::new(|| NOW.get()), 16 << 20);
        by_sar(&mut routes, (len, 1), [2_000_000, 4_000_000]);
        while routes.pick(len, true, false) || routes.begin_pull().is_some() {}
        routes.pick(len, false, false);
        let (before, start) = (std::format!("{:?}", routes.choices), routes.begin_pull().unwrap());
        pass(500_000);
        routes.note_pull(start);
        routes.arrived(len, false);
        assert_eq!(std::format!("{:?}", routes.choices), before);
    }

    #[test]
    fn a_pull_that_crosses_an_offer_counts_half_as_much_again() {
        for (sar, wins) in [(1350, true), (1500, false)] {
            let mut routes = Routes::new(|| NOW.get());
            let mut exchange = || {
                let by_sar = routes.pick(CACHED, true, true);
                let start = routes.begin_pull().filter(|_| !by_sar);
                pass(if by_sar { sar * 100 } else { 100_000 });
                start.inspect(|&start| routes.note_pull(start));
                routes.arrived(CACHED, by_sar);
                by_sar
            };
            assert_eq!((0..1000).filter(|_| exchange()).count() > 500, wins, "{sar}");
        }
    }

    #[test]
    fn sar_loses_if_every_other_message_stalls_and_not_if_few_do() {
        for (every, wins) in [(2, false), (50, true)] {
            let (mut routes, len) = (Routes::new(|| NOW.get()), 32 << 10);
            let message = |number: &u32| {
                let by_sar = routes.pick(len, true, false);
                let start = routes.begin_pull().filter(|_| !by_sar);
                while by_sar && number.is_multiple_of(every) && !routes.is_stalled(*number, len) {
                    pass(1000);
                }
                pass(if by_sar { 1000 } else { 4000 });
                start.inspect(|&start| routes.note_pull(start));
                routes.arrived(len, by_sar);
                by_sar
            };
            let sars = (1..1000).filter(message).count();
            assert!(if wins { sars > 950 } else { sars < 50 }, "{sars}, if one in {every} stalls");
        }
    }

    #[test]
    fn a_senders_absence_counts_against_sar_unless_it_comes_back_with_the_next_offer() {
        for (offers_next, wins) in [(true, true), (false, false)] {
            let mut routes = Routes::new(|| NOW.get());
            let message = |&number: &u32| {
                let by_sar = routes.pick(CACHED, true, false);
                let start = routes.begin_pull().filter(|_| !by_sar);
                for _ in 0..if by_sar { 40 } else { 0 } {
                    assert!(!routes.is_stalled(number, CACHED));
                    pass(10_000);
                }
                if by_sar && offers_next {
                    routes.pick(0, false, false);
                }
                pass(if by_sar { 60_000 } else { 200_000 });
                start.inspect(|&start| routes.note_pull(start));
                routes.arrived(CACHED, by_sar);
                by_sar
            };
            let sars = (1..1000).filter(message).count();
            assert!(if wins { sars > 950 } else { sars < 50 }, "{sars}, {offers_next}");
        }
    }

    #[test]
    fn a_sender_may_be_silent_for_longer_the_more_of_its_message_a_cache_holds() {
        for (len, patience) in [(0, 10_000), (128 << 10, 141_072), (64 << 20, 534_288)] {
            let mut routes = Routes::new(|| NOW.get());
            let mut after = |time| (pass(time), routes.is_stalled(0, len)).1;
            assert_eq!([0, patience - 1, 1].map(&mut after), [false, false, true], "{len}");
        }
    }

    #[test]
    fn sar_wins_a_tie_only_for_a_lone_message_that_a_cache_holds() {
        for (traffic, sars) in [((CACHED, 1), 2040), ((CACHED, 64), 28), ((2 * CACHED, 1), 28)] {
            let mut routes = Routes::new(|| NOW.get());
            by_sar(&mut routes, traffic, [100_000; 2]);
            assert_eq!(by_sar(&mut routes, traffic, [100_000; 2]), sars, "{traffic:?}");
        }
    }
}
