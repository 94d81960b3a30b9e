//! The Linux half of a link to a process.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

use transom_core::layout::{Capabilities, Header};
use transom_core::link::{self, FutexBell, PoolEntry, Sleep};
use transom_core::memory::{Barrier, Memory as _, Regions};
use transom_core::transfer::{Copying, Piece, Routes};

use super::descriptors::Descriptors;
#[cfg(feature = "gpu")]
use super::gpu::state::Handles;
use super::greeting::{self, Notice, Rings};
use super::segments::Segments;
use super::wide::Wide;
use crate::sys::cancel::NoCancel;
use crate::sys::futex::Word;
use crate::sys::liveness::Liveness;
use crate::sys::mapping::Mapping;
use crate::sys::memory::Memory;
use crate::sys::process::Process;
use crate::sys::ptrace::Prober;
#[cfg(feature = "xpmem")]
use crate::sys::xpmem::Reader;
use crate::sys::{clock, doorbell, region};
use crate::transport::port::{Link, Medium, PULL_LIMIT, Port, SERVICES};
use crate::transport::segment::{Backing, Passed};
use crate::{Config, PeerCopy, PeerPath, SetupError, Waiting};

/// The region that a peer has passed.
pub(super) struct PeerRegion {
    mapping: Mapping,
    /// Where the peer has it, if it may be pulled from.
    probe: u64,
}

impl PeerRegion {
    pub fn map(file: &OwnedFd, probe: u64) -> Result<Self, SetupError> {
        region::map_peer(file).map(|mapping| Self { mapping, probe })
    }

    pub fn is_closed(&self) -> bool {
        // SAFETY: the mapping outlives this call, and is only read.
        let memory = unsafe { Memory::of(&self.mapping) };
        let closed =
            memory.size() >= size_of::<Header>() && memory.load(offset_of!(Header, closed)) != 0;
        memory.barrier(Barrier::Acquire);
        closed
    }
}

/// The socket to a peer, and who is at its other end.
pub(super) struct Control {
    socket: Arc<OwnedFd>,
    process: Arc<Process>,
    liveness: Liveness,
    /// Once this side has greeted, whether it passed its region. Rings may follow the greeting.
    passed: Option<bool>,
    /// Whether all that comes now is rings and notices.
    is_settled: bool,
}

impl Control {
    pub fn new(socket: Arc<OwnedFd>, process: Arc<Process>) -> Self {
        Self { socket, process, liveness: Liveness::default(), passed: None, is_settled: false }
    }
}

/// A link's futexes.
pub(super) struct Futexes {
    pub bell: FutexBell<Memory>,
    /// The word that this side wakes, and the one that it waits on. They keep the bell's memory.
    own: Word,
    pub theirs: Word,
}

impl Futexes {
    /// Returns whether the kernel took the call.
    pub fn ring(&mut self) -> bool {
        self.bell.ring();
        self.own.wake()
    }
}

pub(super) struct Local {
    pub own: Arc<Mapping>,
    _wide: Option<Wide>,
    theirs: Option<Arc<Mapping>>,
    segments: Segments,
    descriptors: Descriptors,
    #[cfg(feature = "gpu")]
    pub gpu: Result<Box<Handles>, crate::GpuIpc>,
    /// If it was asked for, the way into the peer's memory, or why there is none.
    #[cfg(feature = "xpmem")]
    xpmem: Option<Result<Reader, String>>,
    /// `None` on an endpoint's link to itself.
    control: Option<Control>,
    /// Once the link is attached, if both sides have them.
    pub futexes: Option<Futexes>,
    /// Whether the peer is told where this side's buffers are.
    exposes: bool,
    peer_copy: PeerCopy,
    routes: Routes,
}

