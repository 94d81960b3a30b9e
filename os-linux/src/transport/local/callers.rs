//! Clients that have connected, until they have said who they are.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::io::Errno;

use super::greeting::{self, Greeting, Heard};
use super::name::{Identity, Listener};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::poller::{Poller, Token};
use crate::sys::process::{Process, groups_of};
use crate::sys::socket;
use crate::transport::interface::Context;
use crate::{Config, Credentials, Event, SetupError};

/// How long a client may say nothing, and how many may do so at once.
const PATIENCE: u64 = 5000 * MILLISECOND;
const MAX_SILENT: usize = 128;
/// How long the listener backs off while descriptors are lacking. Clients lose nothing in its backlog.
const BACKOFF: u64 = 100 * MILLISECOND;
const SILENT: SetupError = SetupError::Handshake("it sent no greeting");

pub(super) struct Caller {
    pub socket: OwnedFd,
    pub process: Process,
}

/// What one look at the listener has found.
pub(super) enum Found {
    /// Its greeting is still in its socket.
    Call(Caller, Greeting),
    /// A client that wants no link, cannot have one, or has yet to speak.
    Other,
    Nobody,
    BackingOff,
}

pub(super) struct Callers {
    /// The name's own, and then any in a folder.
    listeners: Vec<Listener>,
    backoff_until: u64,
    /// Oldest first, each with the time at which it is dropped.
    silent: VecDeque<(Caller, u64)>,
    /// Those that were silent at first.
    greeted: VecDeque<(Caller, Greeting)>,
}

pub(super) fn check_user(cx: &Context, socket: &OwnedFd, peer: &Process) -> Result<(), SetupError> {
    cx.config.check_user(socket, peer)
}

impl Config {
    fn check_user(&self, socket: &OwnedFd, peer: &Process) -> Result<(), SetupError> {
        let allowed =
            peer.is_own_user() || self.access.allows(&peer.credentials(), || groups_of(socket));
        if allowed { Ok(()) } else { Err(SetupError::UserNotAllowed(peer.uid)) }
    }

    /// Tests the process at the other end of your own Unix socket, as an endpoint would a peer.
    /// Returns who it is, and its pidfd if there is one. If it has gone already, the socket ends
    /// after what it holds.
    pub fn admit(&self, socket: &OwnedFd) -> Result<(Credentials, Option<OwnedFd>), SetupError> {
        let process = Process::of(socket)?;
        self.check_user(socket, &process)?;
        Ok((process.credentials(), process.pidfd))
    }
}

pub(super) fn reject(cx: &mut Context, socket: &OwnedFd, why: SetupError) {
    greeting::refuse(socket, &why);
    cx.notices.push(Event::Rejected(why));
}

impl Callers {
    pub fn new(listeners: Vec<Listener>, poller: &Poller) -> Result<Self, SetupError> {
        let (silent, greeted) = Default::default();
        let callers = Self { listeners, backoff_until: NEVER, silent, greeted };
        callers.listen(poller).map(|()| callers)
    }

    fn listen(&self, poller: &Poller) -> Result<(), SetupError> {
        let added = self.sockets().try_for_each(|socket| poller.add(socket, Token::Listener));
        added.inspect_err(|_| self.sockets().for_each(|socket| poller.remove(socket)))
    }

    fn sockets(&self) -> impl Iterator<Item = &OwnedFd> {
        self.listeners.iter().map(|listener| &listener.socket)
    }

    pub fn identity(&self) -> Identity {
        self.listeners[0].identity
    }

    pub fn deadline(&self) -> u64 {
        let silence = self.silent.front().map_or(NEVER, |&(_, deadline)| deadline);
        if self.greeted.is_empty() { silence.min(self.backoff_until) } else { 0 }
    }

    /// Listens to the silent clients again, and ends a back-off that is over.
    pub fn review(&mut self, cx: &mut Context) {
        let now = clock::now();
        if now >= self.backoff_until {
            let added = self.listen(cx.poller);
            self.backoff_until = if added.is_ok() { NEVER } else { now + BACKOFF };
        }
        for (caller, deadline) in std::mem::take(&mut self.silent) {
            cx.poller.remove(&caller.socket);
            if let Found::Call(caller, greeting) = self.listen_to(cx, caller, deadline, now) {
                self.greeted.push_back((caller, greeting));
            }
        }
    }

    /// Takes at most one client.
    pub fn next(&mut self, cx: &mut Context) -> Found {
        if let Some((caller, greeting)) = self.greeted.pop_front() {
            return Found::Call(caller, greeting);
        } else if self.backoff_until != NEVER {
            return Found::BackingOff;
        }
        let found = self.sockets().map(socket::accept).find(|it| !matches!(it, Err(Errno::AGAIN)));
        let socket = match found.unwrap_or(Err(Errno::AGAIN)) {
            Ok(socket) => socket,
            Err(Errno::AGAIN) => return Found::Nobody,
            Err(Errno::INTR | Errno::CONNABORTED) => return Found::Other,
            Err(errno) => {
                let why = SetupError::Os { doing: "accept a client", error: errno.into() };
                cx.notices.push(Event::Rejected(why));
                self.back_off(cx.poller);
                return Found::BackingOff;
            }
        };
        match Process::of(&socket).and_then(|it| check_user(cx, &socket, &it).map(|()| it)) {
            Ok(mut process) => {
                process.pidfd.take_if(|_| cx.config.few_descriptors);
                let now = clock::now();
                self.listen_to(cx, Caller { socket, process }, now + PATIENCE, now)
            }
            Err(why) => {
                reject(cx, &socket, why);
                Found::Other
            }
        }
    }

    pub fn back_off(&mut self, poller: &Poller) {
        if self.backoff_until == NEVER {
            self.sockets().for_each(|socket| poller.remove(socket));
        }
        self.backoff_until = clock::now() + BACKOFF;
    }

    fn listen_to(&mut self, cx: &mut Context, caller: Caller, deadline: u64, now: u64) -> Found {
        let why = match greeting::peek(&caller.socket) {
            Ok(Heard::Greeting(greeting)) => return Found::Call(caller, greeting),
            // It only wanted to know whether the name is alive.
            Ok(Heard::HangUp) => return Found::Other,
            // The status tells of all peers, so the other allowed users do not get it.
            Ok(Heard::Status) if !caller.process.is_own_user() => {
                SetupError::UserNotAllowed(caller.process.uid)
            }
            Ok(Heard::Status) => {
                let _ = greeting::say_status(&caller.socket, cx.monitor.status(cx.core));
                return Found::Other;
            }
            Ok(Heard::Nothing) if now < deadline => {
                // Failing this, it is heard at the next review.
                let _ = cx.poller.add(&caller.socket, Token::Caller);
                self.silent.push_back((caller, deadline));
                if self.silent.len() > MAX_SILENT
                    && let Some((oldest, _)) = self.silent.pop_front()
                {
                    cx.poller.remove(&oldest.socket);
                    reject(cx, &oldest.socket, SILENT);
                }
                return Found::Other;
            }
            Ok(Heard::Nothing | Heard::Crossed(_)) => SILENT,
            Err(why) => why,
        };
        reject(cx, &caller.socket, why);
        Found::Other
    }

    pub fn disown(self) {
        self.listeners.into_iter().for_each(Listener::disown);
    }

    pub fn close(self, poller: &Poller) {
        let silent = self.silent.iter().map(|(caller, _)| &caller.socket);
        silent.chain(self.sockets()).for_each(|fd| poller.remove(fd));
    }
}
