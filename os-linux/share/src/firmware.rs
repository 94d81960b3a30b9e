//! The link to the firmware, session after session, and the channels' host on it.

use std::time::{Duration, Instant};

use transom_linux::{
    Config, End, Endpoint, Error, Filter, Message, PeerId, SetupError, WindowError,
};
use transom_patterns::channel::{Event as News, HEADER, Host, MAX_PACKET};

use crate::event::Event;

/// How often a link that is down is tried again.
const RETRY: Duration = Duration::from_millis(250);
/// How long firmware has to answer the greeting, before the user is told.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Firmware {
    pub endpoint: Endpoint,
    address: String,
    session: Option<Session>,
    /// When to try the link again, or to give up on the greeting.
    due: Option<Instant>,
    /// Why the link was last said to be down.
    trouble: String,
}

struct Session {
    peer: PeerId,
    host: Host,
    /// The longest packet that reaches firmware in one frame, which is all that it takes. 0 until
    /// the welcome.
    limit: usize,
}

pub(crate) enum Received<'p> {
    /// A packet, and what it has brought about.
    Packet(Option<News<'p>>),
    /// The session is over, and all its packets have been taken.
    End(End),
}

/// Whether firmware that is only late may fail so.
fn is_late(error: &SetupError) -> bool {
    use SetupError::{Absent, Busy, Window};
    matches!(error, Absent(_) | Busy(_) | Window(WindowError::NoAnswer(_)))
}

/// The header of the packet that a message from firmware is.
fn header(message: &Message) -> [u8; HEADER] {
    u32::try_from(message.tag).unwrap_or(0).to_le_bytes()
}

/// The longest packet that is one frame on each link by which a welcome has come. A relay that forwards
/// messages passes this on as the welcome's remote data, much as a router clamps TCP's segment size.
pub fn packet_limit(endpoint: &mut Endpoint, welcome: &Message) -> usize {
    let own = endpoint.peer_info(welcome.peer).map_or(0, |info| info.inject_limit);
    welcome.data.map_or(own, |beyond| beyond.min(own as u64) as usize)
}

/// Whether this is how firmware with channels begins a session.
pub fn is_welcome(message: &Message) -> bool {
    message.len == 0 && Host::new(0).receive(&header(message)) == Some(News::Welcomed)
}

impl Firmware {
    pub fn new(address: &str, config: Config) -> Result<Self, SetupError> {
        // A message that the host has sent at once must have gone in one frame.
        let mut endpoint = config.eager_limit(MAX_PACKET).reopen_windows(true).open()?;
        endpoint
            .start_connect(address)
            .map(drop)
            .or_else(|it| is_late(&it).then_some(()).ok_or(it))?;
        let (address, due) = (address.into(), Some(Instant::now()));
        Ok(Self { endpoint, address, session: None, due, trouble: String::new() })
    }

    pub fn host(&mut self) -> Option<&mut Host> {
        self.session.as_mut().map(|session| &mut session.host)
    }

    /// When [`mind_session`](Self::mind_session) has work that no descriptor announces.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Begins the next session once it can, for messages of up to `max_size` from the firmware.
    pub fn mind_session(&mut self, now: Instant, max_size: usize) -> Option<Event> {
        // In a session, receiving makes the progress. Any other would copy packets to the store.
        if self.session.is_none() {
            self.endpoint.progress();
        }
        while let Some(event) = self.endpoint.queued_event() {
            if let (transom_linux::Event::Joined(_), None) = (event, &self.session) {
                self.due = Some(now);
            }
        }
        self.due.take_if(|due| *due <= now)?;
        if self.session.is_some() {
            return Some(Event::Unanswered);
        }
        match self.endpoint.start_connect(&self.address) {
            Ok(peer) => {
                self.session = Some(Session { peer, host: Host::new(max_size), limit: 0 });
                (self.due, self.trouble) = (Some(now + PATIENCE), String::new());
                None
            }
            Err(error) => {
                self.due = Some(now + RETRY);
                let is_new =
                    std::mem::replace(&mut self.trouble, error.to_string()) != self.trouble;
                is_new.then_some(Event::Unreachable(error))
            }
        }
    }

    /// Keeps rings from the firmware, or gives it the one that it is owed.
    pub fn set_corked(&mut self, is_corked: bool) {
        match &self.session {
            Some(Session { peer, .. }) if is_corked => self.endpoint.cork(*peer),
            Some(Session { peer, .. }) => self.endpoint.uncork(*peer),
            None => {}
        }
    }

    /// Takes a packet, if one has come. `packet` has room for the longest.
    #[inline]
    pub fn receive<'p>(&mut self, packet: &'p mut [u8]) -> Option<Received<'p>> {
        let Session { peer, host, limit } = self.session.as_mut()?;
        let filter = Filter::ANY_TAG.peer(*peer);
        let end = match self.endpoint.try_recv(filter, &mut packet[HEADER..]) {
            Ok(message) => {
                packet[..HEADER].copy_from_slice(&header(&message));
                let news = host.receive(&packet[..HEADER + message.len]);
                if let Some(News::Welcomed) = news {
                    (*limit, self.due) = (packet_limit(&mut self.endpoint, &message), None);
                }
                return Some(Received::Packet(news));
            }
            Err(Error::WouldBlock) => return None,
            // No packet is that long.
            Err(Error::Truncated { .. }) => return Some(Received::Packet(None)),
            Err(Error::TooLarge { .. }) => {
                return self.endpoint.discard(filter).ok().map(|_| Received::Packet(None));
            }
            Err(Error::PeerGone(_, end)) => end,
            Err(_) => End::Died,
        };
        // Firmware without channels may have sent others, which would keep its place.
        while self.endpoint.discard(*peer).is_ok() {}
        // Something that refuses each call must not be called in a loop.
        let pause = if self.endpoint.peers().next().is_some() { Duration::ZERO } else { RETRY };
        (self.session, self.due) = (None, Some(Instant::now() + pause));
        Some(Received::End(end))
    }

    /// Sends the packets that there is room for. Returns whether any went.
    pub fn transmit(&mut self) -> bool {
        let (Some(Session { peer, host, limit }), endpoint) =
            (&mut self.session, &mut self.endpoint)
        else {
            return false;
        };
        host.transmit(*limit, |header, payload| {
            let sent = endpoint.try_send_with(*peer, header.len() + payload.len(), |packer| {
                packer.push(&header);
                packer.push(payload);
            });
            sent.is_ok()
        })
    }
}
