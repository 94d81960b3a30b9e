//! The side that takes samples.

use transom_core::memory::{Barrier, Memory};

use super::layout::{Chunk, Entry, INLINE, Limits, REPORT_SIZE, entry, entry_at, report, ring};
use super::wake::{Ringer, Sleeper};

/// Takes samples from a ring: [`peek`](Self::peek), then [`copy`](Self::copy) or
/// [`hold`](Self::hold), and then [`advance`](Self::advance).
#[derive(Debug)]
pub struct Reader<M> {
    ring: M,
    report: M,
    mask: usize,
    start: u64,
    next: u64,
    depth: u64,
    lossless: bool,
    /// Where the last short sample ended in its entry. The next is fetched that far while it is awaited.
    last_line: usize,
    /// How many of the report's places for chunks have been used.
    used: u32,
    /// The samples missed since the last one taken, and in all.
    gap: u64,
    dropped: u64,
    sleeper: Sleeper,
    ringer: Ringer,
}

/// Gives up the chunk that a report names at `place`.
#[inline(always)]
pub fn release(report: &impl Memory, place: u32) {
    report.barrier(Barrier::Release);
    report.store(report::HELD + 4 * place as usize, 0);
}

impl<M: Memory> Reader<M> {
    /// A reader on the terms of the writer's [`Subscription`](super::Subscription), with a depth of
    /// its own. Fails if the limits are not valid, or either memory is too small.
    pub fn new(
        [ring, report]: [M; 2],
        limits: Limits,
        start: u64,
        lossless: bool,
        depth: u32,
    ) -> Option<Self> {
        if !limits.are_valid() || ring.size() < limits.ring_size() || report.size() < REPORT_SIZE {
            return None;
        }
        let depth = depth.clamp(1, limits.depth);
        report.store(report::DEPTH, depth);
        Some(Self {
            ring,
            report,
            mask: limits.entries() - 1,
            start,
            next: start,
            depth: depth.into(),
            lossless,
            last_line: 0,
            used: 0,
            gap: 0,
            dropped: 0,
            sleeper: Sleeper::default(),
            ringer: Ringer::default(),
        })
    }

    /// How many samples the writer had published, by what the entry for `sequence` holds.
    #[inline(always)]
    fn stamp(&self, sequence: u64) -> u64 {
        let at = entry_at(sequence, self.mask);
        let low = self.ring.load(at + entry::STAMP);
        self.ring.barrier(Barrier::Acquire);
        u64::from(self.ring.load(at + entry::STAMP_HIGH)) << 32 | u64::from(low)
    }

