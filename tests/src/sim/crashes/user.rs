//! What one life's program keeps, and how it checks each completion and event.
//!
//! A killed life runs on to the end of its step, with nothing getting out. So whatever a call returns
//! goes in the ledger only if the life is still [alive](User::alive) after it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use transom_core::endpoint::{Claim, Completion, Error, Message, OpId, PeerId};

use super::World;
use super::ledger::{Kind, Session, Turn};
use super::memory::Access;
use crate::node::{Handled, Log};
use crate::payload::{Area, Pieces, assert_same, pattern};
use crate::sim::setup::Engine;
use crate::sim::{Tap, Words};

pub(super) const REQUEST: u32 = 1;
const REPLY: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Send(u64),
    /// A write, read or atomic, with the letter for its event.
    Request(Option<u64>),
    Flush,
    Receive,
    /// A receive that takes whatever comes.
    Drain {
        tagged: bool,
    },
}

/// An operation that has not completed.
pub(super) struct Open {
    pub purpose: Purpose,
    /// The peer that it is sent to.
    pub peer: Option<PeerId>,
    pub stamp: u64,
    pub silent: bool,
    pub pieces: Pieces,
    /// The bytes of a send from a segment.
    pub segment: Option<(Area, usize)>,
    /// The errors that its user has asked for.
    pub asked: Vec<Error>,
}

pub(super) struct User<const HOST: bool> {
    // Dropped before the buffers.
    pub engine: Engine<Words<HOST>>,
    pub rank: usize,
    pub tap: Tap,
    pub rng: Rng,
    /// Every peer that it has had, with the index of the session.
    pub sessions: BTreeMap<PeerId, usize>,
    pub peers: Vec<PeerId>,
    pub open: BTreeMap<OpId, Open>,
    pub claims: Vec<(Claim, u64)>,
    pub views: Vec<Message>,
    /// The peers that have refused a try call, and owe an event.
    pub refused: BTreeSet<PeerId>,
    pub access: Access,
    /// Kept after their completion, to see that nothing writes to them late.
    pub returned: Vec<Pieces>,
    logs: [Log; 2],
    clock: u64,
}

impl<const HOST: bool> User<HOST> {
    pub fn new(rank: usize, mut engine: Engine<Words<HOST>>, tap: Tap, rng: Rng) -> Self {
        let logs = <[Log; 2]>::default();
        for (id, log) in [REQUEST, REPLY].into_iter().zip(logs.clone()) {
            engine.replace_handler(
                id,
                Some(Box::new(move |message| {
                    log.note(message);
                    if id == REQUEST {
                        let result = message.reply(REPLY, message.header, &[]);
                        assert!(matches!(result, Ok(()) | Err(Error::PeerGone(..))), "{result:?}");
                    }
                })),
            );
        }
        let (sessions, peers, open, claims, views, refused, access, returned) = Default::default();
        Self {
            engine,
            rank,
            tap,
            rng,
            sessions,
            peers,
            open,
            claims,
            views,
            refused,
            access,
            returned,
            logs,
            clock: 0,
        }
    }

    pub fn alive(&self) -> Option<()> {
        (!self.tap.is_cut()).then_some(())
    }

