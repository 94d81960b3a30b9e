//! Long copies to and from coherent memory, whose lines another core has just used.

#![allow(unsafe_code)]

use std::ops::RangeInclusive;

use transom_core::transfer::Choice;

use crate::sys::pace::Pace;
use crate::sys::round::{Round, STRETCH};
use crate::sys::stores::Stores;
use crate::sys::{cache, clock};

/// From this length on, the choice of routine pays for itself.
pub const LONG: usize = 512;
/// From this length on, stores that bypass the cache can pay for the fence after them.
const STREAMED: usize = 1 << 10;
/// Above this length, `memcpy` turns to `rep movsb`. That overlaps with nothing before or after it,
/// so in a stream of short copies each one pays for its cache misses alone.
pub const STRING: usize = 2 << 10;
/// The lengths of a whole message at which a loop is therefore the better way to read it.
pub const LOOPED: RangeInclusive<usize> = STRING + 1..=16 << 10;
/// The unit in which a processor fetches ahead.
const PAGE: usize = 4 << 10;

/// From this length on, a message's target may have left the caches, however large the last one is.
const HUGE: u64 = 8 << 20;

/// A copy's effect on the other side is not timed. So the unusual routine must win by a wide margin,
/// and trials are rare.
#[cfg(target_arch = "x86_64")]
const CHOICE: Choice = Choice::new(6, [512, 4096]);
/// Nor is what streaming stores cost the reader, who must then go to main memory.
const STORE_CHOICE: Choice = Choice::new(12, [512, 4096]);
/// Only a trial shows that the two sides have come under one cache, or left it. Whole buffers lose
/// half their speed until then, and SAR may lose to peer copy, so theirs back off less.
const BULK_CHOICE: Choice = Choice::new(12, [64, 512]);
/// The timer misses what cached stores cost later, when their lines are written back.
const HUGE_CHOICE: Choice = Choice::new(1, [64, 512]);

/// What a copy does to the region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A read or a write by a plain loop.
    Loop,
    /// A read or a write whose stores bypass the cache.
    Stream,
}

/// Copies any number of bytes. The source may change meanwhile.
///
/// # Safety
/// As for [`transom_core::memory::copy`].
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize, access: Access) {
    // SAFETY: the caller vouches for the ranges, and each guard for what its routine needs. The
    // assembly is empty: it tells the optimiser that the source need not equal the copy any more.
    unsafe {
        match access {
            #[cfg(target_arch = "x86_64")]
            Access::Stream if x86::takes(len) => x86::copy::<true>(from, to, len),
            #[cfg(target_arch = "x86_64")]
            Access::Loop if x86::takes(len) => x86::copy::<false>(from, to, len),
            #[cfg(target_arch = "x86_64")]
            Access::Read if x86::takes(len) => x86::read(from, to, len),
            _ => transom_core::memory::copy(from, to, len),
        }
        std::arch::asm!("/* {} {} */", in(reg) from, in(reg) to, options(nostack, preserves_flags));
    }
}

/// Chooses how one link fills its buffers, for each power of two, and how it drains the peer's.
///
/// Between cores that share no cache, taking each line from the reader can cost twice as much as
/// sending it through main memory, and a loop twice as much as `memcpy`. Where they share one, the
/// opposite holds.
pub struct Copier {
    stores: [Stores; 5],
    /// Whether a stream's cached stores go by a plain loop, from 1 to 8 KiB.
    loops: [Pace; 3],
    /// How many more bytes may go to lines that the reader has never had. Those say nothing of later laps.
    unread: usize,
    /// How much of the region has memory.
    size: usize,
    /// Whether the stores of a huge message bypass the cache.
    bypass: Choice,
    round: Round,
    /// See [`cache::flood`].
    flood: u64,
}

impl Default for Copier {
    fn default() -> Self {
        Self {
            stores: [STORE_CHOICE, STORE_CHOICE, STORE_CHOICE, STORE_CHOICE, BULK_CHOICE]
                .map(Stores::new),
            loops: [Pace::NEW; 3],
            unread: 0,
            size: 0,
            bypass: HUGE_CHOICE,
            round: Round::NEW,
            flood: cache::flood(),
        }
    }
}

impl Copier {
    /// Notes that the region has got more memory, and now has so many bytes. The longer round
    /// makes cached stores cheaper, so they get the lead back unless they were far behind. A lap of
    /// those would then make SAR lose to peer copy, and run too seldom to put that right.
    pub fn note_growth(&mut self, size: usize) {
        let Self { stores, bypass, flood, .. } = *self;
        *self = Self { unread: size, size, bypass, flood, ..Self::default() };
        for (new, old) in self.stores.iter_mut().zip(stores) {
            if old.streams_in_any_round() {
                *new = old;
            }
        }
    }

