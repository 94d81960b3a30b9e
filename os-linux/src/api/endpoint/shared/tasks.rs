//! A handle for tokio. A task of its own runs the endpoint.

#![allow(unsafe_code)]

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::task::coop::cooperative;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::hub::Hub;
use super::receive::Destination;
use super::state::Runner;
use crate::api::endpoint::values::{copying, whole};
use crate::driver::waiter::{Next, Wait};
use crate::error::Doing;
use crate::sys::clock::NEVER;
use crate::{
    Completion, Endpoint, Error, Event, Filter, Message, OpId, PeerId, SetupError, To, Viewed,
};

/// The task that runs an endpoint.
struct Running(AsyncFd<Arc<Hub>>);

impl Running {
    /// Spinning is a yield to the other tasks, and to tokio's own descriptors, between two turns.
    async fn run(self) {
        let (hub, mut wait) = (self.0.get_ref(), Wait::new(NEVER));
        loop {
            wait.took_long();
            let sleeps = match &mut *hub.lock() {
                state if state.closed => return,
                state => {
                    let sleeps = matches!(state.turn(&mut wait), Next::Sleep(_)) && state.arm();
                    if sleeps {
                        state.runner = Runner::Parked(None);
                    }
                    sleeps
                }
            };
            if !sleeps {
                tokio::task::yield_now().await;
            } else if poll_fn(|cx| self.poll_awake(cx)).await.is_err() {
                return;
            }
        }
    }

    fn poll_awake(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        if let Poll::Ready(ready) = self.0.poll_read_ready(cx) {
            return Poll::Ready(ready.map(|mut ready| ready.clear_ready()));
        }
        match &mut self.0.get_ref().lock().runner {
            Runner::Parked(waker) => *waker = Some(cx.waker().clone()),
            _ => return Poll::Ready(Ok(())),
        }
        Poll::Pending
    }
}

/// Once the runtime has gone or a handler has panicked, no call may wait.
impl Drop for Running {
    fn drop(&mut self) {
        let mut state = self.0.get_ref().lock();
        state.closed = true;
        state.wake_all();
    }
}

/// What the handles share, and the running task does not.
struct Owner {
    hub: Arc<Hub>,
    runtime: Handle,
}

async fn close(hub: Arc<Hub>, runtime: Handle) -> Result<(), Error> {
    let deadline = hub.linger().await;
    {
        let mut state = hub.lock();
        if state.driver().can_close_at_once() {
            return state.close(deadline);
        }
        state.closed = true;
        state.wake_all();
    }
    // A window's or a carrier's far side has to answer.
    let closed = runtime.spawn_blocking(move || hub.lock().close(deadline));
    closed.await.unwrap_or(Err(Error::Cancelled))
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !self.hub.maker.is_here() {
            return;
        }
        let mut state = self.hub.lock();
        state.unbind();
        state.driver().release_dropped();
        if state.driver().can_close_at_once() {
            let _ = state.close(0);
        } else {
            drop(state);
            self.runtime.spawn(close(self.hub.clone(), self.runtime.clone()));
        }
    }
}

/// An endpoint for many tasks on tokio. Clones are cheap, and the endpoint closes with the last.
///
/// A task of its own makes progress, so handlers run, and peers are accepted and served, while no
/// call waits. It spins as [`Waiting`](crate::Waiting) says, and lets other tasks run meanwhile.
///
/// # Dropping a future
///
/// | Call | Effect |
/// |---|---|
/// | any receive | No message is lost. One that had matched goes to the next receive that takes it |
/// | [`next_event`](Self::next_event) | No event is lost |
/// | a send | The message arrives whole, or not at all |
/// | [`submit`](Self::submit) | The operation is cancelled, or else goes on unseen |
/// | [`connect`](Self::connect) | A link that was begun goes on, and an event tells of it |
///
/// ```
/// use transom_linux::{AsyncEndpoint, Filter};
///
/// # tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
/// let server = AsyncEndpoint::bind("async-in-the-docs")?;
/// tokio::spawn(async move {
///     while let Ok((request, message)) = server.recv_vec(Filter::UNTAGGED, 4096).await {
///         let _ = server.send(message.peer, &request.to_ascii_uppercase()).await;
///     }
/// });
///
/// let client = AsyncEndpoint::open()?;
/// let peer = client.connect("async-in-the-docs").await?;
/// client.send(peer, b"hello").await?;
/// assert_eq!(client.recv_vec(peer, 4096).await?.0, b"HELLO");
/// # Ok::<(), std::io::Error>(())
/// # })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct AsyncEndpoint(Arc<Owner>);

