//! Whether a spin should yield its CPU between two polls.
//!
//! Where threads that wait for each other share a CPU, a plain spin only delays the answer, and a sleep
//! costs two system calls and a wake-up. A yield costs less than half of that. But one that goes to a
//! program which computes loses a whole time slice, in which no ring helps. So a spin tries a yield only
//! after one has failed, and goes by how long it was away.

use crate::sys::clock::MILLISECOND;

/// A yield that is back sooner has found no other thread. One that takes longer has lost a time slice.
const ALONE: u64 = 1_500;
const SLICE: u64 = MILLISECOND / 2;
/// After so many yields in a row that find no other thread, a spin begins as on a CPU of its own, and
/// after so many it does not yield at all. Those take about as long as a spin that fails.
const DOUBTFUL: u32 = 8;
const NEEDLESS: u32 = 256;
/// So many yields to others that wait make up for one lost slice.
const AMENDS: u32 = 256;
/// Without them, there is no yield for so many times as long as was lost, up to a limit.
const PAUSE: u64 = 512;
const LONGEST_PAUSE: u64 = 10_000 * MILLISECOND;
/// Once so many waits in a row have had to yield, only one in so many polls before it does.
const VAIN: u32 = 8;

#[derive(Default)]
pub(super) struct Crowd {
    /// How many more yields may be needless.
    left: u32,
    /// Those to others that wait, since the last lost slice.
    useful: u32,
    paused_until: u64,
    /// The waits that have yielded, since one has ended without.
    vain: u32,
}

impl Crowd {
    /// Whether the last few yields have found other threads.
    #[inline]
    pub fn is_there(&self) -> bool {
        self.left > NEEDLESS - DOUBTFUL
    }

    /// Whether to give a peer on another CPU the time for a quick answer, before the first yield.
    #[inline]
    pub fn polls_first(&self) -> bool {
        self.vain < VAIN || self.vain.is_multiple_of(VAIN)
    }

    /// Notes whether a wait's first polls have found what it waits for.
    #[inline]
    pub fn note_polls(&mut self, have_found: bool) {
        self.vain = if have_found { 0 } else { self.vain.wrapping_add(1) };
    }

    pub fn wants_yield(&self, now: u64) -> bool {
        self.left != 0 && now >= self.paused_until
    }

    /// A spin has failed, perhaps because its peer could not run.
    pub fn suspect(&mut self) {
        self.left = self.left.max(1);
    }

    /// Notes a yield that lasted from `start` until `now`.
    pub fn note(&mut self, start: u64, now: u64) {
        match now - start {
            ..ALONE => self.left = self.left.saturating_sub(1),
            ALONE..SLICE => (self.left, self.useful) = (NEEDLESS, self.useful.saturating_add(1)),
            away => {
                if std::mem::take(&mut self.useful) < AMENDS {
                    (self.left, self.paused_until) = (0, now + (PAUSE * away).min(LONGEST_PAUSE));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `tries` yield, if each is `away` for so long and follows a spin that has `failed`.
    fn yields(crowd: &mut Crowd, now: &mut u64, (tries, away): (u32, u64), failed: bool) -> u32 {
        (0..tries).fold(0, |count, _| {
            *now += 10_000;
            if failed {
                crowd.suspect();
            }
            if !crowd.wants_yield(*now) {
                return count;
            }
            *now += away;
            crowd.note(*now - away, *now);
            count + 1
        })
    }

    #[test]
    fn yields_begin_with_a_failed_spin_and_last_while_others_take_them() {
        let (crowd, now) = (&mut Crowd::default(), &mut 0);
        assert_eq!(yields(crowd, now, (100, 3000), false), 0);
        crowd.suspect();
        assert_eq!((yields(crowd, now, (100, 300), false), crowd.is_there()), (1, false));
        crowd.suspect();
        assert_eq!((yields(crowd, now, (100, 3000), false), crowd.is_there()), (100, true));
        assert_eq!(
            (yields(crowd, now, (DOUBTFUL, 300), false), crowd.is_there()),
            (DOUBTFUL, false)
        );
        assert_eq!(yields(crowd, now, (1000, 300), false), NEEDLESS - DOUBTFUL);
    }

    #[test]
    fn first_polls_that_are_in_vain_become_rare_until_one_is_not() {
        let mut crowd = Crowd::default();
        let mut wait = |would_find: bool| {
            let polls = crowd.polls_first();
            crowd.note_polls(polls && would_find);
            u32::from(polls)
        };
        assert_eq!([0; 10 * VAIN as usize].map(|_| wait(false)).iter().sum::<u32>(), VAIN + 9);
        assert_eq!([false, true, true].map(&mut wait), [1, 0, 0]);
        assert_eq!([true; VAIN as usize].map(wait)[VAIN as usize - 4..], [0, 1, 1, 1]);
    }

    #[test]
    fn a_program_that_computes_gets_a_slice_only_now_and_then() {
        let (crowd, now) = (&mut Crowd::default(), &mut 0);
        let lost = u64::from(yields(crowd, now, (1_000_000, 3 * MILLISECOND), true));
        assert!(lost > 1 && (lost - 1) * 3 * MILLISECOND * PAUSE < *now, "{lost} in {now} ns");
    }

    #[test]
    fn one_long_absence_among_many_short_ones_changes_nothing() {
        let (crowd, now) = (&mut Crowd::default(), &mut 0);
        yields(crowd, now, (AMENDS, 3000), true);
        assert_eq!(yields(crowd, now, (3, 3 * MILLISECOND), true), 2);
    }
}
