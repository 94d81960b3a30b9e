//! What the Linux shim adds to the core: names, handshakes, waiting and peer copy.

mod connecting;
mod names;
mod peer_copy;
mod support;
mod waiting;
