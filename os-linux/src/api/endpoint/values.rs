//! Messages as vectors of the right size, and as plain values.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{Endpoint, Timed};
use crate::driver::Driver;
use crate::sys::clock::NEVER;
use crate::{Error, Filter, Message, Spans, To};

/// Fails for a filter that asks for a view, which a call that hands out a copy cannot give.
pub(super) fn copying(filter: impl Into<Filter>) -> Result<Filter, Error> {
    Some(filter.into())
        .filter(|filter| !filter.takes_views())
        .ok_or_else(|| Error::bad_argument("a call that returns a copy takes no view"))
}

/// Pairs a value with the message that was received into it, unless that did not fill it.
pub(super) fn whole<T>(value: T, message: Message) -> Result<(T, Message), Error> {
    let (Message { peer, len, .. }, needed) = (message, size_of::<T>());
    if len < needed { Err(Error::TooShort { peer, len, needed }) } else { Ok((value, message)) }
}

impl Driver {
    /// Receives a message of up to `limit` bytes into a new vector, if it is whole and next in its link.
    pub(super) fn recv_front_vec(
        &mut self,
        filter: Filter,
        limit: usize,
    ) -> Option<Result<(Vec<u8>, Message), Error>> {
        let len = self.engine.front_len(filter).filter(|&len| len <= limit)?;
        let mut bytes = u8::new_vec_zeroed(len).ok()?;
        Some(self.engine.recv_front(filter, &mut bytes)?.map(|message| {
            // The sender may be in a flush, and the user may make no further call.
            if let Some(link) = self.engine.link(message.peer).ok().filter(|it| !it.has_frame()) {
                link.report();
            }
            bytes.truncate(message.len);
            (bytes, message)
        }))
    }

    /// A vector for the stored message that `filter` takes next, which is `next`. If that is over
    /// `limit`, or there is no memory for it, it is dropped, so that it holds up no other.
    pub(super) fn room_for(
        &mut self,
        filter: Filter,
        next: Message,
        limit: usize,
    ) -> Result<Vec<u8>, Error> {
        let Message { peer, tag, len, .. } = next;
        if let Some(Ok(room)) = (len <= limit).then(|| u8::new_vec_zeroed(len)) {
            return Ok(room);
        }
        self.engine.discard(filter).and(Err(Error::Truncated { peer, tag, len: len as u64 }))
    }
}

impl Endpoint {
    /// Waits for a message, and returns it in a vector of its length. One of more than `limit` bytes
    /// takes no memory: it is dropped, and the call fails with [`Error::Truncated`].
    ///
    /// ```
    /// # let mut endpoint = transom_linux::Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.send(peer, b"of any length")?;
    /// let (bytes, _) = endpoint.recv_vec(peer, 1 << 20)?;
    /// assert_eq!(bytes, b"of any length");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn recv_vec(
        &mut self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<(Vec<u8>, Message), Error> {
        self.timed(NEVER).recv_vec(filter, limit)
    }

    /// Sends the bytes of a plain value, in this machine's layout and byte order.
    #[inline]
    pub fn send_value<T: IntoBytes + Immutable + ?Sized>(
        &mut self,
        to: impl Into<To>,
        value: &T,
    ) -> Result<(), Error> {
        self.send(to, value.as_bytes())
    }

    /// Waits for a message, and returns it as a plain value. One of another length is used up, and
    /// gives [`Error::TooShort`] or [`Error::Truncated`].
    ///
    /// ```
    /// use zerocopy::{FromBytes, Immutable, IntoBytes};
    ///
    /// #[repr(C)]
    /// #[derive(FromBytes, IntoBytes, Immutable)]
    /// struct Sample {
    ///     channel: u32,
    ///     volts: f32,
    /// }
    ///
    /// # let mut endpoint = transom_linux::Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.send_value(peer, &Sample { channel: 3, volts: 1.5 })?;
    /// let (sample, _) = endpoint.recv_value::<Sample>(peer)?;
    /// assert_eq!((sample.channel, sample.volts), (3, 1.5));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[inline]
    pub fn recv_value<T: FromBytes + IntoBytes>(
        &mut self,
        filter: impl Into<Filter>,
    ) -> Result<(T, Message), Error> {
        self.timed(NEVER).recv_value(filter)
    }
}

impl Timed<'_> {
    /// See [`Endpoint::recv_vec`].
    pub fn recv_vec(
        &mut self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<(Vec<u8>, Message), Error> {
        let filter = copying(filter)?;
        self.driver.tick();
        self.driver.await_frame_for(filter);
        if let Some(received) = self.driver.recv_front_vec(filter, limit) {
            return received;
        }
        loop {
            let (narrowed, next) = self.await_stored(filter)?;
            if let Some(received) = self.copy_stored([filter, narrowed], next, limit)? {
                return Ok(received);
            }
        }
    }

    /// Waits until a message for `filter` has begun. Returns it, and the part of `filter` that takes it.
    pub(super) fn await_stored(&mut self, filter: Filter) -> Result<(Filter, Message), Error> {
        self.driver.tick();
        self.driver.status_file.count_receiver(filter.source(), 1);
        let begun = self.driver.watch(self.deadline, |it| it.engine.stored(&filter).transpose());
        self.driver.status_file.count_receiver(filter.source(), -1);
        let (first, narrowed) =
            (begun.ok_or(Error::TimedOut)??, self.driver.engine.pass_stalled(filter));
        Ok((narrowed, self.driver.engine.stored(&narrowed)?.unwrap_or(first)))
    }

    /// Receives that message into a new vector, unless its sender stalls and it is put back.
    pub(super) fn copy_stored(
        &mut self,
        [filter, narrowed]: [Filter; 2],
        next: Message,
        limit: usize,
    ) -> Result<Option<(Vec<u8>, Message)>, Error> {
        let mut bytes = self.driver.room_for(narrowed, next, limit)?;
        let result = match self.driver.engine.recv_at_once(narrowed, &mut bytes) {
            Arrival::Done(result) => Some(result),
            // SAFETY: `recv_moving` ends the operation before `bytes` is used again.
            _ => self.recv_moving([filter, narrowed], unsafe { Spans::one(&raw mut *bytes) }),
        };
        Ok(result.transpose()?.map(|message| (bytes, message)))
    }

    /// See [`Endpoint::send_value`].
    #[inline]
    pub fn send_value<T: IntoBytes + Immutable + ?Sized>(
        &mut self,
        to: impl Into<To>,
        value: &T,
    ) -> Result<(), Error> {
        self.send(to, value.as_bytes())
    }

    /// See [`Endpoint::recv_value`].
    #[inline]
    pub fn recv_value<T: FromBytes + IntoBytes>(
        &mut self,
        filter: impl Into<Filter>,
    ) -> Result<(T, Message), Error> {
        let mut value = T::new_zeroed();
        let message = self.recv_from(copying(filter)?, value.as_mut_bytes())?;
        whole(value, message)
    }
}