impl Local {
    /// A link with a fresh region. Without a control socket, it leads back to that same region. Returns the
    /// region's descriptor too, if it `shares` and the system allows that.
    pub fn open(
        config: &Config,
        control: Option<Control>,
        shares: bool,
    ) -> Result<(Link, Option<OwnedFd>), SetupError> {
        let (geometry, looped) = (config.geometry, control.is_none());
        let wide = Wide::claim(&geometry).filter(|_| !looped);
        let banks = wide.iter().map(|_| Wide::BANKS).chain([1]).filter(|_| shares);
        let (file, own) = match { banks }.find_map(|banks| region::shared(&geometry, banks).ok()) {
            Some((file, mapping)) => (Some(file), mapping),
            None => (None, region::private(&geometry)?),
        };
        let wide = wide.filter(|_| own.len() > geometry.region_size() as usize);
        let is_wide = wide.is_some();
        // SAFETY: the link holds both the memory and, in its port, the mapping.
        let memory = unsafe { Memory::of(&own) };
        let regions = Regions { own: memory, peer: if looped { memory } else { Memory::EMPTY } };
        let peer_copy = match control.as_ref().filter(|_| config.peer_copy && file.is_some()) {
            None => PeerCopy::Off,
            // Root could, but a peer could then have it read a setuid program's memory.
            Some(control) if !control.process.is_own_user() => PeerCopy::OtherUser,
            Some(_) => PeerCopy::Unidentified,
        };
        let (exposes, mut capabilities) = (
            peer_copy == PeerCopy::Unidentified,
            SERVICES | Capabilities::MATCHING | Capabilities::LOW_WATER,
        );
        capabilities.set(Capabilities::PEER_COPY, exposes);
        let has_futex = !looped && file.is_some() && FutexBell::<Memory>::fits(&geometry);
        capabilities.set(Capabilities::FUTEX, has_futex);
        capabilities.set(Capabilities::DESCRIPTORS, config.accept_fds);
        #[cfg(feature = "gpu")]
        let gpu = Handles::new(config, exposes).inspect(|_| capabilities |= Capabilities::GPU);
        #[cfg(feature = "xpmem")]
        let xpmem = config.xpmem.then(|| {
            exposes.then_some(()).ok_or("it needs peer copy with the same user")?;
            Reader::new().inspect(|_| capabilities |= Capabilities::XPMEM)
        });
        let polls = looped || config.waiting == Waiting::BusyPoll;
        let sleep = if polls { Sleep::Never } else { Sleep::WithTimer };
        let path = if looped || file.is_some() { PeerPath::SharedMemory } else { PeerPath::Socket };
        let (segments, routes) = (Segments::new(config.accept_fds), Routes::new(clock::now));
        let (own, theirs, futexes) = (own.into(), None, None);
        let local = Self {
            own,
            _wide: wide,
            theirs,
            segments,
            descriptors: Descriptors::default(),
            #[cfg(feature = "gpu")]
            gpu,
            #[cfg(feature = "xpmem")]
            xpmem,
            control,
            futexes,
            exposes,
            peer_copy,
            routes,
        };
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize].into();
        let port = Port::new(path, local);
        #[cfg(feature = "dsa")]
        let port = port.with_dsa(config.dsa);
        let config = link::Config { geometry, capabilities, sleep };
        let mut link = Link::new(regions, port, pool, config)?;
        // In even steps, which the reader's processor can follow from one peer to the next.
        static MADE: AtomicU32 = AtomicU32::new(0);
        link.stagger(MADE.fetch_add(1, Relaxed).wrapping_add(std::process::id()));
        is_wide.then(|| link.set_banks(Wide::BANKS));
        link.open_fresh();
        if looped {
            link.attach()?;
        }
        Ok((link, file))
    }

    /// Gives a link its peer's region, and finds out whether it can pull.
    pub fn attach(
        link: &mut Link,
        region: PeerRegion,
        prober: &mut Prober,
    ) -> Result<(), SetupError> {
        // SAFETY: on success the link's port keeps the mapping, and on failure the link does not
        // keep the memory. A link never writes to the peer's region.
        link.attach_to(unsafe { Memory::of(&region.mapping) })?;
        #[cfg(feature = "xpmem")]
        if !link.peer_capabilities().contains(Capabilities::XPMEM)
            && let Some(xpmem @ Ok(_)) = &mut Self::of(link).xpmem
        {
            *xpmem = Err("the peer has not turned it on, or lacks it".into());
        }
        let (bell, local) = (FutexBell::open(link), Self::of(link));
        let mapping = local.theirs.insert(region.mapping.into());
        #[cfg(feature = "gpu")]
        local.gpu.iter_mut().for_each(|it| it.allow_pins(&local.own, mapping));
        local.futexes = bell.map(|bell| {
            let [own, theirs] = bell.offsets();
            let (own, theirs) =
                (Word::new(local.own.clone(), own), Word::new(mapping.clone(), theirs));
            Futexes { bell, own, theirs }
        });
        if let Some(control) = local.control.as_ref().filter(|_| local.exposes) {
            local.peer_copy = prober.probe(&control.process, region.probe);
        }
        Ok(())
    }

    pub fn of(link: &mut Link) -> &mut Self {
        link.port_mut().get_mut().expect("each transport handles only its own links")
    }

    /// Where the peer can try peer copy, or 0.
    pub fn probe_address(&self) -> u64 {
        if self.exposes { self.own.base().as_ptr().expose_provenance() as u64 } else { 0 }
    }

    pub fn peer_size(&self) -> usize {
        self.theirs.as_ref().map_or(0, |mapping| mapping.len())
    }

    pub fn greeted(&mut self, passed: bool) {
        self.control.iter_mut().for_each(|control| control.passed = Some(passed));
        if !passed {
            (self.exposes, self.peer_copy) = (false, PeerCopy::Off);
        }
    }

    pub fn move_to(&mut self, socket: &Arc<OwnedFd>) {
        self.control
            .iter_mut()
            .for_each(|it| (it.socket, it.liveness) = (socket.clone(), Liveness::default()));
    }

    pub fn ring_socket(&self) {
        if let Some(control) = self.control.as_ref().filter(|control| control.passed.is_some()) {
            doorbell::ring_process(&control.socket);
        }
    }

    /// The handshake calls this first, once the peer's record is off the socket.
    pub fn take_rings(&mut self) -> Rings {
        let Some(control) = &mut self.control else { return Rings::None };
        control.is_settled = true;
        // Only a peer that has the capability may get this notice, and only after the greeting.
        #[cfg(feature = "xpmem")]
        if let (Some(Ok(xpmem)), Some(_), Some(true)) =
            (&mut self.xpmem, &self.theirs, control.passed)
        {
            xpmem.untold.take_if(|name| {
                greeting::notify(&control.socket, Notice::XPMEM, *name as u64, None).is_ok()
            });
        }
        greeting::take_rings(&control.socket, |notice, file| match notice.kind {
            #[cfg(feature = "gpu")]
            Notice::GPU | Notice::GPU_ENDED => {
                if let Ok(handles) = &mut self.gpu {
                    handles.on_notice(notice, file);
                }
            }
            #[cfg(feature = "xpmem")]
            Notice::XPMEM => {
                self.xpmem.iter_mut().flatten().for_each(|it| it.open(notice.name as i64))
            }
            Notice::DESCRIPTOR.. => {
                self.descriptors.on_notice(&control.socket, notice, file, self.segments.keeps_files)
            }
            _ => self.segments.on_notice(notice, file),
        })
    }

    /// Reads the socket until `has_come`. A notice goes before any frame that needs it, so one that has
    /// not been seen yet waits there.
    pub fn read_notices(&mut self, mut has_come: impl FnMut(&mut Self) -> bool) {
        /// More reads than an honest peer can have queued.
        const READS: usize = 1024;
        let _no_cancel = NoCancel::enter();
        (0..READS)
            .all(|_| self.is_settled() && !has_come(self) && self.take_rings() == Rings::Some);
    }

    /// The descriptors that go with messages, and the socket for them, unless a bridge has taken that.
    pub fn descriptors(&mut self) -> Option<(Option<&OwnedFd>, &mut Descriptors)> {
        let socket = self.control.as_ref().map(|control| &*control.socket);
        self.is_shared().then_some((socket, &mut self.descriptors))
    }

    /// All that the peer of a link that has ended has passed.
    pub fn take_descriptors(&mut self) -> Descriptors {
        self.read_notices(|_| false);
        std::mem::take(&mut self.descriptors)
    }

    pub fn segment_file(&self, address: usize) -> Option<(Arc<OwnedFd>, u64)> {
        self.segments.file_at(address)
    }

    /// Unmaps the freed segments of a link to this side itself.
    pub fn sweep(&mut self) {
        self.segments.sweep();
    }

    #[inline(never)]
    fn fetch_segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        let known = self.segments.position(name).is_some();
        if !known && self.is_settled() && self.segments.missing != name {
            self.read_notices(|local| local.segments.position(name).is_some());
            self.segments.missing = name;
        }
        self.segments.open(self.segments.position(name)?, write)
    }

    /// The socket, if the peer may be told where this side's buffers are.
    #[cfg(feature = "gpu")]
    pub fn exposing_socket(&self) -> Option<&Arc<OwnedFd>> {
        self.control
            .as_ref()
            .filter(|_| self.exposes && self.is_shared())
            .map(|control| &control.socket)
    }

    #[cfg(feature = "gpu")]
    pub fn is_peer_there(&self) -> bool {
        self.control.as_ref().is_some_and(|control| control.process.is_there(&control.socket))
    }

    fn can_pull(&self) -> bool {
        self.peer_copy == PeerCopy::On || self.has_xpmem()
    }

    fn has_xpmem(&self) -> bool {
        cfg_select! {
            feature = "xpmem" => self.xpmem.iter().flatten().any(Reader::is_open),
            _ => false,
        }
    }

    fn is_settled(&self) -> bool {
        self.control.as_ref().is_some_and(|control| control.is_settled)
    }

    fn is_shared(&self) -> bool {
        self.control.as_ref().is_none_or(|control| control.passed == Some(true))
    }
}

