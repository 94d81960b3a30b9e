//! One RPMsg endpoint, shared by the stack's callback and the link's calls.
//!
//! A stack may call back from an interrupt, and may take a mutex to send. So `receive` only changes
//! the state, in a critical section. The stack is called outside of that, by one context at a time:
//! another that comes meanwhile leaves a request, which the first serves before it lets go.

use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, replace, take};

use transom_core::bridge::rpmsg::RING;

use super::carrier::{Carrier, Carry, Flush, Outgoing, Role};
use crate::Placement;

/// The most messages that one turn takes from a stack.
const BATCH: usize = 16;
/// How many packets of a long message share an interrupt, unless the link has to wait.
const PER_KICK: usize = 32;

/// An RPMsg stack, as one of its endpoints sees it. A function that sends is one.
pub trait Stack {
    /// Sends up to [`MTU`](super::MTU) bytes to an address, and returns `false` if there is no buffer
    /// for them now. It runs inside the link's calls, and never in [`Channel::receive`].
    fn send(&mut self, to: u32, message: &[u8]) -> bool;

    /// As `send`, but the interrupt may be left to [`flush`](Self::flush), which follows each burst.
    fn queue(&mut self, to: u32, message: &[u8]) -> bool {
        self.send(to, message)
    }

    /// Interrupts Linux for what has been queued.
    fn flush(&mut self) {}

    /// For a stack that is polled: passes one message and its sender to `deliver`, and returns whether
    /// there was one. A stack that calls back uses [`Channel::receive`] instead.
    fn receive(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> bool {
        let _ = deliver;
        false
    }

    /// Whether the link is woken when a buffer is free again. If not, it polls until one is.
    fn signals_room(&self) -> bool {
        false
    }
}

impl<F: FnMut(u32, &[u8]) -> bool> Stack for F {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        self(to, message)
    }
}

/// What guards a channel's state. C firmware has hooks for it.
///
/// # Safety
/// No two calls of `with` on one value run at once, unless one is within the other.
pub unsafe trait Exclusion {
    /// Runs `work` alone.
    fn with<R>(&self, work: impl FnOnce() -> R) -> R;
}

/// A critical section.
pub struct Masked;

// SAFETY: that is what a critical section is.
unsafe impl Exclusion for Masked {
    #[inline]
    fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        critical_section::with(|_| work())
    }
}

struct State {
    /// Whether a context has the stack.
    busy: bool,
    /// Asks it for a turn, and says whether that is to flush.
    request: Option<bool>,
    /// The address that rang last, and whether it is owed a ring.
    bell: Option<u32>,
    owed: bool,
    sessions: Option<&'static mut dyn Carry>,
    outgoing: Option<&'static mut Outgoing>,
}

/// One endpoint of an RPMsg [`Stack`]. It may be a `static`, and be called from any context.
pub struct Channel<S, L = Masked> {
    stack: UnsafeCell<S>,
    state: UnsafeCell<State>,
    lock: L,
}

// SAFETY: the lock guards the state, and `busy` in that the stack.
unsafe impl<S: Send, L: Exclusion + Sync> Sync for Channel<S, L> {}

impl<S> Channel<S> {
    /// A channel that no host has spoken to.
    pub const fn new(stack: S) -> Self {
        Self::with_lock(stack, Masked)
    }
}

impl<S, L> Channel<S, L> {
    #[doc(hidden)]
    pub const fn with_lock(stack: S, lock: L) -> Self {
        let state = State {
            busy: false,
            request: None,
            bell: None,
            owed: false,
            sessions: None,
            outgoing: None,
        };
        Self { stack: UnsafeCell::new(stack), state: UnsafeCell::new(state), lock }
    }
}

