//! The bytes of a packet, and the limits that both sides keep.

/// The most channels on a link.
pub const MAX_CHANNELS: usize = 64;
/// The most clients that one channel has at a time.
pub const MAX_CLIENTS: usize = 255;
/// The most bytes in a channel's name.
pub const MAX_NAME: usize = 32;
/// The longest packet. Any endpoint on Linux is sure to grant the credit for one.
pub const MAX_PACKET: usize = 16 << 10;
/// The least buffer for one conversation, in bytes.
pub const MIN_BUFFER: usize = 16;

/// The bytes with which each packet begins.
pub const HEADER: usize = 4;
pub(super) const VERSION: u8 = 1;

pub(super) const HELLO: u8 = 1;
pub(super) const WELCOME: u8 = 2;
pub(super) const OFFER: u8 = 3;
pub(super) const WITHDRAW: u8 = 4;
pub(super) const LISTEN: u8 = 5;
pub(super) const OPEN: u8 = 6;
pub(super) const MORE: u8 = 7;
pub(super) const LAST: u8 = 8;
pub(super) const CREDIT: u8 = 9;
pub(super) const GONE: u8 = 10;
pub(super) const CLOSE: u8 = 11;
pub(super) const CANCEL: u8 = 12;
pub(super) const BATCH: u8 = 13;

/// The kind, the channel, the conversation, and a detail.
pub(super) type Header = [u8; HEADER];

/// The header of a `HELLO` or a `WELCOME`.
pub(super) const fn greeting(kind: u8) -> Header {
    [kind, b'c', b'h', VERSION]
}

/// The payload of a `LISTEN` or an `OPEN`.
pub(super) fn terms(window: u32, ticket: u32) -> [u8; 8] {
    (u64::from(ticket) << 32 | u64::from(window)).to_le_bytes()
}

/// What stands before each part of a message in a `BATCH`, and in the firmware's buffer.
pub(super) const fn prefix(len: usize, is_last: bool) -> [u8; HEADER] {
    ((len as u32) << 1 | is_last as u32).to_le_bytes()
}

/// The first two words of a payload.
pub(super) fn words(bytes: [u8; 8]) -> (u32, u32) {
    let both = u64::from_le_bytes(bytes);
    (both as u32, (both >> 32) as u32)
}

/// Whether a channel may have this name: 1 to [`MAX_NAME`] ASCII letters, digits, `_`, `-` and `.`,
/// of which the first is neither `-` nor `.`. It is then one plain file name, and safe to print.
pub fn is_name(name: &[u8]) -> bool {
    let is_allowed =
        |&byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    !matches!(name, [] | [b'-' | b'.', ..]) && name.len() <= MAX_NAME && name.iter().all(is_allowed)
}

/// Names one client's conversation. It never names a later client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Client {
    pub(super) channel: u8,
    pub(super) index: u8,
    pub(super) ticket: u32,
}

impl Client {
    /// The number of its channel.
    pub const fn channel(self) -> usize {
        self.channel as usize
    }

    /// Its place among that channel's conversations, which no other present client has.
    pub const fn index(self) -> usize {
        self.index as usize
    }

    /// The client as a number, for other languages.
    pub const fn to_bits(self) -> u64 {
        (self.ticket as u64) << 32 | (self.channel as u64) << 8 | self.index as u64
    }

    /// The client that gave this number. Calls refuse any other as [unknown](super::Error::UnknownClient).
    pub const fn from_bits(bits: u64) -> Self {
        Self { channel: (bits >> 8) as u8, index: bits as u8, ticket: (bits >> 32) as u32 }
    }

    pub(super) const fn header(self, kind: u8, detail: u8) -> Header {
        [kind, self.channel, self.index, detail]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_plain_file_name() {
        for name in ["log", "Motor-2.ctl", "_", "0", &"n".repeat(MAX_NAME)] {
            assert!(is_name(name.as_bytes()), "{name:?}");
        }
        let long = "n".repeat(MAX_NAME + 1);
        for name in ["", ".", "..", ".hidden", "-rf", "a/b", "a b", "a\0", "a\n", "a:b", "é", &long]
        {
            assert!(!is_name(name.as_bytes()), "{name:?}");
        }
    }
}
