//! A set of peers to which a handler can add.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::PeerId;

/// It is used only under its endpoint's lock.
#[derive(Default)]
pub(crate) struct Marks {
    peers: Mutex<HashSet<PeerId>>,
    /// Whether there are any, for a look without a second lock.
    any: AtomicBool,
}

impl Marks {
    pub fn set(&self, peer: PeerId, marked: bool) {
        let mut peers = self.peers.lock().unwrap_or_else(PoisonError::into_inner);
        _ = if marked { peers.insert(peer) } else { peers.remove(&peer) };
        self.any.store(!peers.is_empty(), Relaxed);
    }

    #[inline]
    pub fn has(&self, peer: PeerId) -> bool {
        self.any.load(Relaxed)
            && self.peers.lock().unwrap_or_else(PoisonError::into_inner).contains(&peer)
    }
}
