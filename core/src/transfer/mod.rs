//! How one payload moves: a small state machine for each protocol.
//!
//! | Protocol | Payload | Where |
//! |---|---|---|
//! | inline | fits the slot | `eager` |
//! | inject | fits one buffer, or between processes two | `eager` |
//! | SAR | any length, in a pipeline of buffers | [`sar`] |
//! | peer copy | large, from one user buffer to the other | `pull` |
//!
//! For small firmware, a `plain` link is these first three and nothing else, and a `short` one the
//! first two.
//!
//! A platform's [`CopyEngine`] makes the peer copies, and may make those of SAR too (`offload`).

pub mod atomic;
mod choice;
#[doc(hidden)]
pub mod eager;
mod engine;
pub(crate) mod fallback;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod offload;
#[doc(hidden)]
pub mod plain;
pub(crate) mod pull;
mod routes;
pub mod sar;
#[doc(hidden)]
pub mod short;
mod spans;
#[cfg(feature = "gpu")]
pub(crate) mod staging;

#[doc(hidden)]
pub use choice::Choice;
#[doc(hidden)]
pub use engine::{BATCH, Piece};
pub use engine::{CopyEngine, Copying, Job, Limits, Ticket};
#[cfg(feature = "gpu")]
#[doc(hidden)]
pub use gpu::Copier;
#[doc(hidden)]
pub use routes::Routes;
pub use spans::{Sink, Spans};
