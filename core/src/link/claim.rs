//! Taking the lines of slots from their reader before they are written.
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
use crate::memory::Memory;

/// How many slots are claimed at a time. The reader would take more of them back.
const CLAIMED: u32 = 4;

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

    /// Takes the lines of the next few slots, in a run of frames that are each followed by a fence. One
    /// fence then waits for them all, and the others for none. That needs a store: Zen 1 ignores a
    /// prefetch for writing if it has the line for reading.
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
