//! Turns sockets into links, and their hang-ups into ends.
//!
//! ```text
//!   connector                                   acceptor
//!   greeting + its region  ------------------>  checks the user, maps the region
//!   (may send, on its first credit)
//!   maps the region  <------------------------  greeting + its region, or a refusal
//! ```
//!
//! When two sides connect to each other at once, each finds the other's greeting while it waits for
//! an answer. Both regions may hold messages by then, so each side attaches the region that it has
//! found to the link that it has begun. The socket of the side with the lower identity stays.

use std::collections::BTreeMap;

use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};

use super::callers::{Caller, Callers};
use super::fallback;
use super::greeting::{self, Greeting, Heard};
use super::name::{Identity, Listener, NAMELESS, Name, plain_name};
use super::process::Process;
use super::{Line, Local};
use crate::driver::engine::Core;
use crate::driver::status::Board;
use crate::error::Doing;
use crate::event::Notices;
use crate::sys::clock::NEVER;
use crate::sys::poller::{Poller, Token};
use crate::transport::port::Link;
use crate::{Config, End, Event, PeerId, SetupError};

/// The most clients that one round accepts, and the most that can be waiting.
const ACCEPT_BURST: usize = 32;
const BACKLOG: usize = 1 << 16;

/// The parts of an endpoint that setting up a link involves.
pub(crate) struct Context<'a> {
    pub core: &'a mut Core,
    pub poller: &'a Poller,
    pub notices: &'a mut Notices,
    pub config: &'a Config,
    pub board: &'a mut Board,
}

impl Context<'_> {
    /// Tells the user, and any inspector, that a link is up.
    pub fn joined(&mut self, peer: PeerId, name: &str) {
        self.board.enter(self.core, peer, name);
        #[cfg(feature = "log")]
        if let Ok(link) = self.core.link(peer) {
            crate::logging::joined(peer, link);
        }
        self.notices.push(Event::Joined(peer));
    }

    pub(super) fn check_user(&self, process: Process) -> Result<Process, SetupError> {
        let allowed = process.is_own_user() || self.config.users.contains(&process.uid);
        if allowed { Ok(process) } else { Err(SetupError::UserNotAllowed(process.uid)) }
    }

    pub fn check_room(&self) -> Result<(), SetupError> {
        if self.core.is_full() {
            Err(SetupError::TooManyPeers(self.config.max_peers))
        } else {
            Ok(())
        }
    }

    pub(super) fn line(&mut self, peer: PeerId) -> Option<&mut Line> {
        line_mut(self.core.link(peer).ok()?)
    }

    /// The live link to the endpoint that has this identity in this process.
    fn find(&self, identity: &Identity, process: &Process, unattached: bool) -> Option<PeerId> {
        let is_it = |link: &Link| {
            line(link)
                .is_some_and(|line| line.identity == *identity && line.process.is_same(process))
                && (!unattached || awaits_region(link))
        };
        self.core.links().find(|(_, link)| is_it(link)).map(|(peer, _)| peer)
    }
}

fn awaits_region(link: &Link) -> bool {
    !link.is_attached() && link.port().local().is_some_and(|local| !local.falls_back)
}

fn line(link: &Link) -> Option<&Line> {
    link.port().local()?.line.as_ref()
}

fn line_mut(link: &mut Link) -> Option<&mut Line> {
    link.port_mut().local_mut()?.line.as_mut()
}

#[derive(Default)]
pub(crate) struct Switchboard {
    callers: Option<Callers>,
    /// The peers by their index, which is all that a token holds.
    peers: Vec<Option<PeerId>>,
    loopback: Option<PeerId>,
    /// Whether clients get a bridge over their socket even if they could share regions.
    pub shares_nothing: bool,
    /// The links that fall back, and have no bridge yet.
    pub(super) falling: Vec<PeerId>,
    /// The links that calls to `connect` wait for, each with the reason if it has failed.
    pub awaited: BTreeMap<PeerId, Option<SetupError>>,
}

impl Switchboard {
    pub fn bind(name: &str, poller: &Poller, config: &Config) -> Result<Self, SetupError> {
        let listener = Listener::bind(Name::parse(name)?, !config.users.is_empty())?;
        Ok(Self { callers: Some(Callers::new(listener, poller)?), ..Self::default() })
    }

    pub fn unbind(&mut self, poller: &Poller) {
        if let Some(callers) = self.callers.take() {
            callers.close(poller);
        }
    }

    /// In a forked child, lets go of the name without touching what the parent shares.
    pub fn disown(&mut self) {
        if let Some(callers) = self.callers.take() {
            callers.disown();
        }
    }

    pub fn identity(&self) -> Identity {
        self.callers.as_ref().map_or(NAMELESS, Callers::identity)
    }

