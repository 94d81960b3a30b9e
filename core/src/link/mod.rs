//! Two regions joined: frames, buffers, credit and wake-up.
//!
//! A [`Link`] writes only its own region and reads only the peer's, so it needs no lock and no
//! read-modify-write. It carries frames without knowing what they mean. [SAR](crate::transfer::sar)
//! has an example.
//!
//! Fresh regions serve one session. On a fixed window, whose [`Placement`] both sides know, a
//! session handshake joins them again after each reset, and a [`Heartbeat`] reports a silent peer.
//!
//! The first value that breaks the format is kept as the link's [`fault`](Link::fault), and whoever
//! drives the link then ends its session.

mod buffers;
mod closing;
mod counters;
mod error;
mod frame;
mod futex;
pub(crate) mod header;
mod heartbeat;
mod packing;
mod placement;
mod pool;
mod receive;
mod send;
pub(crate) mod session;
mod slots;
#[cfg(feature = "gpu")]
mod staged;
mod survey;
mod wake;

use core::mem::offset_of;

pub use closing::{Farewell, Unanswered};
pub use counters::{Count, Counters, Protocol, Traffic};
pub(crate) use error::Faulted;
pub use error::{LinkError, Violation};
pub use frame::{Extent, Head, Incoming};
#[doc(hidden)]
pub use futex::FutexBell;
pub use heartbeat::Heartbeat;
pub use placement::{Area, Half, Placement, PlacementError};
#[doc(hidden)]
pub use pool::Buffer;
pub use pool::PoolEntry;
pub use send::Source;
#[doc(hidden)]
pub use session::Session;
#[doc(hidden)]
pub use slots::Addresses;
pub(crate) use slots::{Slot, Stamped};
#[doc(hidden)]
pub use survey::Survey;
#[doc(hidden)]
pub use wake::Recheck;

#[doc(hidden)]
pub use crate::profile::Profile;
pub use crate::profile::Sleep;

use crate::fifo::{self, Ring};
use crate::layout::{
    CLOSED_SESSION, COUNT_START, Capabilities, FIRST_CREDIT, Geometry, HELLO_ECHO_SHIFT,
    HELLO_READY, Header,
};
use crate::memory::{Barrier, Coherent, Memory, Regions};
use crate::trace::trace;
use header::{OwnLayout, PeerLayout};
use packing::Packing;
use pool::Pool;
use wake::Wake;

const HELLO: usize = offset_of!(Header, hello);
const CLOSED: usize = offset_of!(Header, closed);
/// The size of a cache line, for prefetching only.
const LINE: usize = 64;

/// The capabilities that hold across a bridge. Any other may need memory that both sides reach.
#[doc(hidden)]
pub const CARRIED: Capabilities = Capabilities::MATCHING
    .union(Capabilities::ACTIVE)
    .union(Capabilities::RMA)
    .union(Capabilities::ATOMICS)
    .union(Capabilities::FLOAT_ATOMICS)
    .union(Capabilities::LOANS);

/// Keeps the code for a rare case out of a caller that is inlined. Firmware inlines no such caller.
#[cfg_attr(not(target_os = "none"), cold, inline(never))]
#[cfg_attr(target_os = "none", inline(always))]
#[doc(hidden)]
pub fn out_of_line<T>(run: impl FnOnce() -> T) -> T {
    run()
}

/// What a platform supplies for one link.
pub trait Port {
    /// The kind of memory that holds the regions.
    type Memory: Memory;
    /// An array or slice with an entry for each buffer of the pool.
    type Pool: AsMut<[PoolEntry]>;
    /// Which variant of the code serves this port.
    #[doc(hidden)]
    const PROFILE: Profile = Profile { compact: cfg!(target_os = "none"), ..Profile::FIRMWARE };

    /// Rings the peer's doorbell. It must not block.
    fn ring(&mut self);

    /// Puts memory behind `len` bytes of this side's pool before their first use. If it cannot, the
    /// link goes on with fewer buffers, or none.
    #[doc(hidden)]
    fn commit(&mut self, offset: usize, len: usize) -> bool {
        let _ = (offset, len);
        true
    }

    /// Has `copy` put `len` bytes in a pool buffer of `own`, or of another view of that region
    /// that suits such a copy better.
    #[inline(always)]
    #[doc(hidden)]
    fn fill(&mut self, own: &Self::Memory, len: usize, copy: impl FnOnce(&Self::Memory)) {
        let _ = len;
        copy(own);
    }

