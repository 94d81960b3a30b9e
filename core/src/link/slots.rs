//! Slots in plain memory, reached by their address. Their bounds are checked once, on attaching.

#![allow(unsafe_code)]

use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;

use zerocopy::{FromBytes, IntoBytes};

use super::frame::{BODY, CONTROL, TAG};
use super::habit::Habit;
use super::packing::{LINE, Packing};
use crate::fifo::Ring;
use crate::layout::{BufferRef, FLAG_BUFFER, Flags, Header, KIND_MESSAGE, Report};
use crate::memory::{Coherent, Memory, Regions, fits, prefetch};

/// How many slots ahead a receiver fetches lines, once it has long been behind.
const READ_AHEAD: u32 = 8;

/// A slot that is never stamped.
static UNSTAMPED: AtomicU32 = AtomicU32::new(0);

/// One ring. Without an address it has slots of no size, in which nothing ever comes.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    first: NonNull<u8>,
    mask: u32,
    size: u32,
    /// The mask for a quarter of the ring.
    quarter: u32,
    /// The greatest control word whose body a slot holds.
    most: u32,
    /// How many bytes ahead its reader fetches now, and at most. Each is a power of two, less one.
    pub reach: u32,
    farthest: u32,
}

impl Slots {
    const NONE: Self = Self {
        first: NonNull::from_ref(&UNSTAMPED).cast(),
        mask: 0,
        size: 0,
        quarter: 0,
        most: 0,
        reach: 0,
        farthest: 0,
    };

    fn new(memory: Coherent, ring: &Ring) -> Option<Self> {
        let len = (ring.slot_size as usize).checked_mul(ring.slot_count as usize)?;
        let (first, mask) =
            (memory.part(ring.offset, len)?.base(), ring.slot_count.checked_sub(1)?);
        let (size, quarter) = (ring.slot_size, mask >> 2);
        let most = size.checked_sub(BODY as u32)?.min(0xFFFF) << 16 | 0xFFFF;
        let farthest = size.checked_mul(READ_AHEAD)?.checked_next_power_of_two()? - 1;
        size.is_multiple_of(4).then_some(Self {
            first,
            mask,
            size,
            quarter,
            most,
            reach: 0,
            farthest,
        })
    }

    /// Whether a slot holds a body of so many bytes of records and of payload.
    #[inline]
    pub fn hold(&self, records: usize, len: usize) -> bool {
        fits(BODY + records, len, self.size as usize)
    }

    /// The slot with this count.
    #[inline]
    pub fn slot(&self, count: u32) -> Coherent<'static> {
        let at = (count & self.mask).wrapping_mul(self.size) as usize;
        // SAFETY: `new` has checked that each slot is aligned, and lies within the region.
        unsafe { Coherent::from_raw(self.first.add(at), self.size as usize) }
    }

    /// Its first word.
    #[inline]
    pub fn stamp(&self, count: u32) -> Coherent<'static> {
        // SAFETY: every slot has one, and so has `NONE`.
        unsafe { Coherent::from_raw(self.slot(count).base(), 4) }
    }

    /// Fetches a line beyond a stamp, twice as far as for the last frame. A reader that has only just
    /// waited would otherwise take from the sender the lines which that is about to write.
    #[inline]
    pub fn read_ahead(&mut self, stamp: &Coherent) {
        self.reach = (self.reach << 1 | 1) & self.farthest;
        prefetch(stamp.base().addr().get().wrapping_add(self.reach as usize + 1), false);
    }

    /// As far ahead, fetches the second line of a slot, if this one has needed its own.
    #[inline]
    pub fn read_wide_ahead(&self, stamp: &Coherent, slot: &Slot) {
        if slot.control >= ((LINE - BODY + 1) as u32) << 16 {
            core::hint::cold_path();
            let ahead = (self.reach as usize + 1) & !(2 * LINE - 1);
            prefetch(stamp.base().addr().get().wrapping_add(ahead + LINE), false);
        }
    }

    /// Whether a quarter of the ring ends before this count.
    #[inline]
    pub fn is_at_quarter(&self, count: u32) -> bool {
        count & self.quarter == 0
    }

    /// Reads the head of a slot of these that has been stamped, if its body fits. The tag comes
    /// apart, so that each travels in registers.
    #[inline]
    pub fn open(&self, stamped: Coherent) -> Option<(Slot, u64)> {
        // SAFETY: a stamp shows that this is not `NONE`, and any other slot has a whole head.
        let head = unsafe { Coherent::from_raw(stamped.base(), BODY) };
        let (control, mut tag) = (head.load(CONTROL), 0u64);
        head.read(TAG, tag.as_mut_bytes());
        // SAFETY: the body follows the head.
        let slot = || (Slot { body: unsafe { head.base().add(BODY) }, control }, tag);
        (control <= self.most).then(slot)
    }
}

