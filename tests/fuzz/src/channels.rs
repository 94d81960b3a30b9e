//! Both sides of the channels on a link that holds only a few packets.
//!
//! A script opens, feeds, stalls, closes and aborts conversations, cancels messages, withdraws channels
//! and resets the link. While nobody lies, each message must arrive whole, in order and in its own
//! conversation, and a close only after all of them. After lies, no side may have panicked or grown.
//! Either way, a reset must bring every place back.

use std::collections::{BTreeMap, VecDeque};

use transom_patterns::channel::{
    Channel, Client, Conversation, End, Error, Event, Host, Queues, Server, Wire,
};

use crate::script::Script;

const NAMES: [&str; 2] = ["a", "b"];
const CLIENTS: usize = 2;
const LONGEST: usize = 2000;

/// One direction of a conversation.
#[derive(Default)]
struct Flow {
    /// What has been sent, or is being sent, and has not arrived.
    sent: VecDeque<Vec<u8>>,
    /// Whether its sender has closed after the last of those.
    is_closed: bool,
    /// What the host has of the next.
    begun: Vec<u8>,
}

/// What the firmware's user knows of a client.
#[derive(Default)]
struct Accepted {
    read: Vec<u8>,
    /// The rest of the message that it is writing.
    unwritten: Option<Vec<u8>>,
}

struct World<'s> {
    link: Queues,
    server: Server<'s>,
    host: Host,
    /// The conversations that each side's user has open.
    opened: Vec<Client>,
    accepted: BTreeMap<Client, Accepted>,
    /// To the firmware and from it.
    flows: BTreeMap<Client, [Flow; 2]>,
    is_honest: bool,
    messages: u32,
}

