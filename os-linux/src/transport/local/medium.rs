//! The Linux half of a link to a process.

#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::sync::Arc;

use transom_core::layout::Capabilities;
use transom_core::link::{self, PoolEntry, Sleep};
use transom_core::memory::Regions;
use transom_core::transfer::{Copying, Routes};

use super::greeting::{self, Greeting, Heard};
use super::name::Identity;
use super::region::{self, OwnRegion};
use super::segments::Segments;
use crate::sys::cancel::NoCancel;
use crate::sys::clock;
use crate::sys::mapping::Mapping;
use crate::sys::memory::Memory;
use crate::sys::process::Process;
use crate::transport::port::{Link, Medium, Port, SERVICES};
use crate::transport::segment::{Backing, Passed};
use crate::{Config, LinkError, PeerCopy, PeerPath, SetupError, Waiting};

/// The Linux half of a link to a process.
pub(super) struct Local {
    pub own: OwnRegion,
    theirs: Option<Arc<Mapping>>,
    pub segments: Segments,
    /// `None` on an endpoint's link to itself.
    pub line: Option<Line>,
    /// Whether the peer is told where this side's buffers are.
    pub exposes: bool,
    pub peer_copy: PeerCopy,
    pub routes: Routes,
    /// Whether either side has found that the regions cannot be shared, and the bridge that follows.
    pub falls_back: bool,
    /// The inode of the peer's region, or 0.
    their_inode: u64,
}

/// The socket to a peer, and who is at its other end.
#[derive(Clone)]
pub(super) struct Line {
    pub socket: Arc<OwnedFd>,
    pub process: Arc<Process>,
    pub identity: Identity,
    /// Whether this side's record has gone, and the peer's has come. Rings may follow each.
    pub said: bool,
    pub heard: bool,
}

impl Local {
    /// A link with a fresh region, to `process`. Without one, it leads back to that same region.
    /// The region is private unless it `shares` and the system allows it.
    pub fn open(
        config: &Config,
        process: Option<&Process>,
        shares: bool,
    ) -> Result<Link, SetupError> {
        let geometry = config.geometry;
        geometry.check().map_err(LinkError::from)?;
        let own = match shares.then(|| OwnRegion::new(&geometry)) {
            Some(Ok(shared)) => shared,
            _ => OwnRegion::private(&geometry)?,
        };
        // SAFETY: the link holds both the memory and, in its port, the mapping.
        let (memory, looped) = (unsafe { Memory::of(&own.mapping) }, process.is_none());
        let regions = Regions { own: memory, peer: if looped { memory } else { Memory::EMPTY } };
        let peer_copy = match process.filter(|_| config.peer_copy && own.file().is_some()) {
            None => PeerCopy::Off,
            // Root could, but a peer could then have it read a setuid program's memory.
            Some(process) if !process.is_own_user() => PeerCopy::OtherUser,
            Some(_) => PeerCopy::Unidentified,
        };
        let mut capabilities = SERVICES | Capabilities::MATCHING;
        capabilities.set(Capabilities::PEER_COPY, peer_copy == PeerCopy::Unidentified);
        let polls = looped || config.waiting == Waiting::BusyPoll;
        let sleep = if polls { Sleep::Never } else { Sleep::WithTimer };
        let exposes = capabilities.contains(Capabilities::PEER_COPY);
        let port = Port::new(
            PeerPath::SharedMemory,
            Self {
                own,
                theirs: None,
                segments: Segments::default(),
                line: None,
                exposes,
                peer_copy,
                routes: Routes::new(clock::now),
                falls_back: false,
                their_inode: 0,
            },
        );
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize].into();
        let mut link =
            Link::new(regions, port, pool, link::Config { geometry, capabilities, sleep })?;
        link.open_fresh();
        if looped {
            link.attach()?;
        }
        Ok(link)
    }

    /// Gives a link the region that its peer has passed. Returns `false` if the link must fall back.
    pub fn attach(link: &mut Link, greeting: &Greeting) -> Result<bool, SetupError> {
        let region = greeting.region.as_ref().filter(|_| Self::of(link).own.file().is_some());
        let mapping = match region.map(region::map_peer) {
            None | Some(Err(SetupError::Os { .. })) => return Ok(false),
            Some(result) => result?,
        };
        // SAFETY: on success the link's port keeps the mapping, and on failure the link does not
        // keep the memory. A link never writes to the peer's region.
        link.attach_to(unsafe { Memory::of(&mapping) })?;
        Self::of(link).theirs = Some(mapping.into());
        Self::of(link).their_inode = region.map_or(0, region::inode);
        Ok(true)
    }

    pub fn of(link: &mut Link) -> &mut Self {
        link.port_mut().get_mut().expect("each transport handles only its own links")
    }

    /// Finds out whether this side can pull, from the address in the peer's greeting.
    pub fn probe(&mut self, greeting: &Greeting) {
        if let Some(line) = self.line.as_ref().filter(|_| self.exposes) {
            self.peer_copy = line.process.probe(greeting.probe);
        }
    }

    /// Passes this side's region.
    pub fn greet(&mut self, identity: Identity) -> rustix::io::Result<()> {
        let address = self.own.mapping.base().as_ptr().expose_provenance() as u64;
        let probe = if self.exposes { address } else { 0 };
        let Some(line) = &mut self.line else { return Ok(()) };
        greeting::greet(&line.socket, self.own.file(), probe, identity)?;
        line.said = true;
        Ok(())
    }

    /// Reads what the socket holds.
    pub fn hear(&mut self) -> Result<Heard, SetupError> {
        let Some(line) = &mut self.line else { return Ok(Heard::Nothing) };
        if line.heard {
            let each = |notice, file| self.segments.on_notice(notice, file);
            return Ok(greeting::take_rings(&line.socket, each));
        }
        let heard = greeting::hear(&line.socket)?;
        line.heard = matches!(heard, Heard::Greeting(_) | Heard::Crossed);
        Ok(heard)
    }
}

