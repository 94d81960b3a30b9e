//! Links to processes on this host: two memfds, passed over a Unix socket that then serves as the
//! doorbell. A link takes three descriptors: the socket, this side's memfd and the peer's pidfd.

#![allow(unsafe_code)]

mod callers;
mod fallback;
mod greeting;
mod inquiry;
mod name;
mod process;
mod region;
mod segments;
mod switchboard;

use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(crate) use fallback::is_unsent;
pub(crate) use inquiry::ask_for_status;
pub use name::MAX_NAME;
pub(crate) use name::{Identity, Name};
pub use process::{Credentials, PeerCopy};
pub(crate) use region::{NAME as REGION_NAME, map_peer as map_region};
pub(crate) use segments::{Holder, Passed};
pub(crate) use switchboard::{Context, Switchboard};
use transom_core::layout::Capabilities;
use transom_core::link::{self, PoolEntry, Sleep};
use transom_core::memory::Regions;
use transom_core::transfer::{Copying, Routes};

use crate::driver::status::Tally;
use crate::segment::Backing;
use crate::sys::clock;
use crate::sys::copy::Filler;
use crate::sys::mapping::Mapping;
use crate::transport::carrier::Bridged;
use crate::transport::port::{Link, Memory, Port, SERVICES};
use crate::{Config, LinkError, SetupError, Waiting};
use greeting::{Greeting, Heard};
use process::Process;
use region::OwnRegion;
use segments::Segments;

/// The Linux half of a link to a process.
pub(crate) struct Local {
    own: OwnRegion,
    theirs: Option<Arc<Mapping>>,
    segments: Segments,
    /// `None` on an endpoint's link to itself.
    line: Option<Line>,
    /// Whether the peer is told where this side's buffers are.
    pub exposes: bool,
    pub peer_copy: PeerCopy,
    pub routes: Routes,
    pub filler: Filler,
    /// Whether either side has found that the regions cannot be shared, and the bridge that follows.
    falls_back: bool,
    pub bridged: Option<Bridged>,
    pub tally: Tally,
    /// The inode of the peer's region, or 0.
    their_inode: u64,
}

/// The socket to a peer, and who is at its other end.
struct Line {
    socket: Arc<OwnedFd>,
    process: Process,
    identity: Identity,
    /// Whether this side's record has gone, and the peer's has come. Rings may follow each.
    said: bool,
    heard: bool,
}

/// # Safety
/// The result is used only while the mapping lives, and is not written if that is read-only.
unsafe fn memory(mapping: &Mapping) -> Memory {
    // SAFETY: a mapping starts on a page, and the caller vouches for the rest.
    unsafe { Memory::local(mapping.base(), mapping.len()) }
}

