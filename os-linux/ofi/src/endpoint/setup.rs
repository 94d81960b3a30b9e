//! Binding, enabling and closing.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicPtr;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};
use slab::Slab;
use transom_linux::{Config, Count, Counters, Geometry, Protocol, SetupError};

use super::state::{COUNTED, Endpoint, Import, Side};
use crate::abi::*;
use crate::address::{self, Address};
use crate::error::{Code, Result, require};
use crate::library::log;
use crate::limits::*;
use crate::network::{Local, Network};
use crate::resources::Resources;
use crate::settings::{announce, settings};

/// With fewer than this many, an endpoint does without those that it can.
const FEW_DESCRIPTORS: u64 = 64;

/// Returns the endpoint, its address, and whether it has a socket in the folder.
#[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
fn bind(address: Address, caps: u64) -> Result<(transom_linux::Endpoint, Address, bool)> {
    let address = if address.name().is_empty() { Address::unique() } else { address.own()? };
    let settings = settings();
    let has_descriptors =
        getrlimit(Resource::Nofile).current.is_none_or(|it| it >= FEW_DESCRIPTORS);
    let config = Config::new()
        .few_descriptors(!has_descriptors)
        .eager_limit(settings.eager_limit)
        // So that a message of up to 240 bytes needs no buffer, which would cost a second miss.
        .geometry(Geometry { slot_size: 256, ..Config::GEOMETRY })
        .peer_copy(settings.peer_copy)
        .max_peers(settings.max_peers)
        .reserve(settings.unexpected)
        .max_keys(MAX_REGIONS)
        .max_operations(MAX_OPERATIONS)
        .linger(LINGER);
    #[cfg(feature = "gpu")]
    let config = config.gpu(caps & FI_HMEM != 0);
    // Two namespaces may each have a service of one name, so those stay out of the folder.
    if let Some(folder) =
        settings.folder.as_ref().filter(|_| address.is_unique() && has_descriptors)
    {
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| address::sweep(folder));
        match config.clone().folder(folder).bind(address.name()) {
            Ok(transom) => return Ok((transom, address, true)),
            Err(why @ (SetupError::Os { .. } | SetupError::NameTooLong { .. })) => {
                log(FI_LOG_WARN, format_args!("no socket in FI_TRANSOM_FOLDER {folder:?}: {why}"));
            }
            Err(why) => return Err(why.into()),
        }
    }
    Ok((config.bind(address.name())?, address, false))
}

impl Endpoint {
    pub fn new(address: Address, caps: u64, [tx, rx]: [u64; 2]) -> Result<Self> {
        require(tx & !TRANSMIT_FLAGS == 0 && rx & !RECEIVE_FLAGS == 0, FI_EBADFLAGS)?;
        let (transom, address, is_in_folder) = bind(address, caps)?;
        let side = |flags| Side { flags, limit: settings().max_open, ..Side::default() };
        Ok(Self {
            network: None,
            transom,
            address,
            is_in_folder,
            tx: side(tx),
            rx: side(rx),
            min_multi_recv: INJECT_SIZE,
            caps,
            enabled: false,
            is_mixed: false,
            was_polled: false,
            vector: None,
            counters: Default::default(),
            routes: Default::default(),
            open: Default::default(),
            import: None,
            claims: FxHashMap::default(),
            accesses: None,
            writes: FxHashMap::default(),
        })
    }

    pub fn rename(&mut self, address: Address) -> Result {
        require(!self.enabled, FI_EOPBADSTATE)?;
        let address = address.own()?;
        if address != self.address {
            (self.transom, self.address, self.is_in_folder) = bind(address, self.caps)?;
            self.network = None;
        }
        Ok(())
    }

    /// Opens any network, whose name is part of the address. That waits until here because a queue
    /// that can be slept on is slower, and by now the bindings mostly tell whether one is needed.
    pub fn address(&mut self, resources: &Resources) -> Result<&Address> {
        let is_owned = self.caps & FI_PEER != 0 || self.import.is_some();
        if settings().network.is_some() && !is_owned && self.network.is_none() {
            let sources = self.sources();
            let sleeps = sources.iter().any(|&it| resources.waiter(it).fd().is_some());
            let network = Network::open(
                &self.address,
                self.caps & FI_MULTI_RECV != 0,
                sleeps || sources.is_empty(),
            );
            self.network = Some(Box::new(network.map_err(announce).or(Err(Code(FI_ENETDOWN)))?));
        }
        Ok(self.network.as_ref().map_or(&self.address, |it| &it.address))
    }

