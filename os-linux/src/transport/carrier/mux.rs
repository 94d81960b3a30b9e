//! A multiplexer: one wire and the bridges on it. Nothing here touches the endpoint, so any thread may pump it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use transom_core::bridge::{Config, Outcome};

#[cfg(feature = "udp")]
pub(crate) use super::cookie_check::CookieCheck;
#[cfg(not(feature = "udp"))]
pub(crate) use super::no_udp::CookieCheck;
use super::tunnel::{Action, Stage, Store, Tunnel};
use super::wire::{Remote, Wire};
use crate::error::Doing;
use crate::sys::clock::NEVER;
use crate::sys::mapping::Mapping;
use crate::sys::poller::{Poller, Token};
use crate::{LinkError, SetupError};

/// A wire that has been polled with success this often leaves the poller, whose wake-up would cost
/// each packet's sender about a fifth more.
const POLLING_RUN: u32 = 64;

#[derive(Clone)]
pub(super) struct SharedMux(Arc<Mutex<Mux>>);

impl SharedMux {
    pub fn new(mux: Mux) -> Self {
        Self(Arc::new(Mutex::new(mux)))
    }

    /// A link takes the lock to ring, so nothing may call the core while it holds it.
    pub fn get(&self) -> MutexGuard<'_, Mux> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The bridges of a mux, each under an index that stays its own.
pub(super) struct Tunnels {
    slots: Vec<Option<Tunnel>>,
    by_remote: HashMap<Remote, usize>,
    /// The one that the last packet was for, which spares most packets a hash.
    recent: usize,
    config: Config,
    region_size: usize,
    limit: usize,
}

impl Tunnels {
    pub fn get(&mut self, index: usize) -> Option<&mut Tunnel> {
        self.slots.get_mut(index)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Tunnel)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.by_remote.is_empty()
    }

    fn find(&mut self, remote: Remote) -> Option<usize> {
        if self.get(self.recent).is_none_or(|tunnel| tunnel.remote != remote) {
            self.recent = *self.by_remote.get(&remote)?;
        }
        Some(self.recent)
    }

    pub fn insert(&mut self, store: Arc<Store>, remote: Remote, stage: Stage) -> usize {
        let index = self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = Some(Tunnel::new(store, self.config, remote, stage));
        self.by_remote.insert(remote, index);
        index
    }

    /// Begins a session in fresh memory.
    pub fn call(&mut self, remote: Remote, now: u64) -> Result<usize, SetupError> {
        let store = Store::new(Mapping::lazy(self.region_size).doing("map a region")?.into(), 0)?;
        Ok(self.insert(store, remote, Stage::Calling(now)))
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(tunnel) = self.slots.get_mut(index).and_then(Option::take) {
            self.by_remote.remove(&tunnel.remote);
        }
    }
}

pub(super) struct Mux {
    pub wire: Wire,
    /// Only a UDP listener has one. Any other mux has at most one tunnel.
    cookie_check: Option<CookieCheck>,
    pub tunnels: Tunnels,
    backoff_until: u64,
    /// Whether a call has found nobody at the other end of the wire.
    pub refused: bool,
    /// Whether the far side has reset the last session.
    pub was_reset: bool,
    /// How often the endpoint has found packets here since it last slept.
    run: u32,
}

impl Mux {
    pub fn new(wire: Wire, config: Config, endpoint: &crate::Config) -> Self {
        let cookie_check = CookieCheck::of(&wire, &config);
        let (region_size, limit) = (endpoint.geometry.region_size() as usize, endpoint.max_peers);
        let (slots, by_remote) = Default::default();
        let tunnels = Tunnels { slots, by_remote, recent: 0, config, region_size, limit };
        Self {
            wire,
            cookie_check,
            tunnels,
            backoff_until: 0,
            refused: false,
            was_reset: false,
            run: 0,
        }
    }

    pub fn listens(&self) -> bool {
        self.cookie_check.is_some()
    }

