//! The firmware's side of the channels on one link.

use super::conversation::{Bookmark, Conversation, Phase, Piece};
use super::error::{End, Error};
use super::packet::{self, Client, HEADER, Header, MAX_CHANNELS, MAX_CLIENTS, MAX_PACKET};
use super::turns::Turns;

/// The link under a [`Server`]: it carries packets whole and in order, and never waits.
pub trait Wire {
    /// The longest packet that it sends, which is at least 36 bytes.
    fn limit(&self) -> usize;

    /// Whether it would send a packet of this length now.
    fn has_room(&mut self, len: usize) -> bool;

    /// Sends one packet made of both parts, if there is room now.
    fn send(&mut self, header: [u8; 4], payload: &[u8]) -> bool;

    /// The length of the next packet, if one has come.
    fn peek(&mut self) -> Option<usize>;

    /// Copies bytes out of that packet.
    fn read(&self, offset: usize, to: &mut [u8]);

    /// Moves past that packet. Returns `false` if its session has ended, and what was read is void.
    fn consume(&mut self) -> bool;
}

/// Storage for one channel.
#[derive(Debug)]
pub struct Channel<'s> {
    conversations: &'s mut [Conversation],
    buffer: &'s mut [u8],
    /// Each conversation's part of the buffer.
    window: usize,
    /// Empty unless it is offered.
    name: &'s [u8],
    /// Whether the host has an offer for this channel, and whether that has been withdrawn since.
    is_told: bool,
    is_outdated: bool,
    /// Counts the clients that have come.
    arrivals: u8,
}

impl<'s> Channel<'s> {
    /// A channel for as many clients at a time as there are `conversations`.
    ///
    /// Each gets an equal part of `buffer`, for what has come and has not been read. That is how far a
    /// client can get ahead, and does not limit a message's length. A stream of long messages is
    /// fastest if a part is as large as the link's pool.
    pub const fn new(conversations: &'s mut [Conversation], buffer: &'s mut [u8]) -> Self {
        let window = if conversations.is_empty() { 0 } else { buffer.len() / conversations.len() };
        Self {
            conversations,
            buffer,
            window,
            name: &[],
            is_told: false,
            is_outdated: false,
            arrivals: 0,
        }
    }

    /// A conversation and its ring buffer.
    fn get(&mut self, index: usize) -> Option<(&mut Conversation, &mut [u8])> {
        let conversation = self.conversations.get_mut(index)?;
        Some((conversation, self.buffer.get_mut(index * self.window..)?.get_mut(..self.window)?))
    }

    fn note_arrival(&mut self, index: u8) {
        if let Some(it) = self.conversations.get_mut(usize::from(index)) {
            (it.arrival, self.arrivals) = (self.arrivals, self.arrivals.wrapping_add(1));
        }
    }

    /// Takes back the free places, and with `end` ends the conversations too. The `CLOSE` for a free
    /// place is for a host whose `OPEN` is on its way.
    fn recall(&mut self, end: Option<End>) {
        for conversation in &mut *self.conversations {
            conversation.end = conversation.end.or(end);
            if conversation.phase == Phase::Listening {
                (conversation.phase, conversation.end) = (Phase::Closing, Some(End::Aborted));
            }
        }
    }

    /// Sends all that the host has not been told. Stops when the wire is full.
    fn tell(
        &mut self,
        number: u8,
        mut send: impl FnMut(Header, &[u8]) -> Option<()>,
    ) -> Option<()> {
        if self.is_outdated {
            send([packet::WITHDRAW, number, 0, 0], &[])?;
            (self.is_told, self.is_outdated) = (false, false);
        }
        if !self.is_told && !self.name.is_empty() {
            send([packet::OFFER, number, 0, self.conversations.len() as u8], self.name)?;
            self.is_told = true;
        }
        for (index, it) in self.conversations.iter_mut().enumerate() {
            let header = |kind, detail| [kind, number, index as u8, detail];
            if it.owes_cancel {
                send(header(packet::CANCEL, 0), &[])?;
                it.owes_cancel = false;
            }
            if it.phase == Phase::Closing {
                let is_abort = !matches!(it.end, None | Some(End::Closed));
                send(header(packet::CLOSE, is_abort.into()), &[])?;
                it.phase = Phase::Free;
            }
            if it.phase == Phase::Free && self.is_told {
                let ticket = it.ticket.wrapping_add(1);
                send(header(packet::LISTEN, 0), &packet::terms(self.window as u32, ticket))?;
                *it = Conversation::UNUSED;
                (it.phase, it.ticket) = (Phase::Listening, ticket);
            }
            if it.is_open() && it.freed >= self.window / 4 {
                send(header(packet::CREDIT, 0), &(it.freed as u32).to_le_bytes())?;
                it.freed = 0;
            }
        }
        Some(())
    }
}

