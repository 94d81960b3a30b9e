//! One channel's socket, and the clients that have come to it.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use transom_linux::{
    Completion, Config, End, Endpoint, Error, Event as Local, Filter, Geometry, OpId, PeerId,
    SetupError,
};
use transom_patterns::channel::{Client, Host, Part};

use crate::burst::Burst;
use crate::event::{Cause, Event};
use crate::outbox::Outbox;

/// How far a client can get ahead of the firmware, beside the message that is on its way.
const AHEAD: usize = 256 << 10;
/// It has slots for a whole [`Burst`] of short messages, and a pool that stays in a core's L2 cache.
const GEOMETRY: Geometry = Geometry { slot_count: 1024, buffer_count: 32, ..Config::GEOMETRY };
/// How long a client has to take its last messages, where waiting for ever could deadlock it.
const GRACE: Duration = Duration::from_secs(1);
/// The most clients of a socket that get longer than that after a close.
const LINGERING: usize = 8;

pub(crate) struct Socket {
    pub endpoint: Endpoint,
    pub path: PathBuf,
    /// Until the name is withdrawn. The conversations go on after that.
    channel: Option<usize>,
    max_size: usize,
    /// Room for any message that a client has the credit to send unasked.
    whole: Vec<u8>,
    /// Whether the last turn has put off a wake-up for a stream's sake.
    pub is_streaming: bool,
    peers: FxHashMap<PeerId, Peer>,
    clients: FxHashMap<Client, PeerId>,
    /// Those that wait for the firmware to free a place, oldest first.
    waiting: VecDeque<PeerId>,
    ops: FxHashMap<OpId, PeerId>,
    /// Until when a link without shared memory may still be delivering.
    lingers_until: Option<Instant>,
}

#[derive(Default)]
struct Peer {
    stage: Stage,
    outbox: Outbox,
    receiving: Option<OpId>,
    /// Set once it has gone, to whether it closed. Its messages are still passed on.
    has_left: Option<bool>,
    burst: Burst,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Waiting,
    Talking(Client),
    /// The conversation is over, and the peer gets what is left for it.
    Ending {
        is_clean: bool,
        by: Instant,
    },
}

/// Fails unless sockets in this folder can have addresses.
pub(crate) fn check_folder(folder: &Path) -> Result<(), SetupError> {
    transom_linux::check_address(address(&folder.join("x"))?)
}

fn address(path: &Path) -> Result<&str, SetupError> {
    let why = "it is not UTF-8".into();
    path.to_str().ok_or_else(|| SetupError::BadAddress { address: path.display().to_string(), why })
}

impl Socket {
    pub fn bind(
        path: &Path,
        channel: usize,
        config: Config,
        max_size: usize,
    ) -> Result<Self, SetupError> {
        let endpoint = config
            .geometry(GEOMETRY)
            .reserve_per_peer(AHEAD)
            .linger(Duration::ZERO)
            .bind(address(path)?)?;
        let (peers, clients, waiting, ops, lingers_until) = Default::default();
        let (path, channel) = (path.into(), Some(channel));
        Ok(Self {
            endpoint,
            path,
            channel,
            max_size,
            whole: vec![0; 2 * AHEAD],
            is_streaming: false,
            peers,
            clients,
            waiting,
            ops,
            lingers_until,
        })
    }

    pub fn channel(&self) -> Option<usize> {
        self.channel
    }

    pub fn peer_of(&self, client: Client) -> Option<PeerId> {
        self.clients.get(&client).copied()
    }

    pub fn withdraw(&mut self) {
        self.endpoint.unbind();
        self.channel = None;
    }

    /// Whether it has no name, and nothing left to do.
    pub fn is_over(&self, now: Instant) -> bool {
        self.channel.is_none() && self.peers.is_empty() && self.due(now).is_none()
    }

