//! An endpoint whose receives can be given up at any moment without losing a message.
//!
//! A receive that waits is not posted. A message that does not come in one step is *fetched* by a
//! receive of the mailbox's own, and goes to the next caller whose filter takes it.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::slice_from_raw_parts_mut;

use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use transom_linux::{End, Endpoint, Error, Event, Filter, Message, OpId, PeerId, Spans};

use crate::error::{os_error, raise};
use crate::shared::Pollable;

/// How many arrivals and departures are kept for `next_event`. The oldest make way.
const MAX_EVENTS: usize = 4096;
/// Up to this length, a message may well be here in whole.
const SHORT: usize = 64 << 10;

/// The messages that a receive takes.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub peer: Option<PeerId>,
    /// The tag, and its bits that are not compared.
    pub tag: Option<(u64, u64)>,
    pub view: bool,
}

impl Wanted {
    fn filter(self) -> Filter {
        let filter = self.tag.map_or(Filter::UNTAGGED, |(tag, bits)| Filter::tag(tag).ignore(bits));
        self.peer.map_or(filter, |peer| filter.peer(peer))
    }

    fn takes(self, fetch: &Fetch) -> bool {
        self.peer.is_none_or(|peer| peer == fetch.peer)
            && match (self.tag, fetch.tag) {
                (Some((wanted, ignored)), Some(tag)) => (wanted ^ tag) & !ignored == 0,
                (wanted, tag) => wanted.is_none() && tag.is_none(),
            }
    }
}

struct Fetch {
    op: OpId,
    peer: PeerId,
    tag: Option<u64>,
    /// The operation writes to its spare capacity.
    buffer: Vec<u8>,
}

pub struct Mailbox {
    // Dropped before the buffers that its operations point to.
    pub endpoint: Endpoint,
    max_message: usize,
    fetches: Vec<Fetch>,
    completions: FxHashMap<OpId, Result<Message, Error>>,
    /// The last peer with each index, and how its session has ended.
    sessions: FxHashMap<usize, (PeerId, Option<End>)>,
    pub events: VecDeque<(PeerId, Option<End>)>,
}

impl Pollable for Mailbox {
    const NAME: &str = "endpoint";

    fn arm(&mut self) -> bool {
        self.endpoint.arm()
    }

    fn fd(&self) -> RawFd {
        self.endpoint.as_raw_fd()
    }
}

impl Mailbox {
    pub fn new(endpoint: Endpoint, max_message: usize) -> Self {
        let (fetches, completions, sessions, events) = Default::default();
        Self { endpoint, max_message, fetches, completions, sessions, events }
    }

    pub fn progress(&mut self) {
        self.endpoint.progress();
        while let Some(event) = self.endpoint.queued_event() {
            match event {
                Event::Completed(done) => _ = self.completions.insert(done.op, done.result),
                Event::Joined(peer) => self.note(peer, None),
                Event::Left(peer, end) => self.note(peer, Some(end)),
                _ => {}
            }
        }
    }

    fn note(&mut self, peer: PeerId, end: Option<End>) {
        // Arrivals are told first, so a departure may be that of the index's former peer.
        let has_successor =
            self.endpoint.peers().any(|it| it.index() == peer.index() && it != peer);
        if !has_successor {
            self.sessions.insert(peer.index(), (peer, end));
        }
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back((peer, end));
    }

    /// `Some(None)` once the peer has joined, and its end once it has left.
    pub fn session(&self, peer: PeerId) -> Option<Option<End>> {
        self.sessions.get(&peer.index()).filter(|it| it.0 == peer).map(|it| it.1)
    }

    /// The endpoint forgets how a peer has gone, but that decides the exception.
    pub fn raise(&mut self, peer: PeerId, error: Error) -> PyErr {
        self.progress();
        match (error, self.session(peer)) {
            (Error::UnknownPeer, Some(Some(end))) => raise(Error::PeerGone(peer, end)),
            (Error::Aborted(_), _) => os_error(libc::ECONNABORTED, error),
            _ => raise(error),
        }
    }

