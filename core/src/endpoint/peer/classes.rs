//! What is done with a frame of each class, once it has been sorted.

use super::one::{Attention, Peer};
use super::parts::{Parts, Shared};
use crate::endpoint::ids::View;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::protocols::active::queue::Queue;
use crate::endpoint::protocols::front::Front;
use crate::endpoint::protocols::inbox::read_offer;
use crate::layout::{KIND_OFFER, KIND_START};
use crate::link::{Faulted, Link, Port, out_of_line};
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;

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
    pub(super) fn split<F>(&mut self, _frame: &F) -> (&mut Link<P>, &mut Parts) {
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
    pub(super) fn receive(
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
    pub(super) fn receive_stream(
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
    pub(super) fn view(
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
        ops.table.has_room().then_some(())?;
        parts.inbox.admit(link, &front, 0).ok()?;
        front.consume(link).ok()?;
        let op = parts.rendezvous.open_view(link, ops, &envelope, (offer.send, shared_at))?;
        close_frame((link, parts), shared, &front);
        Some((envelope, View { op, peer }))
    }

    /// Gives a whole message to a posted receive, or else to the store if it `stores`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn on_message(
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
    pub(super) fn on_active<F: Front>(
        &mut self,
        shared: &mut Shared<P>,
        mut front: F,
        tag: u64,
    ) -> Step {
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
    pub(super) fn on_reply(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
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
    pub(super) fn on_done(&mut self, shared: &mut Shared<P>, front: impl Front, tag: u64) -> Step {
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
    pub(super) fn on_request(
        &mut self,
        shared: &mut Shared<P>,
        front: impl Front,
        tag: u64,
    ) -> Step {
        self.take_with((front, tag), |(link, parts), front, Envelope { peer, label, .. }| {
            parts.on_request(link, shared, front, (peer, label))?;
            Ok(report_frame(link, shared, parts.target_owes))
        })
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub(super) fn on_answer(
        &mut self,
        shared: &mut Shared<P>,
        front: impl Front,
        tag: u64,
    ) -> Step {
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
    pub(super) fn on_transfer(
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
}
