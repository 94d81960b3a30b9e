//! What Linux supplies for a link: the core's port, over whichever medium a transport has put there.

#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Waker;

use transom_core::bridge::Counts;
use transom_core::endpoint;
use transom_core::layout::Capabilities;
#[cfg(feature = "gpu")]
use transom_core::layout::Span;
use transom_core::link::{self, Addresses, Counters, PoolEntry, Profile};
#[cfg(any(feature = "gpu", feature = "dsa"))]
use transom_core::transfer::Ticket;
use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Piece, Routes};

use super::segment::{Backing, Passed};
use crate::sys::copy::{Access, Copier};
use crate::sys::memory::Memory;
#[cfg(feature = "dsa")]
use crate::sys::{dsa, mapping::Mapping};
use crate::{GpuIpc, PeerCopy, PeerPath};

/// The most that one kernel copy moves, so that deadlines and other peers are served in between.
pub(crate) const PULL_LIMIT: usize = 4 << 20;

/// All that the core offers beside messages.
pub(crate) const SERVICES: Capabilities = <Port as link::Port>::PROFILE.services;

pub(crate) type Link = link::Link<Port>;
/// The `'static` is a fiction: the handlers live exactly as long as the engine that holds this.
pub(crate) type Core = endpoint::Endpoint<'static, Port>;

/// A transport's half of one link. It owns the mappings of the link's regions. The defaults are
/// those of a medium that can only ring.
pub(crate) trait Medium: Any + Send {
    /// Wakes the peer, and never blocks.
    fn ring(&mut self);

    /// As `ring`, but it may leave the system call to what it returns.
    fn ring_later(&mut self) -> Option<Waker> {
        self.ring();
        None
    }

    /// What keeps the bytes at `address` mapped when the link has gone.
    fn keep(&self, address: usize) -> Option<Arc<dyn Send + Sync>>;

    /// Gets memory for a part of this side's region, before its first use.
    fn commit(&mut self, _offset: usize, _len: usize) -> bool {
        true
    }

    /// Whether the peer rings on a descriptor of its own, which tells who rang.
    fn rings_by_name(&self) -> bool {
        false
    }

    fn peer_copy(&self) -> PeerCopy {
        PeerCopy::Off
    }

    /// Where the peer can pull these bytes from, if it can.
    fn expose(&self, _bytes: *const [u8]) -> Option<u64> {
        None
    }

    /// What chooses between peer copy and SAR, where both can be had.
    fn routes(&mut self) -> Option<&mut Routes> {
        None
    }

    /// The most that one [`pull`](Self::pull) moves, or 0 if none is worth a try.
    fn pull_limit(&self) -> usize {
        PULL_LIMIT
    }

    /// # Safety
    /// `len` bytes at `to` are writable, and no Rust reference covers them.
    unsafe fn pull(&mut self, _from: u64, _to: *mut u8, _len: usize) -> Copying {
        Copying::Declined
    }

    /// # Safety
    /// As for [`pull`](Self::pull), for each.
    unsafe fn pull_all(&mut self, _pieces: &[Piece]) -> bool {
        false
    }

    /// What passes GPU memory by handle, if anything does.
    #[cfg(feature = "gpu")]
    fn gpu(&mut self) -> Option<&mut dyn super::gpu::Ipc> {
        None
    }

    /// Whether that works with a peer that has these capabilities.
    fn gpu_status(&self, _peer: Capabilities) -> GpuIpc {
        GpuIpc::Off
    }

    /// The shared memory that is one end of this job, if a device may reach it.
    #[cfg(feature = "dsa")]
    fn mapping(&mut self, _job: &Job) -> Option<Arc<Mapping>> {
        None
    }

    /// What XPMEM has done, or why nothing, if it was asked for.
    #[cfg(feature = "xpmem")]
    fn xpmem_status(&self) -> Option<String> {
        None
    }

    /// A segment of the peer's.
    fn segment(&mut self, _name: u64, _write: bool) -> Option<&Memory> {
        None
    }

    /// The peer's name for a segment of this side's, if it can have one.
    fn pass(&mut self, _segment: &Arc<Backing>) -> Option<Arc<Passed>> {
        None
    }

    /// Whether every frame that the link has published is in memory that the peer reads.
    fn is_delivered(&self) -> bool {
        true
    }

