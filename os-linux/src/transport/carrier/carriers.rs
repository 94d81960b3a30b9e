//! The muxes of one endpoint.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use transom_core::bridge::{Config, Outcome};

use super::address::{self, Address, MAX_MTU};
use super::carrier_thread::CarrierThread;
use super::entry::{Answer, Entry, Role};
use super::medium::Bridged;
use super::mux::{Mux, SharedMux};
use super::stream::Stream;
use super::tunnel::{Action, Stage, Store, Tunnel};
use super::wire::{Remote, Wire};
use crate::sys::cancel::NoCancel;
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::poller::{Poller, Token};
use crate::transport::interface::{Context, Ended, Handover, Transport};
use crate::{End, Event, LinkError, PeerPath, SetupError};

/// How often a device that is away is tried, and how long a mux backs off after a refusal.
const RETRY: u64 = 20 * MILLISECOND;
const BACKOFF: u64 = 1000 * MILLISECOND;

#[derive(Default)]
pub(crate) struct Carriers {
    entries: Vec<Entry>,
    /// The latest answer at each address, until it is taken.
    answers: HashMap<String, Answer>,
    carrier_thread: Option<CarrierThread>,
    /// Whether any mux is.
    busy: bool,
    /// Whether muxes need tending, of which no descriptor will tell.
    stale: bool,
    /// Whether a link that this side closed has ended before the far side had all of it.
    cut_short: bool,
}

