//! Progress: Transom's events and the network's, each to its operation.

use std::ffi::c_void;

use slab::Slab;
use transom_linux::{Completion, End, Error, Event, NoCancel, Written};

use super::open::Extra;
use super::state::Endpoint;
use crate::abi::*;
use crate::buffers::{Buffers, copied};
use crate::error::{Code, name_cap};
use crate::library::log;
use crate::network::{Local, Outcome};
use crate::request::{Arrival, IMPORTED, NETWORKED, PART, SENT, Ticket};
use crate::resources::Resources;
use crate::settings::{Cap, lacks_room};

/// How often a poll that lingers looks for a message: about a quarter of a microsecond.
const LOOKS: u32 = 256;

impl Endpoint {
    /// Returns whether anything moved. If it `lingers`, it waits a moment for an expected message.
    #[inline(always)]
    pub fn progress(&mut self, resources: &mut Resources, lingers: bool) -> bool {
        self.was_polled = true;
        if self.is_mixed {
            return self.progress_mixed(resources);
        }
        let moved = self.transom.poll_next(if lingers && self.rx.open != 0 { LOOKS } else { 0 });
        let completed = self.take_successes(resources);
        // Whatever waits behind those can have the next call.
        if !completed && self.transom.has_event() {
            self.take_events(resources);
        }
        moved | completed
    }

    /// Returns whether there were any.
    #[inline(always)]
    fn take_successes(&mut self, resources: &mut Resources) -> bool {
        let mut any = false;
        while let Some(done) = self.transom.queued_success() {
            self.on_completion(resources, done);
            any = true;
        }
        any
    }

    #[inline(never)]
    fn progress_mixed(&mut self, resources: &mut Resources) -> bool {
        let with_network = self.network.as_mut().is_some_and(|it| it.is_due());
        let offered = self.import.is_some() && self.offer_all(resources);
        let moved = self.advance(resources, with_network);
        self.hand_back(resources);
        moved | offered
    }

    /// Progress that calls no owner, and so is safe in any thread.
    #[inline(always)]
    pub fn advance(&mut self, resources: &mut Resources, with_network: bool) -> bool {
        let mut moved = false;
        if let Some(network) = self.network.as_mut().filter(|_| with_network) {
            moved = network
                .poll(&mut Local { transom: &mut self.transom, regions: &resources.regions });
        }
        moved |= self.transom.poll(0);
        self.take_successes(resources);
        if self.transom.has_event() {
            self.take_events(resources);
        }
        if self.accesses.is_some() {
            self.count_accesses(resources);
        }
        if self.network.as_ref().is_some_and(|it| it.is_busy() || !it.outcomes.is_empty()) {
            self.flush_network(resources);
        }
        moved
    }

    /// [`advance`](Self::advance), on each of these that is enabled.
    pub fn advance_all(all: &mut Slab<Self>, resources: &mut Resources) -> bool {
        let enabled = all.iter_mut().filter(|(_, it)| it.is_enabled());
        enabled.fold(false, |moved, (_, it)| it.advance(resources, true) | moved)
    }

    /// Sends what the last events have caused, and reports what has ended.
    pub(super) fn flush_network(&mut self, resources: &mut Resources) {
        let Some(network) = &mut self.network else { return };
        if network.is_busy() {
            let mut local = Local { transom: &mut self.transom, regions: &resources.regions };
            network.visit_busy(&mut local, &NoCancel::enter());
            if network.is_busy() {
                resources.attend();
            }
        }
        self.take_outcomes(resources);
    }

    pub(super) fn take_outcomes(&mut self, resources: &mut Resources) {
        while let Some(outcome) = self.network.as_mut().and_then(|it| it.outcomes.pop_front()) {
            match outcome {
                Outcome::Transmitted(ticket, error) => {
                    self.tx.open -= 1;
                    self.end_transmit(resources, &ticket, error);
                }
                // A discard has had its entry.
                Outcome::Received(ticket, ..) if ticket.flags & FI_DISCARD != 0 => {}
                Outcome::Received(ticket, message, error) => {
                    self.end_receive(resources, &ticket, Some(message), error)
                }
                // A receive that has matched goes on.
                Outcome::Drained(proxy) => {
                    for &(op, ticket) in self.open.tickets.iter().flatten() {
                        if ticket.flags & NETWORKED != 0
                            && matches!(self.open.extra(op), Extra::Room(_, source) if source == Some(proxy))
                        {
                            self.transom.cancel(op);
                        }
                    }
                }
                Outcome::Accessed { peer, key, kind, len, data } => {
                    self.count(resources, kind, false);
                    let counter =
                        resources.regions.counters.get(&key).filter(|_| kind == FI_REMOTE_WRITE);
                    counter.inspect(|&&index| resources.counters[index].add(false, 1));
                    data.inspect(|&data| self.written(resources, peer, len, data));
                }
            }
        }
    }

    /// What the background thread does at each [`TICK`](crate::network::TICK).
    pub fn tick(&mut self, resources: &Resources) {
        if let Some(network) = &mut self.network {
            network.tick(&mut Local { transom: &mut self.transom, regions: &resources.regions });
        }
    }

