//! A handle for threads. One of those that wait runs the endpoint, and the others park.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use transom_core::link::out_of_line;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::hub::{Guard, Hub};
use super::receive::{Begun, Destination};
use super::state::{Attempt, Runner, Sleep, State, Want};
use crate::api::endpoint::values::{copying, whole};
use crate::driver::futex_wait::Slept;
use crate::driver::waiter::{Next, Wait};
use crate::sys::clock::{self, NEVER};
use crate::{
    Completion, Endpoint, Error, Event, Filter, Message, OpId, PeerId, SetupError, To, Viewed,
};

struct Signal {
    thread: Thread,
    /// Only a hint to look: the lock orders all else.
    raised: AtomicBool,
    /// What ends its futex waits.
    has_changed: Arc<AtomicU32>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raised.store(true, Relaxed);
        self.thread.unpark();
    }
}

fn signal() -> Arc<Signal> {
    Arc::new(Signal {
        thread: thread::current(),
        raised: false.into(),
        has_changed: Arc::default(),
    })
}

thread_local! {
    static SIGNAL: Arc<Signal> = signal();
}

/// However a thread stops waiting, the endpoint has a runner if any other waits.
struct Shift<'a> {
    hub: &'a Hub,
    runs: bool,
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let mut state = self.hub.lock();
        if self.runs {
            state.runner = Runner::Nobody;
        }
        // The one that came last is likely to wait longest.
        if let (Runner::Nobody, Some(next)) = (&state.runner, state.followers.last()) {
            next.unpark();
        }
    }
}

fn left(deadline: u64) -> Duration {
    // Older kernels take an `int` of milliseconds.
    Duration::from_nanos(deadline.saturating_sub(clock::now())).min(Duration::from_secs(86_400))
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
fn after(timeout: Option<u64>) -> u64 {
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

    /// A receive that is the only call keeps the lock while it spins, and so takes its message
    /// straight from the link. It lets go as soon as another thread wants the lock.
    #[inline]
    fn block_until<T, E: From<Error>>(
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

    /// As `block_on`, for a call that may have spun already.
    #[inline(never)]
    fn drive<T>(&self, mut wait: Wait, future: impl Future<Output = T>) -> Option<T> {
        let signal = SIGNAL.try_with(Arc::clone).unwrap_or_else(|_| signal());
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
    fn wait(&self, signal: &Signal, mut wait: Wait) {
        let (mut shift, deadline) = (Shift { hub: self, runs: false }, wait.deadline);
        let mut state = self.lock();
        while !matches!(state.runner, Runner::Nobody) {
            if signal.raised.load(Relaxed) || clock::now() >= deadline {
                return;
            }
            state.followers.push(signal.thread.clone());
            state.driver().spinner.forbid_yields();
            drop(state);
            thread::park_timeout(left(deadline));
            state = self.lock();
            state.followers.retain(|thread| thread.id() != signal.thread.id());
        }
        (shift.runs, state.runner) = (true, Runner::Awake);
        // Calls have made progress meanwhile.
        state.dispatch();
        loop {
            let next = state.turn(&mut wait);
            let sleep = match next {
                Next::Sleep(now) => state.arm_thread(now, &signal.has_changed),
                _ => None,
            };
            drop(state);
            if matches!(next, Next::GiveUp) || signal.raised.load(Relaxed) {
                return;
            }
            if matches!(next, Next::Yield) {
                thread::yield_now();
            }
            let slept = sleep.map(|sleep| match sleep {
                Sleep::FutexWait(futex_wait) => {
                    futex_wait.take(deadline, Some(&signal.has_changed))
                }
                Sleep::OnDescriptor(start) => {
                    Slept::on_descriptors(start, self.poll_until(deadline))
                }
            });
            while self.is_wanted() {
                thread::yield_now();
            }
            state = self.lock();
            slept.into_iter().for_each(|slept| state.wake_up(slept));
        }
    }

    /// Sleeps on the endpoint's descriptor, and returns whether that is readable.
    fn poll_until(&self, deadline: u64) -> bool {
        // SAFETY: the hub keeps the endpoint, and so its descriptor.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        let timeout = (deadline != NEVER).then(|| left(deadline).try_into().ok()).flatten();
        poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], timeout.as_ref()) == Ok(1)
    }
}

/// An endpoint for many threads: one may send while others sleep in receives. Clones are cheap, and
/// the endpoint closes with the last.
///
/// There is no background thread. One of the threads that wait makes progress for all.
///
/// ```
/// use transom_linux::{Endpoint, SharedEndpoint};
///
/// let endpoint = SharedEndpoint::new(Endpoint::new()?);
/// let peer = endpoint.with(Endpoint::loopback)?;
/// let receiver = endpoint.clone();
/// let waiting = std::thread::spawn(move || receiver.recv_vec(peer, 100));
/// endpoint.send(peer, b"hello")?;
/// assert_eq!(waiting.join().unwrap()?.0, b"hello");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedEndpoint {
    pub(crate) hub: Arc<Hub>,
    timeout: Option<u64>,
}

