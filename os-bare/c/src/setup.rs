//! Making an endpoint, waiting for its peers, and closing it.

use core::cell::UnsafeCell;
use core::ffi::c_void;

use transom_bare::windows::Slot;
use transom_bare::{Error, Heartbeat, Status as Link, Wait};
use transom_c_core::arguments::{self, In, Out};
use transom_c_core::calls::{Handling, Outcome, done};
use transom_c_core::records::{self, PeerId, from_peer};
use transom_c_core::table::Entry;
use transom_c_core::{Backend, Failure, Status, status};
use transom_core::endpoint::{Storage, Window};

use crate::arena::{Arena, fill};
use crate::call::{Call, MARK, Tables};
use crate::events::Events;
use crate::monitor::Monitor;
use crate::port::{Core, Port, Tally};
use crate::storage::{Config, Plan};
use crate::window::Described;

#[unsafe(no_mangle)]
extern "C" fn transom_storage_size(config: In<Config>) -> usize {
    config.get().map_or(0, |config| Arena::measure(|arena| Plan::new(arena, config, 1)))
}

/// Puts a window in its slot. It is apart so that its link is not on the stack beside the core.
///
/// # Safety
/// As for [`Port::link`].
#[inline(never)]
unsafe fn open(window: Described, config: &Config, plan: &Plan, index: usize) -> Status {
    // SAFETY: the plan has a place in each table for each window, and the tallies are set.
    unsafe {
        let fixed = &mut *plan.fixed.cast::<core::mem::MaybeUninit<_>>().add(index);
        let link = match Port::link(window, fixed, (&*plan.tallies).get(index)) {
            Ok(link) => link,
            Err(status) => return status,
        };
        let slot = plan.windows.cast::<Slot<Port>>().add(index);
        slot.write((Window::new(link), None));
        if cfg!(feature = "timers") && config.heartbeat != 0 {
            let patience = if config.patience == 0 { u64::MAX } else { config.patience };
            (*slot).0.set_heartbeat(Heartbeat::every(config.heartbeat).patience(patience));
        }
    }
    status::OK
}

