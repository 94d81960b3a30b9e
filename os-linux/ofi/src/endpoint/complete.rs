//! Open operations, and how their ends become entries and counts.

use std::ffi::c_void;

use transom_linux::{Completion, End, Error, Event, Message, OpId, PeerId, Written};

use super::{Buffers, Endpoint, MAX_OPEN, Side, copied};
use crate::abi::*;
use crate::domain::{Entry, Resources};
use crate::error::{Code, Result, require};
use crate::library::log;

/// How often a poll that lingers looks for a message: about a quarter of a microsecond.
const LOOKS: u32 = 256;

/// A ticket's flag, in the bits that libfabric leaves to providers: its message has gone, and only
/// the receipt is open.
const SENT: u64 = 1 << 63;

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
        let is_it = |it: &Ticket| it.context == context && it.flags & SENT == 0;
        if let Some(&(op, _)) = open.find(|(_, it)| is_it(it) && !context.is_null()) {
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

    /// Returns whether anything moved. If it `lingers`, it waits a moment for an expected message.
    #[inline(always)]
    pub fn progress(&mut self, resources: &mut Resources, lingers: bool) -> bool {
        let moved = self.transom.poll(if lingers && self.rx.open != 0 { LOOKS } else { 0 });
        if self.accesses.is_some() {
            self.count_accesses(resources);
        }
        let mut completed = false;
        while let Some(done) = self.transom.queued_completion() {
            self.on_completion(resources, done);
            completed = true;
        }
        // Those that come after completions are not urgent.
        if !completed {
            self.take_events(resources);
        }
        moved | completed
    }

    #[inline(never)]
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
            Event::Joined(peer) => self.welcome(resources, peer),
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
            self.on_transmit(resources, copied(ticket), copied(done));
        }
    }

    #[inline(always)]
    fn on_receive(&mut self, resources: &mut Resources, mut ticket: Ticket, done: &Completion) {
        ticket.start = ticket.start.wrapping_byte_add(done.offset);
        if ticket.flags & FI_MULTI_RECV != 0 && !done.more {
            // The program must hear that it has its buffer back.
            (ticket.kind, ticket.flags) = (ticket.kind | FI_MULTI_RECV, FI_COMPLETION);
        }
        match done.result {
            Ok(message) => {
                let entry = self.describe(resources, &ticket, &message);
                self.count(resources, FI_RECV, false);
                self.rx.report(resources, ticket.flags, entry);
            }
            Err(error) => {
                ticket.capacity = ticket.capacity.saturating_sub(done.offset);
                self.fail_receive(resources, copied(ticket), copied(error), done.data);
            }
        }
    }

    #[cold]
    fn fail_receive(
        &self,
        resources: &mut Resources,
        ticket: Ticket,
        why: Error,
        data: Option<u64>,
    ) {
        let mut entry = Entry { error: Code::from(why).0, ..ticket.entry(data) };
        if let Error::Truncated { tag, len, .. } = why {
            (entry.fields.tag, entry.fields.len) = (tag, ticket.capacity);
            entry.overflow = (len as usize).saturating_sub(ticket.capacity);
        }
        self.count(resources, FI_RECV, true);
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

    #[inline(never)]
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
            self.finish(resources, &ticket, 0);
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
