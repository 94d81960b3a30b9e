//! Spinning, sleeping, and finding the sockets that have news.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use transom_linux::Waiting;

use super::socket::{Link, Listener, above_stderr};
use crate::error::{Error, Result, os};

const NEVER: u64 = u64::MAX;
const MILLISECOND: u64 = 1_000_000;
/// How long what has failed for lack of descriptors or memory rests.
const RETRY: u64 = 20 * MILLISECOND;
/// How many attempts go between two looks at a clock.
const STRIDE: u32 = 32;

/// The tokens of all that is no link. Links have even ones, and their processes the next.
pub(crate) const LISTENER: u64 = 0;
const OTHER: u64 = 1;

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = time::clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Monotonic time in nanoseconds.
#[inline]
pub(crate) fn now() -> u64 {
    read(ClockId::Monotonic)
}

#[inline]
pub(crate) fn after(timeout: Duration) -> u64 {
    u64::try_from(timeout.as_nanos()).map_or(NEVER, |nanos| now().saturating_add(nanos))
}

/// Lets one thread wake another of this process.
pub(crate) struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Self> {
        let file = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        file.and_then(above_stderr).map(Self).map_err(os("create an eventfd"))
    }

    /// Each write is an edge, so it is never read.
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

/// The descriptors that have had news.
pub(crate) struct Ready {
    tokens: Vec<u64>,
    all: bool,
}

impl Ready {
    pub fn has(&self, token: u64) -> bool {
        self.all || self.tokens.binary_search(&token).is_ok()
    }

    /// Whether to read a link. If its process has died, it now ends after what it holds.
    pub fn has_link(&self, link: &Link, token: u64) -> bool {
        let has_died = self.tokens.binary_search(&(token + 1)).is_ok();
        if has_died {
            link.hang_up();
        }
        has_died || self.has(token)
    }
}

/// An epoll set with a timer. All in it is edge-triggered, so that what cannot be served just now
/// does not prevent a sleep.
pub(crate) struct Waiter {
    set: OwnedFd,
    timer: OwnedFd,
    alarm: u64,
    tokens: Vec<u64>,
    next_token: u64,
    /// The coarse clock when it was last asked, and when the descriptors were last looked at.
    coarse: u64,
    served: u64,
    /// How often that clock has been asked since then, and how many looks at it are to be left out.
    looks: u32,
    spared: u32,
    retry_at: u64,
    /// When to look again for a store that may have missed a sleep, and the pause before that.
    recheck: (u64, u64),
    /// The longest spin, and the next.
    spin: (u64, u64),
    sleeps: u32,
}

impl Waiter {
    pub fn new(waiting: Waiting) -> Result<Self> {
        let set = epoll::create(epoll::CreateFlags::CLOEXEC).and_then(above_stderr);
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        let spin = match waiting {
            Waiting::SpinThenSleep(spin) => spin.as_nanos().try_into().unwrap_or(NEVER),
            Waiting::BusyPoll => NEVER,
            _ => 0,
        };
        let waiter = Self {
            set: set.map_err(os("create an epoll set"))?,
            timer: timer.and_then(above_stderr).map_err(os("create a timer"))?,
            alarm: NEVER,
            tokens: Vec::new(),
            next_token: 2,
            coarse: 0,
            served: 0,
            looks: 0,
            spared: 0,
            retry_at: NEVER,
            recheck: (NEVER, 0),
            spin: (spin, spin),
            sleeps: 0,
        };
        waiter.watch(&waiter.timer, OTHER)?;
        Ok(waiter)
    }

    fn watch(&self, file: &OwnedFd, token: u64) -> Result<()> {
        epoll::add(&self.set, file, EventData::new_u64(token), EventFlags::IN | EventFlags::ET)
            .map_err(os("watch a descriptor"))
    }

    pub fn add_listener(&self, listener: &Listener) -> Result<()> {
        self.watch(&listener.0, LISTENER)
    }

    pub fn add_bell(&self, bell: &Bell) -> Result<()> {
        self.watch(&bell.0, OTHER)
    }

    /// Returns the link's token, which no other ever has. So it need not be removed.
    pub fn add(&mut self, link: &Link) -> Result<u64> {
        let token = self.next_token;
        self.next_token += 2;
        self.watch(&link.socket, token)?;
        link.pidfd.iter().try_for_each(|pidfd| self.watch(pidfd, token + 1))?;
        Ok(token)
    }

