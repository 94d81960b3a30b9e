//! The part of a [`Slab`](super::slab::Slab) that does not depend on the type of its values.
//!
//! A host inlines all of it, with the size of an entry as a constant. Firmware has it once for all
//! its tables.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use crate::memory::prefetch;

pub const NIL: u32 = u32::MAX;
/// The size up to which a table is taken to be in the cache.
const CACHED: usize = 256 << 10;

/// The start of each entry.
pub struct Header {
    pub generation: u32,
    pub occupied: bool,
    /// An entry can be in two lists at once. A free one uses the first pair.
    links: [Links; 2],
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

/// The two ends of a list.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub head: u32,
    pub tail: u32,
}

/// The size of an entry, for a compiler that inlines.
#[derive(Clone, Copy)]
pub struct Size(usize);

impl Size {
    /// # Safety
    /// The result is passed only to [`Entries`] of this type.
    pub const unsafe fn of<E>() -> Self {
        Self(size_of::<E>())
    }
}

pub struct Entries {
    first: NonNull<Header>,
    size: usize,
    pub capacity: usize,
    /// How many entries at the start have a header.
    pub used: u32,
    pub free: u32,
}

impl Entries {
    /// # Safety
    /// An `E` starts with room for a header, and nothing else uses the storage while this lives.
    #[inline(always)]
    pub unsafe fn new<E>(storage: &mut [E]) -> Self {
        let (capacity, first) = (storage.len(), NonNull::from(storage).cast());
        Self { first, size: size_of::<E>(), capacity, used: 0, free: NIL }
    }

    /// # Safety
    /// `index` is below the capacity.
    #[inline(always)]
    unsafe fn place(&self, Size(size): Size, index: u32) -> NonNull<Header> {
        let size = if cfg!(target_os = "none") { self.size } else { size };
        // SAFETY: the caller keeps within the storage.
        unsafe { self.first.byte_add(index as usize * size) }
    }

    /// An entry that has a header, if that is as `wanted`.
    #[inline(always)]
    fn entry(
        &self,
        size: Size,
        index: u32,
        wanted: impl FnOnce(&Header) -> bool,
    ) -> Option<NonNull<Header>> {
        if index >= self.used {
            return None;
        }
        // SAFETY: entries below `used` are within the storage, and have a header.
        unsafe {
            let entry = self.place(size, index);
            if wanted(entry.as_ref()) { Some(entry) } else { None }
        }
    }

    #[inline(always)]
    fn header(&self, size: Size, index: u32) -> Option<&Header> {
        // SAFETY: it has a header, which is borrowed with `self`.
        Some(unsafe { self.entry(size, index, |_| true)?.as_ref() })
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn links(&mut self, size: Size, lane: usize, index: u32) -> Option<&mut Links> {
        // SAFETY: as in `header`.
        unsafe { self.entry(size, index, |_| true)?.as_mut() }.links.get_mut(lane)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn get(&self, size: Size, index: u32) -> Option<NonNull<Header>> {
        self.entry(size, index, |header| header.occupied)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn find(&self, size: Size, index: u32, generation: u32) -> Option<NonNull<Header>> {
        self.entry(size, index, |header| header.generation == generation && header.occupied)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn generation(&self, size: Size, index: u32) -> u32 {
        self.header(size, index).map_or(0, |header| header.generation)
    }

    /// Fetches all lines of an entry at once, if the table has outgrown the nearer caches. Its fields
    /// would otherwise miss one after another.
    #[inline(always)]
    pub fn prefetch(&self, Size(size): Size, index: u32) {
        if cfg!(not(target_os = "none")) && self.used as usize > CACHED / size {
            let start = self.first.addr().get().wrapping_add((index as usize).wrapping_mul(size));
            (0..size)
                .step_by(64)
                .chain([size - 1])
                .for_each(|at| prefetch(start.wrapping_add(at), true));
        }
    }

    /// Takes the entry at [`next_index`](Self::next_index), which is not occupied yet.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn claim(&mut self, size: Size) -> Option<NonNull<Header>> {
        let Some(entry) = self.entry(size, self.free, |_| true) else { return self.extend(size) };
        // SAFETY: it has a header.
        self.free = unsafe { entry.as_ref() }.links[0].next;
        Some(entry)
    }

    #[inline(always)]
    pub fn next_index(&self) -> u32 {
        if self.free == NIL { self.used } else { self.free }
    }

    fn extend(&mut self, size: Size) -> Option<NonNull<Header>> {
        if self.used as usize == self.capacity || self.used == NIL {
            return None;
        }
        let none = Links { previous: NIL, next: NIL };
        // SAFETY: it is below the capacity, and starts with room for a header.
        unsafe {
            let entry = self.place(size, self.used);
            entry.write(Header { generation: 1, occupied: false, links: [none, none] });
            self.used += 1;
            Some(entry)
        }
    }

    /// Frees an entry that is occupied. Its value is then the caller's.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn vacate(&mut self, size: Size, index: u32) -> Option<NonNull<Header>> {
        let mut entry = self.get(size, index)?;
        // SAFETY: it has a header, which is borrowed with `self`.
        let header = unsafe { entry.as_mut() };
        (header.generation, header.occupied) = (header.generation.wrapping_add(1), false);
        header.links[0].next = core::mem::replace(&mut self.free, index);
        Some(entry)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn push(&mut self, size: Size, list: &mut Ends, index: u32, lane: usize) {
        let Some(links) = self.links(size, lane, index) else { return };
        *links = Links { previous: list.tail, next: NIL };
        match self.links(size, lane, list.tail) {
            Some(tail) => tail.next = index,
            None => list.head = index,
        }
        list.tail = index;
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn unlink(&mut self, size: Size, list: &mut Ends, index: u32, lane: usize) {
        let Some(&mut Links { previous, next }) = self.links(size, lane, index) else { return };
        debug_assert!((previous == NIL) == (list.head == index));
        debug_assert!((next == NIL) == (list.tail == index));
        match self.links(size, lane, previous) {
            Some(links) => links.next = next,
            None => list.head = next,
        }
        match self.links(size, lane, next) {
            Some(links) => links.previous = previous,
            None => list.tail = previous,
        }
    }

    /// The entry after `index` in its list, or `NIL`.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn next(&self, size: Size, index: u32, lane: usize) -> u32 {
        self.header(size, index).and_then(|it| it.links.get(lane)).map_or(NIL, |links| links.next)
    }
}
