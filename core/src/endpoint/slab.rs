//! A table on the caller's storage, with generations and linked lists of its entries.
//!
//! Entries are initialised on first use, so storage that is never needed is never touched.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::entries::{Ends, Entries, Header, NIL, Size};

/// One place in a table. Its contents are the endpoint's business.
#[repr(C)]
pub struct Entry<T> {
    header: Header,
    /// Initialised while the entry is occupied.
    value: MaybeUninit<T>,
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
pub struct List<const LANE: usize = 0>(Ends);

impl<const LANE: usize> List<LANE> {
    pub const EMPTY: Self = Self(Ends { head: NIL, tail: NIL });

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.head == NIL
    }

    #[inline(always)]
    pub fn first(&self) -> Option<u32> {
        (self.0.head != NIL).then_some(self.0.head)
    }

    #[inline]
    pub fn last(&self) -> Option<u32> {
        (self.0.tail != NIL).then_some(self.0.tail)
    }

    /// Its entry, if it has just one.
    #[inline(always)]
    pub fn only(&self) -> Option<u32> {
        self.first().filter(|&first| self.last() == Some(first))
    }
}

pub struct Slab<'s, T> {
    entries: Entries,
    storage: PhantomData<&'s mut [MaybeUninit<Entry<T>>]>,
}

// SAFETY: `entries` stands for the exclusive borrow of the storage.
unsafe impl<T: Send> Send for Slab<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slab<'_, T> {}

impl<'s, T> Slab<'s, T> {
    // SAFETY: it goes only to `self.entries`.
    const SIZE: Size = unsafe { Size::of::<Entry<T>>() };

    #[inline(always)]
    pub fn new(storage: &'s mut [MaybeUninit<Entry<T>>]) -> Self {
        // SAFETY: an entry starts with its header, and the storage stays borrowed.
        Self { entries: unsafe { Entries::new(storage) }, storage: PhantomData }
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity
    }

    /// Every index that has ever held a value.
    pub fn indices(&self) -> core::ops::Range<u32> {
        0..self.entries.used
    }

    pub fn len(&self) -> usize {
        self.indices().filter(|&index| self.get(index).is_some()).count()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.free == NIL && self.entries.used as usize == self.capacity()
    }

    #[inline(always)]
    fn value(entry: NonNull<Header>) -> NonNull<T> {
        // SAFETY: each header is the start of an entry.
        unsafe { entry.byte_add(core::mem::offset_of!(Entry<T>, value)).cast() }
    }

    /// The key of the next value to be added, if that goes in an entry which has been used before.
    #[inline(always)]
    pub fn next_key(&self) -> Option<Key> {
        (self.entries.free != NIL).then(|| self.key(self.entries.free))
    }

    /// Adds the value that `make` gives for its key, unless the table is full.
    #[inline(always)]
    pub fn insert(&mut self, make: impl FnOnce(Key) -> T) -> Option<Key> {
        let index = self.entries.next_index();
        let mut entry = self.entries.claim(Self::SIZE)?;
        // SAFETY: the entry has a header and no value, and is borrowed with `self`.
        unsafe {
            let key = Key { index, generation: entry.as_ref().generation };
            Self::value(entry).write(make(key));
            entry.as_mut().occupied = true;
            Some(key)
        }
    }

    /// Removes a value, and returns it. It must not be in any list.
    #[inline(always)]
    pub fn take(&mut self, index: u32) -> Option<T> {
        // SAFETY: the entry was occupied, and no longer is.
        Some(unsafe { Self::value(self.entries.vacate(Self::SIZE, index)?).read() })
    }

    /// Drops a value. It must not be in any list.
    #[inline(always)]
    pub fn remove(&mut self, index: u32) {
        if let Some(entry) = self.entries.vacate(Self::SIZE, index) {
            // SAFETY: as in `take`.
            unsafe { Self::value(entry).drop_in_place() }
        }
    }

    /// The same, and it never gives the key out again, even when generations come round.
    pub fn remove_for_good(&mut self, index: u32) {
        let (free, last) = (self.entries.free, self.key(index).generation == u32::MAX);
        self.remove(index);
        if last {
            self.entries.free = free;
        }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        // SAFETY: the entry is occupied, and its value is borrowed with `self`.
        Some(unsafe { Self::value(self.entries.get(Self::SIZE, index)?).as_ref() })
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.get(Self::SIZE, index)?).as_mut() })
    }

    #[inline(always)]
    pub fn find(&self, Key { index, generation }: Key) -> Option<&T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.find(Self::SIZE, index, generation)?).as_ref() })
    }

    #[inline(always)]
    pub fn find_mut(&mut self, Key { index, generation }: Key) -> Option<&mut T> {
        // SAFETY: as in `get`.
        Some(unsafe { Self::value(self.entries.find(Self::SIZE, index, generation)?).as_mut() })
    }

    /// Hints that all of an entry will soon be used.
    #[inline(always)]
    pub fn prefetch(&self, index: u32) {
        self.entries.prefetch(Self::SIZE, index);
    }

    #[inline(always)]
    pub fn key(&self, index: u32) -> Key {
        Key { index, generation: self.entries.generation(Self::SIZE, index) }
    }

    #[inline(always)]
    pub fn push<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.entries.push(Self::SIZE, &mut list.0, index, LANE);
    }

    pub fn push_front<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.push(list, index);
        self.rotate(list, index);
    }

    /// Takes an entry out of the list that holds it.
    #[inline(always)]
    pub fn unlink<const LANE: usize>(&mut self, list: &mut List<LANE>, index: u32) {
        self.entries.unlink(Self::SIZE, &mut list.0, index, LANE);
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
        Some(self.entries.next(Self::SIZE, index, LANE)).filter(|&next| next != NIL)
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
