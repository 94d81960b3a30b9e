//! From addresses to peers, and back.

use std::time::{Duration, Instant};

use transom_linux::{Config, Filter, PeerId, SetupError};

use super::state::{Endpoint, Routes};
use crate::abi::*;
use crate::address::Address;
use crate::buffers::copied;
use crate::error::{Code, Result, lacks_descriptor};
use crate::resources::{Resources, Vector};
use crate::settings::settings;

/// How long calls for a service that has not started, or without a descriptor, say to try again.
const PATIENCE: Duration = Duration::from_secs(10);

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
    fn addresses<'r>(&self, resources: &'r Resources) -> &'r Vector {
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
        let address = self.addresses(resources).address(addr)?;
        let could_use_network = self.network.is_some() && !address.network().is_empty();
        let avoids_memory =
            could_use_network && !settings().shared_memory && address.name() != self.address.name();
        if !address.is_here() || avoids_memory {
            let peer = self.connect_elsewhere(address)?;
            put(&mut self.routes.peers, addr as usize, peer);
            return Ok(peer);
        }
        let result = self.transom.start_connect(address.name());
        // Links that are being made hold more descriptors than they keep.
        if !result.as_ref().is_err_and(lacks_descriptor) {
            self.routes.short_since = None;
        } else if self.routes.short_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Err(Code(FI_EAGAIN));
        }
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
        if address.name() == self.address.name() {
            self.routes.itself = Some(peer);
        }
        put(&mut self.routes.peers, addr as usize, peer);
        Ok(peer)
    }

    /// Both sides must take the same way. If the peer's socket is in this side's folder, then this
    /// side's is in the peer's.
    fn connect_elsewhere(&mut self, address: &Address) -> Result<PeerId> {
        if self.is_in_folder && address.is_unique() && settings().shared_memory {
            match self.transom.start_connect(address.name()) {
                // One that had a link has gone, and a proxy would hide the messages that it has left.
                Err(SetupError::Absent(_)) if !self.has_had_link(address.name()) => {}
                result => return Ok(result?),
            }
        }
        let network = self.network.as_mut().filter(|_| !address.network().is_empty());
        network.ok_or(Code(FI_EHOSTUNREACH))?.connect(&mut self.transom, address)
    }

    /// Whether Transom remembers a peer of this name that is no proxy.
    fn has_had_link(&mut self, name: &str) -> bool {
        let is_proxy = |peer| self.network.as_ref().is_some_and(|it| it.session_of(peer).is_some());
        !self.transom.peers_named(name).into_iter().all(is_proxy)
    }

    /// A new peer may have the name of one whose end has not been noticed. Answers must not go there.
    pub(super) fn welcome(&mut self, resources: &Resources, peer: PeerId) {
        let addr =
            self.transom.peer_name(peer).and_then(|name| self.addresses(resources).find(name));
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
        let name = self.addresses(resources).address(addr)?.peer_name();
        // In this order, so that one who sends and exits meanwhile is not missed.
        let connected = self.connect(resources, addr);
        let named = self.transom.peers_named(&name);
        // A look takes at least one frame, and the message may be the last on a full link.
        let looks = if connected.is_ok() { 1 } else { Config::GEOMETRY.slot_count };
        let mut named = (0..looks).flat_map(|_| named.iter().copied());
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
        let source = name.and_then(|name| self.addresses(resources).source(name));
        let source = source.unwrap_or(FI_ADDR_NOTAVAIL);
        put(&mut self.routes.sources, peer.index(), (peer, source));
        source
    }
}
