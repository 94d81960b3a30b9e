//! Looking at what has come, without receiving it. No call here waits.

use super::handle::Endpoint;
use crate::lock::Lock;
use crate::port::AnyPort;
use crate::services::Claim;
use crate::{Error, Filter, Message, PeerId};

impl<P: AnyPort, L: Lock, const LINKS: usize> Endpoint<'_, P, L, LINKS> {
    /// The unexpected message that a receive with this filter would get now. It stays where it is.
    pub fn peek(&self, filter: impl Into<Filter>) -> Option<Message> {
        self.with(|state| state.core.peek(filter.into()))?
    }

    /// As `peek`, and only a receive of the claim can then get it.
    pub fn claim(&self, filter: impl Into<Filter>) -> Option<Claim> {
        self.with(|state| state.core.claim(filter.into()))?
    }

    /// As `peek`, and the message is dropped. Its send succeeds.
    pub fn discard(&self, filter: impl Into<Filter>) -> Result<Message, Error> {
        self.act(|state| state.core.discard(filter.into()))
    }

    /// A peer that refused a try call and would now take it. It needs
    /// [`ROOM`](crate::services::ROOM).
    pub fn take_room(&self) -> Option<PeerId> {
        self.with(|state| state.core.take_room())?
    }
}
