//! An endpoint's sockets to processes: tells the handshake what happens, and does what it says.

use std::collections::{BTreeMap, BTreeSet};

use rustix::io::Errno;
use transom_core::layout::{CLOSED_RESET, CLOSED_SESSION};

use super::callers::{self, Caller, Callers, Found};
use super::connection::{self, Connection};
use super::greeting::{self, Stamp};
use super::handshake::{Action, Handshakes, Id, Outcome, Rank};
use super::medium::{Futexes, Local};
use super::name::{ACTIVATED, Identity, Listener, NAMELESS, Name, plain_name};
use super::passing::Passing;
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::futex::Words;
use crate::sys::poller::{Poller, Token};
use crate::sys::process::Process;
use crate::sys::ptrace::Prober;
use crate::transport::interface::{Context, Ended, Handover, Transport};
use crate::transport::port::Core;
use crate::{End, Event, LinkError, PeerId, SetupError};

/// The most clients that one round accepts, and the most that can be waiting.
const ACCEPT_BURST: usize = 32;
const BACKLOG: usize = 1 << 16;
/// The pause before stalled steps are tried again, and what each of them adds to it.
const RETRY: u64 = 2 * MILLISECOND;
const RETRY_EACH: u64 = MILLISECOND / 2;
/// How long calls fail for lack of room to pass a region, before they do without.
const PATIENCE: u64 = 3000 * MILLISECOND;

/// An endpoint: its process and user, and its identity.
type Remote = (i32, u32, Identity);

#[derive(Default)]
pub(crate) struct Connections {
    callers: Option<Callers>,
    /// Whether clients get a region if they pass one.
    shares: bool,
    handshakes: Handshakes<Remote>,
    /// By their sessions' ids.
    all: Vec<Option<Connection>>,
    /// The sessions of links, by their peers' indices.
    sessions: Vec<Option<Id>>,
    /// The link that this endpoint's own name leads to, and all links to itself.
    loopback: Option<PeerId>,
    loopbacks: BTreeSet<PeerId>,
    prober: Prober,
    /// How many greetings there have been.
    serial: u32,
    /// The links for which [`hand_over`](Self::hand_over) is due.
    handovers: Vec<(Id, Handover)>,
    retry_at: Option<u64>,
    /// When stalled steps take their fallback, because the endpoint is closing.
    pub hurry: Option<u64>,
    /// The times of the first and the last call in a row that could not pass its region.
    unpassed: Option<(u64, u64)>,
    /// Whether any peer has been asked to ring its futex.
    futex_waits: bool,
    /// The links that calls to `connect` wait for, each with the reason if it has failed.
    pub awaited: BTreeMap<PeerId, Option<SetupError>>,
    pub passing: Passing,
}

impl Connections {
    pub fn bind(&mut self, cx: &Context, name: &str, shares: bool) -> Result<(), SetupError> {
        let bind = |name: Name| Listener::bind(name, cx.config.access.is_shared());
        let mut listeners = Vec::new();
        if let Some(name) = name.strip_prefix(ACTIVATED) {
            listeners.push(Listener::activated(name)?);
        } else {
            let name = Name::parse(name)?;
            listeners.push(bind(name)?);
            if let Some(path) = name.within(cx.config.folder.as_deref()) {
                listeners.push(bind(Name::parse(&path)?)?);
            }
        }
        (self.callers, self.shares) = (Some(Callers::new(listeners, cx.poller)?), shares);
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
        self.loopbacks.contains(&peer)
    }

    pub fn loopback(&mut self, cx: &mut Context) -> Result<PeerId, SetupError> {
        if let Some(peer) = self.loopback.filter(|&peer| cx.core.link(peer).is_ok()) {
            return Ok(peer);
        }
        let peer = self.add_loopback(cx, "(itself)")?;
        Ok(*self.loopback.insert(peer))
    }

