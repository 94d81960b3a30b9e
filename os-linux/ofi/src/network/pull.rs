//! Long transfers. The side that has the room asks for one piece after the other, each of which is a
//! tagged transfer between the two programs' buffers. Either side may shorten a piece to its own
//! limits, and one for which the network provider takes no receive comes in a packet.

use super::packet::*;
use super::port::Transfer;
use super::session::{Awaits, Goal, Pull, Urgent};
use super::state::{Network, Outcome, Purpose};
use crate::abi::*;
use crate::buffers::Buffers;
use crate::error::Result;
use crate::limits::MAX_PEERS;

impl Network {
    /// Fills `buffers` from the peer's operation `id`.
    pub(super) fn pull(&mut self, index: usize, id: u32, buffers: Buffers, goal: Goal) {
        if self.sessions[index].pulls.contains_key(&id) {
            self.end(index, FI_EIO);
        }
        self.pull_on(index, id, Pull { buffers, done: 0, is_posted: false, goal });
    }

    fn pull_on(&mut self, index: usize, id: u32, mut pull: Pull) {
        if pull.done == pull.buffers.len() {
            return self.reach(index, pull.goal);
        } else if let Some(error) = self.sessions[index].end() {
            return self.give_up(index, pull.goal, error);
        }
        self.last_tag += 1;
        let room = pull.buffers.piece(pull.done, self.port.bulk_limit);
        let name = if room.is_empty() { None } else { self.port.bulk_name() };
        if name.is_some() {
            let transfer = Transfer::TaggedReceive(self.last_tag, room);
            // SAFETY: a pull that is posted ends only with its piece, and has its buffers until then.
            pull.is_posted = unsafe { self.port.post(transfer, Purpose::Piece(index, id)) }.is_ok();
        }
        let mut header = Header::new(Kind::Pull, id);
        (header.tag, header.address, header.data) =
            (self.last_tag, pull.done as u64, pull.buffers.len() as u64);
        (header.flags, header.len) = match pull.is_posted {
            true => (0, room.len() as u64),
            false => (COPIED, MAX_PAYLOAD as u64),
        };
        let session = self.wake(index);
        session.tell(header, name.unwrap_or_default());
        session.pulls.insert(id, pull);
    }

    /// Takes the end of a tagged receive.
    pub(super) fn on_bulk(&mut self, index: usize, id: u32, result: Result<usize>) {
        let Some(pull) = self.sessions[index].pulls.remove(&id) else { return };
        let left = pull.buffers.len() - pull.done;
        if let Some(len) = result.ok().filter(|len| (1..=left).contains(len)) {
            self.traffic[1].1 += 1;
            self.sessions[index].silence = 0;
            self.pull_on(index, id, Pull { done: pull.done + len, is_posted: false, ..pull });
        } else {
            self.end(index, FI_ECONNRESET);
            self.pull_on(index, id, pull);
        }
    }

    /// Takes a piece that has come in a packet. `None` if there should be none.
    pub(super) fn on_piece(&mut self, index: usize, packet: &Packet) -> Option<()> {
        let (id, bytes, pulls) =
            (packet.header.id, packet.payload(), &mut self.sessions[index].pulls);
        pulls.get(&id).filter(|it| {
            !it.is_posted && (1..=it.buffers.len() - it.done).contains(&bytes.len())
        })?;
        let pull = pulls.remove(&id)?;
        pull.buffers.range(pull.done, bytes.len()).fill(bytes);
        self.pull_on(index, id, Pull { done: pull.done + bytes.len(), ..pull });
        Some(())
    }

    fn reach(&mut self, index: usize, goal: Goal) {
        let session = self.wake(index);
        match goal {
            Goal::Receive(header, ticket, arrival) => {
                // Without a last pull, only an answer ends the send.
                if header.has(RECEIPT | MATCH) || ticket.capacity == 0 {
                    session.answer(header.id, 0, Vec::new());
                }
                self.outcomes.push_back(Outcome::Received(ticket, arrival, 0));
            }
            Goal::Read(ticket) => self.outcomes.push_back(Outcome::Transmitted(ticket, 0)),
            Goal::Write(header) => {
                session.hold = None;
                self.written(index, &header, FI_REMOTE_WRITE, Vec::new());
            }
            Goal::Stage(..) if session.end().is_some() => {}
            Goal::Stage(mut header, bytes) => {
                // It is now as if it had come in one packet.
                header.flags &= !OFFERED;
                session.hold = None;
                session.inbox[0] = Some(Packet::new(header, bytes));
            }
        }
    }

    /// Answers a write or an atomic that has taken effect.
    pub(super) fn written(&mut self, index: usize, header: &Header, kind: u64, results: Vec<u8>) {
        let session = self.wake(index);
        session.answer(header.id, 0, results);
        let (peer, key, data) = (session.proxy, header.tag, header.data());
        self.outcomes.push_back(Outcome::Accessed { peer, key, kind, len: header.len(), data });
    }

    /// The address of a peer's bulk endpoint. It opens at most one for each peer that it loses.
    fn find(&mut self, index: usize, name: &[u8]) -> Option<fi_addr_t> {
        let known = &mut self.sessions[index].bulk;
        if !known.contains_key(name) && !name.is_empty() && known.len() <= MAX_PEERS {
            known.insert(name.into(), self.port.insert(name).ok()?);
        }
        known.get(name).copied()
    }

    /// Serves a piece of an operation of this side's. `None` if there is no such piece.
    pub(super) fn on_pull(&mut self, index: usize, packet: &Packet) -> Option<()> {
        let header = &packet.header;
        let to = if header.has(COPIED) { None } else { Some(self.find(index, packet.payload())?) };
        let (id, limit, session) = (header.id, self.port.bulk_limit, &mut self.sessions[index]);
        let op = session
            .ops
            .get_mut(&id)
            .filter(|it| matches!(it.awaits, Awaits::Pulls | Awaits::PullsAndAnswer))?;
        // Each byte is asked for once, which bounds what a peer can have queued here.
        (header.address == op.pulled as u64 && header.len != 0).then_some(())?;
        (header.address < header.data && header.data <= op.buffers.len() as u64).then_some(())?;
        let (offset, wanted) = (header.address as usize, header.data as usize);
        let len = header.len().min(wanted - offset);
        let (len, piece) = if let Some(to) = to {
            // A peer that has tagged transfers has the same provider, so this side has them too.
            let bytes = op.buffers.piece(offset, len.min(limit.max(MAX_PAYLOAD)));
            op.lent += 1;
            (bytes.len(), Urgent::Piece { id, to, tag: header.tag, bytes })
        } else {
            let mut copy = Vec::new();
            op.buffers.range(offset, len.min(MAX_PAYLOAD)).append_to(&mut copy);
            (copy.len(), Urgent::Packet(Header::new(Kind::Piece, id), copy))
        };
        op.pulled += len;
        if op.pulled == wanted {
            op.awaits = if op.awaits == Awaits::Pulls { Awaits::Nothing } else { Awaits::Answer };
        }
        let op = session.ops.remove(&id)?;
        session.urgent.push_back(piece);
        self.settle(index, id, op);
        Some(())
    }
}