impl Medium for Local {
    fn ring(&mut self) {
        if !self.futexes.as_mut().is_some_and(|it| it.bell.peer_is_on_futex() && it.ring()) {
            self.ring_socket();
        }
    }

    fn ring_later(&mut self) -> Option<Waker> {
        // Until then, what goes on the socket must keep its order.
        let Some(control) = self.control.as_ref().filter(|_| self.rings_by_name()) else {
            self.ring();
            return None;
        };
        let word = self.futexes.as_mut().filter(|it| it.bell.peer_is_on_futex()).map(|it| {
            it.bell.ring();
            it.own.clone()
        });
        Some(Arc::new(doorbell::Ring(word, control.socket.clone())).into())
    }

    fn rings_by_name(&self) -> bool {
        self.is_settled() && self.is_shared()
    }

    fn is_delivered(&self) -> bool {
        self.is_shared()
    }

    fn keep(&self, address: usize) -> Option<Arc<dyn Send + Sync>> {
        let mut all = self.segments.mappings().chain(&self.theirs).chain([&self.own]);
        let found = all.find(|it| address.wrapping_sub(it.base().addr().get()) < it.len());
        found.map(|mapping| mapping.clone() as _)
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        region::commit(&self.own, offset, len)
    }

    fn peer_copy(&self) -> PeerCopy {
        self.peer_copy
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.exposes.then(|| bytes.expose_provenance() as u64)
    }

