//! `transom_hooks`: the functions that the firmware supplies. Each may be null.

use core::ffi::c_void;

use transom_c_core::records::FOREVER;

pub type Upkeep = Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize)>;

/// Only C makes one, and promises that each function takes the context, and returns.
#[repr(C)]
pub struct Hooks {
    context: *mut c_void,
    ring: Option<unsafe extern "C" fn(*mut c_void)>,
    wait: Option<unsafe extern "C" fn(*mut c_void, u64)>,
    wake: Option<unsafe extern "C" fn(*mut c_void)>,
    lock: Option<unsafe extern "C" fn(*mut c_void) -> u32>,
    unlock: Option<unsafe extern "C" fn(*mut c_void, u32)>,
    now: Option<unsafe extern "C" fn(*mut c_void) -> u64>,
    clean: Upkeep,
    invalidate: Upkeep,
}

macro_rules! call {
    ($hooks:ident.$hook:ident($($argument:expr),*)) => {
        // SAFETY: see `Hooks`.
        $hooks.$hook.map(|hook| unsafe { hook($hooks.context, $($argument),*) })
    };
}

impl Hooks {
    /// Whether the hooks that come in pairs do.
    pub fn are_paired(&self) -> bool {
        self.lock.is_some() == self.unlock.is_some()
            && self.clean.is_some() == self.invalidate.is_some()
    }

    pub fn keep_a_cache(&self) -> bool {
        self.clean.is_some()
    }

    pub fn can_sleep(&self) -> bool {
        self.wait.is_some()
    }

    pub fn have_a_clock(&self) -> bool {
        self.now.is_some()
    }

    pub fn ring(&self) {
        call!(self.ring());
    }

    pub fn wait(&self, timeout: u64) {
        call!(self.wait(timeout));
    }

    pub fn wake(&self) {
        call!(self.wake());
    }

    pub fn lock(&self) -> u32 {
        call!(self.lock()).unwrap_or(0)
    }

    pub fn unlock(&self, state: u32) {
        call!(self.unlock(state));
    }

    pub fn now(&self) -> u64 {
        call!(self.now()).unwrap_or(0)
    }

    pub fn clean(&self, start: *const c_void, len: usize) {
        call!(self.clean(start, len));
    }

    pub fn invalidate(&self, start: *const c_void, len: usize) {
        call!(self.invalidate(start, len));
    }

    /// Calls a function of the copies, for which C promises what it does for a hook.
    pub fn keep_up(&self, own: Upkeep, start: *const c_void, len: usize) -> Option<()> {
        // SAFETY: see `Hooks`.
        own.map(|upkeep| unsafe { upkeep(self.context, start, len) })
    }

    /// When a timeout that begins now is over. Without a clock, any that ends is over at once.
    pub fn deadline(&self, timeout: u64) -> u64 {
        if timeout == FOREVER || self.have_a_clock() {
            self.now().saturating_add(timeout)
        } else {
            0
        }
    }

    /// The timeout that is left until then.
    #[inline(never)]
    pub fn left(&self, deadline: u64) -> u64 {
        if deadline == FOREVER { FOREVER } else { deadline.saturating_sub(self.now()) }
    }
}
