//! The operations that Transom has, by their index.

use slab::Slab;
use transom_linux::{OpId, PeerId};

use crate::abi::RxEntry;
use crate::buffers::Buffers;
use crate::limits::MAX_COPIES;
use crate::request::Ticket;

/// An operation that has been cut into several.
pub struct Whole {
    pub ticket: Ticket,
    /// How many parts are open, and the first error.
    pub left: usize,
    pub error: i32,
}

/// What only some kinds of operation need.
#[derive(Clone, Copy)]
pub enum Extra {
    None,
    /// It holds a copy for this peer. An atomic's results go to the buffers.
    Copy(PeerId, Buffers),
    /// A receive's buffers, for a message from the network, and any peer that it names.
    Room(Buffers, Option<PeerId>),
    Imported(RxEntry),
}

#[derive(Default)]
pub struct Open {
    /// One that has no ticket ends without a word.
    pub tickets: Vec<Option<(OpId, Ticket)>>,
    extras: Vec<Extra>,
    pub wholes: Slab<Whole>,
    /// Emptied buffers, for operations that need a copy.
    spare: Vec<Vec<u8>>,
    /// How many such copies are out: in all, and by the peer's index.
    pub copies: usize,
    copies_for: Vec<usize>,
}

impl Open {
    pub fn set_extra(&mut self, op: OpId, extra: Extra) {
        self.extras.resize(self.extras.len().max(op.index() + 1), Extra::None);
        self.extras[op.index()] = extra;
    }

    pub fn extra(&self, op: OpId) -> Extra {
        self.extras[op.index()]
    }

    pub fn may_copy(&self, peer: PeerId) -> bool {
        self.copies_for.get(peer.index()).is_none_or(|&copies| copies < MAX_COPIES)
    }

    pub fn take_copy(&mut self, peer: PeerId) -> Vec<u8> {
        self.copies_for.resize(self.copies_for.len().max(peer.index() + 1), 0);
        self.copies_for[peer.index()] += 1;
        self.copies += 1;
        // Having capacity is what tells a copy from the empty buffer of a raw operation.
        self.spare.pop().unwrap_or_else(|| Vec::with_capacity(64))
    }

    pub fn return_copy(&mut self, peer: PeerId, mut copy: Vec<u8>) {
        self.copies_for[peer.index()] -= 1;
        self.copies -= 1;
        if self.spare.len() < MAX_COPIES {
            copy.clear();
            self.spare.push(copy);
        }
    }
}
