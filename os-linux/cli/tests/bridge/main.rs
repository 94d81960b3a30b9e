//! The carriers, the fallback and the relay, on real sockets, ttys and processes.

mod fallback;
mod relay;
mod serial;
mod streams;
mod support;
mod udp;
