//! Sleeping on a queue or a counter.
//!
//! A sleeper waits, without the lock, on its endpoints' descriptors and on a bell. Any call may undo
//! an endpoint's arming or take the news that the sleeper awaits. So while there are sleepers, each
//! call ends by arming their endpoints again and ringing those who have news.

use std::sync::Arc;

use super::state::{Domain, Sleeper};
use crate::abi::*;
use crate::error::{Code, Result};
use crate::resources::{Bell, Source};

/// How often arming is tried before the endpoints count as busy.
const ARM_ROUNDS: usize = 4;

impl Domain {
    #[inline(always)]
    pub(super) fn run<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let result = call(self);
        if !self.sleepers.is_empty() {
            self.tend_sleepers();
        }
        result
    }

    fn remove_sleeper(&mut self, bell: &Arc<Bell>) {
        self.sleepers.retain(|sleeper| !Arc::ptr_eq(&sleeper.bell, bell));
    }

    #[inline(never)]
    fn tend_sleepers(&mut self) {
        let Self { endpoints, resources, sleepers, .. } = self;
        let mut watched = Vec::<usize>::new();
        sleepers.iter().for_each(|it| watched.extend(&*resources.endpoints_of(it.source)));
        watched.sort_unstable();
        watched.dedup();
        let armed = watched
            .into_iter()
            .all(|index| (0..ARM_ROUNDS).any(|_| endpoints[index].arm(resources)));
        let wakes = |it: &mut Sleeper| !armed || resources.news(it.source) != it.seen;
        sleepers.extract_if(.., wakes).for_each(|sleeper| sleeper.bell.ring());
    }

    /// `fi_trywait`: after a success, the descriptor of `source` becomes readable with any news.
    pub fn prepare_to_wait(&mut self, source: Source) -> Result {
        let waiter = self.resources.waiter(source).clone();
        let (_, bell) = waiter.set.as_ref().ok_or(Code(FI_EINVAL))?;
        self.remove_sleeper(bell);
        self.progress(source, false);
        let seen = match source {
            Source::Queue(_) => [0; 2],
            Source::Counter(index) => {
                let counter = &mut self.resources.counters[index];
                std::mem::replace(&mut counter.seen, counter.counts)
            }
        };
        bell.silence();
        if waiter.take_signal() || self.resources.news(source) != seen {
            return Err(Code(FI_EAGAIN));
        }
        self.sleepers.push(Sleeper { source, seen, bell: bell.clone() });
        Ok(())
    }

    pub(super) fn lie_down(&mut self, source: Source) -> Result<Arc<Bell>> {
        let bell = self.spare_bells.pop().map_or_else(|| Bell::new().map(Arc::new), Ok)?;
        let seen = self.resources.news(source);
        self.sleepers.push(Sleeper { source, seen, bell: bell.clone() });
        Ok(bell)
    }

    pub(super) fn get_up(&mut self, bell: Arc<Bell>) {
        self.remove_sleeper(&bell);
        bell.silence();
        self.spare_bells.push(bell);
    }
}
