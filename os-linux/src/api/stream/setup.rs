//! The endpoint under a listener or a stream.

use crate::{Config, Endpoint, SetupError};

/// How far a writer can get ahead of its reader, as with a socket's buffer.
const AHEAD: usize = 256 << 10;

/// An endpoint for a listener if it has a name, and else for one stream.
pub(super) fn endpoint(mut config: Config, name: Option<&str>) -> Result<Endpoint, SetupError> {
    config.reserve_per_peer.get_or_insert(AHEAD);
    Endpoint::with_config(if name.is_some() { config } else { config.max_peers(1) }, name)
}
