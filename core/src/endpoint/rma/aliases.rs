//! Keys that their owner chooses, and counts of the accesses to its memory. Interfaces such as
//! libfabric's promise both.

use super::keys::Key;
use crate::endpoint::{Endpoint, Error};
use crate::link::Port;
use crate::transfer::CopyEngine;

/// Storage for one alias.
#[derive(Clone, Copy, Debug, Default)]
pub struct AliasEntry {
    alias: u64,
    key: u64,
    base: u64,
}

/// How many of the peers' requests have succeeded here. The counts wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Accesses {
    /// Writes, and atomics that fetch nothing.
    pub writes: u32,
    /// Reads, and atomics that fetch.
    pub reads: u32,
}

/// The key and the offset that a request's key and offset stand for.
type Resolve = fn(&Aliases, u64, u64) -> Option<(u64, u64)>;

pub(in crate::endpoint) struct Aliases<'s> {
    /// The first `len` are in use, in order.
    entries: &'s mut [AliasEntry],
    len: usize,
    /// A pointer, so that firmware without aliases does not have the search.
    resolve: Option<Resolve>,
}

impl<'s> Aliases<'s> {
    pub fn new(entries: &'s mut [AliasEntry]) -> Self {
        Self { entries, len: 0, resolve: None }
    }

    #[inline]
    pub fn resolve(&self, key: u64, offset: u64) -> Option<(u64, u64)> {
        self.resolve.map_or(Some((key, offset)), |resolve| resolve(self, key, offset))
    }

    fn search(&self, alias: u64) -> Result<usize, usize> {
        self.entries.get(..self.len).unwrap_or_default().binary_search_by_key(&alias, |it| it.alias)
    }

    fn look_up(aliases: &Aliases, alias: u64, address: u64) -> Option<(u64, u64)> {
        let entry = aliases.entries.get(aliases.search(alias).ok()?)?;
        Some((entry.key, address.checked_sub(entry.base).unwrap_or(u64::MAX)))
    }
}

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// Supplies the storage for aliases, before any is added.
    pub fn serve_aliases(&mut self, entries: &'s mut [AliasEntry]) {
        self.tables.keys.aliases = Aliases::new(entries);
    }

    /// Lets peers reach the memory of `key` by [`Key::from_alias`], with its first byte at the
    /// offset `base`. From an endpoint's first alias on, peers reach its memory by aliases only.
    /// Fails with [`Error::BadArgument`] if the alias is taken.
    pub fn add_alias(&mut self, alias: u64, key: Key, base: u64) -> Result<(), Error> {
        self.check_key(key)?;
        let aliases = &mut self.tables.keys.aliases;
        let at = aliases.search(alias).err().ok_or(Error::BadArgument)?;
        let rest = aliases.entries.get_mut(at..=aliases.len);
        let rest = rest.ok_or(Error::TooManyKeys(aliases.len))?;
        if let Some(last) = rest.last_mut() {
            *last = AliasEntry { alias, key: key.id, base };
        }
        rest.rotate_right(1);
        aliases.len += 1;
        aliases.resolve = Some(Aliases::look_up);
        Ok(())
    }

    /// Frees an alias, and returns the key that it stood for.
    pub fn remove_alias(&mut self, alias: u64) -> Result<Key, Error> {
        let aliases = &mut self.tables.keys.aliases;
        let at = aliases.search(alias).or(Err(Error::BadKey))?;
        let rest = aliases.entries.get_mut(at..aliases.len).unwrap_or_default();
        let id = rest.first().ok_or(Error::BadKey)?.key;
        rest.rotate_left(1);
        aliases.len -= 1;
        Ok(Key { id, segment: 0 })
    }

    /// The accesses to registered memory since the first call of this. From then on peers no longer
    /// read by peer copy, because this side could not tell when they had finished.
    #[inline]
    pub fn accesses(&mut self) -> Accesses {
        *self.tables.keys.accesses.get_or_insert_default()
    }
}
