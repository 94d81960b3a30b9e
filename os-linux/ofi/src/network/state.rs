//! An endpoint's side of the network, and the beginning and the end of each session.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::c_int;
use std::os::fd::BorrowedFd;

use rustc_hash::FxHashMap;
use slab::Slab;
use transom_linux::{Count, Counters, OpId, PeerId};

use super::inlet::Inlet;
use super::packet::{Header, Kind, Packet};
use super::port::Port;
use super::session::{Awaits, Goal, Hold, Life, Op, Session, Urgent};
use crate::abi::*;
use crate::address::Address;
use crate::error::{Code, Result, require};
use crate::request::{Arrival, Ticket};

/// What the endpoint is to report. Each code is 0 for a success.
pub enum Outcome {
    Transmitted(Ticket, c_int),
    Received(Ticket, Arrival, c_int),
    /// No more messages will come through this proxy, which stays for those that are stored.
    Drained(PeerId),
    /// A peer has accessed the region with this key. `kind` says what to count, and may be 0.
    Accessed {
        peer: PeerId,
        key: u64,
        kind: u64,
        len: usize,
        data: Option<u64>,
    },
}

/// Why the network provider has an operation. The numbers are a session's index and an id in it.
pub(super) enum Purpose {
    /// With its number among the buffers that have been posted.
    Incoming(u64, Vec<u8>),
    /// With the bytes that it must keep, and any operation that waits for it.
    Outgoing(usize, Option<u32>, Vec<u8>),
    Piece(usize, u32),
}

/// A message for which one in the matcher stands.
pub(super) struct Envelope {
    pub session: usize,
    pub packet: Packet,
    /// Whether the bytes have gone through the proxy.
    pub has_passed: bool,
    pub cost: usize,
}

pub struct Network {
    // Dropped first: it may be using the buffers of the rest.
    pub(super) port: Port<Purpose>,
    pub address: Address,
    pub(super) digest: u64,
    /// One that has ended stays, so that a late packet cannot begin it again.
    pub(super) sessions: Vec<Session>,
    pub(super) by_digest: BTreeMap<u64, usize>,
    /// The callers that were turned away. Their first requests are lost, so no later session could begin.
    pub(super) refused: BTreeSet<u64>,
    /// By the index of a proxy, all that have had it.
    by_proxy: Vec<Vec<(PeerId, usize)>>,
    /// The sessions that have something to send or to take.
    pub(super) busy: Vec<usize>,
    /// By the data of the message that stands for each.
    pub(super) envelopes: Slab<Envelope>,
    /// What they cost, and how many have kept their buffers.
    pub(super) stored: usize,
    pub(super) roomy: usize,
    /// The peers' atomics that are running through their proxies.
    pub(super) atomics: FxHashMap<OpId, (usize, Header)>,
    /// Whether a buffer for many may take untagged messages. The matcher then needs their bytes.
    pub(super) stages: bool,
    pub(super) last_tag: u64,
    pub(super) inlet: Inlet,
    /// Room for outgoing packets, and for one poll's completions.
    pub(super) scratch: Vec<Vec<u8>>,
    pub(super) done: Vec<(Purpose, Result<usize>)>,
    /// The polls since the network was last used.
    pub(super) idle_polls: u32,
    pub outcomes: VecDeque<Outcome>,
    /// What has been sent and received, and how many tagged transfers that took.
    pub traffic: [(Count, u64); 2],
    /// What Transom has counted for the proxies that have been dropped.
    pub proxied: Vec<Counters>,
}

impl Network {
    /// `sleeps` says whether anybody may wait on its descriptor.
    pub fn open(own: &Address, stages: bool, sleeps: bool) -> Result<Self, String> {
        let port = Port::open(sleeps)?;
        let name = port.name().map_err(|_| "the network provider gives no name")?;
        let len = name.len();
        let address = own.with_network(name).ok_or_else(|| {
            format!(
                "the network's name of {len} bytes does not fit in one address with {:?}",
                own.name()
            )
        })?;
        Ok(Self {
            port,
            digest: address.digest(),
            address,
            sessions: Vec::new(),
            by_digest: BTreeMap::new(),
            refused: BTreeSet::new(),
            by_proxy: Vec::new(),
            busy: Vec::new(),
            envelopes: Slab::new(),
            stored: 0,
            roomy: 0,
            atomics: FxHashMap::default(),
            stages,
            last_tag: 0,
            inlet: Inlet::default(),
            scratch: Vec::new(),
            done: Vec::new(),
            idle_polls: 0,
            outcomes: VecDeque::new(),
            traffic: Default::default(),
            proxied: Vec::new(),
        })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.port.descriptor()
    }

    /// The session for which this peer is the proxy, if it is one.
    #[inline]
    pub fn session_of(&self, peer: PeerId) -> Option<usize> {
        let found = self.by_proxy.get(peer.index())?.iter().rfind(|(proxy, _)| *proxy == peer);
        found.map(|&(_, session)| session)
    }

    /// Ends a session's link to the matcher.
    pub(super) fn drop_proxy(&mut self, transom: &mut transom_linux::Endpoint, index: usize) {
        let proxy = self.sessions[index].proxy;
        self.proxied.extend(transom.peer_info(proxy).map(|it| it.counters));
        transom.disconnect(proxy);
    }

