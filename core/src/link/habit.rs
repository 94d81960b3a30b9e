//! Taking slots from their reader early, where what a side has sent lately says that this will pay.
//!
//! A message takes two trips between the cores: its sender takes the slot's line from the reader, who
//! polls it, and the reader fetches it back. A side that keeps asking for that line while it waits has
//! the first trip of its answer overlap the last of the question, if it answers within about 50 ns.
//!
//! That pays only for a frame of one line. Several would be taken away in turn, which costs more
//! than it saves. And a side that does not answer would only make its peer's polls miss.

use super::frame::TAG;
use super::port::Port;
use super::state::Link;
use crate::layout::COUNT_START;
use crate::memory::Memory;

/// After so many frames of one line, the next is expected to be another.
const SHORT_RUN: u32 = 32;
/// How many slots are claimed at a time. The reader would take more of them back.
const CLAIMED: u32 = 4;

/// What this side has sent lately, as counts of its frames.
#[derive(Clone, Copy)]
pub(super) struct Habit {
    /// The next at its last wait.
    waited: u32,
    /// The last with more than a line.
    wide: u32,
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
    fn foresees_answer(&mut self, count: u32) -> bool {
        let has_sent = self.has_sent(count);
        self.waited = count;
        has_sent && self.is_short(count)
    }

    /// Whether this side is in a run of short frames, since the peer's count is as it was when last asked.
    #[inline]
    fn is_in_run(&mut self, count: u32, heard: u32) -> bool {
        core::mem::replace(&mut self.heard, heard) == heard && self.is_short(count)
    }

    #[inline]
    fn is_short(&self, count: u32) -> bool {
        count.wrapping_sub(self.wide) > SHORT_RUN
    }
}

impl<P: Port> Link<P> {
    /// The address of the line that a wait which begins now should keep fetching for a write, if any.
    #[inline]
    pub(crate) fn answer_line(&mut self) -> Option<usize> {
        let (count, addresses) = (self.tx.count(), self.port.addresses_mut()?);
        (addresses.habit.foresees_answer(count) && self.tx.free() != 0).then_some(())?;
        Some(addresses.own_slot(count, 0, 0)?.0.base().addr().get())
    }

    /// Notes that the next frame has more than a line.
    #[inline]
    pub(super) fn note_wide(&mut self) {
        let count = self.tx.count();
        self.port.addresses_mut().into_iter().for_each(|it| it.habit.wide = count);
    }

    /// Takes the lines of the next few slots, in a run of frames that are each followed by a fence. One fence then
    /// waits for them all, and the others for none. It takes a store: Zen 1 ignores a prefetch for
    /// writing if it has the line for reading.
    #[inline]
    pub(crate) fn claim_slots(&mut self) {
        let count = self.tx.count();
        if count.is_multiple_of(CLAIMED)
            && self.tx.free() >= CLAIMED
            && let Some(addresses) = self.port.addresses_mut()
            && addresses.habit.is_in_run(count, self.rx.count())
        {
            let slots = (0..CLAIMED).filter_map(|ahead| addresses.own_slot(count + ahead, 0, 0));
            slots.for_each(|(slot, _)| slot.store(TAG, 0));
        }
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
