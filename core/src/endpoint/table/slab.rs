//! A table with generations, and linked lists of its entries.
//!
//! It lies in the caller's storage, or grows on a heap. Entries know each other by their index, so
//! they may move. Each is initialised on first use, so memory that is never needed is never touched.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

pub use super::entries::NIL;
use super::entries::{Ends, Entries, Header, Shape};
use crate::endpoint::ids::EntryId;
use crate::link::{Port, out_of_line};

/// A table of up to this many bytes is not worth trimming.
const SMALL: usize = 512 << 10;
/// The most entries that one call trims.
const TRIM_STEP: usize = 4096;

/// One place in a table. Its contents are the endpoint's business.
#[repr(C)]
pub struct Entry<T> {
    header: Header,
    /// Initialised from the entry's first use on.
    value: MaybeUninit<T>,
}

/// A list through each entry's pair of links number `LANE`.
#[derive(Clone, Copy, Debug)]
pub struct List<const LANE: usize = 0>(Ends);

impl<const LANE: usize> List<LANE> {
    pub const EMPTY: Self = Self(Ends { head: NIL, tail: NIL });

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.head == NIL
    }

    /// Whether all of these are empty, in one test.
    #[inline]
    pub fn are_empty([a, b, c]: [&Self; 3]) -> bool {
        a.0.head & b.0.head & c.0.head == NIL
    }

    #[inline]
    pub fn first(&self) -> Option<u32> {
        (self.0.head != NIL).then_some(self.0.head)
    }

    #[inline]
    pub fn last(&self) -> Option<u32> {
        (self.0.head != NIL).then_some(self.0.tail)
    }

    /// Its tail from this entry on, which is only good for reading.
    #[inline]
    pub fn starting_at(self, first: Option<u32>) -> Self {
        Self(Ends { head: first.unwrap_or(NIL), ..self.0 })
    }
}

pub struct Slab<'s, T, P: Port> {
    entries: Entries<P>,
    storage: PhantomData<&'s mut [MaybeUninit<Entry<T>>]>,
}

// SAFETY: `entries` stands for the exclusive borrow of the storage, or owns it.
unsafe impl<T: Send, P: Port> Send for Slab<'_, T, P> {}
// SAFETY: as above.
unsafe impl<T: Sync, P: Port> Sync for Slab<'_, T, P> {}

impl<'s, T, P: Port> Slab<'s, T, P> {
    // SAFETY: it goes only to `self.entries`.
    const SHAPE: Shape = unsafe { Shape::of::<Entry<T>>() };

    /// With a heap, only the length of `storage` counts.
    #[inline]
    pub fn new(storage: &'s mut [MaybeUninit<Entry<T>>]) -> Self {
        let limit = storage.len();
        let storage = if P::PROFILE.scales() { &mut [] } else { storage };
        // SAFETY: an entry starts with its header, and the storage stays borrowed.
        Self { entries: unsafe { Entries::new(storage, limit) }, storage: PhantomData }
    }

    /// A table that grows on the heap, if there is one, up to `limit` entries.
    #[inline]
    pub fn growing(limit: usize) -> Self {
        // SAFETY: an entry starts with its header.
        Self { entries: unsafe { Entries::new::<Entry<T>>(&mut [], limit) }, storage: PhantomData }
    }

    pub fn limit(&self) -> usize {
        self.entries.limit as usize
    }

    /// Every index that may hold a value.
    pub fn indices(&self) -> core::ops::Range<u32> {
        0..self.entries.used
    }

    pub fn values(&self) -> impl Iterator<Item = (u32, &T)> {
        self.indices().filter_map(|index| Some((index, self.get(index)?)))
    }

