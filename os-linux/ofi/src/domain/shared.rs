//! A domain behind its lock.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::lock::Lock;
use super::state::Domain;
use crate::error::Result;
use crate::resources::{Source, Waiter};

/// How long a blocking call polls before it sleeps.
const SPIN: Duration = Duration::from_micros(50);

/// A domain as its objects share it.
pub struct Shared {
    lock: Lock,
    domain: UnsafeCell<Domain>,
    /// The background thread, and the process that has it.
    pub(super) thread: Mutex<Option<(u32, JoinHandle<()>)>>,
}

// SAFETY: the lock lets one thread in at a time, and the pointers in a domain are the program's own,
// which it lends to whichever thread calls.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    /// If it is `serial`, no two calls of [`with`](Self::with) overlap.
    pub unsafe fn new(serial: bool) -> Self {
        Self { lock: Lock::new(serial), domain: UnsafeCell::default(), thread: Mutex::default() }
    }

    /// Runs a data call: a transfer, or a use of a queue or a counter.
    ///
    /// # Safety
    /// `call` does not enter the domain again.
    #[inline(always)]
    pub unsafe fn with<T>(&self, call: impl FnOnce(&mut Domain) -> T) -> T {
        let _guard = self.lock.for_data();
        // SAFETY: no other thread is here, and this one only once.
        unsafe { &mut *self.domain.get() }.run(call)
    }

    /// Runs any other call, which libfabric allows in any thread at any time.
    ///
    /// # Safety
    /// As for [`with`](Self::with).
    pub unsafe fn control<T>(&self, call: impl FnOnce(&mut Domain) -> T) -> T {
        let _guard = self.lock.for_control();
        // SAFETY: no other thread is here, and this one only once.
        unsafe { &mut *self.domain.get() }.run(call)
    }

    /// Repeats `attempt`, which must make progress, until it has a result. Returns `None` after a
    /// signal, or after `timeout` milliseconds unless that is negative.
    ///
    /// # Safety
    /// As for [`with`](Self::with).
    pub unsafe fn block<T>(
        &self,
        (source, waiter): (Source, &Waiter),
        timeout: c_int,
        mut attempt: impl FnMut(&mut Domain) -> Option<T>,
    ) -> Result<Option<T>> {
        // SAFETY: the caller vouches for `attempt`, and the other calls here stay in the domain.
        unsafe {
            if let Some(done) = self.with(&mut attempt) {
                return Ok(Some(done));
            }
            let mut woke = Instant::now();
            let deadline = u64::try_from(timeout).ok().map(|ms| woke + Duration::from_millis(ms));
            loop {
                let now = Instant::now();
                let set = waiter.set.as_ref().filter(|_| now > woke + SPIN);
                // Before the look at the signal, whose ring must not be lost.
                set.inspect(|(_, bell)| bell.silence());
                if waiter.take_signal() || deadline.is_some_and(|deadline| now >= deadline) {
                    return Ok(self.with(attempt));
                }
                let (done, bell) = self.with(|domain| match (attempt(domain), set) {
                    (None, Some(_)) => domain.lie_down(source).map(|bell| (None, Some(bell))),
                    (done, _) => Ok((done, None)),
                })?;
                if done.is_some() {
                    return Ok(done);
                } else if let Some(((set, _), bell)) = set.zip(bell) {
                    let left = deadline.and_then(|deadline| (deadline - now).try_into().ok());
                    let fds = [set.as_fd(), bell.as_fd()];
                    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
                    let interrupted = poll(&mut fds, left.as_ref()) == Err(Errno::INTR);
                    self.with(|domain| domain.get_up(bell));
                    // A counter's wait has no result that could say so.
                    if interrupted && matches!(source, Source::Queue(_)) {
                        return Ok(self.with(attempt));
                    }
                    woke = Instant::now();
                }
            }
        }
    }
}