impl<S: Stack, L: Exclusion> Channel<S, L> {
    fn state<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        // SAFETY: the lock keeps other contexts out, and no `work` calls back into the channel.
        self.lock.with(|| work(unsafe { &mut *self.state.get() }))
    }

    /// Takes a message from the stack's callback, with its sender's address. It sends nothing and
    /// never waits, so an interrupt handler may call it. Wake the link afterwards.
    pub fn receive(&self, from: u32, message: &[u8]) {
        self.state(|state| match &mut state.sessions {
            _ if message.len() == RING.len() => state.bell = Some(from),
            Some(sessions) => sessions.receive(from, message),
            None => {}
        });
    }

    /// Takes what has come and sends all that is due. Returns whether the firmware may sleep until
    /// it is woken; if not, look at the link and poll again.
    ///
    /// Blocking and async calls do this as they wait. Firmware that only makes try calls or single
    /// steps does it in its loop, as does any before a long pause: a send completes once it is in
    /// the link's region, and its packets may be waiting for buffers.
    pub fn poll(&self) -> bool {
        self.drive(true)
    }

    /// Ends the carried link's session, which both sides see as a reset. It reopens a closed link.
    /// Wake the link afterwards.
    pub fn restart(&self) {
        self.state(|state| state.sessions.as_mut().map(|sessions| sessions.restart()));
    }

    /// Sends a ring for a window, or else what the carried link has just published. Returns what
    /// `poll` does.
    #[doc(hidden)]
    pub fn ring(&self, has_window: bool) -> bool {
        self.state(|state| state.owed |= has_window);
        self.drive(false)
    }

    /// # Safety
    /// The link's two areas are aligned to 4 and stay mapped, and only the link uses them besides.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn carry_between(
        &self,
        place: &'static mut MaybeUninit<Carrier>,
        link: Placement,
        role: Role,
    ) {
        // SAFETY: the caller makes the same promise.
        let Carrier { sessions, outgoing } = place.write(unsafe { Carrier::new(link, role) });
        self.state(|state| {
            (state.sessions, state.outgoing) = (Some(sessions as _), Some(outgoing))
        });
    }

    fn drive(&self, flush: bool) -> bool {
        let is_taken = self.state(|state| {
            state.request = Some(flush || state.request == Some(true));
            replace(&mut state.busy, true)
        });
        // The context that has the stack wakes the link if it finds news.
        let mut quiet = true;
        while !is_taken
            && let Some(flush) = self.state(|state| {
                state.busy = state.request.is_some();
                state.request.take()
            })
        {
            // SAFETY: this context has set `busy`.
            quiet &= self.turn(unsafe { &mut *self.stack.get() }, flush);
        }
        quiet
    }

    fn turn(&self, stack: &mut S, flush: bool) -> bool {
        let mut deliver = |from, message: &[u8]| self.receive(from, message);
        let mut news = (0..BATCH).take_while(|_| stack.receive(&mut deliver)).count() != 0;

        let bell = self.state(|state| state.bell.filter(|_| take(&mut state.owed)));
        let mut stuck = bell.is_some_and(|to| !stack.send(to, &RING));
        let outgoing = self.state(|state| {
            state.owed |= stuck;
            state.outgoing.take()
        });
        if let Some(outgoing) = outgoing {
            // What has just come is for the link to see first. Its answer takes the report along.
            stuck |= !self.transmit(stack, outgoing, flush && !news);
            if flush || stuck || !outgoing.goes_on || outgoing.unkicked >= PER_KICK {
                outgoing.unkicked = 0;
                stack.flush();
            }
            news |= self.state(|state| {
                state.outgoing.get_or_insert(outgoing);
                state.sessions.as_mut().is_some_and(|sessions| sessions.take_ring())
            });
        }
        !news && (!stuck || stack.signals_room())
    }

    /// Returns whether the stack took every packet.
    fn transmit(&self, stack: &mut S, out: &mut Outgoing, flush: bool) -> bool {
        let mut flush = if flush { Flush::Wanted } else { Flush::No };
        loop {
            if out.len == 0 {
                self.state(|state| state.sessions.as_mut().map(|it| it.transmit(out, &mut flush)));
            }
            match out.bytes.get(..out.len) {
                None | Some([]) => return true,
                Some(packet) if stack.queue(out.to, packet) => {
                    (out.len, out.unkicked) = (0, out.unkicked + 1)
                }
                Some(_) => return false,
            }
        }
    }
}
