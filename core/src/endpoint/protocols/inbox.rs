//! One peer's messages, from their first frame to a receive or to the store.
//!
//! A message in several frames is a *stream*. Its target can change half-way: from the store to a
//! receive that is posted late, and back again if that receive runs out of time.

use super::front::Front;
use super::rendezvous::{self, Rendezvous};
use super::state::{Op, Phase, Tables};
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::PeerId;
use crate::endpoint::matching::matcher::PeerQueues;
use crate::endpoint::matching::store::Offered;
use crate::endpoint::message::Envelope;
use crate::endpoint::table::op::Role;
use crate::endpoint::table::slab::List;
use crate::layout::{
    Flags, KIND_MORE, MESSAGE_COST, Offer, STATUS_OK, STATUS_WITHDRAWN, SegmentRef, Span, Start,
};
use crate::link::{Extent, Faulted, Link, LinkError, Port, Protocol, STREAM_AHEAD, Violation};
use crate::memory::Memory;
use crate::transfer::eager::Label;
use crate::transfer::pull::{Mapped, Remote, can_pull};
use crate::transfer::{CopyEngine, Sink, sar};

#[derive(Debug)]
pub struct Inbox {
    pub source: PeerQueues,
    stream: Option<Stream>,
    /// Offers that are over, and whose answer waits for a slot. One that is `claimed` has been
    /// received, and any other withdrawn.
    unanswered: List,
}

#[derive(Debug)]
struct Stream {
    sar: sar::Receiver,
    target: Destination,
    /// The count of its first frame, if it pays as it goes and its sender awaits the report.
    confirm: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Destination {
    /// A prepaid message keeps its credit `held`, so that it can still go back to the store.
    Receive {
        op: u32,
        held: u32,
    },
    Store(u32),
    Nowhere,
}

/// Credit rules a full store out, so it would take a fault in the accounts.
#[cfg_attr(target_os = "none", inline(always))]
#[cfg_attr(not(target_os = "none"), inline)]
pub fn stored<P: Port, T>(link: &mut Link<P>, outcome: Option<T>) -> Result<T, Faulted> {
    match outcome {
        Some(it) => Ok(it),
        None => Err(link.violated(Violation::Credit, 0)),
    }
}

/// Why a receive fails whose frame could not be consumed.
#[inline]
fn reset(peer: PeerId) -> Error {
    Error::PeerGone(peer, End::Failed(LinkError::Reset))
}

/// Appends a frame's payload to a stored message, and consumes the frame.
fn append<P: Port>(
    link: &mut Link<P>,
    tables: &mut Tables<P>,
    index: u32,
    payload: Extent,
) -> Result<(), Faulted> {
    let peer = &link.regions().peer;
    let fill = |done, piece: &mut [u8]| peer.read(payload.at + done, piece);
    let appended = tables.matcher.store.append(index, payload.len, fill);
    stored(link, appended)?;
    link.consume_or_fail()
}

/// Reads an offer's records, and gives its length.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub fn read_offer<P: Port>(
    link: &mut Link<P>,
    frame: &mut impl Front,
) -> Result<(u64, Offered), Faulted> {
    let (Offer { length, send }, flags) = (frame.record(link)?, frame.class().1);
    let shared = |segment, offset| Remote::Shared {
        at: Mapped { segment, offset },
        viewable: flags.contains(Flags::VIEWABLE),
    };
    let remote = if !can_pull::<P>() {
        Remote::Private(heapless::Vec::new())
    } else if flags.contains(Flags::BUFFER) {
        shared(None, frame.extent(link).at as u64)
    } else if flags.contains(Flags::SEGMENT) {
        let SegmentRef { segment, offset } = frame.record(link)?;
        shared(Some(segment), offset)
    } else {
        let mut spans = heapless::Vec::new();
        while let Some(span) = frame.try_record::<Span, P>(link)
            && spans.push(span).is_ok()
        {}
        Remote::Private(spans)
    };
    Ok((length, Offered { send, remote }))
}