    /// Whether this peer is a proxy that has been [drained](Outcome::Drained).
    #[inline]
    pub fn is_drained(&self, peer: PeerId) -> bool {
        let life = self.session_of(peer).map(|index| self.sessions[index].life);
        matches!(life, Some(Life::Drained(_) | Life::Over(_)))
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Whether the network provider is working on the region with this key.
    pub fn uses_region(&self, key: u64) -> bool {
        self.sessions.iter().any(|it| it.hold == Some(Hold::Region(key)))
    }

    /// Returns the proxy of the peer with this address.
    pub fn connect(
        &mut self,
        transom: &mut transom_linux::Endpoint,
        address: &Address,
    ) -> Result<PeerId> {
        if let Some(&index) = self.by_digest.get(&address.digest()) {
            let known = &self.sessions[index];
            return if matches!(known.life, Life::Over(_)) {
                Err(Code(FI_EHOSTUNREACH))
            } else {
                Ok(known.proxy)
            };
        }
        require(!self.refused.contains(&address.digest()), FI_EHOSTUNREACH)?;
        let (index, own) = (self.begin(transom, address)?, self.address.to_bytes());
        self.wake(index).tell(Header::new(Kind::Hello, 0), own.into());
        Ok(self.sessions[index].proxy)
    }

    pub(super) fn begin(
        &mut self,
        transom: &mut transom_linux::Endpoint,
        address: &Address,
    ) -> Result<usize> {
        let (proxy, index) = (transom.add_loopback(&address.peer_name())?, self.sessions.len());
        let addr =
            self.port.insert(address.network()).inspect_err(|_| transom.disconnect(proxy))?;
        self.sessions.push(Session::new(addr, proxy));
        self.by_digest.insert(address.digest(), index);
        self.by_proxy.resize(self.by_proxy.len().max(proxy.index() + 1), Vec::new());
        self.by_proxy[proxy.index()].push((proxy, index));
        Ok(index)
    }

    /// A session, which the next poll will visit.
    pub(super) fn wake(&mut self, index: usize) -> &mut Session {
        let session = &mut self.sessions[index];
        if !std::mem::replace(&mut session.is_busy, true) {
            self.busy.push(index);
        }
        self.idle_polls = 0;
        session
    }

    pub(super) fn count(&mut self, received: bool, bytes: u64) {
        let (count, _) = &mut self.traffic[usize::from(received)];
        (count.messages, count.bytes) = (count.messages + 1, count.bytes.wrapping_add(bytes));
    }

    /// Keeps an operation for as long as it waits for anything, and then reports it.
    #[inline]
    pub(super) fn settle(&mut self, index: usize, id: u32, op: Op) {
        if op.awaits != Awaits::Nothing || op.lent != 0 {
            self.sessions[index].ops.insert(id, op);
        } else if let Some(ticket) = op.ticket {
            self.outcomes.push_back(Outcome::Transmitted(ticket, op.error));
        } else if let Some(Hold::Region(key)) =
            self.wake(index).hold.take().filter(|_| op.error == 0)
        {
            let peer = self.sessions[index].proxy;
            self.outcomes.push_back(Outcome::Accessed {
                peer,
                key,
                kind: FI_REMOTE_READ,
                len: 0,
                data: None,
            });
        }
    }

    /// Ends a transfer into this side's memory that has failed.
    pub(super) fn give_up(&mut self, index: usize, goal: Goal, error: c_int) {
        match goal {
            Goal::Receive(_, ticket, arrival) => {
                self.outcomes.push_back(Outcome::Received(ticket, arrival, error))
            }
            Goal::Read(ticket) => self.outcomes.push_back(Outcome::Transmitted(ticket, error)),
            // A later message could tell the program that the bytes are there.
            Goal::Write(_) => {
                let session = self.wake(index);
                (session.hold, session.inbox) = (None, VecDeque::new());
            }
            Goal::Stage(..) => {}
        }
    }

    /// Ends the session of a peer that has closed. It may have had all of a send whose completion has
    /// yet to come from the network provider, so such a one is left to that.
    pub(super) fn part(&mut self, index: usize) {
        let Session { ops, urgent, .. } = &mut self.sessions[index];
        let is_unsent =
            |op: u32| urgent.iter().any(|it| matches!(*it, Urgent::Piece { id, .. } if id == op));
        let leaving: Vec<_> =
            ops.extract_if(.., |&id, op| op.awaits == Awaits::Nothing && !is_unsent(id)).collect();
        self.end(index, FI_ECONNRESET);
        self.sessions[index].ops.extend(leaving);
    }

    /// Fails all that waits for a peer.
    pub(super) fn end(&mut self, index: usize, error: c_int) {
        let session = self.wake(index);
        if session.end().is_some() {
            return;
        }
        (session.life, session.copies) = (Life::Ending(error), 0);
        // The sends behind one that is lost may have completed.
        if session.hold.take_if(|hold| *hold == Hold::Stage).is_some() {
            session.pass();
        }
        let (queue, mut ops) =
            (std::mem::take(&mut session.queue), std::mem::take(&mut session.ops));
        for unsent in std::mem::take(&mut session.urgent) {
            if let Urgent::Piece { id, .. } = unsent
                && let Some(op) = ops.get_mut(&id)
            {
                op.lent -= 1;
            }
        }
        let idle: Vec<_> = session.pulls.extract_if(.., |_, pull| !pull.is_posted).collect();
        for (id, op) in ops.into_iter().chain(queue.into_iter().map(|it| (0, it.op))) {
            // A send fails in time, but a region stays busy until the provider has let go of it.
            let lent = if op.ticket.is_none() { op.lent } else { 0 };
            self.settle(index, id, Op { awaits: Awaits::Nothing, lent, error, ..op });
        }
        idle.into_iter().for_each(|(_, pull)| self.give_up(index, pull.goal, error));
        // The provider may still write to the other pulls' buffers, so they end when it has let go.
        // If it does not, the next ticks take them back.
        self.port.cancel(|it| matches!(*it, Purpose::Piece(of, _) if of == index));
    }
}
