//! Messages that stay where their sender wrote them: in a lent buffer, or in a segment.
//!
//! Both are offers that say where the bytes lie. An ordinary receive copies them from there, and
//! one whose filter asks for a view reads them in place until it releases them.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{OpId, PeerId, View};
use crate::endpoint::message::To;
use crate::endpoint::peer::one::Peer;
use crate::endpoint::protocols::state::{Op, Phase, Place, State};
use crate::endpoint::table::ops::Subject;
use crate::layout::{Capabilities, STATUS_ABORTED, STATUS_OK, SegmentRef};
use crate::link::{Buffer, Port};
use crate::memory::{Bytes, Packer};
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

/// Tells a link from those of other endpoints. Firmware has only its address.
fn identity<P: Port>(number: usize, peer: &Peer<P>) -> usize {
    if P::PROFILE.scales() || number != 0 { number } else { core::ptr::from_ref(peer).addr() }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Lends a buffer for a message of `len` bytes to `peer`. At most half of a pool is lent at a
    /// time, so that loans never stop other messages.
    pub fn lend(&mut self, peer: PeerId, len: usize) -> Result<Loan, Error> {
        let found = self.peers.get(peer)?;
        let identity = identity(self.number, found);
        let (link, parts) = found.live()?;
        let lent = if !link.is_attached() {
            Err(Error::WouldBlock)
        } else if !(link.peer_capabilities() & P::PROFILE.services).contains(Capabilities::LOANS) {
            Err(Error::Unsupported)
        } else if len > link.buffer_limit() {
            Err(Error::OverLimit { len, limit: link.buffer_limit() })
        } else {
            parts.rendezvous.lend(link)
        };
        if let Err(Error::WouldBlock) = lent {
            parts.outbox.await_buffers::<P>();
            self.peers.attend(peer.0.index());
        }
        Ok(Loan { peer, buffer: lent?, len, link: identity })
    }

    fn lender(&mut self, loan: &Loan) -> Result<&mut Peer<P>, Error> {
        let found = self.peers.get(loan.peer)?;
        if identity(self.number, found) == loan.link { Ok(found) } else { Err(Error::BadArgument) }
    }

    /// Writes to a loan from its start.
    pub fn fill<T>(
        &mut self,
        loan: &Loan,
        fill: impl FnOnce(&mut Packer<P::Memory>) -> T,
    ) -> Result<T, Error> {
        let (link, _) = self.lender(loan)?.live()?;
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
            self.add_send(to, loan.len, Spans::default())
        } else {
            Err(Error::BadArgument)
        } {
            Ok(key) => Ok(self.queue_send(to.peer, key, Place::Loan(loan.buffer))),
            Err(error) => {
                self.give_back(loan);
                Err(error)
            }
        }
    }

    /// Accepts a send of `message`, which the peer also finds at `place` in a segment that it can
    /// attach. Unless `viewable`, the peer copies it.
    #[inline]
    pub fn post_from_segment(
        &mut self,
        to: To,
        message: Spans,
        place: SegmentRef,
        viewable: bool,
    ) -> Result<OpId, Error> {
        let len = crate::link::Source::size(&message);
        let key = self.add_send(to, len, message)?;
        Ok(self.queue_send(to.peer, key, Place::Segment { place, viewable }))
    }

    /// The bytes of a message that is being viewed.
    #[inline]
    pub fn view(&mut self, view: View) -> Result<Bytes<'_, P::Memory>, Error> {
        let (link, _) = self.peers.get(view.peer)?.live()?;
        match self.shared.tables.ops.table.find(view.op) {
            Some(Op {
                state: State { phase: Phase::Viewed(remote), .. },
                subject: Subject::Message(envelope),
                ..
            }) if envelope.peer == view.peer => remote.bytes(link, envelope.len),
            _ => None,
        }
        .ok_or(Error::Aborted(view.peer))
    }

    /// Ends a view. It fails, and the send with it, if the bytes may have changed while they were
    /// being read: the sender has gone, or has aborted this send, or has revoked something and not
    /// yet said what.
    pub fn release(&mut self, view: View) -> Result<(), Error> {
        let (mut link, mut parts) = self.peers.get(view.peer)?.live()?;
        let mut stood = link.offers_stand(parts.rendezvous.revocations());
        if !stood {
            // A revocation that is on its way may be of another offer.
            self.peers.wake(view.peer.0.index());
            self.progress();
            (link, parts) = self.peers.get(view.peer)?.live()?;
            stood = link.offers_stand(parts.rendezvous.revocations());
        }
        let ops = &mut self.shared.tables.ops;
        let Some(&Op {
            state: State { phase: Phase::Viewed(_), place: Place::Offer(send), .. },
            ..
        }) = ops.table.find(view.op).filter(|op| op.peer() == Some(view.peer))
        else {
            return Err(Error::Aborted(view.peer));
        };
        parts.rendezvous.release(
            link,
            ops,
            (view.op.index(), send),
            if stood { STATUS_OK } else { STATUS_ABORTED },
        );
        if parts.rendezvous.owes() {
            self.pump(view.peer);
        }
        if stood { Ok(()) } else { Err(Error::Aborted(view.peer)) }
    }
}
