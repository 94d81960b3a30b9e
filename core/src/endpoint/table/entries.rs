//! The part of a slab that does not depend on the type of its values.
//!
//! A host inlines it, with the size of an entry as a constant. Firmware has it once for all its tables.

#![allow(unsafe_code)]

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ptr::NonNull;

use super::heap;
use crate::endpoint::ids::EntryId;
use crate::link::Port;

pub const NIL: u32 = u32::MAX;
/// A bit that no entry's index has.
const FREE: u32 = 1 << 31;

/// The start of each entry.
#[repr(C)]
pub struct Header {
    /// That of its value, or of its last one with `FREE` in the index. It is always stored whole: a load
    /// of it would else wait for every earlier store, and one of those is to a slot that the peer polls.
    pub key: EntryId,
    /// An entry can be in two lists at once. A free one uses the first pair.
    links: [Links; 2],
}

impl Header {
    /// Sets `FREE`, or else clears it and carries into the generation.
    #[inline]
    fn toggle(&mut self) {
        self.key = EntryId::from_bits(self.key.to_bits().wrapping_add(FREE.into()));
    }
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

/// The two ends of a list. Without a head the tail means nothing, nor does the head's `previous`.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub head: u32,
    pub tail: u32,
}

/// The layout of an entry, for a compiler that inlines.
#[derive(Clone, Copy)]
pub struct Shape(Layout);

impl Shape {
    /// # Safety
    /// The result is passed only to [`Entries`] of this type.
    pub const unsafe fn of<E>() -> Self {
        Self(Layout::new::<E>())
    }
}

pub struct Entries<P> {
    first: NonNull<Header>,
    size: usize,
    /// How many entries at the start have a header, how many there is memory for, and the most.
    pub used: u32,
    pub capacity: u32,
    pub limit: u32,
    free: u32,
    /// The last generation of any entry that has been trimmed. A new one starts beyond it.
    trimmed: u32,
    port: PhantomData<fn() -> P>,
}

impl<P: Port> Entries<P> {
    /// # Safety
    /// An `E` starts with room for a header, and nothing else uses the storage while this lives.
    /// With a heap, the storage is empty.
    #[inline]
    pub unsafe fn new<E>(storage: &mut [E], limit: usize) -> Self {
        let count = |count: usize| count.min(FREE as usize - 1) as u32;
        let (capacity, first, size) =
            (count(storage.len()), NonNull::from(storage).cast(), size_of::<E>());
        Self {
            first,
            size,
            used: 0,
            capacity,
            limit: count(limit),
            free: NIL,
            trimmed: 0,
            port: PhantomData,
        }
    }

    /// # Safety
    /// `index` is below the capacity.
    #[inline]
    pub unsafe fn place(&self, Shape(layout): Shape, index: u32) -> NonNull<Header> {
        P::count_visit();
        let size = if P::PROFILE.compact { self.size } else { layout.size() };
        // SAFETY: the caller keeps within the storage.
        unsafe { self.first.byte_add(index as usize * size) }
    }

    #[inline]
    fn header(&self, shape: Shape, index: u32) -> Option<NonNull<Header>> {
        // SAFETY: the used entries are within the storage.
        (index < self.used).then(|| unsafe { self.place(shape, index) })
    }

