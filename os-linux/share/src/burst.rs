//! When to wake a client that sleeps.
//!
//! A wake-up takes the share away from the link for several µs, and for far longer if the client runs
//! on the same CPU. Firmware's few buffers fill or run dry meanwhile, and it goes to sleep too. So a
//! client in a stream is woken once for many messages. One that polls sees each at once, and neither an
//! answer nor a message that comes alone ever waits.

use std::time::{Duration, Instant};

/// The longest that a wake-up is put off.
const LONGEST: Duration = Duration::from_micros(500);
/// A longer gap between the firmware's messages ends a stream. It covers the firmware's own wake-up.
const GAP: Duration = Duration::from_micros(50);

/// What a client's traffic looks like.
#[derive(Default)]
pub(crate) struct Burst {
    /// Until when a message from firmware would follow the last closely, and whether that one did.
    run: Option<(Instant, bool)>,
    /// Whether a message of the client's has been taken since its last wake-up was due.
    is_sending: bool,
    /// When the client is woken at the latest.
    ends: Option<Instant>,
}

impl Burst {
    /// A message has come from firmware.
    pub fn note_received(&mut self, now: Instant) {
        self.run = Some((now + GAP, self.run.is_some()));
    }

    /// The client has sent a message, so the firmware's next may be an answer.
    pub fn note_sent(&mut self) {
        (self.run, self.is_sending) = (None, true);
    }

    /// The client is woken, for whatever reason, so its next wake-up may wait in full.
    pub fn note_woken(&mut self) {
        self.ends = None;
    }

    /// Whether to let the client sleep for now. It `is_ahead` if the link has enough of its messages,
    /// and `is_receiving` if one for it has begun.
    pub fn goes_on(&mut self, is_ahead: bool, is_receiving: bool, now: Instant) -> bool {
        self.run = match self.run {
            Some((_, is_stream)) if is_receiving => Some((now + GAP, is_stream)),
            run => run.filter(|&(until, _)| now < until),
        };
        self.is_sending &= self.ends.is_none_or(|ends| now < ends);
        let is_busy = is_ahead && self.is_sending || matches!(self.run, Some((_, true)));
        self.ends = is_busy.then(|| self.ends.unwrap_or(now + LONGEST)).filter(|&ends| now < ends);
        self.ends.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    #[test]
    fn only_a_stream_from_firmware_waits_and_not_for_long() {
        let (mut burst, start) = (Burst::default(), Instant::now());
        // The times in µs at which the client is woken, if a message comes with this period.
        let mut wakes = |times: Range<u64>, period: u64, is_answer| {
            let wakes = |&micros: &u64| {
                let now = start + Duration::from_micros(micros);
                if is_answer {
                    burst.note_sent();
                }
                burst.note_received(now);
                let wakes = !burst.goes_on(false, false, now);
                if Duration::from_micros(period) > GAP {
                    assert!(!burst.goes_on(false, false, now + GAP), "a pause ends a stream");
                }
                wakes
            };
            times.step_by(period as usize).filter(wakes).collect::<Vec<_>>()
        };
        assert_eq!(wakes(0..30, 10, true), [0, 10, 20]);
        assert_eq!(wakes(30..100, 100, true), [30]);
        assert_eq!(wakes(200..500, 100, false), [200, 300, 400]);
        assert_eq!(wakes(1000..2100, 10, false), [1000, 1510, 2020]);
    }

    #[test]
    fn a_wake_up_for_another_reason_begins_the_longest_wait_anew() {
        let (mut burst, start) = (Burst::default(), Instant::now());
        burst.note_received(start);
        burst.note_received(start);
        assert!(burst.goes_on(false, true, start));
        burst.note_woken();
        let waits = [1, 2, 3].map(|at| burst.goes_on(false, true, start + LONGEST * at / 2));
        assert_eq!(waits, [true, true, false]);
    }

    #[test]
    fn a_client_whose_messages_stand_still_is_no_stream() {
        let (mut burst, start) = (Burst::default(), Instant::now());
        burst.note_sent();
        let waits = [0, 1, 2, 3].map(|at| burst.goes_on(true, false, start + LONGEST * at / 2));
        assert_eq!(waits, [true, true, false, false]);
    }
}