    /// The address under which the peer can pull these bytes, if it can.
    #[doc(hidden)]
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        let _ = bytes;
        None
    }

    /// As `expose`, for bytes in GPU memory and a peer with `CAP_GPU`.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn expose_gpu(&mut self, bytes: *const [u8]) -> Option<u64> {
        let _ = bytes;
        None
    }

    /// Maps the peer's GPU memory for this side's `gpu` until the view is released, if it can.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn view_gpu(&mut self, view: u64, span: crate::layout::Span, gpu: u32) -> bool {
        let _ = (view, span, gpu);
        false
    }

    /// The peer's segment with this name, if it can be attached, for writing too if `write`.
    #[doc(hidden)]
    fn segment(&mut self, name: u64, write: bool) -> Option<&Self::Memory> {
        let _ = (name, write);
        None
    }

    /// Where to count the link's traffic. Without any, the code for that is left out.
    #[inline(always)]
    #[doc(hidden)]
    fn counters(&mut self) -> Option<&mut Counters> {
        None
    }

    /// Where the link keeps the addresses of its slots. Without any, it goes through [`Memory`].
    #[inline(always)]
    #[doc(hidden)]
    fn addresses(&self) -> Option<&Addresses> {
        None
    }

    /// As `addresses`, to change them.
    #[inline(always)]
    #[doc(hidden)]
    fn addresses_mut(&mut self) -> Option<&mut Addresses> {
        None
    }

    /// Is called for each visit to an entry of an endpoint's tables, so that a test can bound them.
    #[inline]
    #[doc(hidden)]
    fn count_visit() {}
}

/// The port for two sides that poll, on any memory, with up to `BUFFERS` buffers.
#[derive(Debug)]
pub struct Polled<M, const BUFFERS: usize>(core::marker::PhantomData<M>);

impl<M, const BUFFERS: usize> Default for Polled<M, BUFFERS> {
    fn default() -> Self {
        Self(core::marker::PhantomData)
    }
}

impl<M: Memory, const BUFFERS: usize> Port for Polled<M, BUFFERS> {
    type Memory = M;
    type Pool = [PoolEntry; BUFFERS];

    fn ring(&mut self) {}
}

/// What one side chooses for a link.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The sizes of this side's region. The peer's may differ.
    pub geometry: Geometry,
    /// What this side tells the peer that it can do.
    pub capabilities: Capabilities,
    /// How this side waits.
    pub sleep: Sleep,
}

/// One side of a link.
pub struct Link<P: Port> {
    regions: Regions<P::Memory>,
    port: P,
    own: OwnLayout,
    /// Its `size` is 0 until the peer's region is attached.
    peer: PeerLayout,
    /// The peer's `hello` in this session, or 0 if its region cannot be reused under this side.
    session: u32,
    tx: fifo::Sender,
    rx: fifo::Receiver,
    pool: Pool<P::Pool>,
    /// The credit that is left, and the count up to which that goes.
    unspent: u32,
    credit: u32,
    wake: Wake<P>,
    fault: Option<LinkError>,
}

/// A peer that has not answered yet. Only endpoints connect this way, so it has a store.
const ABSENT: PeerLayout =
    PeerLayout { capabilities: Capabilities::MATCHING, report: 0, pool: 0, size: 0 };

impl<P: Port> Link<P> {
    /// Whether [`arm`](Self::arm) can ever ask for a [`Recheck`].
    pub(crate) const MAY_POLL: bool = Wake::<P>::MAY_POLL;

    /// Checks the configuration against the storage, and touches no shared memory.
    #[inline(always)]
    pub fn new(
        regions: Regions<P::Memory>,
        port: P,
        mut pool: P::Pool,
        config: Config,
    ) -> Result<Self, LinkError> {
        let geometry = config.geometry;
        geometry.check()?;
        let (needed, available) = (geometry.region_size(), regions.own.size());
        if needed as usize > available {
            return Err(LinkError::TooSmall { needed, available: available as u32 });
        }
        let (needed, available) = (geometry.buffer_count, pool.as_mut().len());
        if needed as usize > available {
            return Err(LinkError::PoolEntries { needed, available: available as u32 });
        }
        Ok(Self::assemble(regions, port, pool, config))
    }

