//! The one function that takes a peer's frames, and the ways in which it is called.
//!
//! It only sorts, and is inlined where it is called, so that the compiler can drop all that a caller
//! or a class of frame has no use for.

use super::classes::Step;
use super::one::{Attention, Peer};
use super::parts::Shared;
use crate::endpoint::ids::View;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::protocols::front::{Front, Labelled};
use crate::endpoint::protocols::rendezvous::has_ahead;
use crate::endpoint::protocols::state::{has_active, has_rma};
use crate::layout::{
    Flags, KIND_AHEAD, KIND_ATOMIC, KIND_DATA, KIND_DONE, KIND_GRANT, KIND_MESSAGE, KIND_OFFER,
    KIND_PULL, KIND_READ, KIND_REPLY, KIND_RESULT, KIND_START, KIND_WRITE,
};
use crate::link::{Link, Port, Slot, Stamped};
use crate::trace::trace;
use crate::transfer::{BATCH, CopyEngine};

/// Who is there for a message that no posted receive takes.
pub enum Taker<'a> {
    /// A receive for this peer or any, which is not posted, and the place for what it gets. A frame
    /// that is not for it stays.
    Direct(Filter, &'a mut [u8], &'a mut Option<(Envelope, Option<View>)>),
    Store,
    /// A user who is about to get a completion will probably post the receive for it next. Leaving
    /// it until then saves the copy through the store.
    Nobody,
}

impl Taker<'_> {
    #[inline]
    fn posted(stores: bool) -> Self {
        if stores { Self::Store } else { Self::Nobody }
    }
}

impl<P: Port + CopyEngine> Peer<P> {
    /// Takes the frame at the front, if there is one.
    #[inline(always)]
    pub(in crate::endpoint) fn take(
        &mut self,
        shared: &mut Shared<P>,
        taker: Taker,
    ) -> Option<Step> {
        let link = self.link.as_mut()?;
        let frame = match link.peek() {
            Ok(frame) => frame?,
            Err(error) => {
                link.fail(error);
                return Some(Step::Left);
            }
        };
        let (tag, mut frame) = (frame.head.tag, Labelled::new(frame));
        let Ok(front) = frame.open(link) else { return Some(Step::Left) };
        Some(self.take_frame(shared, front, tag, taker))
    }

    /// Whether its frames need only be taken.
    #[inline]
    pub(in crate::endpoint) fn is_calm(&self) -> bool {
        !self.attention.intersects(Attention::WORK | Attention::IDLE | Attention::ENDED)
    }

