//! What goes over a link's socket, apart from rings.

use transom_linux::SetupError;
use transom_patterns::ring::Limits;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::error::Error;
use crate::types::Type;

/// A side that speaks another version is refused.
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct Kind(u32);

impl Kind {
    /// A subscriber asks for an offer, with `lossless`. `count` is the history that it wants.
    pub const JOIN: Self = Self(1);
    /// A writer passes its ring and the reader's report. `number` is the first sample, and `count`
    /// blocks follow at once.
    pub const OFFER: Self = Self(2);
    /// A writer passes the next block of its pool.
    pub const BLOCK: Self = Self(3);
    /// `number` is a [`Refusal`].
    pub const REFUSAL: Self = Self(4);
    /// Asks a publisher for its figures, and carries them back. `number` is its count of samples.
    pub const STATUS: Self = Self(5);
}

#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    User = 1,
    Full = 2,
    Types = 3,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Packet {
    version: u32,
    pub kind: Kind,
    pub number: u64,
    /// Tells a writer from every other.
    pub writer: u64,
    pub lossless: u32,
    pub count: u32,
    depth: u32,
    held: u32,
    sizes: [u32; 2],
    names: [[u8; Type::MAX_NAME]; 2],
}

impl Packet {
    pub fn new(kind: Kind) -> Self {
        Self { version: VERSION, kind, ..Self::new_zeroed() }
    }

    pub fn refusal(why: Refusal) -> Self {
        Self { number: why as u64, ..Self::new(Kind::REFUSAL) }
    }

    /// Splits off whatever follows it.
    pub fn parse(bytes: &[u8]) -> Result<(Self, &[u8]), SetupError> {
        match Self::read_from_prefix(bytes) {
            Ok((packet, rest)) if packet.version == VERSION => Ok((packet, rest)),
            _ => Err(SetupError::Handshake("it speaks no version of topics that is known here")),
        }
    }

    /// Their names and sizes have been checked.
    pub fn with_types(mut self, types: &[Type; 2]) -> Self {
        for ((it, name), size) in types.iter().zip(&mut self.names).zip(&mut self.sizes) {
            name[..it.name().len()].copy_from_slice(it.name().as_bytes());
            *size = it.size() as u32;
        }
        self
    }

    pub fn types(&self) -> [Type; 2] {
        [0, 1].map(|index| {
            let name = self.names[index].split(|&byte| byte == 0).next().unwrap_or_default();
            Type::new(&String::from_utf8_lossy(name), self.sizes[index] as usize)
        })
    }

    pub fn with_limits(self, Limits { depth, held, .. }: Limits) -> Self {
        Self { depth, held, ..self }
    }

    /// The history and the backlog are the writer's business alone.
    pub fn limits(&self) -> Limits {
        Limits { depth: self.depth, held: self.held, history: 0, backlog: u64::MAX }
    }

    /// Whether a refusal is for the types, and so carries the other side's.
    pub fn is_for_types(&self) -> bool {
        self.number == Refusal::Types as u64
    }

    /// The error for any other refusal, by a side that has at most `limit` of these.
    pub fn refused(&self, of: &'static str, limit: usize) -> Error {
        match self.number {
            why if why == Refusal::User as u64 => SetupError::NotAllowedByPeer.into(),
            why if why == Refusal::Full as u64 => Error::Full { of, limit },
            _ => SetupError::Refused.into(),
        }
    }
}
