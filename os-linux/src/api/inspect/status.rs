//! What a status file says.

#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::time::Duration;

use transom_core::endpoint::Stage;
use transom_core::layout::MAX_REGION_SIZE;
use transom_core::link::Survey;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::region::{self, Region};
use crate::driver::status::record::{
    self, Detail, Entry, Head, MAGIC, PATHS, STALL, TAIL_MAGIC, Tail,
};
use crate::sys::clock;
use crate::sys::mapping::Mapping;
use crate::sys::memfd;
use crate::sys::memory::Memory;
use crate::{Counters, Credentials, GpuIpc, PeerCopy, PeerPath};

/// More entries than any endpoint has.
const MAX_ENTRIES: u32 = 1 << 20;

/// A live endpoint. Its names may hold any characters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The address that it is bound to, or nothing.
    pub name: String,
    /// What its owner [says that it is for](crate::Config::label), or nothing.
    pub label: String,
    /// Its process, unless that is in a PID namespace that this one cannot see.
    pub pid: Option<u32>,
    /// The name of that process, or nothing.
    pub process: String,
    /// Whether a signal or a debugger has stopped that process.
    pub stopped: bool,
    /// Whether its owner had to be asked.
    pub asked: bool,
    /// How old the owner's last copy is. One that sleeps makes none.
    pub age: Duration,
    /// The receives that wait for a message from any peer.
    pub receives: u32,
    /// What has gone to and come from all peers, former ones included.
    pub counters: Counters,
    /// The peers whose sessions go on.
    pub peers: Vec<Peer>,
}

/// One session of a live endpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peer {
    /// Its [`PeerId::index`](crate::PeerId::index).
    pub index: usize,
    /// The address that it was called at, or else the name that it gave, if any.
    pub name: String,
    /// Who it is, if it is a process, as the endpoint's owner sees it.
    pub credentials: Option<Credentials>,
    /// The name of that process, or nothing.
    pub process: String,
    /// What carries its messages.
    pub path: PeerPath,
    /// Whether the endpoint pulls its large messages, or why not.
    pub peer_copy: PeerCopy,
    /// Whether large messages from GPU memory go by handle, or why not.
    pub gpu: GpuIpc,
    /// In words, what DSA has done for the link or why nothing, if the owner has asked for it.
    pub dsa: Option<String>,
    /// As `dsa` for XPMEM.
    pub xpmem: Option<String>,
    /// What has gone to it and come from it.
    pub counters: Counters,
    /// The bytes of credit that the endpoint may still spend, if this peer asks for any.
    pub credit: Option<u32>,
    /// Those that the peer may still spend.
    pub granted: u32,
    /// Those that its messages tie up until they are received.
    pub held: u32,
    /// The receives that wait for a message from it alone.
    pub receives: u32,
    /// The sends and requests that wait for slots, buffers or credit.
    pub queued: u32,
    /// Those that wait for it to match or answer them.
    pub offered: u32,
    /// How long the oldest open send or request to it has waited, to about 100 ms.
    pub oldest_send: Option<Duration>,
    /// How often the oldest has waited for a second or longer.
    pub stalls: u64,
    /// The operations whose bytes are on their way, in either direction.
    pub moving: u32,
    /// The region that the endpoint writes. A window's two come from [`window`](super::window).
    pub outgoing: Option<Region>,
    /// The one that the peer writes, once it has answered.
    pub incoming: Option<Region>,
}

/// Opens the owner's memory, where the ptrace rules allow that.
pub(super) type Opener<'a> = dyn Fn() -> Option<&'a OwnedFd> + 'a;

fn read_at<T: FromBytes + IntoBytes>(file: &OwnedFd, offset: usize) -> Option<T> {
    let mut value = T::new_zeroed();
    let len = rustix::io::pread(file, value.as_mut_bytes(), offset as u64).ok()?;
    (len == size_of::<T>()).then_some(value)
}

fn process_name(pid: Option<u32>) -> String {
    let name =
        pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/comm")).ok()).unwrap_or_default();
    String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into()
}

/// The head of a status file, if that is what this is.
pub(super) fn head(file: &OwnedFd) -> Option<Head> {
    memfd::is_sealed(file, memfd::FIXED).ok().filter(|&sealed| sealed)?;
    read_at(file, 0).filter(|head: &Head| head.magic == MAGIC && head.entries <= MAX_ENTRIES)
}

