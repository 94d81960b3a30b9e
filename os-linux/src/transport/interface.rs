//! What the driver asks of each transport, and what it lends them.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use transom_core::endpoint;

use super::notices::Notices;
use super::port::{Core, Port};
use super::registry::Registry;
use crate::sys::mapping::Mapping;
use crate::sys::poller::{Poller, Token};
use crate::{Config, Credentials, Event, PeerId, SetupError};

/// A bridge's mirror holds a region of this size, or of its side's own if that is more. Only the pages
/// that the far side uses cost memory.
pub(crate) const MIRROR: usize = 4 << 20;

pub(crate) type Ended = endpoint::Ended<Port>;

/// One way to reach peers.
pub(crate) trait Transport {
    /// Moves its sessions on. `ready` is what the poller has found, for any transport. Returns
    /// whether there is news.
    fn serve(&mut self, cx: &mut Context, ready: &[Token]) -> bool;

    /// Prepares for a sleep that begins at `now`, and returns when [`serve`](Self::serve) must run
    /// even if no descriptor is ready.
    fn deadline(&self, poller: &Poller, now: u64) -> u64;

    /// Lets go of a link whose session has ended, and tells the user. It returns one that is another
    /// transport's.
    fn release(&mut self, cx: &mut Context, ended: Ended) -> Option<Ended>;
}

/// A link between processes that cannot share their regions, on its way to a carrier.
pub(crate) struct Handover {
    /// `None` if this side has closed the link, and only has to deliver what is in its region.
    pub peer: Option<PeerId>,
    pub socket: Arc<OwnedFd>,
    pub region: Arc<Mapping>,
    /// The size of the peer's region, or 0 if that is not known.
    pub room: usize,
}

/// What shows an endpoint to inspectors.
pub(crate) trait Monitor {
    /// Notes a new peer, or a change in a known one's link.
    fn enter(&mut self, core: &mut Core, registry: &Registry, peer: PeerId);

    /// The status file, brought up to date.
    fn status(&mut self, core: &mut Core) -> Option<BorrowedFd<'_>>;
}

/// The parts of an endpoint that setting up a link involves.
pub(crate) struct Context<'a> {
    pub core: &'a mut Core,
    pub poller: &'a Poller,
    pub notices: &'a mut Notices,
    pub config: &'a Config,
    pub registry: &'a mut Registry,
    pub monitor: &'a mut dyn Monitor,
}

impl Context<'_> {
    /// Notes who a new peer is.
    pub fn enter(&mut self, peer: PeerId, name: &str, credentials: Option<Credentials>) {
        if !self.registry.has(peer) {
            self.registry.enter(peer, name, credentials);
        }
        self.monitor.enter(self.core, self.registry, peer);
    }

    /// Tells the user, and any inspector, that a link is up.
    pub fn joined(&mut self, peer: PeerId, name: &str) {
        self.enter(peer, name, None);
        #[cfg(feature = "log")]
        if let Ok(link) = self.core.link(peer) {
            super::logging::joined(peer, link.port(), self.registry.credentials(peer));
        }
        self.notices.push(Event::Joined(peer));
    }

    /// Fails if the endpoint has as many clients as it takes. `has_left` finds ends that are not known yet.
    pub fn check_clients(
        &mut self,
        has_left: impl Fn(&mut Core, PeerId) -> bool,
    ) -> Result<(), SetupError> {
        let clients = &mut self.registry.clients;
        let Some(limit) = self.config.max_clients.filter(|&limit| clients.len() >= limit) else {
            return Ok(());
        };
        clients.retain(|&peer| self.core.port(peer).is_some() && !has_left(self.core, peer));
        if clients.len() < limit { Ok(()) } else { Err(SetupError::TooManyPeers(limit)) }
    }

    /// Notes that a new peer has called this endpoint.
    pub fn count_client(&mut self, peer: PeerId) {
        self.registry.clients.extend(self.config.max_clients.map(|_| peer));
    }

    pub fn check_room(&self) -> Result<(), SetupError> {
        match self.core.is_full() {
            true => Err(SetupError::TooManyPeers(self.config.max_peers)),
            false => Ok(()),
        }
    }
}