    pub fn add_loopback(&mut self, cx: &mut Context, name: &str) -> Result<PeerId, SetupError> {
        cx.check_room()?;
        let peer = cx.core.add(Local::open(cx.config, None, true)?.0).expect("there is room");
        cx.joined(peer, name);
        self.loopbacks.insert(peer);
        Ok(peer)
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
        let (socket, mut process) = name.connect_anywhere(cx.config.folder.as_deref())?;
        let allowed = callers::check_user(cx, &socket, &process);
        allowed.or_else(|why| name.is_reserved_for(process.uid).then_some(()).ok_or(why))?;
        process.pidfd.take_if(|_| cx.config.few_descriptors);
        let (remote, rank) = self.place(&process, identity);
        for id in self.handshakes.links_to(remote).collect::<Vec<_>>() {
            let known = self.get(id);
            match known.peer.filter(|&peer| cx.core.link(peer).is_ok()) {
                Some(peer) if !known.is_over(cx.core) => {
                    known.other_calls += 1;
                    return Ok(peer);
                }
                _ => self.handshakes.readable(id),
            }
        }
        self.run(cx);
        if !self.handshakes.may_call(remote) {
            return Err(SetupError::Busy(text.into()));
        }
        let mut connection = Connection::new(socket, process, self.stamp(cx), None);
        let shares = connection.open(cx, &mut self.prober, shares)?;
        let peer = connection.peer.expect("it has a link");
        let passed = self.call(cx, &mut connection, shares).map_err(|why| {
            cx.core.end(peer, End::Refused);
            if connection::is_shortage(&why) { SetupError::Busy(text.into()) } else { why }
        })?;
        let id = self.handshakes.call(remote, rank, passed);
        self.insert(cx, id, connection);
        self.enter(cx, id, text);
        self.run(cx);
        Ok(peer)
    }

    /// Gives back a link that `connect` has returned. Returns whether no other call has it.
    pub fn withdraw_call(&mut self, peer: PeerId) -> bool {
        match self.all.iter_mut().flatten().find(|it| it.peer == Some(peer)) {
            Some(shared) if shared.other_calls != 0 => {
                shared.other_calls -= 1;
                false
            }
            _ => true,
        }
    }

    /// Greets, and returns whether the region went. A user may have only so many descriptors in
    /// flight, until other peers have accepted theirs, and one that is stopped never will.
    fn call(
        &mut self,
        cx: &mut Context,
        to: &mut Connection,
        shares: bool,
    ) -> Result<bool, SetupError> {
        let (identity, former) = (self.identity(), self.unpassed.take());
        match to.greet(cx.core, identity, shares) {
            Err(why) if why.errno() == Some(Errno::TOOMANYREFS) => {
                let now = clock::now();
                let first = former.filter(|it| now - it.1 < PATIENCE).map_or(now, |it| it.0);
                self.unpassed = Some((first, now));
                if now - first < PATIENCE {
                    return Err(why);
                }
                to.greet(cx.core, identity, false).map(|()| false)
            }
            result => result.map(|()| shares),
        }
    }

    /// Accepts all that are waiting. Returns `false` if it stopped for a link that has ended.
    pub fn accept_all(&mut self, cx: &mut Context) -> bool {
        self.accept_up_to(cx, BACKLOG);
        !cx.core.has_ended()
    }

    /// Whether the peers can get all that has been sent without this process.
    pub fn is_flushed(&self) -> bool {
        self.handshakes.is_flushed()
    }

    /// Hangs up on all that are left once the links have ended.
    pub fn close(&mut self, poller: &Poller) {
        for connection in self.all.drain(..).flatten() {
            poller.remove(&connection.socket);
            connection.hang_up(poller);
        }
        (self.handshakes, self.retry_at, self.hurry) = Default::default();
    }

    /// Gives `adopt` each link that goes on over its socket. Call it after any other method.
    pub fn hand_over(
        &mut self,
        cx: &mut Context,
        mut adopt: impl FnMut(&mut Context, Handover) -> Result<(), SetupError>,
    ) {
        while let Some((id, handover)) = self.handovers.pop() {
            let connection = self.get(id);
            let outcome = connection.outcome(adopt(cx, handover));
            connection.is_bridged = outcome == Outcome::Done;
            connection.peer.inspect(|&peer| cx.enter(peer, "", None));
            self.handshakes.done(id, outcome);
            self.run(cx);
        }
    }

