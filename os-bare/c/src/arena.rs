//! Tables that are cut from one block of the caller's memory.

use core::ptr::{null_mut, slice_from_raw_parts_mut};

const ALIGN: usize = 8;

/// Hands out places for tables, one after the other. None may be touched unless all have fitted.
pub struct Arena {
    start: *mut u8,
    /// The bytes before the first table, which align it.
    skipped: usize,
    /// The bytes from there to the end of the last, or `u64::MAX` if that is too many to count.
    used: u64,
}

impl Arena {
    /// An arena in memory of any alignment.
    pub fn new(start: *mut u8) -> Self {
        Self { start, skipped: start.addr().wrapping_neg() % ALIGN, used: 0 }
    }

    /// Enough bytes for what `plan` takes, wherever they start.
    pub fn measure<T>(plan: impl FnOnce(&mut Self) -> T) -> usize {
        let mut arena = Self::new(null_mut());
        plan(&mut arena);
        usize::try_from(arena.used).map_or(usize::MAX, |used| used.saturating_add(ALIGN - 1))
    }

    #[inline(always)]
    pub fn take<T>(&mut self, count: usize) -> *mut [T] {
        const { assert!(align_of::<T>() <= ALIGN) };
        let start = self.start.wrapping_add(self.skipped).wrapping_add(self.used as usize);
        let mut size = (count as u64).saturating_mul(size_of::<T>() as u64);
        if !size_of::<T>().is_multiple_of(ALIGN) {
            size = size.saturating_add(size.wrapping_neg() % ALIGN as u64);
        }
        self.used = self.used.saturating_add(size);
        slice_from_raw_parts_mut(start.cast(), count)
    }

    /// Whether all that has been taken lies within `size` bytes.
    pub fn fits(&self, size: usize) -> bool {
        self.used.saturating_add(self.skipped as u64) <= size.min(isize::MAX as usize) as u64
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
