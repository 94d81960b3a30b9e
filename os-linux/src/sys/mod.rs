//! The shim proper: mapping, signalling, peer-memory copy, the clock and the poller.

pub(crate) mod cancel;
pub(crate) mod clock;
pub(crate) mod copy;
pub(crate) mod device;
pub(crate) mod dma_buf;
pub(crate) mod fd;
pub(crate) mod fork;
pub(crate) mod mapping;
pub(crate) mod memfd;
pub(crate) mod memory;
pub(crate) mod panics;
pub(crate) mod poller;
pub(crate) mod process;
pub(crate) mod tty;
