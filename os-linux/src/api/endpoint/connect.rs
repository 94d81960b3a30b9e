//! Connecting and closing.

use super::blocking::Timed;
use crate::sys::clock::{self, MILLISECOND};
use crate::transport::address::Address;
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
            match self.driver.start_local(name, shares) {
                Err(absent @ SetupError::Absent(_)) if self.driver.config.fail_fast => {
                    return Err(absent);
                }
                Err(SetupError::Absent(_) | SetupError::Busy(_))
                    if clock::now() < self.deadline =>
                {
                    let until = self.deadline.min(clock::now() + RETRY);
                    self.driver.watch(until, |_| None::<()>);
                    // Only the waker ends that early.
                    if clock::now() < until {
                        self.deadline = 0;
                    }
                }
                result => break result?,
            }
        };
        self.driver.local.awaited.insert(peer, None);
        let answer = self.driver.watch(self.deadline, |driver| driver.answer(peer));
        self.driver.local.awaited.remove(&peer);
        answer.unwrap_or_else(|| {
            self.driver.give_up(peer);
            self.driver.reap();
            Err(SetupError::Busy(name.into()))
        })
    }

    /// See [`Endpoint::close`](crate::Endpoint::close). Fails if any send was cut off.
    pub fn close(&mut self) -> Result<(), Error> {
        let driver = &mut *self.driver;
        // No panic may leave the links half closed.
        let panics = std::mem::take(&mut driver.panics);
        driver.spinner.waker = None;
        driver.unbind();
        driver.release_dropped();
        // A link that cannot pass its region needs time for its fallback too.
        driver.local.hurry = Some(clock::now().midpoint(self.deadline));
        let flushed = driver.watch(self.deadline, |driver| driver.is_flushed().then_some(()));
        for peer in driver.engine.links().map(|(peer, _)| peer).collect::<Vec<_>>() {
            driver.engine.end(peer, End::Disconnected);
        }
        driver.engine.cancel_receives();
        driver.reap();
        driver.with_local(|local, cx| local.close(cx.poller));
        driver.leave_windows(self.deadline);
        let delivered = driver.leave_carriers(self.deadline);
        driver.panics = panics;
        driver.panics.resume();
        flushed.filter(|()| delivered).ok_or(Error::TimedOut)
    }
}