    #[inline]
    fn links(&mut self, shape: Shape, lane: usize, index: u32) -> Option<&mut Links> {
        // SAFETY: it has a header, which is borrowed with `self`.
        unsafe { self.header(shape, index)?.as_mut() }.links.get_mut(lane)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn get(&self, shape: Shape, index: u32) -> Option<NonNull<Header>> {
        // SAFETY: as in `links`.
        self.header(shape, index).filter(|it| unsafe { it.as_ref() }.key.index() == index)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn find(&self, shape: Shape, key: EntryId) -> Option<NonNull<Header>> {
        // SAFETY: as in `links`.
        self.header(shape, key.index()).filter(|it| unsafe { it.as_ref() }.key == key)
    }

    /// The key of the value at `index`, or of the last one there.
    #[inline]
    pub fn key(&self, shape: Shape, index: u32) -> EntryId {
        // SAFETY: as in `links`.
        let generation = |it: NonNull<Header>| unsafe { it.as_ref() }.key.generation();
        EntryId::new(index, self.header(shape, index).map_or(0, generation))
    }

    /// Whether an entry is free, or can be made so.
    #[inline]
    pub fn has_room(&mut self, shape: Shape) -> bool {
        self.has_free() || {
            core::hint::cold_path();
            self.reserve(shape, self.used as usize + 1).is_some()
        }
    }

    /// Whether an entry that has had a value is free.
    #[inline]
    pub fn has_free(&self) -> bool {
        self.free < self.used
    }

    #[cold]
    fn extend(&mut self, shape: Shape) -> Option<()> {
        self.reserve(shape, self.used as usize + 1)?;
        let links = const { [Links { previous: NIL, next: NIL }; 2] };
        // SAFETY: it is below the capacity, and starts with room for a header.
        unsafe {
            self.place(shape, self.used)
                .write(Header { key: EntryId::new(self.used | FREE, self.trimmed), links })
        };
        (self.free, self.used) = (self.used, self.used + 1);
        Some(())
    }

    /// Gets memory for `count` entries in all.
    pub fn reserve(&mut self, shape: Shape, count: usize) -> Option<()> {
        if count <= self.capacity as usize {
            return Some(());
        }
        let ample = count.max(self.capacity as usize * 2).min(self.limit as usize);
        (P::PROFILE.scales() && count <= ample).then(|| self.resize(shape, ample))?
    }

    /// Moves the entries to a block for `count`, or for as many as are used.
    pub fn resize(&mut self, Shape(layout): Shape, count: usize) -> Option<()> {
        let counts @ [.., count] =
            [self.used as usize, self.capacity as usize, count.max(self.used as usize)];
        // SAFETY: with a heap, all of its memory has come from there.
        self.first = unsafe { heap::resize::<P>(self.first.cast(), layout, counts) }?.cast();
        self.capacity = count as u32;
        Some(())
    }

    /// Writes to these unused entries, so that their pages are there.
    pub fn touch(&mut self, shape: Shape, range: core::ops::Range<usize>) {
        for index in (range.start as u32).max(self.used)..(range.end as u32).min(self.capacity) {
            // SAFETY: it is below the capacity, and holds nothing.
            unsafe { self.place(shape, index).cast::<u8>().write_volatile(0) }
        }
    }

    /// Occupies a free entry, whose value the caller must then write.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn claim(&mut self, shape: Shape) -> Option<(NonNull<Header>, u32)> {
        if !self.has_free() {
            self.extend(shape)?;
        }
        let index = self.free;
        // SAFETY: the first free entry is a used one, and is borrowed with `self`.
        unsafe {
            let mut entry = self.place(shape, index);
            let header = entry.as_mut();
            header.toggle();
            self.free = header.links[0].next;
            Some((entry, index))
        }
    }

    /// Frees an entry, for reuse unless `for_good`. Its value is then the caller's.
    ///
    /// # Safety
    /// It is an occupied one of these, with this index.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub unsafe fn vacate(
        &mut self,
        shape: Shape,
        (mut entry, index): (NonNull<Header>, u32),
        for_good: bool,
    ) {
        // SAFETY: it is borrowed with `self`.
        let (header, next) = (unsafe { entry.as_mut() }, self.free);
        header.toggle();
        header.links[0].next = next;
        if !for_good {
            self.free = index;
            if P::PROFILE.scales()
                && let Some(links) = self.links(shape, 0, next)
            {
                links.previous = index;
            }
        }
    }

    /// Gives up the last entry, if it is free.
    pub fn trim_one(&mut self, shape: Shape) -> Option<()> {
        let index = self.used.checked_sub(1).filter(|&last| self.get(shape, last).is_none())?;
        let Links { previous, next } = *self.links(shape, 0, index)?;
        if index == self.free {
            self.free = next;
        } else {
            self.links(shape, 0, previous)?.next = next;
            self.links(shape, 0, next).into_iter().for_each(|links| links.previous = previous);
        }
        (self.trimmed, self.used) = (self.trimmed.max(self.key(shape, index).generation()), index);
        Some(())
    }

    /// # Safety
    /// As for [`vacate`](Self::vacate).
    #[inline(always)]
    pub unsafe fn push(
        &mut self,
        shape: Shape,
        list: &mut Ends,
        (mut entry, index): (NonNull<Header>, u32),
        lane: usize,
    ) {
        // SAFETY: it is borrowed with `self`.
        let Some(links) = unsafe { entry.as_mut() }.links.get_mut(lane) else { return };
        links.next = NIL;
        if list.head == NIL {
            list.head = index;
        } else {
            links.previous = list.tail;
            self.links(shape, lane, list.tail).into_iter().for_each(|tail| tail.next = index);
        }
        list.tail = index;
    }

    /// # Safety
    /// As for [`vacate`](Self::vacate).
    #[inline]
    pub unsafe fn unlink(
        &mut self,
        shape: Shape,
        list: &mut Ends,
        (entry, index): (NonNull<Header>, u32),
        lane: usize,
    ) {
        // SAFETY: it is borrowed with `self`.
        let Some(&Links { previous, next }) = unsafe { entry.as_ref() }.links.get(lane) else {
            return;
        };
        debug_assert!(list.head != NIL && (next == NIL) == (list.tail == index));
        if list.head == index {
            list.head = next;
            return;
        }
        self.links(shape, lane, previous).into_iter().for_each(|links| links.next = next);
        match self.links(shape, lane, next) {
            Some(links) => links.previous = previous,
            None => list.tail = previous,
        }
    }

    /// [`push`](Self::push), if the entry is occupied.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn push_index(&mut self, shape: Shape, list: &mut Ends, index: u32, lane: usize) {
        if let Some(header) = self.get(shape, index) {
            // SAFETY: it is an occupied entry of these.
            unsafe { self.push(shape, list, (header, index), lane) }
        }
    }

    /// [`unlink`](Self::unlink), if the entry is occupied.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn unlink_index(&mut self, shape: Shape, list: &mut Ends, index: u32, lane: usize) {
        if let Some(header) = self.get(shape, index) {
            // SAFETY: it is an occupied entry of these.
            unsafe { self.unlink(shape, list, (header, index), lane) }
        }
    }

    /// The entry after `index` in its list, or `NIL`.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn next(&self, shape: Shape, index: u32, lane: usize) -> u32 {
        // SAFETY: as in `links`.
        let links = self.header(shape, index).and_then(|it| unsafe { it.as_ref() }.links.get(lane));
        links.map_or(NIL, |links| links.next)
    }
}
