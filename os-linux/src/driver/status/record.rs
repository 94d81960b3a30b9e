//! The bytes of a status file.
//!
//! ```text
//! | Head | Entry 0 | Entry 1 | ...      ... | Detail 1 | Detail 0 | Tail |
//! ```
//!
//! Inspectors of every release read the head and the entries, so those never change. What has been added
//! grows from the file's end, and an inspector that does not know the tail's magic does without it.

use transom_core::link::{Counters, Survey};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::transport::local::Identity;
use crate::{GpuIpc, PeerCopy, PeerPath};

pub(crate) const FILE_NAME: &str = "transom-status";
pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"TRSMst01");
/// Changes with the layout of a [`Tail`] or a [`Detail`].
pub(crate) const TAIL_MAGIC: u64 = u64::from_le_bytes(*b"TRSMtl01");

/// A send that waits this many nanoseconds has stalled.
pub(crate) const STALL: u64 = 1_000_000_000;

/// A name, cut to fit and ended by a zero.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Text(pub [u8; 128]);

impl Text {
    pub fn new(text: &str) -> Self {
        let (mut bytes, len) = ([0; 128], text.floor_char_boundary(128));
        bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
        Self(bytes)
    }

    pub fn get(&self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Head {
    pub magic: u64,
    /// The monotonic time of the last copy.
    pub published: u64,
    /// The owner, in its own PID namespace. A forked child holds the file too.
    pub pid: u32,
    /// How many entries have been used.
    pub entries: u32,
    /// The receives that wait for any peer: posted ones, and calls in progress.
    pub posted: u32,
    pub receivers: u32,
    pub name: Text,
    pub identity: Identity,
    /// The counters of peers whose entries have been reused.
    pub former: Counters,
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Entry {
    pub counters: Counters,
    /// Zeros. An inspector of 0.1.0 would take them for the inodes of the regions.
    pub reserved: [u64; 2],
    pub live: u32,
    /// An index into [`PATHS`].
    pub path: u32,
    /// See [`encode`].
    pub peer_copy: i32,
    /// `u32::MAX` unless the peer is a process, and then its pid or 0.
    pub pid: u32,
    pub uid: u32,
    pub gid: u32,
    /// `u32::MAX` if the peer asks for none.
    pub credit: u32,
    pub granted: u32,
    pub held: u32,
    /// The calls in progress that receive from this peer alone.
    pub receivers: u32,
    /// The open operations in each `Stage`.
    pub stages: [u32; 4],
    /// This side's region and the peer's, or zeros.
    pub regions: [Survey; 2],
    pub name: Text,
}

/// More about the peer of the entry with the same index.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Detail {
    /// Where the owner has mapped its region and the peer's, if two processes share them. Else 0.
    pub addresses: [u64; 2],
    /// The serial number of the oldest open send, or 0, and the time since which that has waited.
    pub oldest_send: u64,
    pub waiting_since: u64,
    /// How many before it have waited for [`STALL`] or longer.
    pub stalls: u64,
    /// See [`encode_gpu`].
    pub gpu: [i32; 2],
    /// What each has done, or why nothing. Empty unless it was asked for.
    pub dsa: Text,
    pub xpmem: Text,
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Tail {
    pub label: Text,
    pub magic: u64,
}

/// How far before the file's end the details of this many peers begin.
pub(crate) fn from_end(peers: usize) -> usize {
    size_of::<Tail>() + peers * size_of::<Detail>()
}

/// Where the entry with this index lies.
pub(crate) fn offset(index: usize) -> usize {
    size_of::<Head>() + index * size_of::<Entry>()
}

pub(crate) const PATHS: [PeerPath; 6] = [
    PeerPath::SharedMemory,
    PeerPath::Window,
    PeerPath::Socket,
    PeerPath::Udp,
    PeerPath::Serial,
    PeerPath::Rpmsg,
];

pub(crate) fn encode(peer_copy: PeerCopy) -> i32 {
    match peer_copy {
        PeerCopy::On => 0,
        PeerCopy::Off => -1,
        PeerCopy::OtherUser => -2,
        PeerCopy::Unidentified => -3,
        PeerCopy::Denied(errno) => errno,
    }
}

pub(crate) fn decode(code: i32) -> PeerCopy {
    let plain = [PeerCopy::On, PeerCopy::Off, PeerCopy::OtherUser, PeerCopy::Unidentified];
    plain.into_iter().find(|&it| encode(it) == code).unwrap_or(PeerCopy::Denied(code))
}

/// Each state of a link's GPU handles, with this code where it has one.
fn gpu_states(code: i32) -> [GpuIpc; 7] {
    use GpuIpc::*;
    [Off, On, Declined(code), NoDriver, DriverFailed(code), NoPeerCopy, PeerLacksIt]
}

pub(crate) fn encode_gpu(state: GpuIpc) -> [i32; 2] {
    let code =
        if let GpuIpc::Declined(code) | GpuIpc::DriverFailed(code) = state { code } else { 0 };
    [gpu_states(code).iter().position(|&it| it == state).unwrap_or(0) as i32, code]
}

pub(crate) fn decode_gpu([index, code]: [i32; 2]) -> GpuIpc {
    gpu_states(code).get(index as usize).copied().unwrap_or(GpuIpc::Off)
}