    pub fn completion(&mut self, op: OpId) -> Option<Result<Message, Error>> {
        self.completions.remove(&op)
    }

    /// One attempt at a receive. The vector has the bytes, unless the message has a view.
    pub fn receive(&mut self, wanted: Wanted) -> PyResult<Option<(Message, Vec<u8>)>> {
        self.progress();
        // A sender's later messages wait behind its fetch, and those of other peers pass it.
        let mut busy = Vec::new();
        for (index, fetch) in self.fetches.iter().enumerate() {
            if wanted.takes(fetch) && !busy.contains(&fetch.peer) {
                if let Some(result) = self.completions.remove(&fetch.op) {
                    return self.finish_fetch(index, result).map(Some);
                }
                busy.push(fetch.peer);
            }
        }
        let next = match wanted.peer {
            Some(_) if !busy.is_empty() => None,
            Some(peer) => {
                // Asked first, so that no message can come between the look and the end.
                let session = self.endpoint.peer_info(peer).map(drop);
                let next = self.endpoint.peek(wanted.filter());
                if let (None, Err(error)) = (next, session) {
                    return Err(self.raise(peer, error));
                }
                next
            }
            None => match self.endpoint.peek(wanted.filter()) {
                Some(next) if busy.contains(&next.peer) => self.peek_past(wanted, &busy),
                next => next,
            },
        };
        next.map_or(Ok(None), |next| self.take(wanted, next))
    }

    fn peek_past(&mut self, wanted: Wanted, busy: &[PeerId]) -> Option<Message> {
        let others = self.sessions.values().map(|it| it.0).filter(|peer| !busy.contains(peer));
        others.map(|peer| wanted.filter().peer(peer)).find_map(|it| self.endpoint.peek(it))
    }

    /// Receives the message `next` if it is whole, and else begins to fetch it.
    fn take(&mut self, wanted: Wanted, next: Message) -> PyResult<Option<(Message, Vec<u8>)>> {
        let (Message { peer, len, .. }, mut buffer) = (next, Vec::new());
        let filter = wanted.filter().peer(peer);
        if len > self.max_message || buffer.try_reserve_exact(len).is_err() {
            let _ = self.endpoint.discard(filter);
            let limit = self.max_message;
            let text =
                format!("a message of {len} bytes was dropped, where max_message is {limit}");
            return Err(os_error(libc::EMSGSIZE, text));
        }
        if len <= SHORT && !wanted.view {
            buffer.resize(len, 0);
            match self.endpoint.try_recv(filter, &mut buffer) {
                Ok(message) => return Ok(Some((message, buffer))),
                Err(Error::WouldBlock | Error::TooLarge { .. }) => buffer.clear(),
                Err(error) => return Err(self.raise(peer, error)),
            }
        }
        // SAFETY: the fetch keeps the vector, untouched, until the operation has completed.
        let room = unsafe { Spans::one(slice_from_raw_parts_mut(buffer.as_mut_ptr(), len)) };
        let op =
            self.endpoint.post_recv_raw(if wanted.view { filter.view() } else { filter }, room);
        let tag = wanted.tag.map(|_| next.tag);
        self.fetches.push(Fetch { op: op.map_err(raise)?, peer, tag, buffer });
        self.progress();
        let index = self.fetches.len() - 1;
        let result = self.completion(self.fetches[index].op);
        result.map(|result| self.finish_fetch(index, result)).transpose()
    }

    fn finish_fetch(
        &mut self,
        index: usize,
        result: Result<Message, Error>,
    ) -> PyResult<(Message, Vec<u8>)> {
        let Fetch { peer, mut buffer, .. } = self.fetches.remove(index);
        let message = result.map_err(|error| self.raise(peer, error))?;
        if message.view.is_none() {
            // SAFETY: the receive has written so many bytes, within the capacity that it was given.
            unsafe { buffer.set_len(message.len) };
        }
        Ok((message, buffer))
    }
}