    /// A number above all before it.
    pub fn stamp(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn joined(&mut self, world: &World<HOST>, peer: PeerId, session: Session) {
        let index = world.ledger.borrow().sessions.len();
        world.ledger.borrow_mut().sessions.push(session);
        assert_eq!(self.sessions.insert(peer, index), None, "a peer's id was given out twice");
        self.peers.push(peer);
        self.grant(world, peer);
    }

    pub fn left(&mut self, world: &World<HOST>, peer: PeerId) {
        world.ledger.borrow_mut().sessions[self.sessions[&peer]].ended = true;
        self.peers.retain(|&other| other != peer);
        self.refused.remove(&peer);
        self.withdraw(world, peer);
    }

    /// The peers on fresh regions that have been killed.
    pub fn dead_peers(&self, world: &World<HOST>) -> Vec<PeerId> {
        let sessions = &world.ledger.borrow().sessions;
        let is_dead = |it: &PeerId| sessions[self.sessions[it]].theirs.as_ref().unwrap().is_cut();
        self.peers.iter().copied().filter(is_dead).collect()
    }

    /// Expects one completion for an operation.
    pub fn track(
        &mut self,
        op: OpId,
        purpose: Purpose,
        peer: Option<PeerId>,
        pieces: Pieces,
    ) -> &mut Open {
        let (stamp, asked) = (self.stamp(), Vec::new());
        let open = Open { purpose, peer, stamp, silent: false, pieces, segment: None, asked };
        assert!(self.open.insert(op, open).is_none(), "an id was given out twice");
        self.open.get_mut(&op).unwrap()
    }

    /// Checks a message that has been received, with its bytes unless they were dropped.
    pub fn took(
        &mut self,
        world: &World<HOST>,
        message: Message,
        bytes: Option<&[u8]>,
        turn: Turn,
    ) {
        let (id, session) = (message.data.unwrap(), self.sessions[&message.peer]);
        let kind = world.ledger.borrow_mut().taken(id, session, message.len, turn);
        assert!(kind == Kind::Tagged(message.tag) || (kind, message.tag) == (Kind::Untagged, 0));
        match (message.view, bytes) {
            (Some(_), _) => self.views.push(message),
            (None, Some(bytes)) => assert_same(&bytes[..message.len], &pattern(id, message.len)),
            (None, None) => {}
        }
    }

    /// Takes all completions and events, and returns whether there were any.
    pub fn collect(&mut self, world: &World<HOST>) -> Option<bool> {
        self.alive()?;
        let before = self.clock;
        while let Some(event) = self.engine.take_written() {
            let (session, turn) = (self.sessions[&event.peer], (self.stamp(), 0));
            let kind = world.ledger.borrow_mut().taken(event.data, session, event.len, turn);
            assert_eq!(kind, Kind::Written);
        }
        while let Some(Completion { op, result, offset, more, .. }) = self.engine.next_completion()
        {
            let open = self.open.get(&op).expect("an operation completed twice");
            assert!(result.is_err() || !open.silent, "it was to be silent");
            if let Err(error) = result {
                Self::excuse(world, open, error);
            } else if let (Ok(message), None) = (result, open.peer) {
                let (bytes, turn) = (open.pieces.bytes(), (open.stamp, offset));
                self.took(world, message, Some(&bytes[offset..]), turn);
            }
            if !more {
                self.close(world, op, result.map(drop));
            }
            self.stamp();
        }
        let over =
            |(&op, open): (&OpId, &Open)| (open.silent && self.engine.is_over(op)).then_some(op);
        for op in self.open.iter().filter_map(over).collect::<Vec<_>>() {
            self.close(world, op, Ok(()));
            self.stamp();
        }
        for Handled { peer, header, payload } in self.logs[0].take() {
            let (session, turn) = (self.sessions[&peer], (self.stamp(), 0));
            let kind = world.ledger.borrow_mut().taken(header, session, payload.len(), turn);
            assert_eq!(kind, Kind::Active);
            assert_same(&payload, &pattern(header, payload.len()));
        }
        for Handled { peer, header, .. } in self.logs[1].take() {
            world.ledger.borrow_mut().answered(header, self.sessions[&peer]);
        }
        while let Some(peer) = self.engine.take_room() {
            self.refused.remove(&peer);
        }
        assert_eq!(self.engine.take_unknown_id(), None);
        Some(self.clock != before)
    }

    /// Fails unless there is a cause for an error.
    fn excuse(world: &World<HOST>, open: &Open, error: Error) {
        let excused = match error {
            Error::PeerGone(peer, end) => {
                world.ledger.borrow_mut().tally.orphans += 1;
                end == world.wiring.end() && open.peer.is_none_or(|own| own == peer)
            }
            Error::Aborted(_) if world.aborts => true,
            // The model knows whether the key was withdrawn.
            Error::BadKey => matches!(open.purpose, Purpose::Request(_)),
            _ => open.asked.contains(&error),
        };
        assert!(excused, "{:?} failed with {error:?}", open.purpose);
    }

    /// Acts on an operation's end, and overwrites its buffer.
    fn close(&mut self, world: &World<HOST>, op: OpId, result: Result<(), Error>) {
        let mut open = self.open.remove(&op).unwrap();
        let bytes = open.pieces.take();
        open.segment.inspect(|(area, len)| area.write(0, &vec![0; *len]));
        if let Purpose::Send(id) | Purpose::Request(Some(id)) = open.purpose {
            world.ledger.borrow_mut().sent(id, result);
        }
        if let Purpose::Request(_) = open.purpose {
            self.access.complete(&mut world.ledger.borrow_mut(), op, result.map(|()| bytes));
        }
        if (open.purpose, result) == (Purpose::Flush, Ok(())) {
            for (&op, it) in self.open.iter().filter(|(_, it)| it.peer == open.peer) {
                assert!(it.stamp > open.stamp || self.engine.is_over(op), "a flush came early");
            }
        }
        self.returned.push(open.pieces);
    }

    /// Overwrites a dead life's buffers, as its successor would.
    pub fn wipe(&mut self) {
        self.open.values_mut().for_each(|open| _ = open.pieces.take());
        self.access.wipe();
    }

    /// For a time when all ranks sleep: only receives may be open.
    pub fn check_nothing_waits(&self) {
        let sending = self.open.values().filter(|open| open.peer.is_some());
        let stuck: Vec<_> = sending.map(|open| open.purpose).collect();
        assert!(stuck.is_empty(), "rank {} sleeps with {stuck:?} open", self.rank);
        assert!(self.refused.is_empty(), "rank {} never heard of room", self.rank);
        assert!(self.returned.iter().all(Pieces::is_untouched), "a returned buffer was written");
    }

    /// Checks that this life has one link to the other, and audits that.
    pub fn audit(&mut self, world: &World<HOST>, other: &mut Self) {
        let peers = [(&*self, other.rank), (other, self.rank)].map(|(user, rank)| {
            let sessions = &world.ledger.borrow().sessions;
            let leads_there = |peer: &&PeerId| sessions[user.sessions[peer]].ranks[1] == rank;
            let peers: Vec<_> = user.peers.iter().filter(leads_there).collect();
            assert_eq!(peers.len(), 1, "the links from rank {} to rank {rank}", user.rank);
            *peers[0]
        });
        self.engine.audit(&mut other.engine, peers);
    }

    pub fn check_nothing_is_left(&mut self, world: &World<HOST>) {
        self.open.values_mut().for_each(|open| open.asked.push(Error::Cancelled));
        self.engine.cancel_receives();
        self.collect(world);
        assert!(self.open.is_empty(), "a receive never completed");
        self.engine.check_nothing_is_left();
    }
}
