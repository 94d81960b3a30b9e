//! Where each word of a ring and of a report lies. Words that change at different rates have
//! different pairs of cache lines.

/// The longest sample that lies in its entry.
pub const INLINE: usize = ENTRY_SIZE - entry::BODY;
/// The longest sample.
pub const MAX_LEN: usize = i32::MAX as usize;
/// The most chunks that a report can name.
pub const MAX_HELD: u32 = 64;
/// The size of a report. It starts as zeros.
pub const REPORT_SIZE: usize = 640;

pub(super) const ENTRY_SIZE: usize = 128;

pub(super) mod ring {
    /// The low half of the number of the oldest sample that may be taken.
    pub const TAIL: usize = 0;
    pub const CLOSED: usize = 4;
    /// The low half of the number of samples published.
    pub const HEAD: usize = 128;
    pub const WAKE: usize = 256;
    pub const ENTRIES: usize = 384;
}

pub(super) mod entry {
    /// The low half of the sample's number plus one. It is written last.
    pub const STAMP: usize = 0;
    pub const STAMP_HIGH: usize = 4;
    pub const LEN: usize = 8;
    /// The chunk's id plus one, or 0 if the bytes follow.
    pub const CHUNK: usize = 12;
    pub const LABEL: usize = 16;
    /// The bytes, or the chunk's block and offset.
    pub const BODY: usize = 24;
    /// After those two, the block and the offset at which the next sample is likely to lie.
    pub const FORECAST: usize = BODY + 8;
}

pub(super) mod report {
    /// The low half of the number of samples taken or skipped.
    pub const TAKEN: usize = 0;
    /// 0 until the reader has chosen one.
    pub const DEPTH: usize = 4;
    /// How many of `HELD` have ever been used.
    pub const USED: usize = 8;
    /// Not 0 once the reader wants no more samples. It may still hold some.
    pub const LEFT: usize = 12;
    /// Each is a chunk's id plus one, or 0.
    pub const HELD: usize = 16;
    pub const DROPPED: usize = 384;
    pub const WAKE: usize = 512;
}

/// What a writer grants each reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most samples that are kept for a reader that has not taken them.
    pub depth: u32,
    /// The most chunks that a reader can hold, up to [`MAX_HELD`].
    pub held: u32,
    /// How many samples are kept for readers to come, up to `depth`.
    pub history: u32,
    /// The bytes after which no older sample is kept, except for the history.
    pub backlog: u64,
}

impl Limits {
    /// The greatest depth.
    pub const MAX_DEPTH: u32 = 1 << 16;

    /// Whether each is within its range.
    pub const fn are_valid(&self) -> bool {
        matches!((self.depth, self.held), (1..=Self::MAX_DEPTH, 1..=MAX_HELD))
            && self.history <= self.depth
            && self.backlog != 0
    }

    /// How many entries the ring has. With twice the depth, entries are retired in batches.
    pub const fn entries(&self) -> usize {
        2 * self.depth.next_power_of_two() as usize
    }

    /// The size of the ring's memory, which starts as zeros.
    pub const fn ring_size(&self) -> usize {
        ring::ENTRIES + self.entries() * ENTRY_SIZE
    }
}

/// Where the entry of a sample lies, in a ring of `mask + 1`.
#[inline(always)]
pub(super) const fn entry_at(sequence: u64, mask: usize) -> usize {
    ring::ENTRIES + (sequence as usize & mask) * ENTRY_SIZE
}

/// A piece of the writer's pool. The ring only passes the place on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// What reports call it: any number but `u32::MAX`.
    pub id: u32,
    /// Which of the pool's blocks it lies in.
    pub block: u32,
    /// Where it starts there.
    pub offset: u32,
}

/// A copy of what the ring says of a sample. A writer that lies can put anything here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// How many samples were published before it.
    pub sequence: u64,
    /// Its length.
    pub len: usize,
    /// What the writer has added, such as a call's id.
    pub label: u64,
    /// Where it lies, unless it is in the entry.
    pub chunk: Option<Chunk>,
}
