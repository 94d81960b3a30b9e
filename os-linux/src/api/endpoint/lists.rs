//! Messages that are gathered from several buffers, or scattered to them.

#![allow(unsafe_code)]

use std::io::{IoSlice, IoSliceMut};

use super::{Endpoint, Timed};
use crate::sys::clock::NEVER;
use crate::{Error, Filter, Message, Spans, To};

/// # Safety
/// As for [`Spans::list`].
unsafe fn list(buffers: impl ExactSizeIterator<Item = *const [u8]>) -> Result<Spans, Error> {
    let len = buffers.len();
    // SAFETY: the caller vouches for the buffers.
    unsafe { Spans::list(buffers) }.ok_or(Error::TooManyBuffers { len, limit: Spans::MAX })
}

impl Endpoint {
    /// [`send`](Self::send), for one message in up to [`Spans::MAX`] pieces.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// use std::io::{IoSlice, IoSliceMut};
    ///
    /// endpoint.send_vectored(peer, &[IoSlice::new(b"hea"), IoSlice::new(b"dbody")])?;
    /// let (mut head, mut body) = ([0; 4], [0; 4]);
    /// endpoint.recv_vectored(peer, &mut [IoSliceMut::new(&mut head), IoSliceMut::new(&mut body)])?;
    /// assert_eq!((&head, &body), (b"head", b"body"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_vectored(&mut self, to: impl Into<To>, pieces: &[IoSlice]) -> Result<(), Error> {
        self.timed(NEVER).send_vectored(to, pieces)
    }

    /// [`try_send`](Self::try_send), for one message in up to [`Spans::MAX`] pieces.
    pub fn try_send_vectored(
        &mut self,
        to: impl Into<To>,
        pieces: &[IoSlice],
    ) -> Result<(), Error> {
        // SAFETY: the pieces have been copied when the call returns.
        let message = unsafe { list(pieces.iter().map(|piece| &raw const **piece)) }?;
        let result = self.driver.engine.try_send(to.into(), &message);
        self.tried(result)
    }

    /// [`recv_from`](Self::recv_from), into up to [`Spans::MAX`] buffers.
    pub fn recv_vectored(
        &mut self,
        filter: impl Into<Filter>,
        buffers: &mut [IoSliceMut],
    ) -> Result<Message, Error> {
        self.timed(NEVER).recv_vectored(filter, buffers)
    }
}

impl Timed<'_> {
    /// See [`Endpoint::send_vectored`].
    pub fn send_vectored(&mut self, to: impl Into<To>, pieces: &[IoSlice]) -> Result<(), Error> {
        self.driver.tick();
        // SAFETY: `finish_send` ends the operation before the borrow of the pieces ends.
        let message = unsafe { list(pieces.iter().map(|piece| &raw const **piece)) }?;
        let (op, _passed) = self.driver.post_send(to.into(), message, false)?;
        self.finish_send(op)
    }

    /// See [`Endpoint::recv_vectored`].
    pub fn recv_vectored(
        &mut self,
        filter: impl Into<Filter>,
        buffers: &mut [IoSliceMut],
    ) -> Result<Message, Error> {
        self.driver.tick();
        let filter = filter.into();
        loop {
            // SAFETY: `recv_moving` ends the operation before the borrow of the buffers ends.
            let room = unsafe { list(buffers.iter_mut().map(|it| (&raw mut **it).cast_const())) }?;
            let narrowed = self.driver.engine.pass_stalled(filter);
            if let Some(result) = self.recv_moving([filter, narrowed], room) {
                return result;
            }
        }
    }
}