/// # Safety
/// The windows and the plan's memory are the endpoint's until it is closed.
#[inline(always)]
unsafe fn init(windows: &[Option<Described>], config: &Config, plan: &Plan) -> Result<(), Status> {
    let hooks = &windows.first().copied().flatten().ok_or(status::BAD_ARGUMENT)?.hooks;
    let beats = config.heartbeat != 0;
    let timely = if beats { hooks.have_a_clock() } else { config.patience == 0 };
    if !timely || config.flags != 0 || config.operations == 0 {
        return Err(status::BAD_SETTING);
    } else if beats && !cfg!(feature = "timers") {
        return Err(status::UNSUPPORTED);
    }
    // SAFETY: the tables lie apart, and each is filled or needs no first values. The endpoint is
    // made in place, field by field, to spare the stack.
    unsafe {
        fill(plan.tallies, Tally::default);
        for index in 0..windows.len() {
            let window = windows.get(index).copied().flatten().ok_or(status::BAD_ARGUMENT)?;
            let mut earlier = windows.iter().take(index).flatten();
            if windows.len() > 1 && earlier.any(|other| other.clashes(window)) {
                return Err(status::WINDOW_ERROR);
            }
            match open(window, config, plan, index) {
                status::OK => {}
                refusal => return Err(refusal),
            }
        }
        let (peers, ops, store) = (&mut *plan.peers, &mut *plan.ops, &mut *plan.store);
        let Ok(new) = Core::new(Storage { peers, ops, store }, config.engine()) else {
            return Err(status::BAD_SETTING);
        };
        let (shared, core) = (plan.shared, UnsafeCell::raw_get(&raw const (*plan.shared).core));
        core.write(new);
        if cfg!(feature = "active") {
            let (handlers, buffers) = (fill(plan.handlers, || None), fill(plan.buffers, || 0));
            let served = (*core).serve_active(handlers, buffers, config.active_limit());
            served.or(Err(status::BAD_SETTING))?;
        }
        if cfg!(feature = "rma") {
            (*core)
                .serve_memory(&mut *plan.keys, &mut *plan.targets)
                .or(Err(status::BAD_SETTING))?;
        }
        let (windows, loans) = (&mut *plan.windows, fill(plan.loans, || Entry::UNUSED));
        let tables = Tables { windows, tallies: &*plan.tallies, loans, events: Events::default() };
        (&raw mut (*shared).tables).write(UnsafeCell::new(tables));
        (&raw mut (*shared).handling).write(Handling::new());
        ((*shared).closures, (*shared).linger) = (plan.closures, config.linger);
        (&raw mut (*shared).monitor).write(Monitor::new(MARK, hooks));
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_init(
    window: Option<Described>,
    config: In<Config>,
    storage: *mut c_void,
    size: usize,
    endpoint: Out<*mut records::Endpoint>,
) -> Status {
    // SAFETY: the caller makes the same promise.
    unsafe { init_windows(&[window], config, storage, size, endpoint) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_init_windows(
    windows: *const Option<Described>,
    count: usize,
    config: In<Config>,
    storage: *mut c_void,
    size: usize,
    endpoint: Out<*mut records::Endpoint>,
) -> Status {
    let Ok(windows) = arguments::array(windows, count) else { return status::BAD_ARGUMENT };
    // SAFETY: the list is so long, and the caller makes the same promise.
    unsafe { init_windows(&*windows, config, storage, size, endpoint) }
}

/// Each caller has its own copy, so that firmware with one window has no code for several.
///
/// # Safety
/// The caller gives the windows and the storage to the endpoint.
#[inline(always)]
unsafe fn init_windows(
    windows: &[Option<Described>],
    config: In<Config>,
    storage: *mut c_void,
    size: usize,
    endpoint: Out<*mut records::Endpoint>,
) -> Status {
    let (Some(config), false, Ok(endpoint)) =
        (config.get(), storage.is_null(), endpoint.required())
    else {
        return status::BAD_ARGUMENT;
    };
    endpoint.put(core::ptr::null_mut());
    let mut arena = Arena::new(storage.cast());
    let plan = Plan::new(&mut arena, config, windows.len());
    if !arena.fits(size) {
        return status::OVER_LIMIT;
    }
    // SAFETY: the plan fits, and the caller vouches for the rest.
    let made = unsafe { init(windows, config, &plan) };
    made.map(|()| endpoint.put(plan.shared.cast())).err().unwrap_or(status::OK)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_join(
    endpoint: *mut records::Endpoint,
    timeout: u64,
    peer: Out<PeerId>,
) -> Status {
    // SAFETY: the caller makes the same promise.
    unsafe { transom_join_window(endpoint, 0, timeout, peer) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_join_window(
    endpoint: *mut records::Endpoint,
    index: usize,
    timeout: u64,
    peer: Out<PeerId>,
) -> Status {
    let join = |call: &mut Call| -> Outcome {
        let is_waiting = |link| matches!(link, Link::Waiting | Link::Refused(_));
        call.run(timeout, &mut |call| !call.status(index).is_some_and(is_waiting));
        match call.status(index).ok_or(Failure::argument("no window has this index"))? {
            Link::Up(joined) => peer.put(from_peer(joined)),
            Link::Closed(_) => Err(status::WINDOW_ERROR)?,
            Link::Refused(_) => Err(status::LINK_ERROR)?,
            _ => Err(status::TIMED_OUT)?,
        }
        Ok(status::OK)
    };
    // SAFETY: the caller passes null, or what `transom_init` gave.
    Call::guard(|| unsafe { Call::enter(endpoint, join) })
}

impl Call {
    /// Closes every window. Returns whether each peer has answered by the deadline.
    fn close_windows(&mut self, deadline: u64) -> bool {
        let hooks = self.hooks();
        loop {
            let (core, tables) = self.parts();
            tables.windows.iter_mut().for_each(|(window, _)| window.close(core, deadline));
            let mut is_busy = self.turn() == 0;
            let (core, Tables { windows, .. }) = self.parts();
            for (window, _) in windows.iter_mut() {
                is_busy |= window.tick(core, hooks.now()) == Wait::No;
            }
            if windows.iter().all(|(window, _)| window.closed().is_some()) {
                return windows.iter().all(|(window, _)| window.closed() == Some(Ok(())));
            }
            // The peer always rings for its answer.
            self.held.pause(if is_busy { 0 } else { hooks.left(deadline) });
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_close(endpoint: *mut records::Endpoint) -> Status {
    let close = |call: &mut Call| -> Outcome {
        call.held.shut()?;
        let linger = call.shared.linger;
        let flushed = call.block(linger, |call| call.core().is_flushed().then_some(()));
        let answered = call.close_windows(call.hooks().deadline(linger));
        done(flushed.filter(|()| answered).ok_or(Error::TimedOut))
    };
    // SAFETY: as in `transom_join_window`.
    Call::guard(|| unsafe { Call::enter(endpoint, close) })
}
