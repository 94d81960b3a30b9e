//! An endpoint's part in passing descriptors: finding the link, and keeping those of peers that have gone.

use std::collections::HashMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use transom_core::layout::Capabilities;

use super::descriptors::{self, Descriptors, MAX_FDS};
use super::medium::Local;
use crate::transport::port::{Core, Link};
use crate::{Error, PeerId};

/// The descriptors that peers have left with their messages, by the peers' indices.
#[derive(Default)]
pub(crate) struct Passing(HashMap<usize, (PeerId, Descriptors)>);

fn local(core: &mut Core, peer: PeerId) -> Option<&mut Local> {
    core.port(peer)?.1.get_mut()
}

impl Passing {
    pub fn pass(core: &mut Core, peer: PeerId, fds: &[BorrowedFd]) -> Result<u64, Error> {
        let link = core.link(peer)?;
        if fds.len() > MAX_FDS {
            return Err(Error::TooManyBuffers { len: fds.len(), limit: MAX_FDS });
        } else if !link.is_attached() {
            return Err(Error::WouldBlock);
        }
        let accepts = link.peer_capabilities().contains(Capabilities::DESCRIPTORS);
        let local = link.port_mut().get_mut::<Local>().filter(|_| accepts);
        let (socket, all) = local.and_then(Local::descriptors).ok_or(Error::Unsupported)?;
        all.pass(socket, fds)
    }

    pub fn withdraw(core: &mut Core, peer: PeerId, ticket: u64) {
        if let Some((socket, all)) = local(core, peer).and_then(Local::descriptors) {
            all.withdraw(socket, ticket);
        }
    }

    pub fn take(
        &mut self,
        core: &mut Core,
        peer: PeerId,
        ticket: u64,
    ) -> Result<Vec<OwnedFd>, Error> {
        if descriptors::count_in(ticket) == 0 {
            return Ok(Vec::new());
        } else if let Some(local) = local(core, peer) {
            local.read_notices(|local| local.descriptors().is_none_or(|it| it.1.has_all(ticket)));
            let (socket, all) = local.descriptors().ok_or(Error::Aborted(peer))?;
            return all.take(socket, (peer, ticket));
        }
        let left = self.0.get_mut(&peer.index()).filter(|(other, _)| *other == peer);
        left.ok_or(Error::Aborted(peer))?.1.take(None, (peer, ticket))
    }

    /// Keeps what a peer has passed beyond its link, as its messages are.
    pub(super) fn keep(&mut self, peer: PeerId, link: &mut Link) {
        let accepts = link.is_attached() && link.capabilities().contains(Capabilities::DESCRIPTORS);
        if let Some(local) = link.port_mut().get_mut::<Local>().filter(|_| accepts) {
            let left = Some(local.take_descriptors()).filter(|all| !all.is_empty());
            self.0.extend(left.map(|all| (peer.index(), (peer, all))));
        }
    }

    /// Closes what this peer has left, or any that had its index before it.
    pub fn forget(&mut self, peer: PeerId, is_new: bool) {
        if self.0.get(&peer.index()).is_some_and(|(other, _)| is_new || *other == peer) {
            self.0.remove(&peer.index());
        }
    }

    /// The descriptor of the peer's segment at this address, and the address's offset in it.
    pub fn segment(core: &mut Core, peer: PeerId, address: usize) -> Option<(Arc<OwnedFd>, u64)> {
        local(core, peer)?.segment_file(address)
    }
}
