//! Who waits for what on a shared endpoint, and the runner's turn.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

use transom_core::link::out_of_line;

use super::marks::Marks;
use super::signal::Signal;
use crate::driver::Driver;
use crate::driver::futex_wait::{FutexWait, Slept};
use crate::driver::waiter::{Next, Wait};
use crate::sys::clock::{self, NEVER};
use crate::sys::futex;
use crate::{Completion, Endpoint, Error, Event, Filter, Message, OpId, PeerId};

/// A call's place among those who wait.
#[derive(Default)]
pub(crate) struct Ticket(pub(super) Option<u64>);

pub(super) struct Fetch {
    pub op: OpId,
    /// The message, and the filter that matched it.
    pub message: Message,
    pub taker: Filter,
    /// Its place in the order of arrival, by which the fetches are sorted.
    pub serial: u64,
    /// How many frames had come from its sender, and when that was first seen.
    pub heard: Option<(u32, u64)>,
}

/// From this many waiting calls on, only the runner polls the links.
const MOST_WAITERS: usize = 8;
/// Enough for a burst of short messages from a peer, or one long one. Its receiver runs next.
const STORED_IN_A_TURN: u32 = 16 << 10;

/// What makes another attempt worthwhile.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    Message(Filter),
    Completion(OpId),
    /// Room at this peer, or its end.
    Room(PeerId),
    /// That [`State::is_delivered`] holds for this peer.
    Delivery(PeerId),
    Event,
    /// A count of notices other than this one, or else this time.
    Notice(u32, u64),
}

pub(crate) type Attempt<T> = Result<T, Want>;

pub(super) enum Runner {
    /// No thread waits, or one stands by.
    Nobody,
    Awake,
    /// A thread sleeps on the descriptor.
    Blocked,
    /// A thread waits on futexes, and also on this word while it holds 0.
    OnFutex(Arc<AtomicU32>),
    /// A task sleeps on the descriptor, or is about to.
    #[cfg(feature = "tokio")]
    Parked(Option<Waker>),
}

/// How a thread that runs is to sleep.
#[allow(clippy::large_enum_variant)] // It is only returned, and a box would allocate for each sleep.
pub(super) enum Sleep {
    FutexWait(FutexWait),
    /// From this time on.
    OnDescriptor(u64),
}

pub(crate) struct State {
    pub endpoint: Endpoint,
    pub(super) runner: Runner,
    /// The threads that wait while another runs.
    pub(super) followers: Vec<Arc<Signal>>,
    /// Whether a thread [stands by](super::waiting).
    pub(super) has_standby: bool,
    /// In the order in which they came.
    waiters: BTreeMap<u64, (Want, Waker)>,
    tickets: u64,
    pub(super) woken: Vec<Waker>,
    /// Whether a want may have been met other than by the runner's progress.
    has_changed: bool,
    /// The earliest time in any want.
    alarm: u64,
    /// The operations that calls wait for, each with its completion once that has come.
    pub(super) awaited: BTreeMap<OpId, Option<Completion>>,
    /// Those whose calls were dropped.
    pub(super) abandoned: BTreeSet<OpId>,
    pub(super) fetches: Vec<Fetch>,
    /// The completions of all others, and the next event if it has been taken out already.
    unclaimed: VecDeque<Completion>,
    event: Option<Event>,
    pub(super) closed: bool,
    /// The peers of streams that read no more, and so will never have room.
    pub deaf: Arc<Marks>,
}

/// Checks, also after a panic, that a lent endpoint is still there.
struct Loan<'a> {
    state: &'a mut State,
    descriptor: RawFd,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // One that was swapped out would keep the buffers of calls that other threads then leave.
        if self.state.endpoint.as_raw_fd() != self.descriptor {
            let _ = std::io::stderr().write_all(b"transom: a shared endpoint was replaced\n");
            std::process::abort();
        }
        self.state.note_change();
    }
}

impl State {
    pub(super) fn new(mut endpoint: Endpoint, runner: Runner) -> Self {
        // Its runner will need that to sleep, and by then peers may have taken the last descriptor.
        let _ = endpoint.driver.poller.need_timer();
        Self {
            endpoint,
            runner,
            followers: Vec::new(),
            has_standby: false,
            waiters: BTreeMap::new(),
            tickets: 0,
            woken: Vec::new(),
            has_changed: true,
            alarm: NEVER,
            awaited: BTreeMap::new(),
            abandoned: BTreeSet::new(),
            fetches: Vec::new(),
            unclaimed: VecDeque::new(),
            event: None,
            closed: false,
            deaf: Arc::default(),
        }
    }

    #[inline(always)]
    pub(super) fn driver(&mut self) -> &mut Driver {
        &mut self.endpoint.driver
    }

    /// Lends the endpoint to the user's code.
    pub(super) fn lend<T>(&mut self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        let loan = Loan { descriptor: self.endpoint.as_raw_fd(), state: self };
        call(&mut loan.state.endpoint)
    }

