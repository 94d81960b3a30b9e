//! What the program says of an operation, and what its completion must say.

use std::ffi::c_void;

use transom_linux::{At, Filter, Key, PeerId};

use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::{Result, require};
use crate::limits::INJECT_SIZE;

// A ticket's own flags, in the bits that libfabric leaves to providers.
/// Its message has gone, and only the receipt is open.
pub const SENT: u64 = 1 << 63;
/// It is one part of an operation, whose index is its context.
pub const PART: u64 = 1 << 62;
/// It is a receive that may match a message from the network.
pub const NETWORKED: u64 = 1 << 61;
/// It is a receive that another provider has matched.
pub const IMPORTED: u64 = 1 << 60;

/// What an operation's completion must say.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub context: *mut c_void,
    /// The entry's flags, which say what kind of operation it is.
    pub kind: u64,
    /// The operation's flags.
    pub flags: u64,
    /// A receive's buffer.
    pub start: *mut c_void,
    pub capacity: usize,
}

impl Ticket {
    #[inline(always)]
    pub fn new(context: *mut c_void, kind: u64, flags: u64) -> Self {
        Self { context, kind, flags, start: std::ptr::null_mut(), capacity: 0 }
    }

    #[inline(always)]
    pub fn receive(context: *mut c_void, tagged: bool, flags: u64, buffers: &Buffers) -> Self {
        let kind = FI_RECV | if tagged { FI_TAGGED } else { FI_MSG };
        Self { context, kind, flags, start: buffers.start(), capacity: buffers.len() }
    }
}

/// A message as its sender has described it.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub peer: PeerId,
    pub len: usize,
    pub tag: u64,
    pub data: Option<u64>,
}

impl From<transom_linux::Message> for Arrival {
    #[inline(always)]
    fn from(message: transom_linux::Message) -> Self {
        Self { peer: message.peer, len: message.len, tag: message.tag, data: message.data }
    }
}

#[derive(Clone, Copy)]
pub struct Receive {
    pub from: fi_addr_t,
    /// The tag, and the bits of it to ignore.
    pub tag: Option<(u64, u64)>,
    pub context: *mut c_void,
    pub flags: u64,
}

impl Receive {
    #[inline(always)]
    pub fn filter(&self) -> Filter {
        self.tag.map_or(Filter::UNTAGGED, |(tag, ignore)| Filter::tag(tag).ignore(ignore))
    }
}

/// What all operations that go to a peer have.
#[derive(Clone, Copy)]
pub struct Transmit {
    pub to: fi_addr_t,
    pub context: *mut c_void,
    pub flags: u64,
    pub data: u64,
}

impl Transmit {
    #[inline(always)]
    pub fn inject(to: fi_addr_t) -> Self {
        Self { to, context: std::ptr::null_mut(), flags: FI_INJECT, data: 0 }
    }

    #[inline(always)]
    pub fn with_data(self, data: u64) -> Self {
        Self { flags: self.flags | FI_REMOTE_CQ_DATA, data, ..self }
    }

    #[inline(always)]
    pub fn data(&self) -> Option<u64> {
        (self.flags & FI_REMOTE_CQ_DATA != 0).then_some(self.data)
    }

    #[inline(always)]
    pub fn ticket(&self, kind: u64) -> Ticket {
        Ticket::new(self.context, kind, self.flags)
    }

    /// Fails if the buffers must be free when the call returns, and are too long for that.
    #[inline(always)]
    pub fn check(&self, buffers: &Buffers) -> Result {
        require(self.flags & FI_INJECT == 0 || buffers.len() <= INJECT_SIZE, FI_EMSGSIZE)
    }
}

/// A range in a peer's memory.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: u64,
    pub key: u64,
    pub len: usize,
}

impl Target {
    pub fn of(self, peer: PeerId) -> At {
        peer.at(Key::from_alias(self.key), self.address)
    }
}
