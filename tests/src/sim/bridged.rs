//! Ranks that share no memory: each link is two bridges, and a faulty carrier between them.

use fastrand::Rng;
use transom_core::bridge::{self, Bridge, Parsed};
use transom_core::endpoint::Wait;
use transom_core::layout::MIN_MTU;
use transom_core::link::Link;
use transom_core::memory::Regions;

use super::{Bell, Carrier, Faults, Half, Medium, Port, Words};

/// One bridge, and what is on its way to it.
struct Pier {
    bridge: Bridge<Words>,
    inbound: Carrier,
    /// What it rings, and what its rank rings.
    rank_bell: Bell,
    own_bell: Bell,
}

/// Bridges over carriers that lose this many datagrams in a hundred. The seed chooses the other
/// faults, the MTU, the window and the delays.
pub struct Bridged {
    /// `None` for a reliable carrier.
    loss: Option<u8>,
    pairs: Vec<[Pier; 2]>,
    /// The time that went into joining the ranks, before the simulator's clock began.
    lead: u64,
    started: bool,
}

impl Bridged {
    /// A medium without links.
    pub fn new(loss: u8) -> Self {
        Self { loss: Some(loss), ..Self::reliable() }
    }

    /// The same on carriers that have no faults, and say so, as RPMsg does.
    pub fn reliable() -> Self {
        Self { loss: None, pairs: Vec::new(), lead: 0, started: false }
    }

    /// Serves each bridge that has a reason to run, and returns when the next one has.
    fn serve(&mut self, now: u64, rng: &mut Rng) -> u64 {
        let (mut packet, mut due) = ([0; 1500], u64::MAX);
        for [a, b] in &mut self.pairs {
            for _ in 0..2 {
                let mut woken = a.own_bell.is_rung() || a.bridge.deadline() <= now;
                a.own_bell.clear();
                while let Some(datagram) = a.inbound.receive(now) {
                    let packet = match self.loss {
                        Some(_) => Parsed::new(&datagram, bridge::crc32),
                        None => Parsed::reliable(&datagram),
                    };
                    packet.inspect(|it| a.bridge.receive(it, now));
                    woken |= !a.bridge.is_spent(now);
                }
                while woken && let Some(len) = a.bridge.transmit(&mut packet, now) {
                    b.inbound.send(&packet[..len], now, rng);
                    woken = !a.bridge.is_spent(now);
                }
                if a.bridge.take_ring() {
                    a.rank_bell.ring();
                }
                assert_eq!(a.bridge.outcome(), None);
                std::mem::swap(a, b);
            }
            due = [a, b]
                .iter()
                .fold(due, |due, it| due.min(it.bridge.deadline().min(it.inbound.due())));
        }
        due
    }

    /// Runs the bridges alone, for as long as it takes.
    fn settle(&mut self, rng: &mut Rng) {
        loop {
            let due = self.serve(self.lead, rng);
            if self.is_settled() {
                return;
            }
            self.lead = due.max(self.lead);
        }
    }
}

impl Medium for Bridged {
    type Memory = Words;

    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<Words>>; 2] {
        let sizes = halves.each_ref().map(|half| half.config.geometry.region_size());
        let faults = self.loss.map(|loss| Faults::with_loss(loss, rng)).unwrap_or_default();
        let delay = rng.u64(1_000..20_000);
        let mut index = 0;
        let [(a, near), (b, far)] = halves.map(|mut half| {
            let (region, mirror) =
                (Words::new(sizes[index], rng), Words::new(sizes[1 - index], rng));
            index += 1;
            let mtu = [MIN_MTU, 131, 200, 576, 1500][rng.usize(..5)];
            let config = bridge::Config {
                window: mtu * [1, 3, 64][rng.usize(..3)],
                ack_delay: rng.u64(0..50_000),
                first_timeout: 200_000,
                calls: index == 1 || rng.bool(),
                mtu,
                ..self.loss.map_or(bridge::Config::rpmsg(), |_| bridge::Config::new(mtu))
            };
            let regions = Regions { own: mirror.clone(), peer: region.clone() };
            let bridge = Bridge::new(regions, config, rng.u32(..));
            let (rank_bell, own_bell) = (half.own_bell.clone(), Bell::default());
            half.peer_bell = own_bell.clone();
            let mut link = half.link(Regions { own: region, peer: mirror });
            link.open_fresh();
            (Pier { bridge, inbound: Carrier::new(faults, delay), rank_bell, own_bell }, link)
        });
        self.pairs.push([a, b]);
        self.settle(rng);
        let mut links = [near, far];
        links.iter_mut().for_each(|link| link.attach().unwrap());
        links
    }

    fn step(&mut self, now: u64, rng: &mut Rng) -> Wait {
        // A case begins with links whose first credit has been granted.
        if !std::mem::replace(&mut self.started, true) {
            self.settle(rng);
        }
        let due = self.serve(self.lead + now, rng);
        // Idle bridges probe each other for ever, which must not hide a lost wake-up.
        if self.is_settled() {
            Wait::ForDoorbell
        } else {
            Wait::Until(due.saturating_sub(self.lead))
        }
    }

    fn is_settled(&self) -> bool {
        self.pairs.iter().flatten().all(|pier| pier.bridge.is_idle() && !pier.own_bell.is_rung())
    }
}
