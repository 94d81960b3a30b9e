//! Receives, and looks at unexpected messages.

use std::ffi::c_void;

use transom_linux::{Error, Filter, OpId, PeerId};

use super::open::Extra;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::{Buffers, copied};
use crate::error::{Code, Result, require};
use crate::limits::RECEIVE_FLAGS;
use crate::request::{NETWORKED, Receive, Ticket};
use crate::resources::{Entry, Resources};

const PROBES: u64 = FI_PEEK | FI_CLAIM | FI_DISCARD;
/// Flags that ask for no more than every receive does.
const NEEDLESS: u64 = FI_MORE | FI_REMOTE_CQ_DATA | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;

impl Endpoint {
    #[inline(always)]
    pub fn receive(&mut self, resources: &mut Resources, how: Receive, buffers: Buffers) -> Result {
        require(how.flags & !(RECEIVE_FLAGS | PROBES | NEEDLESS) == 0, FI_EBADFLAGS)?;
        self.rx.admit(resources)?;
        let ticket =
            Ticket::receive(how.context, how.tag.is_some(), how.flags | self.rx.forced, &buffers);
        if how.flags & PROBES != 0 {
            return self.probe(resources, copied(how), copied(ticket), &copied(buffers));
        } else if how.flags & FI_MULTI_RECV != 0 && self.network.is_some() {
            // The matcher has the bytes of no other messages from the network.
            require(how.tag.is_none() && self.caps & FI_MULTI_RECV != 0, FI_EBADFLAGS)?;
        }
        let filter = self.direct(resources, how.filter(), how.from)?;
        let op = match self.post_receive(filter, how.flags, &buffers) {
            Ok(op) => op,
            Err(error) => self.receive_again(
                resources,
                copied(how),
                &copied(buffers),
                copied((filter.source(), error)),
            )?,
        };
        self.keep_receive((op, filter.source()), ticket, buffers);
        Ok(())
    }

    #[inline(always)]
    fn keep_receive(
        &mut self,
        (op, source): (OpId, Option<PeerId>),
        mut ticket: Ticket,
        buffers: Buffers,
    ) {
        if let Some(network) = &self.network {
            self.open.set_extra(op, Extra::Room(copied(buffers), source));
            ticket.flags |= NETWORKED;
            if source.is_some_and(|peer| network.is_drained(peer)) {
                self.transom.cancel(op);
            }
        }
        self.keep(op, ticket);
    }

    #[inline(always)]
    fn post_receive(&mut self, filter: Filter, flags: u64, room: &Buffers) -> Result<OpId, Error> {
        if flags & FI_MULTI_RECV == 0 {
            self.transom.post_recv_raw(filter, room.spans())
        } else {
            self.transom.post_multi_recv_raw(
                copied(filter.packed()),
                copied(*room).spans(),
                self.min_multi_recv,
            )
        }
    }

    /// A source that has gone may have a successor.
    #[cold]
    fn receive_again(
        &mut self,
        resources: &Resources,
        how: Receive,
        buffers: &Buffers,
        (source, error): (Option<PeerId>, Error),
    ) -> Result<OpId> {
        self.routes.forget(source.ok_or(error)?);
        let filter = self.direct(resources, how.filter(), how.from)?;
        Ok(self.post_receive(filter, how.flags, buffers)?)
    }

    #[inline(never)]
    fn probe(
        &mut self,
        resources: &mut Resources,
        how: Receive,
        ticket: Ticket,
        buffers: &Buffers,
    ) -> Result {
        require(how.flags & FI_MULTI_RECV == 0, FI_EBADFLAGS)?;
        let claimed = self.claims.get(&how.context).map(|&claim| Filter::from(claim));
        let directed = |this: &mut Self| this.direct(resources, how.filter(), how.from);
        let found = match (how.flags & FI_PEEK != 0, how.flags & (FI_CLAIM | FI_DISCARD)) {
            (true, 0) => directed(self).map(|filter| self.transom.peek(filter))?,
            (true, FI_DISCARD) => directed(self).map(|filter| self.transom.discard(filter))?.ok(),
            (true, FI_CLAIM) => {
                require(!how.context.is_null() && claimed.is_none(), FI_EINVAL)?;
                let claim = directed(self).map(|filter| self.transom.claim(filter))?;
                self.claims.extend(claim.map(|claim| (how.context, claim)));
                claim.map(|claim| claim.message)
            }
            (false, FI_CLAIM) => {
                let op =
                    self.transom.post_recv_raw(claimed.ok_or(Code(FI_EINVAL))?, buffers.spans());
                return self
                    .end_claim(how.context, op)
                    .map(|op| self.keep_receive((op, None), ticket, *buffers));
            }
            (false, flags) if flags & FI_CLAIM != 0 => {
                let message = self.transom.discard(claimed.ok_or(Code(FI_EINVAL))?);
                Some(self.end_claim(how.context, message)?)
            }
            _ => return Err(Code(FI_EBADFLAGS)),
        };
        let ticket = Ticket::new(how.context, ticket.kind, ticket.flags);
        let entry = match found {
            Some(found) => {
                let mut message = found.into();
                if let Some(network) =
                    self.network.as_mut().filter(|it| it.session_of(found.peer).is_some())
                {
                    message = network.identify(message);
                    if how.flags & FI_DISCARD != 0 {
                        network.deliver(found.into(), ticket, &Buffers::NONE);
                        resources.attend();
                    }
                }
                self.describe(resources, &ticket, message)
            }
            None => Entry { error: FI_ENOMSG, ..Entry::of(&ticket, None) },
        };
        // Its entry is all that a look is for, so it always has one.
        self.rx.report(resources, FI_COMPLETION, entry);
        Ok(())
    }

    /// Forgets a claim, unless the call that used it can be repeated.
    fn end_claim<T>(&mut self, context: *mut c_void, result: Result<T, Error>) -> Result<T> {
        if !matches!(result, Err(Error::TooManyOperations(_))) {
            self.claims.remove(&context);
        }
        Ok(result?)
    }
}
