//! An index-linked stack of free entries.
//!
//! It holds no pointer, so it may lie in any memory and be moved. A link keeps its own in private
//! memory, where the peer cannot corrupt it. Last in, first out keeps the working set small.
//!
//! ```
//! use transom_core::freestack::{Entry, FreeStack};
//!
//! let mut raw = [0xDEAD_BEEF_u32; 6];
//! // SAFETY: an entry is `repr(C)`, here two words that may hold anything.
//! let entries = unsafe { core::slice::from_raw_parts_mut(raw.as_mut_ptr().cast::<Entry<u32>>(), 3) };
//! let mut stack = FreeStack::full(entries);
//!
//! assert_eq!([stack.pop(), stack.pop(), stack.pop()], [Some(0), Some(1), Some(2)]);
//! assert_eq!(stack.pop(), None);
//! *stack.value(1).unwrap() = 7;
//! assert!(stack.push(1));
//! assert!(!stack.push(1), "it is free already");
//! assert_eq!(stack.pop(), Some(1));
//! ```

use core::marker::PhantomData;

const END: u32 = u32::MAX;
const TAKEN: u32 = u32::MAX - 1;

/// One place in a [`FreeStack`]: a 32-bit link, then a value for its user.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry<T> {
    next: u32,
    value: T,
}

impl<T> Entry<T> {
    /// An entry for a stack to take over.
    pub const fn new(value: T) -> Self {
        Self { next: TAKEN, value }
    }

    /// As `new` for a stack that is cleared before use. Zeros take no flash.
    pub(crate) const fn uncleared(value: T) -> Self {
        Self { next: 0, value }
    }
}

/// A stack of the free indices of `S`, which is an array or a slice of [`Entry`].
#[repr(C)]
pub struct FreeStack<T, S> {
    top: u32,
    entries: S,
    value: PhantomData<T>,
}

impl<T, S: AsMut<[Entry<T>]>> FreeStack<T, S> {
    /// A stack on which every entry is taken.
    pub fn empty(entries: S) -> Self {
        let mut stack = Self::uncleared(entries);
        stack.clear();
        stack
    }

    /// An empty stack that refuses pushes or not, as its entries happen to say, until it is cleared.
    #[inline(always)]
    pub(crate) const fn uncleared(entries: S) -> Self {
        Self { top: END, entries, value: PhantomData }
    }

    /// A stack on which every entry is free, with index 0 on top.
    pub fn full(entries: S) -> Self {
        let mut stack = Self::empty(entries);
        for index in (0..stack.capacity()).rev() {
            stack.push(index);
        }
        stack
    }

    /// Marks every entry as taken.
    pub fn clear(&mut self) {
        self.reset(0);
    }

    /// Frees the first `count` entries, with the lowest on top, and takes the others.
    pub(crate) fn reset(&mut self, count: u32) {
        self.top = END;
        for (index, entry) in self.entries.as_mut().iter_mut().enumerate().rev() {
            let free = index < count as usize;
            entry.next = if free { core::mem::replace(&mut self.top, index as u32) } else { TAKEN };
        }
    }

    /// The number of entries, free or taken.
    pub fn capacity(&mut self) -> u32 {
        self.entries.as_mut().len().min(TAKEN as usize) as u32
    }

    /// Whether every entry is taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.top == END
    }

    /// The entry that was freed last.
    #[inline]
    pub fn top(&self) -> Option<u32> {
        (!self.is_empty()).then_some(self.top)
    }

    /// Takes the entry that was freed last.
    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        let index = self.top;
        let entry = self.entries.as_mut().get_mut(index as usize)?;
        self.top = core::mem::replace(&mut entry.next, TAKEN);
        Some(index)
    }

    /// Frees an entry. Returns `false`, and does nothing, unless `index` is a taken one.
    #[inline]
    pub fn push(&mut self, index: u32) -> bool {
        match self.entries.as_mut().get_mut(index as usize) {
            Some(entry) if entry.next == TAKEN => {
                entry.next = core::mem::replace(&mut self.top, index);
                true
            }
            _ => false,
        }
    }

    /// The user's value in an entry.
    #[inline]
    pub fn value(&mut self, index: u32) -> Option<&mut T> {
        self.entries.as_mut().get_mut(index as usize).map(|entry| &mut entry.value)
    }
}
