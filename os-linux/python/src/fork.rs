//! Tells a forked child's copy of a value from the original, without a system call.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

pub fn count_forks() {
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the hook only adds to an atomic, and Python never unloads a module.
    unsafe { libc::pthread_atfork(None, None, Some(count)) };
}

/// The process that made a value.
pub struct Maker(u32);

impl Maker {
    pub fn new() -> Self {
        Self(FORKS.load(Relaxed))
    }

    fn is_here(&self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    pub fn check(&self, name: &str) -> PyResult<()> {
        let inherited =
            || PyRuntimeError::new_err(format!("the {name} belongs to the parent process"));
        self.is_here().then_some(()).ok_or_else(inherited)
    }
}

/// A hold that only its maker may give up, because that writes to shared memory.
pub struct Unforked<T>(ManuallyDrop<T>, Maker);

impl<T> Unforked<T> {
    pub fn new(value: T) -> Arc<Self> {
        Arc::new(Self(ManuallyDrop::new(value), Maker::new()))
    }

    pub fn get(&self) -> PyResult<&T> {
        self.1.check("request").map(|()| &*self.0)
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.1.is_here() {
            // SAFETY: this is the last use of the field.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
