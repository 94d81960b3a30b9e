//! How a thread that waits on a shared endpoint hears from the others.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::Duration;

use crate::driver::waiter::{Next, Spinner, Wait};
use crate::sys::clock;
use crate::{Config, Waiting};

/// Its flags are only hints to look: the endpoint's lock orders all else.
pub(super) struct Signal {
    thread: Thread,
    /// Whether its want may be met.
    pub raised: AtomicBool,
    /// Whether the endpoint may need it as a runner.
    pub called: AtomicBool,
    /// What ends its futex waits.
    pub has_changed: Arc<AtomicU32>,
}

thread_local! {
    static SIGNAL: Arc<Signal> = Signal::new();
    /// What this thread has learned about spinning as a follower, and under which setting.
    static SPINNER: Cell<Option<(Waiting, Spinner)>> = const { Cell::new(None) };
}

/// The time until a deadline.
pub(super) fn left(deadline: u64) -> Duration {
    // Older kernels take an `int` of milliseconds.
    Duration::from_nanos(deadline.saturating_sub(clock::now())).min(Duration::from_secs(86_400))
}

impl Signal {
    fn new() -> Arc<Self> {
        let (raised, called, has_changed) = Default::default();
        Arc::new(Self { thread: thread::current(), raised, called, has_changed })
    }

    pub fn of_this_thread() -> Arc<Self> {
        SIGNAL.try_with(Arc::clone).unwrap_or_else(|_| Self::new())
    }

    /// Calls its thread, which hears of that only while it spins, unless this also `unparks` it.
    pub fn call(&self, unparks: bool) {
        self.called.store(true, Relaxed);
        if unparks {
            self.thread.unpark();
        }
    }

    /// Spins and then parks until it is raised or called, or the deadline has passed. It may return early.
    pub fn follow(&self, waiting: Waiting, deadline: u64) {
        // One core for each endpoint is all that polling may take.
        let waiting = if waiting == Waiting::BusyPoll { Config::WAITING } else { waiting };
        let known = SPINNER.try_with(Cell::take).ok().flatten().filter(|it| it.0 == waiting);
        let (mut spinner, mut wait) =
            (known.map_or_else(|| Spinner::new(waiting), |it| it.1), Wait::new(deadline));
        loop {
            if self.raised.load(Relaxed) || self.called.load(Relaxed) {
                break spinner.succeeded(&wait);
            }
            match spinner.next(&mut wait, false) {
                Next::Poll => std::hint::spin_loop(),
                Next::Yield => thread::yield_now(),
                Next::Sleep(_) => break thread::park_timeout(left(deadline)),
                Next::GiveUp => break,
            }
        }
        let _ = SPINNER.try_with(|it| it.set(Some((waiting, spinner))));
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raised.store(true, Relaxed);
        self.thread.unpark();
    }
}
