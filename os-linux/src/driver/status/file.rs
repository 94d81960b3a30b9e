//! The owner's side of a status file.

#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::SealFlags;
use transom_core::link::{Counters, Survey};
use transom_core::memory::Memory as _;
use zerocopy::FromZeros;

use super::ages::Ages;
use super::record::{
    self, Detail, Entry, FILE_NAME, Head, MAGIC, PATHS, STALL, TAIL_MAGIC, Tail, Text, from_end,
    offset,
};
use crate::error::Doing;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::mapping::Mapping;
use crate::sys::memfd;
use crate::sys::memory::Memory;
use crate::sys::poller::Poller;
use crate::transport::interface::Monitor;
use crate::transport::local::Identity;
use crate::transport::port::{Core, Link};
use crate::transport::registry::Registry;
use crate::{Config, Credentials, PeerId, PeerPath, SetupError};

/// How far the copy may lag behind an endpoint that is being called.
const PERIOD: u64 = 100 * MILLISECOND;
/// How far a copy that nobody has asked for counts a peer's operations, so that one with a long
/// queue does not hold up the others.
const MOST_COUNTED: usize = 10_000;

pub(crate) struct StatusFile {
    mapping: Mapping,
    /// `None` if none is wanted, or the system gave no memfd. Then nobody else can look.
    file: Option<OwnedFd>,
    /// Who has or last had each index.
    peers: Vec<Option<PeerId>>,
    /// When the next copy is due while the endpoint is busy, and before it sleeps.
    due_busy: u64,
    due_asleep: u64,
    ages: Ages,
}

/// Gets memory for a range that counts from the start of a file of this size, and for one that
/// counts back from its end.
fn commit(file: &OwnedFd, size: usize, front: Range<usize>, back: Range<usize>) -> bool {
    let parts = [(front.start, front.len()), (size - back.end, back.len())];
    parts.into_iter().all(|(at, len)| memfd::commit(file, at as u64, len as u64).is_ok())
}

