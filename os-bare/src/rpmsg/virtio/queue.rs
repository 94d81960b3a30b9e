//! The device's side of one split virtqueue.
//!
//! ```text
//!   descriptors | available: flags, idx, ring, event | padding | used: flags, idx, ring, event
//! ```
//!
//! RPMsg chains no descriptors and this side returns each buffer before it takes the next, so one
//! private count serves for both rings. All accesses are aligned words.

use core::mem::offset_of;

use transom_core::memory::{Barrier, Device, Memory};

use super::records::{VRING_AVAIL_F_NO_INTERRUPT, VringAvail, VringDesc, VringUsed, VringUsedElem};

// Each ring's flags and index share a word.
const _: () = assert!(offset_of!(VringAvail, idx) == 2 && offset_of!(VringUsed, idx) == 2);

/// The most descriptors that a split virtqueue has.
const MAX_COUNT: usize = 1 << 15;

/// What is wrong with the rings that Linux has set up. The device waits for it to be put right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Fault {
    /// The ring at this address does not lie within `rings`, or has an impossible size or alignment.
    Ring(u32),
    /// A ring holds this index, which is out of range.
    Index(u32),
    /// The buffer at this address of Linux's does not lie within `buffers`, or is too short.
    Buffer(u32),
}

/// A descriptor that Linux has made available. Only its index has been checked.
pub(super) struct Offered {
    pub index: u32,
    pub address: u64,
    pub len: u32,
}

/// Offsets count from the start of the memory that holds the rings.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    descriptors: usize,
    available: usize,
    used: usize,
    count: usize,
    /// How many buffers have been taken and returned.
    position: u16,
    /// Whether one has been returned since the last kick.
    untold: bool,
}

impl Queue {
    /// A queue at the address `at`, if all of it lies in the `size` bytes from `start`.
    pub fn new(
        at: usize,
        count: usize,
        align: usize,
        (start, size): (usize, usize),
    ) -> Option<Self> {
        let is_possible = count.is_power_of_two() && count <= MAX_COUNT && align.is_power_of_two();
        let descriptors = at.checked_sub(start).filter(|_| is_possible)?;
        let table = count * size_of::<VringDesc>();
        let end = at.checked_add(table + size_of::<VringAvail>() + 2 * count + 2)?;
        let used = (end.checked_add(align - 1)? & !(align - 1)) - start;
        let fits =
            size.checked_sub(used)? >= size_of::<VringUsed>() + count * size_of::<VringUsedElem>();
        (fits && (descriptors | used).is_multiple_of(4)).then_some(Self {
            descriptors,
            available: descriptors + table,
            used,
            count,
            position: 0,
            untold: false,
        })
    }

    fn place(&self) -> usize {
        usize::from(self.position) & (self.count - 1)
    }

    fn returned(&self, rings: &Device) -> u16 {
        (rings.load(self.used) >> 16) as u16
    }

    /// Goes on where the ring stands: a watchdog resets this core, but not Linux's driver.
    pub fn resumed(self, rings: &Device) -> Self {
        Self { position: self.returned(rings), ..self }
    }

    /// Whether Linux has cleared the ring since this side last wrote it.
    pub fn is_reset(&self, rings: &Device) -> bool {
        self.returned(rings) != self.position
    }

    /// The next buffer, which stays the next until it is [returned](Self::put).
    pub fn peek(&self, rings: &Device) -> Result<Option<Offered>, Fault> {
        let head = rings.load(self.available) >> 16;
        match usize::from((head as u16).wrapping_sub(self.position)) {
            0 => return Ok(None),
            waiting if waiting > self.count => return Err(Fault::Index(head)),
            _ => Barrier::system(),
        }
        let entry = self.available + size_of::<VringAvail>() + 2 * self.place();
        let index = (rings.load(entry & !3) >> (entry % 4 * 8)) & 0xFFFF;
        if index as usize >= self.count {
            return Err(Fault::Index(index));
        }
        let word = |at| rings.load(self.descriptors + index as usize * size_of::<VringDesc>() + at);
        let [low, high] =
            [word(offset_of!(VringDesc, addr)), word(offset_of!(VringDesc, addr) + 4)];
        let address = u64::from(high) << 32 | u64::from(low);
        Ok(Some(Offered { index, address, len: word(offset_of!(VringDesc, len)) }))
    }

    /// Returns a buffer with `len` bytes written.
    pub fn put(&mut self, rings: &Device, index: u32, len: u32) {
        let entry = self.used + size_of::<VringUsed>() + self.place() * size_of::<VringUsedElem>();
        rings.store(entry + offset_of!(VringUsedElem, id), index);
        rings.store(entry + offset_of!(VringUsedElem, len), len);
        (self.position, self.untold) = (self.position.wrapping_add(1), true);
        Barrier::system();
        rings.store(self.used, u32::from(self.position) << 16);
    }

    /// Whether buffers have been returned since the last call, and Linux wants to be told.
    pub fn take_kick(&mut self, rings: &Device) -> bool {
        core::mem::take(&mut self.untold) && {
            // Linux clears the flag and then looks at the index, so this side does the opposite.
            Barrier::system();
            rings.load(self.available) & VRING_AVAIL_F_NO_INTERRUPT == 0
        }
    }
}
