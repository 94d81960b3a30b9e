//! What a slot holds: a frame, and the records of its body.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A whole message, inline or in one buffer.
pub const KIND_MESSAGE: u8 = 1;
/// Begins a message that follows in `KIND_MORE` frames. Body: `Start`.
pub const KIND_START: u8 = 2;
/// The next bytes of the started message.
pub const KIND_MORE: u8 = 3;
/// The sender gives up the started message.
pub const KIND_STOP: u8 = 4;
/// The sender lacks credit. The tag is the amount that it needs.
pub const KIND_WANT: u8 = 5;
/// The envelope of a message that moves once it is matched. Body: `Offer`, then any `Span`s.
pub const KIND_OFFER: u8 = 6;
/// Asks for an offered message by SAR. The tag is the offer's `send`. Body: `Accept`.
pub const KIND_ACCEPT: u8 = 7;
/// The next bytes of an accepted message. The tag is the `receive` of its `Accept`.
pub const KIND_DATA: u8 = 8;
/// The receiver's last word on an offer. The tag is the offer's `send`. Body: `Done`.
pub const KIND_DONE: u8 = 9;
/// Asks the receiver to drop an offer unless it has matched. Body: the same `Offer`.
pub const KIND_WITHDRAW: u8 = 10;
/// The sender has ended an offer, matched or not. Body: the same `Offer`.
pub const KIND_REVOKE: u8 = 11;
/// A handler's reply: an active message in one frame that needs no credit.
pub const KIND_REPLY: u8 = 12;
/// The next bytes of the newest offer, sent before any answer. Only with `CAP_AHEAD`.
pub const KIND_AHEAD: u8 = 19;
/// A `KIND_ACCEPT` that keeps the offer's `KIND_AHEAD` frames. Only with `CAP_AHEAD`.
pub const KIND_RESUME: u8 = 20;

/// The payload is in the pool, and the body ends in a `BufferRef`.
pub const FLAG_BUFFER: u8 = 1;
/// The message is tagged.
pub const FLAG_TAGGED: u8 = 2;
/// The body starts with 64 bits for the receiver's completion.
pub const FLAG_REMOTE_DATA: u8 = 4;
/// On `KIND_START`: credit is paid frame by frame, and the sender awaits the receiver's report.
pub const FLAG_CONFIRM: u8 = 8;
/// The message is for a handler. Its tag is the header, and its remote data the handler's id.
pub const FLAG_ACTIVE: u8 = 16;
/// On `KIND_OFFER`: a `SegmentRef` stands in place of the spans.
pub const FLAG_SEGMENT: u8 = 32;
/// On `KIND_OFFER`: the receiver may read the bytes in place for as long as it likes.
pub const FLAG_VIEWABLE: u8 = 64;
/// On `KIND_ACCEPT`, to a side with `CAP_GPU`: the bytes go to GPU memory, so long frames are best.
pub const FLAG_TO_GPU: u8 = 32;

/// The receiver has all that it asked for.
pub const STATUS_OK: u32 = 0;
/// The offer was withdrawn before it matched.
pub const STATUS_WITHDRAWN: u32 = 1;
/// The receiver gave up.
pub const STATUS_ABORTED: u32 = 2;
/// An address in the offer could not be read.
pub const STATUS_BAD_ADDRESS: u32 = 3;

/// The most `Span`s in an offer.
pub const MAX_SPANS: u32 = 4;
/// In the upper half of a `Span`'s address: it names GPU memory. Only with `CAP_GPU`.
pub const ADDRESS_GPU: u32 = 0x8000_0000;

bitflags::bitflags! {
    /// The flags of a [`Frame`]. A bit that the reader does not know is an error.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// See [`FLAG_BUFFER`].
        const BUFFER = FLAG_BUFFER;
        /// See [`FLAG_TAGGED`].
        const TAGGED = FLAG_TAGGED;
        /// See [`FLAG_REMOTE_DATA`].
        const REMOTE_DATA = FLAG_REMOTE_DATA;
        /// See [`FLAG_CONFIRM`].
        const CONFIRM = FLAG_CONFIRM;
        /// See [`FLAG_ACTIVE`].
        const ACTIVE = FLAG_ACTIVE;
        /// See [`FLAG_SEGMENT`].
        const SEGMENT = FLAG_SEGMENT;
        /// See [`FLAG_VIEWABLE`].
        const VIEWABLE = FLAG_VIEWABLE;
    }
}

/// The first bytes of every slot.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Frame {
    /// The slot's count with `STAMP_BIT` set. Writing it publishes the slot, so it goes last.
    pub stamp: u32,
    /// A `KIND_` value.
    pub kind: u8,
    /// `FLAG_` bits.
    pub flags: u8,
    /// How many bytes of the body are used.
    pub size: u16,
    /// The message's tag, or what the kind says.
    pub tag: u64,
}

/// The smallest slot. In a larger one the body is longer.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Slot {
    /// What the body means.
    pub frame: Frame,
    /// The records of the frame's kind, then the payload or a `BufferRef`.
    pub body: [u8; 48],
}

/// Names a payload in the pool.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BufferRef {
    /// Where the payload starts, from the start of the region. A multiple of 4.
    pub offset: u32,
    /// The payload's length.
    pub size: u32,
}

/// The body of a `KIND_START` frame.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Start {
    /// The length of the whole message, never 0.
    pub length: u64,
}

/// The body of a `KIND_OFFER` frame.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Offer {
    /// The length of the whole message.
    pub length: u64,
    /// The sender's name for this send.
    pub send: u64,
}

/// A piece of the sender's memory from which the receiver may pull.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Span {
    /// Where it starts, in terms that the two platforms share.
    pub address: u64,
    /// Its length.
    pub length: u64,
}

/// A place in a segment of the sender.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SegmentRef {
    /// The name that the two platforms have for the segment on this link, never 0.
    pub segment: u64,
    /// Where the bytes start in it.
    pub offset: u64,
}

/// The body of a `KIND_ACCEPT` frame.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Accept {
    /// The receiver's name for this receive.
    pub receive: u64,
    /// The first byte wanted. Those before it were pulled.
    pub offset: u64,
    /// One past the last byte wanted.
    pub end: u64,
}

/// The body of a `KIND_DONE` frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Done {
    /// A `STATUS_` value.
    pub status: u32,
    /// Written as 0, and ignored.
    pub reserved: u32,
}