/// Reads what lies this far before a file's end.
fn read_back<T: FromBytes + IntoBytes>(file: &OwnedFd, distance: usize) -> Option<T> {
    read_at(
        file,
        usize::try_from(rustix::fs::fstat(file).ok()?.st_size).ok()?.checked_sub(distance)?,
    )
}

impl Status {
    pub(super) fn read(file: &OwnedFd, head: &Head, pid: Option<u32>, open: &Opener) -> Self {
        let (mut counters, mut peers) = (head.former, Vec::new());
        let tail = read_back(file, record::from_end(0)).filter(|it: &Tail| it.magic == TAIL_MAGIC);
        let entries = (0..head.entries as usize).map_while(|it| read_at(file, record::offset(it)));
        for (index, entry) in entries.enumerate() {
            let entry: Entry = entry;
            counters += entry.counters;
            if entry.live != 0 {
                let detail = tail.and_then(|_| read_back(file, record::from_end(index + 1)));
                let detail = detail.unwrap_or_else(Detail::new_zeroed);
                let now = regions_now(&entry, detail.addresses, open);
                // The owner's numbers for processes are this one's only in the same PID namespace.
                let process = process_name(Some(entry.pid).filter(|_| pid == Some(head.pid)));
                peers.push(Peer {
                    process,
                    ..Peer::new(index, &entry, &detail, now.unwrap_or(entry.regions))
                });
            }
        }
        Self {
            name: head.name.get(),
            label: tail.map(|it| it.label.get()).unwrap_or_default(),
            pid,
            process: process_name(pid),
            stopped: false,
            asked: false,
            age: Duration::from_nanos(clock::now().saturating_sub(head.published)),
            receives: head.posted.saturating_add(head.receivers),
            counters,
            peers,
        }
    }
}

/// Surveys copies of a link's regions, each as far as its pool.
fn regions_now(entry: &Entry, addresses: [u64; 2], open: &Opener) -> Option<[Survey; 2]> {
    let copy = |side: usize| {
        let (address, header) = (addresses[side], entry.regions[side].header);
        let memory = (address != 0 && header.size <= MAX_REGION_SIZE).then(open)??;
        let copy = Mapping::lazy(header.size as usize).ok()?;
        let len = header.pool_offset.min(header.size) as usize;
        // SAFETY: the mapping is new, and at least that long.
        let bytes = unsafe { std::slice::from_raw_parts_mut(copy.base().as_ptr(), len) };
        (rustix::io::pread(memory, bytes, address) == Ok(len)).then_some(copy)
    };
    let copies = [copy(0)?, copy(1)?];
    // SAFETY: the copies outlive these values.
    let [own, theirs] = region::survey(&copies.each_ref().map(|it| unsafe { Memory::of(it) }));
    Some([own.ok()?, theirs.ok()?])
}

impl Peer {
    fn new(index: usize, entry: &Entry, detail: &Detail, surveys: [Survey; 2]) -> Self {
        let Entry { pid, uid, gid, counters, granted, held, .. } = *entry;
        let credentials = Credentials { uid, gid, pid: Some(pid).filter(|&pid| pid != 0) };
        let stage = |stage: Stage| entry.stages[stage as usize];
        let there = surveys.map(|survey| survey.header.magic != 0);
        let region = |i: usize| there[i].then(|| Region::new(&surveys[i], there[1 - i]));
        let waited =
            (detail.oldest_send != 0).then(|| clock::now().saturating_sub(detail.waiting_since));
        Self {
            index,
            process: String::new(),
            oldest_send: waited.map(Duration::from_nanos),
            stalls: detail.stalls.saturating_add(waited.is_some_and(|it| it >= STALL).into()),
            name: entry.name.get(),
            credentials: (pid != u32::MAX).then_some(credentials),
            path: PATHS.get(entry.path as usize).copied().unwrap_or(PeerPath::SharedMemory),
            peer_copy: record::decode(entry.peer_copy),
            gpu: record::decode_gpu(detail.gpu),
            dsa: Some(detail.dsa.get()).filter(|it| !it.is_empty()),
            xpmem: Some(detail.xpmem.get()).filter(|it| !it.is_empty()),
            counters,
            credit: Some(entry.credit).filter(|&credit| credit != u32::MAX),
            granted,
            held,
            receives: entry.receivers.saturating_add(stage(Stage::Posted)),
            queued: stage(Stage::Queued),
            offered: stage(Stage::Offered),
            moving: stage(Stage::Moving),
            outgoing: region(0),
            incoming: region(1),
        }
    }
}
