//! One session over a carrier, from its handshake to its end.

use core::mem::offset_of;

use zerocopy::IntoBytes;

use super::config::Config;
use super::flow::Flow;
use super::handshake::{Handshake, Heard};
use super::outcome::{Counts, Outcome};
use super::packet::{self, Parsed};
use crate::layout::{
    Header, MIN_MTU, PACKET_DATA, PACKET_HELLO, PACKET_RESET, Packet, RESET_FULL, RESET_REFUSED,
    RESET_UNKNOWN, WAKE_POLLING,
};
use crate::link::LinkError;
use crate::memory::{Barrier, Memory, Regions};

/// One side of one session over a carrier.
pub struct Bridge<M> {
    /// As the near side's peer sees them: `own` is the mirror.
    pub(super) regions: Regions<M>,
    pub(super) config: Config,
    pub(super) handshake: Handshake,
    pub(super) flow: Option<Flow>,
    pub(super) outcome: Option<Outcome>,
    /// A reset that has yet to go.
    pub(super) owed: Option<Packet>,
    pub(super) counts: Counts,
}

impl<M: Memory> Bridge<M> {
    /// A bridge that writes the mirror to `regions.own`, and reads the near side's `regions.peer`.
    /// That needs its header by the first [`transmit`](Self::transmit) after [`room`](Self::room)
    /// is known. `id` must differ from those of sessions whose packets the carrier may still hold.
    pub fn new(regions: Regions<M>, mut config: Config, id: u32) -> Self {
        config.mtu = config.mtu.max(MIN_MTU);
        config.window = config.window.max(config.mtu);
        let (handshake, counts) = (Handshake::new(id, &config), Counts::default());
        Self { regions, config, handshake, flow: None, outcome: None, owed: None, counts }
    }

    /// The largest region that the far side can mirror, once the session is up.
    pub fn room(&self) -> Option<u32> {
        self.flow.as_ref().map(|flow| flow.far.room)
    }

    /// Whether the mirror has its header, so that the near side can attach it.
    pub fn is_mirrored(&self) -> bool {
        self.flow.as_ref().is_some_and(Flow::is_mirrored)
    }

    /// Whether the far side's mirror has all that the last [`transmit`](Self::transmit) found.
    pub fn is_idle(&self) -> bool {
        self.flow.as_ref().is_some_and(Flow::is_idle)
    }

