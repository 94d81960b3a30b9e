//! An endpoint's waker, where a signal handler can reach it while another thread closes the endpoint.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use transom_linux::Waker;

/// A lock would do, but for signal handlers.
pub struct WakerCell {
    waker: AtomicPtr<Waker>,
    /// How many calls may be using it.
    users: AtomicU32,
}

impl WakerCell {
    pub const fn empty() -> Self {
        Self { waker: AtomicPtr::new(null_mut()), users: AtomicU32::new(0) }
    }

    pub fn set(&self, waker: Arc<Waker>) {
        self.waker.store(Arc::into_raw(waker).cast_mut(), SeqCst);
    }

    /// Wakes, if there is a waker and `is_wanted` then says that it is the right one.
    pub fn wake(&self, is_wanted: impl FnOnce() -> bool) -> bool {
        self.users.fetch_add(1, SeqCst);
        // SAFETY: `clear` frees it only after it has seen no user.
        let waker = unsafe { self.waker.load(SeqCst).as_ref() };
        let woken = waker.filter(|_| is_wanted()).map(Waker::wake).is_some();
        self.users.fetch_sub(1, SeqCst);
        woken
    }

    pub fn clear(&self) {
        let waker = self.waker.swap(null_mut(), SeqCst);
        while self.users.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
        // SAFETY: it came from `set`, and later users find null.
        drop(unsafe { Arc::from_raw(waker) });
    }

    /// In a forked child, the threads that were using it are gone.
    pub fn forget_users(&self) {
        self.users.store(0, SeqCst);
    }
}
