//! Active messages.

use super::{Endpoint, Timed};
use crate::sys::clock::NEVER;
use crate::{Active, Error, Packer, To};

impl Endpoint {
    /// Has progress call `handler` for each active message with this id, below
    /// [`MAX_HANDLERS`](crate::MAX_HANDLERS). Any send to [`PeerId::active`](crate::PeerId::active)
    /// is one. A message of more than one frame is first fetched into a buffer of the endpoint's,
    /// and its send completes after the handler has run.
    ///
    /// A handler that panics has handled its message. The panic comes out of the next call that
    /// waits, polls in vain or closes, and the endpoint can be used on.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let (answers, answer) = std::sync::mpsc::channel();
    /// endpoint.set_handler(1, |request| {
    ///     request.reply(2, request.header * 2, request.payload).unwrap();
    /// })?;
    /// endpoint.set_handler(2, move |reply| answers.send(reply.header).unwrap())?;
    ///
    /// endpoint.send(peer.active(1, 21), b"payload")?;
    /// assert_eq!(endpoint.run_until(|| answer.try_recv().ok()), 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("active message", "callback"))]
    pub fn set_handler(
        &mut self,
        id: u32,
        mut handler: impl FnMut(&mut Active<'_>) + Send + 'static,
    ) -> Result<(), Error> {
        let panics = self.driver.panics.clone();
        let handler = move |active: &mut Active<'_>| panics.catch(|| handler(active));
        self.driver.engine.replace_handler(id, Some(Box::new(handler)))
    }

    /// Drops the handler for an id. Its messages then give [`Event::UnknownId`](crate::Event::UnknownId).
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.set_handler(5, |fetched| assert_eq!(fetched.payload, [7; 50_000]))?;
    /// endpoint.send(peer.active(5, 0), &[7; 50_000])?;
    ///
    /// endpoint.clear_handler(5)?;
    /// endpoint.send(peer.active(5, 0), b"unheard")?;
    /// let Event::Joined(_) = endpoint.next_event() else { panic!() };
    /// let Event::UnknownId(unknown) = endpoint.next_event() else { panic!() };
    /// assert_eq!((unknown.id, unknown.total), (5, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn clear_handler(&mut self, id: u32) -> Result<(), Error> {
        self.driver.engine.replace_handler(id, None)
    }

    /// [`try_send`](Self::try_send), for up to `most` bytes that `pack` writes straight into shared
    /// memory. It is called only if there is room. Returns how many it wrote.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// endpoint.try_send_with(peer, 64, |packer| {
    ///     packer.push(b"packed ");
    ///     packer.push(b"in place");
    /// })?;
    /// let mut buffer = [0; 64];
    /// let message = endpoint.recv(&mut buffer)?;
    /// assert_eq!(&buffer[..message.len], b"packed in place");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_send_with(
        &mut self,
        to: impl Into<To>,
        most: usize,
        pack: impl FnOnce(&mut Packer<'_>),
    ) -> Result<usize, Error> {
        let result = self.driver.engine.try_send_with(to.into(), most, pack);
        self.tried(result)
    }

    /// Makes progress, and so runs handlers and serves registered memory, until `look` finds
    /// something. It may sleep in between, so only what progress changes is sure to be noticed.
    #[inline]
    pub fn run_until<T>(&mut self, look: impl FnMut() -> Option<T>) -> T {
        self.timed(NEVER).run_until(look).expect("there is no deadline")
    }
}

impl Timed<'_> {
    /// See [`Endpoint::run_until`].
    #[inline]
    pub fn run_until<T>(&mut self, mut look: impl FnMut() -> Option<T>) -> Result<T, Error> {
        self.driver.tick();
        self.driver.watch(self.deadline, move |_| look()).ok_or(Error::TimedOut)
    }
}
