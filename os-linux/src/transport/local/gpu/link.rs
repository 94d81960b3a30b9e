//! Joins a link's handles to its socket and to its peer's life.

#![allow(unsafe_code)]

use transom_core::layout::Span;
use transom_core::transfer::{Copying, Ticket};

use super::state::Handles;
use crate::transport::gpu::{Ipc, Viewed};
use crate::transport::local::medium::Local;

impl Local {
    /// The handles, with any notice for this address read, unless their owner has gone.
    fn handles_for(&mut self, address: u64) -> Option<&mut Handles> {
        self.read_notices(|local| !local.gpu.as_ref().is_ok_and(|it| it.awaits(address)));
        self.is_peer_there().then_some(self.gpu.as_deref_mut().ok()?)
    }
}

impl Ipc for Local {
    fn expose(&mut self, bytes: *const [u8]) -> Option<u64> {
        let socket = self.exposing_socket()?.clone();
        self.gpu.as_mut().ok()?.expose(&socket, bytes)
    }

    unsafe fn start(&mut self, from: Span, to: *mut u8, gpu: Option<u32>) -> Copying {
        // SAFETY: the caller makes the same promise.
        let ticket =
            self.handles_for(from.address).and_then(|it| unsafe { it.start(from, to, gpu) });
        ticket.map_or(Copying::Declined, Copying::Running)
    }

    fn poll(&mut self, ticket: Ticket) -> Copying {
        match self.gpu.as_mut().map_or(Copying::Declined, |it| it.poll(ticket)) {
            // Nothing is promised of the memory of a process that has ended.
            Copying::Done if !self.is_peer_there() => Copying::Declined,
            copying => copying,
        }
    }

    fn finish(&mut self, ticket: Ticket) {
        self.gpu.iter_mut().for_each(|it| it.finish(ticket));
    }

    fn open_view(&mut self, view: u64, span: Span, gpu: u32) -> bool {
        self.handles_for(span.address).is_some_and(|it| it.open_view(view, span, gpu))
    }

    fn view(&self, view: u64) -> Option<Viewed> {
        self.gpu.as_ref().ok()?.view(view)
    }

    fn close_view(&mut self, view: u64) {
        self.gpu.iter_mut().for_each(|it| it.close_view(view));
    }
}
