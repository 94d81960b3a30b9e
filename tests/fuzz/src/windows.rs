//! Two plain links on a fixed window, as in firmware. One of them lies.

use transom_core::layout::{Capabilities, Geometry};
use transom_core::link::{Config, Link, Polled, PoolEntry, Sleep};
use transom_core::memory::Regions;
use transom_core::transfer::plain::{Plain, Step};

use crate::memory::{Region, geometry};
use crate::script::Script;

/// A plain link, which must be given the same buffers until their calls are done.
pub struct Firmware {
    pub plain: Plain<Polled<Region, 4>>,
    message: Option<Vec<u8>>,
    buffer: Option<Vec<u8>>,
}

impl Firmware {
    pub fn new(geometry: Geometry, own: &Region, peer: &Region) -> Self {
        let config =
            Config { geometry, capabilities: Capabilities::empty(), sleep: Sleep::UntilRung };
        let regions = Regions { own: own.clone(), peer: peer.clone() };
        let link = Link::new(regions, Polled::default(), [PoolEntry::UNUSED; 4], config).unwrap();
        Self { plain: Plain::new(link), message: None, buffer: None }
    }

    fn send(&mut self, len: usize) {
        if let Step::Done(_) = self.plain.send(self.message.get_or_insert_with(|| vec![5; len])) {
            self.message = None;
        }
    }

    fn recv(&mut self, len: usize) -> Option<Vec<u8>> {
        let buffer = self.buffer.get_or_insert_with(|| vec![0; len]);
        let Step::Done(result) = self.plain.recv(buffer) else { return None };
        Some(self.buffer.take()?[..result.ok()?].into())
    }

    fn abort(&mut self) {
        self.plain.abort_send();
        self.plain.abort_recv();
        (self.message, self.buffer) = (None, None);
    }

    pub fn restart(&mut self) {
        self.abort();
        self.plain.restart();
    }

    /// Makes one call.
    pub fn act(&mut self, script: &mut Script) {
        match script.below(64) {
            0 => self.restart(),
            1 => self.abort(),
            2 => _ = self.plain.follow_peer(),
            3 => _ = (self.abort(), self.plain.close(0, 1)),
            4..34 => self.send(script.length()),
            _ => _ = self.recv(script.length()),
        }
    }
}

/// Two sides that have been restarted join again, and pass a message intact.
pub fn check_recovery([a, b]: &mut [Firmware; 2], mut between: impl FnMut()) {
    const LEN: usize = 333;
    let mut received = (0..3000).filter_map(|_| {
        a.send(LEN);
        between();
        b.recv(LEN)
    });
    assert_eq!(received.next().expect("the link does not recover"), [5; LEN]);
}

pub fn run(mut script: Script) {
    let geometries = [(); 2].map(|()| geometry(&mut script));
    let regions = geometries.map(|geometry| Region::new(geometry.region_size()));
    let new = |side: usize| Firmware::new(geometries[side], &regions[side], &regions[1 - side]);
    let mut sides = [0, 1].map(new);
    while script.goes_on() {
        match script.below(16) {
            0 => regions[1].plan_lie(&mut script),
            choice => sides[choice % 2].act(&mut script),
        }
    }
    regions[1].stop_lying();
    check_recovery(&mut [1, 0].map(new), || {});
}