    /// When it next needs a turn, though its endpoint has no news.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let ends = self.peers.values().filter_map(|peer| match peer.stage {
            Stage::Ending { by, .. } => Some(by),
            _ => None,
        });
        ends.chain(self.lingers_until).filter(|&due| due > now).min()
    }

    /// Passes a message on as soon as it is whole, so that the link is never left for long. Fails if
    /// there is no memory for it.
    #[inline]
    pub fn deliver(&mut self, id: PeerId, part: Part, now: Instant) -> Option<()> {
        let Some(peer) = self.peers.get_mut(&id).filter(|it| it.has_left.is_none()) else {
            return Some(());
        };
        if part.is_last {
            peer.burst.note_received(now);
            self.endpoint.cork(id);
        }
        peer.outbox.add(&mut self.endpoint, id, part)
    }

    /// Notes that the host has forgotten a conversation, whose place is then the next client's.
    pub fn end(&mut self, client: Client, is_clean: bool, now: Instant) {
        if let Some(id) = self.clients.remove(&client)
            && let Some(peer) = self.peers.get_mut(&id)
        {
            self.endpoint.uncount_client(id);
            peer.stage = Stage::Ending { is_clean, by: now + GRACE };
        }
    }

    /// Notes that the link's session is over.
    pub fn end_all(&mut self, now: Instant) {
        self.withdraw();
        for client in self.clients.keys().copied().collect::<Vec<_>>() {
            self.end(client, false, now);
        }
    }

    /// Moves each client's messages a step in both directions. Returns whether anything moved.
    pub fn turn(
        &mut self,
        mut host: Option<&mut Host>,
        now: Instant,
        events: &mut VecDeque<Event>,
    ) -> bool {
        self.peers.keys().for_each(|&id| self.endpoint.cork(id));
        // Progress would copy the clients' next messages to the store. They can wait where they are.
        let has_ops = !self.ops.is_empty();
        let mut moved = has_ops && self.endpoint.progress();
        moved |= self.take_events(host.as_deref_mut(), events);
        while let Some(&id) = self.waiting.front() {
            let stage = match self.channel.zip(host.as_deref_mut()) {
                Some((channel, host)) => host.open(channel).map(Stage::Talking),
                None => Some(Stage::Ending { is_clean: false, by: now }),
            };
            let Some((stage, peer)) = stage.zip(self.peers.get_mut(&id)) else { break };
            (peer.stage, moved) = (stage, true);
            self.waiting.pop_front();
            if let (Stage::Talking(client), Some(host)) = (stage, host.as_deref_mut()) {
                self.clients.insert(client, id);
                peer.has_left.inspect(|has_closed| host.leave(client, !has_closed));
            }
        }
        let (mut peers, mut lingering) = (std::mem::take(&mut self.peers), 0);
        peers.retain(|&id, peer| {
            moved |= peer.outbox.send(&mut self.endpoint, id, |op| _ = self.ops.insert(op, id));
            if let (Stage::Talking(client), Some(host)) = (peer.stage, host.as_deref_mut()) {
                host.pause(client, peer.outbox.is_backed_up());
                match self.receive(id, peer, host, client) {
                    Ok(received) => moved |= received,
                    Err(cause) => {
                        events.extend(cause.map(|cause| Event::Ended(self.path.clone(), cause)));
                        host.close(client, cause.is_some() || peer.has_left != Some(true));
                        self.clients.remove(&client);
                        self.endpoint.uncount_client(id);
                        peer.stage = Stage::Ending { is_clean: false, by: now + GRACE };
                    }
                }
            }
            let is_over = self.finish(id, peer, now, &mut lingering);
            moved |= is_over;
            !is_over
        });
        self.peers = peers;
        moved = moved || !has_ops && !self.is_streaming && self.endpoint.progress();
        // A message that was here in whole has been received by now.
        moved |= self.take_events(host.as_deref_mut(), events);
        self.wake_clients(host, now);
        moved
    }

    /// Wakes those that have news, unless that can wait for the end of a [`Burst`].
    fn wake_clients(&mut self, mut host: Option<&mut Host>, now: Instant) {
        self.is_streaming = false;
        for (&id, peer) in &mut self.peers {
            if let (Stage::Talking(client), Some(host)) = (peer.stage, host.as_deref_mut())
                && peer.burst.goes_on(!host.is_ready(client), host.is_receiving(client), now)
                && !peer.outbox.is_sending()
                && peer.receiving.is_none()
            {
                self.is_streaming = true;
            } else {
                peer.burst.note_woken();
                self.endpoint.uncork(id);
            }
        }
    }

    /// Puts off no wake-up any longer.
    pub fn wake_all(&mut self) {
        self.is_streaming = false;
        self.peers.keys().for_each(|&id| self.endpoint.uncork(id));
    }

    /// Prepares for a sleep, as [`Endpoint::arm`] does.
    pub fn arm(&mut self) -> bool {
        self.wake_all();
        self.endpoint.arm()
    }

    fn take_events(&mut self, mut host: Option<&mut Host>, events: &mut VecDeque<Event>) -> bool {
        let mut any = false;
        while let Some(event) = self.endpoint.queued_event() {
            any = true;
            match event {
                Local::Joined(id) => self.welcome(id),
                Local::Left(id, end) => self.on_left(id, end == End::Closed, host.as_deref_mut()),
                Local::Completed(done) => _ = self.complete(done, host.as_deref_mut()),
                Local::Rejected(why) => events.push_back(Event::Rejected(self.path.clone(), why)),
                _ => {}
            }
        }
        any
    }

    fn welcome(&mut self, id: PeerId) {
        self.peers.insert(id, Peer::default());
        self.waiting.push_back(id);
    }

    fn on_left(&mut self, id: PeerId, has_closed: bool, host: Option<&mut Host>) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        peer.has_left = Some(has_closed);
        peer.outbox.clear();
        match (peer.stage, host) {
            (Stage::Talking(client), Some(host)) => host.leave(client, !has_closed),
            // Only one that has left a message is worth a place.
            (Stage::Waiting, _) if self.endpoint.peek(id).is_none() => {
                self.waiting.retain(|&other| other != id);
                self.peers.remove(&id);
                self.discard(id);
            }
            _ => {}
        }
    }

    fn complete(&mut self, done: Completion, host: Option<&mut Host>) -> Option<()> {
        let peer = self.peers.get_mut(&self.ops.remove(&done.op)?)?;
        let buffer = peer.outbox.complete(done.op, done.buffer)?;
        peer.receiving.take_if(|op| *op == done.op);
        let (Stage::Talking(client), host) = (peer.stage, host?) else { return None };
        // A message that its sender has given up was never sent.
        if done.result.is_err() {
            host.recycle(client, buffer);
            return None;
        }
        host.send(client, buffer).ok()
    }

    /// Gives the host as many of a peer's messages as it has room for. Fails if the conversation is
    /// over: with a cause, or because the peer has gone and has no message left.
    fn receive(
        &mut self,
        id: PeerId,
        peer: &mut Peer,
        host: &mut Host,
        client: Client,
    ) -> Result<bool, Option<Cause>> {
        let (mut moved, too_long) = (false, Some(Cause::ClientTooLong(self.max_size)));
        while peer.receiving.is_none() && host.is_ready(client) {
            let (message, is_here) = match self.endpoint.try_recv(id, &mut self.whole) {
                Ok(message) => (message, true),
                Err(Error::Truncated { .. }) => return Err(too_long),
                Err(error) => {
                    let has_tagged = self.endpoint.peek(Filter::ANY_TAG.peer(id)).is_some();
                    let is_long = matches!(error, Error::TooLarge { .. });
                    match (is_long || has_tagged).then(|| self.endpoint.peek(id)).flatten() {
                        Some(message) => (message, false),
                        None if has_tagged => return Err(Some(Cause::Tagged)),
                        None => return peer.has_left.map_or(Ok(moved), |_| Err(None)),
                    }
                }
            };
            if message.data.is_some() {
                return Err(Some(Cause::Tagged));
            }
            let buffer = (message.len <= self.max_size).then(|| host.buffer(client, message.len));
            let mut buffer = buffer.flatten().ok_or(too_long)?;
            if is_here {
                buffer.copy_from_slice(&self.whole[..message.len]);
                let _ = host.send(client, buffer);
            } else {
                let Ok(op) = self.endpoint.post_recv(id, buffer) else { break };
                self.ops.insert(*peer.receiving.insert(op), id);
            }
            peer.burst.note_sent();
            moved = true;
        }
        Ok(moved)
    }

    /// Ends the link to a peer whose conversation is over, once it has its last messages. After a
    /// close it may take any time, unless it is sending and so may never come to receive, or too many
    /// are `lingering` already.
    fn finish(&mut self, id: PeerId, peer: &Peer, now: Instant, lingering: &mut usize) -> bool {
        let Stage::Ending { is_clean, by } = peer.stage else { return false };
        self.endpoint.uncork(id);
        let may_linger = is_clean && *lingering < LINGERING;
        let is_sent = peer.outbox.is_done();
        if is_sent && is_clean {
            self.endpoint.disconnect(id);
        } else if is_sent || now >= by && (!may_linger || self.endpoint.peek(id).is_some()) {
            self.endpoint.reset(id);
        } else {
            *lingering += usize::from(now >= by);
            return false;
        }
        self.discard(id);
        self.lingers_until = Some(now + GRACE);
        true
    }

    /// Drops the messages of a peer that has gone, which frees its place.
    fn discard(&mut self, id: PeerId) {
        for filter in [Filter::UNTAGGED, Filter::ANY_TAG] {
            while self.endpoint.discard(filter.peer(id)).is_ok() {}
        }
    }
}

impl Drop for Socket {
    /// A close would tell the clients that the firmware had nothing more to say.
    fn drop(&mut self) {
        for id in self.endpoint.peers().collect::<Vec<_>>() {
            self.endpoint.uncork(id);
            self.endpoint.reset(id);
        }
    }
}
