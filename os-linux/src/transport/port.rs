//! What Linux supplies for a link.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use transom_core::layout::Capabilities;
use transom_core::link::{self, Counters, PoolEntry};
use transom_core::memory::{self, Barrier, Coherent, Device};
use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Routes};

use crate::driver::status::Tally;
use crate::sys::copy;
use crate::transport::carrier::{Bridged, PeerPath};
use crate::transport::local::{Local, PeerCopy};
use crate::transport::window::{self, Attached};

/// The most that one kernel copy moves, so that deadlines and other peers are served in between.
const PULL_LIMIT: usize = 4 << 20;

/// All that the core offers beside messages.
pub(crate) const SERVICES: Capabilities =
    Capabilities::all().difference(Capabilities::MATCHING.union(Capabilities::PEER_COPY));

pub(crate) type Link = link::Link<Port>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Shared with a process.
    Local,
    /// The same, and long writes bypass the cache.
    Streaming,
    /// Coherent, but shared with an observer that only a system barrier reaches.
    Window,
    /// The same, and it takes aligned words only.
    Device,
}

/// A region of any kind. Words are accessed alike in all, so between processes the choice costs
/// one branch for each copy or barrier.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The `'static` is a fiction: the port owns the mappings, and the link owns the port.
    region: Coherent<'static>,
    kind: Kind,
}

impl Memory {
    pub(crate) const EMPTY: Self = Self { region: Coherent::EMPTY, kind: Kind::Local };

    /// # Safety
    /// As for [`Coherent::from_raw`], for as long as the result is used.
    pub(crate) unsafe fn local(base: NonNull<u8>, size: usize) -> Self {
        // SAFETY: the caller vouches for the memory.
        Self { region: unsafe { Coherent::from_raw(base, size) }, kind: Kind::Local }
    }

    /// # Safety
    /// As for [`local`](Self::local).
    pub(crate) unsafe fn window(base: NonNull<u8>, size: usize, device: bool) -> Self {
        let kind = if device { Kind::Device } else { Kind::Window };
        // SAFETY: the caller vouches for the memory.
        Self { kind, ..unsafe { Self::local(base, size) } }
    }

    fn device(&self) -> Option<Device> {
        // SAFETY: the constructors ask for all that a `Device` needs.
        (self.kind == Kind::Device).then(|| unsafe {
            Device::from_raw(self.region.base(), memory::Memory::size(&self.region))
        })
    }

    #[inline(always)]
    fn is_plain(&self, len: usize) -> bool {
        len < copy::LONG && self.kind != Kind::Device
    }

    #[inline(never)]
    fn read_other(&self, at: usize, to: &mut [u8]) {
        if let Some(device) = self.device() {
            memory::Memory::read(&device, at, to);
        } else if let Some(from) = self.region.range(at, to.len()) {
            // SAFETY: the source is within the region, which no `&mut` slice overlaps.
            unsafe { copy::copy(from.cast().as_ptr(), to.as_mut_ptr(), to.len(), false) }
        }
    }

    #[inline(never)]
    fn write_other(&self, at: usize, from: &[u8]) {
        let streaming = self.kind == Kind::Streaming;
        if let Some(device) = self.device() {
            memory::Memory::write(&device, at, from);
        } else if let Some(to) = self.region.range(at, from.len()) {
            // SAFETY: the target is within the region, which no slice of bytes overlaps.
            unsafe { copy::copy(from.as_ptr(), to.cast().as_ptr(), from.len(), streaming) }
        }
    }
}

impl memory::Memory for Memory {
    #[inline(always)]
    fn size(&self) -> usize {
        self.region.size()
    }

    #[inline(always)]
    fn load(&self, at: usize) -> u32 {
        self.region.load(at)
    }

    #[inline(always)]
    fn store(&self, at: usize, word: u32) {
        self.region.store(at, word);
    }

    #[inline(always)]
    fn barrier(&self, barrier: Barrier) {
        if self.kind == Kind::Local || barrier == Barrier::Compiler {
            barrier.between_cores();
        } else {
            std::hint::cold_path();
            Barrier::system();
        }
    }

    #[inline(always)]
    fn read(&self, at: usize, to: &mut [u8]) {
        if self.is_plain(to.len()) { self.region.read(at, to) } else { self.read_other(at, to) }
    }

    #[inline(always)]
    fn write(&self, at: usize, from: &[u8]) {
        match self.is_plain(from.len()) {
            true => self.region.write(at, from),
            false => self.write_other(at, from),
        }
    }

    // Processors drop a prefetch of Device memory.
    #[inline(always)]
    fn prefetch(&self, at: usize, write: bool) {
        self.region.prefetch(at, write);
    }

