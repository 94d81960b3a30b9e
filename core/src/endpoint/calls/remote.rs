//! The calls about registered memory: this side's, and requests to a peer's.

use core::mem::MaybeUninit;

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, OpId, PeerId};
use crate::endpoint::message::{Envelope, Options};
use crate::endpoint::peer::one::{Attention, Peer};
use crate::endpoint::protocols::rma::aliases::Accesses;
use crate::endpoint::protocols::rma::keys::{At, Key, Readers, Registration, Rights};
use crate::endpoint::protocols::rma::request::{Atomic, Kind, Request};
use crate::endpoint::protocols::rma::target::{Target, Written};
use crate::endpoint::protocols::state::has_rma;
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::slab::{Entry, Slab};
use crate::link::{Port, Protocol, Source};
use crate::served::Served;
use crate::transfer::eager::Label;
use crate::transfer::{CopyEngine, Spans};

/// Storage for one key.
pub type KeyEntry = MaybeUninit<Entry<Registration>>;
/// Storage for what this side owes one initiator. Each peer needs one.
pub type TargetEntry = MaybeUninit<Entry<Target>>;

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// Supplies the storage for being a target, before any peer is added and without a heap.
    pub fn serve_memory(
        &mut self,
        keys: &'s mut [KeyEntry],
        targets: &'s mut [TargetEntry],
    ) -> Result<(), Error> {
        if !self.peers.table.indices().is_empty() || targets.len() < self.peers.table.limit() {
            return Err(Error::bad_argument(
                "a peer has been added already, or there is no target entry for each",
            ));
        }
        (self.shared.keys.table, self.shared.targets) = (Slab::new(keys), Slab::new(targets));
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
            return Err(Error::bad_argument(
                "the memory is not one buffer, or the rights have unknown bits",
            ));
        }
        let keys = &mut self.shared.keys.table;
        let key = keys
            .insert(|_| Registration { memory, rights, peer, readers: Readers::NONE })
            .map(|it| it.key());
        Ok(Key { id: key.ok_or(Error::TooManyKeys(keys.limit()))?.to_bits(), segment: 0 })
    }

    /// Fails unless this key is one of this endpoint's, and has not been withdrawn.
    pub fn check_key(&self, key: Key) -> Result<(), Error> {
        self.shared.keys.table.find(EntryId::from_bits(key.id)).map(drop).ok_or(Error::BadKey)
    }

    /// Ends all access by a key, at once and for good. Requests in flight fail.
    pub fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        let key = EntryId::from_bits(key.id);
        let readers = self.shared.keys.table.find(key).ok_or(Error::BadKey)?.readers;
        self.shared.keys.table.remove_for_good(key.index());
        for index in readers.among(self.peers.table.indices()) {
            if let Some(Peer { link: Some(link), parts, .. }) = self.peers.table.get_mut(index)
                && let Some(target) = parts.target.and_then(|it| self.shared.targets.get_mut(it))
                && target.state.granted
            {
                parts.rendezvous.revoke(link);
                (target.revocations, parts.target_owes) =
                    (target.revocations.wrapping_add(1), true);
                self.peers.attend(index);
            }
        }
        Ok(())
    }

    /// Whether [`take_written`](Self::take_written) has anything.
    #[inline]
    pub fn has_written(&self) -> bool {
        self.shared.tables.ops.has_event()
    }

    /// The oldest event of a write that has not been taken.
    #[inline]
    pub fn take_written(&mut self) -> Option<Written> {
        let (Envelope { peer, label, len }, offset) = self.shared.tables.ops.take_event()?;
        if let Ok(Peer { parts, .. }) = self.peers.get(peer)
            && let Some(target) = parts.target.and_then(|it| self.shared.targets.get_mut(it))
        {
            target.state.events -= 1;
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
            return Err(Error::bad_argument(Error::WRONG_ARRAYS));
        }
        self.post_request(at, Kind::Atomic(atomic), numbers.size() / arrays, numbers)
    }

    /// How many numbers one such atomic to this peer may have: 0 if the peer does none, or has not
    /// answered yet.
    pub fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        Ok(atomic.limit(self.link(peer)?))
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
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
        let found = self.peers.get(peer)?;
        let (link, parts) = found.live()?;
        let request = Served::new(request).filter(|_| has_rma::<P>()).ok_or(Error::Unsupported)?;
        if data.is_some() && kind != Kind::Write {
            return Err(Error::bad_argument(Error::ONLY_WRITES_CARRY_DATA));
        } else if link.is_attached() {
            request.check(link)?;
        }
        let envelope = Envelope { peer, label: Label::NONE.with_data(data), len: len as u64 };
        let ops = &mut self.shared.tables.ops;
        let mut op = ops.open(Role::Send(options), spans, Subject::Message(envelope))?;
        link.count_sent(Protocol::Rma, len as u64);
        parts.initiator.push(link, &mut op, (request, envelope.label));
        let key = op.key();
        if P::PROFILE.compact
            || parts.initiator.has_unsent()
            || found.attention.contains(Attention::IDLE)
        {
            self.pump(peer);
        } else if request.is_read() {
            found.attention.insert(Attention::READING);
        }
        Ok(OpId(key))
    }

    /// Lets peers reach the memory of `key` by [`Key::from_alias`], with its first byte at the
    /// offset `base`. From an endpoint's first alias on, peers reach its memory by aliases only.
    /// Fails with [`Error::BadArgument`] if the alias is taken. It needs a heap.
    pub fn add_alias(&mut self, alias: u64, key: Key, base: u64) -> Result<(), Error> {
        self.check_key(key)?;
        let (limit, aliases) = (self.shared.keys.table.limit(), &mut self.shared.keys.aliases);
        let at =
            aliases.search(alias).err().ok_or_else(|| Error::bad_argument("the alias is taken"))?;
        (aliases.len() < limit)
            .then(|| aliases.insert(at, alias, key.id, base))
            .flatten()
            .ok_or(Error::TooManyKeys(limit))
    }

    /// Frees an alias, and returns the key that it stood for.
    pub fn remove_alias(&mut self, alias: u64) -> Result<Key, Error> {
        Ok(Key { id: self.shared.keys.aliases.remove(alias).ok_or(Error::BadKey)?, segment: 0 })
    }

    /// The accesses to registered memory since the first call of this. From then on peers no longer
    /// read by peer copy, because this side could not tell when they had finished.
    #[inline]
    pub fn accesses(&mut self) -> Accesses {
        *self.shared.keys.accesses.get_or_insert_default()
    }

    /// How many of the writes among the [`accesses`](Self::accesses) have come by this alias.
    pub fn writes_by(&mut self, alias: u64) -> Result<u32, Error> {
        self.shared.keys.aliases.writes(alias).copied().ok_or(Error::BadKey)
    }
}
