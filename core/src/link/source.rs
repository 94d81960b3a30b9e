//! Where the bytes of a frame come from.

use crate::memory::Memory;

/// Bytes to send, in one piece or several.
pub trait Source {
    /// How many bytes there are.
    fn size(&self) -> usize;

    /// Copies `len` bytes, from `offset` on, to `at` in a region.
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize);

    /// Whether a copy can fail, so that its frame is published only after a look at the outcome.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn can_fail(&self) -> bool {
        false
    }

    /// Whether one has. No frame is sent from then on.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn has_failed(&self) -> bool {
        false
    }

    /// Whether the bytes are known to lie in GPU memory, or to go there.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    fn meets_gpu(&self) -> bool {
        false
    }
}

impl Source for [u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_to(&self, offset: usize, len: usize, region: &impl Memory, at: usize) {
        if let Some(bytes) = self.get(offset..).and_then(|rest| rest.get(..len)) {
            region.write(at, bytes);
        }
    }
}

/// Bytes that lie in the slot already.
pub(super) struct InPlace;

impl Source for InPlace {
    fn size(&self) -> usize {
        0
    }

    fn copy_to(&self, _: usize, _: usize, _: &impl Memory, _: usize) {}
}
