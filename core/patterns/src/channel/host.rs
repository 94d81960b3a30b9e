//! The other side of the channels on one link, for one session. It trusts nothing that firmware sends.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem;
use core::ops::Bound;

use super::error::End;
use super::packet::{self, Client, HEADER, Header, MAX_CHANNELS, MAX_PACKET, MIN_BUFFER};

/// How far firmware can get ahead of a client that does not receive.
const WINDOW: u32 = 256 << 10;
/// A conversation takes another message while fewer bytes than these wait for the link.
const BACKLOG: usize = 16 << 10;
/// What a message counts for in that, beside its bytes.
const OVERHEAD: usize = 128;

/// A channel's number, and a conversation's place in it.
type Place = (u8, u8);

/// What a packet from firmware has brought about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'p> {
    /// Firmware has answered the greeting, and its offers follow.
    Welcomed,
    /// It has sent something else first, and so may not have channels at all.
    Unanswered,
    /// A channel takes clients from now on. This ends any former offer with that number.
    Offered {
        /// Its number.
        channel: usize,
        /// Its name, which has not been [checked](super::is_name), but has been cut to 64 bytes.
        name: Vec<u8>,
        /// The most clients that it has at a time.
        clients: usize,
    },
    /// The channel with this number takes no new clients.
    Withdrawn(usize),
    /// The next bytes of a message have come for a client.
    Part(Client, Part<'p>),
    /// A conversation is over, and the host has forgotten it.
    Ended(Client, End),
}

/// What one packet has of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part<'p> {
    /// Where it lies in its message. At 0, any message that has not ended is void: firmware took it back.
    pub offset: usize,
    /// Its bytes.
    pub bytes: &'p [u8],
    /// Whether they end the message.
    pub is_last: bool,
}

impl Part<'_> {
    /// Adds it to the earlier parts, and gives the message out if it is then whole.
    pub fn gather(self, message: &mut Vec<u8>) -> Option<Vec<u8>> {
        message.truncate(self.offset);
        message.extend_from_slice(self.bytes);
        self.is_last.then(|| mem::take(message))
    }
}

#[derive(Debug)]
struct Conversation {
    client: Client,
    /// The size of the firmware's buffer, and the bytes of packets that it still has room for.
    window: u32,
    credit: u32,
    /// The bytes of packets that have come, and that firmware has not been granted again.
    taken: u32,
    is_paused: bool,
    /// How much has come of a message that has begun.
    incoming: Option<usize>,
    /// The memory of a long message that is over. Fresh pages would cost more than its copy.
    spare: Vec<u8>,
    /// The messages that wait for the link, how much of the first has gone, and what they count for.
    outgoing: VecDeque<Vec<u8>>,
    sent: usize,
    backlog: usize,
    /// Short messages that go ahead of those, in one packet.
    batch: Vec<u8>,
    /// What firmware has yet to be told. The last two say whether it is an abort.
    owes_open: bool,
    owes_gone: Option<bool>,
    owes_close: Option<bool>,
}