    /// Whether the far side's mirror has every frame that the near side has published.
    pub fn is_delivered(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.is_delivered(&self.regions.peer))
    }

    /// `Some` once the session is over. There may be one last packet to transmit.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    /// What this session has cost.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The smoothed round trip, once one has been measured.
    pub fn round_trip(&self) -> Option<u64> {
        self.flow.as_ref()?.round_trip()
    }

    /// Takes a packet from the carrier.
    pub fn receive(&mut self, packet: &Parsed, now: u64) {
        if packet.continues {
            let Some(flow) = self.flow.as_mut().filter(|_| self.outcome.is_none()) else { return };
            let result = flow.receive_continuation(&self.regions.own, packet, &self.config, now);
            return result.unwrap_or_else(|error| self.end(error.into()));
        }
        let Packet { kind, from, to, .. } = packet.head;
        // A line may return what it is given, as two-wire RS-485 does.
        if (kind, from, to) == (PACKET_DATA, self.handshake.id, self.handshake.far_id) {
            return;
        }
        if self.outcome.is_some() {
            self.owed = self.owed.or(packet.reset(RESET_UNKNOWN));
            return;
        }
        if self.flow.is_none() {
            match self.handshake.hear(packet, &self.config, now) {
                Heard::Nothing => {}
                Heard::Stranger => self.owed = packet.reset(RESET_UNKNOWN),
                Heard::Up(terms) => self.flow = Some(Flow::new(terms, &self.config)),
                Heard::Over(outcome) => self.end(outcome),
            }
        }
        let Some(flow) = &mut self.flow else { return };
        let result = match (kind, self.handshake.owns(&packet.head)) {
            (PACKET_DATA, true) => {
                flow.receive(&self.regions, packet, (&self.config, &mut self.counts), now)
            }
            (PACKET_RESET, true) => Err(Outcome::of_reset(packet.head.detail)),
            (PACKET_DATA, false) => return self.owed = packet.reset(RESET_UNKNOWN),
            (PACKET_HELLO, false) => return flow.answer_now(),
            _ => return,
        };
        if let Err(outcome) = result {
            self.end(outcome);
        }
    }

    /// Writes the next packet to `out`, which holds an MTU, and returns its length.
    pub fn transmit(&mut self, out: &mut [u8], now: u64) -> Option<usize> {
        let (config, Handshake { id, far_id, .. }) = (&self.config, &self.handshake);
        let head = packet::head(PACKET_DATA, *id, *far_id);
        let len = match (self.owed.take(), &mut self.flow) {
            (Some(reset), _) => packet::write(reset, &[], out, config.checksum),
            _ if self.outcome.is_some() => None,
            (None, None) => {
                let terms = self.handshake.hello(config, self.regions.own.size(), now)?;
                let head = Packet { kind: PACKET_HELLO, detail: self.handshake.echoes, ..head };
                packet::write(head, terms.as_bytes(), out, config.checksum)
            }
            (None, Some(flow)) => {
                match flow.transmit(&self.regions, (head, out), (config, &mut self.counts), now) {
                    Ok(len) => len,
                    Err(outcome) => {
                        self.end(outcome);
                        packet::write(self.owed.take()?, &[], out, self.config.checksum)
                    }
                }
            }
        };
        self.counts.packets += u64::from(len.is_some());
        len
    }

    /// Takes the place of [`transmit`](Self::transmit) while the carrier has no room, which may be for good.
    pub fn expire(&mut self, now: u64) {
        if self.flow.as_ref().is_some_and(|flow| flow.timer.has_expired(&self.config, now)) {
            self.end(LinkError::Lost.into());
        }
    }

    /// When [`transmit`](Self::transmit) must next be called, or `u64::MAX`.
    pub fn deadline(&self) -> u64 {
        match &self.flow {
            _ if self.owed.is_some() => 0,
            _ if self.outcome.is_some() => u64::MAX,
            Some(flow) => flow.deadline(),
            None => self.handshake.due,
        }
    }

    /// Whether [`transmit`](Self::transmit) has nothing until the deadline or the near side's next ring.
    pub fn is_spent(&self, now: u64) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.caught_up) && now < self.deadline()
    }

    /// Whether the mirror has changed since the last call.
    fn take_change(&mut self) -> bool {
        self.flow.as_mut().is_some_and(|flow| core::mem::take(&mut flow.changed))
    }

    /// [`take_change`](Self::take_change), for a near side that runs by itself: whether to ring it.
    pub fn take_ring(&mut self) -> bool {
        self.take_change() && {
            self.regions.own.barrier(Barrier::Full);
            self.regions.peer.load(offset_of!(Header, wake)) != WAKE_POLLING
        }
    }

    /// Ends the session now, and tells the far side with one packet.
    pub fn abort(&mut self) {
        self.end(LinkError::Reset.into());
    }

    /// [`abort`](Self::abort), for a side that has no room for another peer.
    pub fn turn_away(&mut self) {
        self.abort();
        self.owed.iter_mut().for_each(|reset| reset.detail = RESET_FULL);
    }

    fn end(&mut self, outcome: Outcome) {
        if self.outcome.is_some() {
            return;
        }
        let detail = match outcome {
            Outcome::Failed(LinkError::Reset | LinkError::Lost) => RESET_UNKNOWN,
            Outcome::Failed(_) if !self.is_mirrored() => RESET_REFUSED,
            _ => RESET_UNKNOWN,
        };
        // A side that learns of a close answers with a reset, and forgets the session.
        let flushed = self.flow.as_ref().is_some_and(Flow::is_flushed);
        self.outcome = Some(if flushed { Outcome::Flushed } else { outcome });
        let Handshake { id, far_id, .. } = self.handshake;
        self.owed =
            (far_id != 0).then_some(Packet { detail, ..packet::head(PACKET_RESET, id, far_id) });
    }
}
