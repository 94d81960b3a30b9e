//! A domain's thread, for what must go on while the program makes no call.
//!
//! An inject counts as sent when its call returns, even if it has had to wait for room or for its link.
//! And peers on the network must be able to tell a rank that computes from one that has died. The
//! thread starts with the first such need, and without a network it sleeps while there is no backlog.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::shared::Shared;
use super::state::Domain;
use crate::limits::LINGER;
use crate::network::TICK;
use crate::settings::announce;

/// The pause after a visit that has moved something. It doubles after each that has not.
const SHORTEST: Duration = Duration::from_micros(500);
const LONGEST: Duration = Duration::from_millis(16);
/// The most rounds of progress on one endpoint while the lock is held.
const ROUNDS: usize = 64;
/// How long an exit waits for a look at the network. One from a signal handler may itself hold the
/// domain's lock.
const LOOK: Duration = Duration::from_secs(1);

/// Each thread holds this while it works. It is `false` once libfabric has begun to shut down.
static RUNNING: RwLock<bool> = RwLock::new(true);

/// How many domains' threads are visiting, and how many have a network that an exit has them look at.
static ATTENDED: AtomicUsize = AtomicUsize::new(0);
static UNSEEN: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The process that has them.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Gives the threads time for their backlogs, when the program exits with endpoints open.
extern "C" fn drain_all() {
    IS_EXITING.store(true, SeqCst);
    let start = Instant::now();
    let is_running = || RUNNING.try_read().is_ok_and(|running| *running);
    let is_busy =
        || UNSEEN.load(SeqCst) != 0 && start.elapsed() < LOOK || ATTENDED.load(SeqCst) != 0;
    while PROCESS.load(SeqCst) == std::process::id() && is_busy() && is_running() {
        if start.elapsed() > LINGER {
            return announce(format_args!(
                "at exit, after {LINGER:?} a peer had not taken all that was sent"
            ));
        }
        std::thread::sleep(SHORTEST);
    }
}

/// Keeps the threads of the domains that are still open from calling a provider that has gone.
pub extern "C" fn stop_all() {
    // In a forked child, the lock may be held by a thread that is not there.
    for _ in 0..1000 {
        match RUNNING.try_write() {
            Ok(mut running) => return *running = false,
            Err(_) => std::thread::sleep(Duration::from_micros(100)),
        }
    }
}

/// Counts in [`UNSEEN`] while it lives.
struct Unseen;

