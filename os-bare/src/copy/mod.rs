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
mod pl081;

pub use copier::{Aperture, Copier};
pub use pl081::Pl081;
pub use transom_core::layout::SegmentRef;
pub use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Ticket};

/// A DMA controller that copies between this core's addresses. Cache upkeep is not its business.
///
/// # Safety
/// It touches only the bytes of the copies that it is given, and none of a copy's bytes once it has
/// said that the copy has ended or [`finish`](Self::finish) has returned.
pub unsafe trait Dma {
    /// The copies that it takes, or `None` for none.
    const LIMITS: Option<Limits>;

    /// As `LIMITS`, for a controller whose limits are known only at run time.
    fn limits(&self) -> Option<Limits> {
        Self::LIMITS
    }

    /// Begins a copy within the limits, or declines it, as when every channel is busy.
    ///
    /// # Safety
    /// Both ranges stay valid, and this side leaves `to` alone, until the copy has ended.
    unsafe fn start(&mut self, from: usize, to: usize, len: usize) -> Option<Ticket>;

    /// Looks at a copy in flight. One that failed is [`Copying::Declined`].
    fn poll(&mut self, ticket: Ticket) -> Copying;

    /// Ends a copy in flight, by stopping it or waiting for it.
    fn finish(&mut self, ticket: Ticket);
}

/// No DMA controller.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NoDma;

// SAFETY: it starts no copy.
unsafe impl Dma for NoDma {
    const LIMITS: Option<Limits> = None;

    unsafe fn start(&mut self, _: usize, _: usize, _: usize) -> Option<Ticket> {
        None
    }

    fn poll(&mut self, _: Ticket) -> Copying {
        Copying::Declined
    }

    fn finish(&mut self, _: Ticket) {}
}

/// A link's copy engine, with what the link needs to know of it. [`Copier`] is the usual one.
///
/// # Safety
/// What [`segment`](Self::segment) gives stays mapped, as the window's kind of memory, and no Rust
/// reference points into it.
pub unsafe trait Engine: CopyEngine {
    /// Whether it takes any job.
    const COPIES: bool = true;

    /// Learns the addresses of the two regions, before any job.
    fn set_regions(&mut self, own: usize, peer: usize) {
        let _ = (own, peer);
    }

    /// Whether it can pull from any memory of the peer's.
    fn pulls(&self) -> bool {
        false
    }

    /// Makes these bytes visible to the peer and returns their address, if the peer can pull them.
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        let _ = bytes;
        None
    }

    /// As `expose`, as a place in a segment that the peer may have.
    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef> {
        let _ = bytes;
        None
    }

    /// The peer's segment with this name, if this side may read it, and write it if `write`.
    fn segment(&self, name: u64, write: bool) -> Option<Aperture> {
        let _ = (name, write);
        None
    }
}

/// No engine, and none of the code for one: the CPU copies everything through the pool.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NoEngine;

// SAFETY: it starts no copy.
unsafe impl CopyEngine for NoEngine {}

// SAFETY: it has no segment.
unsafe impl Engine for NoEngine {
    const COPIES: bool = false;
}
