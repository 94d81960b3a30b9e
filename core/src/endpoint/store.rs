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
use super::posted::{Bucket, Buckets};
use super::slab::{Entry, List, Slab};
use crate::transfer::pull::Remote;

/// The bytes of payload in a cell, and so the credit that a cell stands for.
pub const CELL: usize = 128;

/// One piece of the store.
pub struct Cell(Content);

enum Content {
    Message(Stored),
    Bytes([u8; CELL]),
}

pub(super) struct Stored {
    pub envelope: Envelope,
    /// The credit that it ties up.
    pub held: u32,
    pub body: Body,
}

#[derive(Clone)]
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
        let tag = stored.envelope.label.tag;
        let index = self.cells.insert(|_| Cell(Content::Message(stored)))?.index;
        self.cells.push(self.by_tag.of(tag), index);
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

    pub fn oldest(&self) -> Option<u32> {
        self.by_age.first()
    }

    pub fn younger(&self, index: u32) -> Option<u32> {
        self.cells.next(&self.by_age, index)
    }

    /// The oldest message that `filter` takes.
    #[inline]
    pub fn find(&mut self, filter: &Filter) -> Option<u32> {
        if self.is_empty() { None } else { self.search(filter, &|_| true) }
    }

    /// The oldest message that `filter` takes and `wanted` approves.
    pub fn search(&mut self, filter: &Filter, wanted: &dyn Fn(&Stored) -> bool) -> Option<u32> {
        let (exact, bucket) = (filter.is_exact(), *self.by_tag.of(filter.tag));
        let mut index = if exact { bucket.first() } else { self.oldest() }?;
        loop {
            let stored = self.get(index)?;
            if filter.matches(stored.envelope.peer, stored.envelope.label.tag) && wanted(stored) {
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

    /// Hides a withdrawn offer from matching, and keeps it in `list` until it has been answered.
    pub fn retire(&mut self, index: u32, list: &mut List) {
        self.hide(index);
        self.cells.push(list, index);
    }

    /// Takes out the oldest offer in such a list, and returns its name and the credit that it held.
    pub fn remove_retired(&mut self, list: &mut List) -> Option<(u64, u32)> {
        let index = list.first()?;
        let &Stored { held, body: Body::Offered { send, .. }, .. } = self.get(index)? else {
            return None;
        };
        self.cells.unlink(list, index);
        self.cells.remove(index);
        Some((send, held))
    }

    fn hide(&mut self, index: u32) {
        if let Some(tag) = self.get(index).map(|stored| stored.envelope.label.tag) {
            self.cells.unlink(self.by_tag.of(tag), index);
            self.cells.unlink(&mut self.by_age, index);
        }
    }

    /// Takes a message out. `drain` gets each piece of its payload, and how far in it starts.
    pub fn remove(&mut self, index: u32, mut drain: impl FnMut(usize, &[u8])) -> Option<Stored> {
        let Stored { envelope, held, body } = self.get(index)?;
        let stored = Stored { envelope: *envelope, held: *held, body: body.clone() };
        self.hide(index);
        self.cells.remove(index);
        if let Body::Here { cells, len } = stored.body {
            let (mut cell, mut done) = (cells.first(), 0);
            while let Some(index) = cell {
                if let Some(Cell(Content::Bytes(bytes))) = self.cells.get(index) {
                    drain(done, bytes.get(..len - done).unwrap_or(bytes));
                }
                (cell, done) = (self.cells.next(&cells, index), len.min(done + CELL));
                self.cells.remove(index);
            }
        }
        Some(stored)
    }
}
