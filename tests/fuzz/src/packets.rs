//! Two gateways, and a carrier that loses, repeats, reorders, rewrites and invents packets.

use std::collections::VecDeque;

use transom_core::bridge::serial::{Decoder, encode, encoded_size};
use transom_core::bridge::{Config, Gateway, Parsed};
use transom_core::layout::RESET_UNKNOWN;
use transom_core::memory::{Memory, Regions};

use crate::memory::{Region, geometry};
use crate::script::Script;
use crate::windows::{Firmware, check_recovery};

const MTU: usize = 256;
const MILLISECOND: u64 = 1_000_000;

/// A liar can compute a checksum too.
fn checksum(_: &[u8]) -> u32 {
    0
}

struct Carrier {
    gateways: [Gateway<Region>; 2],
    /// What is on its way to each.
    queues: [VecDeque<Vec<u8>>; 2],
    decoder: Decoder<[u8; encoded_size(MTU)]>,
    is_reliable: bool,
    now: u64,
}

impl Carrier {
    fn transmit(&mut self, from: usize) {
        let mut out = [0; MTU];
        for _ in 0..1000 {
            let Some(len) = self.gateways[from].transmit(&mut out, self.now) else { return };
            self.queues[1 - from].push_back(out[..len].into());
        }
        panic!("a gateway sends without end");
    }

    fn deliver(&mut self, to: usize, datagram: &[u8]) {
        if self.is_reliable {
            Parsed::reliable(datagram).inspect(|it| self.gateways[to].receive(it, self.now));
            return;
        }
        let Some(packet) = Parsed::new(datagram, checksum) else { return };
        let out = &mut [0; MTU];
        let answers =
            [packet.ask_cookie([0; 8], out, checksum), packet.refuse(RESET_UNKNOWN, out, checksum)];
        assert!(answers.iter().flatten().all(|&len| len <= datagram.len()), "it amplifies");
        self.gateways[to].receive(&packet, self.now);
    }

    /// Delivers a packet as a serial line would, after some noise.
    fn deliver_encoded(&mut self, to: usize, noise: &[u8], packet: &[u8]) {
        let mut line = vec![0; encoded_size(packet.len())];
        let len = encode(packet, &mut line).unwrap();
        let decode = |&byte| self.decoder.push(byte).map(Vec::from);
        let found: Vec<_> = noise.iter().chain(&line[..len]).filter_map(decode).collect();
        assert!(packet.is_empty() || found.last().unwrap() == packet, "noise spoilt what followed");
        found.iter().for_each(|datagram| self.deliver(to, datagram));
    }

    fn exchange(&mut self) {
        self.now += MILLISECOND;
        for side in 0..2 {
            std::mem::take(&mut self.queues[side]).iter().for_each(|it| self.deliver(side, it));
            self.transmit(side);
        }
    }

    fn meddle(&mut self, to: usize, script: &mut Script) {
        let mut packet = self.queues[to].pop_front().unwrap_or_default();
        let len = script.below(MTU);
        match script.below(8) {
            0 => {}
            1 => self.queues[to].extend([packet.clone(), packet]),
            2 => self.deliver_encoded(to, script.bytes(len / 8), &packet),
            3 => self.deliver(to, script.bytes(len)),
            4 => {
                packet.resize(len, script.byte());
                self.deliver(to, &packet);
            }
            _ => {
                script.spoil(&mut packet);
                self.queues[to].push_front(packet);
            }
        }
    }
}

/// Packets that are forged, and a near side that lies to its gateway.
pub fn packets(input: &[u8]) {
    let script = &mut Script::new(input);
    let geometries = [(); 2].map(|()| geometry(script));
    let regions = geometries.map(|geometry| Region::new(geometry.region_size()));
    // With room to spare, a reliable carrier spools.
    let (is_reliable, spare) = (script.flag(), script.below(2) << 15);
    let mirrors = [1, 0].map(|far| Region::new((regions[far].size() + spare) as u32));
    let config = Config { checksum, patience: 200 * MILLISECOND, ..Config::new(MTU as u32) };
    let config = Config { first_timeout: 5 * MILLISECOND, reliable: is_reliable, ..config };
    let start = |seed: u32| {
        let gateways = [0, 1].map(|side| {
            let regions = Regions { own: mirrors[side].clone(), peer: regions[side].clone() };
            Gateway::new(regions, config, seed << side)
        });
        let decoder = Decoder::new([0; _]);
        let boards = [0, 1].map(|it| Firmware::new(geometries[it], &regions[it], &mirrors[it]));
        (Carrier { gateways, queues: Default::default(), decoder, is_reliable, now: 0 }, boards)
    };
    let (mut carrier, mut boards) = start(100);
    while script.goes_on() {
        let side = script.below(2);
        match script.below(32) {
            0 => carrier.now += MILLISECOND << script.below(9),
            1 if script.flag() => regions[side].plan_lie(script),
            2..5 => carrier.meddle(side, script),
            5..20 => boards[side].act(script),
            _ => {
                boards.iter_mut().for_each(|board| _ = board.plain.join());
                carrier.exchange();
            }
        }
    }
    // One side goes on with whatever the lies have left in it. The other is replaced.
    regions.iter().for_each(Region::stop_lying);
    let (Carrier { gateways: [_, new], .. }, boards) = &mut start(1 << 20);
    std::mem::swap(&mut carrier.gateways[1], new);
    carrier.gateways[0].restart();
    carrier.queues = Default::default();
    check_recovery(boards, || carrier.exchange());
}
