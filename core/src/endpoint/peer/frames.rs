//! The one function that takes a peer's frames, and what it does for each class of them.
//!
//! It only sorts, and is inlined where it is called, so that the compiler can drop all that a caller
//! or a class of frame has no use for.

use super::one::{Attention, Peer};
use super::parts::{Parts, Shared};
use crate::endpoint::ids::View;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::protocols::active::queue::Queue;
use crate::endpoint::protocols::front::{Front, Labelled};
use crate::endpoint::protocols::inbox::read_offer;
use crate::endpoint::protocols::rendezvous::has_ahead;
use crate::endpoint::protocols::state::{has_active, has_rma};
use crate::layout::{
    Flags, KIND_AHEAD, KIND_ATOMIC, KIND_DATA, KIND_DONE, KIND_GRANT, KIND_MESSAGE, KIND_OFFER,
    KIND_PULL, KIND_READ, KIND_REPLY, KIND_RESULT, KIND_START, KIND_WRITE,
};
use crate::link::{Faulted, Link, Port, Slot, Stamped, out_of_line};
use crate::trace::trace;
use crate::transfer::eager::Label;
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

/// What became of the frame at the front.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Taken,
    /// It has been taken, and the peer has work.
    Started,
    /// It stays, or has failed the link.
    Left,
}

/// What follows each whole message.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn close_frame<P: Port>(
    (link, parts): (&mut Link<P>, &mut Parts),
    shared: &mut Shared<P>,
    front: &impl Front,
) -> Step {
    shared.count_frame();
    if front.is_worth_a_report(link) {
        core::hint::cold_path();
        parts.report(link, &mut shared.tables);
    }
    Step::Taken
}

