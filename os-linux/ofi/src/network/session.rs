//! What is known of one peer on the network.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;

use transom_linux::PeerId;

use super::packet::{Header, Kind, Packet};
use crate::abi::fi_addr_t;
use crate::buffers::Buffers;
use crate::request::{Arrival, Ticket};

/// An operation whose bytes, or whose room for results, lie on this side.
pub struct Op {
    /// `None` for a long read of the peer's, which it pulls from a region.
    pub ticket: Option<Ticket>,
    pub buffers: Buffers,
    pub awaits: Awaits,
    /// How many of its transfers the network provider has, or is about to get.
    pub lent: u32,
    /// How many of its bytes the peer has asked for.
    pub pulled: usize,
    pub error: c_int,
}

impl Op {
    pub fn new(ticket: Option<Ticket>, buffers: Buffers, awaits: Awaits) -> Self {
        Self { ticket, buffers, awaits, lent: 0, pulled: 0, error: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    Nothing,
    /// A `Done`.
    Answer,
    /// A `Done` whose payload fills the buffers, or a `Grant`.
    Results,
    /// Pulls, up to the last one or up to a `Done`.
    Pulls,
    PullsAndAnswer,
}

/// A request that waits for the window, or for the network provider.
pub struct Queued {
    pub header: Header,
    pub op: Op,
    pub payload: Payload,
}

pub enum Payload {
    None,
    /// The operation's buffers.
    Borrowed,
    Copy(Vec<u8>),
}

/// What goes out ahead of all requests.
pub enum Urgent {
    Packet(Header, Vec<u8>),
    Piece { id: u32, to: fi_addr_t, tag: u64, bytes: *const [u8] },
}

/// A long transfer into this side's memory.
pub struct Pull {
    /// As long as what is wanted.
    pub buffers: Buffers,
    pub done: usize,
    /// Whether the network provider has a tagged receive for it.
    pub is_posted: bool,
    pub goal: Goal,
}

pub enum Goal {
    /// The message with this header has matched a receive.
    Receive(Header, Ticket, Arrival),
    Read(Ticket),
    /// The peer's request, which holds its later ones back.
    Write(Header),
    /// Likewise. The message must be here in whole before it is matched.
    Stage(Header, Vec<u8>),
}

/// Why the peer's later requests wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// The network provider is working on the region with this key.
    Region(u64),
    Stage,
    Atomic,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    /// The network provider has reported a failure. What the peer had sent may still come.
    Broken,
    /// Its operations have failed with this code, but its last messages have yet to pass the proxy.
    Ending(c_int),
    /// They have, but some that are stored still need the proxy for their bytes.
    Drained(c_int),
    Over(c_int),
}

pub struct Session {
    pub addr: fi_addr_t,
    /// The addresses of its bulk endpoints, by their names.
    pub bulk: BTreeMap<Vec<u8>, fi_addr_t>,
    pub proxy: PeerId,
    pub life: Life,
    /// The ticks since the last packet from it.
    pub silence: u32,
    /// Whether the network provider has taken any packet for it.
    pub is_reached: bool,
    /// Whether it is in the list of those with work.
    pub is_busy: bool,

    pub urgent: VecDeque<Urgent>,
    pub queue: VecDeque<Queued>,
    /// How many of those hold a copy.
    pub copies: usize,
    /// How many requests have gone, and how many of those the peer has taken.
    pub sent: u32,
    pub acked: u32,
    /// How many sends to it the network provider has.
    pub sending: usize,
    pub ops: BTreeMap<u32, Op>,
    last_id: u32,

    /// Its requests from the serial `taken` on. The network may complete them in any order.
    pub inbox: VecDeque<Option<Packet>>,
    pub taken: u32,
    /// What it knows of `taken`.
    pub told: u32,
    pub hold: Option<Hold>,
    /// By the peer's id for what is pulled.
    pub pulls: BTreeMap<u32, Pull>,
    /// The memory that its unexpected messages tie up, and how many of them need the proxy for their bytes.
    pub stored: usize,
    pub passing: usize,
}

impl Session {
    pub fn new(addr: fi_addr_t, proxy: PeerId) -> Self {
        Self {
            addr,
            bulk: BTreeMap::new(),
            proxy,
            life: Life::Alive,
            silence: 0,
            is_reached: false,
            is_busy: false,
            urgent: VecDeque::new(),
            queue: VecDeque::new(),
            copies: 0,
            sent: 0,
            acked: 0,
            sending: 0,
            ops: BTreeMap::new(),
            last_id: 0,
            inbox: VecDeque::new(),
            taken: 0,
            told: 0,
            hold: None,
            pulls: BTreeMap::new(),
            stored: 0,
            passing: 0,
        }
    }

    /// The code with which it has ended, if it has.
    pub fn end(&self) -> Option<c_int> {
        match self.life {
            Life::Alive | Life::Broken => None,
            Life::Ending(code) | Life::Drained(code) | Life::Over(code) => Some(code),
        }
    }

    /// Whether its next request has come, and need not wait for an earlier one.
    pub fn can_take(&self) -> bool {
        let Some(Some(next)) = self.inbox.front().filter(|_| self.hold.is_none()) else {
            return false;
        };
        // The last piece of a send that has completed may be slower than the goodbye after it.
        next.header.kind() != Some(Kind::Bye) || self.pulls.is_empty() || self.end().is_some()
    }

    /// Moves on to its next request.
    pub fn pass(&mut self) {
        self.inbox.pop_front();
        self.taken = self.taken.wrapping_add(1);
    }

    pub fn new_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if !self.ops.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }

    pub fn tell(&mut self, header: Header, payload: Vec<u8>) {
        if self.life == Life::Alive {
            self.urgent.push_back(Urgent::Packet(header, payload));
        }
    }

    pub fn answer(&mut self, id: u32, error: c_int, results: Vec<u8>) {
        let mut header = Header::new(Kind::Done, id);
        header.data = error as u64;
        self.tell(header, results);
    }
}
