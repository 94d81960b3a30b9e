//! What a link can do.

use transom_core::bridge::Counts;

use crate::{Counters, GpuIpc, PeerCopy, PeerPath, Protocol};

/// What a link can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerInfo {
    /// The longest message that this side sends in a slot.
    pub inline_limit: usize,
    /// The longest that it sends in one frame, and so the limit for a try call.
    pub inject_limit: usize,
    /// The longest that it sends without waiting for a match.
    pub eager_limit: usize,
    /// Whether this side pulls the peer's large messages. The other direction is the peer's to probe.
    pub peer_copy: PeerCopy,
    /// Whether large messages from GPU memory go by handle, or why not.
    pub gpu: GpuIpc,
    /// What carries its messages.
    pub path: PeerPath,
    /// What its bridge has done, if it has one.
    pub bridge: Option<Counts>,
    /// What has gone to it and come from it.
    pub counters: Counters,
}

impl PeerInfo {
    /// The protocol for a message of this length, between two sides with the same settings and rights.
    /// In place of peer copy, the receiver takes SAR whenever it measures that to be faster.
    /// In place of SAR, a message that fits two buffers is injected whenever two adjacent ones are free.
    pub fn protocol(&self, len: usize) -> Protocol {
        match len {
            _ if len > self.eager_limit && self.peer_copy == PeerCopy::On => Protocol::PeerCopy,
            _ if len > self.inject_limit => Protocol::Sar,
            _ if len > self.inline_limit => Protocol::Inject,
            _ => Protocol::Inline,
        }
    }
}