impl Conversation {
    /// Sends one packet if there is one to send, and returns its kind. Fails if the wire is full.
    fn transmit(
        &mut self,
        limit: usize,
        send: &mut impl FnMut(Header, &[u8]) -> bool,
    ) -> Result<Option<u8>, ()> {
        let client = self.client;
        let mut send = |kind, detail, payload: &[u8]| {
            send(client.header(kind, detail), payload).then_some(Some(kind)).ok_or(())
        };
        if self.owes_open {
            let terms = packet::terms(WINDOW, self.client.ticket);
            return send(packet::OPEN, 0, &terms).inspect(|_| self.owes_open = false);
        } else if self.taken >= WINDOW / 4 && !self.is_paused {
            return send(packet::CREDIT, 0, &self.taken.to_le_bytes()).inspect(|_| self.taken = 0);
        }
        // Half the window comes back at the latest once all has been read. Waiting for it keeps
        // packets from getting ever shorter.
        let (credit, sure) = (self.credit as usize, self.window as usize / 2);
        self.fill_batch((limit - HEADER).min(sure));
        if !self.batch.is_empty() {
            if credit >= self.batch.len() {
                let kind = send(packet::BATCH, 0, &self.batch)?;
                self.credit -= self.batch.len() as u32;
                self.batch.clear();
                return Ok(kind);
            }
        } else if let Some(message) = self.outgoing.front() {
            let rest = message.get(self.sent..).unwrap_or_default();
            let wanted = (HEADER + rest.len()).min(limit);
            if credit >= wanted.min(sure) {
                let part = rest.get(..wanted.min(credit) - HEADER).unwrap_or_default();
                let is_last = part.len() == rest.len();
                let kind = send(if is_last { packet::LAST } else { packet::MORE }, 0, part)?;
                self.credit -= (HEADER + part.len()) as u32;
                self.sent += part.len();
                if is_last {
                    self.retire();
                }
                return Ok(kind);
            }
        } else if let Some(abort) = self.owes_close {
            return send(packet::CLOSE, abort.into(), &[]);
        }
        if let Some(abort) = self.owes_gone {
            return send(packet::GONE, abort.into(), &[]).inspect(|_| self.owes_gone = None);
        }
        Ok(None)
    }

    /// Moves whole messages to the batch while they fit so much `room`. One alone goes as it is, which
    /// spares firmware a copy.
    fn fill_batch(&mut self, room: usize) {
        let cost = |message: &Vec<u8>| HEADER + message.len();
        let has_two = self.outgoing.len() >= 2
            && self.outgoing.iter().take(2).map(cost).sum::<usize>() <= room;
        while self.sent == 0
            && (has_two || !self.batch.is_empty())
            && let Some(message) = self.outgoing.front()
            && self.batch.len() + cost(message) <= room
        {
            self.batch.extend_from_slice(&packet::prefix(message.len(), true));
            self.batch.extend_from_slice(message);
            self.retire();
        }
    }

    /// Forgets the oldest message, which has gone.
    fn retire(&mut self) {
        if let Some(message) = self.outgoing.pop_front() {
            (self.sent, self.backlog) = (0, self.backlog - OVERHEAD - message.len());
            self.keep(message);
        }
    }

    fn keep(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() > self.spare.capacity() {
            self.spare = buffer;
        }
    }

    /// Counts a packet towards the message that is coming, and returns its offset in that.
    fn admit(&mut self, len: usize, is_last: bool, longest: usize) -> Result<usize, End> {
        let offset = self.incoming.unwrap_or(0);
        self.taken += (HEADER + len) as u32;
        if self.taken > WINDOW {
            return Err(End::Overrun);
        } else if len > longest - offset {
            return Err(End::TooLong);
        }
        self.incoming = (!is_last).then_some(offset + len);
        Ok(offset)
    }
}

/// Opens conversations on the channels that firmware offers, and cuts their messages into packets.
///
/// It lasts for one session of the link. Give each packet that comes to [`receive`](Self::receive), and
/// call [`transmit`](Self::transmit) after any other call.
#[derive(Debug)]
pub struct Host {
    longest: usize,
    owes_hello: bool,
    is_welcomed: bool,
    /// How many clients each channel takes, or 0 if it is not offered.
    offers: [u8; MAX_CHANNELS],
    /// The places that are free, each with its window and its ticket.
    listening: BTreeMap<Place, (u32, u32)>,
    open: BTreeMap<Place, Conversation>,
    /// Who has sent last.
    turn: Place,
}

impl Host {
    /// A host that takes messages of up to `longest` bytes from firmware.
    pub fn new(longest: usize) -> Self {
        Self {
            longest,
            owes_hello: true,
            is_welcomed: false,
            offers: [0; MAX_CHANNELS],
            listening: BTreeMap::new(),
            open: BTreeMap::new(),
            turn: (0, 0),
        }
    }

