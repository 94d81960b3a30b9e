//! A window's doorbell: what rings the peer, and what this side waits on.

use super::wire::Wire;
use super::{Address, WindowError};
use crate::poller::Poller;

pub(super) struct Bell {
    wait: Option<Wire>,
    ring: Ringer,
    /// A ring has not gone out. It is repeated until it does.
    owed: bool,
}

enum Ringer {
    None,
    /// The wire that this side waits on.
    Same,
    Wire(Wire),
}

impl Bell {
    pub fn open(address: &Address, poller: &Poller) -> Result<Self, WindowError> {
        let ring = match &address.ring {
            None => Ringer::None,
            Some(_) if address.ring == address.wait => Ringer::Same,
            Some(path) => Ringer::Wire(Wire::new(path, false, poller)?),
        };
        let wait = address.wait.as_ref().map(|path| Wire::new(path, true, poller)).transpose()?;
        Ok(Self { wait, ring, owed: false })
    }

    /// Whether the peer has a way to wake this side.
    pub fn can_wake(&self) -> bool {
        self.wait.is_some()
    }

    pub fn ring(&mut self) {
        self.owed = match (&self.ring, &self.wait) {
            (Ringer::Same, Some(wire)) | (Ringer::Wire(wire), _) => !wire.ring(),
            _ => false,
        };
    }

    /// Acknowledges the peer's rings if a descriptor was `ready`, and mends what is broken. Look at
    /// the window after this, not before.
    pub fn serve(&mut self, poller: &Poller, ready: bool, now: u64) {
        if let Some(wire) = &mut self.wait {
            if ready {
                wire.drain(poller);
            }
            self.owed |= wire.mend(poller, now);
        }
        if let Ringer::Wire(wire) = &mut self.ring {
            self.owed |= wire.mend(poller, now);
        }
        if self.owed {
            self.ring();
        }
    }

    /// Whether this side may sleep until a descriptor is ready.
    pub fn is_sound(&self) -> bool {
        !self.owed && self.wait.as_ref().is_some_and(Wire::is_up)
    }

    pub fn close(&mut self, poller: &Poller) {
        self.wait.iter_mut().for_each(|wire| wire.close(poller));
    }
}
