//! A bridge for each session of a fixed window.
//!
//! The near side sees the handshake of `link/session.rs`, with the gateway as its peer. The gateway
//! becomes ready only once it has mirrored the far side's header, and a reset or a loss on either
//! side ends the session on the other.
//!
//! ```text
//!            the near side is ready          the far header has come
//!   Hello -------------------------> Calling -----------------------> Up --- it closes ---> Left
//!     ^                                 |                             | \ the near side       |
//!     +------ a reset or a loss --------+-----------------------------'  `- closes the window: Closed
//!     `-------------- the near side follows, or a new far side calls -------------------------'
//! ```
//!
//! A plain link need not follow. So a gateway that calls also leaves `Left` by itself, once the near
//! side has taken every frame and has had a while to notice.
//!
//! The window may be real, and the gateway then relays for firmware. Or it is two arrays in the
//! firmware's own memory, and the gateway gives its link a carrier.

use core::mem::offset_of;

use super::config::Config;
use super::flow::Flow;
use super::handshake::Handshake;
use super::outcome::Outcome;
use super::packet::{Checksum, Parsed};
use super::session::Bridge;
use crate::layout::{CLOSED_WINDOW, HELLO_ECHO_SHIFT, HELLO_READY, Header};
use crate::link::LinkError;
use crate::link::session::{hello, id_in, next_id};
use crate::memory::{Barrier, Memory, Regions};

const HELLO: usize = offset_of!(Header, hello);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Start,
    Hello,
    Calling,
    Up,
    /// The far side has closed, and the near side may still be taking its last frames.
    Left,
    /// The near side has asked for the window, and has it.
    Closed,
}

/// Joins the near side of a fixed window to whoever is at the far end of a carrier.
///
/// It is driven like a [`Bridge`], and also needs a [`transmit`](Self::transmit) at the start.
pub struct Gateway<M> {
    bridge: Bridge<M>,
    phase: Phase,
    /// The ids in this side's `hello`.
    id: u16,
    echo: u16,
    /// Whether `hello` has been written since the near side was last rung.
    announced: bool,
    /// In `Left`: when to look whether the near side has taken every frame.
    linger: u64,
    outcome: Option<Outcome>,
}

impl<M: Memory> Gateway<M> {
    /// `regions.own` is the half of the window that the near side reads. Session ids count up from
    /// `seed`, which should differ from one start to the next if the carrier can hold packets that long.
    pub fn new(regions: Regions<M>, config: Config, seed: u32) -> Self {
        let bridge = Bridge::new(regions, config, seed);
        Self {
            bridge,
            phase: Phase::Start,
            id: 0,
            echo: 0,
            announced: false,
            linger: 0,
            outcome: None,
        }
    }

    /// Whether a session is up from the near side to the far one.
    pub fn is_up(&self) -> bool {
        self.phase == Phase::Up
    }

    /// Whether a far side has answered, and its session goes on.
    pub fn is_taken(&self) -> bool {
        self.is_open() && self.bridge.room().is_some()
    }

