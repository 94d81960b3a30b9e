//! Messages that are written and read in place: in the window, or in a segment.

#![allow(unsafe_code)]

use super::handle::Endpoint;
use crate::lock::Lock;
use crate::port::AnyPort;
use crate::services::{Bytes, Loan, Packer, View};
use crate::{Doorbell, Error, OpId, PeerId, Spans, To};

impl<P: AnyPort, L: Lock, const LINKS: usize> Endpoint<'_, P, L, LINKS> {
    /// [`try_send`](Self::try_send), for up to `most` bytes that `pack` writes straight into the
    /// window. It is called only if there is room, under the lock. Returns how many it wrote.
    pub fn try_send_with(
        &self,
        to: impl Into<To>,
        most: usize,
        pack: impl FnOnce(&mut Packer<P::Memory>),
    ) -> Result<usize, Error> {
        self.act(|state| state.core.try_send_with(to.into(), most, pack))
    }

    /// Lends a buffer of the pool for a message of `len` bytes to `peer`.
    pub fn lend(&self, peer: PeerId, len: usize) -> Result<Loan, Error> {
        self.act(|state| state.core.lend(peer, len))
    }

    /// Writes to a loan from its start, under the lock. Unless the memory is coherent, the rest of the
    /// last word that it begins becomes 0.
    pub fn fill<T>(
        &self,
        loan: &Loan,
        fill: impl FnOnce(&mut Packer<P::Memory>) -> T,
    ) -> Result<T, Error> {
        self.act(|state| state.core.fill(loan, fill))
    }

    /// Returns a loan that will not be sent.
    pub fn give_back(&self, loan: Loan) {
        self.with(|state| state.core.give_back(loan));
        self.doorbell.wake();
    }

    /// Accepts a send of a loan. Its buffer returns to the pool when that completes.
    pub fn post_loan(&self, to: impl Into<To>, loan: Loan) -> Result<OpId, Error> {
        self.act(|state| state.core.post_loan(to.into(), loan))
    }

    /// Accepts a send that the peer may read in place, if it has borrowed the aperture in which
    /// `message` lies. It then completes on the peer's release. Else it is an ordinary send.
    ///
    /// # Safety
    /// As for [`Spans::one`]. Several sends may share the bytes.
    pub unsafe fn post_from_segment(
        &self,
        to: impl Into<To>,
        message: *const [u8],
    ) -> Result<OpId, Error> {
        // SAFETY: the caller makes the same promise.
        let (to, spans) = (to.into(), unsafe { Spans::one(message) });
        self.act(|state| match state.core.link(to.peer())?.port().locate(message) {
            Some(place) => state.core.post_from_segment(to, spans, |_| Some(place), true),
            None => state.core.post_send(to, spans),
        })
    }

    /// Runs `read` under the lock, on a message that a [`Filter::view`](crate::Filter::view) took.
    pub fn view<T>(
        &self,
        view: View,
        read: impl FnOnce(Bytes<P::Memory>) -> T,
    ) -> Result<T, Error> {
        self.act(|state| state.core.view(view).map(read))
    }

    /// Ends a view. If it fails, the bytes may have changed while they were being read.
    pub fn release(&self, view: View) -> Result<(), Error> {
        self.act(|state| state.core.release(view))
    }
}
