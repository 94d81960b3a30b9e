//! When the near side's report travels.
//!
//! A report is state, not part of the stream: only the latest counts. Once a change has gone, every
//! packet carries it until one is echoed. A change gets a packet of its own at once if the far side
//! may soon wait for it, and otherwise after a delay, within which a reply usually takes it along.

use super::packet::reached;
use crate::layout::Report;

pub(super) struct Reports {
    pub latest: Report,
    /// Whether the stream has ended, and been acknowledged to its end.
    pub closed: bool,
    /// What the last packet said.
    sent: Option<(Report, bool)>,
    /// The number of the first packet that said so, until it or a later one is echoed.
    unechoed: Option<u32>,
    pub due: u64,
    /// Until when a change that is not due waits, because a report has just gone.
    rests_until: u64,
}

impl Reports {
    pub fn new(latest: Report) -> Self {
        Self { latest, closed: false, sent: None, unechoed: None, due: 0, rests_until: 0 }
    }

    /// `slack` is how many consumed frames the far side can do without, unless it waits already.
    pub fn update(&mut self, report: Report, closed: bool, slack: Option<u32>, later: u64) {
        (self.latest, self.closed) = (report, closed);
        let Some((sent, was_closed)) = self.sent.filter(|&sent| sent != (report, closed)) else {
            return;
        };
        let Report { consumed, credit, heartbeat, .. } = sent;
        let pressing = slack.is_none_or(|slack| report.consumed.wrapping_sub(consumed) > slack)
            || (report.credit.wrapping_sub(credit) > report.credit_share / 2
                && report.consumed == consumed)
            || (Report { consumed, credit, heartbeat, ..report }, closed) != (sent, was_closed);
        self.due = if pressing { 0 } else { self.due.min(later) };
    }

    /// Whether a packet that goes now carries the report.
    pub fn goes_along(&self, now: u64) -> bool {
        self.unechoed.is_some() || self.has_news(now)
    }

    /// Whether it would be the first to carry a change.
    pub fn has_news(&self, now: u64) -> bool {
        self.due != u64::MAX && now >= self.due.min(self.rests_until)
    }

    /// Whether the far side may lack the latest report.
    pub fn is_wanted(&self) -> bool {
        self.unechoed.is_some() || self.due != u64::MAX
    }

    /// The packet with this number carries it.
    pub fn sent(&mut self, number: u32, rests_until: u64) {
        if self.due != u64::MAX {
            (self.sent, self.unechoed) = (Some((self.latest, self.closed)), Some(number));
            (self.due, self.rests_until) = (u64::MAX, rests_until);
        }
    }

    pub fn on_echo(&mut self, echoed: u32) {
        self.unechoed.take_if(|&mut number| reached(echoed, number));
    }

    /// Whether the far side knows that the stream has ended.
    pub fn is_close_known(&self) -> bool {
        self.closed && !self.is_wanted()
    }
}