    /// Asks every peer to ring its futex, if there are from 1 to `most` and all can. Whatever the
    /// result, [`end_futex_waits`](Self::end_futex_waits) must precede the next sleep on the sockets.
    pub fn begin_futex_wait(&mut self, core: &mut Core, most: usize) -> Option<Words> {
        let (mut words, all) = (Words::default(), self.all.iter().flatten());
        if all.clone().nth(most).is_some() {
            return None;
        }
        for connection in all {
            let futexes = connection.local(core)?.futexes.as_mut()?;
            words.push(futexes.theirs.clone(), futexes.bell.begin_futex_wait()?);
            self.futex_waits = true;
        }
        (words.len() != 0).then_some(words)
    }

    /// Asks every peer to ring its socket.
    pub fn end_futex_waits(&mut self, core: &mut Core) {
        if !std::mem::take(&mut self.futex_waits) {
            return;
        }
        for connection in self.all.iter().flatten() {
            if let Some(Local { futexes: Some(futexes), .. }) = connection.local(core) {
                futexes.bell.end_futex_waits();
            }
        }
    }

    /// Whether the socket that a token stands for has been rung for a frame. The next poll then
    /// visits that peer.
    pub fn has_frame(&self, core: &mut Core, token: Token) -> bool {
        let Token::Socket(id) = token else { return false };
        let link = self.all.get(id as Id).and_then(|it| it.as_ref()?.link(core));
        link.is_some_and(|link| link.has_frame())
    }

    fn get(&mut self, id: Id) -> &mut Connection {
        self.all[id].as_mut().expect("each session has its connection")
    }

    fn place(&self, process: &Process, identity: Identity) -> (Remote, Rank) {
        let rank = match self.identity() {
            own if own == NAMELESS || identity == NAMELESS => Rank::Unnamed,
            own if own < identity => Rank::Lower,
            _ => Rank::Higher,
        };
        ((process.pid, process.uid, identity), rank)
    }

    fn stamp(&mut self, cx: &Context) -> Stamp {
        self.serial = self.serial.wrapping_add(1);
        Stamp::new(self.serial, cx.config.geometry.region_size())
    }

    fn insert(&mut self, cx: &Context, id: Id, connection: Connection) {
        connection.watch_process(cx.poller, id);
        self.all.resize_with(self.all.len().max(id + 1), || None);
        self.all[id] = Some(connection);
    }

    /// Notes the peer of a session that has just got its link.
    fn enter(&mut self, cx: &mut Context, id: Id, name: &str) {
        let Connection { peer: Some(peer), ref process, .. } = *self.get(id) else { return };
        cx.enter(peer, name, Some(process.credentials()));
        self.passing.forget(peer, true);
        self.sessions.resize(self.sessions.len().max(peer.index() + 1), None);
        self.sessions[peer.index()] = Some(id);
    }

    fn accept_up_to(&mut self, cx: &mut Context, most: usize) {
        self.callers.iter_mut().for_each(|callers| callers.review(cx));
        for _ in 0..most {
            // Those who have just gone make room first.
            if cx.core.has_ended() || self.accept(cx) != Outcome::Done {
                break;
            }
            self.run(cx);
        }
    }

    fn accept(&mut self, cx: &mut Context) -> Outcome {
        match self.callers.as_mut().map_or(Found::Nobody, |callers| callers.next(cx)) {
            Found::Call(Caller { socket, process }, greeting) => {
                let (remote, rank) = self.place(&process, greeting.identity);
                let id =
                    self.handshakes.called(remote, rank, greeting.has_region, greeting.stamp.0);
                let connection = Connection::new(socket, process, self.stamp(cx), Some(greeting));
                self.insert(cx, id, connection);
                Outcome::Done
            }
            Found::Other => Outcome::Done,
            Found::Nobody => Outcome::Nothing,
            Found::BackingOff => Outcome::Short,
        }
    }

