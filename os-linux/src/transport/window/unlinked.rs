//! A window's memory and doorbell, for a relay, which has no link of its own.

#![allow(unsafe_code)]

use transom_core::memory::Regions;

use super::address::Address;
use super::bell::Bell;
use super::site::Site;
use super::source::{Claim, Mapped};
use crate::sys::memory::Memory;
use crate::sys::poller::Poller;
use crate::{Config, SetupError};

pub(crate) struct Unlinked {
    _regions: Regions<Mapped>,
    _claim: Claim,
    bell: Bell,
    poll: u64,
}

impl Unlinked {
    /// # Safety
    /// The memory is used only while the window lives, and the peer's region is never written.
    pub unsafe fn open(
        address: &Address,
        poller: &Poller,
    ) -> Result<(Self, Regions<Memory>), SetupError> {
        let site = Site::open(address)?;
        let geometry = site.fit(address, &Config::new().geometry);
        // SAFETY: the caller vouches for the use of the memory.
        let (regions, mapped, claim) = unsafe { site.take(&geometry) }?;
        let bell = Bell::open(address, None, poller)?;
        Ok((Self { _regions: mapped, _claim: claim, bell, poll: address.poll }, regions))
    }

    pub fn ring(&mut self) {
        self.bell.ring();
    }

    /// Look at the memory after this.
    pub fn serve(&mut self, poller: &Poller, ready: bool, now: u64) {
        self.bell.serve(poller, ready, now);
    }

    /// When to look even if no descriptor is ready.
    pub fn deadline(&mut self, now: u64) -> u64 {
        now.saturating_add(self.bell.longest_sleep(self.poll))
    }
}
