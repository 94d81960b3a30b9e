//! The shim proper: mapping, signalling, peer-memory copy, the clock and the poller.
//!
//! | Job | Parts |
//! |---|---|
//! | Mapping | `mapping`, `memfd`, `region`; `memory`, `copy`, `cache` and `dma_buf` for the accesses |
//! | Signalling | `doorbell` rings, and `poller` waits; `futex` does both |
//! | Peer copy | `process`, `liveness`, `ptrace`, `xpmem` |
//! | Copies by a device | `dsa` |
//! | GPU memory | `gpu` |
//! | Descriptors | `fd`, `socket`, `device`, `tty`, `rpmsg` |
//! | The rest | `cancel`, `clock`, `fork`, `panics`, `signals`, `ticks` |

pub(crate) mod activation;
pub(crate) mod cache;
pub(crate) mod cancel;
pub(crate) mod clock;
pub(crate) mod copy;
pub(crate) mod device;
pub(crate) mod dma_buf;
pub(crate) mod doorbell;
#[cfg(feature = "dsa")]
pub(crate) mod dsa;
pub(crate) mod fd;
pub(crate) mod fork;
pub(crate) mod futex;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod liveness;
pub(crate) mod mapping;
pub(crate) mod memfd;
pub(crate) mod memory;
mod pace;
pub(crate) mod panics;
pub(crate) mod poller;
pub(crate) mod process;
pub(crate) mod ptrace;
pub(crate) mod region;
mod round;
pub(crate) mod rpmsg;
pub(crate) mod signals;
pub(crate) mod socket;
mod stores;
pub(crate) mod ticks;
pub(crate) mod tty;
pub(crate) mod waker;
#[cfg(feature = "xpmem")]
pub(crate) mod xpmem;
