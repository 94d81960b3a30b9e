//! What the provider keeps behind each kind of object that another kind refers to.

use std::ffi::c_int;
use std::sync::Arc;

use libc::iovec;

use super::object::{Object, Place};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::domain::Shared;
use crate::error::{Result, require};
use crate::limits::MAX_RANGES;
use crate::request::Target;
use crate::resources::{Resources, Waiter};

/// Each of a fabric's domains and event queues has a clone.
pub type Users = Arc<()>;
pub type Fabric = Object<fid_fabric, Users>;
pub type Domain = Object<fid_domain, OwnDomain>;
pub type Queue = Object<fid_cq, OwnQueue>;
pub type Counter = Object<fid_cntr, OwnCounter>;
pub type Vector = Object<fid_av, Place>;
pub type Import = Object<fid_ep, (Arc<Shared>, *mut fid_peer_srx)>;
pub type Endpoint = Object<fid_ep, Place>;
pub type Ep = *mut fid_ep;

pub struct OwnDomain {
    /// Each of its objects has a clone.
    pub shared: Arc<Shared>,
    pub mr_mode: c_int,
    /// Whether it has `FI_HMEM`.
    pub has_gpu: bool,
    /// The version of the API that the program uses.
    pub api: u32,
    pub _fabric: Users,
}

pub struct OwnQueue {
    pub place: Place,
    pub waiter: Arc<Waiter>,
    pub api: u32,
}

pub struct OwnCounter {
    pub place: Place,
    pub waiter: Arc<Waiter>,
}

impl OwnDomain {
    /// Adds an object to the domain.
    ///
    /// # Safety
    /// As for [`Shared::control`].
    pub unsafe fn add(&self, add: impl FnOnce(&mut crate::domain::Domain) -> usize) -> Place {
        // SAFETY: the caller vouches for `add`.
        Place { domain: self.shared.clone(), index: unsafe { self.shared.control(add) } }
    }
}

/// Runs a transfer call.
///
/// # Safety
/// The endpoint is open, and `call` enters the provider no second time.
#[inline(always)]
pub unsafe fn transfer(
    ep: Ep,
    call: impl FnOnce(&mut crate::endpoint::Endpoint, &mut Resources) -> Result,
) -> Result {
    // SAFETY: the caller makes the same promise.
    unsafe { transfer_or_look(ep, false, call) }
}

/// As [`transfer`]. A program that only `looks` for a message is waiting, as one that polls is.
///
/// # Safety
/// As for [`transfer`].
#[inline(always)]
pub unsafe fn transfer_or_look(
    ep: Ep,
    looks: bool,
    call: impl FnOnce(&mut crate::endpoint::Endpoint, &mut Resources) -> Result,
) -> Result {
    // SAFETY: the caller vouches for both.
    unsafe {
        Endpoint::own(ep).with(
            #[inline(always)]
            |domain, index| {
                let endpoint = &mut domain.endpoints[index];
                require(endpoint.is_enabled(), FI_EOPBADSTATE)?;
                call(endpoint, &mut domain.resources).map(|()| domain.note(!looks))
            },
        )
    }
}

/// # Safety
/// As for [`Buffers::list`].
#[inline(always)]
pub unsafe fn list(list: *const iovec, count: usize) -> Result<Buffers> {
    // SAFETY: the caller vouches for the list.
    unsafe { Buffers::list(list, count, |it| (it.iov_base, it.iov_len)) }
}

/// # Safety
/// There are `count` items.
pub unsafe fn ranges<T>(
    items: *const T,
    count: usize,
    range: impl Fn(&T) -> Target,
) -> Result<heapless::Vec<Target, MAX_RANGES>> {
    require(count <= MAX_RANGES, FI_EINVAL)?;
    // SAFETY: the caller vouches for them.
    Ok((0..count).map(|at| range(unsafe { &*items.add(at) })).collect())
}
