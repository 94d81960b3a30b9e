//! The endpoint's type, its storage, and the calls that never wait.

use core::cell::RefCell;
use core::mem::MaybeUninit;

use transom_core::endpoint::{self, OpEntry, PeerEntry, StoreEntry, Window};
use transom_core::layout::Capabilities;

use super::state::State;
use super::windows::Status;
use crate::copy::Engine;
use crate::lock::{Local, Lock};
use crate::memory::Kind;
use crate::port::AnyPort;
use crate::services::Services;
use crate::{
    Builder, Config, Doorbell, End, Error, Filter, Heartbeat, Message, PeerId, Port, SetupError,
    To, Wait,
};

/// The tables of an endpoint: for `OPS` operations at a time, `STORE` entries of unexpected
/// messages (see [`Config::store_entries`]) and the peers of `LINKS` links.
pub struct Storage<P: AnyPort, const OPS: usize, const STORE: usize, const LINKS: usize = 1> {
    peers: [PeerEntry<P>; LINKS],
    ops: [OpEntry; OPS],
    store: [StoreEntry; STORE],
}

impl<P: AnyPort, const OPS: usize, const STORE: usize, const LINKS: usize>
    Storage<P, OPS, STORE, LINKS>
{
    /// Storage that needs no initial values, and so no flash.
    pub const UNUSED: Self = Self {
        peers: [const { MaybeUninit::uninit() }; LINKS],
        ops: [const { MaybeUninit::uninit() }; OPS],
        store: [const { MaybeUninit::uninit() }; STORE],
    };
}

/// Tagged and untagged messages of any length, over `LINKS` links.
///
/// Each session of a link is a new peer. When one ends, what was in flight fails once with
/// [`Error::PeerGone`], and the link joins the next by itself. Every call takes `&self`, and the
/// [`Lock`] says who may make them. Interrupt handlers may make any that does not wait.
///
/// A panic in a handler, a hook or a closure that runs under the lock never unwinds: it aborts.
pub struct Endpoint<'s, P: AnyPort, L = Local, const LINKS: usize = 1> {
    pub(super) lock: L,
    pub(super) state: RefCell<State<'s, P, LINKS>>,
    pub(super) doorbell: P::Doorbell,
}

// SAFETY: the state is reached only under the lock, which keeps contexts apart if it is `Sync`.
unsafe impl<'s, P: AnyPort, L: Lock + Sync, const LINKS: usize> Sync for Endpoint<'s, P, L, LINKS>
where
    State<'s, P, LINKS>: Send,
    P::Doorbell: Sync,
{
}

impl<'s, const BUFFERS: usize, K, D, E, const S: u32, L, const LINKS: usize>
    Endpoint<'s, Port<BUFFERS, K, D, E, S>, L, LINKS>
where
    K: Kind,
    D: Doorbell,
    E: Engine,
    L: Lock,
{
    /// An endpoint on these links. It waits on the first one's doorbell, so they share one
    /// [`Signal`](crate::Signal). It touches no window before it is used.
    #[inline(always)]
    pub fn new<const OPS: usize, const STORE: usize>(
        links: [Builder<BUFFERS, K, D, E, S>; LINKS],
        storage: &'s mut Storage<Port<BUFFERS, K, D, E, S>, OPS, STORE, LINKS>,
        config: Config,
    ) -> Result<Self, SetupError> {
        Self::with_services(links, storage, config, Services::new())
    }

    /// [`new`](Self::new), for links with [`services`](crate::services) that need storage.
    #[inline(always)]
    pub fn with_services<const OPS: usize, const STORE: usize>(
        links: [Builder<BUFFERS, K, D, E, S>; LINKS],
        storage: &'s mut Storage<Port<BUFFERS, K, D, E, S>, OPS, STORE, LINKS>,
        config: Config,
        services: Services<'s>,
    ) -> Result<Self, SetupError> {
        let Storage { peers, ops, store } = storage;
        let storage = endpoint::Storage { peers, ops, store };
        const { assert!(LINKS > 0, "an endpoint needs a link") };
        let doorbell = links[0].doorbell;
        // The first is apart because a compiler that saves space folds no constants in a loop.
        links[0].check()?;
        if LINKS > 1 {
            links.iter().skip(1).try_for_each(Builder::check)?;
        }
        let mut windows = heapless::Vec::<_, LINKS>::new();
        for link in links {
            // SAFETY: each has been checked.
            let link = unsafe { link.link(Capabilities::MATCHING) }?;
            let _ = windows.push((Window::new(link), None));
        }
        // SAFETY: there is one for each link.
        let windows = unsafe { windows.into_array().unwrap_unchecked() };
        let mut core = endpoint::Endpoint::new(storage, config).map_err(SetupError::Store)?;
        services.hand_to(&mut core)?;
        let state = State { core, windows, ended: None };
        Ok(Self { lock: L::default(), state: RefCell::new(state), doorbell })
    }
}

