//! The control records at the start of a region.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::Geometry;

/// The bytes `TRSM`.
pub const MAGIC: u32 = 0x4D53_5254;
/// The version of the format.
pub const VERSION: u32 = 1;

/// The low bits of `hello`: the writer's session id, never 0.
pub const HELLO_ID_MASK: u32 = 0x7FFF;
/// Where `hello` echoes the other side's session id.
pub const HELLO_ECHO_SHIFT: u32 = 16;
/// Set in `hello` once the rest of the region is valid.
pub const HELLO_READY: u32 = 0x8000_0000;

/// In `closed`: the writer has left this session, and the window stays in use for the next.
pub const CLOSED_SESSION: u32 = 1;
/// In `closed`: the writer also asks the other side to stop touching a fixed window.
pub const CLOSED_WINDOW: u32 = 2;
/// In `closed`, between processes: the writer has given the session up, and its peer sees a reset.
pub const CLOSED_RESET: u32 = 3;

/// The writer stores unexpected messages: it grants credit, and takes tags and offers.
pub const CAP_MATCHING: u32 = 1;
/// The writer may pull from the addresses in an offer.
pub const CAP_PEER_COPY: u32 = 2;
/// The writer takes active messages.
pub const CAP_ACTIVE: u32 = 4;
/// The writer takes writes and reads of its registered memory.
pub const CAP_RMA: u32 = 8;
/// The writer does atomics on integers.
pub const CAP_ATOMICS: u32 = 16;
/// The writer does atomics on floats and complex numbers.
pub const CAP_FLOAT_ATOMICS: u32 = 32;
/// The writer takes offers whose bytes lie in the sender's pool.
pub const CAP_LOANS: u32 = 64;
/// The writer may attach the other side's segments.
pub const CAP_SEGMENTS: u32 = 128;
/// A `Futex` follows the writer's report.
pub const CAP_FUTEX: u32 = 256;
/// The writer takes `KIND_AHEAD` and `KIND_RESUME`.
pub const CAP_AHEAD: u32 = 512;
/// The writer, a Linux process, takes file descriptors with messages.
pub const CAP_DESCRIPTORS: u32 = 1024;
/// The writer, a Linux process, opens the handles of GPU allocations.
pub const CAP_GPU: u32 = 2048;
/// The writer, a Linux process, attaches its peer's memory by XPMEM.
pub const CAP_XPMEM: u32 = 4096;
/// While the writer's `room` is odd, it need not be rung for room until few of its frames wait.
pub const CAP_LOW_WATER: u32 = 8192;

/// Where the counts of slots and of credit start. Every session wraps them early, so that
/// arithmetic that cannot wrap fails at once and not after days.
pub const COUNT_START: u32 = 0xFFFF_FFE0;
/// A slot's stamp is its count with this bit set, and so never 0.
pub const STAMP_BIT: u32 = 0x8000_0000;

/// In `wake`: ring after every frame and every report.
pub const WAKE_ALWAYS: u32 = 0;
/// In `wake`: the writer is polling, so neither fence nor ring.
pub const WAKE_POLLING: u32 = 1;

/// The credit that a message costs on top of the payload that it sends unasked.
pub const MESSAGE_COST: u32 = 256;
/// The credit that the connecting side of a fresh link has before it is accepted.
pub const FIRST_CREDIT: u32 = 16384;
/// The most unspent credit that a side may grant.
pub const MAX_CREDIT: u32 = 0x4000_0000;

bitflags::bitflags! {
    /// What the writer of a region can do. Readers ignore bits that they do not know.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Capabilities: u32 {
        /// See [`CAP_MATCHING`].
        const MATCHING = CAP_MATCHING;
        /// See [`CAP_PEER_COPY`].
        const PEER_COPY = CAP_PEER_COPY;
        /// See [`CAP_ACTIVE`].
        const ACTIVE = CAP_ACTIVE;
        /// See [`CAP_RMA`].
        const RMA = CAP_RMA;
        /// See [`CAP_ATOMICS`].
        const ATOMICS = CAP_ATOMICS;
        /// See [`CAP_FLOAT_ATOMICS`].
        const FLOAT_ATOMICS = CAP_FLOAT_ATOMICS;
        /// See [`CAP_LOANS`].
        const LOANS = CAP_LOANS;
        /// See [`CAP_SEGMENTS`].
        const SEGMENTS = CAP_SEGMENTS;
        /// See [`CAP_FUTEX`].
        const FUTEX = CAP_FUTEX;
        /// See [`CAP_AHEAD`].
        const AHEAD = CAP_AHEAD;
        /// See [`CAP_DESCRIPTORS`].
        const DESCRIPTORS = CAP_DESCRIPTORS;
        /// See [`CAP_GPU`].
        const GPU = CAP_GPU;
        /// See [`CAP_XPMEM`].
        const XPMEM = CAP_XPMEM;
        /// See [`CAP_LOW_WATER`].
        const LOW_WATER = CAP_LOW_WATER;
    }
}

/// The first bytes of a region. They change seldom, so the reader keeps them cached.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Header {
    /// Session id, echo and ready bit. The same in every version.
    pub hello: u32,
    /// `MAGIC`. The same in every version.
    pub magic: u32,
    /// `VERSION`. At the same offset in every version.
    pub version: u32,
    /// `CAP_` bits.
    pub capabilities: u32,
    /// The sizes of this region's parts.
    pub geometry: Geometry,
    /// Where the report lies.
    pub report_offset: u32,
    /// Where the first slot lies.
    pub slots_offset: u32,
    /// Where the first buffer lies.
    pub pool_offset: u32,
    /// The size of the whole region.
    pub size: u32,
    /// 0, or a `CLOSED_` value once the writer has published its last frame.
    pub closed: u32,
    /// `WAKE_ALWAYS`, `WAKE_POLLING`, or the stamp of the slot that the writer awaits.
    pub wake: u32,
    /// Changed each time that the writer goes to sleep waiting for a new report.
    pub room: u32,
}

/// What the writer of a region says about the other direction. It changes often, so it has a cache
/// line of its own, which the reader fetches only when it runs out of room.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Report {
    /// The count of the next slot that the writer will read.
    pub consumed: u32,
    /// The count up to which the other side may spend credit.
    pub credit: u32,
    /// The unspent credit that the other side is sure of once its messages have been received.
    pub credit_share: u32,
    /// The most unspent credit that the writer ever grants, or 0 before its first grant.
    pub credit_max: u32,
    /// The stamp of the latest `KIND_START` frame whose message the writer gave up, or 0.
    pub refused: u32,
    /// How many of its own offers the writer has revoked.
    pub revoked: u32,
    /// Changes while the writer is alive, if it keeps a heartbeat. Else 0.
    pub heartbeat: u32,
    /// The longest payload of an active message that the writer takes, or 0 before its first grant.
    pub active_max: u32,
}

/// A second doorbell between Linux processes. With `CAP_FUTEX`, it follows the report.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Futex {
    /// The word on which the other side sleeps. 0 until the writer can ring it, and then changed
    /// by each ring.
    pub rings: u32,
    /// 1 while the writer wants to be rung on the other side's `rings`, and 0 for the socket.
    pub on_futex: u32,
}
