//! Messages that came before a receive for them.
//!
//! Each takes one cell for its envelope, and a chain of cells for the payload that came with it.
//! Cells are all of one size, so the store never fragments, and [`cost`] bounds how many a message
//! takes: one that was sent against credit always fits.
//!
//! [`cost`]: crate::transfer::eager::cost

use core::mem::MaybeUninit;

use super::Filter;
use super::message::Envelope;
use super::posted::{Bucket, Buckets, HASHED};
use super::slab::{Entry, Key, List, Slab};
use crate::transfer::pull::Remote;

/// The bytes of payload in a cell, and so the credit that a cell stands for.
pub const CELL: usize = 128;

/// One piece of the store.
pub struct Cell(Content);

#[repr(u32)] // Whole words make the shortest code.
enum Content {
    Message(Stored),
    Bytes([u8; CELL]),
}

pub(super) struct Stored {
    pub envelope: Envelope,
    /// The credit that it ties up.
    pub held: u32,
    pub body: Body,
    /// Whether only the receive for its claim can get it.
    pub claimed: bool,
}

pub(super) enum Body {
    /// The first `len` bytes are here, and any others are on their way.
    Here { cells: List, len: usize },
    /// The bytes are with the sender, whose name for them is `send`.
    Offered { send: u64, remote: Remote },
}

impl Body {
    pub const EMPTY: Self = Self::Here { cells: List::EMPTY, len: 0 };
}

impl Stored {
    pub fn new(envelope: Envelope, held: u32, body: Body) -> Self {
        Self { envelope, held, body, claimed: false }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.body, Body::Here { len, .. } if len as u64 == self.envelope.len)
    }

    pub fn is_offered(&self) -> bool {
        matches!(self.body, Body::Offered { .. })
    }

    pub fn is_offer(&self, name: u64) -> bool {
        matches!(self.body, Body::Offered { send, .. } if send == name)
    }
}

pub(super) struct Store<'s> {
    cells: Slab<'s, Cell>,
    by_tag: Buckets<'s>,
    by_age: List<1>,
}

impl<'s> Store<'s> {
    pub fn new(cells: &'s mut [MaybeUninit<Entry<Cell>>], buckets: &'s mut [Bucket]) -> Self {
        Self { cells: Slab::new(cells), by_tag: Buckets::new(buckets), by_age: List::EMPTY }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.by_age.is_empty()
    }

    pub fn is_unused(&self) -> bool {
        self.cells.len() == 0
    }

    pub fn add(&mut self, stored: Stored) -> Option<u32> {
        let tag = stored.envelope.label.tag();
        if HASHED && let Some(last) = self.by_tag.of(tag).last() {
            self.cells.prefetch(last);
        }
        let index = self.cells.insert(|_| Cell(Content::Message(stored)))?.index;
        if HASHED {
            self.cells.push(self.by_tag.of(tag), index);
        }
        self.cells.push(&mut self.by_age, index);
        Some(index)
    }

    pub fn get(&self, index: u32) -> Option<&Stored> {
        match self.cells.get(index)? {
            Cell(Content::Message(stored)) => Some(stored),
            Cell(Content::Bytes(_)) => None,
        }
    }

    pub fn get_mut(&mut self, index: u32) -> Option<&mut Stored> {
        match self.cells.get_mut(index)? {
            Cell(Content::Message(stored)) => Some(stored),
            Cell(Content::Bytes(_)) => None,
        }
    }

    pub fn key(&self, index: u32) -> Key {
        self.cells.key(index)
    }

    pub fn oldest(&self) -> Option<u32> {
        self.by_age.first()
    }

    pub fn younger(&self, index: u32) -> Option<u32> {
        self.cells.next(&self.by_age, index)
    }

