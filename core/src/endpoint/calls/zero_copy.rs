//! Messages that stay where their sender wrote them: in a lent buffer, or in a segment.
//!
//! Both are offers that say where the bytes lie. An ordinary receive copies them from there, and
//! one whose filter asks for a view reads them in place until it releases them.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{OpId, PeerId, View};
use crate::endpoint::message::To;
use crate::endpoint::peer::one::Peer;
use crate::endpoint::protocols::state::{Op, Ops, Phase, Place, State};
use crate::endpoint::table::op::Subject;
use crate::layout::{Capabilities, STATUS_ABORTED, STATUS_OK, SegmentRef};
use crate::link::{Buffer, Link, Port, Source, out_of_line};
use crate::memory::{Bytes, Packer};
use crate::served::Served;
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

/// How many rounds of progress a release makes, to learn what has been revoked.
const MOST_BURSTS: usize = 32;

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
            self.peers.await_room(peer.0.index());
        }
        Ok(Loan { peer, buffer: lent?, len, link: identity })
    }

    fn lender(&mut self, loan: &Loan) -> Result<&mut Peer<P>, Error> {
        let found = self.peers.get(loan.peer)?;
        if identity(self.number, found) == loan.link {
            Ok(found)
        } else {
            Err(Error::bad_argument("the loan is of another endpoint or link"))
        }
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
            // A send or another loan may be waiting for the buffer.
            self.peers.attend(loan.peer.0.index());
        }
    }

    /// Accepts a send of a loan, to the peer that it was lent for. The buffer returns to the pool
    /// when that completes, or at once if it is refused.
    pub fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        let mine = self.lender(&loan).is_ok() && to.peer == loan.peer && !to.label.is_active();
        let (len, mut loan) = (loan.len, Some(loan));
        let place = |_: &mut _| loan.take().map_or(Place::Private, |loan| Place::Loan(loan.buffer));
        let posted = match mine {
            true => self.accept_send(to, (len, Spans::default()), place),
            false => Err(Error::bad_argument(Error::LOAN_GOES_ASTRAY)),
        };
        loan.into_iter().for_each(|loan| self.give_back(loan));
        posted
    }

    /// Accepts a send of `message`, which the peer also finds in a segment that it can attach, if
    /// `locate` says where. Unless `viewable`, the peer copies it.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_from_segment(
        &mut self,
        to: To,
        message: Spans,
        locate: impl FnOnce(&mut Link<P>) -> Option<SegmentRef>,
        viewable: bool,
    ) -> Result<OpId, Error> {
        self.accept_send(to, (message.size(), message), |link| {
            locate(link)
                .and_then(Served::new)
                .map_or(Place::Private, |place| Place::Segment { place, viewable })
        })
    }

    /// The bytes of a message that is being viewed.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn view(&mut self, view: View) -> Result<Bytes<'_, P::Memory>, Error> {
        let (link, _) = self.peers.get(view.peer)?.live()?;
        match self.shared.tables.ops.table.find(view.op) {
            Some(Op {
                state: State { phase: Phase::Viewed(at), .. },
                subject: Subject::Message(envelope),
                ..
            }) if envelope.peer == view.peer => at.bytes(link, envelope.len),
            _ => None,
        }
        .ok_or(Error::Aborted(view.peer))
    }

    /// Fails unless a view is still held, in whatever memory.
    #[cfg(feature = "gpu")]
    pub fn check_view(&mut self, view: View) -> Result<(), Error> {
        self.peers.get(view.peer)?.live()?;
        let is_held = |op: &&Op| matches!(op.state.phase, Phase::Viewed(_)) && op.needs(view.peer);
        self.shared
            .tables
            .ops
            .table
            .find(view.op)
            .filter(is_held)
            .map(drop)
            .ok_or(Error::Aborted(view.peer))
    }

    /// Takes a peer's frames up to its last revocation, as far as they have come.
    fn read_revocations(&mut self, peer: PeerId) -> Option<()> {
        for _ in 0..MOST_BURSTS {
            self.peers.wake(peer.0.index());
            self.progress();
            let (link, parts) = self.peers.get(peer).ok()?.live().ok()?;
            (link.has_frame() && !link.offers_stand(parts.rendezvous.revocations()))
                .then_some(())?;
        }
        Some(())
    }

    /// Ends a view. It fails, and the send with it, if the bytes may have changed while they were
    /// being read: the sender has gone, or has aborted this send, or has revoked something and not
    /// yet said what.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn release(&mut self, view: View) -> Result<(), Error> {
        let (mut link, mut parts) = self.peers.get(view.peer)?.live()?;
        let mut stood = link.offers_stand(parts.rendezvous.revocations());
        if !stood {
            // A revocation that is on its way may be of another offer.
            out_of_line(|| self.read_revocations(view.peer));
            (link, parts) = self.peers.get(view.peer)?.live()?;
            stood = link.offers_stand(parts.rendezvous.revocations());
        }
        let ops = &mut self.shared.tables.ops;
        let (aborted, status) =
            (Error::Aborted(view.peer), if stood { STATUS_OK } else { STATUS_ABORTED });
        let mut op =
            ops.table.find_entry(view.op).filter(|op| op.is_with(view.peer)).ok_or(aborted)?;
        if !parts.rendezvous.release(link, &mut op, status).ok_or(aborted)? {
            core::hint::cold_path();
            parts.rendezvous.conclude(ops, view.op.index(), Ok(()), status);
            self.pump(view.peer);
        } else if !Ops::close_view(op) {
            ops.finish(view.op.index(), Ok(()));
        }
        if stood { Ok(()) } else { Err(aborted) }
    }
}
