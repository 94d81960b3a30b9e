//! One RPMsg endpoint, and a thread for those of its system calls that can block.
//!
//! `O_NONBLOCK` only keeps a write from waiting for a buffer. The kick that follows may still wait
//! for the mailbox, on i.MX for up to 100 ms, and meanwhile holds the lock that `poll` needs. So the
//! thread writes and polls, and the caller waits on an eventfd. A read takes no such lock: once it has
//! been told of a message, the caller reads for itself until it is about to sleep again.

use std::io::Result;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::{self, Errno};
use transom_core::bridge::rpmsg::MTU;

use super::channel::{Channel, Purpose};
use crate::sys::cancel::NoCancel;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::fd;
use crate::sys::fork::Maker;
use crate::sys::signals::without_signals;

/// The most messages that are handed to the thread at a time.
const BATCH: usize = 64;

/// The most that are read at a time. It is well below a window, so that the firmware hears of room
/// while the rest is read.
const READS: usize = 20;

/// How long the last messages get to leave.
const GRACE: u64 = 40 * MILLISECOND;

/// The first and the longest pause after a write has found no buffer. Not every kernel tells when
/// there is one again.
const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// Messages that are built in place, and written from there.
#[derive(Default)]
struct Batch {
    /// Each with its length. They stay, to be used again.
    buffers: Vec<([u8; MTU], usize)>,
    unsent: Range<usize>,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    fn is_full(&self) -> bool {
        self.unsent.end == BATCH
    }

    fn fill(&mut self, mut next: impl FnMut(&mut [u8]) -> Option<usize>) {
        while !self.is_full() {
            if self.unsent.end == self.buffers.len() {
                self.buffers.push(([0; MTU], 0));
            }
            let (bytes, len) = &mut self.buffers[self.unsent.end];
            let Some(written) = next(bytes) else { return };
            (*len, self.unsent.end) = (written, self.unsent.end + 1);
        }
    }

    /// Writes until a message finds no buffer, and returns whether one did. It also returns after a
    /// slow kick, so that a core which has halted costs one of those between two looks at the state.
    fn write(&mut self, file: &OwnedFd) -> bool {
        let until = clock::coarse() + GRACE;
        while !self.is_empty() && clock::coarse() < until {
            let (bytes, len) = &self.buffers[self.unsent.start];
            match io::write(file, &bytes[..*len]) {
                // Older kernels give the second for the first.
                Err(Errno::AGAIN | Errno::NOMEM | Errno::INTR) => return true,
                // After any other fault, reading finds the end.
                _ => self.unsent.start += 1,
            }
        }
        false
    }
}

#[derive(Default)]
struct State {
    outbound: Batch,
    /// When the thread must stop, once the pump has been dropped.
    stop_by: Option<u64>,
    /// Whether `news` is readable, or about to be. The thread then does not watch for messages.
    told: bool,
    /// Whether the thread must be woken for new work.
    asleep: bool,
}

struct Shared {
    file: OwnedFd,
    state: Mutex<State>,
    /// Tells the caller of messages, of room in a batch that was full, and of the end.
    news: OwnedFd,
    work: OwnedFd,
}

fn raise(event: &OwnedFd) {
    let _ = io::write(event, &1_u64.to_ne_bytes());
}

/// Returns whether it had been raised.
fn clear(event: &OwnedFd) -> bool {
    io::read(event, &mut [0; 8]).is_ok()
}

pub(crate) struct Pump {
    shared: Arc<Shared>,
    is_socket: bool,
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
        let state = Mutex::default();
        let shared = Arc::new(Shared { file, state, news: event()?, work: event()? });
        let theirs = shared.clone();
        let builder = thread::Builder::new().name("transom-rpmsg".into()).stack_size(128 << 10);
        let thread = Some(without_signals(|| builder.spawn(move || theirs.run()))?);
        Ok(Self { shared, is_socket, ended: false, thread, maker: Maker::new() })
    }

    /// Takes a bounded number of messages, and returns whether there were any.
    pub fn receive(&mut self, mut each: impl FnMut(&[u8])) -> bool {
        if !self.shared.state().told {
            return false;
        }
        let (mut bytes, mut count) = ([0; MTU], 0);
        while count < READS && !self.ended {
            match io::read(&self.shared.file, &mut bytes) {
                Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(len) if len != 0 || !self.is_socket => {
                    each(&bytes[..len]);
                    count += 1;
                }
                _ => self.ended = true,
            }
        }
        count != 0
    }

    /// Must precede a sleep: until this call, the descriptor stays readable. So it does after the end.
    pub fn arm(&self) {
        let mut state = self.shared.state();
        if state.told && !self.ended && clear(&self.shared.news) {
            state.told = false;
            self.shared.wake(state);
        }
    }

    /// Queues what `next` writes, while there is room. Returns whether there may be more.
    pub fn send(&self, next: impl FnMut(&mut [u8]) -> Option<usize>) -> bool {
        let mut state = self.shared.state();
        state.outbound.fill(next);
        let is_full = state.outbound.is_full();
        if !state.outbound.is_empty() {
            self.shared.wake(state);
        }
        is_full
    }

    /// Queues one message, if there is room.
    pub fn send_one(&self, message: &[u8]) {
        let mut left = Some(message.len());
        self.send(|out| left.take().inspect(|&len| out[..len].copy_from_slice(message)));
    }

    /// Queues one message, unless another has yet to go: that one will do.
    pub fn signal(&self, message: &[u8]) {
        if self.shared.state().outbound.is_empty() {
            self.send_one(message);
        } else {
            // This cuts short the pause after a write that found no buffer.
            self.send(|_| None);
        }
    }

    pub fn is_full(&self) -> bool {
        self.shared.state().outbound.is_full()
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
    /// Waits for the thread, so that the node is closed and can be opened again.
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

    fn run(&self) {
        let (mut sending, mut pause, mut readable) = (Batch::default(), FIRST_PAUSE, false);
        loop {
            let mut state = self.state();
            let mut news = readable;
            if sending.is_empty() {
                news |= state.outbound.is_full();
                sending.unsent = 0..0;
                std::mem::swap(&mut sending, &mut state.outbound);
            }
            let tells = news && !std::mem::replace(&mut state.told, true);
            drop(state);
            if tells {
                raise(&self.news);
            }

            let blocked = sending.write(&self.file);
            let mut state = self.state();
            let (idle, watches) = (sending.is_empty() && state.outbound.is_empty(), !state.told);
            if state.stop_by.is_some_and(|end| idle || clock::now() >= end) {
                return;
            }
            state.asleep = idle || blocked;
            drop(state);
            let timeout = (!idle).then_some(if blocked { pause } else { Duration::ZERO });
            readable = self.wait(watches, blocked, timeout);
            pause = if blocked { (2 * pause).min(LONGEST_PAUSE) } else { FIRST_PAUSE };
        }
    }

    /// Waits for work, and perhaps for a message or a buffer. Returns whether a read has news.
    fn wait(&self, message: bool, buffer: bool, timeout: Option<Duration>) -> bool {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::IN, message);
        wanted.set(PollFlags::OUT, buffer);
        let mut set = [PollFd::new(&self.work, PollFlags::IN), PollFd::new(&self.file, wanted)];
        // An endpoint that has gone is always ready, and only a read finds out.
        let watched = if wanted.is_empty() { 1 } else { 2 };
        let _ = poll(&mut set[..watched], timeout.and_then(|it| it.try_into().ok()).as_ref());
        if !set[0].revents().is_empty() {
            clear(&self.work);
        }
        !(set[1].revents() - PollFlags::OUT).is_empty()
    }
}
