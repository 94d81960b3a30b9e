//! Who may use an [`Endpoint`](crate::Endpoint).
//!
//! A lock is held for one bounded step of work, and never during a sleep. Handlers, the doorbell,
//! cache and DMA hooks and some closures run under it. They must not call the endpoint, nor drop one
//! of its futures or a [`Registered`](crate::Registered): that has no effect, or with `Cores` hangs.

#![allow(unsafe_code)]

use core::cell::Cell;
use core::marker::PhantomData;

/// Keeps the users of an endpoint apart.
///
/// # Safety
/// If the type is `Sync`, two calls of `hold` on one value overlap only if one is inside the other.
pub unsafe trait Lock: Default {
    /// Whether a blocking call may sleep. It may not if another core can finish its operation.
    const SLEEPS: bool = true;

    /// Runs `work` under the lock.
    fn hold<R>(&self, work: impl FnOnce() -> R) -> R;
}

/// One context: a main loop, or the tasks of one executor. It costs nothing.
#[derive(Debug, Default)]
pub struct Local(PhantomData<Cell<()>>);

// SAFETY: it is not `Sync`.
unsafe impl Lock for Local {
    #[inline(always)]
    fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

/// The contexts of one core, interrupt handlers included, by the `critical-section` crate.
#[derive(Debug, Default)]
pub struct Interrupts;

// SAFETY: critical sections do not overlap.
unsafe impl Lock for Interrupts {
    #[inline]
    fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        critical_section::with(|_| work())
    }
}

/// The cores of one image and their interrupt handlers, by a spin lock. Blocking calls poll.
#[cfg(feature = "spin")]
#[derive(Debug, Default)]
pub struct Cores(spin::mutex::SpinMutex<()>);

// SAFETY: the mutex is held throughout.
#[cfg(feature = "spin")]
unsafe impl Lock for Cores {
    const SLEEPS: bool = false;

    #[inline]
    fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        // A handler that interrupted the holder would spin for ever.
        crate::cpu::masked(|| {
            let _held = self.0.lock();
            work()
        })
    }
}