    /// Begins a conversation, if the channel has a free place now.
    pub fn open(&mut self, channel: usize) -> Option<Client> {
        let channel = u8::try_from(channel).ok()?;
        let (&place, _) = self.listening.range((channel, 0)..=(channel, u8::MAX)).next()?;
        let (window, ticket) = self.listening.remove(&place)?;
        let client = Client { channel, index: place.1, ticket };
        let conversation = Conversation {
            client,
            window,
            credit: window,
            taken: 0,
            is_paused: false,
            incoming: None,
            spare: Vec::new(),
            outgoing: VecDeque::new(),
            sent: 0,
            backlog: 0,
            batch: Vec::new(),
            owes_open: true,
            owes_gone: None,
            owes_close: None,
        };
        self.open.insert(place, conversation);
        Some(client)
    }

    /// Whether [`send`](Self::send) would take a message: the earlier ones have all but gone to the link.
    pub fn is_ready(&mut self, client: Client) -> bool {
        self.get(client).is_some_and(|it| it.backlog < BACKLOG)
    }

    /// Whether firmware is in the middle of a message for this client.
    pub fn is_receiving(&mut self, client: Client) -> bool {
        self.get(client).is_some_and(|it| it.incoming.is_some())
    }

    /// Takes a client's next message, or gives it back if the conversation is not ready.
    pub fn send(&mut self, client: Client, message: Vec<u8>) -> Result<(), Vec<u8>> {
        let Some(it) = self.get(client).filter(|it| it.backlog < BACKLOG) else {
            return Err(message);
        };
        it.backlog += OVERHEAD + message.len();
        it.outgoing.push_back(message);
        Ok(())
    }

    /// A buffer of `len` bytes for a client's next message, unless there is no memory. It may hold
    /// bytes of that conversation's earlier messages.
    pub fn buffer(&mut self, client: Client, len: usize) -> Option<Vec<u8>> {
        let spare =
            self.get(client).filter(|_| len > MAX_PACKET).map(|it| mem::take(&mut it.spare));
        let mut buffer = spare.unwrap_or_default();
        buffer.try_reserve_exact(len.saturating_sub(buffer.len())).ok()?;
        buffer.resize(len, 0);
        Some(buffer)
    }

    /// Takes back a [`buffer`](Self::buffer) that has not been sent, for the next.
    pub fn recycle(&mut self, client: Client, buffer: Vec<u8>) {
        if let Some(it) = self.get(client) {
            it.keep(buffer);
        }
    }

    /// Stops granting firmware credit for a client that is behind, or goes on. What is on its way,
    /// at most 256 KiB, still comes.
    pub fn pause(&mut self, client: Client, is_paused: bool) {
        self.get(client).into_iter().for_each(|it| it.is_paused = is_paused);
    }

    /// Tells firmware that a client has closed, or else died with `abort`, ahead of the messages that
    /// it has left behind.
    pub fn leave(&mut self, client: Client, abort: bool) {
        self.get(client).into_iter().for_each(|it| it.owes_gone = Some(abort));
    }

    /// Ends a conversation after the messages that it has taken. No event follows for this client.
    pub fn close(&mut self, client: Client, abort: bool) {
        if let Some(it) = self.get(client) {
            (it.owes_close, it.owes_gone, it.incoming) = (Some(abort), Some(abort), None);
        }
    }