    /// Whether a sample may be waiting. If not, there is none.
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.ring.prefetch(entry_at(self.next, self.mask) + self.last_line, false);
        self.stamp(self.next) > self.next
    }

    /// The next sample, after skipping those beyond the depth. `None` with
    /// [news](Self::has_news) means that the writer has got in the way: try again.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<Entry> {
        let ahead = self.next.wrapping_add(self.depth);
        if !self.lossless && self.stamp(ahead) > ahead {
            self.catch_up();
        }
        let (sequence, stamp) = (self.next, self.stamp(self.next));
        if stamp != sequence.wrapping_add(1) {
            if stamp > sequence && !self.lossless {
                self.catch_up();
            }
            return None;
        }
        let word = |field| self.ring.load(entry_at(sequence, self.mask) + field);
        let chunk = word(entry::CHUNK).checked_sub(1).map(|id| Chunk {
            id,
            block: word(entry::BODY),
            offset: word(entry::BODY + 4),
        });
        let len = word(entry::LEN) as usize;
        let label = u64::from(word(entry::LABEL + 4)) << 32 | u64::from(word(entry::LABEL));
        if !self.lossless {
            self.ring.prefetch(ring::TAIL, false);
        }
        Some(Entry {
            sequence,
            len: if chunk.is_some() { len } else { len.min(INLINE) },
            label,
            chunk,
        })
    }

    /// Moves to the oldest sample that is within the depth, and has not been retired.
    #[inline(never)]
    fn catch_up(&mut self) {
        let low = self.ring.load(ring::HEAD);
        self.ring.barrier(Barrier::Acquire);
        let head = self.stamp(low.wrapping_sub(1).into());
        self.ring.barrier(Barrier::Acquire);
        // The halves of that stamp belong together unless the writer has come round to it again.
        if head as u32 != low || self.ring.load(ring::HEAD).wrapping_sub(low) as usize >= self.mask
        {
            return;
        }
        let kept = low.wrapping_sub(self.ring.load(ring::TAIL)).cast_signed().max(0);
        let first = head.saturating_sub(self.depth.min(kept as u64));
        self.miss(first.saturating_sub(self.next));
    }

    fn miss(&mut self, count: u64) {
        self.next = self.next.wrapping_add(count);
        self.gap = self.gap.wrapping_add(count);
        self.dropped = self.dropped.wrapping_add(count);
        self.report.store(report::DROPPED, self.dropped as u32);
        self.report.store(report::DROPPED + 4, (self.dropped >> 32) as u32);
        self.report_progress();
    }

    #[inline(always)]
    fn report_progress(&self) {
        self.report.barrier(Barrier::Release);
        self.report.store(report::TAKEN, self.next.wrapping_sub(self.start) as u32);
    }

    /// Whether the next sample is still not retired, so that all that was read of it is right.
    #[inline(always)]
    fn still_stands(&mut self) -> bool {
        let age = (self.next as u32).wrapping_sub(self.ring.load(ring::TAIL));
        // The tail has only 32 bits, which a reader that is stopped just here can see wrap.
        let stands =
            age as usize <= self.mask && self.stamp(self.next) == self.next.wrapping_add(1);
        if !stands {
            self.catch_up();
        }
        stands
    }

    /// Copies out the sample that was peeked, which is in its entry. After `false`, peek again.
    #[inline(always)]
    #[must_use]
    pub fn copy(&mut self, to: &mut [u8]) -> bool {
        self.last_line = entry::BODY + to.len() - 1;
        self.ring.read(entry_at(self.next, self.mask) + entry::BODY, to);
        self.ring.barrier(Barrier::Acquire);
        self.lossless || self.still_stands()
    }

    /// Keeps the chunk of the sample that was peeked unchanged, until a [`release`] of `place`.
    /// That is a free one below [`Limits::held`]. After `false`, it is still free: peek again.
    #[inline(always)]
    #[must_use]
    pub fn hold(&mut self, chunk: Chunk, place: u32) -> bool {
        if place >= self.used {
            self.used = place + 1;
            self.report.store(report::USED, self.used);
        }
        self.report.store(report::HELD + 4 * place as usize, chunk.id.wrapping_add(1));
        if self.lossless {
            return true;
        }
        self.report.barrier(Barrier::Full);
        let stands = self.still_stands();
        if !stands {
            release(&self.report, place);
        }
        stands
    }

    /// Moves past the sample that was taken. Returns how many were missed just before it.
    #[inline(always)]
    pub fn advance(&mut self) -> u64 {
        self.next = self.next.wrapping_add(1);
        self.report_progress();
        self.sleeper.step(&self.report, report::WAKE);
        core::mem::take(&mut self.gap)
    }

    /// Moves past a sample that cannot be taken, which counts as missed.
    pub fn skip(&mut self) {
        self.miss(1);
    }

    /// How many samples it has missed in all.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Tells the writer that no more samples are wanted. Take none after this.
    pub fn leave(&mut self) {
        self.report.barrier(Barrier::Release);
        self.report.store(report::LEFT, 1);
    }

    /// Whether to ring the writer, after advancing, skipping or leaving.
    #[inline(always)]
    pub fn needs_ring(&mut self) -> bool {
        self.lossless && self.ringer.is_due(&self.ring, ring::WAKE)
    }

    /// Asks the writer to ring for its next sample. Then look for news, and sleep. After `true`,
    /// the writer may just have missed this: look again soon, and then ever more rarely.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.sleeper.prepare(&self.report, report::WAKE)
    }

    /// Whether the writer has said that nothing follows.
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.ring.load(ring::CLOSED) != 0
    }
}
