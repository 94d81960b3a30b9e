//! A received message behind a guard: in place if it can be, and else a copy.
#![allow(unsafe_code)]

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use transom_core::endpoint::Arrival;
use zerocopy::{FromBytes, IntoBytes};

use super::{Endpoint, Timed};
use crate::driver::Driver;
use crate::driver::dropped::Dropped;
use crate::driver::held::Shared;
use crate::sys::clock::NEVER;
use crate::transport::local::Passing;
use crate::{Error, Filter, Message, Spans, View};

/// A message that is read where its sender wrote it, for as long as this guard lives. One that is not in a
/// segment or a loan has been copied into the guard instead.
///
/// It borrows nothing, so any number can be held, and on any thread. Its bytes stay mapped whatever becomes
/// of the peer or the endpoint. Dropping it wakes the endpoint, which then completes the sender's send: in
/// its next call for a view or its next sleep, and while it is busy within about 10 ms.
#[doc(alias("zero copy"))]
pub struct Viewed {
    message: Message,
    bytes: NonNull<[u8]>,
    place: Option<Place>,
    _memory: Shared,
}

/// What a guard has of a message that is in place.
struct Place {
    view: View,
    dropped: Arc<Dropped>,
    file: Option<(Arc<OwnedFd>, u64)>,
}

// SAFETY: `_memory` keeps the bytes, and they are only copied from.
unsafe impl Send for Viewed {}
// SAFETY: as above.
unsafe impl Sync for Viewed {}

impl Viewed {
    pub(super) fn copy(message: Message, bytes: Vec<u8>) -> Self {
        let copy = Arc::new(bytes);
        let message =
            Message::from_parts((message.peer, message.len, message.tag, message.data, None));
        Self { message, bytes: copy.as_slice().into(), place: None, _memory: copy }
    }

    /// Its sender, tag and remote data.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether it is read in the sender's memory, and is no copy.
    pub fn is_in_place(&self) -> bool {
        self.place.is_some()
    }

    /// Fills `to` from `offset` on. Returns `false`, with nothing copied, if there are not that many.
    #[must_use]
    pub fn copy_to(&self, offset: usize, to: &mut [u8]) -> bool {
        let is_within = offset.checked_add(to.len()).is_some_and(|end| end <= self.len());
        if is_within {
            // SAFETY: the source is within bytes that the guard keeps, and this copy bears a writer's race.
            unsafe {
                let from = self.bytes.cast::<u8>().add(offset).as_ptr();
                transom_core::memory::copy(from, to.as_mut_ptr(), to.len());
            }
        }
        is_within
    }

    /// The plain value at `offset`, which need not be aligned.
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> Option<T> {
        let mut value = T::new_zeroed();
        self.copy_to(offset, value.as_mut_bytes()).then_some(value)
    }

    /// Where its bytes lie. A reference to them is sound only if the peer keeps the protocol and leaves
    /// them unchanged.
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        self.bytes
    }

    /// The memfd or dma-buf of the segment that it lies in, and its offset there, to import it into a GPU or
    /// an encoder. This side needs [`accept_fds`](crate::Config::accept_fds).
    pub fn file(&self) -> Option<(BorrowedFd<'_>, u64)> {
        self.place.as_ref()?.file.as_ref().map(|(file, offset)| (file.as_fd(), *offset))
    }

    /// Ends it now, on the endpoint that it came from. As [`Endpoint::release`], this fails if the bytes
    /// may have changed while they were being read.
    pub fn release(mut self, endpoint: &mut Endpoint) -> Result<(), Error> {
        let is_its = |it: &mut Place| {
            endpoint.driver.dropped.iter().any(|own| Arc::ptr_eq(own, &it.dropped))
        };
        match self.place.take_if(is_its) {
            Some(place) => endpoint.release(place.view),
            None if self.place.is_some() => {
                Err(Error::bad_argument("the guard is another endpoint's"))
            }
            None => Ok(()),
        }
    }
}

impl Drop for Viewed {
    fn drop(&mut self) {
        self.place.iter().for_each(|place| place.dropped.push(place.view));
    }
}

impl fmt::Debug for Viewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Viewed").field("message", &self.message).finish_non_exhaustive()
    }
}

