//! The buffers that are posted for packets.
//!
//! The network provider binds the oldest to a packet as that begins, and a peer that stalls half-way keeps
//! it: one on `tcp`, and one for each of its long packets under `ofi_rxm`. So only those count as free
//! that are newer than every buffer that may have been bound.

use super::packet::{MAX_PACKET, WINDOW};

/// How many are kept free.
pub const BUFFERS: u64 = 8;

#[derive(Default)]
pub struct Inlet {
    /// Of all that have been posted, how many may have been bound, and how many are known to.
    posted: u64,
    suspected: u64,
    bound: u64,
    /// How many are back, now and at the last tick.
    returned: u64,
    seen: u64,
    /// Emptied ones.
    pub spare: Vec<Vec<u8>>,
}

impl Inlet {
    /// Whether another should be posted, beside so many sessions.
    #[inline]
    pub fn is_short(&self, sessions: usize) -> bool {
        self.posted - self.suspected < BUFFERS
            && self.posted - self.returned < BUFFERS + 2 * u64::from(WINDOW) * sessions as u64
    }

    /// Has `post` give an empty buffer with this number to the provider, or else back.
    pub fn post(&mut self, post: impl FnOnce(u64, Vec<u8>) -> Result<(), Vec<u8>>) -> bool {
        let mut buffer = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(MAX_PACKET));
        buffer.clear();
        let is_posted = post(self.posted, buffer).map_err(|buffer| self.spare.push(buffer)).is_ok();
        self.posted += u64::from(is_posted);
        is_posted
    }

    pub fn note_return(&mut self, number: u64) {
        (self.bound, self.returned) = (self.bound.max(number + 1), self.returned + 1);
        self.suspected = self.suspected.max(self.bound);
    }

    /// If none has come back for a whole tick, they may all have been bound, or else nothing is sent. So
    /// it allows for one of each session, and for a whole window of those that are `overdue` for a ping.
    pub fn tick(&mut self, sessions: usize, overdue: usize) {
        let most = BUFFERS + (sessions + overdue * WINDOW as usize) as u64;
        if std::mem::replace(&mut self.seen, self.returned) == self.returned
            && self.posted - self.bound < most
        {
            self.suspected = self.posted;
        }
        self.spare.truncate(2 * BUFFERS as usize);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(inlet: &mut Inlet) -> usize {
        (0..).take_while(|_| inlet.is_short(1) && inlet.post(|_, _| Ok(()))).count()
    }

    #[test]
    fn buffers_that_are_overtaken_or_silent_are_replaced_within_bounds() {
        let mut inlet = Inlet::default();
        assert_eq!(fill(&mut inlet), 8);
        inlet.note_return(3);
        inlet.tick(1, 0);
        assert_eq!(fill(&mut inlet), 4);
        let mut ticks =
            |overdue| (0..99).map(|_| (inlet.tick(1, overdue), fill(&mut inlet)).1).sum::<usize>();
        assert_eq!([0, 1, 1].map(&mut ticks), [8, 128, 0]);
        // A peer lets only the newest through, and keeps all the others.
        for _ in 0..1000 {
            inlet.note_return(inlet.posted - 1);
            fill(&mut inlet);
        }
        assert_eq!(inlet.posted - inlet.returned, 8 + 256);
    }
}
