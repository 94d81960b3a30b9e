//! Which links have room for a long round of buffers.
//!
//! A link's round should be several times its reader's L2 cache. That takes room of its own only in a
//! process with few links: among many, the others' traffic has the same effect. And beside a
//! small L3 cache, a long round takes too much of that from the messages themselves.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_core::layout::Geometry;

use crate::Config;
use crate::sys::cache;
use crate::transport::interface::MIRROR;

/// The most such links in a process.
const MOST: u32 = 4;

static LINKS: AtomicU32 = AtomicU32::new(0);

/// One link's place among them.
pub(super) struct Wide(());

impl Wide {
    /// How many times its region holds its pool. With one more, it would not fit the mirror of a peer
    /// that falls back to the socket.
    pub const BANKS: u32 = 3;

    /// A place for a link with the default pool, if one is free. Whoever sets another gets just that.
    pub fn claim(geometry: &Geometry) -> Option<Self> {
        // A process of 32 bits is short of addresses.
        (Self::suits(geometry) && usize::BITS > 32).then_some(())?;
        let round = Self::BANKS * geometry.buffer_count * geometry.buffer_size;
        (u64::from(2 * round) <= cache::flood()).then_some(())?;
        LINKS.fetch_update(Relaxed, Relaxed, |links| (links < MOST).then_some(links + 1)).ok()?;
        Some(Self(()))
    }

    fn suits(geometry: &Geometry) -> bool {
        let Geometry { buffer_count, buffer_size, .. } = Config::GEOMETRY;
        (geometry.buffer_count, geometry.buffer_size) == (buffer_count, buffer_size)
            && (geometry.pool_offset() + Self::BANKS * buffer_count * buffer_size) as usize
                <= MIRROR
    }
}

impl Drop for Wide {
    fn drop(&mut self) {
        LINKS.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_pool_gets_banks_and_only_if_they_fit_a_mirror() {
        let suits = [
            Geometry { slot_size: 256, ..Config::GEOMETRY },
            Geometry { slot_count: 4096, ..Config::GEOMETRY },
            Geometry { slot_count: 8192, ..Config::GEOMETRY },
            Geometry { buffer_count: 32, ..Config::GEOMETRY },
        ];
        assert_eq!(suits.map(|it| Wide::suits(&it)), [true, true, false, false]);
    }
}
