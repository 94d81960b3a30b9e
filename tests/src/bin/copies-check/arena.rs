//! The stand-in for libxpmem can only attach what lies in its arena, so long buffers come from there.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use libloading::Library;

const LONG: usize = 16 << 10;

static STAND_IN: OnceLock<StandIn> = OnceLock::new();

pub struct StandIn {
    allocate: unsafe extern "C" fn(usize) -> *mut u8,
    free: unsafe extern "C" fn(*mut u8, usize) -> bool,
    count_open: unsafe extern "C" fn() -> c_int,
    fail: unsafe extern "C" fn(*const c_char),
}

impl StandIn {
    /// `None` with the real library.
    pub fn load() -> Option<&'static Self> {
        // SAFETY: the stand-in's functions have these types, and it stays loaded.
        let found = unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new("libxpmem.so.0").unwrap());
            Self {
                allocate: *library.get(b"standin_allocate").ok()?,
                free: *library.get(b"standin_free").ok()?,
                count_open: *library.get(b"standin_count_open").ok()?,
                fail: *library.get(b"standin_fail").ok()?,
            }
        };
        Some(STAND_IN.get_or_init(|| found))
    }

    /// How many attachments and permits are open.
    pub fn open(&self) -> i32 {
        // SAFETY: it only reads a count.
        unsafe { (self.count_open)() }
    }

    /// Makes each `xpmem_` call with this name fail.
    pub fn fail(&self, call: &'static CStr) {
        // SAFETY: the name lives for ever.
        unsafe { (self.fail)(call.as_ptr()) }
    }
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: the arena gives out whole pages, each once, and knows its own.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let arena = STAND_IN.get().filter(|_| layout.size() >= LONG && layout.align() <= 4096);
        // SAFETY: the caller makes the same promise.
        unsafe { arena.map_or_else(|| System.alloc(layout), |it| (it.allocate)(layout.size())) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if !STAND_IN.get().is_some_and(|it| (it.free)(block, layout.size())) {
                System.dealloc(block, layout);
            }
        }
    }
}
