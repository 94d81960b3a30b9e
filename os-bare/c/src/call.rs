//! One C call on an endpoint. It holds the lock hook from start to end, but for its pauses.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use transom_bare::services::{Active, Handler, Loan};
use transom_bare::windows::{self, Notice, Slot};
use transom_bare::{Status as Link, Wait};
use transom_c_core::calls::Handling;
use transom_c_core::records::{self, FOREVER};
use transom_c_core::table::Entry;
use transom_c_core::{Status, status};
use transom_core::endpoint::WindowEvent;

use crate::events::Events;
use crate::hooks::Hooks;
use crate::monitor::{Held, Monitor};
use crate::port::{Core, Port, Tally};

pub const MARK: u32 = u32::from_le_bytes(*b"TrEp");

/// What a `transom_endpoint *` points to.
#[repr(C)]
pub struct Shared {
    pub monitor: Monitor,
    pub handling: Handling,
    pub closures: *mut [Closure],
    pub linger: u64,
    pub tables: UnsafeCell<Tables>,
    pub core: UnsafeCell<Core>,
}

pub struct Tables {
    pub windows: &'static mut [Slot<Port>],
    /// One for each window, if the library counts.
    pub tallies: &'static [Tally],
    pub loans: &'static mut [Entry<Loan>],
    pub events: Events,
}

impl Shared {
    /// # Safety
    /// `handle` is null, or `transom_init` gave it, and its storage has had no other use since.
    #[inline(always)]
    pub unsafe fn find(handle: *mut records::Endpoint) -> Result<&'static Self, Status> {
        // SAFETY: the caller vouches for it.
        let shared = unsafe { handle.cast::<Self>().as_ref() };
        shared.filter(|it| it.monitor.is_live(MARK)).ok_or(status::UNKNOWN_ENDPOINT)
    }
}

/// Room for the closure that calls a C handler.
pub struct Closure(MaybeUninit<[usize; 3]>);

impl Closure {
    /// # Safety
    /// The handler that was kept here before is no longer used, and the place outlasts this one.
    pub unsafe fn keep<F: FnMut(&mut Active) + Send + 'static>(
        place: *mut Self,
        closure: F,
    ) -> Handler<'static> {
        const { assert!(size_of::<F>() <= size_of::<Self>() && align_of::<F>() <= align_of::<Self>()) };
        // SAFETY: it fits, and the caller vouches for the place.
        unsafe {
            let place = (&raw mut (*place).0).cast::<F>();
            place.write(closure);
            &mut *place
        }
    }
}

pub struct Call {
    pub shared: &'static Shared,
    pub held: Held,
}

impl Call {
    /// # Safety
    /// As for [`Shared::find`].
    #[inline(never)]
    pub unsafe fn begin(handle: *mut records::Endpoint) -> Result<Self, Status> {
        // SAFETY: the caller makes the same promise.
        let shared = unsafe { Shared::find(handle) }?;
        Ok(Self { held: shared.monitor.enter(MARK)?, shared })
    }

    pub fn hooks(&self) -> &'static Hooks {
        self.held.hooks()
    }

    #[inline(always)]
    pub fn parts(&mut self) -> (&mut Core, &mut Tables) {
        // SAFETY: only this call holds the lock, and it cannot pause while the result is used.
        unsafe { (&mut *self.shared.core.get(), &mut *self.shared.tables.get()) }
    }

    #[inline(always)]
    pub fn core(&mut self) -> &mut Core {
        self.parts().0
    }

    #[inline(always)]
    pub fn tables(&mut self) -> &mut Tables {
        self.parts().1
    }

    pub fn status(&mut self, window: usize) -> Option<Link> {
        self.tables().windows.get(window).map(windows::status)
    }

    /// Does a bounded amount of work, and says when there may be more: 0 for at once.
    pub fn turn(&mut self) -> u64 {
        let moved = self.core().progress();
        self.follow();
        let mut due = if self.mind_windows() || moved { 0 } else { FOREVER };
        if cfg!(feature = "timers") {
            let now = self.hooks().now();
            let (core, Tables { windows, .. }) = self.parts();
            for time in windows.iter_mut().filter_map(|(window, _)| window.keep_time(core, now)) {
                due = due.min(if time <= now { 0 } else { time });
            }
        }
        due
    }

    /// This and the next are apart, so that their values are not on the stack during progress.
    #[inline(never)]
    fn follow(&mut self) {
        let (core, Tables { windows, .. }) = self.parts();
        windows.iter_mut().for_each(|(window, _)| window.follow(core));
    }

    #[inline(never)]
    fn mind_windows(&mut self) -> bool {
        let (core, Tables { windows, tallies, events, .. }) = self.parts();
        windows::mind(core, windows, |notice| {
            if let (true, Notice::Window(WindowEvent::Joined(_), window)) =
                (cfg!(feature = "counters"), notice)
            {
                tallies.get(window).inspect(|tally| tally.begin_session());
            }
            events.keep(notice);
        })
    }

    /// After an idle turn, asks the peers to ring. Returns whether there is still nothing to do.
    pub fn ask_for_ring(&mut self) -> bool {
        // Firmware never tells a peer that it polls and then sleeps, so it needs no timer here.
        !matches!(self.core().arm(0), Wait::No) && !self.core().has_ended()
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

    /// As `block`, for a `look` that keeps what it finds.
    pub fn run(&mut self, timeout: u64, look: &mut dyn FnMut(&mut Self) -> bool) {
        self.run_to(Some(self.hooks().deadline(timeout)), look);
    }

    /// As `run` up to a deadline. Without one, it needs no code for the clock.
    #[inline(always)]
    pub fn run_to(&mut self, deadline: Option<u64>, mut look: impl FnMut(&mut Self) -> bool) {
        let hooks = self.hooks();
        while !look(self) {
            let until = self.turn().min(deadline.unwrap_or(FOREVER));
            if look(self) || deadline.is_some_and(|deadline| hooks.left(deadline) == 0) {
                return;
            }
            let sleeps = until != 0 && hooks.can_sleep() && self.ask_for_ring();
            let is_timed = deadline.is_some() || cfg!(feature = "timers");
            self.held.pause(match sleeps {
                true if is_timed => hooks.left(until),
                true => FOREVER,
                false => 0,
            });
        }
    }
}
