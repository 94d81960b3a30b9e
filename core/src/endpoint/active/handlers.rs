//! The handlers, what they are given, and the buffers that hold it.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::{null_mut, slice_from_raw_parts_mut};

use crate::endpoint::{Error, PeerId};
use crate::link::{LinkError, Violation};
use crate::transfer::eager::Label;

/// Called for each active message with its id. It must not block.
pub type Handler<'s> = &'s mut (dyn FnMut(&mut Active<'_>) + Send);

/// Sends a reply with this label and payload.
pub(super) type Replier<'a> = &'a mut dyn FnMut(Label, &[u8]) -> Result<(), Error>;

/// An active message, as its handler sees it.
#[non_exhaustive]
pub struct Active<'a> {
    /// The sender.
    pub peer: PeerId,
    /// The sender's 64 bits.
    pub header: u64,
    /// A private copy of the payload.
    pub payload: &'a [u8],
    replier: Replier<'a>,
    blocked: bool,
    retry: bool,
}

impl Active<'_> {
    /// Sends an active message of one frame back, ahead of any queued sends.
    ///
    /// There is always room for one reply that fits a slot. Any other may get [`Error::WouldBlock`]:
    /// see [`retry`](Self::retry). A reply cannot be replied to.
    pub fn reply(&mut self, id: u32, header: u64, payload: &[u8]) -> Result<(), Error> {
        let result = (self.replier)(Label::active(id, header), payload);
        self.blocked = result == Err(Error::WouldBlock);
        result
    }

    /// After a reply that would block: has this message handled again once there is room, before any
    /// later one from the same peer.
    pub fn retry(&mut self) {
        self.retry = self.blocked;
    }
}

/// Active messages that found no handler, and were dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct UnknownId {
    /// The sender of the latest.
    pub peer: PeerId,
    /// Its id.
    pub id: u64,
    /// How many there have been in all.
    pub total: u64,
}

pub(in crate::endpoint) struct Handlers<'s> {
    table: &'s mut [Option<Handler<'s>>],
    /// A pointer, because receives write to some of the buffers while a handler reads another.
    buffers: *mut u8,
    storage: PhantomData<&'s mut [u8]>,
    /// The size of a buffer.
    pub largest: usize,
    /// A bit for each buffer that can be taken.
    free: u32,
    pub unknown: Option<UnknownId>,
    total_unknown: u64,
}

// SAFETY: `buffers` stands for an exclusive borrow.
unsafe impl Send for Handlers<'_> {}

/// A buffer that its holder alone uses.
#[derive(Debug)]
pub(super) struct Lease(u32);

impl<'s> Handlers<'s> {
    pub fn none() -> Self {
        let (table, buffers, storage) = (&mut [], null_mut(), PhantomData);
        Self { table, buffers, storage, largest: 0, free: 0, unknown: None, total_unknown: 0 }
    }

    pub fn new(
        table: &'s mut [Option<Handler<'s>>],
        buffers: &'s mut [u8],
        largest: usize,
    ) -> Option<Self> {
        let count = buffers.len().checked_div(largest).filter(|&count| count >= 2)?.min(32);
        let free = (u32::MAX >> (32 - count)) & !1;
        Some(Self { table, buffers: buffers.as_mut_ptr(), largest, free, ..Self::none() })
    }

    pub fn replace(
        &mut self,
        id: u32,
        handler: Option<Handler<'s>>,
    ) -> Result<Option<Handler<'s>>, Error> {
        Ok(core::mem::replace(self.table.get_mut(id as usize).ok_or(Error::BadArgument)?, handler))
    }

    /// Checks the length that a peer gives for a payload.
    #[inline(always)]
    pub fn admit(&self, len: u64) -> Result<(), LinkError> {
        let fits = len <= self.largest as u64;
        if fits { Ok(()) } else { Err(LinkError::Protocol(Violation::Length, len as u32)) }
    }

    pub(super) fn lease(&mut self) -> Option<Lease> {
        let number = self.free.checked_ilog2()?;
        self.free &= !(1 << number);
        Some(Lease(number))
    }

    pub(super) fn give_back(&mut self, lease: Lease) {
        self.free |= 1 << lease.0;
    }

    /// The first `len` bytes of a leased buffer, or else of the one for short messages.
    #[inline(always)]
    pub(super) fn bytes(&self, lease: Option<&Lease>, len: usize) -> *mut [u8] {
        let start = self.buffers.wrapping_add(lease.map_or(0, |it| it.0 as usize) * self.largest);
        slice_from_raw_parts_mut(start, len.min(self.largest))
    }

    /// The buffer for short messages.
    #[inline]
    pub fn scratch(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: it is within the storage, and is never leased.
        if self.largest == 0 { &mut [] } else { unsafe { &mut *self.bytes(None, len) } }
    }

    /// Calls the handler on the bytes in a buffer. Returns `false` if it wants to be called again.
    ///
    /// # Safety
    /// No receive is writing to the leased buffer.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) unsafe fn call(
        &mut self,
        (peer, label): (PeerId, Label),
        (lease, len): (Option<&Lease>, usize),
        replier: Replier,
    ) -> bool {
        let (id, bytes) = (label.data().unwrap_or(u64::MAX), self.bytes(lease, len));
        let Some(Some(handler)) = usize::try_from(id).ok().and_then(|id| self.table.get_mut(id))
        else {
            self.total_unknown += 1;
            self.unknown = Some(UnknownId { peer, id, total: self.total_unknown });
            return true;
        };
        // SAFETY: there is storage, since there is a table, and the caller vouches for the rest.
        let (payload, header) = (unsafe { &*bytes }, label.tag_or_zero());
        let mut message = Active { peer, header, payload, replier, blocked: false, retry: false };
        handler(&mut message);
        !message.retry
    }
}