    pub(super) fn enter(&mut self, ticket: &mut Ticket, want: Want, waker: &Waker) {
        self.tickets += 1;
        ticket.0 = Some(self.tickets);
        self.waiters.insert(self.tickets, (want, waker.clone()));
        match want {
            Want::Message(filter) => self.driver().status_file.count_receiver(filter.source(), 1),
            Want::Notice(_, time) => self.set_alarm(time),
            _ => {}
        }
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Has the runner look at all wants by this time.
    pub(super) fn set_alarm(&mut self, time: u64) {
        if time < self.alarm {
            self.alarm = time;
            self.note_change();
        }
    }

    #[inline]
    fn is_alarmed(&self) -> bool {
        self.alarm != NEVER && clock::now() >= self.alarm
    }

    /// Whether a receive may make progress itself. That would disarm a runner that sleeps, which
    /// the next message wakes anyway. Where many wait, one turn serves them all for less.
    #[inline]
    pub(super) fn may_poll(&self) -> bool {
        matches!(self.runner, Runner::Nobody | Runner::Awake)
            && (self.waiters.len() < MOST_WAITERS || self.has_standby)
    }

    /// Calls a follower if there is no runner: the one that came last, which is likely to wait longest.
    pub(super) fn call_follower(&self) {
        if let (Runner::Nobody, Some(next)) = (&self.runner, self.followers.last()) {
            next.call(!self.has_standby);
        }
    }

    /// What a thread does between two attempts at a receive while there is no runner. Returns `None`
    /// if it is to wait as one.
    #[inline]
    pub(super) fn spin(&mut self, wait: &mut Wait) -> Option<Next> {
        let is_alone = !self.has_waiters() || self.has_standby;
        (matches!(self.runner, Runner::Nobody) && is_alone && !self.closed).then_some(())?;
        // The next runner begins with a dispatch, so nothing is lost with the flag.
        let moved = std::mem::take(&mut self.has_changed);
        if self.has_waiters() && (moved || self.is_alarmed()) {
            self.dispatch();
            self.woken.is_empty().then_some(())?;
        }
        let driver = self.driver();
        driver.panics.resume();
        if moved {
            driver.ticker.hurry();
        }
        Some(driver.spinner.next(wait, moved)).filter(|it| matches!(it, Next::Poll | Next::Yield))
    }

    #[inline]
    pub(super) fn leave(&mut self, ticket: &mut Ticket) {
        let left = ticket.0.take().and_then(|ticket| self.waiters.remove(&ticket));
        if let Some((Want::Message(filter), _)) = left {
            self.driver().status_file.count_receiver(filter.source(), -1);
        }
    }

    /// Call it after anything but a whole message has been sent, or taken from the store: a runner
    /// that sleeps must arm again, and a call that serves the descriptors may have taken its wake-up.
    #[inline]
    pub(super) fn note_change(&mut self) {
        self.has_changed = true;
        match &mut self.runner {
            Runner::Nobody | Runner::Awake => return,
            // It stays so, since another call may take this wake-up too.
            Runner::Blocked => return self.driver().poller.wake_by(0),
            Runner::OnFutex(word) => {
                word.store(1, Relaxed);
                futex::wake_private(word);
            }
            #[cfg(feature = "tokio")]
            Runner::Parked(waker) => self.woken.extend(waker.take()),
        }
        self.runner = Runner::Awake;
    }

    /// Follows a receive from a link. After a run of those the link says that it polls, and rings no more.
    #[inline(always)]
    pub(super) fn note_frame(&mut self) {
        if !matches!(self.runner, Runner::Nobody | Runner::Awake) {
            out_of_line(|| self.note_change());
        }
    }

    /// Whether a call waits with this signal, or else has been woken.
    pub(super) fn is_waiting(&self, signal: &Signal) -> bool {
        self.waiters.values().any(|(_, waker)| std::ptr::addr_eq(waker.data(), signal))
    }

    /// Lets calls that never wait serve the other links now and then, as a runner would.
    #[inline]
    pub(super) fn keep_house(&mut self) {
        if matches!(self.runner, Runner::Nobody) && self.driver().tick() {
            self.has_changed = true;
        }
    }

    /// Hands the endpoint's completions to those whom they concern.
    pub(super) fn collect(&mut self) {
        while let Some(done) = self.driver().engine.next_completion() {
            let done = self.driver().completion(done);
            self.has_changed = true;
            match self.awaited.get_mut(&done.op) {
                Some(place) if !done.more => *place = Some(done),
                _ if self.abandoned.contains(&done.op) => self.discard(done),
                _ => self.unclaimed.push_back(done),
            }
        }
    }

    pub(super) fn discard(&mut self, done: Completion) {
        if let Some(view) = done.result.ok().and_then(|message| message.view) {
            let _ = self.endpoint.release(view);
        }
    }

    /// The next event, in the order that an endpoint of one's own gives them.
    pub(super) fn take_event(&mut self) -> Option<Event> {
        self.collect();
        let driver = &mut *self.endpoint.driver;
        self.event.take().or_else(|| {
            let completed = || self.unclaimed.pop_front().map(Event::Completed);
            driver.early_event().or_else(completed).or_else(|| driver.late_event())
        })
    }

    /// Whether all that this peer's link has taken would arrive even if this process ended now.
    pub fn is_delivered(&mut self, peer: PeerId) -> Result<bool, Error> {
        Ok(self.driver().engine.link(peer)?.port().medium.is_delivered())
    }

    /// Wakes those who wait for this peer alone, for a change that no want describes.
    pub fn wake_peer(&mut self, peer: PeerId) {
        self.wake(|_, want| match want {
            Want::Message(filter) => filter.source() == Some(peer),
            Want::Room(wanted) => wanted == peer,
            _ => false,
        });
        self.note_change();
    }

    pub(super) fn wake_all(&mut self) {
        self.wake(|_, _| true);
        self.note_change();
    }

    fn wake(&mut self, mut is_met: impl FnMut(&mut Self, Want) -> bool) {
        let mut waiters = std::mem::take(&mut self.waiters);
        waiters.retain(|_, (want, waker)| {
            let met = is_met(self, *want);
            if met {
                self.woken.push(std::mem::replace(waker, Waker::noop().clone()));
            }
            if let (true, Want::Message(filter)) = (met, want) {
                self.driver().status_file.count_receiver(filter.source(), -1);
            }
            !met
        });
        self.waiters = waiters;
    }

    /// Wakes those whose wants are met.
    pub(super) fn dispatch(&mut self) {
        self.collect();
        let engine = &self.endpoint.driver.engine;
        self.abandoned.retain(|&op| !engine.is_over(op));
        let now = if self.alarm == NEVER { 0 } else { clock::now() };
        let mut rooms = None;
        self.alarm = NEVER;
        self.wake(|state, want| match want {
            Want::Message(filter) => state.has_message(&filter),
            Want::Completion(op) => state.driver().engine.is_over(op),
            Want::Room(peer) => {
                let engine = &mut state.driver().engine;
                let all = || std::iter::from_fn(|| engine.take_room()).collect::<Vec<_>>();
                rooms.get_or_insert_with(all).contains(&peer)
                    || engine.link(peer).is_err()
                    || state.deaf.has(peer)
            }
            Want::Delivery(peer) => state.is_delivered(peer) != Ok(false),
            Want::Event => {
                state.event = state.take_event();
                state.event.is_some()
            }
            Want::Notice(count, time) => {
                state.alarm = if now < time { state.alarm.min(time) } else { state.alarm };
                now >= time || state.driver().notices.count() != count
            }
        });
        self.has_changed = false;
    }

    /// Makes progress once, and says what the runner does next.
    pub(super) fn turn(&mut self, wait: &mut Wait) -> Next {
        self.runner = Runner::Awake;
        let driver = self.driver();
        let moved = driver.tick() | driver.engine.progress_storing(STORED_IN_A_TURN);
        self.collect();
        let moved = moved || self.has_changed;
        if moved || self.is_alarmed() {
            self.dispatch();
        }
        self.driver().panics.resume();
        self.driver().spinner.next(wait, moved)
    }

    /// Returns whether the runner may sleep on the descriptor.
    pub(super) fn arm(&mut self) -> bool {
        // The first try after any traffic only says that there was some.
        let armed = self.driver().arm() || self.driver().arm();
        self.dispatch();
        self.endpoint.driver.poller.wake_by(self.alarm);
        armed && self.woken.is_empty()
    }

    /// As `arm` for a thread, which can also wait on futexes. A change then ends that through the
    /// word `has_changed`.
    pub(super) fn arm_thread(&mut self, now: u64, has_changed: &Arc<AtomicU32>) -> Option<Sleep> {
        let Some(mut futex_wait) = self.driver().begin_futex_wait(now, true) else {
            self.arm().then(|| self.runner = Runner::Blocked)?;
            return Some(Sleep::OnDescriptor(now));
        };
        let until = self.driver().prepare_to_sleep(now);
        self.dispatch();
        futex_wait.end_by(until.filter(|_| self.woken.is_empty())?.min(self.alarm));
        has_changed.store(0, Relaxed);
        self.runner = Runner::OnFutex(has_changed.clone());
        Some(Sleep::FutexWait(futex_wait))
    }

    pub(super) fn wake_up(&mut self, slept: Slept) {
        self.has_changed |= self.driver().wake_up(slept);
    }

    /// Closes the endpoint, and ends every call that would wait.
    pub(super) fn close(&mut self, deadline: u64) -> Result<(), Error> {
        self.closed = true;
        self.wake_all();
        self.endpoint.timed(deadline).close()
    }
}
