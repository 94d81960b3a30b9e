//! Receiving without knowing what will come: a look first, or one buffer for many messages.

use super::Endpoint;
use crate::{Claim, Completion, Error, Filter, Message, OpId, PostError, Spans};

impl Endpoint {
    /// The message that a receive with this filter would get now. It stays where it is.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.send(peer.tag(7).data(99), b"four")?;
    /// let message = endpoint.peek(Filter::ANY_TAG).unwrap();
    /// assert_eq!((message.tag, message.len, message.data), (7, 4, Some(99)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("probe", "iprobe"))]
    pub fn peek(&mut self, filter: impl Into<Filter>) -> Option<Message> {
        self.driver.tick();
        self.driver.engine.peek(filter.into())
    }

    /// [`peek`](Self::peek), and only a receive with the claim as its filter can then get the message.
    /// If that receive times out with a part of the message, the message goes back unclaimed.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.send(peer, b"mine")?;
    /// let claim = endpoint.claim(peer).unwrap();
    /// assert_eq!(endpoint.peek(peer), None);
    ///
    /// let mut buffer = vec![0; claim.message.len];
    /// endpoint.recv_from(claim, &mut buffer)?;
    /// assert_eq!(buffer, b"mine");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("mprobe"))]
    pub fn claim(&mut self, filter: impl Into<Filter>) -> Option<Claim> {
        self.driver.tick();
        self.driver.engine.claim(filter.into())
    }

    /// Drops the message that [`peek`](Self::peek) would find, or fails with [`Error::WouldBlock`].
    /// Its send succeeds.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.send(peer, b"unwanted")?;
    /// assert_eq!(endpoint.discard(peer)?.len, 8);
    /// assert_eq!(endpoint.discard(peer), Err(Error::WouldBlock));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn discard(&mut self, filter: impl Into<Filter>) -> Result<Message, Error> {
        self.driver.tick();
        self.driver.engine.discard(filter.into())
    }

    /// How much of the [`reserve`](crate::Config::reserve) unexpected messages have left. Once that
    /// is less than a message takes, its sender has to wait.
    #[doc(hidden)]
    pub fn reserve_left(&self) -> usize {
        self.driver.engine.reserve_left()
    }

    /// Accepts a buffer for many messages, which it places one after the other at multiples of 8.
    ///
    /// Each has a [`Completion`] with this id. The one without `more` returns the buffer: after the
    /// message that leaves fewer than `min_free` bytes, or when the receive is cancelled.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let op = endpoint.post_multi_recv(peer, vec![0; 64], 50)?;
    /// endpoint.send(peer, b"one")?;
    /// endpoint.send(peer, b"two")?;
    ///
    /// let Event::Joined(_) = endpoint.next_event() else { panic!() };
    /// let Event::Completed(first) = endpoint.next_event() else { panic!() };
    /// assert_eq!((endpoint.received(&first), first.more), (&b"one"[..], true));
    /// let last = endpoint.wait(op)?;
    /// assert_eq!((endpoint.received(&last), last.offset), (&b"two"[..], 8));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn post_multi_recv(
        &mut self,
        filter: impl Into<Filter>,
        buffer: Vec<u8>,
        min_free: usize,
    ) -> Result<OpId, PostError> {
        self.post(buffer, false, |core, room| core.post_multi_recv(filter.into(), room, min_free))
    }

    /// [`post_multi_recv`](Self::post_multi_recv), into a buffer that the caller keeps.
    pub fn post_multi_recv_raw(
        &mut self,
        filter: impl Into<Filter>,
        buffer: Spans,
        min_free: usize,
    ) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let buffer = self.locate(buffer)?;
        self.driver.tick();
        self.driver.engine.post_multi_recv(filter.into(), buffer, min_free)
    }

    /// The bytes of a completed receive, also in a buffer for many that the endpoint still has.
    /// Empty after an error, and for a raw operation.
    pub fn received<'a>(&'a self, done: &'a Completion) -> &'a [u8] {
        let buffer = self.driver.held.buffer(done.op).unwrap_or(&done.buffer);
        let len = done.result.map_or(0, |message| message.len);
        buffer.get(done.offset..).and_then(|rest| rest.get(..len)).unwrap_or_default()
    }
}
