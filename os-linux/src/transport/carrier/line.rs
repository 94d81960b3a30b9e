//! One wire and the bridges on it. Nothing here touches the endpoint, so any thread may pump it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use transom_core::bridge::Config;

use super::crossing::{Chore, Crossing, Stage, Store};
#[cfg(feature = "udp")]
pub(crate) use super::door::Door;
#[cfg(not(feature = "udp"))]
pub(crate) use super::no_udp::Door;
use super::wire::{Remote, Wire};
use crate::SetupError;
use crate::error::Doing;
use crate::sys::clock::NEVER;
use crate::sys::mapping::Mapping;
use crate::sys::poller::{Poller, Token};

/// A wire that has been polled with success this often leaves the poller, whose wake-up would cost
/// each packet's sender about a fifth more.
const POLLING_RUN: u32 = 64;

#[derive(Clone)]
pub(super) struct SharedLine(Arc<Mutex<Line>>);

impl SharedLine {
    pub fn new(line: Line) -> Self {
        Self(Arc::new(Mutex::new(line)))
    }

    /// A link takes the lock to ring, so nothing may call the core while it holds it.
    pub fn get(&self) -> MutexGuard<'_, Line> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The bridges of a line, each under an index that stays its own.
pub(super) struct Crossings {
    slots: Vec<Option<Crossing>>,
    by_remote: HashMap<Remote, usize>,
    /// The one that the last packet was for, which spares most packets a hash.
    recent: usize,
    config: Config,
    region_size: usize,
    limit: usize,
}

impl Crossings {
    pub fn get(&mut self, index: usize) -> Option<&mut Crossing> {
        self.slots.get_mut(index)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Crossing)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.by_remote.is_empty()
    }

    fn find(&mut self, remote: Remote) -> Option<usize> {
        if self.get(self.recent).is_none_or(|crossing| crossing.remote != remote) {
            self.recent = *self.by_remote.get(&remote)?;
        }
        Some(self.recent)
    }

    pub fn insert(&mut self, store: Arc<Store>, remote: Remote, stage: Stage) -> usize {
        let index = self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = Some(Crossing::new(store, self.config, remote, stage));
        self.by_remote.insert(remote, index);
        index
    }

    /// Begins a session in fresh memory.
    pub fn call(&mut self, remote: Remote, now: u64) -> Result<usize, SetupError> {
        let store = Store::new(Mapping::lazy(self.region_size).doing("map a region")?.into(), 0)?;
        Ok(self.insert(store, remote, Stage::Calling(now)))
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(crossing) = self.slots.get_mut(index).and_then(Option::take) {
            self.by_remote.remove(&crossing.remote);
        }
    }
}

pub(super) struct Line {
    pub wire: Wire,
    /// Only a UDP listener has one. Any other line has at most one crossing.
    door: Option<Door>,
    pub crossings: Crossings,
    resting_until: u64,
    /// Whether a call has found nobody at the other end of the wire.
    pub refused: bool,
    /// How often the endpoint has found packets here since it last slept.
    run: u32,
}

impl Line {
    pub fn new(wire: Wire, config: Config, endpoint: &crate::Config) -> Self {
        let door = Door::of(&wire, &config);
        let (region_size, limit) = (endpoint.geometry.region_size() as usize, endpoint.max_peers);
        let (slots, by_remote) = Default::default();
        let crossings = Crossings { slots, by_remote, recent: 0, config, region_size, limit };
        Self { wire, door, crossings, resting_until: 0, refused: false, run: 0 }
    }

    pub fn listens(&self) -> bool {
        self.door.is_some()
    }

    /// Keeps a serial line quiet until this time: what was refused would be refused again.
    pub fn rest(&mut self, until: u64) {
        self.resting_until = until;
    }

    /// Turns away all who have no session yet.
    pub fn close_door(&mut self) {
        self.crossings.limit = 0;
    }

    /// Moves a bounded number of packets each way. Returns whether any came.
    pub fn pump(&mut self, now: u64) -> bool {
        let Self { wire, door, crossings, resting_until, .. } = self;
        let config = crossings.config;
        let came = wire.receive(&config, |packet, from| {
            let index = crossings.find(from).or_else(|| {
                let has_room = crossings.by_remote.len() < crossings.limit;
                let admitted = door.as_mut()?.admits(packet, from, has_room, now);
                admitted.then(|| crossings.call(from, now).ok())?
            });
            if let Some(crossing) = index.and_then(|index| crossings.get(index)) {
                crossing.bridge.receive(packet, now);
                crossing.woken |= !crossing.bridge.is_spent(now);
            }
        });
        door.iter_mut().for_each(|door| door.answer(wire));
        let gone = !came && wire.take_gone();
        self.refused |= gone;
        for crossing in crossings.slots.iter_mut().flatten() {
            match crossing.stage {
                Stage::Calling(_) if door.is_none() && now < *resting_until && !gone => continue,
                // A closed port may yet be opened.
                Stage::Calling(_) if door.is_none() => crossing.gone = wire.is_broken(),
                Stage::Calling(since) => {
                    crossing.gone = now.saturating_sub(since) > config.patience
                }
                _ => crossing.gone |= gone,
            }
            crossing.transmit(wire, now);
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

    /// Makes sure that a packet ends a sleep. Failing that, the keeper will.
    pub fn arm(&mut self, poller: &Poller) {
        if self.run < POLLING_RUN || poller.add(&self.wire, Token::Carrier).is_ok() {
            self.run = 0;
        }
    }

    /// Sends what the link of one crossing has just published.
    pub fn ring(&mut self, index: usize, now: u64) {
        if let Some(crossing) = self.crossings.get(index) {
            crossing.woken = true;
            crossing.transmit(&mut self.wire, now);
        }
    }

    /// Forgets a crossing, after a last word to its far side.
    pub fn drop_crossing(&mut self, index: usize, full: bool) {
        if let Some(crossing) = self.crossings.get(index) {
            if full {
                crossing.bridge.turn_away()
            } else {
                crossing.bridge.abort()
            }
            self.ring(index, crate::sys::clock::now());
        }
        self.crossings.remove(index);
    }

    pub fn chores(&self) -> impl Iterator<Item = (usize, Chore)> {
        self.crossings.iter().filter_map(|(index, crossing)| Some((index, crossing.chore()?)))
    }

    /// When to [`pump`](Self::pump) even if nothing comes.
    pub fn deadline(&self, now: u64) -> u64 {
        let due = |(_, crossing): (usize, &Crossing)| match crossing.stage {
            Stage::Calling(_) if !self.listens() => crossing.deadline().max(self.resting_until),
            Stage::Calling(since) if !crossing.gone => {
                crossing.deadline().min(since.saturating_add(self.crossings.config.patience))
            }
            _ => crossing.deadline(),
        };
        self.wire.deadline(self.crossings.iter().map(due).min().unwrap_or(NEVER), now)
    }
}
