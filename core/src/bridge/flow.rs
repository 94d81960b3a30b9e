//! A session that is up: hands each data packet to the parts that it concerns, and builds the next.
//!
//! A reliable carrier costs the same for each packet, full or not, and so gets as few as will do:
//!
//! - A packet that would tell nothing new but stream bytes is a *continuation*, with a head of one word.
//! - The last bytes of a frame wait for the next of its message, until the next call. So the stream
//!   stops between two frames only where its sender has to wait, and the far side reports just then.
//! - While the rest of a frame is on its way, only a pressing answer gets a packet of its own.
//! - Other answers wait while packets keep coming. After a short silence the far side may be waiting.

use zerocopy::{FromBytes, IntoBytes};

use super::config::Config;
use super::mirror::Mirror;
use super::outcome::{Counts, Outcome};
use super::packet::{self, HEAD, Parsed, SHORT_HEAD};
use super::receiver::Receiver;
use super::reports::Reports;
use super::sender::Sender;
use super::source::Source;
use super::timer::{Alarm, Timer};
use crate::layout::{
    PACKET_ANSWER, PACKET_CLOSED, PACKET_REPORT, PACKET_URGENT, Packet, Report, Terms,
};
use crate::link::LinkError;
use crate::memory::{Memory, Regions};

/// No carrier has longer datagrams, and the sums of the window stay far from overflow.
const MAX_MTU: u32 = 1 << 16;

/// A short silence is this part of the `ack_delay`.
const SILENCE: u64 = 16;

pub(super) struct Flow {
    pub far: Terms,
    mtu: usize,
    reliable: bool,
    /// With its reports, once the near side has a region.
    source: Option<(Source, Reports)>,
    mirror: Option<Mirror>,
    sender: Sender,
    receiver: Receiver,
    pub timer: Timer,
    /// Whether the mirror has changed since the near side was last told.
    pub changed: bool,
    /// Whether the last look at the region sent all that it had, and its stream goes on.
    pub caught_up: bool,
    /// Whether it left the last bytes of a frame for the next.
    holds_back: bool,
    /// When there will have been a short silence, in which no packet came and no report went.
    silent_at: u64,
}

/// When an answer that is `due` gets a packet of its own. One that is pressing is due at 0.
fn answer_due(due: u64, expects_more: bool) -> u64 {
    if expects_more && due != 0 { u64::MAX } else { due }
}

/// Makes an answer that is wanted due no later than `time`.
fn hasten(due: u64, time: u64) -> u64 {
    if due == u64::MAX { due } else { due.min(time) }
}

fn silent_at(config: &Config, now: u64) -> u64 {
    if config.reliable { now.saturating_add(config.ack_delay / SILENCE) } else { u64::MAX }
}

impl Flow {
    pub fn new(far: Terms, config: &Config) -> Self {
        let mtu = far.mtu.min(config.mtu).min(MAX_MTU) & !3;
        Self {
            far,
            mtu: mtu as usize,
            reliable: config.reliable,
            source: None,
            mirror: None,
            sender: Sender::new(mtu - HEAD as u32, far.window & !3, config.reliable),
            receiver: Receiver::new(),
            timer: Timer::new(u64::from(far.ack_delay) * 1000),
            changed: false,
            caught_up: false,
            holds_back: false,
            silent_at: u64::MAX,
        }
    }

    pub fn is_mirrored(&self) -> bool {
        self.mirror.is_some()
    }

    /// Whether the rest of a frame is sure to come, so that one answer will do for all of it.
    fn expects_more(&self) -> bool {
        self.reliable && self.mirror.as_ref().is_some_and(Mirror::is_within_frame)
    }

    pub fn is_within_message(&self) -> bool {
        self.sender.next.is_within_message()
    }

    /// Whether each side has taken the other's header.
    pub fn is_established(&self) -> bool {
        self.is_mirrored() && self.sender.acked.is_past_header()
    }

    pub fn round_trip(&self) -> Option<u64> {
        self.timer.round_trip()
    }

    /// Whether the near side has closed, and the far side has all that it sent.
    pub fn is_flushed(&self) -> bool {
        self.source.as_ref().is_some_and(|(_, reports)| reports.closed)
    }

