//! One side of a link: how it opens, attaches, arms, fails and closes.

use super::counters::Protocol;
use super::error::{Faulted, LinkError, Violation};
use super::frame::Head;
use super::header::{self, CLOSED, HELLO, OwnLayout, PeerLayout};
use super::packing::Packing;
use super::pool::Pool;
use super::port::Port;
use super::slots::Addresses;
use super::wake::{Room, Wake};
use crate::fifo::{self, Ring};
use crate::layout::{
    CLOSED_SESSION, COUNT_START, Capabilities, FIRST_CREDIT, Geometry, HELLO_ECHO_SHIFT,
    HELLO_READY, KIND_MESSAGE, KIND_REPLY, MESSAGE_COST,
};
use crate::memory::{Barrier, Memory, Regions};
use crate::profile::Sleep;
use crate::trace::trace;

/// The capabilities that hold across a bridge. Any other may need memory that both sides reach.
#[doc(hidden)]
pub const CARRIED: Capabilities = Capabilities::MATCHING
    .union(Capabilities::ACTIVE)
    .union(Capabilities::RMA)
    .union(Capabilities::ATOMICS)
    .union(Capabilities::FLOAT_ATOMICS)
    .union(Capabilities::LOANS);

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
    pub(super) regions: Regions<P::Memory>,
    pub(super) port: P,
    pub(super) own: OwnLayout,
    /// Its `size` is 0 until the peer's region is attached.
    pub(super) peer: PeerLayout,
    /// The peer's `hello` in this session, or 0 if its region cannot be reused under this side.
    pub(super) session: u32,
    pub(super) tx: fifo::Sender,
    pub(super) rx: fifo::Receiver,
    pub(super) pool: Pool<P::Pool>,
    /// The credit that is left, and the count up to which that goes.
    pub(super) unspent: u32,
    pub(super) credit: u32,
    pub(super) wake: Wake<P>,
    pub(super) fault: Option<LinkError>,
}

/// A peer that has not answered yet. Only endpoints connect this way, so it has a store.
const ABSENT: PeerLayout =
    PeerLayout { capabilities: Capabilities::MATCHING, report: 0, pool: 0, size: 0 };

impl<P: Port> Link<P> {
    /// Whether [`arm`](Self::arm) can ever ask for a [`Recheck`](super::Recheck).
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

    /// Moves the slots of a link that is not open yet by so many lines, round any gap before the pool.
    /// Peers that speak in step would otherwise all be polled in one set of the cache.
    #[doc(hidden)]
    pub fn stagger(&mut self, lines: u32) {
        let (mut ring, OwnLayout { line, pool, .. }) = (*self.tx.ring(), self.own);
        let gap = pool - ring.offset - ring.slot_size * ring.slot_count;
        ring.offset += lines % (gap / line + 1) * line;
        self.tx = fifo::Sender::new(ring);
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
    pub(super) fn format(&mut self) {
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
    pub(super) fn find_addresses(&mut self) {
        if let Some(addresses) = self.port.addresses_mut() {
            let rings = [self.tx.ring(), self.rx.ring()];
            let found = Addresses::new(&self.regions, rings, [self.own.report, self.peer.report]);
            // A region that can be reused needs a check after each frame.
            *addresses = found.filter(|_| self.session == 0).unwrap_or(Addresses::NONE);
            addresses.packing = Packing::new(self.peer.size.saturating_sub(self.peer.pool));
        }
    }

    #[inline]
    pub(super) fn addresses(&self) -> Option<&Addresses> {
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
    /// then try once more all that it waits for. Returns whether a [`Recheck`](super::Recheck) must start.
    #[doc(hidden)]
    pub fn arm(&mut self, for_room: bool) -> bool {
        let room = if for_room { Room::Next } else { Room::None };
        self.wake.arm(&self.regions.own, fifo::stamp(self.rx.count()), room)
    }

    /// As `arm`, for a side that needs room only to send more. `is_late` says that a recheck is due.
    pub(crate) fn arm_for_space(&mut self, is_late: bool) -> bool {
        if !self.own.capabilities.contains(Capabilities::LOW_WATER)
            || !self.wake.can_await_low_water(self.tx.count(), is_late)
        {
            return self.arm(true);
        }
        self.wake.arm(&self.regions.own, fifo::stamp(self.rx.count()), Room::LowWater);
        true
    }

    /// The first thing that went wrong in this session.
    #[inline]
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
    pub(super) fn record(&mut self, error: LinkError) {
        if self.fault.is_none() {
            trace!("the link has failed: {:?}", error);
            self.fault = Some(if self.is_same_session() { error } else { LinkError::Reset });
        }
    }

    /// Whether all that has been read so far belongs to this session.
    #[inline]
    #[doc(hidden)]
    pub fn is_same_session(&self) -> bool {
        self.session == 0 || {
            self.regions.peer.barrier(Barrier::Acquire);
            self.regions.peer.load(HELLO) == self.session
        }
    }

    /// The two regions.
    #[inline]
    pub fn regions(&self) -> &Regions<P::Memory> {
        &self.regions
    }

    /// The platform's part of the link.
    #[inline]
    pub fn port(&self) -> &P {
        &self.port
    }

    /// The platform's part of the link.
    #[inline]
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

    /// At least the credit that the peer's region holds when it is full.
    pub(crate) fn peer_load(&self) -> u64 {
        u64::from(self.peer.size) + u64::from(self.peer_slots()) * u64::from(MESSAGE_COST)
    }

    /// What the peer can do.
    #[inline]
    pub fn peer_capabilities(&self) -> Capabilities {
        self.peer.capabilities
    }

    /// Whether it has all of these.
    #[inline]
    pub(crate) fn peer_has(&self, wanted: Capabilities) -> bool {
        self.peer.capabilities.contains(wanted)
    }

    /// Writes a word of this side's report.
    #[inline(always)]
    pub(super) fn set_report(&self, field: usize, word: u32) {
        self.regions.own.store(self.own.report as usize + field, word);
    }

    /// Reads a word of the peer's report.
    #[inline(always)]
    pub(super) fn peer_report(&self, field: usize) -> u32 {
        self.regions.peer.load(self.peer.report as usize + field)
    }

    #[inline]
    pub(crate) fn count_sent(&mut self, protocol: Protocol, len: u64) {
        if let Some(counters) = self.port.counters() {
            counters.sent.add(protocol, len);
        }
    }

    #[inline]
    pub(crate) fn count_received(&mut self, protocol: Protocol, len: u64) {
        if let Some(counters) = self.port.counters() {
            counters.received.add(protocol, len);
        }
    }

    /// Counts a frame that has just been published, if it is a whole message.
    #[inline]
    pub(super) fn count_sent_frame(&mut self, head: Head, protocol: Protocol, len: usize) {
        if matches!(head.kind, KIND_MESSAGE | KIND_REPLY) {
            self.count_sent(protocol, len as u64);
        }
    }
}
