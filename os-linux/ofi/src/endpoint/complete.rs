//! Open operations, and how their ends become entries and counts.

use std::ffi::c_void;

use transom_linux::{Completion, End, Error, Event, Message, OpId, PeerId, Written};

use super::{Buffers, Endpoint, MAX_OPEN, Side};
use crate::abi::*;
use crate::domain::{Entry, Resources};
use crate::error::{Code, Result, require};
use crate::library::log;

/// What an operation's completion must say.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub context: *mut c_void,
    /// The entry's flags, which say what kind of operation it is.
    pub kind: u64,
    /// The operation's flags.
    pub flags: u64,
    /// A receive's buffer.
    pub start: *mut c_void,
    pub capacity: usize,
}

impl Ticket {
    #[inline(always)]
    pub fn new(context: *mut c_void, kind: u64, flags: u64) -> Self {
        Self { context, kind, flags, start: std::ptr::null_mut(), capacity: 0 }
    }
}

/// The open operations, by their index. One that has no ticket ends without a word.
#[derive(Default)]
pub(super) struct Open {
    tickets: Vec<Option<(OpId, Ticket)>>,
    /// Where fetching atomics put their results.
    results: Vec<Buffers>,
    /// Emptied buffers, for operations that need a copy.
    spare: Vec<Vec<u8>>,
    /// How many such copies are out.
    copies: usize,
}

/// The most copies at a time.
const MAX_COPIES: usize = 1024;

impl Open {
    pub fn take_copy(&mut self) -> Result<Vec<u8>> {
        require(self.copies < MAX_COPIES, FI_EAGAIN)?;
        self.copies += 1;
        // Having capacity is what tells a copy from the empty buffer of a raw operation.
        Ok(self.spare.pop().unwrap_or_else(|| Vec::with_capacity(64)))
    }

    pub fn return_copy(&mut self, mut copy: Vec<u8>) {
        copy.clear();
        self.spare.push(copy);
        self.copies -= 1;
    }

    pub fn expect_results(&mut self, op: OpId, results: Buffers) {
        self.results.resize(self.results.len().max(op.index() + 1), Buffers::NONE);
        self.results[op.index()] = results;
    }
}

impl Side {
    /// Fails unless another operation may begin.
    #[inline(always)]
    pub(super) fn admit(&self, resources: &Resources) -> Result {
        let full = self.queue.is_some_and(|queue| resources.queues[queue].is_full());
        require(!full && self.open < MAX_OPEN, FI_EAGAIN)
    }
}

impl Endpoint {
    #[inline(always)]
    fn side(&mut self, kind: u64) -> &mut Side {
        if kind & FI_RECV != 0 { &mut self.rx } else { &mut self.tx }
    }

    #[inline(always)]
    pub(super) fn keep(&mut self, op: OpId, ticket: Ticket) {
        self.side(ticket.kind).open += 1;
        let tickets = &mut self.open.tickets;
        if tickets.len() <= op.index() {
            tickets.resize(op.index() + 1, None);
        }
        tickets[op.index()] = Some((op, ticket));
    }

    pub fn cancel(&mut self, resources: &mut Resources, context: *mut c_void) {
        let mut open = self.open.tickets.iter().flatten();
        if let Some(&(op, _)) = open.find(|(_, it)| it.context == context && !context.is_null()) {
            self.transom.cancel(op);
            self.take_events(resources);
        }
    }

    /// Ends all that the program could still be told of, so that closing does not wait for a match.
    /// What was injected it counts as sent, and that goes on.
    pub(super) fn discard_open(&mut self) {
        for &(op, ticket) in self.open.tickets.iter().flatten() {
            if ticket.flags & FI_INJECT == 0 {
                self.transom.abort(op);
            }
        }
    }

