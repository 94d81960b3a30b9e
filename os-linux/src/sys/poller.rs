//! The one epoll set on which an endpoint sleeps.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::retry_on_intr;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::clock::NEVER;
use crate::sys::fd;

/// What a descriptor in the set stands for. Each is only a hint to look, so a stale one is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    Listener,
    /// A client that has not become a peer.
    Caller,
    /// The socket of the session with this id.
    Socket(u32),
    /// The process at the other end of that.
    Process(u32),
    /// The doorbell of any window.
    Window,
    /// The wire of any carrier.
    Carrier,
    /// The bell of the thread that keeps the carriers going.
    CarrierThread,
}

impl Token {
    fn pack(self) -> u64 {
        let (kind, index) = match self {
            Self::Listener => (0, 0),
            Self::Caller => (1, 0),
            Self::Socket(index) => (2, index),
            Self::Process(index) => (3, index),
            Self::Window => (4, 0),
            Self::Carrier => (5, 0),
            Self::CarrierThread => (6, 0),
        };
        kind << 32 | u64::from(index)
    }

    fn unpack(bits: u64) -> Self {
        match bits >> 32 {
            0 => Self::Listener,
            1 => Self::Caller,
            2 => Self::Socket(bits as u32),
            3 => Self::Process(bits as u32),
            4 => Self::Window,
            5 => Self::Carrier,
            _ => Self::CarrierThread,
        }
    }
}

/// Stands for the timer, which is no token: it only ends a sleep.
const TIMER: u64 = u64::MAX;
/// As `TIMER`, for an eventfd that is never read.
const BELL: u64 = u64::MAX - 1;

pub(crate) struct Poller {
    set: OwnedFd,
    /// Lets the set stand for deadlines too, for those who wait on it from outside.
    timer: Option<OwnedFd>,
    alarm: AtomicU64,
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}

impl Poller {
    pub fn new() -> Result<Self, SetupError> {
        let set =
            epoll::create(CreateFlags::CLOEXEC).and_then(fd::raise).doing("create an epoll set")?;
        // Later, a wait that a sandbox forbids would only spin.
        let (mut events, now) = ([MaybeUninit::uninit()], Timespec::default());
        retry_on_intr(|| epoll::wait(&set, &mut events, Some(&now)).map(drop))
            .doing("wait on an epoll set")?;
        Ok(Self { set, timer: None, alarm: NEVER.into() })
    }

    /// Lets [`wake_by`](Self::wake_by) work from now on.
    pub fn need_timer(&mut self) -> Result<(), SetupError> {
        if self.timer.is_some() {
            return Ok(());
        }
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, flags)
            .and_then(fd::raise)
            .doing("create a timer")?;
        epoll::add(&self.set, &timer, EventData::new_u64(TIMER), EventFlags::IN)
            .doing("watch a timer")?;
        self.timer = Some(timer);
        Ok(())
    }

    /// Makes the set ready at this time or sooner. An earlier alarm stays, which spares a system
    /// call for most sleeps.
    pub fn wake_by(&self, deadline: u64) {
        if let Some(timer) = self.timer.as_ref().filter(|_| deadline < self.alarm.load(Relaxed)) {
            self.alarm.store(deadline, Relaxed);
            // A time of 0 would stop the timer.
            let it_value = Duration::from_nanos(deadline.max(1)).try_into().unwrap_or_default();
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            let _ = time::timerfd_settime(timer, TimerfdTimerFlags::ABSTIME, &once);
        }
    }

    pub fn add(&self, fd: impl AsFd, token: Token) -> Result<(), SetupError> {
        epoll::add(&self.set, fd, EventData::new_u64(token.pack()), EventFlags::IN)
            .doing("watch a descriptor")
    }

    /// Has each write to an eventfd end a sleep.
    pub fn add_bell(&self, fd: impl AsFd) -> Result<(), SetupError> {
        epoll::add(&self.set, fd, EventData::new_u64(BELL), EventFlags::IN | EventFlags::ET)
            .doing("watch an eventfd")
    }

    /// Closing a descriptor is not enough: a forked child's copy would keep it in the set.
    pub fn remove(&self, fd: impl AsFd) {
        let _ = epoll::delete(&self.set, fd);
    }

    /// Waits for up to `timeout` nanoseconds. A signal ends the wait early, like any other wake-up.
    pub fn wait(&self, timeout: u64, mut each: impl FnMut(Token)) {
        // Older kernels take an `int` of milliseconds. No timeout spares the kernel a timer.
        let limit = Duration::from_nanos(timeout).min(Duration::from_secs(86_400));
        let timeout = limit.try_into().ok().filter(|_| timeout != NEVER);
        let mut events = [MaybeUninit::uninit(); 256];
        if let Ok((ready, _)) = epoll::wait(&self.set, &mut events, timeout.as_ref()) {
            for event in ready {
                match { event.data }.u64() {
                    TIMER => {
                        self.timer.iter().for_each(|it| _ = rustix::io::read(it, &mut [0; 8]));
                        self.alarm.store(NEVER, Relaxed);
                    }
                    BELL => {}
                    bits => each(Token::unpack(bits)),
                }
            }
        }
    }
}
