//! Arm and ring: no lost wake-up, and no fence while the peer polls.
//!
//! ```text
//!  sleeper                              waker
//!  wake = stamp of the awaited slot     publish a slot or a report
//!  room += 1, if it lacks room          wake is POLLING? done
//!  fence                                fence
//!  look again, then sleep               ring if wake is that stamp, or room has changed
//! ```
//!
//! A waker that saw `POLLING` did not fence, so its store may show only after the sleeper's second
//! look. A side that leaves `POLLING` therefore looks again on a timer: see [`Recheck`].
//!
//! A sender that is woken for each free buffer fills that and sleeps again, and its receiver pays a
//! system call for every message. So one that has that timer may ask to be rung only at *low water*,
//! when its FIFO is nearly drained. If the timer finds it still waiting, it asks for the next report.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::num::NonZeroU32;

use super::port::Port;
use crate::layout::{COUNT_START, Header, WAKE_ALWAYS, WAKE_POLLING};
use crate::memory::{Barrier, Memory, Regions};
use crate::profile::{ON_HOST, Sleep};

const WAKE: usize = offset_of!(Header, wake);
const ROOM: usize = offset_of!(Header, room);
/// How many frames must come without a sleep before a side says that it polls.
const POLLING_RUN: u8 = 16;

/// Whether the peer with this header may be asleep, just after a slot or a report was published.
#[inline]
pub(super) fn may_sleep(header: &impl Memory) -> bool {
    header.barrier(Barrier::Compiler);
    header.load(WAKE) != WAKE_POLLING
}

/// For which report a side that goes to sleep is to be rung.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    None,
    Next,
    LowWater,
}

pub(super) struct Wake<P> {
    sleep: Sleep,
    /// The low bits of the stamp that it awaited when it was last armed.
    armed_at: u8,
    polling: bool,
    /// While rings are put off, whether a report has gone to a peer that may sleep, and the stamp of
    /// the first frame that has.
    pub cork: [Option<bool>; ON_HOST],
    pub first_corked: [Option<NonZeroU32>; ON_HOST],
    /// The count of the next frame when the peer was last rung.
    pub rung_at: [u32; ON_HOST],
    /// The count of its next frame when its timer last found it waiting for room.
    stuck_at: [u32; ON_HOST],
    room: u32,
    /// The peer's `room` when it was last rung for it.
    rung_room: u32,
    port: PhantomData<fn() -> P>,
}

impl<P: Port> Wake<P> {
    pub const fn new(sleep: Sleep) -> Self {
        let (cork, stuck_at, port) = ([None; _], [COUNT_START; _], PhantomData);
        Self {
            sleep,
            armed_at: 0,
            polling: false,
            cork,
            first_corked: [None; _],
            rung_at: [COUNT_START; _],
            stuck_at,
            room: 0,
            rung_room: 0,
            port,
        }
    }

    #[inline]
    fn sleep(&self) -> Sleep {
        P::PROFILE.sleep.unwrap_or(self.sleep)
    }

    /// Whether this side can ever come to say that it polls, as far as the compiler knows.
    pub const MAY_POLL: bool = matches!(P::PROFILE.sleep, None | Some(Sleep::WithTimer));

    /// Begins a session, in which the slot with the stamp `awaited` comes first.
    pub fn reset(&mut self, own: &impl Memory, awaited: u32) {
        *self = Self::new(self.sleep);
        if self.sleep() == Sleep::Never {
            own.store(WAKE, WAKE_POLLING);
        }
        self.arm(own, awaited, Room::None);
    }

    /// Whether a side that cannot send its frame with this count can wait for low water. `is_late`
    /// says that its timer has fired.
    pub fn can_await_low_water(&mut self, count: u32, is_late: bool) -> bool {
        let has_timer = Self::MAY_POLL && self.sleep() == Sleep::WithTimer;
        let Some(stuck_at) = self.stuck_at.first_mut().filter(|_| has_timer) else { return false };
        if is_late {
            *stuck_at = count;
        }
        *stuck_at != count
    }

    /// Returns whether this side has just left `POLLING`.
    pub fn arm(&mut self, own: &impl Memory, awaited: u32, room: Room) -> bool {
        if matches!(self.sleep(), Sleep::Never | Sleep::AlwaysRing) {
            return false;
        }
        if room != Room::None {
            // Firmware does not have the capability, and so need not keep it even.
            self.room =
                (self.room | ON_HOST as u32).wrapping_add(1) | u32::from(room == Room::LowWater);
            own.store(ROOM, self.room);
        }
        own.store(WAKE, awaited);
        own.barrier(Barrier::Full);
        if !Self::MAY_POLL {
            return false;
        }
        self.armed_at = awaited as u8;
        core::mem::take(&mut self.polling)
    }

    /// Says that this side polls, if it has come to the count `next` in a run without a sleep.
    #[inline]
    pub fn note_run(&mut self, own: &impl Memory, next: u32) {
        if Self::MAY_POLL
            && !self.polling
            && self.sleep() == Sleep::WithTimer
            && (next as u8).wrapping_sub(self.armed_at) >= POLLING_RUN
        {
            core::hint::cold_path();
            self.polling = true;
            own.store(WAKE, WAKE_POLLING);
        }
    }

    /// Whether to ring for a slot whose stamp `is_new`, or for a `report`. That says whether a peer
    /// which awaits low water can go on waiting.
    pub fn must_ring(
        &mut self,
        regions: &Regions<impl Memory>,
        is_new: impl FnOnce(u32) -> bool,
        report: Option<impl FnOnce() -> bool>,
    ) -> bool {
        regions.own.barrier(Barrier::Full);
        let wake = regions.peer.load(WAKE);
        if wake == WAKE_ALWAYS || self.sleep() == Sleep::AlwaysRing || is_new(wake) {
            return true;
        }
        let Some(is_high) = report else { return false };
        let room = regions.peer.load(ROOM);
        let can_wait = !P::PROFILE.compact && room % 2 == 1 && is_high();
        !can_wait && core::mem::replace(&mut self.rung_room, room) != room
    }
}

/// When to look again after leaving `POLLING`: 1 ms later, then after 8 ms, 64 ms and so on.
/// Times are nanoseconds from any fixed point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recheck {
    due: u64,
    /// 0 if no look is needed.
    interval: u64,
}

impl Recheck {
    /// Starts the schedule afresh.
    pub fn start(&mut self, now: u64) {
        self.interval = 1_000_000;
        self.due = now.saturating_add(self.interval);
    }

    /// Whether a look is due.
    pub fn is_due(&self, now: u64) -> bool {
        self.interval != 0 && now >= self.due
    }

    /// The time of the next look, for a side that is about to look at `now`.
    pub fn next(&mut self, now: u64) -> Option<u64> {
        if self.is_due(now) {
            self.interval = self.interval.saturating_mul(8);
            self.due = now.saturating_add(self.interval);
        }
        (self.interval != 0).then_some(self.due)
    }
}

#[cfg(test)]
mod tests {
    use super::Recheck;

    #[test]
    fn other_wake_ups_do_not_cancel_the_schedule() {
        let mut recheck = Recheck::default();
        assert_eq!(recheck.next(5), None);
        recheck.start(0);
        assert_eq!(recheck.next(10), Some(1_000_000));
        assert_eq!(recheck.next(999_999), Some(1_000_000));
        assert_eq!(recheck.next(1_000_000), Some(9_000_000));
        assert_eq!(recheck.next(9_000_000), Some(73_000_000));
    }
}
