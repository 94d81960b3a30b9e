//! The calls that send, and those that wait until a peer has all that was sent.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{OpId, PeerId};
use crate::endpoint::message::{Envelope, Options, To};
use crate::endpoint::peer::one::Peer;
use crate::endpoint::peer::parts::Parts;
use crate::endpoint::protocols::outbox::is_offered;
use crate::endpoint::protocols::rendezvous::{self, has_ahead};
use crate::endpoint::protocols::state::{Flush, Phase, Place, set_phase};
use crate::endpoint::table::op::{Role, Subject};
use crate::layout::{Capabilities, KIND_MESSAGE};
use crate::link::{Link, Port, Source, out_of_line};
use crate::memory::Packer;
use crate::transfer::eager::{self, Label};
use crate::transfer::{CopyEngine, Spans};

/// Has `send` put a message of up to `len` bytes in one frame, if it may go so. Nothing is ahead of it.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn send_frame<P: Port, T>(
    (link, parts): (&mut Link<P>, &mut Parts),
    To { label, options, .. }: To,
    (len, eager_limit): (usize, usize),
    send: impl FnOnce(&mut Link<P>) -> Option<T>,
) -> Option<T> {
    (options & !Options::SILENT.bits() == 0 && len <= eager_limit).then_some(())?;
    matches!(parts.outbox.check(link, label, len), Ok(true)).then_some(())?;
    send(link)
}

