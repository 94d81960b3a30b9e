//! One C call on an endpoint. It holds the lock hook from start to end, but for its pauses.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_bare::copy::NoEngine;
use transom_bare::services::{self, Loan};
use transom_bare::{Error, Wait};
use transom_c_core::calls::Handling;
use transom_c_core::records;
use transom_c_core::table::Entry;
use transom_c_core::{Status, status};

use crate::events::Events;
use crate::hooks::Hooks;
use crate::storage::Closure;
use crate::window::{Bell, Described, MAX_BUFFERS, Mapping};

const fn service(on: bool, service: u32) -> u32 {
    if on { service } else { 0 }
}

pub const SERVICES: u32 = services::ROOM
    | service(cfg!(feature = "active"), services::ACTIVE)
    | service(cfg!(feature = "rma"), services::RMA)
    | service(cfg!(feature = "atomics"), services::ATOMICS)
    | service(cfg!(feature = "float-atomics"), services::FLOAT_ATOMICS)
    | service(cfg!(feature = "loans"), services::LOANS);

pub type Port = transom_bare::Port<MAX_BUFFERS, Mapping, Bell, NoEngine, SERVICES>;
pub type Endpoint = transom_bare::Endpoint<'static, Port>;
pub type Core = transom_core::endpoint::Endpoint<'static, Port>;

const OPEN: u32 = u32::from_le_bytes(*b"TrEp");
/// It takes no new call, but its handlers may still reply.
const CLOSING: u32 = OPEN + 1;

/// What a `transom_endpoint *` points to. The lock hook guards all that changes, but for `state`.
pub struct Shared {
    state: AtomicU32,
    window: Described,
    linger: u64,
    pub handling: Handling,
    pub closures: *mut [Closure],
    /// Whether a call holds the lock. The next then comes from a hook or a handler.
    busy: Cell<bool>,
    /// The calls that have let go of the lock for a while.
    paused: Cell<u32>,
    endpoint: Endpoint,
    tables: UnsafeCell<Tables>,
}

pub struct Tables {
    pub events: Events,
    pub loans: &'static mut [Entry<Loan>],
}

impl Shared {
    #[inline(always)]
    pub fn new(
        window: Described,
        endpoint: Endpoint,
        closures: *mut [Closure],
        loans: &'static mut [Entry<Loan>],
        linger: u64,
    ) -> Self {
        let (state, handling) = (AtomicU32::new(OPEN), Handling::new());
        let tables = UnsafeCell::new(Tables { events: Events::default(), loans });
        let (busy, paused) = (Cell::new(false), Cell::new(0));
        Self { state, window, linger, handling, closures, busy, paused, endpoint, tables }
    }

    /// # Safety
    /// `handle` is null, or `transom_init` gave it, and its storage has had no other use since.
    pub unsafe fn find(handle: *mut records::Endpoint) -> Result<&'static Self, Status> {
        // SAFETY: the caller vouches for it.
        let shared = unsafe { handle.cast::<Self>().as_ref() };
        let live = shared.filter(|it| matches!(it.state.load(Relaxed), OPEN | CLOSING));
        live.ok_or(status::UNKNOWN_ENDPOINT)
    }
}

pub struct Call {
    pub shared: &'static Shared,
    /// What the lock hook returned.
    key: u32,
}

impl Call {
    pub fn begin(shared: &'static Shared) -> Result<Self, Status> {
        let key = shared.window.hooks.lock();
        let refusal = match shared.state.load(Relaxed) {
            OPEN if !shared.busy.replace(true) => return Ok(Self { shared, key }),
            OPEN => status::IN_USE,
            _ => status::UNKNOWN_ENDPOINT,
        };
        shared.window.hooks.unlock(key);
        Err(refusal)
    }

    /// Makes this call the endpoint's last, and says for how long it may linger.
    pub fn shut(&mut self) -> Result<u64, Status> {
        if self.shared.paused.get() != 0 {
            return Err(status::IN_USE);
        }
        self.shared.state.store(CLOSING, Relaxed);
        Ok(self.shared.linger)
    }

    pub fn hooks(&self) -> &'static Hooks {
        &self.shared.window.hooks
    }

    pub fn endpoint(&self) -> &'static Endpoint {
        &self.shared.endpoint
    }

    pub fn tables(&mut self) -> &mut Tables {
        // SAFETY: only this call holds the lock, and it cannot pause while the result is used.
        unsafe { &mut *self.shared.tables.get() }
    }

    #[inline(always)]
    pub fn core<T>(&self, work: impl FnOnce(&mut Core) -> Result<T, Error>) -> Result<T, Error> {
        // SAFETY: nothing in this crate replaces the core's endpoint.
        unsafe { self.endpoint().raw(work) }
    }

    /// Does a bounded amount of work, and says when there may be more.
    pub fn turn(&mut self) -> Wait {
        let endpoint = self.endpoint();
        let moved = endpoint.progress();
        self.tables().events.note(endpoint);
        let wait = endpoint.tick(self.hooks().now());
        self.tables().events.note(endpoint);
        if moved { Wait::No } else { wait }
    }

    /// Asks the peer to ring. Returns whether there is nothing to do until then.
    pub fn ask_for_ring(&mut self) -> bool {
        let endpoint = self.endpoint();
        let idle = endpoint.arm();
        self.tables().events.note(endpoint);
        idle
    }

    /// Takes turns until `look` finds something, or the time is over.
    #[inline(always)]
    pub fn block<T>(
        &mut self,
        timeout: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let mut found = None;
        self.run(timeout, &mut |call| {
            found = look(call);
            found.is_some()
        });
        found
    }

    fn run(&mut self, timeout: u64, look: &mut dyn FnMut(&mut Self) -> bool) {
        let (hooks, deadline) = (self.hooks(), self.hooks().deadline(timeout));
        while !look(self) {
            let until = match self.turn() {
                Wait::No => 0,
                Wait::Until(time) => time.min(deadline),
                Wait::ForDoorbell => deadline,
            };
            if look(self) || hooks.left(deadline) == 0 {
                return;
            }
            let sleeps = until != 0 && hooks.can_sleep() && self.ask_for_ring();
            self.pause(if sleeps { hooks.left(until) } else { 0 });
        }
    }

    /// Lets other calls and interrupts in, and sleeps for up to `timeout`.
    fn pause(&mut self, timeout: u64) {
        let (Shared { paused, busy, .. }, hooks) = (self.shared, self.hooks());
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

    fn let_go(&mut self, wakes: bool) {
        let hooks = self.hooks();
        self.shared.busy.set(false);
        hooks.unlock(self.key);
        if wakes {
            hooks.wake();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.shared.state.load(Relaxed) == CLOSING {
            self.shared.state.store(0, Relaxed);
        }
        self.let_go(self.shared.paused.get() != 0);
    }
}
