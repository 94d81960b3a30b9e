//! The windows of one endpoint.

use super::address::Address;
use super::attachment::Extras;
use super::entry::Entry;
use super::site::Site;
use crate::sys::clock::{self, NEVER};
use crate::sys::poller::{Poller, Token};
use crate::transport::interface::{Context, Ended, Transport};
use crate::{Event, PeerId, PeerPath, SetupError, WindowError};

/// Each is known by the text of its address.
#[derive(Default)]
pub(crate) struct Windows(Vec<Entry>);

impl Windows {
    /// Attaches a window, unless this very address is attached and there is nothing to add to it.
    pub fn attach(
        &mut self,
        cx: &mut Context,
        address: Address,
        extras: Extras,
    ) -> Result<(), SetupError> {
        let is_dormant =
            |entry: &mut Entry| entry.address.text == address.text && entry.is_dormant(cx);
        self.0.extract_if(.., is_dormant).for_each(|entry| entry.detach(cx));
        if self.find(&address.text).is_ok() && extras.is_empty() {
            return Ok(());
        }
        let site = Site::open(&address)?;
        let same = |entry: &&Entry| entry.id == site.id() || entry.address.text == address.text;
        if let Some(entry) = self.0.iter().find(same) {
            return Err(WindowError::Attached(entry.address.text.clone()).into());
        }
        self.0.push(Entry::new(cx, address, site, extras)?);
        self.serve(cx, &[]);
        Ok(())
    }

    fn find(&self, address: &str) -> Result<usize, WindowError> {
        let index = self.0.iter().position(|entry| entry.address.text == address);
        index.ok_or_else(|| WindowError::NotAttached(address.into()))
    }

    /// The peer at this address, or why there is none.
    pub fn answer(&self, address: &str) -> Result<PeerId, SetupError> {
        self.0[self.find(address)?].answer()
    }

    pub fn address_of(&self, peer: PeerId) -> Option<&str> {
        self.0.iter().find(|entry| entry.peer() == Some(peer)).map(|entry| &*entry.address.text)
    }

    /// Begins the closing handshake, which [`take_closed`](Self::take_closed) finishes.
    pub fn close(&mut self, cx: &mut Context, address: &str, by: u64) -> Result<(), WindowError> {
        let index = self.find(address)?;
        self.0[index].close(cx, by);
        Ok(())
    }

    pub fn take_closed(&mut self, cx: &Context, address: &str) -> Option<Result<(), WindowError>> {
        let index = self.find(address).ok()?;
        let outcome = self.0[index].outcome()?;
        self.0.remove(index).detach(cx);
        Some(outcome.or(Err(WindowError::CloseUnanswered)))
    }

    /// Leaves every window, none of which has a session. Each goes once its peer has seen that.
    pub fn leave(&mut self, cx: &mut Context) {
        self.0.iter_mut().for_each(|entry| entry.leave(cx));
        self.serve(cx, &[]);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn detach_all(&mut self, cx: &Context) {
        self.0.drain(..).for_each(|entry| entry.detach(cx));
    }
}

impl Transport for Windows {
    fn serve(&mut self, cx: &mut Context, ready: &[Token]) -> bool {
        if self.is_empty() {
            return false;
        }
        let (now, rung, mut news) = (clock::now(), ready.contains(&Token::Window), false);
        for entry in &mut self.0 {
            news |=
                entry.serve(cx, rung, now) | (entry.outcome().is_some() && !entry.is_dormant(cx));
        }
        let done = |entry: &mut Entry| {
            entry.outcome().is_some() && !entry.is_closing() && !entry.is_dormant(cx)
        };
        self.0.extract_if(.., done).for_each(|entry| entry.detach(cx));
        news || cx.core.has_ended()
    }

    fn deadline(&self, _poller: &Poller, now: u64) -> u64 {
        self.0.iter().map(|entry| entry.deadline(now)).min().unwrap_or(NEVER)
    }

    fn release(&mut self, cx: &mut Context, ended: Ended) -> Option<Ended> {
        if ended.link.port().path != PeerPath::Window {
            return Some(ended);
        }
        cx.notices.push(Event::Left(ended.peer, ended.end));
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.peer() == Some(ended.peer)) {
            entry.take_back(cx, ended);
        }
        None
    }
}
