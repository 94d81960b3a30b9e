//! Packets as values: checking one that came, and sealing one that goes.

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::layout::{MAGIC, PACKET_COOKIE, PACKET_HELLO, PACKET_RESET, Packet, Terms};

pub(super) const HEAD: usize = size_of::<Packet>();
/// A continuation has one word before its stream bytes: their position, plus this mark.
pub(super) const SHORT_HEAD: usize = 4;
const CONTINUATION: u32 = 1;

/// Computes what [`crc32`] does. A platform may have a faster way.
pub type Checksum = fn(&[u8]) -> u32;

/// CRC-32 (ISO-HDLC), from a table of 1 KiB.
pub fn crc32(bytes: &[u8]) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    CRC.checksum(bytes)
}

pub(super) fn no_checksum(_: &[u8]) -> u32 {
    0
}

/// A datagram whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub struct Parsed<'a> {
    pub(super) head: Packet,
    pub(super) body: &'a [u8],
    /// Whether it is a continuation, of whose head only `sequence` is set.
    pub(super) continues: bool,
}

impl<'a> Parsed<'a> {
    /// `None` for a datagram that is damaged, or no packet at all.
    pub fn new(datagram: &'a [u8], checksum: Checksum) -> Option<Self> {
        let (head, body) = Packet::read_from_prefix(datagram).ok()?;
        let sound = body.len() % 4 == 0 && head.checksum == checksum(datagram.get(4..)?);
        sound.then_some(Self { head, body, continues: false })
    }

    /// As `new` for a [reliable](super::Config::reliable) carrier, on which the checksum is 0 and a
    /// continuation has its head in that place.
    pub fn reliable(message: &'a [u8]) -> Option<Self> {
        let (first, body) = message.split_first_chunk()?;
        match u32::from_le_bytes(*first) {
            first if first % 4 == CONTINUATION && body.len() % 4 == 0 => {
                let head = Packet { sequence: first - CONTINUATION, ..Packet::new_zeroed() };
                Some(Self { head, body, continues: true })
            }
            _ => Self::new(message, no_checksum),
        }
    }

    /// The sender's session id and terms, if it asks for a session.
    pub fn hello(&self) -> Option<(u32, Terms)> {
        let asks = self.head.kind == PACKET_HELLO && self.head.from != 0;
        Some((self.head.from, self.terms().filter(|_| asks)?))
    }

    pub(super) fn terms(&self) -> Option<Terms> {
        let (terms, _) = Terms::read_from_prefix(self.body).ok()?;
        (terms.magic == MAGIC).then_some(terms)
    }

    /// Writes the answer that asks for this hello again with a cookie. It is never longer than the
    /// hello, and needs no state.
    pub fn ask_cookie(&self, cookie: [u8; 8], out: &mut [u8], checksum: Checksum) -> Option<usize> {
        let (from, terms) = self.hello()?;
        write(head(PACKET_COOKIE, 0, from), Terms { cookie, ..terms }.as_bytes(), out, checksum)
    }

    /// Writes the answer that there is no such session, for a `RESET_` reason. It is never longer
    /// than the packet, and an answer gets none.
    pub fn refuse(&self, reason: u16, out: &mut [u8], checksum: Checksum) -> Option<usize> {
        write(self.reset(reason)?, &[], out, checksum)
    }

    pub(super) fn reset(&self, detail: u16) -> Option<Packet> {
        let Packet { kind, from, to, .. } = self.head;
        let reset = Packet { detail, ..head(PACKET_RESET, to, from) };
        (!self.continues && !matches!(kind, PACKET_RESET | PACKET_COOKIE)).then_some(reset)
    }
}

pub(super) fn head(kind: u8, from: u32, to: u32) -> Packet {
    Packet { kind, from, to, ..Packet::new_zeroed() }
}

pub(super) fn write(head: Packet, body: &[u8], out: &mut [u8], sum: Checksum) -> Option<usize> {
    let packet = out.get_mut(..HEAD + body.len())?;
    body.write_to_suffix(packet).ok()?;
    seal(head, packet, sum)
}

/// Puts `head` and the checksum before a body that is in place, and returns the length.
pub(super) fn seal(head: Packet, packet: &mut [u8], checksum: Checksum) -> Option<usize> {
    head.write_to_prefix(packet).ok()?;
    let (sum, rest) = packet.split_first_chunk_mut()?;
    *sum = checksum(rest).to_le_bytes();
    Some(packet.len())
}

/// As `seal` for a continuation.
pub(super) fn seal_continuation(sequence: u32, packet: &mut [u8]) -> Option<usize> {
    *packet.first_chunk_mut()? = (sequence | CONTINUATION).to_le_bytes();
    Some(packet.len())
}

/// Whether the wrapping count `a` is `b` or comes after it.
pub(super) const fn reached(a: u32, b: u32) -> bool {
    a.wrapping_sub(b) as i32 >= 0
}
