//! How long operations have been open, though none carries a time: that would cost each a clock read.

use std::collections::VecDeque;

/// The most marks that are kept. Beyond it every second one goes, and old ages get coarser.
const MOST: usize = 1024;

/// Pairs of an operation's serial number, and a time by which it and all before it had been accepted.
pub(super) struct Ages(VecDeque<(u64, u64)>);

impl Default for Ages {
    /// With room for the first marks, which would otherwise allocate in the middle of an exchange.
    fn default() -> Self {
        Self(VecDeque::with_capacity(16))
    }
}

impl Ages {
    pub fn mark(&mut self, serial: u64, now: u64) {
        if self.0.len() == MOST {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        if self.0.back().is_none_or(|&(last, _)| last != serial) {
            self.0.push_back((serial, now));
        }
    }

    /// The first time at which an operation was known to be there.
    pub fn since(&self, serial: u64) -> Option<u64> {
        Some(self.0.get(self.0.partition_point(|&(mark, _)| mark < serial))?.1)
    }

    /// Forgets what only concerns the operations before this one.
    pub fn keep_from(&mut self, serial: u64) {
        self.0.drain(..self.0.partition_point(|&(mark, _)| mark < serial));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_keeps_its_age_however_many_follow() {
        let mut ages = Ages::default();
        (1..100_000).for_each(|step| ages.mark(step * 10, step));
        assert_eq!(
            [ages.since(7), ages.since(999_990), ages.since(999_991)],
            [Some(1), Some(99_999), None]
        );
        assert!(ages.0.len() <= MOST);
        ages.keep_from(999_990);
        assert_eq!(ages.0.len(), 1);
    }
}