/// [`out_of_line`], for a post. The id returns as a number, so that the caller's inlined path can keep
/// its own in a register.
#[inline(always)]
pub fn posted_apart(post: impl FnOnce() -> Result<OpId, Error>) -> Result<OpId, Error> {
    match cfg!(target_os = "none") {
        true => post(),
        false => out_of_line(move || post().map(OpId::to_bits)).map(OpId::from_bits),
    }
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Sends a message if it can go now in one frame, and else leaves no trace.
    #[inline]
    pub fn send_at_once<S: Source + ?Sized>(&mut self, to: To, message: &S) -> bool {
        self.send_now::<false, S>(to, message)
    }

    /// Follows `send_at_once` in a caller that is about to fence, as a lock does.
    #[inline]
    pub fn claim_slots(&mut self, peer: PeerId) {
        self.peers.get(peer).and_then(Peer::live).into_iter().for_each(|it| it.0.claim_slots());
    }

    /// As `send_at_once`. One that is `POSTED` serves no other work first, which could take the
    /// operation that it counts on.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    fn send_now<const POSTED: bool, S: Source + ?Sized>(&mut self, to: To, message: &S) -> bool {
        let (len, label) = (message.size(), to.label);
        if let Some(peer) = self.peers.table.find_mut(to.peer.0)
            && !P::PROFILE.compact
            && peer.attention.is_empty()
            // SAFETY: only a peer that has ended lacks its link.
            && let link = unsafe { peer.link.as_mut().unwrap_unchecked() }
            && (!label.is_active() || peer.parts.outbox.takes_active(len))
            && link.has_room_at_hand(label.records().len(), len, eager::cost(len))
            && send_frame(
                (link, &mut peer.parts),
                to,
                (len, self.shared.eager_limit),
                #[inline(always)]
                |link| {
                    let (data, cost) = (label.data().unwrap_or(0), eager::cost(len));
                    let (head, records) = (label.head(KIND_MESSAGE), label.records().len());
                    // SAFETY: the checks in between have left the link as it was.
                    unsafe { link.send_at_hand(head, (data, records), (message, len), cost) };
                    Some(())
                },
            )
            .is_some()
        {
            return true;
        }
        // In parts, so that they need not be in memory until here.
        let To { peer, options, .. } = to;
        out_of_line(move || {
            (!POSTED || self.peers.get(peer).is_ok_and(|it| it.attention.is_empty()))
                && self.send_whole_in_turn(To { peer, label, options }, message)
        })
    }

    #[inline]
    fn send_whole_in_turn<S: Source + ?Sized>(&mut self, to: To, message: &S) -> bool {
        self.send_in_turn(
            to,
            message.size(),
            #[inline(always)]
            |link| eager::send_whole(link, to.label, message).then_some(()),
        )
        .is_some()
    }

    /// [`send_frame`], after what is waiting: a run of new messages could otherwise take every slot
    /// from the replies.
    #[inline]
    fn send_in_turn<T>(
        &mut self,
        to: To,
        len: usize,
        send: impl FnOnce(&mut Link<P>) -> Option<T>,
    ) -> Option<T> {
        let mut peer = self.peers.get(to.peer).ok()?;
        let calm = !P::PROFILE.compact && peer.attention.is_empty();
        if !calm {
            self.pump(to.peer);
            peer = self.peers.get(to.peer).ok()?;
        }
        let (link, parts) = peer.sender(to.label).ok()?;
        let is_ahead =
            || !parts.outbox.queue.is_empty() || parts.holds_back::<P>() || parts.rendezvous.owes();
        (calm || !is_ahead()).then_some(())?;
        send_frame((link, parts), to, (len, self.shared.eager_limit), send)
    }

    /// Injects a message of at most one buffer, now or not at all: it has been copied on return, and
    /// no completion comes. It never overtakes a queued send. After [`Error::WouldBlock`],
    /// [`take_room`](Self::take_room) says when to try again.
    #[inline]
    pub fn try_send<S: Source + ?Sized>(&mut self, to: To, message: &S) -> Result<(), Error> {
        let len = message.size();
        if self.send_at_once(to, message) {
            Ok(())
        } else {
            out_of_line(move || self.refuse(to, len))
        }
    }

    /// [`try_send`](Self::try_send), for up to `most` bytes that `pack` writes straight into shared
    /// memory. It is called only if there is room. Returns how many it wrote.
    #[inline]
    pub fn try_send_with(
        &mut self,
        to: To,
        most: usize,
        pack: impl FnOnce(&mut Packer<P::Memory>),
    ) -> Result<usize, Error> {
        let sent = self.send_in_turn(to, most, |link| {
            (link.credit(eager::cost(most)) == eager::cost(most)).then_some(())?;
            let len =
                link.send_packed(to.label.head(KIND_MESSAGE), to.label.records(), most, pack)?;
            link.spend(eager::cost(len));
            Some(len)
        });
        sent.map_or_else(|| self.refuse(to, most).map(|()| 0), Ok)
    }

    /// Fails with the reason why a message could not go at once.
    fn refuse(&mut self, to: To, len: usize) -> Result<(), Error> {
        let (link, parts) = self.peers.get(to.peer)?.sender(to.label)?;
        let error = match to.options & !Options::SILENT.bits() {
            0 => {
                parts.outbox.check(link, to.label, len)?;
                parts.outbox.refusal(link, to.label, len, self.shared.eager_limit)
            }
            bits => Error::BadOptions(bits),
        };
        self.peers.await_room(to.peer.0.index());
        Err(error)
    }

    /// Accepts a send of any length, which then completes exactly once.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        // The outbox does the same a little later, so firmware saves the code.
        if let (false, Some(bytes)) = (P::PROFILE.compact, message.only())
            && self.shared.tables.ops.table.has_room()
            && self.send_now::<true, _>(to, &{ bytes })
        {
            let (options, envelope) = (
                Options::from_bits_retain(to.options),
                Envelope { peer: to.peer, label: to.label, len: bytes.size() as u64 },
            );
            return self
                .shared
                .tables
                .ops
                .add_sent(options, envelope)
                .map(OpId)
                .ok_or(Error::WouldBlock);
        }
        posted_apart(move || {
            if has_ahead::<P>() && message.size() > self.shared.eager_limit {
                self.peers.take_answers(&mut self.shared, to.peer);
            }
            self.accept_send(to, (message.size(), message), |_| Place::Private)
        })
    }

    /// Checks a send of `len` bytes, and gives it its place among the operations. Only then does it
    /// ask where they lie.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn accept_send(
        &mut self,
        to: To,
        (len, message): (usize, Spans),
        place: impl FnOnce(&mut Link<P>) -> Place,
    ) -> Result<OpId, Error> {
        let (options, peer) = (Options::check(to.options)?, self.peers.get(to.peer)?);
        let first = !P::PROFILE.compact && peer.attention.is_empty();
        let (link, parts) = peer.sender(to.label)?;
        let known = parts.outbox.check(link, to.label, len)?;
        let stores = link.peer_has(Capabilities::MATCHING);
        if options.contains(Options::DELIVERED) && !stores {
            return Err(Error::Unsupported);
        }
        let (envelope, ops) = (
            Envelope { peer: to.peer, label: to.label, len: len as u64 },
            &mut self.shared.tables.ops,
        );
        let mut op = ops.open(Role::Send(options), message, Subject::Message(envelope))?;
        let (key, place) = (op.key(), place(link));
        // If nothing waits, an offer needs no place in the outbox.
        let offered = first
            && known
            && is_offered((len, self.shared.eager_limit), &place, options)
            && rendezvous::offer(link, &envelope, (&op.spans, &place), key.to_bits());
        op.state.place = place;
        if offered {
            parts.rendezvous.send_ahead(link, &mut op);
            parts.rendezvous.await_reply(&mut op, Phase::Offered);
        } else {
            parts.outbox.push(&mut op, stores);
            self.pump(to.peer);
        }
        Ok(OpId(key))
    }

    /// Accepts an operation that completes once every earlier send, write, read and atomic to `peer`
    /// has completed, and the peer has taken them all from the link. It holds nothing back.
    pub fn post_flush(&mut self, peer: PeerId) -> Result<OpId, Error> {
        self.post_waiting_for(peer, Flush::Operations(None))
    }

    /// Accepts an operation that completes once the peer has taken from the link all that is on it
    /// now, and so has received or stored every send that has completed. Unlike a flush it waits for
    /// no open operation, except an earlier flush.
    pub fn post_receipt(&mut self, peer: PeerId) -> Result<OpId, Error> {
        let last = self.link(peer)?.next_count().wrapping_sub(1);
        self.post_waiting_for(peer, Flush::Consumed(last))
    }

    fn post_waiting_for(&mut self, peer: PeerId, stage: Flush) -> Result<OpId, Error> {
        let ((_, parts), ops) = (self.peers.get(peer)?.live()?, &mut self.shared.tables.ops);
        let subject = Subject::Message(Envelope { peer, label: Label::NONE, len: 0 });
        let key = ops.add(Role::Send(Options::empty()), Spans::default(), subject)?;
        set_phase(ops, key.index(), Phase::Flushing(stage));
        ops.table.push(&mut parts.flushes, key.index());
        self.shared.flusher = Parts::flush;
        self.pump(peer);
        Ok(OpId(key))
    }
}
