//! One socket to a process, and the handshake's actions on it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};
use transom_core::layout::{CLOSED_RESET, COUNT_START};

use super::greeting::{self, Greeting, Heard, Rings, Stamp};
use super::handshake::{Id, Outcome};
use super::medium::{Control, Local, PeerRegion};
use super::name::Identity;
use crate::error::Doing;
use crate::sys::mapping::Mapping;
use crate::sys::poller::{Poller, Token};
use crate::sys::process::Process;
use crate::sys::ptrace::Prober;
use crate::sys::socket;
use crate::transport::interface::{Context, Handover};
use crate::transport::port::{Core, Link};
use crate::{End, LinkError, PeerId, SetupError};

pub(super) struct Connection {
    pub socket: Arc<OwnedFd>,
    pub process: Arc<Process>,
    /// Until its link has been handed back.
    pub peer: Option<PeerId>,
    /// How many calls have been given its link, beside the first.
    pub other_calls: u64,
    /// This side's region, and until that has been passed its descriptor.
    own: Option<Arc<Mapping>>,
    file: Option<OwnedFd>,
    pub stamp: Stamp,
    pub greeting: Greeting,
    /// Whether the greeting is still in the socket.
    unread: bool,
    /// The region in it, between mapping and attaching.
    pub region: Option<PeerRegion>,
    has_died: bool,
    pub is_bridged: bool,
    /// Why the last action that failed did.
    pub why: Option<SetupError>,
}

/// Whether a call that has failed so may well succeed soon.
pub(super) fn is_shortage(why: &SetupError) -> bool {
    use Errno as E;
    let passing = [E::MFILE, E::NFILE, E::TOOMANYREFS, E::NOMEM, E::NOBUFS, E::NOSPC, E::AGAIN];
    why.errno().is_some_and(|errno| passing.contains(&errno))
}

impl Connection {
    pub fn new(
        socket: OwnedFd,
        process: Process,
        stamp: Stamp,
        greeting: Option<Greeting>,
    ) -> Self {
        Self {
            socket: socket.into(),
            process: process.into(),
            peer: None,
            other_calls: 0,
            own: None,
            file: None,
            stamp,
            unread: greeting.is_some(),
            greeting: greeting.unwrap_or(Greeting::NONE),
            region: None,
            has_died: false,
            is_bridged: false,
            why: None,
        }
    }

    /// The outcome of an action that has no other than success or failure.
    pub fn outcome(&mut self, result: Result<(), SetupError>) -> Outcome {
        self.why = result.err();
        match &self.why {
            None => Outcome::Done,
            Some(why) if is_shortage(why) => Outcome::Short,
            Some(SetupError::Os { .. }) => Outcome::Unable,
            Some(_) => Outcome::Broken,
        }
    }