    /// Gives `send` packets of up to `limit` bytes, one for each conversation in turn, until there is no
    /// more or it says that the link is full. Returns whether any went. `limit` is at least 12.
    pub fn transmit(&mut self, limit: usize, mut send: impl FnMut([u8; 4], &[u8]) -> bool) -> bool {
        if self.owes_hello {
            self.owes_hello = !send(packet::greeting(packet::HELLO), &[]);
            return !self.owes_hello;
        }
        let (limit, mut last, mut idle, mut moved) =
            (limit.clamp(12, MAX_PACKET), self.turn, 0, false);
        while idle < self.open.len() {
            let later = self.open.range((Bound::Excluded(last), Bound::Unbounded)).next();
            last = later.or(self.open.first_key_value()).map_or(last, |(&place, _)| place);
            match self.open.get_mut(&last).map(|it| it.transmit(limit, &mut send)) {
                None | Some(Err(())) => break,
                Some(Ok(None)) => idle += 1,
                Some(Ok(Some(kind))) => {
                    (self.turn, idle, moved) = (last, 0, true);
                    if kind == packet::CLOSE {
                        self.open.remove(&last);
                    }
                }
            }
        }
        moved
    }

    /// Takes a packet from firmware. One that is unknown, or for no open conversation, is dropped.
    #[inline]
    pub fn receive<'p>(&mut self, packet: &'p [u8]) -> Option<Event<'p>> {
        let split = packet.split_first_chunk::<HEADER>().filter(|_| packet.len() <= MAX_PACKET);
        let (&header, payload) = split.unwrap_or((&[0; HEADER], &[]));
        if !self.is_welcomed {
            self.is_welcomed = matches!(header, [packet::WELCOME, b'c', b'h', _]);
            return Some(if self.is_welcomed { Event::Welcomed } else { Event::Unanswered });
        }
        let [kind, channel, index, detail] = header;
        if let packet::MORE | packet::LAST = kind {
            return self.on_data((channel, index), payload, kind == packet::LAST);
        }
        let (offer, mut words) = (self.offers.get_mut(usize::from(channel))?, [0; 8]);
        words.iter_mut().zip(payload).for_each(|(to, from)| *to = *from);
        let (place, (amount, ticket)) = ((channel, index), packet::words(words));
        match kind {
            packet::OFFER | packet::WITHDRAW => {
                *offer = if kind == packet::OFFER { detail } else { 0 };
                self.listening.retain(|place, _| place.0 != channel);
                let (channel, name) = (channel.into(), payload.iter().take(64).copied().collect());
                Some(match *offer {
                    0 => Event::Withdrawn(channel),
                    clients => Event::Offered { channel, name, clients: clients.into() },
                })
            }
            packet::LISTEN => {
                if index < *offer
                    && amount as usize >= MIN_BUFFER
                    && !self.open.contains_key(&place)
                {
                    self.listening.insert(place, (amount, ticket));
                }
                None
            }
            packet::CREDIT => {
                let it = self.open.get_mut(&place)?;
                it.credit = it.credit.saturating_add(amount).min(it.window);
                None
            }
            packet::CANCEL => {
                self.open.get_mut(&place)?.incoming = None;
                None
            }
            packet::CLOSE => {
                let it = self.open.remove(&place).filter(|it| it.owes_close.is_none())?;
                let is_clean = detail == 0 && it.incoming.is_none();
                Some(Event::Ended(it.client, if is_clean { End::Closed } else { End::Aborted }))
            }
            _ => None,
        }
    }

    #[inline]
    fn on_data<'p>(&mut self, place: Place, bytes: &'p [u8], is_last: bool) -> Option<Event<'p>> {
        let it = self.open.get_mut(&place).filter(|it| it.owes_close.is_none())?;
        match it.admit(bytes.len(), is_last, self.longest) {
            Ok(offset) => Some(Event::Part(it.client, Part { offset, bytes, is_last })),
            Err(end) => {
                (it.owes_close, it.incoming, it.outgoing) = (Some(true), None, VecDeque::new());
                it.batch.clear();
                Some(Event::Ended(it.client, end))
            }
        }
    }

    /// A conversation that neither side has ended.
    fn get(&mut self, client: Client) -> Option<&mut Conversation> {
        let found = self.open.get_mut(&(client.channel, client.index));
        found.filter(|it| it.client == client && it.owes_close.is_none())
    }
}
