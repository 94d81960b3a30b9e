//! Protocols that lie on top of Transom's messages, as state machines without I/O, clock or heap.
//!
//! What rustdoc hides is public only for Transom's own crates, and may change in any release.

#![no_std]
// A firmware image must hold no panic, and a peer must not be able to cause one.
#![cfg_attr(
    not(test),
    deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)
)]

#[cfg(any(test, feature = "alloc"))]
extern crate alloc;
#[cfg(test)]
extern crate std;

#[doc(hidden)]
pub mod call;
#[doc(hidden)]
pub mod channel;
pub mod node;
#[doc(hidden)]
pub mod ring;
