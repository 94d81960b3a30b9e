//! Offers and their lists: matching, viewing, ending and revoking one.

use zerocopy::IntoBytes;

use super::ahead_state::Ahead;
use super::frames::send_done;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, PeerId};
use crate::endpoint::matching::store::Offered;
use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::state::{Op, Ops, Phase, Place, Reply, State, Tables, has_active};
use crate::endpoint::table::index::Name;
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::slab::{List, Occupied, Slab};
use crate::layout::{
    Accept, Capabilities, Done, KIND_ACCEPT, KIND_REVOKE, KIND_WITHDRAW, Offer, STATUS_ABORTED,
    STATUS_BAD_ADDRESS, STATUS_OK, STATUS_WITHDRAWN,
};
use crate::link::{Head, Link, Port, Protocol};
use crate::profile::ON_HOST;
use crate::served::Served;
use crate::transfer::pull::{Mapped, Pull, can_pull};
use crate::transfer::{CopyEngine, Sink, offload, sar};

/// The most replies that one call sends.
const BURST: usize = 64;

/// Which of the lists holds an operation in this phase: that of the accepted sends, of the pulls,
/// of those that owe a frame, or of those that can only wait.
#[inline]
fn list_of(phase: &Phase) -> usize {
    match phase {
        Phase::Sending(_) => SENDING,
        Phase::Pulling(_) | Phase::Fallback(_) => PULLING,
        Phase::Owing(_) => OWING,
        Phase::Offered | Phase::Receiving(_) | Phase::Viewed(_) | Phase::Fetched => WAITING,
        _ => UNLISTED,
    }
}

pub(super) const SENDING: usize = 0;
pub(super) const PULLING: usize = 1;
const OWING: usize = 2;
const WAITING: usize = 3;
const UNLISTED: usize = 4;

/// The operation that a frame from `peer` names. A stale name is no fault: frames cross.
#[inline]
pub(super) fn named<'o, 's, P: Port>(
    table: &'o mut Slab<'s, Op, P>,
    (peer, name): (PeerId, u64),
) -> Option<Occupied<'o, 's, Op, P>> {
    table.find_entry(EntryId::from_bits(name)).filter(|op| op.is_with(peer))
}

/// The sender's name for the offer whose bytes a receive may still be reading.
#[inline]
fn offer_being_read(op: &Op) -> Option<u64> {
    let reading = op.is_open() || matches!(op.state.phase, Phase::Viewed(_));
    if let (Place::Offer(send), true) = (&op.state.place, reading) {
        Some(send.to_bits())
    } else {
        None
    }
}

/// Puts the receives of one list in the index.
fn expose_all<P: Port>(ops: &mut Ops<P>, list: &List, peer: PeerId) {
    let mut next = list.first();
    while let Some(index) = next {
        next = ops.table.next(list, index);
        if let Some(send) = ops.table.get(index).and_then(offer_being_read) {
            ops.expose(index, Name::offer(peer, send));
        }
    }
}

#[derive(Debug)]
pub struct Rendezvous {
    pub lists: [List; 4],
    /// How many offers this side has revoked, and how many revocations it has read.
    revoked: u32,
    revocations: u32,
    pub(super) loans: u32,
    /// Whether its receives are in the index. They are from the first revocation on.
    pub(super) indexed: bool,
    pub(super) ahead: [Ahead; ON_HOST],
}

impl Rendezvous {
    #[inline(always)]
    pub const fn new() -> Self {
        let (lists, ahead) = ([List::EMPTY; 4], [Ahead::NEW; ON_HOST]);
        Self { lists, revoked: 0, revocations: 0, loans: 0, indexed: false, ahead }
    }

    /// Whether an offer of this side's is moving, or is the last that has begun to wait.
    #[inline]
    pub(super) fn has_offered<P: Port>(&self, ops: &Ops<P>) -> bool {
        let last = self.lists[WAITING].last().and_then(|index| ops.table.get(index));
        !self.lists[SENDING].is_empty()
            || last.is_some_and(|op| matches!(op.state.phase, Phase::Offered))
    }

    /// Gives an operation its next phase, and moves it to the list for that.
    #[inline]
    pub fn enlist<P: Port>(&mut self, op: &mut Occupied<Op, P>, phase: Phase) {
        let (from, to) = (list_of(&op.state.phase), list_of(&phase));
        op.state.phase = phase;
        if let Some(list) = self.lists.get_mut(from) {
            op.unlink(list);
        }
        if let Some(list) = self.lists.get_mut(to) {
            op.push(list);
        }
    }

    /// As `enlist` for one that no list holds yet, and that can only wait.
    #[inline]
    pub fn await_reply<P: Port>(&mut self, op: &mut Occupied<Op, P>, phase: Phase) {
        debug_assert!(list_of(&op.state.phase) == UNLISTED && list_of(&phase) == WAITING);
        op.state.phase = phase;
        op.push(&mut self.lists[WAITING]);
    }

