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

use super::callers::{Caller, Callers, check_user};
use super::greeting::{self, Greeting, Heard};
use super::medium::{Line, Local};
use super::name::{Identity, Listener, NAMELESS, Name, plain_name};
use crate::error::Doing;
use crate::sys::clock::{self, NEVER};
use crate::sys::poller::{Poller, Token};
use crate::sys::process::Process;
use crate::transport::interface::{Context, Ended, Handover, Transport};
use crate::transport::port::{Core, Link};
use crate::{End, Event, PeerCopy, PeerId, PeerPath, SetupError};

/// The most clients that one round accepts, and the most that can be waiting.
const ACCEPT_BURST: usize = 32;
const BACKLOG: usize = 1 << 16;

impl Context<'_> {
    pub(super) fn line(&mut self, peer: PeerId) -> Option<&mut Line> {
        line_mut(self.core.link(peer).ok()?)
    }
}

fn awaits_region(link: &Link) -> bool {
    !link.is_attached() && link.port().get::<Local>().is_some_and(|local| !local.falls_back)
}

fn line(link: &Link) -> Option<&Line> {
    link.port().get::<Local>()?.line.as_ref()
}

fn line_mut(link: &mut Link) -> Option<&mut Line> {
    link.port_mut().get_mut::<Local>()?.line.as_mut()
}

#[derive(Default)]
pub(crate) struct Connections {
    callers: Option<Callers>,
    /// The peers by their index, which is all that a token holds.
    peers: Vec<Option<PeerId>>,
    /// The sockets of the links that have a bridge.
    bridged: BTreeMap<PeerId, Line>,
    loopback: Option<PeerId>,
    /// Whether clients get a bridge over their socket even if they could share regions.
    pub shares_nothing: bool,
    /// The links that fall back, and have no bridge yet.
    pub(super) falling: Vec<PeerId>,
    /// The links that calls to `connect` wait for, each with the reason if it has failed.
    pub awaited: BTreeMap<PeerId, Option<SetupError>>,
}

