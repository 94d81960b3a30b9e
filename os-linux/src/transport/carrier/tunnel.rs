//! One bridge with its memory, and how far its link has come.
//!
//! ```text
//!   Calling --the far side answers--> Open --its header has come--> Joined --> Leaving
//!                                      ^
//!        a local link that falls back -'
//! ```
//!
//! The link is made only in `Open`, because its region must fit the far side's room.

#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use transom_core::bridge::{Bridge, Config, Outcome};
use transom_core::memory::Regions;

use super::wire::{Remote, Wire};
use crate::error::Doing;
use crate::sys::mapping::Mapping;
use crate::sys::memory::Memory;
use crate::transport::interface::MIRROR;
use crate::{PeerId, SetupError};

/// The memory of a bridged link: `own` is the region that the link writes, and `peer` the mirror.
pub(super) struct Store(Regions<Arc<Mapping>>);

impl Store {
    /// `room` is the size of the far side's region, if that is known.
    pub fn new(region: Arc<Mapping>, room: usize) -> Result<Arc<Self>, SetupError> {
        let mirror = Mapping::lazy(MIRROR.max(region.len()).max(room)).doing("map a mirror")?;
        Ok(Arc::new(Self(Regions { own: region, peer: mirror.into() })))
    }

    pub fn own(&self) -> &Mapping {
        &self.0.own
    }

    /// # Safety
    /// The result is used only while the store lives.
    pub unsafe fn regions(&self) -> Regions<Memory> {
        // SAFETY: both mappings are writable, and the caller vouches for the rest.
        unsafe { Regions { own: Memory::of(&self.0.own), peer: Memory::of(&self.0.peer) } }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Since this time.
    Calling(u64),
    Open(PeerId),
    Joined(PeerId),
    /// The endpoint has been told of the end, and has yet to let go of the link.
    Ending(PeerId),
    /// The link is closed, and the bridge delivers what it has left.
    Leaving,
}

/// What the endpoint has to do for a tunnel.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Make a link whose region is at most this large.
    Open(u32),
    Attach(PeerId),
    /// `None` if the other end of the wire has gone.
    End(Option<Outcome>),
}

pub(super) struct Tunnel {
    pub bridge: Bridge<Memory>,
    pub store: Arc<Store>,
    pub remote: Remote,
    pub stage: Stage,
    /// Whether the bridge may have something to send before its deadline.
    pub woken: bool,
    pub gone: bool,
}

/// A session id that no earlier process is likely to have used.
pub(crate) fn random_id() -> u32 {
    RandomState::new().hash_one(crate::sys::clock::now()) as u32
}

impl Tunnel {
    pub fn new(store: Arc<Store>, config: Config, remote: Remote, stage: Stage) -> Self {
        // SAFETY: the tunnel keeps the store for as long as the bridge.
        let Regions { own, peer } = unsafe { store.regions() };
        let bridge = Bridge::new(Regions { own: peer, peer: own }, config, random_id());
        Self { bridge, store, remote, stage, woken: true, gone: false }
    }

    /// Whether the bridge would read a region that has no header yet.
    fn lacks_link(&self) -> bool {
        matches!(self.stage, Stage::Calling(_))
            && self.bridge.room().is_some()
            && self.bridge.outcome().is_none()
    }

    pub fn deadline(&self) -> u64 {
        match self.woken {
            _ if self.lacks_link() => u64::MAX,
            true => 0,
            false => self.bridge.deadline(),
        }
    }

    pub fn transmit(&mut self, wire: &mut Wire, now: u64) {
        if self.deadline() <= now {
            let (bridge, mut spent) = (&mut self.bridge, false);
            self.woken = wire.send(self.remote, |out| {
                let len = if spent { None } else { bridge.transmit(out, now) };
                spent = bridge.is_spent(now);
                len
            });
            if wire.is_blocked() {
                bridge.expire(now);
            }
        }
    }

    pub fn action(&self) -> Option<Action> {
        let (bridge, outcome) = (&self.bridge, self.bridge.outcome());
        let over = outcome.is_some() || self.gone;
        match self.stage {
            // A link that falls back may find its old frames reported as consumed, and must not
            // reuse their slots while the bridge still needs them.
            Stage::Open(peer) if bridge.is_mirrored() && (bridge.is_idle() || over) => {
                Some(Action::Attach(peer))
            }
            Stage::Ending(_) => None,
            _ if over => Some(Action::End(outcome)),
            Stage::Calling(_) => bridge.room().map(Action::Open),
            _ => None,
        }
    }
}
