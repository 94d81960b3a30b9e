//! The handlers, what they are given, and the buffers that hold it.

#![allow(unsafe_code)]

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ptr::{NonNull, slice_from_raw_parts_mut};

use crate::endpoint::error::Error;
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::Envelope;
use crate::endpoint::table::heap;
use crate::link::{LinkError, Port, Violation};
use crate::served::Served;

/// On a heap, the buffer for short messages starts with room for a usual frame.
const FIRST_SCRATCH: usize = 16 << 10;

/// Called for each active message with its id. It must not block.
pub type Handler<'s> = &'s mut (dyn FnMut(&mut Active<'_>) + Send);

/// Sends a reply to this id, with this header and payload.
pub type Replier<'a> = &'a mut dyn FnMut(u32, u64, &[u8]) -> Result<(), Error>;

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
        let result = (self.replier)(id, header, payload);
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

/// With a heap, each long message gets a buffer of its own, so that a sender which stalls holds up
/// no other. Without one, the caller's storage is cut into buffers of the largest size.
pub struct Handlers<'s, P: Port> {
    table: &'s mut [Option<Handler<'s>>],
    /// The buffer for short messages, which any others of the storage follow. A pointer, because
    /// receives write to some of those while a handler reads another.
    scratch: NonNull<[u8]>,
    storage: PhantomData<&'s mut [u8]>,
    port: PhantomData<fn() -> P>,
    /// The longest payload.
    pub largest: usize,
    /// A bit for each buffer of the storage that can be taken.
    free: u32,
    pub unknown: Option<Served<UnknownId>>,
    total_unknown: u64,
}

// SAFETY: `scratch` stands for an exclusive borrow, or is owned.
unsafe impl<P: Port> Send for Handlers<'_, P> {}

/// A buffer that its holder alone uses.
#[derive(Debug)]
pub struct Lease {
    bytes: *mut [u8],
    number: u32,
}

impl Lease {
    /// They are not initialised at first.
    pub fn bytes(&self) -> *mut [u8] {
        self.bytes
    }
}

// SAFETY: it stands for an exclusive borrow, or is owned.
unsafe impl Send for Lease {}

/// Swaps a buffer from the heap for one of `len` bytes, whose contents are undefined.
///
/// # Safety
/// `bytes` is empty or came from here, and is not used again after a success.
unsafe fn reallocate<P: Port>(bytes: NonNull<[u8]>, len: usize) -> Option<NonNull<[u8]>> {
    // SAFETY: the caller vouches for the buffer.
    let start =
        unsafe { heap::resize::<P>(bytes.cast(), Layout::new::<u8>(), [0, bytes.len(), len]) };
    Some(NonNull::slice_from_raw_parts(start?, len))
}

const NO_BYTES: NonNull<[u8]> = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);

impl<'s, P: Port> Handlers<'s, P> {
    #[inline]
    pub fn none() -> Self {
        Self {
            table: &mut [],
            scratch: NO_BYTES,
            storage: PhantomData,
            port: PhantomData,
            largest: 0,
            free: 0,
            unknown: None,
            total_unknown: 0,
        }
    }