/// What a link reaches by address. All of it is valid while the link keeps its regions.
pub struct Addresses {
    pub(super) own: Slots,
    pub(super) peer: Slots,
    pub(super) packing: Packing,
    pub(super) habit: Habit,
    /// The count of the last frame that was a run of buffers, and how many it wanted.
    #[cfg(feature = "gpu")]
    pub(super) last_run: Option<(u32, usize)>,
    /// This side's report if `own` has an address, and the peer's header and report if `peer` has.
    report: NonNull<u8>,
    header: NonNull<u8>,
    peer_report: NonNull<u8>,
}

// SAFETY: the memory is shared by design, and moves with the link that holds this.
unsafe impl Send for Addresses {}
// SAFETY: only a link that is borrowed exclusively writes through it.
unsafe impl Sync for Addresses {}

impl Addresses {
    pub(super) const NONE: Self = Self {
        own: Slots::NONE,
        peer: Slots::NONE,
        packing: Packing::NONE,
        habit: Habit::NONE,
        #[cfg(feature = "gpu")]
        last_run: None,
        report: NonNull::dangling(),
        header: NonNull::dangling(),
        peer_report: NonNull::dangling(),
    };

    /// Room for them in a port.
    ///
    /// # Safety
    /// While a link holds that port, the port must give it this one, and no other link. The link's
    /// memory keeps the promise of [`Memory::plain`], which a safe trait cannot demand.
    pub const unsafe fn none() -> Self {
        Self::NONE
    }

    pub(super) fn new(
        regions: &Regions<impl Memory>,
        [tx, rx]: [&Ring; 2],
        [report, peer_report]: [u32; 2],
    ) -> Option<Self> {
        let peer = regions.peer.plain()?;
        let header = peer.part(0, size_of::<Header>())?.base();
        let peer_report = peer.part(peer_report, size_of::<Report>())?.base();
        let reading = Self { peer: Slots::new(peer, rx)?, header, peer_report, ..Self::NONE };
        let Some(own) = regions.own.plain() else { return Some(reading) };
        let report = own.part(report, size_of::<Report>())?.base();
        // A slot's first two words may be stored as one.
        let is_aligned = |it: &Slots| (it.first.addr().get() | it.size as usize).is_multiple_of(8);
        let Some(own) = Slots::new(own, tx).filter(is_aligned) else { return Some(reading) };
        Some(Self { own, report, ..reading })
    }

    /// This side's slot with this count if it holds such a body, and the peer's header.
    #[inline]
    pub(super) fn own_slot(
        &self,
        count: u32,
        records: usize,
        len: usize,
    ) -> Option<(Coherent<'static>, Coherent<'static>)> {
        // SAFETY: `new` has checked the header, if it has given `own` an address.
        let header = || unsafe { Coherent::from_raw(self.header, size_of::<Header>()) };
        self.own.hold(records, len).then(|| {
            // SAFETY: it holds a body, and so a head.
            unsafe { core::hint::assert_unchecked(self.own.size as usize >= BODY) };
            (self.own.slot(count), header())
        })
    }

