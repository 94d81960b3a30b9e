//! What a program can add to a window's address.

use std::fmt;
use std::os::fd::BorrowedFd;

use super::aperture::Lent;
use crate::sys::panics::Panics;

/// A doorbell of your own, for hardware that an address cannot describe. No method may block.
/// A panic in `ring` is treated as [a handler's](crate::Endpoint::set_handler).
pub trait Doorbell: Send {
    /// Interrupts the peer. All that it is to see has been written, and a barrier issued.
    fn ring(&mut self);

    /// What becomes readable when the peer rings, the same on each call. Without one, this side
    /// waits as the address says, or polls.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Clears the peer's rings, so that the next one wakes this side again. The endpoint looks at
    /// the window afterwards. It may be called when there has been no ring.
    fn acknowledge(&mut self) {}
}

/// A window's address with the things that no text can name, for [`Endpoint::attach`](crate::Endpoint::attach).
#[must_use]
pub struct Attachment {
    pub(crate) address: String,
    pub(crate) extras: Extras,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(super) doorbell: Option<Box<dyn Doorbell>>,
    pub(super) lent: Vec<Lent>,
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        self.doorbell.is_none() && self.lent.is_empty()
    }

    pub fn catching(self, panics: &Panics) -> Self {
        let wrap = |doorbell| Box::new(Catching(doorbell, panics.clone())) as _;
        Self { doorbell: self.doorbell.map(wrap), ..self }
    }
}

/// A doorbell that the core can ring.
struct Catching(Box<dyn Doorbell>, Panics);

impl Doorbell for Catching {
    fn ring(&mut self) {
        self.1.catch(|| self.0.ring());
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.descriptor()
    }

    fn acknowledge(&mut self) {
        self.0.acknowledge();
    }
}

impl Attachment {
    /// The window at an address that starts with `window:`.
    pub fn new(address: &str) -> Self {
        Self { address: address.into(), extras: Extras::default() }
    }

    /// Rings and waits through this doorbell too.
    pub fn doorbell(mut self, doorbell: impl Doorbell + 'static) -> Self {
        self.extras.doorbell = Some(Box::new(doorbell));
        self
    }

    /// Says that the peer can read this memory of yours, which it knows by the address `shared`.
    /// A message above the eager limit that lies in it is then pulled by the peer, in one copy.
    pub fn lend(mut self, memory: *const [u8], shared: u64) -> Self {
        self.extras.lent.push(Lent { local: memory.addr(), size: memory.len(), shared });
        self
    }
}

impl From<&str> for Attachment {
    fn from(address: &str) -> Self {
        Self::new(address)
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("address", &self.address).finish_non_exhaustive()
    }
}
