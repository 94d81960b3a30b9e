//! Which peers may have a frame, without a look at their entries.
//!
//! Each has a *watch* in one dense array: the address of its next slot's stamp, and what that held
//! when its FIFO was last found empty. Any other value makes it worth a visit. So taking a frame
//! changes nothing here, and a peer with other work is given a watch that always fires.
//!
//! ```text
//!   | active: polled in turn | idle: a few at a time, and all in each sweep |
//! ```

#![allow(unsafe_code)]

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::endpoint::table::heap::Vector;
use crate::link::Port;
use crate::memory::{prefetch, prefetch_all};

/// How many looks a pause counts for. A look takes about a nanosecond.
const PAUSE: usize = 32;
/// For how many a wait fetches the line for its answer. Two sides that both wait take it from each other.
const ANSWER_LOOKS: u32 = 512;

static ONE: AtomicU32 = AtomicU32::new(1);
const ALWAYS: (NonNull<u32>, u32) = (NonNull::from_ref(&ONE).cast(), 0);

#[derive(Clone, Copy)]
struct Watch {
    word: NonNull<u32>,
    seen: u32,
    peer: u32,
}

// SAFETY: the word is shared by design, and its mapping moves with the endpoint.
unsafe impl Send for Watch {}
// SAFETY: it is only loaded, atomically.
unsafe impl Sync for Watch {}

impl Watch {
    #[inline]
    fn fires(&self) -> bool {
        // SAFETY: whoever set the word keeps it mapped. A relaxed load is allowed on read-only memory.
        unsafe { self.word.cast::<AtomicU32>().as_ref() }.load(Relaxed) != self.seen
    }
}

pub struct PollSet<P: Port> {
    watches: Vector<Watch, P>,
    /// Where each peer's watch is, by its index.
    places: Vector<u32, P>,
    active: usize,
    /// Where the next poll begins, among the active peers and among the idle ones. Either may have
    /// been left beyond them.
    pub turn: usize,
    idle_turn: usize,
}

impl<P: Port> PollSet<P> {
    pub const fn new() -> Self {
        Self { watches: Vector::new(), places: Vector::new(), active: 0, turn: 0, idle_turn: 0 }
    }

    #[inline]
    pub fn active(&self) -> usize {
        self.active
    }

    pub fn len(&self) -> usize {
        self.watches.len()
    }

    #[inline]
    pub fn has_idle(&self) -> bool {
        P::PROFILE.scales() && self.active != self.watches.len()
    }

    /// The peer at a place.
    pub fn peer(&self, place: usize) -> Option<u32> {
        Some(self.watches.get(place)?.peer)
    }

    /// As `peer`, if it is worth a visit.
    #[inline]
    pub fn ready(&self, place: usize) -> Option<u32> {
        Some(self.watches.get(place).filter(|it| it.fires())?.peer)
    }

