//! The side that publishes.

use transom_core::memory::{Barrier, Memory};

use super::layout::{Chunk, INLINE, Limits, entry, entry_at, report, ring};
use super::wake::{Ringer, Sleeper};

/// The writer's own copy of what it needs of an entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// The bytes that were published before it.
    before: u64,
    chunk: Option<u32>,
}

/// A reader, as the writer knows it.
#[derive(Debug)]
pub struct Subscription<M> {
    report: M,
    limits: Limits,
    start: u64,
    lossless: bool,
    ringer: Ringer,
}

/// What a report says, within the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figures {
    /// The reader's depth.
    pub depth: u32,
    /// The samples that wait for it.
    pub waiting: u32,
    /// The chunks that it holds.
    pub held: u32,
    /// The samples that it has missed, those that it has yet to learn of included.
    pub dropped: u64,
}

impl<M: Memory> Subscription<M> {
    /// A reader whose first sample is `start`. That is no further back than the history, and the
    /// writer has not retired anything since without knowing of this reader.
    pub fn new(report: M, limits: Limits, start: u64, lossless: bool) -> Self {
        Self { report, limits, start, lossless, ringer: Ringer::default() }
    }

    /// Whether the writer waits for it.
    pub fn is_lossless(&self) -> bool {
        self.lossless
    }

    /// Whether it wants no more samples. Its chunks are still spared.
    pub fn has_left(&self) -> bool {
        self.report.load(report::LEFT) != 0
    }

    /// Until the reader has chosen, it gets the most.
    fn depth(&self) -> u32 {
        match self.report.load(report::DEPTH) {
            0 => self.limits.depth,
            depth => depth.min(self.limits.depth),
        }
    }

    fn behind(&self, head: u64) -> u32 {
        (head.wrapping_sub(self.start) as u32).wrapping_sub(self.report.load(report::TAKEN))
    }

    /// The ids of the chunks that it says it holds. Ask after [`Writer::retire`].
    pub fn held(&self) -> impl Iterator<Item = u32> {
        let used = self.report.load(report::USED).min(self.limits.held) as usize;
        (0..used).filter_map(|place| self.report.load(report::HELD + 4 * place).checked_sub(1))
    }

    /// Whether to ring it, after a sample has been published.
    #[inline(always)]
    pub fn needs_ring(&mut self) -> bool {
        self.ringer.is_due(&self.report, report::WAKE)
    }

    /// Its state once `head` samples have been published, for people to read.
    pub fn figures(&self, head: u64) -> Figures {
        // The reader may have got past a `head` that another thread has read.
        let behind = u32::try_from(self.behind(head).cast_signed()).unwrap_or(0);
        let depth = self.depth();
        let waiting = if self.lossless { behind } else { behind.min(depth) };
        let [low, high] = [0, 4].map(|half| u64::from(self.report.load(report::DROPPED + half)));
        let dropped = (high << 32 | low).saturating_add((behind - waiting).into());
        Figures { depth, waiting, held: self.held().count() as u32, dropped }
    }
}

/// Publishes into a ring. It reads no report while [`has_room`](Self::has_room).
#[derive(Debug)]
pub struct Writer<M, S> {
    ring: M,
    records: S,
    limits: Limits,
    mask: usize,
    head: u64,
    tail: u64,
    /// The bytes published.
    total: u64,
    /// The `head` and the `total` at which the room that was last measured ends.
    room: (u64, u64),
    sleeper: Sleeper,
}

impl<M: Memory, S: AsRef<[Record]> + AsMut<[Record]>> Writer<M, S> {
    /// Fails unless the limits are valid, and there is a record for each of their entries.
    pub fn new(ring: M, records: S, limits: Limits) -> Option<Self> {
        let fits = limits.are_valid()
            && ring.size() >= limits.ring_size()
            && records.as_ref().len() == limits.entries();
        fits.then(|| Self {
            ring,
            records,
            limits,
            mask: limits.entries() - 1,
            head: 0,
            tail: 0,
            total: 0,
            room: (0, 0),
            sleeper: Sleeper::default(),
        })
    }

    /// How many samples have been published.
    #[inline(always)]
    pub fn head(&self) -> u64 {
        self.head
    }

