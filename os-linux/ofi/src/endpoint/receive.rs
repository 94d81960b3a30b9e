//! Receives, and looks at unexpected messages.

use std::ffi::c_void;

use transom_linux::{Error, Filter, OpId, PeerId};

use super::complete::Ticket;
use super::{Buffers, Endpoint, RECEIVE_FLAGS, copied};
use crate::abi::*;
use crate::domain::{Entry, Resources};
use crate::error::{Code, Result, require};

const PROBES: u64 = FI_PEEK | FI_CLAIM | FI_DISCARD;
/// Flags that ask for no more than every receive does.
const NEEDLESS: u64 = FI_MORE | FI_REMOTE_CQ_DATA | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;

#[derive(Clone, Copy)]
pub struct Receive {
    pub from: fi_addr_t,
    /// The tag, and the bits of it to ignore.
    pub tag: Option<(u64, u64)>,
    pub context: *mut c_void,
    pub flags: u64,
}

impl Receive {
    #[inline(always)]
    fn filter(&self) -> Filter {
        self.tag.map_or(Filter::UNTAGGED, |(tag, ignore)| Filter::tag(tag).ignore(ignore))
    }
}

impl Endpoint {
    #[inline(always)]
    pub fn receive(&mut self, resources: &mut Resources, how: Receive, buffers: Buffers) -> Result {
        require(how.flags & !(RECEIVE_FLAGS | PROBES | NEEDLESS) == 0, FI_EBADFLAGS)?;
        self.rx.admit(resources)?;
        let kind = FI_RECV | if how.tag.is_some() { FI_TAGGED } else { FI_MSG };
        let ticket = Ticket::new(how.context, kind, how.flags | self.rx.forced);
        let ticket = Ticket { start: buffers.start(), capacity: buffers.len(), ..ticket };
        if how.flags & PROBES != 0 {
            return self.probe(resources, copied(how), copied(ticket), &copied(buffers));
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
        self.keep(op, ticket);
        Ok(())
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
                return self.end_claim(how.context, op).map(|op| self.keep(op, ticket));
            }
            (false, flags) if flags & FI_CLAIM != 0 => {
                let message = self.transom.discard(claimed.ok_or(Code(FI_EINVAL))?);
                Some(self.end_claim(how.context, message)?)
            }
            _ => return Err(Code(FI_EBADFLAGS)),
        };
        let ticket = Ticket::new(how.context, ticket.kind, ticket.flags);
        let entry = match found {
            Some(message) => self.describe(resources, &ticket, &message),
            None => Entry { error: FI_ENOMSG, ..ticket.entry(None) },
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
