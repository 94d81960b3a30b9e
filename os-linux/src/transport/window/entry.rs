//! One attached window, session after session.

use std::mem::offset_of;

use transom_core::endpoint::{Ended, Wait, Window, WindowEvent};
use transom_core::layout::{HELLO_ECHO_SHIFT, HELLO_ID_MASK, Header};
use transom_core::link::{Heartbeat, Port as _, Unanswered};
use transom_core::memory::{Barrier, Memory, Regions};

use super::address::Address;
use super::attachment::Extras;
use super::bell::SharedBell;
use super::site::{Site, SiteId};
use crate::sys::clock::{self, NEVER};
use crate::transport::interface::Context;
use crate::transport::port::Port;
use crate::{End, Event, LinkError, PeerId, SetupError, WindowError};

/// What this side's user wants of a window.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    Sessions,
    /// To be gone, and leave the peer waiting for the next session.
    Leave,
    /// To get the memory back.
    Close,
}

pub(super) struct Entry {
    pub address: Address,
    pub id: SiteId,
    window: Window<Port>,
    bell: SharedBell,
    aim: Aim,
    /// Why the peer's header cannot be used, until the peer begins a new session.
    refusal: Option<LinkError>,
    /// This side has left a session, and begins no other before the peer has seen that or this time
    /// has come. The peer would take a new one for a reset, and drop the last messages.
    lingers_until: Option<u64>,
    /// When it must be served even if the doorbell is sound and silent.
    due: u64,
}

/// Whether the peer's `hello` is a first one, in answer to whatever lies in the place of this side's.
/// The memory of a closed window may hold anything else.
fn is_called(regions: &Regions<impl Memory>) -> bool {
    let [own, peer] = [&regions.own, &regions.peer].map(|it| it.load(offset_of!(Header, hello)));
    // It takes the next id after the echoed one, but neither 0 nor its last.
    let ids = (1..=3).map(|step| ((own >> HELLO_ECHO_SHIFT) + step) & HELLO_ID_MASK);
    ids.filter(|&id| id != 0).any(|id| peer == id | (own & HELLO_ID_MASK) << HELLO_ECHO_SHIFT)
}

impl Entry {
    pub fn new(
        cx: &mut Context,
        address: Address,
        site: Site,
        extras: Extras,
    ) -> Result<Self, SetupError> {
        let id = site.id();
        let (link, bell) = site.link(&address, extras, cx)?;
        let mut window = Window::new(link);
        if let Some(heartbeat) = address.heartbeat.map(Heartbeat::every) {
            window.set_heartbeat(address.patience.map_or(heartbeat, |it| heartbeat.patience(it)));
        }
        let aim = Aim::Sessions;
        Ok(Self { address, id, window, bell, aim, refusal: None, lingers_until: None, due: 0 })
    }

    pub fn peer(&self) -> Option<PeerId> {
        self.window.peer()
    }

    /// The peer, or why there is none.
    pub fn answer(&self) -> Result<PeerId, SetupError> {
        self.peer().ok_or_else(|| match self.refusal {
            Some(error) => error.into(),
            None => WindowError::NoAnswer(self.address.text.clone()).into(),
        })
    }

    /// When [`serve`](Self::serve) must run, for an endpoint that goes to sleep at `now`.
    pub fn deadline(&self, now: u64) -> u64 {
        self.due.min(now.saturating_add(self.bell.get().longest_sleep(self.address.poll)))
    }

    /// Returns whether there is news.
    pub fn serve(&mut self, cx: &mut Context, ready: bool, now: u64) -> bool {
        self.bell.get().serve(cx.poller, ready, now);
        let soon = now.saturating_add(self.address.poll);
        if let Some(link) = self.window.link() {
            self.refusal.take_if(|_| !link.is_same_session());
            self.lingers_until.take_if(|until| now >= *until || link.is_farewell_taken());
        }
        if self.is_dormant(cx) && self.window.link().is_some_and(|link| is_called(link.regions())) {
            self.window.reopen();
        }
        if self.lingers_until.is_some() || self.aim == Aim::Leave {
            self.due = self.lingers_until.map_or(now, |until| until.min(soon));
            return false;
        }
        let event = self.window.poll(cx.core);
        match event {
            Some(WindowEvent::Joined(peer)) => cx.joined(peer, &self.address.text),
            Some(WindowEvent::Evicted(peer)) => cx.notices.push(Event::Left(peer, End::Evicted)),
            Some(WindowEvent::Refused(error)) => {
                self.refusal = Some(error);
                cx.notices.push(Event::Rejected(error.into()));
            }
            None => {}
        }
        self.due = match self.window.tick(cx.core, now) {
            Wait::No => now,
            Wait::Until(due) => due,
            // No doorbell tells of a free place.
            Wait::ForDoorbell if self.peer().is_none() && cx.core.is_full() => soon,
            Wait::ForDoorbell => NEVER,
        };
        event.is_some()
    }

    /// Takes back the link of a session that has ended.
    pub fn take_back(&mut self, cx: &mut Context, mut ended: Ended<Port>) {
        if ended.end == End::Disconnected && self.aim != Aim::Close {
            ended.link.close();
            Barrier::system();
            ended.link.port_mut().ring();
            self.lingers_until = Some(clock::after(cx.config.linger));
        }
        self.window.take_back(cx.core, ended);
        self.due = 0;
    }

    /// Call it once the endpoint has ended the session, if there was one.
    pub fn leave(&mut self, cx: &mut Context) {
        self.window.leave(cx.core);
        (self.aim, self.due) = (Aim::Leave, 0);
    }

    pub fn close(&mut self, cx: &mut Context, deadline: u64) {
        self.window.close(cx.core, deadline);
        self.lingers_until = self.lingers_until.map(|until| until.min(deadline));
        (self.aim, self.due) = (Aim::Close, 0);
    }

    /// `Some` once this side is done with the window, whichever side wanted that.
    pub fn outcome(&self) -> Option<Result<(), Unanswered>> {
        self.window.closed().filter(|_| self.peer().is_none() && self.lingers_until.is_none())
    }

    /// Whether the peer has closed the window, and this side waits for it to call again.
    pub fn is_dormant(&self, cx: &Context) -> bool {
        cx.config.reopen_windows && self.aim == Aim::Sessions && self.outcome().is_some()
    }

    /// Whether a call waits for the [`outcome`](Self::outcome).
    pub fn is_closing(&self) -> bool {
        self.aim == Aim::Close
    }

    /// Unmaps the window.
    pub fn detach(self, cx: &Context) {
        self.bell.get().close(cx.poller);
    }
}
