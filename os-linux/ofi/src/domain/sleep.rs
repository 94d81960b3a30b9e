//! Sleeping on a queue or a counter.
//!
//! A sleeper waits, without the lock, on its endpoints' descriptors and on a bell. Any call may undo
//! an endpoint's arming or take the news that the sleeper awaits. So while there are sleepers, each
//! call ends by arming their endpoints again and ringing those who have news.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, epoll, eventfd, poll};
use rustix::io::Errno;

use super::{Domain, Resources, Shared};
use crate::abi::*;
use crate::error::{Code, Result, require};

/// How long a blocking call polls before it sleeps.
const SPIN: Duration = Duration::from_micros(50);
/// How often arming is tried before the endpoints count as busy.
const ARM_ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Queue(usize),
    Counter(usize),
}

/// Moves a descriptor off the standard three, which a program that has closed them may still write to.
fn raise(fd: OwnedFd) -> Result<OwnedFd> {
    let is_standard = std::os::fd::AsRawFd::as_raw_fd(&fd) < 3;
    Ok(if is_standard { rustix::io::fcntl_dupfd_cloexec(&fd, 3)? } else { fd })
}

pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Self> {
        Ok(Self(raise(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)?))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The wait object of a queue or a counter.
pub struct Waiter {
    /// An epoll set of its endpoints and the bell. Without one, a blocking call yields instead.
    set: Option<(OwnedFd, Arc<Bell>)>,
    signalled: AtomicBool,
}

impl Waiter {
    pub fn new(kind: fi_wait_obj) -> Result<Arc<Self>> {
        let set = match kind {
            FI_WAIT_NONE | FI_WAIT_YIELD => None,
            FI_WAIT_UNSPEC | FI_WAIT_FD => {
                Some((raise(epoll::create(epoll::CreateFlags::CLOEXEC)?)?, Arc::new(Bell::new()?)))
            }
            _ => return Err(Code(FI_ENOSYS)),
        };
        let waiter = Self { set, signalled: false.into() };
        waiter.set.iter().try_for_each(|(_, bell)| waiter.watch(bell))?;
        Ok(Arc::new(waiter))
    }

    pub fn fd(&self) -> Option<c_int> {
        self.set.as_ref().map(|(set, _)| set.as_raw_fd())
    }

    pub fn watch(&self, fd: impl AsFd) -> Result {
        let Some((set, _)) = &self.set else { return Ok(()) };
        Ok(epoll::add(set, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }

    /// Closing the descriptor is not enough: a forked child's copy would keep it in the set.
    pub fn forget(&self, fd: impl AsFd) {
        self.set.as_ref().inspect(|(set, _)| _ = epoll::delete(set, fd));
    }

    /// Ends one blocking call, now or when it comes.
    pub fn signal(&self) {
        self.signalled.store(true, SeqCst);
        self.set.as_ref().inspect(|(_, bell)| bell.ring());
    }

    fn take_signal(&self) -> bool {
        self.signalled.load(SeqCst) && self.signalled.swap(false, SeqCst)
    }
}

struct Sleeper {
    source: Source,
    /// The [`news`](Resources::news) that it knows.
    seen: [u64; 2],
    bell: Arc<Bell>,
}

#[derive(Default)]
pub(super) struct Sleepers {
    list: Vec<Sleeper>,
    /// Each sleeping thread has a bell of its own, so that none silences another's.
    spare: Vec<Arc<Bell>>,
}

impl Sleepers {
    #[inline(always)]
    pub fn any(&self) -> bool {
        !self.list.is_empty()
    }

    fn remove(&mut self, bell: &Arc<Bell>) {
        self.list.retain(|sleeper| !Arc::ptr_eq(&sleeper.bell, bell));
    }
}

impl Resources {
    pub fn waiter(&self, source: Source) -> &Arc<Waiter> {
        match source {
            Source::Queue(index) => &self.queues[index].waiter,
            Source::Counter(index) => &self.counters[index].waiter,
        }
    }

    /// Changes when a sleeper on `source` should look.
    fn news(&self, source: Source) -> [u64; 2] {
        match source {
            Source::Queue(index) => [u64::from(!self.queues[index].is_empty()), 0],
            Source::Counter(index) => self.counters[index].counts,
        }
    }
}

impl Domain {
    #[inline(never)]
    pub(super) fn tend_sleepers(&mut self) {
        let Self { endpoints, resources, sleepers, .. } = self;
        let mut watched = Vec::<usize>::new();
        sleepers.list.iter().for_each(|it| watched.extend(&*resources.endpoints_of(it.source)));
        watched.sort_unstable();
        watched.dedup();
        let armed = watched.into_iter().all(|index| {
            (0..ARM_ROUNDS).any(|_| {
                endpoints[index].progress(resources, false);
                endpoints[index].transom.arm()
            })
        });
        let wakes = |it: &mut Sleeper| !armed || resources.news(it.source) != it.seen;
        sleepers.list.extract_if(.., wakes).for_each(|sleeper| sleeper.bell.ring());
    }

    /// Closes a queue or a counter, unless an endpoint is bound to it.
    pub fn close_source(&mut self, source: Source) -> Result {
        require(!self.endpoints.iter().any(|(_, endpoint)| endpoint.uses(source)), FI_EBUSY)?;
        self.sleepers.list.retain(|sleeper| sleeper.source != source);
        match source {
            Source::Queue(index) => drop(self.resources.queues.remove(index)),
            Source::Counter(index) => drop(self.resources.counters.remove(index)),
        }
        Ok(())
    }

    /// `fi_trywait`: after a success, the descriptor of `source` becomes readable with any news.
    pub fn prepare_to_wait(&mut self, source: Source) -> Result {
        let waiter = self.resources.waiter(source).clone();
        let (_, bell) = waiter.set.as_ref().ok_or(Code(FI_EINVAL))?;
        self.sleepers.remove(bell);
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
        self.sleepers.list.push(Sleeper { source, seen, bell: bell.clone() });
        Ok(())
    }

    fn lie_down(&mut self, source: Source) -> Result<Arc<Bell>> {
        let bell = self.sleepers.spare.pop().map_or_else(|| Bell::new().map(Arc::new), Ok)?;
        let seen = self.resources.news(source);
        self.sleepers.list.push(Sleeper { source, seen, bell: bell.clone() });
        Ok(bell)
    }

    fn get_up(&mut self, bell: Arc<Bell>) {
        self.sleepers.remove(&bell);
        bell.silence();
        self.sleepers.spare.push(bell);
    }
}

impl Shared {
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
