//! What a bridge sends over a carrier. `docs/format.md` gives the rules.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Asks for a session, or answers. Body: `Terms`.
pub const PACKET_HELLO: u8 = 1;
/// Asks for the same `PACKET_HELLO` again, with this cookie. Body: `Terms`.
pub const PACKET_COOKIE: u8 = 2;
/// Belongs to a session. Body: a `Report` with `PACKET_REPORT`, then bytes of the stream.
pub const PACKET_DATA: u8 = 3;
/// The sender has no such session. `detail` is a `RESET_` value.
pub const PACKET_RESET: u8 = 4;

/// The body starts with the sender's `Report`.
pub const PACKET_REPORT: u8 = 1;
/// The sender has seen a gap, and wants the stream again from `ack`.
pub const PACKET_NAK: u8 = 2;
/// The sender wants an answer without delay.
pub const PACKET_URGENT: u8 = 4;
/// With `PACKET_REPORT`: the sender's region is closed, and all its frames are acknowledged.
pub const PACKET_CLOSED: u8 = 8;
/// This is the first answer to the packet in `echo`, which wanted one. It times a round trip.
pub const PACKET_ANSWER: u8 = 16;

/// The session has ended, or was never known.
pub const RESET_UNKNOWN: u16 = 0;
/// The sender has no room for another peer.
pub const RESET_FULL: u16 = 1;
/// The sender cannot use the other side's terms or region.
pub const RESET_REFUSED: u16 = 2;

/// Where the positions in a stream start, so that every session wraps them early.
pub const SEQUENCE_START: u32 = 0xFFFF_FE00;
/// The smallest MTU: it holds a `Packet`, a `Report` and a `Header`.
pub const MIN_MTU: u32 = 128;

/// The first bytes of every packet.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Packet {
    /// The CRC-32 (ISO-HDLC) of all the bytes that follow.
    pub checksum: u32,
    /// `PACKET_HELLO`, `PACKET_COOKIE`, `PACKET_DATA` or `PACKET_RESET`.
    pub kind: u8,
    /// `PACKET_REPORT`, `PACKET_NAK`, `PACKET_URGENT`, `PACKET_CLOSED` and `PACKET_ANSWER` bits.
    pub flags: u8,
    /// What the kind says, or 0.
    pub detail: u16,
    /// The sender's session id, never 0 in a session.
    pub from: u32,
    /// The receiver's session id, or 0 if the sender does not know it yet.
    pub to: u32,
    /// Counts the sender's data packets from `COUNT_START`. Bytes sent again get a new number.
    pub number: u32,
    /// The highest `number` that the sender has received.
    pub echo: u32,
    /// The position in the sender's stream of this packet's first byte.
    pub sequence: u32,
    /// The position in the other stream before which the sender has every byte.
    pub ack: u32,
}

/// What one side of a bridge can take.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Terms {
    /// `MAGIC`. The same in every version.
    pub magic: u32,
    /// `VERSION`. At the same offset in every version.
    pub version: u32,
    /// The longest packet, at least `MIN_MTU`.
    pub mtu: u32,
    /// The most bytes of the stream that may be on their way to this side.
    pub window: u32,
    /// The largest region that this side can mirror.
    pub room: u32,
    /// The longest that this side holds an acknowledgement back, in microseconds.
    pub ack_delay: u32,
    /// What the other side's last `PACKET_COOKIE` held, or zeros.
    pub cookie: [u8; 8],
}