    /// [`new`](Self::new), for a caller that has made its checks.
    #[inline(always)]
    #[doc(hidden)]
    pub fn assemble(
        regions: Regions<P::Memory>,
        mut port: P,
        pool: P::Pool,
        config: Config,
    ) -> Self {
        let Config { geometry, capabilities, sleep } = config;
        let Geometry { slot_size, slot_count, .. } = geometry;
        let ring = Ring { offset: geometry.slots_offset(), slot_size, slot_count };
        port.addresses_mut().into_iter().for_each(|it| *it = Addresses::NONE);
        Self {
            regions,
            port,
            own: OwnLayout::new(&geometry, capabilities),
            peer: ABSENT,
            session: 0,
            tx: fifo::Sender::new(ring),
            rx: fifo::Receiver::new(ring),
            pool: Pool::new(pool),
            unspent: 0,
            credit: COUNT_START,
            wake: Wake::new(sleep),
            fault: None,
        }
    }

    /// Opens a region that the peer has not seen yet, and that will serve one session only. The
    /// link may send at once, up to [`FIRST_CREDIT`].
    pub fn open_fresh(&mut self) {
        self.format();
        (self.unspent, self.credit) = (FIRST_CREDIT, COUNT_START.wrapping_add(FIRST_CREDIT));
        self.regions.own.barrier(Barrier::Release);
        self.regions.own.store(HELLO, HELLO_READY | 1 << HELLO_ECHO_SHIFT | 1);
    }

    /// Forgets any former session, and writes all of this side's region but `hello`.
    fn format(&mut self) {
        let own = &self.regions.own;
        header::write(own, &self.own, self.tx.ring());
        self.tx.clear(own);
        self.pool.reset(self.own.buffer_count, !P::PROFILE.compact);
        self.wake.reset(own, fifo::stamp(COUNT_START));
        (self.peer, self.session, self.fault) = (ABSENT, 0, None);
        (self.unspent, self.credit) = (0, COUNT_START);
        self.port.addresses_mut().into_iter().for_each(|it| *it = Addresses::NONE);
    }

    /// Finds out what can be reached by address, once the peer's region is attached.
    #[inline]
    fn find_addresses(&mut self) {
        if let Some(addresses) = self.port.addresses_mut() {
            let rings = [self.tx.ring(), self.rx.ring()];
            let found = Addresses::new(&self.regions, rings, [self.own.report, self.peer.report]);
            // A region that can be reused needs a check after each frame.
            *addresses = found.filter(|_| self.session == 0).unwrap_or(Addresses::NONE);
            addresses.packing = Packing::new(self.peer.size.saturating_sub(self.peer.pool));
        }
    }

    #[inline]
    fn addresses(&self) -> Option<&Addresses> {
        self.port.addresses()
    }

    /// Checks the header of the peer's region, and starts to read its frames.
    pub fn attach(&mut self) -> Result<(), LinkError> {
        let (layout, ring) = header::read(&self.regions.peer)?;
        (self.peer, self.rx) = (layout, fifo::Receiver::new(ring));
        // From here on, only what the peer has granted counts.
        self.credit = self.credit.wrapping_sub(core::mem::take(&mut self.unspent));
        self.find_addresses();
        Ok(())
    }

    /// [`attach`](Self::attach), for a region that has come since the link was made. Until then
    /// the link holds an empty one in its place.
    #[doc(hidden)]
    pub fn attach_to(&mut self, region: P::Memory) -> Result<(), LinkError> {
        let empty = core::mem::replace(&mut self.regions.peer, region);
        self.attach().inspect_err(|_| self.regions.peer = empty)
    }

    /// Goes on in a bridge's mirror of the peer's region, with the capabilities that it carries. The
    /// mirror must have the report, and will get every slot that has not been consumed.
    #[doc(hidden)]
    pub fn move_to_mirror(&mut self, mirror: P::Memory) {
        if mirror.size() < self.peer.size as usize {
            self.fail(LinkError::TooSmall {
                needed: self.peer.size,
                available: mirror.size() as u32,
            });
            return;
        }
        self.regions.peer = mirror;
        self.peer.capabilities &= CARRIED;
        if self.is_attached() {
            self.find_addresses();
        }
    }

    /// Where the report lies in the peer's region.
    #[doc(hidden)]
    pub fn peer_report_offset(&self) -> usize {
        self.peer.report as usize
    }

    /// Whether the peer's header has been checked.
    #[inline]
    pub fn is_attached(&self) -> bool {
        self.peer.size != 0
    }

    /// Tells the peer that no more frames will come.
    pub fn close(&mut self) {
        self.close_as(CLOSED_SESSION);
    }

    /// As `close`, with a `CLOSED_` value that says why.
    #[doc(hidden)]
    pub fn close_as(&mut self, why: u32) {
        self.regions.own.barrier(Barrier::Release);
        self.regions.own.store(CLOSED, why);
    }

