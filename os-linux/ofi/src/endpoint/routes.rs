//! From addresses to peers, and back.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use transom_linux::{Filter, PeerId, SetupError};

use super::{Endpoint, copied};
use crate::abi::*;
use crate::domain::{Resources, Vector};
use crate::error::{Code, Result};

/// How long calls for a service that has not started say to try again.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Routes {
    /// By address.
    peers: Vec<Option<PeerId>>,
    /// By the peer's index.
    sources: Vec<Option<(PeerId, fi_addr_t)>>,
    /// Since when each service has been awaited, or `None` once it has been there.
    services: HashMap<fi_addr_t, Option<Instant>>,
    /// The link to this endpoint's own address.
    itself: Option<PeerId>,
}

fn put<T: Copy>(table: &mut Vec<Option<T>>, index: usize, value: T) {
    table.resize(table.len().max(index + 1), None);
    table[index] = Some(value);
}

impl Routes {
    #[inline(always)]
    pub fn get(&self, addr: fi_addr_t) -> Option<PeerId> {
        *self.peers.get(usize::try_from(addr).ok()?)?
    }

    /// Makes the next use of this peer's address connect again: its name may have a new owner.
    pub fn forget(&mut self, peer: PeerId) {
        self.peers.iter_mut().for_each(|route| _ = route.take_if(|known| *known == peer));
    }
}

impl Endpoint {
    fn vector<'r>(&self, resources: &'r Resources) -> &'r Vector {
        &resources.vectors[self.vector.expect("an enabled endpoint has one")]
    }

    /// Acts on a change to the address vector.
    pub fn renumber(&mut self, removed: Option<fi_addr_t>) {
        self.routes.sources.clear();
        if let Some(addr) = removed {
            self.routes.peers.get_mut(addr as usize).map(Option::take);
            self.routes.services.remove(&addr);
        }
    }

    #[inline(always)]
    pub(super) fn peer(&mut self, resources: &Resources, addr: fi_addr_t) -> Result<PeerId> {
        self.routes.get(addr).map_or_else(|| self.connect(resources, addr), Ok)
    }

    #[cold]
    fn connect(&mut self, resources: &Resources, addr: fi_addr_t) -> Result<PeerId> {
        let address = self.vector(resources).address(addr)?;
        let result = self.transom.start_connect(address.name());
        if !address.is_unique() {
            let since = self.routes.services.entry(addr).or_insert_with(|| Some(Instant::now()));
            let awaited = since.is_some_and(|since| since.elapsed() < PATIENCE);
            match result {
                Ok(_) => *since = None,
                Err(SetupError::Absent(_)) if awaited => return Err(Code(FI_EAGAIN)),
                Err(_) => {}
            }
        }
        let peer = result?;
        if *address == self.address {
            self.routes.itself = Some(peer);
        }
        put(&mut self.routes.peers, addr as usize, peer);
        Ok(peer)
    }

    /// A new peer may have the name of one whose end has not been noticed. Answers must not go there.
    pub(super) fn welcome(&mut self, resources: &Resources, peer: PeerId) {
        let addr = self.transom.peer_name(peer).and_then(|name| self.vector(resources).find(name));
        if let Some(route) = addr.and_then(|addr| self.routes.peers.get_mut(addr)) {
            route.take_if(|known| *known != peer);
        }
    }

    /// Narrows a filter to the source of a directed receive.
    #[inline(always)]
    pub(super) fn direct(
        &mut self,
        resources: &Resources,
        filter: Filter,
        addr: fi_addr_t,
    ) -> Result<Filter> {
        if addr == FI_ADDR_UNSPEC || self.caps & FI_DIRECTED_RECV == 0 {
            return Ok(filter);
        }
        let peer = self
            .routes
            .get(addr)
            .map_or_else(|| self.sender(resources, copied(filter), addr), Ok)?;
        Ok(filter.peer(peer))
    }

    /// A sender that has gone may have left the message. Otherwise a link tells of its death.
    #[cold]
    fn sender(&mut self, resources: &Resources, filter: Filter, addr: fi_addr_t) -> Result<PeerId> {
        let name = self.vector(resources).address(addr)?.name();
        // In this order, so that one who sends and exits meanwhile is not missed.
        let connected = self.connect(resources, addr);
        let mut named = self.transom.peers_named(name).into_iter();
        named.find(|&peer| self.transom.peek(filter.peer(peer)).is_some()).map_or(connected, Ok)
    }

    /// What a completion gives as the source of this peer's message.
    #[inline(always)]
    pub(super) fn source(&mut self, resources: &Resources, peer: PeerId) -> fi_addr_t {
        match self.routes.sources.get(peer.index()) {
            _ if self.caps & FI_SOURCE == 0 => FI_ADDR_NOTAVAIL,
            Some(&Some((known, source))) if known == peer => source,
            _ => self.look_up_source(resources, peer),
        }
    }

    #[cold]
    fn look_up_source(&mut self, resources: &Resources, peer: PeerId) -> fi_addr_t {
        let own = (self.routes.itself == Some(peer)).then(|| self.address.name());
        let name = own.or_else(|| self.transom.peer_name(peer));
        let source = name.and_then(|name| self.vector(resources).source(name));
        let source = source.unwrap_or(FI_ADDR_NOTAVAIL);
        put(&mut self.routes.sources, peer.index(), (peer, source));
        source
    }
}
