//! The two directions of one stream.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::setup::DEAF;
use crate::api::endpoint::shared::{Attempt, Destination, Hub, State, Want};
use crate::{Credentials, End, Error, PeerId};

/// The longest message of a stream. Each peer is sure of the credit for one.
const CHUNK: usize = 16 << 10;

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
    /// The last message, and the part of it that has not been read.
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

    /// Gives `put` up to `most` bytes, or none at the end, and returns how many.
    pub fn read(
        &self,
        state: &mut State,
        most: usize,
        put: impl FnOnce(&[u8]),
    ) -> Attempt<io::Result<usize>> {
        let Flow { chunk, unread, ending: end, .. } = &mut *self.flow();
        if Range::is_empty(unread) && end.is_none() && most != 0 {
            chunk.resize(CHUNK, 0);
            match state.receive(self.peer.into(), &mut Destination::Slice(chunk))? {
                Ok(message) if message.len == 0 => *end = Some(Ok(())),
                // Once its last message has been taken, a peer that has gone may be forgotten.
                Ok(message) => {
                    (*unread, *end) = (0..message.len, state.ending(self.peer).map(ending))
                }
                Err(error) => *end = Some(ending(error)),
            }
        }
        let len = unread.len().min(most);
        if let (0, Some(Err(error))) = (unread.len(), *end) {
            return Ok(Err(error.into()));
        }
        put(&chunk[unread.start..][..len]);
        unread.start += len;
        Ok(Ok(len))
    }

    pub fn write(&self, state: &mut State, bytes: &[u8]) -> Attempt<io::Result<usize>> {
        let mut flow = self.flow();
        if flow.write_closed || state.deaf.has(self.peer) {
            return Ok(Err(ErrorKind::BrokenPipe.into()));
        }
        let mut len = bytes.len().min(CHUNK);
        while len != 0 {
            match state.try_send(self.peer, &bytes[..len]) {
                Ok(()) => break,
                Err(Error::WouldBlock) => return Err(Want::Room(self.peer)),
                // The link's buffers are smaller, or the peer's store is.
                Err(error @ Error::TooLarge { .. }) if len == 1 => return Ok(Err(error.into())),
                Err(Error::TooLarge { .. }) => len = len.next_power_of_two() / 2,
                Err(error) => return Ok(Err(error.into())),
            }
        }
        flow.unflushed |= len != 0;
        Ok(Ok(len))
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

    /// Ends one direction or both, and tells the peer.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        let (mut state, mut told) = (self.hub.lock(), Ok(()));
        let mut flow = self.flow();
        if how != Shutdown::Write && !std::mem::replace(&mut flow.read_closed, true) {
            (flow.unread, flow.ending) = (0..0, Some(Ok(())));
            if how == Shutdown::Read {
                told = state.send_empty(self.peer.active(DEAF.0, DEAF.1));
            }
        }
        if how != Shutdown::Read && !std::mem::replace(&mut flow.write_closed, true) {
            told = state.send_empty(self.peer);
        }
        drop(flow);
        state.wake_peer(self.peer);
        match told {
            Err(Error::PeerGone(..) | Error::UnknownPeer | Error::Unsupported) => Ok(()),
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
