//! The two directions of one stream.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::api::endpoint::shared::{Attempt, Hub, State, Target, Want};
use crate::{Credentials, End, Error, PeerId};

/// The longest message of a stream. Each peer is sure of the credit for one.
const CHUNK: usize = 16 << 10;

pub(super) struct Duplex {
    pub hub: Arc<Hub>,
    peer: PeerId,
    pub credentials: Option<Credentials>,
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
    write_closed: bool,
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
        let credentials = hub.lock().endpoint.credentials(peer);
        Self { hub, peer, credentials, flow: Mutex::default() }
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
            match state.receive(self.peer.into(), &mut Target::Slice(chunk))? {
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
        if self.flow().write_closed {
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
        Ok(Ok(len))
    }

    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        let (mut state, mut result) = (self.hub.lock(), Ok(()));
        let mut flow = self.flow();
        if how != Shutdown::Write {
            (flow.unread, flow.ending) = (0..0, Some(Ok(())));
        }
        if how != Shutdown::Read && !std::mem::replace(&mut flow.write_closed, true) {
            result = match state.send_empty(self.peer) {
                Ok(()) | Err(Error::PeerGone(..) | Error::UnknownPeer) => Ok(()),
                Err(error) => Err(error.into()),
            };
        }
        if how == Shutdown::Both {
            state.forget(self.peer);
        }
        drop(flow);
        state.wake_peer(self.peer);
        result
    }
}

impl Drop for Duplex {
    fn drop(&mut self) {
        if self.hub.maker.is_here() {
            let _ = self.shutdown(Shutdown::Both);
        }
    }
}
