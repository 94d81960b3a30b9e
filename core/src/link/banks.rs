//! More places for the same buffers.
//!
//! A region may have room for its pool several times over. Each lap through the buffers then uses the
//! next *bank*, so that the round is longer than the reader's own cache, while no more can be in flight.

/// After so many laps, a busy link is worth the memory of its other banks.
const LAPS: u32 = 8;
/// Shorter answers keep to the first bank. Their round through all would take so long that other
/// programs push its lines out of the last cache.
const SHORTEST: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Banks {
    /// The size of one, how many the region has room for, and how many have memory.
    size: u32,
    room: u32,
    used: u32,
    laps: u32,
    /// Where the current one starts in the pool.
    pub offset: u32,
}

impl Banks {
    pub const fn new(size: u32, room: u32) -> Self {
        Self { size, room, used: 1, laps: 0, offset: 0 }
    }

    #[inline]
    pub fn end_lap(&mut self) {
        self.laps = self.laps.saturating_add(1);
        let next = self.offset + self.size;
        self.offset = if next < self.used * self.size { next } else { 0 };
    }

    /// Where the one starts for a payload in the buffer with this index. One that `answers` must
    /// [not follow the last](super::packing), so the buffers then take turns at the banks.
    #[inline]
    pub fn pick(&self, index: u32, len: usize, answers: bool) -> u32 {
        if answers && len < SHORTEST {
            return 0;
        }
        let offset = self.offset + if answers { index % self.used * self.size } else { 0 };
        offset.checked_sub(self.used * self.size).unwrap_or(offset)
    }

    /// Forgets the laps so far, and goes back to the first bank.
    #[inline]
    pub fn restart(&mut self) {
        (self.laps, self.offset) = (0, 0);
    }

    /// Asks `commit` for the memory of the others, once that is due. A refusal is final.
    #[inline]
    pub fn grow(&mut self, commit: impl FnOnce(u32, u32) -> bool) {
        if self.used != self.room && self.laps >= LAPS {
            self.room = if commit(self.size, (self.room - 1) * self.size) { self.room } else { 1 };
            self.used = self.room;
        }
    }
}
