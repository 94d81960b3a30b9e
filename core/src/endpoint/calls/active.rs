//! The calls about handlers.

use super::engine::Endpoint;
use crate::endpoint::error::Error;
use crate::endpoint::protocols::active::handlers::{Handler, Handlers, UnknownId};
use crate::link::Port;
use crate::served::Served;
use crate::transfer::CopyEngine;

impl<'s, P: Port + CopyEngine> Endpoint<'s, P> {
    /// Supplies the storage for active messages, before any peer is added. Ids index `handlers`, and
    /// `largest` is the longest payload that peers may send.
    ///
    /// Without a heap, `buffers` is cut into pieces of that size. One is for short messages, and up
    /// to 31 more, at least one, are for fetching longer ones. If the port's copies outlast a call,
    /// it must also outlive an endpoint that is forgotten.
    pub fn serve_active(
        &mut self,
        handlers: &'s mut [Option<Handler<'s>>],
        buffers: &'s mut [u8],
        largest: usize,
    ) -> Result<(), Error> {
        if !self.peers.table.indices().is_empty() {
            return Err(Error::bad_argument("a peer has been added already"));
        }
        self.shared.handlers = Handlers::new(handlers, buffers, largest).ok_or_else(|| {
            Error::bad_argument("the buffers do not hold two of the largest messages")
        })?;
        Ok(())
    }

    /// Sets or clears the handler for an id, and returns the former one.
    pub fn set_handler(
        &mut self,
        id: u32,
        handler: Option<Handler<'s>>,
    ) -> Result<Option<Handler<'s>>, Error> {
        self.shared.handlers.replace(id, handler)
    }

    /// Tells of the active messages that found no handler since the last call.
    #[inline]
    pub fn take_unknown_id(&mut self) -> Option<UnknownId> {
        self.shared.handlers.unknown.take().map(Served::into_inner)
    }
}
