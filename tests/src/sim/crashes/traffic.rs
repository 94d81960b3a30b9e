//! The calls that a life makes at random, and those with which it takes whatever is left.

#![allow(unsafe_code)]

use transom_core::endpoint::{Error, Filter, OpId, Options, PeerId, To};

use super::World;
use super::ledger::Kind;
use super::user::{Purpose, REQUEST, User};
use crate::payload::{Area, Pieces, assert_same, copy_of, cut, pack, pattern};
use crate::side::Call;
use crate::sim::setup::one_of;

/// The longest message, which every receive has room for.
const LONGEST: usize = 1200;

/// What a call gave, unless it was refused for a reason that can arise at any time.
#[track_caller]
pub(super) fn accepted<T>(result: Result<T, Error>) -> Option<T> {
    match result {
        Err(Error::TooManyOperations(_) | Error::PeerGone(..) | Error::UnknownPeer) => None,
        result => Some(result.unwrap()),
    }
}

impl<const HOST: bool> User<HOST> {
    /// Makes one call at random. Returns `None` if that must wait for a peer.
    pub fn call(&mut self, world: &World<HOST>) -> Option<()> {
        let peer = *self.rng.choice(&self.peers)?;
        // Two users that fill their tables with sends would wait for each other for ever.
        let (sends, entries) =
            (self.open.values().filter(|it| it.peer.is_some()).count(), self.engine.setup.ops);
        let (may_send, may_receive) =
            (sends + 1 < entries / 2, self.open.len() - sends < entries / 4);
        let _ = match self.rng.u8(..32) {
            0..8 if may_send => self.post_send(world, peer),
            8..13 if may_send => self.post_request(world, peer),
            13 if may_send => self.post_flush(peer),
            14..17 => self.try_send(world, peer),
            17..22 if may_receive => self.post_receive(peer),
            22..26 => self.probe(world, peer),
            26 if may_receive => self.receive_claim(world),
            27 => self.release(world),
            28 | 29 => self.stop(world),
            30 if self.rng.bool() => self.purge(peer),
            31 if self.rng.bool() => self.renew_key(world, peer),
            _ => None,
        };
        Some(())
    }

    pub fn post(&mut self, call: Call, pieces: &mut Pieces) -> Result<OpId, Error> {
        // SAFETY: the callers hand the pieces to `track`, which keeps them until the completion.
        self.engine.post(call, unsafe { pieces.spans() })
    }

    pub fn some_len(&mut self, most: usize) -> usize {
        let most = one_of(&mut self.rng, &[8, 60, 140, 300, most]).min(most);
        self.rng.usize(0..=most)
    }

    /// Puts a new letter in the ledger, and returns its id, address and bytes.
    fn letter(
        &mut self,
        world: &World<HOST>,
        peer: PeerId,
        most: usize,
        active: bool,
    ) -> (u64, To, Vec<u8>) {
        let kind = match self.rng.u64(..5) {
            4 if active => Kind::Active,
            3.. => Kind::Untagged,
            tag => Kind::Tagged(tag),
        };
        let len = self.some_len(most);
        let id = world.ledger.borrow_mut().write(self.sessions[&peer], kind, len);
        let to = match kind {
            Kind::Active => peer.active(REQUEST, id),
            Kind::Tagged(tag) => peer.tag(tag).data(id),
            _ => To::new(peer).data(id),
        };
        (id, to, pattern(id, len))
    }

    /// Sends from private buffers, from a segment or from a loan.
    fn post_send(&mut self, world: &World<HOST>, peer: PeerId) -> Option<()> {
        let (way, buffer) = (self.rng.u8(..6), self.engine.setup.limits().buffer);
        let (id, to, bytes) =
            self.letter(world, peer, if way == 0 { buffer } else { LONGEST }, way != 0);
        let to = to.options(Options::from_bits_truncate(self.rng.u32(..) & self.rng.u32(..)));
        let (mut pieces, mut segment) = (Pieces::default(), None);
        let op = match way {
            0 => match self.engine.lend(peer, bytes.len()) {
                Err(Error::WouldBlock) => return self.refused.insert(peer).then_some(()),
                Err(Error::TooManyLoans(_) | Error::OverLimit { .. }) => return None,
                loan => {
                    let loan = accepted(loan)?;
                    self.engine.fill(&loan, |packer| pack(packer, &[&bytes])).unwrap();
                    self.engine.post_loan(to, loan)
                }
            },
            1 => {
                let area = self.segment(&bytes, false);
                segment = Some((area, bytes.len()));
                self.engine.post(Call::Send(to), area.spans(0..bytes.len()))
            }
            _ => {
                pieces = Pieces::new(&bytes, &mut self.rng);
                self.post(Call::Send(to), &mut pieces)
            }
        };
        let open = self.track(accepted(op)?, Purpose::Send(id), Some(peer), pieces);
        // A view is in doubt while a key is being withdrawn.
        open.asked.extend((way < 2).then_some(Error::Aborted(peer)));
        (open.silent, open.segment) = (to.is_silent(), segment);
        Some(())
    }

    pub fn segment(&mut self, bytes: &[u8], writable: bool) -> Area {
        let len = bytes.len().next_multiple_of(4).max(4);
        // SAFETY: the shelf keeps the segment until the end of the run.
        let area = unsafe { Area::new(self.engine.shelf.add(len, writable, &mut self.rng)) };
        area.write(0, bytes);
        area
    }