    /// When [`serve_callers`](Self::serve_callers) must run even if no descriptor is ready.
    pub fn deadline(&self) -> u64 {
        self.callers.as_ref().map_or(NEVER, Callers::deadline)
    }

    #[inline]
    pub fn is_loopback(&self, peer: PeerId) -> bool {
        self.loopback == Some(peer)
    }

    pub fn loopback(&mut self, cx: &mut Context) -> Result<PeerId, SetupError> {
        if let Some(peer) = self.loopback.filter(|&peer| cx.core.link(peer).is_ok()) {
            return Ok(peer);
        }
        cx.check_room()?;
        let peer = cx.core.add(Local::open(cx.config, None, true)?).expect("there is room");
        cx.joined(peer, "(itself)");
        Ok(*self.loopback.insert(peer))
    }

    /// Returns the link to `name`, which it begins if there is none.
    pub fn connect(
        &mut self,
        cx: &mut Context,
        text: &str,
        shares: bool,
    ) -> Result<PeerId, SetupError> {
        let name = Name::parse(text)?;
        let identity = name.identity()?;
        if identity == self.identity() {
            return self.loopback(cx);
        }
        let (socket, process) = name.connect()?;
        let process = cx.check_user(process)?;
        while let Some(peer) = cx.find(&identity, &process, false) {
            if cx.line(peer).is_some_and(|line| line.process.is_there(&line.socket)) {
                return Ok(peer);
            }
            self.hang_up(cx, peer);
        }
        cx.check_room()?;
        let mut link = Local::open(cx.config, Some(&process), shares)?;
        Local::of(&mut link).line =
            Some(Line { socket: socket.into(), process, identity, said: false, heard: false });
        self.add(cx, link, text).map_err(|error| match error {
            // Too many descriptors are in flight, until other peers have accepted theirs.
            SetupError::Os { error, .. }
                if Errno::from_io_error(&error) == Some(Errno::TOOMANYREFS) =>
            {
                SetupError::Busy(text.into())
            }
            error => error,
        })
    }

    /// Hands a link to the core, and its region to the peer. In that order, so that the peer finds
    /// its first credit there.
    fn add(&mut self, cx: &mut Context, link: Link, name: &str) -> Result<PeerId, SetupError> {
        let peer = cx.core.add(link).expect("the caller has checked for room");
        cx.board.enter(cx.core, peer, name);
        let local = Local::of(cx.core.link(peer).expect("it has just been added"));
        let (index, line) = (peer.index() as u32, local.line.as_ref().expect("it is no loopback"));
        let watch = |pidfd| cx.poller.add(pidfd, Token::Process(index));
        let result = (cx.poller.add(&line.socket, Token::Socket(index)))
            .and(line.process.pidfd.as_ref().map_or(Ok(()), watch))
            .and_then(|()| local.greet(self.identity()).doing("pass a region"));
        if let Err(error) = result {
            cx.core.end(peer, End::Refused);
            return Err(error);
        }
        self.peers.resize(self.peers.len().max(peer.index() + 1), None);
        self.peers[peer.index()] = Some(peer);
        Ok(peer)
    }

    /// Lets go of this side's own freed segments.
    pub fn sweep(&self, core: &mut Core) {
        if let Some(Ok(link)) = self.loopback.map(|peer| core.link(peer)) {
            Local::of(link).segments.sweep();
        }
    }

    pub fn serve_callers(&mut self, cx: &mut Context) {
        self.serve_up_to(cx, ACCEPT_BURST);
    }

    pub fn serve_backlog(&mut self, cx: &mut Context) {
        self.serve_up_to(cx, BACKLOG);
    }

    fn serve_up_to(&mut self, cx: &mut Context, most: usize) {
        let greeted = self.callers.as_mut().map(|callers| callers.serve(cx, most));
        for (caller, greeting) in greeted.into_iter().flatten() {
            let begun = cx.find(&greeting.identity, &caller.process, true);
            // A peer that answered that link before it called has since left it: nothing crossed.
            begun.inspect(|&peer| _ = self.hear(cx, peer));
            match begun.filter(|&peer| cx.core.link(peer).is_ok_and(|link| awaits_region(link))) {
                Some(peer) => self.merge(cx, peer, caller, &greeting),
                None => self.welcome(cx, caller, &greeting),
            }
        }
    }

    fn welcome(&mut self, cx: &mut Context, caller: Caller, greeting: &Greeting) {
        let open = |shares| Local::open(cx.config, Some(&caller.process), shares);
        let link = cx.check_room().and_then(|()| {
            let mut link = open(greeting.region.is_some() && !self.shares_nothing)?;
            if Local::attach(&mut link, greeting)? {
                return Ok(link);
            }
            drop(link);
            open(false)
        });
        let mut link = match link {
            Ok(link) => link,
            Err(why) => return caller.reject(cx, why),
        };
        let attached = link.is_attached();
        let Caller { socket, process } = caller;
        let line = Line {
            socket: socket.into(),
            process,
            identity: greeting.identity,
            said: false,
            heard: true,
        };
        Local::of(&mut link).line = Some(line);
        Local::of(&mut link).probe(greeting);
        match self.add(cx, link, &plain_name(&greeting.identity)) {
            Ok(peer) if attached => cx.joined(peer, ""),
            Ok(peer) => self.give_up_sharing(cx, peer),
            Err(why) => cx.notices.push(Event::Rejected(why)),
        }
    }

