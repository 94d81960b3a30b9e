//! Which buffer a link fills next.
//!
//! A line that the reader still has in its own cache must be taken from it before a write. So a link
//! reuses the buffer that it sent longest ago, and a busy one goes round its whole pool. One whose
//! peer sleeps between messages is one of many, as a rule, and their pools would fill every cache. A huge
//! message keeps to a few buffers too, where the port finds that faster.

use super::banks::Banks;
use super::packed::CHOSEN;
use super::pool::Buffer;
use super::port::Port;
use super::state::Link;
use crate::layout::MAX_REGION_SIZE;
use crate::memory::Memory;

/// A link is worth the memory of all its buffers once its frames since the last ring would hold so many
/// bytes, were all like the present one. That must be soon: in a short round SAR loses to peer copy, and
/// then runs too seldom to show that it need not.
const BUSY: u64 = 1 << 20;

impl<P: Port> Link<P> {
    /// Takes a free buffer out of the pool.
    // Returned through memory, it would be read back in one load, which waits for the last frame.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    #[doc(hidden)]
    pub fn take_buffer(&mut self) -> Option<Buffer> {
        // Firmware has more use for the flash than for a spared look at the report.
        if !P::PROFILE.compact {
            self.pool.reclaim(&self.tx);
        }
        if self.pool.is_dry() {
            self.find_buffer();
        }
        self.pool.take(&self.own)
    }

    /// As `take_buffer`, for a payload of this length. Lines that the sender fetches ahead need no
    /// long round.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub(super) fn take_buffer_for(&mut self, len: usize) -> Option<Buffer> {
        let is_busy =
            |&rung: &u32| u64::from(self.tx.count().wrapping_sub(rung)) * len as u64 >= BUSY;
        if !P::PROFILE.compact && len >= CHOSEN && self.wake.rung_at.iter().any(is_busy) {
            self.pool.widen(&self.own, |offset, len| self.port.commit(offset, len));
        }
        self.take_buffer()
    }

    /// Takes two free buffers that lie one after the other, if the next two do.
    #[inline(always)]
    pub(super) fn take_pair(&mut self) -> Option<[Buffer; 2]> {
        let size = self.own.buffer_size as usize;
        let first = self.take_buffer_for(size)?;
        match self.take_buffer_for(size) {
            Some(second) if second.offset() == first.offset() + size => Some([first, second]),
            second => {
                second.into_iter().chain([first]).for_each(|buffer| self.give_back(buffer));
                None
            }
        }
    }

    /// Passes over the buffers beyond the first quarter of the pool. They go round as if the last
    /// frame had named them.
    pub(crate) fn narrow_pool(&mut self) {
        let (count, size) = (self.own.buffer_count as usize, self.buffer_limit());
        let end = self.own.pool as usize + (count / 4).max(2) * size;
        // All of that quarter may be on loan.
        for _ in 0..count {
            self.pool.banks.iter_mut().for_each(Banks::restart);
            let Some(buffer) = self.take_buffer() else { return };
            if buffer.offset() < end {
                return self.give_back(buffer);
            }
            self.pack_after(&buffer, size);
            self.pool.hold(buffer, self.tx.count().wrapping_sub(1));
        }
    }

    fn find_buffer(&mut self) {
        self.refresh();
        self.pool.reclaim(&self.tx);
        if !P::PROFILE.compact && self.pool.is_dry() {
            self.pool.grow(&self.own, |offset, len| self.port.commit(offset, len));
        }
    }

    /// Gives the pool of a link that is not open yet so many [banks](super::banks), if its region holds them.
    #[doc(hidden)]
    pub fn set_banks(&mut self, count: u32) -> Option<()> {
        let size = self.own.buffer_count * self.own.buffer_size;
        let end = size.checked_mul(count.max(1))?.checked_add(self.own.pool)?;
        (end <= MAX_REGION_SIZE && end as usize <= self.regions.own.size()).then_some(())?;
        *self.pool.banks.first_mut()? = Banks::new(size, count.max(1));
        self.own.size = end;
        Some(())
    }

    /// Returns a buffer that will not be sent.
    #[doc(hidden)]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.pool.give_back(buffer);
    }
}