/// Offers channels, and talks to their clients. No call waits, and each does a bounded amount of work.
///
/// A channel's number is its place in the table. Every call that takes the wire also serves the other
/// conversations a little. Whoever owns the server may sleep after a call has said
/// [`WouldBlock`](Error::WouldBlock), unless something [has moved](Self::take_moved).
#[derive(Debug)]
pub struct Server<'s> {
    channels: &'s mut [Channel<'s>],
    host: Greeting,
    /// Whether the host may have something to be told.
    has_news: bool,
    has_moved: bool,
    writers: Turns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Greeting {
    Awaited,
    Heard,
    Answered,
}

impl<'s> Server<'s> {
    /// A server that offers nothing yet.
    pub const fn new(channels: &'s mut [Channel<'s>]) -> Self {
        Self {
            channels,
            host: Greeting::Awaited,
            has_news: false,
            has_moved: false,
            writers: Turns::NONE,
        }
    }

    /// Offers a channel under a name, to this host and to every later one.
    pub fn offer(&mut self, channel: usize, name: &'s str) -> Result<(), Error> {
        let name = name.as_bytes();
        if !packet::is_name(name) {
            return Err(Error::BadName);
        }
        let is_taken = self.channels.iter().any(|other| other.name.iter().eq(name));
        let found = self.channel(channel)?;
        if is_taken || !found.name.is_empty() {
            return Err(Error::Offered);
        } else if found.conversations.len() > MAX_CLIENTS || found.window < packet::MIN_BUFFER {
            return Err(Error::BadStorage);
        }
        (found.name, self.has_news) = (name, true);
        Ok(())
    }

    /// Takes a channel's name away, so that no new client comes. Its conversations go on.
    pub fn withdraw(&mut self, channel: usize) -> Result<(), Error> {
        let found = self.channel(channel)?;
        found.recall(None);
        (found.name, found.is_outdated) = (&[], found.is_told);
        self.has_news = true;
        Ok(())
    }

    /// Ends every conversation, because the link's session has ended. The offers stand.
    pub fn reset(&mut self) {
        for channel in &mut *self.channels {
            channel.recall(Some(End::Reset));
            (channel.is_told, channel.is_outdated) = (false, false);
        }
        (self.host, self.has_moved) = (Greeting::Awaited, true);
    }

    /// The new client of a channel that has waited longest. It keeps its place until it is [closed](Self::close).
    pub fn accept(&mut self, wire: &mut impl Wire, channel: usize) -> Result<Client, Error> {
        self.poll(wire);
        let Channel { conversations, arrivals, .. } = self.channel(channel)?;
        let new = conversations.iter_mut().enumerate().filter(|(_, it)| it.phase == Phase::Arrived);
        let oldest = new.min_by_key(|(_, it)| it.arrival.wrapping_sub(*arrivals));
        let (index, found) = oldest.ok_or(Error::WouldBlock)?;
        found.phase = Phase::Accepted;
        Ok(Client { channel: channel as u8, index: index as u8, ticket: found.ticket })
    }

    /// Reads the next bytes of a client's messages, and never goes beyond the end of one. Once all that
    /// came has been read, it tells how the conversation ended.
    pub fn read(
        &mut self,
        wire: &mut impl Wire,
        client: Client,
        buffer: &mut [u8],
    ) -> Result<Piece, Error> {
        accepted(self.channels, client)?.bookmark = Bookmark::NONE;
        let (it, ring) = self.find(client.channel, client.index).ok_or(Error::UnknownClient)?;
        let piece = if it.is_empty()
            && it.end.is_none()
            && let Some((header, len)) = peek(wire)
            && let [kind @ (packet::MORE | packet::LAST), channel, index, _] = header
            && (channel, index) == (client.channel, client.index)
            && let Some(buffer) = buffer.get_mut(..len).filter(|_| it.admits(ring, HEADER + len))
        {
            // A reader that keeps up saves the copy through the ring.
            wire.read(HEADER, buffer);
            wire.consume().then_some(()).ok_or(Error::WouldBlock)?;
            it.freed += HEADER + len;
            self.has_moved = true;
            Piece { len, is_last: kind == packet::LAST }
        } else {
            if it.is_empty() {
                self.poll(wire);
            }
            match self.find(client.channel, client.index).ok_or(Error::UnknownClient)? {
                (it, _) if it.is_empty() => {
                    return Err(it.end.map_or(Error::WouldBlock, Error::Ended));
                }
                (it, ring) => it.pop(ring, buffer),
            }
        };
        self.has_news = true;
        self.tell(wire);
        Ok(piece)
    }

    /// Sends the first of these bytes to a client, and returns how many. If that is all of them and
    /// `is_last` is set, they end the message. Conversations that wait for the wire take turns.
    pub fn write(
        &mut self,
        wire: &mut impl Wire,
        client: Client,
        bytes: &[u8],
        is_last: bool,
    ) -> Result<usize, Error> {
        self.poll(wire);
        let it = accepted(self.channels, client)?;
        if let Some(end) = it.end.or(it.gone) {
            return Err(Error::Ended(end));
        }
        let part = bytes.get(..wire.limit().min(MAX_PACKET) - HEADER).unwrap_or(bytes);
        let kind = if is_last && part.len() == bytes.len() { packet::LAST } else { packet::MORE };
        let credit =
            it.credit.checked_sub((HEADER + part.len()) as u32).filter(|_| !it.owes_cancel);
        let credit = credit.ok_or(Error::WouldBlock)?;
        if !wire.has_room(HEADER + part.len()) {
            self.writers.wait(client);
            return Err(Error::WouldBlock);
        }
        let is_sent = self.writers.take(client) && wire.send(client.header(kind, 0), part);
        // The one whose turn it is must try again, and then this one.
        self.has_moved |= !is_sent;
        is_sent.then_some(()).ok_or(Error::WouldBlock)?;
        it.credit = credit;
        Ok(part.len())
    }

    /// Takes back the message that is being written. The client sees none of it.
    pub fn cancel(&mut self, client: Client) -> Result<(), Error> {
        accepted(self.channels, client)?.owes_cancel = true;
        self.has_news = true;
        Ok(())
    }

    /// Where an interrupted receive keeps its place, until the next [`read`](Self::read).
    pub fn bookmark(&mut self, client: Client) -> Result<&mut Bookmark, Error> {
        Ok(&mut accepted(self.channels, client)?.bookmark)
    }

    /// Gives a conversation up: later calls fail, and once it is closed the client sees a failure.
    pub fn abort(&mut self, client: Client) -> Result<(), Error> {
        accepted(self.channels, client)?.abort();
        self.has_moved = true;
        Ok(())
    }

    /// Ends a conversation, and frees its place. The client gets all whole messages that were written.
    /// In the middle of a message, it then sees a failure and not a close.
    pub fn close(&mut self, client: Client) -> Result<(), Error> {
        accepted(self.channels, client)?.phase = Phase::Closing;
        (self.has_news, self.has_moved) = (true, true);
        Ok(())
    }

    /// Takes one packet, and sends what the host has not been told: offers, closes and credit.
    pub fn poll(&mut self, wire: &mut impl Wire) {
        if let Some((header, len)) = peek(wire) {
            self.has_moved = true;
            self.take(wire, header, len);
        }
        self.tell(wire);
    }

    /// Whether a packet has come, or a turn, a conversation or a session has ended, since this was last asked. A call that would
    /// have had to wait is then worth repeating.
    pub fn take_moved(&mut self) -> bool {
        core::mem::take(&mut self.has_moved)
    }

    /// Whether the host has something to be told, for which a [`poll`](Self::poll) needs room.
    pub fn has_news(&self) -> bool {
        self.has_news && self.host != Greeting::Awaited
    }

    fn channel(&mut self, number: usize) -> Result<&mut Channel<'s>, Error> {
        self.channels.get_mut(number).filter(|_| number < MAX_CHANNELS).ok_or(Error::UnknownChannel)
    }

    #[inline(never)]
    fn find(&mut self, channel: u8, index: u8) -> Option<(&mut Conversation, &mut [u8])> {
        self.channels.get_mut(usize::from(channel))?.get(index.into())
    }

    /// Consumes a packet. One that is unknown, or for a conversation that has ended, is dropped.
    fn take(&mut self, wire: &mut impl Wire, header: Header, len: usize) -> Option<()> {
        let [kind, channel, index, detail] = header;
        let (mut words, is_data) =
            ([0; 8], matches!(kind, packet::MORE | packet::LAST | packet::BATCH));
        // A batch brings its own.
        let prefix = packet::prefix(len, kind == packet::LAST);
        let prefix = if kind == packet::BATCH { &[][..] } else { &prefix };
        let cost = prefix.len() + len;
        let mut found = self.find(channel, index);
        match &mut found {
            Some((it, ring)) if is_data && it.is_open() && it.admits(ring, cost) => {
                it.stage(ring, prefix, len, |offset, to| wire.read(HEADER + offset, to));
            }
            _ if len == 0 => {}
            _ => wire.read(HEADER, words.get_mut(..len.min(8)).unwrap_or_default()),
        }
        wire.consume().then_some(())?;
        let Some((it, ring)) = found else {
            // A later host's version is answered with this one's, which it must speak too.
            if let [packet::HELLO, b'c', b'h', _] = header {
                self.reset();
                (self.host, self.has_news) = (Greeting::Heard, true);
            }
            return None;
        };
        let (amount, ticket) = packet::words(words);
        let end = if detail == 0 { End::Closed } else { End::Aborted };
        match kind {
            packet::OPEN if it.phase == Phase::Listening && it.ticket == ticket => {
                (it.phase, it.credit) = (Phase::Arrived, amount);
                self.channels.get_mut(usize::from(channel))?.note_arrival(index);
            }
            _ if !it.is_open() => {}
            _ if is_data && it.admits(ring, cost) => it.keep(cost),
            _ if is_data => it.end = Some(End::Overrun),
            packet::CREDIT => it.credit = it.credit.saturating_add(amount),
            packet::GONE => it.gone = Some(end),
            packet::CLOSE => it.end = Some(end),
            _ => {}
        }
        Some(())
    }

    #[inline(never)]
    fn tell(&mut self, wire: &mut impl Wire) -> Option<()> {
        self.has_news().then_some(())?;
        let mut send = |header, payload: &[u8]| wire.send(header, payload).then_some(());
        if self.host == Greeting::Heard {
            send(packet::greeting(packet::WELCOME), &[])?;
            self.host = Greeting::Answered;
        }
        for (number, channel) in self.channels.iter_mut().enumerate() {
            channel.tell(number as u8, &mut send)?;
        }
        self.has_news = false;
        Some(())
    }
}

#[inline(never)]
fn accepted<'c>(
    channels: &'c mut [Channel],
    client: Client,
) -> Result<&'c mut Conversation, Error> {
    let channel = channels.get_mut(client.channel());
    let found = channel.and_then(|it| it.conversations.get_mut(client.index()));
    let found = found.filter(|it| it.phase == Phase::Accepted && it.ticket == client.ticket);
    found.ok_or(Error::UnknownClient)
}

/// The next packet's header, and the length of its payload. One of an impossible size has no kind.
#[inline(never)]
fn peek(wire: &mut impl Wire) -> Option<(Header, usize)> {
    let (len, mut header) = (wire.peek()?, [0; HEADER]);
    if !(HEADER..=MAX_PACKET).contains(&len) {
        return Some((header, 0));
    }
    wire.read(0, &mut header);
    Some((header, len - HEADER))
}
