//! Remote memory access and atomics, run by the target.

mod aliases;
mod initiator;
mod keys;
mod target;

use core::mem::MaybeUninit;

pub use aliases::{Accesses, AliasEntry};
pub use initiator::Atomic;
pub(super) use initiator::{Initiator, Request};
pub(super) use keys::Keys;
pub use keys::{At, Key, Rights};
pub(super) use target::Target;
pub use target::Written;

use super::message::Envelope;
use super::ops::Role;
use super::peer::Peer;
use super::slab::{self, Entry, Slab};
use super::{Endpoint, Error, OpId, Options, PeerId};
use crate::layout::Capabilities;
use crate::link::{Port, Protocol, Source};
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans};
use initiator::Kind;
use keys::Registration;

/// Storage for one key.
pub type KeyEntry = MaybeUninit<Entry<Registration>>;
/// Storage for what this side owes one initiator. Each peer needs one.
pub type TargetEntry = MaybeUninit<Entry<Target>>;

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// Supplies the storage for being a target, before any peer is added.
    pub fn serve_memory(
        &mut self,
        keys: &'s mut [KeyEntry],
        targets: &'s mut [TargetEntry],
    ) -> Result<(), Error> {
        if !self.peers.table.indices().is_empty() || targets.len() < self.peers.table.capacity() {
            return Err(Error::BadArgument);
        }
        (self.tables.keys.table, self.tables.targets) = (Slab::new(keys), Slab::new(targets));
        Ok(())
    }

    /// Lets `peer`, or every peer, access one buffer until its key is withdrawn. This side writes
    /// it only during the endpoint's calls, and its owner may use it between them.
    pub fn register(
        &mut self,
        memory: Spans,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, Error> {
        if memory.parts().len() != 1 || !Rights::all().contains(rights) {
            return Err(Error::BadArgument);
        }
        let keys = &mut self.tables.keys.table;
        let key = keys.insert(|_| Registration { memory, rights, peer, granted: false });
        Ok(Key { id: key.ok_or(Error::TooManyKeys(keys.capacity()))?.to_bits(), segment: 0 })
    }

    /// Fails unless this key is one of this endpoint's, and has not been withdrawn.
    pub fn check_key(&self, key: Key) -> Result<(), Error> {
        self.tables.keys.table.find(slab::Key::from_bits(key.id)).map(drop).ok_or(Error::BadKey)
    }

    /// Ends all access by a key, at once and for good. Requests in flight fail.
    pub fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        let key = slab::Key::from_bits(key.id);
        let granted = self.tables.keys.table.find(key).ok_or(Error::BadKey)?.granted;
        self.tables.keys.table.remove_for_good(key.index);
        for index in self.peers.table.indices().filter(|_| granted) {
            self.peers.rouse(index);
            if let Some(Peer { link: Some(link), parts, .. }) = self.peers.table.get_mut(index)
                && let Some(target) =
                    parts.services.target(&mut self.tables.targets).filter(|it| it.granted)
            {
                parts.rendezvous.revoke(link);
                (target.revocations, parts.services.busy) =
                    (target.revocations.wrapping_add(1), true);
            }
        }
        Ok(())
    }

    /// Whether [`take_written`](Self::take_written) has anything.
    #[inline(always)]
    pub fn has_written(&self) -> bool {
        self.tables.ops.has_event()
    }

    /// The oldest event of a write that has not been taken.
    #[inline]
    pub fn take_written(&mut self) -> Option<Written> {
        let (Envelope { peer, label, len }, offset) = self.tables.ops.take_event()?;
        if let Ok(Peer { parts, .. }) = self.peers.get(peer)
            && let Some(target) = parts.services.target(&mut self.tables.targets)
        {
            target.events -= 1;
        }
        let key = Key { id: label.tag()?, segment: 0 };
        Some(Written { peer, key, offset, len: len as usize, data: label.data()? })
    }

    /// Accepts a write of `bytes` to a peer's memory. It completes once they are there.
    pub fn post_write(&mut self, at: At, bytes: Spans) -> Result<OpId, Error> {
        self.post_request(at, Kind::Write, bytes.size(), bytes)
    }

    /// Accepts a read of a peer's memory that fills `buffer`.
    pub fn post_read(&mut self, at: At, buffer: Spans) -> Result<OpId, Error> {
        self.post_request(at, Kind::Read { may_pull: true }, buffer.size(), buffer)
    }

    /// Accepts an atomic. `numbers` is arrays of one length: any operands, then any comparands, then
    /// room for the former values if it fetches.
    pub fn post_atomic(&mut self, at: At, atomic: Atomic, numbers: Spans) -> Result<OpId, Error> {
        let arrays = (atomic.operation.inputs() + usize::from(atomic.fetch)).max(1);
        if !numbers.size().is_multiple_of(arrays * atomic.number.size()) {
            return Err(Error::BadArgument);
        }
        self.post_request(at, Kind::Atomic(atomic), numbers.size() / arrays, numbers)
    }

    /// How many numbers one such atomic to this peer may have: 0 if the peer does none, or has not
    /// answered yet.
    pub fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        Ok(atomic.limit(self.link(peer)?))
    }

    fn post_request(
        &mut self,
        at: At,
        kind: Kind,
        len: usize,
        spans: Spans,
    ) -> Result<OpId, Error> {
        let At { peer, key, offset, data, options } = at;
        let (options, request) =
            (Options::check(options)?, Request { kind, key, offset, len, done: 0 });
        let (link, parts) = self.peers.get(peer)?.sender(Label::default())?;
        if !P::SERVICES.contains(Capabilities::RMA) {
            return Err(Error::Unsupported);
        } else if data.is_some() && kind != Kind::Write {
            return Err(Error::BadArgument);
        } else if link.is_attached() {
            request.check(link)?;
        }
        let envelope = Envelope { peer, label: Label::NONE.with_data(data), len: len as u64 };
        let key = self.tables.ops.add(Role::Send(options), spans, Some(envelope))?;
        parts.services.initiator.push(&mut self.tables.ops, key.index, request);
        parts.services.busy = true;
        link.count_sent(Protocol::Rma, len as u64);
        parts.pump(link, &mut self.tables);
        Ok(OpId(key))
    }
}
