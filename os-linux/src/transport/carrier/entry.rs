//! One mux of an endpoint: turns its bridges into peers, and their outcomes into ends.

#![allow(unsafe_code)]

use transom_core::bridge::{CARRIED, Outcome};
use transom_core::link::{self, PoolEntry, Sleep};

use super::address::Address;
use super::medium::Bridged;
use super::mux::SharedMux;
use super::tunnel::{Action, Stage};
use super::wire::Remote;
use crate::sys::clock::NEVER;
use crate::sys::memory::Memory;
use crate::transport::fit::fit;
use crate::transport::interface::Context;
use crate::transport::port::{Link, Port};
use crate::{End, LinkError, PeerId, PeerPath, SetupError};

/// What a mux is for, and so how long it stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// One session, if it begins before this time.
    Connect(u64),
    /// Session after session. A UDP socket waits to be called, and a serial line calls too.
    Bind,
    /// As `Bind`, but it never calls: the window beside it is the better way.
    Standby,
    /// No more sessions.
    Spent,
}

pub(super) struct Entry {
    /// `None` for the socket of a local peer.
    pub address: Option<Address>,
    pub role: Role,
    /// `None` while the device is away. It is tried again at `retry_at`.
    pub mux: Option<SharedMux>,
    pub retry_at: u64,
    /// Whether a session is past its handshake, so that the mux is worth polling.
    pub busy: bool,
}

/// How an attempt to make a peer ended.
pub(super) type Answer = Result<PeerId, SetupError>;

impl Entry {
    pub fn new(address: Option<Address>, role: Role) -> Self {
        Self { address, role, mux: None, retry_at: NEVER, busy: false }
    }

    pub fn is_for(&self, text: &str) -> bool {
        self.role != Role::Spent && self.address.as_ref().is_some_and(|it| it.text == text)
    }

    /// Fails if this is a call to a device that is not there, or to a port that is closed.
    pub fn check_listener(&self) -> Result<(), SetupError> {
        let calls = matches!(self.role, Role::Connect(_)) && !self.busy;
        match &self.address {
            Some(address) if calls && self.mux.as_ref().is_none_or(|mux| mux.get().refused) => {
                Err(SetupError::Absent(address.text.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Does one action. Returns the answer to a call, if that has been decided.
    pub fn work(
        &mut self,
        cx: &mut Context,
        (mux, index): (&SharedMux, usize),
        action: Action,
    ) -> Option<Answer> {
        let set_stage = |stage| mux.get().tunnels.get(index).map(|it| it.stage = stage);
        match action {
            Action::Open(room) => match self.open(cx, (mux, index), room) {
                Ok(peer) => {
                    set_stage(Stage::Open(peer));
                    mux.get().ring(index, crate::sys::clock::now());
                    None
                }
                Err(why) => {
                    let full = matches!(why, SetupError::TooManyPeers(_));
                    mux.get().drop_tunnel(index, full);
                    Some(Err(why))
                }
            },
            Action::Attach(peer) => {
                set_stage(Stage::Joined(peer));
                let link = cx.core.link(peer).ok().filter(|link| !link.is_attached())?;
                // SAFETY: the link's port keeps the store.
                let mirror = unsafe { link.port().get::<Bridged>()?.store.regions().peer };
                if let Err(error) = link.attach_to(mirror) {
                    cx.core.end(peer, End::Failed(error));
                    return Some(Err(error.into()));
                }
                cx.joined(peer, self.address.as_ref().map_or("", |address| &address.text));
                Some(Ok(peer))
            }
            Action::End(outcome) => {
                let stage = mux.get().tunnels.get(index)?.stage;
                if let Stage::Open(peer) | Stage::Joined(peer) = stage {
                    set_stage(Stage::Ending(peer));
                    let joined = cx.core.link(peer).is_ok_and(|link| link.is_attached());
                    cx.core.hang_up(peer, end_of(outcome, joined));
                } else {
                    mux.get().drop_tunnel(index, false);
                }
                let began = matches!(stage, Stage::Calling(_) | Stage::Open(_));
                outcome.filter(|_| began).and_then(refusal).map(Err)
            }
        }
    }

    fn open(&self, cx: &mut Context, (mux, index): (&SharedMux, usize), room: u32) -> Answer {
        let is_client = matches!(self.role, Role::Bind | Role::Standby);
        cx.check_room()?;
        if is_client {
            cx.check_clients(|_, _| false)?;
        }
        let store = mux.get().tunnels.get(index).expect("it has an action").store.clone();
        let mut geometry = cx.config.geometry;
        if geometry.region_size() > room {
            // A mirror has one writer, so its cache lines need not be the processor's.
            geometry = fit(room.into(), 8, &geometry);
        }
        // SAFETY: the link's port keeps the store.
        let mut regions = unsafe { store.regions() };
        regions.peer = Memory::EMPTY;
        let path = self.address.as_ref().map_or(PeerPath::Socket, Address::path);
        let port = Port::new(path, Bridged { mux: mux.clone(), index, store });
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize].into();
        // Whoever changes the mirror wakes the endpoint, without being asked.
        let config = link::Config { geometry, capabilities: CARRIED, sleep: Sleep::Never };
        let mut link = Link::new(regions, port, pool, config)?;
        link.open_fresh();
        let peer = cx.core.add(link).expect("there is room");
        if is_client {
            cx.count_client(peer);
        }
        Ok(peer)
    }

    /// Begins a session on a mux that should have one, and says whether the mux is of further use.
    pub fn tend(&mut self, now: u64) -> Result<bool, SetupError> {
        if matches!(self.role, Role::Connect(deadline) if now >= deadline) {
            self.role = Role::Spent;
        }
        let Some(mux) = &self.mux else { return Ok(self.role != Role::Spent) };
        let mut mux = mux.get();
        self.busy = mux.tunnels.iter().any(|(_, it)| !matches!(it.stage, Stage::Calling(_)));
        if self.role == Role::Spent || mux.wire.is_broken() {
            return Ok(self.busy);
        }
        if mux.tunnels.is_empty() && !mux.listens() {
            mux.tunnels.call(Remote::default(), now)?;
            // The firmware has no clock to repeat its hello, which the last tunnel may have taken.
            if self.role == Role::Standby && std::mem::take(&mut mux.was_reset) {
                mux.wire.stand_by();
            }
        }
        Ok(true)
    }
}

fn end_of(outcome: Option<Outcome>, joined: bool) -> End {
    match outcome {
        _ if !joined => End::Refused,
        None => End::Died,
        Some(Outcome::Closed | Outcome::Flushed) => End::Closed,
        Some(Outcome::Full | Outcome::Refused) => End::Refused,
        Some(Outcome::Failed(error)) => End::Failed(error),
        Some(_) => End::Died,
    }
}

/// Why no session can begin, unless it is worth another try.
fn refusal(outcome: Outcome) -> Option<SetupError> {
    match outcome {
        Outcome::Full => Some(SetupError::PeerIsFull(None)),
        Outcome::Refused => Some(SetupError::Refused),
        Outcome::Failed(LinkError::Reset | LinkError::Lost) => None,
        Outcome::Failed(error) => Some(error.into()),
        _ => None,
    }
}