    /// What the link's bridge has done, if it has one.
    fn counts(&self) -> Option<Counts> {
        None
    }
}

/// A link's way to its counters. They lie where an inspector can see them, or else in a spare place.
pub(crate) struct Tally {
    counters: NonNull<Counters>,
    spare: Vec<Counters>,
}

impl Tally {
    fn new() -> Self {
        let mut spare = vec![Counters::default()];
        Self { counters: NonNull::from_mut(&mut spare[0]), spare }
    }

    /// # Safety
    /// The place stays valid while the link runs, and no reference to it lasts across a call of the core.
    pub unsafe fn move_to(&mut self, place: Option<NonNull<Counters>>) {
        self.counters = place.unwrap_or_else(|| NonNull::from_mut(&mut self.spare[0]));
    }
}

// SAFETY: it moves with the endpoint that holds both the link and the counters.
unsafe impl Send for Tally {}

pub(crate) struct Port {
    pub medium: Box<dyn Medium>,
    pub path: PeerPath,
    pub tally: Tally,
    /// Only between processes is there a choice of how to fill or drain a buffer.
    copier: Option<Box<Copier>>,
    addresses: Addresses,
    /// If it was asked for, the device that copies for this link, or why there is none.
    #[cfg(feature = "dsa")]
    pub dsa: Option<Result<dsa::Copier, String>>,
}

impl Port {
    pub fn new(path: PeerPath, medium: impl Medium) -> Self {
        let copier = (path == PeerPath::SharedMemory).then(Box::default);
        // SAFETY: a port stays with its link, and a `Memory` never moves its bytes.
        let addresses = unsafe { Addresses::none() };
        Self {
            medium: Box::new(medium),
            path,
            tally: Tally::new(),
            copier,
            addresses,
            #[cfg(feature = "dsa")]
            dsa: None,
        }
    }

    #[cfg(feature = "dsa")]
    pub fn with_dsa(self, is_wanted: bool) -> Self {
        Self { dsa: is_wanted.then(dsa::Copier::new), ..self }
    }

    /// The device that has the copy with this ticket.
    #[cfg(feature = "dsa")]
    fn dsa_of(&mut self, ticket: Ticket) -> Option<&mut dsa::Copier> {
        self.dsa.as_mut()?.as_mut().ok().filter(|_| dsa::Copier::owns(ticket))
    }

    /// Whether rings may be put off. A bridge needs them for more than waking.
    pub fn may_cork(&self) -> bool {
        matches!(self.path, PeerPath::SharedMemory | PeerPath::Window)
    }

    /// The medium, for the transport that has made it.
    pub fn get<M: Medium>(&self) -> Option<&M> {
        (&*self.medium as &dyn Any).downcast_ref()
    }

    pub fn get_mut<M: Medium>(&mut self) -> Option<&mut M> {
        (&mut *self.medium as &mut dyn Any).downcast_mut()
    }
}

impl link::Port for Port {
    type Memory = Memory;
    type Pool = Box<[PoolEntry]>;
    const PROFILE: Profile = Profile::host(&std::alloc::System);

    fn ring(&mut self) {
        self.medium.ring();
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        // SAFETY: it is the tally's own spare, or `move_to` was promised it.
        Some(unsafe { self.tally.counters.as_mut() })
    }

    #[inline(always)]
    fn addresses(&self) -> Option<&Addresses> {
        Some(&self.addresses)
    }

    #[inline(always)]
    fn addresses_mut(&mut self) -> Option<&mut Addresses> {
        Some(&mut self.addresses)
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        self.copier.iter_mut().for_each(|copier| copier.note_growth(offset + len));
        self.medium.commit(offset, len)
    }

    #[inline(always)]
    fn fill(&mut self, own: &Memory, run: (usize, usize, bool), copy: impl FnOnce(&Memory)) {
        match &mut self.copier {
            Some(copier) => copier.fill(run, |access| copy(&own.copied_by(access))),
            None => copy(own),
        }
    }

    #[inline(always)]
    fn fills_downwards(&self, len: usize) -> bool {
        self.copier.as_ref().is_some_and(|copier| copier.fills_downwards(len))
    }

