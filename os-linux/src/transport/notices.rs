//! The events about peers, until the user takes them.

use std::collections::VecDeque;

use crate::Event;

/// The most arrivals, and the most departures, that wait for a user who does not ask for events.
const MAX_NOTICES: usize = 4096;

/// The events about peers that have not been taken.
#[derive(Default)]
pub(crate) struct Notices {
    arrivals: VecDeque<Event>,
    departures: VecDeque<Event>,
    missed: usize,
    count: u32,
}

impl Notices {
    pub fn push(&mut self, event: Event) {
        #[cfg(feature = "log")]
        super::logging::notice(&event);
        let left = matches!(event, Event::Left(..));
        let queue = if left { &mut self.departures } else { &mut self.arrivals };
        if queue.len() == MAX_NOTICES {
            queue.pop_front();
            self.missed += 1;
        }
        queue.push_back(event);
        self.count = self.count.wrapping_add(1);
    }

    /// Changes with each one that comes.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Whether [`arrival`](Self::arrival) has anything.
    #[inline(always)]
    pub fn has_arrival(&self) -> bool {
        self.missed != 0 || !self.arrivals.is_empty()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_arrival() && self.departures.is_empty()
    }

    #[inline]
    pub fn arrival(&mut self) -> Option<Event> {
        match std::mem::take(&mut self.missed) {
            0 => self.arrivals.pop_front(),
            missed => Some(Event::Missed(missed)),
        }
    }

    pub fn departure(&mut self) -> Option<Event> {
        self.departures.pop_front()
    }
}
