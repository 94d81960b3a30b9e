//! One peer's large messages, from the offer to the receiver's last word.
//!
//! ```text
//!   sender                        receiver
//!   Offered  ------ OFFER ----->  (stored until a receive matches)
//!                                 Pulling: peer copy, as far as it goes
//!   Sending  <----- ACCEPT -----  for any rest
//!            ------ DATA ... -->  Receiving
//!   Offered
//!   complete <----- DONE -------  complete
//! ```
//!
//! Where SAR has proved faster than peer copy, the receiver accepts at once, and is `Hedged`.
//!
//! A sender cancels with WITHDRAW, which a receiver that has matched ignores, and aborts with
//! REVOKE. A receiver aborts with DONE. None of these frames needs credit.

#![allow(unsafe_code)]

use zerocopy::IntoBytes;

use super::message::Envelope;
use super::ops::{Op, Ops, Place, Reply, Role, State};
use super::slab::List;
use super::{Error, Message, PeerId, View};
use crate::layout::{
    Accept, Capabilities, Done, Flags, KIND_ACCEPT, KIND_DATA, KIND_DONE, KIND_OFFER, KIND_REVOKE,
    KIND_WITHDRAW, Offer, STATUS_ABORTED, STATUS_BAD_ADDRESS, STATUS_OK, STATUS_WITHDRAWN,
};
use crate::link::{Buffer, Extent, Head, Link, LinkError, Port, Protocol, Source, Violation};
use crate::transfer::eager;
use crate::transfer::hedge::Hedge;
use crate::transfer::pull::{Pull, Pulled, Remote, can_pull};
use crate::transfer::{CopyEngine, Sink, Spans, offload, sar};

/// The most transfers in each direction that one call moves on.
const IN_FLIGHT: usize = 4;
/// The most replies that one call sends.
const BURST: usize = 64;

/// Offers a message, if there is room and credit. `name` comes back in the receiver's frames.
pub(super) fn offer<P: Port>(
    link: &mut Link<P>,
    envelope: &Envelope,
    (spans, place): (&Spans, &Place),
    name: u64,
) -> bool {
    let cost = eager::cost(0);
    // What the peer can do is not known before it has answered.
    if !link.is_attached() || link.credit(cost) < cost || !link.has_slot() {
        return false;
    }
    let (label, mut words) = (envelope.label, [0; 3 + 2 * Spans::MAX]);
    let [data, length, send, rest @ ..] = &mut words;
    (*data, *length, *send) = (label.data().unwrap_or(0), envelope.len, name);
    let (mut head, skip) = (label.head(KIND_OFFER), usize::from(label.data().is_none()));
    fn records(words: &[u64], skip: usize, pairs: usize) -> &[u8] {
        words.get(skip..3 + 2 * pairs).unwrap_or_default().as_bytes()
    }
    let mut pairs = 0;
    let shared = link.peer_capabilities() & P::SERVICES;
    link.spend(cost);
    match *place {
        Place::Loan(ref buffer) if shared.contains(Capabilities::LOANS) => {
            head.flags |= Flags::VIEWABLE;
            link.send_lent(head, records(&words, skip, 0), buffer, envelope.len as usize);
            return true;
        }
        Place::Segment { place, viewable } if shared.contains(Capabilities::SEGMENTS) => {
            head.flags |= if viewable { Flags::SEGMENT | Flags::VIEWABLE } else { Flags::SEGMENT };
            (rest[0], rest[1], pairs) = (place.segment, place.offset, 1);
        }
        _ if P::COPIES && link.peer_capabilities().contains(Capabilities::PEER_COPY) => {
            let exposed = spans.parts().iter().zip(rest.as_chunks_mut().0).all(|(&part, pair)| {
                link.port().expose(part).map(|at| *pair = [at, part.len() as u64]).is_some()
            });
            if exposed && records(&words, skip, spans.parts().len()).len() <= link.inline_limit() {
                pairs = spans.parts().len();
            }
        }
        _ => {}
    }
    link.send_records(head, records(&words, skip, pairs))
}

