//! What the Linux shim adds to the core: names, handshakes, waiting and peer copy, also with peers
//! that die, stall or lie.

mod connecting;
mod containers;
mod counters;
mod deaths;
mod forks;
mod futex_waits;
mod handshakes;
mod housekeeping;
mod limits;
mod machines;
mod memory;
mod names;
mod neighbours;
mod operations;
mod packing;
mod panics;
mod peer_copy;
mod polling;
mod routes;
mod scale;
mod segments;
mod stalls;
mod steps;
mod strangers;
mod support;
mod waiting;