    #[inline(always)]
    fn plain(&self) -> Option<Coherent<'_>> {
        (self.kind == Kind::Local).then_some(self.region)
    }

    #[inline(always)]
    fn coherent(&self) -> Option<Coherent<'_>> {
        (self.kind != Kind::Device).then_some(self.region)
    }
}

pub(crate) enum Port {
    /// To a process on this host, which may be this one.
    Local(Box<Local>),
    /// To whatever is on the other side of a fixed window.
    Window(Box<Attached>),
    /// To the far side of a carrier.
    Bridged(Box<Bridged>),
}

impl Port {
    #[inline]
    pub fn local(&self) -> Option<&Local> {
        if let Self::Local(local) = self { Some(local) } else { None }
    }

    /// A local link has a bridge too, once it has fallen back to its socket.
    pub fn bridged(&self) -> Option<&Bridged> {
        match self {
            Self::Local(local) => local.bridged.as_ref(),
            Self::Window(_) => None,
            Self::Bridged(bridged) => Some(bridged),
        }
    }

    pub fn path(&self) -> PeerPath {
        match (self.bridged(), self) {
            (Some(bridged), _) => bridged.path,
            (None, Self::Window(_)) => PeerPath::Window,
            (None, _) => PeerPath::SharedMemory,
        }
    }

    pub fn peer_copy(&self) -> PeerCopy {
        match self {
            Self::Local(local) => local.peer_copy,
            Self::Window(window) => window.peer_copy(),
            Self::Bridged(_) => PeerCopy::Off,
        }
    }

    /// What keeps the bytes at `address` mapped when the link has gone.
    pub fn keep(&self, address: usize) -> Option<Arc<dyn Send + Sync>> {
        match (self.local().and_then(|local| local.mapping_at(address)), self) {
            (Some(mapping), _) => Some(mapping),
            (None, Self::Window(window)) => Some(window.keep()),
            (None, _) => self.bridged().map(Bridged::keep),
        }
    }

    #[inline(always)]
    pub fn tally(&mut self) -> &mut Tally {
        match self {
            Self::Local(local) => &mut local.tally,
            Self::Window(window) => &mut window.tally,
            Self::Bridged(bridged) => &mut bridged.tally,
        }
    }

    #[inline(always)]
    pub fn local_mut(&mut self) -> Option<&mut Local> {
        if let Self::Local(local) = self { Some(local) } else { None }
    }
}

impl link::Port for Port {
    type Memory = Memory;
    type Pool = Box<[PoolEntry]>;
    const CROWDS: bool = true;
    const SERVICES: Capabilities = SERVICES;

    fn ring(&mut self) {
        match self {
            Self::Local(local) => local.ring(),
            Self::Window(window) => window.ring(),
            Self::Bridged(bridged) => bridged.ring(),
        }
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        self.tally().counters()
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        self.local().is_none_or(|local| local.commit(offset, len))
    }

    #[inline(always)]
    fn fill(&mut self, own: &Memory, len: usize, copy: impl FnOnce(&Memory)) -> bool {
        match self.local_mut() {
            Some(local) => local.filler.fill(len, |streaming| {
                copy(&Memory { kind: if streaming { Kind::Streaming } else { own.kind }, ..*own })
            }),
            None => {
                copy(own);
                false
            }
        }
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        match self {
            Self::Local(local) => local.exposes.then(|| bytes.expose_provenance() as u64),
            Self::Window(window) => window.expose(bytes),
            Self::Bridged(_) => None,
        }
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        match self {
            Self::Local(local) => local.segment(name, write),
            Self::Window(window) if !write => window.segment(name),
            Self::Window(_) | Self::Bridged(_) => None,
        }
    }
}

// SAFETY: each copy stays within its job, and is over when `start` returns.
unsafe impl CopyEngine for Port {
    const RACES: bool = true;

    #[inline]
    fn routes(&mut self) -> Option<&mut Routes> {
        self.local_mut().filter(|local| local.peer_copy == PeerCopy::On).map(|it| &mut it.routes)
    }

    #[inline]
    fn limits(&self, job: &Job) -> Option<Limits> {
        let max = if self.local().is_some() { PULL_LIMIT } else { window::PULL_LIMIT };
        matches!(job, Job::Pull { .. }).then_some(Limits { align: 1, min: 1, max })
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        match (self, job) {
            // SAFETY: the caller vouches for `to`.
            (Self::Local(local), Job::Pull { from, to }) => unsafe { local.pull(from, to, len) },
            (Self::Window(window), Job::Pull { from, to }) => {
                // SAFETY: as above.
                window.pull(from, unsafe { std::slice::from_raw_parts_mut(to, len) })
            }
            _ => Copying::Declined,
        }
    }
}