    /// Does what the handshake says, until that is all or a link has ended. [`Transport::release`]
    /// then goes on, so that no action meets a link that has ended.
    fn run(&mut self, cx: &mut Context) {
        let mut accepts = 0..BACKLOG;
        while !cx.core.has_ended()
            && let Some((id, action)) = self.handshakes.next()
        {
            let outcome = match action {
                // A flood of calls must not keep the endpoint here.
                Action::Accept if accepts.next().is_none() => Some(Outcome::Unable),
                action => self.perform(cx, id, action),
            };
            outcome.inspect(|&outcome| self.handshakes.done(id, outcome));
        }
        let stalled = self.handshakes.stalled() as u64;
        if stalled != 0 && self.retry_at.is_none() {
            self.retry_at = Some(clock::now() + RETRY + stalled * RETRY_EACH);
        }
    }

    /// Returns the outcome, unless that must wait for [`hand_over`](Self::hand_over).
    fn perform(&mut self, cx: &mut Context, id: Id, action: Action) -> Option<Outcome> {
        let connection = self.all[id].as_mut().expect("each session has its connection");
        Some(match action {
            Action::ReadRings => connection.read_rings(cx.core),
            Action::ReadRecord => connection.read_record(cx.core),
            Action::Watch(watched) => connection.watch(cx.poller, id, watched),
            Action::Map => {
                let (outcome, why) = (connection.map(), &connection.why);
                // New clients would take each descriptor that comes free.
                if why.as_ref().and_then(SetupError::errno) == Some(Errno::MFILE) {
                    self.callers.iter_mut().for_each(|callers| callers.back_off(cx.poller));
                }
                outcome
            }
            Action::Probe if connection.is_over(cx.core) => Outcome::Gone,
            Action::Probe => Outcome::Done,
            Action::Open => self.welcome(cx, id),
            Action::Attach(call) => self.attach(cx, id, call),
            Action::Answer { region } => {
                let identity = self.callers.as_ref().map_or(NAMELESS, Callers::identity);
                let result = connection.greet(cx.core, identity, region);
                connection.outcome(result)
            }
            Action::Refuse => {
                match connection.why.take() {
                    Some(why) => callers::reject(cx, &connection.socket, why),
                    None => greeting::refuse(&connection.socket, &SetupError::Refused),
                }
                Outcome::Done
            }
            Action::Cross(call) => {
                let Ok([Some(own), Some(call)]) = self.all.get_disjoint_mut([id, call]) else {
                    unreachable!("each session has its connection")
                };
                let result = own.cross(cx.core, call);
                own.outcome(result)
            }
            Action::Accept => match self.accept(cx) {
                Outcome::Nothing => {
                    self.callers.iter_mut().for_each(|callers| callers.review(cx));
                    self.accept(cx)
                }
                outcome => outcome,
            },
            Action::Bridge => {
                let Some(handover) = connection.handover(cx.core) else {
                    return Some(Outcome::Gone);
                };
                self.handovers.push((id, handover));
                return None;
            }
            Action::End => {
                let why = connection.end(cx.core);
                let awaited = connection.peer.and_then(|peer| self.awaited.get_mut(&peer));
                awaited.into_iter().zip([why]).for_each(|(reason, why)| *reason = why);
                Outcome::Done
            }
            Action::HangUp => {
                self.all[id].take()?.hang_up(cx.poller);
                Outcome::Done
            }
        })
    }

