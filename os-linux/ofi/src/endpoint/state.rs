//! An endpoint: one of Transom's, and what it is bound to.

mod atomic;
mod buffers;
mod complete;
mod receive;
mod routes;
mod transmit;

use std::collections::HashMap;
use std::ffi::c_void;
use std::io::Write;

pub use atomic::{AtomicRequest, AtomicStyle};
pub use buffers::Buffers;
use complete::Open;
pub use receive::Receive;
use routes::Routes;
pub use transmit::{Target, Transmit};
use transom_linux::{Accesses, Claim, Config, Count, Geometry, Protocol};

use crate::abi::*;
use crate::address::Address;
use crate::domain::{Domain, MAX_REGIONS, Resources, Source};
use crate::error::{Code, Result, require};
use crate::library::settings;

/// The most that is copied before a call returns, and that fits a peer's first credit.
pub const INJECT_SIZE: usize = 8192;
/// The most operations that are open in each direction.
pub const MAX_OPEN: usize = 1 << 16;
/// The flags that can be an endpoint's default.
pub const TRANSMIT_FLAGS: u64 = (FI_COMPLETION | FI_INJECT)
    | (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE);
pub const RECEIVE_FLAGS: u64 = FI_COMPLETION | FI_MULTI_RECV;
/// What a counter can be bound to, in the order of [`Endpoint::counters`].
const COUNTED: [u64; 6] = [FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE];

/// The transmitting or the receiving side.
#[derive(Default)]
pub struct Side {
    queue: Option<usize>,
    /// `FI_COMPLETION`, unless each operation has to ask for its entry.
    forced: u64,
    /// For the calls that take no flags.
    pub flags: u64,
    open: usize,
}

pub struct Endpoint {
    pub transom: transom_linux::Endpoint,
    pub address: Address,
    pub tx: Side,
    pub rx: Side,
    pub min_multi_recv: usize,
    caps: u64,
    enabled: bool,
    vector: Option<usize>,
    counters: [Option<usize>; COUNTED.len()],
    routes: Routes,
    open: Open,
    /// By the context of the peek that made each.
    claims: HashMap<*mut c_void, Claim>,
    /// What the counters for remote accesses have been given, if there are any.
    accesses: Option<Accesses>,
}

/// An argument for a slow way, which is then put in memory only if that way is taken.
#[inline(always)]
fn copied<T>(value: T) -> T {
    std::hint::black_box(value)
}

fn bind(address: Address) -> Result<(transom_linux::Endpoint, Address)> {
    let address = if address.name().is_empty() { Address::unique() } else { address };
    let settings = settings();
    let config = Config::new()
        .eager_limit(settings.eager_limit)
        // So that a message of up to 240 bytes needs no buffer, which would cost a second miss.
        .geometry(Geometry { slot_size: 256, ..Config::GEOMETRY })
        .peer_copy(settings.peer_copy)
        .max_peers(settings.max_peers)
        .reserve(settings.unexpected)
        .max_keys(MAX_REGIONS)
        // The rest is for receipts, the events of writes, and the messages in multi-receive buffers.
        .max_operations(4 * MAX_OPEN);
    Ok((config.bind(address.name())?, address))
}

impl Endpoint {
    pub fn new(address: Address, caps: u64, [tx, rx]: [u64; 2]) -> Result<Self> {
        require(tx & !TRANSMIT_FLAGS == 0 && rx & !RECEIVE_FLAGS == 0, FI_EBADFLAGS)?;
        let (transom, address) = bind(address)?;
        Ok(Self {
            transom,
            address,
            tx: Side { flags: tx, ..Side::default() },
            rx: Side { flags: rx, ..Side::default() },
            min_multi_recv: INJECT_SIZE,
            caps,
            enabled: false,
            vector: None,
            counters: Default::default(),
            routes: Routes::default(),
            open: Open::default(),
            claims: HashMap::new(),
            accesses: None,
        })
    }

    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn rename(&mut self, address: Address) -> Result {
        require(!self.enabled, FI_EOPBADSTATE)?;
        if address != self.address {
            (self.transom, self.address) = bind(address)?;
        }
        Ok(())
    }