    /// Calls `copy`, and tells it how to write.
    #[inline(always)]
    pub fn fill(&mut self, (at, len, answers): (usize, usize, bool), copy: impl FnOnce(Access)) {
        let mut stores = class(len, STREAMED).map(|class| &mut self.stores[class.min(4)]);
        self.unread = self.unread.saturating_sub(len);
        let is_settled = self.unread == 0;
        let (streams, is_timed) = match &mut stores {
            Some(stores) if is_settled => stores.pick((at, len), self.size),
            stores => (stores.as_ref().is_some_and(|it| it.streams()), false),
        };
        let pace = class(len, STREAMED).and_then(|it| self.loops.get_mut(it));
        let loops =
            is_settled && !answers && !streams && pace.is_some_and(|it| it.pick(len, clock::now));
        let timed = stores.filter(|_| is_timed).map(|stores| (stores, after_stores()));
        copy(match (streams, loops) {
            (true, _) => Access::Stream,
            (_, true) => Access::Loop,
            _ => Access::Write,
        });
        if let Some((stores, start)) = timed {
            stores.note(streams, after_stores() - start, len);
        }
    }

    /// Whether a stream's payloads of this length should not follow each other. At the end of a page, the
    /// reader's processor would fetch ahead into the next, which pays only from main memory.
    #[inline]
    pub fn fills_downwards(&self, len: usize) -> bool {
        len.is_multiple_of(PAGE)
            && class(len, STREAMED).is_some_and(|it| !self.stores[it.min(4)].streams())
    }

    /// Whether the fragment at `offset` in a message of `whole` bytes should keep to a few buffers.
    #[inline]
    pub fn narrows(&mut self, offset: usize, whole: usize) -> bool {
        // One that ends in its first stretch could never be timed.
        whole > STRETCH
            && whole as u64 >= (2 * HUGE).min(self.flood)
            && self.round.is_short(offset, clock::now)
    }

    /// Calls `copy` for `len` bytes of a message that has `whole`, and tells it how to read. Cached
    /// stores would first fetch each line of a huge one's target from main memory.
    #[inline(always)]
    pub fn drain<T>(&mut self, (len, whole): (usize, u64), copy: impl FnOnce(Access) -> T) -> T {
        let is_huge =
            cfg!(target_arch = "x86_64") && len >= STREAMED && whole >= HUGE.min(self.flood);
        let streams = is_huge && self.bypass.pick();
        let start = (is_huge && self.bypass.is_timed()).then(after_stores);
        let result = copy(if streams { Access::Stream } else { Access::Read });
        start.inspect(|start| self.bypass.note(streams, after_stores() - start, len));
        result
    }
}

/// How often a length is `unit` doubled. Only on x86-64 is there anything to choose.
#[inline(always)]
fn class(len: usize, unit: usize) -> Option<usize> {
    (len / unit).checked_ilog2().filter(|_| cfg!(target_arch = "x86_64")).map(|it| it as usize)
}

