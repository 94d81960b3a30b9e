//! Peer copy across a window: memory that both sides can reach, each at an address of its own.

#![allow(unsafe_code)]

use std::sync::Arc;

use transom_core::memory::Memory as _;
use transom_core::transfer::Copying;

use super::place::Place;
use super::source::{Mapped, Source};
use crate::WindowError;
use crate::sys::memory::Memory;

/// The most that one step pulls, because words from Device memory come slowly.
pub(super) const PULL_LIMIT: usize = 64 << 10;

/// How far into `size` bytes at `start` the `len` bytes at `address` lie, if they all do.
fn within(start: u64, size: usize, address: u64, len: usize) -> Option<usize> {
    let offset = usize::try_from(address.checked_sub(start)?).ok()?;
    (len <= size.checked_sub(offset)?).then_some(offset)
}

/// Memory of this process that the peer can read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lent {
    pub local: usize,
    pub size: usize,
    /// Where it starts in offers.
    pub shared: u64,
}

impl Lent {
    pub fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        let offset = within(self.local as u64, self.size, bytes.addr() as u64, bytes.len())?;
        self.shared.checked_add(offset as u64)
    }
}

/// Memory of the peer that this process has mapped, read-only.
pub(super) struct Borrowed {
    pub mapped: Arc<Mapped>,
    memory: Memory,
    shared: u64,
}

impl Borrowed {
    pub fn open(place: &Place, shared: u64, device: Option<bool>) -> Result<Self, WindowError> {
        let source = Source::open(place, false, device)?;
        let mapped = source.map(source.area, false)?;
        // SAFETY: the mapping is of aligned words, lives as long, and is only read.
        let memory = unsafe { Memory::window(mapped.base(), mapped.len(), source.is_device) };
        Ok(Self { mapped: mapped.into(), memory, shared })
    }

    /// Declines any address outside the aperture.
    pub fn pull(&self, from: u64, to: &mut [u8]) -> Copying {
        let Some(offset) = within(self.shared, self.mapped.len(), from, to.len()) else {
            return Copying::Declined;
        };
        self.memory.read(offset, to);
        Copying::Done
    }

    /// The aperture is also a segment, whose name is its shared address.
    pub fn segment(&self, name: u64) -> Option<&Memory> {
        (name == self.shared).then_some(&self.memory)
    }
}
