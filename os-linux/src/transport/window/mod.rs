//! Links in fixed windows: memory that this side shares with a coprocessor, a PCI device or an
//! emulator, and that outlives each session.
//!
//! The handshake is the core's. This module maps the memory and works the doorbell.
//!
//! | Part | Job |
//! |---|---|
//! | `address`, `options` | the text that names a window |
//! | `site`, `source`, `uio`, `fit` | from that text to a link in mapped memory |
//! | `bell`, `wire`, `mailbox` | ringing, waiting and acknowledging |
//! | `aperture` | peer copy |
//! | `entry`, `windows` | one window's sessions, and all of an endpoint's windows |
//! | `unlinked`, `onlooker` | a window without a link: for a relay, and for an inspector |

mod address;
mod aperture;
mod attachment;
mod bell;
mod entry;
mod error;
pub(crate) mod fit;
mod mailbox;
mod onlooker;
pub(crate) mod options;
mod site;
mod source;
mod uio;
mod unlinked;
mod windows;
pub(crate) mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use address::Address;
pub(crate) use aperture::PULL_LIMIT;
pub(crate) use attachment::Extras;
pub use attachment::{Attachment, Doorbell};
pub use error::WindowError;
pub(crate) use onlooker::Onlooker;
use transom_core::memory::Regions;
use transom_core::transfer::Copying;
pub(crate) use unlinked::Unlinked;
pub(crate) use windows::Windows;

use crate::PeerCopy;
use crate::driver::status::Tally;
use crate::transport::port::Memory;
use aperture::{Borrowed, Lent};
use bell::Bell;
use source::{Claim, Mapped};

/// The link rings it and the endpoint serves it. Never both at once: the lock is only for `Send`.
#[derive(Clone)]
struct SharedBell(Arc<Mutex<Bell>>);

impl SharedBell {
    fn new(bell: Bell) -> Self {
        Self(Arc::new(Mutex::new(bell)))
    }

    fn get(&self) -> MutexGuard<'_, Bell> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The Linux half of a link in a window.
pub(crate) struct Attached {
    regions: Arc<Regions<Mapped>>,
    _claim: Claim,
    bell: SharedBell,
    borrowed: Option<Borrowed>,
    lent: Vec<Lent>,
    pub tally: Tally,
}

impl Attached {
    pub fn ring(&self) {
        self.bell.get().ring();
    }

    pub fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.lent.iter().find_map(|lent| lent.expose(bytes))
    }

    pub fn pull(&self, from: u64, to: &mut [u8]) -> Copying {
        self.borrowed.as_ref().map_or(Copying::Declined, |borrowed| borrowed.pull(from, to))
    }

    pub fn keep(&self) -> Arc<dyn Send + Sync> {
        Arc::new((self.regions.clone(), self.borrowed.as_ref().map(|it| it.mapped.clone())))
    }

    pub fn segment(&self, name: u64) -> Option<&Memory> {
        self.borrowed.as_ref()?.segment(name)
    }

    pub fn peer_copy(&self) -> PeerCopy {
        if self.borrowed.is_some() { PeerCopy::On } else { PeerCopy::Off }
    }
}
