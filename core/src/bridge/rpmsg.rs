//! What both sides of an RPMsg channel agree on. `docs/format.md` gives the rules.
//!
//! A message's length tells what it is: a ring, a notice, or else a packet.

use super::config::Config;
use super::packet::no_checksum;

/// What a buffer of Linux's `virtio_rpmsg_bus` holds.
pub const MTU: usize = 496;

/// Rings the other side of a window.
pub const RING: [u8; 1] = [1];

/// Gives firmware the address of a host that will not call, because it has attached a window.
pub const STANDING_BY: [u8; 2] = [2, 0];

impl Config {
    /// Settings for an RPMsg channel. Its buffers are the flow control, and the kernel tells of a
    /// stop, so there is no checksum, no window to speak of, and no end to the patience.
    pub const fn rpmsg() -> Self {
        let (window, patience, checksum) = (1 << 28, u64::MAX, no_checksum);
        Self { window, patience, checksum, reliable: true, ..Self::new(MTU as u32) }
    }
}
