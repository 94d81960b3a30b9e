//! The windows of one endpoint, and their sessions.

use transom_core::endpoint::{Ended, Wait, Window, WindowEvent};
use transom_core::link::{Heartbeat, Port as _};
use transom_core::memory::Barrier;

use super::source::FileId;
use super::{Address, SharedBell, Site, WindowError};
use crate::clock::{self, NEVER};
use crate::local::Context;
use crate::port::Port;
use crate::{End, Event, LinkError, PeerId, SetupError};

struct Entry {
    address: Address,
    identity: (FileId, u64),
    window: Window<Port>,
    bell: SharedBell,
    /// Why the peer's latest header could not be used.
    refusal: Option<LinkError>,
    /// When it must be served even if no descriptor is ready.
    due: u64,
}

impl Entry {
    fn serve(&mut self, cx: &mut Context, ready: bool, now: u64) -> bool {
        self.bell.get().serve(cx.poller, ready, now);
        let event = self.window.poll(cx.core);
        match event {
            Some(WindowEvent::Joined(peer)) => {
                self.refusal = None;
                cx.notices.push(Event::Joined(peer));
            }
            Some(WindowEvent::Refused(error)) => {
                self.refusal = Some(error);
                cx.notices.push(Event::Rejected(error.into()));
            }
            None => {}
        }
        self.due = match self.window.tick(cx.core, now) {
            Wait::No => now,
            Wait::Until(due) => due,
            Wait::ForDoorbell => NEVER,
        };
        event.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Windows(Vec<Entry>);

impl Windows {
    /// Attaches a window unless it is attached, and returns the address by which it is known.
    pub fn attach(&mut self, cx: &mut Context, address: Address) -> Result<(), SetupError> {
        if self.find(&address.text).is_some() {
            return Ok(());
        }
        let site = Site::open(&address)?;
        let identity = site.identity();
        if let Some(entry) = self.0.iter().find(|entry| entry.identity == identity) {
            return Err(WindowError::Attached(entry.address.text.clone()).into());
        }
        let (link, bell) = site.link(&address, cx)?;
        let mut window = Window::new(link);
        if let Some(heartbeat) = address.heartbeat.map(Heartbeat::every) {
            window.set_heartbeat(address.patience.map_or(heartbeat, |it| heartbeat.patience(it)));
        }
        let mut entry = Entry { address, identity, window, bell, refusal: None, due: 0 };
        entry.serve(cx, false, clock::now());
        self.0.push(entry);
        Ok(())
    }

    fn find(&self, address: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.address.text == address)
    }

    /// The peer at this address, or why there is none.
    pub fn peer(&self, address: &str) -> Result<PeerId, SetupError> {
        let entry = self.find(address).ok_or_else(|| WindowError::NotAttached(address.into()))?;
        entry.window.peer().ok_or_else(|| match entry.refusal {
            Some(error) => error.into(),
            None => WindowError::NoAnswer(address.into()).into(),
        })
    }

    /// When [`serve`](Self::serve) must run, for an endpoint that goes to sleep at `now`.
    pub fn deadline(&self, now: u64) -> u64 {
        let due = |entry: &Entry| match entry.bell.get().is_sound() {
            _ if entry.window.is_stale() => now,
            true => entry.due,
            false => entry.due.min(now.saturating_add(entry.address.poll)),
        };
        self.0.iter().map(due).min().unwrap_or(NEVER)
    }

    /// Moves each session on. `ready` says whether any doorbell's descriptor is. Returns whether
    /// there is news.
    pub fn serve(&mut self, cx: &mut Context, ready: bool) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let (now, mut news) = (clock::now(), false);
        self.0.retain_mut(|entry| {
            news |= entry.serve(cx, ready, now);
            let closed = entry.window.peer().is_none() && entry.window.closed().is_some();
            if closed {
                entry.bell.get().close(cx.poller);
            }
            !closed
        });
        news || cx.core.has_ended()
    }

    /// Takes back a link whose session has ended. Its window waits for the next session, unless
    /// this side's user has ended it.
    pub fn take_back(&mut self, cx: &mut Context, mut ended: Ended<Port>) {
        cx.notices.push(Event::Left(ended.peer, ended.end));
        let Some(index) = self.0.iter().position(|it| it.window.peer() == Some(ended.peer)) else {
            return;
        };
        if ended.end == End::Disconnected {
            ended.link.close();
            Barrier::system();
            ended.link.port_mut().ring();
            self.0.remove(index).bell.get().close(cx.poller);
        } else {
            self.0[index].window.take_back(cx.core, ended);
        }
    }

    /// Lets go of the windows that have no session.
    pub fn leave_idle(&mut self, cx: &mut Context) {
        for mut entry in self.0.extract_if(.., |entry| entry.window.peer().is_none()) {
            entry.window.leave(cx.core);
            entry.bell.get().close(cx.poller);
        }
    }
}