impl Driver {
    /// Receives the next stored message for `filter` as a view, if it can be read in place.
    pub(super) fn take_view(&mut self, filter: Filter) -> Option<Result<Viewed, Error>> {
        self.engine.is_viewable(&filter).then_some(())?;
        if self.dropped.is_none() {
            // Without a descriptor for that, the message is copied within its caller's limit.
            self.dropped = Some(Dropped::new(&self.poller).ok()?.into());
        }
        let op = match self.engine.post_recv(filter.view(), Spans::default()) {
            Ok(op) => op,
            Err(error) => return Some(Err(error)),
        };
        let result = self.engine.take_result(op).expect("a view needs nothing of its sender");
        Some(result.and_then(|message| self.guard(message)))
    }

    fn guard(&mut self, message: Message) -> Result<Viewed, Error> {
        let view = message.view.ok_or(Error::Aborted(message.peer))?;
        self.bracket(view);
        let bytes = self.engine.view(view).ok().and_then(|bytes| bytes.as_ptr());
        let address = bytes.map_or(0, |bytes| bytes.addr().get());
        let memory = self.engine.port(view.peer()).and_then(|(_, port)| port.medium.keep(address));
        if let (Some(bytes), Some(_memory), Some(dropped)) = (bytes, memory, self.dropped.clone()) {
            let file = Passing::segment(&mut self.engine, view.peer(), address);
            let message =
                Message::from_parts((view.peer(), message.len, message.tag, message.data, None));
            return Ok(Viewed {
                message,
                bytes,
                place: Some(Place { view, dropped, file }),
                _memory,
            });
        }
        // Device memory has no address that can be read as any other.
        let mut copy = vec![0; message.len];
        let is_copied = self.engine.view(view).is_ok_and(|bytes| bytes.copy_to(0, &mut copy));
        self.release_view(view)?;
        is_copied.then(|| Viewed::copy(message, copy)).ok_or(Error::Aborted(view.peer()))
    }
}

impl Endpoint {
    /// Waits for a message, and returns a guard for it. One that lies in a segment or a loan, and comes
    /// from a posted send, is not copied. Any other is, up to `limit` bytes, as by [`recv_vec`](Self::recv_vec).
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let mut frames = Segment::new(2 << 20)?;
    /// frames[1 << 20] = 42;
    /// let frames = std::sync::Arc::new(frames);
    /// let first = endpoint.post_segment(peer, &frames, ..1 << 20)?;
    /// endpoint.post_segment(peer, &frames, 1 << 20..)?;
    ///
    /// let (last, next) = (endpoint.recv_view(peer, 0)?, endpoint.recv_view(peer, 0)?);
    /// assert_eq!((last.read::<u8>(0), next.read::<u8>(0)), (Some(0), Some(42)));
    /// drop(last);
    /// endpoint.wait(first)?.result?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn recv_view(&mut self, filter: impl Into<Filter>, limit: usize) -> Result<Viewed, Error> {
        self.timed(NEVER).recv_view(filter, limit)
    }

    /// [`recv_view`](Self::recv_view), if that needs no wait. It fails as [`try_recv`](Self::try_recv) does.
    pub fn try_recv_view(
        &mut self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<Viewed, Error> {
        self.driver.release_dropped();
        let filter = filter.into().copying();
        self.peek(filter);
        let (filter, driver) = (self.driver.engine.pass_stalled(filter), &mut *self.driver);
        let Some(next) = driver.engine.stored(&filter)? else {
            driver.panics.resume();
            return Err(Error::WouldBlock);
        };
        if let Some(viewed) = driver.take_view(filter) {
            return viewed;
        }
        let mut bytes = driver.room_for(filter, next, limit)?;
        match driver.engine.recv_at_once(filter, &mut bytes) {
            Arrival::Done(result) => Ok(Viewed::copy(result?, bytes)),
            Arrival::Large(len) => Err(Error::TooLarge { len }),
            _ => self.tried(Err(Error::WouldBlock)),
        }
    }
}

impl Timed<'_> {
    /// See [`Endpoint::recv_view`].
    pub fn recv_view(&mut self, filter: impl Into<Filter>, limit: usize) -> Result<Viewed, Error> {
        self.driver.release_dropped();
        let filter = filter.into().copying();
        loop {
            let (narrowed, next) = self.await_stored(filter)?;
            if let Some(viewed) = self.driver.take_view(narrowed) {
                return viewed;
            } else if let Some((bytes, message)) =
                self.copy_stored([filter, narrowed], next, limit)?
            {
                return Ok(Viewed::copy(message, bytes));
            }
        }
    }
}