    fn merge(&mut self, cx: &mut Context, peer: PeerId, caller: Caller, greeting: &Greeting) {
        if !self.attach(cx, peer, greeting) {
            return;
        }
        if let Some(callers) = self.callers.as_mut().filter(|c| c.identity() < greeting.identity) {
            return callers.retire(cx, caller.socket);
        }
        greeting::say_crossed(&caller.socket);
        if let Err(error) = cx.poller.add(&caller.socket, Token::Socket(peer.index() as u32)) {
            return self.fail(cx, peer, error);
        }
        let poller = cx.poller;
        if let Some(line) = cx.line(peer) {
            let old = std::mem::replace(&mut line.socket, caller.socket.into());
            line.heard = true;
            poller.remove(&old);
            let _ = shutdown(old, Shutdown::Both);
        }
    }

    fn attach(&mut self, cx: &mut Context, peer: PeerId, greeting: &Greeting) -> bool {
        let Some(link) = cx.core.link(peer).ok().filter(|link| awaits_region(link)) else {
            return false;
        };
        match Local::attach(link, greeting) {
            Ok(true) => {
                Local::of(link).probe(greeting);
                cx.joined(peer, "");
            }
            Ok(false) => self.give_up_sharing(cx, peer),
            Err(error) => {
                self.fail(cx, peer, error);
                return false;
            }
        }
        true
    }

    pub(super) fn fail(&mut self, cx: &mut Context, peer: PeerId, error: SetupError) {
        cx.core.end(
            peer,
            if let SetupError::Link(error) = error { End::Failed(error) } else { End::Refused },
        );
        if let Some(why) = self.awaited.get_mut(&peer) {
            *why = Some(error);
        }
    }

    /// Reads what a peer's socket holds. Returns `false` if the peer has hung up.
    fn hear(&mut self, cx: &mut Context, peer: PeerId) -> bool {
        let unbridged = cx.core.link(peer).ok().filter(|link| link.port().bridged().is_none());
        let Some(local) = unbridged.and_then(|link| link.port_mut().local_mut()) else {
            return true;
        };
        let heard = local.hear();
        match heard {
            Ok(Heard::HangUp) => return false,
            Ok(Heard::Nothing | Heard::Rings | Heard::Crossed) => {}
            Ok(Heard::Status(_)) => self.fail(cx, peer, SetupError::Handshake("it sent no region")),
            Ok(Heard::Packets) => self.give_up_sharing(cx, peer),
            Ok(Heard::Greeting(greeting)) => _ = self.attach(cx, peer, &greeting),
            Err(error) => self.fail(cx, peer, error),
        }
        true
    }

    pub fn on_ready(&mut self, cx: &mut Context, index: u32, process: bool) {
        if let Some(&Some(peer)) = self.peers.get(index as usize)
            && (!self.hear(cx, peer) || process)
            && !fallback::end_with_socket(cx, peer)
        {
            self.hang_up(cx, peer);
        }
    }

    /// Ends a peer's session if it has indeed gone.
    fn hang_up(&mut self, cx: &mut Context, peer: PeerId) {
        self.hear(cx, peer);
        if cx.core.link(peer).is_ok_and(|link| awaits_region(link)) {
            // It may have called at the same time, and left its region and messages in the backlog.
            self.serve_backlog(cx);
        }
        let Ok(link) = cx.core.link(peer) else { return };
        if line(link).is_some_and(|line| !line.process.is_there(&line.socket)) {
            let end = match (link.is_attached(), link.peer_closed()) {
                (false, _) => End::Refused,
                (true, true) => End::Closed,
                (true, false) => End::Died,
            };
            cx.core.hang_up(peer, end);
        }
    }

    /// Lets go of a link whose session has ended. Returns whether its user can know of the peer.
    pub fn release(&mut self, poller: &Poller, peer: PeerId, link: &Link) -> bool {
        let Some(line) = line(link) else { return true };
        line.process.pidfd.iter().for_each(|pidfd| poller.remove(pidfd));
        // A bridge goes on until it has delivered what is left.
        if link.port().bridged().is_none() {
            poller.remove(&line.socket);
            // Closing is not enough: a forked child may hold a copy.
            let _ = shutdown(&line.socket, Shutdown::Both);
        }
        self.peers.get_mut(peer.index()).and_then(|entry| entry.take_if(|id| *id == peer)).is_some()
    }
}
