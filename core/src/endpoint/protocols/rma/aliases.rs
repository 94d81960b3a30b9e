//! Keys that their owner chooses, and counts of the accesses to its memory. Interfaces such as
//! libfabric's promise both.

use crate::endpoint::table::heap::Vector;
use crate::link::Port;

#[derive(Clone, Copy, Debug)]
struct Alias {
    alias: u64,
    key: u64,
    base: u64,
    writes: u32,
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

/// They need a heap.
pub struct Aliases<P: Port> {
    /// In order.
    entries: Vector<Alias, P>,
    /// Whether there has ever been one.
    used: bool,
}

impl<P: Port> Aliases<P> {
    pub const fn new() -> Self {
        Self { entries: Vector::new(), used: false }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The key and the offset that a request's key and offset stand for.
    #[inline]
    pub fn resolve(&self, key: u64, offset: u64) -> Option<(u64, u64)> {
        if !P::PROFILE.scales() || !self.used {
            return Some((key, offset));
        }
        let entry = self.entries.get(self.search(key).ok()?)?;
        Some((entry.key, offset.checked_sub(entry.base).unwrap_or(u64::MAX)))
    }

    /// The count of writes by an alias.
    pub fn writes(&mut self, alias: u64) -> Option<&mut u32> {
        let at = P::PROFILE.scales().then(|| self.search(alias).ok())??;
        Some(&mut self.entries.get_mut(at)?.writes)
    }

    /// Where an alias is, or else where it belongs.
    pub fn search(&self, alias: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&alias, |it| it.alias)
    }

    pub fn insert(&mut self, at: usize, alias: u64, key: u64, base: u64) -> Option<()> {
        self.entries.push(Alias { alias, key, base, writes: 0 })?;
        self.entries.get_mut(at..)?.rotate_right(1);
        self.used = true;
        Some(())
    }

    /// Returns the key that it stood for.
    pub fn remove(&mut self, alias: u64) -> Option<u64> {
        let at = self.search(alias).ok()?;
        let key = self.entries.get(at)?.key;
        self.entries.get_mut(at..)?.rotate_left(1);
        self.entries.truncate(self.entries.len() - 1);
        Some(key)
    }
}
