//! The Linux half of a link in a window.

#![allow(unsafe_code)]

use std::sync::Arc;

use transom_core::memory::Regions;
use transom_core::transfer::Copying;

use super::aperture::{Borrowed, Lent, PULL_LIMIT};
use super::bell::SharedBell;
use super::source::{Claim, Mapped};
use crate::PeerCopy;
use crate::sys::memory::Memory;
use crate::transport::port::Medium;

pub(super) struct Attached {
    pub regions: Arc<Regions<Mapped>>,
    pub _claim: Claim,
    pub bell: SharedBell,
    pub borrowed: Option<Borrowed>,
    pub lent: Vec<Lent>,
}

impl Medium for Attached {
    fn ring(&mut self) {
        self.bell.get().ring();
    }

    fn keep(&self, _address: usize) -> Option<Arc<dyn Send + Sync>> {
        Some(Arc::new((self.regions.clone(), self.borrowed.as_ref().map(|it| it.mapped.clone()))))
    }

    fn peer_copy(&self) -> PeerCopy {
        if self.borrowed.is_some() { PeerCopy::On } else { PeerCopy::Off }
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.lent.iter().find_map(|lent| lent.expose(bytes))
    }

    fn pull_limit(&self) -> usize {
        PULL_LIMIT
    }

    unsafe fn pull(&mut self, from: u64, to: *mut u8, len: usize) -> Copying {
        // SAFETY: the caller vouches for `to`.
        let to = unsafe { std::slice::from_raw_parts_mut(to, len) };
        self.borrowed.as_ref().map_or(Copying::Declined, |borrowed| borrowed.pull(from, to))
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        self.borrowed.as_ref().filter(|_| !write)?.segment(name)
    }
}