impl SharedEndpoint {
    /// Takes an endpoint over, with its peers and operations.
    pub fn new(endpoint: Endpoint) -> Self {
        Self { hub: Hub::new(endpoint, Runner::Nobody).into(), timeout: None }
    }

    /// A handle whose calls each wait for this long at most. See [`Timed`](crate::Timed).
    pub fn within(&self, timeout: Duration) -> Self {
        Self { hub: self.hub.clone(), timeout: Some(clock::nanos(timeout)) }
    }

    fn run<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.hub.block_on(self.timeout, call).unwrap_or(Err(Error::TimedOut))
    }

    /// Gives the endpoint to `call`, for all that does not wait: settings, handlers, keys, loans,
    /// views, facts about peers. Every other thread is held up meanwhile.
    ///
    /// Neither `call` nor a handler may use a handle of this endpoint, which would deadlock. Take
    /// events with [`next_event`](Self::next_event), never here. Putting another endpoint in its
    /// place aborts the process.
    pub fn with<T>(&self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        self.hub.with(call)
    }

    /// See [`Endpoint::connect`].
    pub fn connect(&self, name: &str) -> Result<PeerId, SetupError> {
        let answer = self.hub.block_on(None, self.hub.connect(name, self.timeout));
        answer.expect("there is no deadline")
    }

    /// See [`Endpoint::send`].
    #[inline(always)]
    pub fn send(&self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        let to = to.into();
        if self.hub.lock().send_at_once(to, message) {
            return Ok(());
        }
        // SAFETY: `run` drops the future.
        out_of_line(move || self.run(unsafe { self.hub.send_in_place(to, message) }))
    }

    /// See [`Endpoint::recv`].
    #[inline]
    pub fn recv(&self, buffer: &mut [u8]) -> Result<Message, Error> {
        self.recv_from(Filter::UNTAGGED, buffer)
    }

    /// See [`Endpoint::recv_from`]. Where several threads wait for the same message, any may get it.
    /// For a view, use [`recv_view`](Self::recv_view).
    ///
    /// Unless the filter names a peer, a message above the eager limit comes by way of a vector, so
    /// that a sender who stalls holds up no other. [`recv_vec`](Self::recv_vec) spares it that copy.
    #[inline(always)]
    pub fn recv_from(
        &self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        let (filter, mut state) = (copying(filter)?, self.hub.lock());
        state.keep_house();
        if let Some(result) = state.recv_next(filter, buffer) {
            return result;
        }
        drop(state);
        out_of_line(move || self.recv_waiting(filter, buffer).map(Message::into_parts))
            .map(Message::from_parts)
    }

    fn recv_waiting(&self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let deadline = after(self.timeout);
        // SAFETY: `finish` aborts the receive if it is dropped, and `drive` drops it.
        let begin = |state: &mut State| unsafe { state.receive_in_place(filter, buffer) };
        match self.hub.block_until(deadline, begin).ok_or(Error::TimedOut)?? {
            Begun::Done(message) => Ok(message),
            Begun::Posted(op) => {
                let done = self.hub.drive(Wait::new(deadline), self.hub.finish(op, true));
                done.ok_or(Error::TimedOut)??.result
            }
        }
    }

    /// See [`Endpoint::recv_vec`].
    pub fn recv_vec(
        &self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<(Vec<u8>, Message), Error> {
        let (filter, mut bytes) = (copying(filter)?, Vec::new());
        let receive =
            |state: &mut State| state.receive(filter, &mut Destination::Vec(&mut bytes, limit));
        let message = self.hub.block(self.timeout, receive).ok_or(Error::TimedOut)??;
        Ok((bytes, message))
    }

    /// See [`Endpoint::recv_view`].
    pub fn recv_view(&self, filter: impl Into<Filter>, limit: usize) -> Result<Viewed, Error> {
        let filter = filter.into();
        let receive = |state: &mut State| state.receive_view(filter, limit);
        self.hub.block(self.timeout, receive).ok_or(Error::TimedOut)?
    }

    /// See [`Endpoint::send_value`].
    pub fn send_value<T: IntoBytes + Immutable + ?Sized>(
        &self,
        to: impl Into<To>,
        value: &T,
    ) -> Result<(), Error> {
        self.send(to, value.as_bytes())
    }

    /// See [`Endpoint::recv_value`].
    pub fn recv_value<T: FromBytes + IntoBytes>(
        &self,
        filter: impl Into<Filter>,
    ) -> Result<(T, Message), Error> {
        let mut value = T::new_zeroed();
        let message = self.recv_from(filter, value.as_mut_bytes())?;
        whole(value, message)
    }

    /// Posts any operation, such as a write, a read, an atomic or the send of a loan or a segment,
    /// and waits for its completion. One that succeeds silently gives [`Error::UnknownOperation`].
    /// If the time runs out, the operation is cancelled or else goes on unseen.
    ///
    /// ```
    /// use transom_linux::{Endpoint, Rights, SharedEndpoint};
    ///
    /// let endpoint = SharedEndpoint::new(Endpoint::new()?);
    /// let peer = endpoint.with(Endpoint::loopback)?;
    /// let key = endpoint.with(|it| it.register(b"abcdef".to_vec(), Rights::READ, None))?;
    /// let read = endpoint.submit(|it| it.post_read(peer.at(key, 2), vec![0; 3]))?;
    /// read.result?;
    /// assert_eq!(read.buffer, b"cde");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn submit<E: Into<Error>>(
        &self,
        post: impl FnOnce(&mut Endpoint) -> Result<OpId, E>,
    ) -> Result<Completion, Error> {
        self.run(self.hub.submit(post))
    }

    /// See [`Endpoint::flush`].
    pub fn flush(&self, peer: PeerId) -> Result<(), Error> {
        self.run(self.hub.flush(peer))
    }

    /// Waits for the next event, other than a completion that a call waits for.
    pub fn next_event(&self) -> Result<Event, Error> {
        self.run(self.hub.next_event())
    }

    /// Ends a peer's session, and drops all its messages that have not been received.
    pub fn forget(&self, peer: PeerId) {
        self.hub.lock().forget(peer);
    }

    /// See [`Endpoint::close`]. From then on, every call that would wait fails with
    /// [`Error::Cancelled`], in all threads.
    pub fn close(&self) -> Result<(), Error> {
        let deadline = self.hub.block_on(None, self.hub.linger());
        self.hub.lock().close(deadline.expect("there is no deadline"))
    }
}

impl std::fmt::Debug for SharedEndpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SharedEndpoint").finish_non_exhaustive()
    }
}
