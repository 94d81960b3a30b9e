//! One line of an endpoint: turns its bridges into peers, and their outcomes into ends.

#![allow(unsafe_code)]

use transom_core::bridge::{CARRIED, Outcome};
use transom_core::link::{self, PoolEntry, Sleep};

use super::address::Address;
use super::crossing::{Chore, Stage};
use super::line::SharedLine;
use super::medium::Bridged;
use super::wire::Remote;
use crate::sys::clock::NEVER;
use crate::sys::memory::Memory;
use crate::transport::fit::fit;
use crate::transport::interface::Context;
use crate::transport::port::{Link, Port};
use crate::{End, LinkError, PeerId, PeerPath, SetupError};

/// What a line is for, and so how long it stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// One session, if it begins before this time.
    Connect(u64),
    /// Session after session. A UDP socket waits to be called, and a serial line calls too.
    Bind,
    /// The same, but it never calls: the window beside it is the better way.
    Standby,
    /// No more sessions.
    Spent,
}

pub(super) struct Entry {
    /// `None` for the socket of a local peer.
    pub address: Option<Address>,
    pub role: Role,
    /// `None` while the device is away. It is tried again at `retry_at`.
    pub line: Option<SharedLine>,
    pub retry_at: u64,
    /// Whether a session is past its handshake, so that the line is worth polling.
    pub busy: bool,
}

/// How an attempt to make a peer ended.
pub(super) type Answer = Result<PeerId, SetupError>;

impl Entry {
    pub fn new(address: Option<Address>, role: Role) -> Self {
        Self { address, role, line: None, retry_at: NEVER, busy: false }
    }

    pub fn is_for(&self, text: &str) -> bool {
        self.role != Role::Spent && self.address.as_ref().is_some_and(|it| it.text == text)
    }

    /// Fails if this is a call to a device that is not there, or to a port that is closed.
    pub fn check_listener(&self) -> Result<(), SetupError> {
        let calls = matches!(self.role, Role::Connect(_)) && !self.busy;
        match &self.address {
            Some(address) if calls && self.line.as_ref().is_none_or(|line| line.get().refused) => {
                Err(SetupError::Absent(address.text.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Does one chore. Returns the answer to a call, if that has been decided.
    pub fn work(
        &mut self,
        cx: &mut Context,
        (line, index): (&SharedLine, usize),
        chore: Chore,
    ) -> Option<Answer> {
        let set_stage = |stage| line.get().crossings.get(index).map(|it| it.stage = stage);
        match chore {
            Chore::Open(room) => match self.open(cx, (line, index), room) {
                Ok(peer) => {
                    set_stage(Stage::Open(peer));
                    line.get().ring(index, crate::sys::clock::now());
                    None
                }
                Err(why) => {
                    let full = matches!(why, SetupError::TooManyPeers(_));
                    line.get().drop_crossing(index, full);
                    Some(Err(why))
                }
            },
            Chore::Attach(peer) => {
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
            Chore::End(outcome) => {
                let stage = line.get().crossings.get(index)?.stage;
                if let Stage::Open(peer) | Stage::Joined(peer) = stage {
                    set_stage(Stage::Ending(peer));
                    let joined = cx.core.link(peer).is_ok_and(|link| link.is_attached());
                    cx.core.hang_up(peer, end_of(outcome, joined));
                } else {
                    line.get().drop_crossing(index, false);
                }
                let began = matches!(stage, Stage::Calling(_) | Stage::Open(_));
                outcome.filter(|_| began).and_then(refusal).map(Err)
            }
        }
    }

    fn open(&self, cx: &mut Context, (line, index): (&SharedLine, usize), room: u32) -> Answer {
        let is_client = matches!(self.role, Role::Bind | Role::Standby);
        cx.check_room()?;
        if is_client {
            cx.check_clients(|_, _| false)?;
        }
        let store = line.get().crossings.get(index).expect("it has a chore").store.clone();
        let mut geometry = cx.config.geometry;
        if geometry.region_size() > room {
            // A mirror has one writer, so its lines need not be the processor's.
            geometry = fit(room.into(), 8, &geometry);
        }
        // SAFETY: the link's port keeps the store.
        let mut regions = unsafe { store.regions() };
        regions.peer = Memory::EMPTY;
        let path = self.address.as_ref().map_or(PeerPath::Socket, Address::path);
        let port = Port::new(path, Bridged { line: line.clone(), index, store });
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

    /// Begins a session on a line that should have one, and says whether the line is of further use.
    pub fn tend(&mut self, now: u64) -> Result<bool, SetupError> {
        if matches!(self.role, Role::Connect(deadline) if now >= deadline) {
            self.role = Role::Spent;
        }
        let Some(line) = &self.line else { return Ok(self.role != Role::Spent) };
        let mut line = line.get();
        self.busy = line.crossings.iter().any(|(_, it)| !matches!(it.stage, Stage::Calling(_)));
        if self.role == Role::Spent || line.wire.is_broken() {
            return Ok(self.busy);
        }
        if line.crossings.is_empty() && !line.listens() {
            line.crossings.call(Remote::default(), now)?;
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
