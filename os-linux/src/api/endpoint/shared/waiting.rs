//! How threads wait on a shared endpoint.
//!
//! One of them, the *runner*, makes progress for all. The others are *followers*, which it wakes. A
//! runner that leaves calls a follower to take its place.
//!
//! A thread that only accepts clients would thus pass on every message of the busy ones. So where
//! others come to wait more often than a thread can be woken, the runner leaves the endpoint to them and
//! *stands by*: it only looks now and then whether they still come, and nobody is woken to be a runner.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::hub::{Guard, Hub};
use super::signal::{Signal, left};
use super::state::{Attempt, Runner, Sleep, State, Want};
use crate::driver::futex_wait::Slept;
use crate::driver::waiter::{Next, Wait};
use crate::sys::clock::{self, NEVER};
use crate::{Completion, Error, OpId, PeerId};

/// How long a thread stands by at a time, in nanoseconds, and how many waits must begin meanwhile.
const STANDBY: u64 = 250_000;
const BRISK: u32 = 16;
/// How often the runner lets others have the lock, before it queues for that too.
const MOST_YIELDS: usize = 64;

enum Duty {
    None,
    Runner,
    Standby,
}

/// However a thread stops waiting, the endpoint has a runner or a standby if any other waits.
struct Shift<'a> {
    hub: &'a Hub,
    duty: Duty,
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let mut state = self.hub.lock();
        match self.duty {
            Duty::None => {}
            Duty::Runner => state.runner = Runner::Nobody,
            Duty::Standby => state.has_standby = false,
        }
        state.call_follower();
    }
}

/// Counts a receive as waiting, for those who inspect the endpoint, until it is dropped.
struct Listening<'a>(Guard<'a>, Option<PeerId>);

impl<'a> Listening<'a> {
    fn new(mut state: Guard<'a>, source: Option<PeerId>) -> Self {
        state.driver().status_file.count_receiver(source, 1);
        Self(state, source)
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.driver().status_file.count_receiver(self.1, -1);
    }
}

/// The deadline for a timeout in nanoseconds.
#[inline]
pub(super) fn after(timeout: Option<u64>) -> u64 {
    timeout.filter(|&timeout| timeout != NEVER).map_or(NEVER, |it| clock::now().saturating_add(it))
}

impl Hub {
    /// Repeats an attempt until it ends, or for `timeout` nanoseconds.
    #[inline]
    pub fn block<T, E: From<Error>>(
        &self,
        timeout: Option<u64>,
        attempt: impl FnMut(&mut State) -> Attempt<Result<T, E>>,
    ) -> Option<Result<T, E>> {
        self.block_until(after(timeout), attempt)
    }

    /// A receive that finds no runner keeps the lock while it spins, and so takes its message
    /// straight from the link. It lets go as soon as another thread wants the lock.
    #[inline]
    pub(super) fn block_until<T, E: From<Error>>(
        &self,
        deadline: u64,
        mut attempt: impl FnMut(&mut State) -> Attempt<Result<T, E>>,
    ) -> Option<Result<T, E>> {
        let mut state = self.lock();
        state.keep_house();
        let (want, mut wait) = match attempt(&mut state) {
            Ok(result) => return Some(result),
            Err(want) => (want, Wait::new(deadline)),
        };
        if let Want::Message(filter) = want {
            let mut listening = Listening::new(state, filter.source());
            if listening.0.has_standby {
                self.count_wait();
            }
            while !self.is_wanted()
                && let Some(next) = listening.0.spin(&mut wait)
            {
                if matches!(next, Next::Yield) {
                    drop(listening);
                    thread::yield_now();
                    listening = Listening::new(self.lock(), filter.source());
                }
                if let Ok(result) = attempt(&mut listening.0) {
                    listening.0.driver().spinner.succeeded(&wait);
                    return Some(result);
                }
                listening.0.keep_house();
            }
        } else {
            drop(state);
        }
        self.drive(wait, self.until(attempt))
    }

    /// Runs one of this hub's futures to its end, or drops it after `timeout` nanoseconds.
    pub fn block_on<T>(&self, timeout: Option<u64>, future: impl Future<Output = T>) -> Option<T> {
        self.drive(Wait::new(after(timeout)), future)
    }

