//! Clients that have connected, until they have said who they are.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::io::Errno;

use super::greeting::{self, Greeting, Heard};
use super::name::{FLAGS, Identity, Listener};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::poller::{Poller, Token};
use crate::sys::process::Process;
use crate::transport::interface::Context;
use crate::{Event, SetupError};

/// How long a client may say nothing, and how many may do so at once.
const PATIENCE: u64 = 5000 * MILLISECOND;
const MAX_SILENT: usize = 128;
/// How long the listener rests after `accept` has failed, which it would only do again.
const REST: u64 = 100 * MILLISECOND;

pub(super) struct Caller {
    pub socket: OwnedFd,
    pub process: Process,
}

pub(super) struct Callers {
    listener: Listener,
    resting_until: u64,
    /// Oldest first, each with the time at which it is dropped.
    silent: VecDeque<(Caller, u64)>,
    /// The losing sockets of crossed connections, on which peers ring until they know.
    retiring: Vec<OwnedFd>,
}

pub(super) fn check_user(cx: &Context, process: Process) -> Result<Process, SetupError> {
    let allowed = process.is_own_user() || cx.config.users.contains(&process.uid);
    if allowed { Ok(process) } else { Err(SetupError::UserNotAllowed(process.uid)) }
}

impl Caller {
    pub fn reject(self, cx: &mut Context, why: SetupError) {
        greeting::refuse(&self.socket, &why);
        cx.notices.push(Event::Rejected(why));
    }
}

impl Callers {
    pub fn new(listener: Listener, poller: &Poller) -> Result<Self, SetupError> {
        poller.add(&listener.socket, Token::Listener)?;
        Ok(Self { listener, resting_until: NEVER, silent: VecDeque::new(), retiring: Vec::new() })
    }

    pub fn identity(&self) -> Identity {
        self.listener.identity
    }

    pub fn deadline(&self) -> u64 {
        self.silent.front().map_or(NEVER, |&(_, deadline)| deadline).min(self.resting_until)
    }

    /// Accepts up to `most` clients, and returns all that have greeted.
    pub fn serve(&mut self, cx: &mut Context, most: usize) -> Vec<(Caller, Greeting)> {
        let (now, mut greeted) = (clock::now(), Vec::new());
        self.retiring.retain(|socket| {
            let open =
                matches!(greeting::take_rings(socket, |_, _| {}), Heard::Nothing | Heard::Rings);
            if !open {
                cx.poller.remove(socket);
            }
            open
        });
        if now >= self.resting_until {
            let added = cx.poller.add(&self.listener.socket, Token::Listener);
            self.resting_until = if added.is_ok() { NEVER } else { now + REST };
        }
        for (caller, deadline) in std::mem::take(&mut self.silent) {
            cx.poller.remove(&caller.socket);
            greeted.extend(self.listen_to(cx, caller, deadline, now));
        }
        for _ in 0..most {
            let Some(socket) = self.accept(cx, now) else { break };
            match Process::of(&socket).and_then(|process| check_user(cx, process)) {
                Ok(process) => {
                    greeted.extend(self.listen_to(
                        cx,
                        Caller { socket, process },
                        now + PATIENCE,
                        now,
                    ));
                }
                Err(why) => {
                    greeting::refuse(&socket, &why);
                    cx.notices.push(Event::Rejected(why));
                }
            }
        }
        greeted
    }

    fn accept(&mut self, cx: &mut Context, now: u64) -> Option<OwnedFd> {
        if self.resting_until != NEVER {
            return None;
        }
        let why = match rustix::net::accept_with(&self.listener.socket, FLAGS) {
            Ok(socket) => return Some(socket),
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return None,
            Err(errno) => SetupError::Os { doing: "accept a client", error: errno.into() },
        };
        cx.poller.remove(&self.listener.socket);
        self.resting_until = now + REST;
        cx.notices.push(Event::Rejected(why));
        None
    }

    fn listen_to(
        &mut self,
        cx: &mut Context,
        caller: Caller,
        deadline: u64,
        now: u64,
    ) -> Option<(Caller, Greeting)> {
        const SILENT: SetupError = SetupError::Handshake("it sent no greeting");
        let why = match greeting::hear(&caller.socket) {
            Ok(Heard::Greeting(greeting)) => return Some((caller, greeting)),
            // It only wanted to know whether the name is alive.
            Ok(Heard::HangUp) => return None,
            // The status tells of all peers, so the other allowed users do not get it.
            Ok(Heard::Status(_)) if !caller.process.is_own_user() => {
                SetupError::UserNotAllowed(caller.process.uid)
            }
            Ok(Heard::Status(_)) => {
                let _ = greeting::say_status(&caller.socket, cx.monitor.status(cx.core));
                return None;
            }
            Ok(Heard::Nothing) if now < deadline => {
                match cx.poller.add(&caller.socket, Token::Caller) {
                    Ok(()) => {
                        self.silent.push_back((caller, deadline));
                        if self.silent.len() > MAX_SILENT {
                            let (oldest, _) = self.silent.pop_front()?;
                            cx.poller.remove(&oldest.socket);
                            oldest.reject(cx, SILENT);
                        }
                        return None;
                    }
                    Err(why) => why,
                }
            }
            Ok(Heard::Nothing | Heard::Crossed | Heard::Rings | Heard::Packets) => SILENT,
            Err(why) => why,
        };
        caller.reject(cx, why);
        None
    }

    /// Keeps a socket as a doorbell until the peer closes it.
    pub fn retire(&mut self, cx: &Context, socket: OwnedFd) {
        if self.retiring.len() < cx.config.max_peers
            && cx.poller.add(&socket, Token::Caller).is_ok()
        {
            self.retiring.push(socket);
        }
    }

    pub fn disown(self) {
        self.listener.disown();
    }

    pub fn close(self, poller: &Poller) {
        let silent = self.silent.iter().map(|(caller, _)| &caller.socket);
        silent
            .chain(&self.retiring)
            .chain([&self.listener.socket])
            .for_each(|fd| poller.remove(fd));
    }
}
