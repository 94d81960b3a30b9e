//! Writing this side's header, and checking the peer's.

use core::mem::offset_of;

use zerocopy::{FromZeros, IntoBytes};

use super::error::{LinkError, Violation};
use crate::fifo::Ring;
use crate::layout::{
    COUNT_START, Capabilities, Geometry, Header, MAGIC, MAX_SLOT_COUNT, MAX_SLOT_SIZE,
    MIN_SLOT_SIZE, Report, VERSION,
};
use crate::memory::{Memory, fits};

pub(super) const HELLO: usize = offset_of!(Header, hello);
pub(super) const CLOSED: usize = offset_of!(Header, closed);

/// What a link keeps of the peer's header, once it has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PeerLayout {
    pub capabilities: Capabilities,
    pub report: u32,
    pub pool: u32,
    pub size: u32,
}

/// This side's header, apart from its slots. Firmware works it out at compile time.
#[derive(Clone, Copy, Debug)]
pub(super) struct OwnLayout {
    pub capabilities: Capabilities,
    pub line: u32,
    pub buffer_size: u32,
    pub buffer_count: u32,
    pub report: u32,
    pub pool: u32,
    pub size: u32,
}

impl OwnLayout {
    #[inline(always)]
    pub fn new(geometry: &Geometry, capabilities: Capabilities) -> Self {
        let Geometry { line, buffer_size, buffer_count, .. } = *geometry;
        let (report, pool) = (geometry.report_offset(), geometry.pool_offset());
        let size = geometry.region_size();
        Self { capabilities, line, buffer_size, buffer_count, report, pool, size }
    }
}

/// Writes the header, except for `hello`, and a report of nothing.
#[cfg_attr(target_os = "none", inline(always))]
pub(super) fn write(own: &impl Memory, layout: &OwnLayout, ring: &Ring) {
    const AFTER_HELLO: usize = offset_of!(Header, magic);
    let OwnLayout { line, buffer_size, buffer_count, .. } = *layout;
    let Ring { slot_size, slot_count, .. } = *ring;
    let header = Header {
        magic: MAGIC,
        version: VERSION,
        capabilities: layout.capabilities.bits(),
        geometry: Geometry { line, slot_size, slot_count, buffer_size, buffer_count },
        report_offset: layout.report,
        slots_offset: ring.offset,
        pool_offset: layout.pool,
        size: layout.size,
        ..Header::new_zeroed()
    };
    own.write(AFTER_HELLO, header.as_bytes().get(AFTER_HELLO..).unwrap_or_default());
    let report = Report { consumed: COUNT_START, credit: COUNT_START, ..Report::new_zeroed() };
    own.write(layout.report as usize, report.as_bytes());
}

/// Copies the peer's header out once, and checks all that this side relies on. Parts that overlap
/// are let through: they garble only the peer's own messages.
#[cfg_attr(target_os = "none", inline(always))]
pub(super) fn read(peer: &impl Memory) -> Result<(PeerLayout, Ring), LinkError> {
    let available = peer.size().min(u32::MAX as usize) as u32;
    let mut header = Header::new_zeroed();
    if peer.size() < size_of::<Header>() {
        return Err(LinkError::TooSmall { needed: size_of::<Header>() as u32, available });
    }
    peer.read(0, header.as_mut_bytes());
    check(&header, available)
}

/// Checks a header for a region that has `available` bytes of memory.
#[cfg_attr(target_os = "none", inline(always))]
#[cfg_attr(not(target_os = "none"), inline)]
pub(crate) fn check(header: &Header, available: u32) -> Result<(PeerLayout, Ring), LinkError> {
    let Header { report_offset, slots_offset, pool_offset, size, .. } = *header;
    let Geometry { slot_size, slot_count, .. } = header.geometry;
    if header.magic != MAGIC {
        return Err(LinkError::Magic(header.magic));
    }
    if header.version != VERSION {
        return Err(LinkError::Version(header.version));
    }
    if size > available {
        return Err(LinkError::TooSmall { needed: size, available });
    }
    if !(MIN_SLOT_SIZE..=MAX_SLOT_SIZE).contains(&slot_size) || slot_size % 8 != 0 {
        return Err(LinkError::Protocol(Violation::SlotSize, slot_size));
    }
    if !slot_count.is_power_of_two() || slot_count > MAX_SLOT_COUNT {
        return Err(LinkError::Protocol(Violation::SlotCount, slot_count));
    }
    let slots = (slot_size * slot_count) as usize;
    for &(at, len) in
        &[(report_offset, size_of::<Report>()), (slots_offset, slots), (pool_offset, 0)]
    {
        if at % 8 != 0 || !fits(at as usize, len, size as usize) {
            return Err(LinkError::Protocol(Violation::Offset, at));
        }
    }
    let capabilities = Capabilities::from_bits_retain(header.capabilities);
    let layout = PeerLayout { capabilities, report: report_offset, pool: pool_offset, size };
    Ok((layout, Ring { offset: slots_offset, slot_size, slot_count }))
}