    /// Whether the near side has consumed all that the mirror holds.
    pub fn is_drained(&self, region: &impl Memory) -> bool {
        let parts = self.source.as_ref().zip(self.mirror.as_ref());
        parts.is_none_or(|((source, _), mirror)| source.report(region).consumed == mirror.count)
    }

    pub fn is_idle(&self) -> bool {
        let reported = self.source.as_ref().is_some_and(|(_, reports)| !reports.is_wanted());
        reported && self.sender.is_acked() && !self.holds_back
    }

    pub fn is_delivered(&self, region: &impl Memory) -> bool {
        let stops = |(source, _): &(Source, _)| source.stops_at(region, &self.sender.acked);
        self.sender.is_acked() && self.source.as_ref().is_some_and(stops)
    }

    pub fn answer_now(&mut self) {
        self.receiver.due = 0;
    }

    pub fn deadline(&self) -> u64 {
        let report = self.source.as_ref().map_or(0, |(_, reports)| reports.due);
        let due = hasten(report.min(self.receiver.due), self.silent_at);
        let answer = answer_due(due, self.expects_more());
        if self.holds_back { 0 } else { answer.min(self.timer.due) }
    }

    pub fn receive(
        &mut self,
        regions: &Regions<impl Memory>,
        Parsed { head, body, .. }: &Parsed,
        (config, counts): (&Config, &mut Counts),
        now: u64,
    ) -> Result<(), Outcome> {
        let (report, stream) = match Report::read_from_prefix(body) {
            _ if head.flags & PACKET_REPORT == 0 => (None, *body),
            Ok((report, stream)) => (Some(report), stream),
            Err(_) => return Ok(()),
        };
        if self.receiver.is_stale(head) || !self.sender.is_possible(head) {
            return Ok(());
        }
        // The acknowledgement comes first: the report lets the near side reuse what it covers.
        if let Some((source, reports)) = &mut self.source {
            let news = self.sender.on_ack(head, source, &regions.peer)?;
            let echoed = self.sender.echoed;
            reports.on_echo(echoed);
            self.timer.on_echo(head.echo, head.flags & PACKET_ANSWER != 0, now);
            if news.progress {
                self.timer.on_progress(echoed, self.sender.is_acked(), config, now);
            }
            if news.rewound {
                (counts.naks, self.caught_up) = (counts.naks + 1, false);
                self.timer.on_rewind(config, now);
            }
        }
        // An echo says that this packet's report was taken, and one needs a mirror to go to.
        if self.mirror.is_none() && (stream.is_empty() || !self.receiver.is_next(head)) {
            return Ok(());
        }
        let newest = self.receiver.is_newest(head);
        self.silent_at = silent_at(config, now);
        let mut fresh = self.receiver.take(head, stream, now.saturating_add(config.ack_delay));
        let mirror = match &mut self.mirror {
            Some(mirror) => mirror,
            None => self.mirror.insert(Mirror::open(&regions.own, &mut fresh, self.reliable)?),
        };
        if let Some(mut report) = report.filter(|_| newest) {
            if let Some((Source { spool: Some(spool), .. }, _)) = &mut self.source {
                spool.consumed = report.consumed;
                report.consumed = spool.shown();
            }
            mirror.report(&regions.own, &report);
            self.changed = true;
            if head.flags & PACKET_CLOSED != 0 {
                mirror.close(&regions.own);
                return Err(Outcome::Closed);
            }
        }
        self.changed |= mirror.write(&regions.own, fresh)?;
        match &self.source {
            Some((_, reports)) if reports.is_close_known() => Err(Outcome::Flushed),
            _ => Ok(()),
        }
    }

    pub fn receive_continuation(
        &mut self,
        region: &impl Memory,
        Parsed { head, body, .. }: &Parsed,
        config: &Config,
        now: u64,
    ) -> Result<(), LinkError> {
        let Some(mirror) = &mut self.mirror else { return Ok(()) };
        let later = now.saturating_add(config.ack_delay);
        self.silent_at = silent_at(config, now);
        let fresh = self.receiver.take_continuation(head.sequence, body, later);
        self.changed |= mirror.write(region, fresh)?;
        Ok(())
    }

