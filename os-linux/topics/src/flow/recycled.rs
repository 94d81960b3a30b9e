//! Boxes that each thread reuses.
//!
//! A guard that held a short sample's bytes itself would be copied at each return, by loads that are
//! wider than the stores before them. Those stalls took as long as all else in a receive.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// How many of each type a thread keeps.
const KEPT: usize = 256;

pub(crate) type Spares<T> = RefCell<Vec<Box<T>>>;

pub(crate) trait Recycle: Sized + 'static {
    fn spares() -> &'static LocalKey<Spares<Self>>;

    fn new() -> Self;

    /// Lets go of all that the next user must not get.
    fn clear(&mut self);
}

pub(crate) struct Recycled<T: Recycle>(ManuallyDrop<Box<T>>);

impl<T: Recycle> Recycled<T> {
    #[inline(always)]
    pub fn new() -> Self {
        let spare = T::spares().try_with(|spares| spares.borrow_mut().pop());
        Self(ManuallyDrop::new(spare.ok().flatten().unwrap_or_else(|| Box::new(T::new()))))
    }
}

impl<T: Recycle> Drop for Recycled<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the last use of the field.
        let mut value = unsafe { ManuallyDrop::take(&mut self.0) };
        value.clear();
        let _ = T::spares().try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < KEPT {
                spares.push(value);
            }
        });
    }
}

impl<T: Recycle> Deref for Recycled<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Recycle> DerefMut for Recycled<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