    /// Whether to look at the descriptors, which is so once for each tick of the kernel's timer.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.coarse = read(ClockId::MonotonicCoarse);
        self.coarse != self.served
    }

    /// As `is_due` for a caller that is finding work. The more often it asks within a tick, the more
    /// rarely the clock is read, down to once in [`STRIDE`].
    #[inline(always)]
    pub fn is_due_while_busy(&mut self) -> bool {
        if self.spared != 0 {
            self.spared -= 1;
            return false;
        }
        self.looks = self.looks.saturating_add(1);
        let is_due = self.is_due();
        // The caller's slow path asks again, and must get the same answer.
        self.spared = if is_due { 0 } else { (self.looks / STRIDE).min(STRIDE - 1) };
        is_due
    }

    /// Whether `time` may have come, by the clock of the last [`is_due`](Self::is_due).
    #[inline(always)]
    pub fn is_near(&self, time: u64) -> bool {
        self.coarse + 20 * MILLISECOND >= time
    }

    /// Waits for news, up to `deadline`.
    pub fn sleep(&mut self, deadline: u64) {
        // The timer is exact, where older kernels round a timeout to milliseconds.
        self.wake_by(deadline);
        self.collect(None);
    }

    fn collect(&mut self, timeout: Option<&time::Timespec>) -> bool {
        let mut events = [MaybeUninit::uninit(); 64];
        let Ok((ready, rest)) = epoll::wait(&self.set, &mut events, timeout) else { return false };
        self.tokens.extend(ready.iter().map(|event| { event.data }.u64()));
        rest.is_empty()
    }

    /// Takes the news that has come.
    pub fn ready(&mut self) -> Ready {
        // A peer that keeps ringing is in every batch, so their number is bounded.
        let has_more = (0..64).all(|_| self.collect(Some(&time::Timespec::default())));
        let (now, mut tokens) = (now(), std::mem::take(&mut self.tokens));
        tokens.sort_unstable();
        (self.served, self.looks, self.spared) = (self.coarse, 0, 0);
        if now >= self.alarm {
            self.alarm = NEVER;
        }
        let all = now >= self.retry_at;
        if all {
            self.retry_at = NEVER;
        }
        Ready { tokens, all: all || has_more }
    }

    /// Has every descriptor served again soon, since one was left with news.
    pub fn retry(&mut self) {
        self.retry_at = self.retry_at.min(now() + RETRY);
    }

    pub fn awaits_retry(&self) -> bool {
        self.retry_at != NEVER
    }

    /// Makes the set ready at this time or sooner.
    pub fn wake_by(&mut self, time: u64) {
        if time < self.alarm {
            self.alarm = time;
            let it_value = Duration::from_nanos(time.max(1)).try_into().unwrap_or_default();
            let once = Itimerspec { it_interval: time::Timespec::default(), it_value };
            let _ = time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once);
        }
    }

    pub fn never_sleeps(&self) -> bool {
        self.spin.0 == NEVER
    }

    /// Sets the timer for a sleep. `was_polling` is what the rings said when they were asked for it.
    pub fn arm(&mut self, was_polling: bool) {
        let (now, (time, pause)) = (now(), self.recheck);
        if was_polling || now >= time {
            let pause = if was_polling { MILLISECOND } else { pause.saturating_mul(8) };
            self.recheck = (now.saturating_add(pause), pause);
        }
        self.wake_by(self.recheck.0.min(self.retry_at));
    }
}

impl AsFd for Waiter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}

/// A publisher, subscriber, client or server.
pub(crate) trait Party {
    fn waiter(&mut self) -> &mut Waiter;

    /// Serves the descriptors, and asks the peers to ring. Returns whether there is still nothing to do.
    fn prepare_to_sleep(&mut self) -> bool;

    /// A hint that an attempt is worth while, which is cheap enough to ask all the time.
    fn has_news(&self) -> bool {
        true
    }

    fn arm(&mut self) -> bool {
        !self.waiter().never_sleeps() && self.prepare_to_sleep()
    }
}

/// Repeats `attempt` until it finds something. A timeout of zero gives [`Error::WouldBlock`].
#[inline(always)]
pub(crate) fn block<P: Party, T>(
    party: &mut P,
    timeout: Duration,
    mut attempt: impl FnMut(&mut P) -> Result<T>,
) -> Result<T> {
    let mut wait = Wait { timeout, polls: 0, ends: None, has_slept: false };
    loop {
        match attempt(party) {
            Err(Error::WouldBlock) if !timeout.is_zero() => wait.pause(party)?,
            result => {
                if wait.polls != 0 && !wait.has_slept {
                    let spin = &mut party.waiter().spin;
                    spin.1 = spin.0;
                }
                return result;
            }
        }
    }
}

/// One blocking call's state.
struct Wait {
    timeout: Duration,
    polls: u32,
    /// When spinning ends, and when the call does. They count from its first look at the clock.
    ends: Option<(u64, u64)>,
    has_slept: bool,
}

impl Wait {
    #[inline(always)]
    fn pause(&mut self, party: &mut impl Party) -> Result<()> {
        self.polls += 1;
        if self.polls < STRIDE && party.waiter().spin.1 != 0 && !self.has_slept {
            // Without a pause instruction, which would take as long as a sample does.
            let _ = (0..64).any(|_| party.has_news());
            return Ok(());
        }
        self.look(party)
    }

    #[inline(never)]
    fn look(&mut self, party: &mut impl Party) -> Result<()> {
        let (now, waiter) = (now(), party.waiter());
        self.polls = 1;
        // Spinning is wasted while the peer shares this core or is slow. So each spin that fails
        // halves the next, and a full one now and then finds out whether it pays again.
        let spin = if waiter.sleeps.is_multiple_of(64) { waiter.spin.0 } else { waiter.spin.1 };
        let (spin_until, deadline) =
            *self.ends.get_or_insert_with(|| (now.saturating_add(spin), after(self.timeout)));
        if now >= deadline {
            return Err(Error::TimedOut);
        } else if now >= spin_until {
            if !std::mem::replace(&mut self.has_slept, true) {
                (waiter.spin.1, waiter.sleeps) = (waiter.spin.1 / 2, waiter.sleeps.wrapping_add(1));
            }
            if party.prepare_to_sleep() {
                party.waiter().sleep(deadline);
            }
        }
        Ok(())
    }
}
