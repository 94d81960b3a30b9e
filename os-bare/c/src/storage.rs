//! `transom_config`, and the tables that it cuts from the caller's memory.

use core::mem::MaybeUninit;
use core::ptr::{null_mut, slice_from_raw_parts_mut};

use transom_bare::services::{Active, Handler, KeyEntry, Loan, TargetEntry};
use transom_c_core::table::Entry;
use transom_core::endpoint::{OpEntry, PeerEntry, StoreEntry};

use crate::call::{Port, Shared};

#[repr(C)]
pub struct Config {
    pub flags: u32,
    pub operations: u32,
    share: u32,
    eager_limit: u32,
    handlers: u32,
    active_limit: u32,
    keys: u32,
    loans: u32,
    pub heartbeat: u64,
    pub patience: u64,
    pub linger: u64,
}

impl Config {
    pub fn engine(&self) -> transom_bare::Config {
        transom_bare::Config::new().eager_limit(self.eager_limit as usize).share(self.share)
    }

    /// The core wants buffers even if there is no handler.
    pub fn active_limit(&self) -> usize {
        (self.active_limit as usize).max(8)
    }
}

/// Room for the closure that calls a C handler.
pub struct Closure(MaybeUninit<[usize; 3]>);

impl Closure {
    /// # Safety
    /// The handler that was kept here before is no longer used, and the place outlasts this one.
    pub unsafe fn keep<F: FnMut(&mut Active) + Send + 'static>(
        place: *mut Self,
        closure: F,
    ) -> Handler<'static> {
        const { assert!(size_of::<F>() <= size_of::<Self>() && align_of::<F>() <= align_of::<Self>()) };
        // SAFETY: it fits, and the caller vouches for the place.
        unsafe {
            let place = (&raw mut (*place).0).cast::<F>();
            place.write(closure);
            &mut *place
        }
    }
}

/// Where each table lies. None has been set yet.
pub struct Plan {
    pub shared: *mut Shared,
    pub peers: *mut [PeerEntry<Port>],
    pub ops: *mut [OpEntry],
    pub store: *mut [StoreEntry],
    pub handlers: *mut [Option<Handler<'static>>],
    pub closures: *mut [Closure],
    pub buffers: *mut [u8],
    pub keys: *mut [KeyEntry],
    pub targets: *mut [TargetEntry],
    pub loans: *mut [Entry<Loan>],
    /// The bytes up to the end of the last, or `usize::MAX` if that is too many to count.
    size: usize,
}

const ALIGN: usize = 8;

struct Cursor {
    start: *mut u8,
    used: usize,
}

impl Cursor {
    fn take<T>(&mut self, count: usize) -> *mut [T] {
        const { assert!(align_of::<T>() <= ALIGN) };
        slice_from_raw_parts_mut(self.take_bytes(count, size_of::<T>()).cast(), count)
    }

    #[inline(never)]
    fn take_bytes(&mut self, count: usize, size: usize) -> *mut u8 {
        let size = count.saturating_mul(size).checked_next_multiple_of(ALIGN);
        let start = self.start.wrapping_add(self.used);
        self.used = self.used.saturating_add(size.unwrap_or(usize::MAX));
        start
    }
}

impl Plan {
    fn new(start: *mut u8, config: &Config) -> Self {
        let mut cursor = Cursor { start, used: 0 };
        Self {
            shared: cursor.take::<Shared>(1).cast(),
            peers: cursor.take(1),
            ops: cursor.take(config.operations as usize),
            store: cursor.take(config.engine().store_entries(1, 0)),
            handlers: cursor.take(config.handlers as usize),
            closures: cursor.take(config.handlers as usize),
            buffers: cursor.take(config.active_limit().saturating_mul(2)),
            keys: cursor.take(config.keys as usize),
            targets: cursor.take(1),
            loans: cursor.take(config.loans as usize),
            size: cursor.used,
        }
    }

    /// The tables in `size` bytes from `start`, if they fit.
    pub fn within(start: *mut u8, size: usize, config: &Config) -> Option<Self> {
        let padding = start.addr().wrapping_neg() % ALIGN;
        let plan = Self::new(start.wrapping_add(padding), config);
        (plan.size <= size.min(isize::MAX as usize).checked_sub(padding)?).then_some(plan)
    }

    /// Enough bytes, wherever they start.
    pub fn size(config: &Config) -> usize {
        Self::new(null_mut(), config).size.saturating_add(ALIGN - 1)
    }
}

/// Gives each entry of a table its first value.
///
/// # Safety
/// The table is part of a plan for memory that outlasts the result, and nothing else uses it.
pub unsafe fn fill<T>(table: *mut [T], value: impl Fn() -> T) -> &'static mut [T] {
    // SAFETY: the caller vouches for the table, which is set before it is borrowed.
    unsafe {
        (0..table.len()).for_each(|index| table.cast::<T>().add(index).write(value()));
        &mut *table
    }
}

/// What the header's macros allow for each part, in words.
const _: () = {
    const fn fits<T>(words: usize) -> bool {
        size_of::<T>() <= words * size_of::<usize>()
    }
    // The base also has a store entry that `share` only begins, two small buffers, and padding.
    assert!(fits::<(Shared, PeerEntry<Port>, TargetEntry, StoreEntry, [u8; 128])>(896));
    assert!(fits::<OpEntry>(112));
    assert!(size_of::<StoreEntry>() <= 128 / 2 * 3);
    assert!(fits::<(Option<Handler>, Closure)>(6));
    assert!(fits::<KeyEntry>(24) && fits::<Entry<Loan>>(10));
};