    /// Whether a sample may be published. If not, [`retire`](Self::retire) if the ring
    /// [is full](Self::is_full), and [`measure`](Self::measure).
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.head < self.room.0 && self.total < self.room.1
    }

    /// Whether every entry is in use.
    pub fn is_full(&self) -> bool {
        self.head - self.tail > self.mask as u64
    }

    fn record(&self, sequence: u64) -> Record {
        self.records.as_ref().get(sequence as usize & self.mask).copied().unwrap_or_default()
    }

    fn bytes_before(&self, sequence: u64) -> u64 {
        if sequence < self.head { self.record(sequence).before } else { self.total }
    }

    /// The sample that is `count` before the head, or the oldest.
    fn back(&self, count: u32) -> u64 {
        self.head.saturating_sub(count.into()).max(self.tail)
    }

    /// Finds out how much room the lossless readers leave. Call it too when one has come or gone.
    pub fn measure<'a, R: Memory + 'a>(
        &mut self,
        readers: impl Iterator<Item = &'a Subscription<R>>,
    ) {
        let mut room = (self.tail + self.mask as u64 + 1, u64::MAX);
        for reader in readers.filter(|reader| reader.lossless && !reader.has_left()) {
            let next = self.back(reader.behind(self.head));
            room.0 = room.0.min(next + u64::from(reader.depth()));
            room.1 = room.1.min(self.bytes_before(next).saturating_add(self.limits.backlog));
        }
        self.room = room;
    }

    /// Moves the tail past the samples that no reader is to get any more, and names their chunks.
    /// Each can be reused once it is not among those that the readers have
    /// [`held`](Subscription::held), followed by an acquire barrier.
    pub fn retire<'a, R: Memory + 'a>(
        &mut self,
        readers: impl Iterator<Item = &'a Subscription<R>>,
        mut retired: impl FnMut(u32),
    ) {
        let (mut needed, mut wanted) = (self.back(self.limits.history), self.head);
        for reader in readers.filter(|reader| !reader.has_left()) {
            let behind = reader.behind(self.head);
            if reader.lossless {
                needed = needed.min(self.back(behind));
            } else {
                // At least one, since after 2^32 samples a stopped reader seems to have them all.
                wanted = wanted.min(self.back(behind.min(reader.depth()).max(1)));
            }
        }
        while wanted < needed && self.total - self.bytes_before(wanted + 1) >= self.limits.backlog {
            wanted += 1;
        }
        let tail = wanted.min(needed);
        if tail != self.tail {
            (self.tail..tail).filter_map(|it| self.record(it).chunk).for_each(&mut retired);
            self.tail = tail;
            self.ring.store(ring::TAIL, tail as u32);
        }
        self.ring.barrier(Barrier::Full);
    }

    /// Publishes up to [`INLINE`] bytes, and leaves out any more. There must be room.
    #[inline(always)]
    pub fn publish_inline(&mut self, bytes: &[u8], label: u64) {
        let bytes = bytes.get(..INLINE).unwrap_or(bytes);
        self.ring.write(entry_at(self.head, self.mask) + entry::BODY, bytes);
        self.stamp([bytes.len(); 2], None, label);
    }

    /// Publishes the first `len` bytes of a chunk. There must be room. It counts for `size` bytes of
    /// a backlog. `forecast` is the chunk that is likely to follow, if that is known.
    #[inline(always)]
    pub fn publish(
        &mut self,
        chunk: Chunk,
        [len, size]: [usize; 2],
        label: u64,
        forecast: Option<Chunk>,
    ) {
        let at = entry_at(self.head, self.mask);
        let forecast = forecast.map_or((u32::MAX, 0), |it| (it.block, it.offset));
        for (field, (block, offset)) in
            [(entry::BODY, (chunk.block, chunk.offset)), (entry::FORECAST, forecast)]
        {
            self.ring.store(at + field, block);
            self.ring.store(at + field + 4, offset);
        }
        self.stamp([len, size], Some(chunk.id), label);
    }

    #[inline(always)]
    fn stamp(&mut self, [len, size]: [usize; 2], chunk: Option<u32>, label: u64) {
        let (ring, at, stamp) = (&self.ring, entry_at(self.head, self.mask), self.head + 1);
        ring.store(at + entry::STAMP_HIGH, (stamp >> 32) as u32);
        ring.store(at + entry::LEN, len as u32);
        ring.store(at + entry::CHUNK, chunk.map_or(0, |id| id.wrapping_add(1)));
        ring.store(at + entry::LABEL, label as u32);
        ring.store(at + entry::LABEL + 4, (label >> 32) as u32);
        ring.barrier(Barrier::Release);
        ring.store(at + entry::STAMP, stamp as u32);
        ring.barrier(Barrier::Release);
        ring.store(ring::HEAD, stamp as u32);
        if let Some(record) = self.records.as_mut().get_mut(self.head as usize & self.mask) {
            *record = Record { before: self.total, chunk };
        }
        // A server's other threads reply beyond the room, while it sleeps for the lack of that.
        if self.has_room() {
            self.sleeper.step(ring, ring::WAKE);
        }
        (self.head, self.total) = (stamp, self.total + size as u64);
    }

    /// Asks the lossless readers to ring when they take a sample. Then measure again, and sleep.
    /// After `true`, one of them may just have missed this: look again soon, and then ever more rarely.
    pub fn prepare_to_sleep(&mut self) -> bool {
        self.sleeper.prepare(&self.ring, ring::WAKE)
    }

    /// Tells the readers that nothing follows.
    pub fn close(&mut self) {
        self.ring.barrier(Barrier::Release);
        self.ring.store(ring::CLOSED, 1);
    }

    /// Begins the numbers at `head`, for tests that have no time to count up to it.
    #[doc(hidden)]
    pub fn starting_at(self, head: u64) -> Self {
        self.ring.store(ring::TAIL, head as u32);
        self.ring.store(ring::HEAD, head as u32);
        Self { head, tail: head, ..self }
    }
}