    /// Builds the next packet on `head`, if one is due.
    pub fn transmit(
        &mut self,
        Regions { own, peer: region }: &Regions<impl Memory>,
        (mut head, out): (Packet, &mut [u8]),
        (config, counts): (&Config, &mut Counts),
        now: u64,
    ) -> Result<Option<usize>, Outcome> {
        let expects_more = self.expects_more();
        let (source, reports) = match &mut self.source {
            Some(open) => open,
            None => {
                let source = Source::open(region, self.reliable.then_some(self.far.room))?;
                let reports = Reports::new(source.report(region));
                self.source.insert((source, reports))
            }
        };
        self.caught_up = false;
        let sender = &mut self.sender;
        let alarm = self.timer.poll(sender.number, config, now);
        match alarm {
            Some(Alarm::Lost) => return Err(LinkError::Lost.into()),
            Some(Alarm::Resend) => {
                counts.timeouts += 1;
                sender.on_timeout();
            }
            Some(Alarm::Probe) | None => {}
        }
        // In this order, so that the report which goes with `closed` is the last.
        let closed = sender.is_acked() && source.ends_at(region, &sender.acked);
        let report = source.report(region);
        let slack = match &self.mirror {
            Some(mirror) if !self.reliable => Some(mirror.depth() / 4),
            Some(mirror) if mirror.awaits_report(report.consumed) => None,
            Some(mirror) => Some(mirror.depth().saturating_sub(1) / 2),
            None => Some(0),
        };
        reports.update(report, closed, slack, now.saturating_add(config.ack_delay));
        if now >= self.silent_at && !expects_more {
            reports.due = hasten(reports.due, now);
            self.receiver.due = hasten(self.receiver.due, now);
        }

        let has_news = alarm.is_some() || self.receiver.due != u64::MAX || reports.has_news(now);
        let continues = !has_news && sender.may_continue(self.mtu as u32);
        let (least, start) = match continues {
            true => (SHORT_HEAD, SHORT_HEAD),
            false => (HEAD, HEAD + if reports.goes_along(now) { size_of::<Report>() } else { 0 }),
        };
        let allowance = sender.allowance((self.mtu - least) as u32);
        let end = (start + allowance).min(self.mtu).min(out.len() & !3);
        let held_back = core::mem::take(&mut self.holds_back);
        let Some(room) = out.get_mut(start..end) else { return Ok(None) };
        let mut next = sender.next;
        let len = source.read(region, &mut next, room)?;
        let is_full = start + len == end;
        self.caught_up = !is_full && !Source::is_closed(region);
        if alarm.is_none() && now < answer_due(reports.due.min(self.receiver.due), expects_more) {
            self.holds_back =
                self.reliable && len != 0 && !is_full && next.is_within_message() && !held_back;
            if len == 0 || self.holds_back {
                return Ok(None);
            }
        }
        head.sequence = core::mem::replace(&mut sender.next, next).position;
        if let (Some(spool), Some(mirror)) = (&mut source.spool, &self.mirror)
            && core::mem::replace(&mut spool.kept, next.first_needed()) != spool.kept
        {
            mirror.set_consumed(own, spool.shown());
            self.changed = true;
        }
        let asks = len != 0 && sender.sent(len, is_full);
        if continues {
            let packet = out.get_mut(..start + len);
            return Ok(packet.and_then(|out| packet::seal_continuation(head.sequence, out)));
        }

        head.number = sender.number;
        sender.number = head.number.wrapping_add(1);
        self.receiver.acknowledge(&mut head);
        if asks || alarm.is_some() {
            head.flags |= PACKET_URGENT;
        }
        if let Some(place) = out.get_mut(HEAD..start)
            && reports.latest.write_to(place).is_ok()
        {
            head.flags |= PACKET_REPORT | if closed { PACKET_CLOSED } else { 0 };
            reports.sent(head.number, now.saturating_add(config.ack_delay / 2));
            self.silent_at = silent_at(config, now);
        }
        if len != 0 || head.flags & (PACKET_REPORT | PACKET_URGENT) != 0 {
            self.timer.sent(head.number, config, now);
        }
        Ok(out.get_mut(..start + len).and_then(|out| packet::seal(head, out, config.checksum)))
    }
}
