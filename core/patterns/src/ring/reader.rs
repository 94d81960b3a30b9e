//! The side that takes samples.

use transom_core::memory::{Barrier, Memory};

use super::layout::{
    Chunk, ENTRY_SIZE, Entry, INLINE, Limits, REPORT_SIZE, entry, entry_at, report, ring,
};
use super::wake::{Ringer, Sleeper};

/// Takes samples from a ring: [`peek`](Self::peek), then [`copy`](Self::copy) or
/// [`hold`](Self::hold), and then [`advance`](Self::advance).
#[derive(Debug)]
pub struct Reader<M> {
    ring: M,
    report: M,
    /// Narrow, so that the compiler knows that no offset overflows.
    mask: u32,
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

/// The words of one entry. Its bounds are checked once, and the compiler then drops each load's check.
struct Words<M> {
    ring: M,
    at: usize,
}

impl<M: Memory> Words<M> {
    #[inline(always)]
    fn load(&self, field: usize) -> u32 {
        self.ring.load(self.at + field)
    }

    /// Two words at once, which the writer may tear.
    #[inline(always)]
    fn read(&self, field: usize) -> u64 {
        let mut bytes = [0; 8];
        self.ring.read(self.at + field, &mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Whether the low half of the stamp is that of this sample.
    #[inline(always)]
    fn is_stamped(&self, sequence: u64) -> bool {
        self.load(entry::STAMP) == (sequence as u32).wrapping_add(1)
    }
}

impl<M: Memory + Clone> Reader<M> {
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
            mask: limits.entries() as u32 - 1,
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

    #[inline(always)]
    fn at(&self, sequence: u64) -> usize {
        entry_at(sequence, self.mask as usize)
    }

    /// The entry for `sequence`, which `new` has made sure of.
    #[inline(always)]
    fn words(&self, sequence: u64) -> Option<Words<M>> {
        let (ring, at) = (self.ring.clone(), self.at(sequence));
        if at + ENTRY_SIZE > ring.size() {
            core::hint::cold_path();
            return None;
        }
        Some(Words { ring, at })
    }

    /// How many samples the writer had published, by what the entry for `sequence` holds.
    #[inline(always)]
    fn stamp(&self, sequence: u64) -> u64 {
        let Some(words) = self.words(sequence) else { return 0 };
        let low = words.load(entry::STAMP);
        words.ring.barrier(Barrier::Acquire);
        u64::from(words.load(entry::STAMP_HIGH)) << 32 | u64::from(low)
    }

    /// Whether a sample may be waiting. If not, there is none.
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.ring.prefetch(self.at(self.next) + self.last_line, false);
        self.stamp(self.next) > self.next
    }

    /// The block and the offset at which the writer expected to put the next sample. A reader that
    /// fetches that while it waits gets it together with its entry, and not after it.
    #[inline(always)]
    pub fn forecast(&self) -> Option<(u32, u32)> {
        let last = self.words(self.next.wrapping_sub(1))?;
        (last.load(entry::CHUNK) != 0)
            .then(|| (last.load(entry::FORECAST), last.load(entry::FORECAST + 4)))
    }

    /// The next sample, after skipping those beyond the depth. `None` with
    /// [news](Self::has_news) means that the writer has got in the way: try again.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<Entry> {
        // Half a stamp will do. Only a reader that is not waited for can be lapped, and that checks
        // all of it once it has read the sample.
        let ahead = self.next.wrapping_add(self.depth);
        if !self.lossless && self.words(ahead)?.is_stamped(ahead) {
            self.catch_up();
        }
        let words = self.words(self.next)?;
        if !words.is_stamped(self.next) {
            if !self.lossless && self.stamp(self.next) > self.next {
                self.catch_up();
            }
            return None;
        }
        words.ring.barrier(Barrier::Acquire);
        words.ring.prefetch(words.at + ENTRY_SIZE, false);
        if !self.lossless {
            words.ring.prefetch(ring::TAIL, false);
        }
        let (len, label) = (words.load(entry::LEN) as usize, words.read(entry::LABEL));
        let chunk = words.load(entry::CHUNK).checked_sub(1).map(|id| Chunk {
            id,
            block: words.load(entry::BODY),
            offset: words.load(entry::BODY + 4),
        });
        let len = if chunk.is_some() { len } else { len.min(INLINE) };
        Some(Entry { sequence: self.next, len, label, chunk })
    }

    /// Moves to the oldest sample that is within the depth, and has not been retired.
    #[cold]
    fn catch_up(&mut self) {
        let low = self.ring.load(ring::HEAD);
        self.ring.barrier(Barrier::Acquire);
        let head = self.stamp(low.wrapping_sub(1).into());
        self.ring.barrier(Barrier::Acquire);
        // The halves of that stamp belong together unless the writer has come round to it again.
        if head as u32 != low || self.ring.load(ring::HEAD).wrapping_sub(low) >= self.mask {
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
        let Some(words) = self.words(self.next) else { return false };
        let age = (self.next as u32).wrapping_sub(words.ring.load(ring::TAIL));
        // The tail has only 32 bits, which a reader that is stopped just here can see wrap.
        let stands = age <= self.mask && words.read(entry::STAMP) == self.next.wrapping_add(1);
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
        self.ring.read(self.at(self.next) + entry::BODY, to);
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
