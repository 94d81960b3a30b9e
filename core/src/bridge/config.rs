//! A bridge's settings.

use super::packet::{Checksum, crc32};

/// On a reliable carrier, the first timeout and the longest pause between two hellos.
pub(super) const RELIABLE_TIMEOUT: u64 = 1_000_000_000;

/// What one side chooses for a bridge. The two sides may differ.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The longest packet. The smaller of the two sides' counts, and less than `MIN_MTU` counts as it.
    pub mtu: u32,
    /// The far side's credit: how many bytes the carrier holds for this side before it drops some.
    pub window: u32,
    /// How long an acknowledgement or a report waits for a packet that takes it along. On a reliable
    /// carrier it goes sooner, once nothing has come for a sixteenth of this.
    pub ack_delay: u64,
    /// The timeout until a round trip has been measured.
    pub first_timeout: u64,
    /// After this long without progress, the far side is lost. An idle one is probed.
    pub patience: u64,
    /// Whether this side asks for a session, or only answers.
    pub calls: bool,
    /// See [`Checksum`].
    pub checksum: Checksum,
    /// Whether the carrier delivers every packet in order, and makes a sender wait when it is full.
    /// The whole `window` is then open from the start, no timeout sends anything again, and most
    /// of a stream goes in continuations. A plain link may get ahead by all of the far side's mirror,
    /// and a packet of it that is lost then ends the session. Both sides must agree, and use
    /// [`Parsed::reliable`](super::Parsed::reliable).
    pub reliable: bool,
}

impl Config {
    /// Settings for a carrier with this MTU, whose round trip is some milliseconds.
    pub const fn new(mtu: u32) -> Self {
        Self {
            mtu,
            window: mtu.saturating_mul(4),
            ack_delay: 1_000_000,
            first_timeout: 100_000_000,
            patience: 10_000_000_000,
            calls: true,
            checksum: crc32,
            reliable: false,
        }
    }

    /// The least that an answer is waited for. A reliable carrier is only ever slow.
    pub(super) fn shortest_timeout(&self) -> u64 {
        if self.reliable { RELIABLE_TIMEOUT } else { 1 }
    }

    /// Where back-off ends, so that a bad carrier gets many tries before the patience does.
    pub(super) fn longest_timeout(&self) -> u64 {
        (self.patience / 64).max(self.first_timeout)
    }
}
