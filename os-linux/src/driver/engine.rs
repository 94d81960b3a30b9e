//! The core's endpoint, with storage of its own.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::ptr::NonNull;

use transom_core::endpoint::{self, Active, Bucket, Storage};
use transom_core::layout::{FIRST_CREDIT, MESSAGE_COST};

use crate::error::Doing;
use crate::sys::mapping::Mapping;
use crate::transport::port::Core;
use crate::{Config, Error, SetupError};

/// Enough for a message of one default buffer, which therefore never has to be offered.
const SHARE: u32 = FIRST_CREDIT + MESSAGE_COST;
const BUCKETS: usize = 1 << 15;
/// How many ids active messages can have.
pub const MAX_HANDLERS: usize = 256;
/// How many long active messages are fetched at a time, from as many peers.
const FETCHES: usize = 7;

type Handler = dyn FnMut(&mut Active<'_>) + Send;

/// Owns a handler while the core borrows it.
struct Lent(NonNull<Handler>);

// SAFETY: it stands for a box of something that is `Send`.
unsafe impl Send for Lent {}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the core has given its borrow up.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

pub(crate) struct Engine {
    // Dropped first.
    core: Core,
    handlers: Vec<Option<Lent>>,
    _storage: Vec<Mapping>,
}

fn check(
    name: &'static str,
    value: usize,
    range: RangeInclusive<usize>,
) -> Result<usize, SetupError> {
    if range.contains(&value) { Ok(value) } else { Err(SetupError::Setting { name, value, range }) }
}

/// Maps room for `count` values, which stays until `keep` is dropped.
///
/// # Safety
/// The slice is not used after that.
unsafe fn table<T>(
    keep: &mut Vec<Mapping>,
    count: usize,
) -> Result<&'static mut [MaybeUninit<T>], SetupError> {
    let mapping = Mapping::lazy(count.saturating_mul(size_of::<T>())).doing("map the tables")?;
    let base = mapping.base().cast().as_ptr();
    keep.push(mapping);
    // SAFETY: the mapping is new, aligned to a page and long enough.
    Ok(unsafe { std::slice::from_raw_parts_mut(base, count) })
}

impl Engine {
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let peers = check("max_peers", config.max_peers, 1..=1 << 14)?;
        let ops = check("max_operations", config.max_operations, 1..=1 << 22)?;
        let reserve = check("reserve", config.reserve, 0..=1 << 29)?;
        let keys = check("max_keys", config.max_keys, 0..=1 << 22)?;
        let largest = check("active_limit", config.active_limit, 64..=64 << 20)?;
        let settings = endpoint::Config::new().eager_limit(config.eager_limit).share(SHARE);
        let (mut keep, cells) = (Vec::new(), settings.store_entries(peers, reserve));
        // SAFETY: only `core` gets the slices, and it is dropped before `keep`. Each bucket is
        // written before it counts as initialised.
        let storage = unsafe {
            let buckets = table(&mut keep, BUCKETS.min((ops + cells).next_power_of_two()))?;
            buckets.fill(MaybeUninit::new(Bucket::UNUSED));
            let peers = table(&mut keep, peers)?;
            let (ops, store) = (table(&mut keep, ops)?, table(&mut keep, cells)?);
            keep.iter().rev().take(2).for_each(Mapping::grow_by_huge_pages);
            Storage { peers, ops, store, buckets: buckets.assume_init_mut() }
        };
        let mut core = Core::new(storage, settings).expect("the store is sized from the settings");
        core.limit_peers(config.reserve_per_peer.unwrap_or(reserve).min(reserve) as u32);
        // SAFETY: as above. Each handler is written first too, and new pages hold zero bytes.
        let served = unsafe {
            let handlers = table(&mut keep, MAX_HANDLERS)?;
            handlers.fill_with(|| MaybeUninit::new(None));
            let buffers = table(&mut keep, (1 + FETCHES) * largest)?.assume_init_mut();
            core.serve_aliases(table(&mut keep, keys)?.assume_init_mut());
            core.serve_active(handlers.assume_init_mut(), buffers, largest)
                .and(core.serve_memory(table(&mut keep, keys)?, table(&mut keep, peers)?))
        };
        served.expect("there are no peers yet");
        Ok(Self { core, handlers: Vec::new(), _storage: keep })
    }

    pub fn replace_handler(&mut self, id: u32, new: Option<Box<Handler>>) -> Result<(), Error> {
        let mut new = new.map(|handler| Lent(Box::leak(handler).into()));
        // SAFETY: `handlers` keeps it until the core has been given another, or has been dropped.
        self.core.set_handler(id, new.as_mut().map(|lent| unsafe { lent.0.as_mut() }))?;
        self.handlers.resize_with(self.handlers.len().max(id as usize + 1), || None);
        self.handlers[id as usize] = new;
        Ok(())
    }
}

impl Deref for Engine {
    type Target = Core;

    #[inline(always)]
    fn deref(&self) -> &Core {
        &self.core
    }
}

impl DerefMut for Engine {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Core {
        &mut self.core
    }
}