    /// The peer's `CLOSED_` value, or 0.
    #[doc(hidden)]
    pub fn peer_closed_as(&self) -> u32 {
        self.regions.peer.load(CLOSED)
    }

    /// Whether the peer has published its last frame.
    pub fn peer_closed(&self) -> bool {
        let closed = self.peer_closed_as() != 0;
        self.regions.peer.barrier(Barrier::Acquire);
        closed
    }

    /// Asks to be rung for the next frame and, if `for_room`, for the next report. The caller must
    /// then try once more all that it waits for. Returns whether a [`Recheck`] must start.
    #[doc(hidden)]
    pub fn arm(&mut self, for_room: bool) -> bool {
        self.wake.arm(&self.regions.own, fifo::stamp(self.rx.count()), for_room)
    }

    /// Rings if the peer awaits the slot with this stamp, or a report if there is none. Its
    /// `header` is given if that has an address.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn notify(&mut self, header: Option<Coherent>, stamp: Option<u32>) {
        // Firmware has no cheaper barrier for the first look, and goes straight to the second.
        let may_sleep = P::PROFILE.compact
            || match header {
                Some(header) => wake::may_sleep(&header),
                None => wake::may_sleep(&self.regions.peer),
            };
        if may_sleep {
            core::hint::cold_path();
            self.ring_if_awaited(stamp);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn ring_if_awaited(&mut self, stamp: Option<u32>) {
        if self.wake.must_ring(&self.regions, stamp) {
            self.port.ring();
        }
    }

    /// The first thing that went wrong in this session.
    #[inline(always)]
    pub fn fault(&self) -> Option<LinkError> {
        self.fault
    }

    /// Records a fault, and returns the one that counts. Whatever a peer seems to have written
    /// while it was being reset is put down to the reset.
    #[inline(always)]
    #[doc(hidden)]
    pub fn fail(&mut self, error: LinkError) -> LinkError {
        self.record(error);
        self.fault.unwrap_or(error)
    }

    /// Records that the peer has broken the format.
    #[cold]
    #[inline(never)]
    pub(crate) fn violated(&mut self, violation: Violation, value: u32) -> Faulted {
        self.record(LinkError::Protocol(violation, value));
        Faulted
    }

    /// Records any error.
    #[inline(always)]
    pub(crate) fn note<T>(&mut self, result: Result<T, LinkError>) -> Result<T, Faulted> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => {
                self.record(error);
                Err(Faulted)
            }
        }
    }

    #[cold]
    fn record(&mut self, error: LinkError) {
        if self.fault.is_none() {
            trace!("the link has failed: {:?}", error);
            self.fault = Some(if self.is_same_session() { error } else { LinkError::Reset });
        }
    }

    /// Whether all that has been read so far belongs to this session.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[doc(hidden)]
    pub fn is_same_session(&self) -> bool {
        self.session == 0 || {
            self.regions.peer.barrier(Barrier::Acquire);
            self.regions.peer.load(HELLO) == self.session
        }
    }

    /// The two regions.
    #[inline(always)]
    pub fn regions(&self) -> &Regions<P::Memory> {
        &self.regions
    }

    /// The platform's part of the link.
    #[inline(always)]
    pub fn port(&self) -> &P {
        &self.port
    }

    /// The platform's part of the link.
    #[inline(always)]
    pub fn port_mut(&mut self) -> &mut P {
        &mut self.port
    }

    /// What this side has told the peer that it can do.
    pub fn capabilities(&self) -> Capabilities {
        self.own.capabilities
    }

    /// The size of the peer's pool in bytes.
    pub(crate) fn peer_pool(&self) -> usize {
        (self.peer.size - self.peer.pool) as usize
    }

    /// What the peer can do.
    #[inline(always)]
    pub fn peer_capabilities(&self) -> Capabilities {
        self.peer.capabilities
    }

    /// Whether it has all of these.
    #[inline(always)]
    pub(crate) fn peer_has(&self, wanted: Capabilities) -> bool {
        self.peer.capabilities.contains(wanted)
    }

    /// Writes a word of this side's report.
    #[inline(always)]
    fn set_report(&self, field: usize, word: u32) {
        self.regions.own.store(self.own.report as usize + field, word);
    }

    /// Reads a word of the peer's report.
    #[inline(always)]
    fn peer_report(&self, field: usize) -> u32 {
        self.regions.peer.load(self.peer.report as usize + field)
    }
}
