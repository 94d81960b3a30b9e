//! The side that receives.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use transom_linux::SetupError;
use zerocopy::IntoBytes;

use super::names::{MAX_LINKS, Role};
use crate::error::{Error, Result};
use crate::flow::{Incoming, Inlet, Raw, Sample, Shape};
use crate::link::{
    Kind, LISTENER, Link, Listener, Packet, Party, Settings, Waiter, after, block, now,
};
use crate::types::{Payload, Value};

/// The most publishers that are attached at a time, those that have gone but left samples included.
/// Others wait in the listener's backlog.
const MAX_FEEDS: usize = 2 * Role::Publisher.limit();

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub depth: u32,
    pub lossless: bool,
    pub history: u32,
    pub any_type: bool,
}

/// Receives the samples of all publishers of a [`Topic`](crate::Topic), present and future.
///
/// Each publisher's samples come in order, and publishers take turns. What one has left on closing
/// or dying comes before the samples of the others.
pub struct Subscriber<T: ?Sized = [u8], H = ()> {
    inner: Inner,
    types: PhantomData<fn(&T, H)>,
}

struct Inner {
    /// In the order in which they came.
    feeds: Vec<Incoming>,
    turn: usize,
    /// Whether any feed has ended, or there is none, or one needs its socket.
    needs_care: bool,
    waiter: Waiter,
    listener: Listener,
    /// Why a publisher was refused, until a receive has told.
    error: Option<Error>,
    /// What the feeds that are gone had dropped.
    dropped: u64,
    settings: Settings,
    terms: Terms,
}

impl Inner {
    fn join(&mut self) -> Result<()> {
        let mut join = Packet::new(Kind::JOIN);
        (join.lossless, join.count) = (self.terms.lossless.into(), self.terms.history);
        let names = Role::Publisher.names(&self.settings.name);
        for link in Link::connect(names, &self.settings.admission)? {
            match link {
                Ok(link) => {
                    link.send(join.as_bytes(), &[])?;
                    self.feeds.push(Incoming::new(link, &mut self.waiter)?);
                }
                Err(error) => self.error = Some(error),
            }
        }
        let deadline = after(Duration::from_secs(1));
        while self.feeds.iter().any(Incoming::is_joining) && now() < deadline {
            self.waiter.sleep(deadline);
            self.serve();
        }
        let is_accepted = self.feeds.iter().any(|feed| feed.inlet.is_some());
        self.error.take().filter(|_| !is_accepted).map_or(Ok(()), Err)
    }

