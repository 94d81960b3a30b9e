//! What was sent and what was taken, kept where no crash reaches it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use transom_core::endpoint::Error;

use super::memory::Grant;
use crate::sim::Tap;

/// What runs have come across, so that a test can see that they were not idle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Ranks that were killed.
    pub kills: u64,
    /// Messages and events that arrived.
    pub taken: u64,
    /// Those of them that were read in place.
    pub viewed: u64,
    /// Writes, reads and atomics that succeeded.
    pub requests: u64,
    /// Operations that failed because their peer had gone.
    pub orphans: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.kills += other.kills;
        self.taken += other.taken;
        self.viewed += other.viewed;
        self.requests += other.requests;
        self.orphans += other.orphans;
    }
}

/// One side's view of one session.
pub(super) struct Session {
    /// This side's rank, and the other's.
    pub ranks: [usize; 2],
    /// The same on both sides.
    pub name: u32,
    pub own: Tap,
    /// On fresh regions, the one life of the other side that it leads to.
    pub theirs: Option<Tap>,
    pub ended: bool,
}

impl Session {
    pub fn is_other_side_of(&self, other: &Self) -> bool {
        self.name == other.name && self.ranks == [other.ranks[1], other.ranks[0]]
    }

    fn is_broken(&self) -> bool {
        self.ended || self.own.is_cut()
    }

    /// Fresh regions deliver what a dead sender sent. A window drops it with the session.
    fn may_lose_mail(&self) -> bool {
        self.theirs.as_ref().map_or(self.is_broken(), Tap::is_cut)
    }
}

/// Letters of one session and one kind are taken in the order sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Untagged,
    Tagged(u64),
    Active,
    /// The event of a write.
    Written,
}

/// When the receive for a letter was posted, and where in its buffer the letter went.
pub(super) type Turn = (u64, usize);

#[derive(Debug)]
struct Letter {
    session: usize,
    kind: Kind,
    len: usize,
    sent: Option<Result<(), Error>>,
    taken: Option<Turn>,
    answered: bool,
}

/// A letter's id is its index, which travels as its remote data or its header.
#[derive(Default)]
pub(super) struct Ledger {
    pub sessions: Vec<Session>,
    pub grants: Vec<Grant>,
    letters: Vec<Letter>,
    pub tally: Tally,
}

impl Ledger {
    pub fn write(&mut self, session: usize, kind: Kind, len: usize) -> u64 {
        self.letters.push(Letter { session, kind, len, sent: None, taken: None, answered: false });
        self.letters.len() as u64 - 1
    }

    pub fn sent(&mut self, id: u64, result: Result<(), Error>) {
        assert_eq!(self.letters[id as usize].sent.replace(result), None, "{id} completed twice");
    }

    /// Notes that a letter has arrived in the receiver's `session`, and returns its kind.
    pub fn taken(&mut self, id: u64, session: usize, len: usize, turn: Turn) -> Kind {
        let letter = &mut self.letters[id as usize];
        let fits = self.sessions[session].is_other_side_of(&self.sessions[letter.session]);
        assert!(fits, "{id} was delivered in another session: {letter:?}");
        assert_eq!(len, letter.len, "{id} changed its length: {letter:?}");
        assert_eq!(letter.taken.replace(turn), None, "{id} was delivered twice: {letter:?}");
        self.tally.taken += 1;
        letter.kind
    }

    /// Notes that the reply to an active message has arrived in its sender's `session`.
    pub fn answered(&mut self, id: u64, session: usize) {
        let letter = &mut self.letters[id as usize];
        assert_eq!((letter.session, letter.answered), (session, false), "{id} has a stray reply");
        letter.answered = true;
    }

    /// Checks every letter, at a time when none is on its way.
    pub fn balance(&self) {
        let mut latest = BTreeMap::new();
        for (id, letter) in self.letters.iter().enumerate() {
            let session = &self.sessions[letter.session];
            let Some(turn) = letter.taken else {
                let owed = letter.sent == Some(Ok(())) && !session.may_lose_mail();
                assert!(!owed, "{id} was lost: {letter:?}");
                continue;
            };
            let unsent = matches!(letter.sent, Some(Err(Error::Cancelled)));
            assert!(!unsent, "{id} was cancelled or refused, and arrived: {letter:?}");
            let before = latest.insert((letter.session, letter.kind), turn);
            assert!(before <= Some(turn), "{id} overtook another: {letter:?}");
            let awaits_reply = letter.kind == Kind::Active && !letter.answered;
            assert!(!awaits_reply || session.is_broken(), "the reply to {id} was lost");
        }
    }
}