    /// Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self, resources: &mut Resources) -> bool {
        let moved = self.transom.progress();
        if self.accesses.is_some() {
            self.count_accesses(resources);
        }
        self.take_events(resources);
        moved
    }

    #[inline(always)]
    fn take_events(&mut self, resources: &mut Resources) {
        while let Some(event) = self.transom.queued_event() {
            match event {
                Event::Completed(done) => self.on_completion(resources, done),
                other => self.on_event(resources, other),
            }
        }
    }

    #[inline(never)]
    fn on_event(&mut self, resources: &mut Resources, event: Event) {
        match event {
            Event::Written(Written { peer, len, data, .. }) => {
                let flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
                let mut entry = Entry::new(std::ptr::null_mut(), flags);
                (entry.fields.len, entry.fields.data) = (len, data);
                entry.source = self.source(resources, peer);
                self.rx.queue.inspect(|&queue| resources.queues[queue].push(entry));
            }
            Event::Left(peer, end) => {
                if end != End::Closed {
                    let name = self.transom.peer_name(peer).unwrap_or_default();
                    log(FI_LOG_WARN, format_args!("{name:?}: {end}"));
                }
                self.routes.forget(peer);
            }
            Event::Rejected(why) => log(FI_LOG_WARN, format_args!("turned a peer away: {why}")),
            _ => {}
        }
    }

    #[inline(never)]
    fn count_accesses(&mut self, resources: &mut Resources) {
        let now = self.transom.accesses();
        let before = self.accesses.replace(now).unwrap_or(now);
        let reads = (FI_REMOTE_READ, now.reads.wrapping_sub(before.reads));
        for (kind, new) in [reads, (FI_REMOTE_WRITE, now.writes.wrapping_sub(before.writes))] {
            self.counter(kind).inspect(|&index| resources.counters[index].add(false, new.into()));
        }
    }

    #[inline(always)]
    fn on_completion(&mut self, resources: &mut Resources, done: Completion) {
        let Some(slot) = self.open.tickets.get_mut(done.op.index()) else { return };
        let Some((_, ticket)) = *slot else { return };
        if !done.more {
            *slot = None;
            self.side(ticket.kind).open -= 1;
        }
        if ticket.kind & FI_RECV != 0 {
            self.on_receive(resources, ticket, &done);
        } else {
            self.on_transmit(resources, ticket, done);
        }
    }

    #[inline(always)]
    fn on_receive(&mut self, resources: &mut Resources, mut ticket: Ticket, done: &Completion) {
        ticket.start = ticket.start.wrapping_byte_add(done.offset);
        if ticket.flags & FI_MULTI_RECV != 0 && !done.more {
            // The program must hear that it has its buffer back.
            (ticket.kind, ticket.flags) = (ticket.kind | FI_MULTI_RECV, FI_COMPLETION);
        }
        let entry = match done.result {
            Ok(message) => self.describe(resources, &ticket, &message),
            Err(error) => {
                let mut entry = Entry { error: Code::from(error).0, ..ticket.entry(done.data) };
                if let Error::Truncated { tag, len, .. } = error {
                    let placed = ticket.capacity.saturating_sub(done.offset);
                    (entry.fields.tag, entry.fields.len) = (tag, placed);
                    entry.overflow = (len as usize).saturating_sub(placed);
                }
                entry
            }
        };
        self.count(resources, FI_RECV, entry.error != 0);
        self.rx.report(resources, ticket.flags, entry);
    }

    /// The entry for a message that has been received or found.
    #[inline(always)]
    pub(super) fn describe(
        &mut self,
        resources: &Resources,
        ticket: &Ticket,
        message: &Message,
    ) -> Entry {
        let mut entry = ticket.entry(message.data);
        (entry.fields.len, entry.fields.tag) = (message.len, message.tag);
        Entry { source: self.source(resources, message.peer), ..entry }
    }

    fn on_transmit(&mut self, resources: &mut Resources, ticket: Ticket, done: Completion) {
        if done.buffer.capacity() != 0 {
            if ticket.kind == FI_ATOMIC | FI_READ && done.result.is_ok() {
                let results = &self.open.results[done.op.index()];
                results.fill(&done.buffer[done.buffer.len() - ticket.capacity..]);
            }
            self.open.return_copy(done.buffer);
        }
        match done.result {
            Ok(message) => self.on_sent(resources, ticket, message.peer),
            Err(error) => self.finish(resources, &ticket, Code::from(error).0),
        }
    }

    /// Completes an operation that is out, or waits for the peer to have it if that was asked for.
    #[inline(always)]
    pub(super) fn on_sent(&mut self, resources: &mut Resources, ticket: Ticket, peer: PeerId) {
        if ticket.flags & FI_DELIVERY_COMPLETE == 0 || ticket.kind & FI_SEND == 0 {
            return self.finish(resources, &ticket, 0);
        }
        match self.transom.post_receipt(peer) {
            Ok(op) => self.keep(op, Ticket { flags: ticket.flags & FI_COMPLETION, ..ticket }),
            Err(error) => self.finish(resources, &ticket, Code::from(error).0),
        }
    }

    #[inline(always)]
    fn finish(&mut self, resources: &mut Resources, ticket: &Ticket, error: i32) {
        self.count(resources, ticket.kind & (FI_SEND | FI_READ | FI_WRITE), error != 0);
        self.tx.report(resources, ticket.flags, Entry { error, ..ticket.entry(None) });
    }

    #[inline(always)]
    fn count(&self, resources: &mut Resources, kind: u64, failed: bool) {
        if let Some(index) = self.counter(kind) {
            resources.counters[index].add(failed, 1);
        }
    }
}

impl Ticket {
    #[inline(always)]
    pub fn entry(&self, data: Option<u64>) -> Entry {
        let flags = self.kind | if data.is_some() { FI_REMOTE_CQ_DATA } else { 0 };
        let mut entry = Entry::new(self.context, flags);
        (entry.fields.buf, entry.fields.data) = (self.start, data.unwrap_or(0));
        entry
    }
}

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
