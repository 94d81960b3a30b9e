//! Transom's static library for C firmware. `docs/firmware-c.md` is the guide, and `transom.h` the
//! reference. It also builds for a host, where its tests run.
//!
//! | Module | Holds |
//! |---|---|
//! | `hooks`, `window`, `memory` | the firmware's description of a link, as the parts that `transom-bare` asks for |
//! | `plain` | the plain link's calls |
//! | `setup`, `storage` | making and closing an endpoint, in the caller's memory |
//! | `call`, `events` | one call at a time under the lock hook, its sleep, and what it may find |
//! | `backend` | the calls that Linux has too, which come from `transom-c-core` |
//!
//! # Safety
//! The caller of each `extern "C"` function promises what the header asks.

#![cfg_attr(target_os = "none", no_std)]
#![deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)]
#![allow(unsafe_code)]

mod backend;
mod call;
mod events;
mod hooks;
mod memory;
mod plain;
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
