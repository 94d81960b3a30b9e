//! Transom's engine: messages over shared memory, with no heap, OS, clock or sleep.
//!
//! Programs use it through a shim, such as `transom-linux`, which supplies the memory and the
//! doorbell. Each layer uses only those before it:
//!
//! 1. [`memory`] is the only code that touches shared bytes.
//! 2. [`fifo`] publishes slots, and [`freestack`] keeps track of free buffers.
//! 3. [`link`] joins two regions: frames, buffers, credit and wake-up.
//! 4. [`transfer`] moves one payload, with a small state machine for each protocol.
//! 5. [`endpoint`] serves many links: matching, queued sends and completions.
//!
//! `bridge` stands beside the link, and mirrors regions where no memory is shared.
//!
//! Nothing here trusts the peer. Whatever it writes, the worst result is a [`link::LinkError`].
//!
//! The FIFO, the freestack, [SAR](transfer::sar) and the [`layout`] can be used alone. What these
//! pages do not show, such as the endpoint's engine and the bridge, is public only for Transom's
//! own shims, and may change in any release.

#![no_std]
// A release image must hold no panic, and a peer must not be able to cause one.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)
)]

#[cfg(any(feature = "std", test))]
extern crate std;

#[doc(hidden)]
pub mod bridge;
pub mod endpoint;
pub mod fifo;
pub mod freestack;
pub mod link;
pub mod memory;
mod profile;
mod served;
mod trace;
pub mod transfer;

pub use transom_layout as layout;
