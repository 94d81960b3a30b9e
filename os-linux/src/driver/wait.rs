//! Waiting, and the order in which events are told.

use transom_core::endpoint;

use super::Driver;
use super::engine::Engine;
use super::waiter::{Next, Wait};
use crate::Filter;
use crate::{Completion, Event};

/// How many steps a wait takes, before it looks at its deadline and makes full progress. A step may
/// copy megabytes, so after the first few it also stops when the clock has ticked.
const STEPS: usize = 64;
const SURE_STEPS: usize = 4;

/// What one try at a blocking call gave.
pub(crate) enum Attempt<T> {
    Done(T),
    /// Not yet. It says whether anything else moved.
    Again(bool),
}

#[inline(always)]
pub(crate) fn with_buffer(done: endpoint::Completion, buffer: Vec<u8>) -> Completion {
    let endpoint::Completion { op, result, offset, more, data, .. } = done;
    Completion { op, result, buffer, offset, more, data }
}

impl Driver {
    /// Serves the descriptors and the other links if that is due. Every call passes through here.
    #[inline]
    pub fn tick(&mut self) -> bool {
        self.ticker.may_be_due() && self.keep_house()
    }

    /// As `tick`, after progress that may have ended a link.
    #[inline]
    pub fn tick_and_reap(&mut self) -> bool {
        if self.engine.has_ended() { self.keep_house() } else { self.tick() }
    }

    /// Polls briefly for a frame, unless a stored message is for this receive. Returns whether one has come.
    #[inline]
    pub fn await_frame_for(&mut self, filter: Filter) -> bool {
        !self.engine.has_stored(&filter) && self.await_frame()
    }

    #[inline(always)]
    fn await_frame(&mut self) -> bool {
        self.spinner.poll_tightly(|polls| self.engine.await_frame(polls))
    }

    #[cold]
    fn keep_house(&mut self) -> bool {
        if !self.ticker.is_due() && !self.engine.has_ended() {
            return self.carriers.is_busy() && self.poll_carriers();
        }
        let moved = self.serve() | self.engine.tend();
        self.status_file.publish_if_due(&mut self.engine);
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
            // News from housekeeping needs another attempt before any sleep.
            let moved = self.tick_and_reap() | moved;
            match self.spinner.next(&mut wait, moved) {
                Next::Poll => self.ticker.check(&wait),
                Next::Yield => std::thread::yield_now(),
                Next::Sleep(now) => self.sleep(now, deadline),
                Next::GiveUp => return None,
            }
        }
    }

    /// Takes one frame, for which it polls briefly. Returns whether anything moved.
    ///
    /// A frame that had to be waited for takes the same short way back, which decides the latency.
    #[inline(always)]
    pub fn step(&mut self) -> bool {
        self.engine.step() || self.await_and_step()
    }

    #[inline(never)]
    fn await_and_step(&mut self) -> bool {
        self.await_frame() && self.engine.step()
    }

    /// Makes progress until `look` finds something, or the deadline has passed.
    #[inline(always)]
    pub fn watch<T>(
        &mut self,
        deadline: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if let Some(found) = look(self) {
            return Some(found);
        }
        if !self.step() {
            return self.keep_watching(deadline, false, look);
        }
        look(self).or_else(|| self.keep_watching(deadline, true, look))
    }

    /// As `watch`, after a step. `moved` says whether more of those are worth a try.
    #[inline(never)]
    pub fn keep_watching<T>(
        &mut self,
        deadline: u64,
        mut moved: bool,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let found = self.block(deadline, |driver| {
            let mut steps = 0;
            while moved && (steps < SURE_STEPS || steps < STEPS && !driver.ticker.may_be_due()) {
                if let Some(found) = look(driver) {
                    return Attempt::Done(found);
                }
                moved = driver.engine.step_on() || driver.await_and_step();
                steps += usize::from(moved);
            }
            if let Some(found) = look(driver) {
                return Attempt::Done(found);
            }
            moved |= driver.engine.progress();
            look(driver).map_or(Attempt::Again(moved || steps != 0), Attempt::Done)
        });
        found.or_else(|| look(self))
    }

    #[inline(always)]
    pub fn completion(&mut self, done: endpoint::Completion) -> Completion {
        with_buffer(done, self.buffer_of(&done))
    }

    #[inline(always)]
    pub fn buffer_of(&mut self, done: &endpoint::Completion) -> Vec<u8> {
        if done.more { Vec::new() } else { self.held.take(done.op) }
    }

    #[inline]
    pub fn event(&mut self) -> Option<Event> {
        self.tick_and_reap();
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

    /// The engine, unless such an event must be told before its completions.
    #[inline(always)]
    pub fn in_turn(&mut self) -> Option<&mut Engine> {
        (!self.notices.has_arrival() && !self.engine.has_written()).then_some(&mut self.engine)
    }

    /// One that comes after them.
    #[inline]
    pub fn late_event(&mut self) -> Option<Event> {
        let room = self.engine.take_room().map(Event::Room);
        room.or_else(|| self.engine.take_unknown_id().map(Event::UnknownId))
            .or_else(|| self.notices.departure())
    }
}
