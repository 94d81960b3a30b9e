//! Messages that stay where their sender wrote them: in a lent buffer, or in a segment.
//!
//! Both are offers that say where the bytes lie. An ordinary receive copies them from there, and
//! one whose filter asks for a view reads them in place until it releases them.

use super::ops::{Op, Place, State};
use super::peer::Peer;
use super::slab::Key;
use super::{Endpoint, Error, OpId, PeerId, To};
use crate::layout::{Capabilities, STATUS_ABORTED, STATUS_OK, SegmentRef};
use crate::link::{Buffer, Port};
use crate::memory::{Bytes, Packer};
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans};

/// A buffer of this side's region, to be filled in place and then sent or returned.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "a loan that is dropped is lost to its link"]
pub struct Loan {
    peer: PeerId,
    buffer: Buffer,
    len: usize,
    /// Tells this link from another endpoint's, whose peer may have the same id.
    link: usize,
}

impl Loan {
    /// The peer that it is for.
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    /// What tells it from the endpoint's other present loans.
    #[doc(hidden)]
    pub fn id(&self) -> (PeerId, usize) {
        (self.peer, self.buffer.offset())
    }
}

/// A message that is being read in place. Its send completes when it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct View {
    pub(super) op: Key,
    pub(super) peer: PeerId,
}

impl View {
    /// The sender.
    pub fn peer(&self) -> PeerId {
        self.peer
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Lends a buffer for a message of `len` bytes to `peer`. At most half of a pool is lent at a
    /// time, so that loans never stop other messages.
    pub fn lend(&mut self, peer: PeerId, len: usize) -> Result<Loan, Error> {
        let found = self.peers.get(peer)?;
        let identity = self.tables.identity(found);
        let (link, parts) = found.sender(Label::default())?;
        if !link.is_attached() {
            parts.outbox.await_buffers::<P>();
            return Err(Error::WouldBlock);
        } else if !(link.peer_capabilities() & P::SERVICES).contains(Capabilities::LOANS) {
            return Err(Error::Unsupported);
        } else if len > link.buffer_limit() {
            return Err(Error::OverLimit { len, limit: link.buffer_limit() });
        }
        let buffer = parts.rendezvous.lend(link).inspect_err(|&error| {
            if error == Error::WouldBlock {
                parts.outbox.await_buffers::<P>();
            }
        })?;
        Ok(Loan { peer, buffer, len, link: identity })
    }

    fn lender(&mut self, loan: &Loan) -> Result<&mut Peer<P>, Error> {
        let found = self.peers.get(loan.peer)?;
        if self.tables.identity(found) == loan.link { Ok(found) } else { Err(Error::BadArgument) }
    }

    /// Writes to a loan from its start.
    pub fn fill<T>(
        &mut self,
        loan: &Loan,
        fill: impl FnOnce(&mut Packer<P::Memory>) -> T,
    ) -> Result<T, Error> {
        let (link, _) = self.lender(loan)?.sender(Label::default())?;
        Ok(fill(&mut Packer::new(&link.regions().own, loan.buffer.offset(), loan.len)))
    }

    /// Returns a loan that will not be sent.
    pub fn give_back(&mut self, loan: Loan) {
        if let Ok(Peer { link: Some(link), parts, .. }) = self.lender(&loan) {
            parts.rendezvous.give_back(link, loan.buffer);
        }
    }

    /// Accepts a send of a loan, to the peer that it was lent for. The buffer returns to the pool
    /// when that completes, or at once if it is refused.
    pub fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        let mine = self.lender(&loan).is_ok() && to.peer == loan.peer && !to.label.is_active();
        match if mine {
            self.add_send(to, Spans::default(), loan.len)
        } else {
            Err(Error::BadArgument)
        } {
            Ok(key) => Ok(self.queue_send(to, key, Place::Loan(loan.buffer))),
            Err(error) => {
                self.give_back(loan);
                Err(error)
            }
        }
    }

    /// Accepts a send of `message`, which the peer also finds at `place` in a segment that it can
    /// attach. Unless `viewable`, the peer copies it.
    pub fn post_from_segment(
        &mut self,
        to: To,
        message: Spans,
        place: SegmentRef,
        viewable: bool,
    ) -> Result<OpId, Error> {
        let len = crate::link::Source::size(&message);
        let key = self.add_send(to, message, len)?;
        Ok(self.queue_send(to, key, Place::Segment { place, viewable }))
    }

    /// The bytes of a message that is being viewed.
    #[inline]
    pub fn view(&mut self, view: View) -> Result<Bytes<'_, P::Memory>, Error> {
        let (link, _) = self.peers.get(view.peer)?.sender(Label::default())?;
        match self.tables.ops.table.find(view.op) {
            Some(Op { state: State::Viewed(remote), envelope: Some(envelope), .. })
                if envelope.peer == view.peer =>
            {
                remote.bytes(link, envelope.len)
            }
            _ => None,
        }
        .ok_or(Error::Aborted(view.peer))
    }

    /// Ends a view. It fails, and the send with it, if the bytes may have changed while they were
    /// being read: the sender has gone, or has aborted this send, or has revoked something and not
    /// yet said what.
    pub fn release(&mut self, view: View) -> Result<(), Error> {
        let stands = |endpoint: &mut Self| {
            let (link, parts) = endpoint.peers.get(view.peer)?.sender(Label::default())?;
            Ok(link.offers_stand(parts.rendezvous.revocations()))
        };
        // A revocation that is on its way may be of another offer.
        let stood = stands(self)? || (self.progress(), stands(self)?).1;
        let viewed = self.tables.ops.table.find(view.op).is_some_and(|op| {
            matches!(op.state, State::Viewed(_))
                && op.envelope.is_some_and(|envelope| envelope.peer == view.peer)
        });
        if viewed {
            self.peers.get(view.peer)?.parts.rendezvous.conclude(
                &mut self.tables.ops,
                view.op.index,
                Ok(()),
                if stood { STATUS_OK } else { STATUS_ABORTED },
            );
            self.pump(view.peer);
        }
        if viewed && stood { Ok(()) } else { Err(Error::Aborted(view.peer)) }
    }
}
