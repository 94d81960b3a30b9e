//! Making an endpoint, waiting for its peer, and closing it.

use core::ffi::c_void;

use transom_bare::services::Services;
use transom_bare::{Error, Heartbeat, Status as Link};
use transom_c_core::arguments::{In, Out};
use transom_c_core::calls::{Outcome, done};
use transom_c_core::records::{self, PeerId, from_peer};
use transom_c_core::table::Entry;
use transom_c_core::{Backend, Status, status};
use transom_core::endpoint::Storage;

use crate::call::{Call, Endpoint, SERVICES, Shared};
use crate::storage::{Config, Plan, fill};
use crate::window::{Described, status_of};

#[unsafe(no_mangle)]
extern "C" fn transom_storage_size(config: In<Config>) -> usize {
    config.get().map_or(0, Plan::size)
}

/// # Safety
/// The window and the plan's memory are the endpoint's until it is closed.
unsafe fn init(window: Described, config: &Config, plan: Plan) -> Result<*mut Shared, Status> {
    let beats = config.heartbeat != 0;
    let timely = if beats { window.hooks.have_a_clock() } else { config.patience == 0 };
    if config.flags != 0 || config.operations == 0 || !timely {
        return Err(status::BAD_SETTING);
    }
    // SAFETY: the tables lie apart, and each is filled or needs no first values.
    unsafe {
        let link = window.builder()?.services::<SERVICES>();
        let (peers, ops, store) = (&mut *plan.peers, &mut *plan.ops, &mut *plan.store);
        let storage = Storage { peers, ops, store };
        let services = Services::new()
            .active(fill(plan.handlers, || None), fill(plan.buffers, || 0), config.active_limit())
            .memory(&mut *plan.keys, &mut *plan.targets);
        let endpoint = Endpoint::with_slices([link], storage, config.engine(), services);
        let endpoint = endpoint.map_err(status_of)?;
        if beats {
            let heartbeat = Heartbeat::every(config.heartbeat);
            let patience = if config.patience == 0 { u64::MAX } else { config.patience };
            endpoint.set_heartbeat(heartbeat.patience(patience));
        }
        let loans = fill(plan.loans, || Entry::UNUSED);
        plan.shared.write(Shared::new(window, endpoint, plan.closures, loans, config.linger));
    }
    Ok(plan.shared)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_init(
    window: Option<Described>,
    config: In<Config>,
    storage: *mut c_void,
    size: usize,
    endpoint: Out<*mut records::Endpoint>,
) -> Status {
    let (Some(window), Some(config), false, Ok(endpoint)) =
        (window, config.get(), storage.is_null(), endpoint.required())
    else {
        return status::BAD_ARGUMENT;
    };
    let plan = Plan::within(storage.cast(), size, config).ok_or(status::OVER_LIMIT);
    // SAFETY: the caller gives both to the endpoint.
    let shared = plan.and_then(|plan| unsafe { init(window, config, plan) });
    endpoint.put(shared.unwrap_or_default().cast());
    shared.err().unwrap_or(status::OK)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_join(
    endpoint: *mut records::Endpoint,
    timeout: u64,
    peer: Out<PeerId>,
) -> Status {
    let join = |call: &mut Call| -> Outcome {
        let joined = call.block(timeout, |call| match call.endpoint().status(0)? {
            Link::Up(peer) => Some(Ok(peer)),
            Link::Closed(_) => Some(Err(status::WINDOW_ERROR)),
            _ => None,
        });
        let late = match call.endpoint().status(0) {
            Some(Link::Refused(_)) => status::LINK_ERROR,
            _ => status::TIMED_OUT,
        };
        done(joined.unwrap_or(Err(late)).map(|joined| peer.put(from_peer(joined))))
    };
    // SAFETY: the caller passes null, or what `transom_init` gave.
    Call::guard(|| unsafe { Call::enter(endpoint, join) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_close(endpoint: *mut records::Endpoint) -> Status {
    let close = |call: &mut Call| -> Outcome {
        let (hooks, linger) = (call.hooks(), call.shut()?);
        let flushed =
            call.block(linger, |call| call.core(|core| Ok(core.is_flushed())).ok()?.then_some(()));
        call.endpoint().close(0, hooks.deadline(linger));
        let closed = call.block(records::FOREVER, |call| match call.endpoint().status(0)? {
            Link::Closed(result) => Some(result),
            _ => None,
        });
        done(flushed.and(closed.and_then(Result::ok)).ok_or(Error::TimedOut))
    };
    // SAFETY: as in `transom_join`.
    Call::guard(|| unsafe { Call::enter(endpoint, close) })
}
