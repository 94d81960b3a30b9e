//! A table on the caller's storage, with generations and linked lists of its entries.
//!
//! Entries are initialised on first use, so storage that is never needed is never touched.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;

const NIL: u32 = u32::MAX;

/// One place in a table. Its contents are the endpoint's business.
pub struct Entry<T> {
    generation: u32,
    /// An entry can be in two lists at once. A free one uses the first pair.
    links: [Links; 2],
    value: Option<T>,
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

/// Names an entry until it is removed, and never its successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Key {
    pub index: u32,
    pub generation: u32,
}

impl Key {
    pub fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }
}

/// A list through each entry's pair of links number `LANE`.
#[derive(Clone, Copy, Debug)]
pub struct List<const LANE: usize = 0> {
    head: u32,
    tail: u32,
}

impl<const LANE: usize> List<LANE> {
    pub const EMPTY: Self = Self { head: NIL, tail: NIL };

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head == NIL
    }

    #[inline(always)]
    pub fn first(&self) -> Option<u32> {
        (self.head != NIL).then_some(self.head)
    }

    #[inline]
    pub fn last(&self) -> Option<u32> {
        (self.tail != NIL).then_some(self.tail)
    }
}

pub struct Slab<'s, T> {
    storage: &'s mut [MaybeUninit<Entry<T>>],
    /// How many entries at the start of `storage` are initialised.
    used: u32,
    free: u32,
}

impl<'s, T> Slab<'s, T> {
    pub fn new(storage: &'s mut [MaybeUninit<Entry<T>>]) -> Self {
        Self { storage, used: 0, free: NIL }
    }

    pub fn capacity(&self) -> usize {
        self.storage.len()
    }

    /// Every index that has ever held a value.
    pub fn indices(&self) -> core::ops::Range<u32> {
        0..self.used
    }

    pub fn len(&self) -> usize {
        self.indices().filter(|&index| self.get(index).is_some()).count()
    }

    pub fn is_full(&self) -> bool {
        self.free == NIL && self.used as usize == self.storage.len()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn entry(&self, index: u32) -> Option<&Entry<T>> {
        // SAFETY: entries below `used` are within the storage, and initialised.
        (index < self.used)
            .then(|| unsafe { self.storage.get_unchecked(index as usize).assume_init_ref() })
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn entry_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        // SAFETY: as in `entry`.
        (index < self.used)
            .then(|| unsafe { self.storage.get_unchecked_mut(index as usize).assume_init_mut() })
    }

    /// Adds the value that `make` gives for its key, unless the table is full.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn insert(&mut self, make: impl FnOnce(Key) -> T) -> Option<Key> {
        if self.free == NIL {
            self.extend()?;
        }
        let index = self.free;
        let entry = self.entry_mut(index)?;
        let (key, [links, _]) = (Key { index, generation: entry.generation }, entry.links);
        entry.value = Some(make(key));
        self.free = links.next;
        Some(key)
    }

    fn extend(&mut self) -> Option<()> {
        let links = [Links { previous: NIL, next: NIL }; 2];
        let place = self.storage.get_mut(self.used as usize).filter(|_| self.used != NIL)?;
        place.write(Entry { generation: 1, links, value: None });
        self.free = self.used;
        self.used += 1;
        Some(())
    }

    /// Drops a value. It must not be in any list.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn remove(&mut self, index: u32) {
        let free = self.free;
        if let Some(entry) = self.entry_mut(index).filter(|entry| entry.value.is_some()) {
            entry.value = None;
            entry.generation = entry.generation.wrapping_add(1);
            entry.links[0].next = free;
            self.free = index;
        }
    }

    /// The same, and it never gives the key out again, even when generations come round.
    pub fn remove_for_good(&mut self, index: u32) {
        let (free, last) = (self.free, self.key(index).generation == u32::MAX);
        self.remove(index);
        if last {
            self.free = free;
        }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.entry(index)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.entry_mut(index)?.value.as_mut()
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<&T> {
        self.entry(key.index).filter(|entry| entry.generation == key.generation)?.value.as_ref()
    }

    #[inline(always)]
    pub fn find_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entry_mut(key.index).filter(|entry| entry.generation == key.generation)?.value.as_mut()
    }

    #[inline(always)]
    pub fn key(&self, index: u32) -> Key {
        Key { index, generation: self.entry(index).map_or(0, |entry| entry.generation) }
    }

    #[inline(always)]
    fn links<const LANE: usize>(&mut self, index: u32) -> Option<&mut Links> {
        self.entry_mut(index)?.links.get_mut(LANE)
    }

    #[inline]
    pub fn push<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        let Some(links) = self.links::<LANE>(index) else { return };
        *links = Links { previous: list.tail, next: NIL };
        match self.links::<LANE>(list.tail) {
            Some(tail) => tail.next = index,
            None => list.head = index,
        }
        list.tail = index;
    }

    pub fn push_front<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.push(list, index);
        self.rotate(list, index);
    }

    /// Takes an entry out of the list that holds it.
    #[inline]
    pub fn unlink<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        let Some(&mut Links { previous, next }) = self.links::<LANE>(index) else { return };
        debug_assert!((previous == NIL) == (list.head == index));
        debug_assert!((next == NIL) == (list.tail == index));
        match self.links::<LANE>(previous) {
            Some(links) => links.next = next,
            None => list.head = next,
        }
        match self.links::<LANE>(next) {
            Some(links) => links.previous = previous,
            None => list.tail = previous,
        }
    }

    /// Moves the entries before `index` to the end of their list.
    pub fn rotate<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        while let Some(first) = list.first().filter(|&first| first != index) {
            self.unlink(list, first);
            self.push(list, first);
        }
    }

    /// The entry after `index` in the list that holds it.
    #[inline(always)]
    pub fn next<const LANE: usize>(&self, _: &List<LANE>, index: u32) -> Option<u32> {
        Some(self.entry(index)?.links.get(LANE)?.next).filter(|&next| next != NIL)
    }

    #[inline]
    pub fn iter<const LANE: usize>(&self, list: List<LANE>) -> impl Iterator<Item = (u32, &T)> {
        core::iter::successors(list.first(), move |&index| self.next(&list, index))
            .map_while(|index| Some((index, self.get(index)?)))
    }
}

impl<T> Drop for Slab<'_, T> {
    fn drop(&mut self) {
        for index in self.indices() {
            self.remove(index);
        }
    }
}