    /// Makes the link for a call.
    fn welcome(&mut self, cx: &mut Context, id: Id) -> Outcome {
        // A client that has left before this one called must not keep it out.
        let has_room = cx.check_clients(|core, peer| {
            let session = self.sessions.get(peer.index()).copied().flatten();
            session.and_then(|id| self.all[id].as_ref()).is_some_and(|it| it.is_over(core))
        });
        let connection = self.all[id].as_mut().expect("each session has its connection");
        connection.skip_greeting();
        let attaches = connection.region.is_some();
        let shares = match has_room
            .and_then(|()| connection.open(cx, &mut self.prober, attaches && self.shares))
        {
            Ok(shares) => shares,
            Err(why) => return connection.outcome(Err(why)),
        };
        let (peer, name) = (connection.peer, plain_name(&connection.greeting.identity));
        self.enter(cx, id, &name);
        peer.inspect(|&peer| cx.count_client(peer));
        peer.filter(|_| attaches).inspect(|&peer| cx.joined(peer, ""));
        if shares { Outcome::Done } else { Outcome::Private }
    }

    fn attach(&mut self, cx: &mut Context, id: Id, call: Id) -> Outcome {
        let region = self.get(call).region.take().expect("it has been mapped");
        let connection = self.all[id].as_mut().expect("each session has its connection");
        let link = connection.link(cx.core).expect("its link is open");
        let result = Local::attach(link, region, &mut self.prober);
        connection.peer.filter(|_| result.is_ok()).inspect(|&peer| cx.joined(peer, ""));
        connection.outcome(result)
    }
}

impl Transport for Connections {
    fn serve(&mut self, cx: &mut Context, ready: &[Token]) -> bool {
        let is_due = |deadline| deadline != NEVER && clock::now() >= deadline;
        let mut callers = is_due(self.callers.as_ref().map_or(NEVER, Callers::deadline));
        for &token in ready {
            match token {
                Token::Listener | Token::Caller => callers = true,
                Token::Socket(id) => self.handshakes.readable(id as Id),
                Token::Process(id) if let Some(Some(it)) = self.all.get_mut(id as Id) => {
                    it.check_process(cx.poller);
                    self.handshakes.readable(id as Id);
                }
                _ => {}
            }
        }
        let retries = self.retry_at.take_if(|at| is_due(*at)).is_some();
        if retries {
            self.handshakes.retry(clock::now(), self.hurry.unwrap_or(NEVER));
        }
        self.run(cx);
        if callers {
            self.accept_up_to(cx, ACCEPT_BURST);
        }
        if let Some(Ok(link)) = self.loopback.map(|peer| cx.core.link(peer)) {
            Local::of(link).sweep();
        }
        retries || callers
    }

    fn deadline(&self, _poller: &Poller, _now: u64) -> u64 {
        self.callers.as_ref().map_or(NEVER, Callers::deadline).min(self.retry_at.unwrap_or(NEVER))
    }

    fn release(&mut self, cx: &mut Context, mut ended: Ended) -> Option<Ended> {
        let (peer, is_local) = (ended.peer, ended.link.port().get::<Local>().is_some());
        let session = self.sessions.get_mut(peer.index()).and_then(Option::take);
        self.passing.keep(peer, &mut ended.link);
        let closes = is_local && ended.end == End::Disconnected;
        // A peer without stamps would take any value of `closed` for a close, and so gets none.
        let resets = is_local
            && ended.end == End::Failed(LinkError::Reset)
            && session.is_some_and(|id| self.get(id).greeting.stamp.0 != 0);
        if closes || resets {
            ended.link.close_as(if closes { CLOSED_SESSION } else { CLOSED_RESET });
            // A peer that waits on futexes does not hear its socket.
            Local::of(&mut ended.link).futexes.as_mut().map(Futexes::ring);
        }
        if let Some(id) = session {
            let owed = closes && connection::is_owed(&mut ended.link);
            let lingers = owed && self.handshakes.lingering() < cx.config.max_peers;
            if lingers {
                Local::of(&mut ended.link).ring_socket();
            }
            self.get(id).peer = None;
            self.handshakes.ended(id, lingers);
        }
        // The user never learns of a link whose greeting could not be sent.
        if is_local && (session.is_some() || self.loopbacks.remove(&peer)) {
            cx.notices.push(Event::Left(peer, ended.end));
        }
        self.run(cx);
        (!is_local).then_some(ended)
    }
}
