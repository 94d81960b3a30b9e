//! A link's choice between a pull and SAR, by what each has taken at each size.

use super::choice::Choice;

/// Shorter messages are always pulled.
const SHORTEST: usize = 4 << 10;
/// Each power of two from there to 16 MiB has a choice of its own.
const CLASSES: usize = 13;
/// How many nanoseconds the sender may be silent before the receiver starts to pull.
const PATIENCE: u64 = 10_000;

/// What one link has measured of pulls against SAR.
#[derive(Debug)]
pub struct Routes {
    clock: fn() -> u64,
    choices: [Choice; CLASSES],
    /// When the transfer at the front got there.
    started: u64,
    /// The count of the peer's frames, and since when it has stood still.
    silent: (u32, Option<u64>),
}

impl Routes {
    /// Routes that are timed by `clock`, in nanoseconds from any fixed point.
    pub const fn new(clock: fn() -> u64) -> Self {
        // A pull leaves the sender free, so it wins a tie.
        Self { clock, choices: [Choice::new(1, [8, 1024]); CLASSES], started: 0, silent: (0, None) }
    }

    fn choice(&mut self, len: usize) -> Option<&mut Choice> {
        let class = (len / SHORTEST).checked_ilog2()? as usize;
        self.choices.get_mut(class.min(CLASSES - 1))
    }

    /// Whether a message that is `first` in line, or else behind others, should come by SAR.
    pub(crate) fn pick(&mut self, len: usize, first: bool) -> bool {
        if first {
            (self.started, self.silent.1) = ((self.clock)(), None);
        }
        self.choice(len).is_some_and(Choice::pick)
    }

    pub(crate) fn arrived(&mut self, len: usize, by_sar: bool) {
        let now = (self.clock)();
        let took = now.saturating_sub(core::mem::replace(&mut self.started, now));
        if let Some(choice) = self.choice(len) {
            choice.note(by_sar, took, len);
        }
    }

    pub(super) fn is_stalled(&mut self, frames: u32) -> bool {
        if self.silent.0 != frames {
            self.silent = (frames, None);
            return false;
        }
        let now = (self.clock)();
        now.saturating_sub(*self.silent.1.get_or_insert(now)) >= PATIENCE
    }
}
