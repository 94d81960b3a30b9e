//! Receives that can be dropped at any moment without losing a message.
//!
//! A receive that waits is not posted. It takes a whole message from the link or the store, within
//! one attempt. A message that moves only once it is matched is *fetched* into a vector that the
//! endpoint owns, and then goes to the next receive that takes it. Meanwhile its sender's later
//! messages wait behind it, and those of other peers pass it.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;

use super::state::{Attempt, Fetch, State, Want};
use crate::sys::clock::{self, MILLISECOND};
use crate::{Error, Filter, Message, OpId, PeerId, Spans, Viewed};

/// How many fetches for one filter hold back that of another large message, which bounds their
/// memory. Those that have stalled do not count, and take no more memory while they do.
const MAX_FETCHES: usize = 8;
/// A fetch has stalled if its sender has been silent for this long.
const STALL: u64 = 10 * MILLISECOND;

/// Where a message goes.
pub(crate) enum Destination<'a> {
    Slice(&'a mut [u8]),
    /// A new vector, of at most this length.
    Vec(&'a mut Vec<u8>, usize),
    /// A guard, with a copy of at most this length if it cannot be read in place.
    View(&'a mut Option<Viewed>, usize),
}

impl Destination<'_> {
    fn limit(&self) -> usize {
        match self {
            Self::Slice(slice) => slice.len(),
            Self::Vec(_, limit) | Self::View(_, limit) => *limit,
        }
    }

    fn accept(&mut self, message: Message, bytes: Vec<u8>) -> Result<Message, Error> {
        let Message { peer, tag, len, .. } = message;
        match self {
            _ if len > self.limit() => return Err(Error::Truncated { peer, tag, len: len as u64 }),
            Self::Slice(slice) => slice[..len].copy_from_slice(&bytes),
            Self::Vec(vec, _) => **vec = bytes,
            Self::View(guard, _) => **guard = Some(Viewed::copy(message, bytes)),
        }
        Ok(message)
    }
}

/// How a receive into a borrowed buffer has begun.
pub(super) enum Begun {
    Done(Message),
    /// The buffer is in use until this has completed.
    Posted(OpId),
}

/// The next message for a receive.
enum Next {
    Stored(Message),
    /// That of the fetch with this index, which is over.
    Fetched(usize),
}

impl State {
    fn next(&mut self, filter: &Filter) -> Result<Option<Next>, Error> {
        let (engine, mut busy) = (&mut self.endpoint.driver.engine, Vec::new());
        for (index, Fetch { op, message, taker, serial, .. }) in self.fetches.iter().enumerate() {
            // A narrower filter may have passed over an earlier message of that sender.
            if filter.takes(message, taker)
                && !busy.contains(&message.peer)
                && engine
                    .stored_serial(&filter.peer(message.peer))
                    .is_none_or(|next| next > *serial)
            {
                if engine.is_over(*op) {
                    return Ok(Some(Next::Fetched(index)));
                }
                busy.push(message.peer);
            }
        }
        let stored = match busy.len() {
            0 => engine.stored(filter)?,
            1..MAX_FETCHES => engine.stored_except(filter, &busy),
            _ => engine.stored_except(filter, &busy).filter(|next| {
                next.len <= self.driver().config.eager_limit || self.moving(filter) < MAX_FETCHES
            }),
        };
        Ok(stored.map(Next::Stored))
    }

    /// How many fetches for this filter have not stalled. The runner looks again when one may have.
    fn moving(&mut self, filter: &Filter) -> usize {
        let (engine, now, mut count) = (&mut self.endpoint.driver.engine, clock::now(), 0);
        for Fetch { message, taker, heard, .. } in &mut self.fetches {
            let frames = engine.link(message.peer).map_or(0, |link| link.front_count());
            let since = heard.filter(|&(before, _)| before == frames).map_or(now, |it| it.1);
            *heard = Some((frames, since));
            count += usize::from(filter.takes(message, taker) && now < since + STALL);
        }
        if count >= MAX_FETCHES {
            self.set_alarm(now + STALL);
        }
        count
    }

    /// Whether a receive would get further now, if only to an error.
    #[inline]
    pub(super) fn has_message(&mut self, filter: &Filter) -> bool {
        !matches!(self.next(filter), Ok(None))
    }

    /// One attempt at a receive.
    #[inline]
    pub fn receive(
        &mut self,
        filter: Filter,
        target: &mut Destination,
    ) -> Attempt<Result<Message, Error>> {
        let whole = match target {
            Destination::Slice(buffer) => self.receive_whole(filter, buffer),
            Destination::Vec(vec, limit) if self.fetches.is_empty() => {
                let received = self
                    .driver()
                    .recv_front_vec(filter.copying(), *limit)
                    .inspect(|_| self.note_frame());
                received.map(|it| Ok(it.map(|(bytes, message)| (**vec = bytes, message).1)))
            }
            Destination::Vec(..) | Destination::View(..) => None,
        };
        whole.unwrap_or_else(|| self.receive_next(filter, target))
    }

    /// One attempt at a receive that gives a guard.
    pub(super) fn receive_view(
        &mut self,
        filter: Filter,
        limit: usize,
    ) -> Attempt<Result<Viewed, Error>> {
        let mut guard = None;
        let result = self.receive(filter.copying(), &mut Destination::View(&mut guard, limit))?;
        Ok(result.and_then(|message| guard.ok_or(Error::Aborted(message.peer))))
    }

    /// [`receive`](Self::receive), but a large message from the one peer that `filter` names goes
    /// straight to `buffer`.
    ///
    /// # Safety
    /// A receive that is posted ends before the borrow of `buffer` does.
    #[inline]
    pub(super) unsafe fn receive_in_place(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Attempt<Result<Begun, Error>> {
        let received = match self.receive_whole(filter, buffer) {
            Some(attempt) => attempt?,
            None if self.is_large_and_next(&filter) => {
                // SAFETY: the caller's promise.
                let buffer = unsafe { Spans::one(&raw mut *buffer) };
                let op = self.post(|it| it.driver.engine.post_recv(filter, buffer));
                return Ok(op.map(Begun::Posted));
            }
            None => self.receive_next(filter, &mut Destination::Slice(buffer))?,
        };
        Ok(received.map(Begun::Done))
    }

    fn is_large_and_next(&mut self, filter: &Filter) -> bool {
        let (alone, driver) = (self.fetches.is_empty() && filter.source().is_some(), self.driver());
        let large = |next: Message| next.len > driver.config.eager_limit;
        alone && driver.engine.stored(filter).is_ok_and(|next| next.is_some_and(large))
    }

    /// Receives a short message that is next in its link.
    #[inline(always)]
    pub(super) fn recv_next(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Option<Result<Message, Error>> {
        self.fetches.is_empty().then_some(())?;
        self.driver().engine.recv_next(filter.copying(), buffer).inspect(|_| self.note_frame())
    }

    /// As `recv_next`, for any message that is there in whole.
    #[inline(never)]
    pub fn recv_front(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Option<Result<Message, Error>> {
        self.fetches.is_empty().then_some(())?;
        self.driver().engine.recv_front(filter.copying(), buffer).inspect(|_| self.note_frame())
    }

    /// The endpoint's own receive, which makes progress. `None` if that does not settle it.
    #[inline]
    fn receive_whole(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Option<Attempt<Result<Message, Error>>> {
        // Progress would first store the messages of other peers.
        if let Some(result) =
            self.recv_next(filter, buffer).or_else(|| self.recv_front(filter, buffer))
        {
            return Some(Ok(result));
        }
        if !self.fetches.is_empty() || !self.may_poll() {
            return None;
        }
        let (attempt, moved) = match self.driver().engine.recv_at_once(filter, buffer) {
            Arrival::Done(result) => (Some(Ok(result)), true),
            Arrival::Nothing { moved } => (Some(Err(Want::Message(filter))), moved),
            _ => (None, true),
        };
        if moved {
            self.note_change();
        }
        attempt
    }

    /// Takes what has been stored or fetched, or else makes progress for the next attempt.
    fn receive_next(
        &mut self,
        filter: Filter,
        target: &mut Destination,
    ) -> Attempt<Result<Message, Error>> {
        if matches!(target, Destination::View(..)) && self.driver().release_dropped() {
            self.note_change();
        }
        let received = match self.next(&filter) {
            Ok(None) if self.may_poll() => {
                if self.driver().engine.progress() {
                    self.note_change();
                }
                self.collect();
                Ok(None)
            }
            Ok(None) => Ok(None),
            Ok(Some(Next::Stored(next))) => {
                // No doorbell tells a sender on this endpoint of the credit that this frees.
                if self.driver().local.is_loopback(next.peer) {
                    self.note_change();
                }
                self.take_stored(filter, next, target)
            }
            Ok(Some(Next::Fetched(index))) => {
                let done = self.take_completion(self.fetches[index].op)?;
                self.fetches.remove(index);
                // The sender's later messages are free now, and may be for others.
                self.note_change();
                done.and_then(|done| target.accept(done.result?, done.buffer)).map(Some)
            }
            Err(error) => Err(error),
        };
        received.transpose().ok_or(Want::Message(filter))
    }

    /// Receives the stored message `next` if it is whole, and else begins to fetch it.
    fn take_stored(
        &mut self,
        taker: Filter,
        next: Message,
        target: &mut Destination,
    ) -> Result<Option<Message>, Error> {
        let filter = if self.fetches.is_empty() { taker } else { taker.peer(next.peer) };
        if let Destination::Slice(buffer) = target
            && let Arrival::Done(result) = self.driver().engine.recv_at_once(filter, buffer)
        {
            return result.map(Some);
        }
        if let Destination::View(guard, _) = target
            && let Some(viewed) = self.driver().take_view(filter)
        {
            self.note_change();
            return Ok(Some(*guard.insert(viewed?).message()));
        }
        let room = self.driver().room_for(filter, next, target.limit());
        let mut room = room.inspect_err(|_| self.note_change())?;
        if let Arrival::Done(result) = self.driver().engine.recv_at_once(filter, &mut room) {
            return target.accept(result?, room).map(Some);
        }
        let serial = self.driver().engine.stored_serial(&filter).unwrap_or(u64::MAX);
        let op = self.post(|endpoint| endpoint.post_recv(filter, room))?;
        let place = self.fetches.partition_point(|fetch| fetch.serial <= serial);
        self.fetches.insert(place, Fetch { op, message: next, taker, serial, heard: None });
        Ok(None)
    }

    /// Ends a peer's session, and drops all of its messages that have not been received.
    pub fn forget(&mut self, peer: PeerId) {
        self.endpoint.disconnect(peer);
        self.driver().engine.discard_all(peer);
        let fetches: Vec<_> = self.fetches.extract_if(.., |it| it.message.peer == peer).collect();
        fetches.iter().for_each(|fetch| self.abandon(fetch.op));
        self.note_change();
    }
}