    /// Whether the next [`insert`](Self::insert) will succeed.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        self.entries.has_room(Self::SHAPE)
    }

    /// Gets memory for `count` values in all.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        self.entries.reserve(Self::SHAPE, count)
    }

    /// Gets memory for `count` values, or as many as the limit allows, and touches it.
    pub fn prepare(&mut self, count: usize) -> Option<()> {
        let (used, count) = (self.entries.used as usize, count.min(self.limit()));
        self.reserve(count).map(|()| self.entries.touch(Self::SHAPE, used..count))
    }

    /// Whether [`trim`](Self::trim) would give memory back.
    pub fn is_slack(&self) -> bool {
        let used = self.entries.used;
        used as usize > SMALL / size_of::<Entry<T>>() && self.get(used - 1).is_none()
    }

    /// Gives up some free entries at the end. After the last, it returns their memory, but keeps
    /// room for `promised` values.
    pub fn trim(&mut self, promised: usize) {
        if self.is_slack() {
            (0..TRIM_STEP).all(|_| self.entries.trim_one(Self::SHAPE).is_some());
            self.shrink(promised);
        }
    }

    /// The end of [`trim`](Self::trim), if no step of that is left.
    pub fn shrink(&mut self, promised: usize) {
        let Entries { used, capacity, .. } = self.entries;
        if !self.is_slack() && used <= capacity / 2 && promised < capacity as usize {
            self.entries.resize(Self::SHAPE, promised);
        }
    }

    #[inline]
    fn value(entry: NonNull<Header>) -> NonNull<T> {
        // SAFETY: each header is the start of an entry.
        unsafe { entry.byte_add(core::mem::offset_of!(Entry<T>, value)).cast() }
    }

    /// Adds the value that `make` gives for its key, unless the table is full. `make` cannot panic.
    #[inline]
    pub fn insert(&mut self, make: impl FnOnce(EntryId) -> T) -> Option<Occupied<'_, 's, T, P>> {
        let entry = Occupied { place: self.entries.claim(Self::SHAPE)?, slab: self };
        // SAFETY: the entry has no value, and is borrowed with `self`.
        unsafe { Self::value(entry.place.0).write(make(entry.key())) };
        Some(entry)
    }

    /// As `insert` for a value that the caller then completes. It is as the entry's last one was left,
    /// or else `blank`.
    ///
    /// # Safety
    /// Dropping a `T` leaves it valid.
    #[inline(always)]
    pub unsafe fn reuse(&mut self, blank: impl FnOnce() -> T) -> Option<Occupied<'_, 's, T, P>> {
        if P::PROFILE.compact {
            return self.insert(|_| blank());
        } else if !self.entries.has_free() {
            let slab = &mut *self;
            out_of_line(move || slab.insert(|_| blank()).map(Occupied::remove))?;
            // SAFETY: one has just been freed.
            unsafe { core::hint::assert_unchecked(self.entries.has_free()) };
        }
        Some(Occupied { place: self.entries.claim(Self::SHAPE)?, slab: self })
    }

    #[inline(always)]
    pub fn entry(&mut self, index: u32) -> Option<Occupied<'_, 's, T, P>> {
        Some(Occupied { place: (self.entries.get(Self::SHAPE, index)?, index), slab: self })
    }

    #[inline(always)]
    pub fn find_entry(&mut self, key: EntryId) -> Option<Occupied<'_, 's, T, P>> {
        Some(Occupied { place: (self.entries.find(Self::SHAPE, key)?, key.index()), slab: self })
    }

    /// Drops a value. It must not be in any list.
    #[inline]
    pub fn remove(&mut self, index: u32) {
        if let Some(entry) = self.entry(index) {
            entry.remove();
        }
    }

    /// As `remove`, and it never gives the key out again, even when generations come round. Such a
    /// table is not trimmed.
    pub fn remove_for_good(&mut self, index: u32) {
        if let Some(entry) = self.entry(index) {
            let last = entry.key().generation() == u32::MAX;
            entry.vacate(last);
        }
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        // SAFETY: the entry is occupied, and its value is borrowed with `self`.
        Some(unsafe { Self::value(self.entries.get(Self::SHAPE, index)?).as_ref() })
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.get(Self::SHAPE, index)?).as_mut() })
    }

    /// # Safety
    /// The entry holds a value.
    #[inline]
    pub unsafe fn get_unchecked_mut(&mut self, index: u32) -> &mut T {
        debug_assert!(self.get(index).is_some());
        // SAFETY: the caller vouches for the entry, and its value is borrowed with `self`.
        unsafe { Self::value(self.entries.place(Self::SHAPE, index)).as_mut() }
    }

    #[inline]
    pub fn find(&self, key: EntryId) -> Option<&T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.find(Self::SHAPE, key)?).as_ref() })
    }

    #[inline]
    pub fn find_mut(&mut self, key: EntryId) -> Option<&mut T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.find(Self::SHAPE, key)?).as_mut() })
    }

    #[inline]
    pub fn key(&self, index: u32) -> EntryId {
        self.entries.key(Self::SHAPE, index)
    }

    #[inline(always)]
    pub fn push<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.entries.push_index(Self::SHAPE, &mut list.0, index, LANE);
    }

    /// Takes an entry out of the list that holds it.
    #[inline(always)]
    pub fn unlink<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.entries.unlink_index(Self::SHAPE, &mut list.0, index, LANE);
    }

    /// The entry after `index` in the list that holds it.
    #[inline]
    pub fn next<const LANE: usize>(&self, _: &List<LANE>, index: u32) -> Option<u32> {
        Some(self.entries.next(Self::SHAPE, index, LANE)).filter(|&next| next != NIL)
    }

    #[inline]
    pub fn iter<const LANE: usize>(&self, list: List<LANE>) -> impl Iterator<Item = (u32, &T)> {
        let mut next = list.0.head;
        core::iter::from_fn(move || {
            let (index, value) = (next, self.get(next)?);
            next = self.entries.next(Self::SHAPE, index, LANE);
            Some((index, value))
        })
    }
}

