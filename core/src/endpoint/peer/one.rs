//! One peer: the one function that takes its frames, and the word that says if it needs more.

use super::parts::{Parts, Shared, has_active};
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::protocols::inbox::{Front, copy_out};
use crate::layout::{
    Capabilities, Flags, KIND_DATA, KIND_MESSAGE, KIND_OFFER, KIND_REPLY, KIND_START,
};
use crate::link::{Incoming, Link, LinkError, Port, out_of_line};
use crate::trace::trace;
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;

bitflags::bitflags! {
    /// Why a message to or from a peer must do more than move. It changes with the peer's state, so
    /// that each message tests one word.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Attention: u32 {
        /// Something may move without a new frame.
        const WORK = 1;
        /// It is not being polled.
        const IDLE = 2;
        const ENDED = 4;
        /// It may be a plain link, which takes no label.
        const PLAIN = 8;
    }
}

/// One peer, from its arrival until nothing is left of it.
pub struct Peer<P: Port> {
    pub(in crate::endpoint) attention: Attention,
    pub(in crate::endpoint) id: PeerId,
    /// Taken by the shim after the end.
    pub(in crate::endpoint) link: Option<Link<P>>,
    pub(in crate::endpoint) end: Option<End>,
    pub(in crate::endpoint) parts: Parts,
    /// Whether it is in the list of those that have room again.
    pub(super) has_room: bool,
    /// How many frames had come and gone at the last sweep.
    pub(super) frames: u16,
    /// The count of its next frame, when a receive last gave up waiting for that.
    pub(in crate::endpoint) stalled_at: Option<u32>,
}

/// Who is there for a message that no posted receive takes.
pub enum Taker<'a> {
    /// A receive that is not posted. Any frame that is not for it stays.
    Direct(Filter, &'a mut [u8]),
    Store,
    /// A user who is about to get a completion will probably post the receive for it next. Leaving
    /// it until then saves the copy through the store.
    Nobody,
}

/// What became of the frame at the front.
pub enum Step {
    Empty,
    Taken,
    /// The direct receive has got this message.
    Received(Envelope),
    /// It stays, or has failed the link.
    Left,
}

impl<P: Port + CopyEngine> Peer<P> {
    pub(super) fn new(id: PeerId, link: Link<P>, parts: Parts) -> Self {
        let (attention, link) = (Attention::PLAIN, Some(link));
        Self { attention, id, link, end: None, parts, has_room: false, frames: 0, stalled_at: None }
    }

    /// The link and the parts, while the session goes on.
    #[inline]
    pub(in crate::endpoint) fn live(&mut self) -> Result<(&mut Link<P>, &mut Parts), Error> {
        match (&mut self.link, self.end) {
            (Some(link), None) => Ok((link, &mut self.parts)),
            (_, end) => Err(end.map_or(Error::UnknownPeer, |end| Error::PeerGone(self.id, end))),
        }
    }

    /// The same, for a send with this label.
    #[inline]
    pub(in crate::endpoint) fn sender(
        &mut self,
        label: Label,
    ) -> Result<(&mut Link<P>, &mut Parts), Error> {
        let (link, parts) = self.live()?;
        let understood =
            label.is_bare() || link.peer_capabilities().contains(Capabilities::MATCHING);
        if understood { Ok((link, parts)) } else { Err(Error::Unsupported) }
    }

    /// Brings its attention up to date.
    #[inline]
    pub(in crate::endpoint) fn review(&mut self) {
        self.attention.set(Attention::WORK, self.parts.has_work::<P>());
        if self.attention.contains(Attention::PLAIN)
            && let Some(link) = &self.link
        {
            self.attention
                .set(Attention::PLAIN, !link.peer_capabilities().contains(Capabilities::MATCHING));
        }
    }

    /// Takes the frame at the front.
    #[inline]
    pub(in crate::endpoint) fn take(
        &mut self,
        shared: &mut Shared<P>,
        taker: Taker,
    ) -> Result<Step, LinkError> {
        let Some(frame) = self.link.as_ref().map_or(Ok(None), Link::peek)? else {
            return Ok(Step::Empty);
        };
        self.take_frame(shared, (frame, None), taker)
    }