    pub fn new(
        table: &'s mut [Option<Handler<'s>>],
        buffers: &'s mut [u8],
        largest: usize,
    ) -> Option<Self> {
        let mut new = Self::none();
        (new.table, new.largest) = (table, largest);
        if P::PROFILE.scales() {
            new.widen(FIRST_SCRATCH.min(largest) as u64).ok()?;
        } else {
            let count = buffers.len().checked_div(largest).filter(|&count| count >= 2)?.min(32);
            new.scratch = NonNull::slice_from_raw_parts(NonNull::from(buffers).cast(), largest);
            new.free = (u32::MAX >> (32 - count)) & !1;
        }
        Some(new)
    }

    pub fn replace(
        &mut self,
        id: u32,
        handler: Option<Handler<'s>>,
    ) -> Result<Option<Handler<'s>>, Error> {
        Ok(core::mem::replace(
            self.table
                .get_mut(id as usize)
                .ok_or_else(|| Error::bad_argument(Error::NO_SUCH_HANDLER))?,
            handler,
        ))
    }

    /// Checks the length that a peer gives for a payload.
    pub fn admit(&self, len: u64) -> Result<(), LinkError> {
        let fits = len <= self.largest as u64;
        if fits { Ok(()) } else { Err(LinkError::Protocol(Violation::Length, len as u32)) }
    }

    /// A buffer for a payload that has been admitted.
    pub fn lease(&mut self, len: usize) -> Option<Lease> {
        if P::PROFILE.scales() {
            // SAFETY: it is empty.
            let bytes = unsafe { reallocate::<P>(NO_BYTES, len) }?.as_ptr();
            return Some(Lease { bytes, number: 0 });
        }
        let number = self.free.checked_ilog2()?;
        self.free &= !(1 << number);
        let start = self.scratch.cast::<u8>().as_ptr().wrapping_add(number as usize * self.largest);
        Some(Lease { bytes: slice_from_raw_parts_mut(start, len.min(self.largest)), number })
    }

    /// # Safety
    /// The lease is from these handlers, and nothing uses its bytes any more.
    pub unsafe fn give_back(&mut self, Lease { bytes, number }: Lease) {
        match P::PROFILE.scales() {
            // SAFETY: `lease` has got it from there, and the caller vouches for the rest.
            true => _ = NonNull::new(bytes).and_then(|bytes| unsafe { reallocate::<P>(bytes, 0) }),
            false => self.free |= 1 << number,
        }
    }

    /// The buffer for short messages, for a payload whose length a peer gives. It ends the use of
    /// the one from any earlier call.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn scratch(&mut self, len: u64) -> Result<*mut [u8], LinkError> {
        if len > self.scratch.len() as u64 {
            self.widen(len)?;
        }
        Ok(slice_from_raw_parts_mut(self.scratch.cast().as_ptr(), len as usize))
    }

    #[cold]
    fn widen(&mut self, len: u64) -> Result<(), LinkError> {
        self.admit(len)?;
        // SAFETY: with a heap, it is empty or came from there. Without one, nothing happens.
        self.scratch = unsafe { reallocate::<P>(self.scratch, len as usize) }
            .ok_or(LinkError::Protocol(Violation::Credit, 0))?;
        // SAFETY: it is new. Short messages are copied to it as to a slice.
        unsafe { self.scratch.cast::<u8>().write_bytes(0, self.scratch.len()) };
        Ok(())
    }

    /// Calls the handler for a message. Returns `false` if it wants to be called again.
    ///
    /// # Safety
    /// All of `bytes` have been written, and nothing writes to them during the call.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub unsafe fn call(
        &mut self,
        &Envelope { peer, label, .. }: &Envelope,
        bytes: *const [u8],
        replier: Replier,
    ) -> bool {
        let id = label.data().unwrap_or_else(|| {
            core::hint::cold_path();
            u64::MAX
        });
        let Some(Some(handler)) = usize::try_from(id).ok().and_then(|id| self.table.get_mut(id))
        else {
            core::hint::cold_path();
            self.total_unknown += 1;
            self.unknown = Served::new(UnknownId { peer, id, total: self.total_unknown });
            return true;
        };
        // SAFETY: the caller vouches for them.
        let (payload, header) = (unsafe { &*bytes }, label.tag_or_zero());
        let mut message = Active { peer, header, payload, replier, blocked: false, retry: false };
        handler(&mut message);
        !message.retry
    }
}

impl<P: Port> Drop for Handlers<'_, P> {
    fn drop(&mut self) {
        // SAFETY: as in `widen`.
        unsafe { reallocate::<P>(self.scratch, 0) };
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::endpoint::testing::{Firmware, Host, peer};
    use crate::transfer::eager::Label;

    #[test]
    fn firmware_lends_each_buffer_of_its_storage_once_but_never_the_one_for_short_messages() {
        let mut storage = [0; 35];
        let start = storage.as_ptr().addr();
        let mut handlers = Handlers::<Firmware>::new(&mut [], &mut storage, 10).unwrap();
        let place = |bytes: *mut [u8]| (bytes.addr() - start, bytes.len());
        let mut leases: Vec<_> = core::iter::from_fn(|| handlers.lease(10)).collect();
        assert!(leases.iter().map(|it| place(it.bytes())).eq([(20, 10), (10, 10)]));
        assert_eq!(handlers.scratch(10).map(place), Ok((0, 10)));
        assert_eq!(handlers.scratch(11), Err(LinkError::Protocol(Violation::Length, 11)));
        // SAFETY: it is from there, and was never used.
        unsafe { handlers.give_back(leases.remove(0)) };
        assert_eq!(handlers.lease(3).map(|it| place(it.bytes())), Some((20, 3)));
        assert!(Handlers::<Firmware>::new(&mut [], &mut [0; 19], 10).is_none());
    }

    #[test]
    fn a_handler_is_called_again_only_if_it_asks_after_a_reply_that_would_block() {
        let mut handler = |message: &mut Active| {
            let _ = message.reply(0, 0, &[]);
            (message.header == 1).then(|| message.retry());
        };
        let mut table: [Option<Handler>; 2] = [Some(&mut handler), None];
        let mut handlers = Handlers::<Host>::new(&mut table, &mut [], 10).unwrap();
        let mut is_done = |id, header, reply| {
            let envelope = Envelope { peer: peer(3), label: Label::active(id, header), len: 0 };
            // SAFETY: there are no bytes.
            unsafe { handlers.call(&envelope, NO_BYTES.as_ptr(), &mut |_, _, _| reply) }
        };
        let blocked = Err(Error::WouldBlock);
        assert!(!is_done(0, 1, blocked));
        assert!(
            is_done(0, 0, blocked)
                && is_done(0, 1, Ok(()))
                && is_done(0, 1, Err(Error::Unsupported))
        );
        assert!(is_done(1, 1, blocked) && is_done(2, 1, blocked));
        assert_eq!(
            handlers.unknown.as_deref(),
            Some(&UnknownId { peer: peer(3), id: 2, total: 2 })
        );
    }
}