impl Carriers {
    /// Opens a mux unless there is one for this address. A device that is away is waited for.
    pub fn open(&mut self, cx: &Context, address: Address, role: Role) -> Result<(), SetupError> {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.is_for(&address.text)) {
            if let (Role::Connect(old), Role::Connect(new)) = (&mut entry.role, role) {
                *old = new.max(*old);
            }
            return Ok(());
        }
        // A tty can be open only once, and its last session may still be leaving.
        let same = |it: &Address| it.text == address.text && !it.is_udp();
        if let Some(entry) =
            self.entries.iter_mut().find(|it| it.address.as_ref().is_some_and(same))
        {
            (entry.role, self.stale) = (role, true);
            return Ok(());
        }
        let mut entry = Entry::new(Some(address), role);
        self.connect(cx, &mut entry)?;
        self.stale |= cx.config.fail_fast;
        self.entries.push(entry);
        Ok(())
    }

    fn connect(&mut self, cx: &Context, entry: &mut Entry) -> Result<(), SetupError> {
        let Some(address) = &entry.address else { return Ok(()) };
        let listens = entry.role == Role::Standby || (entry.role == Role::Bind && address.is_udp());
        entry.retry_at = clock::now() + RETRY;
        match Wire::open(address, listens) {
            Ok((wire, config)) => {
                self.watch(cx, wire.as_fd())?;
                entry.mux = Some(self.add_mux(cx, wire, config));
            }
            Err(SetupError::Absent(_)) => {}
            Err(error) => return Err(error),
        }
        entry.tend(clock::now()).map(drop)
    }

    fn watch(&mut self, cx: &Context, wire: BorrowedFd) -> Result<(), SetupError> {
        if self.carrier_thread.is_none() {
            self.carrier_thread = Some(CarrierThread::start(cx.poller)?);
        }
        cx.poller.add(wire, Token::Carrier)
    }

    fn add_mux(&mut self, cx: &Context, wire: Wire, config: Config) -> SharedMux {
        let mux = SharedMux::new(Mux::new(wire, config, cx.config));
        self.carrier_thread
            .iter()
            .for_each(|carrier_thread| carrier_thread.muxes().push(mux.clone()));
        mux
    }

    fn unwatch(&mut self, poller: &Poller, mux: &SharedMux) {
        poller.remove(&mux.get().wire);
        self.carrier_thread
            .iter()
            .for_each(|carrier_thread| carrier_thread.muxes().retain(|other| !other.is(mux)));
    }

    /// Carries a link to a local peer over its socket from now on.
    pub fn adopt(&mut self, cx: &mut Context, handover: Handover) -> Result<(), SetupError> {
        let Handover { peer, socket, region, room } = handover;
        let store = Store::new(region, room)?;
        // The socket loses nothing and tells of a death, so a peer may be stopped for any time.
        let config =
            Config { window: 8 * MAX_MTU, patience: NEVER, ..address::config(MAX_MTU, BACKOFF) };
        // A stream hangs up when it is dropped, so it is made only once nothing else can fail.
        self.watch(cx, socket.as_fd())?;
        let stream = Stream::new(socket, true, MAX_MTU as usize);
        let mux = self.add_mux(cx, Wire::Stream(stream), config);
        let mut stage = Stage::Leaving;
        if let Some((peer, Ok(link))) = peer.map(|peer| (peer, cx.core.link(peer))) {
            Bridged { mux: mux.clone(), index: 0, store: store.clone() }.take_over(link);
            stage = Stage::Open(peer);
        }
        mux.get().tunnels.insert(store, Remote::default(), stage);
        self.entries.push(Entry { mux: Some(mux), busy: true, ..Entry::new(None, Role::Spent) });
        self.busy = true;
        Ok(())
    }

    /// The peer at this address or why there will be none, once either is known.
    pub fn answer(&mut self, text: &str) -> Option<Answer> {
        self.answers.remove(text).or_else(|| {
            let mux = self.entries.iter().find(|entry| entry.is_for(text))?.mux.as_ref()?.get();
            mux.tunnels.iter().find_map(|(_, tunnel)| match tunnel.stage {
                Stage::Joined(peer) if !mux.listens() => Some(Ok(peer)),
                _ => None,
            })
        })
    }

    /// Whether a call to this address goes on.
    pub fn is_calling(&self, text: &str) -> bool {
        self.entries.iter().any(|entry| entry.is_for(text))
    }

    /// Drops an answer that nobody took, and that may be long out of date.
    pub fn forget(&mut self, text: &str) {
        self.answers.remove(text);
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        let muxes = self.entries.iter().filter_map(|entry| Some(entry.mux.as_ref()?.get()));
        muxes.filter(|mux| mux.listens()).find_map(|mux| mux.wire.local_addr())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether any mux has a session, and so must be polled as the regions are.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// Pumps the muxes that are busy, or `all`. Returns whether there is news.
    pub fn pump(&mut self, cx: &mut Context, all: bool) -> bool {
        if self.entries.is_empty() {
            return false;
        }
        self.carrier_thread.iter().for_each(CarrierThread::visit);
        let (now, mut news, mut actions) = (clock::now(), false, Vec::new());
        for entry in self.entries.iter().filter(|entry| all || entry.busy) {
            let Some(shared) = &entry.mux else { continue };
            let mut mux = shared.get();
            if mux.pump(now) {
                mux.count_poll(cx.poller);
                news = true;
            }
            mux.actions().for_each(|(index, action)| actions.push((shared.clone(), index, action)));
        }
        news |= !actions.is_empty();
        if std::mem::take(&mut self.stale) || all || !actions.is_empty() {
            let _no_cancel = NoCancel::enter();
            actions.into_iter().for_each(|(mux, index, action)| self.work(cx, &mux, index, action));
            self.tend(cx, now);
        }
        news
    }

    fn work(&mut self, cx: &mut Context, mux: &SharedMux, index: usize, action: Action) {
        let has_mux = |entry: &&mut Entry| entry.mux.as_ref().is_some_and(|it| it.is(mux));
        let Some(entry) = self.entries.iter_mut().find(has_mux) else { return };
        let leaving = mux.get().tunnels.get(index).is_some_and(|it| it.stage == Stage::Leaving);
        // A peer that has closed or died wants no more, as over shared memory.
        self.cut_short |=
            leaving && matches!(action, Action::End(Some(Outcome::Failed(LinkError::Lost))));
        let Some(answer) = entry.work(cx, (mux, index), action) else { return };
        match (answer, &entry.address, entry.role) {
            (Err(why), _, Role::Bind | Role::Standby) => {
                mux.get().back_off(clock::now() + BACKOFF);
                cx.notices.push(Event::Rejected(why));
            }
            (answer, Some(address), Role::Connect(_) | Role::Bind | Role::Standby) => {
                if let Role::Connect(deadline) = &mut entry.role {
                    *deadline = if answer.is_ok() { NEVER } else { 0 };
                }
                self.answers.insert(address.text.clone(), answer);
            }
            _ => {}
        }
    }

    /// Opens, renews and drops muxes as their roles say.
    fn tend(&mut self, cx: &mut Context, now: u64) {
        for mut entry in std::mem::take(&mut self.entries) {
            let kept = match entry.mux {
                None if now >= entry.retry_at => self.connect(cx, &mut entry),
                _ => Ok(()),
            }
            .and_then(|()| if cx.config.fail_fast { entry.check_listener() } else { Ok(()) })
            .and_then(|()| entry.tend(now));
            if !matches!(kept, Ok(true)) {
                entry.mux.take().inspect(|mux| self.unwatch(cx.poller, mux));
                (entry.busy, entry.retry_at) =
                    (false, now + if kept.is_ok() { RETRY } else { BACKOFF });
            }
            match (kept, &entry.address, entry.role) {
                (Err(why), Some(address), Role::Connect(_)) => {
                    self.answers.insert(address.text.clone(), Err(why));
                }
                (_, _, Role::Spent) if entry.mux.is_none() => {}
                _ => self.entries.push(entry),
            }
        }
        self.busy = self.entries.iter().any(|entry| entry.busy);
    }

    /// Takes no more sessions, on any mux.
    pub fn stop(&mut self) {
        for entry in &mut self.entries {
            (entry.role, self.stale) = (Role::Spent, true);
            entry.mux.iter().for_each(|mux| mux.get().close_door());
        }
    }

    /// Drops every mux, and returns whether each far side had all that was sent to it.
    pub fn close(&mut self, poller: &Poller) -> bool {
        for mux in std::mem::take(&mut self.entries).into_iter().filter_map(|entry| entry.mux) {
            self.unwatch(poller, &mux);
            let mut mux = mux.get();
            for index in mux.tunnels.iter().map(|(index, _)| index).collect::<Vec<_>>() {
                let unflushed =
                    |it: &mut Tunnel| it.stage == Stage::Leaving && !it.bridge.is_idle();
                self.cut_short |= mux.tunnels.get(index).is_some_and(unflushed);
                mux.drop_tunnel(index, false);
            }
        }
        self.busy = false;
        !std::mem::take(&mut self.cut_short)
    }
}

