//! Sends, writes and reads.

use std::ffi::c_void;

use transom_linux::{At, Error, Key, OpId, Options, PeerId, PostError, To};

use super::complete::Ticket;
use super::{Buffers, Endpoint, INJECT_SIZE, TRANSMIT_FLAGS, copied};
use crate::abi::*;
use crate::domain::Resources;
use crate::error::{Code, Result, require};
use crate::library::settings;

/// What all operations that go to a peer have.
#[derive(Clone, Copy)]
pub struct Transmit {
    to: fi_addr_t,
    context: *mut c_void,
    flags: u64,
    data: u64,
}

/// A place in a peer's memory.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: u64,
    pub key: u64,
}

impl Transmit {
    /// For the calls that take no flags.
    #[inline(always)]
    pub fn plain(endpoint: &Endpoint, to: fi_addr_t, context: *mut c_void) -> Self {
        Self { to, context, flags: endpoint.tx.flags | endpoint.tx.forced, data: 0 }
    }

    #[inline(always)]
    pub fn inject(to: fi_addr_t) -> Self {
        Self { to, context: std::ptr::null_mut(), flags: FI_INJECT, data: 0 }
    }

    #[inline(always)]
    pub fn with_flags(
        endpoint: &Endpoint,
        (to, context, data): (fi_addr_t, *mut c_void, u64),
        flags: u64,
    ) -> Result<Self> {
        require(flags & !(TRANSMIT_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE) == 0, FI_EBADFLAGS)?;
        Ok(Self { to, context, flags: flags | endpoint.tx.forced, data })
    }

    #[inline(always)]
    pub fn with_data(self, data: u64) -> Self {
        Self { flags: self.flags | FI_REMOTE_CQ_DATA, data, ..self }
    }

    #[inline(always)]
    pub(super) fn data(&self) -> Option<u64> {
        (self.flags & FI_REMOTE_CQ_DATA != 0).then_some(self.data)
    }

    #[inline(always)]
    pub(super) fn ticket(&self, kind: u64) -> Ticket {
        Ticket::new(self.context, kind, self.flags)
    }

    /// Whether the buffers must be free when the call returns. Fails if they are too long for that.
    #[inline(always)]
    fn injects(&self, buffers: &Buffers) -> Result<bool> {
        let injects = self.flags & FI_INJECT != 0;
        require(!injects || buffers.len() <= INJECT_SIZE, FI_EMSGSIZE).and(Ok(injects))
    }
}

impl Target {
    pub(super) fn of(self, peer: PeerId) -> At {
        peer.at(Key::from_alias(self.key), self.address)
    }
}

impl Endpoint {
    #[inline(always)]
    pub(super) fn begin(&mut self, resources: &Resources, how: &Transmit) -> Result<PeerId> {
        self.tx.admit(resources)?;
        self.peer(resources, how.to)
    }

    /// The code for an operation that was not accepted.
    #[cold]
    pub(super) fn refusal(&mut self, peer: PeerId, error: Error) -> Code {
        if !matches!(error, Error::PeerGone(..) | Error::UnknownPeer) {
            return error.into();
        }
        // The next try finds out whether its name has a new owner.
        self.routes.forget(peer);
        Code(FI_EAGAIN)
    }

    /// Posts an operation on a copy, which `fill` makes.
    pub(super) fn post_copy(
        &mut self,
        fill: impl FnOnce(&mut Vec<u8>),
        post: impl FnOnce(&mut transom_linux::Endpoint, Vec<u8>) -> Result<OpId, PostError>,
    ) -> Result<OpId, Error> {
        let mut copy = self.open.take_copy().or(Err(Error::WouldBlock))?;
        fill(&mut copy);
        post(&mut self.transom, copy).map_err(|PostError { error, buffer, .. }| {
            self.open.return_copy(buffer);
            error
        })
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        resources: &mut Resources,
        how: Transmit,
        tag: Option<u64>,
        buffers: Buffers,
    ) -> Result {
        let (injects, peer) = (how.injects(&buffers)?, self.begin(resources, &how)?);
        let to = tag.map_or(To::new(peer), |tag| peer.tag(tag));
        let to = how.data().map_or(to, |data| to.data(data));
        let ticket = how.ticket(FI_SEND | if tag.is_some() { FI_TAGGED } else { FI_MSG });
        if how.flags & FI_MATCH_COMPLETE == 0
            && let Some(bytes) = buffers.as_slice().filter(|bytes| bytes.len() <= INJECT_SIZE)
        {
            match self.transom.try_send(to, bytes) {
                Ok(()) => {
                    self.on_sent(resources, ticket, peer);
                    return Ok(());
                }
                // The program would take a queued message for sent, and might make no more progress.
                Err(Error::WouldBlock) if injects => return Err(Code(FI_EAGAIN)),
                Err(_) => {}
            }
        }
        self.post_send(copied(to), copied(ticket), &copied(buffers))
    }

    #[inline(never)]
    fn post_send(&mut self, mut to: To, mut ticket: Ticket, buffers: &Buffers) -> Result {
        if ticket.flags & FI_MATCH_COMPLETE != 0 {
            to = to.options(Options::DELIVERED);
        }
        // The receiver's word completes these, and a receipt could add nothing.
        if ticket.flags & FI_MATCH_COMPLETE != 0 || buffers.len() > settings().eager_limit {
            ticket.flags &= !FI_DELIVERY_COMPLETE;
        }
        let op = if ticket.flags & FI_INJECT != 0 {
            self.post_copy(|copy| buffers.append_to(copy), |it, copy| it.post_send(to, copy))
        } else {
            self.transom.post_send_raw(to, buffers.spans())
        };
        let op = op.map_err(|error| self.refusal(to.peer(), error))?;
        self.keep(op, ticket);
        Ok(())
    }

    pub fn write(
        &mut self,
        resources: &Resources,
        how: Transmit,
        target: Target,
        buffers: Buffers,
    ) -> Result {
        let (injects, peer) = (how.injects(&buffers)?, self.begin(resources, &how)?);
        let at = how.data().map_or(target.of(peer), |data| target.of(peer).data(data));
        let op = if injects {
            self.post_copy(|copy| buffers.append_to(copy), |it, copy| it.post_write(at, copy))
        } else {
            self.transom.post_write_raw(at, buffers.spans())
        };
        let op = op.map_err(|error| self.refusal(peer, error))?;
        self.keep(op, how.ticket(FI_RMA | FI_WRITE));
        Ok(())
    }

    pub fn read(
        &mut self,
        resources: &Resources,
        mut how: Transmit,
        target: Target,
        buffers: Buffers,
    ) -> Result {
        how.flags &= !FI_INJECT;
        let peer = self.begin(resources, &how)?;
        let op = self.transom.post_read_raw(target.of(peer), buffers.spans());
        let op = op.map_err(|error| self.refusal(peer, error))?;
        self.keep(op, how.ticket(FI_RMA | FI_READ));
        Ok(())
    }
}