    /// Whether the near side has closed the window, which the gateway then never touches again.
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// How the last session ended, once.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.outcome.take()
    }

    /// What to check packets with.
    pub fn checksum(&self) -> Checksum {
        self.bridge.config.checksum
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Calling | Phase::Up)
    }

    /// See [`Bridge::receive`].
    pub fn receive(&mut self, packet: &Parsed, now: u64) {
        let far_id = self.bridge.handshake.far_id;
        if self.phase == Phase::Left && packet.hello().is_some_and(|(id, _)| id != far_id) {
            self.phase = Phase::Start;
        }
        self.follow(now);
        if self.is_open() {
            self.bridge.receive(packet, now);
            self.follow(now);
        } else if packet.hello().is_none() {
            self.bridge.owed = self.bridge.owed.or(packet.reset(crate::layout::RESET_UNKNOWN));
        }
    }

    /// See [`Bridge::transmit`].
    pub fn transmit(&mut self, out: &mut [u8], now: u64) -> Option<usize> {
        self.follow(now);
        if self.is_open() {
            let len = self.bridge.transmit(out, now);
            // What was read while a loader wiped the window must not travel.
            let sound = self.near_hello() == self.near_session();
            self.follow(now);
            if sound && len.is_some() {
                return len;
            }
        }
        self.bridge.owed.and_then(|_| self.bridge.transmit(out, now))
    }

    /// See [`Bridge::expire`].
    pub fn expire(&mut self, now: u64) {
        if self.is_open() {
            self.bridge.expire(now);
        }
        self.follow(now);
    }

    /// See [`Bridge::deadline`].
    pub fn deadline(&self) -> u64 {
        match self.phase {
            Phase::Start => 0,
            _ if self.is_open() || self.bridge.owed.is_some() => self.bridge.deadline(),
            Phase::Left => self.linger,
            _ => u64::MAX,
        }
    }

    /// Whether what has been transmitted ends in the middle of a long message.
    #[doc(hidden)]
    pub fn is_within_message(&self) -> bool {
        self.is_up() && self.bridge.flow.as_ref().is_some_and(Flow::is_within_message)
    }

    /// Whether to ring the near side.
    pub fn take_ring(&mut self) -> bool {
        (!self.is_closed() && self.bridge.take_ring()) | core::mem::take(&mut self.announced)
    }

    /// Ends the session, which both sides see as a reset. It also opens a closed window again.
    pub fn restart(&mut self) {
        if self.is_open() {
            self.bridge.abort();
            self.outcome = self.bridge.outcome();
        }
        self.phase = Phase::Start;
    }

    fn near_hello(&self) -> u32 {
        let near = &self.bridge.regions.peer;
        near.barrier(Barrier::Acquire);
        let hello = near.load(HELLO);
        near.barrier(Barrier::Acquire);
        hello
    }

    fn near_session(&self) -> u32 {
        hello(self.echo, self.id) | HELLO_READY
    }

    fn announce(&mut self, word: u32) {
        let mirror = &self.bridge.regions.own;
        mirror.barrier(Barrier::Full);
        mirror.store(HELLO, word);
        mirror.barrier(Barrier::Full);
        self.announced = true;
    }

    /// Acts on what either side has done.
    fn follow(&mut self, now: u64) {
        if self.is_closed() {
            return;
        }
        let near = self.near_hello();
        match (self.phase, self.bridge.outcome()) {
            (Phase::Start | Phase::Hello, _) => {}
            _ if near != self.near_session() => self.restart(),
            (Phase::Left, _) if self.wants_window() => self.let_go(),
            (Phase::Left, _) if now < self.linger => {}
            (Phase::Left, _) if self.is_drained() => self.phase = Phase::Start,
            (Phase::Left, _) => self.linger(now),
            (_, Some(outcome)) => self.finish(outcome, now),
            (Phase::Calling, None) if self.bridge.is_mirrored() => self.set_ready(Phase::Up),
            _ => {}
        }
        if self.phase == Phase::Start {
            self.id = next_id(id_in(near >> HELLO_ECHO_SHIFT), self.id);
        } else if self.phase != Phase::Hello {
            return;
        } else if near == self.near_session() {
            return self.open(now);
        } else if id_in(near) == self.echo {
            return;
        }
        (self.echo, self.phase) = (id_in(near), Phase::Hello);
        self.announce(hello(self.id, self.echo));
    }

    fn open(&mut self, now: u64) {
        let Bridge { config, handshake, flow, outcome, .. } = &mut self.bridge;
        *handshake = Handshake::new(handshake.id.wrapping_add(1), config);
        // What was refused once would probably be refused again.
        if !matches!(outcome, None | Some(Outcome::Failed(LinkError::Reset)))
            && !flow.as_ref().is_some_and(Flow::is_established)
        {
            handshake.due = handshake.due.max(now.saturating_add(config.patience / 8));
        }
        (*flow, *outcome, self.phase) = (None, None, Phase::Calling);
    }

    fn set_ready(&mut self, phase: Phase) {
        self.announce(hello(self.id, self.echo) | HELLO_READY);
        self.phase = phase;
    }

    fn is_drained(&self) -> bool {
        self.bridge.flow.as_ref().is_none_or(|flow| flow.is_drained(&self.bridge.regions.peer))
    }

    fn linger(&mut self, now: u64) {
        let Config { calls, patience, .. } = self.bridge.config;
        self.linger = if calls { now.saturating_add(patience / 8) } else { u64::MAX };
    }

    fn finish(&mut self, outcome: Outcome, now: u64) {
        self.outcome = Some(outcome);
        self.linger(now);
        match outcome {
            _ if self.wants_window() => self.let_go(),
            Outcome::Closed => self.set_ready(Phase::Left),
            _ => self.phase = Phase::Start,
        }
    }

    fn wants_window(&self) -> bool {
        self.bridge.regions.peer.load(offset_of!(Header, closed)) == CLOSED_WINDOW
    }

    fn let_go(&mut self) {
        self.announce(hello(0, self.echo));
        self.phase = Phase::Closed;
    }
}