    /// [`enlist`](Self::enlist), by an operation's index.
    #[inline]
    pub fn enter<P: Port>(&mut self, ops: &mut Ops<P>, index: u32, phase: Phase) {
        if let Some(mut op) = ops.table.entry(index) {
            self.enlist(&mut op, phase);
        }
    }

    /// Lets go of an operation, which its caller then finishes.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn leave<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, op: &mut Occupied<Op, P>) {
        if !P::PROFILE.compact && matches!(op.state.phase, Phase::Offered) {
            return op.unlink(&mut self.lists[WAITING]);
        }
        Self::stop_copy(link, op);
        self.enlist(op, Phase::Idle);
    }

    /// Ends an operation without another word to the peer.
    pub fn finish<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        outcome: Result<(), Error>,
    ) {
        if let Some(mut op) = ops.table.entry(index) {
            self.leave(link, &mut op);
        }
        ops.finish(index, outcome);
    }

    #[inline]
    pub fn revocations(&self) -> u32 {
        self.revocations
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        let [sending, pulling, owing, _] = &self.lists;
        List::are_empty([sending, pulling, owing])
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
        #[cfg(feature = "gpu")]
        if self.view_on_gpu(link, ops, index, (send, remote)).is_some() {
            return;
        }
        let Some(op @ &mut Op { subject: Subject::Message(envelope), .. }) =
            ops.table.get_mut(index)
        else {
            return;
        };
        op.state.place = Place::Offer(EntryId::from_bits(send));
        op.state.protocol = if can_pull::<P>() { remote.protocol() } else { Protocol::Sar };
        let (len, wants_view) = (
            envelope.fitting(op.spans.capacity()),
            matches!(op.role, Role::Receive { view: true, .. }),
        );
        if can_pull::<P>()
            && wants_view
            && let Some(at) = remote.viewable(link, envelope.len)
        {
            link.count_received(op.state.protocol, envelope.len);
            op.role = Role::View;
            self.enter(ops, index, Phase::Viewed(at));
            ops.complete(index, Ok(()));
        } else if len == 0 {
            return self.arrived(link, ops, index);
        } else if !P::PROFILE.compact {
            self.start(link, ops, index, (send, remote.clone()));
        } else if can_pull::<P>()
            && remote.is_pullable()
            && let Some(pull) = Served::new(Pull::new(remote.clone(), len))
        {
            self.enter(ops, index, Phase::Pulling(pull));
        } else {
            self.owe(ops, index, Reply::Accept { offset: 0 });
        }
        if P::PROFILE.scales() && self.indexed {
            ops.expose(index, Name::offer(envelope.peer, send));
        }
    }

    /// Adds the view of the offer `send`, for a receive that was not posted and needs no completion.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn open_view<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        envelope: &Envelope,
        (send, at): (u64, Served<Mapped>),
    ) -> Option<EntryId> {
        link.count_received(at.protocol(), envelope.len);
        let mut op = ops.open_view(*envelope)?;
        op.state.place = Place::Offer(EntryId::from_bits(send));
        self.await_reply(&mut op, Phase::Viewed(at));
        let key = op.key();
        if P::PROFILE.scales() && self.indexed {
            ops.expose(key.index(), Name::offer(envelope.peer, send));
        }
        Some(key)
    }

    #[inline(never)]
    pub fn owe<P: Port>(&mut self, ops: &mut Ops<P>, index: u32, reply: Reply) {
        self.enter(ops, index, Phase::Owing(reply));
    }

    /// A receive has all its bytes. The sender of an active message hears of it after the handler.
    #[inline(never)]
    pub(super) fn arrived<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>, index: u32) {
        let counts = link.port_mut().counters().is_some() || has_active::<P>();
        let op = counts.then(|| ops.table.get(index)).flatten();
        if let Some(Op { subject: Subject::Message(envelope), state, .. }) = op {
            link.count_received(state.protocol, envelope.len);
        }
        match op.is_some_and(|op| matches!(op.role, Role::Fetch)) {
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

    /// If an operation is a view, returns whether its sender has been told of its end. It must then
    /// be finished, and else concluded.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn release<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        op: &mut Occupied<Op, P>,
        status: u32,
    ) -> Option<bool> {
        let State { phase: Phase::Viewed(_), place: Place::Offer(send), .. } = op.state else {
            return None;
        };
        let told = !P::PROFILE.compact && !self.owes() && send_done(link, send.to_bits(), status);
        if told {
            op.unlink(&mut self.lists[WAITING]);
        }
        Some(told)
    }

    /// Leaves no copy of an operation's in flight.
    #[inline]
    pub fn stop_copy<P: Port + CopyEngine>(link: &mut Link<P>, op: &mut Op) {
        match P::PROFILE.copies.then_some(&mut op.state.phase) {
            Some(Phase::Sending(sender)) => sender.stop(link),
            Some(Phase::Pulling(pull)) => pull.stop(link.port_mut()),
            Some(Phase::Receiving(receiver)) => receiver.stop(link.port_mut()),
            _ => {}
        }
    }

    /// The send with this name, if it still awaits the receiver's word.
    #[inline]
    pub(super) fn open_send<'o, 's, P: Port>(
        table: &'o mut Slab<'s, Op, P>,
        name: (PeerId, u64),
    ) -> Option<Occupied<'o, 's, Op, P>> {
        named(table, name).filter(|op| {
            matches!(
                op.state.phase,
                Phase::Offered | Phase::Sending(_) | Phase::Owing(Reply::Withdraw)
            )
        })
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn on_done<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        name @ (peer, _): (PeerId, u64),
        done: Done,
    ) {
        let Some(mut op) = Self::open_send(&mut ops.table, name) else { return };
        if let (Some(envelope), STATUS_OK) = (op.envelope(), done.status) {
            let protocol = match op.state.place {
                _ if op.state.protocol == Protocol::Sar => Protocol::Sar,
                Place::Loan(_) => Protocol::Loan,
                Place::Segment { .. } => Protocol::Segment,
                #[cfg(feature = "gpu")]
                _ if op.spans.is_on_gpu() => Protocol::Segment,
                _ if link.peer_has(Capabilities::PEER_COPY) => Protocol::PeerCopy,
                // The receiver wanted none of its bytes.
                _ => Protocol::Sar,
            };
            link.count_sent(protocol, envelope.len);
        }
        self.end_loan(link, &mut op.state.place);
        let index = op.index();
        let outcome = match done.status {
            STATUS_OK if !P::PROFILE.compact && op.is_open() && op.is_ordinary() => {
                self.leave(link, &mut op);
                op.state = State::default();
                return ops.completions.succeed(&mut op);
            }
            STATUS_OK => Ok(()),
            STATUS_WITHDRAWN => Err(Error::Cancelled),
            STATUS_BAD_ADDRESS => Err(Error::BadAddress(peer)),
            _ => Err(Error::Aborted(peer)),
        };
        self.finish(link, ops, index, outcome);
    }

    /// Counts a revocation, and fails any receive that has its offer.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_revoke<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        (peer, send): (PeerId, u64),
    ) {
        self.revocations = self.revocations.wrapping_add(1);
        let found = if P::PROFILE.scales() {
            if !core::mem::replace(&mut self.indexed, true) {
                self.lists.iter().for_each(|list| expose_all(ops, list, peer));
            }
            ops.named(Name::offer(peer, send))
        } else {
            let is_it =
                |op: &Op| op.needs(peer) && matches!(offer_being_read(op), Some(it) if it == send);
            ops.table.indices().find(|&index| ops.table.get(index).is_some_and(is_it))
        };
        found.inspect(|&index| self.finish(link, ops, index, Err(Error::Aborted(peer))));
    }

    /// Completes an open operation now, and tells the peer when there is room.
    pub fn abort<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
        reason: Error,
    ) {
        let Some(op) = ops.table.get_mut(index) else { return };
        Self::stop_copy(link, op);
        if matches!(op.state.place, Place::Offer(_)) {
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
            self.lists[OWING].first().and_then(|index| self.send_reply(link, ops, index)).is_some()
        });
    }

    /// Ends the newest receives that only owe their DONE, as far as `keep` takes that over. A sender that
    /// reads no frames would else fill the table of operations.
    #[inline(never)]
    pub fn shed<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables<P>,
        mut keep: impl FnMut(&mut Tables<P>, u64) -> Option<()>,
    ) -> Option<()> {
        for _ in 0..BURST {
            let index = self.lists[OWING].last()?;
            let State {
                phase: Phase::Owing(Reply::Done { status: STATUS_OK }),
                place: Place::Offer(send),
                ..
            } = tables.ops.table.get(index)?.state
            else {
                break;
            };
            keep(tables, send.to_bits())?;
            self.finish(link, &mut tables.ops, index, Ok(()));
        }
        Some(())
    }

    #[inline(never)]
    fn send_reply<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        index: u32,
    ) -> Option<()> {
        let mut op = link.has_slot().then(|| ops.table.entry(index))??;
        let name = op.key().to_bits();
        let (&Phase::Owing(reply), envelope) = (&op.state.phase, op.envelope()?) else {
            return None;
        };
        let send = if let Place::Offer(send) = op.state.place { send.to_bits() } else { name };
        match reply {
            Reply::Accept { offset } => {
                let (offset, end) = (offset as u64, envelope.fitting(op.spans.capacity()) as u64);
                let head = Head::new(KIND_ACCEPT, send);
                #[cfg(feature = "gpu")]
                let head = Head { flags: super::frames::accept_flags(link, &op.spans), ..head };
                link.send_records(head, Accept { receive: name, offset, end }.as_bytes());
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