    /// [`take`](Self::take), if the peer is calm and the frame lies in a slot that has an address.
    /// Given the flags `only`, it leaves all but a message with just those, and has no code for them.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(in crate::endpoint) fn take_inline(
        &mut self,
        shared: &mut Shared<P>,
        taker: Taker,
        only: Option<Flags>,
    ) -> Option<Step> {
        let (stamped, tag) = self.calm_slot()?;
        let slot = match only.map(|flags| stamped.narrow(KIND_MESSAGE, flags)) {
            Some(Some(slot)) => slot,
            Some(None) => return Some(Step::Left),
            None => self.split(&stamped).0.open_slot(stamped)?,
        };
        Some(self.take_frame(shared, slot, tag, taker))
    }

    /// As `take_inline`, without a direct receive. The commonest classes of frame get code of their
    /// own. It takes up to `MOST` active messages in a row, since no receive could be posted for
    /// those.
    #[inline(never)]
    pub(super) fn take_slot<const MOST: u32>(
        &mut self,
        shared: &mut Shared<P>,
        stores: bool,
    ) -> Option<Step> {
        let Some((mut stamped, mut tag)) = self.calm_slot() else {
            core::hint::cold_path();
            return None;
        };
        let (request, mut left) = (Flags::TAGGED | Flags::REMOTE_DATA | Flags::ACTIVE, MOST);
        while let Some(slot) = stamped.narrow(KIND_MESSAGE, request) {
            let step = self.take_frame(shared, slot, tag, Taker::posted(stores));
            left -= 1;
            match if step == Step::Taken && left != 0 { self.calm_slot() } else { None } {
                Some(next) => (stamped, tag) = next,
                None => return Some(step),
            }
        }
        if left != MOST {
            return Some(Step::Taken);
        }
        let taker = Taker::posted(stores);
        if let Some(slot) = stamped.narrow(KIND_MESSAGE, Flags::TAGGED) {
            return Some(self.take_frame(shared, slot, tag, taker));
        }
        let slot = self.split(&stamped).0.open_slot(stamped)?;
        Some(match slot.class().0 {
            KIND_MESSAGE => match stamped.narrow(KIND_MESSAGE, request - Flags::ACTIVE) {
                Some(slot) => self.take_frame(shared, slot, tag, taker),
                None => self.take_message(shared, slot, tag, stores),
            },
            _ => self.take_frame(shared, slot, tag, taker),
        })
    }

    #[inline(never)]
    fn take_message(&mut self, shared: &mut Shared<P>, slot: Slot, tag: u64, stores: bool) -> Step {
        self.take_frame(shared, slot, tag, Taker::posted(stores))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    fn calm_slot(&mut self) -> Option<(Stamped, u64)> {
        self.is_calm().then_some(())?;
        // SAFETY: only a peer that has ended lacks its link. That keeps its regions while the
        // caller takes the frame.
        unsafe { self.link.as_mut().unwrap_unchecked().peek_slot() }
    }

    /// Every frame comes in here.
    #[inline(always)]
    fn take_frame<F: Front>(
        &mut self,
        shared: &mut Shared<P>,
        front: F,
        tag: u64,
        taker: Taker,
    ) -> Step {
        let (kind, flags) = front.class();
        trace!("peer {} sends kind {}, tag {}", self.id.index(), kind, tag);
        let (active, stores) = (flags.contains(Flags::ACTIVE), matches!(taker, Taker::Store));
        match (taker, kind) {
            (Taker::Direct(filter, buffer, got), KIND_MESSAGE) if !active => {
                *got = self.receive(shared, front, tag, (&filter, buffer)).map(|it| (it, None));
                if got.is_some() { Step::Taken } else { Step::Left }
            }
            (Taker::Direct(filter, _, got), KIND_OFFER)
                if !P::PROFILE.compact && !active && filter.takes_views() =>
            {
                *got = self.view(shared, front, tag, &filter).map(|(it, view)| (it, Some(view)));
                if got.is_some() { Step::Taken } else { Step::Left }
            }
            (Taker::Direct(filter, buffer, got), KIND_START)
                if P::PROFILE.scales() && !F::CALM && !active =>
            {
                *got =
                    self.receive_stream(shared, front, tag, (&filter, buffer)).map(|it| (it, None));
                if got.is_some() { Step::Taken } else { Step::Left }
            }
            (Taker::Direct(..), _) => Step::Left,
            (_, KIND_MESSAGE) if !active => self.on_message(shared, front, tag, stores),
            (_, KIND_MESSAGE) if has_active::<P>() => self.on_active(shared, front, tag),
            (_, KIND_DONE) => self.on_done(shared, front, tag),
            (_, KIND_REPLY) if has_active::<P>() && active => self.on_reply(shared, front, tag),
            (_, KIND_WRITE | KIND_READ | KIND_PULL | KIND_ATOMIC) if has_rma::<P>() => {
                self.on_request(shared, front, tag)
            }
            (_, KIND_RESULT | KIND_GRANT) if has_rma::<P>() => self.on_answer(shared, front, tag),
            _ => self.on_transfer(shared, front, tag, stores),
        }
    }

    /// [`take`](Self::take) without a direct receive. Returns whether it has taken a frame, if
    /// there was one.
    #[inline(never)]
    pub(in crate::endpoint) fn take_next(
        &mut self,
        shared: &mut Shared<P>,
        stores: bool,
    ) -> Option<bool> {
        let step = if P::PROFILE.compact { None } else { self.take_slot::<1>(shared, stores) };
        step.or_else(|| self.take(shared, Taker::posted(stores))).map(|step| step != Step::Left)
    }

    /// As `take_next` for up to `most` frames in a row, none of which is stored. If it finds no
    /// more, it returns how many it has taken.
    #[inline(never)]
    pub(super) fn take_run(&mut self, shared: &mut Shared<P>, most: u32) -> Option<u32> {
        for count in 0..most {
            let front = self.calm_slot();
            let class = |flags| {
                front.as_ref().and_then(|(it, tag)| Some((it.narrow(KIND_MESSAGE, flags)?, *tag)))
            };
            let is_taken = if let Some((slot, tag)) = class(Flags::TAGGED) {
                self.take_frame(shared, slot, tag, Taker::Nobody) != Step::Left
            } else if let Some((slot, tag)) = class(Flags::TAGGED | Flags::REMOTE_DATA) {
                self.take_frame(shared, slot, tag, Taker::Nobody) != Step::Left
            } else if self.link.as_ref().is_some_and(Link::has_frame) {
                self.take_next(shared, false) == Some(true)
            } else {
                return Some(count);
            };
            is_taken.then_some(())?;
        }
        None
    }

    /// Takes the offers that have come behind a short one, for posted receives, so that they are pulled with it.
    #[inline]
    pub(super) fn take_offers(&mut self, shared: &mut Shared<P>) {
        if self.parts.rendezvous.is_batching(&shared.tables.ops) {
            (1..BATCH).all(|_| {
                self.link.as_ref().and_then(Link::front_kind) == Some(KIND_OFFER)
                    && self.take_next(shared, false) == Some(true)
            });
        }
    }

    /// Takes what a peer that has gone left in its FIFO, up to any fault.
    pub(super) fn drain(&mut self, shared: &mut Shared<P>) -> Option<()> {
        for _ in 0..self.link.as_ref().filter(|link| link.is_attached())?.peer_slots() {
            let link = self.link.as_mut()?;
            let is_offered = |kind| {
                matches!(kind, KIND_OFFER | KIND_DATA) || has_ahead::<P>() && kind == KIND_AHEAD
            };
            if link.front_kind().is_some_and(is_offered) {
                // Such a send has not succeeded. It must not use up a receive, nor hold up later
                // frames while a copy engine works on it.
                link.consume_or_fail().ok()?;
            } else if self.take_next(shared, true) != Some(true) {
                break;
            }
        }
        let link = self.link.as_mut().filter(|link| link.fault().is_none())?;
        (shared.flusher)(&mut self.parts, link, &mut shared.tables.ops);
        Some(())
    }
}