    /// Waits for an operation that borrows its buffers. At the deadline it is aborted, but any success
    /// that another thread has brought about meanwhile counts.
    pub(super) fn finish_by(&self, op: OpId, deadline: u64) -> Result<Completion, Error> {
        let mut finish = pin!(self.finish(op, true));
        self.drive(Wait::new(deadline), finish.as_mut()).unwrap_or_else(|| {
            self.with(|endpoint| endpoint.abort(op));
            self.drive(Wait::new(0), finish).unwrap_or(Err(Error::TimedOut))
        })
    }

    /// As `block_on`, for a call that may have spun already.
    #[inline(never)]
    pub(super) fn drive<T>(&self, mut wait: Wait, future: impl Future<Output = T>) -> Option<T> {
        let signal = Signal::of_this_thread();
        let (waker, mut future) = (Waker::from(signal.clone()), pin!(future));
        let (deadline, mut late) = (wait.deadline, false);
        loop {
            signal.raised.store(false, Relaxed);
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(value) => return Some(value),
                Poll::Pending if late => return None,
                Poll::Pending => {}
            }
            self.wait(&signal, std::mem::replace(&mut wait, Wait::new(deadline)));
            late = deadline != NEVER && clock::now() >= deadline;
        }
    }

    /// Returns once the signal is raised or the deadline has passed.
    fn wait(&self, signal: &Arc<Signal>, mut wait: Wait) {
        let (mut shift, deadline) = (Shift { hub: self, duty: Duty::None }, wait.deadline);
        let mut state = self.lock();
        self.count_wait();
        while !signal.raised.load(Relaxed) {
            if matches!(state.runner, Runner::Nobody) {
                (shift.duty, state.runner) = (Duty::Runner, Runner::Awake);
                let Some(mut running) = self.run(state, signal, &mut wait) else { return };
                (shift.duty, running.runner, running.has_standby) =
                    (Duty::Standby, Runner::Nobody, true);
                running.call_follower();
                drop(running);
                self.stand_by(signal, deadline);
                state = self.lock();
                (shift.duty, state.has_standby, wait) = (Duty::None, false, Wait::new(deadline));
            } else if clock::now() < deadline {
                let waiting = state.driver().config.waiting;
                signal.called.store(false, Relaxed);
                state.followers.push(signal.clone());
                drop(state);
                signal.follow(waiting, deadline);
                state = self.lock();
                state.followers.retain(|it| !Arc::ptr_eq(it, signal));
            } else {
                return;
            }
        }
    }

    /// Makes progress for all until this wait is over, or returns the lock if the runner is to stand by.
    fn run<'a>(
        &'a self,
        mut state: Guard<'a>,
        signal: &Signal,
        wait: &mut Wait,
    ) -> Option<Guard<'a>> {
        // Calls have made progress meanwhile.
        state.dispatch();
        let (mut waits, mut since) = (self.waits.load(Relaxed), None);
        loop {
            if self.waits.load(Relaxed).wrapping_sub(waits) >= BRISK && !state.has_standby {
                let now = clock::now();
                if since.replace(now).is_some_and(|since| now - since < STANDBY) {
                    return Some(state);
                }
                waits = self.waits.load(Relaxed);
            }
            let next = state.turn(wait);
            let sleep = match next {
                // Whoever has woken it raises the signal only after unlocking, which would end no sleep.
                Next::Sleep(_) if !state.is_waiting(signal) => return None,
                Next::Sleep(now) => state.arm_thread(now, &signal.has_changed),
                _ => None,
            };
            drop(state);
            if matches!(next, Next::GiveUp) || signal.raised.load(Relaxed) {
                return None;
            } else if matches!(next, Next::Yield) {
                thread::yield_now();
            }
            let slept = sleep.map(|sleep| match sleep {
                Sleep::FutexWait(futex_wait) => {
                    futex_wait.take(wait.deadline, Some(&signal.has_changed))
                }
                Sleep::OnDescriptor(start) => {
                    Slept::on_descriptors(start, self.poll_until(wait.deadline))
                }
            });
            (0..MOST_YIELDS).take_while(|_| self.is_wanted()).for_each(|_| thread::yield_now());
            state = self.lock();
            slept.into_iter().for_each(|slept| state.wake_up(slept));
        }
    }

    /// Parks for as long as other threads come to wait briskly, and this wait is not over.
    fn stand_by(&self, signal: &Signal, deadline: u64) {
        loop {
            let before = self.waits.load(Relaxed);
            thread::park_timeout(left(deadline).min(Duration::from_nanos(STANDBY)));
            let is_brisk = self.waits.load(Relaxed).wrapping_sub(before) >= BRISK;
            if !is_brisk || signal.raised.load(Relaxed) || clock::now() >= deadline {
                return;
            }
        }
    }

    /// Only the holder of the lock calls this.
    #[inline]
    fn count_wait(&self) {
        self.waits.store(self.waits.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Sleeps on the endpoint's descriptor, and returns whether that is readable.
    fn poll_until(&self, deadline: u64) -> bool {
        // SAFETY: the hub keeps the endpoint, and so its descriptor.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        let timeout = (deadline != NEVER).then(|| left(deadline).try_into().ok()).flatten();
        poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], timeout.as_ref()) == Ok(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Endpoint, Filter, SharedEndpoint};

    const LONG: Duration = Duration::from_secs(60);

    /// Pretends that threads come to wait briskly, until `is_done`.
    fn bustle(hub: &Hub, is_done: impl Fn(&State) -> bool) {
        let deadline = after(Some(clock::nanos(LONG)));
        while !is_done(&hub.lock()) {
            assert!(clock::now() < deadline);
            hub.waits.fetch_add(BRISK, Relaxed);
            hub.lock().note_change();
        }
    }

    #[test]
    fn a_standby_runs_for_the_others_once_the_busy_threads_stay_away() {
        let endpoint = SharedEndpoint::new(Endpoint::new().unwrap()).within(LONG);
        let peer = endpoint.with(Endpoint::loopback).unwrap();
        let receive = |tag| endpoint.recv_from(Filter::tag(tag), &mut []).map(|it| it.tag);
        for order in [[0, 1], [1, 0]].repeat(10) {
            thread::scope(|scope| {
                let mut threads = [0, 1].map(|tag| Some(scope.spawn(move || receive(tag))));
                bustle(&endpoint.hub, |state| state.has_standby);
                for tag in order {
                    endpoint.send(peer.tag(tag), &[]).unwrap();
                    assert_eq!(threads[tag as usize].take().unwrap().join().unwrap(), Ok(tag));
                }
            });
            assert!(!endpoint.hub.lock().has_standby);
        }
    }

    /// Starts a receive, and returns once its thread sleeps on the descriptor.
    fn sleeper(endpoint: &SharedEndpoint) -> thread::JoinHandle<Result<crate::Message, Error>> {
        let timed = endpoint.within(LONG);
        let waiting = thread::spawn(move || timed.recv(&mut []));
        while !matches!(endpoint.hub.lock().runner, Runner::Blocked) {
            thread::yield_now();
        }
        waiting
    }

    #[test]
    fn a_runner_does_not_sleep_on_for_a_wake_up_that_is_late_or_that_another_call_has_taken() {
        let endpoint = SharedEndpoint::new(Endpoint::new().unwrap());
        let (start, waiting) = (std::time::Instant::now(), sleeper(&endpoint));
        let mut state = endpoint.hub.lock();
        state.closed = true;
        state.wake_all();
        let late = std::mem::take(&mut state.woken);
        state.driver().serve();
        assert!(matches!(state.runner, Runner::Blocked));
        state.note_change();
        drop(state);
        assert_eq!(waiting.join().unwrap(), Err(Error::Cancelled));
        assert!(late.len() == 1 && start.elapsed() < LONG);
    }

    #[test]
    fn a_standby_keeps_its_deadline_however_busy_the_others_are() {
        let endpoint = SharedEndpoint::new(Endpoint::new().unwrap());
        let timed = endpoint.within(Duration::from_millis(50));
        let waiting = thread::spawn(move || timed.recv(&mut []));
        bustle(&endpoint.hub, |_| waiting.is_finished());
        assert_eq!(waiting.join().unwrap(), Err(Error::TimedOut));
    }
}