impl Local {
    /// A link with a fresh region, to `process`. Without one, it leads back to that same region.
    /// The region is private unless it `shares` and the system allows it.
    fn open(config: &Config, process: Option<&Process>, shares: bool) -> Result<Link, SetupError> {
        let geometry = config.geometry;
        geometry.check().map_err(LinkError::from)?;
        let own = match shares.then(|| OwnRegion::new(&geometry)) {
            Some(Ok(shared)) => shared,
            _ => OwnRegion::private(&geometry)?,
        };
        // SAFETY: the link holds both the memory and, in its port, the mapping.
        let (memory, looped) = (unsafe { memory(&own.mapping) }, process.is_none());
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
        let port = Port::Local(Box::new(Self {
            own,
            theirs: None,
            segments: Segments::default(),
            line: None,
            exposes,
            peer_copy,
            routes: Routes::new(clock::now),
            filler: Filler::default(),
            falls_back: false,
            bridged: None,
            tally: Tally::default(),
            their_inode: 0,
        }));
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
    fn attach(link: &mut Link, greeting: &Greeting) -> Result<bool, SetupError> {
        let region = greeting.region.as_ref().filter(|_| Self::of(link).own.file().is_some());
        let mapping = match region.map(region::map_peer) {
            None | Some(Err(SetupError::Os { .. })) => return Ok(false),
            Some(result) => result?,
        };
        // SAFETY: on success the link's port keeps the mapping, and on failure the link does not
        // keep the memory. A link never writes to the peer's region.
        link.attach_to(unsafe { memory(&mapping) })?;
        Self::of(link).theirs = Some(mapping.into());
        Self::of(link).their_inode = region.map_or(0, region::inode);
        Ok(true)
    }

    fn of(link: &mut Link) -> &mut Self {
        link.port_mut().local_mut().expect("the switchboard handles only its own links")
    }

    /// Finds out whether this side can pull, from the address in the peer's greeting.
    fn probe(&mut self, greeting: &Greeting) {
        if let Some(line) = self.line.as_ref().filter(|_| self.exposes) {
            self.peer_copy = line.process.probe(greeting.probe);
        }
    }

    /// Passes this side's region.
    fn greet(&mut self, identity: Identity) -> rustix::io::Result<()> {
        let address = self.own.mapping.base().as_ptr().expose_provenance() as u64;
        let probe = if self.exposes { address } else { 0 };
        let Some(line) = &mut self.line else { return Ok(()) };
        greeting::greet(&line.socket, self.own.file(), probe, identity)?;
        line.said = true;
        Ok(())
    }

    /// Reads what the socket holds.
    fn hear(&mut self) -> Result<Heard, SetupError> {
        let Some(line) = &mut self.line else { return Ok(Heard::Nothing) };
        if line.heard {
            let each = |notice, file| self.segments.on_notice(notice, file);
            return Ok(greeting::take_rings(&line.socket, each));
        }
        let heard = greeting::hear(&line.socket)?;
        line.heard = matches!(heard, Heard::Greeting(_) | Heard::Crossed);
        Ok(heard)
    }

    /// The peer's name for a segment of this side's, if it can have one.
    pub fn pass(&mut self, segment: &Arc<Backing>) -> Option<Arc<Passed>> {
        let socket = self.line.as_ref().map(|line| &line.socket);
        (!self.falls_back).then(|| self.segments.pass(segment, socket))?
    }

    /// The same, if it has one already.
    #[inline]
    pub fn passed_as(&self, segment: &Arc<Backing>) -> Option<u64> {
        self.segments.name(segment).filter(|_| !self.falls_back)
    }

    /// A segment of the peer's. Its notice went before any frame that names it, so it is attached
    /// already or waits in the socket.
    pub fn segment(&mut self, name: u64, write: bool) -> Option<&Memory> {
        /// More reads than an honest peer can have queued.
        const READS: usize = 1024;
        let known = |segments: &Segments| segments.find(name, false).is_some();
        if !known(&self.segments) && !self.falls_back && self.segments.missing != name {
            let mut more = || {
                matches!(self.hear(), Ok(Heard::Rings | Heard::Crossed)) && !known(&self.segments)
            };
            (0..READS).all(|_| more());
            self.segments.missing = name;
        }
        self.segments.find(name, write)
    }

    /// The region or attached segment in which `address` lies.
    pub fn mapping_at(&self, address: usize) -> Option<Arc<Mapping>> {
        let mut all = self.segments.mappings().chain(&self.theirs).chain([&self.own.mapping]);
        all.find(|it| address.wrapping_sub(it.base().addr().get()) < it.len()).cloned()
    }

    pub fn credentials(&self) -> Option<Credentials> {
        self.line.as_ref().map(|line| line.process.credentials())
    }

    /// The inodes of this side's region and the peer's, by which an inspector finds them.
    pub fn inodes(&self) -> [u64; 2] {
        [self.own.file().map_or(0, region::inode), self.their_inode]
    }

    /// Whether the peer rings on a socket of its own, which tells who rang.
    pub fn rings_by_name(&self) -> bool {
        !self.falls_back && self.theirs.is_some() && self.line.as_ref().is_some_and(|it| it.heard)
    }

    /// Never blocks: if the socket is full, the peer has rings enough.
    pub fn ring(&self) {
        if let Some(bridged) = &self.bridged {
            bridged.ring();
        } else if let Some(line) = self.line.as_ref().filter(|line| line.said) {
            let _ = rustix::net::send(&line.socket, &[0], greeting::QUIETLY);
        }
    }

    pub fn commit(&self, offset: usize, len: usize) -> bool {
        // Page faults in each new buffer would make SAR lose its first races against peer copy.
        self.own.commit(offset, len).inspect(|()| self.own.mapping.populate(offset, len)).is_ok()
    }

    /// # Safety
    /// `len` bytes at `to` are writable, and nothing else uses them.
    pub unsafe fn pull(&mut self, from: u64, to: *mut u8, len: usize) -> Copying {
        match &self.line {
            Some(Line { socket, process, .. }) if self.peer_copy == PeerCopy::On => {
                // SAFETY: the caller vouches for `to`.
                unsafe { process.pull((socket, &mut self.peer_copy), from, to, len) }
            }
            _ => Copying::Declined,
        }
    }
}
