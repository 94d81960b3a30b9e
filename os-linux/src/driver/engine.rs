//! The core's endpoint, with its handlers and the upkeep of its memory.

#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::ptr::NonNull;

use rustix::io::Errno;
use transom_core::endpoint::{self, Active, Limits};
use transom_core::layout::{FIRST_CREDIT, MESSAGE_COST};

use crate::error::Doing;
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::transport::port::Core;
use crate::{Config, Error, SetupError};

/// Enough for a message of one default buffer, which therefore never has to be offered.
const SHARE: u32 = FIRST_CREDIT + MESSAGE_COST;
/// Credit is counted in 32 bits.
const MAX_RESERVE: usize = if usize::BITS > 32 { 3 << 30 } else { 1 << 29 };
/// How many ids active messages can have.
pub const MAX_HANDLERS: usize = 256;
/// How long the tables keep the memory that a burst has left, in case another follows.
const TRIM_AFTER: u64 = 1000 * MILLISECOND;

type Handler = dyn FnMut(&mut Active<'_>) + Send;

/// Owns a value while the core borrows it.
struct Lent<T: ?Sized>(NonNull<T>);

// SAFETY: it stands for a box.
unsafe impl<T: Send + ?Sized> Send for Lent<T> {}

impl<T: ?Sized> Lent<T> {
    fn new(value: Box<T>) -> Self {
        Self(Box::leak(value).into())
    }
}

impl<T: ?Sized> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the core has given its borrow up.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

pub(crate) struct Engine {
    // Dropped first.
    core: Core,
    handlers: Vec<Option<Lent<Handler>>>,
    _table: Lent<[Option<endpoint::Handler<'static>>]>,
    /// Whether the tables give memory back, and from when on.
    trims: bool,
    trim_from: u64,
}

fn check(
    name: &'static str,
    value: usize,
    range: RangeInclusive<usize>,
) -> Result<usize, SetupError> {
    if range.contains(&value) { Ok(value) } else { Err(SetupError::Setting { name, value, range }) }
}

impl Engine {
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let peers = check("max_peers", config.max_peers, 1..=1 << 14)?;
        let ops = check("max_operations", config.max_operations, 1..=1 << 22)?;
        let reserve = check("reserve", config.reserve, 0..=MAX_RESERVE)?;
        let keys = check("max_keys", config.max_keys, 0..=1 << 22)?;
        let largest = check("active_limit", config.active_limit, 64..=64 << 20)?;
        let settings = endpoint::Config::new().eager_limit(config.eager_limit).share(SHARE);
        let reserve_per_peer = config.reserve_per_peer.unwrap_or(reserve).min(reserve) as u32;
        let limits = Limits { peers, ops, keys, reserve: reserve as u32, reserve_per_peer };
        let mut table = Lent::new((0..MAX_HANDLERS).map(|_| None).collect());
        let make = |mut core: Core| {
            // SAFETY: only the core gets the table, and it is dropped first.
            core.serve_active(unsafe { table.0.as_mut() }, &mut [], largest).ok()?;
            (!config.preallocate || core.preallocate(reserve).is_some()).then_some(core)
        };
        let core = Core::on_heap(limits, settings, RandomState::new().hash_one(())).and_then(make);
        let core = core.ok_or(Errno::NOMEM).doing("get memory for the tables")?;
        Ok(Self {
            core,
            handlers: Vec::new(),
            _table: table,
            trims: !config.preallocate,
            trim_from: NEVER,
        })
    }

    /// Gives back some of the memory that a burst has left, once it has been unused for a while.
    pub fn trim(&mut self) {
        let due = self.trim_due();
        if due != NEVER && due <= clock::now() {
            self.core.trim();
        }
    }

    /// When [`trim`](Self::trim) has work.
    pub fn trim_due(&mut self) -> u64 {
        self.trim_from = match self.trims && self.core.is_slack() {
            true => self.trim_from.min(clock::coarse() + TRIM_AFTER),
            false => NEVER,
        };
        self.trim_from
    }

    pub fn replace_handler(&mut self, id: u32, new: Option<Box<Handler>>) -> Result<(), Error> {
        let mut new = new.map(Lent::new);
        // SAFETY: `handlers` keeps it until the core has been given another, or has been dropped.
        self.core.set_handler(id, new.as_mut().map(|lent| unsafe { lent.0.as_mut() }))?;
        self.handlers.resize_with(self.handlers.len().max(id as usize + 1), || None);
        self.handlers[id as usize] = new;
        Ok(())
    }
}

impl Deref for Engine {
    type Target = Core;

    #[inline]
    fn deref(&self) -> &Core {
        &self.core
    }
}

impl DerefMut for Engine {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core {
        &mut self.core
    }
}
