//! A publisher, subscriber or server that one task owns.

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::{coop::consume_budget, yield_now};

use crate::error::{Error, Result, os};
use crate::types::{Payload, Value};
use crate::{Publisher, Request, Sample, Server, Subscriber};

/// A [`Publisher`], [`Subscriber`] or [`Server`] whose waiting calls are futures. It derefs to that
/// for the others. Dropping a future loses nothing, so each is safe in `select!` and `timeout`.
///
/// ```
/// use transom_topics::{Async, Topic};
///
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// let topic = Topic::new("async-in-the-docs");
/// let mut subscriber = Async::new(topic.subscriber()?)?;
/// Async::new(topic.publisher()?)?.publish(b"hello").await?;
/// assert_eq!(subscriber.recv().await?.to_vec(), b"hello");
/// # Ok::<(), std::io::Error>(()) })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Async<P> {
    file: AsyncFd<OwnedFd>,
    party: P,
}

#[allow(unsafe_code)]
pub(super) fn register(party: &impl AsFd) -> Result<AsyncFd<OwnedFd>> {
    let file = party.as_fd().try_clone_to_owned().map_err(os("duplicate a descriptor"))?;
    // SAFETY: it owns the descriptor, and nothing here replaces that.
    let registered = unsafe { AsyncFd::register_with_interest(file, Interest::READABLE) };
    registered.map_err(os("register with tokio"))
}

impl<P: AsFd> Async<P> {
    /// Registers it with the runtime.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O enabled.
    pub fn new(party: P) -> Result<Self> {
        Ok(Self { file: register(&party)?, party })
    }

    async fn until<T>(
        &mut self,
        attempt: fn(&mut P) -> Result<T>,
        arm: fn(&mut P) -> bool,
    ) -> Result<T> {
        consume_budget().await;
        loop {
            match attempt(&mut self.party) {
                Err(Error::WouldBlock) => {}
                result => return result,
            }
            match arm(&mut self.party) {
                true => self.file.readable().await.map_err(os("wait in tokio"))?.clear_ready(),
                false => yield_now().await,
            }
        }
    }
}

impl<T: Payload + ?Sized, H: Value> Async<Publisher<T, H>> {
    /// Waits until the lossless subscribers have room. The next `loan` then does not block.
    pub async fn ready(&mut self) -> Result<()> {
        self.until(|it| it.ready(Duration::ZERO), Publisher::arm).await
    }

    /// See [`Publisher::publish`].
    pub async fn publish(&mut self, payload: &T) -> Result<()> {
        self.ready().await?;
        self.party.publish(payload)
    }
}

impl<T: Payload + ?Sized, H: Value> Async<Subscriber<T, H>> {
    /// See [`Subscriber::recv`].
    pub async fn recv(&mut self) -> Result<Sample<T, H>> {
        self.until(Subscriber::try_recv, Subscriber::arm).await
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Async<Server<Q, R>> {
    /// See [`Server::recv`]. The request can move to a task of its own, and be answered there.
    pub async fn recv(&mut self) -> Result<Request<Q, R>> {
        self.until(Server::try_recv, Server::arm).await
    }
}

impl<P> Deref for Async<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.party
    }
}

impl<P> DerefMut for Async<P> {
    fn deref_mut(&mut self) -> &mut P {
        &mut self.party
    }
}
