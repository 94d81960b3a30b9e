//! Receives that can be dropped at any moment without losing a message.
//!
//! A receive that waits is not posted. It takes a whole message from the link or the store, within
//! one attempt. A message that moves only once it is matched is *fetched* into a vector that the
//! endpoint owns. If its receive is dropped meanwhile, the next one that takes it adopts the fetch.

#![allow(unsafe_code)]

use transom_core::endpoint::Arrival;

use super::hub::Hub;
use super::state::{Attempt, State, Want};
use crate::{Error, Filter, Message, OpId, PeerId, Spans};

pub(super) struct Fetch {
    op: OpId,
    /// The message, and the filter that matched it.
    message: Message,
    taker: Filter,
    adopted: bool,
}

impl Fetch {
    fn is_for(&self, filter: &Filter) -> bool {
        !self.adopted && filter.takes(&self.message, &self.taker)
    }
}

/// The fetch that a receive waits for.
#[derive(Default)]
pub(crate) struct Fetching(Option<OpId>);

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

/// What the link and the store have for a receive.
enum Found {
    Nothing,
    Whole(Message),
    /// It is on its way, or still with its sender.
    Remote(Message),
}

impl State {
    pub(super) fn has_message(&mut self, filter: &Filter) -> bool {
        self.driver().engine.stored(filter) != Ok(None)
            || self.fetches.iter().any(|fetch| fetch.is_for(filter))
    }

    #[inline]
    fn find(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Found, Error> {
        let engine = &mut self.driver().engine;
        if let Some(message) = engine.recv_next(filter, buffer, 0) {
            return Ok(Found::Whole(message));
        }
        let Some(next) = engine.stored(&filter)? else { return Ok(Found::Nothing) };
        match engine.recv_at_once(filter, buffer) {
            Arrival::Done(result) => result.map(Found::Whole),
            _ => Ok(Found::Remote(next)),
        }
    }

    /// One attempt at a receive.
    #[inline]
    pub fn receive(
        &mut self,
        filter: Filter,
        target: &mut Target,
        fetching: &mut Fetching,
    ) -> Attempt<Result<Message, Error>> {
        if fetching.0.is_none() {
            match self.begin(filter, target, fetching).transpose() {
                Some(result) => return Ok(result),
                None if fetching.0.is_none() => return Err(Want::Message(filter)),
                None => {}
            }
        }
        let op = fetching.0.expect("it has just been looked at");
        let done = self.take_completion(op)?;
        self.fetches.retain(|fetch| fetch.op != op);
        fetching.0 = None;
        Ok(done.and_then(|done| target.accept(done.result?, done.buffer)))
    }

    /// Receives a whole message, or else adopts or begins a fetch if there is one to make.
    #[inline]
    fn begin(
        &mut self,
        filter: Filter,
        target: &mut Target,
        fetching: &mut Fetching,
    ) -> Result<Option<Message>, Error> {
        if let Some(fetch) = self.fetches.iter_mut().find(|fetch| fetch.is_for(&filter)) {
            (fetch.adopted, fetching.0) = (true, Some(fetch.op));
            return Ok(None);
        }
        let next = match target {
            Target::Slice(buffer) => match self.find(filter, buffer)? {
                Found::Nothing => None,
                Found::Whole(message) => return Ok(Some(message)),
                Found::Remote(next) => Some(next),
            },
            Target::Vec(..) => self.driver().engine.stored(&filter)?,
        };
        let Some(next) = next else { return Ok(None) };
        let room = self.driver().room_for(filter, next, target.limit());
        let mut room = room.inspect_err(|_| self.stir())?;
        if let Arrival::Done(result) = self.driver().engine.recv_at_once(filter, &mut room) {
            return target.accept(result?, room).map(Some);
        }
        let op = self.post(|endpoint| endpoint.post_recv(filter, room)).map_err(|it| it.error)?;
        self.fetches.push_back(Fetch { op, message: next, taker: filter, adopted: true });
        fetching.0 = Some(op);
        Ok(None)
    }

    /// Leaves a fetch to the next receive.
    pub fn orphan(&mut self, fetching: &mut Fetching) {
        let op = fetching.0.take();
        self.fetches.iter_mut().filter(|it| Some(it.op) == op).for_each(|it| it.adopted = false);
        self.stir();
    }

    /// Ends a peer's session, and drops all of its messages that have not been received.
    pub fn forget(&mut self, peer: PeerId) {
        self.endpoint.disconnect(peer);
        self.driver().engine.discard_all(peer);
        for fetch in std::mem::take(&mut self.fetches) {
            match fetch.message.peer == peer && !fetch.adopted {
                true => self.abandon(fetch.op),
                false => self.fetches.push_back(fetch),
            }
        }
        self.stir();
    }
}

struct Receiving<'a>(&'a Hub, Fetching);

impl Drop for Receiving<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.1.0.is_some() {
            self.0.lock().orphan(&mut self.1);
        }
    }
}

impl Hub {
    #[inline]
    pub async fn receive(&self, filter: Filter, mut target: Target<'_>) -> Result<Message, Error> {
        let mut receiving = Receiving(self, Fetching::default());
        self.until(|state| state.receive(filter, &mut target, &mut receiving.1)).await
    }

    /// [`receive`](Self::receive) without the copy from a fetch. If it is dropped while a large
    /// message moves, that transfer fails on both sides.
    ///
    /// # Safety
    /// The future is not leaked.
    #[inline]
    pub async unsafe fn receive_in_place(
        &self,
        filter: Filter,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        let begin = |state: &mut State| match state.find(filter, buffer) {
            Ok(Found::Nothing) => Err(Want::Message(filter)),
            Ok(Found::Whole(message)) => Ok(Ok(Ok(message))),
            Ok(Found::Remote(_)) => {
                // SAFETY: `finish` aborts the receive if it is dropped, and the caller drops it.
                let buffer = unsafe { Spans::one(&raw mut *buffer) };
                Ok(state.post(|it| it.driver.engine.post_recv(filter, buffer)).map(Err))
            }
            Err(error) => Ok(Err(error)),
        };
        match self.until(begin).await? {
            Ok(message) => Ok(message),
            Err(op) => self.finish(op, true).await?.result,
        }
    }
}
