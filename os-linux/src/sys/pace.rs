//! The choice between two ways to write a stream's payloads, by the pace that each keeps up.
//!
//! Short copies overlap with each other and with the reader. The time of one, between two fences, shows
//! little of that. So a run is a *stretch* of payloads, and lasts until the next begins.

use transom_core::transfer::Choice;

const STRETCH: u8 = 16;
/// A stretch of more nanoseconds for each byte has had pauses, which say nothing of either way.
const SLOWEST: u64 = 1;

#[derive(Clone, Copy)]
pub struct Pace {
    choice: Choice,
    /// This stretch's way, its payloads to come, and its bytes so far.
    is_other: bool,
    left: u8,
    bytes: usize,
    /// When it began, if it is timed.
    start: Option<u64>,
}

impl Pace {
    pub const NEW: Self = Self {
        choice: Choice::new(1, [64, 1024]),
        is_other: false,
        left: 0,
        bytes: 0,
        start: None,
    };

    /// Whether the next payload goes the other way.
    #[inline]
    pub fn pick(&mut self, len: usize, clock: impl Fn() -> u64) -> bool {
        if self.left == 0 {
            self.begin_stretch(clock);
        }
        (self.left, self.bytes) = (self.left - 1, self.bytes + len);
        self.is_other
    }

    #[inline(never)]
    fn begin_stretch(&mut self, clock: impl Fn() -> u64) {
        if let Some(start) = self.start {
            let took = (clock() - start).min(SLOWEST * self.bytes as u64);
            self.choice.note(self.is_other, took, self.bytes);
        }
        (self.is_other, self.left, self.bytes) = (self.choice.pick(), STRETCH, 0);
        self.start = self.choice.is_timed().then(clock);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The share of 2 KiB payloads that go the other way, once it has settled. Each is followed by a `pause`.
    fn others(pace: &mut Pace, costs: [u64; 2], pause: impl Fn(u64) -> u64) -> f64 {
        std::thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });
        let send = |number: u64| {
            let is_other = pace.pick(2048, || NOW.get());
            NOW.set(NOW.get() + costs[usize::from(is_other)] + pause(number));
            is_other
        };
        (0..100_000).map(send).skip(50_000).filter(|&it| it).count() as f64 / 50_000.0
    }

    #[test]
    fn the_faster_way_leads_although_each_window_ends_with_a_wait() {
        let (mut pace, answer) = (Pace::NEW, |number| if number % 64 == 0 { 3000 } else { 0 });
        assert!(others(&mut pace, [220, 170], answer) > 0.98);
        assert!(others(&mut pace, [220, 400], answer) < 0.02);
    }

    #[test]
    fn pauses_of_any_length_leave_the_usual_way_in_the_lead() {
        let pause = |number: u64| 2000 + (number / 40).pow(2) % 50 * 1000;
        assert!(others(&mut { Pace::NEW }, [200, 200], pause) < 0.02);
    }
}
