//! Registered memory, and the keys that name it.

use core::hash::{Hash, Hasher};
use core::ops::Range;

use super::aliases::{Accesses, Aliases};
use crate::endpoint::ids::{EntryId, PeerId};
use crate::endpoint::message::Options;
use crate::endpoint::table::slab::Slab;
use crate::layout::{STATUS_BAD_KEY, STATUS_NOT_PERMITTED, STATUS_OUT_OF_BOUNDS};
use crate::link::Port;
use crate::transfer::{Sink, Spans};

bitflags::bitflags! {
    /// What a key allows. An atomic needs `WRITE` unless it only reads, and `READ` if it fetches.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Rights: u8 {
        /// Reading.
        const READ = 1;
        /// Writing.
        const WRITE = 2;
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Rights {
    fn format(&self, f: defmt::Formatter) {
        defmt::write!(f, "Rights({=u8:#x})", self.bits());
    }
}

/// Names registered memory. Its owner passes it to peers, as bytes in a message. It is no secret:
/// to keep a peer out, register the memory for another one.
#[derive(Clone, Copy, Debug, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Key {
    pub(in crate::endpoint) id: u64,
    /// The link's name for a segment that is all of this memory, or 0.
    pub(in crate::endpoint) segment: u64,
}

/// The segment is only a shorter way to the same memory, and an event's key does not have it.
impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl Key {
    /// The key as it travels.
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.segment) << 64 | u128::from(self.id)).to_le_bytes()
    }

    /// The key that these bytes stand for. Whether it is good shows when it is used.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        Self { id: bits as u64, segment: (bits >> 64) as u64 }
    }

    /// The key for the memory to which its owner has given this alias.
    pub const fn from_alias(alias: u64) -> Self {
        Self { id: alias, segment: 0 }
    }

    /// The same key, for a peer that has all of the memory as the segment with this name. That peer
    /// then reads and writes it by itself.
    pub const fn with_segment(self, segment: u64) -> Self {
        Self { segment, ..self }
    }

    /// A small number that no other present key of its owner has, for use as an index.
    pub const fn index(self) -> usize {
        self.id as u32 as usize
    }
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct At {
    pub(in crate::endpoint) peer: PeerId,
    pub(in crate::endpoint) key: Key,
    pub(in crate::endpoint) offset: u64,
    pub(in crate::endpoint) data: Option<u64>,
    pub(in crate::endpoint) options: u32,
}

impl PeerId {
    /// The place `offset` bytes into the memory that this peer has registered under `key`.
    pub const fn at(self, key: Key, offset: u64) -> At {
        At { peer: self, key, offset, data: None, options: 0 }
    }
}

impl At {
    /// Has a write raise an event at the target, with these 64 bits.
    pub const fn data(self, data: u64) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Sets options. Every such operation completes only once it has taken effect.
    pub const fn options(self, options: Options) -> Self {
        Self { options: options.bits(), ..self }
    }

    /// Whether its success brings no completion.
    pub const fn is_silent(&self) -> bool {
        self.options & Options::SILENT.bits() != 0
    }
}

/// Memory that peers may access.
pub struct Registration {
    pub(in crate::endpoint) memory: Spans,
    pub(in crate::endpoint) rights: Rights,
    /// The only peer that may, if not all.
    pub(in crate::endpoint) peer: Option<PeerId>,
    pub(in crate::endpoint) readers: Readers,
}

/// Which peers have been told where registered memory lies: none, the one at an index, or any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::endpoint) struct Readers(u16);

impl Readers {
    pub const NONE: Self = Self(u16::MAX);
    const ANY: Self = Self(u16::MAX - 1);

    pub fn add(&mut self, peer: PeerId) {
        let one = Self(peer.0.index().min(Self::ANY.0.into()) as u16);
        *self = if *self == Self::NONE || *self == one { one } else { Self::ANY };
    }

    /// Their indices, of `all`.
    pub fn among(self, all: Range<u32>) -> Range<u32> {
        match self {
            Self::NONE => 0..0,
            Self::ANY => all,
            Self(index) => index.into()..u32::from(index) + 1,
        }
    }
}

pub struct Keys<'s, P: Port> {
    pub table: Slab<'s, Registration, P>,
    pub aliases: Aliases<P>,
    /// `None` until the user asks for them.
    pub accesses: Option<Accesses>,
}

