//! Named channels, through which many Linux programs share this firmware.
//!
//! `transom share` shows each channel as a socket. Each program that connects there is a [`Client`],
//! with messages of any length and flow control of its own.
//!
//! ```no_run
//! use transom_bare::channel::{Channel, Channels, Conversation};
//! # use transom_bare::*;
//! # fn echo(builder: Builder<2>) -> Result<(), Box<dyn core::error::Error>> {
//!
//! let (mut conversations, mut unread) = ([Conversation::UNUSED; 1], [0; 512]);
//! let mut table = [Channel::new(&mut conversations, &mut unread)];
//! let channels: Channels<_> = builder.channels(&mut table)?;
//! channels.offer(0, "echo")?;
//! let mut buffer = [0; 4096];
//! loop {
//!     let client = channels.accept(0)?;
//!     while let Ok(len) = channels.recv(client, &mut buffer)
//!         && channels.send(client, &buffer[..len]).is_ok()
//!     {}
//!     channels.close(client)?;
//! }
//! # }
//! ```
#![allow(unsafe_code)]

mod budget;
mod calls;
mod wire;

use core::cell::RefCell;
use core::task::Poll;

use transom_core::layout::Capabilities;
use transom_core::link::Session;
use transom_patterns::channel::Server;
#[doc(inline)]
pub use transom_patterns::channel::{
    Channel, Client, Conversation, End, Error, MAX_CHANNELS, MAX_CLIENTS, MAX_NAME, MIN_BUFFER,
    Piece,
};

use crate::lock::{Local, Lock};
use crate::memory::Kind;
use crate::port::AnyPort;
use crate::{Builder, Doorbell, Heartbeat, Port, SetupError, Unanswered};
use budget::Budget;
use wire::Packets;

/// The channels on one plain link. A channel's number is its place in the table.
///
/// Every call takes `&self`, and the [`Lock`] says who may make them. Interrupt handlers may make any
/// that does not wait. One context at a time reads a client, and one writes to it. Each call also
/// moves the other conversations on, and nothing moves between calls.
///
/// When the link's session ends, so does each conversation. The link joins the next by itself, and
/// offers its channels again.
#[doc(alias("name service"))]
pub struct Channels<'s, P: AnyPort, L = Local> {
    lock: L,
    state: RefCell<State<'s, P>>,
    doorbell: P::Doorbell,
}

struct State<'s, P: AnyPort> {
    wire: Packets<P>,
    session: Session,
    server: Server<'s>,
    budget: Budget,
}

// SAFETY: the state is reached only under the lock, which keeps contexts apart if it is `Sync`.
unsafe impl<'s, P: AnyPort, L: Lock + Sync> Sync for Channels<'s, P, L>
where
    State<'s, P>: Send,
    P::Doorbell: Sync,
{
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell> Builder<BUFFERS, K, D> {
    /// Makes a plain link that carries these [channels](crate::channel), none of which is offered yet.
    /// It touches the window only once it is used.
    #[inline(always)]
    pub fn channels<'s, L: Lock>(
        self,
        table: &'s mut [Channel<'s>],
    ) -> Result<Channels<'s, Port<BUFFERS, K, D>, L>, SetupError> {
        self.check()?;
        let doorbell = self.doorbell;
        // SAFETY: it has been checked.
        let wire = Packets::new(unsafe { self.link(Capabilities::empty()) }?);
        let state = State {
            wire,
            session: Session::new(),
            server: Server::new(table),
            budget: Budget::FULL,
        };
        Ok(Channels { lock: L::default(), state: RefCell::new(state), doorbell })
    }
}

impl<P: AnyPort> State<'_, P> {
    /// Moves the link's session on.
    #[inline(never)]
    fn join(&mut self) {
        let Self { wire: Packets { link, is_up, .. }, session, server, .. } = self;
        let farewell = session.farewell(link).filter(|_| !link.has_frame());
        farewell.inspect(|&farewell| session.follow(link, farewell));
        let state = session.poll(link).inspect_err(|error| log!(warn, "ended: {}", error));
        if state.is_err() || farewell.is_some() {
            server.reset();
        }
        *is_up = matches!(state, Ok(true));
    }

    /// Asks the host to ring, unless that has just been done. Returns whether to look again.
    #[inline(never)]
    fn arm(&mut self, is_armed: &mut bool) -> bool {
        let again = self.wire.is_up && !core::mem::replace(is_armed, true);
        if again {
            self.wire.link.arm(core::mem::take(&mut self.wire.is_full));
        }
        again
    }

    /// Whether a context that sleeps has something to do, for which no doorbell will ring.
    #[inline(never)]
    fn has_news(&mut self, is_blocked: bool) -> bool {
        let is_faulty = self.wire.is_up && self.wire.link.fault().is_some();
        self.server.take_moved() || is_faulty || !is_blocked && self.server.has_news()
    }
}

