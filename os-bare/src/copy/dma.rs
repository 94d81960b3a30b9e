//! What a DMA controller must do.

use transom_core::transfer::{Copying, Limits, Ticket};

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
