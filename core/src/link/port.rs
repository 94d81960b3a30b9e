//! What a platform supplies for a link.

use super::counters::Counters;
use super::pool::PoolEntry;
use super::slots::Addresses;
use crate::memory::Memory;
use crate::profile::Profile;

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

    /// Has `copy` put `len` bytes at `at` in the pool of `own`, or of another view of that region
    /// that suits such a copy better. It `answers` if a frame has come since the last.
    #[inline(always)]
    #[doc(hidden)]
    fn fill(
        &mut self,
        own: &Self::Memory,
        (at, len, answers): (usize, usize, bool),
        copy: impl FnOnce(&Self::Memory),
    ) {
        let _ = (at, len, answers);
        copy(own);
    }

    /// Whether payloads of this length should fill a buffer downwards even in a stream.
    #[inline(always)]
    #[doc(hidden)]
    fn fills_downwards(&self, len: usize) -> bool {
        let _ = len;
        false
    }

    /// As `fill`, for a copy out of the region `peer` that is not one fragment of many.
    #[inline(always)]
    #[doc(hidden)]
    fn drain(&self, peer: &Self::Memory, copy: impl FnOnce(&Self::Memory)) {
        copy(peer);
    }

    /// As `drain`, for a fragment of `len` bytes of a message that has `whole`.
    #[inline(always)]
    #[doc(hidden)]
    fn drain_fragment<T>(
        &mut self,
        peer: &Self::Memory,
        (len, whole): (usize, u64),
        copy: impl FnOnce(&Self::Memory) -> T,
    ) -> T {
        let _ = (len, whole);
        copy(peer)
    }

    /// Whether the fragment at `offset` in a message of `whole` bytes should keep to a few buffers.
    #[inline(always)]
    #[doc(hidden)]
    fn narrows_pool(&mut self, offset: usize, whole: usize) -> bool {
        let _ = (offset, whole);
        false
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
    #[inline]
    #[doc(hidden)]
    fn counters(&mut self) -> Option<&mut Counters> {
        None
    }

    /// Where the link keeps the addresses of its slots. Without any, it goes through [`Memory`].
    #[inline]
    #[doc(hidden)]
    fn addresses(&self) -> Option<&Addresses> {
        None
    }

    /// As `addresses`, to change them.
    #[inline]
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
