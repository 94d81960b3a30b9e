//! The lock around a shared endpoint, and attempts as futures.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::{Context, Poll, Waker};

use super::state::{Attempt, Runner, State, Ticket};
use crate::sys::fork::Maker;
use crate::{Endpoint, Error};

pub(crate) struct Hub {
    state: Mutex<State>,
    /// How many wait for the lock, which a spinning runner would otherwise take again at once.
    queued: AtomicU32,
    /// How many waits threads have begun.
    pub(super) waits: AtomicU32,
    descriptor: RawFd,
    /// The endpoint's, outside the lock: in a forked child, a thread that is gone may hold that.
    pub maker: Maker,
}

/// Wakes those who are due only after unlocking, because a waker may run anybody's code.
pub(crate) struct Guard<'a>(Option<MutexGuard<'a, State>>);

impl Deref for Guard<'_> {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        self.0.as_ref().expect("it is there until the drop")
    }
}

impl DerefMut for Guard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("it is there until the drop")
    }
}

impl Guard<'_> {
    #[cold]
    fn unlock_and_wake(&mut self) {
        let woken = std::mem::take(&mut self.woken);
        self.0 = None;
        woken.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.woken.is_empty() {
            self.unlock_and_wake();
        }
    }
}

/// Gives the place up if the call is dropped.
struct Waiting<'a>(&'a Hub, Ticket);

impl Drop for Waiting<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.1.0.is_some() && self.0.maker.is_here() {
            self.0.lock().leave(&mut self.1);
        }
    }
}

impl Hub {
    pub(super) fn new(endpoint: Endpoint, runner: Runner) -> Self {
        let (descriptor, maker) = (endpoint.as_raw_fd(), endpoint.maker);
        let (queued, waits) = Default::default();
        Self { state: State::new(endpoint, runner).into(), queued, waits, descriptor, maker }
    }

    /// A panic in a handler leaves the endpoint usable, so the lock is not poisoned by it.
    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        Guard(Some(match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(state)) => state.into_inner(),
            Err(TryLockError::WouldBlock) => self.queue(),
        }))
    }

    #[cold]
    fn queue(&self) -> MutexGuard<'_, State> {
        self.queued.fetch_add(1, Relaxed);
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.queued.fetch_sub(1, Relaxed);
        state
    }

    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.queued.load(Relaxed) != 0
    }

    /// Runs any call of the endpoint's, and has the runner look at what that has changed.
    pub fn with<T>(&self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        self.lock().lend(call)
    }

    /// Makes one attempt. If that wants something, the task is woken when it has come.
    #[inline]
    pub fn poll<T, E: From<Error>>(
        &self,
        ticket: &mut Ticket,
        cx: &Context,
        attempt: impl FnOnce(&mut State) -> Attempt<Result<T, E>>,
    ) -> Poll<Result<T, E>> {
        let mut state = self.lock();
        state.leave(ticket);
        state.keep_house();
        match attempt(&mut state) {
            Ok(result) => Poll::Ready(result),
            Err(_) if state.closed => Poll::Ready(Err(Error::Cancelled.into())),
            Err(want) => {
                state.enter(ticket, want, cx.waker());
                Poll::Pending
            }
        }
    }

    /// Repeats an attempt until it ends, or the endpoint is closed.
    #[inline]
    pub async fn until<T, E: From<Error>>(
        &self,
        mut attempt: impl FnMut(&mut State) -> Attempt<Result<T, E>>,
    ) -> Result<T, E> {
        let mut waiting = Waiting(self, Ticket::default());
        poll_fn(|cx| self.poll(&mut waiting.1, cx, &mut attempt)).await
    }
}

impl AsRawFd for Hub {
    fn as_raw_fd(&self) -> RawFd {
        self.descriptor
    }
}
