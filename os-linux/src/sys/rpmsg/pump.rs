//! A thread that makes every system call on one RPMsg endpoint.
//!
//! `O_NONBLOCK` only keeps a write from waiting for a buffer. The kick that follows may still wait
//! for the mailbox, on i.MX for up to 100 ms, and meanwhile holds the lock that `poll` needs. So the
//! caller touches only two queues, and waits on an eventfd.

use std::collections::VecDeque;
use std::io::Result;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::{self, Errno};
use transom_core::bridge::rpmsg::MTU;

use super::channel::{Channel, Purpose};
use crate::sys::cancel::NoCancel;
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::fd;
use crate::sys::fork::Maker;
use crate::sys::signals::without_signals;

/// The most messages that wait in each direction.
const DEPTH: usize = 64;

/// How long the last messages get to leave.
const GRACE: u64 = 40 * MILLISECOND;

/// The first and the longest pause after a write has found no buffer. Not every kernel tells when
/// there is one again.
const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

struct Message {
    len: usize,
    bytes: [u8; MTU],
}

type Queue = VecDeque<Message>;

#[derive(Default)]
struct State {
    inbound: Queue,
    outbound: Queue,
    /// The channel has gone.
    ended: bool,
    /// When the thread must stop, once the pump has been dropped.
    stop_by: Option<u64>,
    /// Whether `news` is readable.
    told: bool,
    /// Whether the thread must be woken for new work.
    asleep: bool,
}

struct Shared {
    state: Mutex<State>,
    /// Tells the caller of messages, of room in a queue that was full, and of the end.
    news: OwnedFd,
    work: OwnedFd,
}

fn raise(event: &OwnedFd) {
    let _ = io::write(event, &1_u64.to_ne_bytes());
}

fn clear(event: &OwnedFd) {
    let _ = io::read(event, &mut [0; 8]);
}

pub(crate) struct Pump {
    shared: Arc<Shared>,
    /// What `receive` has taken. It is kept for its capacity.
    taken: Queue,
    ended: bool,
    thread: Option<JoinHandle<()>>,
    maker: Maker,
}

impl Pump {
    /// Fails as [`Channel::open`] does.
    pub fn open(channel: &mut Channel, purpose: Purpose) -> Result<Self> {
        let (file, is_socket) = channel.open(purpose)?;
        let event =
            || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).and_then(fd::raise);
        let shared = Arc::new(Shared { state: Mutex::default(), news: event()?, work: event()? });
        let theirs = shared.clone();
        let builder = thread::Builder::new().name("transom-rpmsg".into()).stack_size(128 << 10);
        let thread = Some(without_signals(|| builder.spawn(move || theirs.run(&file, is_socket)))?);
        Ok(Self { shared, taken: Queue::new(), ended: false, thread, maker: Maker::new() })
    }

    /// Takes the messages that have come, and returns whether there were any.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8])) -> bool {
        let mut state = self.shared.state();
        if !std::mem::take(&mut state.told) {
            return false;
        }
        self.ended = state.ended;
        // The end stays readable, like that of any other descriptor.
        if !self.ended {
            clear(&self.shared.news);
        }
        std::mem::swap(&mut self.taken, &mut state.inbound);
        if self.taken.len() == DEPTH {
            self.shared.wake(state);
        } else {
            drop(state);
        }
        let came = !self.taken.is_empty();
        self.taken.iter().for_each(|message| each(&message.bytes[..message.len]));
        self.taken.clear();
        came
    }

    /// Queues what `next` writes, while there is room. Returns whether there may be more.
    pub fn send(&self, mut next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        let (mut state, mut bytes) = (self.shared.state(), [0; MTU]);
        while state.outbound.len() < DEPTH
            && let Some(len) = next(&mut bytes)
        {
            state.outbound.push_back(Message { len, bytes });
        }
        let queued = state.outbound.len();
        if queued != 0 {
            self.shared.wake(state);
        }
        queued == DEPTH
    }

    /// Queues one message, unless another has yet to go: that one will do.
    pub fn signal(&self, message: &[u8]) {
        let mut left = self.shared.state().outbound.is_empty().then_some(message.len());
        self.send(|out| left.take().inspect(|&len| out[..len].copy_from_slice(message)));
    }

    pub fn is_full(&self) -> bool {
        self.shared.state().outbound.len() == DEPTH
    }

    /// Whether the channel has gone, and all that came has been received.
    pub fn has_ended(&self) -> bool {
        self.ended
    }
}

