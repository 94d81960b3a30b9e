//! The calls that accept an operation now, and complete it later.

#![allow(unsafe_code)]

use transom_core::endpoint::posted_apart;

use super::Endpoint;
use crate::sys::clock::NEVER;
use crate::transport::port::Core;
use crate::{Completion, Error, Filter, OpId, PostError, Spans, To};

impl Endpoint {
    /// Accepts a send of any length. It completes exactly once, and `message` comes back with that.
    /// After a [silent](crate::Options::SILENT) success, the endpoint drops it.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let send = endpoint.post_send(peer.tag(1).options(Options::DELIVERED), b"signed for".into())?;
    /// endpoint.progress();
    /// assert!(endpoint.within(std::time::Duration::ZERO).wait(send).is_err());
    ///
    /// endpoint.recv_from(Filter::tag(1), &mut [0; 10])?;
    /// assert_eq!(endpoint.wait(send)?.buffer, b"signed for");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[doc(alias("isend"))]
    pub fn post_send(&mut self, to: impl Into<To>, message: Vec<u8>) -> Result<OpId, PostError> {
        let to = to.into();
        self.post(message, to.is_silent(), |core, spans| core.post_send(to, spans))
    }

    /// Accepts a receive into the `buffer.len()` bytes of `buffer`. It completes exactly once, and
    /// `buffer` comes back with that.
    #[inline]
    #[doc(alias("irecv"))]
    pub fn post_recv(
        &mut self,
        filter: impl Into<Filter>,
        buffer: Vec<u8>,
    ) -> Result<OpId, PostError> {
        self.post(buffer, false, |core, spans| core.post_recv(filter.into(), spans))
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        mut buffer: Vec<u8>,
        silent: bool,
        post: impl FnOnce(&mut Core, Spans) -> Result<OpId, Error>,
    ) -> Result<OpId, PostError> {
        let driver = &mut *self.driver;
        let bytes = std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the vector's bytes do not move with it, and `held` keeps it, untouched, until
        // the operation has completed.
        let op = match post(&mut driver.engine, unsafe { Spans::one(bytes) }) {
            Ok(op) => op,
            Err(error) => return Err(PostError { error, buffer }),
        };
        driver.held.keep(op, silent).buffer = buffer;
        driver.tick();
        Ok(op)
    }

    /// [`post_send`](Self::post_send), from buffers that the caller keeps. Making [`Spans`] is the
    /// `unsafe` promise to do so.
    #[inline(always)]
    pub fn post_send_raw(&mut self, to: impl Into<To>, message: Spans) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let message = self.locate(message)?;
        self.driver.tick();
        let to = to.into();
        // Even a short message from a segment can be viewed.
        let driver = &mut *self.driver;
        if !driver.segments.holds(&message) {
            return driver.engine.post_send(to, message);
        }
        posted_apart(move || {
            let (op, passed) = driver.post_send(to, message, true)?;
            if passed.is_some() {
                driver.held.keep(op, to.is_silent()).passed = passed;
            }
            Ok(op)
        })
    }

    /// [`post_recv`](Self::post_recv), into buffers that the caller keeps.
    #[inline(always)]
    pub fn post_recv_raw(
        &mut self,
        filter: impl Into<Filter>,
        buffer: Spans,
    ) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let buffer = self.locate(buffer)?;
        // Whatever call takes its completion keeps house.
        self.driver.engine.post_recv(filter.into(), buffer)
    }

    /// Waits for one operation's completion, which then does not come as an event. Fails only with
    /// [`Error::UnknownOperation`], if that completion has been taken or was silent.
    #[inline(always)]
    pub fn wait(&mut self, op: OpId) -> Result<Completion, Error> {
        self.timed(NEVER).wait(op)
    }

    /// Whether an operation's completion has been taken, or was silent.
    pub fn is_over(&self, op: OpId) -> bool {
        self.driver.engine.is_over(op)
    }

    /// Cancels an operation unless it has matched or begun to travel. Either way it completes once:
    /// with [`Error::Cancelled`] if this took effect. For a large send, the receiver decides.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let receive = endpoint.post_recv(peer, vec![0; 8])?;
    /// endpoint.cancel(receive);
    /// assert_eq!(endpoint.wait(receive)?.result, Err(Error::Cancelled));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&mut self, op: OpId) {
        self.driver.engine.cancel(op);
    }

    /// Completes an operation now, whatever the peer does: with [`Error::TimedOut`], unless it had
    /// completed already. It is what a blocking call does at its deadline.
    pub fn abort(&mut self, op: OpId) {
        self.driver.engine.abort(op, Error::TimedOut);
    }
}