impl Unseen {
    fn new() -> Self {
        UNSEEN.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Unseen {
    fn drop(&mut self) {
        UNSEEN.fetch_sub(1, SeqCst);
    }
}

impl Domain {
    /// Returns whether anything moved, and whether there is a network.
    fn work_in_background(&mut self, ticks: bool, is_exiting: bool) -> (bool, bool) {
        let (mut moved, mut has_backlog, mut has_network) = (false, false, false);
        for (_, endpoint) in self.endpoints.iter_mut().filter(|(_, it)| it.is_enabled()) {
            // A program that polls needs no help, and its buffers are better left to its own thread.
            let is_left_alone = !std::mem::take(&mut endpoint.was_polled);
            if ticks {
                endpoint.tick(&self.resources);
            }
            has_backlog |= is_exiting && endpoint.network.as_mut().is_some_and(|it| it.settle_up());
            let is_due = if endpoint.network.is_some() {
                ticks || is_left_alone
            } else {
                is_left_alone && endpoint.has_backlog()
            };
            if is_due {
                let rounds =
                    (0..ROUNDS).take_while(|_| endpoint.advance(&mut self.resources, true));
                moved |= rounds.count() != 0 && is_left_alone;
            }
            has_backlog |= endpoint.has_backlog();
            has_network |= endpoint.network.is_some();
        }
        // Waking costs more than a visit, so it stays for a program that keeps asking.
        let was_asked = std::mem::take(&mut self.resources.was_asked);
        self.set_attended(has_backlog || moved || was_asked);
        (moved, has_network)
    }

    fn set_attended(&mut self, now: bool) {
        match (std::mem::replace(&mut self.resources.is_attended, now), now) {
            (false, true) => _ = ATTENDED.fetch_add(1, SeqCst),
            (true, false) => _ = ATTENDED.fetch_sub(1, SeqCst),
            _ => {}
        }
    }
}

impl Shared {
    /// Lets the domain's endpoints start and wake the thread.
    pub fn allow_background(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        let wake = Box::new(move || weak.upgrade().into_iter().for_each(Self::wake_background));
        // SAFETY: this stays in the domain.
        unsafe { self.control(|domain| domain.resources.background = Some(wake)) };
    }

    fn wake_background(self: Arc<Self>) {
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        ATTENDED.fetch_add(1, SeqCst);
        if let Some((_, running)) = &*thread {
            return running.thread().unpark();
        }
        match PROCESS.swap(std::process::id(), SeqCst) {
            // SAFETY: the provider is never unmapped.
            0 => _ = unsafe { libc::atexit(drain_all) },
            // A forked child has its parent's count, but not its threads.
            parent if parent != std::process::id() => UNSEEN.store(0, SeqCst),
            _ => {}
        }
        let (shared, builder) =
            (self.clone(), std::thread::Builder::new().name("transom-ofi".into()));
        let started = without_signals(|| builder.spawn(move || shared.run_background()));
        let started = started.inspect_err(|why| {
            announce(format_args!("no background thread, so only calls make progress: {why}"))
        });
        *thread = started.ok().map(|running| (std::process::id(), running));
    }

    fn run_background(&self) {
        let (mut pause, mut next_tick) = (Some(SHORTEST), Instant::now() + TICK);
        let mut _unseen = None;
        loop {
            match pause {
                Some(pause) => std::thread::park_timeout(pause),
                None => std::thread::park(),
            }
            let ticks = Instant::now() >= next_tick;
            if ticks {
                next_tick = Instant::now() + TICK;
            }
            let running = RUNNING.read().unwrap_or_else(PoisonError::into_inner);
            let work = |domain: &mut Domain| {
                domain.resources.background.as_ref()?;
                let is_exiting = IS_EXITING.load(SeqCst);
                let (moved, has_network) =
                    domain.unasked(|it| it.work_in_background(ticks, is_exiting));
                // No call says that the network provider has yet to send a packet, so an exit waits for a look.
                _unseen = (has_network && !is_exiting).then(Unseen::new);
                Some(((moved, has_network), domain.resources.is_attended))
            };
            // SAFETY: `work` stays in the domain.
            let found = running.then(|| unsafe { self.control(work) }).flatten();
            let Some(((moved, has_network), is_attended)) = found else { return };
            pause = match pause {
                _ if !is_attended => {
                    has_network.then(|| next_tick.saturating_duration_since(Instant::now()))
                }
                Some(pause) if !moved && pause <= LONGEST => {
                    Some((pause * 2).clamp(SHORTEST, LONGEST))
                }
                _ => Some(SHORTEST),
            };
        }
    }

    /// Ends the thread if it is all that uses the domain beside the caller, and returns whether it is.
    pub fn end_background(self: &Arc<Self>) -> bool {
        let lock = || self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        if Arc::strong_count(self) != 1 + usize::from(lock().is_some()) {
            return false;
        }
        // SAFETY: this stays in the domain.
        unsafe {
            self.control(|domain| {
                domain.resources.background = None;
                domain.set_attended(false);
            });
        }
        let thread = lock().take();
        match thread {
            Some((process, running)) if process == std::process::id() => {
                running.thread().unpark();
                let _ = running.join();
            }
            // A forked child has the handle, but not the thread.
            other => std::mem::forget(other),
        }
        true
    }
}

/// Runs `start` with all signals blocked, so that its thread takes none of the program's.
fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: zeros make a set, and each call gets valid ones.
    unsafe {
        let (mut all, mut former) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut former);
        let result = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, &former, std::ptr::null_mut());
        result
    }
}
