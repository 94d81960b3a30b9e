//! Each peer gets some memory to itself, and holds its requests against a model of that.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use transom_core::endpoint::{Atomic, Error, Key, OpId, Options, PeerId, Rights};
use transom_core::transfer::atomic::{NumberType, Operation};

use super::World;
use super::ledger::{Kind, Ledger};
use super::traffic::accepted;
use super::user::{Purpose, User};
use crate::payload::{Pieces, pattern};
use crate::side::Call;

const SIZE: usize = 800;
const SUM: Atomic = Atomic { operation: Operation::Sum, number: NumberType::U8, fetch: true };

/// Memory that is registered for the peer of one session. Its key travels by the ledger.
pub(super) struct Grant {
    session: usize,
    key: Key,
    withdrawn: bool,
    /// A byte is unknown after a request that failed half-way.
    model: Vec<Option<u8>>,
}

struct Request {
    op: OpId,
    call: Call,
    grant: usize,
    range: Range<usize>,
    input: Vec<u8>,
    /// Its buffer after it has completed, or its error.
    outcome: Option<Result<Vec<u8>, Error>>,
}

impl Request {
    fn apply(self, Grant { withdrawn, model, .. }: &mut Grant) {
        let (model, reads) = (&mut model[self.range], matches!(self.call, Call::Read(_)));
        let buffer = match self.outcome.unwrap() {
            Ok(buffer) => buffer,
            Err(error) => {
                assert!(error != Error::BadKey || *withdrawn, "a good key was refused");
                if error != Error::Cancelled && !reads {
                    model.fill(None);
                }
                return;
            }
        };
        let former = &buffer[buffer.len() - model.len()..];
        for ((known, &found), &input) in model.iter_mut().zip(former).zip(&self.input) {
            if let Call::Write(_) = self.call {
                *known = Some(input);
                continue;
            }
            assert!(known.is_none_or(|known| known == found), "{:?} saw wrong bytes", self.call);
            *known = Some(if reads { found } else { found.wrapping_add(input) });
        }
    }
}

/// One life's part, as target and as initiator.
#[derive(Default)]
pub(super) struct Access {
    /// For each peer, the index of its grant, and the memory unless that is a segment.
    granted: BTreeMap<PeerId, (usize, Pieces)>,
    /// In the order issued, which is that in which they take effect.
    requests: VecDeque<Request>,
}

impl Access {
    pub fn complete(&mut self, ledger: &mut Ledger, op: OpId, outcome: Result<Vec<u8>, Error>) {
        ledger.tally.requests += u64::from(outcome.is_ok());
        self.requests.iter_mut().find(|request| request.op == op).unwrap().outcome = Some(outcome);
        while let Some(request) = self.requests.pop_front_if(|it| it.outcome.is_some()) {
            let grant = &mut ledger.grants[request.grant];
            request.apply(grant);
        }
    }

    pub fn wipe(&mut self) {
        self.granted.values_mut().for_each(|(_, memory)| _ = memory.take());
    }
}

impl<const HOST: bool> User<HOST> {
    pub fn grant(&mut self, world: &World<HOST>, peer: PeerId) {
        let (bytes, mut pieces) = (pattern(self.rng.u64(..), SIZE), Pieces::default());
        let memory = if self.rng.u8(..3) == 0 {
            self.segment(&bytes, true).spans(0..SIZE)
        } else {
            pieces = Pieces::of(&[&bytes]);
            // SAFETY: `granted` keeps the pieces until the key is withdrawn.
            unsafe { pieces.spans() }
        };
        let key = self.engine.grant(memory, Rights::all(), Some(peer)).unwrap();
        let (grants, session) = (&mut world.ledger.borrow_mut().grants, self.sessions[&peer]);
        self.access.granted.insert(peer, (grants.len(), pieces));
        grants.push(Grant {
            session,
            key,
            withdrawn: false,
            model: bytes.into_iter().map(Some).collect(),
        });
    }

    pub fn withdraw(&mut self, world: &World<HOST>, peer: PeerId) {
        let grant = self.access.granted[&peer].0;
        world.ledger.borrow_mut().grants[grant].withdrawn = true;
        let key = world.ledger.borrow().grants[grant].key;
        self.engine.withdraw(key).unwrap();
        if self.alive().is_some() {
            let (_, mut memory) = self.access.granted.remove(&peer).unwrap();
            memory.take();
            self.returned.push(memory);
        }
    }

    pub fn renew_key(&mut self, world: &World<HOST>, peer: PeerId) -> Option<()> {
        self.withdraw(world, peer);
        self.alive().map(|()| self.grant(world, peer))
    }

    /// Posts a write, a read or an atomic, if the peer has granted anything yet.
    pub fn post_request(&mut self, world: &World<HOST>, peer: PeerId) -> Option<()> {
        let (mut ledger, session) = (world.ledger.borrow_mut(), self.sessions[&peer]);
        let is_ours = |grant: &Grant| {
            let theirs = &ledger.sessions[grant.session];
            theirs.is_other_side_of(&ledger.sessions[session])
                && !theirs.ended
                && !theirs.own.is_cut()
        };
        let (grant, way) = (ledger.grants.iter().rposition(is_ours)?, self.rng.u8(..6));
        let len = self.some_len(if way == 0 { 20 } else { SIZE });
        let offset = self.some_len(SIZE - len);
        let options = if self.rng.u8(..4) == 0 { Options::SILENT } else { Options::empty() };
        let at = peer.at(ledger.grants[grant].key, offset as u64).options(options);
        let event = (way == 1).then(|| ledger.write(session, Kind::Written, len));
        drop(ledger);
        let (call, arrays) = match way {
            0 => (Call::Atomic(at, SUM), 2),
            1 | 2 => (Call::Write(event.map_or(at, |id| at.data(id))), 1),
            _ => (Call::Read(at), 1),
        };
        let input = pattern(self.rng.u64(..), arrays * len);
        let mut pieces = Pieces::new(&input, &mut self.rng);
        let op = accepted(self.post(call, &mut pieces))?;
        self.track(op, Purpose::Request(event), Some(peer), pieces).silent = at.is_silent();
        let range = offset..offset + len;
        self.access.requests.push_back(Request { op, call, grant, range, input, outcome: None });
        Some(())
    }
}
