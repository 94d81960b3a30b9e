//! The two directions of one stream.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::setup::DEAF;
use crate::api::endpoint::shared::{Attempt, Destination, Hub, State, Want};
use crate::{Credentials, End, Error, OpId, PeerId};

/// The longest message of a stream. Each peer is sure of the credit for one.
const CHUNK: usize = 16 << 10;

/// About the most that one call moves, while it holds the endpoint's lock.
const BURST: usize = 8 * CHUNK;

/// The buffer of a read.
pub(super) trait Target {
    /// How many more bytes it takes.
    fn room(&self) -> usize;
    /// As many of those as are initialised.
    fn ready(&mut self) -> &mut [u8];
    /// Counts the first of them as read.
    fn advance(&mut self, len: usize);
    fn put(&mut self, bytes: &[u8]);
}

pub(super) struct Duplex {
    pub hub: Arc<Hub>,
    peer: PeerId,
    pub credentials: Option<Credentials>,
    /// Whether a carrier lies between what is written and the peer.
    pub is_carried: bool,
    /// Taken only under the hub's lock.
    flow: Mutex<Flow>,
}

#[derive(Default)]
struct Flow {
    /// The last message that had no room in its read, and the part of it that has not been read.
    chunk: Vec<u8>,
    unread: Range<usize>,
    /// What every read gives once `unread` is empty.
    ending: Option<Result<(), Error>>,
    read_closed: bool,
    write_closed: bool,
    /// Whether any bytes have been written since the last flush.
    unflushed: bool,
}

/// A peer that closes has ended its stream. One that dies may have been cut short.
fn ending(error: Error) -> Result<(), Error> {
    match error {
        Error::PeerGone(_, End::Closed | End::Disconnected) => Ok(()),
        error => Err(error),
    }
}

impl Duplex {
    pub fn new(hub: Arc<Hub>, peer: PeerId) -> Self {
        let (credentials, info) = {
            let endpoint = &mut hub.lock().endpoint;
            (endpoint.credentials(peer), endpoint.peer_info(peer))
        };
        let is_carried = info.is_ok_and(|info| info.bridge.is_some());
        Self { hub, peer, credentials, is_carried, flow: Mutex::default() }
    }

    fn flow(&self) -> MutexGuard<'_, Flow> {
        self.flow.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads some bytes, or none at the end, and returns how many.
    pub fn read(&self, state: &mut State, target: &mut impl Target) -> Attempt<io::Result<usize>> {
        let (Flow { chunk, unread, ending: end, .. }, mut done) = (&mut *self.flow(), 0);
        while Range::is_empty(unread) && end.is_none() && target.room() != 0 && done < BURST {
            let (buffer, is_direct) = match target.ready().get_mut(..CHUNK) {
                Some(buffer) => (buffer, true),
                None if done != 0 => break,
                None => {
                    chunk.resize(CHUNK, 0);
                    (&mut chunk[..], false)
                }
            };
            let received = match done {
                0 => state.receive(self.peer.into(), &mut Destination::Slice(buffer))?,
                _ => match state.recv_front(self.peer.into(), buffer) {
                    Some(received) => received,
                    None => break,
                },
            };
            let len = received.map_or(0, |message| message.len);
            *end = match received {
                Ok(_) if len == 0 => Some(Ok(())),
                // Once its last message has been taken, a peer that has gone may be forgotten.
                Ok(_) => state.ending(self.peer).map(ending),
                Err(error) => Some(ending(error)),
            };
            if is_direct {
                target.advance(len);
                done += len;
            } else {
                *unread = 0..len;
            }
            // A look for more would only delay the end of a write.
            if len < CHUNK {
                break;
            }
        }
        if let (0, 0, Some(Err(error))) = (done, unread.len(), *end) {
            return Ok(Err(error.into()));
        }
        let len = unread.len().min(target.room());
        target.put(&chunk[unread.start..][..len]);
        unread.start += len;
        Ok(Ok(done + len))
    }

    pub fn write(&self, state: &mut State, bytes: &[u8]) -> Attempt<io::Result<usize>> {
        let mut flow = self.flow();
        if flow.write_closed || state.deaf.has(self.peer) {
            return Ok(Err(ErrorKind::BrokenPipe.into()));
        }
        let sent = match bytes.len() {
            0 => Ok(0),
            1..=CHUNK if !state.has_waiters() => self.send(state, bytes),
            len => state.corked(self.peer, |it| self.send_burst(it, &bytes[..len.min(BURST)])),
        };
        flow.unflushed |= matches!(sent, Ok(1..));
        match sent {
            Err(Error::WouldBlock) => Err(Want::Room(self.peer)),
            sent => Ok(sent.map_err(Into::into)),
        }
    }

    /// Sends the first of some bytes as one message, and returns how many.
    #[inline]
    fn send(&self, state: &mut State, bytes: &[u8]) -> Result<usize, Error> {
        let mut len = bytes.len().min(CHUNK);
        loop {
            match state.try_send(self.peer, &bytes[..len]) {
                // The link's buffers are smaller, or the peer's store is.
                Err(Error::TooLarge { .. }) if len > 1 => len = len.next_power_of_two() / 2,
                sent => return sent.map(|()| len),
            }
        }
    }

    /// As `send`, in as many messages as there is room for.
    fn send_burst(&self, state: &mut State, bytes: &[u8]) -> Result<usize, Error> {
        let mut sent = self.send(state, bytes);
        while let Ok(done) = &mut sent
            && *done < bytes.len()
            && let Ok(len) = self.send(state, &bytes[*done..])
        {
            *done += len;
        }
        sent
    }

    /// Ends once the far side has all that was written. Fails if that will never be known.
    pub fn flush(&self, state: &mut State) -> Attempt<io::Result<()>> {
        let mut flow = self.flow();
        let result = match state.is_delivered(self.peer) {
            Ok(false) => return Err(Want::Delivery(self.peer)),
            // A peer that has closed wants no more, as over shared memory.
            Err(error) if flow.unflushed && self.is_carried => match error {
                Error::UnknownPeer => flow.ending.unwrap_or(Err(error)),
                error => ending(error),
            },
            _ => Ok(()),
        };
        flow.unflushed = result.is_err();
        Ok(result.map_err(Into::into))
    }

    /// Ends one direction or both. Returns the send that tells the peer, if there is one.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<Option<OpId>> {
        let (mut state, mut told) = (self.hub.lock(), Ok(None));
        let mut flow = self.flow();
        if how != Shutdown::Write && !std::mem::replace(&mut flow.read_closed, true) {
            (flow.unread, flow.ending) = (0..0, Some(Ok(())));
            if how == Shutdown::Read {
                told = state.send_empty(self.peer.active(DEAF.0, DEAF.1)).map(Some);
            }
        }
        if how != Shutdown::Read && !std::mem::replace(&mut flow.write_closed, true) {
            told = state.send_empty(self.peer).map(Some);
        }
        drop(flow);
        state.wake_peer(self.peer);
        match told {
            Err(Error::PeerGone(..) | Error::UnknownPeer | Error::Unsupported) => Ok(None),
            told => Ok(told?),
        }
    }

    pub fn disconnect(&self) {
        let mut state = self.hub.lock();
        state.forget(self.peer);
        state.deaf.set(self.peer, false);
        state.wake_peer(self.peer);
    }
}

impl Drop for Duplex {
    fn drop(&mut self) {
        if self.hub.maker.is_here() {
            let _ = self.shutdown(Shutdown::Both);
            self.disconnect();
        }
    }
}