impl Medium for Local {
    /// The peer's name for a segment of this side's, if it can have one.
    fn pass(&mut self, segment: &Arc<Backing>) -> Option<Arc<Passed>> {
        let socket = self.line.as_ref().map(|line| &line.socket);
        (!self.falls_back).then(|| self.segments.pass(segment, socket))?
    }

    /// The same, if it has one already.
    #[inline]
    fn passed_as(&self, segment: &Arc<Backing>) -> Option<u64> {
        self.segments.name(segment).filter(|_| !self.falls_back)
    }

    /// A segment of the peer's. Its notice went before any frame that names it, so it is attached
    /// already or waits in the socket.
    fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        /// More reads than an honest peer can have queued.
        const READS: usize = 1024;
        let known = |segments: &Segments| segments.find(name, false).is_some();
        if !known(&self.segments) && !self.falls_back && self.segments.missing != name {
            let _no_cancel = NoCancel::enter();
            let mut more = || {
                matches!(self.hear(), Ok(Heard::Rings | Heard::Crossed)) && !known(&self.segments)
            };
            (0..READS).all(|_| more());
            self.segments.missing = name;
        }
        self.segments.find(name, write)
    }

    /// The region or attached segment in which `address` lies.
    fn keep(&self, address: usize) -> Option<Arc<dyn Send + Sync>> {
        let mut all = self.segments.mappings().chain(&self.theirs).chain([&self.own.mapping]);
        all.find(|it| address.wrapping_sub(it.base().addr().get()) < it.len())
            .map(|it| it.clone() as _)
    }

    /// The inodes of this side's region and the peer's, by which an inspector finds them.
    fn inodes(&self) -> [u64; 2] {
        [self.own.file().map_or(0, region::inode), self.their_inode]
    }

    /// Whether the peer rings on a socket of its own, which tells who rang.
    fn rings_by_name(&self) -> bool {
        !self.falls_back && self.theirs.is_some() && self.line.as_ref().is_some_and(|it| it.heard)
    }

    /// Never blocks: if the socket is full, the peer has rings enough.
    fn ring(&mut self) {
        if let Some(line) = self.line.as_ref().filter(|line| line.said) {
            let _ = rustix::net::send(&line.socket, &[0], greeting::QUIETLY);
        }
    }

    fn peer_copy(&self) -> PeerCopy {
        self.peer_copy
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.exposes.then(|| bytes.expose_provenance() as u64)
    }

    fn routes(&mut self) -> Option<&mut Routes> {
        (self.peer_copy == PeerCopy::On).then_some(&mut self.routes)
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        // Page faults in each new buffer would make SAR lose its first races against peer copy.
        self.own.commit(offset, len).inspect(|()| self.own.mapping.populate(offset, len)).is_ok()
    }

    /// # Safety
    /// `len` bytes at `to` are writable, and nothing else uses them.
    unsafe fn pull(&mut self, from: u64, to: *mut u8, len: usize) -> Copying {
        match &self.line {
            Some(Line { socket, process, .. }) if self.peer_copy == PeerCopy::On => {
                // SAFETY: the caller vouches for `to`.
                unsafe { process.pull((socket, &mut self.peer_copy), from, to, len) }
            }
            _ => Copying::Declined,
        }
    }
}
