//! Which buffers of this side's region are free.
//!
//! A buffer is free again once the slot that named it is consumed. Slots are consumed in order, so
//! the buffers in flight form a queue, linked through the same entries as the free ones.

use super::banks::Banks;
use super::header::OwnLayout;
use crate::fifo;
use crate::freestack::{Entry, FreeStack};
use crate::profile::ON_HOST;

const NONE: u32 = u32::MAX;
/// How many buffers get their memory at first. Each later step doubles the number.
const FIRST_COMMIT: u32 = 8;

/// Private storage that keeps track of one pool buffer.
pub type PoolEntry = Entry<Flight>;

/// A buffer's place in the queue of those in flight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flight {
    slot: u32,
    behind: u32,
}

impl PoolEntry {
    /// An entry for a link to take over.
    pub const UNUSED: Self = Self::uncleared(Flight { slot: 0, behind: 0 });
}

/// A pool buffer that its holder may fill, and must then send or give back.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Buffer {
    index: u32,
    offset: u32,
}

impl Buffer {
    /// Where the buffer lies in this side's region.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset as usize
    }
}

pub(super) struct Pool<S> {
    free: FreeStack<Flight, S>,
    oldest: u32,
    newest: u32,
    /// How many buffers have memory behind them, and how many ever can.
    committed: u32,
    limit: u32,
    pub banks: [Banks; ON_HOST],
}

impl<S: AsMut<[PoolEntry]>> Pool<S> {
    #[inline(always)]
    pub fn new(entries: S) -> Self {
        Self {
            free: FreeStack::uncleared(entries),
            oldest: NONE,
            newest: NONE,
            committed: 0,
            limit: 0,
            banks: [Banks::new(0, 1); _],
        }
    }

    /// Frees every buffer, or leaves that to [`grow`](Self::grow) if they need memory first.
    pub fn reset(&mut self, count: u32, commits: bool) {
        self.free.reset(if commits { 0 } else { count });
        (self.oldest, self.committed, self.limit) = (NONE, 0, count);
    }

    #[inline]
    pub fn is_usable(&self) -> bool {
        self.limit != 0
    }

    #[inline]
    pub fn is_dry(&self) -> bool {
        self.free.is_empty()
    }

    #[inline]
    pub fn take(&mut self, own: &OwnLayout) -> Option<Buffer> {
        let index = self.free.pop()?;
        Some(Buffer { index, offset: self.offset(own, index) })
    }

    /// Where the buffer lies that [`take`](Self::take) would give.
    #[inline]
    pub fn next(&self, own: &OwnLayout) -> Option<usize> {
        Some(self.offset(own, self.free.top()?) as usize)
    }

    #[inline]
    fn offset(&self, own: &OwnLayout, index: u32) -> u32 {
        own.pool + self.banks.first().map_or(0, |it| it.offset) + index * own.buffer_size
    }

    /// Moves a buffer that has just been taken to the [bank](Banks::pick) for this payload.
    #[inline]
    pub fn pick_bank(&self, buffer: &mut Buffer, len: usize, answers: bool) {
        if let Some(banks) = self.banks.first() {
            buffer.offset = buffer.offset - banks.offset + banks.pick(buffer.index, len, answers);
        }
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.free.push(buffer.index);
    }

    /// Holds `buffer` until the slot with the count `slot` is consumed.
    #[inline]
    pub fn hold(&mut self, buffer: Buffer, slot: u32) {
        if let Some(flight) = self.free.value(buffer.index) {
            *flight = Flight { slot, behind: NONE };
        }
        match self.free.value(self.newest) {
            Some(newest) if self.oldest != NONE => newest.behind = buffer.index,
            _ => self.oldest = buffer.index,
        }
        self.newest = buffer.index;
        if let (Some(banks), 0) = (self.banks.first_mut(), buffer.index) {
            banks.end_lap();
        }
    }

    /// Holds the newest buffer in flight, if there is any, until this later slot is consumed too.
    #[inline]
    pub fn hold_newest(&mut self, slot: u32) -> Option<()> {
        let newest = self.free.value(self.newest).filter(|_| self.oldest != NONE)?;
        newest.slot = slot;
        Some(())
    }

    /// If no buffer is free, frees the oldest in flight once its slot is consumed.
    #[inline]
    pub fn reclaim(&mut self, fifo: &fifo::Sender) {
        if self.is_dry()
            && let Some(&mut Flight { slot, behind }) = self.free.value(self.oldest)
            && fifo.is_consumed(slot)
        {
            self.free.push(self.oldest);
            self.oldest = behind;
        }
    }

    /// As `grow`, and once the whole pool has its memory, for its other banks.
    #[inline]
    pub fn widen(&mut self, own: &OwnLayout, commit: impl FnOnce(usize, usize) -> bool) {
        match self.banks.first_mut().filter(|_| self.committed == own.buffer_count) {
            Some(banks) => banks.grow(|at, len| commit((own.pool + at) as usize, len as usize)),
            None => self.grow(own, commit),
        }
    }

    /// Asks `commit` for memory behind more buffers. A refusal narrows the pool for this session.
    pub fn grow(&mut self, own: &OwnLayout, commit: impl FnOnce(usize, usize) -> bool) {
        let (from, to) = (self.committed, (self.committed * 2).max(FIRST_COMMIT).min(self.limit));
        if from == to {
            return;
        }
        let offset = own.pool + from * own.buffer_size;
        if commit(offset as usize, ((to - from) * own.buffer_size) as usize) {
            self.committed = to;
            self.banks.iter_mut().for_each(Banks::restart);
            for index in (from..to).rev() {
                self.free.push(index);
            }
        } else {
            self.limit = from;
        }
    }
}
