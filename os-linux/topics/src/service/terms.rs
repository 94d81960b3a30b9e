//! What clients and servers agree on.

use transom_patterns::ring::{Limits, MAX_HELD};

use crate::link::Settings;

/// The most calls of one client, and the most requests or replies that wait in a ring.
pub(super) const MAX_CALLS: usize = 256;
pub(super) const MAX_CLIENTS: usize = 1024;
/// Marks the label of a reply that only says that there is none.
pub(super) const UNANSWERED: u64 = 1 << 63;

/// What the name of a server's socket starts with.
pub(crate) const PREFIX: &str = "service/";

pub(super) fn address(settings: &Settings) -> [String; 1] {
    [[PREFIX, &settings.name].concat()]
}

pub(super) fn limits(settings: &Settings) -> Limits {
    let backlog = settings.max_backlog as u64;
    Limits { depth: MAX_CALLS as u32, held: MAX_HELD, history: 0, backlog }
}