/// Whether an offer stays in the store while this receive, which has begun, moves its bytes.
#[inline]
fn is_tentative<P: Port>(tables: &Tables<P>, receive: u32) -> bool {
    let is_so = |op: &Op| op.is_open() && matches!(op.role, Role::Receive { tentative: true, .. });
    P::PROFILE.scales() && tables.ops.table.get(receive).is_some_and(is_so)
}

/// Keeps a stored offer from other receives, until this one has ended or has put it back.
fn reserve<P: Port>(tables: &mut Tables<P>, index: u32, receive: u32) -> Option<()> {
    tables.matcher.store.get_mut(index)?.claimed = true;
    tables.ops.table.get_mut(receive)?.role =
        Role::Tentative(tables.matcher.store.cells.key(index));
    Some(())
}

impl Inbox {
    pub fn new(source: PeerQueues) -> Self {
        Self { source, stream: None, unanswered: List::EMPTY }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unanswered.is_empty()
    }

    /// Whether a message is arriving that may need more credit than there is, and so cannot be
    /// stored for sure.
    pub fn is_unbounded(&self) -> bool {
        matches!(self.stream, Some(Stream { confirm: Some(_), .. }))
    }

    /// Whether a message is arriving in a receive's buffers.
    pub fn is_filling(&self) -> bool {
        matches!(self.stream, Some(Stream { target: Destination::Receive { .. }, .. }))
    }