/// Whether a loan need not wait: two buffers are free, or the pool has turned out to have none.
pub(super) fn is_ready_to_lend<P: Port>(link: &mut Link<P>) -> bool {
    let two = [link.take_buffer(), link.take_buffer()];
    let free = two.into_iter().rev().flatten().map(|buffer| link.give_back(buffer)).count();
    link.is_attached() && (free == 2 || link.buffer_limit() == 0)
}

#[derive(Debug)]
pub(super) struct Rendezvous {
    sending: List,
    pulling: List,
    owing: List,
    /// How many offers this side has revoked, and how many revocations it has read.
    revoked: u32,
    revocations: u32,
    loans: u32,
}

impl Rendezvous {
    pub const fn new() -> Self {
        let empty = List::EMPTY;
        Self { sending: empty, pulling: empty, owing: empty, revoked: 0, revocations: 0, loans: 0 }
    }

    pub fn revocations(&self) -> u32 {
        self.revocations
    }

    /// Takes a buffer for a loan, if one more stays for everything else.
    pub fn lend<P: Port>(&mut self, link: &mut Link<P>) -> Result<Buffer, Error> {
        let ready = is_ready_to_lend(link);
        if self.loans >= link.buffer_count() / 2 || link.buffer_limit() == 0 {
            return Err(Error::TooManyLoans(self.loans as usize));
        }
        let buffer = ready.then(|| link.take_buffer()).flatten().ok_or(Error::WouldBlock)?;
        self.loans += 1;
        Ok(buffer)
    }

    pub fn give_back<P: Port>(&mut self, link: &mut Link<P>, buffer: Buffer) {
        link.give_back(buffer);
        self.loans -= 1;
    }

