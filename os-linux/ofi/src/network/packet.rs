//! What travels in the network provider's untagged messages: a header, and any payload.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use crate::request::Target;

pub const HEADER: usize = size_of::<Header>();
/// Up to here, a copy out of a packet takes less time than the round trip of a pull.
pub const MAX_PAYLOAD: usize = 512 << 10;
pub const MAX_PACKET: usize = HEADER + MAX_PAYLOAD;
/// How many requests may be sent beyond those that the peer has said it has taken.
pub const WINDOW: u32 = 128;

#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    // Requests have a `serial`, and are taken in its order.
    /// A message with `tag`, `len` and `data`.
    Message = 1,
    /// Accesses to the `len` bytes at `address`, in the region whose key is in `tag`.
    Write,
    Read,
    Atomic,
    /// The sender has closed its endpoint.
    Bye,
    // The rest never wait for a request.
    /// The first packet of a session. Its payload is the sender's address.
    Hello,
    /// Only `taken`. A `Ping` asks for one.
    Ack,
    Ping,
    /// The request `id` has ended with the code in `data`. The payload is what it has fetched.
    Done,
    /// The read `id` is to pull from the operation whose id is in `data`.
    Grant,
    /// Asks for up to `len` bytes of the operation `id` from the offset `address` on, under `tag`.
    /// `data` says how many are wanted in all, and the payload names the endpoint for the piece.
    Pull,
    /// The answer to a pull with [`COPIED`].
    Piece,
}

// Flags.
pub const TAGGED: u8 = 1;
pub const HAS_DATA: u8 = 1 << 1;
/// The payload stays with the sender until it is pulled.
pub const OFFERED: u8 = 1 << 2;
/// A message wants a `Done` once it is stored, or once it has been received.
pub const RECEIPT: u8 = 1 << 3;
pub const MATCH: u8 = 1 << 4;
pub const FETCH: u8 = 1 << 5;
/// A pull wants its bytes in a packet.
pub const COPIED: u8 = 1 << 6;

/// Little-endian, as every host of Transom is.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    /// The digest of the sender's address.
    pub sender: u64,
    pub serial: u32,
    /// How many requests the sender has taken.
    pub taken: u32,
    /// The initiator's name for the operation.
    pub id: u32,
    kind: u8,
    pub flags: u8,
    /// An atomic's operation and type, as in Transom's format.
    pub operation: u8,
    pub number: u8,
    pub tag: u64,
    pub address: u64,
    pub len: u64,
    pub data: u64,
}

impl Header {
    pub fn new(kind: Kind, id: u32) -> Self {
        Self { kind: kind as u8, id, ..Self::new_zeroed() }
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::try_read_from_bytes(&[self.kind]).ok()
    }

    pub fn has(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    pub fn data(&self) -> Option<u64> {
        self.has(HAS_DATA).then_some(self.data)
    }

    pub fn len(&self) -> usize {
        self.len.try_into().unwrap_or(usize::MAX)
    }

    pub fn target(&self) -> Target {
        Target { address: self.address, key: self.tag, len: self.len() }
    }
}

/// One that has come in.
pub struct Packet {
    pub header: Header,
    /// The payload is what follows `start`.
    bytes: Vec<u8>,
    start: usize,
}

impl Packet {
    /// Copies a short payload, and takes the buffer of a long one.
    pub fn take(buffer: &mut Vec<u8>) -> Option<Self> {
        const COPIED_UP_TO: usize = 1 << 10;
        let (header, payload) = Header::read_from_prefix(buffer).ok()?;
        Some(if payload.len() <= COPIED_UP_TO {
            Self { header, bytes: payload.into(), start: 0 }
        } else {
            Self { header, bytes: std::mem::take(buffer), start: HEADER }
        })
    }

    pub fn new(header: Header, payload: Vec<u8>) -> Self {
        Self { header, bytes: payload, start: 0 }
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// The memory that it needs.
    pub fn cost(&self) -> usize {
        size_of::<Self>() + self.payload().len()
    }

    pub fn has_buffer(&self) -> bool {
        self.start != 0
    }

    /// Moves the payload to memory of its own length, and returns any buffer that it had taken.
    pub fn shrink(&mut self) -> Option<Vec<u8>> {
        self.has_buffer().then(|| {
            let payload = self.payload().into();
            self.start = 0;
            std::mem::replace(&mut self.bytes, payload)
        })
    }

    /// Leaves only the header, and adds any buffer that it had taken to the `spare` ones.
    pub fn take_payload(&mut self, spare: &mut Vec<Vec<u8>>) -> Vec<u8> {
        spare.extend(self.shrink());
        std::mem::take(&mut self.bytes)
    }

    /// The buffer that it has taken, if it has.
    pub fn into_buffer(self) -> Option<Vec<u8>> {
        self.has_buffer().then_some(self.bytes)
    }
}
