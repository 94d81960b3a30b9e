//! A listener and a stream for threads.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::acceptor::Acceptor;
use super::duplex::{Duplex, Target};
use crate::api::endpoint::shared::{Attempt, State};
use crate::sys::clock::{self, NEVER};
use crate::{Config, Credentials, Endpoint, SharedEndpoint};

/// Accepts byte streams, as `UnixListener` does.
///
/// Clients are answered while any thread waits in [`accept`](Self::accept) or on one of the
/// listener's streams. Dropping the listener frees the name, and leaves those streams open.
///
/// ```
/// use std::io::{Read, Write};
/// use transom_linux::{Listener, Stream};
///
/// let listener = Listener::bind("stream-in-the-docs")?;
/// std::thread::spawn(move || {
///     let (stream, _) = listener.accept()?;
///     std::io::copy(&mut &stream, &mut &stream)
/// });
///
/// let mut stream = Stream::connect("stream-in-the-docs")?;
/// stream.write_all(b"hello")?;
/// stream.shutdown(std::net::Shutdown::Write)?;
/// assert_eq!(std::io::read_to_string(stream)?, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Listener(Acceptor);

impl Listener {
    /// Listens at any address that [`Endpoint::bind`](crate::Endpoint::bind) takes.
    pub fn bind(name: &str) -> io::Result<Self> {
        Self::bind_with(Config::new(), name)
    }

    /// As `bind`, with settings.
    pub fn bind_with(config: Config, name: &str) -> io::Result<Self> {
        let (endpoint, deaf) = super::setup::endpoint(config, Some(name))?;
        let hub = SharedEndpoint::new(endpoint).hub;
        hub.lock().deaf = deaf;
        Ok(Self(Acceptor::new(hub)))
    }

    /// Waits for a client, and says who it is if it is a process on this host.
    pub fn accept(&self) -> io::Result<(Stream, Option<Credentials>)> {
        self.accept_timeout(Duration::MAX)
    }

    /// As `accept`, but it fails with `TimedOut` after this long.
    pub fn accept_timeout(&self, timeout: Duration) -> io::Result<(Stream, Option<Credentials>)> {
        let accepted = self.0.hub.block_on(Some(clock::nanos(timeout)), self.0.accept());
        let duplex = accepted.ok_or(ErrorKind::TimedOut)??;
        let credentials = duplex.credentials;
        Ok((Stream::new(duplex), credentials))
    }

    /// See [`Stream::arm`].
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&self) -> bool {
        self.0.hub.with(Endpoint::arm)
    }
}

/// Bytes in both directions, as on a `UnixStream`. One thread may read through a shared reference
/// while another writes.
///
/// After `flush`, all that was written arrives whatever the writer does next. Over shared memory
/// that is so at once. Over a carrier, `flush` waits until the far side has it, but not until that
/// reads it; a stream that is only dropped goes on delivering for [`linger`](Config::linger).
///
/// A read gives 0 once the peer has shut its side down or dropped it, and fails with
/// `ConnectionReset` if the peer's process has ended without doing either.
pub struct Stream {
    duplex: Duplex,
    read_timeout: AtomicU64,
    write_timeout: AtomicU64,
}

impl Stream {
    fn new(duplex: Duplex) -> Self {
        Self { duplex, read_timeout: NEVER.into(), write_timeout: NEVER.into() }
    }

    /// Waits until a listener has this name and has answered, for up to
    /// [`connect_timeout`](Config::connect_timeout). See also [`fail_fast`](Config::fail_fast).
    pub fn connect(name: &str) -> io::Result<Self> {
        Self::connect_with(Config::new(), name)
    }

    /// As `connect`, with settings.
    pub fn connect_with(config: Config, name: &str) -> io::Result<Self> {
        let (mut endpoint, deaf) = super::setup::endpoint(config, None)?;
        let peer = endpoint.connect(name)?;
        let hub = SharedEndpoint::new(endpoint).hub;
        hub.lock().deaf = deaf;
        Ok(Self::new(Duplex::new(hub, peer)))
    }

    /// Who the peer is, if it is a process on this host.
    pub fn credentials(&self) -> Option<Credentials> {
        self.duplex.credentials
    }