/// The time, once every store so far has landed. On AMD, neither the clock nor `sfence` waits for
/// streaming stores, which then seem five times as fast as they are.
fn after_stores() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_mfence();
    }
    clock::now()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm_sfence, _mm_stream_si64, _mm256_loadu_si256, _mm256_storeu_si256,
        _mm256_stream_si256,
    };
    use std::cell::RefCell;
    use std::ops::Range;

    use super::{CHOICE, Choice, after_stores};

    const LINE: usize = 64;
    const WORD: usize = size_of::<i64>();
    /// Shorter copies take less time than timing them would, and go the way of the longer.
    const TIMED: usize = 4 << 10;

    thread_local! {
        static READS: RefCell<Choice> = const { RefCell::new(CHOICE) };
    }

    /// Whether the routines here can copy so many bytes. They move whole lines, by AVX.
    #[inline]
    pub fn takes(len: usize) -> bool {
        len >= LINE && is_x86_feature_detected!("avx")
    }

    /// Chooses between `memcpy` and a plain forward loop. Zen 3 reads lines from another core's
    /// cache twice as fast by the loop, and Zen 5 does not.
    ///
    /// # Safety
    /// As for [`copy`].
    #[inline]
    pub unsafe fn read(from: *const u8, to: *mut u8, len: usize) {
        READS.with_borrow_mut(|choice| {
            let by_loop = if len < TIMED { choice.other_leads() } else { choice.pick() };
            let start = (len >= TIMED && choice.is_timed()).then(after_stores);
            // SAFETY: the caller makes the same promise.
            unsafe {
                match by_loop {
                    true => copy::<false>(from, to, len),
                    false => transom_core::memory::copy(from, to, len),
                }
            }
            start.inspect(|start| choice.note(by_loop, after_stores() - start, len));
        });
    }

    /// # Safety
    /// As for [`super::copy`], and [`takes`] holds for the length.
    #[target_feature(enable = "avx")]
    pub unsafe fn copy<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: each line lies within both ranges, and those that are streamed are aligned.
        let line = |at: usize| unsafe {
            let (from, to) = (from.add(at).cast::<__m256i>(), to.add(at).cast::<__m256i>());
            let halves = [_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1))];
            for (index, half) in halves.into_iter().enumerate() {
                match STREAMING {
                    true => _mm256_stream_si256(to.add(index), half),
                    false => _mm256_storeu_si256(to.add(index), half),
                }
            }
            // Or else the optimiser makes the loop a call to `memcpy` again.
            std::arch::asm!("", options(nostack, preserves_flags));
        };
        // SAFETY: each word lies within both ranges, and `movnti` needs no alignment.
        let word = |at: usize| unsafe {
            _mm_stream_si64(to.add(at).cast(), from.add(at).cast::<i64>().read_unaligned());
        };
        // A cached store to a partial line would wait for that line, and hold up the frame behind it.
        let edge = |part: Range<usize>| match STREAMING {
            true => part.step_by(WORD).for_each(|at| word(at.min(len - WORD))),
            false if part.is_empty() => {}
            false => line(part.start.min(len - LINE)),
        };
        let mut at = to.addr().wrapping_neg() % LINE;
        edge(0..at);
        while at + LINE <= len {
            line(at);
            at += LINE;
        }
        edge(at..len);
        if STREAMING {
            _mm_sfence();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_routine_copies_exactly_its_bytes_at_every_alignment() {
        let source: Vec<u8> = (0..700).map(|at| (at % 251 + 1) as u8).collect();
        // Short ones come from dma-bufs, whose every read is bracketed.
        let lengths = || (0..130).chain(LONG..LONG + 65);
        for (at, len) in (0..65).flat_map(|at| lengths().map(move |len| (at, len))) {
            for access in [Access::Read, Access::Loop, Access::Stream] {
                let (mut target, mut expected) = ([0; 700], [0; 700]);
                expected[at..][..len].copy_from_slice(&source[3..][..len]);
                // SAFETY: both ranges lie in their arrays.
                unsafe { copy(source[3..].as_ptr(), target[at..].as_mut_ptr(), len, access) };
                assert_eq!(target, expected, "{len} bytes at {at}");
            }
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn each_length_tries_the_ways_that_can_pay_for_it() {
        use Access::{Loop, Stream, Write};
        for (len, is_stream, ways) in [
            (1023, true, &[Write][..]),
            (1024, true, &[Write, Loop, Stream]),
            (1024, false, &[Write, Stream]),
            (2048, true, &[Write, Loop, Stream]),
            (8191, true, &[Write, Loop, Stream]),
            (8191, false, &[Write, Stream]),
            (8192, true, &[Write, Stream]),
        ] {
            let (mut copier, mut tried) = (Copier::default(), Vec::new());
            for _ in 1..2000 {
                copier.fill((0, len, !is_stream), |access| tried.push(access));
            }
            let tried = [Write, Loop, Stream].into_iter().filter(|it| tried.contains(it));
            assert_eq!(tried.collect::<Vec<_>>(), ways, "{len} bytes");
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn no_way_is_tried_in_the_first_lap_through_new_memory() {
        let (mut copier, mut ways) = (Copier::default(), Vec::new());
        copier.note_growth(64 << 14);
        (0..70).for_each(|_| copier.fill((0, 1 << 14, false), |access| ways.push(access)));
        assert_eq!(ways[..64], [Access::Write; 64]);
        assert!(ways.contains(&Access::Stream));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn streaming_stores_keep_only_a_long_lead_when_the_round_grows() {
        for (cached, way) in [(4900, Access::Write), (5100, Access::Stream)] {
            let mut copier = Copier::default();
            for (streamed, cost) in [(false, cached), (true, 1000)] {
                (0..4).for_each(|_| copier.stores[2].note(streamed, cost, PAGE));
            }
            assert!(!copier.fills_downwards(PAGE));
            copier.note_growth(1 << 20);
            let downwards = [PAGE, PAGE + 128].map(|len| copier.fills_downwards(len));
            assert_eq!(downwards, [way == Access::Write, false]);
            copier.fill((0, PAGE, true), |access| assert_eq!(access, way));
        }
    }

    #[test]
    fn only_a_message_that_floods_the_caches_and_can_be_timed_may_keep_to_a_few_buffers() {
        for (whole, flood, tries) in [
            (16 << 20, u64::MAX, true),
            ((16 << 20) - 1, u64::MAX, false),
            (STRETCH + 1, 1 << 20, true),
            (STRETCH, 1 << 20, false),
        ] {
            let mut copier = Copier { flood, ..Copier::default() };
            let mut tried = |whole| (0..whole).step_by(1 << 20).any(|at| copier.narrows(at, whole));
            assert!((0..9).any(|_| tried(16 << 20)), "a trial has begun");
            assert_eq!(tried(whole), tries, "{whole}, {flood}");
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn only_a_huge_message_may_bypass_the_cache() {
        for (lengths, flood, tries) in [
            ((STREAMED, HUGE), u64::MAX, true),
            ((STREAMED, HUGE - 1), u64::MAX, false),
            ((STREAMED - 1, HUGE), u64::MAX, false),
            ((STREAMED, 1 << 20), 1 << 20, true),
            ((STREAMED, (1 << 20) - 1), 1 << 20, false),
        ] {
            let mut copier = Copier { flood, ..Copier::default() };
            let tried = (0..100).any(|_| copier.drain(lengths, |access| access == Access::Stream));
            assert_eq!(tried, tries, "{lengths:?}, {flood}");
        }
    }
}