    /// The same, if the peer needs no attention and the frame lies in a slot that has an address.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    pub(in crate::endpoint) fn take_inline(
        &mut self,
        shared: &mut Shared<P>,
        taker: Taker,
    ) -> Option<Result<Step, LinkError>> {
        (!self.attention.intersects(Attention::all() - Attention::PLAIN)).then_some(())?;
        // SAFETY: only a peer that has ended lacks its link. That keeps the slot while it is used.
        let (frame, slot) = unsafe { self.link.as_ref().unwrap_unchecked().peek_inline() }?;
        // SAFETY: as above.
        unsafe { core::hint::assert_unchecked(self.link.is_some()) };
        Some(self.take_frame(shared, (frame, Some(slot)), taker))
    }

    /// Every frame comes in here.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn take_frame(
        &mut self,
        shared: &mut Shared<P>,
        (mut frame, slot): Front,
        taker: Taker,
    ) -> Result<Step, LinkError> {
        let Self { id: peer, link: Some(link), parts, attention, .. } = self else {
            return Ok(Step::Empty);
        };
        trace!("frame {} in: kind {}, tag {}", link.front_count(), frame.head.kind, frame.head.tag);
        let (peer, label) = match slot {
            Some(slot) => (*peer, Label::read(&mut frame, &slot)?),
            None => (*peer, Label::read(&mut frame, &link.regions().peer)?),
        };
        let (kind, envelope) =
            (frame.head.kind, Envelope { peer, label, len: frame.payload().len as u64 });
        let (tables, inbox) = (&mut shared.tables, &mut parts.inbox);
        let step = if kind == KIND_MESSAGE && !label.is_active() {
            let posted = &tables.matcher.posted;
            match taker {
                Taker::Direct(filter, buffer) => {
                    if !filter.matches(peer, label)
                        || posted.takes(&tables.ops, &inbox.source.receives, peer, label)
                    {
                        return Ok(Step::Left);
                    }
                    inbox.admit(&frame, envelope.len)?;
                    copy_out(link, (frame, slot), buffer)?;
                    Step::Received(envelope)
                }
                taker => {
                    let receive = posted.find(&tables.ops, &inbox.source.receives, peer, label);
                    if receive.is_none() && matches!(taker, Taker::Nobody) {
                        return Ok(Step::Left);
                    }
                    let held = inbox.admit(&frame, envelope.len)?;
                    match receive {
                        Some(receive) => {
                            inbox.deliver(link, tables, ((frame, slot), &envelope), receive)?
                        }
                        None => {
                            let link = &mut *link;
                            out_of_line(move || {
                                inbox.store(link, tables, (&frame, &envelope), held)
                            })?;
                        }
                    }
                    Step::Taken
                }
            }
        } else if matches!(taker, Taker::Direct(..)) {
            return Ok(Step::Left);
        } else if has_active::<P>()
            && label.is_active()
            && matches!(kind, KIND_MESSAGE | KIND_REPLY)
        {
            if !parts.active.on_message(
                link,
                (tables, &mut shared.handlers, inbox),
                (frame, slot),
                &envelope,
            )? {
                attention.insert(Attention::WORK);
            }
            Step::Taken
        } else {
            let stores = matches!(taker, Taker::Store);
            return Ok(if out_of_line(move || self.take_other(shared, frame, label, stores)) {
                Step::Taken
            } else {
                Step::Left
            });
        };
        if P::PROFILE.scales() {
            shared.frames = shared.frames.wrapping_add(1);
        }
        // Buffers are scarcer than slots, so they go back at once.
        if frame.head.flags.contains(Flags::BUFFER) || link.unreported() > link.peer_slots() / 4 {
            parts.report(link, &mut shared.tables);
        }
        Ok(step)
    }

    /// Returns whether it has taken the frame, and leaves an error as the link's fault.
    #[inline]
    fn take_other(
        &mut self,
        shared: &mut Shared<P>,
        frame: Incoming,
        label: Label,
        stores: bool,
    ) -> bool {
        let Self { id: peer, link: Some(link), parts, .. } = self else { return false };
        let (count, tables, mut receive) = (link.front_count(), &shared.tables, None);
        if matches!(frame.head.kind, KIND_START | KIND_OFFER) && !label.is_active() {
            receive =
                tables.matcher.posted.find(&tables.ops, &parts.inbox.source.receives, *peer, label);
            if receive.is_none() && !stores {
                return false;
            }
        }
        if let Err(error) = parts.on_frame(link, shared, frame, (*peer, label), receive) {
            return (link.fail(error), false).1;
        }
        let taken = link.front_count() != count;
        shared.frames = shared.frames.wrapping_add(taken.into());
        parts.report(link, &mut shared.tables);
        self.review();
        taken
    }

    /// [`take`](Self::take) without a direct receive. It leaves an error as the link's fault, and
    /// returns whether it has taken a frame, if there was one.
    #[inline(never)]
    pub(in crate::endpoint) fn take_next(
        &mut self,
        shared: &mut Shared<P>,
        stores: bool,
    ) -> Option<bool> {
        let taker = || if stores { Taker::Store } else { Taker::Nobody };
        let taken = if P::PROFILE.compact { None } else { self.take_inline(shared, taker()) };
        let taken = taken.unwrap_or_else(|| out_of_line(|| self.take(shared, taker())));
        self.note(taken)
    }

    #[inline]
    pub(super) fn note(&mut self, taken: Result<Step, LinkError>) -> Option<bool> {
        match taken {
            Ok(Step::Empty) => None,
            Ok(step) => Some(matches!(step, Step::Taken)),
            Err(error) => self.link.as_mut().map(|link| (link.fail(error), false).1),
        }
    }

    /// Takes what a peer that has gone left in its FIFO, up to any fault.
    pub(super) fn drain(&mut self, shared: &mut Shared<P>) -> Option<()> {
        for _ in 0..self.link.as_ref().filter(|link| link.is_attached())?.peer_slots() {
            let link = self.link.as_mut()?;
            if matches!(link.peek(), Ok(Some(frame)) if matches!(frame.head.kind, KIND_OFFER | KIND_DATA))
            {
                // Such a send has not succeeded. It must not use up a receive, nor hold up later
                // frames while a copy engine works on it.
                link.consume().map_err(|error| link.fail(error)).ok()?;
            } else if self.take_next(shared, true) != Some(true) {
                break;
            }
        }
        let link = self.link.as_mut().filter(|link| link.fault().is_none())?;
        (shared.flusher)(&mut self.parts, link, &mut shared.tables.ops);
        Some(())
    }

    /// Fails every operation that needs this peer.
    pub(super) fn close(&mut self, shared: &mut Shared<P>, end: End) {
        trace!("peer {} ends: {:?}", self.id.index(), end);
        (self.end, self.attention) = (Some(end), Attention::ENDED);
        let Some(link) = &mut self.link else { return };
        // The buffers of failed sends go back to their owners, and the peer may be pulling still.
        self.parts.rendezvous.revoke(link);
        if matches!(end, End::Disconnected) && link.unreported() != 0 {
            // The peer may be waiting for this to end a flush.
            link.report();
        }
        self.parts.close(link, shared, self.id, Error::PeerGone(self.id, end));
    }
}
