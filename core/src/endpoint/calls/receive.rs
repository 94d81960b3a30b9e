//! The calls that receive.

use super::engine::Endpoint;
use super::send::posted_apart;
use crate::endpoint::error::Error;
use crate::endpoint::ids::OpId;
use crate::endpoint::message::{Filter, Message};
use crate::endpoint::peer::frames::Taker;
use crate::endpoint::peer::one::{Attention, Peer};
use crate::endpoint::peer::polling::Direct;
use crate::endpoint::protocols::state::{Op, Tables};
use crate::endpoint::table::op::Role;
use crate::endpoint::table::slab::List;
use crate::layout::{Flags, KIND_MESSAGE, KIND_OFFER, KIND_START, Start};
use crate::link::{Incoming, Link, Port};
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans};

/// What [`Endpoint::recv_at_once`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// The receive is over, with this result.
    Done(Result<Message, Error>),
    /// The next message for it is on its way in several frames.
    Begun,
    /// The next message for it has this length, and moves only for a posted receive.
    Large(u64),
    /// No message for it has begun.
    Nothing {
        /// Whether anything else moved.
        moved: bool,
    },
}

impl<P: Port + CopyEngine> Endpoint<'_, P> {
    /// Receives the next frame of the filter's peer, or of the next peer in turn, if that is the
    /// message for this receive, and is short or is wanted as a view. Otherwise nothing changes.
    #[inline]
    pub fn recv_next(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Option<Result<Message, Error>> {
        self.recv_by::<true>(filter, buffer, None).ok()
    }

    /// As `recv_next`, if that message lies in its slot and has no data, which takes the fewest
    /// instructions. Otherwise it says whether a frame has come.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn recv_usual(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Result<Result<Message, Error>, bool> {
        let flags = if filter.is_tagged() { Flags::TAGGED } else { Flags::empty() };
        self.recv_by::<true>(filter, buffer, (!filter.takes_views()).then_some(flags))
    }

    /// As `recv_usual`, for any message that has come in whole. It is too long to have at every call.
    #[inline]
    pub fn recv_front(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Option<Result<Message, Error>> {
        self.recv_by::<false>(filter, buffer, None).ok()
    }

    #[inline(always)]
    fn recv_by<const INLINE: bool>(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        only: Option<Flags>,
    ) -> Result<Result<Message, Error>, bool> {
        let peer = match filter.source() {
            Some(peer) => self.peers.table.find_mut(peer.0).ok_or(false)?,
            None => self.peers.next().ok_or(false)?,
        };
        let (source, capacity) = (filter.source().map(|_| &peer.parts.inbox.source), buffer.len());
        let (mut got, mut step) = (None, None);
        if self.shared.tables.matcher.look(source, &filter).is_none() {
            step =
                peer.take_inline(&mut self.shared, Taker::Direct(filter, buffer, &mut got), only);
            let is_start = |link: &Link<P>| link.front_kind() == Some(KIND_START);
            if !INLINE
                && (step.is_none() || got.is_none() && peer.link.as_ref().is_some_and(is_start))
                && peer.is_calm()
            {
                peer.take(&mut self.shared, Taker::Direct(filter, buffer, &mut got));
            }
        }
        match got {
            Some((envelope, None)) => return Ok(envelope.result(capacity)),
            Some((envelope, view)) => return Ok(Ok(Message { view, ..envelope.message() })),
            None if filter.source().is_none() => self.peers.undo_turn(),
            None => {}
        }
        Err(step.is_some())
    }

    /// Calls `with` on the next frame of the filter's peer, or of the next peer in turn, if the filter
    /// takes its label.
    #[inline]
    fn with_front<T>(
        &mut self,
        filter: Filter,
        with: impl FnOnce(&Link<P>, Incoming) -> Option<T>,
    ) -> Option<T> {
        let look = |peer: &mut Peer<P>| {
            let link = peer.link.as_ref()?;
            let frame = link.peek().ok()??;
            let label = Label::of_frame(frame.head.flags, frame.head.tag, 0);
            (!label.is_active() && filter.takes_label(label)).then(|| with(link, frame))?
        };
        match filter.source() {
            Some(peer) => self.peers.table.find_mut(peer.0).and_then(look),
            None => self.peers.next().map(look).inspect(|_| self.peers.undo_turn()).flatten(),
        }
    }

    /// Whether the next frame for this filter begins a message of several. A receive that is posted
    /// now saves it the way through the store.
    pub fn is_long_next(&mut self, filter: Filter) -> bool {
        let kind = self.with_front(filter, |_, frame| Some(frame.head.kind));
        matches!(kind, Some(KIND_START | KIND_OFFER))
    }

    /// The length of the message that [`recv_front`](Self::recv_front) would give. That can still give
    /// none, or another length if the peer changes its frames.
    pub fn front_len(&mut self, filter: Filter) -> Option<usize> {
        self.find_stored(&filter).is_none().then_some(())?;
        self.with_front(filter, |link, mut frame| {
            let peer = &link.regions().peer;
            if frame.head.flags.contains(Flags::REMOTE_DATA) {
                frame.record::<u64>(peer).ok()?;
            }
            match frame.head.kind {
                KIND_MESSAGE => Some(frame.payload().len),
                KIND_START => {
                    let Start { length } = frame.record(peer).ok()?;
                    link.has_stream(length).then(|| length.try_into().ok())?
                }
                _ => None,
            }
        })
    }

    /// Makes progress, and receives a message if one is here in whole. Posted receives match first.
    pub fn recv_at_once(&mut self, filter: Filter, buffer: &mut [u8]) -> Arrival {
        if let Some(index) = self.seek_stored(&filter) {
            return self.recv_stored(index, buffer).unwrap_or(Arrival::Begun);
        }
        if let Some(peer) = filter.source().filter(|_| P::PROFILE.scales()) {
            self.peers.attend(peer.0.index());
        }
        let mut direct = Direct { filter, buffer, received: None };
        let moved = self.peers.poll(&mut self.shared, Some(&mut direct), None);
        if let Some(envelope) = direct.received {
            return Arrival::Done(envelope.result(buffer.len()));
        }
        if moved && let Some(index) = self.find_stored(&filter) {
            return self.recv_stored(index, buffer).unwrap_or(Arrival::Begun);
        }
        match self.check_source(&filter) {
            Ok(()) => Arrival::Nothing { moved },
            Err(error) => Arrival::Done(Err(error)),
        }
    }

    #[inline(never)]
    #[allow(unsafe_code)]
    fn recv_stored(&mut self, index: u32, buffer: &mut [u8]) -> Option<Arrival> {
        let stored = self.shared.tables.matcher.store.get(index)?;
        let envelope = stored.envelope;
        if !stored.is_whole() {
            let inbox = &self.peers.get(envelope.peer).ok()?.parts.inbox;
            return (stored.is_offered() || inbox.is_unbounded())
                .then_some(Arrival::Large(envelope.len));
        }
        // SAFETY: it is borrowed exclusively, for longer than the list is used.
        self.take_stored(index, envelope.peer, &mut unsafe { Spans::one(&raw mut *buffer) });
        Some(Arrival::Done(envelope.result(buffer.len())))
    }

    /// Receives a message that is here in whole, or nothing.
    pub fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let mut arrival = self.recv_at_once(filter, buffer);
        if arrival == Arrival::Begun {
            self.progress();
            let narrowed = if P::PROFILE.scales() { self.pass_stalled(filter) } else { filter };
            arrival = self.recv_at_once(narrowed, buffer);
        }
        match arrival {
            Arrival::Done(result) => result,
            Arrival::Large(len) => Err(Error::TooLarge { len }),
            Arrival::Begun | Arrival::Nothing { .. } => Err(Error::WouldBlock),
        }
    }

    /// Accepts a receive, which then completes exactly once.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.post(Role::Receive { view: filter.takes_views(), tentative: false }, filter, buffer)
    }

    /// Accepts a receive that can be [put back](Self::put_back). Otherwise its user must
    /// [confirm](Self::confirm_if_done) it before taking the result.
    #[inline]
    pub fn post_tentative(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.post(Role::Receive { view: filter.takes_views(), tentative: true }, filter, buffer)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn post(&mut self, role: Role, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        if P::PROFILE.compact {
            return self.post_and_match(role, &filter, buffer);
        }
        let Tables { ops, matcher } = &mut self.shared.tables;
        let is_usual =
            |it: &&mut Peer<P>| (it.attention - Attention::PLAIN - Attention::READING).is_empty();
        let source =
            filter.source().and_then(|peer| self.peers.table.find_mut(peer.0)).filter(is_usual);
        let source = source.map(|peer| &mut peer.parts.inbox.source);
        if source.is_some() == filter.source().is_some() && filter.claim().is_none() {
            if let Some(index) = matcher.look(source.as_deref(), &filter) {
                return posted_apart(move || self.receive_stored(index, role, buffer));
            }
            let posted =
                matcher.posted.add(ops, source.map(|it| &mut it.receives), (role, filter, buffer));
            return match posted {
                Some(key) => Ok(OpId(key)),
                None => posted_apart(|| Err(Error::TooManyOperations(ops.table.limit()))),
            };
        }
        posted_apart(move || match self.find_stored(&filter) {
            Some(index) => self.receive_stored(index, role, buffer),
            None => self.check_source(&filter).and_then(|()| self.enqueue(role, filter, buffer)),
        })
    }

    /// [`post`](Self::post) in the least code: even a receive for a stored message joins the queue.
    #[inline]
    fn post_and_match(
        &mut self,
        role: Role,
        filter: &Filter,
        buffer: Spans,
    ) -> Result<OpId, Error> {
        let stored = self.find_stored(filter);
        if stored.is_none() {
            self.check_source(filter)?;
        }
        let Tables { ops, matcher } = &mut self.shared.tables;
        let Some(key) = matcher.posted.add_masked(ops, role, filter, buffer) else {
            return Err(Error::TooManyOperations(ops.table.limit()));
        };
        if let Some(index) = stored {
            self.claim_for(index, key.index());
        }
        Ok(OpId(key))
    }

    /// Posts a receive, whatever is stored and whether its peer lives or not.
    fn enqueue(&mut self, role: Role, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        let Tables { ops, matcher } = &mut self.shared.tables;
        let peer = filter.source().filter(|_| P::PROFILE.scales());
        peer.inspect(|peer| self.peers.attend(peer.0.index()));
        let named = peer
            .map(|it| self.peers.get(it))
            .transpose()?
            .map(|it| &mut it.parts.inbox.source.receives);
        let posted = matcher.posted.add(ops, named, (role, filter, buffer));
        posted.map(OpId).ok_or(Error::TooManyOperations(ops.table.limit()))
    }

    /// Accepts a buffer for many messages, which it places one after the other at multiples of 8.
    ///
    /// Each has a [`Completion`](crate::endpoint::Completion) with this id and its offset. The one
    /// without `more` is the last, and releases the buffer: after the message that leaves fewer than
    /// `min_free` bytes, or finds the table of operations full, or when the receive is cancelled.
    pub fn post_multi_recv(
        &mut self,
        filter: Filter,
        buffer: Spans,
        min_free: usize,
    ) -> Result<OpId, Error> {
        if filter.takes_views() || filter.claim().is_some() {
            return Err(Error::bad_argument(Error::MANY_ARE_COPIED));
        } else if self.seek_stored(&filter).is_none() {
            self.check_source(&filter)?;
        }
        self.shared.tables.matcher.allow_multi(&mut self.shared.tables.ops);
        let role = Role::Multi { parts: List::EMPTY, min_free, offset: 0 };
        let op = self.enqueue(role, filter, buffer)?;
        while self.shared.tables.ops.table.find(op.0).is_some_and(Op::is_posted) {
            let Some(stored) = self.find_stored(&filter) else {
                // The last message of a peer that has gone may have been in the store.
                if let Err(reason) = self.check_source(&filter) {
                    self.abort(op, reason);
                }
                break;
            };
            self.claim_for(stored, op.0.index());
        }
        Ok(op)
    }
}