/// What follows a frame that costs no credit. Its sender may await the report, for a flush.
#[inline]
fn report_frame<P: Port>(link: &mut Link<P>, shared: &mut Shared<P>, has_work: bool) -> Step {
    shared.count_frame();
    link.report();
    if has_work { Step::Started } else { Step::Taken }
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

    /// Reads a frame's label, and has `take` do the rest.
    #[inline]
    fn take_with<F: Front>(
        &mut self,
        (mut front, tag): (F, u64),
        take: impl FnOnce((&mut Link<P>, &mut Parts), &mut F, Envelope) -> Result<Step, Faulted>,
    ) -> Step {
        let (peer, (link, parts)) = (self.id, self.split(&front));
        let taken = front.label(link, tag).and_then(
            #[inline(always)]
            |label| {
                let envelope = Envelope { peer, label, len: front.len() as u64 };
                take((link, parts), &mut front, envelope)
            },
        );
        let step = taken.unwrap_or(Step::Left);
        if !P::PROFILE.compact && step == Step::Started {
            self.attention.insert(Attention::WORK);
        }
        step
    }

    /// The link and the parts of a peer that has a frame.
    #[inline]
    #[allow(unsafe_code)]
    fn split<F>(&mut self, _frame: &F) -> (&mut Link<P>, &mut Parts) {
        // SAFETY: the frame has come from that link, in this call.
        (unsafe { self.link.as_mut().unwrap_unchecked() }, &mut self.parts)
    }

    /// The label of a frame, if it is sound and its message is for a direct receive.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn label_for(
        &mut self,
        shared: &Shared<P>,
        (front, tag): (&mut impl Front, u64),
        filter: &Filter,
    ) -> Option<Label> {
        let (peer, (link, parts), tables) = (self.id, self.split(front), &shared.tables);
        let (label, named) = (front.label(link, tag).ok()?, &parts.inbox.source.receives);
        let posted = || tables.matcher.posted.takes(&tables.ops, named, peer, label);
        (filter.takes_label(label) && !posted()).then_some(label)
    }

    /// Copies a message to a direct receive.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn receive(
        &mut self,
        shared: &mut Shared<P>,
        mut front: impl Front,
        tag: u64,
        (filter, buffer): (&Filter, &mut [u8]),
    ) -> Option<Envelope> {
        let label = self.label_for(shared, (&mut front, tag), filter)?;
        let (peer, (link, parts)) = (self.id, self.split(&front));
        parts.inbox.admit(link, &front, front.len() as u32).ok()?;
        front.copy_out(link, buffer).ok()?;
        close_frame((link, parts), shared, &front);
        Some(Envelope { peer, label, len: front.len() as u64 })
    }

    /// As `receive`, for a message of several frames that have all come.
    #[inline(never)]
    fn receive_stream(
        &mut self,
        shared: &mut Shared<P>,
        mut front: impl Front,
        tag: u64,
        (filter, buffer): (&Filter, &mut [u8]),
    ) -> Option<Envelope> {
        let label = self.label_for(shared, (&mut front, tag), filter)?;
        let (peer, (link, parts)) = (self.id, self.split(&front));
        let len = parts.inbox.take_stream(link, &mut front, buffer)?;
        shared.count_frame();
        parts.report(link, &mut shared.tables);
        Some(Envelope { peer, label, len })
    }

    /// Gives a direct receive the view of an offer, if that can be read in place.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn view(
        &mut self,
        shared: &mut Shared<P>,
        mut front: impl Front,
        tag: u64,
        filter: &Filter,
    ) -> Option<(Envelope, View)> {
        let label = self.label_for(shared, (&mut front, tag), filter)?;
        let (peer, (link, parts), ops) = (self.id, self.split(&front), &mut shared.tables.ops);
        let (len, offer) = read_offer(link, &mut front).ok()?;
        let (envelope, shared_at) =
            (Envelope { peer, label, len }, offer.remote.viewable(link, len)?);
        ops.table.has_room().then(|| parts.inbox.admit(link, &front, 0))?.ok()?;
        front.consume(link).ok()?;
        let op = parts.rendezvous.open_view(link, ops, &envelope, (offer.send, shared_at))?;
        close_frame((link, parts), shared, &front);
        Some((envelope, View { op, peer }))
    }

    /// Gives a whole message to a posted receive, or else to the store if it `stores`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn on_message(
        &mut self,
        shared: &mut Shared<P>,
        mut front: impl Front,
        tag: u64,
        stores: bool,
    ) -> Step {
        let (peer, (link, parts)) = (self.id, self.split(&front));
        let Ok(label) = front.label(link, tag) else { return Step::Left };
        let envelope = Envelope { peer, label, len: front.len() as u64 };
        if P::PROFILE.scales()
            && let Some(taken) =
                parts.inbox.deliver_at_once(link, &mut shared.tables, (&front, &envelope))
        {
            return if taken.is_ok() {
                close_frame((link, parts), shared, &front)
            } else {
                Step::Left
            };
        }
        out_of_line(move || self.search(shared, front, label, stores))
    }

    #[inline]
    fn search(
        &mut self,
        shared: &mut Shared<P>,
        front: impl Front,
        label: Label,
        stores: bool,
    ) -> Step {
        let (peer, (link, parts), tables) = (self.id, self.split(&front), &mut shared.tables);
        let (inbox, message) =
            (&mut parts.inbox, (&front, &Envelope { peer, label, len: front.len() as u64 }));
        let taken = match tables.matcher.posted.find(&tables.ops, &inbox.source.receives, message.1)
        {
            Some(receive) => inbox.deliver(link, tables, message, receive),
            None if stores => inbox.store(link, tables, message),
            None => return Step::Left,
        };
        taken.map_or(Step::Left, |()| close_frame((link, parts), shared, &front))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    fn on_active<F: Front>(&mut self, shared: &mut Shared<P>, mut front: F, tag: u64) -> Step {
        let (link, parts) = self.split(&front);
        let Ok(label) = front.label(link, tag) else { return Step::Left };
        let Ok(bytes) = Queue::copy_request(link, (&mut shared.handlers, &mut parts.inbox), &front)
        else {
            return Step::Left;
        };
        if (F::CALM || parts.active.is_idle()) && link.has_slot() {
            let (envelope, this) =
                (Envelope { peer: self.id, label, len: bytes.len() as u64 }, &mut *self);
            let mut reply = move |id, header, payload: &[u8]| {
                let (link, parts) = this.live()?;
                parts.active.reply(link, Label::active(id, header), payload)
            };
            // SAFETY: the payload has just been copied there.
            if unsafe { shared.handlers.call(&envelope, bytes, &mut reply) } {
                return close_frame(self.split(&front), shared, &front);
            }
            core::hint::cold_path();
            self.parts.active.stalled = true;
        }
        // Made anew, so that it need not be in memory until here.
        let label = Label::of_frame(front.class().1, tag, label.data().unwrap_or(0));
        self.keep_active(shared, label, bytes.len())
    }

    /// Stores a request that cannot be handled now.
    #[cold]
    #[inline(never)]
    fn keep_active(&mut self, shared: &mut Shared<P>, label: Label, len: usize) -> Step {
        let envelope = Envelope { peer: self.id, label, len: len as u64 };
        let Ok((link, parts)) = self.live() else { return Step::Left };
        let with = (&mut shared.tables, &mut shared.handlers, &mut parts.inbox);
        if parts.active.keep(link, with, &envelope).is_err() {
            return Step::Left;
        }
        parts.report(link, &mut shared.tables);
        let step = report_frame(link, shared, true);
        self.attention.set(Attention::WORK, !P::PROFILE.compact);
        step
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_reply(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
        self.take_with(
            (front, tag),
            #[inline(always)]
            |(link, parts), front, envelope| {
                Queue::on_reply(link, &mut shared.handlers, front, &envelope)?;
                Ok(close_frame((link, parts), shared, front))
            },
        )
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_done(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
        self.take_with(
            (front, tag),
            #[inline(always)]
            |(link, parts), front, Envelope { peer, .. }| {
                let done = front.record(link)?;
                front.consume(link)?;
                parts.rendezvous.on_done(link, &mut shared.tables.ops, (peer, tag), done);
                Ok(report_frame(link, shared, false))
            },
        )
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_request(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
        self.take_with((front, tag), |(link, parts), front, Envelope { peer, label, .. }| {
            parts.on_request(link, shared, front, (peer, label))?;
            Ok(report_frame(link, shared, parts.target_owes))
        })
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_answer(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
        let step = self.take_with((front, tag), |(link, parts), front, Envelope { peer, .. }| {
            let from = (peer, parts.rendezvous.revocations());
            parts.initiator.on_answer(link, &mut shared.tables.ops, front, from)?;
            Ok(report_frame(link, shared, parts.initiator.has_work()))
        });
        self.attention.set(Attention::READING, !P::PROFILE.compact && self.parts.holds_back::<P>());
        step
    }

    /// A frame of a stream or a rendezvous. One that begins a message for no posted receive stays,
    /// unless it `stores`.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn on_transfer(
        &mut self,
        shared: &mut Shared<P>,
        front: impl Front,
        tag: u64,
        stores: bool,
    ) -> Step {
        self.take_with((front, tag), |(link, parts), front, mut envelope| {
            let (count, tables, mut receive) = (link.front_count(), &shared.tables, None);
            if matches!(front.class().0, KIND_START | KIND_OFFER) && !envelope.label.is_active() {
                let named = &parts.inbox.source.receives;
                receive = tables.matcher.posted.find(&tables.ops, named, &envelope);
                if receive.is_none() && !stores {
                    return Ok(Step::Left);
                }
            }
            parts.on_frame(link, shared, (front, tag), &mut envelope, receive)?;
            if link.front_count() == count {
                return Ok(Step::Left);
            }
            shared.count_frame();
            parts.report(link, &mut shared.tables);
            Ok(if !P::PROFILE.compact && parts.has_work::<P>() {
                Step::Started
            } else {
                Step::Taken
            })
        })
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
