//! What an endpoint keeps.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::time::Instant;

use rustc_hash::FxHashMap;
use transom_linux::{Accesses, Claim, OpId, PeerId};

use super::open::Open;
use crate::abi::*;
use crate::address::Address;
use crate::error::{Code, Result, require};
use crate::limits::TRANSMIT_FLAGS;
use crate::network::Network;
use crate::request::{Ticket, Transmit};
use crate::resources::{Resources, Source};
use crate::settings::Cap;

/// What a counter can be bound to, in the order of [`Endpoint::counters`].
pub const COUNTED: [u64; 6] =
    [FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE];

/// The transmitting or the receiving side.
#[derive(Default)]
pub struct Side {
    pub(super) queue: Option<usize>,
    /// `FI_COMPLETION`, unless each operation has to ask for its entry.
    pub(super) forced: u64,
    /// For the calls that take no flags.
    pub flags: u64,
    pub(super) open: usize,
    /// The most that may be open: 0 if another provider takes this side's calls.
    pub(super) limit: usize,
}

#[derive(Default)]
pub(super) struct Routes {
    /// By address.
    pub peers: Vec<Option<PeerId>>,
    /// By the peer's index.
    pub sources: Vec<Option<(PeerId, fi_addr_t)>>,
    /// Since when each service has been awaited, or `None` once it has been there.
    pub services: FxHashMap<fi_addr_t, Option<Instant>>,
    /// Since when connecting has failed for lack of a descriptor.
    pub short_since: Option<Instant>,
    /// The link to this endpoint's own address.
    pub itself: Option<PeerId>,
}

/// Another provider's shared receive context.
pub(super) struct Import {
    pub context: *mut fid_peer_srx,
    /// What the program holds of this endpoint, until that is closed.
    pub handle: Arc<AtomicPtr<fid>>,
    /// The owner's entries that can go back once their completions have.
    pub used: Vec<RxEntry>,
    /// The memory in the copies of messages that wait in its queue.
    pub copied: usize,
}

pub struct Endpoint {
    /// Dropped first, because its proxies are links of the next.
    pub network: Option<Box<Network>>,
    pub transom: transom_linux::Endpoint,
    pub(super) address: Address,
    /// Whether it has a socket in the folder.
    pub(super) is_in_folder: bool,
    pub tx: Side,
    pub rx: Side,
    pub min_multi_recv: usize,
    pub(super) caps: u64,
    pub(super) enabled: bool,
    /// Whether progress has more to look at than Transom's events.
    pub(super) is_mixed: bool,
    /// Whether the program has made progress since the background thread last looked.
    pub was_polled: bool,
    pub(super) vector: Option<usize>,
    pub(super) counters: [Option<usize>; COUNTED.len()],
    pub(super) routes: Routes,
    pub(super) open: Open,
    pub(super) import: Option<Import>,
    /// By the context of the peek that made each.
    pub(super) claims: FxHashMap<*mut c_void, Claim>,
    /// What the counters for remote accesses have been given, if there are any: in all, and by key.
    pub(super) accesses: Option<Accesses>,
    pub(super) writes: FxHashMap<u64, u32>,
}

impl Side {
    /// Fails unless another operation may begin.
    #[inline(always)]
    pub(super) fn admit(&self, resources: &Resources) -> Result {
        let full = self.queue.is_some_and(|queue| resources.queues[queue].is_full());
        if full || self.open >= self.limit { Err(self.refusal(full)) } else { Ok(()) }
    }

    #[cold]
    fn refusal(&self, is_queue_full: bool) -> Code {
        if self.limit == 0 {
            return Code(FI_EOPNOTSUPP);
        }
        (if is_queue_full { Cap::Queue } else { Cap::Open }).hit();
        Code(FI_EAGAIN)
    }
}

impl Endpoint {
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// For the calls that take no flags.
    #[inline(always)]
    pub fn plain(&self, to: fi_addr_t, context: *mut c_void) -> Transmit {
        Transmit { to, context, flags: self.tx.flags | self.tx.forced, data: 0 }
    }

    #[inline(always)]
    pub fn with_flags(
        &self,
        (to, context, data): (fi_addr_t, *mut c_void, u64),
        flags: u64,
    ) -> Result<Transmit> {
        require(flags & !(TRANSMIT_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE) == 0, FI_EBADFLAGS)?;
        Ok(Transmit { to, context, flags: flags | self.tx.forced, data })
    }

    #[inline(always)]
    pub(super) fn side(&mut self, kind: u64) -> &mut Side {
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

    /// The counter for the operations with this one of the [`COUNTED`] flags.
    #[inline(always)]
    pub(super) fn counter(&self, kind: u64) -> Option<usize> {
        self.counters[COUNTED.iter().position(|&counted| counted == kind)?]
    }

    /// The queues and counters that it is bound to, once each.
    pub fn sources(&self) -> Vec<Source> {
        let queues = [self.tx.queue, self.rx.queue].into_iter().flatten().map(Source::Queue);
        let mut sources = Vec::new();
        for source in queues.chain(self.counters.into_iter().flatten().map(Source::Counter)) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn vector(&self) -> Option<usize> {
        self.vector
    }

    /// Whether the program counts anything as sent that may still need this side.
    pub fn has_backlog(&self) -> bool {
        self.open.copies != 0 || self.network.as_ref().is_some_and(|it| it.has_backlog())
    }
}
