//! The lock and wait hooks, as a monitor: one call runs at a time, and others sleep outside it.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_c_core::{Status, status};

use crate::hooks::Hooks;

/// The lock hook guards all that changes here, but for `state`.
#[repr(C)] // Every handle starts with its state, so one of another kind is refused.
pub struct Monitor {
    /// Its owner's mark while it takes calls, one more during its last call, and then 0.
    state: AtomicU32,
    pub hooks: &'static Hooks,
    /// Whether a call holds the lock. The next then comes from a hook or a handler.
    busy: Cell<bool>,
    /// The calls that have let go of the lock for a while.
    paused: Cell<u32>,
}

impl Monitor {
    /// A monitor that takes calls with this mark, which is even.
    pub const fn new(mark: u32, hooks: &'static Hooks) -> Self {
        Self { state: AtomicU32::new(mark), hooks, busy: Cell::new(false), paused: Cell::new(0) }
    }

    /// Whether it has this mark, and its last call has not returned.
    pub fn is_live(&self, mark: u32) -> bool {
        self.state.load(Relaxed) & !1 == mark
    }

    /// Takes the lock for one call.
    #[inline(always)]
    pub fn enter(&'static self, mark: u32) -> Result<Held, Status> {
        let key = self.hooks.lock();
        let refusal = match self.state.load(Relaxed) == mark {
            true if !self.busy.replace(true) => return Ok(Held { monitor: self, key }),
            true => status::IN_USE,
            false => status::UNKNOWN_ENDPOINT,
        };
        self.hooks.unlock(key);
        Err(refusal)
    }
}

/// A call's hold on the lock. At its end it wakes the others, since it may have done their work.
pub struct Held {
    monitor: &'static Monitor,
    /// What the lock hook returned.
    key: u32,
}

impl Held {
    pub fn hooks(&self) -> &'static Hooks {
        self.monitor.hooks
    }

    /// Makes this call the last, unless another is under way.
    pub fn shut(&mut self) -> Result<(), Status> {
        let Monitor { state, paused, .. } = self.monitor;
        if paused.get() != 0 {
            return Err(status::IN_USE);
        }
        state.store(state.load(Relaxed) | 1, Relaxed);
        Ok(())
    }

    /// Lets other calls and interrupts in, and sleeps for up to `timeout`.
    pub fn pause(&mut self, timeout: u64) {
        let Monitor { hooks, busy, paused, .. } = self.monitor;
        // An idle call has no news, and two that woke each other would never sleep.
        let wakes = timeout == 0 && paused.get() != 0;
        paused.set(paused.get() + 1);
        self.let_go(wakes);
        if timeout != 0 {
            hooks.wait(timeout);
        }
        self.key = hooks.lock();
        busy.set(true);
        paused.set(paused.get() - 1);
    }

    /// Ends a call that has no news for the others.
    pub fn leave_quietly(mut self) {
        self.let_go(false);
        core::mem::forget(self);
    }

    fn let_go(&mut self, wakes: bool) {
        let Monitor { hooks, busy, .. } = self.monitor;
        busy.set(false);
        hooks.unlock(self.key);
        if wakes {
            hooks.wake();
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Monitor { state, paused, .. } = self.monitor;
        if state.load(Relaxed) & 1 != 0 {
            state.store(0, Relaxed);
        }
        self.let_go(paused.get() != 0);
    }
}