    /// Returns the buffer of a send that is about to end, if it is a loan.
    pub fn end_loan<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops, index: u32) {
        if P::SERVICES.contains(Capabilities::LOANS)
            && let Some(op) = ops.table.get_mut(index)
            && let Place::Loan(buffer) = core::mem::replace(&mut op.place, Place::Private)
        {
            self.give_back(link, buffer);
        }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.sending.is_empty() & self.pulling.is_empty() & self.owing.is_empty()
    }

    /// Whether a frame waits for a slot.
    pub fn owes(&self) -> bool {
        !self.owing.is_empty()
    }

    /// Starts to move an offered message to the receive that it has matched.
    pub fn begin<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        index: u32,
        send: u64,
        remote: Remote,
    ) {
        let key = ops.table.key(index);
        let Some(op @ &mut Op { envelope: Some(envelope), .. }) = ops.table.get_mut(index) else {
            return;
        };
        (op.offer, op.protocol) = (Some(send), remote.protocol());
        match envelope.fitting(op.spans.capacity()) {
            _ if can_pull::<P>()
                && matches!(op.role, Role::Receive { view: true })
                && remote.bytes(link, envelope.len).is_some() =>
            {
                link.count_received(op.protocol, envelope.len);
                op.state = State::Viewed(remote);
                let view = Some(View { op: key, peer: envelope.peer });
                ops.succeed(index, Message { view, ..envelope.message() });
            }
            0 => self.arrived(link, ops, index),
            _ if !can_pull::<P>() || !remote.is_pullable() => {
                self.owe(ops, index, Reply::Accept { offset: 0 })
            }
            len => {
                let first = self.pulling.is_empty();
                let accept = Accept { receive: key.to_bits(), offset: 0, end: len as u64 };
                op.state = if P::RACES
                    && op.protocol == Protocol::PeerCopy
                    && link.port_mut().routes().is_some_and(|routes| routes.pick(len, first))
                    && link.send_records(Head::new(KIND_ACCEPT, send), accept.as_bytes())
                {
                    op.protocol = Protocol::Sar;
                    State::Hedged(Hedge::new(remote, len))
                } else {
                    State::Pulling(Pull::new(remote, len))
                };
                ops.table.push(&mut self.pulling, index);
            }
        }
    }

    fn owe(&mut self, ops: &mut Ops, index: u32, reply: Reply) {
        ops.set_state(index, State::Owing(reply));
        ops.table.push(&mut self.owing, index);
    }

    /// A receive has all its bytes. The sender of an active message hears of it after the handler.
    fn arrived<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops, index: u32) {
        if let Some(&Op { envelope: Some(envelope), protocol, .. }) = ops.table.get(index) {
            link.count_received(protocol, envelope.len);
        }
        match ops.table.get_mut(index) {
            Some(op @ Op { role: Role::Fetch, .. }) => op.state = State::Fetched,
            _ => self.conclude(ops, index, Ok(()), STATUS_OK),
        }
    }

    /// The same, for one in the list of pulls, whose time counts towards the choice of route.
    fn pulled<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops, index: u32) {
        ops.table.unlink(&mut self.pulling, index);
        if P::RACES
            && let Some(op @ Op { envelope: Some(envelope), .. }) = ops.table.get(index)
            && matches!(op.protocol, Protocol::Sar | Protocol::PeerCopy)
            && let Some(routes) = link.port_mut().routes()
        {
            routes.arrived(envelope.fitting(op.spans.capacity()), op.protocol == Protocol::Sar);
        }
        self.arrived(link, ops, index);
    }

    /// Completes a receive, which then owes the sender its word.
    pub fn conclude(&mut self, ops: &mut Ops, index: u32, outcome: Result<(), Error>, status: u32) {
        ops.complete(index, outcome);
        self.owe(ops, index, Reply::Done { status });
    }

    /// Takes an operation out of whichever list holds it, with no copy left in flight.
    pub fn detach<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops, index: u32) {
        let list = match ops.table.get_mut(index).map(|op| &mut op.state) {
            Some(State::Sending(sender)) => {
                if P::COPIES {
                    sender.stop(link);
                }
                &mut self.sending
            }
            Some(State::Pulling(pull)) if can_pull::<P>() => {
                pull.stop(link.port_mut());
                &mut self.pulling
            }
            Some(State::Hedged(_)) if P::RACES => &mut self.pulling,
            Some(State::Receiving(receiver)) if P::COPIES => return receiver.stop(link.port_mut()),
            Some(State::Owing(_)) => &mut self.owing,
            _ => return,
        };
        ops.table.unlink(list, index);
    }

    /// The send with this name, if it still awaits the receiver's word.
    fn open_send(ops: &mut Ops, peer: PeerId, name: u64) -> Option<(u32, usize)> {
        let (index, op) = ops.named(peer, name)?;
        let open =
            matches!(op.state, State::Offered | State::Sending(_) | State::Owing(Reply::Withdraw));
        open.then_some((index, op.spans.size()))
    }

    pub fn on_accept<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        (peer, name): (PeerId, u64),
        Accept { receive, offset, end }: Accept,
    ) -> Result<(), LinkError> {
        let Some((index, len)) = Self::open_send(ops, peer, name) else { return Ok(()) };
        if offset >= end || end > len as u64 {
            return Err(LinkError::Protocol(Violation::Length, end as u32));
        }
        self.detach(link, ops, index);
        let sender = sar::Sender::new(Head::new(KIND_DATA, receive), offset as usize..end as usize);
        if let Some(op) = ops.table.get_mut(index) {
            (op.state, op.protocol) = (State::Sending(offload::Sender::new(sender)), Protocol::Sar);
        }
        ops.table.push(&mut self.sending, index);
        Ok(())
    }

    pub fn on_done<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        (peer, name): (PeerId, u64),
        done: Done,
    ) {
        let Some((index, _)) = Self::open_send(ops, peer, name) else { return };
        if let Some(op @ Op { envelope: Some(envelope), .. }) = ops.table.get(index)
            && done.status == STATUS_OK
        {
            let protocol = match op.place {
                _ if op.protocol == Protocol::Sar => Protocol::Sar,
                Place::Loan(_) => Protocol::Loan,
                Place::Segment { .. } => Protocol::Segment,
                Place::Private if link.peer_capabilities().contains(Capabilities::PEER_COPY) => {
                    Protocol::PeerCopy
                }
                // The receiver wanted none of its bytes.
                Place::Private => Protocol::Sar,
            };
            link.count_sent(protocol, envelope.len);
        }
        self.detach(link, ops, index);
        self.end_loan(link, ops, index);
        let outcome = match done.status {
            STATUS_OK => Ok(()),
            STATUS_WITHDRAWN => Err(Error::Cancelled),
            STATUS_BAD_ADDRESS => Err(Error::BadAddress(peer)),
            _ => Err(Error::Aborted(peer)),
        };
        ops.finish(index, outcome);
    }

    /// Consumes a frame of data, unless the copy engine is still reading it.
    pub fn on_data<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        (peer, name): (PeerId, u64),
        segment: Extent,
    ) -> Result<(), LinkError> {
        match ops.named(peer, name) {
            Some((index, Op { state: State::Receiving(receiver), spans, .. })) => {
                link.read_next();
                // SAFETY: the buffers stay until the receive completes, and `detach` comes first.
                if unsafe { receiver.take(link, segment, spans) }? {
                    link.consume()?;
                    if receiver.is_done() {
                        self.arrived(link, ops, index);
                    }
                }
            }
            Some((index, Op { state: State::Hedged(hedge), spans, .. })) if P::RACES => {
                let whole = hedge.take(link, segment, spans)?;
                link.consume()?;
                if whole {
                    self.pulled(link, ops, index);
                }
            }
            _ => link.consume()?,
        }
        Ok(())
    }

    /// Counts a revocation. Unless its offer was still `stored`, it fails the receive that has it.
    pub fn on_revoke<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        (peer, name): (PeerId, u64),
        stored: bool,
    ) {
        self.revocations = self.revocations.wrapping_add(1);
        let has_it = |op: &Op| {
            let reading = op.is_open() || matches!(op.state, State::Viewed(_));
            reading && op.offer == Some(name) && op.peer() == Some(peer)
        };
        if !stored
            && let Some(index) = ops.table.indices().find(|&i| ops.table.get(i).is_some_and(has_it))
        {
            self.detach(link, ops, index);
            ops.finish(index, Err(Error::Aborted(peer)));
        }
    }

    /// Asks the receiver to drop an offer.
    pub fn withdraw(&mut self, ops: &mut Ops, index: u32) {
        self.owe(ops, index, Reply::Withdraw);
    }

    /// Completes an open operation now, and tells the peer when there is room.
    pub fn abort<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        index: u32,
        reason: Error,
    ) {
        self.detach(link, ops, index);
        if ops.table.get(index).is_some_and(|op| op.offer.is_some()) {
            return self.conclude(ops, index, Err(reason), STATUS_ABORTED);
        }
        self.revoke(link);
        ops.complete(index, Err(reason));
        self.owe(ops, index, Reply::Revoke);
    }

    /// Voids every pull that the peer has not finished, until it has read one more REVOKE.
    pub fn revoke<P: Port>(&mut self, link: &mut Link<P>) {
        self.revoked = self.revoked.wrapping_add(1);
        link.set_revoked(self.revoked);
    }

    /// Moves the pulls on. Returns whether any has moved, or can.
    pub fn pull<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops) -> bool {
        let (mut busy, mut next) = (false, self.pulling.first());
        for _ in 0..IN_FLIGHT {
            let Some(index) = next else { break };
            next = ops.table.next(&self.pulling, index);
            let Some(Op { state, spans, envelope: Some(envelope), .. }) = ops.table.get_mut(index)
            else {
                break;
            };
            let bad_address = Err(Error::BadAddress(envelope.peer));
            // SAFETY: the buffers stay until the receive completes, and `detach` comes before that.
            let pulled = unsafe {
                match state {
                    State::Pulling(pull) => match pull.step(link, spans, self.revocations) {
                        Pulled::Void => continue,
                        _ if pull.is_running() => {
                            busy = true;
                            continue;
                        }
                        pulled => pulled,
                    },
                    State::Hedged(hedge) if P::RACES => hedge.step(link, spans, self.revocations),
                    _ => break,
                }
            };
            busy = true;
            match (pulled, &*state) {
                (Pulled::Busy | Pulled::Void, _) => {}
                (Pulled::Done, _) => self.pulled(link, ops, index),
                (Pulled::Declined(_), State::Hedged(hedge)) if P::RACES => {
                    *state = State::Receiving(offload::Receiver::new(hedge.sar.clone()));
                    ops.table.unlink(&mut self.pulling, index);
                }
                (Pulled::Declined(left), _) => {
                    ops.table.unlink(&mut self.pulling, index);
                    self.owe(ops, index, Reply::Accept { offset: left.start });
                }
                (Pulled::BadAddress, _) => {
                    ops.table.unlink(&mut self.pulling, index);
                    self.conclude(ops, index, bad_address, STATUS_BAD_ADDRESS);
                }
            }
            break;
        }
        busy
    }

    /// Moves the accepted sends on. Returns whether the copy engine is at work on one.
    pub fn send<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops) -> bool {
        let (mut running, mut next, mut least) = (false, self.sending.first(), usize::MAX);
        for _ in 0..IN_FLIGHT {
            let Some(index) = next else { break };
            next = ops.table.next(&self.sending, index);
            let Some(Op { state: State::Sending(sender), spans, .. }) = ops.table.get_mut(index)
            else {
                break;
            };
            // Only a shorter send goes beside an earlier one. Two that shared the pipeline to the
            // end would both be late, and the receiver would time SAR at half its speed.
            if P::RACES && sender.left() >= least {
                continue;
            }
            // SAFETY: the buffers stay until the send completes, and `detach` comes before that.
            if unsafe { sender.pump(link, spans) } {
                ops.table.unlink(&mut self.sending, index);
                ops.set_state(index, State::Offered);
            } else if P::COPIES && sender.is_running() {
                running = true;
            } else {
                least = sender.left();
            }
        }
        running
    }

    /// Sends the frames that operations owe, as far as there are slots.
    pub fn reply<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops) {
        for _ in 0..BURST {
            let Some(index) = self.owing.first().filter(|_| link.has_slot()) else { return };
            let name = ops.table.key(index).to_bits();
            ops.table.unlink(&mut self.owing, index);
            let Some(op) = ops.table.get_mut(index) else { return };
            let (&State::Owing(reply), Some(envelope)) = (&op.state, op.envelope) else { return };
            let send = op.offer.unwrap_or(name);
            let again = |link: &mut Link<P>, kind| {
                let head = envelope.label.with_data(None).head(kind);
                link.send_records(head, Offer { length: envelope.len, send }.as_bytes());
            };
            match reply {
                Reply::Accept { offset } => {
                    let (offset, end) =
                        (offset as u64, envelope.fitting(op.spans.capacity()) as u64);
                    let accept = Accept { receive: name, offset, end };
                    link.send_records(Head::new(KIND_ACCEPT, send), accept.as_bytes());
                    op.protocol = Protocol::Sar;
                    op.state =
                        State::Receiving(offload::Receiver::new(sar::Receiver::new(offset..end)));
                }
                Reply::Withdraw => {
                    again(link, KIND_WITHDRAW);
                    op.state = State::Offered;
                }
                Reply::Done { status } => {
                    send_done(link, send, status);
                    ops.finish(index, Ok(()));
                }
                Reply::Revoke => {
                    again(link, KIND_REVOKE);
                    ops.finish(index, Ok(()));
                }
            }
        }
    }
}

pub(super) fn send_done<P: Port>(link: &mut Link<P>, send: u64, status: u32) -> bool {
    link.send_records(Head::new(KIND_DONE, send), Done { status, reserved: 0 }.as_bytes())
}
