//! What the Linux shim adds to the core: names, handshakes, waiting and peer copy.

mod connecting;
mod counters;
mod names;
mod peer_copy;
mod polling;
mod support;
mod waiting;