    /// The queues and counters that it reports to, once each.
    fn sources(&self) -> Vec<Source> {
        let queues = [self.tx.queue, self.rx.queue].into_iter().flatten().map(Source::Queue);
        let mut sources = Vec::new();
        for source in queues.chain(self.counters.into_iter().flatten().map(Source::Counter)) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    /// Whether it is bound to `source`, enabled or not.
    pub fn uses(&self, source: Source) -> bool {
        self.sources().contains(&source)
    }

    pub fn bind_vector(&mut self, vector: usize) -> Result {
        require(self.vector.is_none(), FI_EINVAL)?;
        self.vector = Some(vector);
        Ok(())
    }

    pub fn bind_queue(&mut self, queue: usize, flags: u64) -> Result {
        require(flags & !(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) == 0, FI_EBADFLAGS)?;
        let mut sides = [(FI_TRANSMIT, &mut self.tx), (FI_RECV, &mut self.rx)];
        require(sides.iter().all(|(bit, it)| flags & bit == 0 || it.queue.is_none()), FI_EINVAL)?;
        for (_, side) in sides.iter_mut().filter(|(bit, _)| flags & bit != 0) {
            side.queue = Some(queue);
            side.forced = if flags & FI_SELECTIVE_COMPLETION == 0 { FI_COMPLETION } else { 0 };
        }
        Ok(())
    }

    pub fn bind_counter(&mut self, counter: usize, flags: u64) -> Result {
        require(COUNTED.iter().fold(flags, |rest, bit| rest & !bit) == 0, FI_EBADFLAGS)?;
        let kinds = (0..COUNTED.len()).filter(|&kind| flags & COUNTED[kind] != 0);
        require(kinds.clone().all(|kind| self.counters[kind].is_none()), FI_EINVAL)?;
        kinds.for_each(|kind| self.counters[kind] = Some(counter));
        Ok(())
    }

    /// The counter for the operations with this one of the [`COUNTED`] flags.
    #[inline(always)]
    fn counter(&self, kind: u64) -> Option<usize> {
        self.counters[COUNTED.iter().position(|&counted| counted == kind)?]
    }

    fn report_traffic(&self) {
        let counters = self.transom.counters();
        let mut lines = String::new();
        for (verb, traffic) in [("sent", counters.sent), ("received", counters.received)] {
            let (name, Count { messages, bytes }) = (self.address.name(), traffic.total());
            lines += &format!("transom: {name} {verb} {messages} messages of {bytes} bytes");
            for &protocol in Protocol::ALL.iter().filter(|&&it| traffic.by(it).messages != 0) {
                lines += &format!(", {protocol} {}", traffic.by(protocol).messages);
            }
            lines.push('\n');
        }
        // One write, so that the lines of several ranks do not mix.
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }
}

impl Domain {
    pub fn enable(&mut self, index: usize) -> Result {
        let (endpoint, resources) = (&mut self.endpoints[index], &mut self.resources);
        require(!endpoint.enabled, FI_EOPBADSTATE)?;
        let (vector, sources) = (endpoint.vector.ok_or(Code(FI_ENOAV))?, endpoint.sources());
        require(!sources.is_empty(), FI_ENOCQ)?;
        self.regions.add_to(&mut endpoint.transom)?;
        sources.iter().try_for_each(|&source| resources.waiter(source).watch(&endpoint.transom))?;
        sources.iter().for_each(|&source| resources.endpoints_of(source).push(index));
        resources.vectors[vector].endpoints.push(index);
        if endpoint.counter(FI_REMOTE_READ).or(endpoint.counter(FI_REMOTE_WRITE)).is_some() {
            endpoint.accesses = Some(endpoint.transom.accesses());
        }
        endpoint.enabled = true;
        Ok(())
    }

    pub fn is_vector_bound(&self, vector: usize) -> bool {
        self.endpoints.iter().any(|(_, endpoint)| endpoint.vector == Some(vector))
    }

    pub fn close_endpoint(&mut self, index: usize) {
        let mut endpoint = self.endpoints.remove(index);
        let resources: &mut Resources = &mut self.resources;
        for source in endpoint.sources() {
            resources.waiter(source).forget(&endpoint.transom);
            resources.endpoints_of(source).retain(|&other| other != index);
        }
        if let Some(vector) = endpoint.vector {
            resources.vectors[vector].endpoints.retain(|&other| other != index);
        }
        endpoint.discard_open();
        if settings().report {
            endpoint.report_traffic();
        }
    }
}
