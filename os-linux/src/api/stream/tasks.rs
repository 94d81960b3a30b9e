//! A listener and a stream for tokio.

use std::io;
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop::{cooperative, poll_proceed};

use super::acceptor::Acceptor;
use super::duplex::{Duplex, Target};
use crate::api::endpoint::shared::{Attempt, Hub, State, Ticket};
use crate::{AsyncEndpoint, Config, Credentials};

fn endpoint(config: Config, name: Option<&str>) -> io::Result<AsyncEndpoint> {
    let (endpoint, deaf) = super::setup::endpoint(config, name)?;
    let endpoint = AsyncEndpoint::new(endpoint)?;
    endpoint.hub().lock().deaf = deaf;
    Ok(endpoint)
}

/// Accepts byte streams, as tokio's `UnixListener` does. Dropping it frees the name, and leaves its
/// streams open.
pub struct AsyncListener {
    acceptor: Acceptor,
    ticket: Ticket,
    endpoint: AsyncEndpoint,
}

impl AsyncListener {
    /// Listens at any address that [`Endpoint::bind`](crate::Endpoint::bind) takes.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O enabled.
    pub fn bind(name: &str) -> io::Result<Self> {
        Self::bind_with(Config::new(), name)
    }

    /// As `bind`, with settings.
    pub fn bind_with(config: Config, name: &str) -> io::Result<Self> {
        let endpoint = endpoint(config, Some(name))?;
        Ok(Self {
            acceptor: Acceptor::new(endpoint.hub().clone()),
            ticket: Ticket::default(),
            endpoint,
        })
    }

    /// Waits for a client, and says who it is if it is a process on this host. Dropping the future
    /// loses none.
    pub async fn accept(&self) -> io::Result<(AsyncStream, Option<Credentials>)> {
        let duplex = cooperative(self.acceptor.accept()).await?;
        let credentials = duplex.credentials;
        Ok((AsyncStream::new(duplex, self.endpoint.clone()), credentials))
    }

    /// [`accept`](Self::accept), for a `Future` or a `Stream` that is written by hand.
    pub fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<AsyncStream>> {
        let duplex = ready!(self.acceptor.poll_accept(&mut self.ticket, cx))?;
        Poll::Ready(Ok(AsyncStream::new(duplex, self.endpoint.clone())))
    }
}

/// Bytes in both directions, as on tokio's `UnixStream`. It ends as a [`Stream`](crate::Stream)
/// does, and either kind may be at its other end.
pub struct AsyncStream {
    duplex: Duplex,
    reader: Ticket,
    writer: Ticket,
    _endpoint: AsyncEndpoint,
}

impl AsyncStream {
    fn new(duplex: Duplex, endpoint: AsyncEndpoint) -> Self {
        Self { duplex, reader: Ticket::default(), writer: Ticket::default(), _endpoint: endpoint }
    }

    /// See [`Stream::connect`](crate::Stream::connect).
    pub async fn connect(name: &str) -> io::Result<Self> {
        Self::connect_with(Config::new(), name).await
    }

    /// As `connect`, with settings.
    pub async fn connect_with(config: Config, name: &str) -> io::Result<Self> {
        let endpoint = endpoint(config, None)?;
        let peer = endpoint.connect(name).await?;
        Ok(Self::new(Duplex::new(endpoint.hub().clone(), peer), endpoint))
    }

    /// Who the peer is, if it is a process on this host.
    pub fn credentials(&self) -> Option<Credentials> {
        self.duplex.credentials
    }
}

/// Yields now and then, so that a stream that is always ready does not starve other tasks.
fn poll<T>(
    (hub, ticket): (&Hub, &mut Ticket),
    cx: &mut Context,
    attempt: impl FnOnce(&mut State) -> Attempt<io::Result<T>>,
) -> Poll<io::Result<T>> {
    let budget = ready!(poll_proceed(cx));
    let result = ready!(hub.poll(ticket, cx, attempt));
    budget.made_progress();
    Poll::Ready(result)
}

impl Target for ReadBuf<'_> {
    fn room(&self) -> usize {
        self.remaining()
    }

    fn ready(&mut self) -> &mut [u8] {
        let filled = self.filled().len();
        &mut self.initialized_mut()[filled..]
    }

    fn advance(&mut self, len: usize) {
        ReadBuf::advance(self, len);
    }

    fn put(&mut self, bytes: &[u8]) {
        self.put_slice(bytes);
    }
}

impl AsyncRead for AsyncStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { duplex, reader, .. } = self.get_mut();
        let read = |state: &mut State| duplex.read(state, buffer);
        poll((&duplex.hub, reader), cx, read).map_ok(drop)
    }
}

impl AsyncWrite for AsyncStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { duplex, writer, .. } = self.get_mut();
        poll((&duplex.hub, writer), cx, |state| duplex.write(state, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { duplex, writer, .. } = self.get_mut();
        if !duplex.is_carried {
            return Poll::Ready(Ok(()));
        }
        poll((&duplex.hub, writer), cx, |state| duplex.flush(state))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.duplex.shutdown(Shutdown::Write)?;
        self.poll_flush(cx)
    }
}

impl std::fmt::Debug for AsyncListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AsyncListener").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for AsyncStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("AsyncStream");
        fields.field("credentials", &self.credentials()).finish_non_exhaustive()
    }
}