    /// Ends writing, so that the peer reads the end after all that was written, or reading, or both.
    /// Once the peer has heard that reading has ended, its writes fail with `BrokenPipe`.
    ///
    /// Ending writing flushes. `Both` gives that up after [`linger`](Config::linger), and
    /// disconnects the peer either way. If the link is full, `Write` waits that long for room for the
    /// end, which else goes with a later call or with the drop.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.shutdown_within(how, load(&self.write_timeout))
    }

    /// As `shutdown`, with a timeout of its own. The stream's are shared by all its threads.
    #[doc(hidden)]
    pub fn shutdown_within(&self, how: Shutdown, timeout: Duration) -> io::Result<()> {
        let (ended, linger) = (self.duplex.shutdown(how), self.duplex.hub.lock().linger());
        match how {
            Shutdown::Read => ended.map(drop),
            Shutdown::Write => {
                let start = Instant::now();
                // No other call may come that would send it.
                if let Some(end) = ended? {
                    let patience = linger.min(clock::nanos(timeout));
                    let _ = self.run(patience, |state| state.await_sent(end).map(Ok));
                }
                self.flush_within(timeout.saturating_sub(start.elapsed()))
            }
            Shutdown::Both => {
                let flushed = self.run(linger, |state| self.duplex.flush(state));
                self.duplex.disconnect();
                ended.and(flushed)
            }
        }
    }

    /// As `read`, with a timeout of its own.
    #[doc(hidden)]
    pub fn read_within(&self, mut buffer: &mut [u8], timeout: Duration) -> io::Result<usize> {
        self.run(clock::nanos(timeout), |state| self.duplex.read(state, &mut buffer))
    }

    /// As `write`, with a timeout of its own.
    #[doc(hidden)]
    pub fn write_within(&self, bytes: &[u8], timeout: Duration) -> io::Result<usize> {
        self.run(clock::nanos(timeout), |state| self.duplex.write(state, bytes))
    }

    /// As `flush`, with a timeout of its own.
    #[doc(hidden)]
    pub fn flush_within(&self, timeout: Duration) -> io::Result<()> {
        if !self.duplex.is_carried {
            return Ok(());
        }
        self.run(clock::nanos(timeout), |state| self.duplex.flush(state))
    }

    /// Has each later read fail with `TimedOut` after this long.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) {
        self.read_timeout.store(timeout.map_or(NEVER, clock::nanos), Relaxed);
    }

    /// As `set_read_timeout`, for writes and flushes.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) {
        self.write_timeout.store(timeout.map_or(NEVER, clock::nanos), Relaxed);
    }

    /// [`Endpoint::arm`], for an event loop that makes its calls with a timeout of zero. A listener
    /// and its streams share one descriptor, so try each of them first, and arm any one.
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&self) -> bool {
        self.duplex.hub.with(Endpoint::arm)
    }

    fn run<T>(
        &self,
        timeout: u64,
        attempt: impl FnMut(&mut State) -> Attempt<io::Result<T>>,
    ) -> io::Result<T> {
        let result = self.duplex.hub.block(Some(timeout), attempt);
        result.unwrap_or_else(|| Err(ErrorKind::TimedOut.into()))
    }
}

fn load(timeout: &AtomicU64) -> Duration {
    match timeout.load(Relaxed) {
        NEVER => Duration::MAX,
        nanos => Duration::from_nanos(nanos),
    }
}

impl Target for &mut [u8] {
    fn room(&self) -> usize {
        self.len()
    }

    fn ready(&mut self) -> &mut [u8] {
        self
    }

    fn advance(&mut self, len: usize) {
        *self = &mut std::mem::take(self)[len..];
    }

    fn put(&mut self, bytes: &[u8]) {
        self[..bytes.len()].copy_from_slice(bytes);
        self.advance(bytes.len());
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_within(buffer, load(&self.read_timeout))
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_within(bytes, load(&self.write_timeout))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flush_within(load(&self.write_timeout))
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self).flush()
    }
}

/// The descriptor to wait on after [`Listener::arm`]. Never read it.
impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.hub.as_raw_fd()
    }
}

/// The descriptor to wait on after [`Stream::arm`]. Never read it.
impl AsRawFd for Stream {
    fn as_raw_fd(&self) -> RawFd {
        self.duplex.hub.as_raw_fd()
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("credentials", &self.credentials()).finish_non_exhaustive()
    }
}
