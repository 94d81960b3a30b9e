//! How two bridges learn each other's session id and terms.
//!
//! ```text
//!   A                                  B
//!   HELLO from a, to 0   ---------->   notes a
//!   up                   <----------   HELLO from b, to a
//!   DATA from a, to b    ---------->   up
//! ```
//!
//! Both may begin at once. A side is up once the other has named its id, which an old packet cannot.
//! A side that is up sends no hello, so one that has restarted can join only a new session. It finds
//! out as TCP does: the side that is up answers a hello with data, and that brings a reset.
//!
//! A hello with this side's own id is its own, on a line that returns what it is given. Or it is a
//! twin's: two boards may start from one seed. Each hello says how many such its sender has heard,
//! so one that says more than this side has heard is a twin's, and this side takes another id.

use super::config::{Config, RELIABLE_TIMEOUT};
use super::outcome::Outcome;
use super::packet::Parsed;
use crate::layout::{
    MAGIC, MIN_MTU, PACKET_COOKIE, PACKET_DATA, PACKET_HELLO, PACKET_RESET, Packet, RESET_UNKNOWN,
    Terms, VERSION,
};
use crate::link::{LinkError, Violation};

/// What a packet meant to a side that is not up yet.
pub(super) enum Heard {
    Nothing,
    /// It is of a session that this side does not know.
    Stranger,
    Up(Terms),
    Over(Outcome),
}

pub(super) struct Handshake {
    pub id: u32,
    /// The far side's id, or 0.
    pub far_id: u32,
    far: Option<Terms>,
    cookie: [u8; 8],
    /// How many hellos with this side's id have come.
    pub echoes: u16,
    /// When the next hello goes, and how long the one after it waits.
    pub due: u64,
    interval: u64,
}

impl Handshake {
    pub fn new(id: u32, config: &Config) -> Self {
        let due = if config.calls { 0 } else { u64::MAX };
        let interval = config.first_timeout;
        Self { id: id.max(1), far_id: 0, far: None, cookie: [0; 8], echoes: 0, due, interval }
    }

    pub fn hear(&mut self, packet: &Parsed, config: &Config, now: u64) -> Heard {
        let Packet { kind, from, to, detail, .. } = packet.head;
        if kind == PACKET_HELLO && from == self.id {
            // This side never names itself, and names nobody only if it calls.
            if detail <= self.echoes && to != from && (to != 0 || config.calls) {
                self.echoes = self.echoes.saturating_add(1);
                // Twins whose hellos cross count alike. Up to 33 ms of jitter takes them out of step.
                let jitter = (now as u32).wrapping_mul(0x9E37_79B9) >> 7;
                self.due = self.due.saturating_add(jitter.into());
                return Heard::Nothing;
            }
            self.id = (!from).max(1);
        }
        let named = to == self.id;
        match (kind, packet.terms()) {
            (PACKET_HELLO, Some(terms)) if from != 0 => {
                (self.far_id, self.far, self.due) = (from, Some(terms), 0);
                match check(&terms) {
                    _ if !named => Heard::Nothing,
                    Ok(()) => Heard::Up(terms),
                    Err(error) => Heard::Over(Outcome::Failed(error)),
                }
            }
            (PACKET_COOKIE, Some(terms)) if named && terms.cookie != self.cookie => {
                (self.cookie, self.due) = (terms.cookie, 0);
                Heard::Nothing
            }
            (PACKET_DATA, _) => match self.far {
                Some(terms) if self.owns(&packet.head) && check(&terms).is_ok() => Heard::Up(terms),
                _ => Heard::Stranger,
            },
            (PACKET_RESET, _) if named && detail != RESET_UNKNOWN => {
                Heard::Over(Outcome::of_reset(detail))
            }
            _ => Heard::Nothing,
        }
    }

    /// Whether a packet names both ids of this session.
    pub fn owns(&self, head: &Packet) -> bool {
        (head.from, head.to) == (self.far_id, self.id)
    }

    /// This side's terms, if a hello is due.
    pub fn hello(&mut self, config: &Config, room: usize, now: u64) -> Option<Terms> {
        if now < self.due {
            return None;
        }
        self.due = if config.calls { now.saturating_add(self.interval) } else { u64::MAX };
        // A gateway drops a hello that comes before its near side is ready, on any carrier.
        let longest = if config.reliable { RELIABLE_TIMEOUT } else { config.longest_timeout() };
        self.interval = self.interval.saturating_mul(2).min(longest);
        Some(Terms {
            magic: MAGIC,
            version: VERSION,
            mtu: config.mtu,
            window: config.window,
            room: room.try_into().unwrap_or(u32::MAX),
            ack_delay: u32::try_from(config.ack_delay).unwrap_or(u32::MAX) / 1000,
            cookie: self.cookie,
        })
    }
}

fn check(terms: &Terms) -> Result<(), LinkError> {
    if terms.version != VERSION {
        return Err(LinkError::Version(terms.version));
    }
    match terms.mtu.min(terms.window) {
        least @ ..MIN_MTU => Err(LinkError::Protocol(Violation::Packet, least)),
        _ => Ok(()),
    }
}