impl<'s, P: AnyPort, L: Lock> Channels<'s, P, L> {
    /// Runs `work` under the lock. It fails only inside one of this link's own hooks.
    #[inline(always)]
    fn with<T>(&self, work: impl FnOnce(&mut State<'s, P>) -> T) -> Option<T> {
        self.lock.hold(|| self.state.try_borrow_mut().ok().map(|mut state| work(&mut state)))
    }

    /// Tries `work`, and if it would block once more after asking the host to ring. So after
    /// [`Error::WouldBlock`], the doorbell wakes whoever sleeps once there is a reason to try again.
    #[inline(always)]
    fn attempt<T>(
        &self,
        mut work: impl FnMut(&mut Server<'s>, &mut Packets<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = |state: &mut State<'s, P>| {
            let mut is_armed = false;
            loop {
                state.join();
                let result = work(&mut state.server, &mut state.wire);
                let is_blocked = matches!(result, Err(Error::WouldBlock));
                if !(is_blocked && state.arm(&mut is_armed)) {
                    return (result, state.has_news(is_blocked));
                }
            }
        };
        let (result, has_news) = self.with(attempt).unwrap_or((Err(Error::WouldBlock), false));
        if has_news {
            self.doorbell.wake();
        }
        result
    }

    /// Makes a change, and tells the host if there is room.
    #[inline(always)]
    fn change(
        &self,
        change: impl FnOnce(&mut Server<'s>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.with(|state| change(&mut state.server)).unwrap_or(Err(Error::WouldBlock))?;
        self.progress();
        Ok(())
    }

    /// Offers a channel under a name: 1 to [`MAX_NAME`] ASCII letters, digits, `_`, `-` and `.`, of
    /// which the first is neither `-` nor `.`.
    pub fn offer(&self, channel: usize, name: &'s str) -> Result<(), Error> {
        self.change(|server| server.offer(channel, name))
    }

    /// Takes a channel's name away, so that no new client comes. Its conversations go on.
    pub fn withdraw(&self, channel: usize) -> Result<(), Error> {
        self.change(|server| server.withdraw(channel))
    }

    /// Ends a conversation, and frees its place for the next client. Close each one that has been
    /// accepted, also after it has [ended](Error::Ended). The client gets all whole messages.
    pub fn close(&self, client: Client) -> Result<(), Error> {
        self.change(|server| server.close(client))
    }

    /// Gives a conversation up: later calls fail, and once it is closed the client sees a failure.
    pub fn abort(&self, client: Client) -> Result<(), Error> {
        self.change(|server| server.abort(client))
    }

    /// Does a bounded amount of work, and asks the host to ring for more. It is for firmware that
    /// makes no other call for a while.
    #[inline(never)]
    pub fn progress(&self) {
        let _ = self.attempt(|server, wire| {
            server.poll(wire);
            Err::<(), _>(Error::WouldBlock)
        });
    }

    /// The new client of a channel that has waited longest, or [`Error::WouldBlock`].
    pub fn try_accept(&self, channel: usize) -> Result<Client, Error> {
        self.attempt(|server, wire| server.accept(wire, channel))
    }

    /// The next bytes of a client's messages, or [`Error::WouldBlock`]. It never reads beyond the end
    /// of a message, so one of any length can be taken piece by piece.
    pub fn try_read(&self, client: Client, buffer: &mut [u8]) -> Result<Piece, Error> {
        self.attempt(|server, wire| server.read(wire, client, buffer))
    }

    /// Sends as many of these bytes as one frame holds and returns how many, or fails with
    /// [`Error::WouldBlock`]. If that is all of them and `is_last` is set, they end the message.
    pub fn try_write(&self, client: Client, bytes: &[u8], is_last: bool) -> Result<usize, Error> {
        self.attempt(|server, wire| server.write(wire, client, bytes, is_last))
    }

    /// Keeps a heartbeat, and says when to call again. A silent host ends every conversation. Times
    /// are nanoseconds from any fixed point.
    pub fn beat(&self, heartbeat: &mut Heartbeat, now: u64) -> Option<u64> {
        let due = self.with(|state| heartbeat.poll(&state.session, &mut state.wire.link, now));
        self.progress();
        due?
    }

    /// Ends every conversation, and closes the window. Call it when the host rings and at the deadline,
    /// and make no other call, until it is ready. After `Ok`, neither side touches the memory.
    pub fn close_window(&self, now: u64, deadline: u64) -> Poll<Result<(), Unanswered>> {
        let close = |State { wire, session, server, .. }: &mut State<P>| {
            server.reset();
            session.close(&mut wire.link, now, deadline)
        };
        self.with(close).unwrap_or(Poll::Pending)
    }

    /// Ends every conversation and begins a new session, also on a window that either side has closed.
    pub fn restart(&self) {
        self.with(|state| (state.server.reset(), state.session.restart()));
        self.progress();
    }
}
