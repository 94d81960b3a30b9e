//! The bytes of an offer that has matched: pulled by the receiver, or sent through the pool.

#![allow(unsafe_code)]

use zerocopy::IntoBytes;

use super::offers::{PULLING, Rendezvous, SENDING, named};
use crate::endpoint::error::Error;
use crate::endpoint::ids::{Key, PeerId};
use crate::endpoint::protocols::state::{Op, Ops, Phase, Reply, State};
use crate::endpoint::table::ops::Subject;
use crate::layout::{Accept, KIND_ACCEPT, KIND_DATA, STATUS_BAD_ADDRESS};
use crate::link::{Extent, Faulted, Head, Link, Port, Protocol, Source, Violation};
use crate::transfer::hedge::Hedge;
use crate::transfer::pull::{Pull, Pulled, Remote};
use crate::transfer::{CopyEngine, Sink, offload, sar};

/// The most transfers in each direction that one call moves on.
const IN_FLIGHT: usize = 4;

impl Rendezvous {
    #[inline(never)]
    pub(super) fn start_pull<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        (key, len): (Key, usize),
        (send, remote): (u64, Remote),
    ) {
        let (first, accept) = (
            self.lists[PULLING].is_empty(),
            Accept { receive: key.to_bits(), offset: 0, end: len as u64 },
        );
        let phase = if !P::PROFILE.compact
            && remote.protocol() == Protocol::PeerCopy
            && link.port_mut().routes().is_some_and(|routes| routes.pick(len, first))
            && link.send_records(Head::new(KIND_ACCEPT, send), accept.as_bytes())
        {
            ops.table
                .get_mut(key.index())
                .into_iter()
                .for_each(|op| op.state.protocol = Protocol::Sar);
            Phase::Hedged(Hedge::new(remote, len))
        } else {
            Phase::Pulling(Pull::new(remote, len))
        };
        self.enter(ops, key.index(), phase);
    }

    /// A receive in the list of pulls has all its bytes. Its time counts towards the choice of route.
    fn pulled<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>, index: u32) {
        if !P::PROFILE.compact
            && let Some(op @ Op { subject: Subject::Message(envelope), .. }) = ops.table.get(index)
            && matches!(op.state.protocol, Protocol::Sar | Protocol::PeerCopy)
            && let Some(routes) = link.port_mut().routes()
        {
            routes
                .arrived(envelope.fitting(op.spans.capacity()), op.state.protocol == Protocol::Sar);
        }
        self.arrived(link, ops, index);
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_accept<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name: (PeerId, u64),
        Accept { receive, offset, end }: Accept,
    ) -> Result<(), Faulted> {
        let Some(mut op) = Self::open_send(&mut ops.table, name) else { return Ok(()) };
        if offset >= end || end > op.spans.size() as u64 {
            return Err(link.violated(Violation::Length, end as u32));
        }
        op.state.protocol = Protocol::Sar;
        Self::stop_copy(link, &mut op);
        let sender = sar::Sender::new(Head::new(KIND_DATA, receive), offset as usize..end as usize);
        self.enlist(&mut op, Phase::Sending(offload::Sender::new(sender)));
        Ok(())
    }

    /// Consumes a frame of data, unless the copy engine is still reading it.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_data<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name: (PeerId, u64),
        segment: Extent,
    ) -> Result<(), Faulted> {
        let Some(mut op) = named(&mut ops.table, name) else { return link.pass() };
        let (index, Op { state, spans, .. }) = (op.index(), &mut *op);
        match &mut state.phase {
            Phase::Receiving(receiver) => {
                link.read_next();
                // SAFETY: the buffers stay until the receive completes, and `stop_copy` comes first.
                let taken = unsafe { receiver.take(link, segment, spans) };
                if link.note(taken)? {
                    link.pass()?;
                    if receiver.is_done() {
                        self.arrived(link, ops, index);
                    }
                }
            }
            Phase::Hedged(hedge) if !P::PROFILE.compact => {
                let taken = hedge.take(link, segment, spans);
                let whole = link.note(taken)?;
                link.pass()?;
                if whole {
                    self.pulled(link, ops, index);
                }
            }
            _ => link.pass()?,
        }
        Ok(())
    }

    /// Moves the pulls on. Returns whether any has moved, or can.
    #[inline]
    pub fn pull<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> bool {
        let (mut busy, mut next) = (false, self.lists[PULLING].first());
        for _ in 0..IN_FLIGHT {
            let Some(index) = next else { break };
            next = ops.table.next(&self.lists[PULLING], index);
            let Some(Op {
                state: State { phase: state, .. },
                spans,
                subject: Subject::Message(envelope),
                ..
            }) = ops.table.get_mut(index)
            else {
                break;
            };
            let bad_address = Err(Error::BadAddress(envelope.peer));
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
                    Phase::Hedged(hedge) if !P::PROFILE.compact => {
                        hedge.step(link, spans, self.revocations())
                    }
                    _ => break,
                }
            };
            busy = true;
            match (pulled, &*state) {
                (Pulled::Busy | Pulled::Void, _) => {}
                (Pulled::Done, _) => self.pulled(link, ops, index),
                (Pulled::Declined(_), Phase::Hedged(hedge)) if !P::PROFILE.compact => {
                    let receiver = offload::Receiver::new(hedge.sar.clone());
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
            if unsafe { sender.pump(link, spans) } {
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
