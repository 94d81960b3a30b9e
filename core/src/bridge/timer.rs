//! The retransmit timer, and the round trip that it is set from.
//!
//! ```text
//!   idle --a packet wants an answer--> waiting --timeout--> Probe --timeout--> Resend, backing off
//!    | ^                                  |                                      |
//!    | `----------- answered -------------'                      no progress --> Lost
//!    `-- a while without traffic --> Probe
//! ```
//!
//! The first timeout only asks what has arrived, so one that comes early costs a small packet.
//! On a reliable carrier every timeout does: should a packet be lost after all, that brings a NAK.

use super::config::Config;
use super::packet::reached;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alarm {
    Probe,
    Resend,
    Lost,
}

/// The packet whose round trip is being measured.
#[derive(Clone, Copy)]
struct Sample {
    number: u32,
    sent_at: u64,
    /// When the latest packet went.
    latest: u64,
    /// The first packet after a timeout or a pause. An echo of it says nothing about this one.
    spoiled_from: Option<u32>,
}

pub(super) struct Timer {
    /// The smoothed round trip and its mean deviation, once one has been measured.
    round_trip: Option<(u64, u64)>,
    far_ack_delay: u64,
    sample: Option<Sample>,
    /// The number of the last packet that wants an answer, and since when there has been no progress.
    waiting: Option<(u32, u64)>,
    timeouts: u8,
    pub due: u64,
}

impl Timer {
    pub const fn new(far_ack_delay: u64) -> Self {
        let (round_trip, sample, waiting) = (None, None, None);
        Self { round_trip, far_ack_delay, sample, waiting, timeouts: 0, due: u64::MAX }
    }

    fn restart(&mut self, config: &Config, now: u64) {
        let Some((_, since)) = self.waiting else {
            return self.due = now.saturating_add(config.patience / 8);
        };
        let measured = |(mean, deviation): (u64, u64)| mean + (4 * deviation).max(mean / 4);
        let base = self.round_trip.map_or(config.first_timeout, measured) + self.far_ack_delay;
        let base = base.max(config.shortest_timeout());
        let backed_off = base.saturating_mul(1 << self.timeouts.min(20));
        let timeout = backed_off.min(config.longest_timeout()).max(base);
        self.due = now.saturating_add(timeout).min(since.saturating_add(config.patience));
    }

    /// The packet with this number wants an answer.
    pub fn sent(&mut self, number: u32, config: &Config, now: u64) {
        let fresh = Sample { number, sent_at: now, latest: now, spoiled_from: None };
        let pause = self.round_trip().unwrap_or(config.first_timeout) + self.far_ack_delay;
        let sample = self.sample.get_or_insert(fresh);
        if now.saturating_sub(core::mem::replace(&mut sample.latest, now)) > pause {
            sample.spoiled_from.get_or_insert(number);
        }
        match &mut self.waiting {
            Some((last, _)) => *last = number,
            None => {
                self.waiting = Some((number, now));
                self.restart(config, now);
            }
        }
    }

    /// Only an `answer` is timed. Any other echo may have waited for the far side's timeout, and
    /// the two timers would then drive each other up.
    pub fn on_echo(&mut self, echoed: u32, answer: bool, now: u64) {
        let Some(sample) = self.sample.take_if(|sample| reached(echoed, sample.number)) else {
            return;
        };
        if answer && sample.spoiled_from.is_none_or(|first| !reached(echoed, first)) {
            // Capped, so that no clock can make the sums overflow.
            let time = now.saturating_sub(sample.sent_at).min(1 << 40);
            self.round_trip =
                Some(self.round_trip.map_or((time, time / 2), |(mean, deviation)| {
                    ((7 * mean + time) / 8, (3 * deviation + mean.abs_diff(time)) / 4)
                }));
        }
    }

    /// `all_acked` says whether no byte of the stream is unacknowledged.
    pub fn on_progress(&mut self, echoed: u32, all_acked: bool, config: &Config, now: u64) {
        let open = |&(last, _): &(u32, u64)| !(all_acked && reached(echoed, last));
        self.waiting = self.waiting.filter(open).map(|(last, _)| (last, now));
        self.timeouts = 0;
        self.restart(config, now);
    }

    /// The far side has answered with a NAK, so the way is open, though nothing has moved.
    pub fn on_rewind(&mut self, config: &Config, now: u64) {
        self.timeouts = 0;
        self.restart(config, now);
    }

    /// Whether patience has run out, on a carrier that has not even had room for a probe.
    pub fn has_expired(&self, config: &Config, now: u64) -> bool {
        now.saturating_sub(self.waiting.map_or(self.due, |(_, since)| since)) >= config.patience
    }

    /// `number` is that of the next packet, which must want an answer if there is an alarm.
    pub fn poll(&mut self, number: u32, config: &Config, now: u64) -> Option<Alarm> {
        if now < self.due {
            return None;
        }
        let Some((_, since)) = self.waiting else { return Some(Alarm::Probe) };
        if now.saturating_sub(since) >= config.patience {
            return Some(Alarm::Lost);
        }
        if let Some(sample) = &mut self.sample {
            sample.spoiled_from.get_or_insert(number);
        }
        self.timeouts = self.timeouts.saturating_add(1);
        self.restart(config, now);
        Some(if self.timeouts == 1 || config.reliable { Alarm::Probe } else { Alarm::Resend })
    }

    pub fn round_trip(&self) -> Option<u64> {
        self.round_trip.map(|(mean, _)| mean)
    }
}