    /// Takes the cost of a message that begins with `frame` and sends `len` bytes unasked.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub fn admit<P: Port>(
        &mut self,
        link: &mut Link<P>,
        frame: &impl Front,
        len: u32,
    ) -> Result<u32, Faulted> {
        if self.stream.is_some() {
            core::hint::cold_path();
            return Err(frame.unexpected(link));
        }
        self.charge(link, u64::from(len) + u64::from(MESSAGE_COST))
    }

    #[inline]
    fn charge<P: Port>(&mut self, link: &mut Link<P>, cost: u64) -> Result<u32, Faulted> {
        let charged = self.source.account.charge(cost);
        charged.ok_or_else(|| link.violated(Violation::Credit, cost.min(u32::MAX.into()) as u32))
    }

    /// Gives a message of one frame to the posted receive that it matches, if that is an ordinary
    /// one with room for it, and needs no search. Otherwise nothing changes.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn deliver_at_once<P: Port>(
        &mut self,
        link: &mut Link<P>,
        Tables { ops, matcher }: &mut Tables<P>,
        (front, envelope): (&impl Front, &Envelope),
    ) -> Option<Result<(), Faulted>> {
        self.stream.is_none().then_some(())?;
        let PeerQueues { receives, account, .. } = &mut self.source;
        let mut queue = matcher.posted.deciding(ops, receives, envelope.label)?;
        let mut op = ops.table.entry(queue.first())?;
        matches!(op.role, Role::Receive { .. }).then_some(())?;
        let (mut room, index) = (op.spans.first(front.len())?, op.index());
        account.charge(u64::from(front.len() as u32) + u64::from(MESSAGE_COST))?;
        queue.bind(&mut op, envelope);
        // The copy may be a call, and comes last so that little has to be kept across it.
        ops.completions.succeed(&mut op);
        let copied = front.copy_out(link, &mut room);
        if copied.is_err() {
            ops.retract(index, reset(envelope.peer));
        }
        Some(copied)
    }

    /// As `deliver_at_once`, for any receive.
    pub fn deliver<P: Port>(
        &mut self,
        link: &mut Link<P>,
        Tables { ops, matcher }: &mut Tables<P>,
        (front, envelope): (&impl Front, &Envelope),
        receive: u32,
    ) -> Result<(), Faulted> {
        self.admit(link, front, front.len() as u32)?;
        let receive = matcher.pair(ops, &mut self.source, receive, envelope);
        let Some(op) = ops.table.get_mut(receive) else { return Ok(()) };
        let copied = front.copy_out(link, &mut op.spans);
        ops.finish(receive, copied.map_err(|_| reset(envelope.peer)));
        copied
    }

    /// Stores a message of one frame.
    pub fn store<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables<P>,
        (frame, envelope): (&impl Front, &Envelope),
    ) -> Result<(), Faulted> {
        let held = self.admit(link, frame, frame.len() as u32)?;
        let index =
            stored(link, tables.matcher.keep(&mut self.source, (envelope, held), None, None))?;
        frame.count(link);
        append(link, tables, index, frame.extent(link))
            .inspect_err(|_| tables.matcher.discard(&mut self.source, index))
    }

    /// Copies a stream to `buffer` and gives its length, if it is paid for and has come in whole.
    /// That takes no operation, and spares it the way through the store.
    pub fn take_stream<P: Port>(
        &mut self,
        link: &mut Link<P>,
        start: &mut impl Front,
        buffer: &mut [u8],
    ) -> Option<u64> {
        let Start { length } = start.try_record(link)?;
        let is_paid = length != 0 && !start.class().1.contains(Flags::CONFIRM);
        (is_paid && link.has_stream(length)).then_some(())?;
        self.admit(link, start, length.try_into().unwrap_or(u32::MAX)).ok()?;
        link.consume_or_fail().ok()?;
        let mut sar = sar::Receiver::new(0..length);
        for _ in 0..STREAM_AHEAD {
            let taken = match link.peek() {
                Ok(Some(more)) if more.head.kind == KIND_MORE => {
                    sar.take(&link.regions().peer, more.payload(), buffer)
                }
                _ => break,
            };
            link.note(taken).and_then(|()| link.consume_or_fail()).ok()?;
            if sar.is_done() {
                link.count_received(Protocol::Sar, length);
                return Some(length);
            }
        }
        link.violated(Violation::Length, length as u32);
        None
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_start<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables<P>,
        frame: &mut impl Front,
        envelope: &mut Envelope,
        receive: Option<u32>,
    ) -> Result<(), Faulted> {
        let Start { length: len } = frame.record(link)?;
        if len == 0 {
            return Err(link.violated(Violation::Length, 0));
        }
        let confirm = frame.class().1.contains(Flags::CONFIRM).then_some(link.front_count());
        let held = self.admit(
            link,
            frame,
            if confirm.is_some() { 0 } else { len.try_into().unwrap_or(u32::MAX) },
        )?;
        link.consume_or_fail()?;
        if confirm.is_some() {
            link.clear_refusal();
        }
        envelope.len = len;
        let Tables { ops, matcher } = &mut *tables;
        let target = match receive {
            Some(op) => {
                self.source.account.hold(held);
                Destination::Receive { op: matcher.pair(ops, &mut self.source, op, envelope), held }
            }
            None => Destination::Store(stored(
                link,
                matcher.keep(&mut self.source, (envelope, held), None, None),
            )?),
        };
        self.stream = Some(Stream { sar: sar::Receiver::new(0..len), target, confirm });
        self.check_stream(tables);
        Ok(())
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_more<P: Port>(
        &mut self,
        link: &mut Link<P>,
        tables: &mut Tables<P>,
        frame: &impl Front,
    ) -> Result<(), Faulted> {
        let fragment = frame.extent(link);
        link.read_next();
        let cost = self.charge(link, if self.is_unbounded() { fragment.len as u64 } else { 0 })?;
        let Some(stream) = &mut self.stream else { return Err(frame.unexpected(link)) };
        let taken = if let Destination::Receive { op, .. } = stream.target
            && let Some(op) = tables.ops.table.get_mut(op)
        {
            stream.sar.take(&link.regions().peer, fragment, &mut op.spans)
        } else {
            stream.sar.skip(fragment).map(drop)
        };
        link.note(taken)?;
        if stream.sar.is_done() {
            link.count_received(Protocol::Sar, stream.sar.left().end);
        }
        if let Destination::Store(index) = stream.target
            && let Some(stored) = tables.matcher.store.get_mut(index)
        {
            stored.held += cost;
            self.source.account.hold(cost);
            append(link, tables, index, fragment)?;
        } else {
            link.consume_or_fail()?;
        }
        self.check_stream(tables);
        Ok(())
    }

    /// Completes the stream's receive if it is full or has everything, and ends a finished stream.
    fn check_stream<P: Port>(&mut self, tables: &mut Tables<P>) {
        let Some(stream) = &mut self.stream else { return };
        if let Destination::Receive { op, held } = &mut stream.target {
            let capacity = tables.ops.table.get_mut(*op).map_or(0, |op| {
                op.state.phase = Phase::Filling;
                op.spans.capacity()
            });
            let over = stream.sar.is_done() || stream.sar.left().start >= capacity as u64;
            if over || stream.confirm.is_some() {
                self.source.account.release(core::mem::take(held));
            }
            if over {
                tables.ops.finish(*op, Ok(()));
                stream.target = Destination::Nowhere;
            }
        }
        self.stream.take_if(|stream| stream.sar.is_done());
    }

    /// Ends the stream before its last byte, and fails its receive with `reason`.
    pub fn stop_stream<P: Port>(&mut self, tables: &mut Tables<P>, reason: Error) {
        match self.stream.take().map(|stream| stream.target) {
            Some(Destination::Receive { op, held }) => {
                self.source.account.release(held);
                tables.ops.finish(op, Err(reason));
            }
            Some(Destination::Store(index)) => tables.matcher.discard(&mut self.source, index),
            Some(Destination::Nowhere) | None => {}
        }
    }

    /// Makes sure that the stream can go back to the store. One that pays as it goes needs room
    /// there for the bytes that its receive has had.
    pub fn secure_stream<P: Port>(&mut self, tables: &mut Tables<P>) -> Option<()> {
        let Stream { sar, target: Destination::Receive { held, .. }, confirm: Some(_) } =
            self.stream.as_mut()?
        else {
            return Some(());
        };
        let cost = u32::try_from(sar.left().start).ok()?.checked_add(MESSAGE_COST)?;
        tables.matcher.overdraw(&mut self.source.account, cost).map(|()| *held = cost)
    }

    /// Ends the receive that the stream is filling. If that holds credit, as it does for a prepaid
    /// sender which may already count its message as sent, the message goes back to the store, and
    /// its place there is returned.
    pub fn abort_receive<P: Port>(
        &mut self,
        link: &mut Link<P>,
        Tables { ops, matcher }: &mut Tables<P>,
        reason: Error,
    ) -> Option<u32> {
        let stream = self.stream.as_mut()?;
        let Destination::Receive { op, held } = stream.target else { return None };
        let (receive, store) = (ops.table.get(op)?, &mut matcher.store);
        let index = match stream.confirm.filter(|_| !P::PROFILE.scales() || held == 0) {
            Some(first) => {
                link.refuse(first);
                None
            }
            None => store.add(&mut self.source.backlog, &receive.envelope()?, held, None),
        };
        if let Some(index) = index {
            store.append(index, stream.sar.left().start as usize, |at, piece| {
                receive.spans.read(at, piece)
            });
        }
        // What could not be copied to a GPU or back is lost, and the receive says so.
        #[cfg(feature = "gpu")]
        let index = index.filter(|&index| {
            receive
                .spans
                .gpu_failure()
                .inspect(|_| matcher.discard(&mut self.source, index))
                .is_none()
        });
        stream.target = index.map_or(Destination::Nowhere, Destination::Store);
        ops.finish(op, Err(reason));
        index
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn on_offer<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        (tables, rendezvous): (&mut Tables<P>, &mut Rendezvous),
        frame: &mut impl Front,
        envelope: &mut Envelope,
        receive: Option<u32>,
    ) -> Result<(), Faulted> {
        let held = self.admit(link, frame, 0)?;
        let (len, offer) = read_offer(link, frame)?;
        link.consume_or_fail()?;
        rendezvous.note_offer::<P>(offer.send);
        envelope.len = len;
        let receive =
            receive.map(|op| tables.matcher.pair(&mut tables.ops, &mut self.source, op, envelope));
        if let Some(receive) = receive {
            rendezvous.begin(link, &mut tables.ops, receive, &offer);
            if !is_tentative(tables, receive) {
                return Ok(());
            }
        }
        let index = stored(
            link,
            tables.matcher.keep(&mut self.source, (envelope, held), Some(offer), None),
        )?;
        receive.filter(|_| P::PROFILE.scales()).and_then(|receive| reserve(tables, index, receive));
        Ok(())
    }

    /// Hides a stored offer whose sender wants it back, until it can be told.
    pub fn withdraw<P: Port>(&mut self, tables: &mut Tables<P>, index: u32) {
        tables.matcher.store.hide(&mut self.source.backlog, index);
        tables.matcher.store.cells.push(&mut self.unanswered, index);
    }

    /// Keeps the answer to the offer `send`, which has been received, against its sender's credit.
    pub fn owe_done<P: Port>(
        &mut self,
        tables: &mut Tables<P>,
        peer: PeerId,
        send: u64,
    ) -> Option<()> {
        let Tables { matcher, .. } = tables;
        matcher.overdraw(&mut self.source.account, MESSAGE_COST)?;
        self.source.account.release(MESSAGE_COST);
        let envelope = Envelope { peer, label: Label::NONE, len: 0 };
        let offer = Offered { send, remote: Remote::Private(heapless::Vec::new()) };
        let aside = Some(&mut self.unanswered);
        let index =
            matcher.keep(&mut self.source, (&envelope, MESSAGE_COST), Some(offer), aside)?;
        matcher.store.get_mut(index).map(|stored| stored.claimed = true)
    }

    /// Answers the offers that are over, as far as there are slots.
    pub fn reply<P: Port>(&mut self, link: &mut Link<P>, tables: &mut Tables<P>) {
        let status = |received| match P::PROFILE.scales() && received {
            true => STATUS_OK,
            false => STATUS_WITHDRAWN,
        };
        while let Some(index) = self.unanswered.first()
            && let Some(offer) = tables.matcher.store.offer(index)
            && let Some(stored) = tables.matcher.store.get(index)
            && rendezvous::send_done(link, offer.send, status(stored.claimed))
        {
            tables.matcher.store.cells.unlink(&mut self.unanswered, index);
            tables.matcher.discard(&mut self.source, index);
        }
    }

    /// Gives a stored message to a receive. Only a whole one can outlive its link.
    pub fn claim<P: Port + CopyEngine>(
        &mut self,
        link: Option<&mut Link<P>>,
        (tables, rendezvous): (&mut Tables<P>, &mut Rendezvous),
        index: u32,
        receive: u32,
    ) -> Option<()> {
        let Tables { ops, matcher } = &mut *tables;
        let envelope = matcher.store.get(index)?.envelope;
        let op = matcher.pair(ops, &mut self.source, receive, &envelope);
        matcher.store.copy_to(index, &mut ops.table.get_mut(op)?.spans);
        if let Some(stream) = &mut self.stream
            && matches!(stream.target, Destination::Store(at) if at == index)
        {
            stream.target = Destination::Receive {
                op,
                held: matcher.store.remove(&mut self.source.backlog, index),
            };
            self.check_stream(tables);
            return Some(());
        }
        match matcher.store.offer(index).zip(link) {
            Some((offer, link)) => rendezvous.begin(link, ops, op, offer),
            None => ops.finish(op, Ok(())),
        }
        if is_tentative(tables, op) {
            return reserve(tables, index, op);
        }
        tables.matcher.discard(&mut self.source, index);
        Some(())
    }

    /// Drops all that can no longer be completed. Whole messages stay, to be received.
    pub fn close<P: Port>(&mut self, tables: &mut Tables<P>, peer: PeerId) {
        self.unanswered = List::EMPTY;
        while let Some(index) = tables.matcher.store.one_offer(&self.source.backlog, peer) {
            tables.matcher.discard(&mut self.source, index);
        }
        self.source.account.close();
        self.source.account.settle::<P>(&mut tables.matcher.reserve);
    }
}
