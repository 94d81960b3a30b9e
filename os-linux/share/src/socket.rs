//! One channel's socket, and the clients that have come to it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use transom_linux::{
    Completion, Config, End, Endpoint, Event as Local, Filter, OpId, PeerId, SetupError,
};
use transom_patterns::channel::{Client, Host};

use crate::event::{Cause, Event};

/// How far a client can get ahead of the firmware, beside the message that is on its way.
const AHEAD: usize = 256 << 10;
/// How long a client has to take its last messages, where waiting for ever could deadlock it.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Socket {
    pub endpoint: Endpoint,
    pub path: PathBuf,
    /// Until the name is withdrawn. The conversations go on after that.
    channel: Option<usize>,
    max_size: usize,
    peers: BTreeMap<PeerId, Peer>,
    clients: HashMap<Client, PeerId>,
    /// Those that wait for the firmware to free a place, oldest first.
    waiting: VecDeque<PeerId>,
    ops: HashMap<OpId, PeerId>,
    /// Until when a link without shared memory may still be delivering.
    lingers_until: Option<Instant>,
}

#[derive(Default)]
struct Peer {
    stage: Stage,
    /// The firmware's messages that have not been sent to it.
    queue: VecDeque<Vec<u8>>,
    sending: Option<OpId>,
    receiving: Option<OpId>,
    /// Set once it has gone, to whether it closed. Its messages are still passed on.
    has_left: Option<bool>,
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
        let endpoint =
            config.reserve_per_peer(AHEAD).linger(Duration::ZERO).bind(address(path)?)?;
        let (peers, clients, waiting, ops, lingers_until) = Default::default();
        let (path, channel) = (path.into(), Some(channel));
        Ok(Self { endpoint, path, channel, max_size, peers, clients, waiting, ops, lingers_until })
    }

    pub fn channel(&self) -> Option<usize> {
        self.channel
    }

    pub fn has(&self, client: Client) -> bool {
        self.clients.contains_key(&client)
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

    pub fn deliver(&mut self, client: Client, message: Vec<u8>) -> Option<()> {
        let peer = self.peers.get_mut(self.clients.get(&client)?)?;
        peer.has_left.is_none().then(|| peer.queue.push_back(message))
    }

    /// Notes that the host has forgotten a conversation.
    pub fn end(&mut self, client: Client, is_clean: bool, now: Instant) {
        if let Some(peer) = self.clients.remove(&client).and_then(|id| self.peers.get_mut(&id)) {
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
        let mut moved = self.endpoint.progress();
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
                peer.has_left.inspect(|_| host.leave(client));
            }
        }
        let mut peers = std::mem::take(&mut self.peers);
        peers.retain(|&id, peer| {
            moved |= self.send(id, peer);
            if let (Stage::Talking(client), Some(host)) = (peer.stage, host.as_deref_mut()) {
                host.pause(client, !peer.queue.is_empty());
                match self.receive(id, peer, host, client) {
                    Ok(received) => moved |= received,
                    Err(cause) => {
                        events.extend(cause.map(|cause| Event::Ended(self.path.clone(), cause)));
                        host.close(client, cause.is_some() || peer.has_left != Some(true));
                        self.clients.remove(&client);
                        peer.stage = Stage::Ending { is_clean: false, by: now + GRACE };
                    }
                }
            }
            let is_over = self.finish(id, peer, now);
            moved |= is_over;
            !is_over
        });
        self.peers = peers;
        // A message that was here in whole has been received by now.
        self.take_events(host, events) | moved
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
        (peer.has_left, peer.queue) = (Some(has_closed), VecDeque::new());
        match (peer.stage, host) {
            (Stage::Talking(client), Some(host)) => host.leave(client),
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
        let is_send = peer.sending.take_if(|op| *op == done.op).is_some();
        peer.receiving.take_if(|op| *op == done.op);
        let (Stage::Talking(client), host) = (peer.stage, host?) else { return None };
        // A message that its sender has given up was never sent.
        if is_send || done.result.is_err() {
            host.recycle(client, done.buffer);
            return None;
        }
        host.send(client, done.buffer).ok()
    }

    /// Sends a peer what it has room for.
    fn send(&mut self, id: PeerId, peer: &mut Peer) -> bool {
        let before = peer.queue.len();
        while peer.sending.is_none()
            && let Some(message) = peer.queue.pop_front()
        {
            if self.endpoint.try_send(id, &message).is_err() {
                peer.sending = self.endpoint.post_send(id, message).ok();
                self.ops.extend(peer.sending.map(|op| (op, id)));
            }
        }
        peer.queue.len() != before
    }

    /// Posts the receive for a peer's next message, if the host has room for one. Fails if the
    /// conversation is over: with a cause, or because the peer has gone and has no message left.
    fn receive(
        &mut self,
        id: PeerId,
        peer: &mut Peer,
        host: &mut Host,
        client: Client,
    ) -> Result<bool, Option<Cause>> {
        if peer.receiving.is_some() || !host.is_ready(client) {
            return Ok(false);
        }
        let Some(message) = self.endpoint.peek(id) else {
            return match self.endpoint.peek(Filter::ANY_TAG.peer(id)) {
                Some(_) => Err(Some(Cause::Tagged)),
                None => peer.has_left.map_or(Ok(false), |_| Err(None)),
            };
        };
        if message.data.is_some() {
            return Err(Some(Cause::Tagged));
        }
        let buffer = (message.len <= self.max_size).then(|| host.buffer(client, message.len));
        let buffer = buffer.flatten().ok_or(Some(Cause::ClientTooLong(self.max_size)))?;
        peer.receiving = self.endpoint.post_recv(id, buffer).ok();
        self.ops.extend(peer.receiving.map(|op| (op, id)));
        Ok(peer.receiving.is_some())
    }

    /// Ends the link to a peer whose conversation is over, once it has its last messages. After a
    /// close it may take any time, unless it is sending and so may never come to receive.
    fn finish(&mut self, id: PeerId, peer: &Peer, now: Instant) -> bool {
        let Stage::Ending { is_clean, by } = peer.stage else { return false };
        let is_sent = peer.sending.is_none() && peer.queue.is_empty();
        if is_sent && is_clean {
            self.endpoint.disconnect(id);
        } else if is_sent || now >= by && (!is_clean || self.endpoint.peek(id).is_some()) {
            self.endpoint.reset(id);
        } else {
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
            self.endpoint.reset(id);
        }
    }
}
