//! Two plain links, each behind a gateway, and a carrier between them.

use fastrand::Rng;
use transom_core::bridge::{Config, Gateway, Outcome, Parsed, crc32};
use transom_core::layout::{Capabilities, Geometry, Packet};
use transom_core::link::{self, Link, Polled, PoolEntry, Sleep};
use transom_core::memory::Regions;
use transom_core::transfer::plain::{Error, Plain, Step};
use transom_tests::sim::{Carrier, Faults, Words};
use zerocopy::{FromBytes, IntoBytes};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;
pub const CONFIG: Config = Config { window: 64 * 256, ack_delay: 200_000, ..Config::new(256) };
pub const SPOOLED: usize = 64;
const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 32, buffer_size: 1024, buffer_count: 8 };

/// What a board would hold.
pub struct Board {
    pub plain: Plain<Polled<Words, 8>>,
    pub gateway: Gateway<Words>,
    pub outcomes: Vec<Outcome>,
}

impl Board {
    /// `room` is the memory for the mirror.
    pub fn new(config: Config, seed: u32, room: u32, rng: &mut Rng) -> Self {
        let (region, mirror) = (Words::new(GEOMETRY.region_size(), rng), Words::new(room, rng));
        let gateway =
            Gateway::new(Regions { own: mirror.clone(), peer: region.clone() }, config, seed);
        let capabilities = Capabilities::empty();
        let config = link::Config { geometry: GEOMETRY, capabilities, sleep: Sleep::Never };
        let (regions, pool) = (Regions { own: region, peer: mirror }, [PoolEntry::UNUSED; 8]);
        let link = Link::new(regions, Polled::default(), pool, config).unwrap();
        Self { plain: Plain::new(link), gateway, outcomes: Vec::new() }
    }

    pub fn usual(seed: u32, rng: &mut Rng) -> Self {
        Self::new(CONFIG, seed, GEOMETRY.region_size(), rng)
    }
}

/// Sees each packet with its sender's index, may change it, and says whether it goes on.
type Tap = Box<dyn FnMut(usize, &mut Vec<u8>) -> bool>;

pub struct Pair {
    pub boards: [Board; 2],
    /// What each board has sent.
    pub carriers: [Carrier; 2],
    pub log: Vec<Sent>,
    pub tap: Tap,
    /// Whether each board hears its own packets too, as on two-wire RS-485.
    pub echoes: bool,
    is_reliable: bool,
    pub now: u64,
    pub rng: Rng,
}

#[derive(Clone)]
pub struct Sent {
    pub from: usize,
    pub at: u64,
    /// It means nothing for a continuation.
    pub head: Packet,
    pub bytes: Vec<u8>,
}

pub fn head(packet: &[u8]) -> Packet {
    Packet::read_from_prefix(packet).unwrap().0
}

/// Changes a packet's head, and mends its checksum.
pub fn forge(packet: &[u8], change: impl FnOnce(&mut Packet)) -> Vec<u8> {
    let (mut head, mut packet) = (head(packet), packet.to_vec());
    change(&mut head);
    head.write_to_prefix(&mut packet).unwrap();
    let sum = crc32(&packet[4..]);
    packet[..4].copy_from_slice(&sum.to_le_bytes());
    packet
}

impl Pair {
    /// A round trip takes a millisecond.
    pub fn new(seed: u64, faults: Faults) -> Self {
        let mut rng = Rng::with_seed(seed);
        let boards = [100, 200].map(|id| Board::usual(id, &mut rng));
        let carriers = [(); 2].map(|()| Carrier::new(faults, MILLISECOND / 2));
        let tap = Box::new(|_, _: &mut _| true);
        Self {
            boards,
            carriers,
            log: Vec::new(),
            tap,
            echoes: false,
            is_reliable: false,
            now: 0,
            rng,
        }
    }

    /// A pair on a faultless carrier that has measured its round trip, and fallen quiet.
    pub fn joined() -> Self {
        let mut pair = Self::new(0, Faults::default());
        pair.join();
        for _ in 0..20 {
            pair.transfer(0, b"warming up");
            pair.wait(2 * MILLISECOND);
        }
        pair.log.clear();
        pair
    }