impl StatusFile {
    /// `config.max_peers` has been checked.
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let size = (offset(config.max_peers) + from_end(config.max_peers))
            .next_multiple_of(rustix::param::page_size());
        let seals = memfd::FIXED | SealFlags::FUTURE_WRITE;
        let has_memory = |file: &OwnedFd| commit(file, size, 0..offset(0), 0..from_end(0));
        let (file, mapping) =
            match (!config.few_descriptors).then(|| memfd::create(FILE_NAME, size, seals)) {
                Some(Ok((file, mapping))) if has_memory(&file) => (Some(file), mapping),
                _ => (None, Mapping::lazy(size).doing("map the tables")?),
            };
        let mut status_file = Self {
            mapping,
            file,
            peers: Vec::new(),
            due_busy: 0,
            due_asleep: 0,
            ages: Ages::default(),
        };
        let tail = Tail { label: Text::new(&config.label), magic: TAIL_MAGIC };
        // SAFETY: that is the aligned end of the mapping, which the seals keep all others from writing.
        unsafe { status_file.mapping.base().add(size - from_end(0)).cast().write(tail) };
        let head = status_file.head();
        (head.pid, head.published, head.magic) = (std::process::id(), clock::now(), MAGIC);
        Ok(status_file)
    }

    fn head(&mut self) -> &mut Head {
        // SAFETY: any bytes make a head, and the seals keep all others from writing them.
        unsafe { self.mapping.base().cast().as_mut() }
    }

    /// The entry with this index, if it has memory.
    fn place(&self, index: usize) -> Option<NonNull<Entry>> {
        let base = self.mapping.base();
        // SAFETY: as for the head, which never counts more entries than the mapping holds.
        unsafe {
            (index < base.cast::<Head>().as_ref().entries as usize)
                .then(|| base.add(offset(index)).cast())
        }
    }

    fn entry(&mut self, peer: PeerId) -> Option<&mut Entry> {
        self.peers.get(peer.index())?.filter(|&id| id == peer)?;
        // SAFETY: as for the head. The core does not run while this is borrowed.
        self.place(peer.index()).map(|mut entry| unsafe { entry.as_mut() })
    }

    fn detail(&mut self, peer: PeerId) -> Option<&mut Detail> {
        self.entry(peer)?;
        let at = self.mapping.len() - from_end(peer.index() + 1);
        // SAFETY: as for the head. Each entry that has memory has a detail that has.
        Some(unsafe { self.mapping.base().add(at).cast().as_mut() })
    }

    pub fn set_name(&mut self, name: &str, identity: Identity) {
        (self.head().name, self.head().identity) = (Text::new(name), identity);
    }

    fn renew(
        &mut self,
        peer: PeerId,
        credentials: Option<Credentials>,
        name: &str,
    ) -> Option<NonNull<Counters>> {
        let (used, needed) = (self.head().entries as usize, peer.index() + 1);
        let (entries, details) = (offset(used)..offset(needed), from_end(used)..from_end(needed));
        let has_memory = |file| commit(file, self.mapping.len(), entries, details);
        if used < needed && self.file.as_ref().is_none_or(has_memory) {
            self.head().entries = needed as u32;
        }
        *self.detail(peer)? = Detail::new_zeroed();
        let entry = self.entry(peer)?;
        let former = std::mem::replace(entry, Entry::new_zeroed()).counters;
        (entry.pid, entry.uid, entry.gid) =
            credentials.map_or((u32::MAX, 0, 0), |it| (it.pid.unwrap_or(0), it.uid, it.gid));
        (entry.name, entry.live) = (Text::new(name), 1);
        self.head().former += former;
        // The counters are an entry's first field.
        self.place(peer.index()).map(NonNull::cast)
    }

    pub fn leave(&mut self, peer: PeerId) {
        if let Some(entry) = self.entry(peer) {
            entry.live = 0;
        }
    }

    /// Counts a call that begins or ceases to wait for a message from this peer, or from any.
    #[inline]
    pub fn count_receiver(&mut self, peer: Option<PeerId>, change: i32) {
        let count = match peer {
            Some(peer) => self.entry(peer).map(|entry| &mut entry.receivers),
            None => Some(&mut self.head().receivers),
        };
        if let Some(count) = count {
            *count = count.wrapping_add_signed(change);
        }
    }

    pub fn counters(&self) -> Counters {
        // SAFETY: as for the head and the entries, and nothing writes them while this is borrowed.
        unsafe {
            let mut sum = self.mapping.base().cast::<Head>().as_ref().former;
            (0..).map_while(|index| self.place(index)).for_each(|it| sum += it.as_ref().counters);
            sum
        }
    }

    fn copy_link(&mut self, core: &mut Core, peer: PeerId) {
        let Some((link, credit)) = core.status(peer) else { return };
        self.copy_detail(link, peer);
        let Some(entry) = self.entry(peer) else { return };
        (entry.credit, entry.granted, entry.held) =
            (credit.own.unwrap_or(u32::MAX), credit.granted, credit.held);
        entry.path = PATHS.iter().position(|&path| path == link.port().path).unwrap_or(0) as u32;
        entry.peer_copy = record::encode(link.port().medium.peer_copy());
        // A window's own region may lie across a bus, and is never read back.
        if link.port().path == PeerPath::Window {
            return;
        }
        let regions = link.regions();
        entry.regions = match (Survey::of(&regions.own), Survey::of(&regions.peer)) {
            (Ok(mut own), Ok(mut theirs)) => {
                own.count_frames(&regions.own, &theirs);
                theirs.count_frames(&regions.peer, &own);
                [own, theirs]
            }
            (own, _) => [own.unwrap_or(Survey::new_zeroed()), Survey::new_zeroed()],
        };
    }

    fn copy_detail(&mut self, link: &Link, peer: PeerId) {
        let Some(detail) = self.detail(peer) else { return };
        detail.gpu = record::encode_gpu(link.port().medium.gpu_status(link.peer_capabilities()));
        #[cfg(feature = "dsa")]
        if let Some(dsa) = &link.port().dsa {
            detail.dsa = Text::new(
                &dsa.as_ref().map_or_else(|why| format!("off: {why}"), |it| it.to_string()),
            );
        }
        #[cfg(feature = "xpmem")]
        if let Some(status) = link.port().medium.xpmem_status() {
            detail.xpmem = Text::new(&status);
        }
        let regions = link.regions();
        let is_shared = link.port().path == PeerPath::SharedMemory && link.is_attached();
        let address = |memory: &Memory| memory.coherent().map(|it| it.base().addr().get() as u64);
        detail.addresses =
            [&regions.own, &regions.peer].map(|it| address(it).filter(|_| is_shared).unwrap_or(0));
    }

    /// Notes since when each peer's oldest send has waited, and counts those that have stalled.
    fn copy_ages(&mut self, core: &Core, now: u64) {
        let mut oldest_of_all = u64::MAX;
        for index in 0..self.peers.len() {
            let Some(peer) = self.peers[index] else { continue };
            let (latest, oldest) = core.serials(peer);
            self.ages.mark(latest, now);
            let (serial, since) =
                oldest.zip(oldest.and_then(|it| self.ages.since(it))).unwrap_or((0, 0));
            oldest_of_all = oldest_of_all.min(oldest.unwrap_or(u64::MAX));
            if let Some(detail) = self.detail(peer).filter(|detail| detail.oldest_send != serial) {
                detail.stalls +=
                    u64::from(detail.oldest_send != 0 && now - detail.waiting_since >= STALL);
                (detail.oldest_send, detail.waiting_since) = (serial, since);
            }
        }
        self.ages.keep_from(oldest_of_all);
    }

    /// Copies all that the core keeps privately, counting at most `most` operations in a list.
    fn publish(&mut self, core: &mut Core, most: usize) {
        for index in 0..self.peers.len() {
            if let Some(peer) = self.peers[index]
                && let Some(entry) = self.entry(peer).filter(|entry| entry.live != 0)
            {
                entry.stages = core.stages(peer, most);
                self.copy_link(core, peer);
            }
        }
        self.head().posted = core.posted_for_any();
        let now = clock::now();
        self.copy_ages(core, now);
        self.head().published = now;
    }

    pub fn publish_if_due(&mut self, core: &mut Core) {
        let now = clock::coarse();
        if now >= self.due_busy {
            self.due_busy = now + PERIOD;
            self.publish(core, MOST_COUNTED);
        }
    }

    /// For an endpoint that goes to sleep. A copy before every sleep would cost too much, so one
    /// that comes too soon after the last is put off, and the timer ends the sleep for it.
    pub fn publish_soon(&mut self, core: &mut Core, poller: &Poller, now: u64) {
        if now < self.due_asleep {
            return poller.wake_by(self.due_asleep);
        }
        self.due_asleep = now + PERIOD;
        self.publish(core, MOST_COUNTED);
    }
}

impl Monitor for StatusFile {
    fn enter(&mut self, core: &mut Core, registry: &Registry, peer: PeerId) {
        let (index, Ok(link)) = (peer.index(), core.link(peer)) else { return };
        self.peers.resize(self.peers.len().max(index + 1), None);
        if self.peers[index].replace(peer) != Some(peer) {
            let name = registry.name(peer).unwrap_or_default();
            let place = self.renew(peer, registry.credentials(peer), name);
            // SAFETY: the driver drops the core before this file, whose entries never move. Each is
            // one link's while that runs, and is borrowed here only between calls of the core.
            unsafe { link.port_mut().tally.move_to(place) };
        }
        self.copy_link(core, peer);
    }

    /// The seals let nobody write through it.
    fn status(&mut self, core: &mut Core) -> Option<BorrowedFd<'_>> {
        self.publish(core, usize::MAX);
        // The caller is about to read these counts, which the next copy may cut short.
        self.due_busy = clock::coarse() + PERIOD;
        self.due_asleep = self.due_busy;
        self.file.as_ref().map(AsFd::as_fd)
    }
}
