//! The heap of the simulated hosts. It shows what they leak, and can run out.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

pub(super) struct Heap;

thread_local! {
    /// The bytes that this thread's endpoints have, and the most that they get.
    pub(super) static HELD: Cell<usize> = const { Cell::new(0) };
    pub(super) static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
}

// SAFETY: every block is the system's.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HELD.get() + layout.size() > LIMIT.get() {
            return std::ptr::null_mut();
        }
        HELD.set(HELD.get() + layout.size());
        // SAFETY: the caller makes the same promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size());
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Fails when dropped, unless all that was allocated in its lifetime has been freed.
pub(super) struct NoLeak(usize);

impl NoLeak {
    pub fn new() -> Self {
        Self(HELD.get())
    }
}

impl Drop for NoLeak {
    fn drop(&mut self) {
        assert!(HELD.get() == self.0 || std::thread::panicking(), "an endpoint has leaked memory");
    }
}
