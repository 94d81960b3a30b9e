//! Tables that are cut from one block of the caller's memory.

use core::ptr::{null_mut, slice_from_raw_parts_mut};

const ALIGN: usize = 8;

/// Hands out places for tables, one after the other. None may be touched unless all have fitted.
pub struct Arena {
    start: *mut u8,
    /// The bytes up to the end of the last, or `usize::MAX` if that is too many to count.
    used: usize,
}

impl Arena {
    /// An arena in memory of any alignment.
    pub fn new(start: *mut u8) -> Self {
        Self { start, used: start.addr().wrapping_neg() % ALIGN }
    }

    /// Enough bytes for what `plan` takes, wherever they start.
    pub fn measure<T>(plan: impl FnOnce(&mut Self) -> T) -> usize {
        let mut arena = Self::new(null_mut());
        plan(&mut arena);
        arena.used.saturating_add(ALIGN - 1)
    }

    #[inline(always)]
    pub fn take<T>(&mut self, count: usize) -> *mut [T] {
        const { assert!(align_of::<T>() <= ALIGN) };
        slice_from_raw_parts_mut(self.take_bytes(count, size_of::<T>()).cast(), count)
    }

    #[inline(never)]
    fn take_bytes(&mut self, count: usize, size: usize) -> *mut u8 {
        let size = count.saturating_mul(size);
        let start = self.start.wrapping_add(self.used);
        self.used = self.used.saturating_add(size).saturating_add(size.wrapping_neg() % ALIGN);
        start
    }

    /// Whether all that has been taken lies within `size` bytes.
    pub fn fits(&self, size: usize) -> bool {
        self.used <= size.min(isize::MAX as usize)
    }
}

/// Gives each entry of a table its first value.
///
/// # Safety
/// The table is from an arena that fits memory which outlasts the result, and nothing else uses it.
#[inline(always)]
pub unsafe fn fill<T>(table: *mut [T], mut value: impl FnMut() -> T) -> &'static mut [T] {
    // SAFETY: the caller vouches for the table, which is set before it is borrowed.
    unsafe {
        (0..table.len()).for_each(|index| table.cast::<T>().add(index).write(value()));
        &mut *table
    }
}
