//! Receives that can be dropped at any moment without losing a message.
//!
//! A receive that waits is not posted. It takes a whole message from the link or the store, within
//! one attempt. A message that moves only once it is matched is *fetched* into a vector that the
//! endpoint owns, and then goes to the next receive that takes it. Meanwhile its sender's later
//! messages wait behind it, and those of other peers pass it.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;

use super::hub::Hub;
use super::state::{Attempt, Fetch, State, Want};
use crate::{Error, Filter, Message, PeerId, Spans};

/// How many peers' messages are fetched at a time for one filter. It bounds their memory.
const MAX_FETCHES: usize = 8;

/// Where a message goes.
pub(crate) enum Target<'a> {
    Slice(&'a mut [u8]),
    /// A new vector, of at most this length.
    Vec(&'a mut Vec<u8>, usize),
}

impl Target<'_> {
    fn limit(&self) -> usize {
        match self {
            Self::Slice(slice) => slice.len(),
            Self::Vec(_, limit) => *limit,
        }
    }

    fn accept(&mut self, message: Message, bytes: Vec<u8>) -> Result<Message, Error> {
        let Message { peer, tag, len, .. } = message;
        match self {
            _ if len > self.limit() => return Err(Error::Truncated { peer, tag, len: len as u64 }),
            Self::Slice(slice) => slice[..len].copy_from_slice(&bytes),
            Self::Vec(vec, _) => **vec = bytes,
        }
        Ok(message)
    }
}

/// The next message for a receive.
enum Next {
    Stored(Message),
    /// That of the fetch with this index, which is over.
    Fetched(usize),
}

impl State {
    #[inline]
    fn next(&mut self, filter: &Filter) -> Result<Option<Next>, Error> {
        let (engine, mut busy) = (&mut self.endpoint.driver.engine, Vec::new());
        for (index, Fetch { op, message, taker }) in self.fetches.iter().enumerate() {
            if filter.takes(message, taker) && !busy.contains(&message.peer) {
                if engine.is_over(*op) {
                    return Ok(Some(Next::Fetched(index)));
                }
                busy.push(message.peer);
            }
        }
        let stored = match busy.len() {
            0 => engine.stored(filter)?,
            1..MAX_FETCHES => engine.stored_except(filter, &busy),
            _ => None,
        };
        Ok(stored.map(Next::Stored))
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
        target: &mut Target,
    ) -> Attempt<Result<Message, Error>> {
        if let (true, Target::Slice(buffer)) = (self.fetches.is_empty(), &mut *target)
            && let Some(message) = self.driver().engine.recv_short(filter, buffer, 0)
        {
            return Ok(Ok(message));
        }
        let received = match self.next(&filter) {
            Ok(None) => Ok(None),
            Ok(Some(Next::Stored(next))) => self.take_stored(filter, next, target),
            Ok(Some(Next::Fetched(index))) => {
                let done = self.take_completion(self.fetches[index].op)?;
                self.fetches.remove(index);
                // The sender's later messages are free now, and may be for others.
                self.stir();
                done.and_then(|done| target.accept(done.result?, done.buffer)).map(Some)
            }
            Err(error) => Err(error),
        };
        received.transpose().ok_or(Want::Message(filter))
    }

    /// Receives the stored message `next` if it is whole, and else begins to fetch it.
    #[inline]
    fn take_stored(
        &mut self,
        taker: Filter,
        next: Message,
        target: &mut Target,
    ) -> Result<Option<Message>, Error> {
        let filter = if self.fetches.is_empty() { taker } else { taker.peer(next.peer) };
        if let Target::Slice(buffer) = target
            && let Arrival::Done(result) = self.driver().engine.recv_at_once(filter, buffer)
        {
            return result.map(Some);
        }
        let room = self.driver().room_for(filter, next, target.limit());
        let mut room = room.inspect_err(|_| self.stir())?;
        if let Arrival::Done(result) = self.driver().engine.recv_at_once(filter, &mut room) {
            return target.accept(result?, room).map(Some);
        }
        let op = self.post(|endpoint| endpoint.post_recv(filter, room))?;
        self.fetches.push(Fetch { op, message: next, taker });
        Ok(None)
    }

    /// Ends a peer's session, and drops all of its messages that have not been received.
    pub fn forget(&mut self, peer: PeerId) {
        self.endpoint.disconnect(peer);
        self.driver().engine.discard_all(peer);
        let fetches: Vec<_> = self.fetches.extract_if(.., |it| it.message.peer == peer).collect();
        fetches.iter().for_each(|fetch| self.abandon(fetch.op));
        self.stir();
    }
}

impl Hub {
    #[inline]
    pub async fn receive(&self, filter: Filter, mut target: Target<'_>) -> Result<Message, Error> {
        self.until(|state| state.receive(filter, &mut target)).await
    }

    /// [`receive`](Self::receive), but a large message from the one peer that `filter` names goes
    /// straight to `buffer`. If the future is dropped meanwhile, that transfer fails on both sides.
    ///
    /// # Safety
    /// The future is not leaked.
    #[inline]
    pub async unsafe fn receive_in_place(
        &self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        let begin = |state: &mut State| {
            let (alone, driver) = (state.fetches.is_empty(), state.driver());
            let large = |next: Message| next.len > driver.config.eager_limit;
            if alone
                && filter.source().is_some()
                && driver.engine.stored(&filter).is_ok_and(|next| next.is_some_and(large))
            {
                // SAFETY: `finish` aborts the receive if it is dropped, and the caller drops it.
                let buffer = unsafe { Spans::one(&raw mut *buffer) };
                return Ok(state.post(|it| it.driver.engine.post_recv(filter, buffer)).map(Err));
            }
            state.receive(filter, &mut Target::Slice(buffer)).map(|result| result.map(Ok))
        };
        match self.until(begin).await? {
            Ok(message) => Ok(message),
            Err(op) => self.finish(op, true).await?.result,
        }
    }
}
