//! The three steps of a view of a segment: the offer, its receive and the release.
//!
//! An answer follows a release at once. If no load between the two has to wait for an earlier store,
//! the lines of both slots and of the payload are fetched together, and not one after the other.

use super::Peers;
use crate::endpoint::message::Envelope;
use crate::endpoint::ops::{Op, Place, Role, State};
use crate::endpoint::{Endpoint, Filter, Message, OpId, Options, To, View};
use crate::layout::{
    Capabilities, Flags, KIND_DONE, KIND_MESSAGE, KIND_OFFER, Offer, STATUS_OK, SegmentRef,
};
use crate::link::{Head, Port, Protocol, Source};
use crate::transfer::eager::{self, Label};
use crate::transfer::pull::Remote;
use crate::transfer::{CopyEngine, Spans};

const IN_SEGMENT: Flags = Flags::SEGMENT.union(Flags::VIEWABLE);

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Stands in for [`post_from_segment`](Self::post_from_segment) of a message that can be viewed.
    #[inline(always)]
    pub fn offer_short(&mut self, to: To, message: Spans, place: SegmentRef) -> Option<OpId> {
        let (To { peer, label, options }, ops) = (to, &mut self.tables.ops);
        let (_, link, parts) = Peers::idle(self.peers.table.find_mut(peer.0)?)?;
        let (options, name) = (Options::from_bits(options)?, ops.table.next_key()?.to_bits());
        let (mut head, len) = (label.head(KIND_OFFER), message.size() as u64);
        head.flags |= IN_SEGMENT;
        let sent = !label.is_active()
            && link.peer_capabilities().contains(Capabilities::MATCHING | Capabilities::SEGMENTS)
            && link.has_credit(eager::cost(0))
            && link.send_words(head, label.data(), [len, name, place.segment, place.offset]);
        sent.then_some(())?;
        link.spend(eager::cost(0));
        parts.outbox.forget_request();
        let key =
            ops.add(Role::Send(options), message, Some(Envelope { peer, label, len })).ok()?;
        let op = ops.table.get_mut(key.index)?;
        (op.state, op.place) = (State::Offered, Place::Segment { place, viewable: true });
        Some(OpId(key))
    }

    /// [`recv_short`](Self::recv_short), for a filter that takes views. On its way it may complete a
    /// send that the peer has released.
    #[inline(always)]
    pub fn view_short(&mut self, filter: Filter, polls: u32) -> Option<Message> {
        let Self { peers, tables, .. } = self;
        if !tables.store.is_empty() || !tables.posted.is_empty() || tables.ops.table.is_full() {
            return None;
        }
        let ((peer, link, parts), polls) = peers.source(filter.peer, polls)?;
        for _ in 0..2 {
            let (view, slot) = match link.peek_slot() {
                Some(slot) => (&*link, slot),
                None => parts.await_slot(link, tables, polls)?,
            };
            let mut frame = view.read_short(&slot)?;
            let (label, head) = (Label::read(&mut frame, &slot).ok()?, frame.head);
            if head.kind == KIND_DONE {
                view.read_next();
                let done = frame.record(&slot).ok()?;
                link.consume().ok()?;
                parts.rendezvous.on_done(link, &mut tables.ops, (peer, head.tag), done);
                continue;
            }
            let offered = head.kind == KIND_OFFER && head.flags.contains(IN_SEGMENT);
            (offered && filter.matches(peer, label)).then_some(())?;
            let Offer { length: len, send } = frame.record(&slot).ok()?;
            let SegmentRef { segment, offset } = frame.record(&slot).ok()?;
            let remote = Remote::Shared { segment: Some(segment), offset, viewable: true };
            link.read_revoked_ahead();
            remote.bytes(link, len)?.prefetch();
            parts.inbox.admit(&frame, 0).ok()?;
            link.consume().ok()?;
            link.count_received(Protocol::Segment, len);
            parts.report_if_due(link, tables, Head::new(KIND_MESSAGE, 0));
            let envelope = Envelope { peer, label, len };
            let op = tables.ops.add_viewed(envelope, send, remote)?;
            return Some(Message { view: Some(View { op, peer }), ..envelope.message() });
        }
        None
    }

    /// Stands in for [`release`](Self::release). Returns whether the view has ended, and stood.
    #[inline(always)]
    pub fn release_short(&mut self, view: View) -> bool {
        let Some((_, link, parts)) = self.peers.table.find_mut(view.peer.0).and_then(Peers::idle)
        else {
            return false;
        };
        let ops = &mut self.tables.ops;
        let released = match ops.table.find(view.op) {
            Some(op @ &Op { state: State::Viewed(_), offer: Some(send), .. }) => {
                op.peer() == Some(view.peer)
                    && link.offers_stand(parts.rendezvous.revocations())
                    && link.send_words(Head::new(KIND_DONE, send), None, [STATUS_OK.into()])
            }
            _ => false,
        };
        if released {
            ops.finish(view.op.index, Ok(()));
        }
        released
    }
}
