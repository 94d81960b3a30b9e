//! Sleeping: on the peers' futexes where a [futex wait](super::futex_wait) is due, and else on the descriptors.

use std::sync::Arc;

use transom_core::endpoint;

use super::Driver;
use super::futex_wait::{FutexWait, Slept};
use crate::sys::clock::NEVER;
use crate::transport::interface::Transport;

impl Driver {
    /// Returns when there may be work, and at the latest at the deadline.
    #[inline(never)]
    pub(super) fn sleep(&mut self, now: u64, deadline: u64) {
        if !self.ready.is_empty() || self.engine.has_ended() {
            self.reap();
            self.serve_ready();
        } else if let Some(futex_wait) = self.begin_futex_wait(now, false) {
            if let Some(until) = self.prepare_to_sleep(now) {
                self.wake_up(futex_wait.take(until.min(deadline), None));
            }
        } else if let Some(until) = self.prepare_for_descriptors(now) {
            let until = until.min(deadline);
            self.await_descriptors(if until == NEVER { NEVER } else { until.saturating_sub(now) });
            self.wake_up(Slept::on_descriptors(now, !self.ready.is_empty()));
            // A frame needs no read of its ring, which can wait until the next sleep.
            if !self.ready.iter().any(|&token| self.local.has_frame(&mut self.engine, token)) {
                self.serve_ready();
            }
        }
    }

    /// Asks the peers to use their futexes, if a futex wait is due and nobody has another way to ring.
    /// [`prepare_to_sleep`](Self::prepare_to_sleep) must follow.
    pub fn begin_futex_wait(&mut self, now: u64, shared: bool) -> Option<FutexWait> {
        let (most, until) = self.futex_waits.allow(now, self.notices.count(), shared)?;
        let has_guards = self.dropped.as_ref().is_some_and(|it| Arc::strong_count(it) > 1);
        (self.windows.is_empty() && self.carriers.is_empty() && !has_guards).then_some(())?;
        let words = self.local.begin_futex_wait(&mut self.engine, most)?;
        Some(FutexWait { words, start: now, until })
    }

    /// Follows each sleep. After a futex wait that has run out, it serves the descriptors and returns
    /// whether they had news.
    pub fn wake_up(&mut self, slept: Slept) -> bool {
        self.futex_waits.note(slept) && self.serve()
    }

    /// [`prepare_to_sleep`](Self::prepare_to_sleep), with every ring on a descriptor.
    pub fn prepare_for_descriptors(&mut self, now: u64) -> Option<u64> {
        self.local.end_futex_waits(&mut self.engine);
        self.prepare_to_sleep(now)
    }

    /// Asks the peers to ring. Returns when to wake if none does, unless there is work now.
    pub fn prepare_to_sleep(&mut self, now: u64) -> Option<u64> {
        if self.release_dropped() {
            return None;
        }
        self.status_file.publish_soon(&mut self.engine, &self.poller, now);
        let until = match self.engine.arm(now) {
            endpoint::Wait::No => return None,
            endpoint::Wait::Until(recheck) => recheck,
            endpoint::Wait::ForDoorbell => NEVER,
        };
        let all: [&dyn Transport; 3] = [&self.local, &self.windows, &self.carriers];
        Some(all.iter().fold(until.min(self.engine.trim_due()), |until, it| {
            until.min(it.deadline(&self.poller, now))
        }))
    }
}