    /// The oldest message that `filter` takes.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn find(&mut self, filter: &Filter) -> Option<u32> {
        match filter.claim {
            _ if self.is_empty() => None,
            Some(key) => Some(key.index).filter(|&index| {
                self.key(index) == key && self.get(index).is_some_and(|it| it.claimed)
            }),
            None => self.search(filter, &|stored| !stored.claimed),
        }
    }

    /// The oldest message that `filter` takes and `wanted` approves.
    pub fn search(&mut self, filter: &Filter, wanted: &dyn Fn(&Stored) -> bool) -> Option<u32> {
        let (exact, bucket) = (HASHED && filter.is_exact(), *self.by_tag.of(filter.tag));
        let mut index = if exact { bucket.first() } else { self.oldest() }?;
        self.cells.prefetch(index);
        loop {
            let stored = self.get(index)?;
            if filter.matches(stored.envelope.peer, stored.envelope.label) && wanted(stored) {
                return Some(index);
            }
            index = if exact { self.cells.next(&bucket, index) } else { self.younger(index) }?;
        }
    }

    /// Adds `count` bytes to a message. `fill` gets each piece, and how far in it starts.
    pub fn append(
        &mut self,
        index: u32,
        count: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> Option<()> {
        let Body::Here { mut cells, mut len } = self.get(index)?.body else { return None };
        let mut done = 0;
        while done < count {
            let used = len % CELL;
            if used == 0 {
                let cell = self.cells.insert(|_| Cell(Content::Bytes([0; CELL])))?;
                self.cells.push(&mut cells, cell.index);
            }
            let Cell(Content::Bytes(bytes)) = self.cells.get_mut(cells.last()?)? else {
                return None;
            };
            let piece = bytes.get_mut(used..CELL.min(used + count - done))?;
            fill(done, piece);
            (done, len) = (done + piece.len(), len + piece.len());
            self.get_mut(index)?.body = Body::Here { cells, len };
        }
        Some(())
    }

    /// Hides a message from matching, and keeps it in `list`.
    pub fn set_aside(&mut self, index: u32, list: &mut List) {
        self.hide(index);
        self.cells.push(list, index);
    }

    pub fn find_in(&self, list: List, wanted: impl Fn(&Stored) -> bool) -> Option<u32> {
        self.cells
            .iter(list)
            .map(|(index, _)| index)
            .find(|&index| self.get(index).is_some_and(&wanted))
    }

    fn hide(&mut self, index: u32) {
        if let Some(tag) = self.get(index).map(|stored| stored.envelope.label.tag()) {
            if HASHED {
                self.cells.unlink(self.by_tag.of(tag), index);
            }
            self.cells.unlink(&mut self.by_age, index);
        }
    }

    /// Calls `each` with the pieces of a message's payload, and how far in each starts.
    pub fn read(&self, index: u32, mut each: impl FnMut(usize, &[u8])) {
        let Some(&Stored { body: Body::Here { cells, len }, .. }) = self.get(index) else { return };
        if HASHED {
            // Its removal comes next, and writes to its neighbour.
            [cells.first(), self.younger(index)]
                .into_iter()
                .flatten()
                .for_each(|it| self.cells.prefetch(it));
        }
        let (mut index, mut at) = (cells.first(), 0);
        while let Some(Cell(Content::Bytes(bytes))) = index.and_then(|index| self.cells.get(index))
        {
            each(at, bytes.get(..len - at).unwrap_or(bytes));
            (index, at) = (index.and_then(|index| self.cells.next(&cells, index)), at + CELL);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> Option<Stored> {
        self.hide(index);
        self.free(index)
    }

    /// Removes a message that was set aside.
    #[inline(always)]
    pub fn remove_from(&mut self, list: &mut List, index: u32) -> Option<Stored> {
        self.cells.unlink(list, index);
        self.free(index)
    }

    #[inline(always)]
    fn free(&mut self, index: u32) -> Option<Stored> {
        self.free_payload(index);
        match self.cells.take(index)? {
            Cell(Content::Message(stored)) => Some(stored),
            Cell(Content::Bytes(_)) => None,
        }
    }

    fn free_payload(&mut self, index: u32) {
        if let Some(&Stored { body: Body::Here { cells, .. }, .. }) = self.get(index) {
            let mut next = cells.first();
            while let Some(index) = next {
                next = self.cells.next(&cells, index);
                self.cells.remove(index);
            }
        }
    }
}