    /// A loop overlaps with the work for the next message, and with the user's first look at this
    /// one. No timer could see that gain, since it would have to wait for the copy.
    #[inline(always)]
    fn drain(&self, peer: &Memory, copy: impl FnOnce(&Memory)) {
        copy(&peer.copied_by(if self.copier.is_some() { Access::Loop } else { Access::Read }));
    }

    #[inline(always)]
    fn drain_fragment<T>(
        &mut self,
        peer: &Memory,
        lengths: (usize, u64),
        copy: impl FnOnce(&Memory) -> T,
    ) -> T {
        match &mut self.copier {
            Some(copier) => copier.drain(lengths, |access| copy(&peer.copied_by(access))),
            None => copy(peer),
        }
    }

    #[inline]
    fn narrows_pool(&mut self, offset: usize, whole: usize) -> bool {
        self.copier.as_mut().is_some_and(|copier| copier.narrows(offset, whole))
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.medium.expose(bytes)
    }

    #[cfg(feature = "gpu")]
    fn expose_gpu(&mut self, bytes: *const [u8]) -> Option<u64> {
        self.medium.gpu()?.expose(bytes)
    }

    #[cfg(feature = "gpu")]
    fn view_gpu(&mut self, view: u64, span: Span, gpu: u32) -> bool {
        self.medium.gpu().is_some_and(|ipc| ipc.open_view(view, span, gpu))
    }

    #[inline]
    fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        self.medium.segment(name, write)
    }
}

// SAFETY: each medium's and device's copy stays within its job. A medium's is over when `start`
// returns, and a device's when `poll` says so or `finish` has returned.
unsafe impl CopyEngine for Port {
    #[inline]
    fn routes(&mut self) -> Option<&mut Routes> {
        self.medium.routes()
    }

    #[inline]
    fn limits(&self, job: &Job) -> Option<Limits> {
        #[cfg(feature = "gpu")]
        if let Job::PullGpu { gpu, .. } = *job {
            return Some(Limits { align: 1, min: 1, max: super::gpu::pull_limit(gpu) });
        }
        #[cfg(feature = "dsa")]
        if matches!(self.dsa, Some(Ok(_))) && !matches!(job, Job::Pull { .. }) {
            return Some(Limits { align: 1, min: dsa::SHORTEST, max: PULL_LIMIT });
        }
        let limits = || Limits { align: 1, min: 1, max: self.medium.pull_limit() };
        matches!(job, Job::Pull { .. }).then(limits)
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        match job {
            // SAFETY: the caller vouches for `to`.
            Job::Pull { from, to } => unsafe { self.medium.pull(from, to, len) },
            #[cfg(feature = "gpu")]
            Job::PullGpu { from, to, gpu } => self.medium.gpu().map_or(Copying::Declined, |ipc| {
                // SAFETY: as above.
                unsafe { ipc.start(Span { address: from, length: len as u64 }, to, gpu) }
            }),
            #[cfg(feature = "dsa")]
            _ => match (&mut self.dsa, self.medium.mapping(&job)) {
                // SAFETY: as above.
                (Some(Ok(dsa)), Some(mapping)) => unsafe { dsa.start(job, len, &mapping) },
                _ => Copying::Declined,
            },
            #[cfg(not(feature = "dsa"))]
            _ => Copying::Declined,
        }
    }

    unsafe fn pull_all(&mut self, pieces: &[Piece]) -> bool {
        // SAFETY: the caller vouches for them.
        unsafe { self.medium.pull_all(pieces) }
    }

    #[cfg(any(feature = "gpu", feature = "dsa"))]
    fn poll(&mut self, ticket: Ticket) -> Copying {
        #[cfg(feature = "dsa")]
        if let Some(dsa) = self.dsa_of(ticket) {
            return dsa.poll(ticket);
        }
        #[cfg(feature = "gpu")]
        if let Some(ipc) = self.medium.gpu() {
            return ipc.poll(ticket);
        }
        Copying::Declined
    }

    #[cfg(any(feature = "gpu", feature = "dsa"))]
    fn finish(&mut self, ticket: Ticket) {
        #[cfg(feature = "dsa")]
        if let Some(dsa) = self.dsa_of(ticket) {
            dsa.finish(ticket);
        }
        #[cfg(feature = "gpu")]
        self.medium.gpu().into_iter().for_each(|ipc| ipc.finish(ticket));
    }
}