    fn try_send(&mut self, world: &World<HOST>, peer: PeerId) -> Option<()> {
        let (id, to, bytes) = self.letter(world, peer, 300, true);
        let pieces = cut(&bytes, &mut self.rng);
        let result = match self.rng.bool() {
            true => self.engine.try_send(to, &bytes[..]),
            false => self.engine.try_send_with(to, bytes.len(), |it| pack(it, &pieces)).map(drop),
        };
        self.alive()?;
        world.ledger.borrow_mut().sent(id, result.or(Err(Error::Cancelled)));
        match result {
            Err(Error::WouldBlock) => self.refused.insert(peer).then_some(()),
            Err(Error::TooLarge { .. }) => None,
            result => accepted(result),
        }
    }

    fn post_flush(&mut self, peer: PeerId) -> Option<()> {
        let op = accepted(self.engine.post_flush(peer))?;
        self.track(op, Purpose::Flush, Some(peer), Pieces::default());
        Some(())
    }

    fn filter(&mut self, peer: PeerId) -> Filter {
        let filter = match self.rng.u64(..6) {
            5 => Filter::UNTAGGED,
            4 => Filter::ANY_TAG,
            3 => Filter::tag(0).ignore(self.rng.u64(1..3)),
            tag => Filter::tag(tag),
        };
        if self.rng.bool() { filter } else { filter.peer(peer) }
    }

    fn post_receive(&mut self, peer: PeerId) -> Option<()> {
        let filter = self.filter(peer);
        let (call, more) = match self.rng.u8(..6) {
            0 => (Call::MultiRecv { filter, min_free: LONGEST }, self.rng.usize(..LONGEST)),
            1 | 2 => (Call::Recv(filter.view()), 0),
            _ => (Call::Recv(filter), 0),
        };
        let mut pieces = Pieces::room(LONGEST + more, &mut self.rng);
        let op = accepted(self.post(call, &mut pieces))?;
        self.track(op, Purpose::Receive, None, pieces);
        Some(())
    }

    /// Receives, claims or discards a message that is here.
    fn probe(&mut self, world: &World<HOST>, peer: PeerId) -> Option<()> {
        let (filter, stamp, mut buffer) = (self.filter(peer), self.stamp(), [0; LONGEST]);
        let (result, copied) = match self.rng.u8(..7) {
            0 => return self.engine.claim(filter).map(|claim| self.claims.push((claim, stamp))),
            1 => (self.engine.discard(filter), false),
            2 => (self.engine.recv_next(filter.view(), &mut buffer)?, true),
            _ => (self.engine.try_recv_somehow(filter, &mut buffer, &mut self.rng), true),
        };
        self.alive()?;
        if !matches!(result, Err(Error::WouldBlock | Error::TooLarge { .. })) {
            self.took(world, accepted(result)?, copied.then_some(&buffer), (stamp, 0));
        }
        Some(())
    }

    fn receive_claim(&mut self, world: &World<HOST>) -> Option<()> {
        let (claim, stamp) = *self.claims.last()?;
        let mut pieces = Pieces::room(claim.message.len, &mut self.rng);
        match self.post(Call::Recv(claim.into()), &mut pieces) {
            Err(Error::TooManyOperations(_)) => return None,
            Err(Error::Aborted(_)) => assert!(world.aborts),
            op => {
                _ = accepted(op)
                    .map(|op| self.track(op, Purpose::Receive, None, pieces).stamp = stamp)
            }
        }
        self.claims.pop().map(drop)
    }

    /// Reads any one view, whose bytes count only if its release then succeeds.
    fn release(&mut self, world: &World<HOST>) -> Option<()> {
        let message = self.views.swap_remove(self.rng.choice(0..self.views.len())?);
        let bytes = self.engine.view(message.view?).map(copy_of);
        if self.engine.release(message.view?).is_ok() {
            assert_same(&bytes.unwrap(), &pattern(message.data.unwrap(), message.len));
            world.ledger.borrow_mut().tally.viewed += 1;
        }
        Some(())
    }

    /// Cancels or aborts any one operation.
    fn stop(&mut self, world: &World<HOST>) -> Option<()> {
        let chosen = self.rng.choice(0..self.open.len())?;
        let (&op, open) = self.open.iter_mut().nth(chosen)?;
        if !world.aborts || self.rng.u8(..4) == 0 {
            open.asked.push(Error::Cancelled);
            self.engine.cancel(op);
        } else {
            open.asked.push(Error::TimedOut);
            self.engine.abort(op, Error::TimedOut);
            self.collect(world)?;
            assert!(!self.open.contains_key(&op), "an abort did not complete its operation");
        }
        Some(())
    }

    fn purge(&mut self, peer: PeerId) -> Option<()> {
        let purged = self.open.values_mut().filter(|open| open.peer == Some(peer));
        purged.for_each(|open| open.asked.push(Error::Cancelled));
        self.engine.purge(peer);
        Some(())
    }

    /// Does all that its peers may be waiting for. Returns whether there was anything.
    pub fn drain(&mut self, world: &World<HOST>) -> bool {
        let mut busy = self.release(world).is_some() | self.receive_claim(world).is_some();
        for (filter, tagged) in [(Filter::ANY_TAG, true), (Filter::UNTAGGED, false)] {
            if self.open.values().all(|open| open.purpose != Purpose::Drain { tagged }) {
                let mut pieces = Pieces::room(LONGEST, &mut self.rng);
                let Some(op) = accepted(self.post(Call::Recv(filter), &mut pieces)) else {
                    continue;
                };
                self.track(op, Purpose::Drain { tagged }, None, pieces);
                busy = true;
            }
        }
        busy
    }

    pub fn stop_draining(&mut self) {
        for (&op, open) in &mut self.open {
            if let Purpose::Drain { .. } = open.purpose {
                open.asked.push(Error::Cancelled);
                self.engine.cancel(op);
            }
        }
    }
}
