//! A domain's lock.
//!
//! `FI_THREAD_DOMAIN` is a promise that data calls do not overlap, but any thread may still make a
//! control call, such as `fi_mr_reg`. A locked instruction in each data call would wait for the last
//! message to leave the store buffer. So data calls only raise a flag, and a control call pays for
//! both sides' barriers with `membarrier`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::thread::{MembarrierCommand, membarrier};

pub struct Lock {
    mutex: Mutex<()>,
    /// Whether data calls can do without the mutex.
    biased: bool,
    /// Whether they must take it now.
    wanted: AtomicBool,
    /// Whether one is inside without it.
    busy: AtomicBool,
}

/// Lowers its flag, and then unlocks.
pub struct Guard<'a> {
    flag: Option<&'a AtomicBool>,
    _locked: Option<MutexGuard<'a, ()>>,
}

impl Lock {
    /// `serial` says that no two calls of [`for_data`](Self::for_data) will overlap.
    pub fn new(serial: bool) -> Self {
        let biased = serial && membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        Self { mutex: Mutex::new(()), biased, wanted: (!biased).into(), busy: false.into() }
    }

    fn lock(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.mutex.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline(always)]
    pub fn for_data(&self) -> Guard<'_> {
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        if !self.wanted.load(Acquire) {
            return Guard { flag: Some(&self.busy), _locked: None };
        }
        self.busy.store(false, Release);
        Guard { flag: None, _locked: self.lock() }
    }

    pub fn for_control(&self) -> Guard<'_> {
        let guard = Guard { _locked: self.lock(), flag: self.biased.then_some(&self.wanted) };
        if self.biased {
            self.wanted.store(true, Relaxed);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process has registered");
            while self.busy.load(Acquire) {
                let _no_cancel = transom_linux::NoCancel::enter();
                // Unlike a yield, this also lets a thread of lower priority finish.
                std::thread::sleep(std::time::Duration::from_micros(1));
            }
        }
        guard
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.flag.inspect(|flag| flag.store(false, Release));
    }
}
