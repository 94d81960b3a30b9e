//! Frames as values: what to send, and the checked copy of what came.

use core::mem::offset_of;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::error::{LinkError, Violation};
use super::header::PeerLayout;
use crate::layout::{BufferRef, Flags, Frame};
use crate::memory::{Memory, fits};

pub(super) const BODY: usize = size_of::<Frame>();
/// The word that holds `kind`, `flags` and `size`.
pub(super) const CONTROL: usize = offset_of!(Frame, kind);
pub(super) const TAG: usize = offset_of!(Frame, tag);

/// The meaning of a frame, apart from its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// A `KIND_` value.
    pub kind: u8,
    /// The link adds [`Flags::BUFFER`] by itself.
    pub flags: Flags,
    /// The message's tag, or what the kind says.
    pub tag: u64,
}

impl Head {
    /// A head without flags.
    #[inline]
    pub const fn new(kind: u8, tag: u64) -> Self {
        Self { kind, flags: Flags::empty(), tag }
    }

    /// The control word of a frame whose body has this size.
    #[inline(always)]
    pub(super) fn control(self, size: usize) -> u32 {
        u32::from(self.kind) | u32::from(self.flags.bits()) << 8 | (size as u32) << 16
    }
}

/// Bytes in the peer's region, known to lie inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Where they start.
    pub at: usize,
    /// How many they are.
    pub len: usize,
}

/// The frame at the front of the peer's FIFO, copied out once and checked.
#[derive(Clone, Copy, Debug)]
#[repr(C)] // In a `Result`, an error then lies over whole words, which makes shorter copies.
pub struct Incoming {
    /// What has not been read of the body, without any `BufferRef`.
    body: Extent,
    buffer: Extent,
    /// Its kind, flags and tag.
    pub head: Head,
}

impl Incoming {
    /// Reads and checks the head of a stamped slot, and the place of any buffer.
    #[inline(always)]
    pub(super) fn parse(
        (peer, layout): (&impl Memory, &PeerLayout),
        slot: usize,
        slot_size: usize,
    ) -> Result<Self, LinkError> {
        let mut tag = 0u64;
        peer.read(slot + TAG, tag.as_mut_bytes());
        let control = peer.load(slot + CONTROL);
        let (kind, flags, size) = (control as u8, (control >> 8) as u8, control >> 16);
        let flags =
            Flags::from_bits(flags).ok_or(LinkError::Protocol(Violation::Flags, flags.into()))?;
        let (head, mut body) =
            (Head { kind, flags, tag }, Extent { at: slot + BODY, len: size as usize });
        if BODY + body.len > slot_size {
            return Err(LinkError::Protocol(Violation::BodySize, size));
        }
        let mut buffer = Extent { at: 0, len: 0 };
        if head.flags.contains(Flags::BUFFER) {
            let bad_size = LinkError::Protocol(Violation::BodySize, body.len as u32);
            body.len = body.len.checked_sub(size_of::<BufferRef>()).ok_or(bad_size)?;
            let mut named = BufferRef::new_zeroed();
            peer.read(body.at + body.len, named.as_mut_bytes());
            buffer = Extent { at: named.offset as usize, len: named.size as usize };
            if named.offset < layout.pool || !fits(buffer.at, buffer.len, layout.size as usize) {
                return Err(LinkError::Protocol(Violation::Buffer, named.offset));
            }
        }
        Ok(Self { head, body, buffer })
    }

    /// Copies the next record out of the body.
    #[inline]
    pub fn record<R: FromBytes + IntoBytes>(&mut self, peer: &impl Memory) -> Result<R, LinkError> {
        let mut record = R::new_zeroed();
        if self.read_record(peer, record.as_mut_bytes()) {
            Ok(record)
        } else {
            Err(LinkError::Protocol(Violation::BodySize, self.body.len as u32))
        }
    }

    #[inline]
    pub(crate) fn read_record(&mut self, peer: &impl Memory, record: &mut [u8]) -> bool {
        let Extent { at, len } = self.body;
        let Some(len) = len.checked_sub(record.len()) else { return false };
        peer.read(at, record);
        self.body = Extent { at: at + record.len(), len };
        true
    }

    /// How many bytes of the body have not been read.
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.body.len
    }

    /// The frame's buffer, or else what follows the records that have been read.
    #[inline]
    pub fn payload(&self) -> Extent {
        if self.head.flags.contains(Flags::BUFFER) { self.buffer } else { self.body }
    }

    /// The error for a frame whose kind the reader does not take now.
    #[doc(hidden)]
    pub fn unexpected(&self) -> LinkError {
        LinkError::Protocol(Violation::Kind, self.head.kind.into())
    }
}