    /// Whether a sleep on its descriptors misses nothing.
    pub fn arm(&mut self, resources: &mut Resources) -> bool {
        self.advance(resources, true);
        self.check_room();
        !self.has_offers() && self.network.as_mut().is_none_or(|it| it.arm()) && self.transom.arm()
    }

    /// Looks for the reason why nothing moves.
    #[cold]
    pub fn check_room(&self) {
        if lacks_room(&self.transom) {
            Cap::Unexpected.hit();
        }
    }

    pub fn cancel(&mut self, resources: &mut Resources, context: *mut c_void) {
        if context.is_null() {
            return;
        }
        let is_it = |it: &Ticket| it.context == context && it.flags & (SENT | PART) == 0;
        if let Some(&(op, _)) = self.open.tickets.iter().flatten().find(|(_, it)| is_it(it)) {
            self.transom.cancel(op);
        } else if let Some(network) = &mut self.network {
            network.cancel(context);
        }
        self.take_events(resources);
        self.take_outcomes(resources);
    }

    /// [`Endpoint::resume`] may have completed at once.
    pub fn finish_resuming(&mut self, resources: &mut Resources) {
        self.take_events(resources);
        self.hand_back(resources);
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
                self.written(resources, peer, len, data)
            }
            Event::Joined(peer) => self.welcome(resources, peer),
            Event::Left(peer, end) => {
                if !matches!(end, End::Closed | End::Disconnected) {
                    let name = self.transom.peer_name(peer).unwrap_or_default();
                    log(FI_LOG_WARN, format_args!("{name:?}: {end}"));
                }
                self.routes.forget(peer);
            }
            Event::Rejected(why) => {
                log(FI_LOG_WARN, format_args!("turned a peer away: {why}"));
                name_cap(&why);
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn on_completion(&mut self, resources: &mut Resources, done: Completion) {
        let Some(slot @ &mut Some((_, ticket))) = self.open.tickets.get_mut(done.op.index()) else {
            return self.on_stray(copied(done));
        };
        if !done.more {
            *slot = None;
            self.side(ticket.kind).open -= 1;
        }
        match done.result {
            _ if ticket.kind & FI_RECV == 0 => {
                self.on_transmit(resources, copied(ticket), copied(done))
            }
            Ok(message) if ticket.flags & (FI_MULTI_RECV | NETWORKED | IMPORTED) == 0 => {
                self.received(resources, &ticket, message.into());
            }
            _ => self.on_receive(resources, copied(ticket), copied(done)),
        }
    }

    #[inline(never)]
    fn on_stray(&mut self, done: Completion) {
        if let Some(network) = &mut self.network {
            network.on_completion(done);
        }
    }

    #[inline(never)]
    fn on_receive(&mut self, resources: &mut Resources, mut ticket: Ticket, done: Completion) {
        ticket.start = ticket.start.wrapping_byte_add(done.offset);
        ticket.capacity = ticket.capacity.saturating_sub(done.offset);
        let extra = if ticket.flags & (NETWORKED | IMPORTED) != 0 {
            self.open.extra(done.op)
        } else {
            Extra::None
        };
        if ticket.flags & FI_MULTI_RECV != 0 && !done.more {
            // The program must hear that it has its buffer back.
            (ticket.kind, ticket.flags) = (ticket.kind | FI_MULTI_RECV, FI_COMPLETION);
        }
        let (message, error) = match done.result {
            Ok(message) => (Some(message.into()), 0),
            Err(Error::Truncated { peer, tag, len }) => {
                (Some(Arrival { peer, tag, len: len as usize, data: done.data }), 0)
            }
            Err(error) => (None, Code::from(error).0),
        };
        match (extra, message, &mut self.network) {
            (Extra::Room(buffers, _), Some(found), Some(network))
                if network.session_of(found.peer).is_some() =>
            {
                network.deliver(found, ticket, &buffers);
                return self.take_outcomes(resources);
            }
            (Extra::Room(_, Some(source)), None, Some(network)) if network.is_drained(source) => {
                return self.end_receive(resources, &ticket, None, FI_ECONNRESET);
            }
            (Extra::Imported(entry), ..) => {
                self.import.iter_mut().for_each(|it| it.used.push(entry))
            }
            _ => {}
        }
        self.end_receive(resources, &ticket, message, error);
    }

    #[inline(never)]
    fn on_transmit(&mut self, resources: &mut Resources, ticket: Ticket, done: Completion) {
        #[cfg(feature = "gpu")]
        let mut done = done;
        if done.buffer.capacity() != 0
            && let Extra::Copy(peer, results) = self.open.extra(done.op)
        {
            let results = if done.result.is_ok() { results } else { Buffers::NONE };
            let former = &done.buffer[done.buffer.len() - results.len()..];
            #[cfg(not(feature = "gpu"))]
            results.fill(former);
            #[cfg(feature = "gpu")]
            if let Err(error) = results.fill_any(&self.transom, former) {
                done.result = Err(error);
            }
            self.open.return_copy(peer, done.buffer);
        }
        match done.result {
            Ok(message) if ticket.kind & FI_SEND != 0 => {
                self.on_sent(resources, ticket, message.peer)
            }
            result => {
                self.end_transmit(resources, &ticket, result.err().map_or(0, |it| Code::from(it).0))
            }
        }
    }
}
