//! Boxes that each thread reuses.
//!
//! A guard that held a short sample's bytes itself would be copied at each return, by loads that are
//! wider than the stores before them. Those stalls took as long as all else in a receive.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// How many of each type a thread keeps.
const KEPT: usize = 256;

/// A thread's stack of them.
pub(crate) type Spares<T> = Cell<Option<Box<Node<T>>>>;

pub(crate) struct Node<T> {
    value: T,
    /// While it is a spare: the next, and how many there are from here down.
    below: Option<Box<Self>>,
    height: usize,
}

impl<T> Node<T> {
    #[inline(always)]
    fn on(mut self: Box<Self>, below: Option<Box<Self>>) -> Box<Self> {
        mem::forget(mem::replace(&mut self.below, below));
        self
    }
}

pub(crate) trait Recycle: Sized + 'static {
    fn spares() -> &'static LocalKey<Spares<Self>>;

    fn new() -> Self;

    /// Lets go of all that the next user must not get.
    fn clear(&mut self);
}

pub(crate) struct Recycled<T: Recycle>(ManuallyDrop<Box<Node<T>>>);

impl<T: Recycle> Recycled<T> {
    #[inline(always)]
    pub fn new() -> Self {
        let spare = T::spares().try_with(|spares| {
            let mut top = spares.take()?;
            spares.set(top.below.take());
            Some(top)
        });
        Self(ManuallyDrop::new(spare.ok().flatten().unwrap_or_else(Self::allocate)))
    }

    #[cold]
    fn allocate() -> Box<Node<T>> {
        Box::new(Node { value: T::new(), below: None, height: 0 })
    }
}

impl<T: Recycle> Drop for Recycled<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the last use of the field.
        let mut node = unsafe { ManuallyDrop::take(&mut self.0) };
        node.value.clear();
        let _ = T::spares().try_with(|spares| {
            let below = spares.take();
            node.height = below.as_ref().map_or(1, |below| below.height + 1);
            let top = if node.height > KEPT { below } else { Some(node.on(below)) };
            // This and `on` replace `None`, which the compiler would make a call to drop.
            mem::forget(spares.replace(top));
        });
    }
}

impl<T: Recycle> Deref for Recycled<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Recycle> DerefMut for Recycled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}