/// A value that has been looked up, and needs no second look.
pub struct Occupied<'a, 's, T, P: Port> {
    slab: &'a mut Slab<'s, T, P>,
    /// An occupied entry of that slab, and its index.
    place: (NonNull<Header>, u32),
}

impl<T, P: Port> Occupied<'_, '_, T, P> {
    #[inline]
    pub fn index(&self) -> u32 {
        self.place.1
    }

    #[inline]
    pub fn key(&self) -> EntryId {
        // SAFETY: it is borrowed with the slab.
        unsafe { self.place.0.as_ref() }.key
    }

    #[inline(always)]
    pub fn push<const LANE: usize>(&mut self, list: &mut List<LANE>) {
        if P::PROFILE.compact {
            return self.slab.push(list, self.place.1);
        }
        // SAFETY: see `place`.
        unsafe { self.slab.entries.push(Slab::<T, P>::SHAPE, &mut list.0, self.place, LANE) }
    }

    /// Takes it out of the list that holds it.
    #[inline(always)]
    pub fn unlink<const LANE: usize>(&mut self, list: &mut List<LANE>) {
        if P::PROFILE.compact {
            return self.slab.unlink(list, self.place.1);
        }
        // SAFETY: see `place`.
        unsafe { self.slab.entries.unlink(Slab::<T, P>::SHAPE, &mut list.0, self.place, LANE) }
    }

    /// Drops it. It must not be in any list.
    #[inline(always)]
    pub fn remove(self) {
        self.vacate(false);
    }

    #[inline(always)]
    fn vacate(self, for_good: bool) {
        // SAFETY: see `place`. The value is dropped once, since the entry is free from now on.
        unsafe {
            self.slab.entries.vacate(Slab::<T, P>::SHAPE, self.place, for_good);
            Slab::<T, P>::value(self.place.0).drop_in_place();
        }
    }
}