impl<P: Port> Keys<'_, P> {
    /// A table that grows, if there is a heap.
    #[inline]
    pub fn new(limit: usize) -> Self {
        Self { table: Slab::growing(limit), aliases: Aliases::new(), accesses: None }
    }

    /// Counts a request that has succeeded.
    #[inline]
    pub fn count(&mut self, key: u64, read: bool) {
        if let Some(Accesses { writes, reads }) = &mut self.accesses {
            let count = if read { reads } else { writes };
            *count = count.wrapping_add(1);
            if !read && let Some(count) = self.aliases.writes(key) {
                *count = count.wrapping_add(1);
            }
        }
    }

    /// The memory and the range in it that a request may access, or the status that refuses it.
    #[inline]
    pub fn check(
        &mut self,
        (peer, key): (PeerId, u64),
        (offset, len): (u64, u64),
        needed: Rights,
    ) -> Result<(&mut Registration, Range<usize>), u32> {
        let (key, offset) = self.aliases.resolve(key, offset).ok_or(STATUS_BAD_KEY)?;
        let found = self.table.find_mut(EntryId::from_bits(key));
        let found =
            found.filter(|it| it.peer.is_none_or(|only| only == peer)).ok_or(STATUS_BAD_KEY)?;
        if !found.rights.contains(needed) {
            return Err(STATUS_NOT_PERMITTED);
        }
        // A part of an earlier request may be missing, so it stays failed.
        #[cfg(feature = "gpu")]
        if found.memory.gpu_failure().is_some() {
            return Err(crate::layout::STATUS_ABORTED);
        }
        let end = offset.checked_add(len).filter(|&end| end <= found.memory.capacity() as u64);
        Ok((found, offset as usize..end.ok_or(STATUS_OUT_OF_BOUNDS)? as usize))
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use super::*;
    use crate::endpoint::testing::{Host, peer};

    /// Registers 16 bytes, and gives their key.
    fn register(keys: &mut Keys<Host>, rights: Rights, peer: Option<PeerId>) -> u64 {
        // SAFETY: they are never freed.
        let memory = unsafe { Spans::one(&raw mut *std::vec![0; 16].leak()) };
        let registration = |_| Registration { memory, rights, peer, readers: Readers::NONE };
        keys.table.insert(registration).unwrap().key().to_bits()
    }

    fn read(keys: &mut Keys<Host>, key: u64, range: (u64, u64)) -> Result<Range<usize>, u32> {
        keys.check((peer(0), key), range, Rights::READ).map(|(_, range)| range)
    }

    #[test]
    fn a_range_ends_within_its_memory_and_does_not_wrap() {
        let keys = &mut Keys::new(1);
        let key = register(keys, Rights::READ, None);
        assert_eq!([(0, 16), (16, 0)].map(|it| read(keys, key, it)), [Ok(0..16), Ok(16..16)]);
        for range in [(1, 16), (17, 0), (u64::MAX, 2), (2, u64::MAX), (1 << 32, 1)] {
            assert_eq!(read(keys, key, range), Err(STATUS_OUT_OF_BOUNDS), "{range:?}");
        }
    }

    #[test]
    fn a_key_serves_only_its_peer_its_rights_and_its_own_registration() {
        let keys = &mut Keys::new(2);
        let (foreign, former) =
            (register(keys, Rights::all(), Some(peer(1))), register(keys, Rights::READ, None));
        keys.table.remove(EntryId::from_bits(former).index());
        let unreadable = register(keys, Rights::WRITE, None);
        let refusals =
            [foreign, former, unreadable].map(|key| read(keys, key, (0, 1)).unwrap_err());
        assert_eq!(refusals, [STATUS_BAD_KEY, STATUS_BAD_KEY, STATUS_NOT_PERMITTED]);
        assert!(keys.check((peer(1), foreign), (0, 1), Rights::all()).is_ok());
    }

    #[test]
    fn an_alias_counts_from_its_base_and_hides_the_keys_for_good() {
        let keys = &mut Keys::new(1);
        let key = register(keys, Rights::READ, None);
        for alias in [9, 3, 7] {
            let at = keys.aliases.search(alias).unwrap_err();
            keys.aliases.insert(at, alias, key, 100 * alias).unwrap();
        }
        assert_eq!(keys.aliases.remove(7), Some(key));
        let found = [(3, 304), (9, 904), (9, 899), (7, 704), (key, 4)]
            .map(|(key, at)| read(keys, key, (at, 1)));
        assert_eq!(
            found,
            [
                Ok(4..5),
                Ok(4..5),
                Err(STATUS_OUT_OF_BOUNDS),
                Err(STATUS_BAD_KEY),
                Err(STATUS_BAD_KEY)
            ]
        );
        [3, 9].iter().for_each(|&alias| _ = keys.aliases.remove(alias));
        assert_eq!(read(keys, key, (4, 1)), Err(STATUS_BAD_KEY));
    }

    #[test]
    fn a_second_reader_makes_every_peer_a_possible_one() {
        let mut readers = Readers::NONE;
        assert!(readers.among(0..9).is_empty());
        let after = [4, 4, 5].map(|index| (readers.add(peer(index)), readers.among(0..9)).1);
        assert_eq!(after, [4..5, 4..5, 0..9]);
    }
}