    /// Gets memory for peers with indices below `count`.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        (self.places.len()..count).try_for_each(|_| self.places.push(0))?;
        self.watches.reserve(count)
    }

    /// Adds an active peer, for which there is memory.
    pub fn add(&mut self, peer: u32) -> Option<()> {
        *self.places.get_mut(peer as usize)? = self.watches.len() as u32;
        self.watches.push(Watch { word: ALWAYS.0, seen: ALWAYS.1, peer })?;
        self.wake(peer)
    }

    pub fn remove(&mut self, peer: u32) -> Option<()> {
        let last = self.watches.len().checked_sub(1)?;
        self.idle(peer).and(self.swap(peer, last))?;
        self.watches.truncate(last);
        Some(())
    }

    /// Moves a peer's watch to a place, and the one from there to its own.
    fn swap(&mut self, peer: u32, to: usize) -> Option<()> {
        let (from, other) = (*self.places.get(peer as usize)?, *self.watches.get(to)?);
        *self.watches.get_mut(to)? =
            core::mem::replace(self.watches.get_mut(from as usize)?, other);
        *self.places.get_mut(other.peer as usize)? = from;
        *self.places.get_mut(peer as usize)? = to as u32;
        Some(())
    }

    /// Has the next poll visit a peer, which is active from now on.
    #[inline]
    pub fn wake(&mut self, peer: u32) -> Option<()> {
        if *self.places.get(peer as usize)? as usize >= self.active {
            self.swap(peer, self.active)?;
            self.active += 1;
        }
        // SAFETY: that word is a static.
        unsafe { self.watch(peer, None) }
    }

    pub fn idle(&mut self, peer: u32) -> Option<()> {
        if (*self.places.get(peer as usize)? as usize) < self.active {
            self.active -= 1;
            self.swap(peer, self.active)?;
        }
        Some(())
    }

    /// Visits a peer only once this word no longer holds this value. Without one, it always does.
    ///
    /// # Safety
    /// The word is aligned, and stays mapped until the peer is woken or removed.
    #[inline]
    pub unsafe fn watch(&mut self, peer: u32, word: Option<(NonNull<u32>, u32)>) -> Option<()> {
        let watch = self.watches.get_mut(*self.places.get(peer as usize)? as usize)?;
        (watch.word, watch.seen) = word.unwrap_or(ALWAYS);
        Some(())
    }

    #[inline]
    fn actives(&self) -> &[Watch] {
        // SAFETY: the active ones are among them.
        unsafe { self.watches.get_unchecked(..self.active) }
    }

    /// If one peer is active, whether that is worth a visit. It needs no turns.
    #[inline]
    pub fn lone(&self) -> Option<Option<u32>> {
        let [only] = self.actives() else { return None };
        Some(only.fires().then_some(only.peer))
    }

    /// The place of the next active peer in turn that is worth a visit, and that peer. Its turn has then passed.
    #[inline]
    pub fn next(&mut self) -> Option<(usize, u32)> {
        let (all, mut turn) = (self.actives(), self.turn);
        let found = all.iter().find_map(|_| {
            let place = if turn < all.len() { turn } else { 0 };
            turn = place + 1;
            all.get(place).filter(|it| it.fires()).map(|it| (place, it.peer))
        })?;
        self.turn = turn;
        Some(found)
    }

    /// The place of the peer whose turn has just passed.
    #[inline]
    pub fn last_turn(&self) -> usize {
        self.turn.min(self.active).saturating_sub(1)
    }

    /// The active peer whose turn comes so many places after this one, if that is another.
    #[inline]
    pub fn after(&self, place: usize, places: usize) -> Option<u32> {
        let (all, ahead) = (self.actives(), place + places);
        let round = || all.get(ahead - all.len()).filter(|_| places < all.len());
        Some(all.get(ahead).or_else(round)?.peer)
    }

    /// Waits for about `looks` looks until a watch fires. That one has the next turn. A lone peer's next
    /// payload is `expected` at these addresses, or else in its slot, and the `answer` to it goes in this line.
    #[inline]
    pub fn spin(
        &mut self,
        looks: u32,
        expected: Option<Range<usize>>,
        answer: Option<usize>,
    ) -> Option<()> {
        let all = self.actives();
        // The payload then comes together with the stamp, and not after it.
        let payload = match all {
            [] => return None,
            [only] => expected.unwrap_or_else(|| {
                let second = only.word.addr().get().wrapping_add(64);
                second..second.wrapping_add(1)
            }),
            _ => 0..0,
        };
        self.turn = (0..looks).step_by(PAUSE + all.len()).find_map(|looked| {
            // A core that has run far ahead in the loop takes longer to leave it than a pause lasts.
            core::hint::spin_loop();
            answer.filter(|_| looked < ANSWER_LOOKS).inspect(|&line| prefetch(line, true));
            prefetch_all(payload.clone(), false);
            all.iter().position(Watch::fires)
        })?;
        Some(())
    }

    /// The places of the next `count` idle peers in turn.
    pub fn next_idle(&mut self, count: usize) -> Range<usize> {
        let (all, turn) = (self.active..self.watches.len(), self.idle_turn);
        let start = if all.contains(&turn) { turn } else { all.start };
        self.idle_turn = all.end.min(start + count);
        start..self.idle_turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::testing::Host;

    #[test]
    fn active_peers_whose_word_has_changed_take_turns() {
        let (mut set, words) = (PollSet::<Host>::new(), [const { AtomicU32::new(7) }; 5]);
        set.reserve(5).unwrap();
        for (word, peer) in words.iter().zip(0..) {
            set.add(peer).unwrap();
            // SAFETY: the words outlive every use of the set.
            unsafe { set.watch(peer, Some((NonNull::from_ref(word).cast(), 7))) }.unwrap();
        }
        assert_eq!((set.next(), set.spin(100, None, None)), (None, None));
        set.idle(1).and(set.remove(2)).unwrap();
        words[..4].iter().for_each(|word| word.store(8, Relaxed));
        let mut turns = [(); 4].map(|()| set.next().unwrap().1);
        assert_eq!(turns[..2], turns[2..]);
        turns.sort();
        assert_eq!(turns, [0, 0, 3, 3]);
        assert!(set.next_idle(9).map(|place| set.ready(place)).eq([Some(1)]));
        set.wake(4).and(set.wake(1)).unwrap();
        assert_eq!((0..set.active()).filter_map(|place| set.ready(place)).count(), 4);
    }

    #[test]
    fn each_lap_gives_every_active_peer_one_turn_whoever_has_come_or_gone() {
        const PEERS: usize = 6;
        let (mut set, mut rng) = (PollSet::<Host>::new(), fastrand::Rng::with_seed(1));
        set.reserve(PEERS).unwrap();
        // Whether each peer that is present is active.
        let mut model = [None; PEERS];
        for _ in 0..2000 {
            let peer = rng.u32(..PEERS as u32);
            let state = &mut model[peer as usize];
            *state = match (*state, rng.u8(..4)) {
                (None, _) => set.add(peer).map(|()| true),
                (_, 0) => set.remove(peer).and(None),
                (_, 1) => set.idle(peer).map(|()| false),
                _ => set.wake(peer).map(|()| true),
            };
            let mut turns = [0; PEERS];
            for _ in 0..set.active() {
                let (place, peer) = set.next().unwrap();
                assert_eq!((set.last_turn(), set.peer(place)), (place, Some(peer)));
                assert_eq!(set.lone(), (set.active() == 1).then_some(Some(peer)));
                let ahead = set.after(place, 2).map(|it| model[it as usize].filter(|_| it != peer));
                assert_eq!(ahead, (set.active() > 2).then_some(Some(true)));
                turns[peer as usize] += 1;
            }
            for _ in set.active()..set.len() {
                set.next_idle(1).for_each(|place| turns[set.peer(place).unwrap() as usize] += 10);
            }
            assert_eq!(turns, model.map(|it| it.map_or(0, |active| if active { 1 } else { 10 })));
        }
    }
}
