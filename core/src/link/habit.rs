//! What a side has sent lately, and so whether it should [take slots early](super::claim).

use crate::layout::COUNT_START;

/// After so many frames of one line, the next is expected to be another.
const SHORT_RUN: u32 = 32;

/// What this side has sent lately, as counts of its frames.
#[derive(Clone, Copy)]
pub(super) struct Habit {
    /// The next at its last wait.
    waited: u32,
    /// The last with more than a line.
    pub wide: u32,
    /// The count of the peer's frames at the last chance to claim slots.
    heard: u32,
}

impl Habit {
    pub const NONE: Self = Self { waited: COUNT_START, wide: COUNT_START, heard: COUNT_START };

    /// Whether anything has gone since the last wait, if the next frame has this count.
    #[inline]
    pub fn has_sent(&self, count: u32) -> bool {
        self.waited != count
    }

    /// Whether a wait that begins before the frame with this count will end in a short answer.
    #[inline]
    pub fn foresees_answer(&mut self, count: u32) -> bool {
        let has_sent = self.has_sent(count);
        self.waited = count;
        has_sent && self.is_short(count)
    }

    /// Whether this side is in a run of short frames, since the peer's count is as it was when last asked.
    #[inline]
    pub fn is_in_run(&mut self, count: u32, heard: u32) -> bool {
        core::mem::replace(&mut self.heard, heard) == heard && self.is_short(count)
    }

    #[inline]
    fn is_short(&self, count: u32) -> bool {
        count.wrapping_sub(self.wide) > SHORT_RUN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_side_that_has_been_answering_in_one_line_expects_to() {
        let (mut habit, start) = (Habit::NONE, u32::MAX - 5);
        habit.wide = start;
        let mut after = |sent| habit.foresees_answer(start.wrapping_add(sent));
        assert!(!after(1) && !after(SHORT_RUN), "a wide frame is too recent");
        assert!(after(SHORT_RUN + 1));
        assert!(!after(SHORT_RUN + 1), "nothing was sent since the last wait");
        assert!(after(SHORT_RUN + 9));
    }
}
