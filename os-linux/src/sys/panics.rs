//! Panics in the user's code, where the core calls it.
//!
//! A handler or a doorbell can run inside the call that accepts an operation. If it unwound from
//! there, the operation would go on with a buffer that the unwinding has freed. So its panic is
//! caught, and resumed where every buffer has an owner.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Payload = Box<dyn Any + Send>;

/// The panics that one endpoint has yet to resume.
#[derive(Clone, Default)]
pub(crate) struct Panics(Arc<Caught>);

#[derive(Default)]
struct Caught {
    any: AtomicBool,
    /// All are kept, because dropping one runs the user's code too.
    payloads: Mutex<Vec<Payload>>,
}

impl Panics {
    fn payloads(&self) -> MutexGuard<'_, Vec<Payload>> {
        self.0.payloads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn catch(&self, call: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(call)) {
            self.keep(payload);
        }
    }

    #[cold]
    fn keep(&self, payload: Payload) {
        self.payloads().push(payload);
        self.0.any.store(true, Relaxed);
    }

    /// Resumes the first, and drops the rest.
    #[inline(always)]
    pub fn resume(&self) {
        if self.0.any.load(Relaxed) {
            self.resume_first();
        }
    }

    #[cold]
    fn resume_first(&self) {
        // A second panic would abort the process.
        if std::thread::panicking() {
            return;
        }
        self.0.any.store(false, Relaxed);
        let all = std::mem::take(&mut *self.payloads());
        let first = all.into_iter().next();
        if let Some(payload) = first {
            resume_unwind(payload);
        }
    }
}
