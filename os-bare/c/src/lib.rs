//! Transom's static library for C firmware. The script `bundle` builds it for a target, with a file for
//! CMake and the headers, which are the reference. It also builds for a host, where its tests run.
//!
//! | Module | Holds |
//! |---|---|
//! | `hooks`, `copies`, `window`, `memory`, `port` | the firmware's description of a link, as the parts that the core asks for |
//! | `arena`, `monitor` | tables in the caller's memory, and one call at a time under the lock hook |
//! | `plain`, `channels` | the calls of the plain link, and of channels |
//! | `rpmsg` | the calls of `transom_rpmsg.h` |
//! | `events`, `call` | what a call on an endpoint may find, and its turns and sleep |
//! | `backend`, `counters` | the calls that Linux has too, most of which come from `transom-c-core` |
//! | `forever` | sends and receives without a timeout |
//! | `storage`, `setup` | making and closing an endpoint |
//!
//! # Safety
//! The caller of each `extern "C"` function promises what the header asks.

#![cfg_attr(target_os = "none", no_std)]
#![deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)]
#![allow(unsafe_code)]

mod arena;
mod backend;
mod call;
mod channels;
mod copies;
mod counters;
mod events;
mod forever;
mod hooks;
mod memory;
mod monitor;
mod plain;
mod port;
mod rpmsg;
mod setup;
mod storage;
mod window;

transom_c_core::export!(call::Call);

/// No call reaches it, so the linker drops it.
#[cfg(target_os = "none")]
#[panic_handler]
#[inline(never)]
fn panic(info: &core::panic::PanicInfo) -> ! {
    loop {
        // The optimiser must not drop a panic's traces, which the tests look for.
        core::hint::black_box(info);
    }
}
