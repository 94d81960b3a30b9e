//! The endpoint: the core's, joined to the descriptors and the clock.

mod active;
mod aliases;
mod blocking;
mod carriers;
mod connect;
mod descriptors;
mod flush;
#[cfg(feature = "gpu")]
mod gpu;
mod lists;
mod peer_info;
mod peers;
mod pollable;
mod posted;
mod probe;
mod rma;
pub(crate) mod shared;
mod values;
pub(crate) mod viewed;
mod windows;
mod zero_copy;

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

pub use blocking::Timed;
pub use peer_info::PeerInfo;
use transom_core::link::out_of_line;

use crate::driver::Driver;
use crate::sys::clock::{self, NEVER};
use crate::sys::fork::Maker;
use crate::{Completion, Config, Error, Event, Filter, Message, PeerId, SetupError, To};

/// Sends to and receives from any number of peers.
///
/// | Style | Buffers | Calls |
/// |---|---|---|
/// | blocking | borrowed | [`send`](Self::send), [`recv`](Self::recv); [`within`](Self::within) adds a deadline |
/// | try | borrowed | [`try_send`](Self::try_send), [`try_recv`](Self::try_recv) |
/// | posted | owned | [`post_send`](Self::post_send), [`post_recv`](Self::post_recv), then [`wait`](Self::wait) or [`next_event`](Self::next_event) |
/// | raw | the caller's promise | [`post_send_raw`](Self::post_send_raw), [`post_recv_raw`](Self::post_recv_raw) |
///
/// # Progress
///
/// There is no background thread. Queued sends, large transfers, new peers and deaths are all dealt
/// with inside calls: every call that waits, any try call that fails, and [`progress`](Self::progress).
/// A call that succeeds at once serves only its own link, and every 10 ms the others too.
/// Only an endpoint with a carrier has a thread, which keeps packets moving between its calls.
///
/// An endpoint belongs to the process that made it. A forked child may drop it, but not use it.
pub struct Endpoint {
    driver: ManuallyDrop<Driver>,
    maker: Maker,
}

impl Endpoint {
    /// An endpoint without a name, with the default [`Config`]. It can only connect.
    pub fn new() -> Result<Self, SetupError> {
        Config::new().open()
    }

    /// An endpoint that others can connect to, with the default [`Config`].
    ///
    /// A plain name has up to [`MAX_NAME`](crate::MAX_NAME) bytes and no colon, and is seen in this
    /// network namespace. A name with a slash is the path of a socket, up to 107 bytes, and is seen
    /// by all who share its folder. A name is free again as soon as its owner has gone.
    ///
    /// Other addresses have a prefix, and any options as `,key=value`. An unknown option is an error.
    ///
    /// | Address | Reaches |
    /// |---|---|
    /// | `window:PATH` | Firmware, over [fixed memory](Self::attach). Each of its sessions is a new peer |
    /// | `udp://HOST:PORT` | Another host, with the feature `udp` |
    /// | `serial:PATH,baud=RATE` | The far end of a serial line, with the feature `serial` |
    /// | `rpmsg:NAME` | Firmware, over the RPMsg channel of that name |
    /// | `unix:NAME` | A process, through its socket and without shared memory |
    /// | `systemd:`, `systemd:NAME` | Whoever calls the socket that the service manager has passed, or the one with that `FileDescriptorName` |
    #[doc(alias("listen"))]
    pub fn bind(name: &str) -> Result<Self, SetupError> {
        Config::new().bind(name)
    }

    pub(crate) fn with_config(config: Config, name: Option<&str>) -> Result<Self, SetupError> {
        let mut driver = Driver::new(config)?;
        name.map(|name| driver.bind(name)).transpose()?;
        Ok(Self { driver: ManuallyDrop::new(driver), maker: Maker::new() })
    }