    fn routes(&mut self) -> Option<&mut Routes> {
        self.can_pull().then_some(&mut self.routes)
    }

    fn pull_limit(&self) -> usize {
        if self.can_pull() { PULL_LIMIT } else { 0 }
    }

    unsafe fn pull(&mut self, from: u64, to: *mut u8, len: usize) -> Copying {
        #[cfg(feature = "xpmem")]
        // SAFETY: the caller vouches for `to`.
        if self.xpmem.iter_mut().flatten().any(|it| unsafe { it.pull(from, to, len) }.is_some()) {
            return Copying::Done;
        }
        match &mut self.control {
            Some(Control { socket, process, liveness, .. }) if self.peer_copy == PeerCopy::On => {
                let is_there = || liveness.is_there(process, socket, len);
                // SAFETY: the caller vouches for `to`.
                unsafe { process.pull((is_there, &mut self.peer_copy), from, to, len) }
            }
            _ => Copying::Declined,
        }
    }

    unsafe fn pull_all(&mut self, pieces: &[Piece]) -> bool {
        let by_kernel = self.peer_copy == PeerCopy::On && !self.has_xpmem();
        self.control.as_mut().filter(|_| by_kernel).is_some_and(
            |Control { socket, process, liveness, .. }| {
                let len = pieces.iter().map(|it| it.to.len()).sum();
                // SAFETY: the caller vouches for the pieces.
                unsafe { process.pull_all(|| liveness.is_there(process, socket, len), pieces) }
            },
        )
    }

    #[cfg(feature = "gpu")]
    fn gpu(&mut self) -> Option<&mut dyn crate::transport::gpu::Ipc> {
        self.gpu.is_ok().then_some(self)
    }

    #[cfg(feature = "gpu")]
    fn gpu_status(&self, peer: Capabilities) -> crate::GpuIpc {
        self.gpu.as_ref().map_or_else(|&why| why, |it| it.status(peer))
    }

    #[cfg(feature = "dsa")]
    fn mapping(&mut self, job: &transom_core::transfer::Job) -> Option<Arc<Mapping>> {
        use transom_core::transfer::Job;
        match *job {
            Job::Write { .. } => Some(self.own.clone()),
            Job::Shared { segment: Some(name), .. } => {
                self.segment(name, false)?;
                self.segments.plain_mapping(name)
            }
            _ => self.control.as_ref().map_or(Some(&self.own), |_| self.theirs.as_ref()).cloned(),
        }
    }

    #[cfg(feature = "xpmem")]
    fn xpmem_status(&self) -> Option<String> {
        Some(
            self.xpmem
                .as_ref()?
                .as_ref()
                .map_or_else(|why| format!("off: {why}"), Reader::to_string),
        )
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        match self.segments.position(name) {
            Some(index) if !write => self.segments.open(index, false),
            _ => self.fetch_segment(name, write),
        }
    }

    fn pass(&mut self, segment: &Arc<Backing>) -> Option<Arc<Passed>> {
        let socket = || self.control.as_ref().map(|control| &control.socket);
        self.is_shared().then(|| self.segments.pass(segment, socket))?
    }
}
