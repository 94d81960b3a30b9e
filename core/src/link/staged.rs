//! The way out for bytes in GPU memory.

use super::counters::Protocol;
use super::frame::{BODY, Head};
use super::port::Port;
use super::source::{InPlace, Source};
use super::state::Link;
use crate::layout::{BufferRef, Capabilities};

impl<P: Port> Link<P> {
    /// [`send`](Self::send), which publishes the frame only if the copy has worked. A slot is free.
    #[inline(never)]
    pub(super) fn send_staged<S: Source + ?Sized>(
        &mut self,
        (head, records): (Head, &[u8]),
        source: &S,
        offset: usize,
        len: usize,
    ) -> Option<()> {
        if self.fits_slot(records.len(), len) {
            source.copy_to(offset, len, &self.regions.own, self.tx.slot()? + BODY + records.len());
            (!source.has_failed()).then(|| self.emit(head, records, &InPlace, 0, len))?;
            self.count_sent_frame(head, Protocol::Inline, len);
            return Some(());
        }
        let fits =
            len <= self.buffer_limit() && self.fits_slot(records.len(), size_of::<BufferRef>());
        let buffer = fits.then(|| self.take_buffer_for(len))??;
        source.copy_to(offset, len, &self.regions.own, buffer.offset());
        if source.has_failed() {
            self.give_back(buffer);
            return None;
        }
        self.send_buffer(head, records, buffer, len);
        Some(())
    }

    /// The address under which the peer can pull these bytes of GPU memory, if it can.
    pub(crate) fn expose_gpu(&mut self, bytes: *const [u8]) -> Option<u64> {
        self.peer_has(Capabilities::GPU).then(|| self.port.expose_gpu(bytes))?
    }
}