    /// Returns whether all callers have been taken.
    fn accept(&mut self) -> Result<bool> {
        for _ in self.feeds.len()..MAX_FEEDS {
            let Some(caller) = self.listener.accept(&self.settings.admission)? else {
                return Ok(true);
            };
            if let Some(link) = caller {
                self.feeds.push(Incoming::new(link, &mut self.waiter)?);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn serve(&mut self) {
        let (ready, known) = (self.waiter.ready(), self.feeds.len());
        if ready.has(LISTENER) {
            let accepted = self.accept().map_err(|error| self.error = Some(error));
            if accepted != Ok(true) {
                self.waiter.retry();
            }
        }
        // A publisher that has ended before a new one came is known to have, and so goes first.
        let has_new = self.feeds.len() != known;
        for index in 0..self.feeds.len() {
            let feed = &self.feeds[index];
            if ready.has_link(&feed.link, feed.token) || has_new {
                self.serve_feed(index);
            }
        }
        self.tidy();
    }

    fn serve_feed(&mut self, index: usize) {
        let Self { settings, terms, .. } = self;
        let was_open = self.feeds[index].inlet.is_some();
        let result = self.feeds[index].serve(&mut self.waiter, |link, (packet, files)| {
            let types = match packet.kind {
                Kind::OFFER => packet.types(),
                Kind::REFUSAL => return Err(packet.refused("subscribers", MAX_LINKS)),
                _ => return Err(SetupError::Handshake("it made no offer").into()),
            };
            let shape = Shape { payload: types[0].size(), header: types[1].size() };
            if !terms.any_type {
                settings.matches(types)?;
            }
            Inlet::new(link, (packet, files), shape, terms.depth)
        });
        if let Err(error) = result {
            self.error = Some(error);
        }
        // If both sides have joined at once, each has called the other.
        let writer = |feed: &Incoming| feed.inlet.as_ref().map(|inlet| inlet.writer);
        if let Some(new) = writer(&self.feeds[index]).filter(|_| !was_open)
            && self.feeds.iter().filter(|&feed| writer(feed) == Some(new)).count() > 1
        {
            (self.feeds[index].inlet, self.feeds[index].has_ended) = (None, true);
        }
    }

    fn tidy(&mut self) {
        for mut feed in self.feeds.extract_if(.., |feed| feed.is_over()) {
            feed.leave();
            let dropped = feed.inlet.map_or(0, |inlet| inlet.reader.dropped());
            self.dropped = self.dropped.saturating_add(dropped);
        }
        self.needs_care = self.error.is_some()
            || self.feeds.is_empty()
            || self.feeds.iter().any(|feed| feed.has_ended || feed.awaits_socket());
    }

    /// Points `turn` at the oldest feed that has ended, if there is one.
    #[inline(never)]
    fn take_care(&mut self) -> Result<()> {
        self.tidy();
        if self.feeds.iter().all(Incoming::awaits_socket) {
            self.serve();
        }
        self.turn = self.feeds.iter().position(|feed| feed.has_ended).unwrap_or(self.turn);
        self.error.take().map_or(Ok(()), Err)
    }

    /// The index of the feed that is asked first.
    #[inline(always)]
    fn turn(&self) -> usize {
        if self.turn < self.feeds.len() { self.turn } else { 0 }
    }

    /// That feed's next sample, unless anything else has to be done first.
    #[inline(always)]
    fn take_at_once(&mut self) -> Option<Raw> {
        if self.needs_care || self.waiter.is_due_while_busy() {
            return None;
        }
        let index = self.turn();
        self.feeds.get_mut(index)?.take().inspect(|_| self.turn = index + 1)
    }

    #[inline(always)]
    fn take(&mut self) -> Result<Raw> {
        self.take_at_once().map_or_else(|| self.take_from_any(), Ok)
    }

    #[inline(never)]
    fn wait(&mut self, timeout: Duration) -> Result<Raw> {
        block(self, timeout, Self::take)
    }

    #[inline(never)]
    fn take_from_any(&mut self) -> Result<Raw> {
        if self.waiter.is_due() {
            self.serve();
        }
        if self.needs_care {
            self.take_care()?;
        }
        for _ in 0..self.feeds.len() {
            let index = self.turn();
            self.turn = index + 1;
            let feed = &mut self.feeds[index];
            if let Some(sample) = feed.take() {
                return Ok(sample);
            } else if feed.has_news()
                && let Some(sample) = self.take_again(index)
            {
                return Ok(sample);
            }
        }
        Err(Error::WouldBlock)
    }

    /// A sample is there, but its block has yet to be mapped, or the publisher has overtaken it.
    #[cold]
    fn take_again(&mut self, index: usize) -> Option<Raw> {
        if self.feeds[index].awaits_socket() && !self.waiter.awaits_retry() {
            self.serve_feed(index);
            self.needs_care = true;
        }
        (0..4).find_map(|_| self.feeds[index].take())
    }
}

impl Party for Inner {
    fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        self.feeds.iter().any(Incoming::has_news)
    }

    fn prepare_to_sleep(&mut self) -> bool {
        self.serve();
        let (mut is_idle, mut was_polling) = (self.error.is_none(), false);
        for feed in &mut self.feeds {
            is_idle &= feed.prepare_to_sleep(&mut was_polling);
        }
        self.waiter.arm(was_polling);
        is_idle
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.feeds.iter_mut().for_each(Incoming::leave);
    }
}

impl<T: Payload + ?Sized, H: Value> Subscriber<T, H> {
    pub(super) fn new(settings: Settings, terms: Terms) -> Result<Self> {
        let role = if terms.lossless { Role::Lossless } else { Role::Newest };
        let mut inner = Inner {
            feeds: Vec::new(),
            turn: 0,
            needs_care: true,
            waiter: Waiter::new(settings.waiting)?,
            listener: role.listen(&settings.name)?,
            error: None,
            dropped: 0,
            settings,
            terms,
        };
        inner.waiter.add_listener(&inner.listener)?;
        inner.join()?;
        Ok(Self { inner, types: PhantomData })
    }

    /// Waits for a sample. A publisher that joins with other types gives one [`Error::Mismatch`].
    #[inline]
    pub fn recv(&mut self) -> Result<Sample<T, H>> {
        self.recv_timeout(Duration::MAX)
    }

    /// As `recv`, or [`Error::WouldBlock`].
    #[inline]
    pub fn try_recv(&mut self) -> Result<Sample<T, H>> {
        self.inner.take().map(Sample::new)
    }

    /// As `recv`, or [`Error::TimedOut`]. With a timeout of zero, it is [`try_recv`](Self::try_recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Sample<T, H>> {
        let raw = self.inner.take_at_once().map_or_else(|| self.inner.wait(timeout), Ok);
        raw.map(Sample::new)
    }

    /// How many samples it is known to have missed, of all publishers.
    pub fn dropped(&self) -> u64 {
        let inlets = self.inner.feeds.iter().filter_map(|feed| feed.inlet.as_ref());
        inlets.fold(self.inner.dropped, |sum, inlet| sum.saturating_add(inlet.reader.dropped()))
    }

    /// How many publishers it has, those that have gone but left samples included.
    pub fn publishers(&mut self) -> usize {
        self.inner.serve();
        self.inner.feeds.iter().filter(|feed| feed.inlet.is_some()).count()
    }

    /// Prepares for a sleep on its descriptor, and returns whether that is safe. After `true`, the
    /// descriptor becomes readable once there is anything to do, for level and edge triggers
    /// alike. After `false`, receive and arm again.
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&mut self) -> bool {
        self.inner.arm()
    }
}

/// The descriptor to wait on after [`Subscriber::arm`]. Never read it.
impl<T: ?Sized, H> AsFd for Subscriber<T, H> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.waiter.as_fd()
    }
}

impl<T: ?Sized, H> std::fmt::Debug for Subscriber<T, H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscriber")
            .field("topic", &self.inner.settings.name)
            .finish_non_exhaustive()
    }
}