impl AsFd for Pump {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.news.as_fd()
    }
}

impl Drop for Pump {
    /// Waits until the node is closed, so that it can be opened again.
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if !self.maker.is_here() {
            return std::mem::forget(thread);
        }
        let _no_cancel = NoCancel::enter();
        let mut state = self.shared.state();
        state.stop_by = Some(clock::now() + GRACE);
        self.shared.wake(state);
        let _ = thread.join();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake(&self, mut state: MutexGuard<'_, State>) {
        if std::mem::take(&mut state.asleep) {
            drop(state);
            raise(&self.work);
        }
    }

    fn run(&self, file: &OwnedFd, is_socket: bool) {
        let (mut sending, mut read) = (Queue::new(), Queue::new());
        let (mut room, mut pause, mut stop_by) = (DEPTH, FIRST_PAUSE, None);
        loop {
            let blocked = write_some(file, &mut sending);
            let ended = read_some(file, is_socket, room, &mut read).is_err();

            let mut state = self.state();
            let mut news = ended || !read.is_empty();
            state.inbound.append(&mut read);
            if sending.is_empty() {
                news |= state.outbound.len() == DEPTH;
                std::mem::swap(&mut sending, &mut state.outbound);
            }
            (room, stop_by) = (DEPTH - state.inbound.len(), stop_by.or(state.stop_by));
            let sleeps = blocked || sending.is_empty();
            (state.ended, state.asleep) = (ended, sleeps);
            // Under the lock, so that `told` and the descriptor agree.
            if news && !std::mem::replace(&mut state.told, true) {
                raise(&self.news);
            }
            drop(state);

            let is_late = || clock::now() >= stop_by.unwrap_or(NEVER);
            if ended || (stop_by.is_some() && (sending.is_empty() || is_late())) {
                return;
            } else if sleeps {
                self.sleep(file, room != 0, blocked.then_some(pause));
            }
            pause = if blocked { (2 * pause).min(LONGEST_PAUSE) } else { FIRST_PAUSE };
        }
    }

    /// With a `pause`, a message waits for a buffer.
    fn sleep(&self, file: &OwnedFd, reads: bool, pause: Option<Duration>) {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::IN, reads);
        wanted.set(PollFlags::OUT, pause.is_some());
        let mut set = [PollFd::new(&self.work, PollFlags::IN), PollFd::new(file, wanted)];
        // An endpoint that has gone is always ready, and only a read finds out.
        let watched = if reads { 2 } else { 1 };
        let _ = poll(&mut set[..watched], pause.and_then(|it| it.try_into().ok()).as_ref());
        if !set[0].revents().is_empty() {
            clear(&self.work);
        }
    }
}

/// Writes until a message finds no buffer, and returns whether one did. It also returns after a
/// slow kick, so that a core which has halted costs one of those between two looks at the state.
fn write_some(file: &OwnedFd, queue: &mut Queue) -> bool {
    let until = clock::now() + GRACE;
    while let Some(message) = queue.front().filter(|_| clock::now() < until) {
        match io::write(file, &message.bytes[..message.len]) {
            // Older kernels give the second for the first.
            Err(Errno::AGAIN | Errno::NOMEM | Errno::INTR) => return true,
            // After any other fault, reading finds the end.
            _ => queue.pop_front(),
        };
    }
    false
}

/// Reads up to `most` messages. It fails once the channel has gone.
fn read_some(file: &OwnedFd, is_socket: bool, most: usize, queue: &mut Queue) -> io::Result<()> {
    let mut bytes = [0; MTU];
    for _ in 0..most {
        match io::read(file, &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => break,
            Ok(0) if is_socket => return Err(Errno::PIPE),
            len => queue.push_back(Message { len: len?, bytes }),
        }
    }
    Ok(())
}