    /// The blocking calls, with a deadline this far from now.
    #[inline]
    pub fn within(&mut self, timeout: Duration) -> Timed<'_> {
        self.timed(clock::after(timeout))
    }

    /// A receive whose result `then` gets. Inlined, it converts a short message where that is
    /// received, with none of the tests that other results need. It asks for its `timeout`, and reads
    /// the clock, only if it has to wait.
    #[inline(always)]
    #[doc(hidden)]
    pub fn recv_then<T>(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        timeout: impl FnOnce() -> Duration,
        then: impl FnOnce(Result<Message, Error>) -> T,
    ) -> T {
        Timed::recv_then(&mut self.driver, (filter, buffer), move || clock::after(timeout()), then)
    }

    /// The blocking calls, with this deadline.
    pub fn until(&mut self, deadline: Instant) -> Timed<'_> {
        self.within(deadline.saturating_duration_since(Instant::now()))
    }

    #[inline(always)]
    fn timed(&mut self, deadline: u64) -> Timed<'_> {
        Timed { driver: &mut self.driver, deadline }
    }

    /// Waits until an endpoint has this name and has accepted, for up to
    /// [`connect_timeout`](Config::connect_timeout). If there is a link to it already, that is the one.
    pub fn connect(&mut self, name: &str) -> Result<PeerId, SetupError> {
        self.within(self.driver.config.connect_timeout).connect(name)
    }

    /// Sends a message of any length, and returns once `message` is free again: up to the
    /// [`eager_limit`](Config::eager_limit) when it has been copied, and above it when it has been received.
    #[inline(always)]
    pub fn send(&mut self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        self.timed(NEVER).send(to, message)
    }

    /// Waits for an untagged message from any peer.
    #[inline(always)]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Result<Message, Error> {
        self.timed(NEVER).recv(buffer)
    }

    /// Waits for a message that `filter` takes.
    #[inline(always)]
    pub fn recv_from(
        &mut self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        self.timed(NEVER).recv_from(filter, buffer)
    }

    /// Sends a message of at most one buffer (16 KiB by default), now or not at all. After
    /// [`Error::WouldBlock`], an [`Event::Room`] says when to try again.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let mut sent = 0;
    /// while endpoint.try_send(peer, b"tick").is_ok() {
    ///     sent += 1;
    /// }
    /// for _ in 0..sent {
    ///     endpoint.recv(&mut [0; 4])?;
    /// }
    /// while !matches!(endpoint.next_event(), Event::Room(_)) {}
    /// endpoint.try_send(peer, b"tock")?;
    /// assert_eq!(endpoint.try_send(peer, &[0; 20_000]), Err(Error::TooLarge { len: 20_000 }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    #[doc(alias("inject", "backpressure"))]
    pub fn try_send(&mut self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        let result = self.driver.engine.try_send(to.into(), message);
        self.tried(result)
    }

    /// A hint to give after each short send, in a program that then takes a lock or runs any other atomic
    /// instruction. That waits until the peer has given up the message's cache line. With the hint, one
    /// wait serves several messages. A [`SharedEndpoint`](crate::SharedEndpoint) gives it by itself.
    #[inline]
    pub fn prefetch_slots(&mut self, peer: PeerId) {
        self.driver.engine.claim_slots(peer);
    }

    /// Ends a try call. One that has failed makes progress, so that it can succeed in a loop.
    #[inline(always)]
    fn tried<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        if result.is_err() {
            self.progress();
        }
        self.driver.tick();
        result
    }

    /// Receives a message that is here in whole, or fails with [`Error::WouldBlock`]. One that moves
    /// only once it is matched gives [`Error::TooLarge`], and stays for a blocking or posted receive.
    #[inline]
    pub fn try_recv(
        &mut self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        self.driver.tick();
        let filter = filter.into();
        let driver = &mut *self.driver;
        driver.engine.recv_next(filter.copying(), buffer).unwrap_or_else(|| {
            out_of_line(move || {
                // Progress would first store the messages of other peers.
                let front = driver.engine.recv_front(filter.copying(), buffer);
                front.unwrap_or_else(|| {
                    driver.engine.try_recv(filter, buffer).inspect_err(|_| driver.panics.resume())
                })
            })
        })
    }

    /// Waits for the next event.
    #[doc(alias("completion queue", "cq"))]
    pub fn next_event(&mut self) -> Event {
        self.timed(NEVER).next_event().expect("there is no deadline")
    }

    /// The next event, if there is one after a round of progress.
    #[inline]
    pub fn try_event(&mut self) -> Option<Event> {
        self.driver.event().or_else(|| {
            self.progress();
            self.driver.event()
        })
    }

    /// The next event that is waiting already. A loop that takes all that one
    /// [`progress`](Self::progress) has brought can then post receives before more messages are read.
    #[inline]
    pub fn queued_event(&mut self) -> Option<Event> {
        let expected = cfg!(debug_assertions) && self.has_event();
        let event = self.driver.queued_event();
        debug_assert_eq!(event.is_some(), expected);
        event
    }

    /// Whether [`queued_event`](Self::queued_event) would give one. It is short enough for each poll.
    #[inline]
    pub fn has_event(&self) -> bool {
        !self.driver.notices.is_empty() || self.driver.engine.has_event()
    }

    /// [`queued_event`](Self::queued_event), if that is a completion. It takes half the instructions.
    #[inline(always)]
    pub fn queued_completion(&mut self) -> Option<Completion> {
        let done = self.driver.in_turn()?.next_completion()?;
        Some(self.driver.completion(done))
    }

    /// [`queued_completion`](Self::queued_completion), if that is a success which needs no further work,
    /// as that of a short message is. It is short enough to stay in a caller's registers. Any other
    /// event stays, and holds back those after it until another call has taken it.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// # endpoint.next_event();
    /// let [short, roomy] = [2, 4].map(|len| endpoint.post_recv(peer, vec![0; len]).unwrap());
    /// endpoint.send(peer, b"four")?;
    /// endpoint.send(peer, b"four")?;
    /// endpoint.progress();
    /// assert!(endpoint.queued_success().is_none());
    /// assert_eq!(endpoint.queued_completion().map(|done| done.op), Some(short));
    /// let done = endpoint.queued_success().unwrap();
    /// assert_eq!((done.op, &done.buffer[..]), (roomy, &b"four"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn queued_success(&mut self) -> Option<Completion> {
        let done = self.driver.in_turn()?.next_success()?;
        Some(self.driver.completion(done))
    }

    /// Does a bounded amount of work for each peer, without waiting. Returns whether anything moved.
    #[inline]
    #[doc(alias("poll"))]
    pub fn progress(&mut self) -> bool {
        let moved = self.driver.tick_and_reap() | self.driver.engine.progress();
        self.driver.panics.resume();
        moved
    }

    /// [`progress`](Self::progress), for a loop that waits for posted receives. If nothing has moved or
    /// completed, it looks up to `looks` times for a frame, and a look takes about a nanosecond.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let receive = endpoint.post_recv(peer, vec![0; 4])?;
    /// endpoint.send(peer, b"soon")?;
    /// endpoint.poll(64);
    /// assert!(endpoint.queued_completion().is_none());
    /// assert!(matches!(endpoint.queued_event(), Some(Event::Joined(_))));
    /// assert_eq!(endpoint.queued_completion().map(|done| done.op), Some(receive));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn poll(&mut self, looks: u32) -> bool {
        self.progress() || self.linger(looks)
    }

    /// As `poll`, for a loop that takes the completions after each call and posts receives anew. While
    /// one waits, a message for which no receive is posted stays on its link, which spares it the way
    /// through the store. The peers after its sender then have their turn in the next call.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// # endpoint.next_event();
    /// (0..3).try_for_each(|number| endpoint.send(peer, &[number]))?;
    /// for number in 0..3 {
    ///     endpoint.post_recv(peer, vec![0])?;
    ///     endpoint.poll_next(0);
    ///     assert_eq!(endpoint.queued_success().unwrap().buffer, [number]);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline(always)]
    pub fn poll_next(&mut self, looks: u32) -> bool {
        let moved = self.driver.tick_and_reap() | self.driver.engine.progress_to_result();
        self.driver.panics.resume();
        moved || self.linger(looks)
    }

    #[inline(always)]
    fn linger(&mut self, looks: u32) -> bool {
        let engine = &mut self.driver.engine;
        // After a wait, a look at the next slot would only delay the answer by a cache miss.
        looks != 0 && !engine.has_completion() && engine.await_frame(looks) && engine.step()
    }

    /// Gives up the name, goes on with accepted sends for up to [`linger`](Config::linger), fails
    /// the rest and ends every link. Completions and stored messages can still be taken afterwards.
    /// Dropping the endpoint does the same.
    pub fn close(&mut self) -> Result<(), Error> {
        self.within(self.driver.config.linger).close()
    }
}

impl Config {
    /// Makes an endpoint without a name. It can connect, but not be connected to.
    pub fn open(self) -> Result<Endpoint, SetupError> {
        Endpoint::with_config(self, None)
    }

    /// Makes an endpoint under a name. See [`Endpoint::bind`].
    pub fn bind(self, name: &str) -> Result<Endpoint, SetupError> {
        Endpoint::with_config(self, Some(name))
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let peers: Vec<_> = self.peers().collect();
        f.debug_struct("Endpoint").field("peers", &peers).finish_non_exhaustive()
    }
}

impl Drop for Endpoint {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if self.maker.is_here() {
            // SAFETY: this is the last use of the field.
            let mut driver = unsafe { ManuallyDrop::take(&mut self.driver) };
            let _ =
                Timed { deadline: clock::after(driver.config.linger), driver: &mut driver }.close();
        } else {
            self.driver.local.disown();
        }
    }
}
