//! Offers and their lists: making, matching, viewing, ending and revoking one.

use zerocopy::IntoBytes;

use crate::endpoint::error::Error;
use crate::endpoint::ids::{Key, PeerId};
use crate::endpoint::matching::store::Offered;
use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::state::{Op, Ops, Phase, Place, Reply, State};
use crate::endpoint::table::index::Name;
use crate::endpoint::table::ops::{Role, Subject};
use crate::endpoint::table::slab::List;
use crate::layout::{
    Accept, Capabilities, Done, Flags, KIND_ACCEPT, KIND_DONE, KIND_OFFER, KIND_REVOKE,
    KIND_WITHDRAW, Offer, STATUS_ABORTED, STATUS_BAD_ADDRESS, STATUS_OK, STATUS_WITHDRAWN,
};
use crate::link::{Buffer, Head, Link, Port, Protocol};
use crate::transfer::eager;
use crate::transfer::pull::can_pull;
use crate::transfer::{CopyEngine, Sink, Spans, offload, sar};

/// The most replies that one call sends.
const BURST: usize = 64;

/// Offers a message, if there is room and credit. `name` comes back in the receiver's frames.
#[inline]
pub fn offer<P: Port>(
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
    let shared = link.peer_capabilities() & P::PROFILE.services;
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
        _ if P::PROFILE.copies && link.peer_capabilities().contains(Capabilities::PEER_COPY) => {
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
pub fn is_ready_to_lend<P: Port>(link: &mut Link<P>) -> bool {
    let two = [link.take_buffer(), link.take_buffer()];
    let free = two.into_iter().rev().flatten().map(|buffer| link.give_back(buffer)).count();
    link.is_attached() && (free == 2 || link.buffer_limit() == 0)
}

/// Which of the lists holds an operation in this phase: that of the accepted sends, of the pulls,
/// of those that owe a frame, or of those that can only wait.
#[inline]
fn list_of(phase: &Phase) -> Option<usize> {
    match phase {
        Phase::Sending(_) => Some(SENDING),
        Phase::Pulling(_) | Phase::Hedged(_) => Some(PULLING),
        Phase::Owing(_) => Some(OWING),
        Phase::Offered | Phase::Receiving(_) | Phase::Viewed(_) | Phase::Fetched => Some(WAITING),
        _ => None,
    }
}

pub(super) const SENDING: usize = 0;
pub(super) const PULLING: usize = 1;
const OWING: usize = 2;
const WAITING: usize = 3;

/// The operation that a frame from `peer` names. A stale name is no fault: frames cross.
#[inline]
pub(super) fn named<'o, P: Port>(
    ops: &'o mut Ops<P>,
    (peer, name): (PeerId, u64),
) -> Option<(u32, &'o mut Op)> {
    let key = Key::from_bits(name);
    Some((key.index(), ops.table.find_mut(key).filter(|op| op.peer() == Some(peer))?))
}

/// The sender's name for the offer whose bytes a receive may still be reading.
fn offer_being_read(op: &Op) -> Option<u64> {
    let reading = op.is_open() || matches!(op.state.phase, Phase::Viewed(_));
    if let (Place::Offer(send), true) = (&op.state.place, reading) { Some(*send) } else { None }
}

#[derive(Debug)]
pub struct Rendezvous {
    pub lists: [List; 4],
    /// How many offers this side has revoked, and how many revocations it has read.
    revoked: u32,
    revocations: u32,
    loans: u32,
    /// Whether its receives are in the index. They are from the first revocation on.
    indexed: bool,
}

impl Rendezvous {
    pub const fn new() -> Self {
        Self { lists: [List::EMPTY; 4], revoked: 0, revocations: 0, loans: 0, indexed: false }
    }

    /// Gives an operation its next phase, and moves it to the list for that.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn enter<P: Port>(&mut self, ops: &mut Ops<P>, index: u32, phase: Phase) {
        let Some(op) = ops.table.get_mut(index) else { return };
        let (from, to) = (list_of(&op.state.phase), list_of(&phase));
        op.state.phase = phase;
        if let Some(list) = from.and_then(|it| self.lists.get_mut(it)) {
            ops.table.unlink(list, index);
        }
        if let Some(list) = to.and_then(|it| self.lists.get_mut(it)) {
            ops.table.push(list, index);
        }
    }

    /// Ends an operation without another word to the peer.
    #[inline]
    pub fn finish<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        outcome: Result<(), Error>,
    ) {
        Self::stop_copy(link, ops, index);
        self.enter(ops, index, Phase::Idle);
        ops.hide(index);
        ops.finish(index, outcome);
    }

    #[inline]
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
    #[inline]
    pub fn end_loan<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>, index: u32) {
        if P::PROFILE.has(Capabilities::LOANS)
            && let Some(Op { state: State { place: place @ Place::Loan(_), .. }, .. }) =
                ops.table.get_mut(index)
            && let Place::Loan(buffer) = core::mem::replace(place, Place::Private)
        {
            self.give_back(link, buffer);
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.lists[..WAITING].iter().all(List::is_empty)
    }

    /// Whether a frame waits for a slot.
    #[inline]
    pub fn owes(&self) -> bool {
        !self.lists[OWING].is_empty()
    }

    /// Starts to move an offered message to the receive that it has matched.
    #[inline]
    pub fn begin<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        &Offered { send, ref remote }: &Offered,
    ) {
        let key = ops.table.key(index);
        let Some(op @ &mut Op { subject: Subject::Message(envelope), .. }) =
            ops.table.get_mut(index)
        else {
            return;
        };
        (op.state.place, op.state.protocol) = (Place::Offer(send), remote.protocol());
        let (len, wants_view) = (
            envelope.fitting(op.spans.capacity()),
            matches!(op.role, Role::Receive { view: true, .. }),
        );
        if can_pull::<P>()
            && wants_view
            && let Some(bytes) = remote.bytes(link, envelope.len)
        {
            // Both come together with what the user reads first, and not one after the other.
            bytes.prefetch();
            link.read_revoked_ahead();
            link.count_received(op.state.protocol, envelope.len);
            op.role = Role::View;
            self.enter(ops, index, Phase::Viewed(remote.clone()));
            ops.complete(index, Ok(()));
        } else if len == 0 {
            return self.arrived(link, ops, index);
        } else if !can_pull::<P>() || !remote.is_pullable() {
            self.owe(ops, index, Reply::Accept { offset: 0 });
        } else {
            self.start_pull(link, ops, (key, len), (send, remote.clone()));
        }
        if P::PROFILE.scales() && self.indexed {
            ops.expose(index, Name::offer(envelope.peer, send));
        }
    }

    #[inline(never)]
    pub(super) fn owe<P: Port>(&mut self, ops: &mut Ops<P>, index: u32, reply: Reply) {
        self.enter(ops, index, Phase::Owing(reply));
    }

    /// A receive has all its bytes. The sender of an active message hears of it after the handler.
    #[inline(never)]
    pub(super) fn arrived<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>, index: u32) {
        let Some(&Op {
            subject: Subject::Message(envelope),
            state: State { protocol, .. },
            role,
            ..
        }) = ops.table.get(index)
        else {
            return;
        };
        link.count_received(protocol, envelope.len);
        match P::PROFILE.has(Capabilities::ACTIVE) && matches!(role, Role::Fetch) {
            true => self.enter(ops, index, Phase::Fetched),
            false => self.conclude(ops, index, Ok(()), STATUS_OK),
        }
    }

    /// Completes a receive, which then owes the sender its word.
    pub fn conclude<P: Port>(
        &mut self,
        ops: &mut Ops<P>,
        index: u32,
        outcome: Result<(), Error>,
        status: u32,
    ) {
        ops.hide(index);
        ops.complete(index, outcome);
        self.owe(ops, index, Reply::Done { status });
    }

    /// Ends a view, and tells the sender of the offer `send` now if nothing is ahead of that.
    #[inline]
    pub fn release<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        (index, send): (u32, u64),
        status: u32,
    ) {
        match !P::PROFILE.compact && !self.owes() && send_done(link, send, status) {
            true => self.finish(link, ops, index, Ok(())),
            false => self.conclude(ops, index, Ok(()), status),
        }
    }

    /// Leaves no copy of an operation's in flight.
    #[inline]
    pub fn stop_copy<P: Port + CopyEngine>(link: &mut Link<P>, ops: &mut Ops<P>, index: u32) {
        match ops.table.get_mut(index).filter(|_| P::PROFILE.copies).map(|op| &mut op.state.phase) {
            Some(Phase::Sending(sender)) => sender.stop(link),
            Some(Phase::Pulling(pull) | Phase::Granted { pull, .. }) => pull.stop(link.port_mut()),
            Some(Phase::Receiving(receiver)) => receiver.stop(link.port_mut()),
            _ => {}
        }
    }

    /// The send with this name, if it still awaits the receiver's word.
    #[inline]
    pub(super) fn open_send<'o, P: Port>(
        ops: &'o mut Ops<P>,
        name: (PeerId, u64),
    ) -> Option<(u32, &'o mut Op)> {
        named(ops, name).filter(|(_, op)| {
            matches!(
                op.state.phase,
                Phase::Offered | Phase::Sending(_) | Phase::Owing(Reply::Withdraw)
            )
        })
    }

    #[inline]
    pub fn on_done<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name @ (peer, _): (PeerId, u64),
        done: Done,
    ) {
        let Some((index, op)) = Self::open_send(ops, name) else { return };
        if let (Some(envelope), STATUS_OK) = (op.envelope(), done.status) {
            let protocol = match op.state.place {
                _ if op.state.protocol == Protocol::Sar => Protocol::Sar,
                Place::Loan(_) => Protocol::Loan,
                Place::Segment { .. } => Protocol::Segment,
                _ if link.peer_capabilities().contains(Capabilities::PEER_COPY) => {
                    Protocol::PeerCopy
                }
                // The receiver wanted none of its bytes.
                _ => Protocol::Sar,
            };
            link.count_sent(protocol, envelope.len);
        }
        self.end_loan(link, ops, index);
        let outcome = match done.status {
            STATUS_OK => Ok(()),
            STATUS_WITHDRAWN => Err(Error::Cancelled),
            STATUS_BAD_ADDRESS => Err(Error::BadAddress(peer)),
            _ => Err(Error::Aborted(peer)),
        };
        self.finish(link, ops, index, outcome);
    }

    /// Counts a revocation, and fails any receive that has its offer.
    pub fn on_revoke<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        (peer, send): (PeerId, u64),
    ) {
        self.revocations = self.revocations.wrapping_add(1);
        let mut found = None;
        for list in self.lists.iter().filter(|_| !self.indexed) {
            let mut next = list.first();
            while let Some(index) = next {
                next = ops.table.next(list, index);
                match ops.table.get(index).and_then(offer_being_read) {
                    Some(name) if P::PROFILE.scales() => ops.expose(index, Name::offer(peer, name)),
                    name if name == Some(send) => found = Some(index),
                    _ => {}
                }
            }
        }
        if P::PROFILE.scales() {
            (self.indexed, found) = (true, ops.named(Name::offer(peer, send)));
        }
        found.inspect(|&index| self.finish(link, ops, index, Err(Error::Aborted(peer))));
    }

    /// Asks the receiver to drop an offer.
    pub fn withdraw<P: Port>(&mut self, ops: &mut Ops<P>, index: u32) {
        self.owe(ops, index, Reply::Withdraw);
    }

    /// Completes an open operation now, and tells the peer when there is room.
    pub fn abort<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        reason: Error,
    ) {
        Self::stop_copy(link, ops, index);
        if ops.table.get(index).is_some_and(|op| matches!(op.state.place, Place::Offer(_))) {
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

    /// Sends the frames that operations owe, as far as there are slots.
    #[inline]
    pub fn reply<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) {
        (0..BURST).all(|_| {
            self.lists[OWING].first().and_then(|index| self.pay(link, ops, index)).is_some()
        });
    }

    #[inline(never)]
    fn pay<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
    ) -> Option<()> {
        let name = link.has_slot().then(|| ops.table.key(index).to_bits())?;
        let op = ops.table.get_mut(index)?;
        let (&Phase::Owing(reply), envelope) = (&op.state.phase, op.envelope()?) else {
            return None;
        };
        let send = if let Place::Offer(send) = op.state.place { send } else { name };
        match reply {
            Reply::Accept { offset } => {
                let (offset, end) = (offset as u64, envelope.fitting(op.spans.capacity()) as u64);
                link.send_records(
                    Head::new(KIND_ACCEPT, send),
                    Accept { receive: name, offset, end }.as_bytes(),
                );
                op.state.protocol = Protocol::Sar;
                self.enter(
                    ops,
                    index,
                    Phase::Receiving(offload::Receiver::new(sar::Receiver::new(offset..end))),
                );
                return Some(());
            }
            Reply::Done { status } => send_done(link, send, status),
            Reply::Withdraw | Reply::Revoke => {
                let kind = if matches!(reply, Reply::Revoke) { KIND_REVOKE } else { KIND_WITHDRAW };
                link.send_records(
                    envelope.label.with_data(None).head(kind),
                    Offer { length: envelope.len, send }.as_bytes(),
                )
            }
        };
        match reply {
            Reply::Withdraw => self.enter(ops, index, Phase::Offered),
            _ => self.finish(link, ops, index, Ok(())),
        }
        Some(())
    }
}

#[inline]
pub fn send_done<P: Port>(link: &mut Link<P>, send: u64, status: u32) -> bool {
    link.send_records(Head::new(KIND_DONE, send), Done { status, reserved: 0 }.as_bytes())
}
