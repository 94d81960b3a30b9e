//! Memory from the heap in a port's profile. Running out of it is an answer, and never a panic.

#![allow(unsafe_code)]

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use crate::link::Port;
use crate::profile::ON_HOST;

fn array(item: Layout, count: usize) -> Option<Layout> {
    Layout::from_size_align(item.size().checked_mul(count)?, item.align()).ok()
}

/// Moves the first `used` of `old` items to a block for `new`, or leaves them if there is none.
///
/// # Safety
/// Unless `old` is 0, `start` came from this function for so many such items, which have a size.
/// `used` is at most `old` and `new`.
pub unsafe fn resize<P: Port>(
    start: NonNull<u8>,
    item: Layout,
    [used, old, new]: [usize; 3],
) -> Option<NonNull<u8>> {
    let (heap, before, after) = (P::PROFILE.heap?, array(item, old)?, array(item, new)?);
    // SAFETY: no size that the heap sees is 0, and the caller vouches for the block.
    unsafe {
        if used > old / 2 {
            return NonNull::new(heap.realloc(start.as_ptr(), before, after.size()));
        }
        // A new block, whose pages cost nothing until they are used.
        let moved = if new == 0 { start } else { NonNull::new(heap.alloc(after))? };
        if old != 0 {
            moved.copy_from_nonoverlapping(start, used * item.size());
            heap.dealloc(start.as_ptr(), before);
        }
        Some(moved)
    }
}

/// State that only an endpoint with a heap has. It costs firmware no RAM and no code.
#[derive(Debug)]
pub struct Scaled<T>([T; ON_HOST]);

impl<T> Scaled<T> {
    #[inline]
    pub fn new(make: impl Fn() -> T) -> Self {
        Self(core::array::from_fn(|_| make()))
    }

    #[inline]
    #[allow(unused_variables)]
    pub fn holding(value: T) -> Self {
        Self([
            #[cfg(not(target_os = "none"))]
            value,
        ])
    }

    #[inline]
    pub fn of<P: Port>(&self) -> Option<&T> {
        self.0.first().filter(|_| P::PROFILE.scales())
    }

    #[inline]
    pub fn of_mut<P: Port>(&mut self) -> Option<&mut T> {
        self.0.first_mut().filter(|_| P::PROFILE.scales())
    }
}

/// An array that grows. Without a heap it stays empty.
pub struct Vector<T: Copy, P: Port>([Block<T>; ON_HOST], PhantomData<fn() -> P>);

struct Block<T> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its items.
unsafe impl<T: Copy + Send, P: Port> Send for Vector<T, P> {}
// SAFETY: as above.
unsafe impl<T: Copy + Sync, P: Port> Sync for Vector<T, P> {}

impl<T: Copy, P: Port> Vector<T, P> {
    pub const fn new() -> Self {
        Self([const { Block { start: NonNull::dangling(), len: 0, capacity: 0 } }; _], PhantomData)
    }

    fn set_capacity(&mut self, capacity: usize) -> Option<()> {
        let block = self.0.first_mut()?;
        let counts = [block.len, block.capacity, capacity];
        // SAFETY: the block is its own, and no caller asks for less than its length.
        block.start =
            unsafe { resize::<P>(block.start.cast(), Layout::new::<T>(), counts) }?.cast();
        block.capacity = capacity;
        Some(())
    }

    /// Makes room for `count` items in all.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        let capacity = self.0.first()?.capacity;
        if count <= capacity { Some(()) } else { self.set_capacity(count.max(capacity * 2)) }
    }

    pub fn push(&mut self, item: T) -> Option<()> {
        self.reserve(self.len() + 1)?;
        let block = self.0.first_mut()?;
        // SAFETY: there is room for it.
        unsafe { block.start.add(block.len).write(item) };
        block.len += 1;
        Some(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.iter_mut().for_each(|block| block.len = block.len.min(len));
    }

    pub fn shrink_to_fit(&mut self) {
        if self.0.iter().any(|block| block.len != block.capacity) {
            self.set_capacity(self.len());
        }
    }

    #[inline]
    fn items(&self) -> NonNull<[T]> {
        let (start, len) = self.0.first().map_or((NonNull::dangling(), 0), |it| (it.start, it.len));
        NonNull::slice_from_raw_parts(start, len)
    }
}

impl<T: Copy, P: Port> Deref for Vector<T, P> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: so many items have been written.
        unsafe { self.items().as_ref() }
    }
}

impl<T: Copy, P: Port> DerefMut for Vector<T, P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.items().as_mut() }
    }
}

impl<T: Copy, P: Port> Drop for Vector<T, P> {
    fn drop(&mut self) {
        self.truncate(0);
        self.shrink_to_fit();
    }
}