    /// Keeps a serial line quiet until this time: what was refused would be refused again.
    pub fn back_off(&mut self, until: u64) {
        self.backoff_until = until;
    }

    /// Turns away all who have no session yet.
    pub fn close_door(&mut self) {
        self.tunnels.limit = 0;
    }

    /// Moves a bounded number of packets each way. Returns whether any came.
    pub fn pump(&mut self, now: u64) -> bool {
        let Self { wire, cookie_check, tunnels, backoff_until, .. } = self;
        let config = tunnels.config;
        let came = wire.receive(&config, |packet, from| {
            let index = tunnels.find(from).or_else(|| {
                let has_room = tunnels.by_remote.len() < tunnels.limit;
                let admitted = cookie_check.as_mut()?.admits(packet, from, has_room, now);
                admitted.then(|| tunnels.call(from, now).ok())?
            });
            if let Some(tunnel) = index.and_then(|index| tunnels.get(index)) {
                tunnel.bridge.receive(packet, now);
                tunnel.woken |= !tunnel.bridge.is_spent(now);
            }
        });
        cookie_check.iter_mut().for_each(|cookie_check| cookie_check.answer(wire));
        let gone = !came && wire.take_gone();
        self.refused |= gone;
        for tunnel in tunnels.slots.iter_mut().flatten() {
            match tunnel.stage {
                Stage::Calling(_) if cookie_check.is_none() && now < *backoff_until && !gone => {
                    continue;
                }
                // A closed port may yet be opened.
                Stage::Calling(_) if cookie_check.is_none() => tunnel.gone = wire.is_broken(),
                Stage::Calling(since) => tunnel.gone = now.saturating_sub(since) > config.patience,
                _ => tunnel.gone |= gone,
            }
            tunnel.transmit(wire, now);
        }
        came
    }

    /// Notes that the endpoint has found packets without sleeping.
    pub fn count_poll(&mut self, poller: &Poller) {
        self.run = self.run.saturating_add(1);
        if self.run == POLLING_RUN {
            poller.remove(&self.wire);
        }
    }

    /// Makes sure that a packet ends a sleep. Failing that, the carrier thread will.
    pub fn arm(&mut self, poller: &Poller) {
        if self.run < POLLING_RUN || poller.add(&self.wire, Token::Carrier).is_ok() {
            self.run = 0;
        }
    }

    /// Sends what the link of one tunnel has just published.
    pub fn ring(&mut self, index: usize, now: u64) {
        if let Some(tunnel) = self.tunnels.get(index) {
            tunnel.woken = true;
            tunnel.transmit(&mut self.wire, now);
        }
    }

    /// Forgets a tunnel, after a last word to its far side.
    pub fn drop_tunnel(&mut self, index: usize, full: bool) {
        if let Some(tunnel) = self.tunnels.get(index) {
            self.was_reset = tunnel.bridge.outcome() == Some(Outcome::Failed(LinkError::Reset));
            if full {
                tunnel.bridge.turn_away()
            } else {
                tunnel.bridge.abort()
            }
            self.ring(index, crate::sys::clock::now());
        }
        self.tunnels.remove(index);
    }

    pub fn actions(&self) -> impl Iterator<Item = (usize, Action)> {
        self.tunnels.iter().filter_map(|(index, tunnel)| Some((index, tunnel.action()?)))
    }

    /// When to [`pump`](Self::pump) even if nothing comes.
    pub fn deadline(&self, now: u64) -> u64 {
        let due = |(_, tunnel): (usize, &Tunnel)| match tunnel.stage {
            Stage::Calling(_) if !self.listens() => tunnel.deadline().max(self.backoff_until),
            Stage::Calling(since) if !tunnel.gone => {
                tunnel.deadline().min(since.saturating_add(self.tunnels.config.patience))
            }
            _ => tunnel.deadline(),
        };
        self.wire.deadline(self.tunnels.iter().map(due).min().unwrap_or(NEVER), now)
    }
}
