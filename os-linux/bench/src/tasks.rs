//! Transom and Unix sockets on tokio, each with a runtime of one thread.

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::runtime::{Builder, Runtime};
use transom_linux::{AsyncEndpoint, PeerId};

use crate::pipe::{Pipe, fills};
use crate::socket::Socket;
use crate::transom::Link;

/// A [`Pipe`] with one link, for a task.
#[allow(async_fn_in_trait)]
pub trait AsyncPipe {
    async fn send(&mut self, message: &[u8]) -> Result<()>;
    async fn recv(&mut self, buffer: &mut [u8]) -> Result<()>;
}

impl AsyncPipe for (AsyncEndpoint, PeerId) {
    async fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.0.send(self.1, message).await?)
    }

    async fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        fills(self.0.recv_from(self.1, buffer).await?.len, buffer)
    }
}

/// A stream is read through a buffer, as a codec would, which spares a socket most reads.
impl<S: AsyncRead + AsyncWrite + Unpin> AsyncPipe for BufReader<S> {
    async fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.write_all(message).await?)
    }

    async fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        Ok(self.read_exact(buffer).await.map(drop)?)
    }
}

pub struct Tokio<P> {
    pub pipe: P,
    pub runtime: Runtime,
}

impl<P> Tokio<P> {
    pub fn new(open: impl Future<Output = Result<P>>) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().build()?;
        Ok(Self { pipe: runtime.block_on(open)?, runtime })
    }
}

pub fn endpoint(link: Link) -> Result<Tokio<(AsyncEndpoint, PeerId)>> {
    Tokio::new(async { Ok((AsyncEndpoint::new(link.endpoint)?, link.peers[0])) })
}

pub fn socket(mut socket: Socket) -> Result<Tokio<BufReader<UnixStream>>> {
    let socket = socket.links.remove(0);
    socket.set_nonblocking(true)?;
    Tokio::new(async { Ok(BufReader::new(UnixStream::from_std(socket)?)) })
}

impl<P: AsyncPipe> Pipe for Tokio<P> {
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        self.runtime.block_on(self.pipe.send(message))
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.runtime.block_on(self.pipe.recv(buffer))
    }
}
