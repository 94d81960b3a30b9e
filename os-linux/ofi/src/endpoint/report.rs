//! How the ends of operations become entries and counts.

use std::ffi::c_int;

use transom_linux::PeerId;

use super::state::{Endpoint, Side};
use crate::abi::*;
use crate::buffers::copied;
use crate::error::Code;
use crate::request::{Arrival, PART, SENT, Ticket};
use crate::resources::{Entry, Resources};

impl Side {
    /// Queues an entry, if it is an error or its operation's flags ask for it.
    #[inline(always)]
    pub(super) fn report(&self, resources: &mut Resources, flags: u64, entry: Entry) {
        if let Some(queue) = self.queue
            && (flags & FI_COMPLETION != 0 || entry.error != 0)
        {
            resources.queues[queue].push(entry);
        }
    }
}

impl Endpoint {
    #[inline(always)]
    pub(super) fn count(&self, resources: &mut Resources, kind: u64, failed: bool) {
        if let Some(index) = self.counter(kind) {
            let counter = &mut resources.counters[index];
            counter.add(failed, 1);
            counter.untold += u64::from(failed && resources.is_unasked);
        }
    }

    /// The entry for a message that has been received or found.
    #[inline(always)]
    pub(super) fn describe(
        &mut self,
        resources: &Resources,
        ticket: &Ticket,
        message: Arrival,
    ) -> Entry {
        let mut entry = Entry::of(ticket, message.data);
        (entry.fields.len, entry.fields.tag) = (message.len, message.tag);
        Entry { source: self.source(resources, message.peer), ..entry }
    }

    /// Ends a receive whose message has fitted.
    #[inline(always)]
    pub(super) fn received(
        &mut self,
        resources: &mut Resources,
        ticket: &Ticket,
        message: Arrival,
    ) {
        let entry = self.describe(resources, ticket, message);
        self.count(resources, FI_RECV, false);
        self.rx.report(resources, ticket.flags, entry);
    }

    /// Ends any receive. `error` is 0 if as much of the message has moved as there was room for.
    #[inline(never)]
    pub(super) fn end_receive(
        &mut self,
        resources: &mut Resources,
        ticket: &Ticket,
        message: Option<Arrival>,
        error: c_int,
    ) {
        let entry = match message.filter(|_| error == 0) {
            Some(message) if message.len <= ticket.capacity => {
                return self.received(resources, ticket, message);
            }
            Some(message) => Entry {
                error: FI_ETRUNC,
                overflow: message.len - ticket.capacity,
                ..self.describe(resources, ticket, Arrival { len: ticket.capacity, ..message })
            },
            None => Entry { error, ..Entry::of(ticket, None) },
        };
        self.count(resources, FI_RECV, true);
        self.rx.report(resources, ticket.flags, entry);
    }

    /// Tells of a peer's write that has brought data.
    pub(super) fn written(
        &mut self,
        resources: &mut Resources,
        peer: PeerId,
        len: usize,
        data: u64,
    ) {
        let mut entry =
            Entry::new(std::ptr::null_mut(), FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
        (entry.fields.len, entry.fields.data) = (len, data);
        entry.source = self.source(resources, peer);
        self.rx.report(resources, FI_COMPLETION, entry);
    }

    /// Completes a send that is out, or waits for the peer to have it if that was asked for.
    #[inline(always)]
    pub(super) fn on_sent(&mut self, resources: &mut Resources, ticket: Ticket, peer: PeerId) {
        if ticket.flags & FI_DELIVERY_COMPLETE == 0 {
            self.transmitted(resources, &ticket, 0);
        } else {
            self.await_receipt(resources, copied(ticket), peer);
        }
    }

    #[inline(never)]
    fn await_receipt(&mut self, resources: &mut Resources, ticket: Ticket, peer: PeerId) {
        match self.transom.post_receipt(peer) {
            Ok(op) => {
                self.keep(op, Ticket { flags: ticket.flags & FI_COMPLETION | SENT, ..ticket })
            }
            Err(error) => self.transmitted(resources, &ticket, Code::from(error).0),
        }
    }

    #[inline(always)]
    fn transmitted(&mut self, resources: &mut Resources, ticket: &Ticket, error: c_int) {
        self.count(resources, ticket.kind & (FI_SEND | FI_READ | FI_WRITE), error != 0);
        self.tx.report(resources, ticket.flags, Entry { error, ..Entry::of(ticket, None) });
    }

    /// Ends any send or access, or one part of it.
    pub(super) fn end_transmit(
        &mut self,
        resources: &mut Resources,
        ticket: &Ticket,
        error: c_int,
    ) {
        if ticket.flags & PART == 0 {
            return self.transmitted(resources, ticket, error);
        }
        let whole = &mut self.open.wholes[ticket.context.addr()];
        (whole.left, whole.error) =
            (whole.left - 1, if whole.error == 0 { error } else { whole.error });
        if whole.left == 0 {
            let whole = self.open.wholes.remove(ticket.context.addr());
            self.transmitted(resources, &whole.ticket, whole.error);
        }
    }

    /// Gives the counters for remote accesses what Transom has run since the last call.
    pub fn count_accesses(&mut self, resources: &mut Resources) {
        let Some(before) = self.accesses else { return };
        let now = *self.accesses.insert(self.transom.accesses());
        let (reads, writes) =
            (now.reads.wrapping_sub(before.reads), now.writes.wrapping_sub(before.writes));
        for (kind, new) in [(FI_REMOTE_READ, reads), (FI_REMOTE_WRITE, writes)] {
            self.counter(kind).inspect(|&index| resources.counters[index].add(false, new.into()));
        }
        for (key, seen) in self.writes.iter_mut().filter(|_| writes != 0) {
            let now = self.transom.writes_by(*key).unwrap_or(*seen);
            let new = now.wrapping_sub(std::mem::replace(seen, now));
            resources.counters[resources.regions.counters[key]].add(false, new.into());
        }
    }
}
