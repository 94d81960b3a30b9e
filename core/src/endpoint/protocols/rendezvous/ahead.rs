//! The first bytes of an offer, sent before the receiver has answered.
//!
//! ```text
//!   OFFER, AHEAD ... ---->  a receive has matched before the first AHEAD is read?
//!        <---- RESUME       yes: it takes them, and DATA brings the rest
//!        <---- ACCEPT       no: they are dropped, and DATA brings it all
//! ```
//!
//! This saves a round trip, and lets the sender fill buffers while the receiver is still at work on
//! the last message. The bytes are never stored, so they need no credit. A sender risks the copy
//! only after a RESUME, which says that its receiver keeps up and prefers SAR.

use zerocopy::IntoBytes;

use super::ahead_state::{Ahead, Newest};
use super::frames::send_done;
use super::offers::Rendezvous;
use crate::endpoint::message::Options;
use crate::endpoint::protocols::state::{Op, Place};
use crate::endpoint::table::op::Role;
use crate::layout::{Accept, Capabilities, KIND_ACCEPT, KIND_AHEAD, KIND_RESUME, STATUS_OK};
use crate::link::{Head, Link, Port, Source};
use crate::transfer::sar;

/// Every way in here is behind this, so that firmware can do without the code.
#[inline]
pub const fn has_ahead<P: Port>() -> bool {
    P::PROFILE.has(Capabilities::AHEAD)
}

impl Rendezvous {
    #[inline]
    fn ahead<P: Port>(&mut self) -> Option<&mut Ahead> {
        self.ahead.first_mut().filter(|_| has_ahead::<P>())
    }

    /// Follows the offer that has just gone with its first bytes, if they were invited.
    #[inline]
    pub fn send_ahead<P: Port>(&mut self, link: &mut Link<P>, op: &mut Op) {
        if matches!(op.state.place, Place::Private)
            && let Some(ahead) = self.ahead::<P>().filter(|it| it.invited)
        {
            ahead.send(link, op);
        }
    }

    /// Notes a RESUME. Returns how many bytes of its send the receiver has already.
    pub(super) fn note_resume<P: Port>(&mut self, op: &Op) -> u64 {
        self.ahead::<P>().into_iter().for_each(|it| it.invited = true);
        if let Place::Ahead(sent) = op.state.place { sent as u64 } else { 0 }
    }

    /// Notes the peer's offer with this name, whose frame has just been consumed.
    #[inline]
    pub fn note_offer<P: Port>(&mut self, send: u64) {
        self.ahead::<P>().into_iter().for_each(|it| it.newest = Newest::Offered(send));
    }

    /// Asks for an offer from its start, if a slot is free. A receive that has room for the `whole`
    /// message keeps what was sent ahead, unless any of that has been dropped.
    pub(super) fn accept<P: Port>(
        &mut self,
        link: &mut Link<P>,
        send: u64,
        accept: Accept,
        whole: bool,
    ) -> bool {
        // A send that was aborted before this match must not arrive, though its bytes are here.
        let may_resume =
            whole && link.peer_has(Capabilities::AHEAD) && link.offers_stand(self.revocations());
        let ahead = self.ahead::<P>().filter(|it| may_resume && it.newest == Newest::Offered(send));
        let kind = if ahead.is_some() { KIND_RESUME } else { KIND_ACCEPT };
        let sent = link.send_records(Head::new(kind, send), accept.as_bytes());
        if let Some(ahead) = ahead.filter(|_| sent) {
            ahead.newest = Newest::Resumed(accept.receive);
        }
        sent
    }

    /// The name of the receive that takes the AHEAD frame at the front, if any does.
    pub(super) fn route_ahead<P: Port>(&mut self) -> Option<u64> {
        let newest = &mut self.ahead::<P>()?.newest;
        let receive = match *newest {
            Newest::Resumed(receive) | Newest::Arriving(receive) => Some(receive),
            Newest::Missed | Newest::Offered(_) => None,
        };
        *newest = receive.map_or(Newest::Missed, Newest::Arriving);
        receive
    }

    /// Says DONE for a receive that is about to copy its last frame and cannot fail any more, if
    /// its sender has sent ahead and offered nothing since. That one can then go on during the copy.
    pub(super) fn confirm_early<P: Port>(
        &mut self,
        link: &mut Link<P>,
        receive: u64,
        place: &Place,
    ) -> bool {
        self.ahead::<P>().is_some_and(|it| it.newest == Newest::Arriving(receive))
            && matches!(*place, Place::Offer(send) if send_done(link, send.to_bits(), STATUS_OK))
    }
}

impl Ahead {
    #[inline(never)]
    fn send<P: Port>(&mut self, link: &mut Link<P>, op: &mut Op) {
        #[cfg(feature = "gpu")]
        if op.spans.is_on_gpu() {
            return;
        }
        // The answer to these must not come before the bytes are in place, or a handler has run.
        let awaits_delivery = op.envelope().is_some_and(|it| it.label.is_active())
            || matches!(op.role, Role::Send(options) if options.contains(Options::DELIVERED));
        if awaits_delivery || !link.peer_has(Capabilities::AHEAD) {
            return;
        }
        // The receiver may be away, so half of the pool stays for the messages after this one.
        let len = op.spans.size().min(link.buffer_count() as usize / 2 * link.buffer_limit());
        let mut sender = sar::Sender::new(Head::new(KIND_AHEAD, 0), 0..len);
        // All of that goes now, since a sender that posts may not be back for long.
        let mut sent = 0;
        while !sender.pump(link, &op.spans) && sender.position() != sent {
            sent = sender.position();
        }
        (self.invited, op.state.place) = (false, Place::Ahead(sender.position()));
    }
}