impl<T, P: Port> Deref for Occupied<'_, '_, T, P> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: see `place`.
        unsafe { Slab::<T, P>::value(self.place.0).as_ref() }
    }
}

impl<T, P: Port> DerefMut for Occupied<'_, '_, T, P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: see `place`.
        unsafe { Slab::<T, P>::value(self.place.0).as_mut() }
    }
}

impl<T, P: Port> Drop for Slab<'_, T, P> {
    fn drop(&mut self) {
        if core::mem::needs_drop::<T>() {
            self.indices().for_each(|index| self.remove(index));
        }
        self.entries.used = 0;
        self.entries.resize(Self::SHAPE, 0);
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;
    use std::vec::Vec;

    use super::*;
    use crate::endpoint::testing::{Firmware, Host};

    #[test]
    fn a_key_finds_only_the_value_that_it_was_given_for() {
        let mut storage = [const { MaybeUninit::uninit() }; 2];
        let mut slab = Slab::<u8, Firmware>::new(&mut storage);
        let [first, second] =
            [1, 2].map(|value| slab.insert(|_| value).map(|it| it.key()).unwrap());
        assert_eq!(slab.insert(|_| 3).map(|it| it.key()), None);
        slab.remove(first.index());
        let next = EntryId::new(first.index(), first.generation() + 1);
        let free = EntryId::new(first.index() | 1 << 31, first.generation());
        assert_eq!([first, next, free].map(|key| slab.find(key)), [None; 3]);
        assert_eq!(slab.insert(|_| 4).map(|it| it.key()), Some(next));
        assert_eq!([first, second, next].map(|key| slab.find(key)), [None, Some(&2), Some(&4)]);
    }

    #[test]
    fn an_entry_that_is_removed_for_good_retires_before_its_key_would_come_round() {
        let mut slab = Slab::<u8, Host>::growing(1);
        let mut entry = slab.insert(|_| 1).unwrap();
        // SAFETY: the header is borrowed with the slab.
        unsafe { entry.place.0.as_mut() }.key = EntryId::new(0, u32::MAX - 1);
        slab.remove_for_good(0);
        assert_eq!(slab.insert(|_| 2).map(|it| it.key()), Some(EntryId::new(0, u32::MAX)));
        slab.remove_for_good(0);
        assert!(!slab.has_room());
    }

    #[test]
    fn each_value_is_dropped_once() {
        let (value, mut slab) = (Rc::new(()), Slab::<_, Host>::growing(3));
        (0..3).for_each(|_| _ = slab.insert(|_| value.clone()));
        (0..2).for_each(|_| slab.remove(1));
        assert_eq!(Rc::strong_count(&value), 3);
        drop(slab);
        assert_eq!(Rc::strong_count(&value), 1);
    }

    #[test]
    fn it_grows_to_its_limit_and_shrinks_to_its_last_value_without_reviving_a_key() {
        const LIMIT: usize = 100_000;
        let (mut slab, mut list) = (Slab::<usize, Host>::growing(LIMIT), List::<0>::EMPTY);
        let mut keys: Vec<_> =
            (0..).map_while(|value| slab.insert(|_| value).map(|it| it.key())).collect();
        assert_eq!(keys.len(), LIMIT);
        let kept = [keys.remove(30_000), keys.remove(7)];
        kept.iter().for_each(|key| slab.push(&mut list, key.index()));
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        keys.iter().for_each(|key| slab.remove(key.index()));
        while slab.is_slack() {
            slab.trim(0);
        }
        assert_eq!((slab.indices().end, slab.entries.capacity), (30_001, 30_001));
        assert_eq!(slab.iter(list).map(|(_, &value)| value).collect::<Vec<_>>(), [30_000, 7]);
        assert_eq!((0..).map_while(|_| slab.insert(|_| 0).map(|it| it.key())).count(), LIMIT - 2);
        assert!(keys.iter().all(|&key| slab.find(key).is_none()));
    }
}
