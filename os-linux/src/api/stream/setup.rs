//! The endpoint under a listener or a stream.

use std::sync::Arc;

use crate::api::endpoint::shared::Marks;
use crate::{Config, Endpoint, SetupError};

/// How far a writer can get ahead of its reader, as with a socket's buffer.
const AHEAD: usize = 256 << 10;

/// The id and header of the active message that says that its sender reads no more. A peer that
/// has no handler for it drops it.
pub(super) const DEAF: (u32, u64) = (255, u64::from_le_bytes(*b"SHUT_RD\0"));

/// An endpoint for a listener if it has a name, and else for one stream. It marks the peers that
/// read no more.
pub(super) fn endpoint(
    mut config: Config,
    name: Option<&str>,
) -> Result<(Endpoint, Arc<Marks>), SetupError> {
    config.reserve_per_peer.get_or_insert(AHEAD);
    let config = if name.is_some() { config } else { config.max_peers(1) };
    let (mut endpoint, deaf) = (Endpoint::with_config(config, name)?, Arc::<Marks>::default());
    let marks = deaf.clone();
    let handled = endpoint.set_handler(DEAF.0, move |notice| {
        if notice.header == DEAF.1 {
            marks.set(notice.peer, true);
        }
    });
    handled.expect("the id is below the limit");
    Ok((endpoint, deaf))
}
