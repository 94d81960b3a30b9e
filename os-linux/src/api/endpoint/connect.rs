//! Connecting and closing.

use super::Timed;
use crate::driver::Driver;
use crate::sys::clock::{self, MILLISECOND};
use crate::transport::address::Address;
use crate::transport::local;
use crate::{End, Error, PeerId, SetupError};

/// How often `connect` looks for a name that is not there yet.
const RETRY: u64 = 10 * MILLISECOND;

impl Timed<'_> {
    /// See [`Endpoint::connect`](crate::Endpoint::connect).
    pub fn connect(&mut self, name: &str) -> Result<PeerId, SetupError> {
        match Address::parse(name)? {
            Address::Local(name) => self.connect_local(name, true),
            Address::Socket(name) => self.connect_local(name, false),
            Address::Carrier(address) => self.call(None, address),
            Address::Either(window, line) => self.call(Some(*window), line),
            Address::Window(address) => self.connect_window(*address),
        }
    }

    fn connect_local(&mut self, name: &str, shares: bool) -> Result<PeerId, SetupError> {
        let peer = loop {
            match self
                .driver
                .with_switchboard(|switchboard, cx| switchboard.connect(cx, name, shares))
            {
                Err(SetupError::Absent(_) | SetupError::Busy(_))
                    if clock::now() < self.deadline =>
                {
                    self.driver.watch(self.deadline.min(clock::now() + RETRY), |_| None::<()>);
                }
                result => break result?,
            }
        };
        self.driver.switchboard.awaited.insert(peer, None);
        let answer = self.driver.watch(self.deadline, |driver| driver.answer(peer));
        self.driver.switchboard.awaited.remove(&peer);
        answer.unwrap_or_else(|| {
            self.driver.engine.end(peer, End::Disconnected);
            self.driver.reap();
            Err(SetupError::Busy(name.into()))
        })
    }

    /// See [`Endpoint::close`](crate::Endpoint::close). Fails if any send was cut off.
    pub fn close(&mut self) -> Result<(), Error> {
        let driver = &mut *self.driver;
        // No panic may leave the links half closed.
        let panics = std::mem::take(&mut driver.panics);
        driver.unbind();
        let flushed = driver.watch(self.deadline, |driver| driver.is_flushed().then_some(()));
        for peer in driver.engine.links().map(|(peer, _)| peer).collect::<Vec<_>>() {
            driver.engine.end(peer, End::Disconnected);
        }
        driver.engine.cancel_receives();
        driver.reap();
        driver.leave_windows(self.deadline);
        let delivered = driver.leave_carriers(self.deadline);
        driver.panics = panics;
        driver.panics.resume();
        flushed.filter(|()| delivered).ok_or(Error::TimedOut)
    }
}

impl Driver {
    /// What has become of an awaited link, once the other side has answered.
    pub(super) fn answer(&mut self, peer: PeerId) -> Option<Result<PeerId, SetupError>> {
        match self.engine.link(peer) {
            Ok(link) => link.is_attached().then_some(Ok(peer)),
            // One that has come and gone meanwhile may have left messages.
            Err(Error::PeerGone(_, End::Closed | End::Died)) => Some(Ok(peer)),
            Err(_) => {
                let why = self.switchboard.awaited.get_mut(&peer).and_then(Option::take);
                Some(Err(why.unwrap_or(SetupError::Refused)))
            }
        }
    }

    /// Gives up the name, and takes no new sessions on any carrier.
    pub(super) fn unbind(&mut self) {
        self.switchboard.unbind(&self.poller);
        self.board.set_name("", self.switchboard.identity());
        self.carriers.stop();
    }

    /// Whether no accepted send would be lost if the links ended now.
    pub(super) fn is_flushed(&self) -> bool {
        self.engine.links().all(|(_, link)| !local::is_unsent(link)) && self.engine.is_flushed()
    }

    #[cfg(feature = "tokio")]
    pub(super) fn can_close_at_once(&self) -> bool {
        self.is_flushed() && self.windows.is_empty() && self.carriers.is_empty()
    }
}