impl AsyncEndpoint {
    /// Takes an endpoint over, with its peers and operations.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O enabled.
    pub fn new(endpoint: Endpoint) -> Result<Self, SetupError> {
        let (hub, runtime) = (Arc::new(Hub::new(endpoint, Runner::Awake)), Handle::current());
        // SAFETY: the hub keeps its endpoint, and so that descriptor, for as long as it lives.
        let descriptor =
            unsafe { AsyncFd::register_with_interest(hub.clone(), Interest::READABLE) };
        let descriptor = descriptor.doing("join the runtime")?;
        runtime.spawn(Running(descriptor).run());
        Ok(Self(Arc::new(Owner { hub, runtime })))
    }

    /// [`new`](Self::new), on [`Endpoint::new`].
    pub fn open() -> Result<Self, SetupError> {
        Self::new(Endpoint::new()?)
    }

    /// [`new`](Self::new), on [`Endpoint::bind`].
    pub fn bind(name: &str) -> Result<Self, SetupError> {
        Self::new(Endpoint::bind(name)?)
    }

    #[inline]
    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.0.hub
    }

    /// See [`SharedEndpoint::with`](crate::SharedEndpoint::with).
    pub fn with<T>(&self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        self.hub().with(call)
    }

    /// See [`Endpoint::connect`].
    pub async fn connect(&self, name: &str) -> Result<PeerId, SetupError> {
        self.hub().connect(name, None).await
    }

    /// See [`Endpoint::send`]. A message that cannot go at once in one frame is copied first. To
    /// spare that, [`submit`](Self::submit) the send of a vector or a segment.
    #[inline]
    pub async fn send(&self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        cooperative(self.hub().send(to.into(), message)).await
    }

    #[inline]
    async fn receive(&self, filter: Filter, mut target: Destination<'_>) -> Result<Message, Error> {
        cooperative(self.hub().until(|state| state.receive(filter, &mut target))).await
    }

    /// See [`Endpoint::recv`].
    #[inline]
    pub async fn recv(&self, buffer: &mut [u8]) -> Result<Message, Error> {
        self.recv_from(Filter::UNTAGGED, buffer).await
    }

    /// See [`Endpoint::recv_from`]. Where several tasks wait for the same message, any may get it.
    /// For a view, use [`recv_view`](Self::recv_view).
    ///
    /// A message above the eager limit comes by way of a vector, so [`recv_vec`](Self::recv_vec)
    /// spares it a copy. After [`Error::Truncated`], the buffer may not hold the message's start.
    #[inline]
    pub async fn recv_from(
        &self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        self.receive(copying(filter)?, Destination::Slice(buffer)).await
    }

    /// See [`Endpoint::recv_vec`].
    pub async fn recv_vec(
        &self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<(Vec<u8>, Message), Error> {
        let mut bytes = Vec::new();
        let message = self.receive(copying(filter)?, Destination::Vec(&mut bytes, limit)).await?;
        Ok((bytes, message))
    }

    /// See [`Endpoint::recv_view`].
    pub async fn recv_view(
        &self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<Viewed, Error> {
        let filter = filter.into();
        cooperative(self.hub().until(|state| state.receive_view(filter, limit))).await
    }

    /// See [`Endpoint::send_value`].
    pub async fn send_value<T: IntoBytes + Immutable + ?Sized>(
        &self,
        to: impl Into<To>,
        value: &T,
    ) -> Result<(), Error> {
        self.send(to, value.as_bytes()).await
    }

    /// See [`Endpoint::recv_value`].
    pub async fn recv_value<T: FromBytes + IntoBytes>(
        &self,
        filter: impl Into<Filter>,
    ) -> Result<(T, Message), Error> {
        let mut value = T::new_zeroed();
        let message = self.recv_from(filter, value.as_mut_bytes()).await?;
        whole(value, message)
    }

    /// See [`SharedEndpoint::submit`](crate::SharedEndpoint::submit).
    pub async fn submit<E: Into<Error>>(
        &self,
        post: impl FnOnce(&mut Endpoint) -> Result<OpId, E>,
    ) -> Result<Completion, Error> {
        cooperative(self.hub().submit(post)).await
    }

    /// See [`Endpoint::flush`].
    pub async fn flush(&self, peer: PeerId) -> Result<(), Error> {
        self.hub().flush(peer).await
    }

    /// Waits for the next event, other than a completion that a call waits for.
    pub async fn next_event(&self) -> Result<Event, Error> {
        cooperative(self.hub().next_event()).await
    }

    /// Ends a peer's session, and drops all its messages that have not been received.
    pub fn forget(&self, peer: PeerId) {
        self.hub().lock().forget(peer);
    }

    /// See [`Endpoint::close`]. From then on, every call that would wait fails with
    /// [`Error::Cancelled`], in all tasks.
    pub async fn close(&self) -> Result<(), Error> {
        close(self.hub().clone(), self.0.runtime.clone()).await
    }
}

impl std::fmt::Debug for AsyncEndpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AsyncEndpoint").finish_non_exhaustive()
    }
}