    pub fn link<'a>(&self, core: &'a mut Core) -> Option<&'a mut Link> {
        core.link(self.peer?).ok()
    }

    pub fn local<'a>(&self, core: &'a mut Core) -> Option<&'a mut Local> {
        self.link(core)?.port_mut().get_mut()
    }

    /// Makes its link, with the region that it has mapped. Returns whether its own can be passed.
    pub fn open(
        &mut self,
        cx: &mut Context,
        prober: &mut Prober,
        shares: bool,
    ) -> Result<bool, SetupError> {
        cx.check_room()?;
        let line = Control::new(self.socket.clone(), self.process.clone());
        let (mut link, file) = Local::open(cx.config, Some(line), shares)?;
        if let Some(region) = self.region.take() {
            Local::attach(&mut link, region, prober)?;
        }
        (self.own, self.file) = (Some(Local::of(&mut link).own.clone()), file);
        // Before the greeting, so that the peer finds its first credit there.
        self.peer = Some(cx.core.add(link).expect("there is room"));
        Ok(self.file.is_some())
    }

    pub fn greet(
        &mut self,
        core: &mut Core,
        identity: Identity,
        region: bool,
    ) -> Result<(), SetupError> {
        let local = self.local(core);
        let probe = local.as_ref().filter(|_| region).map_or(0, |local| local.probe_address());
        let file = self.file.as_ref().filter(|_| region).map(AsFd::as_fd);
        greeting::greet(&self.socket, file, probe, identity, self.stamp).doing("pass a region")?;
        local.into_iter().for_each(|local| local.greeted(region));
        self.file = None;
        Ok(())
    }

    pub fn map(&mut self) -> Outcome {
        let mapped = greeting::peek_file(&self.socket)
            .and_then(|file| PeerRegion::map(&file, self.greeting.probe));
        let result = mapped.map(|region| self.region = Some(region));
        match self.outcome(result) {
            Outcome::Short if !self.process.is_there(&self.socket) => Outcome::Stranded,
            Outcome::Short => Outcome::Short,
            outcome => {
                self.skip_greeting();
                outcome
            }
        }
    }

    /// Takes the greeting off the socket. Its descriptor counts against its sender's user until then.
    pub fn skip_greeting(&mut self) {
        if std::mem::take(&mut self.unread) {
            greeting::skip(&self.socket);
        }
    }

    /// Whether the peer has closed its link, hung up or died.
    pub fn is_over(&self, core: &mut Core) -> bool {
        self.has_closed(core) || !self.process.is_there(&self.socket)
    }

    fn has_closed(&self, core: &mut Core) -> bool {
        let link = self.link(core).filter(|link| link.is_attached());
        self.has_died
            || link.is_some_and(|link| link.peer_closed())
            || self.region.as_ref().is_some_and(PeerRegion::is_closed)
    }

    /// Takes the socket of a call that has crossed this one's, and gives it its own.
    pub fn cross(&mut self, core: &mut Core, call: &mut Self) -> Result<(), SetupError> {
        greeting::say_crossed(&call.socket, self.stamp).doing("answer a call")?;
        call.skip_greeting();
        std::mem::swap(&mut self.socket, &mut call.socket);
        self.greeting = call.greeting;
        self.local(core).into_iter().for_each(|local| local.move_to(&self.socket));
        Ok(())
    }

    pub fn read_record(&mut self, core: &mut Core) -> Outcome {
        // First, so that a record from before the end is not missed.
        let has_closed = self.has_closed(core);
        match greeting::peek(&self.socket) {
            Ok(Heard::Nothing) if !has_closed => Outcome::Nothing,
            Ok(Heard::Nothing | Heard::HangUp) => Outcome::Gone,
            Ok(Heard::Greeting(greeting)) => {
                (self.greeting, self.unread) = (greeting, true);
                Outcome::Greeting { region: greeting.has_region, stamp: greeting.stamp.0 }
            }
            Ok(Heard::Crossed(stamp)) => {
                greeting::skip(&self.socket);
                self.greeting.stamp = stamp;
                Outcome::Crossed { stamp: stamp.0 }
            }
            Ok(Heard::Status) => self.outcome(Err(SetupError::Handshake("it sent no region"))),
            Err(why) => {
                self.why = Some(why);
                Outcome::Broken
            }
        }
    }

    pub fn read_rings(&mut self, core: &mut Core) -> Outcome {
        self.skip_greeting();
        let rings = match self.local(core) {
            Some(local) => local.take_rings(),
            None => greeting::take_rings(&self.socket, |_, _| {}),
        };
        match rings {
            Rings::HangUp => Outcome::Gone,
            _ if self.has_closed(core) => Outcome::Gone,
            Rings::Packets => Outcome::Packets,
            Rings::None | Rings::Some => Outcome::Nothing,
        }
    }

    pub fn watch(&mut self, poller: &Poller, id: Id, watched: bool) -> Outcome {
        if !watched {
            poller.remove(&self.socket);
            return Outcome::Done;
        }
        self.outcome(poller.add(&self.socket, Token::Socket(id as u32)))
    }

    /// Without this, a death is still seen unless a child of the peer's keeps its socket open.
    pub fn watch_process(&self, poller: &Poller, id: Id) {
        self.process
            .pidfd
            .iter()
            .for_each(|pidfd| _ = poller.add(pidfd, Token::Process(id as u32)));
    }

    /// If the peer has exited, makes the socket end after what it holds, for whoever reads it.
    pub fn check_process(&mut self, poller: &Poller) {
        if self.process.has_exited() {
            self.has_died = true;
            self.process.pidfd.iter().for_each(|pidfd| poller.remove(pidfd));
            let _ = shutdown(&self.socket, Shutdown::Read);
        }
    }

    /// What a carrier needs, unless the peer has gone and left all in its region.
    pub fn handover(&mut self, core: &mut Core) -> Option<Handover> {
        /// More rounds than the frames of an honest peer that has not attached can take.
        const ROUNDS: usize = 1024;
        self.skip_greeting();
        let shared = self.link(core).filter(|link| link.is_attached()).is_some();
        if shared && self.is_over(core) {
            return None;
        }
        // A peer that has passed its region may exit without ever starting a bridge.
        let has_frame = |core: &mut Core| self.link(core).is_some_and(|link| link.has_frame());
        (0..ROUNDS).all(|_| shared && has_frame(core) && core.progress());
        let mapped = self.local(core).map_or(0, |local| local.peer_size());
        let room = self.greeting.stamp.region_size().max(mapped);
        let is_live = self.peer.is_none() || self.link(core).is_some();
        let region = self.own.clone().filter(|_| is_live)?;
        Some(Handover { peer: self.peer, socket: self.socket.clone(), region, room })
    }

    /// Ends its link, and returns the reason if it is not only that the peer has gone.
    pub fn end(&mut self, core: &mut Core) -> Option<SetupError> {
        let (peer, link) = (self.peer?, self.link(core)?);
        let end = match &self.why {
            Some(SetupError::Link(error)) => End::Failed(*error),
            _ if link.is_attached() && link.peer_closed() => match link.peer_closed_as() {
                CLOSED_RESET => End::Failed(LinkError::Reset),
                _ => End::Closed,
            },
            None if link.is_attached() => End::Died,
            _ => End::Refused,
        };
        core.hang_up(peer, end);
        self.why.take()
    }

    pub fn hang_up(self, poller: &Poller) {
        self.process.pidfd.iter().for_each(|pidfd| poller.remove(pidfd));
        if !self.is_bridged {
            socket::hang_up(&self.socket);
        }
    }
}

/// Whether a link has sent frames, and the peer has not shown that it can read them.
pub(super) fn is_owed(link: &mut Link) -> bool {
    link.next_count() != COUNT_START && !(link.is_attached() && link.is_consumed(COUNT_START))
}