    /// A quiet pair with RPMsg's settings, on which whatever waits for a delay waits for long.
    pub fn reliable() -> Self {
        Self::with_room(GEOMETRY.region_size())
    }

    /// The same, with mirrors that have room for [`SPOOLED`] frames.
    pub fn spooling() -> Self {
        Self::with_room(8192 + SPOOLED as u32 * (GEOMETRY.slot_size + GEOMETRY.buffer_size))
    }

    fn with_room(room: u32) -> Self {
        let mut pair = Self { is_reliable: true, ..Self::new(0, Faults::default()) };
        let config = Config { mtu: CONFIG.mtu, ack_delay: 100 * MILLISECOND, ..Config::rpmsg() };
        pair.boards = [100, 200].map(|id| Board::new(config, id, room, &mut pair.rng));
        pair.join();
        pair.wait(SECOND / 2);
        pair.log.clear();
        pair
    }

    pub fn deliver(&mut self, to: usize, datagram: &[u8]) {
        let (gateway, now) = (&mut self.boards[to].gateway, self.now);
        let packet = match self.is_reliable {
            true => Parsed::reliable(datagram),
            false => Parsed::new(datagram, crc32),
        };
        packet.inspect(|packet| gateway.receive(packet, now));
    }

    /// Runs both gateways, and moves the clock on.
    pub fn step(&mut self) {
        for from in 0..2 {
            while let Some(datagram) = self.carriers[1 - from].receive(self.now) {
                self.deliver(from, &datagram);
            }
            let (board, mut out) = (&mut self.boards[from], [0; 256]);
            while let Some(len) = board.gateway.transmit(&mut out, self.now) {
                let mut bytes = out[..len].to_vec();
                self.log.push(Sent { from, at: self.now, head: head(&out), bytes: bytes.clone() });
                if self.echoes {
                    self.carriers[1 - from].send(&bytes, self.now, &mut self.rng);
                }
                if (self.tap)(from, &mut bytes) {
                    self.carriers[from].send(&bytes, self.now, &mut self.rng);
                }
            }
            board.outcomes.extend(board.gateway.take_outcome());
        }
        self.now += MILLISECOND / 10;
    }

    pub fn wait(&mut self, time: u64) {
        let end = self.now + time;
        self.until(|pair| (pair.now >= end).then_some(()));
    }

    #[track_caller]
    pub fn until<T>(&mut self, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let limit = self.now + 60 * SECOND;
        while self.now < limit {
            match look(self) {
                Some(found) => return found,
                None => self.step(),
            }
        }
        panic!("nothing after a minute");
    }

    /// Waits until one session has been up on both sides for a while.
    pub fn join(&mut self) {
        let mut run = 0;
        self.until(|pair| {
            let up = pair.boards.each_mut().map(|board| board.plain.join() == Ok(true));
            run = if up == [true; 2] { run + 1 } else { 0 };
            (run == 500).then_some(())
        });
    }

    pub fn recv(&mut self, side: usize) -> Result<Vec<u8>, Error> {
        let mut buffer = vec![0; 1 << 16];
        let len = self.until(|pair| done(|| pair.boards[side].plain.recv(&mut buffer)))?;
        Ok(buffer[..len].to_vec())
    }

    /// Sends a message of one frame, and does not run the gateways.
    pub fn post(&mut self, from: usize, message: &[u8]) {
        assert_eq!(self.boards[from].plain.send(message), Step::Done(Ok(())));
    }

    /// Moves one message, and checks it.
    pub fn transfer(&mut self, from: usize, message: &[u8]) {
        let (mut buffer, mut sent, mut received) = (vec![0; message.len()], None, None);
        self.until(|pair| {
            sent = sent.or_else(|| done(|| pair.boards[from].plain.send(message)));
            received = received.or_else(|| done(|| pair.boards[1 - from].plain.recv(&mut buffer)));
            sent.and(received)
        })
        .unwrap();
        assert_eq!(sent, Some(Ok(())));
        transom_tests::payload::assert_same(&buffer, message);
    }
}

/// Repeats a call for as long as it gets on.
pub fn done<T>(mut call: impl FnMut() -> Step<T>) -> Option<Result<T, Error>> {
    loop {
        match call() {
            Step::Done(result) => return Some(result),
            Step::Again => {}
            Step::Wait => return None,
        }
    }
}