impl Connections {
    pub fn bind(&mut self, cx: &Context, name: &str, shares: bool) -> Result<(), SetupError> {
        let listener = Listener::bind(Name::parse(name)?, !cx.config.users.is_empty())?;
        (self.callers, self.shares_nothing) = (Some(Callers::new(listener, cx.poller)?), !shares);
        Ok(())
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
        let process = check_user(cx, process)?;
        while let Some(peer) = self.find(cx, &identity, &process, false) {
            let line = cx.line(peer).map(|line| &*line).or(self.bridged.get(&peer));
            if line.is_some_and(|line| line.process.is_there(&line.socket)) {
                return Ok(peer);
            } else if self.bridged.contains_key(&peer) {
                return Err(SetupError::Busy(text.into()));
            }
            self.hang_up(cx, peer);
        }
        cx.check_room()?;
        let mut link = Local::open(cx.config, Some(&process), shares)?;
        Local::of(&mut link).line = Some(Line {
            socket: socket.into(),
            process: process.into(),
            identity,
            said: false,
            heard: false,
        });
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
        let credentials = cx.line(peer).map(|line| line.process.credentials());
        cx.enter(peer, name, credentials);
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

    pub fn serve_backlog(&mut self, cx: &mut Context) {
        self.serve_up_to(cx, BACKLOG);
    }

    fn serve_up_to(&mut self, cx: &mut Context, most: usize) {
        let greeted = self.callers.as_mut().map(|callers| callers.serve(cx, most));
        for (caller, greeting) in greeted.into_iter().flatten() {
            let begun = self.find(cx, &greeting.identity, &caller.process, true);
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
            process: process.into(),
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
        let Some(local) =
            cx.core.link(peer).ok().and_then(|link| link.port_mut().get_mut::<Local>())
        else {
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

    fn on_ready(&mut self, cx: &mut Context, index: u32, process: bool) {
        let Some(&Some(peer)) = self.peers.get(index as usize) else { return };
        if let Some(line) = self.bridged.get(&peer).filter(|_| process) {
            // The bridge reads the socket to its end first.
            line.process.pidfd.iter().for_each(|pidfd| cx.poller.remove(pidfd));
            let _ = shutdown(&line.socket, Shutdown::Read);
        } else if !self.hear(cx, peer) || process {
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

    /// The live link to the endpoint that has this identity in this process.
    fn find(
        &self,
        cx: &Context,
        identity: &Identity,
        process: &Process,
        unattached: bool,
    ) -> Option<PeerId> {
        let is_it = |peer: PeerId, link: &Link| {
            (line(link).or(self.bridged.get(&peer)))
                .is_some_and(|line| line.identity == *identity && line.process.is_same(process))
                && (!unattached || awaits_region(link))
        };
        cx.core.links().find(|&(peer, link)| is_it(peer, link)).map(|(peer, _)| peer)
    }

    /// Whether nothing that has been sent would be lost with this process.
    pub fn is_flushed(&self, core: &Core) -> bool {
        let mut locals = core.links().filter_map(|(_, link)| link.port().get::<Local>());
        locals.all(|local| local.own.file().is_some() || local.line.is_none())
    }

    fn give_up_sharing(&mut self, cx: &mut Context, peer: PeerId) {
        let Ok(link) = cx.core.link(peer) else { return };
        let local = Local::of(link);
        (local.exposes, local.peer_copy) = (false, PeerCopy::Off);
        if !std::mem::replace(&mut local.falls_back, true) {
            self.falling.push(peer);
        }
    }

    /// Gives `adopt` each link that needs a bridge, once it is known which socket stays.
    pub fn hand_over(
        &mut self,
        cx: &mut Context,
        mut adopt: impl FnMut(&mut Context, Handover) -> Result<(), SetupError>,
    ) {
        for peer in std::mem::take(&mut self.falling) {
            let Some(line) = cx.line(peer).cloned() else { continue };
            if !line.heard {
                self.falling.push(peer);
                continue;
            }
            let region = Local::of(cx.core.link(peer).expect("it has a line")).own.mapping.clone();
            cx.poller.remove(&line.socket);
            match adopt(
                cx,
                Handover { peer: Some(peer), socket: line.socket.clone(), region, room: 0 },
            ) {
                Ok(()) => _ = self.bridged.insert(peer, line),
                Err(why) => self.fail(cx, peer, why),
            }
        }
    }
}

impl Transport for Connections {
    fn serve(&mut self, cx: &mut Context, ready: &[Token]) -> bool {
        let deadline = self.callers.as_ref().map_or(NEVER, Callers::deadline);
        let mut callers = deadline != NEVER && clock::now() >= deadline;
        for &token in ready {
            match token {
                Token::Listener | Token::Caller => callers = true,
                Token::Socket(index) => self.on_ready(cx, index, false),
                Token::Process(index) => self.on_ready(cx, index, true),
                _ => {}
            }
        }
        // Those who have just gone make room first.
        if callers && !cx.core.has_ended() {
            self.serve_up_to(cx, ACCEPT_BURST);
        }
        if let Some(Ok(link)) = self.loopback.map(|peer| cx.core.link(peer)) {
            Local::of(link).segments.sweep();
        }
        false
    }

    fn deadline(&self, _poller: &Poller, _now: u64) -> u64 {
        self.callers.as_ref().map_or(NEVER, Callers::deadline)
    }

    fn release(&mut self, cx: &mut Context, mut ended: Ended) -> Option<Ended> {
        let (peer, bridged) = (ended.peer, self.bridged.remove(&ended.peer));
        let known = self.peers.get_mut(peer.index()).and_then(|it| it.take_if(|id| *id == peer));
        if let Some(line) = line(&ended.link).or(bridged.as_ref()) {
            line.process.pidfd.iter().for_each(|pidfd| cx.poller.remove(pidfd));
        }
        if ended.link.port().path != PeerPath::SharedMemory {
            return Some(ended);
        }
        if ended.end == End::Disconnected {
            ended.link.close();
        }
        if let Some(line) = line(&ended.link) {
            cx.poller.remove(&line.socket);
            // Closing is not enough: a forked child may hold a copy.
            let _ = shutdown(&line.socket, Shutdown::Both);
        }
        if known.is_some() || line(&ended.link).is_none() {
            cx.notices.push(Event::Left(peer, ended.end));
        }
        None
    }
}
