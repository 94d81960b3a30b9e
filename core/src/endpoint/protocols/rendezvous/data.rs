//! The bytes of an offer that has matched: pulled by the receiver, or sent through the pool.

#![allow(unsafe_code)]

use super::ahead::has_ahead;
use super::offers::{PULLING, Rendezvous, SENDING, named};
use crate::endpoint::error::Error;
use crate::endpoint::ids::PeerId;
use crate::endpoint::protocols::state::{Op, Ops, Phase, Reply, State};
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::op::Subject;
use crate::layout::{Accept, Flags, STATUS_BAD_ADDRESS};
use crate::link::{Extent, Faulted, Link, Port, Protocol, Source, Violation};
use crate::served::Served;
use crate::transfer::fallback::Fallback;
use crate::transfer::pull::{Pull, Pulled, Remote, can_pull};
use crate::transfer::{CopyEngine, Sink, offload, sar};

/// The most transfers in each direction that one call moves on.
const IN_FLIGHT: usize = 4;

impl Rendezvous {
    /// Chooses how the bytes of an offer come, and asks for them at once if that is by SAR.
    #[inline(never)]
    pub(super) fn start<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        (send, remote): (u64, Remote),
    ) -> Option<()> {
        let crosses = P::PROFILE.scales() && self.has_offered(ops);
        let mut op = ops.table.entry(index)?;
        let (size, protocol) = (op.envelope()?.len, remote.protocol());
        let len = op.envelope()?.fitting(op.spans.capacity());
        let (pull, first) = (Pull::new(remote, len), self.lists[PULLING].is_empty());
        let can_pull = can_pull::<P>() && pull.can_start(link.port(), &op.spans);
        let by_sar = !can_pull
            || P::PROFILE.scales()
                && protocol == Protocol::PeerCopy
                && link.port_mut().routes().is_some_and(|routes| routes.pick(len, first, crosses));
        let accept = Accept { receive: op.key().to_bits(), offset: 0, end: len as u64 };
        // A receive into GPU memory owes its answer instead, and so takes nothing that was sent ahead.
        // That comes in short frames.
        #[cfg(feature = "gpu")]
        let by_sar = by_sar && !op.spans.is_on_gpu();
        let accepted = by_sar && self.accept(link, send, accept, accept.end == size);
        if accepted {
            op.state.protocol = Protocol::Sar;
        }
        let phase = match (accepted, can_pull) {
            (true, true) => Phase::Fallback(Scaled::holding(Fallback::new(pull, len))),
            (true, false) => {
                Phase::Receiving(offload::Receiver::new(sar::Receiver::new(0..accept.end)))
            }
            (false, true) => Phase::Pulling(Served::new(pull)?),
            (false, false) => Phase::Owing(Reply::Accept { offset: 0 }),
        };
        self.enlist(&mut op, phase);
        Some(())
    }

    /// A receive in the list of pulls has all its bytes. Its time counts towards the choice of route.
    fn note_time<P: Port + CopyEngine>(link: &mut Link<P>, ops: &Ops<P>, index: u32) {
        if !P::PROFILE.compact
            && let Some(op @ Op { subject: Subject::Message(envelope), .. }) = ops.table.get(index)
            && matches!(op.state.protocol, Protocol::Sar | Protocol::PeerCopy)
            && let Some(routes) = link.port_mut().routes()
        {
            routes
                .arrived(envelope.fitting(op.spans.capacity()), op.state.protocol == Protocol::Sar);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_accept<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name: (PeerId, u64),
        Accept { receive, offset, end }: Accept,
        #[cfg_attr(not(feature = "gpu"), expect(unused_variables))] flags: Flags,
    ) -> Result<(), Faulted> {
        let Some(mut op) = Self::open_send(&mut ops.table, name) else { return Ok(()) };
        if offset >= end || end > op.spans.size() as u64 {
            return Err(link.violated(Violation::Length, end as u32));
        }
        #[cfg(feature = "gpu")]
        {
            op.spans.goes_to_gpu |= flags.bits() & crate::layout::FLAG_TO_GPU != 0;
        }
        op.state.protocol = Protocol::Sar;
        Self::stop_copy(link, &mut op);
        let sender = offload::Sender::new(receive, offset as usize..end as usize);
        self.enlist(&mut op, Phase::Sending(sender));
        Ok(())
    }

    /// Accepts what has not been sent ahead, if that is anything.
    pub fn on_resume<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name: (PeerId, u64),
        accept: Accept,
    ) -> Result<(), Faulted> {
        let Some(mut op) = Self::open_send(&mut ops.table, name) else { return Ok(()) };
        if (accept.offset, accept.end) != (0, op.spans.size() as u64) {
            return Err(link.violated(Violation::Length, accept.end as u32));
        }
        op.state.protocol = Protocol::Sar;
        match self.note_resume::<P>(&op) {
            offset if offset == accept.end => Ok(()),
            offset => self.on_accept(link, ops, name, Accept { offset, ..accept }, Flags::empty()),
        }
    }

    pub fn on_ahead<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        peer: PeerId,
        fragment: Extent,
    ) -> Result<(), Faulted> {
        match self.route_ahead::<P>() {
            Some(receive) => self.on_data(link, ops, (peer, receive), fragment),
            None => link.consume_or_fail(),
        }
    }

    /// Consumes a frame of data, unless the copy engine is still reading it.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_data<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name: (PeerId, u64),
        fragment: Extent,
    ) -> Result<(), Faulted> {
        let Some(mut op) = named(&mut ops.table, name) else { return link.consume_or_fail() };
        let (index, Op { state, spans, .. }) = (op.index(), &mut *op);
        let is_last = has_ahead::<P>()
            && match &state.phase {
                Phase::Receiving(receiver) => receiver.ends_at_once(link.port(), fragment, spans),
                Phase::Fallback(fallback) => {
                    fallback.of::<P>().is_some_and(|it| it.ends_with(fragment))
                }
                _ => false,
            };
        let told = is_last && self.confirm_early(link, name.1, &state.place);
        match &mut state.phase {
            Phase::Receiving(receiver) => {
                link.read_next();
                // SAFETY: the buffers stay until the receive completes, and `stop_copy` comes first.
                let taken = unsafe { receiver.take(link, fragment, spans) };
                if !link.note(taken)? {
                    return Ok(());
                }
                link.consume_or_fail()?;
                if !receiver.is_done() {
                    return Ok(());
                }
            }
            Phase::Fallback(fallback) => {
                let Some(fallback) = fallback.of_mut::<P>() else { return link.consume_or_fail() };
                let taken = fallback.take(link, fragment, spans);
                let whole = link.note(taken)?;
                link.consume_or_fail()?;
                if !whole {
                    return Ok(());
                }
                Self::note_time(link, ops, index);
            }
            _ => return link.consume_or_fail(),
        }
        self.arrived(link, ops, index);
        if told {
            // It owes nothing after all.
            self.finish(link, ops, index, Ok(()));
        }
        Ok(())
    }

    /// Moves the pulls on. Returns whether any has moved, or can.
    #[inline]
    pub fn pull<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> bool {
        let (mut busy, mut next) = (false, self.lists[PULLING].first());
        if P::PROFILE.scales()
            && next.is_some_and(|first| ops.table.next(&self.lists[PULLING], first).is_some())
            && self.pull_batch(link, ops).is_some()
        {
            return true;
        }
        for _ in 0..IN_FLIGHT {
            let Some(index) = next else { break };
            next = ops.table.next(&self.lists[PULLING], index);
            let Some(Op {
                state: State { phase: state, protocol, .. },
                spans,
                subject: Subject::Message(envelope),
                ..
            }) = ops.table.get_mut(index)
            else {
                break;
            };
            let bad_address = Err(Error::BadAddress(envelope.peer));
            let is_timed = !P::PROFILE.compact && *protocol == Protocol::PeerCopy;
            let start = is_timed.then(|| link.port_mut().routes()?.begin_pull()).flatten();
            // SAFETY: the buffers stay until the receive completes, and `stop_copy` comes before that.
            let pulled = unsafe {
                match state {
                    Phase::Pulling(pull) => match pull.step(link, spans, self.revocations()) {
                        Pulled::Void => continue,
                        _ if pull.is_running() => {
                            busy = true;
                            continue;
                        }
                        pulled => pulled,
                    },
                    Phase::Fallback(fallback) => {
                        let Some(fallback) = fallback.of_mut::<P>() else { break };
                        fallback.step(link, spans, self.revocations())
                    }
                    _ => break,
                }
            };
            if let Some(start) = start {
                link.port_mut().routes().into_iter().for_each(|it| it.note_pull(start));
            }
            busy = true;
            match (pulled, &*state) {
                (Pulled::Busy | Pulled::Void, _) => {}
                (Pulled::Done, _) => {
                    Self::note_time(link, ops, index);
                    self.arrived(link, ops, index);
                }
                (Pulled::Declined(_), Phase::Fallback(fallback))
                    if let Some(fallback) = fallback.of::<P>() =>
                {
                    let receiver = offload::Receiver::new(fallback.sar.clone());
                    self.enter(ops, index, Phase::Receiving(receiver));
                }
                (Pulled::Declined(left), _) => {
                    self.owe(ops, index, Reply::Accept { offset: left.start });
                }
                (Pulled::BadAddress, _) => {
                    self.conclude(ops, index, bad_address, STATUS_BAD_ADDRESS);
                }
            }
            break;
        }
        busy
    }

    /// Moves the accepted sends on. Returns whether the copy engine is at work on one.
    #[inline]
    pub fn send<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> bool {
        let (mut running, mut next, mut least) = (false, self.lists[SENDING].first(), usize::MAX);
        for _ in 0..IN_FLIGHT {
            let Some(index) = next else { break };
            next = ops.table.next(&self.lists[SENDING], index);
            let Some(Op { state: State { phase: Phase::Sending(sender), .. }, spans, .. }) =
                ops.table.get_mut(index)
            else {
                break;
            };
            // Only a shorter send goes beside an earlier one. Two that shared the pipeline to the
            // end would both be late, and the receiver would time SAR at half its speed.
            if !P::PROFILE.compact && sender.left() >= least {
                continue;
            }
            // SAFETY: the buffers stay until the send completes, and `stop_copy` comes before that.
            let is_done =
                unsafe { sender.pump(link, spans, !P::PROFILE.compact && next.is_some()) };
            #[cfg(feature = "gpu")]
            if let Some(code) = spans.gpu_failure() {
                self.abort(link, ops, index, Error::Gpu(code));
                return true;
            }
            if is_done {
                self.enter(ops, index, Phase::Offered);
            } else if P::PROFILE.copies && sender.is_running() {
                running = true;
            } else {
                least = sender.left();
            }
        }
        running
    }
}
