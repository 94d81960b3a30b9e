//! Sends, and what all operations that go to a peer share.

use transom_linux::{Error, OpId, Options, PeerId, PostError, To};

use super::open::Extra;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::{Buffers, copied};
use crate::error::{Code, Result, require};
use crate::limits::INJECT_SIZE;
use crate::network::Operation;
use crate::request::{PART, Ticket, Transmit};
use crate::resources::Resources;
use crate::settings::settings;

impl Endpoint {
    #[inline(always)]
    pub(super) fn begin(&mut self, resources: &Resources, how: &Transmit) -> Result<PeerId> {
        self.tx.admit(resources)?;
        self.peer(resources, how.to)
    }

    /// The network's session with a peer, if it is on another host.
    #[inline(always)]
    pub(super) fn session(&self, peer: PeerId) -> Option<usize> {
        self.network.as_ref()?.session_of(peer)
    }

    #[inline(never)]
    pub(super) fn transmit_remote(
        &mut self,
        resources: &mut Resources,
        (session, operation): (usize, Operation),
        (how, kind): (Transmit, u64),
        buffers: Buffers,
    ) -> Result {
        let network = self.network.as_mut().expect("it has a session");
        if network.transmit(session, operation, (how.ticket(kind), how.data()), buffers)? {
            resources.attend();
        }
        self.tx.open += 1;
        self.take_outcomes(resources);
        Ok(())
    }

    /// Keeps an operation that Transom has accepted, or gives the code for its refusal.
    pub(super) fn accept(
        &mut self,
        peer: PeerId,
        op: Result<OpId, Error>,
        ticket: Ticket,
    ) -> Result {
        match op {
            Ok(op) => self.keep(op, ticket),
            Err(Error::PeerGone(..) | Error::UnknownPeer) => {
                // The next try finds out whether its name has a new owner.
                self.routes.forget(peer);
                return Err(Code(FI_EAGAIN));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Posts an operation on a copy of `inputs`, after which there is room for `results`. The program
    /// may never ask about it again, so the background thread sees to it.
    pub(super) fn post_copy(
        &mut self,
        resources: &mut Resources,
        (peer, ticket): (PeerId, Ticket),
        (inputs, results): (&[Buffers], Buffers),
        post: impl FnOnce(&mut transom_linux::Endpoint, Vec<u8>) -> Result<OpId, PostError>,
    ) -> Result {
        require(self.open.may_copy(peer) || ticket.flags & PART != 0, FI_EAGAIN)?;
        let mut copy = self.open.take_copy(peer);
        #[cfg(not(feature = "gpu"))]
        inputs.iter().for_each(|input| input.append_to(&mut copy));
        #[cfg(feature = "gpu")]
        if let Err(error) = inputs.iter().try_for_each(|it| it.append_any(&self.transom, &mut copy))
        {
            self.open.return_copy(peer, copy);
            return Err(error.into());
        }
        copy.resize(copy.len() + results.len(), 0);
        let op = post(&mut self.transom, copy).map_err(|PostError { error, buffer, .. }| {
            self.open.return_copy(peer, buffer);
            error
        });
        op.iter().for_each(|&op| self.open.set_extra(op, Extra::Copy(peer, results)));
        resources.attend();
        self.accept(peer, op, ticket)
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        resources: &mut Resources,
        how: Transmit,
        tag: Option<u64>,
        buffers: Buffers,
    ) -> Result {
        how.check(&buffers)?;
        let (peer, kind) = (
            self.begin(resources, &how)?,
            FI_SEND | if tag.is_some() { FI_TAGGED } else { FI_MSG },
        );
        if let Some(session) = self.session(peer) {
            return self.transmit_remote(
                resources,
                (session, Operation::Send(tag)),
                copied((how, kind)),
                copied(buffers),
            );
        }
        let to = tag.map_or(To::new(peer), |tag| peer.tag(tag));
        let (to, ticket) = (how.data().map_or(to, |data| to.data(data)), how.ticket(kind));
        #[cfg(feature = "gpu")]
        if self.caps & FI_HMEM != 0 && self.transom.is_on_gpu(buffers.piece(0, buffers.len()))? {
            return self.post_send(resources, to, ticket, &buffers);
        }
        if how.flags & FI_MATCH_COMPLETE == 0
            && let Some(bytes) = buffers.as_slice(INJECT_SIZE)
            && self.transom.try_send(to, bytes).is_ok()
        {
            // MPI counts references atomically, around each request.
            self.transom.prefetch_slots(peer);
            self.on_sent(resources, ticket, peer);
            return Ok(());
        }
        self.post_send(resources, copied(to), copied(ticket), &copied(buffers))
    }

    #[inline(never)]
    fn post_send(
        &mut self,
        resources: &mut Resources,
        mut to: To,
        mut ticket: Ticket,
        buffers: &Buffers,
    ) -> Result {
        if ticket.flags & FI_MATCH_COMPLETE != 0 {
            to = to.options(Options::DELIVERED);
        }
        // The receiver's word completes these, and a receipt could add nothing.
        if ticket.flags & FI_MATCH_COMPLETE != 0 || buffers.len() > settings().eager_limit {
            ticket.flags &= !FI_DELIVERY_COMPLETE;
        }
        if ticket.flags & FI_INJECT != 0 {
            return self.post_copy(
                resources,
                (to.peer(), ticket),
                (&[*buffers], Buffers::NONE),
                |it, copy| it.post_send(to, copy),
            );
        }
        let op = self.transom.post_send_raw(to, buffers.spans());
        self.accept(to.peer(), op, ticket)
    }
}
