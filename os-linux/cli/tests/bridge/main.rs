//! The carriers, the fallback and the relay, on real sockets, ttys and processes.

mod fallback;
mod relay;
mod serial;
mod support;
mod udp;
