//! Memory regions. One belongs to its domain, so each endpoint has a registration for it.

use std::ptr::{slice_from_raw_parts, with_exposed_provenance};

use rustc_hash::FxHashMap;
use transom_linux::{Rights, Spans};

use crate::abi::{FI_EACCES, FI_EKEYREJECTED};
use crate::buffers::Buffers;
use crate::error::{Code, Result, require};
use crate::request::Target;

#[derive(Clone, Copy)]
pub struct Region {
    memory: *const [u8],
    rights: Rights,
    /// The address by which peers know its first byte.
    base: u64,
}

impl Region {
    /// # Safety
    /// Until the region is closed, the memory that peers access in it is there.
    pub unsafe fn new((start, len): (*const u8, usize), rights: Rights, base: u64) -> Self {
        // MPI's dynamic windows register all addresses from 0 on, but no slice can start there.
        let skipped = usize::from(start.is_null());
        let start = if start.is_null() { with_exposed_provenance(skipped) } else { start };
        let memory = slice_from_raw_parts(start, len.saturating_sub(skipped));
        Self { memory, rights, base: base + skipped.min(len) as u64 }
    }

    pub fn add_to(&self, key: u64, endpoint: &mut transom_linux::Endpoint) -> Result {
        // SAFETY: the constructor was promised this.
        let own = endpoint.register_raw(unsafe { Spans::one(self.memory) }, self.rights, None)?;
        Ok(endpoint.add_alias(key, own, self.base)?)
    }
}

/// Those that peers may access.
#[derive(Default)]
pub struct Regions {
    pub by_key: FxHashMap<u64, Region>,
    /// The counters of those that are bound to one, by key.
    pub counters: FxHashMap<u64, usize>,
    last_key: u64,
}

impl Regions {
    /// A key for a program that leaves the choice to the provider.
    pub fn new_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }

    /// The memory that a peer on the network asks for. It lasts until its region is closed.
    pub fn find(&self, target: Target, needed: Rights) -> Result<Buffers> {
        let region = self.by_key.get(&target.key).ok_or(Code(FI_EKEYREJECTED))?;
        let start = target.address.checked_sub(region.base).ok_or(Code(FI_EACCES))?;
        let end = start.checked_add(target.len as u64);
        let fits = end.is_some_and(|end| end <= region.memory.len() as u64);
        require(fits && region.rights.contains(needed), FI_EACCES)?;
        let start = region.memory.cast::<u8>().wrapping_add(start as usize);
        // SAFETY: the range lies in the region, whose constructor was promised its memory.
        Ok(unsafe { Buffers::one(start.cast(), target.len) })
    }
}
