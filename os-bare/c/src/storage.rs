//! `transom_config`, and the tables that it cuts from the caller's memory.

use transom_bare::services::{Handler, KeyEntry, Loan, TargetEntry};
use transom_bare::windows::Slot;
use transom_c_core::table::Entry;
use transom_core::endpoint::{OpEntry, PeerEntry, StoreEntry};

use crate::arena::Arena;
use crate::call::{Closure, Shared};
use crate::port::{Fixed, Port, Tally};

#[repr(C)]
pub struct Config {
    pub flags: u32,
    pub operations: u32,
    share: u32,
    eager_limit: u32,
    handlers: u32,
    active_limit: u32,
    keys: u32,
    loans: u32,
    pub heartbeat: u64,
    pub patience: u64,
    pub linger: u64,
}

impl Config {
    pub fn engine(&self) -> transom_bare::Config {
        transom_bare::Config::new().eager_limit(self.eager_limit as usize).share(self.share)
    }

    /// The core wants buffers even if there is no handler.
    pub fn active_limit(&self) -> usize {
        (self.active_limit as usize).max(8)
    }
}

/// Where each table lies. None has been set yet.
pub struct Plan {
    pub shared: *mut Shared,
    pub windows: *mut [Slot<Port>],
    pub fixed: *mut [Fixed],
    pub tallies: *mut [Tally],
    pub peers: *mut [PeerEntry<Port>],
    pub ops: *mut [OpEntry],
    pub store: *mut [StoreEntry],
    pub handlers: *mut [Option<Handler<'static>>],
    pub closures: *mut [Closure],
    pub buffers: *mut [u8],
    pub keys: *mut [KeyEntry],
    pub targets: *mut [TargetEntry],
    pub loans: *mut [Entry<Loan>],
}

impl Plan {
    #[inline(always)]
    pub fn new(arena: &mut Arena, config: &Config, windows: usize) -> Self {
        /// A table that only one service needs.
        #[inline(always)]
        fn take_if<T>(arena: &mut Arena, has_service: bool, count: usize) -> *mut [T] {
            if has_service { arena.take(count) } else { &mut [] }
        }
        let (active, rma) = (cfg!(feature = "active"), cfg!(feature = "rma"));
        Self {
            shared: arena.take::<Shared>(1).cast(),
            windows: arena.take(windows),
            fixed: arena.take(windows),
            tallies: take_if(arena, cfg!(feature = "counters"), windows),
            peers: arena.take(windows),
            ops: arena.take(config.operations as usize),
            store: arena.take(config.engine().store_entries(windows, 0)),
            handlers: take_if(arena, active, config.handlers as usize),
            closures: take_if(arena, active, config.handlers as usize),
            buffers: take_if(arena, active, config.active_limit().saturating_mul(2)),
            keys: take_if(arena, rma, config.keys as usize),
            targets: take_if(arena, rma, windows),
            loans: take_if(arena, cfg!(feature = "loans"), config.loans as usize),
        }
    }
}

/// What the header's macros allow for each part, in words.
const _: () = {
    const fn fits<T>(words: usize) -> bool {
        size_of::<T>() <= words * size_of::<usize>()
    }
    type Window = (Slot<Port>, Fixed, PeerEntry<Port>);
    // With padding, and in the base two small buffers.
    assert!(fits::<(Shared, Window, Tally, TargetEntry, [u8; 48])>(960));
    assert!(fits::<(Window, Tally, TargetEntry)>(768));
    assert!(fits::<OpEntry>(64));
    if cfg!(all(feature = "messages-only", target_os = "none")) {
        assert!(
            fits::<(Shared, Window, [u8; 8])>(400) && fits::<Window>(252) && fits::<OpEntry>(46)
        );
    }
    let config = transom_bare::Config::new().share(128);
    assert!(config.store_entries(1, 0) * size_of::<StoreEntry>() <= 192);
    assert!(fits::<(Option<Handler>, Closure)>(6));
    assert!(fits::<KeyEntry>(24) && fits::<Entry<Loan>>(10));
};
