//! A window's doorbell, made of whichever parts it was given: wires, a mailbox, and the user's own.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use transom_core::memory::Barrier;

use super::address::Address;
use super::attachment::Doorbell;
use super::mailbox::Mailbox;
use super::wire::{Role, Wire};
use crate::SetupError;
use crate::sys::clock::{MILLISECOND, NEVER};
use crate::sys::poller::{Poller, Token};

/// A wire that is down is tried at least this often, however rarely the window is polled.
const LONGEST_OUTAGE: u64 = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Bell {
    wires: Vec<Wire>,
    mailbox: Option<Mailbox>,
    custom: Option<Box<dyn Doorbell>>,
    /// A wire has not taken the last ring. It is repeated until it does.
    owed: bool,
}

impl Bell {
    pub fn open(
        address: &Address,
        custom: Option<Box<dyn Doorbell>>,
        poller: &Poller,
    ) -> Result<Self, SetupError> {
        let mailbox = address.mailbox.as_ref().map(Mailbox::open).transpose()?;
        let mut bell = Self { mailbox, custom, ..Self::default() };
        bell.watch(address, poller).inspect_err(|_| bell.close(poller)).map(|()| bell)
    }

    fn watch(&mut self, address: &Address, poller: &Poller) -> Result<(), SetupError> {
        for (path, role) in &address.wires {
            self.wires.push(Wire::new(path, *role, poller)?);
        }
        let own = self.custom.as_ref().and_then(|custom| custom.descriptor());
        own.map_or(Ok(()), |descriptor| poller.add(descriptor, Token::Window))
    }

    fn waited(&mut self) -> impl Iterator<Item = &mut Wire> {
        self.wires.iter_mut().filter(|wire| wire.role != Role::Ring)
    }

    /// Whether the peer has a way to wake this side.
    pub fn can_wake(&mut self) -> bool {
        self.waited().next().is_some()
            || self.custom.as_ref().is_some_and(|custom| custom.descriptor().is_some())
    }

    /// Whether this side may sleep until a descriptor is ready.
    fn is_sound(&mut self) -> bool {
        !self.owed && self.can_wake() && self.wires.iter().all(Wire::is_up)
    }

    /// How long this side may sleep without a descriptor, if it is told to `poll` so often.
    pub fn longest_sleep(&mut self, poll: u64) -> u64 {
        match self.is_sound() {
            true => NEVER,
            false if self.wires.iter().all(Wire::is_up) => poll,
            false => poll.min(LONGEST_OUTAGE),
        }
    }

    pub fn ring(&mut self) {
        self.mailbox.iter().for_each(Mailbox::ring);
        self.custom.iter_mut().for_each(|custom| custom.ring());
        self.ring_wire();
    }

    fn ring_wire(&mut self) {
        let wire = self.wires.iter_mut().find(|wire| wire.role != Role::Wait);
        self.owed = wire.is_some_and(|wire| !wire.ring());
    }

    /// Acknowledges the peer's rings if a descriptor was `ready`, and mends what is broken. A ring
    /// that comes meanwhile may be swallowed, so look at the window after this.
    pub fn serve(&mut self, poller: &Poller, ready: bool, now: u64) {
        if ready || !self.is_sound() {
            self.wires.iter_mut().for_each(|wire| wire.drain(poller));
            self.mailbox.iter().for_each(Mailbox::acknowledge);
            self.custom.iter_mut().for_each(|custom| custom.acknowledge());
            Barrier::system();
            self.waited().for_each(|wire| wire.unmask(poller));
        }
        for wire in &mut self.wires {
            self.owed |= wire.mend(poller, now);
        }
        if self.owed {
            self.ring_wire();
        }
    }

    pub fn close(&mut self, poller: &Poller) {
        self.wires.iter_mut().for_each(|wire| wire.close(poller));
        self.custom
            .iter()
            .filter_map(|custom| custom.descriptor())
            .for_each(|it| poller.remove(it));
    }
}

/// The link rings it and the endpoint serves it. Never both at once: the lock is only for `Send`.
#[derive(Clone)]
pub(super) struct SharedBell(Arc<Mutex<Bell>>);

impl SharedBell {
    pub fn new(bell: Bell) -> Self {
        Self(Arc::new(Mutex::new(bell)))
    }

    pub fn get(&self) -> MutexGuard<'_, Bell> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