impl Transport for Carriers {
    fn serve(&mut self, cx: &mut Context, ready: &[Token]) -> bool {
        if ready.contains(&Token::CarrierThread) {
            self.carrier_thread.iter().for_each(CarrierThread::acknowledge);
        }
        self.pump(cx, true)
    }

    fn deadline(&self, poller: &Poller, now: u64) -> u64 {
        let due = |entry: &Entry| {
            let ends = if let Role::Connect(deadline) = entry.role { deadline } else { NEVER };
            let Some(mut mux) = entry.mux.as_ref().map(SharedMux::get) else {
                return entry.retry_at.min(ends);
            };
            mux.arm(poller);
            if mux.actions().next().is_some() { now } else { mux.deadline(now).min(ends) }
        };
        self.entries
            .iter()
            .map(|entry| if self.stale { now } else { due(entry) })
            .min()
            .unwrap_or(NEVER)
    }

    fn release(&mut self, cx: &mut Context, mut ended: Ended) -> Option<Ended> {
        if ended.end == End::Disconnected && ended.link.port().get::<Bridged>().is_some() {
            ended.link.close();
        }
        let (attached, path) = (ended.link.is_attached(), ended.link.port().path);
        let Some(port) = ended.link.port().get::<Bridged>() else { return Some(ended) };
        let has_mux = |entry: &&mut Entry| entry.mux.as_ref().is_some_and(|it| it.is(&port.mux));
        if let Some(entry) = self.entries.iter_mut().find(has_mux)
            && entry.role == Role::Connect(NEVER)
            && attached
        {
            entry.role = Role::Spent;
        }
        self.stale = true;
        let (known, mut mux) = (attached || path == PeerPath::Socket, port.mux.get());
        match mux.tunnels.get(port.index) {
            Some(tunnel) if ended.end == End::Disconnected && known => {
                tunnel.stage = Stage::Leaving;
                mux.ring(port.index, clock::now());
            }
            _ => mux.drop_tunnel(port.index, false),
        }
        if known {
            cx.notices.push(Event::Left(ended.peer, ended.end));
        }
        None
    }
}