    #[inline]
    pub(super) fn peer_report(&self) -> Option<Coherent<'static>> {
        // SAFETY: `new` has checked it, if it has given `peer` an address.
        self.peer
            .hold(0, 0)
            .then(|| unsafe { Coherent::from_raw(self.peer_report, size_of::<Report>()) })
    }

    /// The count of consumed slots in this side's report, and the peer's header.
    #[inline]
    pub(super) fn words(&self) -> Option<(Coherent<'static>, Coherent<'static>)> {
        let (_, header) = self.own_slot(0, 0, 0)?;
        // SAFETY: `new` has checked the report, since `own` has an address.
        Some((
            unsafe { Coherent::from_raw(self.report.add(offset_of!(Report, consumed)), 4) },
            header,
        ))
    }
}

/// A frame in the peer's slot, whose size has been checked, but not its flags.
#[derive(Clone, Copy)]
pub struct Stamped(pub(super) Slot);

impl Stamped {
    /// The frame, if it has this kind and just these flags, which name no buffer. The compiler then
    /// knows them, and drops every test of them.
    #[inline]
    pub fn narrow(self, kind: u8, flags: Flags) -> Option<Slot> {
        let (Slot { body, control }, class) = (self.0, u16::from_le_bytes([kind, flags.bits()]));
        let narrowed = Slot { body, control: control & !0xFFFF | u32::from(class) };
        (control as u16 == class && narrowed.is_inline()).then_some(narrowed)
    }
}

/// A `Stamped` slot whose flags are sound.
#[derive(Clone, Copy)]
pub struct Slot {
    /// What has not been read of the body. Its length is the high half of `control`.
    body: NonNull<u8>,
    control: u32,
}

impl Slot {
    /// Its kind and its flags.
    #[inline]
    pub fn class(&self) -> (u8, Flags) {
        let flags = Flags::from_bits_truncate((self.control >> 8) as u8) - Flags::BUFFER;
        (self.control as u8, flags)
    }

    /// Whether it has no flag that is unknown or names a buffer.
    #[inline]
    pub(super) fn is_inline(&self) -> bool {
        self.control & u32::from(!(Flags::all() - Flags::BUFFER).bits()) << 8 == 0
    }

    /// Whether its payload lies in the pool.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.control & u32::from(FLAG_BUFFER) << 8 != 0
    }

    /// The buffer that it names, if it is a message with nothing else in its body but its data.
    #[inline]
    pub(super) fn named(mut self) -> Option<BufferRef> {
        let flags = Flags::from_bits((self.control >> 8) as u8)?;
        (self.class().0 == KIND_MESSAGE && self.is_packed()).then_some(())?;
        if flags.contains(Flags::REMOTE_DATA) {
            self.take::<u64>()?;
        }
        self.take().filter(|_| self.body().size() == 0)
    }

    /// The same frame, with other bytes of the peer's region as its body.
    #[inline]
    pub(super) fn with_body(self, body: Coherent) -> Option<Self> {
        let len = u32::from(u16::try_from(body.size()).ok()?);
        Some(Self { body: body.base(), control: self.control & 0xFFFF | len << 16 })
    }

    /// What has not been read of the body.
    #[inline]
    pub fn body(&self) -> Coherent<'_> {
        // SAFETY: so many bytes lie within the region, from a multiple of 4 on.
        unsafe { Coherent::from_raw(self.body, self.control as usize >> 16) }
    }

    /// Copies the next record out of the body.
    #[inline]
    pub fn take<R: FromBytes + IntoBytes>(&mut self) -> Option<R> {
        const { assert!(size_of::<R>().is_multiple_of(4) && size_of::<R>() < 1 << 16) };
        let (mut record, body) = (R::new_zeroed(), self.body().part(0, size_of::<R>())?);
        body.read(0, record.as_mut_bytes());
        // SAFETY: the record lay within the body.
        self.body = unsafe { self.body.add(size_of::<R>()) };
        self.control -= (size_of::<R>() as u32) << 16;
        Some(record)
    }
}
