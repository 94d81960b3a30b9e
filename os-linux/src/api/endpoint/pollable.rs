//! An endpoint in someone else's event loop.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use super::Endpoint;
use crate::driver::Driver;
use crate::sys::clock;
use crate::transport::port::Port;
use crate::{PeerId, SetupError, Waiting, Waker};

impl Endpoint {
    /// Prepares for a sleep on this endpoint's descriptor, and returns whether that is safe.
    ///
    /// After `true`, the descriptor becomes readable once there is anything to do: a message, room,
    /// a new peer, a death or a timer. That holds until the next call on the endpoint, for level and
    /// edge triggers alike. After `false`, something has happened since the last `arm`: take what
    /// there is, and arm again. What was left untaken before that does not prevent a sleep.
    ///
    /// With [`Waiting::BusyPoll`] it is always `false`.
    ///
    /// ```
    /// use rustix::event::{PollFd, PollFlags, poll};
    /// use transom_linux::{Endpoint, Event};
    ///
    /// let mut server = Endpoint::bind("polled-in-the-docs")?;
    /// let client = std::thread::spawn(|| Endpoint::new()?.connect("polled-in-the-docs"));
    /// while !matches!(server.try_event(), Some(Event::Joined(_))) {
    ///     if server.arm() {
    ///         poll(&mut [PollFd::new(&server, PollFlags::IN)], None)?;
    ///     }
    /// }
    /// client.join().unwrap()?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[must_use = "after `false`, the descriptor may never become readable"]
    #[doc(alias("epoll"))]
    pub fn arm(&mut self) -> bool {
        self.driver.arm()
    }

    /// Stops waking a peer on shared memory or in a window, so that one wake-up can serve a whole burst.
    ///
    /// Messages and room still reach the peer at once, and it sees them if it polls. If it sleeps, it
    /// may do so until [`uncork`](Self::uncork), so call that before any wait. Other peers are unaffected,
    /// and the cork ends with this peer's session.
    #[doc(alias("batch", "coalesce", "MSG_MORE"))]
    pub fn cork(&mut self, peer: PeerId) {
        self.driver.engine.cork(peer, Port::may_cork);
    }

    /// Ends a [`cork`](Self::cork), and wakes the peer if it would have been woken meanwhile.
    pub fn uncork(&mut self, peer: PeerId) {
        self.driver.engine.uncork(peer).into_iter().for_each(|port| port.medium.ring());
    }

    /// What makes a wait end as if its deadline had passed, or [`arm`](Self::arm) return `false`.
    /// It is for the C library: every call that waits must then go through [`within`](Self::within).
    #[doc(hidden)]
    pub fn waker(&mut self) -> Result<Arc<Waker>, SetupError> {
        let Driver { spinner, poller, .. } = &mut *self.driver;
        match &spinner.waker {
            Some(waker) => Ok(waker.clone()),
            None => Ok(spinner.waker.insert(Waker::new(poller)?.into()).clone()),
        }
    }
}

impl Driver {
    pub(crate) fn arm(&mut self) -> bool {
        // An edge comes only to a set that has been drained.
        if self.has_news() || self.serve() || self.config.waiting == Waiting::BusyPoll {
            return false;
        }
        // Serving has taken the waker's ring too.
        if self.spinner.is_woken() || self.poller.need_timer().is_err() {
            return false;
        }
        let until = self.prepare_for_descriptors(clock::now()).filter(|_| !self.has_news());
        until.inspect(|&until| self.poller.wake_by(until)).is_some()
    }

    /// Whether anything has happened since this was last asked.
    fn has_news(&mut self) -> bool {
        let news = (self.engine.news(), self.notices.count());
        std::mem::replace(&mut self.news, news) != news
    }
}

/// The descriptor to wait on after [`Endpoint::arm`]. Never read it.
impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.poller.as_fd()
    }
}

impl AsRawFd for Endpoint {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