    /// `FI_GETOPSFLAG`, or with `set`, `FI_SETOPSFLAG`. `flags` names one side.
    pub fn default_flags(&mut self, flags: u64, set: bool) -> Result<u64> {
        let (side, allowed) = match flags & (FI_TRANSMIT | FI_RECV) {
            FI_TRANSMIT => (&mut self.tx, TRANSMIT_FLAGS),
            FI_RECV => (&mut self.rx, RECEIVE_FLAGS),
            _ => return Err(Code(FI_EINVAL)),
        };
        if set {
            require(flags & !(FI_TRANSMIT | FI_RECV | allowed) == 0, FI_EBADFLAGS)?;
            side.flags = flags & allowed;
        }
        Ok(side.flags)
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

    /// Leaves matching to another provider. `handle` is what the program holds of this endpoint.
    ///
    /// # Safety
    /// `context` outlasts the endpoint.
    pub unsafe fn bind_import(&mut self, context: *mut fid_peer_srx, handle: *mut fid) -> Result {
        require(self.import.is_none() && self.network.is_none(), FI_EINVAL)?;
        self.import = Some(Import {
            context,
            handle: Arc::new(AtomicPtr::new(handle)),
            used: Vec::new(),
            copied: 0,
        });
        (self.caps, self.rx.limit) = (self.caps | FI_SOURCE, 0);
        Ok(())
    }

    pub fn imported(&self) -> Option<*mut fid_peer_srx> {
        self.import.as_ref().map(|it| it.context)
    }

    /// What becomes readable when it has news.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.network.iter().filter_map(|it| it.descriptor()).chain([self.transom.as_fd()])
    }

    pub fn enable(&mut self, resources: &mut Resources) -> Result {
        require(!self.enabled, FI_EOPBADSTATE)?;
        require(self.vector.is_some(), FI_ENOAV)?;
        require(!self.sources().is_empty(), FI_ENOCQ)?;
        self.address(resources)?;
        let regions = &resources.regions;
        regions
            .by_key
            .iter()
            .try_for_each(|(&key, region)| region.add_to(key, &mut self.transom))?;
        if self.counter(FI_REMOTE_READ).or(self.counter(FI_REMOTE_WRITE)).is_some() {
            self.accesses = Some(self.transom.accesses());
        }
        self.is_mixed = self.accesses.is_some() || self.network.is_some() || self.import.is_some();
        self.enabled = true;
        regions.counters.keys().for_each(|&key| self.count_writes(key));
        if self.network.is_some() {
            resources.attend();
        }
        Ok(())
    }

    /// From now on, gives the writes to a region to its counter.
    pub fn count_writes(&mut self, key: u64) {
        self.accesses.get_or_insert(self.transom.accesses());
        self.writes.insert(key, self.transom.writes_by(key).unwrap_or(0));
        self.is_mixed = true;
    }

    pub fn withdraw(&mut self, resources: &mut Resources, key: u64) {
        self.count_accesses(resources);
        self.writes.remove(&key);
        if let Ok(own) = self.transom.remove_alias(key) {
            let _ = self.transom.withdraw(own);
        }
    }

    /// While it waits for the network, it makes progress on the `others` of its domain. Their peers may be
    /// waiting likewise.
    pub fn close(mut self, resources: &mut Resources, others: &mut Slab<Self>) {
        // All that the program could still be told of ends, so that closing does not wait for a match.
        // What was injected it counts as sent, and that goes on.
        for &(op, ticket) in self.open.tickets.iter().flatten() {
            if ticket.flags & FI_INJECT == 0 {
                self.transom.abort(op);
            }
        }
        self.end_import(resources);
        let (start, mut is_clean) = (Instant::now(), true);
        if let Some(network) = &mut self.network {
            network.say_goodbye();
            let mut moved_at = start;
            while !network.is_settled(moved_at.elapsed()) && start.elapsed() < LINGER {
                let local = &mut Local { transom: &mut self.transom, regions: &resources.regions };
                if network.linger(local) {
                    moved_at = Instant::now();
                } else if !Self::advance_all(others, resources) {
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
            network.drop_proxies(&mut self.transom);
            is_clean = network.is_settled(Duration::MAX);
        }
        if settings().report {
            self.report_traffic();
        }

        is_clean &= self.transom.close().is_ok();
        if !is_clean {
            announce(format_args!(
                "{} has closed, and after {LINGER:?} a peer had not taken all that was sent",
                self.address.name()
            ));
        }
    }

    fn report_traffic(&self) {
        let (all, name) = (self.transom.counters(), self.address.name());
        let proxied = self.network.as_ref().map_or(&[][..], |it| &it.proxied);
        for (way, verb) in ["sent", "received"].into_iter().enumerate() {
            let (mut messages, mut bytes, mut protocols) = (0, 0, String::new());
            for &protocol in Protocol::ALL.iter() {
                let of = |it: &Counters| [&it.sent, &it.received][way].by(protocol);
                // What has only stood for traffic on the network is left out.
                let count =
                    of(&all).messages - proxied.iter().map(|it| of(it).messages).sum::<u64>();
                bytes += of(&all).bytes - proxied.iter().map(|it| of(it).bytes).sum::<u64>();
                messages += count;
                if count != 0 {
                    protocols += &format!(", {protocol} {count}");
                }
            }
            announce(format_args!("{name} {verb} {messages} messages of {bytes} bytes{protocols}"));
            if let Some((Count { messages, bytes }, pieces)) =
                self.network.as_ref().map(|it| it.traffic[way])
            {
                announce(format_args!(
                    "{name} network-{verb} {messages} messages of {bytes} bytes, bulk {pieces}"
                ));
            }
        }
    }
}
