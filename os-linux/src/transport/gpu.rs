//! What a link between processes does with GPU memory, as its port sees it.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use transom_core::layout::Span;
use transom_core::transfer::{Copying, Ticket};

/// The most that one copy moves between GPUs. An abort waits for the copy in flight.
const BETWEEN_GPUS: usize = 256 << 20;

/// As `BETWEEN_GPUS`, to host memory. The driver may make that copy before it returns.
const TO_HOST: usize = 4 << 20;

pub(crate) fn pull_limit(gpu: Option<u32>) -> usize {
    if gpu.is_some() { BETWEEN_GPUS } else { TO_HOST }
}

/// Bytes of a peer's allocation, and what keeps them mapped.
pub(crate) type Viewed = (NonNull<[u8]>, Arc<dyn Send + Sync>);

/// A medium that passes GPU allocations by handle. All that it declines is staged.
pub(crate) trait Ipc {
    /// The address under which the peer finds these bytes.
    fn expose(&mut self, bytes: *const [u8]) -> Option<u64>;

    /// Begins a copy from such an address of the peer's, to a buffer on this GPU or on the host.
    ///
    /// # Safety
    /// The buffer stays valid and unused until the copy has ended.
    unsafe fn start(&mut self, from: Span, to: *mut u8, gpu: Option<u32>) -> Copying;

    fn poll(&mut self, ticket: Ticket) -> Copying;

    /// Waits for a copy whose result is not wanted.
    fn finish(&mut self, ticket: Ticket);

    /// Maps a peer's bytes for the view with this name, if it can.
    fn open_view(&mut self, view: u64, span: Span, gpu: u32) -> bool;

    fn view(&self, view: u64) -> Option<Viewed>;

    fn close_view(&mut self, view: u64);
}
