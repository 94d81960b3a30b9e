//! Waiting, and the order in which events are told.

use transom_core::endpoint;

use super::Driver;
use super::waiter::{Next, Wait};
use crate::{Completion, Event};

/// How often a wait takes the shortcut, before it looks at its deadline.
const SHORTCUTS: u32 = 8;

/// What one try at a blocking call gave.
pub(crate) enum Attempt<T> {
    Done(T),
    /// Not yet. It says whether anything else moved.
    Again(bool),
}

impl Driver {
    /// Serves the descriptors and the other links if that is due. Every call passes through here.
    #[inline(always)]
    pub fn tick(&mut self) -> bool {
        if self.ticker.is_due() || self.engine.has_ended() {
            return self.keep_house();
        }
        self.carriers.is_busy() && self.poll_carriers()
    }

    #[inline(never)]
    fn keep_house(&mut self) -> bool {
        let moved = self.serve(0) | self.engine.progress();
        self.board.publish_if_due(&mut self.engine);
        moved
    }

    /// Repeats `attempt`, which must make progress, until it is done or the deadline has passed.
    #[inline(always)]
    pub fn block<T>(
        &mut self,
        deadline: u64,
        mut attempt: impl FnMut(&mut Self) -> Attempt<T>,
    ) -> Option<T> {
        let mut wait = Wait::new(deadline);
        loop {
            let moved = match attempt(self) {
                Attempt::Done(value) => {
                    self.spinner.succeeded(&wait);
                    return Some(value);
                }
                Attempt::Again(moved) => moved,
            };
            self.panics.resume();
            if moved {
                self.ticker.hurry();
            }
            // News from housekeeping needs another attempt before any sleep.
            let moved = self.tick() | moved;
            match self.spinner.next(&mut wait, moved) {
                Next::Poll => {}
                Next::Sleep(now) => self.sleep(now, deadline),
                Next::GiveUp => return None,
            }
        }
    }

    #[inline(never)]
    fn sleep(&mut self, now: u64, deadline: u64) {
        if let Some(until) = self.prepare_to_sleep(now) {
            self.serve(until.min(deadline).saturating_sub(now));
        }
    }

    /// Makes progress until `look` finds something, or the deadline has passed.
    #[inline(always)]
    pub fn watch<T>(
        &mut self,
        deadline: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..SHORTCUTS {
            if let Some(found) = look(self) {
                return Some(found);
            }
            if !self.engine.serve_short(self.spinner.tight_polls()) {
                break;
            }
        }
        self.watch_slowly(deadline, look)
    }

    #[inline(never)]
    fn watch_slowly<T>(
        &mut self,
        deadline: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let found = look(self).or_else(|| {
            self.block(deadline, |driver| {
                let moved = driver.engine.progress();
                look(driver).map_or(Attempt::Again(moved), Attempt::Done)
            })
        });
        found.or_else(|| look(self))
    }

    #[inline(always)]
    pub fn completion(&mut self, done: endpoint::Completion) -> Completion {
        let endpoint::Completion { op, result, offset, more, data, .. } = done;
        let buffer = if more { Vec::new() } else { self.held.take(op) };
        Completion { op, result, buffer, offset, more, data }
    }

    #[inline]
    pub fn event(&mut self) -> Option<Event> {
        self.tick();
        self.queued_event()
    }

    #[inline]
    pub fn queued_event(&mut self) -> Option<Event> {
        if let Some(event) = self.early_event() {
            return Some(event);
        }
        if let Some(done) = self.engine.next_completion() {
            return Some(Event::Completed(self.completion(done)));
        }
        self.late_event()
    }

    /// An event that comes before all completions.
    #[inline]
    pub fn early_event(&mut self) -> Option<Event> {
        // A write takes effect before any later message is delivered, so its event comes first too.
        self.notices.arrival().or_else(|| self.engine.take_written().map(Event::Written))
    }

    /// One that comes after them.
    #[inline]
    pub fn late_event(&mut self) -> Option<Event> {
        let room = self.engine.take_room().map(Event::Room);
        room.or_else(|| self.engine.take_unknown_id().map(Event::UnknownId))
            .or_else(|| self.notices.departure())
    }
}
