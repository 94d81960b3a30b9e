//! Waiting for earlier operations, or dropping them.

use super::{Endpoint, Timed};
use crate::sys::clock::NEVER;
use crate::{Error, OpId, PeerId};

impl Endpoint {
    /// Waits until every earlier send, write, read and atomic to `peer` has completed, and the peer
    /// has taken them all from the link.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.post_send(peer.tag(1).options(Options::SILENT), vec![0; 50_000])?;
    /// endpoint.flush(peer)?;
    /// assert_eq!(endpoint.peek(Filter::tag(1)).map(|message| message.len), Some(50_000));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("fence"))]
    pub fn flush(&mut self, peer: PeerId) -> Result<(), Error> {
        self.timed(NEVER).flush(peer)
    }

    /// [`flush`](Self::flush), for every peer. It waits for all of them, and returns the first error.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 4], Rights::WRITE, None)?;
    /// endpoint.post_write(peer.at(key, 0).options(Options::SILENT), b"done".into())?;
    /// endpoint.flush_all()?;
    /// assert_eq!(endpoint.registered(key)?, b"done");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flush_all(&mut self) -> Result<(), Error> {
        self.timed(NEVER).flush_all()
    }

    /// Accepts a [`flush`](Self::flush). It holds no later operation back.
    pub fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.driver.tick();
        self.driver.engine.post_flush(peer)
    }

    /// Accepts an operation that completes once the peer has received or stored every send that has
    /// completed here. Unlike a flush it waits for no open operation, except an earlier flush.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.post_send(peer.tag(1), vec![0; 1 << 20])?; // Nothing receives it.
    /// endpoint.send(peer.tag(2), b"short")?;
    /// let receipt = endpoint.post_receipt(peer)?;
    /// endpoint.wait(receipt)?.result?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn post_receipt(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.driver.engine.post_receipt(peer)
    }

    /// Cancels every send, write, read and atomic to `peer` that has not begun to travel.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let sends: Vec<_> = (0..1000).map(|_| endpoint.post_send(peer, vec![0; 8000])).collect();
    /// endpoint.purge(peer);
    /// let last = sends.into_iter().last().unwrap()?;
    /// assert_eq!(endpoint.wait(last)?.result, Err(Error::Cancelled));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn purge(&mut self, peer: PeerId) {
        self.driver.engine.purge(peer);
    }
}

impl Timed<'_> {
    /// See [`Endpoint::flush`].
    pub fn flush(&mut self, peer: PeerId) -> Result<(), Error> {
        let op = self.driver.engine.post_flush(peer)?;
        self.finish_send(op)?;
        let driver = &mut *self.driver;
        driver.held.sweep(|op| driver.engine.is_over(op));
        Ok(())
    }

    /// See [`Endpoint::flush_all`].
    pub fn flush_all(&mut self) -> Result<(), Error> {
        let peers: Vec<_> = self.driver.engine.links().map(|(peer, _)| peer).collect();
        // Progress serves all links at once, so waiting for one after the other costs nothing.
        peers.into_iter().map(|peer| self.flush(peer)).fold(Ok(()), Result::and)
    }
}
