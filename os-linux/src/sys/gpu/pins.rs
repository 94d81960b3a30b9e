//! Pins the regions through which much is staged. A GPU then copies to and from them by itself, where
//! the driver would otherwise take every byte through a buffer of its own.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::driver::Driver;
use crate::sys::mapping::Mapping;

/// Pinning a region takes about as long as staging so many bytes without it.
const WORTH: usize = 2 << 20;
/// The largest region that is pinned, and the most for a process. All of a pinned region has memory,
/// and a peer chooses the size of its own.
const LARGEST: usize = 4 << 20;
const MOST: usize = 64 << 20;

#[derive(Debug)]
struct Region {
    len: usize,
    is_writable: bool,
    /// How many more bytes are staged before a try to pin it, if there is to be one.
    left: Option<usize>,
    pinned_by: Option<u32>,
}

/// The regions that may be pinned, by their address.
#[derive(Debug, Default)]
pub(super) struct Pins(Mutex<BTreeMap<usize, Region>>);

impl Pins {
    fn regions(&self) -> MutexGuard<'_, BTreeMap<usize, Region>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets a mapping be pinned, for as long as the result lives.
    pub fn allow(
        &'static self,
        driver: &'static dyn Driver,
        mapping: Arc<Mapping>,
        is_writable: bool,
    ) -> Pinnable {
        let left = (mapping.len() <= LARGEST).then_some(WORTH);
        let region = Region { len: mapping.len(), is_writable, left, pinned_by: None };
        self.regions().insert(mapping.base().as_ptr().expose_provenance(), region);
        Pinnable { pins: self, driver, mapping }
    }

    /// Notes a copy of `len` bytes that is about to begin, with one end at this address.
    pub fn note(
        &self,
        (driver, gpu): (&dyn Driver, u32),
        address: usize,
        len: usize,
    ) -> Option<()> {
        let mut regions = self.regions();
        let (&start, region) = regions.range_mut(..=address).next_back()?;
        region.left = region.left.filter(|_| address - start < region.len)?.checked_sub(len);
        let (len, is_writable) =
            region.left.is_none().then_some((region.len, region.is_writable))?;
        let pinned = regions.values().filter_map(|it| it.pinned_by.and(Some(it.len)));
        if len > MOST - pinned.sum::<usize>() {
            // Another link may have ended by then.
            regions.get_mut(&start)?.left = Some(WORTH);
            return None;
        }
        // SAFETY: its `Pinnable` keeps the mapping, and unpins it first.
        unsafe { driver.pin(gpu, start..start + len, is_writable) }.ok()?;
        regions.get_mut(&start)?.pinned_by = Some(gpu);
        Some(())
    }
}

/// A mapping that may be pinned. It is unpinned before it goes.
pub(crate) struct Pinnable {
    pins: &'static Pins,
    driver: &'static dyn Driver,
    mapping: Arc<Mapping>,
}

impl Drop for Pinnable {
    fn drop(&mut self) {
        let start = self.mapping.base().addr().get();
        let region = self.pins.regions().remove(&start);
        if let Some(gpu) = region.and_then(|it| it.pinned_by)
            // SAFETY: it was pinned, and a staged copy ends within the call that has begun it.
            && unsafe { self.driver.unpin(gpu, start) }.is_err()
        {
            // The GPU would reach these pages in place of whatever is mapped here next.
            std::mem::forget(self.mapping.clone());
        }
    }
}
