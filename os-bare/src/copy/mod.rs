//! Large messages by peer copy and by DMA.
//!
//! Two cores that can read each other's memory declare it as [`Aperture`]s. A message that lies in
//! one is then copied once, straight into the receiver's buffer. A [`Dma`] controller can make that
//! copy, and those in and out of the pool for SAR, while the endpoint goes on with other work.
//! Whatever it declines or fails, the CPU copies.
//!
//! With [`SEGMENTS`](crate::services::SEGMENTS), each aperture is also a segment, whose name is its
//! `shared` address. The peer can then read a message in place, and do RMA on it without the owner
//! by a key that [`with_segment`](crate::services::Key::with_segment) has given that name.

#![allow(unsafe_code)]

mod copier;
mod dma;
mod engine;
mod pl081;

pub use copier::Copier;
pub use dma::{Dma, NoDma};
pub use engine::{Aperture, Engine, NoEngine};
pub use pl081::Pl081;
pub use transom_core::layout::SegmentRef;
pub use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Ticket};
