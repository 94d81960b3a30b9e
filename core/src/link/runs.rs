//! Frames of many adjacent buffers, for bytes that come from GPU memory or go there.
//!
//! Each frame costs such a side a call of the driver, which takes 7 µs on an H100 however short its copy.

use super::frame::Head;
use super::pool::Buffer;
use super::port::Port;
use super::source::Source;
use super::state::Link;
use crate::layout::{BufferRef, Capabilities};

/// The most buffers in a frame.
const LONGEST: usize = 16;
/// The fewest frames that a pool holds, so that one is filled while another is drained.
const DEPTH: usize = 4;
/// The fewest frames into which a write or a read is cut, if its far end may be in any kind of memory.
const PARTS: usize = 8;

/// Free buffers for a frame of `len` bytes. It has none if the sender is to wait for them.
#[must_use]
pub(crate) struct Run {
    buffers: heapless::Vec<Buffer, LONGEST>,
    wanted: usize,
    pub len: usize,
}

impl<P: Port> Link<P> {
    /// Takes buffers for up to `len` bytes after so many of records, if a frame can have several.
    #[inline(never)]
    pub(crate) fn take_run(&mut self, records: usize, len: usize) -> Option<Run> {
        let size = self.buffer_limit();
        let longest = LONGEST.min(self.own.buffer_count as usize / DEPTH);
        let wanted = (size != 0).then(|| len.div_ceil(size).min(longest))?;
        // A bridge carries no segments, and has room for one buffer in each frame.
        let is_local = self.peer_has(Capabilities::SEGMENTS)
            && self.fits_by_address(records, size_of::<BufferRef>());
        (wanted > 1 && is_local && self.has_slot()).then_some(())?;
        let mut run = Run { buffers: heapless::Vec::new(), wanted, len: 0 };
        while run.buffers.len() < wanted {
            let Some(buffer) = self.take_buffer_for(size) else {
                // Taking each buffer as it comes back would cut a stream into ever shorter frames.
                // Waiting beside frames that need fewer could be for ever.
                if self.newest_run().is_some_and(|newest| newest >= wanted) {
                    self.give_back_run(&mut run);
                }
                break;
            };
            if run.buffers.last().is_some_and(|last| last.offset() + size != buffer.offset()) {
                self.give_back(buffer);
                break;
            }
            let _ = run.buffers.push(buffer);
        }
        run.len = len.min(run.buffers.len() * size);
        // The pool may just have turned out to have no memory.
        self.pool.is_usable().then_some(run)
    }

    /// As `take_run`, for the `left` bytes of a write or a read that has `whole`.
    #[inline]
    pub(crate) fn take_remote_run<S: Source + ?Sized>(
        &mut self,
        (records, source): (usize, &S),
        left: usize,
        whole: usize,
    ) -> Option<Run> {
        let len = if source.meets_gpu() { left } else { left.min(whole / PARTS) };
        let is_wanted = source.meets_gpu() || self.peer_has(Capabilities::GPU);
        (len > self.buffer_limit() && is_wanted).then(|| self.take_run(records, len))?
    }

    /// Fills a run from `offset` in `source` and sends it. Returns its length, unless it is empty or the
    /// copy has failed.
    #[inline(never)]
    pub(crate) fn send_run<S: Source + ?Sized>(
        &mut self,
        mut run: Run,
        frame: (Head, &[u8]),
        source: &S,
        offset: usize,
    ) -> Option<usize> {
        let (count, at, len) = (self.tx.count(), run.buffers.first()?.offset(), run.len);
        source.copy_to(offset, len, &self.regions.own, at);
        if source.has_failed() {
            self.give_back_run(&mut run);
            return None;
        }
        self.send_adjacent(frame, run.buffers, len);
        self.port
            .addresses_mut()
            .into_iter()
            .for_each(|it| it.last_run = Some((count, run.wanted)));
        Some(len)
    }

    /// How many buffers the newest frame wanted, if that is a run and is still in flight.
    fn newest_run(&self) -> Option<usize> {
        let (count, wanted) = self.addresses()?.last_run?;
        (self.tx.count() == count.wrapping_add(1) && !self.tx.is_consumed(count)).then_some(wanted)
    }

    /// Last first, so that they are taken in the same order again.
    fn give_back_run(&mut self, run: &mut Run) {
        while let Some(buffer) = run.buffers.pop() {
            self.give_back(buffer);
        }
    }
}