impl<'s, P: AnyPort, L: Lock, const LINKS: usize> Endpoint<'s, P, L, LINKS> {
    /// Runs `work` under the lock. It fails only inside one of this endpoint's own hooks.
    #[inline(always)]
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut State<'s, P, LINKS>) -> R) -> Option<R> {
        abort_on_panic(|| {
            self.lock.hold(|| self.state.try_borrow_mut().ok().map(|mut state| work(&mut state)))
        })
    }

    /// [`with`](Self::with), for work that may finish or add to that of a sleeping context.
    #[inline(always)]
    pub(super) fn act<R>(
        &self,
        work: impl FnOnce(&mut State<'s, P, LINKS>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let result = self.with(work).unwrap_or(Err(Error::WouldBlock));
        abort_on_panic(|| self.doorbell.wake());
        result
    }

    /// Does a bounded amount of work, as each waiting call does. Returns whether anything moved.
    pub fn progress(&self) -> bool {
        let moved = self.with(State::progress).unwrap_or(false);
        if moved {
            self.doorbell.wake();
        }
        moved
    }

    /// Asks the peers to ring, for a loop that makes no waiting call. Returns whether it may sleep.
    pub fn arm(&self) -> bool {
        let idle = self.with(State::arm).unwrap_or(false);
        if !idle {
            self.doorbell.wake();
        }
        idle
    }

    /// Sends a message of at most one buffer, now or not at all.
    pub fn try_send(&self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        self.act(|state| state.core.try_send(to.into(), message))
    }

    /// Makes progress, and receives a message that is here in whole, or nothing.
    pub fn try_recv(&self, filter: impl Into<Filter>, buffer: &mut [u8]) -> Result<Message, Error> {
        self.act(|state| {
            state.mind_windows();
            state.core.try_recv(filter.into(), buffer)
        })
    }

    /// How the link with this index stands, or `None` if there is none.
    pub fn status(&self, link: usize) -> Option<Status> {
        self.with(|state| state.status(link))?
    }

    /// The peer whose session ended last, and why. Each is given once, and once more with
    /// [`End::Evicted`] if it had left messages that a new session could not wait for.
    pub fn take_ended(&self) -> Option<(PeerId, End)> {
        self.with(|state| state.ended.take())?
    }

    /// Keeps a heartbeat on every link, for which [`tick`](Self::tick) must be called.
    pub fn set_heartbeat(&self, heartbeat: Heartbeat) {
        self.with(|state| state.set_heartbeat(heartbeat));
    }

    /// Keeps the heartbeat, notices a peer that leaves or closes, moves a close on, and says when
    /// to call again. Firmware that never calls it has no code for these. A periodic timer
    /// interrupt may call it.
    /// Times are nanoseconds from any fixed point.
    pub fn tick(&self, now: u64) -> Wait {
        let wait = self.with(|state| state.tick(now)).unwrap_or(Wait::No);
        if wait == Wait::No {
            self.doorbell.wake();
        }
        wait
    }

    /// Ends a link's session, and asks its peer to let go of the window by `deadline`. Call
    /// [`tick`](Self::tick) until its [`status`](Self::status) is [`Status::Closed`].
    pub fn close(&self, link: usize, deadline: u64) {
        self.with(|state| state.close(link, deadline));
        self.doorbell.wake();
    }

    /// Opens a link again that either side has closed.
    pub fn reopen(&self, link: usize) {
        self.with(|state| state.reopen(link));
        self.doorbell.wake();
    }
}

/// A panic that unwound from here could leave an operation behind, on a buffer that was borrowed.
#[inline(always)]
pub(super) fn abort_on_panic<R>(work: impl FnOnce() -> R) -> R {
    // No panic leaves a function with this ABI.
    extern "C" fn guarded<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    if cfg!(panic = "unwind") { guarded(work) } else { work() }
}