impl World<'_> {
    fn message(&mut self, len: usize) -> Vec<u8> {
        self.messages += 1;
        (0..len as u32).map(|at| (at.wrapping_mul(31) + self.messages) as u8).collect()
    }

    fn flow(&mut self, client: Client, way: usize) -> &mut Flow {
        &mut self.flows.entry(client).or_default()[way]
    }

    fn arrives(&mut self, client: Client, way: usize, message: Vec<u8>) {
        let sent = self.flow(client, way).sent.pop_front();
        assert!(!self.is_honest || sent == Some(message), "{client:?} got the wrong message");
    }

    fn ends(&mut self, client: Client, way: usize, end: End) {
        let is_whole = self.flow(client, way).is_closed && self.flow(client, way).sent.is_empty();
        assert!(!self.is_honest || end != End::Closed || is_whole, "{client:?} was cut short");
        assert!(!self.is_honest || !matches!(end, End::Overrun | End::TooLong));
    }

    /// Lets the host take one packet, and send what it can. Returns whether anything moved.
    fn run_host(&mut self) -> bool {
        let packet = self.link.outgoing.pop_front();
        match packet.as_ref().and_then(|packet| self.host.receive(packet)) {
            Some(Event::Part(client, part)) => {
                assert!(part.offset + part.bytes.len() <= LONGEST && self.opened.contains(&client));
                let begun = &mut self.flow(client, 1).begun;
                assert!([0, begun.len()].contains(&part.offset));
                if let Some(message) = part.gather(begun) {
                    self.arrives(client, 1, message);
                }
            }
            Some(Event::Ended(client, end)) => {
                self.opened.retain(|&other| other != client);
                self.ends(client, 1, end);
            }
            _ => {}
        }
        let Self { host, link, .. } = self;
        let sent = host.transmit(link.limit(), |header, bytes| link.send_from_host(header, bytes));
        sent || packet.is_some()
    }

    fn settle(&mut self) {
        let mut turns = 0..100_000;
        while (self.server.poll(&mut self.link), self.run_host() | self.server.take_moved()).1 {
            assert!(turns.next().is_some(), "the link never falls quiet");
        }
    }

    fn send(&mut self, client: Client, len: usize) {
        if self.host.is_ready(client) {
            let message = self.message(len);
            self.flow(client, 0).sent.push_back(message.clone());
            self.host.send(client, message).unwrap();
        }
    }

    fn accept(&mut self, channel: usize) -> Option<Client> {
        let client = self.server.accept(&mut self.link, channel).ok()?;
        assert!(self.accepted.insert(client, Accepted::default()).is_none());
        Some(client)
    }

    fn read(&mut self, client: Client, most: usize) {
        let mut buffer = vec![0; most];
        match self.server.read(&mut self.link, client, &mut buffer) {
            Ok(piece) => {
                let read = &mut self.accepted.get_mut(&client).unwrap().read;
                read.extend(&buffer[..piece.len]);
                if let Some(message) = piece.is_last.then(|| std::mem::take(read)) {
                    self.arrives(client, 0, message);
                }
            }
            Err(Error::Ended(end)) => self.ends(client, 0, end),
            Err(error) => assert_eq!(error, Error::WouldBlock),
        }
    }

    /// Writes a packet of the message that has begun, or else of a new one of this length.
    fn write(&mut self, client: Client, len: usize) {
        let unwritten = self.accepted.get_mut(&client).unwrap().unwritten.take();
        let is_new = unwritten.is_none();
        let mut rest = unwritten.unwrap_or_else(|| self.message(len));
        let rest = match self.server.write(&mut self.link, client, &rest, true) {
            Ok(len) => {
                self.flow(client, 1).sent.extend(is_new.then(|| rest.clone()));
                Some(rest.split_off(len)).filter(|rest| !rest.is_empty())
            }
            Err(_) => (!is_new).then_some(rest),
        };
        self.accepted.get_mut(&client).unwrap().unwritten = rest;
    }

    fn cancel(&mut self, client: Client) {
        if self.accepted.get_mut(&client).unwrap().unwritten.take().is_some() {
            self.server.cancel(client).unwrap();
            self.flow(client, 1).sent.pop_back();
        }
    }

    fn close_at_firmware(&mut self, client: Client, abort: bool) {
        if abort {
            self.server.abort(client).unwrap();
        }
        self.server.close(client).unwrap();
        self.flow(client, 1).is_closed = !abort;
        self.accepted.remove(&client);
        assert_eq!(self.server.write(&mut self.link, client, &[], true), Err(Error::UnknownClient));
    }

    fn close_at_host(&mut self, client: Client, abort: bool) {
        self.host.close(client, abort);
        self.flow(client, 0).is_closed = !abort;
        self.opened.retain(|&other| other != client);
    }

    fn reset(&mut self) {
        (self.link.incoming, self.link.outgoing, self.opened) = Default::default();
        self.server.reset();
        self.host = Host::new(LONGEST);
    }

    fn lie(&mut self, script: &mut Script) {
        self.is_honest = false;
        let queue = if script.flag() { &mut self.link.incoming } else { &mut self.link.outgoing };
        if script.flag() {
            let header = [script.below(15), script.below(3), script.below(3), script.below(3)];
            let mut packet = header.map(|it| it as u8).to_vec();
            packet.extend(script.number().to_le_bytes());
            packet.resize(script.length(), 0);
            queue.push_back(packet);
        } else if let Some(packet) = queue.front_mut() {
            script.spoil(packet);
        }
    }

    fn step(&mut self, script: &mut Script, lies: bool) {
        let (channel, pick) = (script.below(NAMES.len()), script.below(8));
        let opened = self.opened.get(pick % self.opened.len().max(1)).copied();
        let accepted = self.accepted.keys().nth(pick % self.accepted.len().max(1)).copied();
        match (script.below(48), opened, accepted) {
            (0..3, ..) => self.opened.extend(self.host.open(channel)),
            (3..6, ..) => _ = self.accept(channel),
            (6..12, Some(client), _) => self.send(client, script.length()),
            (12..20, _, Some(client)) => self.read(client, script.length()),
            (20..27, _, Some(client)) => self.write(client, script.length()),
            (27, Some(client), _) => self.close_at_host(client, script.below(4) == 0),
            (28, _, Some(client)) => self.close_at_firmware(client, script.below(4) == 0),
            (29, Some(client), _) => self.host.pause(client, script.flag()),
            (30, ..) if pick < 4 => self.server.withdraw(channel).unwrap(),
            (31, ..) => _ = self.server.offer(channel, NAMES[channel]),
            (32, ..) if pick == 0 => self.reset(),
            (33..36, ..) if lies => self.lie(script),
            (36, ..) => self.settle(),
            (37..41, ..) => self.server.poll(&mut self.link),
            (41, _, Some(client)) => self.cancel(client),
            _ => _ = self.run_host(),
        }
    }

    /// Each open conversation gets all its messages while the others are left unread.
    fn check_progress(&mut self) {
        self.settle();
        while (0..NAMES.len()).any(|channel| self.accept(channel).is_some()) {}
        for client in self.opened.clone() {
            assert!(self.accepted.contains_key(&client), "{client:?} is open on one side only");
            self.host.pause(client, false);
            for _ in 0..10_000 {
                if self.flows.entry(client).or_default().iter().all(|flow| flow.sent.is_empty()) {
                    break;
                } else if self.accepted[&client].unwritten.is_some() {
                    self.write(client, 0);
                }
                self.read(client, 100);
                self.run_host();
            }
            assert!(
                self.flows[&client].iter().all(|flow| flow.sent.is_empty()),
                "{client:?} is stuck"
            );
        }
    }

    /// Once all is closed, every place serves a new client.
    fn check_places(&mut self) {
        self.settle();
        while (0..NAMES.len()).any(|channel| self.accept(channel).is_some()) {}
        for client in self.accepted.keys().copied().collect::<Vec<_>>() {
            self.close_at_firmware(client, false);
        }
        (0..NAMES.len()).for_each(|channel| _ = self.server.offer(channel, NAMES[channel]));
        self.settle();
        assert_eq!(self.opened, []);
        for channel in (0..NAMES.len()).flat_map(|channel| [channel; CLIENTS]) {
            let client = self.host.open(channel).expect("a place has not come back");
            self.opened.push(client);
            self.send(client, 300);
        }
        self.check_progress();
    }
}

/// Runs a script, which tells lies only if it may.
pub fn run(mut script: Script, lies: bool) {
    let mut storage = NAMES.map(|_| {
        ([Conversation::UNUSED; CLIENTS], vec![0; CLIENTS * script.pick(&[16, 17, 64, 250, 4096])])
    });
    let mut table = storage.each_mut().map(|(all, buffer)| Channel::new(all, buffer));
    let (slots, limit) = (script.pick(&[1, 2, 8]), script.pick(&[48, 128, 1024]));
    let mut world = World {
        link: Queues::new(slots, limit),
        server: Server::new(&mut table),
        host: Host::new(LONGEST),
        opened: Vec::new(),
        accepted: BTreeMap::new(),
        flows: BTreeMap::new(),
        is_honest: true,
        messages: 0,
    };
    (0..NAMES.len()).for_each(|channel| world.server.offer(channel, NAMES[channel]).unwrap());
    world.settle();
    while script.goes_on() {
        world.step(&mut script, lies);
    }
    if world.is_honest {
        world.check_progress();
    } else {
        world.reset();
    }
    world.check_places();
}
