//! Memory regions. One belongs to its domain, so each endpoint has a registration for it.

use std::collections::HashMap;
use std::ptr::{slice_from_raw_parts, with_exposed_provenance};

use transom_linux::{Rights, Spans};

use super::Domain;
use crate::abi::{FI_ENOKEY, FI_ENOSPC};
use crate::error::{Result, require};

pub const MAX_REGIONS: usize = 1 << 16;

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

    fn add_to(&self, key: u64, endpoint: &mut transom_linux::Endpoint) -> Result {
        // SAFETY: the constructor was promised this.
        let own = endpoint.register_raw(unsafe { Spans::one(self.memory) }, self.rights, None)?;
        Ok(endpoint.add_alias(key, own, self.base)?)
    }
}

/// Those that peers may access, by key.
#[derive(Default)]
pub struct Regions {
    by_key: HashMap<u64, Region>,
    last_key: u64,
}

impl Regions {
    pub fn add_to(&self, endpoint: &mut transom_linux::Endpoint) -> Result {
        self.by_key.iter().try_for_each(|(&key, region)| region.add_to(key, endpoint))
    }

    /// A key for a program that leaves the choice to the provider.
    pub fn new_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }
}

impl Domain {
    pub fn register(&mut self, key: u64, region: Region) -> Result {
        require(!self.regions.by_key.contains_key(&key), FI_ENOKEY)?;
        require(self.regions.by_key.len() < MAX_REGIONS, FI_ENOSPC)?;
        self.regions.by_key.insert(key, region);
        let mut endpoints = self.endpoints.iter_mut().filter(|(_, it)| it.is_enabled());
        let added = endpoints.try_for_each(|(_, it)| region.add_to(key, &mut it.transom));
        added.inspect_err(|_| self.deregister(key))
    }

    pub fn deregister(&mut self, key: u64) {
        self.regions.by_key.remove(&key);
        for (_, endpoint) in &mut self.endpoints {
            if let Ok(own) = endpoint.transom.remove_alias(key) {
                let _ = endpoint.transom.withdraw(own);
            }
        }
    }
}
